"""Wide weights on one-bit synapses: a neuron has four terms, and each weight is a sum of them with an axon for each."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.ir.inbox import Inbox
from nmc.jit import lean_kernel, subkernel
from nmc.targets.truenorth.settings import TYPES, CoreSettings

UNREACHABLE = 60_000
"""The axons charged for a weight that the terms cannot make."""
THREE_AXONS_EACH = np.array([4, 1, -1, -4])
"""These make every weight in -8..7 from three terms or fewer, so 64 synapses leave a quarter of a core free."""
SEARCH_ROUNDS = 3
SUBSETS = np.array(sorted(range(1 << TYPES), key=int.bit_count))
"""Of the terms, as bit masks, the smallest first."""
_TOO_MANY_VALUES = 1 << 30
_NOT_FOUND = -1
_MOST_AXONS_COUNTED = 40


class _Search(NamedTuple):
    """A breadth-first search over sums of terms. The cell of the sum v is v + span, so that none is negative."""

    last_term: Array
    """For each cell, the final term of a shortest way to make its sum."""
    queue: Array


def choose_terms(box: Inbox, repeats: Array, core: CoreSettings) -> tuple[Array, Array]:
    """Terms for each neuron, (size, TYPES), and the axons that it then needs in a core of its own.

    Neurons share axons best when their terms follow one pattern, so only one that does not fit gets a search.
    The search stops at the first neuron that it cannot save. `repeats` is `spikes_per_step` for each entry.
    """
    terms = _own_values(box)
    patterned = np.flatnonzero(np.abs(terms).max(axis=1) > core.max_weight)
    terms[patterned] = _positional(box if len(patterned) == box.size else box.take(patterned), core.max_weight)
    axons = box.reduce(np.add, axons_of(split_weights(box, terms)) * repeats)
    for neuron in np.flatnonzero(axons > core.axons).tolist():
        mine = box.entries(neuron)
        terms[neuron], axons[neuron] = _cheaper_terms(np.repeat(box.weight[mine], repeats[mine]), terms[neuron], core)
        if axons[neuron] > core.axons:
            break
    return terms, axons


def split_weights(box: Inbox, terms: Array) -> Array:
    """How often each term occurs in each weight, as uint16 (entries, TYPES), with the fewest terms in all."""
    counts = np.zeros((len(box.weight), TYPES), np.uint16)
    span = int(np.abs(box.weight).max(initial=0)) + int(np.abs(terms).max(initial=0))
    search = _Search(*np.empty((2, 2 * span + 1), np.int32))
    terms = plain(terms, np.int32)
    _split(box.start, plain(box.weight, np.int32), terms, np.empty(len(SUBSETS), np.int32), search, counts)
    return counts


def axons_of(counts: Array) -> Array:
    return np.asarray(sum(counts.T))  # several times faster than a sum along the short axis


def too_many_axons(name: str, box: Inbox, repeats: Array, axons: Array, core: CoreSettings) -> list[str]:
    """Why the first neuron that needs more axons than a core has does so, and any larger fan-in."""
    if axons.max() <= core.axons:
        return []
    fan_in = box.reduce(np.add, (box.weight != 0) * repeats)
    counted = " (an input counts once for each spike that it sends in a step)" * bool(repeats.max() > 1)
    limit = f"and a core has {core.axons}"
    if fan_in.max() > core.axons:
        neuron = int(fan_in.argmax())
        return [f"neuron {neuron} of {name!r} has a fan-in of {fan_in[neuron]:,}{counted}, {limit} axons"]
    neuron = int(np.argmax(axons > core.axons))
    mine = box.entries(neuron)
    weights = np.repeat(box.weight[mine], repeats[mine])
    least, values = _least_axons(weights), len(np.unique(weights[weights != 0]))
    need = f"at least {least:,} axons" if least > core.axons else f"{axons[neuron]:,} axons in the best coding found"
    return [
        f"neuron {neuron} of {name!r} has {values} different weights on {fan_in[neuron]} synapses{counted}; "
        f"as sums of its four they take {need}, {limit}"
    ]


def _least_axons(weights: Array) -> int:
    """A bound that no terms can beat: 4 values take one axon, 10 more take two, 20 more take three, and so on."""
    frequency = np.sort(np.unique(weights[weights != 0], return_counts=True)[1])[::-1]
    values_within = [math.comb(TYPES + axons, TYPES) - 1 for axons in range(1, _MOST_AXONS_COUNTED)]
    return int(frequency @ (1 + np.searchsorted(values_within, np.arange(len(frequency)), "right")))


def _own_values(box: Inbox) -> Array:
    """A neuron's weights themselves: excitatory ones first and inhibitory ones last, the largest outermost.

    Sources that are only excitatory or only inhibitory then get one type each. With too many values, a huge term.
    """
    found = np.zeros((box.size, TYPES), np.int32)
    _distinct(box.start, plain(box.weight, np.int32), found)
    return -np.sort(-found, axis=1)


@lean_kernel
def _distinct(start: Array, weight: Array, found: Array) -> None:
    for neuron in range(len(found)):
        for value in weight[start[neuron] : start[neuron + 1]]:
            place = 0
            while place < TYPES and found[neuron, place] != value and found[neuron, place] != 0:
                place += 1
            if place < TYPES:
                found[neuron, place] = value
            elif value != 0:
                found[neuron, 0] = _TOO_MANY_VALUES
                break


def _positional(box: Inbox, max_weight: int) -> Array:
    """Signed binary digits for up to 16 levels, two's complement if it will do; else powers of a negative radix."""
    unit = np.maximum(np.abs(box.reduce(np.gcd, box.weight)), 1)
    below = np.maximum(-box.reduce(np.minimum, box.weight), 0) // unit
    above = np.maximum(box.reduce(np.maximum, box.weight), 0) // unit
    levels = 2 ** np.ceil(np.log2(below + above + 1)).astype(np.int64)
    negative_digits = np.clip(levels // 2, below, levels - 1 - above)
    digit = 1 << np.arange(TYPES)
    binary = np.where(negative_digits[:, None] & digit, -digit, digit)

    radix = np.ceil((2 * np.maximum(below, above) + 1) ** (1 / TYPES))
    radix = np.maximum(np.minimum(radix, int(max_weight ** (1 / (TYPES - 1)))), 2).astype(np.int64)
    terms = np.where(levels[:, None] <= 1 << TYPES, binary, (-radix[:, None]) ** np.arange(TYPES)) * unit[:, None]
    last_resort = [1, -math.ceil(math.sqrt(max_weight)), max_weight, -max_weight]
    return np.where(np.abs(terms).max(axis=1, keepdims=True) <= max_weight, terms, last_resort)


def _cheaper_terms(weights: Array, terms: Array, core: CoreSettings) -> tuple[Array, int]:
    """Change one term at a time for as long as that saves axons."""
    values, frequency = np.unique(weights, return_counts=True)

    def cheapest(candidates: Array) -> tuple[Array, int]:
        candidates = candidates[np.abs(candidates).max(axis=1) <= core.max_weight]
        trials = Inbox(np.arange(len(candidates) + 1) * len(values), values, values, np.tile(values, len(candidates)))
        axons = axons_of(split_weights(trials, candidates)).reshape(len(candidates), -1) @ frequency
        return candidates[axons.argmin()], int(axons.min())

    unit = int(np.gcd.reduce(values))
    best, axons = cheapest(np.array([terms, THREE_AXONS_EACH, THREE_AXONS_EACH * unit]))
    if _least_axons(weights) > core.axons:
        return best, axons
    extent = min(int(np.abs(values).max()), core.max_weight) // unit
    options = np.arange(-extent, extent + 1) * unit
    for term in list(range(TYPES)) * SEARCH_ROUNDS:
        if axons <= core.axons:
            break
        candidates = np.tile(best, (len(options) + 1, 1))
        candidates[1:, term] = options
        best, axons = cheapest(candidates)
    return best, axons


@subkernel
def _split_into_subsets(weights: Array, terms: Array, sums: Array, counts: Array) -> bool:
    """Whether every weight can be made with each term at most once."""
    for index, subset in enumerate(SUBSETS):
        sums[index] = 0
        for term in range(TYPES):
            sums[index] += terms[term] * (subset >> term & 1)
    for entry, weight in enumerate(weights):
        index = 0
        while index < len(sums) and sums[index] != weight:
            index += 1
        if index == len(sums):
            return False
        for term in range(TYPES):
            counts[entry, term] = SUBSETS[index] >> term & 1
    return True


@subkernel
def _largest(values: Array) -> int:
    largest = 0
    for value in values:
        largest = max(largest, abs(value))
    return largest


@subkernel
def _search_sums(terms: Array, span: int, search: _Search) -> None:
    for cell in range(2 * span + 1):
        search.last_term[cell] = _NOT_FOUND
    search.last_term[span] = 0
    search.queue[0] = span
    done, queued = 0, 1
    while done < queued:
        for term in range(TYPES):
            cell = search.queue[done] + terms[term]
            if 0 <= cell <= 2 * span and search.last_term[cell] == _NOT_FOUND:
                search.last_term[cell] = term
                search.queue[queued] = cell
                queued += 1
        done += 1


@subkernel
def _split_by_search(weights: Array, terms: Array, search: _Search, counts: Array) -> None:
    """Walk back from each weight's cell to that of 0, counting the terms on the way."""
    span = _largest(weights) + _largest(terms)
    _search_sums(terms, span, search)
    for entry, weight in enumerate(weights):
        cell = span + weight
        found = search.last_term[cell] != _NOT_FOUND
        for term in range(TYPES):
            counts[entry, term] = 0 if found else UNREACHABLE // TYPES
        while found and cell != span:
            term = search.last_term[cell]
            counts[entry, term] += 1
            cell -= terms[term]


@lean_kernel
def _split(start: Array, weight: Array, terms: Array, sums: Array, search: _Search, counts: Array) -> None:
    """Use each term at most once if that makes every weight of the neuron, so that a source needs one axon a type."""
    for neuron in range(len(terms)):
        first, last = start[neuron], start[neuron + 1]
        if not _split_into_subsets(weight[first:last], terms[neuron], sums, counts[first:last]):
            _split_by_search(weight[first:last], terms[neuron], search, counts[first:last])
