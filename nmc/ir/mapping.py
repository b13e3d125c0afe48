"""A mapping problem, and its answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from nmc.ir.arrays import Array, look_up, owners, ranks
from nmc.ir.fabric import Fabric
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.settings import CostSettings, NocSettings
from nmc.ir.spikes import Activity

Objective = Literal["balanced", "energy", "noc-energy", "latency", "cores"]
Effort = Literal["fast", "normal", "best"]
Region = tuple[int, int, int, int]
"""x0, y0, x1, y1 in routers, ends included."""


class Hardware(Protocol):
    """What passes know of a target."""

    @property
    def cost(self) -> CostSettings: ...

    @property
    def noc(self) -> NocSettings: ...

    @property
    def more_cores(self) -> str:
        """The remedy to name when the machine is too small."""
        ...

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Fabric:
        """The smallest machine with this many live cores that includes router `corner`.

        Where the size is set this is that machine, however few its cores.
        """
        ...


@dataclass(frozen=True)
class AlteredHardware:
    """The same machine, as a search is to see it."""

    machine: Hardware
    cost: CostSettings
    noc: NocSettings

    @property
    def more_cores(self) -> str:
        return self.machine.more_cores

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Fabric:
        return self.machine.topology(cores, corner)


@dataclass(frozen=True, eq=False, kw_only=True)
class Goals:
    """What the user asks of a mapping."""

    objective: Objective = "balanced"
    effort: Effort = "normal"
    seed: int = 0
    pins: dict[str, Region] = field(default_factory=dict)
    """Populations that must lie in a region."""
    bounds: dict[str, float] = field(default_factory=dict)
    """The most that each of these metrics may be."""
    front: bool = False
    """Whether the other good trades of energy, time and cores are wanted too."""


@dataclass(frozen=True, eq=False)
class Problem(Goals):
    network: Network
    activity: Activity
    demands: Demands
    hardware: Hardware


@dataclass(frozen=True, eq=False)
class Trees:
    """Multicast routes. Tree t owns nodes start[t] .. start[t + 1]; the first is at the source's router."""

    of_neuron: Array
    """The tree that each neuron's spikes follow, or -1 if it sends none."""
    start: Array
    router: Array
    links: Array
    """Of `link_mask_type`: bit d sends a copy in direction d."""
    cores: Array
    """uint32: bit c delivers a copy to core c of the router."""

    def branches(self, fabric: Fabric) -> tuple[Array, Array, Array]:
        """For each link that carries a copy: its node, its direction, and the node at its far end or -1.

        A route that climbs a tree and descends again has two nodes at one router. A link leads to the next one listed.
        """
        node, direction = np.nonzero(self.links[:, None] >> np.arange(fabric.degree, dtype=self.links.dtype) & 1)
        far = fabric.neighbours[self.router[node], direction]
        first_place = owners(self.start).astype(np.int64) * fabric.routers
        place, sought, nodes = first_place + self.router, first_place[node] + far, len(self.router)
        order = np.argsort(place, kind="stable")
        after = np.searchsorted(place[order] * nodes + order, sought * nodes + node)
        order, place = np.append(order, -1), np.append(place, -1)
        child = np.where(place[order[after]] == sought, order[after], order[after - 1])
        return node, direction, np.where((far >= 0) & (place[child] == sought), child, -1)


def link_mask_type(fabric: Fabric) -> type[np.uint8 | np.uint32]:
    return np.uint8 if fabric.degree <= 8 else np.uint32


@dataclass(frozen=True, eq=False)
class Mapping:
    """The core of each neuron. Arrays have one entry for each neuron, in the order of the network."""

    topology: Fabric
    core: Array
    """int32: the topology's number of each neuron's core; -1 off the chip."""
    trees: Trees | None = None
    """The routes of a multicast target. Other targets route by the topology alone."""

    def position(self) -> tuple[Array, Array, Array]:
        """Each neuron's x, y and core on that router; all -1 off the chip."""
        place = self.topology.physical.position(self.topology.physical_core(self.core))
        x, y, index = (np.where(self.core < 0, -1, part).astype(np.int32) for part in place)
        return x, y, index

    def phase(self) -> Array:
        """Each neuron's turn on its core, which is 0 unless cores are shared in time; -1 off the chip."""
        phase = self.core % self.topology.cores_per_router // self.topology.physical.cores_per_router
        return np.where(self.core < 0, -1, phase).astype(np.int32)

    def used_cores(self) -> Array:
        return np.flatnonzero(np.bincount(self.core[self.core >= 0]))

    def used_chips(self) -> Array:
        return np.unique(self.topology.chip_of_core[self.used_cores()])

    def clusters(self) -> Array:
        """Each neuron's cluster: one for each core in use, in the order of the cores; -1 off the chip."""
        rank = np.zeros(self.topology.cores, np.int32)
        used = self.used_cores()
        rank[used] = np.arange(len(used))
        return look_up(rank, self.core)

    def slots(self) -> Array:
        """Each neuron's rank among those of its core, in network order; -1 off the chip."""
        return np.where(self.core < 0, np.int32(-1), ranks(self.core))
