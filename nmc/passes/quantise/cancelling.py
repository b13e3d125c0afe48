"""Round each weight up or down so that the errors cancel in each neuron's input, as GPTQ does (Frantar et al., 2023).

Weights are rounded one after another, and each error is passed on to those whose sources fire together with it. The
moments are not centred, so the mean error of a neuron's input is corrected too, and no bias has to move.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.neurons import Model, Neuron
from nmc.ir.projections import Conv, Dense, Projection
from nmc.ir.rows import sort_by_source
from nmc.ir.spikes import Raster
from nmc.jit import lean_kernel
from nmc.passes.program import Program

BLOCK = 256
"""Errors are passed on among this many sources, which bounds the cost for each weight."""
MOST_WINDOWS, MOST_CELLS = 2048, 8_000_000
MOST_WEIGHTS = {"fast": 0, "normal": 4_000_000, "best": 64_000_000}
"""A larger projection is rounded to nearest."""
PRIOR_WINDOWS, LEAST_PRIOR = 64, 0.01
"""What was seen is weighed against so many windows of independent sources, and at least this share of its own."""
ON_GRID = 1e-3
"""A weight this close to a whole number of steps stays there."""


class Heard(NamedTuple):
    """What the sources of a projection sent on the calibration inputs."""

    spikes: Raster
    window: int
    """The steps over which its target adds them up."""


def heard(program: Program, projection: Projection) -> Heard | None:
    """None where weights are best rounded to nearest."""
    is_full = isinstance(projection, Dense | Conv) and projection.plasticity is None
    if not is_full or projection.weight.size > MOST_WEIGHTS[program.effort] or program.original is None:
        return None
    # Lowering hardly changes what the user's populations send, and their run is at hand.
    rasters = program.original.run.rasters
    spikes = rasters.get(projection.source) or program.calibration.run.rasters[projection.source]
    return Heard(spikes, min(time_scale(program.network[projection.target].model), spikes.steps))


def time_scale(model: Model) -> int:
    """About how many steps an input lasts in these neurons."""
    if not isinstance(model, Neuron):
        return 1
    decays = max(np.mean(synapse.decay) for synapse in model.synapses), np.mean(getattr(model.membrane, "decay", 1.0))
    return max(round(sum(1 / max(1 - float(decay), 1e-6) for decay in decays) - 1), 1)


def rounded(projection: Projection, steps: Array, sources: Heard, keep_ties: bool = False) -> Array:
    """`steps` is the projection's weights in steps of their format. Each goes to one of its two whole neighbours.

    With `keep_ties`, sources that have the same weights, such as those of one pooling window, still do afterwards.
    """
    nearest = np.rint(steps)
    if np.abs(steps - nearest).max(initial=0) < ON_GRID:
        return nearest
    counts, groups = _windows(sources), getattr(projection, "groups", 1)
    inputs = _patches(projection, counts) if isinstance(projection, Conv) else counts
    inputs = inputs.reshape(len(inputs), groups, -1)
    weights = steps.reshape(groups, len(steps) // groups, -1).astype(np.float64)
    for group, own in enumerate(weights):
        own[:] = (_rounded_tied if keep_ties else _rounded_in_blocks)(own, inputs[:, group])
    return weights.reshape(steps.shape)


def _rounded_in_blocks(weights: Array, inputs: Array) -> Array:
    blocks = (slice(first, first + BLOCK) for first in range(0, weights.shape[1], BLOCK))
    return np.hstack([_rounded_block(weights[:, block], inputs[:, block]) for block in blocks])


def _rounded_tied(weights: Array, inputs: Array) -> Array:
    """Sources with the same weights count as one, which sends all their spikes."""
    numbers: dict[bytes, int] = {}
    tie = np.array([numbers.setdefault(column.tobytes(), len(numbers)) for column in weights.T])
    start, order = sort_by_source(tie, len(numbers))
    summed = np.add.reduceat(inputs[:, order], start[:-1], axis=1)
    return np.asarray(_rounded_in_blocks(weights[:, order[start[:-1]]], summed)[:, tie])


def _windows(sources: Heard) -> Array:
    """Spike counts as (windows, sources), spread evenly over the samples."""
    spikes, window = sources
    per_sample = -(-spikes.steps // window)
    windows = spikes.samples * per_sample
    kept = np.linspace(0, windows - 1, min(windows, MOST_WINDOWS, max(MOST_CELLS // spikes.size, 1))).astype(np.int64)
    row_of = np.full(windows, -1)
    row_of[kept] = np.arange(len(kept))
    sample, step = np.divmod(np.arange(spikes.samples * spikes.steps), spikes.steps)
    row = row_of[sample * per_sample + step // window][owners(spikes.start)]
    cell = row[row >= 0] * spikes.size + spikes.neuron[row >= 0]
    return np.bincount(cell, spikes.value[row >= 0], len(kept) * spikes.size).reshape(len(kept), -1)


def _patches(conv: Conv, counts: Array) -> Array:
    """What the kernel covers at seeded random windows and positions, in the order of its weights."""
    images = np.pad(counts.reshape(-1, *conv.input_shape), ((0, 0), (0, 0), (0, 1), (0, 1)))  # -1 reads padding
    extent = (len(images), *conv.output_shape[1:])
    places = int(np.prod(extent))
    wanted = min(places, 2 * MOST_WINDOWS, max(MOST_CELLS // (conv.weight[0].size * conv.groups), 1))
    window, y, x = np.unravel_index(np.random.default_rng(0).choice(places, wanted, replace=False), extent)
    channel = np.arange(conv.input_shape[0])[:, None, None]
    rows, columns = conv.taps(0)[y][:, None, :, None], conv.taps(1)[x][:, None, None, :]
    return np.asarray(images[window[:, None, None, None], channel, rows, columns].reshape(wanted, -1))


def _rounded_block(weights: Array, inputs: Array) -> Array:
    moments = inputs.T @ inputs
    order = np.argsort(-np.diag(moments), kind="stable")  # the busiest are rounded first
    prior = np.trace(moments) / len(moments) * max(PRIOR_WINDOWS / len(inputs), LEAST_PRIOR) or 1.0
    inverse = np.linalg.inv(moments[np.ix_(order, order)] + prior * np.eye(len(moments)))
    spread, wanted = np.ascontiguousarray(np.linalg.cholesky(inverse).T), np.ascontiguousarray(weights[:, order])
    held = wanted.copy()
    _round_in_turn(wanted, spread, held)
    return np.asarray(held[:, np.argsort(order)])


@lean_kernel
def _round_in_turn(wanted: Array, spread: Array, held: Array) -> None:
    """`held` starts as `wanted`. `spread` is the upper Cholesky factor of the inverse of the moments."""
    for neuron in range(len(wanted)):
        own = held[neuron]
        for i in range(len(own)):
            low, high = np.floor(wanted[neuron, i] + ON_GRID), np.ceil(wanted[neuron, i] - ON_GRID)
            chosen = min(max(np.rint(own[i]), low), high)
            error = (own[i] - chosen) / spread[i, i]
            own[i] = chosen
            later, shares = own[i + 1 :], spread[i, i + 1 :]
            for j in range(len(later)):
                later[j] -= error * shares[j]
