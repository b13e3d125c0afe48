"""The search: lay out the coarsest level, anneal each finer one in turn, and cycle through the levels again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.jit import thread_map
from nmc.passes.joint.anneal import Annealer, Candidate
from nmc.passes.joint.assignment import energy_of
from nmc.passes.joint.budget import FEW_VERTICES
from nmc.passes.joint.coarsen import Coarsening, Level
from nmc.passes.joint.embed import smoothed
from nmc.passes.joint.graph import Graph, of_groups
from nmc.passes.joint.screen import can_screen
from nmc.passes.joint.sites import Sites
from nmc.passes.joint.start import Hierarchy, core_shares, lay_out
from nmc.passes.joint.swap_cores import swap_cores
from nmc.passes.joint.task import Task

Job = TypeVar("Job")
Result = TypeVar("Result")


def hierarchies_of(task: Task, topology: Fabric | None, rng: np.random.Generator) -> list[Hierarchy]:
    coarsenings = Coarsening.standard(task.tuning)[: task.budget.hierarchies]
    return side_by_side(partial(Hierarchy.of, task, topology), coarsenings, rng)


@dataclass(frozen=True, eq=False)
class Search:
    task: Task
    topology: Fabric
    sites: Sites
    worth: Array
    """See `Limits.worth`."""

    def run(self, hierarchies: list[Hierarchy], rng: np.random.Generator) -> Candidate:
        """The best of several descents from fresh starts, improved by V-cycles."""
        budget, tuning = self.task.budget, self.task.tuning
        roomy = [each.scaled(room) for each, room in zip(hierarchies, tuning.start_room, strict=False)]
        found = side_by_side(self.descent, roomy, rng)
        found += side_by_side(
            partial(self._restart, hierarchies[0]), Coarsening.standard(tuning) * budget.restarts, rng
        )
        return self.cycles(_best(found), budget.cycles, rng)

    def cycles(self, best: Candidate, rounds: int, rng: np.random.Generator) -> Candidate:
        """Each round tries a gentle and a hot V-cycle from the best candidate so far."""
        for _ in range(rounds):
            best = _best([best, *side_by_side(partial(self._cycle, best), self.task.tuning.cycle_heats, rng)])
        return best

    def polish(self, legal: Candidate, rng: np.random.Generator) -> Candidate:
        """Improve a legal candidate and keep it legal."""
        task = self.task
        sweeps = task.budget.finest_sweeps(task.graph) // 4 + 1
        return self._annealer(task.graph, legal, rng).polish(task.tuning.finest_end_heat, sweeps)

    def with_work(self, factor: float) -> Search:
        budget = replace(self.task.budget, work=self.task.budget.work * factor)
        return replace(self, task=replace(self.task, budget=budget))

    def candidate(self, site: Array) -> Candidate:
        """All sites share the worth of a floating limit evenly at first."""
        price = np.tile(self.worth / self.sites.size, (self.sites.size, 1))
        return Candidate(site, price, self.task.limit)

    def start(self, hierarchy: Hierarchy) -> Candidate:
        """The cheapest of the layouts of the coarsest level that its drawings give."""
        layouts = [hierarchy.laid_out(self.sites, points) for points in hierarchy.drawings]
        energies = [energy_of(hierarchy.coarsest, self.sites, layout) for layout in layouts]
        return self.candidate(layouts[np.argmin(energies)])._replace(cost=min(energies))

    def descent(self, hierarchy: Hierarchy, rng: np.random.Generator) -> Candidate:
        task, tuning, coarsest = self.task, self.task.tuning, hierarchy.coarsest
        melt_heat = tuning.melt_heat * (hierarchy.melt_share if self._screens and not task.timed else 1.0)
        coarse = self._cool(coarsest, self.start(hierarchy), melt_heat, rng)
        heat = math.sqrt(math.prod(tuning.cycle_heats))
        if coarsest.pins > tuning.overlap * task.graph.pins and hierarchy.chip is None:
            tiled = self._tiled(hierarchy.on_finest(coarse.site))
            coarse_energy = energy_of(coarsest, self.sites, coarse.site)
            if energy_of(task.graph, self.sites, tiled) < tuning.tile_gain * coarse_energy:
                return self._finish(self.candidate(tiled), heat, rng)
        return self._uncoarsen(hierarchy.levels, coarse, heat, rng)

    @property
    def _screens(self) -> bool:
        """A small graph gets so few sweeps that it has nothing to save."""
        task = self.task
        return task.graph.vertices >= FEW_VERTICES and can_screen(task.graph, self.sites, task.tuning)

    def _restart(self, like: Hierarchy, coarsening: Coarsening, rng: np.random.Generator) -> Candidate:
        """A descent through a new hierarchy, on the same chips as this one."""
        task = self.task
        chip = None if like.chip is None else like.on_finest(like.chip)
        hierarchy = Hierarchy.of(task, self.topology, coarsening.varied(rng), rng, chip)
        return self.descent(hierarchy.timed(task, self.topology, like.cores) if task.timed else hierarchy, rng)

    def _tiled(self, site: Array) -> Array:
        """Cut the finest level into even tiles, near where its vertices lie now.

        Where a neuron's targets spread as wide as a core, groups overlap, and no layout of them has clean borders.
        """
        task = self.task
        points = smoothed(task.graph, self.sites.point[site])
        share = core_shares(task, task.graph, points, self.topology, rounds=1)
        room = self.sites.size / share.sum() if task.timed else task.tuning.tile_room
        return lay_out(task.graph, self.sites, points, room * share)

    def _cycle(self, start: Candidate, heat: float, rng: np.random.Generator) -> Candidate:
        """Coarsen within the cores, which finds new groups to move, and anneal back down."""
        task = self.task
        kind = start.site.astype(np.int64) * len(task.regions) + task.graph.zone
        coarsenings = Coarsening.standard(task.tuning)
        coarsening = coarsenings[rng.integers(len(coarsenings))].varied(rng)
        levels = coarsening.levels(task.graph, start.limit, kind, task.budget.rated_pins)
        for level in levels[1:]:
            start = start._replace(site=of_groups(start.site, level.group))
        jitter = task.tuning.heat_jitter
        return self._uncoarsen(levels, start, heat * 2 ** rng.uniform(-jitter, jitter), rng)

    def _uncoarsen(self, levels: list[Level], coarse: Candidate, heat: float, rng: np.random.Generator) -> Candidate:
        found = self._swap_cores(levels[-1].graph, coarse, rng)
        refining = self.with_work(self.task.tuning.screened_work[0]) if self._screens else self
        for level in reversed(levels[1:]):
            found = refining._cool(level.graph, found, heat, rng)
            found = found._replace(site=found.site[level.group])
        return self._finish(found, heat, rng)

    def _finish(self, start: Candidate, heat: float, rng: np.random.Generator) -> Candidate:
        task = self.task
        work = task.tuning.screened_work[1] if self._screens else 1.0
        sweeps = self.with_work(work).task.budget.finest_sweeps(task.graph)
        return self._annealer(task.graph, start, rng).finish(heat, task.tuning.finest_end_heat, sweeps)

    def _cool(self, graph: Graph, start: Candidate, heat: float, rng: np.random.Generator) -> Candidate:
        task = self.task
        return self._annealer(graph, start, rng).cool(heat, task.tuning.coarse_end_heat, task.budget.sweeps(graph))

    def _annealer(self, graph: Graph, start: Candidate, rng: np.random.Generator) -> Annealer:
        tuning = replace(self.task.tuning, screens=self._screens)
        # Few coarse vertices swing less together than apart, so paying for the mean would empty cores.
        if graph is not self.task.graph:
            tuning = replace(tuning, mean_time_share=0.0)
        return Annealer(graph, self.sites, self.worth, start, tuning, rng)

    def _swap_cores(self, graph: Graph, start: Candidate, rng: np.random.Generator) -> Candidate:
        """A cluster takes its prices with it."""
        destination = swap_cores(self.task, graph, self.topology, self.sites, start.site, rng)
        used = np.unique(start.site)
        price = np.zeros_like(start.price)
        price[destination[used]] = start.price[used]
        return start._replace(site=destination[start.site], price=price)


def side_by_side(
    run: Callable[[Job, np.random.Generator], Result], jobs: Sequence[Job], rng: np.random.Generator
) -> list[Result]:
    """Each job has random numbers of its own, so the threads' order does not show."""
    return thread_map(lambda job: run(*job), zip(jobs, rng.spawn(len(jobs)), strict=True))


def _best(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: (candidate.excess, candidate.cost))
