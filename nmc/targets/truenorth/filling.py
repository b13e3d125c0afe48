"""A short cut past the general mapper: fill one true crossbar after another, where no search would need fewer."""

from __future__ import annotations

import numpy as np

from nmc.ir.mapping import Problem
from nmc.passes.joint.solve import estimated_cores
from nmc.passes.joint.tuning import DEFAULT_TUNING
from nmc.passes.mapper import search_problem, search_traffic
from nmc.passes.objective import wants_fewest_cores
from nmc.passes.partition.sequential import reading_order
from nmc.targets.truenorth.expand.packing import Packer
from nmc.targets.truenorth.expand.plan import CorePlan
from nmc.targets.truenorth.settings import CoreSettings

FEW = 1_000
"""With no more neurons or bundles to move than this, the general mapper is always quick."""
MOST_MOVABLE = {"fast": FEW, "normal": 10_000, "best": 200_000}
MOST_CORES = {"fast": 0, "normal": 1_000, "best": 10_000}
"""Beyond either of these it takes many times as long as all the rest of a compile."""


def filled(problem: Problem, core: CoreSettings) -> CorePlan | None:
    """None for a network that the general mapper should take: one that is small, or that filling packs badly."""
    network, together = problem.network, problem.demands.together
    if together is None or not wants_fewest_cores(problem):
        return None
    neurons = reading_order(network)
    neurons = neurons[~network.for_each_neuron(lambda population: population.model.is_source)[neurons]]
    movable = np.count_nonzero(together[neurons] < 0) + np.count_nonzero(np.bincount(together + 1)[1:])
    if movable <= FEW:
        return None
    packer = Packer.of(problem, core)
    _, first, kin = np.unique(packer.solver.sums.input_group[neurons], return_index=True, return_inverse=True)
    cores = packer.refill([neurons[np.argsort(first[kin], kind="stable")]])
    if movable <= MOST_MOVABLE[problem.effort] and len(cores) <= MOST_CORES[problem.effort]:
        return None
    searched = search_problem(problem)
    if len(cores) > estimated_cores(search_traffic(searched), searched, DEFAULT_TUNING):
        return None
    return CorePlan(network, cores, core)
