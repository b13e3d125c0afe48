"""The one view of a projection that kernels read: rows of synapses that source neurons may share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, plain, spans
from nmc.jit import kernel

_CACHED_ENTRIES = 1 << 17
"""A column this short stays in the cache, so it can be read in any order."""
_ONE_PASS_ENTRIES = 1 << 22


class Rows(NamedTuple):
    """Source s reaches base[s] + offset[k] for k in start[row[s]] .. start[row[s] + 1].

    A convolution has one row for each input channel and kind of border, so it is never expanded.
    """

    row: Array
    base: Array
    start: Array
    offset: Array
    weight: Array
    """float32 where that is exact, else float64: sums of integer weights stay exact in either."""
    delay: Array
    """uint16: one for each entry, or a single one for all."""

    @classmethod
    def of(cls, row: Array, base: Array, start: Array, offset: Array, weight: Array, delay: int | Array) -> Rows:
        """Fix the array types, so that each kernel compiles at most twice."""
        narrow = weight.dtype == np.float32 or (
            weight.dtype.kind in "iub" and max(-int(weight.min(initial=0)), int(weight.max(initial=0))) <= 1 << 24
        )
        types = (np.int32, np.int32, np.int64, np.int32, np.float32 if narrow else np.float64, np.uint16)
        arrays = (row, base, start, offset, weight, np.atleast_1d(delay))
        return cls(*(plain(array, kind) for array, kind in zip(arrays, types, strict=True)))

    @classmethod
    def unshared(cls, start: Array, post: Array, weight: Array, delay: int | Array) -> Rows:
        sources = len(start) - 1
        return cls.of(np.arange(sources), np.zeros(sources), start, post, weight, delay)

    def select(self, keep: Array) -> Rows:
        """The entries whose flag is set. Shared rows stay shared."""
        delay = self.delay[keep] if len(self.delay) > 1 else self.delay
        return Rows(self.row, self.base, offsets(keep)[self.start], self.offset[keep], self.weight[keep], delay)

    def expand(self) -> tuple[Array, Array, Array]:
        """Row offsets, targets and weights, with an entry for each synapse."""
        counts = np.diff(self.start)[self.row]
        entry = spans(self.start[self.row], counts)
        return offsets(counts), self.offset[entry] + np.repeat(self.base, counts), self.weight[entry]


def dense_rows(weight: Array, delay: int) -> Rows:
    targets, sources = weight.shape
    post = np.tile(np.arange(targets, dtype=np.int32), sources)
    return Rows.unshared(np.arange(sources + 1) * targets, post, weight.T.ravel(), delay)


def taps(size: int, extent: int, kernel_size: int, stride: int, padding: int, dilation: int) -> Array:
    position = np.arange(extent)[:, None] * stride - padding + np.arange(kernel_size) * dilation
    return np.where((position >= 0) & (position < size), position, -1)


def convolution_rows(weight: Array, input_shape: tuple[int, int, int], down: Array, across: Array, delay: int) -> Rows:
    channels, height, width = input_shape
    groups, plane, pitch = channels // weight.shape[1], len(down) * len(across), len(across)
    # (input channel, output channel of its group, y, x)
    by_input = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2).reshape(channels, -1, *weight.shape[2:])
    fed = np.arange(channels)[:, None] // weight.shape[1] * by_input.shape[1] + np.arange(by_input.shape[1])
    kind_y, first_y, shapes_y = _border_kinds(down, height)
    kind_x, first_x, shapes_x = _border_kinds(across, width)
    weights, reached = [], []
    for out_y, tap_y in shapes_y:
        for out_x, tap_x in shapes_x:
            weights.append(by_input[:, :, tap_y[:, None], tap_x].ravel())
            reached.append((fed[:, :, None, None] * plane + out_y[:, None] * pitch + out_x).ravel())
    kind = kind_y[:, None] * len(shapes_x) + kind_x
    row = (kind * channels + np.arange(channels)[:, None, None]).ravel()
    base = np.tile((first_y[:, None] * pitch + first_x).ravel(), channels)
    start = offsets(np.repeat([len(block) // channels for block in reached], channels))
    return Rows.of(row, base, start, np.concatenate(reached), np.concatenate(weights), delay)


def _border_kinds(under: Array, size: int) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """Group the positions of one axis by the outputs they reach, counted from the first, and the taps they use."""
    out, tap = np.nonzero(under >= 0)
    start, order = sort_by_source(under[out, tap], size)
    out, tap = out[order], tap[order]
    kinds: dict[bytes, int] = {}
    shapes: list[tuple[Array, Array]] = []
    kind, first = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for position in range(size):
        mine = slice(start[position], start[position + 1])
        first[position] = out[mine][0] if mine.stop > mine.start else 0
        shape = (out[mine] - first[position], tap[mine])
        kind[position] = kinds.setdefault(np.concatenate(shape).tobytes(), len(kinds))
        if len(kinds) > len(shapes):
            shapes.append(shape)
    return kind, first, shapes


def sort_by_source(pre: Array, sources: int) -> tuple[Array, Array]:
    """A stable counting sort: the offset of each source's run, and the order that forms the runs."""
    start, order = np.zeros(sources + 2, np.int64), np.empty(len(pre), np.uint32)
    _count_and_scatter(plain(pre, np.int32), start, order)
    return start[:-1], order


def members_of(group: Array, groups: int) -> list[Array]:
    """The items of each group, rising. Those of group -1 are left out."""
    start, order = sort_by_source(group + 1, groups + 1)
    return np.split(order.astype(np.int64), start[1:-1])[1:]


def sorted_by_source(pre: Array, sources: int, columns: list[Array]) -> tuple[Array, list[Array]]:
    """The offsets of `sort_by_source`, and each column in its order."""
    if len(pre) < _CACHED_ENTRIES or not all(np.can_cast(column.dtype, np.float64) for column in columns):
        start, order = sort_by_source(pre, sources)
        return start, [column[order] for column in columns]
    pre = plain(pre, np.int32)
    if len(pre) < _ONE_PASS_ENTRIES:
        start = _run_starts(pre, 0, sources)
        return start, [_scattered(pre, 0, start, column) for column in columns]
    # First into a few long runs and then within each, so that neither pass jumps about in memory.
    shift = max(int(sources).bit_length() - 8, 0)
    runs = _run_starts(pre, shift, (sources >> shift) + 1)
    coarse = _scattered(pre, shift, runs, pre)
    start = _run_starts(coarse, 0, sources)
    return start, [_scattered(coarse, 0, start, _scattered(pre, shift, runs, column)) for column in columns]


def _run_starts(key: Array, shift: int, runs: int) -> Array:
    counts = np.zeros(runs, np.int64)
    _count(key, shift, counts)
    return offsets(counts)


def _scattered(key: Array, shift: int, start: Array, column: Array) -> Array:
    out, bits = np.empty(len(column), column.dtype), np.dtype(f"i{column.itemsize}").type
    _scatter(key, shift, start.copy(), plain(column.view(bits), bits), out.view(bits))
    return out


@kernel
def _count(key: Array, shift: int, counts: Array) -> None:
    for each in key:
        counts[each >> shift] += 1


@kernel
def _scatter(key: Array, shift: int, cursor: Array, column: Array, out: Array) -> None:
    for entry, each in enumerate(key):
        out[cursor[each >> shift]] = column[entry]
        cursor[each >> shift] += 1


@kernel
def _count_and_scatter(pre: Array, start: Array, order: Array) -> None:
    for source in pre:
        start[source + 2] += 1
    for source in range(2, len(start)):
        start[source] += start[source - 1]
    for entry, source in enumerate(pre):
        order[start[source + 1]] = entry
        start[source + 1] += 1
