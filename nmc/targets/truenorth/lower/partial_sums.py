"""Fan-in beyond a core: cut a neuron's synapses into parts, and let a pair of neurons report the sum of each.

One of the pair fires whenever the sum has risen by a quantum and the other whenever it has fallen by one. Each resets
linearly at both thresholds, so they stay mirror images and nothing is lost; a sum that moves fast is reported late.

A leaky target also needs each sum in its own tick. For it, several pairs can share the range of a tick's sum.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.inbox import Inbox
from nmc.ir.rows import sort_by_source
from nmc.passes.legalise.parts import Cutting
from nmc.targets.truenorth.neuron import LINEAR

MOST_WASTE = 4
"""How many times the fewest parts it may take to let all targets cut their sources alike."""


@dataclass(frozen=True, eq=False)
class Parts:
    box: Inbox
    """The synapses of each part."""
    serves: Array
    """Each part's target. Parts that take the same block of sources are neighbours."""
    reporters: int = 2
    """The neurons for each part, in pairs."""

    @classmethod
    def of(cls, box: Inbox, shapes: list[tuple[int, ...]], limit: int, most_parts: int) -> Parts:
        """`shapes` are those of the populations that number the sources."""
        cutting = Cutting(limit, most_waste=MOST_WASTE, most_parts=most_parts)
        part, serves = cutting.cut(box.source, owners(box.start), shapes)
        start, order = sort_by_source(part, len(serves))
        return cls(Inbox(start, box.source[order], box.delay[order], box.weight[order]), serves)

    @property
    def signs(self) -> Array:
        return np.tile([1, -1], self.box.size * self.reporters // 2)

    @property
    def targets(self) -> Array:
        """Of each reporter."""
        return self.serves.repeat(self.reporters)

    def pairs(self, weight: Array) -> Inbox:
        """The first of each pair has its part's share of `weight`, and the second the negative."""
        both = self.box._replace(weight=weight).take(np.arange(self.box.size).repeat(self.reporters))
        return both._replace(weight=both.weight * both.spread(self.signs).astype(weight.dtype))

    def registers(self, quantum: Array) -> Array:
        """The second of a pair holds -1 - v, which turns the chip's v ≥ q and v < -q into each other."""
        each = quantum[self.targets]
        return np.column_stack(np.broadcast_arrays(each, -each, 0, 0, LINEAR, np.minimum(self.signs, 0)))

    def staggered_registers(self, reach: Array, deepest: int) -> Array:
        """For sums within ±`reach` in a tick. The n reporters tell each at once, in quanta of 2 * reach / n.

        Each fires in every other tick when the sum is 0, which cancels within a pair. They start a quantum apart.
        """
        leak, phase = reach[self.targets], (np.arange(len(self.targets)) % self.reporters + 0.5) / self.reporters
        initial = np.floor(2 * leak * np.where(self.signs > 0, phase, 1 - phase)).astype(np.int64)
        return np.column_stack(np.broadcast_arrays(2 * leak, -deepest, leak, 0, LINEAR, initial))

    def links(self, first: int, quantum: Array) -> Inbox:
        """The targets' synapses from the pairs, which are numbered from `first`."""
        start, order = sort_by_source(self.targets, len(quantum))
        weight = (quantum[self.targets] * self.signs)[order]
        return Inbox(start, order.astype(np.int32) + np.int32(first), np.zeros(len(order), np.uint16), weight)
