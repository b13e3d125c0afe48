"""A machine's routers, links and cores, wired up for the kernels."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, plain
from nmc.ir.fabric import Fabric
from nmc.ir.routing import Routing
from nmc.ir.settings import NocSettings
from nmc.sim.mesh import records
from nmc.sim.mesh.calendar import NEVER, Calendar
from nmc.sim.mesh.channels import Switches
from nmc.sim.mesh.waves import run_waves

MAX_SLOTS = 1 << 27
MAX_WORK = (1 << 31) - 1


class MeshError(Exception):
    """A stall or a broken route: the run cannot go on."""


class Waves(NamedTuple):
    """Sets of packets, each of which the cores start on together."""

    packets: Array
    deliveries: int
    """How many they make if none is dropped."""
    first: Array
    """Wave w is packets[first[w] : first[w + 1]]."""
    work: Array
    """The cycles that each wave's busiest core needs to update its neurons and send, and under a barrier to receive."""
    busiest: Array
    """The port of that core."""

    @classmethod
    def one(cls, packets: Array, deliveries: int, work: int = 0) -> Waves:
        return cls(packets, deliveries, np.array([0, len(packets)]), np.array([work]), np.zeros(1, np.int64))


def check_work(cycles: Array) -> None:
    if cycles.max(initial=0) > MAX_WORK:
        raise InputError(f"a core works for over {MAX_WORK:,} cycles in one step; raise noc.cycle_ns")


@dataclass(frozen=True, eq=False)
class Wiring:
    """What stays the same from run to run."""

    routing: Routing
    noc: NocSettings
    nodes: Array = field(default_factory=lambda: np.zeros(0, records.NODE))

    def __post_init__(self) -> None:
        slots = self.size * self.channels * max(self.noc.buffer_flits, self.core_queue, 8)
        if slots > MAX_SLOTS:
            raise InputError(
                f"the mesh has {slots:,} buffer slots, but nmc simulates at most {MAX_SLOTS:,}; "
                "use a smaller mesh or shallower buffers"
            )

    @property
    def topology(self) -> Fabric:
        return self.routing.topology

    @property
    def links(self) -> int:
        return self.topology.degree

    @property
    def ports(self) -> int:
        return self.links + self.topology.cores_per_router + 1

    @property
    def size(self) -> int:
        """The ports of all routers."""
        return self.topology.routers * self.ports

    @cached_property
    def channels(self) -> int:
        """The virtual channels of each input. Multicast trees need no classes of them."""
        return (self.noc.virtual_channels or 1) if len(self.nodes) else self.routing.channels(self.noc)

    @property
    def classes(self) -> int:
        """Those among which the channels are divided."""
        return 1 if len(self.nodes) or self.channels < self.routing.classes else self.routing.classes

    @cached_property
    def has_switches(self) -> bool:
        """Whether inputs take part in arbitration, which the plainest and quickest routers can do without."""
        return self.channels > 1 or bool(self.topology.lanes.any())

    @property
    def core_queue(self) -> int:
        return self.noc.core_queue or self.noc.buffer_flits

    def cycles(self, nanoseconds: Any) -> Array:
        """A core's work in whole cycles."""
        cycles = np.rint(np.asarray(nanoseconds) / self.noc.cycle_ns)
        check_work(cycles)
        return np.asarray(cycles, np.int32)

    def core_port(self, core: Any) -> Array:
        router, index = np.divmod(core, self.topology.cores_per_router)
        return np.asarray(router * self.ports + self.links + index, np.int32)

    def host_port(self, router: Any) -> Array:
        return np.asarray(router * self.ports + self.ports - 1, np.int32)

    def address(self, core: Array) -> Array:
        x, y, index = self.topology.position(core)
        return np.asarray((y << records.SIDE_BITS | x) << records.CORE_BITS | index, np.int32)

    def describe(self, port: int) -> str:
        router, side = divmod(int(port), self.ports)
        if side < self.links:
            return self.topology.name_link(router, side)
        if side == self.ports - 1:
            return f"the host's port at {self.topology.name_router(router)}"
        return self.topology.name_core(router * self.topology.cores_per_router + side - self.links)

    @cached_property
    def idle_ports(self) -> tuple[Array, Array]:
        """The INPUT and OUTPUT records before any packet."""
        topology, noc, links = self.topology, self.noc, self.links
        shape = (topology.routers, self.ports)
        inputs, outputs = np.zeros(shape, records.INPUT), np.zeros(shape, records.OUTPUT)
        port, router = np.arange(inputs.size).reshape(shape), np.arange(topology.routers)[:, None]
        inputs["first_port"] = outputs["first_port"] = port[:, :1]
        inputs["router"], inputs["address"] = router, self.address(router * topology.cores_per_router)
        inputs["feeder"], inputs["credit_delay"] = _event(port, records.SEND), 1
        inputs["side"] = np.arange(self.ports)
        outputs["far"], outputs["delay"], outputs["interval"] = -1, noc.router_cycles, 1

        far = topology.neighbours * self.ports + topology.far_direction
        wire = topology.link_values(noc.link_cycles, noc.link_y_cycles, noc.chip_link_cycles)
        if wire.max() + noc.router_cycles >= MAX_WORK:
            raise InputError(f"a link takes over {MAX_WORK:,} cycles; raise noc.cycle_ns")
        between_chips = noc.chip_link_interval or noc.link_interval
        outputs["far"][:, :links], inputs["feeder"][:, :links] = far, _event(np.maximum(far, 0), records.RETRY)
        outputs["delay"][:, :links], inputs["credit_delay"][:, :links] = noc.router_cycles + wire, wire + 1
        outputs["interval"][:, :links] = np.where(topology.leaves_chip, between_chips, noc.link_interval)
        buffers = np.tile(inputs.ravel(), self.channels)
        buffers["channel"] = np.arange(len(buffers)) // self.size
        if self.has_switches:
            buffers["feeder"] = _event(np.arange(len(buffers)), records.CREDIT)
        return buffers, outputs.ravel()

    def idle_switches(self) -> Switches:
        fabric, rank = self.topology, self.routing.rank
        ports, switches = (
            np.zeros((fabric.routers, self.ports), records.SWITCH_PORT),
            np.zeros(fabric.routers, records.SWITCH),
        )
        ports["on_medium"] = fabric.lanes[:, None] > 0
        if len(rank):
            ports["climbs"][:, : self.links] = rank[fabric.neighbours] < rank[:, None]
        switches["first_port"], switches["lanes"] = np.arange(fabric.routers) * self.ports, fabric.lanes
        switches["interval"] = self.idle_ports[1]["interval"][:: self.ports]
        class_of = np.arange(self.channels) * self.classes // self.channels
        of_class = np.bincount(class_of, 1 << np.arange(self.channels)).astype(np.int64)
        return Switches(ports.ravel(), switches, np.zeros(fabric.routers, np.uint32), of_class, class_of)


def _event(port: Array, kind: int) -> Array:
    return (port << records.KIND_BITS) + kind


class Transit:
    """One run of the routers, from empty."""

    def __init__(self, wiring: Wiring, service: Array, traced_hops: int = 0) -> None:
        """`service` is the time that a packet of each flow takes in its core."""
        self.wiring, self.now, self.tracing = wiring, 0, traced_hops > 0
        self._sent = self.expected = 0
        inputs, outputs = (table.copy() for table in wiring.idle_ports)
        ports = len(outputs)
        self.awaited = np.zeros(ports, np.int64)
        """By port: the cycles that a core worked in the waves in which it was the busiest."""
        status = np.zeros(1, records.STATUS)
        status["links"], status["drop_cycles"] = wiring.links, wiring.noc.drop_cycles or 0
        status["channels"] = wiring.channels
        if wiring.classes > 1:
            detours = wiring.routing.detour_links
            status["classed_links"] = sum(1 << direction for direction in detours or range(wiring.links))
            status["has_detours"] = bool(detours)
        self._calendar = Calendar.empty(len(inputs) << records.KIND_BITS)
        self._switches = wiring.idle_switches() if wiring.has_switches else None
        self._tables = records.Tables(
            status,
            inputs,
            outputs,
            cores=np.zeros(ports, records.CORE),
            slots=np.zeros((len(inputs), wiring.noc.buffer_flits), records.SLOT),
            core_queues=np.zeros((ports, wiring.core_queue), np.int64),
            arbiters=np.zeros(ports, np.uint32),
            grid=wiring.routing.grid,
            direction_table=wiring.routing.direction_table,
            nodes=wiring.nodes,
            service=plain(service, np.int32),
            packets=np.zeros(0, records.PACKET),
            deliveries=np.zeros(0, records.DELIVERY),
            hops=np.zeros(traced_hops, records.HOP),
        )

    def run(self, waves: Waves, opens: Any = 0, closes: Any = NEVER) -> Array:
        """Run waves one after another, and return when each ended. It takes their packets over.

        A wave starts when the last has ended, and no sooner than `opens`. It ends when the mesh is empty, or at
        `closes` with its packets still under way.
        """
        first, ends = waves.first + self._sent, np.zeros(len(waves.work), np.int64)
        opens, closes = np.full_like(ends, opens), np.full_like(ends, closes)
        opens[0] = max(opens[0], self.now)
        self._add(waves.packets, waves.deliveries)
        np.add.at(self.awaited, waves.busiest, waves.work)
        ended = run_waves(self._tables, self._switches, self._calendar, first, waves.work, opens, closes, ends)
        if ended < len(ends):
            raise MeshError(
                f"the mesh stalled: packets wait for one another in a ring through {self._stalled_link()}; "
                "set noc.drop_cycles, or deepen noc.buffer_flits"
            )
        self.now = int(ends[-1])
        return ends

    def forget(self) -> None:
        """Empty the log of deliveries, and make room by renumbering the packets from the oldest that is under way."""
        tables = self._tables
        tables.status["deliveries"], self.expected = 0, self.expected - len(self.deliveries)
        sending, holding = tables.cores["waiting"] > 0, np.flatnonzero(tables.inputs["count"])
        depth, buffers = tables.slots.shape[1], tables.inputs[holding, None]
        held = tables.slots["packet"][holding][(np.arange(depth) - buffers["head"]) % depth < buffers["count"]]
        oldest = int(np.append(held, tables.cores["head"][sending]).min(initial=self._sent))
        if 2 * oldest > self._sent:
            self._sent -= oldest
            tables.packets[: self._sent] = tables.packets[oldest : oldest + self._sent]
            self.packets["following"] -= oldest
            tables.slots["packet"][holding] -= oldest
            tables.cores["head"][sending] -= oldest
            tables.cores["tail"][sending] -= oldest

    @property
    def packets(self) -> Array:
        return self._tables.packets[: self._sent]

    @property
    def deliveries(self) -> Array:
        return self._tables.deliveries[: self._tables.status["deliveries"][0]]

    @property
    def hops(self) -> Array:
        return self._tables.hops[: self._tables.status["hops"][0]]

    @property
    def outputs(self) -> Array:
        return self._tables.outputs

    @property
    def service(self) -> Array:
        return self._tables.service

    @property
    def cores(self) -> Array:
        return self._tables.cores

    def _add(self, packets: Array, deliveries: int) -> None:
        tables, sent = self._tables, self._sent
        self._sent, self.expected = sent + len(packets), self.expected + deliveries
        if sent:
            all_packets = with_room(tables.packets, self._sent)
            all_packets[sent : self._sent] = packets
        else:
            all_packets = packets
        self._tables = tables._replace(packets=all_packets, deliveries=with_room(tables.deliveries, self.expected))

    def _stalled_link(self) -> str:
        """Follow the packets that wait, each for the next, until they come round."""
        inputs, seen = self._tables.inputs, set()
        port = int(inputs["count"].argmax()) % self.wiring.size
        while True:
            output = (
                int(inputs["first_port"][port]) + int(inputs["wanted"][port :: self.wiring.size].max()).bit_length() - 1
            )
            if output in seen:
                return self.wiring.describe(output)
            seen.add(output)
            port = self.outputs["far"][output]


def with_room(table: Array, size: int) -> Array:
    if size <= len(table):
        return table
    grown = np.empty(max(size, 2 * len(table)), table.dtype)
    grown[: len(table)] = table
    return grown
