"""Estimate a vertex's moves to a block of sixteen sites at once, so that only a promising one is priced exactly.

The estimate leaves out what a move changes on third sites, which send to the vertex. It takes their time at its mean
price, and their other resources as free.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.jit import lean_kernel, subkernel
from nmc.jit.lanes import LANES, Lanes, flagged, least_lane, load, pick, spread, store, where
from nmc.passes.joint.assignment import Assignment
from nmc.passes.joint.budget import HUGE
from nmc.passes.joint.graph import RANDOM_BITS, Graph, draw_below
from nmc.passes.joint.limits import Limits, penalty_of
from nmc.passes.joint.moves import State
from nmc.passes.joint.sites import Sites, packet_price
from nmc.passes.joint.tuning import Tuning

MOST_SITES = 2048
"""A screen has a price for each pair of sites, so a larger machine goes without."""
NOISES = 1 << 12
SLACK_SHARE = 0.75
"""A resource that no site fills to this share is left out of the estimate."""


def can_screen(graph: Graph, sites: Sites, tuning: Tuning) -> bool:
    """The estimate knows neither multicast trees nor swings."""
    suits = sites.size <= MOST_SITES and graph.pins <= HUGE
    return bool(tuning.screens) and suits and not sites.multicast and not graph.swing.shape[1]


class Screen(NamedTuple):
    """A block is `LANES` rows of the assignment, and a lane is one of them. Its floats are float32."""

    site: Array
    """Of each row."""
    allowed: Array
    """(zones, blocks): a bit for each lane that a vertex of the zone may take."""
    inward: Array
    outward: Array
    """(blocks, sites + 1, lanes): the price of a packet from the site to the lane, and from the lane to the site."""
    excess: Array
    price: Array
    """(resources, rows), as in the assignment and the limits."""
    presses: Array
    """Whether each resource is near its limit on some site."""
    added: Array
    freed: Array
    """(resources, lanes) and (resources,): what the latest vertex would take of each lane, and free of its own site."""
    noise: Array
    """Gumbel's. Of some costs less this times the heat, the least is drawn as Boltzmann's law asks."""

    @classmethod
    def of(cls, state: State, rows: Array, rng: np.random.Generator) -> Screen:
        """`rows` has the site of each row. With none, there is no screen."""
        graph, sites, _, limits, _ = state
        resources = len(limits.limit)
        send_time = graph.nets.per_destination[:, -1].sum() / (graph.nets.rate.sum() or 1.0)
        send_price = send_time * limits.worth[-1] / sites.size
        blocks = -(-len(rows) // LANES)
        site = plain(np.resize(rows, blocks * LANES), np.uint32)
        allowed = sites.allowed[:, site] & (np.arange(len(site)) < len(rows))
        inward, outward = np.empty((2, blocks, sites.size + 1, LANES), np.float32)
        _fill_prices(sites, site, send_price, inward, outward)
        return cls(
            site=site,
            allowed=plain(allowed.reshape(len(allowed), blocks, LANES) @ (1 << np.arange(LANES)), np.uint16),
            inward=inward,
            outward=outward,
            excess=np.zeros((resources, len(site)), np.float32),
            price=np.zeros((resources, len(site)), np.float32),
            presses=np.ones(resources, bool),
            added=np.zeros((resources, LANES), np.float32),
            freed=np.zeros(resources, np.float32),
            noise=rng.gumbel(size=NOISES + LANES if blocks else 0).astype(np.float32),
        )


@lean_kernel
def _fill_prices(sites: Sites, site: Array, send_price: float, inward: Array, outward: Array) -> None:
    """`send_price` is what the time to send a packet is worth."""
    for block in range(len(inward)):
        for other in range(inward.shape[1]):
            for lane in range(LANES):
                own = site[block * LANES + lane]
                sent = send_price * (own != other and other < len(sites.core))
                inward[block, other, lane] = packet_price(sites, other, own) + sent
                outward[block, other, lane] = packet_price(sites, own, other) + sent


@subkernel
def refresh(screen: Screen, limits: Limits, use: Array) -> None:
    """Copy every site's excess and price."""
    for resource in range(len(limits.limit)):
        presses = False
        for row in range(len(screen.site)):
            site = screen.site[row]
            screen.excess[resource, row] = use[site, resource] - limits.limit[resource]
            screen.price[resource, row] = limits.price[site, resource]
            presses |= use[site, resource] > SLACK_SHARE * limits.limit[resource] or limits.price[site, resource] > 0
        screen.presses[resource] = presses


@subkernel
def note_use(screen: Screen, limits: Limits, assignment: Assignment, site: int) -> None:
    for resource in range(len(limits.limit)):
        screen.excess[resource, assignment.row[site]] = assignment.use[site, resource] - limits.limit[resource]


@subkernel
def draw_move(
    state: State, screen: Screen, vertex: int, proposed: int, temperature: float, word: np.uint64
) -> tuple[Any, float, float, bool]:
    """Draw a site from the block of the proposed one. Returns it, the move's energy, its threshold, and if it passes.

    If none passes, the site is the one that the vertex would like best in a swap. This fills `taken` and `freed` of
    the scratch.
    """
    graph, _, assignment, limits, scratch = state
    row = np.uint32(assignment.row[assignment.site[vertex]])
    # The port has no row.
    block = np.uint32((assignment.row[proposed] if assignment.row[proposed] >= 0 else row) // LANES)
    own_bit = (row // LANES == block) << row % LANES
    others = flagged(screen.allowed[graph.zone[vertex], block] & ~own_bit)
    energy = where(others, _energies(graph, assignment, screen, vertex, row, block), math.inf)
    penalty, of_nets = _penalties(graph, assignment, limits, screen, vertex, row, block)
    own_noise = screen.noise[draw_below(word >> np.uint64(RANDOM_BITS), NOISES)]
    thresholds = temperature * (load(screen.noise, draw_below(word, NOISES)) - own_noise)
    alone = energy + penalty - thresholds
    lane = least_lane(alone)
    passes = pick(alone, lane) < 0
    if not passes:
        lane = least_lane(energy + of_nets - thresholds)
    for resource in range(len(limits.limit)):
        scratch.taken[resource] = screen.added[resource, lane] * screen.presses[resource]
        scratch.freed[resource] = screen.freed[resource] * screen.presses[resource]
    return screen.site[block * LANES + lane], np.float64(pick(energy, lane)), np.float64(pick(thresholds, lane)), passes


@subkernel
def _energies(graph: Graph, assignment: Assignment, screen: Screen, vertex: int, row: Any, block: Any) -> Lanes:
    """What it would add to the energy if the vertex went from its row to each lane of the block."""
    own_block, own_lane = row // np.uint32(LANES), row % np.uint32(LANES)
    there = spread(np.float32(0))
    here = np.float32(0)
    for entry in range(np.uint64(graph.first_incoming[vertex]), np.uint64(graph.first_incoming[vertex + 1])):
        net = graph.incoming[entry]
        rate = np.float32(graph.nets.rate[net])
        source = assignment.source_site[net]
        is_reached = flagged(assignment.reached[block, net])
        there = there + where(is_reached, 0, rate * load(screen.inward, (block, source, 0)))
        here += rate * screen.inward[own_block, source, own_lane] * np.float32(assignment.pin_count[row, net] == 1)
    for net in range(np.uint64(graph.first_outgoing[vertex]), np.uint64(graph.first_outgoing[vertex + 1])):
        rate = np.float32(graph.nets.rate[net])
        first = np.uint64(assignment.first_destination[net])
        for entry in range(first, first + np.uint64(assignment.connectivity[net])):
            target = assignment.destinations[entry]
            there = there + rate * load(screen.outward, (block, target, 0))
            here += rate * screen.outward[own_block, target, own_lane]
    return there - here


@subkernel
def _penalties(
    graph: Graph, assignment: Assignment, limits: Limits, screen: Screen, vertex: int, row: Any, block: Any
) -> tuple[Lanes, Lanes]:
    """What the same moves would add to the penalties, and the present price of just the nets that they take and free.

    This fills `screen.added` and `screen.freed`.
    """
    total = spread(np.float32(0))
    of_nets = spread(np.float32(0))
    for resource in range(len(limits.limit)):
        if not screen.presses[resource]:
            continue
        carried = graph.per_vertex[vertex, resource]
        for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
            carried += graph.nets.per_destination[net, resource] * assignment.connectivity[net]
        added, freed = spread(np.float32(0)), np.float32(0)
        if limits.has_net_term[resource]:
            added, freed = _net_terms(graph, assignment, vertex, row, block, resource)
        price = load(screen.price, (resource, block * LANES))
        excess = load(screen.excess, (resource, block * LANES))
        own_price, own_excess = np.float64(screen.price[resource, row]), np.float64(screen.excess[resource, row])
        of_nets = of_nets + price * added - own_price * freed
        added = added + carried
        total = total + penalty_of(limits, resource, price, excess, added)
        total = total + penalty_of(limits, resource, own_price, own_excess, -(freed + carried))
        store(screen.added, (resource, 0), added)
        screen.freed[resource] = freed + carried
    return total, of_nets


@subkernel
def _net_terms(
    graph: Graph, assignment: Assignment, vertex: int, row: Any, block: Any, resource: int
) -> tuple[Lanes, Any]:
    added = spread(np.float32(0))
    freed = np.float32(0)
    for entry in range(np.uint64(graph.first_incoming[vertex]), np.uint64(graph.first_incoming[vertex + 1])):
        net = graph.incoming[entry]
        need = np.float32(graph.nets.per_net[net, np.uint64(resource)])
        added = added + where(flagged(assignment.reached[block, net]), 0, need)
        freed += need * np.float32(assignment.pin_count[row, net] == 1)
    return added, freed
