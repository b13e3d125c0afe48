"""All that the search sees of a machine: prices, neighbours, chips and a drawing. Only this module reads a grid."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.ir.fabric import Fabric
from nmc.ir.settings import CostSettings
from nmc.ir.topology import Topology
from nmc.jit import subkernel
from nmc.passes.hashing import number
from nmc.passes.nearness import outwards
from nmc.passes.place.hilbert import curve_index
from nmc.passes.prices import Prices, prices
from nmc.passes.route.unicast import routing
from nmc.passes.traffic import ANYWHERE

NEAR = 16
"""The sites that a vertex can wander to from each site."""
NEAR_RANKS = (0, 1, 2, 3, 0, 1, 2, 4, 0, 1, 2, 5, 6, 8, 11, 15)
"""Which those are on a fabric that is no grid, counted from the cheapest."""
AMPLE_ROOM = 0.2
"""A core with this share free draws vertices from a full one as much as an empty core does."""
OFF_CENTRE = 0.2, 0.3
"""A patch grows round a point this far from its middle router, so that it gains one side at a time."""


class Sites(NamedTuple):
    """The live cores that a search may use, the best placed first. One past the last stands for the port."""

    core: Array
    """The topology's number of each."""
    chip: Array
    """Of each. Chips are numbered in the order in which their sites come."""
    point: Array
    """(sites, 2): a drawing of the machine in which near sites are cheap to reach. It only guides first layouts."""
    near: Array
    """(sites, NEAR): sites to wander to, most of them on this router or the next."""
    allowed: Array
    """(zones, sites): whether a vertex of that zone may lie there."""
    table: Array
    row: Array
    column: Array
    local: float
    """As in `Prices`, whose table is small on a grid and has every pair otherwise."""
    multicast: bool = False
    copy_price: float = 0.0
    """If a net is one tree, the table has the links of each path, and each destination but the source costs this."""

    @classmethod
    def of(cls, topology: Fabric, priced: Prices, core: Array, regions: Array) -> Sites:
        """`regions` has the box of each zone."""
        x, y, _ = topology.position(core)
        with_port = np.append(core, topology.cores)
        return cls(
            core=plain(core, np.int32),
            chip=number(topology.chip_of_core[core])[0],
            point=plain(np.column_stack([x, y]), np.int32),
            near=plain(_near(topology, core) if topology.is_grid else _cheapest(priced, core), np.uint32),
            allowed=_inside(regions, x, y),
            table=plain(priced.table, np.float64),
            row=plain(priced.row[with_port], np.uint32),
            column=plain(priced.column[with_port], np.uint32),
            local=float(priced.local),
        )

    @property
    def size(self) -> int:
        return len(self.core)

    def prices(self, topology: Fabric) -> Prices:
        """The same prices by the topology's numbers, for these cores only."""
        row, column = np.zeros((2, topology.cores + 1), np.int32)
        with_port = np.append(self.core, topology.cores)
        row[with_port] = self.row
        column[with_port] = self.column
        return Prices(self.table, row, column, self.local)

    def numbers(self, core: Array) -> Array:
        """The site of each of these cores of the topology."""
        order = np.argsort(self.core)
        return np.asarray(order[np.searchsorted(self.core[order], core)])

    def along_curve(self) -> Array:
        """The sites in an order of which each stretch is a compact patch."""
        return np.argsort(curve_index(*self.point.T.astype(np.int64)), kind="stable")

    def with_jumps(self, full: Array, fullness: Array) -> Sites:
        """Let vertices on the `full` sites also wander to the nearest sites that have room."""
        near = self.near.copy()
        room = np.clip(1 - fullness, 1e-9, AMPLE_ROOM)
        for site in full:
            distance = abs(self.point - self.point[site]).sum(axis=1) + 1
            near[site, NEAR // 2 :] = np.resize(np.argsort(distance / room), NEAR // 2)
        return self._replace(near=near)

    def with_tolls(self, topology: Fabric, toll: Array) -> Sites:
        """Each (router, direction) costs as much more as `toll` packets between neighbours."""
        router = np.append(self.core // topology.cores_per_router, topology.port_router)
        table = self.table[self.row[:, None] + self.column]
        short_packet = table[np.arange(self.size), self.near[:, 0]].mean()
        table[:, :-1] += short_packet * routing(topology).path_sums(router[:, None], router[:-1], toll)
        column = np.arange(len(router), dtype=np.uint32)
        return self._replace(table=table.ravel(), row=column * np.uint32(len(column)), column=column)


@subkernel
def packet_price(sites: Sites, source: int, target: int) -> float:
    price = sites.table[sites.row[source] + sites.column[target]]
    return sites.local if source == target else price


def patch(topology: Fabric, count: int, regions: Array, at_port: bool) -> Array:
    """The `count` live cores that lie round the port or the middle, then as many in each pinned region.

    They fill one chip after another. Both the chips and the cores of each grow outwards as a square.
    """
    across, up = topology.chip or (topology.width, topology.height)
    chips_across, chips_up = topology.chips
    middle = (chips_across - 1) // 2 * across + (across - 1) // 2, (chips_up - 1) // 2 * up + (up - 1) // 2
    centre_x, centre_y = topology.port if at_port else np.minimum(middle, (topology.width - 1, topology.height - 1))
    live = np.flatnonzero(topology.live)
    x, y, _ = topology.position(live)
    by_chip = _outwards(x // across - centre_x // across, y // up - centre_y // up)
    order = np.lexsort((*_outwards(x - centre_x, y - centre_y), topology.chip_of_core[live], *by_chip))
    if not topology.is_grid:
        order = np.argsort(outwards(topology, at_port)[live], kind="stable")
    chosen = np.arange(len(live)) < count
    for inside in _inside(pinned(regions), x[order], y[order]):
        chosen[np.flatnonzero(inside)[:count]] = True
    return np.asarray(live[order][chosen])


def _outwards(dx: Array, dy: Array) -> tuple[Array, Array]:
    """Keys that sort offsets by the square ring that they lie on, and within it by their distance."""
    dx = dx - OFF_CENTRE[0]
    dy = dy - OFF_CENTRE[1]
    return np.hypot(dx, dy), np.maximum(abs(dx), abs(dy))


def chip_sites(topology: Fabric, cost: CostSettings, sites: Sites, chips: int) -> tuple[Fabric, CostSettings, Sites]:
    """A machine with one core for each chip, its costs, and a site for each of the first chips of `sites`."""
    across, up = topology.chip or (topology.width, topology.height)
    port = topology.port[0] // across, topology.port[1] // up
    machine = Topology(*topology.chips, port=port)
    if isinstance(topology, Topology):
        machine = replace(machine, triangular=topology.triangular, wrap=topology.wrap)
    crossing = CostSettings(link_pj=cost.chip_link_pj + (cost.switch_pj + cost.link_pj) * (across + up) / 2)
    first_site = np.unique(sites.chip, return_index=True)[1][:chips]
    chip = topology.chip_of_core[sites.core[first_site]]
    if topology.is_grid:
        return machine, crossing, Sites.of(machine, prices(machine, crossing), chip, np.array([ANYWHERE]))
    site_of_chip = np.zeros(machine.cores + 1, int)
    site_of_chip[chip], site_of_chip[-1] = first_site, sites.size
    row, column = (numbers[site_of_chip].astype(np.int32) for numbers in (sites.row, sites.column))
    return machine, crossing, Sites.of(machine, Prices(sites.table, row, column, 0.0), chip, np.array([ANYWHERE]))


def tour(topology: Fabric, core: Array) -> Array:
    """When each core's router is visited on a walk through the machine that keeps near routers together."""
    x, y, _ = topology.position(core)
    return curve_index(x, y)


def pinned(regions: Array) -> Array:
    """The regions that leave out a part of the machine."""
    return np.asarray(regions[(regions != ANYWHERE).any(axis=1)])


def _inside(regions: Array, x: Array, y: Array) -> Array:
    x0, y0, x1, y1 = regions.T[:, :, None]
    return np.asarray((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1))


def _near(topology: Fabric, core: Array) -> Array:
    """Random sites on each router's neighbours, and on itself if it has several cores. The last two lie a step on."""
    rng = np.random.default_rng(0)
    each = topology.cores_per_router
    router = core // each
    routers = topology.neighbours[router] if each == 1 else np.column_stack([topology.neighbours[router], router])
    in_turn = routers[:, np.arange(NEAR) % routers.shape[1]]
    # A missing neighbour is router -1, whose cores are the padding at the end.
    site_of_core = np.full(topology.cores + each, -1)
    site_of_core[core] = np.arange(len(core))
    near = site_of_core[in_turn * each + rng.integers(each, size=in_turn.shape)]
    near[:, -2:] = np.column_stack([near[near[:, 0], 2], near[near[:, 1], 3]])
    return np.asarray(np.where(near < 0, rng.integers(len(core), size=near.shape), near))


def _cheapest(priced: Prices, core: Array) -> Array:
    """Other sites, the cheapest to reach most often. Among those of one price, each site draws its own."""
    rng = np.random.default_rng(0)
    rank = np.minimum(NEAR_RANKS, max(len(core) - 2, 0))
    near = np.zeros((len(core), NEAR), int)
    for site, source in enumerate(core):
        others = rng.permutation(np.delete(np.arange(len(core)), site) if len(core) > 1 else 1)
        near[site] = others[np.argsort(priced.between(source, core[others]), kind="stable")[rank]]
    return near
