"""Group the vertices that share the most traffic, in pieces that still fit a core with room to spare."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.jit import lean_kernel, subkernel
from nmc.passes.hashing import scramble
from nmc.passes.joint.graph import Graph, contract, draw_below, of_groups
from nmc.passes.joint.tuning import Tuning

PINS_A_NET = 512
NETS_A_PIN = 1024
"""Longer lists are sampled."""
MOSTLY_SENDS = 4
"""A vertex with this many times more targets than incoming nets is also rated by its targets."""
FAINT = 0.01
"""Of the mean: the mass of a vertex, or the weight of a net, that takes nothing of a core."""
LAST_STEP = 1.5
"""A level that would come within this factor of the coarsest is the coarsest."""
ROUNDING = 1.001


class Level(NamedTuple):
    graph: Graph
    group: Array
    """The vertex of this level that each vertex of the finer one belongs to."""


class _Rules(NamedTuple):
    """When a vertex may join a group. `Tuning` describes the last four."""

    most_mass: float
    limit: Array
    rated_pins: int
    room: float
    cheap_share: float
    second_best: float
    oversize: float


@dataclass(frozen=True)
class Coarsening:
    """One way to build a hierarchy. `Tuning` describes its values."""

    tuning: Tuning
    first_size_power: float
    size_power: float
    growth: float
    coarsest_share: float
    axon_weight: float
    melt_share: float

    @classmethod
    def standard(cls, tuning: Tuning) -> list[Coarsening]:
        """One favours shared inputs, and the other direct connections. Which is better depends on the network."""
        each = zip(
            tuning.first_size_powers, tuning.size_powers, tuning.coarsest_shares, tuning.melt_shares, strict=True
        )
        return [
            cls(tuning, first, power, tuning.growth, share, tuning.axon_weight, melt)
            for first, power, share, melt in each
        ]

    def varied(self, rng: np.random.Generator) -> Coarsening:
        tuning = self.tuning
        growth = rng.uniform(*tuning.growth_range)
        share = _log_uniform(tuning.coarsest_share_range, rng)
        axon_weight = _log_uniform(tuning.axon_weight_range, rng)
        return replace(self, growth=growth, coarsest_share=share, axon_weight=axon_weight)

    def levels(self, graph: Graph, limit: Array, kind: Array, rated_pins: int) -> list[Level]:
        """The graph itself, then ever coarser ones. Only vertices of one kind merge."""
        tuning = self.tuning
        levels = [Level(graph, np.arange(graph.vertices))]
        mass = masses(graph, limit)
        most_mass = float(np.median(mass))
        while most_mass < self.coarsest_share:
            most_mass *= self.growth
            if LAST_STEP * most_mass >= self.coarsest_share:
                most_mass = self.coarsest_share
            power = self.size_power if levels[1:] else self.first_size_power
            groups = _Groups.singles(graph, mass, kind, self._net_weights(graph, limit, power))
            rules = _Rules(
                most_mass=most_mass * ROUNDING,
                limit=limit,
                rated_pins=rated_pins,
                room=float(tuning.group_room),
                cheap_share=float(tuning.cheap_share),
                second_best=float(tuning.second_best),
                oversize=float(tuning.oversize),
            )
            _join(graph, groups, rules)
            group = groups.numbered()
            if group.max() < tuning.least_shrinking * graph.vertices:
                graph = contract(graph.nets, graph.per_vertex, graph.zone, graph.swing, group)
                mass = np.bincount(group, mass)
                kind = of_groups(kind, group)
                levels.append(Level(graph, group))
        return levels

    def _net_weights(self, graph: Graph, limit: Array, power: float) -> Array:
        """What each net adds to the score between two of its ends."""
        nets = graph.nets
        axons = (nets.per_net / limit).sum(axis=1)
        axons += FAINT * axons.mean() if axons.any() else 1.0
        weight = nets.rate / (nets.rate.sum() or 1) + self.axon_weight * axons / (axons.sum() or 1)
        return np.asarray(weight / np.diff(nets.start) ** power)


def masses(graph: Graph, limit: Array) -> Array:
    """The share of a core that each vertex takes whatever its company, and never quite nothing."""
    mass = (graph.per_vertex / limit).max(axis=1)
    return np.asarray(np.maximum(mass, FAINT * mass.mean() or 0.25 / len(mass)))


def _log_uniform(ends: tuple[float, float], rng: np.random.Generator) -> float:
    low, high = ends
    return float(low * (high / low) ** rng.random())


class _Groups(NamedTuple):
    """A group goes by the number of its leader."""

    leader: Array
    """Of each vertex, then the port."""
    next_member: Array
    """The members of a group form a chain from its leader, which ends in -1."""
    mass: Array
    kind: Array
    net_weight: Array
    score: Array
    """What each group has in common with the vertex that is being rated."""
    scored: Array
    """The groups whose score is not 0."""
    counted_for: Array
    """The last vertex for whose group each net was counted."""
    use: Array
    added: Array
    """For each resource: what the group would take, and what the nets of its latest member add to that."""

    @classmethod
    def singles(cls, graph: Graph, mass: Array, kind: Array, net_weight: Array) -> _Groups:
        vertices, resources = graph.per_vertex.shape
        return cls(
            leader=np.arange(vertices + 1, dtype=np.uint32),
            next_member=np.full(vertices, -1),
            mass=mass.copy(),
            kind=plain(kind, np.int64),
            net_weight=net_weight,
            score=np.zeros(vertices + 1),
            scored=np.empty(vertices + 2, np.uint32),
            counted_for=np.full(len(net_weight), -1),
            use=np.empty(resources),
            added=np.empty(resources),
        )

    def numbered(self) -> Array:
        """The group of each vertex, from 0 without gaps."""
        leads = self.leader == np.arange(len(self.leader))
        return np.asarray((np.cumsum(leads) - 1)[self.leader[:-1]])


@lean_kernel
def _join(graph: Graph, groups: _Groups, rules: _Rules) -> None:
    """Each vertex that is still alone joins the group that it has most in common with."""
    for vertex in range(len(groups.mass)):
        if groups.next_member[vertex] >= 0 or groups.mass[vertex] >= rules.most_mass:
            continue
        scored = _rate_by_nets(graph, groups, vertex, rules.rated_pins)
        scored = _rate_by_targets(graph, groups, vertex, rules.rated_pins, scored)
        leader = _choose(groups, rules, vertex, scored)
        if leader >= 0 and _fit_together(graph, groups, rules, vertex, leader):
            groups.leader[vertex] = leader
            groups.next_member[vertex] = groups.next_member[leader]
            groups.next_member[leader] = vertex
            groups.mass[leader] += groups.mass[vertex]


@subkernel
def _choose(groups: _Groups, rules: _Rules, vertex: int, scored: int) -> int:
    """The group with the best score for its mass, or -1. This clears the scores."""
    mass = groups.mass
    best = best_with_room = -1
    best_value = best_value_with_room = 0.0
    for index in range(scored):
        other = int(np.int64(groups.scored[index]))
        if other != vertex and other < len(mass) and groups.kind[other] == groups.kind[vertex]:
            value = groups.score[other] / mass[other]
            if value > best_value:
                best = other
                best_value = value
            if value > best_value_with_room and mass[other] + mass[vertex] <= rules.most_mass:
                best_with_room = other
                best_value_with_room = value
        groups.score[other] = 0.0
    if best_value_with_room >= rules.second_best * best_value:
        return best_with_room
    return best if mass[best] + mass[vertex] <= rules.oversize * rules.most_mass else -1


@subkernel
def _credit(groups: _Groups, vertex: Any, weight: float, scored: int) -> int:
    """Add to the score of the vertex's group. Like the two below, it returns how many groups now have a score."""
    leader = groups.leader[vertex]
    groups.scored[np.uint64(scored)] = leader
    is_new = int(groups.score[leader] == 0)
    groups.score[leader] += weight
    return scored + is_new


@subkernel
def _rate_by_nets(graph: Graph, groups: _Groups, vertex: int, rated_pins: int) -> int:
    """Score each group by the nets that it shares with the vertex: all outgoing ones, and a sample of the others."""
    nets = graph.nets
    first = graph.first_incoming[vertex]
    incoming = graph.first_incoming[vertex + 1] - first
    outgoing = graph.first_outgoing[vertex + 1] - graph.first_outgoing[vertex]
    pins = 0
    for entry in range(first, first + incoming):
        pins += min(nets.start[graph.incoming[entry] + 1] - nets.start[graph.incoming[entry]], PINS_A_NET)
    net_stride = pins // rated_pins + 1
    offset = draw_below(scramble(np.uint64(vertex)), min(net_stride, incoming))
    sampled = (incoming - offset + net_stride - 1) // net_stride
    scored = 0
    for index in range(outgoing + sampled):
        if index < outgoing:
            net = graph.first_outgoing[vertex] + index
            weight = groups.net_weight[net]
        else:
            net = np.int64(graph.incoming[first + offset + (index - outgoing) * net_stride])
            weight = groups.net_weight[net] * net_stride
        scored = _credit(groups, nets.source[net], weight, scored)
        pin_stride = (nets.start[net + 1] - nets.start[net] - 1) // PINS_A_NET + 1
        entry = nets.start[net] + draw_below(scramble(np.uint64(vertex + net)), pin_stride)
        while entry < nets.start[net + 1]:
            scored = _credit(groups, nets.pins[np.uint64(entry)], weight * pin_stride, scored)
            entry += pin_stride
    return scored


@subkernel
def _rate_by_targets(graph: Graph, groups: _Groups, vertex: int, rated_pins: int, scored: int) -> int:
    """A vertex that mostly sends, such as an input, belongs with those that send to the same targets."""
    nets = graph.nets
    first_incoming = graph.first_incoming
    fan_out = nets.start[graph.first_outgoing[vertex + 1]] - nets.start[graph.first_outgoing[vertex]]
    if fan_out <= MOSTLY_SENDS * (first_incoming[vertex + 1] - first_incoming[vertex]):
        return scored
    mean_fan_in = first_incoming[-1] // len(groups.mass)
    pin_stride = fan_out * min(mean_fan_in, NETS_A_PIN) // rated_pins + 1
    for net in range(graph.first_outgoing[vertex], graph.first_outgoing[vertex + 1]):
        for entry in range(nets.start[net] + -nets.start[net] % pin_stride, nets.start[net + 1], pin_stride):
            first = first_incoming[nets.pins[entry]]
            end = first_incoming[nets.pins[entry] + 1]
            net_stride = (end - first) // NETS_A_PIN + 1
            weight = groups.net_weight[net] * pin_stride * net_stride / np.sqrt(end - first)
            for index in range(first, end, net_stride):
                source = nets.source[graph.incoming[index]]
                if index == first or source != nets.source[graph.incoming[index - net_stride]]:
                    scored = _credit(groups, source, weight, scored)
    return scored


@subkernel
def _fit_together(graph: Graph, groups: _Groups, rules: _Rules, vertex: int, leader: int) -> bool:
    for resource in range(len(rules.limit)):
        groups.use[resource] = 0.0
    member = leader
    while member >= 0:
        _add_use(graph, groups, member, vertex)
        member = groups.next_member[member]
    _add_use(graph, groups, vertex, vertex)
    fits = True
    for resource in range(len(rules.limit)):
        limit = rules.limit[resource]
        is_cheap = groups.added[resource] <= rules.cheap_share * limit
        fits &= groups.use[resource] <= limit * (1.0 if is_cheap else rules.room)
    return fits


@subkernel
def _add_use(graph: Graph, groups: _Groups, member: int, newcomer: int) -> None:
    """Add a member to the use of the group that the newcomer wants to join. Each net counts once."""
    resources = range(len(groups.use))
    for resource in resources:
        groups.added[resource] = 0.0
    for entry in range(graph.first_incoming[member], graph.first_incoming[member + 1]):
        net = graph.incoming[entry]
        is_new = groups.counted_for[net] != newcomer
        groups.counted_for[net] = newcomer
        for resource in resources:
            groups.added[resource] += is_new * graph.nets.per_net[net, resource]
    for resource in resources:
        groups.use[resource] += groups.added[resource] + graph.per_vertex[member, resource]
        for outgoing in range(graph.first_outgoing[member], graph.first_outgoing[member + 1]):
            groups.use[resource] += graph.nets.per_destination[outgoing, resource]
