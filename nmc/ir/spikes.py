"""What neurons put out: event by event, or counted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets, owners, spans
from nmc.ir.limits import check_memory
from nmc.ir.rows import sort_by_source


@dataclass(frozen=True, eq=False)
class Raster:
    """The non-zero cells of a (samples, steps, size) array: spike counts, or graded values.

    Row sample * steps + step owns entries start[row] .. start[row + 1], in order of neuron.
    """

    samples: int
    steps: int
    size: int
    start: Array
    neuron: Array
    value: Array

    @classmethod
    def from_dense(cls, values: Any) -> Raster:
        samples, steps = np.shape(values)[:2]
        size = int(np.prod(np.shape(values)[2:]))
        flat = np.reshape(values, -1)
        cell = np.flatnonzero(flat != 0)
        return cls._from_cells((samples, steps, size), cell, flat[cell])

    @classmethod
    def from_events(cls, shape: tuple[int, int, int], sample: Any, step: Any, neuron: Any, value: Any = 1.0) -> Raster:
        """Events in any order; those of one cell add up."""
        sample, step, neuron, value = np.broadcast_arrays(sample, step, neuron, value)
        for name, index, extent in zip(("sample", "step", "neuron"), (sample, step, neuron), shape, strict=True):
            if index.size and not 0 <= index.min() <= index.max() < extent:
                raise InputError(f"an event names a {name} outside 0..{extent - 1}")
        cell, event_cell = np.unique(
            np.ravel_multi_index([index.astype(np.int64) for index in (sample, step, neuron)], shape),
            return_inverse=True,
        )
        total = np.bincount(event_cell, value, len(cell))
        return cls._from_cells(shape, cell[total != 0], total[total != 0])

    @classmethod
    def silent(cls, samples: int, steps: int, size: int = 0) -> Raster:
        return cls._from_cells((samples, steps, size), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def _from_cells(cls, shape: tuple[int, int, int], cell: Array, value: Array) -> Raster:
        samples, steps, size = (int(extent) for extent in shape)
        if not np.isfinite(value).all():
            raise InputError("the spikes hold a value that is NaN or infinite")
        row, neuron = np.divmod(cell, max(size, 1))
        start = offsets(np.bincount(row, minlength=samples * steps))
        return cls(samples, steps, size, start, neuron.astype(np.int32), value.astype(np.float64))

    @classmethod
    def side_by_side(cls, parts: Sequence[Raster]) -> Raster:
        """One raster over the neurons of all parts, in order."""
        if len(parts) == 1:
            return parts[0]
        samples, steps, first = parts[0].samples, parts[0].steps, offsets([part.size for part in parts])
        start, order = sort_by_source(np.concatenate([owners(part.start) for part in parts]), samples * steps)
        neuron = np.concatenate([part.neuron + np.int32(shift) for part, shift in zip(parts, first, strict=False)])
        value = np.concatenate([part.value for part in parts])
        return cls(samples, steps, int(first[-1]), start, neuron[order], value[order])

    @classmethod
    def in_turn(cls, parts: Sequence[Raster]) -> Raster:
        """One raster with the samples of all parts, in order."""
        start = offsets(np.concatenate([np.diff(part.start) for part in parts]))
        neuron, value = np.concatenate([part.neuron for part in parts]), np.concatenate([part.value for part in parts])
        return cls(sum(part.samples for part in parts), parts[0].steps, parts[0].size, start, neuron, value)

    def events(self) -> tuple[Array, Array, Array, Array]:
        """The sample, step, neuron and value of each entry."""
        sample, step = np.divmod(owners(self.start), max(self.steps, 1))
        return sample, step, self.neuron, self.value

    def to_dense(self) -> Array:
        shape = self.samples, self.steps, self.size
        check_memory(f"an array of {shape} samples, steps and neurons", 8 * math.prod(shape))
        dense = np.zeros((self.samples * self.steps, self.size))
        dense[owners(self.start), self.neuron] = self.value
        return dense.reshape(shape)

    def totals(self) -> Array:
        """The sum over time, as (samples, size)."""
        cell = owners(self.start[:: self.steps]).astype(np.int64) * self.size + self.neuron
        return np.bincount(cell, self.value, self.samples * self.size).reshape(self.samples, self.size)

    def window(self, first_step: int, steps: int, samples: slice = slice(None)) -> Raster:
        """These steps of these samples."""
        kept = np.arange(self.samples)[samples]
        rows = (kept[:, None] * self.steps + np.arange(first_step, first_step + steps)).ravel()
        counts = np.diff(self.start)[rows]
        entry = spans(self.start[rows], counts)
        return Raster(len(kept), steps, self.size, offsets(counts), self.neuron[entry], self.value[entry])

    def neurons(self, first: int, size: int) -> Raster:
        """These neurons, counted from `first`."""
        if size == self.size:
            return self
        keep = (self.neuron >= first) & (self.neuron < first + size)
        start = offsets(keep)[self.start]
        return Raster(self.samples, self.steps, size, start, self.neuron[keep] - np.int32(first), self.value[keep])


@dataclass(frozen=True, eq=False)
class Activity:
    """The messages that each neuron of a network sends over `steps` steps, and where those numbers come from."""

    counts: Array
    steps: int = 1
    source: str = "given"
    rasters: dict[str, Raster] | None = None
    """Where the counts were simulated: each population's spikes, for a target that must budget its busiest step."""

    def __post_init__(self) -> None:
        if self.counts.ndim != 1 or not np.isfinite(self.counts).all() or self.counts.min(initial=0) < 0:
            raise InputError("spike counts must be one finite number of at least 0 for each neuron")

    @property
    def samples(self) -> int:
        """Counts that come without their spikes are taken as one sample."""
        return next(iter(self.rasters.values())).samples if self.rasters else 1
