"""Refuse a network whose totals pass those of the whole machine, before any hypergraph is built for it."""

from __future__ import annotations

import math

import numpy as np

from nmc.errors import MachineTooSmall
from nmc.ir.arrays import Array
from nmc.ir.mapping import Problem
from nmc.ir.resources import Resource
from nmc.passes.hashing import number
from nmc.passes.traffic import SLACK


def check_room(problem: Problem) -> None:
    network, needs = problem.network, []
    for resource in problem.demands.resources:
        if math.isinf(resource.limit):
            continue
        use = _least_use(problem, resource)
        if use.max() > resource.limit * (1 + SLACK):
            return  # no machine would help, and `build_traffic` names the neuron
        total = float(use.sum())
        needs.append((total / max(resource.limit, SLACK), total, resource))
    if not needs:
        return
    share, total, resource = max(needs, key=lambda need: need[0])
    cores = math.ceil(share - SLACK)
    topology = problem.hardware.topology(max(cores, 1))
    if cores > (live := int(topology.live.sum())):
        by_population = np.add.reduceat(_least_use(problem, resource), network.start[:-1])
        raise MachineTooSmall(
            f"the network needs {total:,.0f} {resource.name}, most of them for population "
            f"{network.populations[int(by_population.argmax())].name!r}, but the limit is {live * resource.limit:,.0f} "
            f"on the {live:,} live cores of the {topology.title}; it needs at least {cores:,} cores, "
            f"so {problem.hardware.more_cores}"
        )


def _least_use(problem: Problem, resource: Resource) -> Array:
    """What each neuron adds to the total if its spikes reach a single core, and each label lies on a single core."""
    network = problem.network
    on_chip = network.for_each_neuron(lambda population: population.name not in problem.demands.off_chip)
    use = np.where(on_chip, resource.per_neuron, 0.0)
    if np.any(resource.per_source) or np.any(resource.per_destination):
        use += (network.fan_out() > 0) * (resource.per_source + on_chip * resource.per_destination)
    for labels in resource.labels:
        holders = np.flatnonzero((labels.of_neuron >= 0) & on_chip)
        first = holders[number(labels.of_neuron[holders])[1]]
        use[first] += labels.cost_of(labels.of_neuron[first])
    return use
