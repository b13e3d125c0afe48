"""A hierarchy of levels, and first layouts of its coarsest one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.passes.joint.assignment import assign
from nmc.passes.joint.coarsen import Coarsening, Level, masses
from nmc.passes.joint.embed import bisect, spectral_points
from nmc.passes.joint.graph import Graph, of_groups, sum_rows
from nmc.passes.joint.sites import Sites
from nmc.passes.joint.task import Task

SHARE_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """What is known of a graph before it meets a machine."""

    levels: list[Level]
    """The finest first."""
    drawings: list[Array]
    """Each has a point for each vertex of the coarsest level."""
    share: Array
    """Of a core, for each of those vertices."""
    melt_share: float
    """See `Tuning.melt_shares`."""
    chip: Array | None = None
    """The chip that each of them starts on, where that is decided first."""

    @classmethod
    def of(
        cls,
        task: Task,
        topology: Fabric | None,
        coarsening: Coarsening,
        rng: np.random.Generator,
        chip: Array | None = None,
    ) -> Hierarchy:
        """Its shares are what the limits of a core ask for. They leave out time."""
        kind = task.graph.zone if chip is None else chip
        levels = coarsening.levels(task.graph, task.limit, kind, task.budget.rated_pins)
        drawings = _drawings(task, levels, rng)
        share = core_shares(task.without_time_limit(), levels[-1].graph, drawings[0], topology, SHARE_ROUNDS)
        for level in levels[1:]:
            kind = of_groups(kind, level.group)
        return cls(levels, drawings, share, coarsening.melt_share, None if chip is None else kind)

    @property
    def coarsest(self) -> Graph:
        return self.levels[-1].graph

    @property
    def cores(self) -> int:
        """As many as the shares add up to."""
        return _whole_cores(self.share)

    def on_finest(self, values: Array) -> Array:
        """From a value for each vertex of the coarsest level."""
        for level in reversed(self.levels[1:]):
            values = values[level.group]
        return values

    def scaled(self, factor: float) -> Hierarchy:
        """The same, to be laid out on `factor` times the cores."""
        return replace(self, share=self.share * factor)

    def on(self, cores: int) -> Hierarchy:
        return self.scaled(cores / self.share.sum())

    def with_shares(self, of_finest: Array) -> Hierarchy:
        return replace(self, share=np.bincount(self.on_finest(np.arange(self.coarsest.vertices)), of_finest))

    def timed(self, task: Task, topology: Fabric, cores: int) -> Hierarchy:
        """With shares that count time too, and fill so many cores."""
        return replace(self, share=core_shares(task, self.coarsest, self.drawings[0], topology, SHARE_ROUNDS)).on(cores)

    def laid_out(self, sites: Sites, points: Array) -> Array:
        if self.chip is None:
            return lay_out(self.coarsest, sites, points, self.share)
        on_chip = sites.chip == np.arange(self.chip.max() + 1)[:, None]
        return lay_out(self.coarsest._replace(zone=self.chip), sites._replace(allowed=on_chip), points, self.share)


def _drawings(task: Task, levels: list[Level], rng: np.random.Generator) -> list[Array]:
    """The coarsest vertices at their places in the image, if there is one, and the spectral layout at some angles."""
    spectral = spectral_points(levels[-1].graph, rng)[:, :2]
    angles = np.arange(task.tuning.rotations) * np.pi / 2 / task.tuning.rotations
    drawings = [spectral @ np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in angles]
    if task.position is None:
        return drawings
    known = np.isfinite(task.position[:, :1])
    sums = np.column_stack([np.where(known, task.position - 0.5, 0), known])
    for level in levels[1:]:
        sums = sum_rows(level.group, sums, level.graph.vertices)
    return [sums[:, :2] / np.maximum(sums[:, 2:], 1), *drawings]


def core_shares(task: Task, graph: Graph, points: Array, topology: Fabric | None, rounds: int) -> Array:
    """The share of a core that each vertex takes among its neighbours, with whom it shares inputs.

    Each round lays the vertices out by their shares so far, and scales those by how full their cores turn out.
    """
    share = masses(graph, task.limit)
    for _ in range(rounds):
        cores = math.ceil(share.sum())
        sites = task.sites(topology or task.topology(cores), cores)
        site = lay_out(graph, sites, points, share)
        fullness = (assign(graph, sites, site)[0].use / task.limit).max(axis=1)
        share = np.maximum(share * fullness[site] / np.bincount(site, share)[site], 1e-9)
    return share


def lay_out(graph: Graph, sites: Sites, points: Array, share: Array) -> Array:
    """Give each zone as many of its best placed sites as its vertices need, the narrowest zone first."""
    site = np.zeros(graph.vertices, np.int64)
    taken = np.zeros(sites.size, bool)
    for zone in np.argsort(sites.allowed.sum(axis=1), kind="stable"):
        members = graph.zone == zone
        if not members.any():
            continue
        allowed = np.flatnonzero(sites.allowed[zone])
        chosen = allowed[np.argsort(taken[allowed], kind="stable")][: _whole_cores(share[members]) or 1]
        site[members] = chosen[bisect(points[members], share[members], sites.point[chosen])]
        taken[chosen] = True
    return site


def _whole_cores(share: Array) -> int:
    return math.ceil(float(share.sum()) - 1e-6)
