"""Moves of one vertex from its site to another: which to offer, and what each would cost."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import subkernel
from nmc.passes.joint.assignment import Assignment, local_spikes, margin_change
from nmc.passes.joint.graph import RANDOM_BITS, Graph, draw_below
from nmc.passes.joint.limits import Limits, penalty
from nmc.passes.joint.sites import Sites, packet_price
from nmc.passes.tree_prices import branch_price

CHOICES = 64
"""`Mix` counts in so many parts."""


class Mix(NamedTuple):
    """A draw under `wander` picks any site nearby, one under `target` that of a target, and one from `source` on that
    of a source. The rest pick the site of a vertex with a source in common."""

    wander: int
    target: int
    source: int

    @classmethod
    def of(cls, wander: float, to_target: float, to_source: float) -> Mix:
        return cls(int(wander * CHOICES), int(to_target * CHOICES), CHOICES - int(to_source * CHOICES))


class Scratch(NamedTuple):
    """What `price_move` works in."""

    leaving: Array
    entering: Array
    """The nets whose last pin would leave the old site, and those that have none yet in the new one."""
    change: Array
    """(sites + 1, resources): what the move would add to each use. It is all 0 between moves."""
    taken: Array
    freed: Array
    """For each resource, what the latest move would take of its new site, and free of its old one."""
    squares: Array
    """For each resource, the sum of the squares of what the moves so far would have added to their new sites."""
    total: Array
    """For each resource, the sum of what they would have added to all sites together."""

    @classmethod
    def of(cls, graph: Graph, sites: Sites) -> Scratch:
        leaving, entering = np.empty((2, np.diff(graph.first_incoming).max() + 1), np.uint32)
        resources = graph.per_vertex.shape[1]
        return cls(
            leaving,
            entering,
            change=np.zeros((sites.size + 1, resources)),
            taken=np.zeros(resources),
            freed=np.zeros(resources),
            squares=np.zeros(resources),
            total=np.zeros(resources),
        )


class State(NamedTuple):
    """One level while it is annealed."""

    graph: Graph
    sites: Sites
    assignment: Assignment
    limits: Limits
    scratch: Scratch


@subkernel
def propose(graph: Graph, near: Array, assignment: Assignment, vertex: int, word: np.uint64, mix: Mix) -> Any:
    """A site for the vertex, from a random word."""
    incoming = graph.first_incoming[vertex + 1] - graph.first_incoming[vertex]
    outgoing = graph.first_outgoing[vertex + 1] - graph.first_outgoing[vertex]
    choice = draw_below(word, CHOICES)
    second_word = word >> np.uint64(RANDOM_BITS)
    third_word = second_word >> np.uint64(RANDOM_BITS)
    if choice < mix.wander or incoming + outgoing == 0:
        return near[assignment.site[vertex], draw_below(second_word, near.shape[1])]
    if incoming == 0 or (outgoing > 0 and choice < mix.target):
        net = graph.first_outgoing[vertex] + draw_below(second_word, outgoing)
    else:
        net = np.int64(graph.incoming[graph.first_incoming[vertex] + draw_below(second_word, incoming)])
        if choice >= mix.source:
            return assignment.source_site[net]
    first = graph.nets.start[net]
    pin = graph.nets.pins[first + draw_below(third_word, graph.nets.start[net + 1] - first)]
    return assignment.site[pin]


@subkernel
def may_take(allowed: Array, row: Array, zone: int, site: int) -> bool:
    """Whether the site is open, and one that the zone allows."""
    return bool(row[site] >= 0 and allowed[zone, site])


@subkernel
def price_move(state: State, vertex: int, old: int, new: int) -> tuple[float, float]:
    """What a move adds to the energy, and to the penalties. The vertex's own nets move first, then its pins."""
    graph, sites, assignment, limits, scratch = state
    leaving, entering = _list_crossings(graph, assignment, scratch, vertex, old, new)
    _move_outgoing(state, vertex, old, new)
    if sites.multicast:
        energy = _tree_change(state, vertex, old, new, leaving, entering)
    else:
        energy = _packet_change(state, vertex, old, new, leaving, entering)
    _note_deliveries(state, scratch.leaving, leaving, old, -1.0)
    _note_deliveries(state, scratch.entering, entering, new, 1.0)
    if graph.swing.shape[1]:
        scratch.change[old, -1] += margin_change(graph.swing, assignment, vertex, old, np.float32(-1))
        scratch.change[new, -1] += margin_change(graph.swing, assignment, vertex, new, np.float32(1))
    penalties = 0.0
    for resource in range(scratch.change.shape[1]):
        scratch.taken[resource] = scratch.change[new, resource]
        scratch.freed[resource] = -scratch.change[old, resource]
        scratch.squares[resource] += scratch.change[new, resource] ** 2
        for site in (old, new):
            penalties += penalty(limits, site, resource, assignment.use[site, resource], scratch.change[site, resource])
            scratch.total[resource] += scratch.change[site, resource]
            scratch.change[site, resource] = 0.0
    for resource in limits.paid_by_destination:
        for index in range(leaving + entering):
            net = scratch.leaving[index] if index < leaving else scratch.entering[index - leaving]
            source = assignment.source_site[net]
            change = scratch.change[source, resource]
            if change != 0 and source < len(sites.core):
                penalties += penalty(limits, source, resource, assignment.use[source, resource], change)
                scratch.total[resource] += change
            scratch.change[source, resource] = 0.0
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        assignment.source_site[net] = old
    return energy, penalties


@subkernel
def _list_crossings(
    graph: Graph, assignment: Assignment, scratch: Scratch, vertex: int, old: int, new: int
) -> tuple[Any, Any]:
    """Fill `scratch.leaving` and `scratch.entering`, and return their lengths. This is the search's hottest loop."""
    old_row = np.uint32(assignment.row[old])
    new_row = np.uint32(assignment.row[new])
    leaving = np.uint64(0)
    entering = np.uint64(0)
    for entry in range(np.uint64(graph.first_incoming[vertex]), np.uint64(graph.first_incoming[vertex + 1])):
        net = graph.incoming[entry]
        # Writing every net, and counting only some, is faster than a branch.
        scratch.leaving[leaving] = net
        scratch.entering[entering] = net
        leaving += np.uint64(assignment.pin_count[old_row, net] == 1)
        entering += np.uint64(assignment.pin_count[new_row, net] == 0)
    return np.int64(leaving), np.int64(entering)


@subkernel
def _packet_change(state: State, vertex: int, old: int, new: int, leaving: int, entering: int) -> float:
    """The change in energy where each destination gets a packet of its own."""
    graph, sites, assignment, _, scratch = state
    rate = graph.nets.rate
    energy = 0.0
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        dearer = 0.0
        first = assignment.first_destination[net]
        for entry in range(first, first + assignment.connectivity[net]):
            site = assignment.destinations[np.uint64(entry)]
            dearer += packet_price(sites, new, site) - packet_price(sites, old, site)
        energy += rate[net] * dearer
    for index in range(leaving):
        left = scratch.leaving[index]
        energy -= rate[left] * packet_price(sites, assignment.source_site[left], old)
    for index in range(entering):
        entered = scratch.entering[index]
        energy += rate[entered] * packet_price(sites, assignment.source_site[entered], new)
    return energy


@subkernel
def _tree_change(state: State, vertex: int, old: int, new: int, leaving: int, entering: int) -> float:
    """The change in energy where a net is one tree: the branches that it gains, less those that it loses."""
    graph, sites, assignment, _, scratch = state
    rate = graph.nets.rate
    energy = 0.0
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        energy += rate[net] * (_trunk(sites, assignment, net, new) - _trunk(sites, assignment, net, old))
    for index in range(leaving):
        left = scratch.leaving[index]
        energy -= rate[left] * _branch(sites, assignment, left, old, old)
    for index in range(entering):
        entered = scratch.entering[index]
        leaves_old = assignment.pin_count[assignment.row[old], entered] == 1
        energy += rate[entered] * _branch(sites, assignment, entered, new, old if leaves_old else new)
    return energy


@subkernel
def _trunk(sites: Sites, assignment: Assignment, net: int, source: int) -> float:
    """What joins a source on this site to the tree over the net's destinations, less the copy that it may save."""
    first = assignment.first_destination[net]
    count = np.int64(assignment.connectivity[net])
    root = np.int64(assignment.destinations[first])
    saved = sites.copy_price * (assignment.pin_count[assignment.row[source], net] > 0)
    return float(branch_price(sites, np.int64(source), root, assignment.destinations, first, count, (-1, -1)) - saved)


@subkernel
def _branch(sites: Sites, assignment: Assignment, net: int, site: int, gone: int) -> float:
    """What the site adds to the net's tree over its source and its other destinations, of which one may be `gone`."""
    first = assignment.first_destination[net]
    count = np.int64(assignment.connectivity[net])
    source = np.int64(assignment.source_site[net])
    but = np.int64(site), np.int64(gone)
    links = branch_price(sites, np.int64(site), source, assignment.destinations, first, count, but)
    return float(links + sites.copy_price * (site != source))


@subkernel
def _move_outgoing(state: State, vertex: int, old: int, new: int) -> None:
    """Send the vertex's nets from the new site for now, and note the use that goes with the vertex."""
    graph, _, assignment, limits, scratch = state
    outgoing = range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1])
    for net in outgoing:
        assignment.source_site[net] = new
    for resource in range(scratch.change.shape[1]):
        scratch.change[old, resource] = -graph.per_vertex[vertex, resource]
        scratch.change[new, resource] = graph.per_vertex[vertex, resource]
    for resource in limits.paid_by_destination:
        for net in outgoing:
            carried = graph.nets.per_destination[net, resource] * assignment.connectivity[net]
            scratch.change[old, resource] -= carried
            scratch.change[new, resource] += carried
    if graph.nets.local_saving:
        scratch.change[old, -1] += graph.nets.local_saving * local_spikes(graph, assignment, vertex, old)
        scratch.change[new, -1] -= graph.nets.local_saving * local_spikes(graph, assignment, vertex, new)


@subkernel
def _note_deliveries(state: State, listed: Array, count: int, site: int, sign: float) -> None:
    """Note, with this sign, what it takes of each core to deliver the listed nets to the site."""
    graph, _, assignment, limits, scratch = state
    nets = graph.nets
    if nets.local_saving:
        for index in range(count):
            if assignment.source_site[listed[index]] == site:
                scratch.change[site, -1] -= sign * nets.rate[listed[index]] * nets.local_saving
    for resource in limits.paid_by_net:
        total = 0.0
        for index in range(count):
            total += nets.per_net[listed[index], resource]
        scratch.change[site, resource] += sign * total
    for resource in limits.paid_by_destination:
        for index in range(count):
            net = listed[index]
            scratch.change[assignment.source_site[net], resource] += sign * nets.per_destination[net, resource]


@subkernel
def eviction_reward(graph: Graph, assignment: Assignment, limits: Limits, vertex: int, site: int) -> float:
    """A vertex's share in the worth of freeing axons that it shares, if its site has too many.

    Without it none of a set of twins would be the first to leave.
    """
    reward = 0.0
    for resource in limits.paid_by_net:
        excess = assignment.use[site, resource] - limits.limit[resource]
        if excess > 0:
            share = 0.0
            for entry in range(graph.first_incoming[vertex], graph.first_incoming[vertex + 1]):
                net = graph.incoming[entry]
                sharers = assignment.pin_count[assignment.row[site], net]
                share += (sharers > 1) * graph.nets.per_net[net, resource] / (sharers * sharers)
            reward += share * (limits.price[site, resource] + limits.stiffness[resource] * excess)
    return reward
