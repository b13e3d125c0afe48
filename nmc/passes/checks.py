"""What the driver requires of each pass's result."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from nmc.ir.arrays import Array, look_up
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.network import Network
from nmc.passes.base import Pass, Stage
from nmc.passes.legality import misplaced, overfull, parted
from nmc.passes.program import Program

LOWERING: tuple[Stage, ...] = ("legalise", "quantise")
AFTER_PLACING: tuple[Stage, ...] = ("route", "schedule")


def first_fault(stage: Stage, step: Pass, before: Program, after: Program) -> str | None:
    if stage in LOWERING:
        return _population_fault(before.network, after.network, keep_added=False)
    if after.network is not before.network:
        if after.expanded is None:
            return "the network has changed; past the quantise stage, add neurons with `with_expansion`"
        if fault := _population_fault(before.network, after.network, keep_added=True):
            return fault
    if after.cluster is before.cluster and after.mapping is before.mapping:
        return None
    if stage in AFTER_PLACING and _moved_too_late(before, after):
        return "neurons have moved, but their relays or routes have not; move them in the place stage"
    return _cluster_fault(after) or (None if step.keeps_limits else _limit_fault(before, after))


def checksum(program: Program) -> list[int]:
    """Of its clusters and cores. `first_fault` takes an array that a pass hands back to be as it was."""
    arrays = (program.cluster, program.mapping and program.mapping.core)
    return [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays if array is not None]


def _moved_too_late(before: Program, after: Program) -> bool:
    if before.expanded and after.expanded and after.expanded.stale and not before.expanded.stale:
        return True
    old, new = before.mapping, after.mapping
    if old is None or new is None or old.trees is None:
        return False
    return new.trees is old.trees and not np.array_equal(old.core, new.core)


def _population_fault(before: Network, after: Network, keep_added: bool) -> str | None:
    kept = [p for p in before.populations if keep_added or p.origin is None]
    if [(p.name, p.shape) for p in after.populations[: len(kept)]] != [(p.name, p.shape) for p in kept]:
        return "the populations have changed; a pass may only add new ones after them"
    users_neurons = sum(p.size for p in before.populations if p.origin is None)
    for population in after.populations[len(kept) :]:
        origin = population.origin
        if origin is None or origin.min() < 0 or origin.max() >= users_neurons:
            return f"the added population {population.name!r} needs an `origin`: the user's neuron that each one serves"
    return None


def _cluster_fault(program: Program) -> str | None:
    cluster = program.partition
    whole = cluster.shape == (program.network.neurons,) and cluster.dtype.kind == "i" and cluster.min() >= -1
    if not whole or cluster.max() >= len(cluster) or not np.bincount(cluster + 1)[1:].all():
        return "each neuron needs a cluster, numbered from 0 without gaps, or -1 off the chip"
    return None


def _limit_fault(before: Program, after: Program) -> str | None:
    """An estimate that an earlier pass overran, knowing better, is left to the true count of the expand stage."""
    problem, mapping = after.problem, after.mapping
    if mapping is None:
        problem = replace(problem, pins={})
        mapping = _on_any_cores(problem, after.partition)
    if mapping is None:
        return None  # the placer says that the machine is too small
    if faults := misplaced(problem, mapping) or parted(problem, mapping):
        return faults[0]
    if after.cluster is before.cluster:
        return None
    over = overfull(problem, mapping)
    if over and before.mapping is not None:
        excused = overfull(before.problem, before.mapping)
        over = {name: fault for name, fault in over.items() if name not in excused}
    return next(iter(over.values()), None)


def _on_any_cores(problem: Problem, cluster: Array) -> Mapping | None:
    clusters = int(cluster.max()) + 1
    topology = problem.hardware.topology(max(clusters, 1))
    live = np.flatnonzero(topology.live)
    return Mapping(topology, look_up(live, cluster)) if len(live) >= clusters else None
