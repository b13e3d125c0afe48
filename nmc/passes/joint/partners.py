"""Swaps: a vertex whose move was refused waits for one that wants to go the other way with a load that suits."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import subkernel
from nmc.passes.joint.limits import force, penalty
from nmc.passes.joint.moves import State

PLAIN_QUEUES, SCREENED_QUEUES = (32, 1), (16, 8)
"""The queues for each site and the seats in each, both powers of two. Only a screen fills several seats."""


class Queues(NamedTuple):
    """For each ordered pair of sites, by a hash, a few seats. Each holds the vertex that most wanted to cross."""

    vertex: Array
    energy: Array
    """(queues, seats)"""
    taken: Array
    freed: Array
    """(queues, seats, resources), as in `Scratch`."""

    @classmethod
    def empty(cls, sites: int, vertices: int, resources: int, screens: bool) -> Queues:
        queues_a_site, seats = SCREENED_QUEUES if screens else PLAIN_QUEUES
        shape = queues_a_site << sites.bit_length(), seats
        taken, freed = np.zeros((2, *shape, resources), np.float32)
        return cls(np.full(shape, vertices, np.uint32), np.full(shape, np.inf), taken, freed)


@subkernel
def find_partner(state: State, queues: Queues, vertex: int, new: int, energy: float, threshold: float) -> int:
    """The seat of the best partner for the move in `state.scratch`, if that swap may cost less than the threshold.

    Otherwise the vertex waits, and this returns -1.
    """
    _, _, assignment, limits, scratch = state
    old = assignment.site[vertex]
    back = _queue_of(queues, new, old)
    seats = queues.vertex.shape[1]
    # With no choice of partners, their loads are left to the exact pricing.
    weighed = len(limits.limit) if seats > 1 else 0
    relief = _most_relief(state, old, new) if weighed else 0.0
    best_seat, best_cost = -1, threshold
    for seat in range(seats):
        cost = energy + queues.energy[back, seat]
        if cost - relief < best_cost and assignment.site[queues.vertex[back, seat]] == new:
            for resource in range(weighed):
                there = scratch.taken[resource] - queues.freed[back, seat, resource]
                here = queues.taken[back, seat, resource] - scratch.freed[resource]
                cost += penalty(limits, new, resource, assignment.use[new, resource], there)
                cost += penalty(limits, old, resource, assignment.use[old, resource], here)
            if cost < best_cost:
                best_seat, best_cost = seat, cost
    if best_seat < 0:
        _wait(state, queues, vertex, new, energy)
    return best_seat


@subkernel
def _most_relief(state: State, old: int, new: int) -> float:
    """About the most that the penalties could fall if load passed between two sites."""
    _, _, assignment, limits, scratch = state
    relief = 0.0
    for resource in range(len(limits.limit)):
        here = force(limits, old, resource, assignment.use[old, resource])
        there = force(limits, new, resource, assignment.use[new, resource])
        relief += abs(here - there) * scratch.freed[resource]
    return relief


@subkernel
def _wait(state: State, queues: Queues, vertex: int, new: int, energy: float) -> None:
    site, scratch = state.assignment.site, state.scratch
    forth = _queue_of(queues, site[vertex], new)
    seats = queues.vertex.shape[1]
    seat = vertex & (seats - 1)
    seated = queues.vertex[forth, seat]
    has_new_load = seats > 1 and seated == vertex
    if energy < queues.energy[forth, seat] or has_new_load or site[seated] != site[vertex]:
        queues.vertex[forth, seat] = vertex
        queues.energy[forth, seat] = energy
        for resource in range(len(scratch.taken)):
            queues.taken[forth, seat, resource] = scratch.taken[resource]
            queues.freed[forth, seat, resource] = scratch.freed[resource]


@subkernel
def call_up(queues: Queues, old: int, new: int, seat: int) -> Any:
    """The vertex on this seat, which then waits no longer."""
    queue = _queue_of(queues, old, new)
    queues.energy[queue, seat] = math.inf
    return queues.vertex[queue, seat]


@subkernel
def _queue_of(queues: Queues, old: int, new: int) -> Any:
    """The number of queues is a power of two."""
    return np.uint64((np.int64(old) * 40_503 + np.int64(new) * 37) & (len(queues.vertex) - 1))
