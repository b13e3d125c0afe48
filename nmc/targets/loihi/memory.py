"""Pack a core's synapses into its memory.

A spike carries an axon and an atom. The axon selects a block and a base compartment, and the atom a row of that block.
A discrete axon has one atom; a population axon has one for each channel of a pixel. Axons whose synapses differ only
in their base share one block, which is how a convolution stores its weights once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners, spans
from nmc.passes.hashing import mix
from nmc.targets.loihi.entries import Entries
from nmc.targets.loihi.formats import SynapseFormat, index_bits
from nmc.targets.loihi.keys import COMPARTMENT, FORMAT, ROW, run_starts
from nmc.targets.loihi.wiring import Piece, Wiring

BASES = 256
"""An axon's base compartment is below this."""
POP16_ALIGNMENT = 4
"""The base of a pop16 axon is a multiple of this."""


class Axons(NamedTuple):
    """A core's input axons, in the order of their numbers."""

    population: Array
    """The position of the source population in the network."""
    pop16: Array
    learns: Array
    block: Array
    base: Array


class Senders(NamedTuple):
    """The neurons that reach a core, and the address that each one's spikes carry."""

    neuron: Array
    axon: Array
    atom: Array


@dataclass(frozen=True, eq=False)
class Memory:
    pieces: list[Piece]
    formats: list[SynapseFormat]
    axons: Axons
    senders: Senders
    entries: Entries
    row_block: Array
    row_atom: Array
    """Where each stored row lies."""

    @property
    def compartments(self) -> int:
        return self.pieces[-1].end


class _Rows(NamedTuple):
    """The rows of a core before any are shared: one for each source neuron, grouped by axon."""

    keys: Array
    start: Array
    """The first key of each row, then the end."""
    source: Array
    """As `Wiring` numbers them."""
    population: Array
    atom: Array
    axon_start: Array
    """The first row of each axon, then the end."""

    @classmethod
    def of(cls, keys: Array, wiring: Wiring) -> _Rows:
        start = run_starts(ROW.changes(keys), len(keys))
        source = ROW.get(keys[start[:-1]])
        network = wiring.plan.network
        population = network.population_of(source)
        atoms = np.array([kind.atoms for kind in wiring.plan.axons.values()])
        atom = (source - network.start[population]) % atoms[population]
        axon_start = run_starts(np.diff(source - atom) != 0, len(source))
        return cls(keys, start, source, population, atom, axon_start)


class _Blocks(NamedTuple):
    of_axon: Array
    base_of_axon: Array
    example: Array
    """For each block, the first axon that has it."""


def pack(wiring: Wiring, neurons: Array) -> Memory:
    """The memory of a core that holds these neurons."""
    pieces = wiring.pieces(neurons)
    keys, formats = wiring.keys(pieces)
    rows = _Rows.of(keys, wiring)
    axon_of_row = owners(rows.axon_start)
    population = rows.population[rows.axon_start[:-1]]
    pop16 = np.array([kind.name == "pop16" for kind in wiring.plan.axons.values()])[population]
    learns = _learning_axons(rows, formats)
    blocks = _shared_blocks(rows, pop16, learns)

    stored = spans(rows.axon_start[blocks.example], np.diff(rows.axon_start)[blocks.example])
    stored_keys = _stored_keys(rows, stored, blocks.base_of_axon[axon_of_row[stored]])
    order = np.argsort(~pop16, kind="stable")  # a pop16 spike has room for only the low axon numbers
    number_of_axon = np.argsort(order)
    return Memory(
        pieces=pieces,
        formats=formats,
        axons=Axons(*(column[order] for column in (population, pop16, learns, blocks.of_axon, blocks.base_of_axon))),
        senders=Senders(wiring.neuron_of_source[rows.source], number_of_axon[axon_of_row], rows.atom),
        entries=Entries.cheapest(stored_keys, formats, index_bits(pieces[-1].end)),
        row_block=blocks.of_axon[axon_of_row[stored]],
        row_atom=rows.atom[stored],
    )


def _learning_axons(rows: _Rows, formats: list[SynapseFormat]) -> Array:
    first_key = rows.start[rows.axon_start[:-1]]
    plastic = np.array([form.rule is not None for form in formats], bool)
    if not plastic.any():
        return np.zeros(len(first_key), bool)
    return np.asarray(np.logical_or.reduceat(plastic[FORMAT.get(rows.keys)], first_key))


def _shared_blocks(rows: _Rows, pop16: Array, learns: Array) -> _Blocks:
    """Axons of one pattern share a block, as far as a base can shift it. Beyond that the block is stored again."""
    first_key = rows.start[rows.axon_start[:-1]]
    first_compartment = np.minimum.reduceat(COMPARTMENT.get(rows.keys), first_key)
    first_compartment -= np.where(pop16, first_compartment % POP16_ALIGNMENT, 0)
    pattern = _patterns(rows, first_compartment, pop16, learns)
    lowest_of_pattern = np.full(len(pattern), 1 << COMPARTMENT.bits)
    np.minimum.at(lowest_of_pattern, pattern, first_compartment)
    copy, base = np.divmod(first_compartment - lowest_of_pattern[pattern], BASES)
    _, example, block = np.unique(pattern << COMPARTMENT.bits | copy, return_index=True, return_inverse=True)
    by_first_use = np.argsort(example)
    return _Blocks(np.argsort(by_first_use)[block], base, example[by_first_use])


def _patterns(rows: _Rows, first_compartment: Array, pop16: Array, learns: Array) -> Array:
    """A number for each axon, equal where the synapses are the same but for their source and first compartment."""
    row_origin = ROW.put(rows.source - rows.atom) + COMPARTMENT.put(first_compartment)[owners(rows.axon_start)]
    relative_keys = rows.keys - np.repeat(row_origin, np.diff(rows.start))
    fingerprint = np.add.reduceat(mix(relative_keys.view(np.uint64)), rows.start[rows.axon_start[:-1]]) + pop16
    fingerprint[learns] = np.flatnonzero(learns)  # weights that change cannot be shared
    return np.unique(fingerprint, return_inverse=True)[1]


def _stored_keys(rows: _Rows, stored: Array, base: Array) -> Array:
    """The keys of the `stored` rows, which are numbered from 0, with compartments counted from each row's base."""
    lengths = np.diff(rows.start)[stored]
    change = ROW.put(np.arange(len(stored)) - rows.source[stored]) - COMPARTMENT.put(base)
    return np.asarray(rows.keys[spans(rows.start[stored], lengths)] + np.repeat(change, lengths))
