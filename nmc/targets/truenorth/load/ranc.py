"""Read RANC's `config.json` and `input.json` into arrays, whoever wrote them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets, owners
from nmc.ir.store import reading
from nmc.jit import lean_kernel, subkernel
from nmc.targets.decoding import parsed
from nmc.targets.truenorth.files import AXON, CONFIG, INPUT, TICK, Config, X, Y
from nmc.targets.truenorth.neuron import MODE, REGISTERS

_MATRIX = re.compile(rb'"connections"\s*:\s*')
_ONE, _COMMA, _OPEN, _CLOSE, _SPACE = b"1,[] "
_IN_MATRIX, _IN_ROW = 1, 2
"""Depths of brackets."""
_PACKET_WORDS = 4
_registers = itemgetter(*REGISTERS)


@dataclass(frozen=True, eq=False)
class Grid:
    """Core c lists neurons start[c] .. start[c + 1]. Every place is an absolute one."""

    config: Config
    place: Array
    """(cores, 2)"""
    types: Array
    """(cores, axons)"""
    start: Array
    bits: Array
    weights: Array
    registers: Array
    destination: Array
    bus: tuple[int, int]
    columns: int
    packets: Array
    packet_slot: Array
    slots: int

    @cached_property
    def core_of_row(self) -> Array:
        return owners(self.start)

    @property
    def inclusive(self) -> bool:
        """Whether a potential on the negative threshold is reset too."""
        return bool(self.config.neuron_reset_type)

    def is_dropped(self, aims: Array) -> Array:
        """RANC drops a spike with the last tick offset, which would land in the scheduler's current word."""
        return np.asarray(aims[:, TICK] == self.config.max_tick_offset - 1)

    def core_at(self, places: Array) -> Array:
        """The listed core at each (x, y), or -1."""
        listed, asked = (xy[:, Y].astype(np.int64) * self.config.num_cores_x + xy[:, X] for xy in (self.place, places))
        order = np.append(np.argsort(listed), -1)
        found = order[np.searchsorted(listed[order[:-1]], asked)]
        return np.where(np.append(listed, -1)[found] == asked, found, -1)

    def on_bus(self, places: Array) -> Array:
        return np.asarray((places[:, X] == self.bus[X]) & (places[:, Y] == self.bus[Y]))


def read(folder: Path) -> Grid:
    """Whatever RANC itself would reject, or crash on, raises `InputError`."""
    with reading(folder / CONFIG):
        config = parsed(Config, (folder / CONFIG).read_bytes())
    with reading(folder / INPUT):
        matrices: list[Array] = []
        document = json.loads(
            _without_matrices(folder / INPUT, config, matrices), object_hook=_Compactor(config, matrices)
        )
        grid = _grid(config, document)
        _check(grid)
        return grid


def _without_matrices(path: Path, config: Config, matrices: list[Array]) -> bytearray:
    """The file with each crossbar replaced by its index in `matrices`. They are most of it, and slow as JSON."""
    text, rest, position = np.fromfile(path, np.uint8), bytearray(), 0
    while key := _MATRIX.search(text.data, position):
        bits = np.zeros((config.num_neurons, config.num_axons), np.uint8)
        end, rows = _parse_matrix(text, key.end(), bits)
        if rows < 0:
            raise InputError(
                f"connections must be at most {config.num_neurons} rows of at most {config.num_axons} values, "
                f"each 0 or 1; see byte {end:,}"
            )
        rest += text.data[position : key.end()]
        rest += b"%d" % len(matrices)
        matrices.append(np.packbits(bits[:rows], axis=1, bitorder="little"))
        position = end
    rest += text.data[position:]
    return rest


@subkernel
def _is_bit(byte: int) -> bool:
    return byte | 1 == _ONE


@subkernel
def _read_run(text: Array, row: Array) -> int:
    """Most files have no white space in a row, so read all of "1,0,1" at once. Returns how many values that is."""
    row[0] = text[0] & 1
    for cell in range(1, min(len(row), (len(text) + 1) // 2)):
        comma, digit = text[np.uint64(2 * cell - 1)], text[np.uint64(2 * cell)]  # unsigned indices are faster
        if comma != _COMMA or not _is_bit(digit):
            return cell
        row[np.uint64(cell)] = digit & 1
    return min(len(row), (len(text) + 1) // 2)


@lean_kernel
def _parse_matrix(text: Array, position: int, bits: Array) -> tuple[int, int]:
    """Read a JSON array of arrays of 0 and 1. Returns where it ends and its rows, or where it is wrong and -1."""
    depth = rows = column = 0
    last = _OPEN  # or _COMMA, or _ONE after any value
    while position < len(text):
        byte = text[position]
        if _is_bit(byte) and depth == _IN_ROW and last != _ONE and column < bits.shape[1]:
            values = _read_run(text[position:], bits[rows, column:])
            position += 2 * (values - 1)
            column += values
            last = _ONE
        elif byte == _COMMA and last == _ONE:
            last = _COMMA
        elif byte == _OPEN and last != _ONE and depth < _IN_ROW and rows < len(bits):
            depth += 1
            column = 0
            last = _OPEN
        elif byte == _CLOSE and depth == _IN_MATRIX and last != _COMMA:
            return position + 1, rows
        elif byte == _CLOSE and depth == _IN_ROW and last != _COMMA:
            depth = _IN_MATRIX
            rows += 1
            last = _ONE
        elif byte > _SPACE:
            return position, -1
        position += 1
    return len(text), -1


@dataclass(frozen=True)
class _Compactor:
    """Turns each object into a tuple or arrays as soon as it is parsed: a chip's worth of dicts takes gigabytes."""

    config: Config
    matrices: list[Array]

    def __call__(self, item: dict[str, Any]) -> Any:
        if "destination_core_offset" in item:
            (x, y), weights = item["destination_core_offset"], item["weights"]
            padding = (0,) * (self.config.num_weights - len(weights))
            return x, y, item["destination_axon"], item["destination_tick"], *_registers(item), *weights, *padding
        if "destination_core" in item:
            x, y = item["destination_core"]
            return x, y, item["destination_axon"], item["destination_tick"]
        return self._core(item) if "neurons" in item else item

    def _core(self, item: dict[str, Any]) -> tuple[Array, Array, Array, Array]:
        config, bits = self.config, self.matrices[item["connections"]]
        place = _integers([item["coordinates"]], 2, "coordinates")
        neurons = _integers(item["neurons"], _PACKET_WORDS + len(REGISTERS) + config.num_weights, "a neuron's values")
        if len(neurons) > len(bits):
            raise InputError(f"core {place[0].tolist()} needs a row of connections for each neuron")
        neurons[:, :2] += place
        types = _integers([item["axons"] + [0] * (config.num_axons - len(item["axons"]))], config.num_axons, "axons")
        return place, types, neurons, bits[: len(neurons)]


def _integers(rows: list[Any], width: int, what: str) -> Array:
    values = np.array(rows) if rows else np.zeros((0, width), np.int64)
    if values.dtype.kind != "i" or values.shape[1:] != (width,) or (values.astype(np.int32) != values).any():
        raise InputError(f"{what} must be 32-bit integers, and no more of them than the configuration allows")
    return values.astype(np.int32)


def _grid(config: Config, document: dict[str, Any]) -> Grid:
    bus = _integers([[*document["output_bus"]["coordinates"], document["output_bus"]["num_outputs"]]], 3, "the bus")[0]
    # The bus replaces a core in its cell, and a core that is listed twice counts as its later listing.
    cores = {tuple(core[0][0].tolist()): core for core in document["cores"]}
    cores.pop((bus[X], bus[Y]), None)
    widths = 2, config.num_axons, _PACKET_WORDS + len(REGISTERS) + config.num_weights, -(-config.num_axons // 8)
    place, types, neurons, bits = (
        np.concatenate([np.zeros((0, width), kind), *(core[part] for core in cores.values())])
        for part, (width, kind) in enumerate(zip(widths, (np.int32, np.int32, np.int32, np.uint8), strict=True))
    )
    destination, registers, weights = np.split(neurons, [_PACKET_WORDS, _PACKET_WORDS + len(REGISTERS)], axis=1)
    slots = [_integers(slot, _PACKET_WORDS, "a packet's values") for slot in document["packets"]]
    return Grid(
        config,
        place,
        types,
        offsets([len(core[2]) for core in cores.values()]),
        bits,
        weights,
        registers,
        destination,
        (int(bus[X]), int(bus[Y])),
        int(bus[2]),
        np.concatenate([np.zeros((0, _PACKET_WORDS), np.int32), *slots]),
        owners(offsets([len(slot) for slot in slots])),
        len(slots),
    )


def _check(grid: Grid) -> None:
    config, aims = grid.config, np.concatenate([grid.destination, grid.packets])
    places = np.concatenate([grid.place, aims[:, :2], [grid.bus]])
    ranges = {
        "an x coordinate": (places[:, X], config.num_cores_x),
        "a y coordinate": (places[:, Y], config.num_cores_y),
        "an axon type": (grid.types, config.num_weights),
        "a destination_axon": (aims[~grid.on_bus(aims), AXON], config.num_axons),
        "a column of the bus": (aims[grid.on_bus(aims), AXON], grid.columns),
        "a destination_tick": (aims[:, TICK], config.max_tick_offset),
        "a reset_mode": (grid.registers[:, MODE], 2),
        "num_outputs": (np.array([grid.columns]), 1 << 24),
    }
    for what, (values, count) in ranges.items():
        for value in values[(values < 0) | (values >= count)][:1]:
            raise InputError(f"{what} is {value}, outside 0..{count - 1}")
    if grid.on_bus(grid.packets).any():
        raise InputError("an input packet is aimed at the output bus")
