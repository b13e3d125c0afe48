"""The synapses that decoded crossbars stand for, found by walking down the column of each axon."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, grouped, offsets, one_or_each, owners, plain, spans
from nmc.ir.network import Network
from nmc.ir.projections import Sparse
from nmc.jit import lean_kernel, subkernel, thread_map
from nmc.targets.truenorth.load.ranc import Grid

_TRAILING_ZEROS = np.array([len(f"{byte:b}") - len(f"{byte:b}".rstrip("0")) for byte in range(256)], np.int8)


class Feeds(NamedTuple):
    """Who sends to which axon of the grid's cores."""

    sender: Array
    core: Array
    axon: Array
    delay: Array

    def take(self, chosen: Array) -> Feeds:
        return Feeds(*(column[chosen] for column in self))


class _Columns(NamedTuple):
    """The crossbars by columns, with the rows of each core in the order of the network."""

    bits: Array
    """(cores, axons, bytes)"""
    types: Array
    first_row: Array
    neuron: Array
    """For each row, as is `weights`."""
    weights: Array


def projections(network: Network, grid: Grid, neuron_of_row: Array, feeds: Feeds) -> list[Sparse]:
    """A synapse for each set bit under an axon that is fed."""
    order = np.lexsort((neuron_of_row, grid.core_of_row))
    bits, neuron = grid.bits[order], neuron_of_row[order].astype(np.int32)
    columns = _Columns(_by_columns(bits, grid.start), grid.types, grid.start, neuron, grid.weights[order])
    feeds, rows = _by_population(feeds, bits, grid.core_of_row, network.population_of(neuron))
    ends = np.column_stack([network.population_of(feeds.sender), network.population_of(neuron[rows[:, 0]])])
    weight_type = np.int16 if np.abs(grid.weights).max(initial=0) < 1 << 15 else np.int32

    def projection(group: Array) -> Sparse:
        group = group[np.argsort(feeds.sender[group], kind="stable")]
        source, target = (network.populations[position] for position in ends[group[0]])
        mine, counts = Feeds(*(plain(column[group], np.int32) for column in feeds)), np.zeros(len(group), np.int64)
        _walk(mine, rows[group], columns, counts, np.empty(0, np.int32), np.empty(0, weight_type))
        post, weight = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), weight_type)
        _walk(mine, rows[group], columns, counts, post, weight)
        post -= np.int32(network.span(target.name).start)
        start = offsets(np.bincount(mine.sender - network.span(source.name).start, counts, source.size).astype(int))
        delay = one_or_each(mine.delay)
        delay = np.repeat(mine.delay.astype(np.uint16), counts) if np.ndim(delay) else delay
        return Sparse(
            source=source.name,
            target=target.name,
            targets=target.size,
            start=start,
            post=post,
            weight=weight,
            delay=delay,
        )

    return thread_map(projection, grouped(ends[:, 0] * len(network.populations) + ends[:, 1]).values())


def _by_population(feeds: Feeds, bits: Array, core: Array, population: Array) -> tuple[Feeds, Array]:
    """Each feed once for every population that it reaches, with the range of that population's rows in the core."""
    first_row = np.flatnonzero(np.diff(core, prepend=-1) | np.diff(population, prepend=-1))
    connected = np.bitwise_or.reduceat(bits, first_row)
    first_run, last_run = (np.searchsorted(core[first_row], feeds.core, side) for side in ("left", "right"))
    run, feeds = spans(first_run, last_run - first_run), feeds.take(owners(offsets(last_run - first_run)))
    reaches = connected[run, feeds.axon >> 3] >> (feeds.axon & 7) & 1 == 1
    rows = np.column_stack([first_row, np.append(first_row, len(core))[1:]])
    return feeds.take(reaches), rows[run[reaches]]


def _by_columns(bits: Array, start: Array) -> Array:
    height = -(-int(np.diff(start).max(initial=0)) // 8)
    columns = np.zeros((len(start) - 1, bits.shape[1] * 8, height), np.uint8)
    for core in np.flatnonzero(np.diff(start)):
        crossbar = np.unpackbits(bits[start[core] : start[core + 1]], axis=1, bitorder="little")
        packed = np.packbits(np.ascontiguousarray(crossbar.T), axis=1, bitorder="little")
        columns[core, :, : packed.shape[1]] = packed
    return columns


@subkernel
def _walk_column(columns: _Columns, core: int, axon: int, rows: Array, post: Array, weight: Array) -> int:
    """Count the set bits of one axon from rows[0] up to rows[1], and list their synapses if `post` has room."""
    first_row, count = columns.first_row[core], 0
    for byte in range((rows[0] - first_row) // 8, (rows[1] - first_row + 7) // 8):
        bits_left = np.int64(columns.bits[core, axon, byte])
        while bits_left:
            row = first_row + byte * 8 + _TRAILING_ZEROS[bits_left]
            bits_left &= bits_left - 1
            in_range = rows[0] <= row < rows[1]
            if in_range and len(post):
                post[count] = columns.neuron[row]
                weight[count] = columns.weights[row, columns.types[core, axon]]
            count += in_range
    return count


@lean_kernel
def _walk(feeds: Feeds, rows: Array, columns: _Columns, counts: Array, post: Array, weight: Array) -> None:
    listed = 0
    for feed, core in enumerate(feeds.core):
        counts[feed] = _walk_column(columns, core, feeds.axon[feed], rows[feed], post[listed:], weight[listed:])
        listed += counts[feed]
