"""Carry out a plan: add its copies and relays to the network, and wire every crossbar of the machine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets, ranks
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.projections import Sparse
from nmc.ir.rows import sort_by_source
from nmc.jit import lean_kernel, subkernel, thread_map
from nmc.passes.expand.splitters import DIRECT, Needs
from nmc.passes.objective import wants_fewest_cores
from nmc.passes.program import Program
from nmc.targets.truenorth.expand.plan import CorePlan
from nmc.targets.truenorth.neuron import Truenorth, chip_neurons, table_of
from nmc.targets.truenorth.settings import AXONS, NEURONS

_LOWEST_BIT = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)], np.int8)


class Axons(NamedTuple):
    """Each axon that something sends to, in the order of the cores and of their own numbers."""

    sender: Array
    core: Array
    number: Array
    type: Array
    delay: Array
    level: Array
    """An input's axon carries a spike in the steps in which the input's count is above this."""

    def take(self, chosen: Array) -> Axons:
        return Axons(*(column[chosen] for column in self))


class Wiring(NamedTuple):
    """For each neuron."""

    core: Array
    """Its cluster; -1 off the chip."""
    bits: Array
    """Its row of the crossbar, packed with the lowest axon first."""
    terms: Array


@dataclass(frozen=True, eq=False)
class Crossbars:
    """What expansion hands on to routing and to the emitter."""

    wiring: Wiring
    axons: Axons
    bus: Array
    """The neuron that feeds each column of the output bus."""

    @classmethod
    def of(cls, program: Program) -> Crossbars:
        crossbars = program.attached(cls)
        if not np.array_equal(crossbars.wiring.core, program.partition):
            raise InputError("a pass added or moved neurons after add-copies had wired the crossbars; put it before")
        return crossbars


def expanded(program: Program, plan: CorePlan) -> Program:
    network, needs = plan.network, plan.needs
    core = plan.axon_cores(anywhere=wants_fewest_cores(program.problem))
    sender, added, served = _senders(network, needs, plan.home)
    axon_type, level = np.zeros((2, len(sender)), np.int32)
    axon_type[plan.crossbar_needs] = plan.of_axons("type")
    level[plan.crossbar_needs] = plan.of_axons("level")
    of_need = Axons(sender, core, ranks(core), axon_type, needs.delay(), level)
    columns = plan.crossbar_needs.start
    axons = of_need.take(sort_by_source(core + 1, int(core.max(initial=0)) + 2)[1][columns:])

    wiring, registers = _rows(plan, served, of_need)
    network = Network((*network.populations, *added), (), network.outputs, network.dt)
    populations = [
        p if p.model.is_source else replace(p, model=chip_neurons(registers[mine], wiring.terms[mine], plan.limits))
        for p in network.populations
        for mine in [network.span(p.name)]
    ]
    incoming = thread_map(lambda target: _projections_into(network, target, wiring, axons), populations)
    network = replace(network, populations=tuple(populations), projections=tuple(chain.from_iterable(incoming)))

    slots = np.bincount(wiring.core[wiring.core >= 0])
    usage = {NEURONS: slots, AXONS: np.bincount(axons.core, minlength=len(slots))}
    relays = int(np.count_nonzero(needs.parent != DIRECT))
    program = program.with_expansion(network, wiring.core, usage)
    program = program.with_findings(_findings(slots, len(plan.cores), len(served) - relays, relays))
    return program.with_attachment(Crossbars(wiring, axons, bus=sender[:columns]))


def _senders(network: Network, needs: Needs, home: Array) -> tuple[Array, list[Population], Array]:
    """The neuron that meets each need, the populations to add, and the need that each added neuron meets."""
    direct = np.flatnonzero(needs.parent == DIRECT)
    unmet = needs.parent != DIRECT
    unmet[direct] = home[needs.source[direct]] >= 0  # the host sends to any number of axons
    unmet[direct[np.unique(needs.source[direct], return_index=True)[1]]] = False  # a source meets one need itself
    served = np.flatnonzero(unmet)
    group = 2 * network.population_of(needs.source[served]) + (needs.parent[served] != DIRECT)
    served = served[np.lexsort((needs.source[served], group))]
    sender = needs.source.astype(np.int32)
    sender[served] = network.neurons + np.arange(len(served))
    origins = np.split(network.origin()[needs.source[served]], offsets(np.bincount(group))[1:-1])
    names = [(p, f"{p.name}.{kind}") for p in network.populations for kind in ("copies", "relays")]
    added = [
        Population(network.unused_name(name), origin.shape, Truenorth(), origin=origin, lag=population.lag)
        for (population, name), origin in zip(names, origins, strict=False)
        if len(origin)
    ]
    return sender, added, served


def _rows(plan: CorePlan, served: Array, of_need: Axons) -> tuple[Wiring, Array]:
    """With each neuron's registers. A copy repeats its source's row, and a relay has one bit, under its splitter."""
    neurons = plan.network.neurons
    bits, terms = np.zeros((neurons, -(-plan.limits.axons // 8)), np.uint8), Truenorth().terms(neurons)
    for core in plan.cores:
        bits[core.neurons] = core.bits
        terms[core.neurons] = core.weights
    original = np.concatenate([np.arange(neurons), plan.needs.source[served]])
    wiring = Wiring(plan.home[original], bits[original], terms[original])
    registers = table_of(plan.network, "registers")[original]

    parent = plan.needs.parent[served]
    relays, splitter = neurons + np.flatnonzero(parent != DIRECT), of_need.take(parent[parent != DIRECT])
    wiring.core[relays] = splitter.core
    wiring.bits[relays] = 0
    wiring.bits[relays, splitter.number >> 3] = 1 << (splitter.number & 7)
    wiring.terms[relays] = Truenorth().terms(1)
    registers[relays] = Truenorth().registers(1)
    return wiring, registers


class _Listed(NamedTuple):
    """Synapses in the order of their senders."""

    post: Array
    weight: Array
    delay: Array


def _projections_into(network: Network, target: Population, wiring: Wiring, axons: Axons) -> list[Sparse]:
    if target.model.is_source:
        return []
    rows = Wiring(*(column[network.span(target.name)] for column in wiring))
    first_axon = np.searchsorted(axons.core, np.arange(rows.core.max() + 1, dtype=np.int32))
    counts, kinds = np.zeros(network.neurons, np.int64), (np.int32, np.int16, np.uint16)
    _list_by_sender(rows, axons, first_axon, counts, _Listed(*(np.empty(0, kind) for kind in kinds)))
    start = offsets(counts)
    listed = _Listed(*(np.empty(start[-1], kind) for kind in kinds))
    _list_by_sender(rows, axons, first_axon, start.copy(), listed)
    return network.by_source(target.name, start, *listed)


@subkernel
def _list_synapse(axons: Axons, axon: int, neuron: int, terms: Array, cursor: Array, listed: _Listed) -> None:
    """Advance the sender's cursor, and list the synapse there unless the synapses are only being counted."""
    entry = cursor[axons.sender[axon]]
    cursor[axons.sender[axon]] += 1
    if len(listed.post):
        listed.post[entry] = neuron
        listed.weight[entry] = terms[neuron, axons.type[axon]]
        listed.delay[entry] = axons.delay[axon]


@lean_kernel
def _list_by_sender(rows: Wiring, axons: Axons, first_axon: Array, cursor: Array, listed: _Listed) -> None:
    """Each set bit is a synapse. The axons of an input's higher levels only repeat those of level 0."""
    for neuron, core in enumerate(rows.core):
        for byte in range(rows.bits.shape[1]):
            bits_left = np.int64(rows.bits[neuron, byte])
            while bits_left:
                axon = first_axon[core] + byte * 8 + _LOWEST_BIT[bits_left]
                bits_left &= bits_left - 1
                if axons.level[axon] == 0:
                    _list_synapse(axons, axon, neuron, rows.terms, cursor, listed)


def _findings(slots: Array, crossbar_cores: int, copies: int, relays: int) -> Findings:
    share, cores = (copies + relays) / max(int(slots.sum()), 1), len(slots) - crossbar_cores
    note = (
        f"{copies:,} copies and {relays:,} splitter and relay neurons take {share:.1%} of the neurons in use; "
        f"{cores:,} of {len(slots):,} cores hold nothing else"
    )
    return Findings((note,), {"copies": copies, "relays": relays, "fan_out_share": share, "splitter_cores": cores})
