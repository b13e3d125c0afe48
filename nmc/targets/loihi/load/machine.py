"""Follow every axon to its synapses, and give the network that the chip would run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.arrays import Array, grouped, offsets, one_or_each, spans
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection, Sparse
from nmc.sim.network import observed
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.load.core import Columns, CoreTables
from nmc.targets.loihi.load.files import HostFile, core_path, read_core, read_host
from nmc.targets.loihi.load.limits import core_faults
from nmc.targets.loihi.load.neurons import Neurons, decode_neurons
from nmc.targets.loihi.neuron import LearningRule, from_registers

Place = tuple[int, int, int]
ADDRESS = ("x", "y", "core", "axon", "atom")
ADDRESS_BITS = 20
"""No part of an address in the files has more."""
POP16_ATOMS = 32
MOST_NAMED = 8


def load(folder: Path, layout: Layout, limits: CoreLimits) -> Machine:
    return _Loader(folder, layout).machine(limits)


class _Loader:
    def __init__(self, folder: Path, layout: Layout) -> None:
        self.layout, self.skeleton, self.host = layout, layout.skeleton, read_host(folder)
        self.faults: list[str] = []
        used = layout.mapping.used_cores()
        self.places: list[Place] = list(zip(*(p.tolist() for p in layout.mapping.topology.position(used)), strict=True))
        if sorted(self.host.cores.rows) != sorted(self.places):
            raise InputError(f"{folder / 'host.json'} lists other cores than layout.npz")
        members = grouped(layout.mapping.core)
        self.cores: list[CoreTables] = []
        self.neurons: list[Neurons] = []
        for place, held in zip(self.places, (members[core] for core in used.tolist()), strict=True):
            with store.reading(core_path(folder, place)):
                self.cores.append(CoreTables.of(read_core(core_path(folder, place))))
                self.neurons.append(decode_neurons(self.cores[-1], held, layout.slot[held]))
        self.faults += [f"core {self.places[i]} is dead" for i in np.flatnonzero(~layout.mapping.topology.live[used])]

    def machine(self, limits: CoreLimits) -> Machine:
        axons = self._axons()
        projections = tuple(self._projections(axons))
        sent = axons["from"] >= 0
        slots = np.bincount(axons["from"][sent], 1 + (axons["type"][sent] == "pop32"), len(self.cores))
        for place, core, used in zip(self.places, self.cores, slots, strict=True):
            self.faults += [f"core {place}: {fault}" for fault in core_faults(core, limits, int(used))]
        self.faults += _population_faults(axons)
        self.faults += self._shared_traces(axons)
        self.faults += _output_faults(self.host, self.layout)
        network = replace(self.skeleton, populations=tuple(self._populations()), projections=projections)
        return Machine(network, self.layout.mapping, tuple(self.faults))

    def _shared_traces(self, axons: Columns) -> Iterator[str]:
        """The trace and the weights of a learning axon follow whatever spikes reach it, so it needs one source."""
        if any(core.rules for core in self.cores):
            plastic_before = offsets(np.concatenate([core.plastic(core.synapses) for core in self.cores]))
            learns = plastic_before[axons["first"] + axons["count"]] > plastic_before[axons["first"]]
            if len(np.unique(axons["first"][learns])) < learns.sum():
                yield "several output axons lead to the same plastic synapses"

    def _populations(self) -> Iterator[Population]:
        values = {name: np.zeros(self.skeleton.neurons, np.int64) for name in self.neurons[0].parameters}
        for neurons in self.neurons:
            for name, column in values.items():
                column[neurons.number] = neurons.parameters[name]
        for population in self.skeleton.populations:
            own = {name: column[self.skeleton.span(population.name)] for name, column in values.items()}
            shared = {name: one_or_each(column) for name, column in own.items()}
            yield population if population.model.is_source else replace(population, model=from_registers(**shared))

    def _axons(self) -> Columns:
        """Every output axon that leads somewhere, sorted by source, with the synapses that it reaches."""
        parts = [
            {"source": _input_neurons(self.host, self.skeleton)} | {n: self.host.inputs.column(n) for n in ADDRESS}
        ]
        for core, neurons in zip(self.cores, self.neurons, strict=True):
            source = np.append(neurons.sender, -1)[np.minimum(core.output_axons["compartment"], core.size)]
            parts.append({"source": source} | core.output_axons)
        axons = {name: np.concatenate([part[name] for part in parts]) for name in ("source", *ADDRESS)}
        axons["from"] = np.repeat(np.arange(-1, len(self.cores)), [len(part["source"]) for part in parts])
        self._arrive(axons)
        for lost in np.flatnonzero((axons["source"] < 0) | (axons["count"] == 0))[:MOST_NAMED]:
            sender = "the host" if axons["from"][lost] < 0 else f"core {self.places[axons['from'][lost]]}"
            x, y, index, axon, atom = (int(axons[name][lost]) for name in ADDRESS)
            problem = "leaves a compartment that cannot fire" if axons["source"][lost] < 0 else "reaches no synapse"
            self.faults.append(
                f"{sender}: the output axon to atom {atom} of axon {axon} in core {x, y, index} {problem}"
            )
        kept = np.flatnonzero((axons["source"] >= 0) & (axons["count"] > 0))
        order = kept[np.argsort(axons["source"][kept], kind="stable")]
        return {name: column[order] for name, column in axons.items()}

    def _arrive(self, axons: Columns) -> None:
        """Add what each axon meets: the core `to`, the axon's `type` and `base`, and `first` and `count` synapses."""
        place = _joined(axons["x"], axons["y"], axons["core"])
        order = np.argsort(place, kind="stable")
        axons |= {name: np.zeros(len(place), np.int64) for name in ("to", "base", "first", "count")}
        axons["type"] = np.full(len(place), "discrete")
        place = place[order]
        stored = 0
        for number, ((x, y, index), core) in enumerate(zip(self.places, self.cores, strict=True)):
            code = _joined(x, y, index)
            here = order[slice(*np.searchsorted(place, (code, code + 1)))]
            first, axons["count"][here] = core.reached(axons["axon"][here], axons["atom"][here])
            axons["to"][here], axons["first"][here] = number, stored + first
            known = here[axons["count"][here] > 0]
            for name in ("type", "base"):
                axons[name][known] = core.input_axons[name][axons["axon"][known]]
            stored += len(core.synapses["index"])

    def _projections(self, axons: Columns) -> Iterator[Projection]:
        network = self.skeleton
        sizes = np.array([core.size for core in self.cores])
        index, delay = (np.concatenate([core.synapses[name] for core in self.cores]) for name in ("index", "delay"))
        weight = np.concatenate([core.weights() for core in self.cores])
        # Each core's compartments are followed by one that stands for all that it does not have.
        receiver = np.concatenate([np.append(neurons.receiver, -1) for neurons in self.neurons]).astype(np.int32)
        receptor = np.concatenate([np.append(neurons.receptor, 0) for neurons in self.neurons])
        # An inlet is one of the two receptors of a population. A projection is what a source sends to one, by one rule.
        inlet = np.where(receiver < 0, -1, 2 * network.population_of(receiver) + receptor).astype(np.int32)
        rules = [None, *dict.fromkeys(rule for core in self.cores for rule in core.rules.values())]
        rule = np.concatenate([_rule_numbers(core, rules) for core in self.cores])
        core_start = offsets(sizes + 1)[axons["to"]]
        cuts = np.searchsorted(axons["source"], network.start)
        for source, first, own in zip(network.populations, network.start, map(slice, cuts, cuts[1:]), strict=False):
            count = axons["count"][own]
            stored = spans(axons["first"][own], count)
            compartment = index[stored] + np.repeat(core_start[own] + axons["base"][own], count)
            np.minimum(compartment, np.repeat(core_start[own] + sizes[axons["to"][own]], count), out=compartment)
            start = offsets(count)[np.searchsorted(axons["source"][own], first + np.arange(source.size + 1))]
            reached = inlet[compartment]
            astray = stored[reached < 0]
            if weight[astray].any() or rule[astray].any():
                self.faults.append(f"a synapse from {source.name!r} ends in a compartment that takes none")
            if len(rules) > 1:
                reached = np.where(reached < 0, -1, reached * len(rules) + rule[stored])
            for used in np.flatnonzero(np.bincount(reached + 1)[1:]).tolist():
                position, fed = divmod(used // len(rules), 2)
                target = network.populations[position]
                chosen = np.flatnonzero(reached == used)
                yield Sparse(
                    source=source.name,
                    target=target.name,
                    receptor=fed,
                    plasticity=rules[used % len(rules)],
                    targets=target.size,
                    start=np.searchsorted(chosen, start),
                    post=receiver[compartment[chosen]] - np.int32(network.start[position]),
                    weight=weight[stored[chosen]],
                    delay=one_or_each(delay[stored[chosen]] + np.uint16(1)),
                )


def _rule_numbers(core: CoreTables, rules: list[LearningRule | None]) -> Array:
    """For each synapse, the position of its rule."""
    of_format = [rules.index(core.rules.get(form)) for form in core.formats["id"].tolist()]
    return np.asarray(np.array(of_format, np.int32)[core.synapses["format"]])


def _joined(*parts: Array | int) -> Array:
    """One number for each address."""
    return np.asarray(sum(part << ADDRESS_BITS * place for place, part in enumerate(reversed(parts))))


def _input_neurons(host: HostFile, network: Network) -> Array:
    sources = {p.name: (network.span(p.name).start, p.size) for p in network.populations if p.model.is_source}
    for name, index, *_ in host.inputs.rows:
        if index >= sources.get(name, (0, 0))[1]:
            raise InputError(f"host.json sends spikes for neuron {index} of {name!r}, which is no input")
    return np.array([sources[row[0]][0] + row[1] for row in host.inputs.rows], np.int64)


def _population_faults(axons: Columns) -> Iterator[str]:
    """A discrete spike has no atom, a pop16 one has 5 bits of it, and a compartment is in one population only."""
    kind, atom = axons["type"], axons["atom"]
    for wrong in np.flatnonzero((kind == "discrete") & (atom > 0) | (kind == "pop16") & (atom >= POP16_ATOMS))[:1]:
        yield f"a {kind[wrong]} axon cannot carry atom {atom[wrong]}"
    shared = np.flatnonzero((kind != "discrete") & (axons["from"] >= 0))
    source, address = axons["source"][shared], _joined(axons["to"][shared], axons["axon"][shared])
    _, first, same_source = np.unique(source, return_index=True, return_inverse=True)
    _, example, same_address = np.unique(address, return_index=True, return_inverse=True)
    # A population is named by the lowest address that its members reach; all who reach one address must agree.
    population = np.minimum.reduceat(address, first)[same_source]
    if (atom[shared] != atom[shared][first][same_source]).any() or (
        population != population[example][same_address]
    ).any():
        yield "a compartment sends population spikes as a member of two populations"


def _output_faults(host: HostFile, layout: Layout) -> Iterator[str]:
    network = layout.skeleton
    where = np.column_stack([*layout.mapping.position(), layout.slot])
    expected = {
        (name, index, *place)
        for name in observed(network)
        if not network[name].model.is_source
        for index, place in enumerate(where[network.span(name)].tolist())
    }
    for name, index, *_ in sorted(expected ^ set(host.outputs.rows))[:1]:
        yield f"host.json does not read neuron {index} of {name!r} from the compartment that it is in"
