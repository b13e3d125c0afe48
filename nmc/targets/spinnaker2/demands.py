"""What a network asks of SpiNNaker 2's cores."""

from __future__ import annotations

from collections import Counter

import numpy as np

from nmc.ir.arrays import Parameter
from nmc.ir.network import Network, Population
from nmc.ir.projections import Dense
from nmc.ir.resources import Demands, Labels, Resource, exact_share
from nmc.ir.spikes import Activity
from nmc.passes.peak_events import BUSY_SHARE, busiest_step
from nmc.targets.spinnaker2.neuron import Spinnaker2Neuron
from nmc.targets.spinnaker2.settings import PROGRAMS, ROUTING_ENTRY, ROW_ALIGNMENT, ROW_HEADER, Spinnaker2Core, Variant

MEMORY = "bytes of memory"
SLOTS = 1024
"""A neuron takes four of them, or one in a program for 1,024 neurons."""
SENDER_BYTES = ROUTING_ENTRY + ROW_HEADER + ROW_ALIGNMENT - 2
"""The most that a sender costs a core beside its synapses, with the padding of its row."""


def demands(network: Network, activity: Activity, core: Spinnaker2Core, events_a_step: float) -> Demands:
    def slots(population: Population) -> Parameter:
        capacity = core.sources if population.model.is_source else _variant(network, population, core).neurons
        return exact_share(SLOTS, capacity)

    dense = {p.name for p in network.populations if sends_densely(network, p)}
    memory = {p.name: _memory(network, p, core, dense) for p in network.populations}
    of_population = Labels(network.for_each_neuron(lambda p: np.int32(network.position(p.name))))
    per_core = np.array([fixed for _, fixed in memory.values()])
    resources = [
        Resource("neuron slots", SLOTS, network.for_each_neuron(slots)),
        Resource("populations", 1, labels=(of_population,)),
        Resource(
            MEMORY,
            core.memory_bytes,
            per_neuron=network.for_each_neuron(lambda p: memory[p.name][0]),
            per_source=network.for_each_neuron(lambda p: float(SENDER_BYTES * (p.name not in dense))),
            labels=(Labels(of_population.of_neuron, per_core),) if per_core.any() else (),
            remedy="give it fewer sources",
        ),
    ]
    if np.isfinite(events_a_step):
        events = busiest_step(network, activity, plastic_cost=1.0)
        remedy = "give each step longer with --set noc.tick_ns"
        resources.append(Resource("synaptic events a step", BUSY_SHARE * events_a_step, events, remedy=remedy))
    return Demands(tuple(resources), notes=("the memory for input spikes and for recording is not counted",))


def sends_densely(network: Network, population: Population) -> bool:
    """Then the length of each of its rows is known, and with it the padding."""
    return all(isinstance(projection, Dense) for projection in network.out_of(population.name))


def _variant(network: Network, population: Population, core: Spinnaker2Core) -> Variant:
    if isinstance(population.model, Spinnaker2Neuron):
        return PROGRAMS[population.model.program]
    return PROGRAMS[core.program("lif", any(p.delay_range[1] > 1 for p in network.into(population.name)))]


def _memory(network: Network, population: Population, core: Spinnaker2Core, dense: set[str]) -> tuple[Parameter, float]:
    """The bytes of each neuron, and those that a core pays once for the senders in `dense`."""
    if population.model.is_source:
        return 0.0, 0.0
    variant, incoming = _variant(network, population, core), network.into(population.name)
    parallel = Counter(projection.source for projection in incoming)
    if dense.issuperset(parallel):
        neurons = np.arange(1, variant.neurons + 1)
        rows = sum(network[name].size * variant.sender_bytes(count * neurons) for name, count in parallel.items())
        needed = rows + core.neuron_bytes * neurons
        capacity = max(int(np.count_nonzero(needed <= core.memory_bytes)), 1)
        is_full = capacity < variant.neurons  # then one more neuron must not seem to fit
        return exact_share(max(needed[capacity - 1], core.memory_bytes * is_full), capacity), 0.0
    synapses = sum(projection.fan_in() for projection in incoming)
    senders = sum(network[name].size for name in dense.intersection(parallel))
    return core.neuron_bytes + variant.synapse_bytes * 1.0 * synapses, float(SENDER_BYTES * senders)
