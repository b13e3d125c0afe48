"""Turn a mapping problem into the hypergraph that partitioners work on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.errors import FitError, InputError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.mapping import Problem
from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv
from nmc.ir.resources import Labels
from nmc.ir.settings import MAX_SIDE
from nmc.ir.traffic import Traffic
from nmc.passes.csr import Csr
from nmc.passes.hashing import mix, number, tags
from nmc.passes.objective import neuron_work
from nmc.passes.twins import group_twins, part
from nmc.passes.wiring import target_groups

ANYWHERE = (0, 0, MAX_SIDE - 1, MAX_SIDE - 1)
SLACK = 1e-9
"""Use is a sum of floats, so it may pass a limit by this share."""


class _Nets(NamedTuple):
    source: Array
    rate: Array
    pins: Csr
    per_net: Array
    per_destination: Array


def build_traffic(problem: Problem, grain: float = 0.25, loose: bool | None = None) -> Traffic:
    """Merge twins into vertices that take at most `grain` of a core each; a grain of 0 merges nothing.

    `loose` also merges neurons that share only their sources or only their targets, such as the channels on either
    side of a pooling. By default it does so in large networks. Costs and limits stay exact however neurons are grouped.
    Raises `FitError` if a neuron fits no core.
    """
    traffic = grouped_traffic(problem, group_twins(problem, grain, loose))
    _check_vertices(problem, traffic)
    return traffic


def grouped_traffic(problem: Problem, vertex_of: Array) -> Traffic:
    """The hypergraph of any grouping of the neurons, numbered from 0 and with -1 off the chip."""
    network, resources = problem.network, problem.demands.resources
    vertices = int(vertex_of.max()) + 1
    size = _sums(vertex_of, vertices, 1.0)
    parts = [_neuron_nets(problem, population, vertex_of, vertices) for population in network.populations]
    for index, resource in enumerate(resources):
        parts += [_label_nets(labels, np.eye(len(resources))[index], vertex_of, vertices) for labels in resource.labels]
    parts = [nets for nets in parts if len(nets.source)] or parts[:1]
    pins, rate = Csr.stacked([nets.pins._replace(value=np.zeros(0)) for nets in parts]), [nets.rate for nets in parts]
    per_vertex = np.zeros((vertices, len(resources)))
    for index, resource in enumerate(resources):
        each = resource.per_neuron
        per_vertex[:, index] = _sums(vertex_of, vertices, each) if np.ndim(each) else size * each
    by_synapse = problem.hardware.cost.delivery == "synapse"
    return Traffic(
        vertex_of=vertex_of,
        size=size.astype(np.int32),
        work=_sums(vertex_of, vertices, neuron_work(problem)),
        region=_regions(problem, vertex_of, vertices),
        source=np.concatenate([nets.source for nets in parts]),
        rate=np.concatenate(rate),
        start=pins.start,
        pins=pins.column,
        limit=np.array([resource.limit for resource in resources], np.float64),
        per_vertex=per_vertex,
        per_net=np.concatenate([nets.per_net for nets in parts]),
        per_destination=np.concatenate([nets.per_destination for nets in parts]),
        pin_rate=np.concatenate([_pin_rate(nets) for nets in parts]) if by_synapse else None,
        position=_positions(network, vertex_of, vertices),
    )


def pins_of(traffic: Traffic) -> Csr:
    """Nets by vertices."""
    return Csr.of(traffic.start, traffic.pins, traffic.vertices)


def cluster_regions(of_vertex: Array, cluster: Array) -> Array:
    """Where each cluster may lie: the part that the regions of its vertices have in common."""
    region = np.tile(np.array(ANYWHERE, np.int32), (int(cluster.max(initial=-1)) + 1, 1))
    pinned = (of_vertex != ANYWHERE).any(axis=1)
    np.maximum.at(region[:, :2], cluster[pinned], of_vertex[pinned, :2])
    np.minimum.at(region[:, 2:], cluster[pinned], of_vertex[pinned, 2:])
    return region


def _sums(group: Array, groups: int, values: Parameter) -> Array:
    """The total of each group; -1 is in none."""
    if np.ndim(values):
        return np.bincount(group + 1, values, groups + 1)[1:]
    return np.bincount(group + 1, minlength=groups + 1)[1:] * float(values)


def _neuron_nets(problem: Problem, population: Population, vertex_of: Array, vertices: int) -> _Nets:
    """One net for all the neurons of a vertex that reach the same vertices."""
    span, resources = problem.network.span(population.name), problem.demands.resources
    by_synapse = problem.hardware.cost.delivery == "synapse"
    row, reached = target_groups(problem.network, population, vertex_of, vertices, by_synapse)
    words = tags(vertices)
    if by_synapse:
        entries = reached._replace(column=np.arange(len(reached.column), dtype=np.int32))
        signature = entries.gather(words[reached.column] * reached.value.astype(np.uint64))
    else:
        signature = reached.gather(words)
    source, sends = vertex_of[span], (reached.lengths() > 0)[row]
    net = np.full(population.size, -1, np.int32)
    net[sends], first = number((mix(signature)[row] + source.astype(np.uint64))[sends])
    first = np.flatnonzero(sends)[first]
    per_net, per_destination = np.zeros((2, len(first), len(resources)))
    for index, resource in enumerate(resources):
        for table, cost in ((per_net, resource.per_source), (per_destination, resource.per_destination)):
            if np.any(cost):
                table[:, index] = _sums(net, len(first), part(cost, span))
    kept = row[first]
    # Where nothing merged and only empty rows go, the pins need no copy.
    if reached.lengths()[kept].sum() == len(reached.column) and (np.diff(kept) > 0).all():
        pins = reached._replace(start=np.append(reached.start[kept], len(reached.column)))
    else:
        pins = reached.take(kept)
    rate = _sums(net, len(first), problem.activity.counts[span]).astype(np.float64)
    return _Nets(source[first], rate, pins, per_net, per_destination * (source[first] >= 0)[:, None])


def _label_nets(labels: Labels, resource: Array, vertex_of: Array, vertices: int) -> _Nets:
    """`resource` has a 1 in the column of the resource that the labels cost."""
    holds = (labels.of_neuron >= 0) & (vertex_of >= 0)
    label = labels.of_neuron[holds]
    dense, first = number(label)
    holders = Csr.from_entries((len(first), vertices), dense, vertex_of[holds])
    holders = holders.renamed(np.arange(vertices), vertices, values=False)
    net, kept = number(holders.gather(tags(vertices)))
    per_net = np.outer(_sums(net, len(kept), labels.cost_of(label[first])), resource)
    return _Nets(np.full(len(kept), -1, np.int32), np.zeros(len(kept)), holders.take(kept), per_net, 0 * per_net)


def _pin_rate(nets: _Nets) -> Array:
    return np.asarray(np.repeat(nets.rate, nets.pins.lengths()) * (nets.pins.value if len(nets.pins.value) else 0.0))


def _regions(problem: Problem, vertex_of: Array, vertices: int) -> Array:
    region = np.tile(np.array(ANYWHERE, np.int32), (vertices, 1))
    for name, (x0, y0, x1, y1) in problem.pins.items():
        members = vertex_of[problem.network.span(name)]
        if name in problem.demands.off_chip:
            raise InputError(f"population {name!r} stays off the chip, so it cannot be pinned")
        if not (0 <= x0 <= x1 < MAX_SIDE and 0 <= y0 <= y1 < MAX_SIDE):
            raise InputError(f"population {name!r} is pinned to {(x0, y0, x1, y1)}; give x0, y0, x1, y1, rising from 0")
        low, high = np.maximum(region[members, :2], (x0, y0)), np.minimum(region[members, 2:], (x1, y1))
        if (low > high).any():
            raise FitError(
                f"population {name!r} must share a core with one pinned elsewhere; let their regions overlap"
            )
        region[members] = np.hstack([low, high])
    return region


def image_shapes(network: Network) -> dict[str, tuple[int, int, int]]:
    """The channels, rows and columns of each population that a convolution reads or feeds."""
    images: dict[str, tuple[int, int, int]] = {}
    for conv in network.projections:
        if isinstance(conv, Conv):
            images |= {conv.source: conv.input_shape, conv.target: conv.output_shape}
    return images


def _positions(network: Network, vertex_of: Array, vertices: int) -> Array | None:
    """The mean x and y of each vertex's neurons in their image."""
    if not (images := image_shapes(network)):
        return None
    total, members = np.zeros((vertices, 2)), np.zeros(vertices)
    for name, (channels, height, width) in images.items():
        vertex = vertex_of[network.span(name)]
        y, x = np.divmod(np.arange(height * width), width)
        total[:, 0] += _sums(vertex, vertices, np.tile((x + 0.5) / width, channels))
        total[:, 1] += _sums(vertex, vertices, np.tile((y + 0.5) / height, channels))
        members += _sums(vertex, vertices, 1.0)
    return np.asarray(total / np.where(members > 0, members, np.nan)[:, None], np.float32)


def _check_vertices(problem: Problem, traffic: Traffic) -> None:
    """Refuse a vertex that is over a limit on a core of its own, even if each of its nets reaches a single core."""
    pins = pins_of(traffic)
    for index, resource in enumerate(problem.demands.resources):
        need = traffic.per_vertex[:, index] + _sums(traffic.source, traffic.vertices, traffic.per_destination[:, index])
        if np.isfinite(resource.limit) and traffic.per_net[:, index].any():
            need += pins.scatter(traffic.per_net[:, index])
        if need.max(initial=0) > resource.limit * (1 + SLACK):
            raise overflow(problem, traffic, int(need.argmax()), index, need.max())


def overflow(problem: Problem, traffic: Traffic, vertex: int, resource: int, need: float) -> FitError:
    """The error for a vertex that no core can hold."""
    population, _ = problem.network.locate(int(np.argmax(traffic.vertex_of == vertex)))
    short = problem.demands.resources[resource]
    holder = "one neuron" if traffic.size[vertex] == 1 else f"{traffic.size[vertex]:,} neurons that share a core"
    return FitError.over_limit(population.name, f"{short.name} for {holder}", need, short.limit, short.remedy)
