"""The steps after a search. Legality is judged on the traffic itself, of which the search may see only a sample."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.mapping import Problem
from nmc.ir.traffic import Traffic
from nmc.passes import stages
from nmc.passes.joint.anneal import Candidate
from nmc.passes.joint.budget import HUGE
from nmc.passes.joint.search import Search
from nmc.passes.joint.solution import NoRoom, Solution
from nmc.passes.measure import Measures, measure
from nmc.passes.objective import rank
from nmc.passes.partition.limits import destinations, legalise, overfull, usage
from nmc.passes.partition.sequential import Sequential
from nmc.passes.place.task import placement
from nmc.passes.prices import prices
from nmc.passes.traffic import SLACK

TOLL_ROUNDS = {"fast": 4, "normal": 8, "best": 24}
TOLL_PATIENCE = {"fast": 4, "normal": 4, "best": 12}
"""Tolls end after so many rounds in a row without a gain."""
MOST_TOLLED = 1500
"""Tolls need a price for each pair of sites, so a larger machine goes without."""
REFINING_CYCLES = 2


@dataclass(frozen=True, eq=False)
class Finisher:
    traffic: Traffic
    search: Search
    rng: np.random.Generator
    opens_cores: bool = True
    """Whether improving a solution may take cores that it does not use yet."""

    @property
    def problem(self) -> Problem:
        return self.search.task.problem

    def solution(self, found: Candidate) -> Solution:
        return Solution(self.search.topology, self.search.sites.core[found.site][self.search.task.rank])

    def fits(self, solution: Solution) -> bool:
        return not overfull(self.traffic, solution.cluster).any()

    def measure(self, solution: Solution) -> Measures:
        return measure(self.problem, solution.mapping(self.traffic))

    def best(self, *solutions: Solution) -> Solution:
        """By the objective. The first wins a tie."""
        return min(solutions, key=lambda solution: rank(self.problem, self.measure(solution).metrics))

    def legal(self, found: Candidate) -> Solution:
        """Split the cores that are too full. Where the machine has no room for that, fill cores in reading order."""
        solution = self.solution(found)
        if self.fits(solution):
            return solution
        with suppress(FitError):
            split = legalise(self.traffic, self.problem, solution.cluster, np.argsort(self.search.task.rank))
            return self.refined(self._settled(split, solution))
        filled = self.filled()
        cores = int(filled.max()) + 1
        if cores > self.search.task.topology(cores).live.sum():
            raise self._no_room(solution, cores)
        return self.refined(self.placed(filled))

    def filled(self) -> Array:
        return Sequential().partition(self.traffic, self.problem)

    def placed(self, cluster: Array) -> Solution:
        task = placement(self.problem, self.traffic, cluster)
        return Solution(task.topology, stages.placer().place(task)[cluster])

    def refined(self, legal: Solution) -> Solution:
        """Improve a legal solution on its own machine."""
        resumed, start = self.resumed(legal)
        search = resumed.search
        polished = search.polish(start, self.rng)
        solution = resumed.solution(search.cycles(polished, min(search.task.budget.cycles, REFINING_CYCLES), self.rng))
        return solution if self.fits(solution) else legal

    def or_filled(self, solution: Solution) -> Solution:
        """Filling cores in reading order packs large blocks of twins perfectly, which annealing seldom does."""
        if len(self.traffic.pins) > HUGE:
            return solution
        filled = self.filled()
        if self._packets(filled) < self._packets(solution.cluster):
            with suppress(FitError):
                placed = self.placed(filled)
                return self.best(solution, self.refined(placed), placed)
        return solution

    def on_fewest_chips(self, solution: Solution) -> Solution:
        """The machine was chosen from an estimate, and may have turned out larger than the result needs."""
        size_counts = solution.topology.chip is not None or not self.opens_cores
        if size_counts and self.search.task.topology(solution.cores).cores < solution.topology.cores:
            with suppress(FitError):
                return self.refined(self.placed(solution.cluster))
        return solution

    def decongested(self, solution: Solution, measures: Measures) -> Solution:
        """The search evens out the cores' time. While a link is slower, toll busy links, and care less for cores."""
        resumed, found = self.resumed(solution)
        search, tuning = resumed.search, self.search.task.tuning
        best, best_rank = solution, rank(self.problem, measures.metrics)
        toll = np.zeros(measures.link_load.shape)
        patience = last_turn = TOLL_PATIENCE[self.problem.effort]
        for turn in range(1, TOLL_ROUNDS[self.problem.effort] + 1):
            if turn > last_turn or search.sites.size > MOST_TOLLED or not link_bound(self.problem, measures):
                break
            toll = tuning.toll_memory * toll + (measures.link_load / measures.link_load.max()) ** tuning.toll_power
            tolled = resumed.search.sites.with_tolls(search.topology, toll)
            cores_share = measures.metrics["busiest_core_ns"] / measures.metrics["step_time_ns"]
            search = replace(search, sites=tolled, worth=search.worth * cores_share**2 / tuning.toll_time_discount)
            found = search.cycles(search.candidate(found.site), 1, self.rng)
            trial = resumed.solution(found)
            measures = self.measure(trial)
            if rank(self.problem, measures.metrics) < best_rank and self.fits(trial):
                best, best_rank = trial, rank(self.problem, measures.metrics)
                last_turn = turn + patience
        return best

    def _packets(self, cluster: Array) -> float:
        return float(self.traffic.rate @ destinations(self.traffic, cluster).lengths())

    def _settled(self, cluster: Array, near: Solution) -> Solution:
        """Put each cluster on a core of its own, close to where one of its vertices lies in `near`."""
        task = placement(self.problem, self.traffic, cluster)
        if task.topology.cores < near.topology.cores:
            task = replace(task, topology=near.topology, prices=prices(near.topology, self.problem.hardware.cost))
        member = np.unique(cluster, return_index=True)[1]
        wanted = task.topology.core_at(*near.topology.position(near.core[member]))
        return Solution(task.topology, task.settle(wanted)[cluster])

    def resumed(self, solution: Solution) -> tuple[Finisher, Candidate]:
        """A search that goes on from the solution, with where it starts."""
        task = self.search.task
        sites = task.sites(solution.topology, self.search.sites.size * self.opens_cores, taken=solution.core)
        search = replace(self.search, topology=solution.topology, sites=sites)
        return replace(self, search=search), search.candidate(sites.numbers(solution.core[np.argsort(task.rank)]))

    def _no_room(self, best: Solution, enough: int) -> FitError:
        cluster, mesh = best.cluster, best.topology
        use = usage(self.traffic, cluster)
        fullest, index = np.unravel_index(np.argmax(use / np.maximum(self.traffic.limit, SLACK)), use.shape)
        neuron = int(np.argmax(np.append(cluster, -1)[self.traffic.vertex_of] == fullest))
        resource = self.problem.demands.resources[index]
        return NoRoom.over_limit(
            self.problem.network.locate(neuron)[0].name,
            f"{resource.name} in one core of the best mapping found on the {mesh.width} × {mesh.height} mesh",
            use[fullest, index],
            resource.limit,
            f"{self.problem.hardware.more_cores} ({enough:,} cores are sure to do), or try --effort best",
        )


def link_bound(problem: Problem, measures: Measures) -> bool:
    """Whether some link takes longer than every core, and than a fixed tick."""
    otherwise = max(measures.metrics["busiest_core_ns"], problem.hardware.noc.tick_ns or 0.0)
    return measures.link_time_ns > otherwise * (1 + SLACK)
