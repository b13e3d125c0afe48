"""Synapses listed by target, for work that is done neuron by neuron, such as choosing a codebook or wiring a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, owners, spans
from nmc.ir.network import Network
from nmc.ir.projections import Projection, Sparse
from nmc.ir.rows import sort_by_source


class Inbox(NamedTuple):
    """Neuron j owns entries start[j] .. start[j + 1], one for each (source, delay) and in that order."""

    start: Array
    source: Array
    """int32: the number in the whole network."""
    delay: Array
    """uint16"""
    weight: Array

    @classmethod
    def of(cls, network: Network, projections: Sequence[Projection], size: int, dtype: type) -> Inbox:
        """From projections into one population. Synapses that share a source and a delay are added up."""
        parts = [p.to_sparse() for p in sorted(projections, key=lambda p: network.position(p.source))]

        def joined(arrays: list[Array], kind: type) -> Array:
            return np.concatenate([np.zeros(0, kind), *arrays], dtype=kind, casting="unsafe")

        source = joined([owners(p.start) + np.int32(network.span(p.source).start) for p in parts], np.int32)
        delay = joined([np.broadcast_to(p.delay, p.post.shape) for p in parts], np.uint16)
        post = joined([p.post for p in parts], np.int32)
        if ((source[1:] < source[:-1]) | (source[1:] == source[:-1]) & (delay[1:] < delay[:-1])).any():
            order = sort_by_source(delay, int(delay.max()) + 1)[1]
            order = order[sort_by_source(source[order], network.neurons)[1]]
            start, by_target = sort_by_source(post[order], size)
            order = order[by_target]
        else:
            start, order = sort_by_source(post, size)
        return _summed(cls(start, source[order], delay[order], joined([p.weight for p in parts], dtype)[order]))

    @classmethod
    def joined(cls, boxes: Sequence[Inbox]) -> Inbox:
        """The neurons of these, one after another."""
        starts, *columns = zip(*boxes, strict=True)
        return cls(offsets(np.concatenate([np.diff(start) for start in starts])), *map(np.concatenate, columns))

    @property
    def size(self) -> int:
        return len(self.start) - 1

    @property
    def fan_in(self) -> Array:
        return np.diff(self.start)

    @property
    def heaviest(self) -> Array:
        """The largest magnitude among each neuron's weights."""
        return self.reduce(np.maximum, np.abs(self.weight))

    def entries(self, neuron: int) -> slice:
        return slice(self.start[neuron], self.start[neuron + 1])

    def reduce(self, how: np.ufunc, values: Array) -> Array:
        """One value for each neuron from those of its entries; 0 where it has none."""
        fed = np.flatnonzero(self.fan_in)
        result = np.zeros(self.size, np.result_type(values, np.int64))
        result[fed] = how.reduceat(values, self.start[fed], dtype=result.dtype)
        return result

    def spread(self, values: Array) -> Array:
        """Each neuron's value, for each of its entries."""
        return np.repeat(values, self.fan_in, axis=0)

    def take(self, neurons: Array) -> Inbox:
        counts = self.fan_in[neurons]
        entry = spans(self.start[neurons], counts)
        return Inbox(offsets(counts), self.source[entry], self.delay[entry], self.weight[entry])

    def projections(self, network: Network, target: str) -> list[Sparse]:
        """One from each population that has an entry."""
        start, order = sort_by_source(self.source, network.neurons)
        return network.by_source(target, start, owners(self.start)[order], self.weight[order], self.delay[order])


def _summed(box: Inbox) -> Inbox:
    opens = np.ones(len(box.source) + 1, bool)
    opens[1:-1] = (box.source[1:] != box.source[:-1]) | (box.delay[1:] != box.delay[:-1])
    opens[box.start] = True
    if opens.all():
        return box
    kept = np.flatnonzero(opens[:-1])
    weight = np.add.reduceat(box.weight, kept, dtype=box.weight.dtype)
    return Inbox(offsets(opens[:-1])[box.start], box.source[kept], box.delay[kept], weight)
