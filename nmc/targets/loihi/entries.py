"""Cut rows of synapses into entries, and count the words that these take.

An entry is a header and up to 60 synapses of one format. A sparse entry has an index for each synapse. A dense one has
only the index of its first, and stores a zero for each compartment that it skips.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array
from nmc.targets.loihi.formats import ENTRY_SYNAPSES, HEADER_BITS, WORD_BITS, SynapseFormat, words
from nmc.targets.loihi.keys import COMPARTMENT, FORMAT, LANE, ROW, run_starts

NEW_ENTRY_BITS = HEADER_BITS + WORD_BITS // 2
"""What starting another entry costs on average. A dense entry bridges a gap only if its zeros cost no more."""
NEARLY_FULL_BITS = 59
"""Intel's NxTF gives a row one more word if its last word holds this many bits or more."""


@dataclass(frozen=True, eq=False)
class Entries:
    """Entry e stores the synapses start[e] .. start[e + 1] of `keys`, whose compartments count from the axon's base."""

    keys: Array
    start: Array
    dense_formats: Array
    """For each format, whether its entries are dense."""
    synapse_bits: Array
    """For each format, the bits of a weight and a delay."""
    index_bits: int

    @classmethod
    def cheapest(cls, keys: Array, formats: list[SynapseFormat], index_bits: int) -> Entries:
        """Store each format as dense or as sparse entries, whichever takes fewer words."""
        synapse_bits = np.array([form.bits for form in formats], np.int64)
        next_format = FORMAT.get(keys[1:])
        lane_ends = LANE.changes(keys)
        # A zero among plastic synapses would learn.
        widest_gap = np.array([0 if form.rule else NEW_ENTRY_BITS // form.bits for form in formats], np.int64)
        dense_ends = _dense_ends(keys, lane_ends, widest_gap[next_format])
        sparse_ends = _within_entry_size(lane_ends, np.arange(len(keys)))

        def entries(dense: Array) -> Entries:
            ends = np.where(dense[next_format], dense_ends, sparse_ends)
            return cls(keys, run_starts(ends, len(keys)), dense, synapse_bits, index_bits)

        all_dense = np.ones(len(formats), bool)
        return entries(entries(all_dense).words_by_format() <= entries(~all_dense).words_by_format())

    @property
    def format(self) -> Array:
        return FORMAT.get(self.keys[self.start[:-1]])

    @property
    def row(self) -> Array:
        return ROW.get(self.keys[self.start[:-1]])

    @property
    def dense(self) -> Array:
        return np.asarray(self.dense_formats[self.format])

    def lengths(self) -> Array:
        """The weights that each entry stores, the zeros of a dense one included."""
        first = COMPARTMENT.get(self.keys[self.start[:-1]])
        last = COMPARTMENT.get(self.keys[self.start[1:] - 1])
        return np.where(self.dense, last - first + 1, np.diff(self.start))

    def bits(self) -> Array:
        """Of each entry, without the one index of a dense entry."""
        per_synapse = self.synapse_bits[self.format] + np.where(self.dense, 0, self.index_bits)
        return np.asarray(HEADER_BITS + self.lengths() * per_synapse)

    def words_by_format(self) -> Array:
        return np.bincount(self.format, words(self.bits()), len(self.dense_formats))

    def words_by_row(self) -> Array:
        """The larger of two counts: nengo-loihi starts each entry on a new word, and NxTF packs a row's entries."""
        bits = self.bits()
        nengo_words = np.bincount(self.row, words(bits))
        packed_bits = np.bincount(self.row, bits + self.index_bits * self.dense).astype(np.int64)
        bits_in_last_word = (packed_bits - 1) % WORD_BITS + 1
        nxtf_words = words(packed_bits) + (bits_in_last_word >= NEARLY_FULL_BITS)
        return np.asarray(np.maximum(nengo_words, nxtf_words))


def _dense_ends(keys: Array, lane_ends: Array, widest_gap: Array) -> Array:
    """A dense entry also ends where a compartment repeats, and before a gap that is too wide to bridge."""
    compartment = COMPARTMENT.get(keys)
    gap = np.diff(compartment) - 1
    repeats = gap < 0
    too_wide = gap > widest_gap
    return _within_entry_size(lane_ends | repeats | too_wide, compartment)


def _within_entry_size(ends: Array, position: Array) -> Array:
    """Cut runs further, so that none spans more positions than an entry holds."""
    start = run_starts(ends, len(position))
    position_in_run = position - np.repeat(position[start[:-1]], np.diff(start))
    return np.asarray(ends | (np.diff(position_in_run // ENTRY_SYNAPSES) != 0))
