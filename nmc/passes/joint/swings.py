"""How the work of each vertex swings about its mean as the run goes on.

A barrier waits for the core that is busiest then, not for the one that is busiest on average. Neurons that are busy
at the same moments therefore belong on different cores. The search takes a core's time as its mean plus as many
standard deviations as the largest of that many cores is expected to lie above it.

Each vertex gets a short vector, such that the length of the sum over a core's vertices is that core's deviation.
Time is cut into slots, one for each wave of each step. Where there are many, they are folded together with random
signs (a count sketch), which keeps lengths on average.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners, plain
from nmc.ir.mapping import Problem
from nmc.ir.network import Population
from nmc.ir.traffic import Traffic
from nmc.passes.csr import Csr, product
from nmc.passes.joint.tuning import Tuning
from nmc.passes.wiring import target_groups
from nmc.sim.mesh.workload import population_waves
from nmc.sim.network import is_count

MOST_ENTRIES = 1 << 24
MOST_VISITS = 1 << 29
"""Of vertices × length, and of pins × length. A large graph gets shorter vectors."""
LEAST_LENGTH = 8


class _Spikes(NamedTuple):
    """Of one population."""

    slot: Array
    neuron: Array
    copies: Array


def steady(vertices: int) -> Array:
    return np.zeros((vertices, 0), np.float32)


def swings(traffic: Traffic, problem: Problem, tuning: Tuning, rng: np.random.Generator) -> Array:
    """(vertices, length) in nanoseconds over the whole activity. The length is 0 where only counts are known."""
    rasters, network, cost = problem.activity.rasters, problem.network, problem.hardware.cost
    if not rasters or not tuning.swing_weight:
        return steady(traffic.vertices)
    wave = population_waves(network)
    steps = len(next(iter(rasters.values())).start) - 1
    slots = steps * (max(wave.values()) + 1)
    affordable = min(tuning.swing_length, MOST_ENTRIES // traffic.vertices, MOST_VISITS // max(len(traffic.pins), 1))
    if affordable < LEAST_LENGTH or slots < 2:
        return steady(traffic.vertices)
    spikes = {p: _spikes(problem, p, wave[p.name] * steps) for p in network.populations if p.name in rasters}
    update_slots = {p: wave[p.name] * steps + np.arange(steps) for p in network.populations}

    length = min(affordable, slots)
    column = rng.permutation(slots) % length
    factor = rng.choice([-1.0, 1.0], slots) * _weights(problem, spikes, update_slots, slots)
    # The last column sums each vertex's work plainly.
    fold = Csr.of(
        2 * np.arange(slots + 1),
        np.column_stack([column, np.full(slots, length)]).ravel(),
        length + 1,
        np.column_stack([factor, np.ones(slots)]).ravel(),
    ).transposed()
    folded = np.zeros((length + 1, traffic.vertices))
    for population, own_slots in update_slots.items():
        neurons = np.bincount(traffic.vertex_of[network.span(population.name)] + 1, minlength=traffic.vertices + 1)[1:]
        updates = np.append(np.bincount(column[own_slots], factor[own_slots], length), steps)
        folded += np.outer(updates, neurons * cost.neuron_ns)
    for population, fired in spikes.items():
        _add_spikes(folded, fold, fired, population, traffic, problem)

    # A swing that all cores share in proportion delays no barrier beyond the mean.
    share = folded[-1] / (folded[-1].sum() or 1.0)
    uneven = folded[:-1] - np.outer(folded[:-1].sum(axis=1), share)
    scale = tuning.swing_weight * np.sqrt(slots) * problem.activity.steps / steps
    return plain(uneven.T * scale, np.float32)


def _spikes(problem: Problem, population: Population, first_slot: int) -> _Spikes:
    raster = (problem.activity.rasters or {})[population.name]
    is_counted = population.model.spiking and is_count(raster.value)
    return _Spikes(
        first_slot + owners(raster.start), raster.neuron, raster.value if is_counted else np.ones_like(raster.value)
    )


def _weights(
    problem: Problem, spikes: dict[Population, _Spikes], update_slots: dict[Population, Array], slots: int
) -> Array:
    """A length adds squares, but the slots' delays add plainly. So a busy slot, which swings more, is damped."""
    network, cost = problem.network, problem.hardware.cost
    fan_out = network.with_plastic_as(cost.plastic_events).fan_out()
    work = np.zeros(slots)
    for population, own_slots in update_slots.items():
        work[own_slots] += population.size * cost.neuron_ns * (population.name not in problem.demands.off_chip)
    for population, fired in spikes.items():
        each = fan_out[network.span(population.name)][fired.neuron] * cost.synapse_ns + cost.spike_ns
        work += np.bincount(fired.slot, fired.copies * each, slots)
    return np.asarray(np.sqrt(work.mean() / np.where(work > 0, work, np.inf)))


def _add_spikes(
    folded: Array, fold: Csr, fired: _Spikes, population: Population, traffic: Traffic, problem: Problem
) -> None:
    """Add the time that the spikes take where they are sent, and where they arrive."""
    cost = problem.hardware.cost
    by_neuron = product(fold, Csr.from_entries((fold.columns, population.size), *fired))
    vertex = traffic.vertex_of[problem.network.span(population.name)]
    if cost.spike_ns and population.name not in problem.demands.off_chip:
        _add(folded, by_neuron.renamed(vertex, traffic.vertices), cost.spike_ns)
    if cost.synapse_ns:
        timed = problem.network.with_plastic_as(cost.plastic_events)
        row, synapses = target_groups(timed, population, traffic.vertex_of, traffic.vertices, counted=True)
        _add(folded, product(by_neuron.renamed(row, synapses.rows), synapses), cost.synapse_ns)


def _add(folded: Array, events: Csr, nanoseconds: float) -> None:
    folded[events.row_of_entries(), events.column] += nanoseconds * events.value
