"""Names for the arrays that the IR holds."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Parameter: TypeAlias = float | Array
"""One value for a whole population, or a flat array with one for each neuron."""

GOLDEN_RATIO = 1.618034


def plain(values: Any, dtype: type) -> Array:
    """Contiguous, writable and of this type, copied only if need be: any other array compiles a kernel again."""
    return np.require(values, dtype, ["C", "W"])


def read_only(array: Array) -> Array:
    """A view that cannot be written through, for results."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Starting on a cache line, which makes vector loops nearly twice as fast."""
    size = math.prod(shape)
    room = np.zeros(size + 8)
    first = -room.ctypes.data % 64 // 8
    return room[first : first + size].reshape(shape)


def offsets(counts: Any) -> NDArray[np.int64]:
    """Where each run starts when runs of these lengths lie end to end, then their total."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts, dtype=np.int64)])


def owners(start: Array) -> NDArray[np.int32]:
    """The run that each item belongs to: the inverse of `offsets`."""
    return np.repeat(np.arange(len(start) - 1, dtype=np.int32), np.diff(start))


def spans(first: Array, counts: Array) -> NDArray[np.int64]:
    """The ranges first[i] .. first[i] + counts[i], end to end."""
    start = offsets(counts)
    return np.asarray(np.repeat(first - start[:-1], counts) + np.arange(start[-1]), np.int64)


def look_up(table: Array, index: Array) -> Array:
    """table[index], with -1 for off the chip staying so."""
    return np.asarray(np.append(table, -1).astype(np.int32)[index])


def ranks(group: Array) -> NDArray[np.int32]:
    """Each item's place among those of its group."""
    order = np.argsort(group, kind="stable")
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return rank


def grouped(key: Array) -> dict[int, Array]:
    """The items that have each key, with both keys and items rising."""
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(np.diff(key[order], prepend=key[order[:1]] - 1))
    return dict(zip(key[order[first]].tolist(), np.split(order, first)[1:], strict=True))


def largest_by(group: Array, values: Array | int, groups: int) -> NDArray[np.int64]:
    """The largest of each group's values, and at least 0."""
    largest = np.zeros(groups, np.int64)
    np.maximum.at(largest, group, values)
    return largest


def one_or_each(values: Array) -> Any:
    """A single number where all agree, which the simulator handles faster."""
    return values.flat[0].item() if values.min() == values.max() else values


def scattered(size: int, count: int) -> Array:
    """Up to `count` indices below `size`, at steps of the golden ratio, which fall in step with no row or channel."""
    return np.unique(((np.arange(min(count, size)) * GOLDEN_RATIO + 0.5) % 1 * size).astype(np.int64))
