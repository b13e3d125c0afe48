"""What the emitters of several targets share. No loader may use it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, grouped, owners
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection


def by_population(network: Network, neurons: Array) -> dict[Population, Array]:
    """Each population that has some of these neurons, in the network's order, with their indices in it."""
    parts = grouped(network.population_of(neurons)).items()
    return {network.populations[position]: neurons[mine] - network.start[position] for position, mine in parts}


class Edges(NamedTuple):
    """One entry for each synapse. `pre` and `post` number the neurons of the whole network."""

    pre: Array
    post: Array
    weight: Array
    delay: Array
    receptor: Array

    @classmethod
    def of(cls, network: Network, projections: Iterable[Projection]) -> Edges:
        parts = [cls(*(np.zeros(0, kind) for kind in (np.int32, np.int32, np.float32, np.uint16, np.uint8)))]
        for sparse in (projection.to_sparse() for projection in projections):
            pre = owners(sparse.start) + network.span(sparse.source).start
            post = sparse.post + network.span(sparse.target).start
            delay = np.broadcast_to(sparse.delay, sparse.synapses).astype(np.uint16)
            parts.append(cls(pre, post, sparse.weight, delay, np.full(sparse.synapses, sparse.receptor, np.uint8)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Array) -> Edges:
        return Edges(*(column[index] for column in self))
