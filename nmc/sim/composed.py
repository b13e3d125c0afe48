"""Kernels for a neuron of any parts that takes one update a step. Each part has tiles of its own, as in `updates`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import lean_kernel, subkernel, vector_subkernel
from nmc.sim import updates
from nmc.sim.updates import HELD, LANES, VOLTAGE, flushed, larger

SYNAPSE_FIELDS = 11
DECAY, GAIN, BIAS, ONSET, IS_ALPHA, REVERSAL, CONDUCTS, LOG_DECAY, HALF_DECAY, VALUE, RISE = range(
    0, SYNAPSE_FIELDS * LANES, LANES
)
"""A synapse is worth (VALUE + s * RISE) * decay ** s at the moment s of a step. For a current, REVERSAL is 1."""

ADAPTATION_FIELDS = 8
SLOW_DECAY, COUPLING, JUMP, KEPT, PAUSES, RAISES, SUBTRACTED, SLOW_VALUE = range(0, ADAPTATION_FIELDS * LANES, LANES)

WORK_FIELDS = 4
TOTAL_CURRENT, RAISED, TESTED, WAS_HELD = range(0, WORK_FIELDS * LANES, LANES)

RESET_SHARE = len(updates.LEAKY_COLUMNS) * LANES
"""The first field of a model after those that the plain kernels know."""


class Tiles(NamedTuple):
    """A population, or with the first axis gone, one tile of it."""

    model: Array
    state: Array
    synapses: Array
    """(tiles, receptors, fields)"""
    adaptation: Array
    """(tiles, parts, fields)"""


@subkernel
def tile_of(population: Tiles, tile: int) -> Tiles:
    return Tiles(population.model[tile], population.state[tile], population.synapses[tile], population.adaptation[tile])


@subkernel
def feed(tile: Tiles, drive: Array, first: int, lanes: int) -> None:
    """Advance the synapses by one step of `drive`, (receptors, size), of which this tile has the part from `first`."""
    for receptor in range(len(tile.synapses)):
        synapse, inputs = tile.synapses[receptor], drive[min(receptor, len(drive) - 1), first:]
        is_fed = 1.0 if receptor < len(drive) else 0.0
        for j in range(lanes):
            fed, rise = synapse[GAIN + j] * (inputs[j] * is_fed + synapse[BIAS + j]), synapse[RISE + j]
            synapse[VALUE + j] = flushed(synapse[DECAY + j] * (synapse[VALUE + j] + rise) + synapse[ONSET + j] * fed)
            synapse[RISE + j] = flushed(synapse[DECAY + j] * rise + synapse[IS_ALPHA + j] * fed)


@subkernel
def _sum_currents(tile: Tiles, work: Array, lanes: int) -> None:
    state = tile.state
    for j in range(lanes):
        work[TOTAL_CURRENT + j] = 0.0
        work[RAISED + j] = 0.0
    for receptor in range(len(tile.synapses)):
        synapse = tile.synapses[receptor]
        for j in range(lanes):
            force = synapse[REVERSAL + j] - synapse[CONDUCTS + j] * state[VOLTAGE + j]
            work[TOTAL_CURRENT + j] += synapse[VALUE + j] * force
    for part in range(len(tile.adaptation)):
        slow = tile.adaptation[part]
        for j in range(lanes):
            work[RAISED + j] += slow[RAISES + j] * slow[SLOW_VALUE + j]
            work[TOTAL_CURRENT + j] -= (1 - slow[RAISES + j]) * slow[SLOW_VALUE + j]


@subkernel
def fire(model: Array, state: Array, j: int, v: float, raised: float, reset: int, multi_spike: bool) -> float:
    """As `updates.fire`, with the share of the voltage that a reset keeps."""
    kept = model[RESET_SHARE + j] * state[VOLTAGE + j]
    output = updates.fire(model, state, j, v, raised, reset, multi_spike)
    state[VOLTAGE + j] += kept if (output != 0) & (reset == updates.TO_VALUE) else 0.0
    return output


@subkernel
def _adapt(slow: Array, state: Array, work: Array, result: Array, lanes: int, spiking: bool) -> None:
    for j in range(lanes):
        before, spikes = slow[SLOW_VALUE + j], result[j] if spiking else 0.0
        state[VOLTAGE + j] -= slow[SUBTRACTED + j] * spikes * before
        value = flushed(slow[SLOW_DECAY + j] * before + slow[COUPLING + j] * work[TESTED + j])
        value = before if slow[PAUSES + j] * work[WAS_HELD + j] > 0 else value
        slow[SLOW_VALUE + j] = slow[KEPT + j] * value + slow[JUMP + j] * spikes if spikes else value


@vector_subkernel
def linear_step(
    tile: Tiles, work: Array, reset: int, multi_spike: bool, graded: bool, drive: Array, first: int, result: Array
) -> None:
    model, state, lanes = tile.model, tile.state, min(LANES, len(result))
    feed(tile, drive, first, lanes)
    _sum_currents(tile, work, lanes)
    for j in range(lanes):
        current = work[TOTAL_CURRENT + j]
        v = updates.settled(model, state, j, updates.integrated(model, state, j, current), reset)
        state[updates.PEAK_CURRENT + j] = larger(state[updates.PEAK_CURRENT + j], np.abs(current))
        work[TESTED + j] = v
        work[WAS_HELD + j] = state[HELD + j]
        result[j] = fire(model, state, j, v, work[RAISED + j], reset, multi_spike)
    for part in range(len(tile.adaptation)):
        _adapt(tile.adaptation[part], state, work, result, lanes, reset != updates.NON_SPIKING)
    for j in range(lanes if graded else 0):
        result[j] *= work[TESTED + j]


@lean_kernel
def linear(
    population: Tiles, work: Array, reset: int, multi_spike: bool, graded: bool, drive: Array, out: Array
) -> None:
    for index in range(len(population.state)):
        tile, first = tile_of(population, index), index * LANES
        for step in range(len(out)):
            linear_step(tile, work, reset, multi_spike, graded, drive[step], first, out[step, first:])


@lean_kernel
def quadratic(population: Tiles, work: Array, drive: Array, out: Array) -> None:
    for index in range(len(population.state)):
        tile, first = tile_of(population, index), index * LANES
        model, state, lanes = tile.model, tile.state, min(LANES, out.shape[1] - first)
        for step in range(len(out)):
            result = out[step, first:]
            feed(tile, drive[step], first, lanes)
            _sum_currents(tile, work, lanes)
            for j in range(lanes):
                current = work[TOTAL_CURRENT + j] + model[updates.OFFSET + j]
                result[j] = updates.izhikevich_neuron(model, state, j, current)
