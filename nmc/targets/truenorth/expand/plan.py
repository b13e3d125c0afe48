"""Which cores there are, and how each source reaches their axons: itself, by a copy, or through splitters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, look_up, offsets, owners
from nmc.ir.network import Network
from nmc.ir.rows import members_of
from nmc.passes.expand.splitters import DIRECT, Needs, Room, first_fit, has_room_for_copies, with_relays, with_splitters
from nmc.targets.truenorth.expand.colouring import Crossbar
from nmc.targets.truenorth.expand.packing import Packer, first_within
from nmc.targets.truenorth.settings import CoreSettings

NO_TIME = (
    "a neuron takes a copy for each axon that it must reach in the next tick, which leaves no time for a splitter: "
    "give its synapses a delay of at least 2 where they lie on a loop or stay within their population"
)
SHRINK = 0.9
"""Splitting a core makes its sources need more copies, so each round of splitting leaves more room than the last."""
CLEAR_GROWTH = 1.01
"""More cores by this factor are more than another colouring would save."""


@dataclass(frozen=True, eq=False)
class CorePlan:
    """Its needs are the columns of the output bus, then the axons of each core, and then those of splitters."""

    network: Network
    cores: list[Crossbar]
    limits: CoreSettings

    @classmethod
    def of(cls, network: Network, cluster: Array, packer: Packer) -> CorePlan:
        """Whatever the partition, the result fits, unless one neuron needs more copies than a core has slots."""
        plan = cls(network, packer.fit(members_of(cluster, int(cluster.max()) + 1)), packer.core)
        room = float(packer.core.neurons)
        while len(crowded := plan.crowded()):
            plan = plan.thinned(crowded, packer, room)
            room *= SHRINK
        return plan

    def crowded(self) -> Array:
        """The cores that cannot hold the copies for which no splitter has time."""
        return np.flatnonzero(self.by_core(self.least_slots) > self.limits.neurons)

    @cached_property
    def home(self) -> Array:
        """Each neuron's core; -1 off the chip."""
        home = np.full(self.network.neurons, -1, np.int32)
        for number, core in enumerate(self.cores):
            home[core.neurons] = number
        return home

    def by_core(self, slots: Array) -> Array:
        return np.bincount(self.home + 1, slots, len(self.cores) + 1)[1:].astype(np.int64)

    def of_axons(self, field: str) -> Array:
        """A field of `Crossbar`, for the axons of all cores."""
        return np.concatenate([np.zeros(0, np.int32), *(getattr(core, field) for core in self.cores)])

    @cached_property
    def relayed(self) -> Needs:
        """The bus takes no delay, so an output that runs ahead of the others waits in a relay, as does a source."""
        outputs = self.network.numbers(self.network.outputs)
        lag = self.network.for_each_neuron(lambda population: population.lag)[outputs]
        wait = lag.max(initial=0) - lag
        early = np.flatnonzero((wait > 0) | (self.home[outputs] < 0))
        source = np.concatenate([outputs, self.of_axons("source"), outputs[early]])
        parent = np.full(len(source), DIRECT)
        parent[early] = len(source) - len(early) + np.arange(len(early))
        needs = Needs(source, np.concatenate([wait + 1, self.of_axons("delay"), wait[early]]), parent)
        return with_relays(needs, self.home >= 0, self.limits.max_delay, self.limits.neurons)

    @cached_property
    def least_slots(self) -> Array:
        """What each neuron takes with its copies, if splitters stand in for all of those that leave them time."""
        return with_splitters(self.relayed, self.home >= 0, self.limits.neurons).slots(len(self.home))

    @cached_property
    def needs(self) -> Needs:
        """With splitters for the sources whose copies find no room."""
        copied = has_room_for_copies(
            self.least_slots, self.relayed.slots(len(self.home)), self.home, self.limits.neurons
        )
        return with_splitters(self.relayed, (self.home >= 0) & ~copied, self.limits.neurons)

    @cached_property
    def crossbar_needs(self) -> slice:
        columns = sum(self.network[name].size for name in self.network.outputs)
        return slice(columns, columns + sum(len(core.source) for core in self.cores))

    def grows(self) -> bool:
        """Whether splitters will need further cores."""
        return bool(self.axon_cores(anywhere=True).max(initial=0) > CLEAR_GROWTH * len(self.cores))

    def chips(self) -> tuple[Array, Array]:
        """The chip of each core, and that of each need's splitter. This plan takes the machine for one chip."""
        return np.zeros(len(self.cores), np.int32), np.zeros(len(self.needs.source), np.int32)

    def axon_cores(self, anywhere: bool) -> Array:
        """The core of each need's axon; -1 for the bus. A splitter prefers that of its source or of a target.

        Its next choice is any core of its chip with room if `anywhere`, and else one that holds only splitters.
        """
        needs, limits = self.needs, self.limits
        used = np.array([len(core.source) for core in self.cores], np.int64)
        core = np.full(len(needs.source), -1, np.int32)
        core[self.crossbar_needs] = owners(offsets(used))
        splitters = np.arange(self.crossbar_needs.stop, len(core))
        splitters = splitters[np.argsort(self.home[needs.source[splitters]], kind="stable")]
        relayed = np.flatnonzero(needs.parent != DIRECT)
        target_core = np.full(len(core), -1)
        target_core[needs.parent[relayed]] = core[relayed]
        free_slots = limits.neurons - self.by_core(needs.slots(len(self.home)))
        free = list(map(Room, free_slots.tolist(), (limits.axons - used).tolist()))
        relays = np.bincount(needs.parent[relayed], minlength=len(core))
        chip_of_core, chip_of_need = self.chips()
        for chip in np.unique(chip_of_need[splitters]):
            mine = splitters[chip_of_need[splitters] == chip]
            near = np.column_stack([self.home[needs.source[mine]], target_core[mine]])
            core[mine] = first_fit(
                relays=relays[mine],
                preferred=np.where(look_up(chip_of_core, near) == chip, near, -1),
                free=free,
                empty=Room(limits.neurons, limits.axons),
                others=np.flatnonzero(chip_of_core == chip).tolist() if anywhere else [],
            )
        return core

    def thinned(self, crowded: Array, packer: Packer, room: float) -> CorePlan:
        """Move neurons out of the `crowded` cores."""
        slots, limit = self.least_slots * (self.home >= 0), self.limits.neurons
        if slots.max() > limit:
            population, _ = self.network.locate(int(slots.argmax()))
            raise FitError.over_limit(population.name, "copies of a neuron in its core", slots.max(), limit, NO_TIME)
        cores, loose = list(self.cores), []
        for number in crowded:
            kept = first_within(cores[number].neurons, slots, room)
            loose.append(cores[number].neurons[len(kept) :])
            cores[number], *more = packer.fit([kept])
            cores += more
        return replace(self, cores=cores + packer.refill(loose, slots, room))
