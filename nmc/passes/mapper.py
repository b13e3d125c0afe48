"""Map a network: run the partitioner and the placer, and check what each returns."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nmc.errors import CheckError, FitError, InputError
from nmc.ir.arrays import Array, look_up
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.traffic import Traffic
from nmc.passes import stages
from nmc.passes.joint.solution import NoRoom, Solution
from nmc.passes.joint.solve import solve
from nmc.passes.joint.tuning import Tuning
from nmc.passes.objective import wants_fewest_cores, with_time_limit, without_tick
from nmc.passes.partition.limits import overfull, usage
from nmc.passes.partition.multilevel import Multilevel
from nmc.passes.place.task import placement
from nmc.passes.room import check_room
from nmc.passes.silent import with_silent_neurons_firing
from nmc.passes.stages import Partitioner, Placer
from nmc.passes.traffic import build_traffic, grouped_traffic

GRAIN, PACKING_GRAIN = 1 / 16, 1 / 32
"""The share of a core that twins may take as one vertex, and that where cores must be full. `best` halves it."""
COARSE_GRAIN = 0.25
"""The same for a partitioner that can take only a few vertices."""
MOST_UNMERGED = 5_000_000
"""The synapses up to which a network that finds no room is tried again neuron by neuron."""


class Partitioned(NamedTuple):
    cluster: Array
    """For each neuron; -1 off the chip."""
    mapping: Mapping | None = None
    """From a partitioner that places too."""
    notes: tuple[str, ...] = ()
    others: tuple[Mapping, ...] = ()
    """Where the problem asks for a front: mappings that trade energy, time and cores in other ways."""


def search_problem(problem: Problem) -> Problem:
    """The problem as every partitioner gets it."""
    return with_time_limit(with_silent_neurons_firing(problem))


def search_traffic(problem: Problem, coarse: bool = False) -> Traffic:
    """The hypergraph of a `search_problem`."""
    check_room(problem)
    if coarse:
        return build_traffic(replace(problem, objective="noc-energy"), COARSE_GRAIN)
    grain = (PACKING_GRAIN if wants_fewest_cores(problem) else GRAIN) / (2 if problem.effort == "best" else 1)
    return build_traffic(problem, grain)


def partition_network(problem: Problem, partitioner: str | Partitioner | None = None) -> Partitioned:
    """Clusters that each fit a core, or a `FitError` that says what does not fit.

    Where no mapping keeps a fixed tick, the fastest is sought, and its report shows how long a step takes.
    """
    splitter, limited = stages.partitioner(partitioner), search_problem(problem)
    try:
        return _partitioned(limited, splitter)
    except FitError:
        if limited.demands is problem.demands or "step_time_ns" in problem.bounds:
            raise
    untimed = replace(problem, hardware=without_tick(problem.hardware), objective="latency")
    return _partitioned(search_problem(untimed), splitter)


def _partitioned(problem: Problem, splitter: Partitioner) -> Partitioned:
    def attempt(traffic: Traffic) -> Partitioned:
        if isinstance(splitter, Multilevel) and traffic.vertices:
            return _jointly(problem, traffic, splitter.tuning)
        return _clustered(problem, traffic, splitter)

    traffic = search_traffic(problem, getattr(splitter, "coarse", False))
    no_room = NoRoom if isinstance(splitter, Multilevel) else FitError
    try:
        return attempt(traffic)
    except no_room:
        # Chunks of twins leave gaps that single neurons could fill.
        if traffic.size.max(initial=1) > 1 and problem.network.synapses <= MOST_UNMERGED:
            with suppress(InputError):  # more vertices than this partitioner takes
                return attempt(build_traffic(problem, 0.0))
        raise


def place_network(
    problem: Problem, cluster_of_neuron: Array, placer: str | Placer | None = None
) -> tuple[Mapping, tuple[str, ...]]:
    """A core for each cluster, and the placer's notes. Clusters are numbered from 0 without gaps, -1 off the chip."""
    traffic = grouped_traffic(problem, np.asarray(cluster_of_neuron, np.int32))
    task, chosen = placement(problem, traffic, np.arange(traffic.vertices, dtype=np.int32)), stages.placer(placer)
    core, notes = _answer(chosen, "place", task)
    return Solution(task.topology, task.checked(core)).mapping(traffic), notes


def place_clusters(problem: Problem, cluster_of_neuron: Array, placer: str | Placer | None = None) -> Mapping:
    return place_network(problem, cluster_of_neuron, placer)[0]


def map_network(
    problem: Problem, partitioner: str | Partitioner | None = None, placer: str | Placer | None = None
) -> Mapping:
    """Partition and place, outside a pipeline."""
    found = partition_network(problem, partitioner)
    if found.mapping is not None and placer is None:
        return found.mapping
    return place_clusters(problem, found.cluster, placer)


def _answer(algorithm: Any, method: str, *question: object) -> tuple[Array, tuple[str, ...]]:
    """An exact solver also says how good its answer is."""
    if hasattr(algorithm, "with_note"):
        answer, note = algorithm.with_note(*question)
        return answer, (note,)
    return np.asarray(getattr(algorithm, method)(*question)), ()


def _clustered(problem: Problem, traffic: Traffic, splitter: Partitioner) -> Partitioned:
    cluster, notes = _answer(splitter, "partition", traffic, problem)
    _check_partition(problem, traffic, cluster)
    placement(problem, traffic, cluster)  # refuses more clusters than the machine has cores
    return Partitioned(look_up(cluster, traffic.vertex_of), notes=notes)


def _jointly(problem: Problem, traffic: Traffic, tuning: Tuning) -> Partitioned:
    solution, others = solve(traffic, problem, tuning)
    _check_partition(problem, traffic, solution.cluster)
    place = np.column_stack(solution.topology.position(solution.core)[:2])
    inside = (traffic.region[:, :2] <= place) & (place <= traffic.region[:, 2:])
    if not (inside.all() and solution.topology.live[solution.core].all()):
        raise CheckError("the mapper put a neuron on a dead core or outside its region")
    mapping = solution.mapping(traffic)
    return Partitioned(mapping.clusters(), mapping, others=tuple(other.mapping(traffic) for other in others))


def _check_partition(problem: Problem, traffic: Traffic, cluster: Array) -> None:
    whole = cluster.shape == (traffic.vertices,) and cluster.dtype.kind in "iu"
    if not whole or not np.array_equal(used := np.unique(cluster), np.arange(len(used))):
        raise CheckError("the partitioner must give each vertex a cluster, numbered from 0 without gaps")
    if (over := overfull(traffic, cluster)).any():
        full, index = np.argwhere(over)[0]
        resource = problem.demands.resources[index]
        raise CheckError(
            f"the partitioner gave cluster {full} {usage(traffic, cluster)[full, index]:,.0f} {resource.name}, "
            f"but the limit is {resource.limit:,.0f}"
        )
