"""The parts that a `Neuron` is composed of: synapses, a membrane, adaptation, and firing with its reset.

Time is counted in steps. A `decay` is the share of a quantity that one step keeps.

Most neurons take one update a step, as each part states it. An `Exponential` or `HodgkinHuxley` membrane, or a
`Linear` one with a conductance, is solved in continuous time instead: a decay d stands for the rate -ln d, and a steady
current has the effect that the update would give it. A synapse's i is then its value as the step begins, and a delta
synapse lasts the whole step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal, get_args

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Parameter
from nmc.ir.vocabulary import BINARY, VALUES, Feature, Signal

Reset = Literal["value", "subtract", "subtract-late", "subtract-guarded", "none"]
_RESET_FEATURES = {
    "value": Feature.RESET_TO_VALUE,
    "subtract": Feature.SUBTRACT,
    "subtract-late": Feature.SUBTRACT_LATE,
    "subtract-guarded": Feature.SUBTRACT_GUARDED,
    "none": Feature.NO_RESET,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    """Fields are text, flags, None or `Parameter`s."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            is_number = each.type in ("Parameter", "float") or (each.type == "Parameter | None" and value is not None)
            if is_number and not isinstance(value, float) and np.asarray(value).dtype.kind not in "biuf":
                raise InputError(f"a neuron's {each.name} must be a real number, or one for each neuron, not {value!r}")
            if each.type == "bool" and np.ndim(value):
                raise InputError(f"{each.name} is true or false for a whole population")

    def features(self) -> Iterator[Feature]:
        """What these values really use: a leak of nothing is no leak."""
        yield from ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Synapse(Part):
    """What one receptor does with x, its weighted input: i = decay * i + gain * (x + bias).

    With a decay of 0 this is a delta synapse, which acts for one step.
    """

    decay: Parameter = 0.0
    gain: Parameter = 1.0
    bias: Parameter = 0.0
    onset: Parameter | None = None
    """Makes it an alpha synapse: n steps after an input of 1, i is gain * (n + onset) * decay ** n."""
    reversal: Parameter | None = None
    """Makes i a conductance, whose current is i * (reversal - v)."""

    @property
    def alpha(self) -> bool:
        return self.onset is not None

    @property
    def conductance(self) -> bool:
        return self.reversal is not None

    def features(self) -> Iterator[Feature]:
        if self.conductance:
            yield Feature.ALPHA_CONDUCTANCE if self.alpha else Feature.EXPONENTIAL_CONDUCTANCE
        elif self.alpha:
            yield Feature.ALPHA_CURRENT
        elif np.any(self.decay):
            yield Feature.EXPONENTIAL_CURRENT
        if np.any(self.bias):
            yield Feature.INPUT_BIAS

    def same_kind(self, other: Synapse) -> bool:
        """Whether one synapse could serve for both, with the gains moved into the weights."""
        pairs = ((self.decay, other.decay), (self.onset, other.onset), (self.reversal, other.reversal))
        return all(np.all(mine == theirs) for mine, theirs in pairs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Membrane(Part):
    """How the voltage v follows the sum of all currents."""

    initial: Parameter = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Membrane):
    """v = max(decay * v + gain * current + bias, floor). With a decay of 0 it has no state."""

    decay: Parameter = 1.0
    gain: Parameter = 1.0
    bias: Parameter = 0.0
    floor: Parameter = -np.inf

    def features(self) -> Iterator[Feature]:
        if not np.isin(self.decay, (0, 1)).all():
            yield Feature.LEAK
        if not np.all(self.decay):
            yield Feature.NO_MEMORY
        if np.any(self.bias):
            yield Feature.BIAS
        if np.any(np.isfinite(self.floor)):
            yield Feature.FLOOR
        if np.any(self.initial):
            yield Feature.INITIAL_VOLTAGE


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Membrane):
    """Izhikevich's: dv/dt = 0.04 v² + 5 v + 140 − u + current + offset and du/dt = a (b v − u), by the midpoint rule.

    A spike adds d to u.
    """

    a: Parameter = 0.02
    b: Parameter = 0.2
    d: Parameter = 2.0
    offset: Parameter = 0.0
    initial: Parameter = -70.0
    initial_recovery: Parameter = -14.0
    dt_ms: float = 1.0

    def features(self) -> Iterator[Feature]:
        yield Feature.IZHIKEVICH


@dataclass(frozen=True, eq=False, kw_only=True)
class Exponential(Membrane):
    """AdEx's: a linear membrane whose leak pulls v towards slope * exp((v - knee) / slope) in place of 0.

    The firing threshold is the top of the spike, and the reset comes within the step.
    """

    decay: Parameter
    gain: Parameter = 1.0
    bias: Parameter = 0.0
    knee: Parameter
    slope: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.slope) < 0:
            raise InputError(f"the slope of an exponential membrane is {np.min(self.slope):g}; it must be at least 0")

    def features(self) -> Iterator[Feature]:
        yield Feature.ADEX


@dataclass(frozen=True, eq=False, kw_only=True)
class HodgkinHuxley(Membrane):
    """capacitance * dv/dt = sodium m³ h (E_Na − v) + potassium n⁴ (E_K − v) + leak (E_leak − v) + current + bias.

    In mV and ms. The neuron fires in a step in which v falls and ends above the threshold. It needs the reset "none",
    and its refractory period only keeps one spike from counting twice. The defaults are the squid's, in nS, pF and pA.
    """

    kinetics: Literal["squid", "traub"] = "squid"
    """The gates' rates: of Hodgkin and Huxley (1952), or of Traub and Miles (1991)."""
    gate_offset: Parameter = -65.0
    """The voltage from which those rates count."""
    capacitance: Parameter = 100.0
    sodium: Parameter = 12_000.0
    potassium: Parameter = 3600.0
    leak: Parameter = 30.0
    sodium_reversal: Parameter = 50.0
    potassium_reversal: Parameter = -77.0
    leak_reversal: Parameter = -54.402
    bias: Parameter = 0.0
    initial: Parameter = -65.0
    initial_m: Parameter = 0.052932485257
    initial_h: Parameter = 0.596120753508
    initial_n: Parameter = 0.317676914061
    dt_ms: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kinetics not in ("squid", "traub"):
            raise InputError(f"the kinetics are {self.kinetics!r}; choose 'squid' or 'traub'")
        if np.min(self.capacitance) <= 0 or self.dt_ms <= 0:
            raise InputError("a Hodgkin-Huxley membrane needs a capacitance and a time step above 0")

    def features(self) -> Iterator[Feature]:
        yield Feature.HODGKIN_HUXLEY


@dataclass(frozen=True, eq=False, kw_only=True)
class Adaptation(Part):
    """A slow variable a. After it has acted in a step, a = decay * a + coupling * v, with v before its reset.

    If the neuron fired, then a = kept * a + jump, with a jump for each spike.
    """

    decay: Parameter
    jump: Parameter = 0.0
    coupling: Parameter = 0.0
    kept: Parameter = 1.0
    initial: Parameter = 0.0
    pauses: bool = False
    """Whether a is held in the refractory period."""

    @property
    def acts(self) -> bool:
        return bool(np.any(self.jump) or np.any(self.coupling) or np.any(self.initial))


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveCurrent(Adaptation):
    """An `Adaptation` whose variable a is taken off the current."""

    def features(self) -> Iterator[Feature]:
        if self.acts:
            yield Feature.ADAPTIVE_CURRENT


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveThreshold(Adaptation):
    """An `Adaptation` that tests v - a in place of v. A reset by subtraction still takes off the plain threshold."""

    subtracted: bool = False
    """Whether a spike takes a off the voltage as well."""

    def features(self) -> Iterator[Feature]:
        if self.acts:
            yield Feature.ADAPTIVE_THRESHOLD
        if self.acts and self.subtracted:
            yield Feature.SUBTRACT_RAISED


@dataclass(frozen=True, eq=False, kw_only=True)
class Firing(Part):
    """The neuron fires when v passes `threshold` under `test`. For `refractory` steps after that, v is held.

    `reset` says what a spike does to v:

    - "value": v becomes `reset_value`.
    - "subtract": v loses one threshold for each spike.
    - "subtract-late": the threshold comes off in the next step, undecayed.
    - "subtract-guarded": as "subtract", but a neuron that starts a step above threshold is tested less one.
    - "none": v stays as it is.
    """

    threshold: Parameter = 1.0
    test: Literal[">", ">="] = ">"
    reset: Reset = "value"
    reset_value: Parameter = 0.0
    refractory: Parameter = 0
    multi_spike: bool = False
    """Fires once for each whole threshold in v."""
    reset_share: Parameter = 0.0
    """A reset to a value adds this share of the voltage with which the step began."""
    graded: bool = False
    """A spike carries the voltage that was tested, in place of 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reset not in get_args(Reset):
            raise InputError(f"reset is {self.reset!r}; choose from {', '.join(get_args(Reset))}")
        if self.test not in (">", ">="):
            raise InputError(f"the threshold test is {self.test!r}; choose '>' or '>='")
        if np.min(self.refractory) < 0 or np.any(np.mod(self.refractory, 1)):
            raise InputError("refractory is a whole number of steps, at least 0")
        if self.multi_spike and np.min(self.threshold) <= 0:
            raise InputError("several spikes in a step need a threshold above 0")

    @property
    def signal(self) -> Signal:
        if self.graded:
            return VALUES
        return Signal.counts() if self.multi_spike else BINARY

    def features(self) -> Iterator[Feature]:
        yield _RESET_FEATURES[self.reset]
        if np.any(self.refractory):
            yield Feature.REFRACTORY
        if self.multi_spike:
            yield Feature.MULTI_SPIKE
        if self.graded:
            yield Feature.GRADED_SPIKES
        if self.reset == "value" and np.any(self.reset_share):
            yield Feature.PARTIAL_RESET
