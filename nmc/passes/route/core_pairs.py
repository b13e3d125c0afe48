"""Which cores send to which, and how long their rows are. A chip that routes by core needs nothing finer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.ir.network import Network
from nmc.ir.projections import Projection
from nmc.ir.rows import Rows
from nmc.jit import lean_kernel, thread_map


class CorePairs(NamedTuple):
    """An entry for each pair of clusters that a synapse joins, sorted by source and then by target."""

    source: Array
    target: Array
    longest: Array
    """The most synapses that one source neuron has there. Where several projections join the pair, an upper bound."""

    def destinations(self, cores: Array) -> tuple[Array, list[Array]]:
        """The clusters that send, and the cores that each must reach. `cores` has each cluster's."""
        senders, first = np.unique(self.source, return_index=True)
        return senders, np.split(cores[self.target], first)[1:]


def core_pairs(network: Network, cluster: Array, measured: bool) -> CorePairs:
    """Unless rows are `measured`, a cluster is left as soon as it reaches all it can, and `longest` means nothing."""
    cluster = plain(cluster, np.int32)
    clusters = int(cluster.max()) + 1
    orders = {p.name: np.argsort(cluster[network.span(p.name)], kind="stable") for p in network.populations}
    held = {p.name: len(np.unique(cluster[network.span(p.name)])) for p in network.populations}

    def pairs(projection: Projection) -> Array:
        source, target = projection.source, projection.target
        found = np.empty((min(projection.synapses, held[source] * held[target]), 3), np.int32)
        ends, scratch = (cluster[network.span(source)], cluster[network.span(target)]), np.zeros((3, clusters + 1), int)
        return found[: _pairs(projection.rows(), orders[source], *ends, held[target] + measured, scratch, found)].copy()

    source, target, longest = np.concatenate([np.zeros((0, 3), np.int32), *thread_map(pairs, network.projections)]).T
    pair, entry = np.unique(source.astype(np.int64) * clusters + target, return_inverse=True)
    return CorePairs(*np.divmod(pair, clusters), np.bincount(entry, longest, len(pair)).astype(np.int64))


@lean_kernel
def _pairs(
    rows: Rows, order: Array, sending: Array, receiving: Array, enough: int, scratch: Array, found: Array
) -> int:
    """Fill `found` with (source, target, longest row), visiting the sources cluster by cluster."""
    length, touched, entry_after = scratch[0], scratch[1], scratch[2]
    end, first = 0, 0
    for place in range(len(order)):
        source = order[place]
        if place and sending[source] != sending[order[place - 1]]:
            first = end
        if end - first == enough:
            continue
        reached, row, targets = 0, rows.row[source], receiving[rows.base[source] :]
        for k in range(np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])):
            target = np.uint32(targets[np.uint32(rows.offset[k])])
            touched[reached] = target
            reached += length[target] == 0
            length[target] += 1
        for i in range(reached):
            target = touched[i]
            if entry_after[target] <= first:
                found[end, 0], found[end, 1], found[end, 2] = sending[source], target, 0
                end += 1
                entry_after[target] = end
            found[entry_after[target] - 1, 2] = max(found[entry_after[target] - 1, 2], length[target])
            length[target] = 0
    return end
