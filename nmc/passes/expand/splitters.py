"""How one source reaches many axons, when a neuron has one destination and a short delay.

A need is an axon that must get a source's spike a set time after it. The source meets a need itself or by a copy in
its own core, or else through a splitter: one more axon, with a relay neuron on it for each need that it takes over.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, owners

DIRECT = -1


class Needs(NamedTuple):
    source: Array
    time: Array
    """Ticks from the source's spike to the one in which the axon is read."""
    parent: Array
    """The need, a splitter's axon, whose relay meets this one; or DIRECT."""

    def slots(self, neurons: int) -> Array:
        """The slots that each source takes in its own core."""
        return np.maximum(np.bincount(self.source[self.parent == DIRECT], minlength=neurons), 1)

    def delay(self) -> Array:
        """The ticks that the last hop of each need takes."""
        return np.asarray(self.time - np.where(self.parent == DIRECT, 0, self.time[self.parent]))


@dataclass(slots=True)
class Room:
    """What is free in a core."""

    slots: int
    axons: int

    def holds(self, relays: int) -> bool:
        return self.slots >= relays and self.axons > 0


def with_relays(needs: Needs, on_chip: Array, max_delay: int, width: int) -> Needs:
    """Bring every delay within `max_delay`. Needs of one source share a chain of relays, `max_delay` ticks apart."""
    late = np.flatnonzero((needs.parent == DIRECT) & on_chip[needs.source] & (needs.time > max_delay))
    while len(late):
        time, known = (needs.time[late].max() - 1) // max_delay * max_delay, len(needs.source)
        due = needs.time[late] > time
        members, start = _runs(needs, late[due], width)
        needs = _gathered(needs, members, start, np.full(len(start) - 1, time))
        late = np.concatenate([late[~due], np.arange(known, len(needs.source) if time > max_delay else known)])
    return needs


def with_splitters(needs: Needs, split: Array, width: int) -> Needs:
    """Leave each source under `split` as few direct needs as its delays allow. The latest go deepest in its tree."""
    while True:
        members, start = _runs(
            needs, np.flatnonzero((needs.parent == DIRECT) & split[needs.source] & (needs.time > 1)), width
        )
        several = np.diff(start) > 1
        if not several.any():
            return needs
        needs = _split(needs, members, start, several)


def with_far_splitters(
    needs: Needs, chip: Array, pays: Callable[[Array, Array], Array], width: int
) -> tuple[Needs, Array]:
    """Give a source one splitter for its needs on another chip. Also returns the chip of each added splitter.

    `chip` is -1 for a need to leave alone. `pays(source, count)` says whether so many needs are worth a splitter.
    """
    has_time = (needs.parent == DIRECT) & (needs.time > 1)
    far_chips, added = np.unique(chip[chip >= 0]), []
    for far in far_chips:
        members, start = _runs(needs, np.flatnonzero(has_time & (chip == far)), width)
        worthwhile = pays(needs.source[members[start[:-1]]], np.diff(start))
        needs = _split(needs, members, start, worthwhile)
        added.append(int(worthwhile.sum()))
    return needs, np.repeat(far_chips, np.array(added, int))


def _split(needs: Needs, members: Array, start: Array, chosen: Array) -> Needs:
    """A splitter for each chosen run, whose relays fire a tick before its earliest need."""
    sizes = np.diff(start)
    members, start = members[np.repeat(chosen, sizes)], offsets(sizes[chosen])
    return _gathered(needs, members, start, needs.time[members[start[1:] - 1]] - 1)


def _runs(needs: Needs, chosen: Array, width: int) -> tuple[Array, Array]:
    """The chosen needs by source, latest first, and the offsets that cut each source's into runs of `width`."""
    chosen = chosen[np.argsort((needs.source[chosen].astype(np.int64) << 32) - needs.time[chosen], kind="stable")]
    source = needs.source[chosen]
    rank = np.arange(len(chosen)) - np.searchsorted(source, source)
    return chosen, np.append(np.flatnonzero(rank % width == 0), len(chosen))


def _gathered(needs: Needs, members: Array, start: Array, time: Array) -> Needs:
    """One new splitter for each run of members, whose relays fire at `time`."""
    parent = np.concatenate([needs.parent, np.full(len(time), DIRECT)])
    parent[members] = len(needs.source) + owners(start)
    return Needs(
        np.concatenate([needs.source, needs.source[members[start[:-1]]]]), np.concatenate([needs.time, time]), parent
    )


def has_room_for_copies(least: Array, direct: Array, home: Array, slots: int) -> Array:
    """The sources that do without splitters: in each core, as many as the spare slots allow, the cheapest first.

    A source takes `least` slots of its `home` core with splitters, and `direct` without.
    """
    neuron = np.flatnonzero(home >= 0)
    extra = (direct - least)[neuron]
    order = np.lexsort((extra, home[neuron]))
    neuron, spent = neuron[order], offsets(extra[order])
    before = spent[np.searchsorted(home[neuron], home[neuron])]
    spare = slots - np.bincount(home[neuron], least[neuron])
    chosen = np.zeros(len(home), bool)
    chosen[neuron] = spent[1:] - before <= spare[home[neuron]]
    return chosen


def first_fit(relays: Array, preferred: Array, free: list[Room], empty: Room, others: list[int]) -> Array:
    """A core for each splitter: one that it prefers, else the first of the `others` with room, else a new one.

    Each takes an axon, and a slot for each of its `relays`, out of `free`.
    """
    # Cores only fill up, so the search for each size goes on from where it last ended.
    cursor = [0] * (empty.slots + 1)
    others, chosen = others.copy(), []
    for size, near in zip(relays.tolist(), preferred.tolist(), strict=True):
        core = next((core for core in near if core >= 0 and free[core].holds(size)), None)
        if core is None:
            while cursor[size] < len(others) and not free[others[cursor[size]]].holds(size):
                cursor[size] += 1
            if cursor[size] == len(others):
                others.append(len(free))
                free.append(replace(empty))
            core = others[cursor[size]]
        free[core].slots -= size
        free[core].axons -= 1
        chosen.append(core)
    return np.array(chosen, np.int32)
