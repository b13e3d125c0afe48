"""What the transfers and firings of shared cores take. The scheduler and the replay both use these."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.mapping import Hardware
from nmc.ir.network import Network
from nmc.ir.routing import Routing
from nmc.ir.settings import SharingSettings
from nmc.sim.mesh.records import PACKET
from nmc.sim.mesh.transit import Transit, Waves, Wiring

WORD_BITS = 32
"""A packet's energy is that of a word, and a signal that is no single spike takes one."""
STREAM = 256
"""Packets after which a stream across the mesh has settled to its pace."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """In bits."""

    neurons: Array
    """Of each block."""
    value_bits: Array
    """Of each block's signal: 1 for single spikes."""
    synapses: Array
    """Of each cluster."""
    dram: SharingSettings

    @classmethod
    def of(cls, network: Network, block: Array, clusters: int, binary: Array, dram: SharingSettings) -> Sizes:
        """`binary` says for each block whether it sends single spikes."""
        synapses = np.bincount(block, network.fan_in())[:clusters]
        return cls(np.bincount(block), np.where(binary, 1, WORD_BITS), synapses, dram)

    @cached_property
    def state(self) -> Array:
        return np.asarray(self.neurons[: len(self.synapses)] * self.dram.neuron_bits)

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self.synapses * self.dram.synapse_bits)

    def spikes(self, block: Array, steps: Array, events: Array) -> Array:
        """A list of addresses or a bitmap, whichever is smaller. So no input can take more than the bitmap."""
        cells, value_bits = self.neurons[block] * np.maximum(steps, 0), self.value_bits[block]
        address_bits = np.ceil(np.log2(np.maximum(cells, 2)))
        return np.asarray(np.minimum(cells * value_bits, events * (address_bits + value_bits * (value_bits > 1))))


@dataclass(frozen=True, eq=False)
class Timing:
    """In cycles. The memory sits at the port, and one transfer at a time crosses the mesh, so none meets another."""

    hardware: Hardware
    dram: SharingSettings
    latency: Array
    """From the port to each core."""
    cycles_per_bit: Array

    @classmethod
    def measured(cls, routing: Routing, hardware: Hardware, dram: SharingSettings) -> Timing:
        """Streams to each core run through the routers. A link is taken to be as wide as the memory's channel."""
        wiring, noc, topology = Wiring(routing, hardware.noc), hardware.noc, routing.topology
        latency, interval = np.zeros(topology.cores), np.zeros(topology.cores)
        for core in np.flatnonzero(topology.live):
            single, short, long = (_stream(wiring, int(core), packets) for packets in (1, STREAM, 2 * STREAM))
            latency[core], interval[core] = single, (long - short) / STREAM
        slowdown = np.maximum(interval / noc.link_interval, 1.0)
        return cls(hardware, dram, latency, slowdown / (dram.bits_per_ns * noc.cycle_ns))

    def transfer(self, bits: Array, core: Array) -> Array:
        return np.asarray(np.where(bits > 0, self.latency[core] + np.ceil(bits * self.cycles_per_bit[core]), 0.0))

    def swap_in(self, sizes: Sizes, cluster: Array, core: Array) -> Array:
        writing = np.ceil(sizes.synapses[cluster] * (self.dram.write_synapse_ns or 0) / self.hardware.noc.cycle_ns)
        return np.maximum(self.transfer(sizes.weights[cluster] + sizes.state[cluster], core), writing)

    def firing(self, updates: Array, fired: Array, fetched: Array, events: Array) -> Array:
        cost = self.hardware.cost
        own = updates * cost.neuron_ns + fired * (cost.spike_ns + cost.send_ns)
        nanoseconds = own + fetched * cost.receive_ns + events * cost.synapse_ns
        return np.asarray(np.ceil(np.round(nanoseconds / self.hardware.noc.cycle_ns, 6)))


def _stream(wiring: Wiring, core: int, packets: int) -> int:
    stream = np.zeros(packets, PACKET)
    stream["source"], stream["route"] = wiring.host_port(wiring.topology.port_router), wiring.address(np.array(core))
    return int(Transit(wiring, np.zeros(1)).run(Waves.one(stream, packets))[0])


def transfer_energy(
    loaded: Array, stored: Array, synapses_written: float, word_pj: Array, dram: SharingSettings
) -> dict[str, float]:
    """From the bits that each core loads and stores, and the price of a packet from the port to it."""
    writing = {} if dram.write_synapse_pj is None else {"rewrite_energy_pj": synapses_written * dram.write_synapse_pj}
    return writing | {
        "dram_bits": float(loaded.sum() + stored.sum()),
        "dram_energy_pj": float(loaded.sum() * dram.pj_per_bit + stored.sum() * dram.price_of_writing),
        "noc_energy_pj": float((loaded + stored) @ word_pj / WORD_BITS),
        "packets": float(np.ceil((loaded.sum() + stored.sum()) / WORD_BITS)),
    }


def fit_together(share: Array, first: int, second: int) -> bool:
    """Whether a core holds two clusters at once. `share` has each cluster's share of each of a core's limits."""
    return bool((share[first] + share[second] <= 1).all())
