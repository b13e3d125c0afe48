"""Decode synapses as a core does: look each arriving key up in the population table, and read the rows it names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets
from nmc.ir.network import Network, Population
from nmc.ir.projections import Sparse
from nmc.ir.store import reading
from nmc.jit import lean_kernel, subkernel
from nmc.targets.spinnaker import files
from nmc.targets.spinnaker.load.cores import LoadedCore, read_words
from nmc.targets.spinnaker.neurons import StockSTDP
from nmc.targets.spinnaker.settings import COLOUR_BITS, MAX_ADDRESSES, ROW_HEADER

ENTRY_WORDS = 5
KEY, MASK, START_COLOUR_COUNT, CORE_FIELD, NEURONS = range(ENTRY_WORDS)
STATIC = -1
NO_ADDRESS = (1 << 24) - 1
OUTSIDE, BAD_HEADER, NO_NEURON, NO_DELAY = 1, 2, 3, 4
DAMAGE = {
    OUTSIDE: "a row lies outside the file",
    BAD_HEADER: "a row's header does not fit its length, or the core's program",
    NO_NEURON: "a synapse names a neuron that the core does not have",
    NO_DELAY: "a plastic synapse has a delay of 0",
}


class _CoreData(NamedTuple):
    entries: Array
    addresses: Array
    rows: Array
    neuron_bits: int
    delay_bits: int
    target: Array
    """For each slot: its neuron's index in the population that is being decoded, or -1."""
    is_alone: bool
    """Whether that population has all the slots."""
    learns: bool
    wanted: int
    """STATIC, or the type of the plastic synapses that are being decoded."""


class _Decoded(NamedTuple):
    cursor: Array
    """For each source neuron: where its next synapse goes or, while the other arrays are empty, their count."""
    post: Array
    weight: Array
    delay: Array


def decode_synapses(
    folder: Path,
    network: Network,
    target: Population,
    cores: list[LoadedCore],
    key: Array,
    heard: Callable[[LoadedCore], Array],
    rule: StockSTDP | None,
) -> list[Sparse]:
    """The projections with this rule into `target`, which lies on `cores`. `heard` gives the senders that reach a core.

    The rows are read twice, to count and then to fill, so that no array is ever larger than it has to be.
    """
    span, start = network.span(target.name), np.zeros(network.neurons + 1, np.int64)
    wanted = int(rule.inhibits) if rule else STATIC
    for _ in ("count", "fill"):
        decoded = _Decoded(start[:-1].copy(), *(np.empty(start[-1], t) for t in (np.int32, np.float32, np.uint16)))
        for core in cores:
            inside = (core.neurons >= span.start) & (core.neurons < span.stop)
            path = files.core_file(folder, core.place, files.ROWS)
            table = _read_table(files.core_file(folder, core.place, files.POPULATION_TABLE))
            slots = np.where(inside, core.neurons - span.start, -1)
            bits = core.header.neuron_bits, core.header.delay_bits
            data = _CoreData(*table, read_words(path), *bits, slots, bool(inside.all()), bool(core.rules), wanted)
            if damage := _read_rows(data, heard(core), key, decoded):
                raise InputError(f"{path} is damaged: {DAMAGE[damage]}")
        start = offsets(decoded.cursor - start[:-1])
    return [replace(p, plasticity=rule) if rule else p for p in network.by_source(target.name, start, *decoded[1:])]


def table_faults(path: Path) -> list[str]:
    """What a look-up of the keys of colour 0 does not show."""
    entries, _ = _read_table(path)
    tested = entries[:, MASK] | (entries[:, CORE_FIELD] & 0xFFFF) << (entries[:, CORE_FIELD] >> 16)
    neurons, words = entries[:, NEURONS] & 0xFFFF, entries[:, NEURONS] >> 16
    wrong = {
        "tests the colour of a key, so rows change from step to step": tested & (1 << COLOUR_BITS) - 1,
        "does not give one word for each 32 neurons": words != -(-neurons // 32),
    }
    return [f"an entry of {path.name} {what}" for what, found in wrong.items() if found.any()]


def _read_table(path: Path) -> tuple[Array, Array]:
    words = read_words(path).astype(np.int64)
    with reading(path):
        count, addresses = words[:2]
        if len(words) != 2 + ENTRY_WORDS * count + addresses or addresses > MAX_ADDRESSES:
            raise InputError("its length does not match its counts of entries and addresses")
        entries = words[2 : 2 + ENTRY_WORDS * count].reshape(count, ENTRY_WORDS)
        field = entries[:, START_COLOUR_COUNT]
        if (np.diff(entries[:, KEY]) <= 0).any() or ((field & 0x1FFF) + (field >> 16) > addresses).any():
            raise InputError("its entries are out of order, or name addresses that it does not have")
        if (entries[:, CORE_FIELD] >> 16 > 31).any():
            raise InputError("an entry shifts keys by more than their length")
        return entries, words[2 + ENTRY_WORDS * count :]


@subkernel
def _look_up(entries: Array, key: int) -> int:
    low, high = 0, len(entries)
    while low < high:
        middle = (low + high) >> 1
        if key & entries[middle, MASK] == entries[middle, KEY]:
            return middle
        if entries[middle, KEY] < key:
            low = middle + 1
        else:
            high = middle
    return -1


@lean_kernel
def _read_rows(core: _CoreData, sources: Array, key: Array, decoded: _Decoded) -> int:
    """0, or the kind of damage that was found."""
    entries, rows = core.entries, core.rows
    for source in sources:
        entry = _look_up(entries, key[source])
        if entry < 0:
            continue
        field, core_mask = entries[entry, START_COLOUR_COUNT], entries[entry, CORE_FIELD] & 0xFFFF
        shift = entries[entry, CORE_FIELD] >> 16
        neuron = (key[source] & ~(entries[entry, MASK] | core_mask << shift)) >> (field >> 13 & 7)
        row = (key[source] >> shift & core_mask) * (entries[entry, NEURONS] & 0xFFFF) + neuron
        for record in range(field & 0x1FFF, (field & 0x1FFF) + (field >> 16)):
            address, width = core.addresses[record] >> 8, (core.addresses[record] & 0xFF) + 1
            head = address * 4 + row * (ROW_HEADER + width)
            if address == NO_ADDRESS:
                continue
            if head + ROW_HEADER + width > len(rows):
                return OUTSIDE
            damage = _read_row(core, rows[head : head + ROW_HEADER + width], source, decoded)
            if damage > 0:
                return damage
    return 0


@subkernel
def _half(words: Array, k: int) -> int:
    return int(np.int64(words[k >> 1]) >> 16 * (k & 1) & 0xFFFF)


@subkernel
def _read_row(core: _CoreData, row: Array, source: int, decoded: _Decoded) -> int:
    """A row has a plastic part, which starts with a last spike of 0, two counts, static words and control words."""
    fixed = np.int64(row[0]) + 1
    if fixed + 2 > len(row):
        return BAD_HEADER
    static, plastic = np.int64(row[fixed]), np.int64(row[fixed + 1])
    pairs, controls = (plastic + 1) // 2, fixed + 2 + static
    if controls + pairs > len(row) or row[0] != (2 + pairs if plastic else 0):
        return BAD_HEADER
    if plastic and (row[1] or row[2] or not core.learns):
        return BAD_HEADER
    at, plastic_wanted = decoded.cursor[source], core.wanted != STATIC
    if core.is_alone and not plastic_wanted and not len(decoded.post):  # the header is enough to count by
        decoded.cursor[source] += static
        return 0
    for k in range(plastic if plastic_wanted else static):
        word = _half(row[3:], k) << 16 | _half(row[controls:], k) if plastic_wanted else np.int64(row[fixed + 2 + k])
        slot, above = word & (1 << core.neuron_bits) - 1, word >> core.neuron_bits
        if slot >= len(core.target):
            return NO_NEURON
        offset = above >> 1 & (1 << core.delay_bits) - 1
        if plastic_wanted and not offset:
            return NO_DELAY
        if core.target[slot] >= 0 and (core.wanted == above & 1 or not plastic_wanted):
            if at < len(decoded.post):
                decoded.post[at], decoded.weight[at] = core.target[slot], (word >> 16) * (1 - 2 * (above & 1))
                decoded.delay[at] = offset or 1 << core.delay_bits  # an offset of 0 is a whole turn of the ring
            at += 1
    decoded.cursor[source] = at
    return 0
