"""From spikes to packets: what each core sends, and when it would if nothing held it up.

A core updates its neurons one after another and sends each spike's packets as it goes. Where projections have no
delay, a step runs as several waves: a population is updated in the wave after those that feed it within the step.
"""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array, offsets, plain
from nmc.ir.machine import Machine
from nmc.ir.mapping import Hardware
from nmc.ir.network import Network
from nmc.ir.routing import Routing
from nmc.jit import lean_kernel
from nmc.sim.mesh.busiest import Duties, find_busiest
from nmc.sim.mesh.flows import multicast_flows, timed_synapses, tree_nodes, unicast_flows
from nmc.sim.mesh.records import LOCAL, PACKET, record
from nmc.sim.mesh.transit import Waves, Wiring, check_work

SENDER = record(
    updated="i8",  # when its core has updated it, in a wave without spikes
    shift="i4",  # its core and wave, as one number
    port="i4",
    flow="i4",
    packets="i4",
    spike_cycles="i4",
    send_cycles="i4",
)
SHIFT = record(wave="i8", extra="i8", due="i8", packet="i8")
"""How far a core has come in a wave: the time spent on spikes and packets, and its last packet."""


class Workload:
    """A machine as the mesh sees it."""

    def __init__(self, machine: Machine, hardware: Hardware, routing: Routing) -> None:
        self.machine, self.cost = machine, hardware.cost
        trees = machine.mapping.trees
        if trees is None:
            self.wiring = Wiring(routing, hardware.noc)
            self.flows = unicast_flows(machine, self.wiring, self.cost)
        else:
            self.wiring = Wiring(routing, hardware.noc, tree_nodes(trees, routing.topology))
            self.flows = multicast_flows(machine, trees, self.wiring)
        self.service = self._service()
        self.wave_of_population = population_waves(machine.network)
        self.waves_per_step = max(self.wave_of_population.values()) + 1
        self.wave_of_neuron = np.repeat(
            np.array([self.wave_of_population[p.name] for p in machine.network.populations], np.int32),
            np.diff(machine.network.start),
        )
        self.reach = np.diff(self.flows.start)
        self._plan_shifts()

    def _service(self) -> Array:
        """The cycles that a core spends on one packet of each flow."""
        synapses, local = timed_synapses(self.machine, self.flows, self.cost), self.flows.route == LOCAL
        synapse_ns = np.arange(synapses.max(initial=0) + 1) * self.cost.synapse_ns
        service = self.wiring.cycles(synapse_ns + self.cost.receive_ns)[synapses]
        service[local] = self.wiring.cycles(synapse_ns)[synapses[local]]
        return np.asarray(service)

    def _plan_shifts(self) -> None:
        flows, cost, cycles, on_chip = self.flows, self.cost, self.wiring.cycles, self.machine.mapping.core >= 0
        ports = self.wiring.size
        key = self.wave_of_neuron.astype(np.int64) * ports + flows.port
        shifts, shift, neurons = np.unique(key, return_inverse=True, return_counts=True)
        rank = np.empty(len(key), np.int64)
        rank[np.argsort(shift, kind="stable")] = np.arange(len(key)) - np.repeat(offsets(neurons)[:-1], neurons)
        senders = self._senders = np.zeros(len(key), SENDER)
        senders["updated"] = cycles((rank + 1) * on_chip * cost.neuron_ns)
        senders["shift"], senders["port"] = shift, flows.port
        senders["flow"], senders["packets"] = flows.start[:-1], flows.packets
        senders["spike_cycles"] = on_chip * cycles(cost.spike_ns)
        senders["send_cycles"] = on_chip * cycles(cost.send_ns)

        self._updates = cycles(np.bincount(shift, on_chip) * cost.neuron_ns).astype(np.int64)
        wave, port = np.divmod(shifts, ports)
        longest = np.lexsort((self._updates, wave))[np.cumsum(np.bincount(wave)) - 1]
        self._silent_work, self._silent_busiest = self._updates[longest], port[longest]
        remote = np.diff(offsets(flows.route != LOCAL)[flows.start]).clip(max=flows.packets)
        self._duties = Duties(
            first_shift=offsets(np.bincount(wave)),
            shift_port=port,
            shift_cycles=self._updates,
            neuron_port=plain(flows.port, np.int32),
            spike_cycles=senders["spike_cycles"] + remote * senders["send_cycles"],
            first_flow=plain(flows.start, np.int64),
            flow_port=self.wiring.core_port(flows.core),
            flow_cycles=self.service,
            ports=ports,
            pipelined=cost.pipelined,
        )

    def waves(self, first_wave: int, first_spike: Array, neuron: Array, copies: Array) -> Waves:
        """The packets of consecutive waves, counted from the start of the run.

        Wave w holds the spikes first_spike[w] .. first_spike[w + 1], in order of neuron, each sent `copies` times.
        """
        copies = plain(copies, np.int64)
        deliveries = int(copies @ self.reach[neuron])
        in_step = (first_wave + np.arange(len(first_spike) - 1)) % self.waves_per_step
        waves = Waves(
            np.empty(int(copies @ self.flows.packets[neuron]), PACKET),
            deliveries,
            np.zeros(len(first_spike), np.int64),
            self._silent_work[in_step],
            self._silent_busiest[in_step],
        )
        step = (first_wave + np.arange(len(in_step))) // self.waves_per_step
        spikes = plain(first_spike, np.int64), plain(neuron, np.int32), copies
        shifts = np.zeros(len(self._updates), SHIFT)
        _send_spikes(step, *spikes, self._senders, self.flows.route, self._updates, shifts, waves)
        if self.wiring.noc.tick_ns is None:
            find_busiest(self._duties, in_step, *spikes, waves.work, waves.busiest)
        check_work(waves.work)
        return waves


def population_waves(network: Network) -> dict[str, int]:
    """The wave of each step in which each population is updated."""
    wave: dict[str, int] = {}
    for population in network.order():
        feeders = [wave[p.source] for p in network.into(population.name) if p.delay_range[0] == 0]
        wave[population.name] = max(feeders, default=-1) + 1
    return wave


@lean_kernel
def _send_spikes(
    step: Array,
    first_spike: Array,
    neuron: Array,
    copies: Array,
    senders: Array,
    route: Array,
    updates: Array,
    shifts: Array,
    waves: Waves,
) -> None:
    number = 0
    for wave in range(len(step)):
        for spike in range(first_spike[wave], first_spike[wave + 1]):
            sender = senders[neuron[spike]]
            shift = shifts[sender.shift]
            if shift.wave != wave + 1:
                shift.wave, shift.extra, shift.due, shift.packet = wave + 1, 0, 0, -1
            for _ in range(copies[spike] if sender.packets else 0):
                shift.extra += sender.spike_cycles
                for flow in range(sender.flow, sender.flow + sender.packets):
                    shift.extra += sender.send_cycles if route[flow] != LOCAL else 0
                    if shift.packet >= 0:
                        waves.packets[shift.packet].after = 0
                    packet, due = waves.packets[number], sender.updated + shift.extra
                    packet.release, packet.due, packet.before = 0, due, due - shift.due
                    packet.source, packet.route, packet.flow, packet.step = sender.port, route[flow], flow, step[wave]
                    shift.due, shift.packet = due, number
                    number += 1
            if not sender.packets:
                shift.extra += copies[spike] * sender.spike_cycles
            end = updates[sender.shift] + shift.extra
            if shift.packet >= 0:
                waves.packets[shift.packet].after = end - shift.due
            if end > waves.work[wave]:
                waves.work[wave], waves.busiest[wave] = end, sender.port
        waves.first[wave + 1] = number
