"""The annealer's inner loop: it offers each vertex a move, and turns a refused move into a swap where it can."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import lean_kernel, subkernel
from nmc.passes.hashing import scramble
from nmc.passes.joint.assignment import move
from nmc.passes.joint.graph import RANDOM_BITS, draw_below
from nmc.passes.joint.limits import reprice
from nmc.passes.joint.moves import Mix, State, eviction_reward, may_take, price_move, propose
from nmc.passes.joint.partners import Queues, call_up, find_partner
from nmc.passes.joint.rests import Rests, note_offer, sits_out
from nmc.passes.joint.screen import Screen, draw_move, note_use, refresh

LEAST_CHANGE = 1e-9
"""A smaller change in energy is rounding."""


class Schedule(NamedTuple):
    """The first three have a value for each sweep."""

    temperature: Array
    stiffness: Array
    """For each resource too: what an excess as large as a typical move costs."""
    price_fall: Array
    price_rise: Array
    """The share of a site's spare room that passes into its price after each sweep, and for each resource that of its
    excess. The price of a floating limit falls as fast as it rises."""
    mix: Mix
    evicts: bool = False
    """Whether to push twins out of a site that is too full."""
    screens: bool = False
    """Whether moves pass through the screen."""

    def part(self, sweeps: Array) -> Schedule:
        return self._replace(
            temperature=self.temperature[sweeps], stiffness=self.stiffness[sweeps], price_fall=self.price_fall[sweeps]
        )


class Memory(NamedTuple):
    """What the sweeps of one level keep from each to the next, besides the state."""

    screen: Screen
    queues: Queues
    rests: Rests


class Samples(NamedTuple):
    """For each vertex: its moves priced, those that change the cost, and the summed logarithms of those changes."""

    priced: Array
    changing: Array
    log_change: Array


@lean_kernel
def sample_moves(state: State, vertices: Array, sweeps: int, mix: Mix, seed: int, samples: Samples) -> None:
    """Price moves without making any. A floating limit costs its mean price on every site, and the others nothing."""
    graph, sites, assignment, limits, scratch = state
    mean_price = limits.worth[-1] / len(sites.core) + limits.flat_price[-1]
    for sweep in range(sweeps):
        for vertex in vertices:
            word = scramble(np.uint64(seed + sweep * len(assignment.site) + vertex))
            old = assignment.site[vertex]
            new = propose(graph, sites.near, assignment, vertex, word, mix)
            if old != new and may_take(sites.allowed, assignment.row, graph.zone[vertex], new):
                scratch.total[-1] = 0.0
                energy, _ = price_move(state, vertex, old, new)
                change = abs(energy + scratch.total[-1] * mean_price)
                samples.priced[vertex] += 1
                if change > LEAST_CHANGE:
                    samples.changing[vertex] += 1
                    samples.log_change[vertex] += math.log(change)


@lean_kernel
def run_sweeps(state: State, vertices: Array, schedule: Schedule, warmth: Array, memory: Memory, seed: int) -> float:
    """Offer each vertex one move in each sweep, and return the change in energy.

    `warmth` is each vertex's factor on the temperature.
    """
    graph, sites, assignment, limits, _ = state
    screen, queues, rests = memory
    change = 0.0
    for sweep in range(len(schedule.temperature)):
        for resource in range(len(limits.limit)):
            limits.stiffness[resource] = schedule.stiffness[sweep, resource] / limits.typical_square[resource]
        refresh(screen, limits, assignment.use)
        for vertex in vertices:
            if schedule.screens and sits_out(state, rests, vertex):
                continue
            word = scramble(np.uint64(seed + sweep * len(assignment.site) + vertex))
            old = assignment.site[vertex]
            new = propose(graph, sites.near, assignment, vertex, word, schedule.mix)
            temperature = schedule.temperature[sweep] * warmth[vertex]
            if schedule.screens:
                new, energy, threshold, passes = draw_move(state, screen, vertex, new, temperature, scramble(word))
                passes = passes or find_partner(state, queues, vertex, new, energy, threshold) >= 0
                note_offer(rests, vertex, not passes and energy >= rests.hopeless_heats * temperature)
                if not passes:
                    continue
            else:
                threshold = _metropolis_threshold(temperature, scramble(word))
            if old != new and may_take(sites.allowed, assignment.row, graph.zone[vertex], new):
                change += _offer(state, queues, vertex, new, threshold, schedule.evicts)
                if schedule.screens:
                    note_use(screen, limits, assignment, old)
                    note_use(screen, limits, assignment, new)
        reprice(limits, assignment, schedule.price_rise, schedule.price_fall[sweep])
    return change


@subkernel
def _metropolis_threshold(temperature: float, word: np.uint64) -> float:
    """A move is made if it costs less than this."""
    draws = 1 << RANDOM_BITS
    return -temperature * math.log((draw_below(word, draws) + 1) / draws)


@subkernel
def _offer(state: State, queues: Queues, vertex: int, new: int, threshold: float, evicts: bool) -> float:
    """Move the vertex, or swap it with one that wanted to come the other way, or let it wait for such a one."""
    graph, sites, assignment, limits, _ = state
    old = assignment.site[vertex]
    energy, penalty = price_move(state, vertex, old, new)
    reward = eviction_reward(graph, assignment, limits, vertex, old) if evicts else 0.0
    if energy + penalty < threshold + reward:
        move(graph, assignment, vertex, old, new)
        return energy

    seat = find_partner(state, queues, vertex, new, energy, threshold)
    if seat < 0:
        return 0.0
    partner = call_up(queues, new, old, seat)
    if not may_take(sites.allowed, assignment.row, graph.zone[partner], old):
        return 0.0
    move(graph, assignment, vertex, old, new)
    partner_energy, partner_penalty = price_move(state, partner, new, old)
    swapped = energy + partner_energy + (penalty + partner_penalty) < threshold
    move(graph, assignment, partner if swapped else vertex, new, old)
    return energy + partner_energy if swapped else 0.0
