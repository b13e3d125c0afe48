"""What the mapper is told. Axons and copies depend on which neurons meet in a core, so they are sampled."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from nmc.ir.arrays import Array, offsets, owners, scattered, spans
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Resource
from nmc.ir.rows import sort_by_source
from nmc.targets.truenorth.expand.colouring import Colouring
from nmc.targets.truenorth.expand.lines import TermSums
from nmc.targets.truenorth.expand.packing import best_fit
from nmc.targets.truenorth.expand.plan import NO_TIME
from nmc.targets.truenorth.expand.solver import Solver
from nmc.targets.truenorth.settings import AXONS, NEURONS, TYPES, CoreSettings
from nmc.targets.truenorth.terms import axons_of

TRIAL_CORES = 5
"""For each population."""
BUNDLE = 1 / 8
"""Of a core: the slots that a bundle takes, and the axons that its neurons must share to form one."""
WIDE = "only `nmc compile --approximate`, on a network with neuron models, can split a fan-in"


def demands(network: Network, core: CoreSettings) -> Demands:
    """A source's copies are charged where no splitter can stand in for them: on synapses that take one tick."""
    if not network.runnable:
        neurons = Resource(NEURONS, core.neurons, per_neuron=1.0)
        return Demands((neurons, Resource(AXONS, core.axons, per_source=1.0, remedy=WIDE)), network.sources)
    sums = TermSums.of(network)
    box, axons = sums.box, _axons_per_source(network, sums, core)
    on_bus = network.for_each_neuron(lambda population: population.name in network.outputs)
    next_tick = box.delay == 1
    urgent = np.bincount(box.source[next_tick], axons_of(sums.counts[next_tick]), network.neurons)
    patient = np.bincount(box.source[~next_tick], minlength=network.neurons) > 0
    # With mixed delays only some destination cores need copies, and per_destination would charge for all of them.
    per_destination = np.where(patient, 0.0, np.minimum(axons, urgent))
    own = np.where(patient, 1 + np.minimum(urgent, TYPES), 0.0) + on_bus
    per_neuron = np.where(per_destination > 0, own, np.clip(own, 1, core.neurons))
    resources = (
        Resource(NEURONS, core.neurons, per_neuron=per_neuron, per_destination=per_destination, remedy=NO_TIME),
        Resource(AXONS, core.axons, per_source=axons),
    )
    most_slots = per_neuron + per_destination * network.fan_out()
    return Demands(resources, network.sources, _together(network, sums, axons, most_slots, core))


def _together(network: Network, sums: TermSums, axons: Array, most_slots: Array, core: CoreSettings) -> Array:
    """Bundles of neurons with the same, many sources. They belong in one core, and the mapper has less to move."""
    needs = sums.box.reduce(np.add, axons[sums.box.source])
    neuron = np.flatnonzero((needs >= core.axons * BUNDLE) & (most_slots <= core.neurons * BUNDLE))
    key = sums.input_group[neuron] * len(network.populations) + network.population_of(neuron)
    neuron, key = neuron[np.argsort(key, kind="stable")], np.sort(key)
    before, first = offsets(np.ceil(most_slots[neuron]).astype(np.int64)), np.searchsorted(key, key)
    piece = (before[:-1] - before[first]) // max(int(core.neurons * BUNDLE), 1)
    together = np.full(network.neurons, -1)
    together[neuron] = np.cumsum(np.diff(first + piece, prepend=-1) != 0) - 1
    return np.where(np.bincount(together + 1)[together + 1] > 1, together, -1)


def _axons_per_source(network: Network, sums: TermSums, core: CoreSettings) -> Array:
    """For each population, what its neurons take in trial cores that are filled with the neighbours of one neuron."""
    box, count = sums.box, len(network.populations)
    first_target, order = sort_by_source(box.source, network.neurons)
    target, fan_in, fan_out = owners(box.start)[order], box.fan_in, np.diff(first_target)
    solver = Solver(sums, core.axons, patience=1)

    def trial_core(seed: int, fed: Array) -> Colouring:
        """The neurons with the fewest sources that the seed lacks, and then those that follow it."""
        own = np.unique(box.source[box.entries(seed)])
        neighbour, shared = np.unique(target[spans(first_target[own], fan_out[own])], return_counts=True)
        closest = neighbour[np.lexsort((-shared, fan_in[neighbour] - shared))[: core.neurons]]
        following = np.roll(fed, -np.searchsorted(fed, seed))[: core.neurons]
        return best_fit(solver, np.concatenate([closest, following[~np.isin(following, closest)]]), core)

    most = np.ones(count)
    for first, last in pairwise(network.start):
        axons, sources = np.zeros((2, count))
        fed = first + np.flatnonzero(fan_in[first:last])
        for seed in fed[scattered(len(fed), TRIAL_CORES)]:
            trial = trial_core(seed, fed)
            source = trial.lines.source
            taken = axons_of(trial.per_type) * sums.spikes_per_step[source]
            axons += np.bincount(network.population_of(source), taken, count)
            sources += np.bincount(network.population_of(np.unique(box.take(trial.neurons).source)), minlength=count)
        most = np.maximum(most, axons / np.maximum(sources, 1))
    return _fitting_alone(sums, np.repeat(most, np.diff(network.start)), core)


def _fitting_alone(sums: TermSums, axons: Array, core: CoreSettings) -> Array:
    """Every neuron does fit a core of its own, so lower the estimates that say otherwise."""
    box = sums.box
    over = np.flatnonzero(box.fan_in * axons.max() > core.axons)
    box = box.take(over)
    factor = core.axons / np.maximum(box.reduce(np.add, axons[box.source]), core.axons)
    fitting = axons.copy()
    np.minimum.at(fitting, box.source, axons[box.source] * box.spread(factor))
    return fitting
