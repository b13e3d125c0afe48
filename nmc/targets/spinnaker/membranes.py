"""Turn a membrane into the words of its program, once the scale of its currents is chosen."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.features import rest
from nmc.ir.formats import NumberFormat
from nmc.ir.parts import Adaptation, Firing, Linear, Quadratic
from nmc.ir.rounding import Account
from nmc.passes.legalise.thresholds import first_to_fire
from nmc.passes.quantise.scales import keeping_bias, largest_scale, power_of_two
from nmc.targets.spinnaker import neurons
from nmc.targets.spinnaker.neurons import LARGEST, ONE, divide
from nmc.targets.spinnaker.synapses import Wired, nearest_tau

WORD = NumberFormat(32, symmetric=True)
ROOM = 1 << 30
"""Half of the range of a word, so that the difference of two values fits."""
WINDOW = 1 << 14
"""The least leak is one part in this. It rounds to nothing while the voltage is within this many units above rest."""
LEAK_RESOLUTION = 1 / 128
"""The share of a neuron's span within which its leak may round to nothing."""
WORST_LEAK_RESOLUTION = 1 / 4
TIE = 2.0**-15
"""A voltage within this share of the span from the threshold is taken to equal it."""
LEAST_RESISTANCE = 1 / 32
LEAST_CALCIUM_DECAY = 1 / 32


class LeakyMembrane:
    """v moves a share `leak` of its way to current × resistance + rest. The chip's voltage is `scale` times ours."""

    def __init__(self, wired: Wired, membrane: Linear) -> None:
        self.wired, self.membrane, self.firing = wired, membrane, wired.model.firing
        self.tau = nearest_tau(membrane.decay, lambda tau: neurons.membrane_decay(tau) / ONE)
        self.leak = 1 - neurons.membrane_decay(self.tau) / ONE
        self.integrates = np.less(1 - membrane.decay, 0.5 / WINDOW)
        self.resistance = membrane.gain / self.leak
        self.reset = rest(wired.model)
        threshold = self.firing.threshold if self.firing else np.inf
        start, peak = np.minimum(self.reset, membrane.initial), float(wired.peak_voltage.max()) or 1.0
        climbs = np.isfinite(threshold) & (threshold != start)
        self.low, self.high = np.where(climbs, start, -peak), np.where(climbs, threshold, peak)
        self.span = np.abs(self.high - self.low)
        # Rounding the leak must not change the drift at the reset voltage.
        self.drift = membrane.bias - (1 - membrane.decay) * self.reset

    @property
    def wanted_scale(self) -> Array:
        """The scale that an integrator has to take, and that a leaky neuron needs for its leak to act."""
        in_window = power_of_two(largest_scale([(self.span, np.where(self.firing is None, WINDOW, WINDOW / 2))]))
        needed = largest_scale([(self.span * self.leak, 0.5 / LEAK_RESOLUTION)])
        return np.where(self.integrates, in_window, needed)

    def scale(self, most_current: Parameter) -> Array:
        """The finest at which no current up to this one overflows."""
        adaptation = sum(
            np.abs(part.jump) / np.maximum(1 - part.decay, 1 / WINDOW) for part in self.wired.model.adaptation
        )
        farthest = self.resistance * (most_current + adaptation) + np.abs(self.drift / self.leak) + np.abs(self.reset)
        safe = power_of_two(largest_scale([(np.maximum(farthest, np.abs(self.low) + np.abs(self.high)), ROOM)]))
        return np.where(self.integrates, np.minimum(safe, self.wanted_scale), safe)

    def reasons(self, scale: Array, exact: Array) -> list[str]:
        leaks = np.not_equal(self.membrane.decay, 1)
        if self.firing is None and np.any(~leaks & ~exact):
            return ["sums its input without a leak or a reset, and SpiNNaker's slowest voltage loses 0.006% a step"]
        stalls = self.integrates | (self.span * scale * self.leak * WORST_LEAK_RESOLUTION < 0.5)
        slow = "has a leak too slow for SpiNNaker's voltages, which would round much of it away; use longer steps"
        return [slow] if np.any(leaks & stalls & (self.leak < 1 / 256)) else []

    def least_resistance(self) -> Array:
        """A smaller one needs a capacitance past the range of a word, or is itself too coarse."""
        return np.maximum(self.tau / ROOM, LEAST_RESISTANCE)

    def capacitance(self, resistance: Array) -> tuple[Array, Array]:
        """The words tau_m and cm whose quotient is nearest to this resistance, with the leak as it is."""
        cm = np.clip(np.rint(self.tau / resistance), 1, LARGEST).astype(np.int64)
        exact = np.clip(np.ceil(cm * resistance), 1, LARGEST).astype(np.int64)
        return np.where(neurons.membrane_decay(exact) == neurons.membrane_decay(self.tau), exact, self.tau), cm

    def whole_numbers(self, scale: Array, weight_grain: Parameter) -> tuple[Array, Array]:
        """An integrator's scale at which its bias is whole, and whether it is the coarsest at which everything is.

        The coarsest scale puts the widest range of voltages into the window. `weight_grain` is 0 if there is none.
        """
        values = np.array(np.broadcast_arrays(weight_grain, self.drift, self.reset, self.membrane.initial, scale)[:-1])
        units = np.where(self.integrates, values * scale, 0)
        exact = self.integrates & np.all(units == np.rint(units), axis=0) & (units[0] > 0)
        common = np.bitwise_or.reduce(np.abs(units).astype(np.int64), axis=0)
        coarsest = scale / np.maximum(common & -common, 1)
        whole_bias = keeping_bias(scale, self.drift, finer=2 * scale)
        fits = self.integrates & (whole_bias * self.span <= WINDOW)
        return np.where(exact, coarsest, np.where(fits, whole_bias, scale)), exact

    def words(self, scale: Array, exact: Array, account: Account) -> dict[str, Any]:
        # A leaky voltage rounds up. A rest that is half a unit's worth lower makes that rounding to nearest.
        leaky_base = self.reset * scale - np.trunc(0.5 / self.leak)
        centre = (self.low + self.high) / 2 * scale
        window_top = np.floor(np.where(exact & (self.firing is not None), self.high * scale, centre + WINDOW / 2))
        base = np.where(self.integrates, window_top - (WINDOW - 1), leaky_base)
        drift = self.drift * scale
        drift_step = np.where(self.integrates, 1, self.leak)
        held_drift = np.rint(drift / drift_step) * drift_step
        account.record("bias", drift, held_drift, drift_step)
        leaks = ~self.integrates | (self.wired.peak_voltage * scale > np.maximum(-base, window_top + WINDOW))
        account.record("leak", 1 - self.membrane.decay, self.leak * leaks, 1 / WINDOW)
        margin = np.where(self.integrates, 0.0, TIE * self.span * scale)
        return {
            "v": account.round("initial voltage", self.membrane.initial * scale, WORD),
            "v_rest": np.rint(base + held_drift / self.leak),
            "v_reset": account.round("reset voltage", self.reset * scale, WORD),
            "v_thresh": _threshold(self.firing, scale, margin, account),
            "tau_refrac": self.firing.refractory * ONE if self.firing else 0,
            "refract_timer": self.wired.population.lag,
        }


class Membrane(NamedTuple):
    words: dict[str, Any]
    scale: Parameter
    """The chip's units of voltage in one of ours."""
    reasons: list[str]


def leaky_words(leaky: LeakyMembrane, scale: Array, exact: Array, current_scale: Array, account: Account) -> Membrane:
    """`current_scale` is the chip's units in one of ours, of current or of conductance."""
    conductances = leaky.wired.conductances
    wanted = leaky.resistance / current_scale * (ONE << neurons.CONDUCTANCE_BITS if conductances else scale)
    fed = any(receptor.heaviest for receptor in leaky.wired.receptors)
    tau, cm = leaky.capacitance(wanted if fed else np.ones(()))
    held = divide(tau, cm) / ONE
    if conductances:
        account.record("gain", wanted, held, np.maximum(held / cm, 1 / ONE))
    elif fed:
        scale = scale * held / wanted  # the voltage takes whatever scale the rounded resistance gives it
    words = leaky.words(scale, exact, account) | {"tau_m": tau, "cm": cm}
    for part in leaky.wired.model.adaptation:
        words |= _calcium_words(leaky.wired, part, leaky.resistance * scale / held, account)
    return Membrane(words, scale, leaky.reasons(scale, exact))


def _calcium_words(wired: Wired, part: Adaptation, current_scale: Array, account: Account) -> dict[str, Any]:
    """The program decays this current before it first acts, so its jump is larger by as much."""
    unusual = np.any(part.coupling) or np.any(part.initial) or np.any(np.not_equal(part.kept, 1)) or part.pauses
    if unusual or np.min(part.decay) < LEAST_CALCIUM_DECAY or np.max(part.decay) > 1 - 1 / WINDOW:
        raise FitError(
            f"population {wired.population.name!r} adapts in a way that SpiNNaker lacks; its adaptive current starts "
            "at 0, jumps at each spike and decays, and does nothing else"
        )
    tau = nearest_tau(part.decay, lambda tau: neurons.membrane_decay(tau) / ONE)
    decay = neurons.membrane_decay(tau) / ONE
    account.record("adaptation leak", 1 - part.decay, 1 - decay, 1 / ONE)
    return {"tau_ca2": tau, "i_alpha": account.round("adaptation jump", part.jump / decay * current_scale, WORD)}


def izhikevich_words(wired: Wired, membrane: Quadratic, account: Account) -> Membrane:
    """Its units are fixed. It has no timer, but a first step of length 0 holds it for one step."""
    lag = wired.population.lag
    given = {
        "a": ("a", membrane.a),
        "b": ("b", membrane.b),
        "c": ("reset voltage", rest(wired.model)),
        "d": ("d", membrane.d),
        "v": ("initial voltage", membrane.initial),
        "u": ("initial recovery", membrane.initial_recovery),
        "i_offset": ("bias", membrane.offset),
        "timestep": ("time step", membrane.dt_ms),
    }
    words: dict[str, Any] = {
        word: account.round(name, np.multiply(value, ONE), WORD) for word, (name, value) in given.items()
    }
    words |= {"next_h": words["timestep"] * (lag == 0), "v_thresh": _threshold(wired.model.firing, ONE, 0.0, account)}
    reasons = ["is Izhikevich's neuron, whose step after each spike SpiNNaker makes 1.85 times as long"]
    if lag > 1:
        reasons.append(f"must wait {lag} steps for its first input, and SpiNNaker can hold it still for only one")
    return Membrane(words, ONE, reasons)


def _threshold(firing: Firing | None, scale: Parameter, margin: Parameter, account: Account) -> Parameter:
    """The chip tests v ≥ threshold. Within `margin` of the user's threshold, it decides as that test decides a tie."""
    if firing is None:
        return LARGEST
    fires = np.isfinite(firing.threshold)
    level = np.where(fires, firing.threshold, 0.0) * scale
    held = first_to_fire(level, firing.test, margin)
    account.record("threshold", level, np.where(fires, held - (firing.test == ">"), 0), 1 + margin)
    return np.clip(np.where(fires, held, firing.threshold), -LARGEST, LARGEST)
