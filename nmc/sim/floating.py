"""The dynamics of a `Neuron`: its parts laid out in tiles for the fastest kernel that has them all."""

from __future__ import annotations

from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter, aligned_zeros
from nmc.ir.neurons import Neuron, keywords
from nmc.ir.parts import Adaptation, AdaptiveThreshold, Exponential, Firing, HodgkinHuxley, Linear, Quadratic, Synapse
from nmc.sim import composed, continuous, updates
from nmc.sim.dynamics import Dynamics, dynamics
from nmc.sim.updates import LANES

_NEVER = Firing(threshold=np.inf)
TOO_FAST = (
    "the equations of a {} neuron change too fast to be solved; "
    "check the units of its weights, currents and capacitance"
)


class _Tiled(Dynamics):
    def __init__(self, model: Neuron, size: int, state_fields: int = updates.STATE_FIELDS) -> None:
        self.model, self.size = model, size
        self.states = updates.tiled({updates.VOLTAGE: model.membrane.initial}, state_fields, size)
        self.variables = {"v": (self.states, updates.VOLTAGE)}
        """The tiles and the field in which each lies."""
        if isinstance(model.membrane, Quadratic):
            self.variables["recovery"] = self.states, updates.RECOVERY
            self.write("recovery", model.membrane.initial_recovery)
        else:
            self.variables["held"] = self.states, updates.HELD
        self.reset = updates.RESETS.index(model.firing.reset if model.firing else None)
        self.multi_spike = bool(model.firing and model.firing.multi_spike)
        self.is_quadratic = isinstance(model.membrane, Quadratic)

    def voltages(self) -> Array:
        return self.read("v")

    def read(self, name: str) -> Array:
        return updates.field(*self._place(name), self.size)

    def write(self, name: str, values: Parameter) -> None:
        updates.fill(*self._place(name), values)

    def _place(self, name: str) -> tuple[Array, int]:
        if name not in self.variables:
            raise InputError(f"the neuron has no variable {name!r}; it has {', '.join(self.variables)}")
        return self.variables[name]

    def resume(self, previous: Dynamics) -> None:
        """Each synapse keeps the inputs that it has had, which its new gain and onset then apply to."""
        if not isinstance(previous, _Tiled):
            raise InputError("these neurons cannot change their kind during a run")
        values = {name: previous.read(name) for name in previous.variables}
        for receptor, (old, new) in enumerate(zip(previous.model.synapses, self.model.synapses, strict=False)):
            value, rise = f"synapses.{receptor}", f"synapses.{receptor}.rise"
            if old.onset is not None and new.onset is not None:
                values[value] += (new.onset - old.onset) * values[rise]
            for name in values.keys() & {value, rise}:
                values[name] *= new.gain / np.where(old.gain, old.gain, 1)
        for name in values.keys() & self.variables.keys():
            self.write(name, values[name])

    def peaks(self) -> dict[str, Array]:
        """The largest magnitude of receptor 0's input, the synaptic current and the voltage before reset."""
        return {name: updates.field(self.states, offset, self.size) for name, offset in self._peaks().items()}

    def _peaks(self) -> dict[str, int]:
        return {}


def plain_columns(model: Neuron) -> dict[str, Any]:
    """The fields that the kernels of `updates` read, in their order."""
    first, second = (*model.synapses, Synapse())[:2]
    membrane, firing = vars(model.membrane), model.firing or _NEVER
    values = {"current_decay": first.decay, "current_gain": first.gain, "input_bias": first.bias}
    values |= {"current2_decay": second.decay, "current2_gain": second.gain, "floor": -np.inf}
    # v >= t is v > the float just below t, so a kernel needs one test.
    below = np.nextafter(np.asarray(firing.threshold, np.float64), -np.inf)
    values |= {"level": below if firing.test == ">=" else firing.threshold, "c": firing.reset_value}
    values |= membrane | vars(firing)
    names = updates.IZHIKEVICH_COLUMNS if isinstance(model.membrane, Quadratic) else updates.LEAKY_COLUMNS
    return {name: values.get(name, 0.0) for name in names}


def _tiles(columns: dict[str, Any], size: int) -> Array:
    return updates.tiled({column * LANES: value for column, value in enumerate(columns.values())}, len(columns), size)


class PlainNeurons(_Tiled):
    def __init__(self, model: Neuron, size: int) -> None:
        super().__init__(model, size)
        columns = plain_columns(model)
        varied = any(np.ndim(value) for value in columns.values())
        self.models = _tiles(columns, size if varied else 1)  # else all share one tile
        self.variables |= {"synapses.0": (self.states, updates.CURRENT), "synapses.1": (self.states, updates.CURRENT2)}
        self.is_linear = isinstance(model.membrane, Linear)
        self.is_alike = not varied and _resets_plainly(model)
        """Whether `nmc.sim.alike` can run them."""

    def advance(self, drive: Array, out: Array) -> None:
        if self.is_linear:
            updates.leaky(self.models, self.states, self.reset, self.multi_spike, drive, out)
        else:
            updates.izhikevich(self.models, self.states, drive, out)

    def _peaks(self) -> dict[str, int]:
        peaks = {"drive": updates.PEAK_DRIVE, "current": updates.PEAK_CURRENT, "voltage": updates.PEAK_VOLTAGE}
        return peaks if self.is_linear else {}


def _synapse_fields(synapse: Synapse) -> dict[int, Parameter]:
    within_step = np.where(np.greater(synapse.decay, 0), synapse.decay, 1.0)
    return {
        composed.DECAY: synapse.decay,
        composed.GAIN: synapse.gain,
        composed.BIAS: synapse.bias,
        composed.ONSET: 1.0 if synapse.onset is None else synapse.onset,
        composed.IS_ALPHA: synapse.alpha,
        composed.REVERSAL: 1.0 if synapse.reversal is None else synapse.reversal,
        composed.CONDUCTS: synapse.conductance,
        composed.LOG_DECAY: np.log(within_step),
        composed.HALF_DECAY: np.sqrt(within_step),
    }


def _rates(decay: Parameter) -> tuple[Array, Array]:
    """The rate that a decay stands for, and the factor that makes a steady drive do in a step what its update does."""
    if np.min(decay) <= 0:
        raise InputError("a neuron that is solved in continuous time needs decays above 0")
    rate = -np.log(decay)
    return rate, np.where(rate, rate / np.where(rate, -np.expm1(-rate), 1), 1)


def _is_subtracted(part: Adaptation) -> bool:
    return isinstance(part, AdaptiveThreshold) and part.subtracted


def _adaptation_fields(part: Adaptation, is_continuous: bool) -> dict[int, Parameter]:
    decay, factor = _rates(part.decay) if is_continuous else (part.decay, 1.0)
    return {
        composed.SLOW_DECAY: decay,
        composed.COUPLING: part.coupling * factor,
        composed.JUMP: part.jump,
        composed.KEPT: part.kept,
        composed.PAUSES: part.pauses,
        composed.RAISES: isinstance(part, AdaptiveThreshold),
        composed.SUBTRACTED: _is_subtracted(part),
        composed.SLOW_VALUE: part.initial,
    }


def _part_tiles(parts: list[dict[int, Parameter]], width: int, size: int) -> Array:
    tiles = aligned_zeros((-(-size // LANES), len(parts), width * LANES))
    for index, fields in enumerate(parts):
        for offset, value in fields.items():
            updates.fill(tiles[:, index], offset, value)
    return tiles


class ComposedNeurons(_Tiled):
    def __init__(self, model: Neuron, size: int) -> None:
        super().__init__(model, size, continuous.STATE_FIELDS)
        synapses = _part_tiles([*map(_synapse_fields, model.synapses)], composed.SYNAPSE_FIELDS, size)
        slow = [_adaptation_fields(part, model.continuous) for part in model.adaptation]
        adaptation = _part_tiles(slow, composed.ADAPTATION_FIELDS, size)
        columns = plain_columns(model) | {"reset_share": (model.firing or _NEVER).reset_share} | self._more_columns()
        self.tiles = composed.Tiles(_tiles(columns, size), self.states, synapses, adaptation)
        self.work = aligned_zeros((composed.WORK_FIELDS * LANES,))
        self.graded = (model.firing or _NEVER).graded
        self._name_parts()

    def _name_parts(self) -> None:
        for receptor in range(len(self.model.synapses)):
            self.variables[f"synapses.{receptor}"] = self.tiles.synapses[:, receptor], composed.VALUE
            self.variables[f"synapses.{receptor}.rise"] = self.tiles.synapses[:, receptor], composed.RISE
        for index in range(len(self.model.adaptation)):
            self.variables[f"adaptation.{index}"] = self.tiles.adaptation[:, index], composed.SLOW_VALUE

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's variables must be views of its own tiles."""
        vars(self).update(state)
        self._name_parts()

    def _more_columns(self) -> dict[str, Any]:
        return {}

    def advance(self, drive: Array, out: Array) -> None:
        if isinstance(self.model.membrane, Linear):
            composed.linear(self.tiles, self.work, self.reset, self.multi_spike, self.graded, drive, out)
        else:
            composed.quadratic(self.tiles, self.work, drive, out)

    def _peaks(self) -> dict[str, int]:
        is_linear = isinstance(self.model.membrane, Linear) and not self.model.continuous
        return {"current": updates.PEAK_CURRENT, "voltage": updates.PEAK_VOLTAGE} if is_linear else {}


class ContinuousNeurons(ComposedNeurons):
    def __init__(self, model: Neuron, size: int) -> None:
        super().__init__(model, size)
        membrane = model.membrane
        self.kind = continuous.EXPONENTIAL if isinstance(membrane, Exponential) else continuous.LINEAR
        self.variables["stride"] = self.states, continuous.STRIDE
        self.write("stride", 1.0)
        if isinstance(membrane, HodgkinHuxley):
            self.kind = continuous.SQUID if membrane.kinetics == "squid" else continuous.TRAUB
            for gate, offset in zip("mhn", (continuous.GATE_M, continuous.GATE_H, continuous.GATE_N), strict=True):
                self.variables[gate] = self.states, offset
                self.write(gate, getattr(membrane, f"initial_{gate}"))
        fastest = np.abs(self.tiles.synapses[:, :, composed.LOG_DECAY : composed.LOG_DECAY + LANES]).max()
        slow_synapses = bool(fastest <= continuous.GENTLE_SYNAPSE_RATE)
        self.gentle = self.kind == continuous.LINEAR and not model.adaptation and slow_synapses
        self.room = continuous.Work.of(len(model.adaptation))
        self.is_alike = self.gentle and _resets_plainly(model) and _has_two_shared_conductances(model)
        """Whether `nmc.sim.alike` can run them, if nothing feeds their further receptors."""

    def _more_columns(self) -> dict[str, Any]:
        membrane, values = self.model.membrane, dict(vars(self.model.membrane))
        if isinstance(membrane, HodgkinHuxley):
            gain = membrane.dt_ms / membrane.capacitance
            drive = gain * (membrane.bias + membrane.leak * membrane.leak_reversal)
            values |= {"leak": gain * membrane.leak, "drive_gain": gain, "drive": drive}
        else:
            leak, factor = _rates(values["decay"])
            values |= {"leak": leak, "drive_gain": factor * values["gain"], "drive": factor * values["bias"]}
        return {f"continuous {name}": values.get(name, 0.0) for name in continuous.COLUMNS}

    def advance(self, drive: Array, out: Array) -> None:
        if not continuous.advance(self.tiles, self.room, self.kind, self.reset, self.gentle, drive, out):
            raise InputError(TOO_FAST.format(self.model.label))


def _resets_plainly(model: Neuron) -> bool:
    """At a threshold of 0, it would matter in which step a negligible voltage is flushed."""
    firing = model.firing
    return bool(firing and firing.reset == "value" and not firing.multi_spike and np.all(firing.threshold))


def _has_two_shared_conductances(model: Neuron) -> bool:
    varied = {name for name, value in model.parameters().items() if np.ndim(value)} - {"membrane.initial"}
    first, further = model.synapses[:2], model.synapses[2:]
    return (
        not (varied or (model.firing or _NEVER).reset_share or any(synapse.bias for synapse in model.synapses))
        and sum(synapse.conductance and not synapse.alpha for synapse in first) == 2
        and not any(synapse.decay for synapse in further)
    )


def _unsupported(model: Neuron) -> str | None:
    """The combinations of parts that have no meaning."""
    membrane, firing = model.membrane, model.firing
    is_raised = any(isinstance(part, AdaptiveThreshold) for part in model.adaptation)
    is_subtracted = any(map(_is_subtracted, model.adaptation))
    if not isinstance(membrane, Linear | Quadratic | Exponential | HodgkinHuxley):
        return f"nmc has no simulator for the membrane {model.label}"
    if isinstance(membrane, Quadratic):
        if keywords(Neuron(membrane=membrane, adaptation=model.adaptation, firing=firing)) is None:
            return "Izhikevich's membrane takes no adaptation, and only the firing that nmc.Izhikevich gives it"
    elif firing and model.continuous and firing.multi_spike:
        return "a neuron that is solved in continuous time fires at most once a step"
    elif firing and (model.continuous or firing.multi_spike) and (firing.graded or is_subtracted):
        return "graded spikes and a subtracted adaptive threshold need one update and at most one spike a step"
    elif firing and isinstance(membrane, Exponential) and firing.reset != "value":
        return "an exponential membrane needs a reset to a value"
    elif firing and isinstance(membrane, HodgkinHuxley) and firing.reset != "none":
        return "a Hodgkin-Huxley membrane resets itself, so it needs the reset 'none'"
    elif firing and firing.reset in ("subtract-late", "subtract-guarded") and is_raised:
        return f"the reset {firing.reset!r} cannot go with an adaptive threshold"
    return None


@dynamics.register(Neuron)
def _neuron(model: Neuron, size: int, sample: int) -> Dynamics:
    if keywords(model) is not None:
        return PlainNeurons(model, size)
    if reason := _unsupported(model):
        raise InputError(f"this network can be mapped but not run: {reason}")
    return ContinuousNeurons(model, size) if model.continuous else ComposedNeurons(model, size)
