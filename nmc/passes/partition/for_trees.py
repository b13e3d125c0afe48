"""The mapper for a chip with a fixed tick, on which all the neurons of a core share one multicast tree.

A single neuron with far targets then makes every spike of its core travel there. The multilevel search, which prices a
tree for each neuron, gives one start. Cores filled in patches of an image, whose borders are clean, give another. Each
is placed under the cores' own trees, and regrouped within each router by the routers that its neurons need. The
cheapest on its real trees wins.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import ClassVar, NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, owners
from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Hardware, Mapping, Problem
from nmc.ir.projections import Sparse
from nmc.ir.topology import Topology
from nmc.passes.base import Pass, Stage
from nmc.passes.mapper import map_network
from nmc.passes.objective import fixed_energy, rank
from nmc.passes.partition.limits import legalise
from nmc.passes.partition.shared_trees import regrouped
from nmc.passes.place.hilbert import curve_index
from nmc.passes.place.multicast import gather
from nmc.passes.prices import hop_energy
from nmc.passes.program import Program
from nmc.passes.route.core_pairs import core_pairs
from nmc.passes.route.multicast import grow_trees
from nmc.passes.standard import Partition
from nmc.passes.traffic import build_traffic

FINE_GRAIN = 1 / 16
"""Twins move in pieces of this share of a core, so that cores fill up."""
REGROUPING_GRAIN = 1 / 32
CROWDED = 0.25
"""A link that is busy for more than this share of the mean step may not carry a burst in time."""
TIGHT = 1.02
"""Within this factor of the fewest cores that could hold the neurons, a search has none to save."""
CURVE_SIDE = 1 << 12
"""The cells along each side of an image, for the curve that orders its pixels."""


@dataclass(frozen=True)
class MapForTrees(Pass):
    """Fill cores, and place them where their multicast trees are cheapest. It needs trees and a fixed tick."""

    stage: ClassVar[Stage] = "partition"
    replaces_stage: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        mapping = _cheapest(program.problem)
        return Partition().run(program) if mapping is None else program.with_mapping(mapping)


class _Placed(NamedTuple):
    rank: tuple[float, ...]
    mapping: Mapping


def _cheapest(problem: Problem) -> Mapping | None:
    """None where the multilevel search's own result is to stand."""
    hardware = problem.hardware
    if hardware.cost.delivery != "tree" or hardware.noc.tick_ns is None or problem.pins or problem.demands.off_chip:
        return None
    cluster, position = _filled(problem)
    if (filled := on_fewest_routers(hardware, cluster)) is None:
        return None
    if np.ptp(filled.core // filled.topology.cores_per_router) == 0 and _is_tight(problem, filled):
        return filled
    starts = [filled] if position is None else [filled, _by_position(filled, position)]
    if _hides_its_neighbours(problem) or (problem.demands.together is None and not _is_tight(problem, filled)):
        with suppress(FitError):  # on a full machine the search may find no room where filling did
            starts.append(map_network(problem))
    placements = [min(_placements(problem, start), key=attrgetter("rank")) for start in starts]
    traffic, kind = build_traffic(problem, REGROUPING_GRAIN), _kinds(problem)
    for placed in tuple(placements):
        if (better := regrouped(traffic, problem, placed.mapping, kind)) is not None:
            placements += _placements(problem, better)
    return min(placements, key=attrgetter("rank")).mapping


def _kinds(problem: Problem) -> Array:
    """Where a core holds one kind of neuron, a number for each neuron's."""
    exclusive = (r.labels[0].of_neuron for r in problem.demands.resources if r.labels and r.limit == 1)
    return next(exclusive, np.zeros(problem.network.neurons, np.int32))


def _filled(problem: Problem) -> tuple[Array, Array | None]:
    """Each neuron's cluster, filled layer by layer and in patches of an image, and its (x, y) in that image."""
    traffic = build_traffic(problem, FINE_GRAIN)
    order, position = np.arange(traffic.vertices), None
    if traffic.position is not None:
        layer, position = np.empty(traffic.vertices, np.int32), np.nan_to_num(traffic.position, nan=0.5)
        layer[traffic.vertex_of] = owners(problem.network.start)
        order = np.lexsort((curve_index(*(position.T * CURVE_SIDE).astype(np.int64)), layer))
    cluster = legalise(traffic, problem, np.zeros(traffic.vertices, np.int32), order)
    return cluster[traffic.vertex_of], None if position is None else position[traffic.vertex_of]


def _by_position(filled: Mapping, position: Array) -> Mapping:
    """The same clusters on the same routers, with the image spread over them, so that a patch lies near its sources."""
    cores = filled.used_cores()
    cluster, (_, row, _) = np.searchsorted(cores, filled.core), filled.topology.position(cores)
    x, y = (np.bincount(cluster, along) / np.bincount(cluster) for along in position.T)
    upward, moved = np.argsort(y, kind="stable"), np.empty_like(cores)
    moved[upward[np.lexsort((x[upward], row))]] = cores
    return replace(filled, core=moved[cluster].astype(np.int32))


def _is_tight(problem: Problem, filled: Mapping) -> bool:
    """Whether a search could save hardly any cores. Each population may leave one part full."""
    neurons = problem.network.neurons
    least = max(np.broadcast_to(r.per_neuron, neurons).sum() / r.limit for r in problem.demands.resources)
    return bool(len(filled.used_cores()) <= TIGHT * least + len(problem.network.populations))


def _hides_its_neighbours(problem: Problem) -> bool:
    """Whether most synapses are listed one by one, where the numbering may say nothing, into neurons that can move."""
    network, together = problem.network, problem.demands.together
    listed = [projection for projection in network.projections if isinstance(projection, Sparse)]
    if together is not None:
        listed = [projection for projection in listed if together[network.span(projection.target)].min() < 0]
    return 2 * sum(projection.synapses for projection in listed) >= network.synapses


def on_fewest_routers(hardware: Hardware, cluster: Array) -> Mapping | None:
    """Clusters in order, to and fro over a round patch of routers; None if the machine is too small."""
    needed = int(cluster.max()) + 1
    topology = hardware.topology(needed)
    live = np.flatnonzero(topology.live)
    if len(live) < needed:
        return None
    x, y, _ = topology.position(live)
    dx, dy = x - np.median(x), y - np.median(y)
    has_diagonals = isinstance(topology, Topology) and topology.triangular
    patch = np.argsort(dx * dx - has_diagonals * dx * dy + dy * dy, kind="stable")[:needed]
    to_and_fro = patch[np.lexsort((np.where(y % 2, -x, x)[patch], y[patch]))]
    return Mapping(topology, live[to_and_fro][cluster].astype(np.int32))


def _placements(problem: Problem, start: Mapping) -> list[_Placed]:
    """The start and its refinement."""
    topology, given = start.topology, start.used_cores()
    cluster, random = np.searchsorted(given, start.core), np.random.default_rng(problem.seed)
    pairs, rate = core_pairs(problem.network, cluster, measured=False), np.bincount(cluster, problem.activity.counts)
    found = []
    for cores in (given, gather(topology, given, pairs.source, pairs.target, rate, problem.effort, random)):
        senders, targets = pairs.destinations(cores)
        trees = grow_trees(topology, cores[senders], targets, np.arange(len(senders)))
        sent = rate[senders][owners(trees.start)]
        on_links = (sent * (trees.links >> link & 1) for link in range(topology.degree))
        load = np.column_stack([np.bincount(trees.router, packets, topology.routers) for packets in on_links])
        mapping = Mapping(topology, cores[cluster].astype(np.int32))
        found.append(_Placed(_rank(problem, topology, cores, load), mapping))
    return found


def _rank(problem: Problem, topology: Fabric, cores: Array, load: Array) -> tuple[float, ...]:
    """Crowded links count first, and then the bounds and the objective. `load` has each (router, link)'s packets."""
    cost, noc, steps = problem.hardware.cost, problem.hardware.noc, problem.activity.steps
    tick_ns, chips = noc.tick_ns or 0.0, len(np.unique(topology.chip_of_core[cores]))
    crowding = max(load.max() * noc.link_interval * noc.cycle_ns / (tick_ns * steps), CROWDED)
    packets_pj = (load * hop_energy(topology, cost)).sum()
    metrics = {
        "cores": len(cores),
        "chips": chips,
        "chip_crossings": load[topology.leaves_chip].sum(),
        "step_time_ns": tick_ns,
        "noc_energy_pj": packets_pj,
        "total_energy_pj": packets_pj + cost.static_mw(len(cores), chips) * tick_ns * steps + fixed_energy(problem),
    }
    return crowding, *rank(problem, metrics)
