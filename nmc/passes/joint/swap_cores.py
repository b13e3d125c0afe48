"""Exchange the contents of whole cores, which moves of single vertices would take too long to do."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.passes.csr import Csr
from nmc.passes.joint.assignment import assign, energy_of
from nmc.passes.joint.graph import Graph
from nmc.passes.joint.sites import Sites
from nmc.passes.joint.task import Task
from nmc.passes.place.swaps import DEAD, Board, descend, sweep
from nmc.passes.place.task import Placement
from nmc.passes.traffic import cluster_regions

TEMPERATURES = 30
MESH_HOPS, UNMESHED_HOPS, DESCENT_HOPS = 3, 7, 2
"""How far apart the cores of a swap may be drawn. Only on a mesh does the drawing say what a packet costs."""


def swap_cores(
    task: Task, graph: Graph, topology: Fabric, sites: Sites, site: Array, rng: np.random.Generator
) -> Array:
    """Anneal the clusters with the placers' local search. Returns where the content of each site goes."""
    used = np.unique(site)
    cluster = np.full(sites.size + 1, len(used))
    cluster[used] = np.arange(len(used))
    regions = cluster_regions(task.regions[graph.zone], cluster[site])
    placement = Placement(_flows(graph, sites, site, cluster), regions, topology, sites.prices(topology))
    site_of_core = np.full(topology.cores, -1)
    site_of_core[sites.core] = np.arange(sites.size)
    board = Board.of(placement, sites.core[used])
    board.occupant[site_of_core < 0] = DEAD
    if energy := placement.energy(board.core):
        tries = task.budget.swaps(len(used)) // TEMPERATURES
        is_mesh = topology.kind == "mesh"
        heats = task.tuning.core_heats if is_mesh else task.tuning.unmeshed_core_heats
        for temperature in energy / len(used) * np.geomspace(*heats, TEMPERATURES):
            sweep(board, rng, tries, temperature, MESH_HOPS if is_mesh else UNMESHED_HOPS)
        descend(board, DESCENT_HOPS)
    destination = np.arange(sites.size)
    destination[used] = site_of_core[board.core]
    # The placers price a packet to each destination, so the search's own prices have the last word.
    gains = energy_of(graph, sites, destination[site]) < energy_of(graph, sites, site)
    return destination if gains else np.arange(sites.size)


def _flows(graph: Graph, sites: Sites, site: Array, cluster: Array) -> Csr:
    """The packets between clusters. `cluster` has one for each site, and its last is the port's."""
    assignment, _ = assign(graph, sites, site)
    source, target = (cluster[end] for end in assignment.deliveries())
    packets = np.repeat(graph.nets.rate, assignment.connectivity)
    away = source != target
    size = cluster[-1] + 1
    return Csr.from_entries((size, size), source[away], target[away], packets[away]).summed()
