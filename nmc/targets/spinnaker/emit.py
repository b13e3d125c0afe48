"""Write a SpiNNaker configuration: three JSON files for the machine, and three binary files for each core."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.findings import Findings
from nmc.ir.mapping import Mapping, Trees
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Model
from nmc.ir.rows import members_of
from nmc.jit import thread_map
from nmc.passes.route.minimise import Table
from nmc.targets.base import Emitted
from nmc.targets.encoding import Edges, by_population
from nmc.targets.spinnaker import files, rows
from nmc.targets.spinnaker.boards import Boards, describe_boards
from nmc.targets.spinnaker.delays import stage_steps
from nmc.targets.spinnaker.memory import lay_out, spare_words, table_room
from nmc.targets.spinnaker.neurons import (
    BINARIES,
    MULTIPLICATIVE,
    RATE_ONE,
    DelayStage,
    StockNeuron,
    StockPoisson,
    StockSTDP,
    trace_table,
)
from nmc.targets.spinnaker.settings import COLOUR_BITS, CORES_PER_CHIP, CoreSettings, index_bits
from nmc.targets.spinnaker.tables import Keys, Tables


def emit(network: Network, mapping: Mapping, trees: Trees, boards: Boards, core: CoreSettings, folder: Path) -> Emitted:
    (folder / files.CORES).mkdir(parents=True, exist_ok=True)
    tables, topology = Tables(mapping, trees), mapping.topology
    routers, limits = tables.routers.tolist(), boards.per_router("entries")
    minimised = thread_map(lambda router: tables.minimised(router, int(limits[router])), routers)
    writer = _CoreWriter(network, mapping, tables.keys, trees.of_neuron >= 0, core, folder)
    sdram = np.bincount(tables.keys.cores // CORES_PER_CHIP, writer.write_all(), topology.routers)
    if (over := sdram > boards.per_router("sdram")).any():
        router = int(over.argmax())
        population, _ = network.locate(int(np.argmax(mapping.core // CORES_PER_CHIP == router)))
        limit = boards.per_router("sdram")[router]
        raise FitError.over_limit(
            population.name, "bytes of SDRAM on one chip", sdram[router], limit, "lower core.neurons"
        )
    documents = {
        files.MACHINE: describe_boards(boards),
        files.PLACEMENTS: writer.placements(),
        files.ROUTING_TABLES: [describe_table(topology, *pair) for pair in zip(routers, minimised, strict=True)],
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document) + "\n", encoding="utf-8")
    metrics = {
        "spinnaker_chips": np.count_nonzero(sdram),
        "routing_entries": max((len(table.key) for table in minimised), default=0),
        "routing_entries_unminimised": max((np.count_nonzero(~tables.full(r)[1]) for r in routers), default=0),
        "sdram_bytes": sdram.sum(),
        "fullest_chip_sdram_bytes": sdram.max(),
    }
    return Emitted(writer.slot, Findings(metrics={name: float(value) for name, value in metrics.items()}))


def describe_table(topology: Fabric, router: int, table: Table, defaultable: Array | bool = False) -> dict[str, Any]:
    """One router's table as PACMAN's `from_json` reads it."""
    names = "key", "mask", "spinnaker_route", "defaultable"
    columns = (column.tolist() for column in np.broadcast_arrays(*table, defaultable))
    entries = [dict(zip(names, entry, strict=True)) for entry in zip(*columns, strict=True)]
    return {"x": router % topology.width, "y": router // topology.width, "entries": entries}


class _CoreWriter:
    def __init__(
        self, network: Network, mapping: Mapping, keys: Keys, sends: Array, core: CoreSettings, folder: Path
    ) -> None:
        self.network, self.keys, self.settings, self.folder = network, keys, core, folder
        self.places = [files.place_of(mapping.topology, used) for used in keys.cores]
        self.cluster, self.slot = np.searchsorted(keys.cores, mapping.core), mapping.slots()
        self.members, self.sends = members_of(self.cluster, len(keys.cores)), sends
        self.held = [by_population(network, members) for members in self.members]
        self.structs = {population: _structs(population) for population in network.populations}
        self.feeder = np.zeros(network.neurons, np.int64)
        feeds = Edges.of(network, (p for p in network.projections if isinstance(network[p.target].model, DelayStage)))
        self.feeder[feeds.post] = feeds.pre

    def write_all(self) -> Array:
        """The bytes that each core takes in SDRAM."""
        written = np.zeros(len(self.places))
        for batch in rows.synapses_by_core(self.network, self.cluster, self.slot, self.keys):
            written[[synapses.cluster for synapses in batch]] = thread_map(self._neuron_core, batch)
        for cluster in np.flatnonzero(written == 0).tolist():
            written[cluster] = self._write(cluster, files.NEURONS, self._neurons(cluster))
        return written

    def placements(self) -> list[dict[str, Any]]:
        placements = []
        for cluster, (x, y, p) in enumerate(self.places):
            held = (f"{population.name}[{len(mine)}]" for population, mine in self.held[cluster].items())
            placements.append({"vertex_label": f"{'+'.join(held)}@{x},{y},{p}", "x": x, "y": y, "p": p})
        return placements

    def _neuron_core(self, synapses: rows.Synapses) -> int:
        cluster, keys, population = synapses.cluster, self.keys, self._population(synapses.cluster)
        neuron_bits = index_bits(keys.sizes[cluster])
        delay_bits = index_bits(rows.longest_delay(synapses.word, neuron_bits))
        room = table_room(self.settings, population.model, keys.sizes[cluster], neuron_bits, delay_bits)
        sources, longest = rows.longest_rows(synapses.sender, keys)
        matrices = lay_out(sources, longest, keys.size_of_block, room, spare_words(population.model))
        parts = {
            files.NEURONS: self._neurons(cluster, neuron_bits, delay_bits),
            files.POPULATION_TABLE: rows.population_table(matrices, keys.shift),
            files.ROWS: rows.pack_rows(synapses.sender, synapses.word, matrices, keys.slot_bits),
        }
        rules = [p.plasticity for p in self.network.into(population.name) if isinstance(p.plasticity, StockSTDP)]
        if rules:
            parts[files.PLASTICITY] = _plasticity_words(rules)
        return sum(self._write(cluster, part, words) for part, words in parts.items())

    def _population(self, cluster: int) -> Population:
        """The first of those on a core, which all run one program."""
        return self.network.locate(self.members[cluster][0])[0]

    def _neurons(self, cluster: int, neuron_bits: int = 0, delay_bits: int = 0) -> Array:
        model, size = self._population(cluster).model, int(self.keys.sizes[cluster])
        header = files.Header(files.VERSION, files.KINDS.index(_kind(model)), self._key(cluster), size)
        if isinstance(model, DelayStage):
            feeders = np.unique(self.feeder[self.members[cluster]])
            source_key = self._key(self.cluster[feeders[0]]) + (int(self.slot[feeders[0]]) << COLOUR_BITS)
            return np.array([*header, *files.Extension(source_key, len(feeders), stage_steps(self.settings))])
        if isinstance(model, StockNeuron):
            shifts = {"exc_shift": model.exc_shift, "inh_shift": model.inh_shift}
            header = header._replace(neuron_bits=neuron_bits, delay_bits=delay_bits, readout=model.readout, **shifts)
        held = [[struct[mine] for struct in self.structs[p]] for p, mine in self.held[cluster].items()]
        return np.concatenate([header, *(np.concatenate(struct).ravel() for struct in zip(*held, strict=True))])

    def _key(self, cluster: int) -> int:
        sends = self.sends[self.members[cluster][0]]
        return int(self.keys.block[cluster]) << self.keys.shift if sends else files.NO_KEY

    def _write(self, cluster: int, part: str, words: Array) -> int:
        path = files.core_file(self.folder, self.places[cluster], part)
        return path.write_bytes(words.astype(files.WORDS, copy=False).data)


def _plasticity_words(rules: list[StockSTDP]) -> Array:
    """nmc's header, and then the program's region: that spikes run back along the delay, two tables, and each type."""
    by_type = [next((rule for rule in rules if rule.inhibits == inhibits), rules[0]) for inhibits in (False, True)]
    taus = rules[0].tau_plus, rules[0].tau_minus
    header = np.array([(rules[0].dependence == MULTIPLICATIVE, taus)], files.LEARNING)
    tables = [np.array([len(table), 0, *table], "<u2").view(files.WORDS) for table in map(trace_table, taus)]
    bounds_and_rates = [getattr(rule, name) for rule in by_type for name in files.BOUNDS_AND_RATES]
    return np.concatenate([header.view(files.WORDS), [1], *tables, bounds_and_rates])


def _kind(model: Model) -> str:
    if isinstance(model, StockNeuron):
        return model.binary
    return files.POISSON if isinstance(model, StockPoisson) else files.INPUT if model.is_source else files.DELAY


def _structs(population: Population) -> list[Array]:
    """The parts of the parameter region, each with a row of words for each neuron."""
    model, structs = population.model, []
    if isinstance(model, StockNeuron):
        for struct in BINARIES[model.binary].structs:
            structs.append([getattr(model, word) if isinstance(word, str) else word for word in struct])
    elif isinstance(model, StockPoisson):
        duration = np.where(np.isinf(model.stop), files.FOREVER, model.stop - model.start)
        # Each of the three is u32.32, with its fraction first.
        hertz, fraction = np.divmod(model.hertz, RATE_ONE)
        structs.append([fraction * RATE_ONE, hertz, 0, model.start, 0, duration])
    return [
        np.column_stack([np.broadcast_to(word, population.size) for word in struct])
        .astype(np.int64)
        .astype(files.WORDS)
        for struct in structs
    ]
