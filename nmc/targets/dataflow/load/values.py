"""Run the instructions on a sample, tile by tile. What is not in a memory is NaN there, and spoils what reads it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nmc.errors import CheckError
from nmc.ir.arrays import Array, owners
from nmc.ir.limits import check_memory
from nmc.ir.projections import Conv, Dense, Projection
from nmc.jit import thread_map
from nmc.sim.dynamics import Dynamics, dynamics
from nmc.sim.network import Run
from nmc.targets.dataflow.files import Action, Layer, Operand
from nmc.targets.dataflow.load.memory import Box

COPIES = 4
"""Of a sample's outputs: the expected one, DRAM, and the buffer's two places."""


def check_values(instructions: Array, layers: list[Layer], run: Run) -> None:
    """Raises `CheckError` unless every tile of every sample computes what `run` holds."""
    check_memory("running the schedule", COPIES * 8 * run.chip_steps * run.network.neurons)
    outputs = instructions[instructions["operand"] <= Operand.PAST_OUTPUT].tolist()
    number = {layer.name: index for index, layer in enumerate(layers)}
    synapses = [
        [part for each in run.network.into(layer.name) for part in _by_delay(each, number[each.source], layers, layer)]
        for layer in layers
    ]
    thread_map(lambda sample: _Sample(layers, synapses, run, sample).follow(outputs), range(run.samples))


class _Synapses:
    """The synapses of one projection that have one delay."""

    def __init__(self, projection: Projection, source: int, delay: int, matrix: Any = None) -> None:
        self.projection, self.source, self.delay, self.matrix = projection, source, delay, matrix

    def sums(self, values: Array, box: Box, neurons: Array) -> Array:
        """The box's input as (steps, neurons), from the source's values as (steps, channels, rows, columns)."""
        if isinstance(self.projection, Conv) and self.matrix is None:
            return _convolved(self.projection, values, box)
        return np.asarray(self.matrix[neurons] @ values.reshape(len(values), -1).T).T


def _by_delay(projection: Projection, source: int, layers: list[Layer], target: Layer) -> Iterator[_Synapses]:
    from scipy.sparse import csr_array

    shapes = tuple((layer.channels, layer.height, layer.width) for layer in (layers[source], target))
    if isinstance(projection, Conv) and shapes == (projection.input_shape, projection.output_shape):
        yield _Synapses(projection, source, int(projection.delay))
    elif isinstance(projection, Dense):
        yield _Synapses(projection, source, int(projection.delay), projection.weight)
    else:
        listed = projection.to_sparse()
        delay, weight = np.broadcast_arrays(listed.delay, listed.weight)
        for steps in np.unique(delay).tolist():
            ends = listed.post[delay == steps], owners(listed.start)[delay == steps]
            yield _Synapses(projection, source, steps, csr_array((weight[delay == steps], ends), listed.sizes[::-1]))


def _convolved(conv: Conv, values: Array, box: Box) -> Array:
    taken, padding, sizes = [], [], []
    for axis, outputs in enumerate((box.rows, box.columns)):
        sizes.append(conv.window(axis))
        first = outputs.start * conv.stride[axis] - conv.padding[axis][0]
        index = np.arange(first, first + (outputs.stop - outputs.start - 1) * conv.stride[axis] + sizes[axis])
        extent = values.shape[2 + axis]
        taken.append(slice(*np.clip([index[0], index[-1] + 1], 0, extent)))
        padding.append((int(np.sum(index < 0)), int(np.sum(index >= extent))))
    patch = np.pad(values[:, :, taken[0], taken[1]], [(0, 0), (0, 0), *padding])
    windows = sliding_window_view(patch, tuple(sizes), axis=(2, 3))
    windows = windows[:, :, :: conv.stride[0], :: conv.stride[1], :: conv.dilation[0], :: conv.dilation[1]]
    per_group, inputs = len(conv.weight) // conv.groups, conv.weight.shape[1]
    sums = []
    for group in range(box.channels.start // per_group, -(-box.channels.stop // per_group)):
        weight = conv.weight[
            max(box.channels.start, group * per_group) : min(box.channels.stop, (group + 1) * per_group)
        ]
        sums.append(np.tensordot(weight, windows[:, group * inputs : (group + 1) * inputs], ([1, 2, 3], [1, 4, 5])))
    return np.concatenate(sums).swapaxes(0, 1).reshape(len(values), -1)


class _Sample:
    def __init__(self, layers: list[Layer], synapses: list[list[_Synapses]], run: Run, sample: int) -> None:
        self.layers, self.synapses, self.network, self.sample = layers, synapses, run.network, sample
        self.expected = [
            run.rasters[layer.name]
            .window(0, run.chip_steps, slice(sample, sample + 1))
            .to_dense()
            .reshape(-1, layer.channels, layer.height, layer.width)
            for layer in layers
        ]
        self.dram = [
            values if layer.is_source else np.full_like(values, np.nan)
            for layer, values in zip(layers, self.expected, strict=True)
        ]
        self.buffer: dict[tuple[int, int], Array] = {}
        self.states: dict[tuple[int, ...], Dynamics] = {}

    def follow(self, instructions: list[tuple[int, ...]]) -> None:
        for _, action, operand, index, *ends in instructions:
            buffer, box = self._buffer(index, operand), Box.of(ends)
            if action == Action.LOAD:
                buffer[box] = self.dram[index][box]
            elif action == Action.STORE:
                self.dram[index][box] = buffer[box]
            elif action == Action.FREE:
                buffer[box] = np.nan
            else:
                buffer[box] = self._computed(index, box, tile=(index, *ends[2:]))

    def _buffer(self, index: int, operand: int) -> Array:
        if (index, operand) not in self.buffer:
            self.buffer[index, operand] = np.full_like(self.expected[index], np.nan)
        return self.buffer[index, operand]

    def _computed(self, index: int, box: Box, tile: tuple[int, ...]) -> Array:
        layer, expected = self.layers[index], self.expected[index][box]
        axes = (np.arange(axis.start, axis.stop) for axis in box[1:])
        neurons = np.ravel_multi_index(np.ix_(*axes), self.expected[index].shape[1:]).ravel()
        drive = self._drive(index, box, neurons)
        model = self.network[layer.name].model
        state = self.states.get(tile) or dynamics(model.of_neurons(neurons), len(neurons), self.sample)
        if layer.state_bits:
            self.states[tile] = state
        output = np.empty((len(drive), len(neurons)))
        state.advance(drive, output)
        if np.isnan(drive).any() or not np.array_equal(output.reshape(expected.shape), expected):
            raise CheckError(
                f"in sample {self.sample}, the tile of {layer.name!r} at row {box.rows.start} and column "
                f"{box.columns.start} differs from the network in steps {box.steps.start} to {box.steps.stop - 1}"
            )
        if model.spiking and output.max() >= 2**layer.output_bits:
            raise CheckError(f"{layer.name!r} fires {output.max():.0f} spikes in a step; raise bits.count with --set")
        return np.asarray(expected)

    def _drive(self, index: int, box: Box, neurons: Array) -> Array:
        receptors = 1 + max((each.projection.receptor for each in self.synapses[index]), default=0)
        drive = np.zeros((box.steps.stop - box.steps.start, receptors, len(neurons)))
        for each in self.synapses[index]:
            sent = slice(max(box.steps.start - each.delay, 0), max(box.steps.stop - each.delay, 0))
            values = self._buffer(each.source, Operand.PAST_OUTPUT if each.delay else Operand.OUTPUT)[sent]
            if len(values):
                drive[-len(values) :, each.projection.receptor] += each.sums(values, box, neurons)
        return drive
