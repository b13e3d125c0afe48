"""One step of the vendor's neuron programs, in their own integers. Every product rounds down."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.jit import lean_kernel, subkernel
from nmc.sim.dynamics import Dynamics, dynamics
from nmc.targets.spinnaker import neurons
from nmc.targets.spinnaker.neurons import BINARIES, FRACTION, LARGEST, ONE, WHOLE, DelayStage, StockNeuron, divide
from nmc.targets.spinnaker.settings import RING_FULL
from nmc.targets.spinnaker.version1 import DerivedNeuron

COUNTER_FULL = 255
QUADRATIC = round(0.04 * ONE)
AFTER_SPIKE = int(1.85 * ONE)
"""An Izhikevich neuron's step after a spike is this much longer."""


class Parts(NamedTuple):
    """Which program runs."""

    izhikevich: bool = False
    alpha: bool = False
    conductances: bool = False
    readout: bool = False


def _records(names: str, pairs: str) -> np.dtype[Any]:
    """Each of `pairs` has an excitatory and an inhibitory value."""
    return np.dtype([(name, "i8") for name in names.split()] + [(name, "i8", 2) for name in pairs.split()])


CONSTANTS = _records(
    "threshold reset offset resistance rest decay refractory a b d step step_after_spike calcium_decay calcium_jump",
    pairs="shift gain current_decay reversal",
)
STATE = _records("v timer u next_step calcium saturations overflows", pairs="current envelope slope recorded")


class FixedPointDynamics(Dynamics):
    """`constants` and `initial` give fields of CONSTANTS and STATE; the rest are 0."""

    def __init__(self, parts: Parts, constants: dict[str, Any], initial: dict[str, Any], size: int) -> None:
        varied = any(np.ndim(part) for value in constants.values() for part in _sides(value))
        self.parts, self.constants = parts, _filled(CONSTANTS, constants, size if varied else 1)
        self.state = _filled(STATE, initial, size)

    def voltages(self) -> Array:
        return self.state["v"].copy()

    def advance(self, drive: Array, out: Array) -> None:
        _advance(self.parts, self.constants, self.state, drive, out)

    def read(self, name: str) -> Array:
        """A synapse gives what the program would record of it."""
        if name in ("synapses.0", "synapses.1"):
            return self.state["recorded"][:, int(name[-1])].copy()
        return super().read(name)

    def peaks(self) -> dict[str, Array]:
        return {name: self.state[name].copy() for name in ("saturations", "overflows")}


def _sides(value: Parameter | tuple[Parameter, Parameter]) -> tuple[Parameter, ...]:
    return value if isinstance(value, tuple) else (value,)


def _filled(dtype: np.dtype[Any], values: dict[str, Any], size: int) -> Array:
    records = np.zeros(size, dtype)
    for name, value in values.items():
        records[name] = np.stack(np.broadcast_arrays(*value), axis=-1) if isinstance(value, tuple) else value
    return records


@dynamics.register(StockNeuron)
def _start(model: StockNeuron, size: int, sample: int) -> Dynamics:
    """Derive the constants from the words, as the program does."""
    binary, taus = BINARIES[model.binary], (model.tau_syn_E, model.tau_syn_I)
    parts = Parts(
        izhikevich=binary.membrane == neurons.IZHIKEVICH,
        alpha=binary.synapses == neurons.ALPHA,
        conductances=binary.conductances,
        readout=model.readout,
    )
    gain = neurons.alpha_slope if parts.alpha else neurons.synaptic_gain
    instant = binary.synapses == neurons.DELTA
    constants = {
        "shift": (model.exc_shift, model.inh_shift),
        "gain": WHOLE if instant else tuple(map(gain, taus)),
        "current_decay": 0 if instant else tuple(map(neurons.synaptic_decay, taus)),
        "reversal": (model.e_rev_E, model.e_rev_I),
        "threshold": model.v_thresh,
        "reset": model.c if parts.izhikevich else model.v_reset,
        "offset": model.i_offset,
        "resistance": divide(model.tau_m, model.cm),
        "rest": model.v_rest,
        "decay": neurons.membrane_decay(model.tau_m),
        "refractory": -(-np.asarray(model.tau_refrac) // ONE),
        "a": model.a,
        "b": model.b,
        "d": model.d,
        "step": model.timestep,
        "step_after_spike": np.multiply(model.timestep, AFTER_SPIKE) >> FRACTION,
        "calcium_decay": neurons.membrane_decay(model.tau_ca2),
        "calcium_jump": model.i_alpha,
    }
    initial = {"v": model.v, "timer": model.refract_timer, "u": model.u, "next_step": model.next_h}
    return FixedPointDynamics(parts, constants, initial | {"current": (model.isyn_exc, model.isyn_inh)}, size)


@dynamics.register(DerivedNeuron)
def _start_derived(model: DerivedNeuron, size: int, sample: int) -> Dynamics:
    constants = {name: getattr(model, name) for name in CONSTANTS.names or () if hasattr(model, name)}
    constants |= {
        "shift": (model.exc_shift, model.inh_shift),
        "gain": (model.exc_init, model.inh_init),
        "current_decay": (model.exc_decay, model.inh_decay),
        "reset": model.reset_value,
        "step_after_spike": model.step,
    }
    initial = {"v": model.initial, "timer": model.held, "u": model.initial_recovery, "next_step": model.step}
    parts = Parts(izhikevich=model.kind == "FixedIzhikevich", readout=not model.spiking)
    return FixedPointDynamics(parts, constants, initial | {"current": (model.initial_current,) * 2}, size)


class _DelayCounters(Dynamics):
    def __init__(self, size: int) -> None:
        self.overflows = np.zeros(size, np.int64)

    def advance(self, drive: Array, out: Array) -> None:
        self.overflows += (drive[:, 0] > COUNTER_FULL).sum(axis=0)
        np.minimum(drive[:, 0], COUNTER_FULL, out=out)

    def peaks(self) -> dict[str, Array]:
        return {"overflows": self.overflows}


dynamics.register(DelayStage, lambda model, size, sample: _DelayCounters(size))


@subkernel
def _times(a: int, b: int) -> int:
    return a * b >> FRACTION


@subkernel
def _wrapped(value: int) -> int:
    return int(np.int64(np.int32(value)))


@subkernel
def _exponential(given: Any, state: Any, side: int, arriving: int) -> int:
    """The state keeps the bits that wrap away, so that an overflow can be told from a large current."""
    current: int = state.current[side] + (arriving * given.gain[side] >> 32)
    stored = _wrapped(current)
    state.current[side] = current - stored + (stored * given.current_decay[side] >> 32)
    return current


@subkernel
def _alpha(given: Any, state: Any, side: int, arriving: int) -> int:
    """One ramp times one decaying envelope. An input restarts both, so inputs do not add up as true alphas do."""
    if arriving:
        state.slope[side] = _times(arriving, given.gain[side])
        state.envelope[side] = (state.envelope[side] * given.current_decay[side] >> 32) + ONE
        earlier_share = ONE - ONE * ONE // state.envelope[side]
        state.current[side] = _times(state.current[side] + state.slope[side], earlier_share)
    ramp: int = state.current[side]
    state.overflows += ramp > LARGEST and state.envelope[side] > 0
    current = _times(_wrapped(ramp), state.envelope[side])
    state.current[side] += state.slope[side]
    state.envelope[side] = state.envelope[side] * given.current_decay[side] >> 32
    return current


@subkernel
def _synapse(parts: Parts, given: Any, state: Any, side: int, summed: float) -> int:
    """The current of one type of synapse. That of the inhibitory type is positive when it inhibits."""
    ring = int(summed)
    if ring > RING_FULL:
        ring = RING_FULL
        state.saturations += 1
    arriving = ring << given.shift[side]
    value = _alpha(given, state, side, arriving) if parts.alpha else _exponential(given, state, side, arriving)
    if not parts.conductances:
        state.recorded[side] = value
        return value
    state.overflows += value > LARGEST
    state.recorded[side] = conductance = value >> neurons.CONDUCTANCE_BITS
    return _times(-conductance if side else conductance, given.reversal[side] - state.v)


@subkernel
def _leaky(given: Any, state: Any, current: int) -> None:
    aim = _times(current, given.resistance) + given.rest
    state.overflows += (abs(current) | abs(aim) | abs(aim - state.v)) > LARGEST
    state.v = _wrapped(aim - _times(given.decay, aim - state.v))


@subkernel
def _izhikevich(given: Any, state: Any, current: int) -> None:
    """By the midpoint rule."""
    v, u, h = state.v, state.u, state.next_step
    linear = 140 * ONE + current - u
    mid_v = v + (_times(h, linear + _times(5 * ONE + _times(QUADRATIC, v), v)) >> 1)
    rate = _times(given.a, h)
    half_du = _times(rate, _times(given.b, v) - u) >> 1
    slope = linear - half_du + _times(5 * ONE + _times(QUADRATIC, mid_v), mid_v)
    state.v = v + _times(h, slope)
    state.u = u + _times(rate, _times(given.b, mid_v) - u - half_du)
    state.overflows += (abs(current) | abs(slope) | abs(state.v) | abs(state.u)) > LARGEST
    state.next_step = given.step


@subkernel
def _neuron(parts: Parts, given: Any, state: Any, excitation: float, inhibition: float) -> bool:
    """The threshold is tested even while the neuron is held."""
    state.calcium = _times(state.calcium, given.calcium_decay)
    current = _synapse(parts, given, state, 0, excitation) - _synapse(parts, given, state, 1, inhibition)
    current += given.offset - state.calcium
    if state.timer > 0:
        state.timer -= 1
    elif parts.izhikevich:
        _izhikevich(given, state, current)
    else:
        _leaky(given, state, current)
    fired: bool = state.v >= given.threshold
    if fired:
        state.v = given.reset
        state.timer = given.refractory
        state.u += given.d
        state.next_step = given.step_after_spike
        state.calcium += given.calcium_jump
    return fired


@lean_kernel
def _advance(parts: Parts, constants: Array, states: Array, drive: Array, out: Array) -> None:
    shared = len(constants) == 1
    for step in range(len(out)):
        for j in range(len(states)):
            fired = _neuron(parts, constants[0 if shared else j], states[j], drive[step, 0, j], -drive[step, 1, j])
            out[step, j] = states[j].v if parts.readout else fired
