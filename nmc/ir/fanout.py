"""The cores that each neuron's spikes must reach."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, owners, plain
from nmc.ir.network import Network
from nmc.ir.rows import Rows, sort_by_source
from nmc.jit import kernel


class Fanout(NamedTuple):
    """Neuron s owns entries start[s] .. start[s + 1]: one for each core that holds a target, its own included."""

    start: Array
    core: Array
    synapses: Array
    delay: Array
    """The shortest delay among those synapses: the steps that the packet has to arrive."""


def fanout(network: Network, core: Array) -> Fanout:
    """`core` numbers the core or cluster of each neuron. This visits every synapse once."""
    core = plain(core, np.int32)
    seen = np.full(int(core.max()) + 1, -1, np.int64)
    parts = []
    for population in network.populations:
        found = [_cores_reached(p.rows(), core[network.span(p.target)], seen) for p in network.out_of(population.name)]
        parts.append(found[0] if len(found) == 1 else _merged(found, population.size, seen))
    start = offsets(np.concatenate([np.diff(part.start) for part in parts]))
    return Fanout(start, *(np.concatenate([part[field] for part in parts]) for field in (1, 2, 3)))


def _cores_reached(rows: Rows, core: Array, seen: Array, counted: bool = False) -> Fanout:
    room = int(np.minimum(np.diff(rows.start)[rows.row], len(seen)).sum())
    found = Fanout(np.zeros(len(rows.row) + 1, np.int64), *(np.empty(room, np.int32) for _ in range(3)))
    seen[:] = -1
    _gather(rows, counted, core, seen, found)
    return Fanout(found.start, *(array[: found.start[-1]].copy() for array in found[1:]))


def _merged(found: list[Fanout], sources: int, seen: Array) -> Fanout:
    """Join what several projections of one population reach, by reading their entries as weighted synapses."""
    if not found:
        return Fanout(np.zeros(sources + 1, np.int64), *(np.zeros(0, np.int32) for _ in range(3)))
    source = np.concatenate([owners(part.start) for part in found])
    start, order = sort_by_source(source, sources)
    core, synapses, delay = (np.concatenate([part[field] for part in found])[order] for field in (1, 2, 3))
    rows = Rows.unshared(start, core, synapses, delay)
    return _cores_reached(rows, np.arange(len(seen), dtype=np.int32), seen, counted=True)


@kernel
def _gather(rows: Rows, counted: bool, core: Array, seen: Array, found: Fanout) -> None:
    end, varied = 0, len(rows.delay) > 1
    for source in range(len(rows.row)):
        first, row = end, rows.row[source]
        for k in range(rows.start[row], rows.start[row + 1]):
            reached, delay = core[rows.base[source] + rows.offset[k]], rows.delay[k if varied else 0]
            if seen[reached] < first:
                seen[reached] = end
                found.core[end], found.synapses[end], found.delay[end] = reached, 0, delay
                end += 1
            entry = seen[reached]
            found.synapses[entry] += int(rows.weight[k]) if counted else 1
            found.delay[entry] = min(found.delay[entry], delay)
        found.start[source + 1] = end
