"""Delays past the ring buffer: make the buffer deeper by putting fewer neurons on a core, or add delay extensions."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, largest_by, offsets, owners, ranks, spans
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection, Sparse
from nmc.targets.spinnaker.neurons import DelayStage
from nmc.targets.spinnaker.settings import DELAY_HEAP_BYTES, MAX_STAGES, RING_BITS, CoreSettings, index_bits

RING_CELLS = 1 << RING_BITS - 1
"""For each synapse type: neurons times steps."""
HISTORY_OVERHEAD_BYTES = 12
"""For each step that a delay core remembers: a pointer, and the header of a block on the heap."""
DEEP_RINGS_WORTH = 1.25
"""An extension sends every spike of its core again for each stage, so it is worth this factor in cores to avoid."""


def stage_steps(core: CoreSettings) -> int:
    """The longest delay that a full core handles itself."""
    return RING_CELLS >> index_bits(core.neurons)


def ring_steps(projection: Projection) -> int:
    """The ring that covers its delays. The learning rule would take a whole turn of the ring for a delay of 0."""
    return projection.delay_range[1] + bool(projection.plasticity)


def ring_depths(network: Network, core: CoreSettings) -> dict[str, int]:
    """The steps that each population's ring buffer covers. Longer delays need an extension."""
    stage = stage_steps(core)
    depths = {population.name: stage for population in network.populations}
    needed = depths.copy()
    for projection in too_long(network, depths):
        needed[projection.target] = max(needed[projection.target], 1 << index_bits(ring_steps(projection)))

    def cores(chosen: dict[str, int]) -> float:
        own = sum(max(p.size * chosen[p.name] / stage / core.neurons, 1) for p in network.populations)
        sources = {projection.source for projection in too_long(network, chosen)}
        return own + sum(max(network[name].size / core.neurons, 1) for name in sources)

    # A delay core would shift the times of the spikes that a synapse learns from.
    learn = {projection.target for projection in too_long(network, depths) if projection.plasticity}
    deep = {name: depth for name, depth in needed.items() if depth <= RING_CELLS // 2}
    depths |= {name: depth for name, depth in deep.items() if network[name].size * depth <= RING_CELLS or name in learn}
    if cores(depths | deep) <= DEEP_RINGS_WORTH * cores(depths):
        depths |= deep
    for projection in too_long(network, depths):
        if projection.plasticity:
            what, most = f"steps of delay from {projection.source!r} beside learning", RING_CELLS // 2 - 1
            raise FitError.over_limit(projection.target, what, needed[projection.target], most, "use longer steps")
        if (longest := projection.delay_range[1]) > _longest_delay(stage):
            enough = [steps for steps in (1 << np.arange(RING_BITS - 1)).tolist() if _longest_delay(steps) >= longest]
            remedy = f"--set core.neurons={RING_CELLS // enough[0]} makes each stage longer" if enough else ""
            what = f"steps of delay from {projection.source!r}"
            raise FitError.over_limit(
                projection.target, what, longest, _longest_delay(stage), remedy or "use longer steps"
            )
    return depths


def sources_served(stages: Array, steps: int) -> Array:
    """The most neurons that one delay core can hold back for this many stages, as it keeps a byte for each and step."""
    history = np.exp2(np.ceil(np.log2(stages * steps + 1)))
    return np.asarray(DELAY_HEAP_BYTES // history - HISTORY_OVERHEAD_BYTES, np.int64) // 4 * 4


def _longest_delay(steps: int) -> int:
    return steps * (1 + int(np.count_nonzero(sources_served(np.arange(1, MAX_STAGES + 1), steps) > 0)))


class _Late(NamedTuple):
    """The synapses of one projection that pass through a delay core."""

    synapses: Sparse
    source: Array
    """Of each synapse, by its number in the network."""
    stage: Array
    """From 1."""


def add_delay_cores(network: Network, cluster: Array, core: CoreSettings) -> tuple[Network, Array]:
    """A delay core serves a block of one cluster's neurons, and holds each of them once for each stage."""
    long = too_long(network, ring_depths(network, core))
    if not long:
        return network, cluster
    steps, name = stage_steps(core), network.unused_name("delay stages")
    kept, late = {}, []
    last_stage = np.zeros(network.neurons, np.int64)
    for projection in long:
        sparse = projection.to_sparse()
        is_late = np.broadcast_to(sparse.delay, sparse.post.shape) > steps
        kept[projection], moved = sparse.select(~is_late), sparse.select(is_late)
        source = owners(moved.start) + network.span(moved.source).start
        stage, rest = np.divmod(np.broadcast_to(moved.delay, source.shape).astype(np.int64) - 1, steps)
        np.maximum.at(last_stage, source, stage)
        late.append(_Late(replace(moved, delay=(rest + 1).astype(np.uint16)), source, stage))
    block = _blocks(cluster, last_stage, steps)
    slot, sizes, stages = ranks(block), np.bincount(block), largest_by(block, last_stage, block.max() + 1)
    first_relay = offsets(stages * sizes)

    def relay(source: Array, stage: Array) -> Array:
        return np.asarray(first_relay[block[source]] + (stage - 1) * sizes[block[source]] + slot[source])

    served = np.repeat(np.arange(network.neurons), stages[block])
    stage = spans(np.ones_like(block), stages[block])
    in_order = np.argsort(relay(served, stage))
    served, stage, relays = served[in_order], stage[in_order], len(served)
    projections = [kept.get(p, p) for p in network.projections if kept.get(p, p).synapses]
    for population in network.populations:
        span = network.span(population.name)
        if len(mine := np.flatnonzero((served >= span.start) & (served < span.stop))):
            feed = {"source": population.name, "target": name, "weight": np.float32(1), "delay": stage[mine] * steps}
            projections.append(Sparse.from_edges((population.size, relays), served[mine] - span.start, mine, **feed))
    for moved, source, stage in late:
        onward = {"source": name, "target": moved.target, "weight": moved.weight, "delay": moved.delay}
        projections.append(Sparse.from_edges((relays, moved.targets), relay(source, stage), moved.post, **onward))
    added = Population(name, (relays,), DelayStage(), origin=network.origin()[served])
    extended = replace(network, populations=(*network.populations, added), projections=tuple(projections))
    return extended, np.concatenate([cluster, cluster.max() + np.cumsum(stages > 0)[block[served]]]).astype(np.int32)


def _blocks(cluster: Array, last_stage: Array, steps: int) -> Array:
    """A number for each neuron's delay core. Where one cannot serve a whole cluster, each takes an aligned block."""
    most = sources_served(largest_by(cluster, last_stage, cluster.max() + 1), steps)
    size = np.where(most >= np.bincount(cluster), most, np.exp2(np.floor(np.log2(most)))).astype(np.int64)
    return offsets(-(-np.bincount(cluster) // size))[cluster] + ranks(cluster) // size[cluster]


def too_long(network: Network, depths: dict[str, int]) -> list[Projection]:
    into_rings = (p for p in network.projections if not isinstance(network[p.target].model, DelayStage))
    return [p for p in into_rings if p.synapses and ring_steps(p) > depths[p.target]]
