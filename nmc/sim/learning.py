"""How a projection delivers spikes, and how its weights change. A target adds its own rule with `learning.register`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import singledispatch
from typing import NamedTuple, Self

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.ir.plasticity import Plasticity, TsodyksMarkram
from nmc.ir.projections import Sparse
from nmc.jit import lean_kernel, subkernel
from nmc.sim.delivery import Events, deliver

_SILENCE = Events(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))


class Learning(ABC):
    """The state of one plastic projection during one sample."""

    weight: Array
    """As they stand, in the order of the projection's synapses."""
    longest_block: float = math.inf
    """`deliver` may be this many steps ahead of `observe`."""

    @abstractmethod
    def deliver(self, events: Events, ring: Array, receptor: int, first_step: int) -> None:
        """Add a block of the source's spikes to `ring`, as `nmc.sim.delivery.deliver` does."""

    def observe(self, events: Events, first_step: int) -> None:  # noqa: B027 (some rules need no target spikes)
        """Take note of a block of the target's spikes."""

    def held(self) -> Array:
        """A copy of the weights that the synapses hold."""
        return self.weight.copy()

    def tallies(self) -> dict[str, Array]:
        """Counts for each synapse."""
        return {}

    def settle(self, ring: Array, first_step: int) -> None:  # noqa: B027
        """Called at the end of each block, for a rule that delivers only once it has seen the spikes of both ends."""

    def resume(self, previous: Self) -> None:
        """Take over the traces of a projection between the same populations, whose synapses have been replaced."""
        raise InputError("this rule's synapses cannot change during a run")


class BothEnds(Learning):
    """For a rule that needs the spikes of sources and targets together, block by block. A silent block has no steps."""

    def __init__(self, projection: Sparse) -> None:
        self.weight, self.longest_block = projection.weight.astype(np.float64), projection.delay_range[0]
        self.pre, self.post, self.receptor = _SILENCE, _SILENCE, 0

    def deliver(self, events: Events, ring: Array, receptor: int, first_step: int) -> None:
        self.pre, self.receptor = events, receptor

    def observe(self, events: Events, first_step: int) -> None:
        self.post = events

    def settle(self, ring: Array, first_step: int) -> None:
        self.learn(self.pre, self.post, ring, first_step)
        self.pre = self.post = _SILENCE

    @abstractmethod
    def learn(self, pre: Events, post: Events, ring: Array, first_step: int) -> None:
        """Deliver the sources' spikes, and update the weights."""


@singledispatch
def learning(rule: Plasticity, projection: Sparse) -> Learning:
    """Fresh state."""
    raise InputError(f"this network can be mapped but not run: nmc has no simulator for {type(rule).__name__}")


class _Resources(NamedTuple):
    """Of each source, just after its last spike. All its synapses have the same."""

    step: Array
    use: Array
    active: Array
    spent: Array


class _ReleaseRule(NamedTuple):
    use: float
    recovery_decay: float
    facilitation_decay: float
    active_decay: float


class _Releases(Learning):
    def __init__(self, rule: TsodyksMarkram, projection: Sparse) -> None:
        self.weight, self.rows = projection.weight, projection.rows()
        self.rule = _ReleaseRule(*(float(getattr(rule, name)) for name in _ReleaseRule._fields))
        self.resources = _Resources(*np.zeros((len(_Resources._fields), projection.sizes[0])))

    def deliver(self, events: Events, ring: Array, receptor: int, first_step: int) -> None:
        released = np.zeros(len(events.value))
        _release(self.rule, events, self.resources, first_step, released)
        deliver(events.counts, events.neuron, released, *self.rows, ring, receptor, first_step)

    def resume(self, previous: Self) -> None:
        self.resources = previous.resources


@subkernel
def _spent_share(rule: _ReleaseRule, steps: float) -> float:
    """How much of what was active is spent, and not yet ready again, after these steps."""
    if not steps or not rule.recovery_decay:
        return 0.0
    if not rule.active_decay:
        return float(rule.recovery_decay**steps)
    leaving, recovering = -np.log(rule.active_decay) * steps, -np.log(rule.recovery_decay) * steps
    gap = abs(leaving - recovering)
    return float(leaving * np.exp(-min(leaving, recovering)) * (-np.expm1(-gap) / gap if gap else 1.0))


@lean_kernel
def _release(rule: _ReleaseRule, events: Events, state: _Resources, first_step: int, released: Array) -> None:
    event = 0
    for offset in range(len(events.counts)):
        for _ in range(events.counts[offset]):
            source = events.neuron[event]
            for _ in range(int(events.value[event])):
                steps = first_step + offset - state.step[source]
                use = state.use[source] * rule.facilitation_decay**steps if rule.facilitation_decay else 0.0
                use += rule.use * (1 - use)
                active = state.active[source] * rule.active_decay**steps
                spent = state.spent[source] * rule.recovery_decay**steps
                spent += state.active[source] * _spent_share(rule, steps)
                amount = use * (1 - active - spent)
                state.step[source] += steps
                state.use[source] = use
                state.active[source] = active + amount
                state.spent[source] = spent
                released[event] += amount
            event += 1


learning.register(TsodyksMarkram, _Releases)
