"""Group neurons into vertices.

Twins have the same sources and the same targets, like the channels of a convolution at one pixel. Moving one of them
frees no axon and saves no packet, so they move together, in chunks small enough to pack.
"""

from __future__ import annotations

import math

import numpy as np

from nmc.ir.arrays import Array, Parameter, plain
from nmc.ir.mapping import Problem
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection, Sparse
from nmc.ir.resources import Resource
from nmc.ir.rows import sort_by_source
from nmc.jit import kernel
from nmc.passes.hashing import number, tags
from nmc.passes.objective import neuron_work, values_time
from nmc.passes.wiring import blocks

LOOSE_ABOVE = 20_000_000
"""With more synapses than this, half twins merge too unless the caller says otherwise."""
TIME_GRAIN = 0.6
"""Where time counts, chunks are cut by an even share of the work too. This is their grain in it, over that in room."""


def group_twins(problem: Problem, grain: float, loose: bool | None) -> Array:
    """The vertex of each neuron, or -1 off the chip. See `build_traffic` for the options."""
    network = problem.network
    loose = network.synapses > LOOSE_ABOVE if loose is None else loose
    sizing = _Sizing(problem)
    numbers = {projection: index for index, projection in enumerate(network.projections)}
    vertex, vertices = np.full(network.neurons, -1, np.int32), 0
    for population in network.populations:
        if population.name in problem.demands.off_chip:
            continue
        span, (inward, outward) = network.span(population.name), _signatures(network, population, numbers)
        twin = number(inward + outward)[0]
        alone = np.bincount(twin)[twin] == 1
        own_sources = np.zeros(population.size, bool)
        if loose and alone.any():
            twin, own_sources = _half_twins(twin, alone, (inward, outward), (sizing.fan_in[span], sizing.fan_out[span]))
        # Twins that fire alike belong together. Half twins keep their order, which lines up their channels.
        rank = np.argsort(np.where(alone, 0, problem.activity.counts[span]), kind="stable")
        start, order = sort_by_source(twin[rank], int(twin.max()) + 1)
        order = rank[order]
        chunk = np.empty(population.size, np.int32)
        made = _cut(start, plain(sizing.shares(span, order, own_sources), np.float64), float(grain), chunk)
        vertex[span][order] = chunk + vertices
        vertices += made
    return vertex if problem.demands.together is None else _joined(vertex, vertices, problem.demands.together)


def _signatures(network: Network, population: Population, numbers: dict[Projection, int]) -> tuple[Array, Array]:
    """A word for each neuron's sources and one for its targets. Twins share both."""
    inward, outward = np.zeros(population.size, np.uint64), np.zeros(population.size, np.uint64)
    for projection in dict.fromkeys([*network.into(population.name), *network.out_of(population.name)]):
        index = numbers[projection]
        wired, listed = blocks(projection), isinstance(projection, Sparse)
        links = wired.links
        if projection.target == population.name:
            words = links.scatter(tags(links.rows, 2 * index)) if listed else tags(links.columns, 2 * index)
            inward += words[wired.of_target]
        if projection.source == population.name:
            outward += links.gather(tags(links.columns, 2 * index + 1))[wired.of_source]
    return inward, outward


def _half_twins(
    twin: Array, alone: Array, sides: tuple[Array, Array], fans: tuple[Array, Array]
) -> tuple[Array, Array]:
    """A neuron without a twin joins those with its sources or those with its targets, whichever shares more.

    Returns the new classes, and which neurons do not share their sources.
    """
    by_sources, by_targets = (number(side)[0] for side in sides)
    inward, outward = ((np.bincount(by)[by] - 1) * fan for by, fan in zip((by_sources, by_targets), fans, strict=True))
    join_targets, join_sources = alone & (outward > inward), alone & (inward >= outward) & (inward > 0)
    key = np.select([join_sources, join_targets], [3 * by_sources + 1, 3 * by_targets + 2], 3 * twin)
    return number(key)[0], join_targets


class _Sizing:
    """How much of a core each neuron adds to a chunk of its twins."""

    def __init__(self, problem: Problem) -> None:
        network = problem.network
        self.resources = [resource for resource in problem.demands.resources if math.isfinite(resource.limit)]
        self.fan_in, self.fan_out = network.fan_in(), network.fan_out()
        needs = [np.broadcast_to(r.per_neuron, network.neurons).sum() / r.limit for r in self.resources if r.limit]
        self.destinations = math.ceil(2 * max(needs, default=1.0))
        """A guess at the most cores that one neuron will reach."""
        if values_time(problem) and (work := neuron_work(problem)).any():
            cores = problem.hardware.topology(math.ceil(max(needs, default=1.0))).live.sum()
            self.resources.append(Resource("time", TIME_GRAIN * work.sum() / cores, per_neuron=work))

    def shares(self, span: slice, order: Array, own_sources: Array) -> Array:
        """For the neurons of `span` in this order: the largest share of the room that their common sources leave."""
        share = np.zeros(len(order))
        for resource in self.resources:
            added, common = self._costs(resource, span, own_sources)
            added = np.broadcast_to(added, len(order))[order] if np.ndim(added) else added
            common = common[order] if np.ndim(common) else common
            for labels in resource.labels:
                label = labels.of_neuron[span][order]
                cost = np.where(label < 0, 0.0, labels.cost_of(label))
                added, common = added + cost * (label != np.roll(label, 1)), common + cost.max()
            np.maximum(share, added / np.maximum(resource.limit - common, 1e-9), out=share)
        return share

    def _costs(self, resource: Resource, span: slice, own_sources: Array) -> tuple[Array, Array]:
        added, common = part(resource.per_neuron, span), np.zeros(())
        if np.any(resource.per_destination):
            added = added + part(resource.per_destination, span) * np.minimum(self.fan_out[span], self.destinations)
        if dearest := np.max(resource.per_source):
            sources = self.fan_in[span] * dearest
            added, common = added + sources * own_sources, sources * ~own_sources
        return added, common


def part(parameter: Parameter, span: slice) -> Array:
    """A population's part of a value that is given for each neuron or for all."""
    values = np.asarray(parameter, np.float64)
    return values[span] if values.ndim else values


@kernel
def _cut(start: Array, share: Array, grain: float, chunk: Array) -> int:
    """Cut each class into the fewest even chunks that take at most `grain` of a core."""
    chunks = 0
    for twins in range(len(start) - 1):
        total = 0.0
        for member in range(start[twins], start[twins + 1]):
            total += share[member]
        even = total / max(np.ceil(total / grain - 1e-9), 1.0) if total else grain
        held = np.inf
        for member in range(start[twins], start[twins + 1]):
            if held + share[member] > grain + 1e-12 or held >= even - 1e-12:
                chunks, held = chunks + 1, 0.0
            chunk[member] = chunks - 1
            held += share[member]
    return chunks


def _joined(vertex: Array, vertices: int, together: Array) -> Array:
    """Neurons that must share a core leave their twins and form a vertex of their own."""
    on_chip = vertex >= 0
    vertex[on_chip] = number(np.where(together >= 0, together.astype(np.int64) + vertices, vertex)[on_chip])[0]
    return vertex
