"""Populations that no partition can improve, and their division into whole cores.

Where wiring is random and dense, the neurons of any core together reach every core of a target population, whichever
neurons they are. Searching among their synapses finds nothing, so they are cut into whole cores at once.
"""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array, spans
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection, Sparse
from nmc.ir.resources import Resource
from nmc.passes.traffic import SLACK
from nmc.targets.spinnaker.settings import MAX_NEURONS, ROW_HEADER, SDRAM

WORTH_SYNAPSES = 1_000_000
"""A smaller network is quick to search anyway."""
SAMPLED_ROWS = 40
LEAST_DENSITY = 1 / 256
MOST_DISPERSION = 2.0
"""Of the targets that two rows share, against random wiring, for which it is about 1."""
LEAST_SHARE = 0.9
ROW_DEVIATIONS = 3.0
"""How far the longest of a core's rows is expected to lie above their mean."""


def unstructured(network: Network) -> list[Population]:
    """The populations nearly all of whose synapses, in and out, are dense and show no structure."""
    if network.synapses < WORTH_SYNAPSES:
        return []
    random, total = np.zeros((2, len(network.populations)))
    for projection in network.projections:
        ends = [network.position(projection.source), network.position(projection.target)]
        total[ends] += projection.synapses
        random[ends] += projection.synapses * _looks_random(projection)
    return [
        p for p, share in zip(network.populations, random / np.maximum(total, 1), strict=True) if share >= LEAST_SHARE
    ]


def whole_cores(network: Network, populations: list[Population], resources: tuple[Resource, ...], mixed: bool) -> Array:
    """A number for each core's worth of these populations' neurons, and -1 for all others.

    If `mixed`, a population starts in the core that the one before it left part full.
    """
    sdram = next(resource.limit for resource in resources if resource.name == SDRAM)
    kind = next(resource.labels[0].of_neuron for resource in resources if resource.labels)
    shares = [np.divide(r.per_neuron, r.limit) for r in resources if np.ndim(r.per_neuron)]
    spent = np.cumsum(np.pad(shares, ((0, 0), (1, 0))), axis=1)
    core = np.full(network.neurons, -1, np.int32)
    cores, opened, end, taken = 0, 0, -1, 0.0
    for population in populations:
        span, expected = network.span(population.name), _expected_sdram(network, population)
        joins, first = mixed and end == span.start and kind[end] == kind[end - 1], span.start
        while first < span.stop:
            if not joins:
                cores, opened, taken = cores + 1, first, 0.0
            ends = (np.searchsorted(row, row[opened] + 1 + SLACK / 2, "right") - 1 for row in spent)
            room = int(np.searchsorted(expected, sdram - taken, "right"))
            end = max(min(span.stop, first + room, *map(int, ends)), first + (not joins))
            core[first:end], taken = cores - 1, taken + expected[max(end - first - 1, 0)]
            joins, first = False, end
    return core


def _looks_random(projection: Projection) -> bool:
    sources, targets = projection.sizes
    if not isinstance(projection, Sparse) or projection.synapses < LEAST_DENSITY * sources * targets or sources < 2:
        return False
    rows = np.random.default_rng(0).choice(sources, min(SAMPLED_ROWS, sources), replace=False)
    lengths = projection.start[rows + 1] - projection.start[rows]
    reached = np.zeros((len(rows), targets), np.float32)
    reached[np.repeat(np.arange(len(rows)), lengths), projection.post[spans(projection.start[rows], lengths)]] = 1
    shared = reached @ reached.T
    expected = np.outer(shared.diagonal(), shared.diagonal()) / targets
    np.fill_diagonal(shared, 0)
    np.fill_diagonal(expected, 0)
    return bool(((shared - expected) ** 2).sum() <= MOST_DISPERSION * expected.sum())


def _expected_sdram(network: Network, population: Population) -> Array:
    """The bytes of the rows of a core that holds 1, 2, ... of these neurons."""
    neurons = np.arange(1, min(population.size, MAX_NEURONS) + 1)
    words = np.zeros(len(neurons))
    for projection in network.into(population.name):
        sources, targets = projection.sizes
        mean = projection.synapses / sources * neurons / targets
        words += sources * (ROW_HEADER + 1 + mean + ROW_DEVIATIONS * np.sqrt(mean))
    return 4 * words
