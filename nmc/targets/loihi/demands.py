"""What a network asks of Loihi's cores, in the terms that the mapper reads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.ir.integer import Mode
from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv, Dense, Projection
from nmc.ir.resources import Demands, Labels, Resource
from nmc.passes.quantise.by_population import THRESHOLD_LEVELS
from nmc.targets.loihi.entries import NEW_ENTRY_BITS
from nmc.targets.loihi.formats import (
    ENTRY_SYNAPSES,
    HEADER_BITS,
    MAX_DELAY,
    MAX_REFRACTORY,
    WORD_BITS,
    index_bits,
    words,
)
from nmc.targets.loihi.neuron import ONE, compartments, neuron_of
from nmc.targets.loihi.plan import StoragePlan

COMPARTMENTS, DELAY_SLOTS = "compartments", "delay slots"
INPUT_AXONS, OUTPUT_AXONS, SYNAPSE_WORDS = "input axons", "output axons", "synapse words"
PROFILES, THRESHOLDS, FORMATS = "compartment profiles", "threshold profiles", "synapse formats"
RULES, CORE_SETTINGS = "learning rules", "core-wide settings"

AXON_OVERHEAD = (HEADER_BITS + WORD_BITS) / WORD_BITS
"""The most words that the last entry of an axon wastes."""
BORDER_KINDS = 1.2
"""Distinct weight blocks in a row of pixels, in kernel widths. It is 1 in a rectangle and more in a ragged tile."""
UNSHARED_FILL = 0.75
"""A convolution is priced as shared only if, unshared, it would fill more of a core's memory than this."""


class Words(NamedTuple):
    """The memory that a projection takes."""

    per_neuron: Array
    """For each of its targets."""
    per_core: float = 0.0
    """Once in each core that holds any."""


def demands(plan: StoragePlan) -> Demands:
    network, limits = plan.network, plan.limits

    def each(value: Callable[[Population], Parameter]) -> Array:
        """On-chip neurons only."""
        return network.for_each_neuron(lambda p: 0 if p.model.is_source else value(p)).astype(np.float64)

    def distinct(limit: int, key: Callable[[Population], Parameter], cost: Array | None = None) -> tuple[Labels, ...]:
        """A label for each value of `key`, unless there are too few to matter."""
        _, first, label = np.unique(each(key)[on_chip], return_index=True, return_inverse=True)
        costs = np.ones(len(first)) if cost is None else cost[on_chip][first]
        of_neuron = np.full(network.neurons, -1, np.int32)
        of_neuron[on_chip] = label
        return (Labels(of_neuron, costs),) if costs.sum() > limit else ()

    on_chip = each(lambda p: 1) > 0
    size = each(compartments)
    memory = {p: projection_words(plan, p) for p in plan.formats}
    fixed = [sum(memory[p].per_core for p in plan.into(population.name)) for population in network.populations]
    resources = [
        Resource(COMPARTMENTS, limits.compartments, per_neuron=size),
        Resource(
            INPUT_AXONS,
            limits.input_axons,
            per_source=network.for_each_neuron(lambda p: plan.axons[p.name].input_share),
            remedy="give it fewer sources; where it has neuron models and no relayed delays, --approximate does that",
        ),
        Resource(
            OUTPUT_AXONS,
            limits.output_axons,
            per_destination=network.for_each_neuron(lambda p: float(plan.axons[p.name].output_slots)),
            remedy="give each copy of that population a part of its targets, or raise core.output_axons with --set",
        ),
        Resource(
            SYNAPSE_WORDS,
            limits.synapse_words,
            per_neuron=each(lambda population: sum(memory[p].per_neuron for p in plan.into(population.name))),
            per_source=network.for_each_neuron(lambda population: _overhead(plan, population)),
            labels=_for_populations(plan, np.array(fixed)),
            remedy="prune the synapses into it, or raise core.synapse_words with --set",
        ),
        Resource(DELAY_SLOTS, limits.delay_slots, per_neuron=size * each(lambda p: 1 << plan.delay_bits[p.name])),
        Resource(PROFILES, limits.compartment_profiles, labels=distinct(limits.compartment_profiles, _profile, size)),
        Resource(THRESHOLDS, limits.threshold_profiles, labels=_threshold_labels(network, limits.threshold_profiles)),
        Resource(
            FORMATS,
            limits.synapse_formats,
            labels=_synapse_labels(plan, plan.formats, limits.synapse_formats),
            remedy="set core.synapse_formats=15, which Loihi can hold",
        ),
    ]
    if rules := {projection: form.rule for projection, form in plan.formats.items() if form.rule}:
        labels = _synapse_labels(plan, rules, limits.learning_rules)
        resources.append(Resource(RULES, limits.learning_rules, labels=labels, remedy="give it fewer kinds of STDP"))
    # The floor and the delay bits are one value for a whole core.
    if settings := distinct(1, lambda p: neuron_of(p).floor * (MAX_DELAY + 1) + plan.delay_bits[p.name]):
        resources.append(Resource(CORE_SETTINGS, 1, labels=settings))
    return Demands(tuple(resources), network.sources)


def _profile(population: Population) -> Parameter:
    """One number for each distinct set of profiles; a float64 holds these 48 bits exactly."""
    neuron = neuron_of(population)
    fields = (neuron.mode, neuron.refractory, neuron.leak, neuron.current_leak, np.add(neuron.current2_leak, 1))
    return np.ravel_multi_index(np.broadcast_arrays(*fields), (len(Mode), MAX_REFRACTORY, *[ONE + 2] * 3))


def _threshold_labels(network: Network, limit: int) -> tuple[Labels, ...]:
    """A population with a few thresholds pays for all at once, so that the channels of a pixel can move together."""
    label, sets = np.full(network.neurons, -1, np.int32), dict[tuple[int, ...], int]()
    for population in (p for p in network.populations if not p.model.is_source):
        values, which = np.unique(neuron_of(population).threshold, return_inverse=True)
        is_few = len(values) <= min(THRESHOLD_LEVELS, limit)
        keys = [tuple(values) if is_few else (value,) for value in values]
        label[network.span(population.name)] = np.array([sets.setdefault(key, len(sets)) for key in keys])[which]
    return (Labels(label, np.array([len(key) for key in sets], float)),) if len(set().union(*sets)) > limit else ()


def _for_populations(plan: StoragePlan, cost: Array) -> tuple[Labels, ...]:
    """A cost that a core pays once for each population that it holds a part of."""
    label = np.where(cost > 0, np.arange(len(cost)), -1).astype(np.int32)
    return (Labels(np.repeat(label, np.diff(plan.network.start)), cost),) if cost.any() else ()


def _synapse_labels(plan: StoragePlan, needs: Mapping[Projection, object], limit: int) -> tuple[Labels, ...]:
    """A core pays once for each thing that the projections into it need, unless there are too few to matter."""

    def users(need: object) -> Labels:
        uses = plan.network.for_each_neuron(lambda p: need in map(needs.get, plan.into(p.name)))
        return Labels(np.where(uses, 0, -1).astype(np.int32))

    distinct = dict.fromkeys(needs.values())
    return tuple(map(users, distinct)) if len(distinct) > limit else ()


def _overhead(plan: StoragePlan, source: Population) -> float:
    """What an axon of this source costs beyond its synapses, in the core where that is least."""
    outgoing = [p for p in plan.network.out_of(source.name) if p in plan.formats and pays_by_source(p)]
    return AXON_OVERHEAD * min(Counter(p.target for p in outgoing).values(), default=0)


def pays_by_source(projection: Projection) -> bool:
    """Whether the overhead of an axon is priced by source. Otherwise it is in the price of each synapse."""
    return not isinstance(projection, Conv) and projection.fan_out().max() > 1


def projection_words(plan: StoragePlan, projection: Projection) -> Words:
    index = index_bits(plan.limits.compartments)
    bits = plan.formats[projection].bits
    stride = int(compartments(plan.network[projection.target]).max())  # a dense entry has zeros for all but one
    if isinstance(projection, Conv):
        unshared = _unshared_words(projection, bits, index, stride)
        return Words(unshared) if projection.plasticity else _shared_words(plan, projection, unshared, stride)
    if not pays_by_source(projection):
        return Words(projection.fan_in() * 1.0)
    sparse = _words_per_synapse(bits + index)
    dense = _words_per_synapse(bits, start_bits=index) * stride
    can_be_dense = isinstance(projection, Dense) and (stride == 1 or not projection.plasticity)
    return Words(projection.fan_in() * (min(dense, sparse) if can_be_dense else sparse))


def _words_per_synapse(bits: int, start_bits: int = 0) -> float:
    """In a full entry, by the larger of the two ways to count."""
    entry = HEADER_BITS + ENTRY_SYNAPSES * bits
    return max(float(words(entry)), (entry + start_bits) / WORD_BITS) / ENTRY_SYNAPSES


def _footprint(conv: Conv) -> tuple[float, float]:
    """The rows and columns of pixels that a spike reaches."""
    return max(conv.weight.shape[2] / conv.stride[0], 1), max(conv.weight.shape[3] / conv.stride[1], 1)


def _unshared_words(conv: Conv, bits: int, index: int, stride: int) -> Array:
    """The edges of a tile cut each side of a spike's footprint to about half."""
    channels = conv.output_shape[0] // conv.groups
    tall, wide = ((side + 1) / 2 for side in _footprint(conv))
    run = channels * wide if conv.groups == 1 else channels
    entries = math.ceil(run * stride / ENTRY_SYNAPSES)
    dense = (run * stride * bits + entries * NEW_ENTRY_BITS) / WORD_BITS / run
    sparse = _words_per_synapse(bits + index) + AXON_OVERHEAD / 2 / (channels * tall * wide)
    return conv.fan_in() * min(dense, sparse)


def _shared_words(plan: StoragePlan, conv: Conv, unshared: Array, stride: int) -> Words:
    """An estimate, since the true figure depends on the shape of the tile.

    Pixels share a block of weights if they reach the same pattern of compartments. So a square tile of P pixels
    stores what about BORDER_KINDS × kernel width × √P unshared ones would. The tangent to that curve at a full core
    bounds it from above, and is linear, as the mapper needs.
    """
    limits = plan.limits
    channels = conv.output_shape[0]
    pixel_words = float(unshared.max()) * channels
    kinds = BORDER_KINDS * math.sqrt(math.prod(_footprint(conv)))
    most_pixels = min(limits.compartments / stride, conv.sizes[1]) / channels
    full_tile = min(most_pixels, (limits.synapse_words / pixel_words / kinds) ** 2)
    if pixel_words * most_pixels <= limits.synapse_words * UNSHARED_FILL or full_tile <= kinds**2:
        return Words(unshared)
    side = math.sqrt(full_tile)
    return Words(per_neuron=unshared * kinds / side / 2, per_core=pixel_words * kinds * side / 2)
