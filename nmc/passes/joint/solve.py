"""Choose the machine and the search that suit the objective, and run it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Problem
from nmc.ir.traffic import Traffic
from nmc.passes.joint.chips import by_chips
from nmc.passes.joint.coarsen import Coarsening
from nmc.passes.joint.finish import Finisher, link_bound
from nmc.passes.joint.front import Trade, trades
from nmc.passes.joint.packing import packed
from nmc.passes.joint.search import Search, hierarchies_of
from nmc.passes.joint.sizing import best_core_count, compact, spread_over
from nmc.passes.joint.solution import Solution
from nmc.passes.joint.start import Hierarchy
from nmc.passes.joint.task import Task, task_of
from nmc.passes.joint.tuning import Tuning
from nmc.passes.objective import passed_bounds, search_bounds, static_price, values_time
from nmc.passes.partition.limits import least_cores, overfull
from nmc.passes.place.task import placement


class Solved(NamedTuple):
    solution: Solution
    others: tuple[Solution, ...] = ()
    """Where the problem asks for a front: mappings on other numbers of cores."""


def solve(traffic: Traffic, problem: Problem, tuning: Tuning) -> Solved:
    """A legal core for each vertex, of which there must be at least one."""
    _check_regions(traffic, problem)
    timed = values_time(problem) and _takes_time(traffic, problem)
    may_spread = problem.front or (timed and problem.hardware.topology(1).live.sum() > 1)
    together = np.zeros(traffic.vertices, np.int32)
    if not may_spread and least_cores(traffic) == 1 and not problem.pins and not overfull(traffic, together).any():
        task = placement(problem, traffic, together)
        return Solved(Solution(task.topology, task.sites()[together]))
    rng = np.random.default_rng(problem.seed)
    solver = _Solver.of(traffic, task_of(traffic, problem, tuning, timed), rng)
    return solver.with_alternatives(*(solver.spread() if timed else solver.gathered()))


def estimated_cores(traffic: Traffic, problem: Problem, tuning: Tuning) -> int:
    """About as many as a search would need, in a small part of its time."""
    task = task_of(traffic, problem, tuning)
    return min(each.cores for each in hierarchies_of(task, None, np.random.default_rng(problem.seed)))


def evened_out(traffic: Traffic, problem: Problem, tuning: Tuning, given: Solution) -> Solution:
    """Go on from a solution, on its own cores, with time as the objective values it."""
    if not _takes_time(traffic, problem):
        return given
    rng = np.random.default_rng(problem.seed)
    task = task_of(traffic, problem, tuning, timed=True).shared_by(given.cores)
    hierarchy = Hierarchy.of(task, given.topology, Coarsening.standard(tuning)[0], rng)
    search = spread_over(task, given.topology, hierarchy, given.cores)
    finisher, start = Finisher(traffic, search, rng, opens_cores=False).resumed(given)
    return finisher.legal(finisher.search.cycles(start, max(task.budget.cycles, 1), rng))


def _takes_time(traffic: Traffic, problem: Problem) -> bool:
    cost = problem.hardware.cost
    return bool(traffic.work.any() or (traffic.rate.any() and cost.send_ns + cost.receive_ns))


def _check_regions(traffic: Traffic, problem: Problem) -> None:
    """Raises if a region is off the mesh or holds no live core."""
    for region in np.unique(traffic.region, axis=0) if problem.pins else ():
        all_there = replace(traffic, region=np.broadcast_to(region, traffic.region.shape))
        task = placement(problem, all_there, np.zeros(traffic.vertices, np.int32))
        task.settle(task.sites()[:1])


@dataclass(frozen=True, eq=False)
class _Solver:
    traffic: Traffic
    task: Task
    topology: Fabric
    hierarchies: list[Hierarchy]
    rng: np.random.Generator

    @classmethod
    def of(cls, traffic: Traffic, task: Task, rng: np.random.Generator) -> _Solver:
        """The hierarchies say how many cores the network needs, and so which machine it gets."""
        if task.timed:
            task = task.shared_by(task.most_cores(_machine(task, least_cores(traffic))))
        hierarchies = hierarchies_of(task, None, rng)
        return cls(traffic, task, _machine(task, min(each.cores for each in hierarchies)), hierarchies, rng)

    @property
    def tightest(self) -> Hierarchy:
        return min(self.hierarchies, key=lambda hierarchy: hierarchy.cores)

    def gathered(self) -> tuple[Finisher, Solution]:
        """Where time is worth nothing: the least NoC energy, or the fewest cores where those cost more."""
        task, problem = self.task, self.task.problem
        search = compact(task, self.topology, self.tightest.cores)
        finisher = Finisher(self.traffic, search, self.rng)
        if problem.objective == "cores" or self._cores_cost_most(search):
            return replace(finisher, opens_cores=False), packed(finisher, self.hierarchies)
        solution = finisher.legal(search.run(by_chips(search, self.hierarchies, self.rng), self.rng))
        if task.budget.cycles:
            solution = finisher.or_filled(solution)
        if solution.cores > task.most_cores(solution.topology):
            solution = finisher.best(solution, packed(finisher, self.hierarchies))
        return finisher, finisher.on_fewest_chips(solution)

    def spread(self) -> tuple[Finisher, Solution]:
        """Where time counts: even work on the number of cores that suits the objective."""
        task, hierarchies = self.task, self.hierarchies
        cores = best_core_count(task, self.topology, self.tightest)
        regrained = task.shared_by(cores)
        if abs(math.log(regrained.limit[-1] / task.limit[-1])) > math.log(task.tuning.regrain):
            hierarchies = hierarchies_of(regrained, self.topology, self.rng)
        search = spread_over(task, self.topology, self.tightest, cores)
        hierarchies = by_chips(
            search, [each.timed(search.task, self.topology, cores) for each in hierarchies], self.rng
        )
        finisher = Finisher(self.traffic, search, self.rng)
        return finisher, finisher.on_fewest_chips(finisher.legal(search.run(hierarchies, self.rng)))

    def with_alternatives(self, finisher: Finisher, solution: Solution) -> Solved:
        """Other numbers of cores are tried for a front, and where a link is the slowest or a bound is passed."""
        problem = self.task.problem
        if not (problem.front or values_time(problem) or search_bounds(problem)):
            return Solved(solution)
        measures = finisher.measure(solution)
        minds_time = values_time(problem) or "step_time_ns" in search_bounds(problem)
        congested = minds_time and link_bound(problem, measures)
        filled = finisher.or_filled(solution) if congested and self.task.timed else solution
        if filled is not solution and solution.cores <= self.task.tuning.packed_room * filled.cores:
            solution, measures, congested = filled, finisher.measure(filled), False
        if congested:
            solution = finisher.decongested(solution, measures)
        unsatisfied = congested or bool(passed_bounds(problem.bounds, measures.metrics))
        others = self._trades() if problem.front or unsatisfied else []
        if unsatisfied and others:
            # The first has the fewest packets, so it has the most to gain from tolls.
            best = finisher.best(*(other for _, other in others))
            promising = [trade for trade in others if trade[1] is best or (congested and trade is others[0])]
            improved = [
                own.decongested(other, own.measure(other)) if congested else own.refined(other)
                for own, other in promising
            ]
            solution = finisher.best(solution, best, *improved)
        if congested:
            solution = finisher.best(solution, filled)
        return Solved(solution, tuple(other for _, other in others if problem.front))

    def _trades(self) -> list[Trade]:
        task, problem = self.task, self.task.problem
        if problem.hardware.noc.tick_ns is not None or not _takes_time(self.traffic, problem):
            return []
        if task.timed:
            return trades(self.traffic, task, self.topology, self.tightest, self.rng)
        timed = task_of(self.traffic, replace(problem, objective="balanced"), task.tuning, timed=True)
        return _Solver.of(self.traffic, timed, self.rng)._trades()

    def _cores_cost_most(self, search: Search) -> bool:
        """Whether the static power of the cores outweighs what a roomier mapping could save on packets."""
        cores = self.tightest.cores
        static_energy = static_price(self.task.problem, cores, len(np.unique(search.sites.chip[:cores])))
        return static_energy > 0 and static_energy > self.task.tuning.packing_share * search.start(self.tightest).cost


def _machine(task: Task, cores: int) -> Fabric:
    """One that grows core by core gets some to spare."""
    topology = task.topology(cores)
    if topology.chip is not None or not topology.gains_from_room or task.problem.objective == "cores":
        return topology
    return task.topology(math.ceil(task.tuning.machine_room * cores))
