"""A dense layer whose weights outgrow the cache, on all threads even for one sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np

from nmc.ir.arrays import Array, aligned_zeros, plain
from nmc.ir.network import Population
from nmc.ir.neurons import Neuron
from nmc.ir.projections import Dense, Projection
from nmc.ir.spikes import Raster
from nmc.jit import lean_kernel
from nmc.sim.dynamics import dynamics
from nmc.sim.layered.threads import run_jobs

LEAST_WEIGHTS = 1 << 22


def is_large_dense(population: Population, incoming: Sequence[Projection]) -> bool:
    is_plain = all(
        isinstance(each, Dense) and not (each.delay or each.receptor) and each.weight.flags.f_contiguous
        for each in incoming
    )
    is_large = sum(each.weight.size for each in incoming) >= LEAST_WEIGHTS
    return is_plain and is_large and isinstance(population.model, Neuron)


@lean_kernel
def _add_events(rows: Array, source: Array, value: Array, weight: Array, first: int, drive: Array) -> None:
    """`weight` is (sources, targets), and `drive` is (steps, 1, the targets from `first` on).

    Memory sets the pace, and it delivers four rows side by side sooner than one after another.
    """
    for step in range(len(drive)):
        sums, end = drive[step, 0], rows[step + 1]
        in_fours = end - (end - rows[step]) % 4
        for event in range(rows[step], in_fours, 4):
            a, b = weight[source[event], first:], weight[source[event + 1], first:]
            c, d = weight[source[event + 2], first:], weight[source[event + 3], first:]
            of_a, of_b, of_c, of_d = value[event], value[event + 1], value[event + 2], value[event + 3]
            for j in range(len(sums)):
                sums[j] = sums[j] + of_a * a[j] + of_b * b[j] + of_c * c[j] + of_d * d[j]
        for event in range(in_fours, end):
            row = weight[source[event], first:]
            for j in range(len(sums)):
                sums[j] += value[event] * row[j]


class _Part(NamedTuple):
    """What some of the neurons did in one sample."""

    raster: Raster
    peaks: dict[str, Array]


def run_dense(
    population: Population, incoming: Sequence[Projection], rasters: Mapping[str, Raster]
) -> tuple[Raster, dict[str, Array]]:
    """Its output and its peaks. Threads share the samples or, if those are too few, the neurons."""
    some = rasters[incoming[0].source]
    parts = min(max(numba.config.NUMBA_NUM_THREADS // some.samples, 1), population.size)
    spans = [slice(*ends) for ends in pairwise(np.linspace(0, population.size, parts + 1).astype(int).tolist())]
    jobs = [(sample, span) for sample in range(some.samples) for span in spans]
    found = run_jobs(lambda job: _run_part(population, incoming, rasters, *job), jobs, some.samples)
    by_sample = [found[first : first + parts] for first in range(0, len(found), parts)]
    raster = Raster.in_turn([Raster.side_by_side([part.raster for part in sample]) for sample in by_sample])
    peaks = {
        name: np.max([np.concatenate([part.peaks[name] for part in sample]) for sample in by_sample], axis=0)
        for name in found[0].peaks
    }
    return raster, peaks


def _run_part(
    population: Population, incoming: Sequence[Projection], rasters: Mapping[str, Raster], sample: int, span: slice
) -> _Part:
    model, size, steps = population.model, span.stop - span.start, rasters[incoming[0].source].steps
    own = {name: value[span] for name, value in model.parameters().items() if np.ndim(value)}
    state, out = dynamics(model.with_parameters(own), size, sample), np.empty((steps, size))
    drive = aligned_zeros((steps, 1, size))
    for projection in incoming:
        heard = rasters[projection.source]
        rows = plain(heard.start[sample * steps :][: steps + 1], np.int64)
        events = plain(heard.neuron, np.int32), plain(heard.value, np.float64)
        _add_events(rows, *events, projection.weight.T, span.start, drive)
    state.advance(drive, out)
    return _Part(Raster.from_dense(out[None]), state.peaks())
