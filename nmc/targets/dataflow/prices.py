"""What the accelerator's work costs. The search and the count of a finished schedule both use these prices."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.targets.dataflow import files
from nmc.targets.dataflow.files import Action, Layer, Window
from nmc.targets.dataflow.settings import Accelerator


class UpdatePrice(NamedTuple):
    """One neuron of a layer for one step, with its weights and inputs in the global buffer."""

    array_pj: float
    buffers_pj: float
    ns: float
    state_pj: float
    """Paid once for a batch of steps, during which the state stays in the array."""


def update_price(layer: Layer, layers: list[Layer], chip: Accelerator) -> UpdatePrice:
    array, buffer = chip.array, chip.buffer
    sharing_a_weight = min(array.positions, layer.height * layer.width)
    sharing_an_input = layer.channels / math.ceil(layer.channels / array.output_channels)
    sources = [(layers[edge.source], edge) for edge in layer.edges]
    input_bits = max((source.output_bits for source, _ in sources), default=0)
    weights_pj = layer.operations * chip.bits.weight / sharing_a_weight * chip.weight_buffer.read_pj_per_bit
    inputs_pj = layer.operations * input_bits / sharing_an_input * chip.input_buffer.read_pj_per_bit

    # Each row of output takes the layer's weights and the rows under its window from the global buffer.
    window_bits = sum(min(edge.rows.size, s.height) * s.width * s.channels * s.output_bits for s, edge in sources)
    row_pj = window_bits * (buffer.read_pj_per_bit + chip.input_buffer.write_pj_per_bit)
    step_pj = layer.weight_bits * (buffer.read_pj_per_bit + chip.weight_buffer.write_pj_per_bit)
    refill_pj = (row_pj * layer.height + step_pj) / layer.neurons
    cycles = math.ceil(layer.operations / array.input_channels) / (sharing_a_weight * sharing_an_input)
    return UpdatePrice(
        array_pj=layer.operations * array.operation_pj,
        buffers_pj=weights_pj + inputs_pj + refill_pj + layer.output_bits * buffer.write_pj_per_bit,
        ns=cycles * chip.noc.cycle_ns,
        state_pj=layer.state_bits * (buffer.read_pj_per_bit + buffer.write_pj_per_bit),
    )


def dram_pj(loaded: Array | float, stored: Array | float, chip: Accelerator) -> Array:
    return np.asarray(loaded * chip.dram.pj_per_bit + stored * chip.dram.price_of_writing)


def staging_pj(loaded: Array | float, stored: Array | float, chip: Accelerator) -> Array:
    """The global buffer's side of transfers."""
    return np.asarray(loaded * chip.buffer.write_pj_per_bit + stored * chip.buffer.read_pj_per_bit)


def kept_state_bits(layers: list[Layer], chip: Accelerator) -> int:
    """What is read before a sample and written after it."""
    return chip.keep_state * sum(layer.neurons * layer.state_bits for layer in layers)


def dram_floor_pj(layers: list[Layer], steps: int, chip: Accelerator) -> float:
    """Weights, inputs, outputs and kept state must each cross once."""
    state = kept_state_bits(layers, chip)
    inputs = sum(_bits_read(layers, index, steps) for index, layer in enumerate(layers) if layer.is_source)
    outputs = sum(layer.neurons * layer.output_bits for layer in layers if layer.is_output and not layer.is_source)
    weights = sum(layer.weight_bits for layer in layers)
    return float(dram_pj(weights + inputs + state, steps * outputs + state, chip))


def _bits_read(layers: list[Layer], index: int, steps: int) -> int:
    """At least this much of a layer's output is read. A stride may skip some, and a delay the last steps."""
    source, most = layers[index], 0
    for reader in layers:
        for edge in (edge for edge in reader.edges if edge.source == index):
            rows, columns = (_covered(edge.window(axis), reader.extent(axis), source.extent(axis)) for axis in (0, 1))
            most = max(most, rows * columns * (steps - edge.least_delay))
    return most * source.channels * source.output_bits


def _covered(window: Window, outputs: int, extent: int) -> int:
    inputs = window.first(np.arange(outputs))[:, None] + np.arange(window.size)
    return int(np.isin(np.arange(extent), inputs).sum())


def sample_costs(instructions: Array, layers: list[Layer], chip: Accelerator) -> dict[str, float]:
    """Counted from the instructions. Within a stack, transfers are taken to overlap the array's work."""
    action, size = instructions["action"], files.bits(instructions, layers)
    loaded, stored = size * (action == Action.LOAD), size * (action == Action.STORE)
    price = UpdatePrice(*np.array([update_price(layer, layers, chip) for layer in layers])[instructions["layer"]].T)
    batches = files.cells(instructions) * (action == Action.COMPUTE)
    updates = batches * files.steps(instructions)
    array_ns = np.bincount(instructions["stack"], updates * price.ns)
    transfer_ns = np.bincount(instructions["stack"], loaded + stored) / chip.dram.bits_per_ns
    return {
        "array_pj": float(updates @ price.array_pj),
        "buffers_pj": float(updates @ price.buffers_pj + batches @ price.state_pj)
        + float(staging_pj(loaded.sum(), stored.sum(), chip)),
        "dram_pj": float(dram_pj(loaded.sum(), stored.sum(), chip)),
        "dram_bits": float(loaded.sum() + stored.sum()),
        "waiting_for_dram_ns": float(transfer_ns[transfer_ns > array_ns].sum()),
        "ns": float(np.maximum(array_ns, transfer_ns).sum()),
    }
