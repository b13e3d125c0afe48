"""What a network asks of SpiNNaker's cores."""

from __future__ import annotations

import math

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, grouped
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Poisson
from nmc.ir.resources import Demands, Labels, Resource, exact_share
from nmc.ir.spikes import Activity
from nmc.passes.peak_events import BUSY_SHARE, busiest_step
from nmc.passes.route.core_pairs import core_pairs
from nmc.targets.spinnaker.delays import RING_CELLS, ring_depths, ring_steps, too_long
from nmc.targets.spinnaker.memory import LEAST_TABLE_BYTES, lay_out, spare_words, table_room
from nmc.targets.spinnaker.neurons import DelayStage, StockNeuron
from nmc.targets.spinnaker.settings import MAX_STAGES, ROW_HEADER, SDRAM, CoreSettings, index_bits
from nmc.targets.spinnaker.unstructured import unstructured, whole_cores


def demands(network: Network, activity: Activity, core: CoreSettings, sdram: int, step_seconds: float) -> Demands:
    """`sdram` is one core's share of its chip's."""
    depths, sizes = ring_depths(network, core), np.diff(network.start)
    notes = tuple(
        f"{projection.name} needs delay extensions, whose cores are not counted without neuron models"
        for projection in ([] if network.runnable else too_long(network, depths))
    )
    longest = 1 << index_bits(max((ring_steps(p) for p in network.projections), default=1))
    capacity = np.array([_capacity(p, min(depths[p.name], longest), core) for p in network.populations])
    kinds: dict[object, int] = {}
    kind = [kinds.setdefault((_program(p), depths[p.name]), len(kinds)) for p in network.populations]
    slots = exact_share(core.neurons, capacity)
    events = busiest_step(network, activity, core.events_per_second / core.plastic_events_per_second)
    most_events = BUSY_SHARE * core.events_per_second * step_seconds
    resources = (
        Resource("neuron slots", core.neurons, np.repeat(slots, sizes)),
        Resource("kinds of neuron", 1, labels=(Labels(np.repeat(kind, sizes).astype(np.int32)),)),
        Resource("synaptic events a step", most_events, events, remedy="give each step longer with --set noc.tick_ns"),
        # A lower bound. Padding and empty rows depend on the partition, so `sdram_use` has the last word.
        Resource(SDRAM, sdram, 4.0 * network.fan_in(), 4.0 * ROW_HEADER, remedy="give its neurons fewer synapses"),
    )
    random = unstructured(network)
    together = whole_cores(network, random, resources, mixed=False) if random else None
    return Demands(resources, together=together, notes=notes)


def sdram_use(network: Network, cluster: Array, core: CoreSettings) -> Array:
    """The bytes of each cluster's rows, were keys given out in the order of the clusters."""
    pairs, sizes = core_pairs(network, cluster, measured=True), np.bincount(cluster)
    size_of_block = np.pad(sizes, (0, (1 << index_bits(len(sizes))) - len(sizes)))
    depth = np.zeros(len(sizes), np.int64)
    for projection in network.projections:
        np.maximum.at(depth, np.unique(cluster[network.span(projection.target)]), ring_steps(projection))
    member = np.unique(cluster, return_index=True)[1]
    use = np.zeros(len(sizes))
    for target, mine in grouped(pairs.target).items():
        model = network.locate(member[target])[0].model
        room = table_room(core, model, sizes[target], index_bits(sizes[target]), index_bits(depth[target]))
        span = lay_out(
            pairs.source[mine], pairs.longest[mine], size_of_block, max(room, LEAST_TABLE_BYTES), spare_words(model)
        )
        use[target] = 4 * span.address[-1]
    return use


def _program(population: Population) -> object:
    """What the neurons of one core must have in common. It has one learning rule, so learners keep apart."""
    if isinstance(model := population.model, StockNeuron):
        return population.name if model.traces else (model.binary, model.readout, model.exc_shift, model.inh_shift)
    return type(model)


def _capacity(population: Population, depth: int, core: CoreSettings) -> int:
    """The most neurons of this population on one core."""
    if population.model.is_source:
        return core.poisson_sources if isinstance(population.model, Poisson) else core.neurons
    if isinstance(population.model, DelayStage):
        return core.neurons * MAX_STAGES
    for neurons in range(min(core.neurons, RING_CELLS // depth), 0, -1):
        room = table_room(core, population.model, neurons, index_bits(neurons), int(math.log2(depth)))
        if room >= LEAST_TABLE_BYTES:
            return neurons
    need = core.memory_bytes - room + LEAST_TABLE_BYTES
    remedy = "raise core.memory_bytes or shorten its delays"
    raise FitError.over_limit(population.name, "bytes of core memory for one neuron", need, core.memory_bytes, remedy)
