"""Rules by which the weights of a projection change while the network runs. A rule is the same for all its synapses."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import ClassVar

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.ir.vocabulary import Feature

_BOUNDS_TOLERANCE = 1e-6
"""As a share of the range: a weight in float32 may lie that far past a bound."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Plasticity:
    """A target adds its own arithmetic as a further rule, with `nmc.sim.learning.learning.register`."""

    feature: ClassVar[Feature]

    def fault(self, weight: Array, least_delay: int) -> str | None:
        """Why a projection cannot have this rule."""
        return None

    @property
    def bounds(self) -> tuple[float, ...]:
        """Weights that a synapse may come to have, whatever it starts with."""
        return ()

    def _check(self, *shares: str) -> None:
        for field in fields(self):
            value, name = getattr(self, field.name), f"{field.name} of {type(self).__name__}"
            if not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{name} must be one finite number, not {value!r}")
            if field.name in shares and not 0 <= float(value) <= 1:
                raise InputError(f"{name} is {value}; it must lie in 0..1")


@dataclass(frozen=True, eq=False, kw_only=True)
class STDP(Plasticity):
    """Spike-timing-dependent plasticity over all pairs of spikes, as NEST's `stdp_synapse` has it.

    Let x run from 0 at the `weakest` weight to 1 at the `strongest`. A source's spike reaches the synapse at once, and
    a target's after the synapse's delay and `lead` more steps. If they come n > 0 steps apart:

    - source first: ``x += potentiation * (1 - x) ** potentiation_exponent * pre_decay ** n``
    - target first: ``x -= depression * x ** depression_exponent * post_decay ** n``

    Exponents of 0 make the rule additive, and of 1 multiplicative. x stays in 0..1. A weight is brought up to date
    when its source fires, and that spike then carries it.
    """

    feature: ClassVar[Feature] = Feature.STDP
    pre_decay: float
    post_decay: float
    potentiation: float
    depression: float
    weakest: float = 0.0
    strongest: float = 1.0
    potentiation_exponent: float = 0.0
    depression_exponent: float = 0.0
    lead: int = 0

    def __post_init__(self) -> None:
        self._check("pre_decay", "post_decay")
        if self.weakest == self.strongest:
            raise InputError(f"STDP's weakest and strongest weights are both {self.weakest:g}; they must differ")
        if min(self.potentiation_exponent, self.depression_exponent) < 0 or self.lead != int(self.lead):
            raise InputError("STDP needs exponents of at least 0, and its lead as a whole number of steps")

    @property
    def bounds(self) -> tuple[float, ...]:
        return self.weakest, self.strongest

    def fault(self, weight: Array, least_delay: int) -> str | None:
        low, high = sorted((self.weakest, self.strongest))
        slack = _BOUNDS_TOLERANCE * (high - low)
        if weight.min() < low - slack or weight.max() > high + slack:
            return f"has weights from {weight.min():g} to {weight.max():g}, outside STDP's bounds {low:g} to {high:g}"
        if least_delay + self.lead < 1:
            return f"needs a delay of at least {1 - self.lead} for STDP, to hear of its targets' spikes"
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelledSTDP(STDP):
    """For synapses that hold whole numbers. Each keeps its exact weight on the side, and carries the nearest one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TsodyksMarkram(Plasticity):
    """Short-term depression and facilitation. A spike carries its weight times the resources that it releases.

    On a spike, u grows by use * (1 - u), and the share u of the ready resources becomes active. Between spikes u
    decays, active resources decay into spent ones, and spent ones into ready ones. At first all are ready, and u is 0.
    """

    feature: ClassVar[Feature] = Feature.SHORT_TERM_PLASTICITY
    use: float
    recovery_decay: float
    facilitation_decay: float = 0.0
    active_decay: float = 0.0
    """With 0, released resources are spent at once."""

    def __post_init__(self) -> None:
        self._check("use", "recovery_decay", "facilitation_decay", "active_decay")
