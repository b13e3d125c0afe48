"""Routing keys, and the table of each router.

From its high bits to its low ones a key holds the sender's chip, its core, its slot there and a colour. Keys name
places rather than populations because packets from one chip take the same links, so that their entries merge.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, owners, ranks
from nmc.ir.mapping import Mapping, Trees
from nmc.ir.rows import sort_by_source
from nmc.passes.hashing import mix
from nmc.passes.place.hilbert import curve_index
from nmc.passes.route.minimise import Table, minimise
from nmc.passes.route.multicast import passes_straight
from nmc.targets.spinnaker.settings import COLOUR_BITS, CORES_PER_CHIP, LINKS, index_bits

WORD = 0xFFFFFFFF
TRIES, HOPELESS = (2, 32), 1.5


@dataclass(frozen=True, eq=False)
class Keys:
    """Each used core has a block of keys: slot s sends `block << shift | s << COLOUR_BITS`."""

    cores: Array
    """The used cores, rising."""
    block: Array
    sizes: Array
    """The neurons on each."""
    slot_bits: int
    block_bits: int

    @property
    def shift(self) -> int:
        return self.slot_bits + COLOUR_BITS

    @cached_property
    def size_of_block(self) -> Array:
        sizes = np.zeros(1 << self.block_bits, np.int64)
        sizes[self.block] = self.sizes
        return sizes


class Tables:
    """The keys and the entries that make a mapping's trees happen."""

    def __init__(self, mapping: Mapping, trees: Trees) -> None:
        cores, first, sizes = np.unique(mapping.core, return_index=True, return_counts=True)
        tree_of_core, tree = trees.of_neuron[first], owners(trees.start)
        self._route = trees.links.astype(np.int64) | trees.cores.astype(np.int64) << LINKS
        self._straight = passes_straight(mapping.topology, trees)
        self._first, self._nodes = sort_by_source(trees.router, mapping.topology.routers)
        # Cores of one chip with equal trees get adjacent keys.
        shape = np.zeros(len(trees.start), np.uint64)
        np.add.at(shape, tree, mix((self._route * mapping.topology.routers + trees.router).astype(np.uint64)))
        self.keys = _allocate(cores, sizes, shape[tree_of_core], mapping.topology.width)
        block_of_tree = np.zeros(len(trees.start), np.int64)
        block_of_tree[tree_of_core] = self.keys.block
        self._block = block_of_tree[tree]

    @property
    def routers(self) -> Array:
        """Those that any packet visits."""
        return np.flatnonzero(np.diff(self._first))

    def full(self, router: int) -> tuple[Table, Array]:
        """An entry for each core whose packets visit the router, and whether default routing would do as well."""
        nodes = self._at(router)
        return self._widened(self._block[nodes], np.full(len(nodes), -1), self._route[nodes]), self._straight[nodes]

    def minimised(self, router: int, limit: int) -> Table:
        """Only a table that is still over its `limit` is worth the longer search."""
        nodes, bits = self._at(router), self.keys.block_bits
        for tries in TRIES:
            block, mask, route = minimise(self._block[nodes], self._route[nodes], self._straight[nodes], bits, tries)
            if len(block) <= limit or len(block) > HOPELESS * limit:
                break
        return self._widened(block, mask | -1 << bits, route)

    def overflows(self, router: int, limit: int) -> bool:
        """Minimising never adds entries, so most routers need no more than a count."""
        needed = int(np.count_nonzero(~self._straight[self._at(router)]))
        return needed > limit and len(self.minimised(router, limit).key) > limit

    def _at(self, router: int) -> Array:
        return self._nodes[self._first[router] : self._first[router + 1]]

    def _widened(self, block: Array, mask: Array, route: Array) -> Table:
        return Table(block << self.keys.shift, mask << self.keys.shift & WORD, route)


def _allocate(cores: Array, sizes: Array, shape: Array, width: int) -> Keys:
    routers, chip, per_chip = np.unique(cores // CORES_PER_CHIP, return_inverse=True, return_counts=True)
    order = np.lexsort((shape, chip))
    rank = np.empty(len(cores), np.int64)
    rank[order] = ranks(chip[order])
    # Along a Hilbert curve, chips that lie near one another mostly share the high bits of their numbers.
    y, x = np.divmod(routers, width)
    block = np.argsort(np.argsort(curve_index(x, y)))[chip] << index_bits(per_chip.max()) | rank
    keys = Keys(cores, block, sizes, index_bits(sizes.max()), index_bits(block.max() + 1))
    if keys.block_bits + keys.shift > 32:
        raise FitError(
            f"the routing keys of {len(cores):,} cores need {keys.block_bits + keys.shift} bits, but a packet has 32; "
            "use fewer cores or shorter delays"
        )
    return keys
