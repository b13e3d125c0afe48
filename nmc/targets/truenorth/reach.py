"""A packet holds its destination as an offset of a few bits, so on many chips it cannot reach every core."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.spikes import Activity
from nmc.passes.mapper import place_clusters
from nmc.targets.truenorth.addresses import assign_addresses
from nmc.targets.truenorth.expand.crossbars import Crossbars

ATTEMPTS = 6
PULL = 8.0
"""How much more a packet weighs in each further placement after it has been out of reach."""


def within_reach(problem: Problem, crossbars: Crossbars, mapping: Mapping, reach: int, core_axons: int) -> Mapping:
    """The mapping itself if every packet arrives; else a placement that weighs silent and far connections too."""
    network, pins = problem.network, problem.pins
    weight = np.ones(network.neurons)
    window = mapping.topology.live.reshape(mapping.topology.height, -1)[: reach + 1, : reach + 1]
    if not pins and window.sum() > len(mapping.used_cores()):
        corner = 0, 0, window.shape[1] - 1, window.shape[0] - 1
        pins = {p.name: corner for p in network.populations if not p.model.is_source}
    distance = _distances(crossbars, mapping, core_axons)
    for _ in range(ATTEMPTS):
        if distance.max() <= reach:
            break
        weight[distance > reach] *= PULL
        mapping = place_clusters(replace(problem, activity=Activity(weight), pins=pins), crossbars.wiring.core)
        distance = _distances(crossbars, mapping, core_axons)
    if distance.max() > reach:
        population, _ = network.locate(int(network.origin()[distance.argmax()]))
        remedy = f"none of {ATTEMPTS + 1} placements kept to a packet's reach: use a squarer mesh or looser pins"
        raise FitError.over_limit(population.name, "hops along one axis", distance.max(), reach, remedy)
    return mapping


def _distances(crossbars: Crossbars, mapping: Mapping, core_axons: int) -> Array:
    """How far each neuron's packets go along x or y, whichever is more."""
    addresses, cluster = assign_addresses(crossbars, mapping, core_axons), crossbars.wiring.core
    return np.where(cluster >= 0, np.abs(addresses.destination[:, :2] - addresses.place[cluster]).max(axis=1), 0)
