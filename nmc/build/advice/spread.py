"""A quick stand-in for a search on more cores: each core of a mapping is split, and its parts lie side by side."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Mapping, Problem
from nmc.passes.objective import neuron_work


def spread(problem: Problem, mapping: Mapping, topology: Fabric, cores: int) -> Mapping:
    """`mapping` on about so many cores of `topology`, with even work. It is for estimates, and checks no limit."""
    on_chip = np.flatnonzero(mapping.core >= 0)
    cluster, work = mapping.clusters()[on_chip], neuron_work(problem)[on_chip]
    parts = _parts_of_each(np.bincount(cluster, work), cores)
    population = owners(problem.network.start)[on_chip]
    progress = _progress(cluster.astype(np.int64) * len(problem.network.populations) + population, work)
    first_part = np.cumsum(parts) - parts
    part = first_part[cluster] + np.minimum(progress * parts[cluster], parts[cluster] - 1).astype(np.int64)
    core = mapping.core.copy()
    core[on_chip] = _places(mapping, parts, topology)[part]
    return Mapping(topology, core)


def on_one_core(mapping: Mapping) -> Mapping:
    return Mapping(mapping.topology, np.where(mapping.core < 0, -1, mapping.core.max()).astype(np.int32))


def _parts_of_each(work: Array, cores: int) -> Array:
    """One for each cluster, and the other cores by the clusters' work beyond a fair share."""
    wanted = np.maximum(cores * work / work.sum() - 1, 0)
    further = np.rint(np.cumsum(wanted) * (cores - len(work)) / wanted.sum())
    return np.asarray(1 + np.diff(further, prepend=0), np.int64)


def _progress(group: Array, work: Array) -> Array:
    """How far each neuron lies through the work of its group, from 0 to 1. So each part gets some of every layer."""
    order = np.argsort(group, kind="stable")
    _, first, member = np.unique(group[order], return_index=True, return_inverse=True)
    done = np.cumsum(work[order]) - work[order]
    total = np.add.reduceat(work[order], first)
    progress = np.empty(len(order))
    progress[order] = (done - done[first][member] + work[order] / 2) / np.where(total, total, 1)[member]
    return progress


def _places(mapping: Mapping, parts: Array, topology: Fabric) -> Array:
    """A core for each part. The parts fill the rows of the new machine in the order of their old places."""
    x, y, _ = (np.repeat(axis, parts) for axis in mapping.topology.position(mapping.used_cores()))
    sibling = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
    free = np.flatnonzero(topology.live)[: parts.sum()]
    row = np.empty(len(free), np.int64)
    row[np.lexsort((x, sibling % 2, y))] = topology.position(free)[1]
    place = np.empty(len(free), np.int32)
    place[np.lexsort((sibling, x, row))] = free
    return place
