"""The one cost model: what a mapping costs in packets, energy and time, and what it uses of each core.

Totals cover the whole activity, and the steps that fill the chip's pipeline where its samples are known.
Times assume that spikes are spread evenly over the steps and meet no queue.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.fabric import Fabric
from nmc.ir.findings import Bottleneck
from nmc.ir.mapping import Mapping, Problem, Trees
from nmc.ir.resources import Resource
from nmc.passes.csr import Csr, product
from nmc.passes.hashing import number
from nmc.passes.prices import hop_energy
from nmc.passes.route.unicast import routing
from nmc.passes.steps import barriers_ns, counted_steps, fill_steps
from nmc.passes.twins import part
from nmc.passes.wiring import synaptic_events, target_groups


@dataclass(frozen=True, eq=False)
class Measures:
    metrics: dict[str, float]
    usage: dict[str, Array]
    """Each core's use of each resource, by name."""
    link_load: Array
    """The packets that cross each (router, direction)."""
    core_time: Array
    """The nanoseconds that each core works in a step."""
    link_time_ns: float
    """How long the busiest link works in a step."""
    bottleneck: Bottleneck
    sent: Array
    received: Array
    """The packets of each core."""


class _Delivery(NamedTuple):
    """What the routers do. `sent` and `received` have one entry for each core, then one for the port."""

    sent: Array
    received: Array
    link_load: Array
    forwarded: Array
    """The packets that each router without cores passes on. The copies of a multicast packet count once."""
    mean_cycles: float
    worst_cycles: float
    mean_hops: float
    worst_hops: float


def measure(problem: Problem, mapping: Mapping) -> Measures:
    """Exact for the mapping's routes. A multicast target without trees is priced as if it sent to each core apart."""
    topology, cost, noc, activity = mapping.topology, problem.hardware.cost, problem.hardware.noc, problem.activity
    tally = _Tally(problem, mapping)
    link_cycles = topology.link_values(noc.link_cycles, noc.link_y_cycles, noc.chip_link_cycles) + noc.router_cycles
    if mapping.trees is None:
        routing(topology).channels(noc)  # refuses routes that could deadlock
        delivery = _unicast(topology, tally.flows(), cost.local_packets, link_cycles)
    else:
        delivery = _multicast(topology, mapping.trees, tally.sender, activity.counts, link_cycles)
    steps, link_load, core_time = counted_steps(problem), delivery.link_load, _core_time(problem, tally, delivery)
    physical_core = topology.physical_core(np.arange(topology.cores))  # the phases of a shared core are one core
    packets, cores = delivery.sent.sum(), int(np.count_nonzero(np.bincount(physical_core, tally.neurons)))
    chips = len(np.unique(topology.chip_of_core[tally.neurons > 0]))
    interval = np.where(topology.leaves_chip, noc.chip_link_interval or noc.link_interval, noc.link_interval)
    on_medium = np.where(topology.lanes > 0, delivery.forwarded / np.maximum(topology.lanes, 1), 0.0)
    medium_cycles = (on_medium * interval[:, 0])[:, None] * (link_load > 0)
    link_time = np.maximum(link_load * interval, medium_cycles) * noc.cycle_ns / steps
    step_time = max(max(core_time.max(), link_time.max()) + barriers_ns(problem), noc.tick_ns or 0.0)
    energy = {
        "noc_energy_pj": packets * (cost.packet_pj + cost.switch_pj) + (link_load * hop_energy(topology, cost)).sum(),
        "synapse_energy_pj": tally.events.sum() * cost.synapse_pj,
        "neuron_energy_pj": tally.neurons.sum() * steps * cost.neuron_pj + tally.spikes.sum() * cost.spike_pj,
        "static_energy_pj": cost.static_mw(cores, chips) * step_time * steps,
    }
    entry_cycles = noc.router_cycles if packets else 0
    metrics = energy | {
        "total_energy_pj": sum(energy.values()),
        "packets": packets,
        "cores": cores,
        "chips": chips,
        "chip_crossings": link_load[topology.leaves_chip].sum(),
        "edge_cut": tally.edge_cut,
        "hops": link_load.sum(),
        "mean_hops": delivery.mean_hops,
        "worst_hops": delivery.worst_hops,
        "mean_latency_ns": (delivery.mean_cycles + entry_cycles) * noc.cycle_ns,
        "worst_latency_ns": (delivery.worst_cycles + entry_cycles) * noc.cycle_ns,
        "busiest_link_packets": link_load.max(),
        "busiest_core_ns": np.bincount(physical_core, core_time).max(),
        "step_time_ns": step_time,
        "synaptic_events": tally.events.sum(),
    }
    if cost.knows("core_mm2"):
        metrics["area_mm2"] = cores * cost.core_mm2
    metrics |= per_sample(problem, mapping, metrics)
    if step_time:
        metrics["steps_per_second"] = 1e9 / step_time
    figures = {name: float(value) for name, value in metrics.items()}
    bottleneck = _bottleneck(problem, topology, core_time, link_time, step_time)
    sent, received = delivery.sent[:-1], delivery.received[:-1]
    return Measures(figures, tally.usage, link_load, core_time, float(link_time.max()), bottleneck, sent, received)


def per_sample(problem: Problem, mapping: Mapping, metrics: dict[str, float]) -> dict[str, float]:
    """From a sample's first input to its last output."""
    activity, cost, step_time = problem.activity, problem.hardware.cost, metrics["step_time_ns"]
    steps = activity.steps + activity.samples * fill_steps(problem)
    idle_step_pj = np.count_nonzero(mapping.core >= 0) * cost.neuron_pj
    idle_step_pj += cost.static_mw(metrics["cores"], metrics["chips"]) * step_time
    energy = metrics["total_energy_pj"] + (steps - counted_steps(problem)) * idle_step_pj
    return {
        "energy_per_sample_pj": float(energy / activity.samples),
        "time_per_sample_ns": step_time * steps / activity.samples,
    }


def _core_time(problem: Problem, tally: _Tally, delivery: _Delivery) -> Array:
    cost, steps = problem.hardware.cost, counted_steps(problem)
    sending = tally.neurons * steps * cost.neuron_ns + tally.spikes * cost.spike_ns + delivery.sent[:-1] * cost.send_ns
    receiving = delivery.received[:-1] * cost.receive_ns + tally.timed_events() * cost.synapse_ns
    return np.asarray((np.maximum(sending, receiving) if cost.pipelined else sending + receiving) / steps)


def _bottleneck(problem: Problem, topology: Fabric, core_time: Array, link_time: Array, step_ns: float) -> Bottleneck:
    router, direction = divmod(int(link_time.argmax()), link_time.shape[1])
    waits = (
        (core_time.max(), "core", topology.name_core(int(core_time.argmax()))),
        (link_time.max(), "link", topology.name_link(router, direction)),
        (barriers_ns(problem), "barrier", "the barrier"),
    )
    longest_ns, kind, place = max(waits, key=lambda wait: wait[0])
    within_tick = step_ns == problem.hardware.noc.tick_ns
    return Bottleneck("tick" if within_tick else kind, place, float(longest_ns / (step_ns or 1.0)))


class _Tally:
    """Counts for each core, gathered population by population. Senders are the cores, then the port."""

    def __init__(self, problem: Problem, mapping: Mapping) -> None:
        self._problem, self._mapping, self._cores = problem, mapping, mapping.topology.cores
        self.sender = np.where(mapping.core < 0, np.int32(self._cores), mapping.core)
        self.neurons, self.spikes = self._per_core(1.0), self._per_core(problem.activity.counts)
        self.usage = {resource.name: self._own_use(resource) for resource in problem.demands.resources}
        self.events, self.edge_cut = np.zeros(self._cores), 0.0
        self._flows: list[tuple[Array, Array, Array]] = []
        for population in problem.network.populations:
            row, reached = target_groups(problem.network, population, mapping.core, self._cores, counted=True)
            self._add(problem.network.span(population.name), row, reached)

    def timed_events(self) -> Array:
        """One on a plastic synapse may count as several."""
        problem = self._problem
        timed = problem.network.with_plastic_as(problem.hardware.cost.plastic_events)
        if timed is problem.network:
            return self.events
        return self._per_core(synaptic_events(timed, problem.activity.counts))

    def flows(self) -> Csr:
        """Packets from each sender to each core, its own included."""
        entries = (np.concatenate(column) for column in zip(*self._flows, strict=True))
        return Csr.from_entries((self._cores + 1, self._cores), *entries).summed()

    def _per_core(self, values: Array | float, span: slice = slice(None)) -> Array:
        weights = values if np.ndim(values) else None
        total = np.bincount(self.sender[span], weights, self._cores + 1)[:-1].astype(np.float64)
        return total if np.ndim(values) else total * values

    def _own_use(self, resource: Resource) -> Array:
        use = (
            self._per_core(resource.per_neuron) if np.ndim(resource.per_neuron) else self.neurons * resource.per_neuron
        )
        for labels in resource.labels:
            holds = (labels.of_neuron >= 0) & (self._mapping.core >= 0)
            label, core = labels.of_neuron[holds], self._mapping.core[holds]
            _, first = number(label.astype(np.int64) * self._cores + core)
            use = use + np.bincount(core[first], labels.cost_of(label[first]), self._cores)
        return np.asarray(use)

    def _add(self, span: slice, row: Array, reached: Csr) -> None:
        counts = self._problem.activity.counts[span]
        senders = Csr.from_entries((self._cores + 1, reached.rows), self.sender[span], row, counts).summed()
        events = product(senders, reached)
        source = events.row_of_entries()
        self.events += np.bincount(events.column, events.value, self._cores)
        self.edge_cut += events.value[source != events.column].sum()
        by_synapse = self._problem.hardware.cost.delivery == "synapse"
        packets = events if by_synapse else product(senders, reached._replace(value=np.zeros(0)))
        self._flows.append((source, packets.column, packets.value))
        for resource in self._problem.demands.resources:
            if np.any(resource.per_source):
                cost = np.broadcast_to(part(resource.per_source, span), len(row))
                self.usage[resource.name] += reached.scatter(np.bincount(row, cost, reached.rows))
            if np.any(resource.per_destination):
                cost = part(resource.per_destination, span) * reached.lengths()[row]
                self.usage[resource.name] += self._per_core(cost, span)


def _unicast(topology: Fabric, flows: Csr, local_packets: bool, link_cycles: Array) -> _Delivery:
    source, target = flows.row_of_entries(), flows.column
    travels = (flows.value > 0) & ((source != target) | local_packets)
    source, target, packets = source[travels], target[travels], flows.value[travels]
    routes = routing(topology)
    start = np.where(source == topology.cores, topology.port_router, source // topology.cores_per_router)
    end = target // topology.cores_per_router
    hops = routes.hops(start, end)
    even = link_cycles.min() == link_cycles.max()
    cycles = hops * link_cycles.max() if even else routes.path_sums(start, end, link_cycles)
    sent, received = (np.bincount(core, packets, topology.cores + 1) for core in (source, target))
    link_load = routes.link_load(start, end, packets)
    return _Delivery(
        sent, received, link_load, link_load.sum(axis=1), *_spread(cycles, packets), *_spread(hops, packets)
    )


def _multicast(topology: Fabric, trees: Trees, sender: Array, counts: Array, link_cycles: Array) -> _Delivery:
    sends = trees.of_neuron >= 0
    tree = owners(trees.start)
    spikes = np.bincount(trees.of_neuron[sends], counts[sends], len(trees.start) - 1)[tree]
    node, direction, child = trees.branches(topology)
    link_load = np.zeros(topology.neighbours.shape)
    np.add.at(link_load, (trees.router[node], direction), spikes[node])
    entered = np.bincount(trees.router, spikes, topology.routers)
    inside = child >= 0
    parent, path = np.arange(len(tree)), np.zeros((len(tree), 2))
    parent[child[inside]] = node[inside]
    path[child[inside]] = np.stack([link_cycles[trees.router[node], direction], np.ones(len(node))], 1)[inside]
    for _ in range((2 * topology.routers).bit_length()):
        path, parent = path + path[parent], parent[parent]
    leaf, index = np.nonzero(trees.cores[:, None] >> np.arange(topology.cores_per_router, dtype=np.uint32) & 1)
    received = np.bincount(trees.router[leaf] * topology.cores_per_router + index, spikes[leaf], topology.cores + 1)
    sent = np.bincount(sender[sends], counts[sends], topology.cores + 1)
    cycles, hops = (_spread(path[leaf, column], spikes[leaf]) for column in range(2))
    return _Delivery(sent, received, link_load, entered, *cycles, *hops)


def _spread(values: Array, packets: Array) -> tuple[float, float]:
    """The mean over packets, and the largest."""
    if not packets.any():
        return 0.0, 0.0
    return float(np.average(values, weights=packets)), float(values[packets > 0].max())
