"""Find trees whose tables fit every router."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, owners
from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Mapping, Problem, Trees
from nmc.passes.route.core_pairs import CorePairs, core_pairs
from nmc.passes.route.multicast import grow_trees
from nmc.targets.spinnaker.settings import CORES_PER_CHIP
from nmc.targets.spinnaker.tables import Tables

DETOURS, ATTEMPTS = 2, 24


class Remedies(NamedTuple):
    """A flag for each router."""

    avoided: Array
    """Routes pass through it only where they must."""
    flooded: Array
    """A packet for any of its cores goes to all that listen, and those without a row ignore it."""
    sharing: Array
    """Its cores all send along one tree."""


def route(problem: Problem, mapping: Mapping, entries: Array) -> Mapping:
    """`entries` is each router's limit. While any is passed, the remedies are tried in order, the cheapest first.

    The last is to move half of the cores of each full chip to the nearest chips with room.
    """
    cores = mapping.used_cores()
    cluster = np.searchsorted(cores, mapping.core)
    pairs = core_pairs(problem.network, cluster, measured=False)
    remedies = Remedies(*np.zeros((3, mapping.topology.routers), bool))
    for attempt in range(ATTEMPTS):
        mapping = replace(mapping, core=cores[cluster].astype(np.int32))
        trees = _core_trees(mapping.topology, cores, cluster, pairs, remedies)
        tables = Tables(mapping, trees)
        full = np.array([router for router in tables.routers if tables.overflows(router, int(entries[router]))], int)
        if not len(full):
            return replace(mapping, trees=trees)
        senders = trees.router[trees.start[owners(trees.start)[np.isin(trees.router, full)]]]
        if attempt < DETOURS:
            remedies.avoided[full] = True
        elif not remedies.flooded[full].all():
            remedies.avoided[:], remedies.flooded[full] = False, True
        elif not remedies.sharing[senders].all():
            remedies.sharing[senders] = True
        else:
            remedies.avoided[full] = True
            cores = _thinned(problem, mapping, cores, cluster, full, remedies.avoided)
    raise _too_full(problem, mapping, tables, int(full[0]), entries)


def _core_trees(topology: Fabric, cores: Array, cluster: Array, pairs: CorePairs, remedies: Remedies) -> Trees:
    """A tree for each cluster that sends. `cores` has each cluster's core, and `cluster` each neuron's cluster."""
    senders, targets = pairs.destinations(cores)
    for router in np.flatnonzero(remedies.sharing):
        if len(mates := np.flatnonzero(cores[senders] // CORES_PER_CHIP == router)):
            shared = np.unique(np.concatenate([targets[mate] for mate in mates]))
            for mate in mates:
                targets[mate] = shared
    if remedies.flooded.any():
        listening = cores[np.unique(pairs.target)]
        listening = listening[remedies.flooded[listening // CORES_PER_CHIP]]
        chips = listening // CORES_PER_CHIP
        targets = [np.union1d(own, listening[np.isin(chips, own // CORES_PER_CHIP)]) for own in targets]
    tree = np.full(len(cores), -1, np.int32)
    tree[senders] = np.arange(len(senders))
    avoided = remedies.avoided if remedies.avoided.any() else None
    return grow_trees(topology, cores[senders], targets, tree[cluster], avoided)


def _thinned(problem: Problem, mapping: Mapping, cores: Array, cluster: Array, full: Array, avoided: Array) -> Array:
    topology, moved = mapping.topology, cores.copy()
    free = topology.live & ~np.repeat(avoided, CORES_PER_CHIP)
    free[cores] = False
    movable = np.ones(len(cores), bool)
    for name in problem.pins:
        movable[cluster[problem.network.span(name)]] = False
    for router in full:
        here = np.flatnonzero(movable & (cores // CORES_PER_CHIP == router))
        leaving, empty = here[len(here) // 2 :], np.flatnonzero(free)
        x, y, _ = topology.position(empty)
        dx, dy = x - router % topology.width, y - router // topology.width
        nearest = empty[np.argsort(np.max(np.abs([dx, dy, dx - dy]), axis=0), kind="stable")[: len(leaving)]]
        moved[leaving[: len(nearest)]], free[nearest] = nearest, False
    return moved


def _too_full(problem: Problem, mapping: Mapping, tables: Tables, router: int, entries: Array) -> FitError:
    what = f"routing entries on chip {mapping.topology.name_router(router)}"
    population, _ = problem.network.locate(int(np.argmax(mapping.core // CORES_PER_CHIP == router)))
    remedy = "no other route or placement helped, so put more neurons on each core or raise machine.routing_entries"
    need = len(tables.minimised(router, int(entries[router])).key)
    return FitError.over_limit(population.name, what, need, entries[router], remedy)
