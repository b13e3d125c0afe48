"""Lay a convolutional layer out for its kernels, and run it on the rasters of its sources."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numba
import numpy as np

from nmc.ir.arrays import Array, aligned_zeros, offsets, plain
from nmc.ir.network import Population
from nmc.ir.neurons import Neuron, keywords
from nmc.ir.parts import Linear
from nmc.ir.projections import Conv, Projection
from nmc.ir.spikes import Raster
from nmc.sim import updates
from nmc.sim.floating import plain_columns
from nmc.sim.layered import kernels
from nmc.sim.layered.threads import run_jobs
from nmc.sim.layered.vectors import BLOCK

LEAST_CHANNELS = BLOCK // 2
_PEAK_NAMES = ("drive", "current", "voltage")


def is_wide_convolution(population: Population, incoming: Sequence[Projection]) -> bool:
    """Whether it is fed by convolutions alone, and has plain neurons that are alike within each channel."""
    if _known_layout(population, incoming):
        return True
    model = population.model
    convolutions = [each for each in incoming if isinstance(each, Conv) and not (each.delay or each.receptor)]
    convolutions = [each for each in convolutions if each.groups == 1 or _is_depthwise(each)]
    if len(convolutions) < len(incoming) or len({each.output_shape for each in convolutions}) != 1:
        return False
    channels = convolutions[0].output_shape[0]
    if channels < LEAST_CHANNELS or not (
        isinstance(model, Neuron) and isinstance(model.membrane, Linear) and keywords(model)
    ):
        return False
    by_channel = (np.reshape(value, (channels, -1)) for value in model.parameters().values() if np.ndim(value))
    return all((values == values[:, :1]).all() for values in by_channel)


def _is_depthwise(conv: Conv) -> bool:
    return conv.groups == len(conv.weight) == conv.input_shape[0] > 1


class Peaks(Mapping[str, Array]):
    """Those of a layer. Keeping them would slow every run, so the first look runs it again."""

    def __init__(
        self, population: Population, projections: Sequence[Projection], rasters: Mapping[str, Raster]
    ) -> None:
        self._layer = population, projections, rasters

    @cached_property
    def _found(self) -> dict[str, Array]:
        return ConvolutionLayer(*self._layer).peaks()

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in _PEAK_NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(_PEAK_NAMES)

    def __len__(self) -> int:
        return len(_PEAK_NAMES)


class _Events(NamedTuple):
    """Of one sample and block."""

    rows: Array
    neuron: Array
    value: Array


class _Layout:
    """A layer's weights and neurons as its kernels read them."""

    def __init__(self, model: Neuron, incoming: Sequence[Conv]) -> None:
        self.incoming = tuple(incoming)
        for values in (*(conv.weight for conv in incoming), *model.parameters().values()):
            if isinstance(values, np.ndarray):
                values.flags.writeable = False  # later runs use this layout, and would miss a change in place
        self.channels, height, self.width = incoming[0].output_shape
        self.positions, self.blocks = height * self.width, -(-self.channels // BLOCK)
        self.links = self._links(incoming)
        self.weights = [self._packed(block) for block in range(self.blocks)]
        self.neurons = self._neurons(model)

    def _links(self, incoming: Sequence[Conv]) -> Array:
        """Their `cells` are those of one step."""
        links = np.zeros(len(incoming), kernels.LINK)
        for link, conv in zip(links, incoming, strict=True):
            pairs: tuple[Iterable[int], ...] = (
                conv.input_shape[1:],
                conv.weight.shape[2:],
                conv.stride,
                np.array(conv.padding)[:, 0],
                conv.dilation,
            )
            for name, pair in zip(kernels.AXIS_FIELDS, pairs, strict=True):
                link[f"{name}_y"], link[f"{name}_x"] = pair
            link["is_depthwise"] = _is_depthwise(conv)
            link["depth"] = BLOCK if _is_depthwise(conv) else conv.input_shape[0]
            link["cells"] = -(-conv.input_shape[0] // link["depth"]) * link["extent_y"] * link["extent_x"]
        links["first_weight"] = offsets([conv.weight[0].size for conv in incoming])[:-1]
        return links

    def _packed(self, block: int) -> Array:
        """The links end to end, each as (y, x, input channel, lane)."""
        kind = np.float32 if all(conv.weight.dtype == np.float32 for conv in self.incoming) else np.float64
        rows = sum(conv.weight[0].size for conv in self.incoming)
        packed = aligned_zeros((rows * BLOCK * np.dtype(kind).itemsize // 8,)).view(kind).reshape(rows, BLOCK)
        for conv, first in zip(self.incoming, self.links["first_weight"], strict=True):
            part = conv.weight[block * BLOCK : (block + 1) * BLOCK].transpose(2, 3, 1, 0)
            packed[first : first + conv.weight[0].size].reshape(*part.shape[:3], BLOCK)[..., : part.shape[3]] = part
        return packed.reshape(-1)

    def _neurons(self, model: Neuron) -> list[kernels.Neurons]:
        columns = [*plain_columns(model).values(), model.membrane.initial]
        by_channel = np.zeros((len(columns), self.blocks * BLOCK))
        for row, value in zip(by_channel, columns, strict=True):
            row[: self.channels] = np.asarray(value)[:: self.positions] if np.ndim(value) else value
        reset = updates.RESETS.index(model.firing.reset if model.firing else None)
        multi_spike = bool(model.firing and model.firing.multi_spike)
        neurons = []
        for *fields, initial in by_channel.reshape(len(columns), -1, BLOCK).swapaxes(0, 1):
            tile = aligned_zeros((1, len(fields) * updates.LANES))
            tile.reshape(len(fields), -1)[:, :BLOCK] = fields
            neurons.append(kernels.Neurons(tile, initial.copy(), reset, multi_spike))
        return neurons


_LAYOUTS: WeakKeyDictionary[Population, _Layout] = WeakKeyDictionary()


def _known_layout(population: Population, incoming: Sequence[Projection]) -> _Layout | None:
    """From an earlier run. Making it takes a tenth as long as running one sample."""
    layout = _LAYOUTS.get(population)
    return layout if layout and layout.incoming == tuple(incoming) else None


class ConvolutionLayer:
    def __init__(
        self, population: Population, projections: Sequence[Projection], rasters: Mapping[str, Raster]
    ) -> None:
        """It must pass `is_wide_convolution`."""
        model, incoming = cast(Neuron, population.model), cast(Sequence[Conv], projections)
        self.layout = _LAYOUTS[population] = _known_layout(population, incoming) or _Layout(model, incoming)
        self.inputs = [rasters[conv.source] for conv in incoming]
        self.samples, self.steps = self.inputs[0].samples, self.inputs[0].steps
        self.links = self.layout.links.copy()
        self.links["cells"] *= self.steps
        self.links["first_cell"] = offsets(self.links["cells"] + 1)[:-1]

    def raster(self) -> Raster:
        return self._raster(self._run(positions_with_peaks=0)[0])

    def peaks(self) -> dict[str, Array]:
        by_neuron = self._run(self.layout.positions)[1].max(axis=0).transpose(2, 0, 3, 1).reshape(len(_PEAK_NAMES), -1)
        return dict(zip(_PEAK_NAMES, by_neuron[:, : self.layout.channels * self.layout.positions], strict=True))

    def _run(self, positions_with_peaks: int) -> tuple[dict[tuple[int, int], _Events], Array]:
        """Threads share the samples or, if those are too few, the blocks."""
        threads = numba.config.NUMBA_NUM_THREADS
        samples = np.array_split(np.arange(self.samples), min(threads, self.samples))
        blocks = np.array_split(np.arange(self.layout.blocks), min(threads // len(samples), self.layout.blocks))
        peaks = np.zeros((len(samples), self.layout.blocks, positions_with_peaks, len(kernels.PEAKS), BLOCK))
        jobs = [(some, own, part) for some, own in zip(samples, peaks, strict=True) for part in blocks]
        found = run_jobs(lambda job: self._run_part(*job), jobs, self.samples)
        return {key: events for part in found for key, events in part.items()}, peaks

    def _run_part(self, samples: Array, peaks: Array, blocks: Array) -> dict[tuple[int, int], _Events]:
        room = kernels.Room(
            state=aligned_zeros((1, updates.STATE_FIELDS * updates.LANES)),
            drive=aligned_zeros((self.steps, 1, BLOCK)),
            out=aligned_zeros((self.steps, BLOCK)),
            fired=np.empty((self.layout.positions, self.steps), np.int64),
            values=np.empty(self.layout.positions * self.steps * BLOCK),
            counts=np.zeros((self.steps, BLOCK), np.int64),
        )
        found = {}
        for sample in samples.tolist():
            sources = self._sources(sample)
            for block in blocks.tolist():
                lanes = min(BLOCK, self.layout.channels - block * BLOCK)
                layer = self.links, self.layout.weights[block], sources, block, lanes, self.layout.width
                events = kernels.run_block(
                    *layer, self.layout.neurons[block], room, room.drive.reshape(-1), peaks[block]
                )
                found[sample, block] = _Events(
                    *kernels.sort_by_neuron(room, events, block * BLOCK * self.layout.positions)
                )
        return found

    def _sources(self, sample: int) -> kernels.Sources:
        rows = [plain(each.start[sample * self.steps :][: self.steps + 1], np.int64) for each in self.inputs]
        first = offsets([each[-1] - each[0] for each in rows])
        cells = int(np.sum(self.links["cells"] + 1))
        sources = kernels.Sources(np.zeros(cells, np.int64), np.empty(first[-1], np.int32), np.empty(first[-1]))
        for index, raster in enumerate(self.inputs):
            events = plain(raster.neuron, np.int32), plain(raster.value, np.float64)
            kernels.sort_by_cell(rows[index], *events, self.links[index:], first[index], sources)
        return sources

    def _raster(self, found: Mapping[tuple[int, int], _Events]) -> Raster:
        order = itertools.product(range(self.samples), range(self.steps), range(self.layout.blocks))
        pieces = [(each := found[sample, block], slice(*each.rows[step : step + 2])) for sample, step, block in order]
        start = offsets([piece.stop - piece.start for _, piece in pieces])[:: self.layout.blocks].copy()
        neuron = np.concatenate([events.neuron[piece] for events, piece in pieces])
        value = np.concatenate([events.value[piece] for events, piece in pieces])
        return Raster(self.samples, self.steps, self.layout.channels * self.layout.positions, start, neuron, value)
