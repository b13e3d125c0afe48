"""Mappings on more and fewer cores, which trade energy against time. All descend through the same hierarchy."""

from __future__ import annotations

import math

import numpy as np

from nmc.ir.fabric import Fabric
from nmc.ir.traffic import Traffic
from nmc.passes.joint.finish import Finisher
from nmc.passes.joint.search import Search, side_by_side
from nmc.passes.joint.sizing import compact, core_counts, spread_over
from nmc.passes.joint.solution import Solution
from nmc.passes.joint.start import Hierarchy
from nmc.passes.joint.task import Task

Trade = tuple[Finisher, Solution]


def trades(
    traffic: Traffic, task: Task, topology: Fabric, hierarchy: Hierarchy, rng: np.random.Generator
) -> list[Trade]:
    """One descent for the least energy, and a quick one on each of several numbers of cores.

    These run from the fewest that will do to all of the machine, which grows for them if its size is not set.
    Any that ends over a limit is left out.
    """
    tuning = task.tuning

    def descent(search: Search, start: Hierarchy, own_rng: np.random.Generator) -> Trade:
        finisher = Finisher(traffic, search, own_rng, opens_cores=False)
        return finisher, finisher.solution(search.descent(start, own_rng))

    def spread(cores: int, own_rng: np.random.Generator) -> Trade:
        search = spread_over(task, task.topology(cores), hierarchy, cores).with_work(tuning.front_work)
        return descent(search, hierarchy.timed(search.task, search.topology, cores), own_rng)

    untimed = compact(task.shared_by(1), topology, hierarchy.cores).with_work(2 * tuning.front_work)
    frugal = descent(untimed, hierarchy, rng)
    # Where axons bind, annealing needs far fewer cores than the hierarchy suggests.
    least = math.ceil(tuning.least_room * min(hierarchy.cores, frugal[1].cores))
    wanted = max(math.ceil(tuning.front_growth * least), 2 * tuning.front_points)
    most = max(task.most_cores(topology), task.most_cores(task.topology(wanted)))
    counts = core_counts(least, most, tuning.front_points)
    # Where quick descents keep the limits neither with the fewest packets nor with the most room, the rest are futile.
    is_asked_for = task.problem.front or bool(task.problem.bounds)
    if not (is_asked_for or _fits(frugal) or _fits(spread(counts[-1], rng))):
        return []
    return list(filter(_fits, [frugal, *side_by_side(spread, counts, rng)]))


def _fits(trade: Trade) -> bool:
    finisher, solution = trade
    return finisher.fits(solution)
