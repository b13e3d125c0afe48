"""Where each vertex lies, with the counts that price a move in time proportional to the vertex's nets."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, plain, spans
from nmc.jit import lean_kernel, subkernel, summing_subkernel
from nmc.jit.lanes import LANES
from nmc.passes.joint.graph import Graph, sum_rows
from nmc.passes.joint.sites import Sites, packet_price
from nmc.passes.tree_prices import spanning_price


class Assignment(NamedTuple):
    site: Array
    """Of each vertex, then the port."""
    source_site: Array
    """Of each net."""
    connectivity: Array
    """The number of sites in which each net has pins."""
    first_destination: Array
    destinations: Array
    """Net e has pins in sites destinations[first_destination[e] .. first_destination[e] + connectivity[e]]."""
    use: Array
    """(sites + 1, resources)"""
    row: Array
    """The row of `pin_count` that each site has, or -1 while it is closed to moves."""
    pin_count: Array
    """(open sites, nets): how many pins each net has in each."""
    reached: Array
    """(blocks, nets): a bit for each of `LANES` rows, set where `pin_count` is not 0, until a site closes."""
    swing: Array
    """For each site, the sum of its vertices' swings."""
    margin: Array
    """What that adds to each site's time: the length of its swing, times `deviations`."""
    deviations: float
    """About how far the largest of as many normal draws as there are sites lies above their mean."""

    def deliveries(self) -> tuple[Array, Array]:
        """The source site and the destination site of each net's packets, net by net."""
        entries = spans(self.first_destination[:-1], self.connectivity)
        return np.repeat(self.source_site, self.connectivity), self.destinations[entries]


def assign(graph: Graph, sites: Sites, site: Array) -> tuple[Assignment, float]:
    """An assignment in which every site is still closed, and the energy of all packets."""
    nets = len(graph.nets.source)
    first_destination = offsets(np.minimum(np.diff(graph.nets.start), sites.size))
    swing = sum_rows(site, graph.swing, sites.size)
    deviations = math.sqrt(2 * math.log(max(sites.size, 2)))
    assignment = Assignment(
        site=plain(np.append(site, sites.size), np.uint32),
        source_site=np.empty(nets, np.uint32),
        connectivity=np.empty(nets, np.int32),
        first_destination=first_destination,
        destinations=np.empty(first_destination[-1], np.uint32),
        use=np.zeros((sites.size + 1, graph.per_vertex.shape[1])),
        row=np.full(sites.size + 1, -1, np.int32),
        pin_count=np.zeros((0, nets), np.uint16),
        reached=np.zeros((0, nets), np.uint16),
        swing=swing,
        margin=deviations * np.linalg.norm(swing, axis=1).astype(np.float64),
        deviations=deviations,
    )
    assignment.use[:-1, -1] = assignment.margin
    energy = _tally(graph, sites, assignment, np.full(sites.size, -1))
    return assignment, tree_energy(graph, sites, assignment) if sites.multicast else energy


def tree_energy(graph: Graph, sites: Sites, assignment: Assignment) -> float:
    return _tree_energy(
        graph.nets.rate, sites, assignment, np.empty(sites.size + 1, np.int64), np.empty(sites.size + 1)
    )


def energy_of(graph: Graph, sites: Sites, site: Array) -> float:
    return assign(graph, sites, site)[1]


@lean_kernel
def _tally(graph: Graph, sites: Sites, assignment: Assignment, last_net: Array) -> float:
    """Fill in everything that follows from `site`, except `pin_count`, and return the energy."""
    nets = graph.nets
    use = assignment.use
    for vertex in range(len(graph.per_vertex)):
        for resource in range(use.shape[1]):
            use[assignment.site[vertex], resource] += graph.per_vertex[vertex, resource]
    energy = 0.0
    for net in range(len(nets.source)):
        source = assignment.site[nets.source[net]]
        first = assignment.first_destination[net]
        found = 0
        for entry in range(nets.start[net], nets.start[net + 1]):
            site = assignment.site[nets.pins[entry]]
            if last_net[site] != net:
                last_net[site] = net
                assignment.destinations[first + found] = site
                found += 1
                energy += nets.rate[net] * packet_price(sites, source, site)
                use[site, -1] -= (site == source) * nets.rate[net] * nets.local_saving
                for resource in range(use.shape[1]):
                    use[site, resource] += nets.per_net[net, resource]
                    use[source, resource] += nets.per_destination[net, resource]
        assignment.source_site[net] = source
        assignment.connectivity[net] = found
    return energy


@lean_kernel
def _tree_energy(rate: Array, sites: Sites, assignment: Assignment, ends: Array, distance: Array) -> float:
    energy = 0.0
    for net in range(len(rate)):
        source = ends[0] = assignment.source_site[net]
        routers = 1
        first = assignment.first_destination[net]
        for entry in range(first, first + assignment.connectivity[net]):
            site = ends[routers] = assignment.destinations[entry]
            energy += rate[net] * sites.copy_price * (site != source)
            known = 0
            while sites.column[ends[known]] != sites.column[site]:
                known += 1
            routers += known == routers
        energy += rate[net] * spanning_price(sites, ends, routers, distance)
    return energy


@lean_kernel
def count_pins(graph: Graph, assignment: Assignment, vertices: Array, sign: int) -> None:
    for vertex in vertices:
        row = np.uint32(assignment.row[assignment.site[vertex]])
        for entry in range(graph.first_incoming[vertex], graph.first_incoming[vertex + 1]):
            assignment.pin_count[row, graph.incoming[entry]] += sign
            assignment.reached[row // LANES, graph.incoming[entry]] |= 1 << row % LANES


@subkernel
def move(graph: Graph, assignment: Assignment, vertex: int, old: int, new: int) -> None:
    nets = graph.nets
    use = assignment.use
    assignment.site[vertex] = new
    for resource in range(use.shape[1]):
        carried = graph.per_vertex[vertex, resource]
        for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
            carried += nets.per_destination[net, resource] * assignment.connectivity[net]
        use[old, resource] -= carried
        use[new, resource] += carried
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        assignment.source_site[net] = new
    if nets.local_saving:
        use[old, -1] += nets.local_saving * local_spikes(graph, assignment, vertex, old)
        use[new, -1] -= nets.local_saving * local_spikes(graph, assignment, vertex, new)
    if graph.swing.shape[1]:
        _add_swing(graph.swing, assignment, vertex, old, np.float32(-1))
        _add_swing(graph.swing, assignment, vertex, new, np.float32(1))
    old_row = np.uint32(assignment.row[old])
    new_row = np.uint32(assignment.row[new])
    for entry in range(np.uint64(graph.first_incoming[vertex]), np.uint64(graph.first_incoming[vertex + 1])):
        incoming = graph.incoming[entry]
        assignment.pin_count[old_row, incoming] -= 1
        assignment.pin_count[new_row, incoming] += 1
        if assignment.pin_count[old_row, incoming] == 0:
            _drop_destination(assignment, incoming, old)
            assignment.reached[old_row // LANES, incoming] ^= 1 << old_row % LANES
            use[old, -1] += (assignment.source_site[incoming] == old) * nets.rate[incoming] * nets.local_saving
            for resource in range(use.shape[1]):
                use[old, resource] -= nets.per_net[incoming, resource]
                use[assignment.source_site[incoming], resource] -= nets.per_destination[incoming, resource]
        if assignment.pin_count[new_row, incoming] == 1:
            assignment.destinations[assignment.first_destination[incoming] + assignment.connectivity[incoming]] = new
            assignment.connectivity[incoming] += 1
            assignment.reached[new_row // LANES, incoming] ^= 1 << new_row % LANES
            use[new, -1] -= (assignment.source_site[incoming] == new) * nets.rate[incoming] * nets.local_saving
            for resource in range(use.shape[1]):
                use[new, resource] += nets.per_net[incoming, resource]
                use[assignment.source_site[incoming], resource] += nets.per_destination[incoming, resource]


@subkernel
def local_spikes(graph: Graph, assignment: Assignment, vertex: int, site: int) -> float:
    """The vertex's spikes that have a target on this open site."""
    row = np.uint32(assignment.row[site])
    spikes = 0.0
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        spikes += graph.nets.rate[net] * (assignment.pin_count[row, net] > 0)
    return spikes


@subkernel
def margin_change(swing: Array, assignment: Assignment, vertex: int, site: int, sign: np.float32) -> float:
    """What a site's time gains if the vertex's swing joins it, or with a sign of -1 leaves it."""
    length = _length_of_sum(assignment.swing, site, swing, vertex, sign)
    return float(assignment.deviations * length - assignment.margin[site])


@subkernel
def _add_swing(swing: Array, assignment: Assignment, vertex: int, site: int, sign: np.float32) -> None:
    change = margin_change(swing, assignment, vertex, site, sign)
    assignment.margin[site] += change
    assignment.use[site, -1] += change
    for column in range(swing.shape[1]):
        assignment.swing[site, column] += sign * swing[vertex, column]


@summing_subkernel
def _length_of_sum(one: Array, row: int, other: Array, other_row: int, sign: np.float32) -> float:
    square = np.float32(0)
    for column in range(one.shape[1]):
        entry = one[row, column] + sign * other[other_row, column]
        square += entry * entry
    return math.sqrt(square)


@subkernel
def _drop_destination(assignment: Assignment, net: int, site: int) -> None:
    """The net's last destination takes its place."""
    assignment.connectivity[net] -= 1
    entry = assignment.first_destination[net]
    last = entry + assignment.connectivity[net]
    while assignment.destinations[entry] != site:
        entry += 1
    assignment.destinations[entry] = assignment.destinations[last]
