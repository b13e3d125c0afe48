"""The synaptic events of each neuron's busiest step. A timer ends each step, so the mean is not what must fit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.network import Network
from nmc.ir.projections import Projection
from nmc.ir.rows import Rows
from nmc.ir.spikes import Activity
from nmc.jit import lean_kernel, thread_map
from nmc.passes.wiring import synaptic_events

BUSY_SHARE = 0.8
"""The part of a step that synaptic events may take. Packets need the rest to arrive."""


def busiest_step(network: Network, activity: Activity, plastic_cost: float) -> Array:
    """The sum over projections of each one's peak, so a core's total bounds its true peak from above.

    Where only a source's counts are known, its mean has to do. A plastic event counts as `plastic_cost`.
    """
    rasters = activity.rasters or {}

    def peak(projection: Projection) -> Array:
        raster, tally = rasters[projection.source], np.zeros((projection.sizes[1], 3))
        _peaks(raster.start, raster.neuron, raster.value, projection.rows(), tally)
        return tally[:, 0]

    def mean(projections: Iterable[Projection]) -> Array:
        return synaptic_events(replace(network, projections=tuple(projections)), activity.counts) / activity.steps

    timed = [projection for projection in network.projections if projection.source in rasters]
    counted = [projection for projection in network.projections if projection.source not in rasters]
    events = mean(counted) + (plastic_cost - 1) * mean(projection for projection in counted if projection.plasticity)
    for projection, most in zip(timed, thread_map(peak, timed), strict=True):
        events[network.span(projection.target)] += most * (plastic_cost if projection.plasticity else 1)
    return events


@lean_kernel
def _peaks(start: Array, neuron: Array, spikes: Array, rows: Rows, tally: Array) -> None:
    """For each target, `tally` holds its peak, the events of a step, and which step that is."""
    for step in range(len(start) - 1):
        for event in range(start[step], start[step + 1]):
            row, base = rows.row[neuron[event]], rows.base[neuron[event]]
            for k in range(np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])):
                target = np.uint32(base + rows.offset[k])
                events = spikes[event] + (tally[target, 1] if tally[target, 2] == step else 0.0)
                tally[target, 0], tally[target, 1], tally[target, 2] = max(tally[target, 0], events), events, step
