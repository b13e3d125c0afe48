"""Axon types for one core, and the crossbar that follows from them.

A line gets as many axons, of whichever types, as its targets in the core need to make their weights. A neuron whose
every weight is one term may put its terms on any types, and the choice is a colouring.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, owners
from nmc.jit import lean_kernel, subkernel
from nmc.targets.truenorth.expand.lines import Lines, TermSums
from nmc.targets.truenorth.settings import TYPES
from nmc.targets.truenorth.terms import axons_of

UNUSED = -1
NO_FIT, TAKES_SPARE_TYPE, TAKES_FREE_TYPE, HAS_TERM = range(4)
"""How well an axon type serves a term of a neuron, from worst to best."""
ROW, TERM = range(2)
"""The columns of the list of terms that wait for an axon type."""
PER_NEURON_SERVED, FOR_NO_NEW_AXON = 1 << 20, 1 << 40
"""In the score of a type, each of these outweighs all that is smaller."""


@dataclass(frozen=True, eq=False)
class Colouring:
    neurons: Array
    lines: Lines
    table: Array
    """(neurons, TYPES): the term that a neuron puts on each type, or UNUSED."""
    per_type: Array
    """(lines, TYPES): how many axons of each type a line has, for each spike that it can carry in a step."""
    axons: int


class Crossbar(NamedTuple):
    """One core, before copies and splitters join it."""

    neurons: Array
    weights: Array
    bits: Array
    """Packed rows, lowest axon first."""
    source: Array
    """Of each axon, as are the rest."""
    delay: Array
    type: Array
    level: Array


class _Neurons(NamedTuple):
    table: Array
    movable: Array
    spare_types: Array
    """How many more types it has than terms."""


def colour(sums: TermSums, neurons: Array) -> Colouring:
    """The better of two colourings: each term on the type of its number, or moved to suit one line after another."""
    lines, movable = sums.lines(neurons), sums.single_terms[neurons]
    in_order = np.tile(np.arange(TYPES, dtype=np.int8), (len(neurons), 1))
    tables = [in_order, np.where(movable[:, None], np.int8(UNUSED), in_order)] if movable.any() else [in_order]
    return min((completed(sums, neurons, lines, table) for table in tables), key=lambda option: option.axons)


def completed(sums: TermSums, neurons: Array, lines: Lines, table: Array) -> Colouring:
    """Give the lines their axons, and fill in `table`. A neuron whose row is 0, 1, 2, 3 keeps it."""
    movable = (table != np.arange(TYPES)).any(axis=1)
    rows = _Neurons(table, movable, spare_types=np.count_nonzero(sums.terms[neurons] == 0, axis=1))
    per_type = np.zeros((len(lines.source), TYPES), np.int32)
    _assign_types(lines, rows, per_type, np.empty((len(neurons), 2), np.int64))
    return Colouring(neurons, lines, table, per_type, int(axons_of(per_type) @ sums.spikes_per_step[lines.source]))


@subkernel
def _fit(neurons: _Neurons, row: int, term: int, axon_type: int) -> int:
    if neurons.table[row, axon_type] != UNUSED:
        return HAS_TERM if neurons.table[row, axon_type] == term else NO_FIT
    for other_type in range(TYPES):
        if neurons.table[row, other_type] == term:
            return TAKES_SPARE_TYPE if neurons.spare_types[row] > 0 else NO_FIT
    return TAKES_FREE_TYPE


@subkernel
def _best_type(neurons: _Neurons, waiting: Array, axons: Array) -> int:
    """For a line that has these `axons` of each type so far, and whose `waiting` (row, term) pairs have none."""
    best, best_score = 0, 0
    for axon_type in range(TYPES):
        score = 0
        for pair in range(len(waiting)):
            fit = _fit(neurons, waiting[pair, ROW], waiting[pair, TERM], axon_type)
            score += 0 if fit == NO_FIT else PER_NEURON_SERVED + fit
        if score and axons[axon_type]:
            score += FOR_NO_NEW_AXON
        if score > best_score:
            best, best_score = axon_type, score
    return best


@subkernel
def _serve(neurons: _Neurons, waiting: Array, axon_type: int) -> int:
    """Put every waiting term that fits on this type. The others move to the front; returns how many they are."""
    left = 0
    for pair in range(len(waiting)):
        row, term = waiting[pair, ROW], waiting[pair, TERM]
        fit = _fit(neurons, row, term, axon_type)
        if fit == NO_FIT:
            waiting[left, ROW], waiting[left, TERM] = row, term
            left += 1
        else:
            neurons.table[row, axon_type] = term
            neurons.spare_types[row] -= fit == TAKES_SPARE_TYPE
    return left


@subkernel
def _serve_fixed(lines: Lines, line: int, neurons: _Neurons, axons: Array, waiting: Array) -> int:
    """Give a line the `axons` that its neurons with fixed types need. The others' terms wait; returns how many."""
    left = 0
    for entry in range(lines.start[line], lines.start[line + 1]):
        row = lines.row[entry]
        for term in range(TYPES):
            if not neurons.movable[row]:
                axons[term] = max(axons[term], lines.counts[entry, term])
            elif lines.counts[entry, term]:
                waiting[left, ROW], waiting[left, TERM] = row, term
                left += 1
    return left


@lean_kernel
def _assign_types(lines: Lines, neurons: _Neurons, per_type: Array, waiting: Array) -> None:
    """Give each line the axons that its fixed neurons need, then the type that serves most of the rest, and so on."""
    for line in range(len(per_type)):
        left = _serve_fixed(lines, line, neurons, per_type[line], waiting)
        while left:
            best = _best_type(neurons, waiting[:left], per_type[line])
            per_type[line, best] = max(per_type[line, best], 1)
            left = _serve(neurons, waiting[:left], best)


def wire(sums: TermSums, colouring: Colouring, width: int) -> Crossbar:
    """A source that can send several spikes in a step has each of its axons once for every level of that count."""
    lines, table = colouring.lines, colouring.table
    first_column = offsets(colouring.per_type.ravel())
    connected = np.zeros((len(table), int(first_column[-1])), np.uint8)
    _connect(lines, table, first_column, connected)
    line, axon_type = np.divmod(owners(first_column), TYPES)
    first_axon = offsets(sums.spikes_per_step[lines.source[line]])
    column = owners(first_axon)
    level = (np.arange(len(column)) - first_axon[column]).astype(np.int32)
    bits = np.zeros((len(table), -(-width // 8)), np.uint8)
    bits[:, : -(-len(column) // 8)] = np.packbits(connected[:, column] if level.any() else connected, 1, "little")
    weights = np.where(table == UNUSED, 0, np.take_along_axis(sums.terms[colouring.neurons], table, 1))
    line = line[column]
    return Crossbar(colouring.neurons, weights, bits, lines.source[line], lines.delay[line], axon_type[column], level)


@subkernel
def _connect_term(term: int, needed: int, term_of_type: Array, first_of_type: Array, row: Array) -> None:
    """Set `needed` bits of a neuron's row, under those of a line's axons whose type has the term."""
    for axon_type in range(TYPES):
        if term_of_type[axon_type] == term:
            first = first_of_type[axon_type]
            taken = min(needed, first_of_type[axon_type + 1] - first)
            for column in range(first, first + taken):
                row[column] = 1
            needed -= taken


@lean_kernel
def _connect(lines: Lines, table: Array, first_column: Array, connected: Array) -> None:
    """A weight takes one of its line's axons for each time that a term occurs in it."""
    for line in range(len(lines.source)):
        first_of_type = first_column[line * TYPES :]
        for entry in range(lines.start[line], lines.start[line + 1]):
            row = lines.row[entry]
            for term in range(TYPES):
                needed = int(np.int64(lines.counts[entry, term]))
                if needed:
                    _connect_term(term, needed, table[row], first_of_type, connected[row])
