"""The pass that shares cores in time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.errors import FitError, InputError
from nmc.ir.arrays import Array, look_up, owners
from nmc.ir.mapping import Mapping
from nmc.ir.schedule import Schedule
from nmc.ir.settings import SharingSettings
from nmc.ir.traffic import Traffic
from nmc.passes.base import Pass, Stage
from nmc.passes.mapper import search_problem
from nmc.passes.objective import values_time
from nmc.passes.partition.limits import legalise, usage
from nmc.passes.partition.sequential import reading_order
from nmc.passes.program import Program
from nmc.passes.route.unicast import routing
from nmc.passes.schedule.analysis import analysed, energy_of_transfers
from nmc.passes.schedule.batching import batching
from nmc.passes.schedule.bound import bounds
from nmc.passes.schedule.scheduler import Scheduled, Scheduler
from nmc.passes.schedule.workload import Clusters
from nmc.passes.standard import PlaceRest
from nmc.passes.traffic import build_traffic
from nmc.sim.sharing.costs import Timing

GRAIN = 1 / 16
"""Twins move in pieces of this share of a core, so that clusters fill up."""
WORTH_HALVING = 0.95
"""Clusters of half a core are tried if hiding their swaps could bring the period under this share."""


@dataclass(frozen=True)
class ShareCores(Pass):
    """Where the machine is too small, give each core several clusters in turn. See docs/shared-cores.md."""

    stage: ClassVar[Stage] = "schedule"
    keeps_limits: ClassVar[bool] = True
    batch: int | None = None
    """The most steps that a cluster runs at a time. Unset, as many as loops and buffers allow."""
    keep: bool = True
    """Whether clusters may stay on the chip."""

    def run(self, program: Program) -> Program:
        if program.mapping is not None:
            return program
        self._check(program)
        problem = search_problem(program.problem)
        traffic = build_traffic(problem, GRAIN)
        cluster = _filled(program, traffic, share_of_core=1.0)
        if cluster.max() < program.chip.topology(int(cluster.max()) + 1).live.sum():
            return PlaceRest().run(program.with_clusters(look_up(cluster, traffic.vertex_of)))
        attempts = [(cluster, self._scheduler(program, traffic, cluster))]
        if self.keep and _could_hide_swaps(attempts[0][1]):
            halves = _filled(program, traffic, share_of_core=0.5)
            attempts.append((halves, self._scheduler(program, traffic, halves)))
        is_timed = values_time(program.problem)
        found = [
            (cluster, scheduler, scheduled)
            for cluster, scheduler in attempts
            for scheduled in (scheduler.candidates(is_timed) if self.keep else [scheduler.with_staying(0)])
        ]
        cluster, scheduler, scheduled = min(found, key=lambda each: _score(program, *each[1:]))
        mapping, number = _shared_mapping(program, look_up(cluster, traffic.vertex_of), scheduled)
        findings = analysed(program, scheduler, scheduled, number)
        schedule = _renumbered(scheduled.schedule, number)
        return program.with_mapping(mapping).with_attachment(schedule).with_findings(findings)

    def _check(self, program: Program) -> None:
        if self.batch is not None and self.batch < 1:
            raise InputError(f"a batch has at least one step, not {self.batch}")
        lacks = {
            "pinned populations": bool(program.pins),
            "multicast trees": program.chip.cost.delivery == "tree",
            "a fixed tick": program.chip.noc.tick_ns is not None,
            "plastic synapses": any(projection.plasticity for projection in program.network.projections),
        }
        if used := [name for name, uses in lacks.items() if uses]:
            raise FitError(f"the network does not fit, and cores cannot be shared in time with {' or '.join(used)}")

    def _scheduler(self, program: Program, traffic: Traffic, cluster: Array) -> Scheduler:
        dram, topology = program.setting("dram", SharingSettings), program.chip.topology(int(cluster.max()) + 1)
        clusters = Clusters.of(program, look_up(cluster, traffic.vertex_of), dram)
        timing = Timing.measured(routing(topology), program.chip, dram)
        live = np.flatnonzero(topology.live)
        batches = batching(clusters, program.sample_steps, 8 * dram.buffer_bytes, self.batch)
        nearest_first = live[np.argsort(timing.latency[live], kind="stable")]
        return Scheduler(clusters, batches, timing, nearest_first, usage(traffic, cluster) / traffic.limit)


def _filled(program: Program, traffic: Traffic, share_of_core: float) -> Array:
    """The cluster of each vertex. Populations are never mixed, which would tie layers into loops."""
    population = np.zeros(traffic.vertices + 1, np.int32)
    population[traffic.vertex_of] = owners(program.network.start)
    alone = usage(traffic, np.arange(traffic.vertices)).max(axis=0) if share_of_core < 1 else 0
    smaller = replace(traffic, limit=np.maximum(traffic.limit * share_of_core, alone))
    return legalise(smaller, program.problem, population[:-1], reading_order(program.network, traffic.vertex_of))


def _could_hide_swaps(scheduler: Scheduler) -> bool:
    hidden = scheduler.demand._replace(hides_swap=np.ones(scheduler.clusters.count, bool))
    return bool(bounds(hidden, len(scheduler.cores)).min() < WORTH_HALVING * scheduler.bounds.min())


def _score(program: Program, scheduler: Scheduler, scheduled: Scheduled) -> tuple[float, float]:
    """For one step."""
    cost, clusters, batch = program.chip.cost, scheduler.clusters, scheduled.schedule.batch
    time = scheduled.period.time * program.chip.noc.cycle_ns / batch
    moved = energy_of_transfers(program, scheduler, scheduled)
    energy = sum(value for name, value in moved.items() if name.endswith("_energy_pj")) / batch
    energy += clusters.events.sum() * cost.synapse_pj + clusters.sizes.neurons[: clusters.count].sum() * cost.neuron_pj
    energy += cost.static_mw(len(scheduler.cores), 1) * time
    return {"balanced": (energy * time, time), "latency": (time, energy)}.get(program.objective, (energy, time))


def _shared_mapping(program: Program, cluster: Array, scheduled: Scheduled) -> tuple[Mapping, Array]:
    """The mapping, and the number that it gives each cluster."""
    core, physical = scheduled.core, program.chip.topology(len(scheduled.core))
    in_turn = np.argsort(np.unique(scheduled.schedule.firings["cluster"], return_index=True)[1])
    phase = np.empty(len(core), np.int32)
    phase[in_turn] = Mapping(physical, core[in_turn]).slots()
    topology = physical.in_phases(int(phase.max()) + 1)
    place = topology.core_in_phase(core, phase)
    return Mapping(topology, look_up(place, cluster)), np.argsort(np.argsort(place))


def _renumbered(schedule: Schedule, number: Array) -> Schedule:
    block = np.append(number, np.arange(len(number), len(schedule.depth)))
    firings, links = schedule.firings.copy(), schedule.links.copy()
    firings["cluster"], links["source"], links["target"] = (
        block[firings["cluster"]],
        block[links["source"]],
        block[links["target"]],
    )
    links = links[np.lexsort((links["source"], links["target"]))]
    lag, depth = schedule.lag[np.argsort(number)], schedule.depth[np.argsort(block)]
    return replace(schedule, firings=firings, links=links, lag=lag, depth=depth)
