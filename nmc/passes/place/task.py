"""What a placer is given: clusters, the packets between them, and the cores that they may take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmc.errors import CheckError, FitError, InputError, MachineTooSmall
from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Effort, Hardware, Objective, Problem
from nmc.ir.traffic import Traffic
from nmc.passes.csr import Csr, product
from nmc.passes.nearness import outwards
from nmc.passes.prices import Prices, prices
from nmc.passes.traffic import ANYWHERE, cluster_regions, pins_of


@dataclass(frozen=True, eq=False)
class Placement:
    """Cluster number `clusters`, one past the last, stands for the inputs that enter at the port."""

    flows: Csr
    """The packets from each cluster to each other one: square, with a row and a column for the port."""
    region: Array
    """int32 (clusters, 4): x0, y0, x1, y1 of the routers that a cluster may lie on, ends included."""
    topology: Fabric
    prices: Prices
    objective: Objective = "noc-energy"
    effort: Effort = "normal"
    seed: int = 0

    @property
    def clusters(self) -> int:
        return len(self.region)

    @cached_property
    def partners(self) -> Csr:
        """The packets between two clusters, both ways together."""
        source, target, packets = self.flows.row_of_entries(), self.flows.column, self.flows.value
        both = np.append(source, target), np.append(target, source), np.tile(packets, 2)
        return Csr.from_entries((self.clusters + 1, self.clusters + 1), *both).summed()

    @cached_property
    def pinned(self) -> Array:
        """Whether each cluster's region leaves out part of the mesh."""
        far = (self.topology.width - 1, self.topology.height - 1)
        return np.asarray((self.region[:, :2] > 0).any(axis=1) | (self.region[:, 2:] < far).any(axis=1))

    def energy(self, core: Array) -> float:
        """The pJ of all packets between clusters on these cores."""
        core = np.append(core, self.topology.cores)
        price = self.prices.between(core[self.flows.row_of_entries()], core[self.flows.column])
        return float((price * self.flows.value).sum())

    def routers(self, core: Array) -> tuple[Array, Array]:
        """The router at which each flow starts, and that at which it ends."""
        router = np.append(core // self.topology.cores_per_router, self.topology.port_router)
        return router[self.flows.row_of_entries()], router[self.flows.column]

    def checked(self, core: Array) -> Array:
        """A placer's answer, if it is legal."""
        core = np.asarray(core)
        on_mesh = core.shape == (self.clusters,) and np.isin(core, np.arange(self.topology.cores)).all()
        if (
            not on_mesh
            or len(np.unique(core)) < len(core)
            or not self.allows(np.arange(len(core)), core.astype(int)).all()
        ):
            raise CheckError("the placer must give each cluster a live core of its own, inside its region")
        return core.astype(np.int32)

    def allows(self, cluster: Array, core: Array) -> Array:
        """Whether each core is live and lies in its cluster's region. The arguments broadcast."""
        (x, y, _), (x0, y0, x1, y1) = self.topology.position(core), np.moveaxis(self.region[cluster], -1, 0)
        return np.asarray(self.topology.live[core] & (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1))

    def sites(self, spare: float = 0.0) -> Array:
        """Live cores for all clusters and `spare` as many again, in a compact patch, with every pinned region."""
        mesh = self.topology
        live = np.flatnonzero(mesh.live)
        x, y, _ = mesh.position(live)
        centre = (mesh.width - 1) // 2, (mesh.height - 1) // 2
        if self.partners.lengths()[-1]:
            centre = mesh.port
        elif self.pinned.any():
            corners = np.minimum(self.region[self.pinned].reshape(-1, 2), (mesh.width - 1, mesh.height - 1))
            centre = tuple(corners.mean(axis=0).astype(int))
        dx, dy = x - centre[0] - 0.25, y - centre[1] - 0.25
        chosen = np.zeros(len(live), bool)
        for x0, y0, x1, y1 in np.unique(self.region[self.pinned], axis=0):
            inside = np.flatnonzero((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1))
            chosen[inside[np.argsort(np.hypot(dx, dy)[inside], kind="stable")[: 2 * self.clusters]]] = True
        order = np.lexsort((np.hypot(dx, dy), np.maximum(abs(dx), abs(dy))))
        if not mesh.is_grid:
            order = np.argsort(outwards(mesh, bool(self.partners.lengths()[-1]))[live], kind="stable")
        chosen[order[: int(self.clusters * (1 + spare))]] = True
        return np.asarray(live[chosen])

    def settle(self, wanted: Array) -> Array:
        """Legal cores near the wanted ones. Pinned clusters choose first, then those that have their wish."""
        wanted, everyone = np.asarray(wanted), np.arange(self.clusters)
        core, free = np.full(self.clusters, -1, np.int32), self.topology.live.copy()
        if self.pinned.any():
            core[self.pinned] = self._match_pinned(wanted[self.pinned])
            free[core[self.pinned]] = False
        hopeful = everyone[(core < 0) & free[wanted]]
        granted = hopeful[np.unique(wanted[hopeful], return_index=True)[1]]
        core[granted], free[wanted[granted]] = wanted[granted], False
        empty = np.flatnonzero(free)
        for cluster in everyone[core < 0]:
            nearest = int(self._distance(wanted[cluster], empty).argmin())
            core[cluster], empty = empty[nearest], np.delete(empty, nearest)
        return core

    def _distance(self, core: Array, other: Array) -> Array:
        (x, y, _), (other_x, other_y, _) = self.topology.position(core), self.topology.position(other)
        return np.asarray(abs(x - other_x) + abs(y - other_y) + (core != other))

    def _match_pinned(self, wanted: Array) -> Array:
        from scipy.optimize import linear_sum_assignment

        pinned = np.flatnonzero(self.pinned)
        if self.allows(pinned, wanted).all() and len(np.unique(wanted)) == len(wanted):
            return wanted
        sites = np.union1d(self.sites(), wanted)
        allowed = self.allows(pinned[:, None], sites)
        barred = len(pinned) * (self.topology.width + self.topology.height + 1)
        _, chosen = linear_sum_assignment(np.where(allowed, self._distance(wanted[:, None], sites), barred))
        if not (placed := allowed[np.arange(len(pinned)), chosen]).all():
            box = self.region[pinned[placed.argmin()]]
            need = ((self.region[:, :2] <= box[2:]) & (self.region[:, 2:] >= box[:2])).all(axis=1)[pinned].sum()
            raise FitError(
                f"the populations pinned to region {tuple(box.tolist())} or across it need {need:,} cores, "
                f"but it has {allowed[placed.argmin()].sum():,}; pin them to a larger region"
            )
        return np.asarray(sites[chosen])


def placement(problem: Problem, traffic: Traffic, cluster: Array) -> Placement:
    """The task of placing these clusters, which give a number from 0 for each vertex."""
    region = cluster_regions(traffic.region, cluster)
    clusters = len(region)
    pins, by_synapse = pins_of(traffic), traffic.pin_rate is not None
    if traffic.pin_rate is not None:
        pins = pins._replace(value=traffic.pin_rate)
    reached = pins.renamed(cluster, clusters + 1, by_synapse)
    sender, rate = np.append(cluster, clusters)[traffic.source], np.zeros(0) if by_synapse else traffic.rate
    flows = product(Csr.from_entries((clusters + 1, traffic.nets), sender, np.arange(traffic.nets), rate), reached)
    return placement_of_flows(flows, region, problem.hardware, problem.objective, problem.effort, problem.seed)


def placement_of_flows(
    flows: Csr,
    region: Array,
    hardware: Hardware,
    objective: Objective,
    effort: Effort,
    seed: int,
    corner: tuple[int, int] = (0, 0),
) -> Placement:
    """Choose a machine that includes router `corner`, and drop the flows that no placement can change."""
    clusters, pinned = len(region), (region != ANYWHERE).any(axis=1)
    far_x, far_y = np.vstack([region[pinned, 2:], corner]).max(axis=0).tolist()
    topology = hardware.topology(max(clusters, 1), (far_x, far_y))
    if (live := int(topology.live.sum())) < clusters:
        raise MachineTooSmall(
            f"the network needs {clusters:,} cores, but the {topology.title} has {live:,}; "
            f"{hardware.more_cores}, or try --objective cores"
        )
    if (outside := (region[:, :2] >= (topology.width, topology.height)).any(axis=1)).any():
        box = tuple(region[outside.argmax()].tolist())
        raise InputError(f"the pinned region {box} is not on the {topology.title}")
    source = flows.row_of_entries()
    moves = (source != flows.column) & (flows.value > 0)
    flows = Csr.from_entries((clusters + 1, clusters + 1), source[moves], flows.column[moves], flows.value[moves])
    return Placement(flows, region, topology, prices(topology, hardware.cost), objective, effort, seed)
