"""Kernels that move spikes to synapses. Sums are float64, which holds every chip's integers exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.rows import Rows
from nmc.jit import kernel, lean_kernel, subkernel

STRIDE = 32
CACHED_WEIGHTS = 1 << 17


class Events(NamedTuple):
    """What a population put out in a block of steps."""

    counts: Array
    """The number of events in each step."""
    neuron: Array
    value: Array


class Share(NamedTuple):
    """The targets first .. end, which are all that one thread may add to."""

    first: int
    end: int
    is_whole: bool
    is_sorted: bool
    """Whether each row lists its targets in order, so that a share of them lies together."""


@subkernel
def whole(ring: Array) -> Share:
    return Share(0, ring.shape[2], True, False)


@lean_kernel
def has_sorted_rows(start: Array, offset: Array) -> bool:
    falls = 0
    for k in range(1, len(offset)):
        falls += offset[k] < offset[k - 1]
    for row in range(1, len(start) - 1):
        if start[row - 1] < start[row] < len(offset):
            falls -= offset[start[row]] < offset[start[row] - 1]
    return falls == 0


@subkernel
def _first_from(offset: Array, low: int, high: int, least: int) -> int:
    """Bisects without a branch, which would go either way."""
    length = high - low
    while length > 0:
        half = length >> 1
        low += (length - half) * (offset[np.uint64(low + half)] < least)
        length = half
    return low


@subkernel
def own_entries(rows: Rows, source: int, share: Share, targets: int) -> tuple[int, int]:
    """The entries of a source's row that lie in the share. Of an unsorted row, all."""
    low, high = rows.start[rows.row[source]], rows.start[rows.row[source] + 1]
    if share.is_sorted and share.first > 0:
        low = _first_from(rows.offset, low, high, share.first - rows.base[source])
    if share.is_sorted and share.end < targets:
        high = _first_from(rows.offset, low, high, share.end - rows.base[source])
    return low, high


@subkernel
def non_zero(values: Array) -> int:
    found = 0
    for j in range(len(values)):
        found += values[j] != 0
    return found


@subkernel
def list_events(values: Array, base: int, neuron: Array, value: Array, event: int, end: int) -> None:
    """Spikes are rare, so this skips a stride at a time, and within one it copies without a branch."""
    first, whole = 0, len(values) - STRIDE
    while event < end:
        quiet = first <= whole
        for j in range(STRIDE if quiet else 0):
            quiet &= values[np.uint64(first + j)] == 0
        if not quiet:
            for j in range(first, min(first + STRIDE, len(values))):
                cell = values[np.uint64(j)]
                neuron[np.uint64(event)], value[np.uint64(event)] = base + j, cell
                event += cell != 0
        first += STRIDE


@kernel
def collect(out: Array, drive: Array) -> tuple[Array, Array, Array]:
    """Turn a block's output into the events of each step, their neurons and values; clear the input it used."""
    counts, total = np.empty(len(out), np.int64), 0
    for step in range(len(out)):
        counts[step] = non_zero(out[step])
        total += counts[step]
    neuron, value, event = np.empty(total + 1, np.int32), np.empty(total + 1, np.float64), 0
    for step in range(len(out)):
        list_events(out[step], 0, neuron, value, event, event + counts[step])
        event += counts[step]
    used = drive.reshape(-1)
    for cell in range(len(used)):
        used[cell] = 0.0
    return counts, neuron[:total], value[:total]


@kernel
def deliver_dense(
    counts: Array, neuron: Array, value: Array, weight: Array, delay: int, ring: Array, receptor: int, first_step: int
) -> None:
    """As `deliver`, for a `weight` of (sources, targets). Some rows serve all steps while they are in the cache."""
    ends = np.cumsum(counts)
    cursors, rows = ends - counts, max(CACHED_WEIGHTS // weight.shape[1], 1)
    for end_of_rows in range(rows, len(weight) + rows, rows):
        for step in range(len(counts)):
            inbox, event = ring[(first_step + step + delay) % len(ring), receptor], cursors[step]
            while event < ends[step] and neuron[event] < end_of_rows:
                source, amount = neuron[event], value[event]
                for target in range(len(inbox)):
                    inbox[target] += amount * weight[source, target]
                event += 1
            cursors[step] = event


@subkernel
def deliver_within(
    neuron: Array, value: Array, rows: Rows, ring: Array, receptor: int, step: int, share: Share
) -> None:
    """Add the events of one step to a share of the targets."""
    _, base, _, offset, weight, delay = rows
    slots, now, is_shared = len(ring), step % len(ring), len(delay) == 1
    usual_slot = (now + delay[0]) % slots if is_shared else 0
    for event in range(len(neuron)):
        source, amount = neuron[event], value[event]
        low, high = own_entries(rows, source, share, ring.shape[2])
        entries = range(np.uint64(low), np.uint64(high))
        inbox = ring[usual_slot, receptor, base[source] :]
        if is_shared and (share.is_whole or share.is_sorted):
            for k in entries:
                inbox[np.uint32(offset[k])] += amount * weight[k]
            continue
        for k in entries:
            if share.first <= base[source] + offset[k] < share.end:
                slot = usual_slot if is_shared else now + delay[k]
                ring[slot - slots if slot >= slots else slot, receptor, base[source] + offset[k]] += amount * weight[k]


@lean_kernel
def deliver(
    counts: Array,
    neuron: Array,
    value: Array,
    row: Array,
    base: Array,
    start: Array,
    offset: Array,
    weight: Array,
    delay: Array,
    ring: Array,
    receptor: int,
    first_step: int,
) -> None:
    """Add the events of a block to `ring`, which is (slots, receptors, neurons), along one projection's `Rows`."""
    rows, done = Rows(row, base, start, offset, weight, delay), 0
    for step in range(len(counts)):
        own = slice(done, done + counts[step])
        deliver_within(neuron[own], value[own], rows, ring, receptor, first_step + step, whole(ring))
        done += counts[step]
