"""Whether one core holds a rectangle of a convolution layer, from the shape of the layer alone.

Weights are shared best within a rectangle, so a core holds a larger one than the mapper, whose limits are sums, can
know. This foresees what `memory.pack` makes of a tile, at a thousandth of the cost. Each tile is still counted later.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.integer import IntegerNeuron
from nmc.ir.network import Population
from nmc.ir.projections import Conv
from nmc.passes.partition.bands import TileTest
from nmc.passes.partition.tiling import tile_sources
from nmc.passes.program import Program
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.demands import AXON_OVERHEAD, pays_by_source, projection_words
from nmc.targets.loihi.entries import NEARLY_FULL_BITS
from nmc.targets.loihi.formats import ENTRY_SYNAPSES, HEADER_BITS, WORD_BITS, index_bits, words
from nmc.targets.loihi.memory import BASES
from nmc.targets.loihi.neuron import compartments
from nmc.targets.loihi.plan import StoragePlan

SPARE_BITS = WORD_BITS - NEARLY_FULL_BITS + 1
"""A packed row takes one more word unless its last has so many bits free."""


def shared_weight_tiles(program: Program, layer: Population, destinations: float) -> TileTest | None:
    """None unless all the layer's neurons have the same profile."""
    model = layer.model
    if not isinstance(model, IntegerNeuron):
        return None
    if any(map(np.ndim, (model.current_leak, model.current2_leak, model.leak, model.refractory, model.floor))):
        return None
    plan = StoragePlan.of(program.network, program.setting("core", CoreLimits))
    limits = plan.limits
    room = min(limits.compartments, limits.delay_slots >> plan.delay_bits[layer.name])
    each = int(compartments(layer).max())
    output_axons = max(destinations * plan.axons[layer.name].output_slots, 1)
    most_neurons = min(room // each, int(limits.output_axons / output_axons))
    return cache(_Tiles(plan, layer, each, most_neurons).fits)


class _Side(NamedTuple):
    """The source positions along one side of a tile."""

    extent: int
    kind: Array
    """Positions of one kind use the same taps."""
    first: Array
    reached: Array
    """The first of the tile's positions that each one reaches, and how many."""


@dataclass(frozen=True, eq=False)
class _Tiles:
    plan: StoragePlan
    layer: Population
    compartments_a_neuron: int
    most_neurons: int

    def fits(self, rows: int, columns: int, channels: int) -> bool:
        plan, neurons = self.plan, rows * columns * channels
        if neurons > self.most_neurons:
            return False
        memory = axons = 0.0
        for projection in plan.into(self.layer.name):
            sources = tile_sources(projection, rows, columns, channels)
            axons += sources * plan.axons[projection.source].input_share
            if isinstance(projection, Conv):
                memory += self._convolution_words(projection, rows, columns, channels)
            else:
                memory += neurons * projection_words(plan, projection)[0].max()
                memory += sources * AXON_OVERHEAD * pays_by_source(projection)
        return memory <= plan.limits.synapse_words and axons <= plan.limits.input_axons

    def _convolution_words(self, conv: Conv, rows: int, columns: int, channels: int) -> float:
        """Compartments are numbered along the tile's longer side. Each block is stored densely or with indices."""
        sides = [
            _side(extent, conv.weight.shape[2 + axis], conv.stride[axis], conv.dilation[axis])
            for axis, extent in enumerate((rows, columns))
        ]
        down, along = sides if columns >= rows else sides[::-1]
        compartments_a_pixel = channels * self.compartments_a_neuron
        tall, wide = _distinct_blocks(down, along, compartments_a_pixel)
        weight_bits = self.plan.formats[conv].bits
        compartment_bits = index_bits(self.plan.limits.compartments)
        # A block as wide as the tile is one run of compartments; any other has a run for each of its rows.
        runs = np.where(wide == along.extent, 1, tall)
        dense = _row_words(runs, tall * wide * compartments_a_pixel // runs, weight_bits, compartment_bits)
        indexed = _row_words(1, tall * wide * channels, weight_bits + compartment_bits, 0)
        return min(dense, indexed) * conv.input_shape[0]


def _distinct_blocks(down: _Side, along: _Side, compartments_a_pixel: int) -> tuple[Array, Array]:
    """The height and width in pixels of each block of weights that must be stored for one input channel.

    Source pixels share a block if they use the same taps, and their first compartments lie within one span of bases.
    """
    first = ((down.first[:, None] * along.extent + along.first) * compartments_a_pixel).ravel()
    taps = (down.kind[:, None] * len(along.kind) + along.kind).ravel()
    lowest = np.full(taps.max() + 1, first.max())
    np.minimum.at(lowest, taps, first)
    span = (first - lowest[taps]) // BASES
    _, example = np.unique(taps * (first.max() + 1) + span, return_index=True)
    row, column = np.divmod(example, len(along.kind))
    return down.reached[row], along.reached[column]


def _row_words(runs: Array | int, length: Array, bits: int, start_bits: int) -> float:
    """For rows that each hold `runs` runs of `length` synapses, by the larger of the two ways to count."""
    full, rest = np.divmod(length, ENTRY_SYNAPSES)
    aligned = full * words(HEADER_BITS + ENTRY_SYNAPSES * bits) + (rest > 0) * words(HEADER_BITS + rest * bits)
    packed = (full + (rest > 0)) * (HEADER_BITS + start_bits) + length * bits
    return float(np.maximum(runs * aligned, words(runs * packed + SPARE_BITS)).sum())


@cache
def _side(extent: int, kernel: int, stride: int, dilation: int) -> _Side:
    """For a tile in the middle of the image. One at the border has fewer sources."""
    uses: dict[int, list[tuple[int, int]]] = {}
    for position in range(extent):
        for tap in range(kernel):
            uses.setdefault(position * stride + tap * dilation, []).append((position, tap))
    kinds: dict[tuple[int, ...], int] = {}
    sources = []
    for own in uses.values():
        positions, taps = zip(*own, strict=True)
        sources.append((kinds.setdefault(taps, len(kinds)), positions[0], len(positions)))
    return _Side(extent, *np.transpose(sources))
