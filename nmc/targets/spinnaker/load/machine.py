"""Turn a SpiNNaker configuration back into a network, from its files alone."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, owners, spans
from nmc.ir.machine import Layout, Machine
from nmc.ir.mapping import Trees
from nmc.ir.network import Network, Population
from nmc.ir.projections import MAX_DELAY, Sparse
from nmc.ir.rows import sort_by_source
from nmc.ir.settings import MeshSettings
from nmc.ir.store import reading
from nmc.jit import thread_map
from nmc.targets.decoding import projections_from_edges
from nmc.targets.spinnaker import files
from nmc.targets.spinnaker.boards import Boards, read_boards
from nmc.targets.spinnaker.load.cores import LoadedCore, core_faults, decode_populations, read_cores
from nmc.targets.spinnaker.load.routes import replay_keys
from nmc.targets.spinnaker.load.rows import decode_synapses, table_faults
from nmc.targets.spinnaker.neurons import DelayStage
from nmc.targets.spinnaker.settings import COLOUR_BITS, CORES_PER_CHIP, CoreSettings, MachineSettings

OUTDATED = "this build holds integers that SpiNNaker's stock programs cannot be given; compile it again for a board"


def load(folder: Path, layout: Layout, mesh: MeshSettings, machine: MachineSettings, core: CoreSettings) -> Machine:
    with reading(path := folder / files.MACHINE):
        text = path.read_text(encoding="utf-8")
    boards, mapping = read_boards(text, str(path), mesh, machine), layout.mapping
    if (boards.topology.width, boards.topology.height) != (mapping.topology.width, mapping.topology.height):
        raise InputError(f"{path} describes a machine of another size than the layout's")
    cores = read_cores(folder, layout)
    populations, faults = decode_populations(layout, cores), []
    network = replace(layout.skeleton, populations=populations)
    key = np.zeros(network.neurons, np.int64)
    for each in cores:
        key[each.neurons] = each.keys()
    if len(np.unique(key[key >= 0])) < np.count_nonzero(key >= 0):
        faults.append("two neurons send the same key")
    trees, route_faults = replay_keys(folder / files.ROUTING_TABLES, boards, key, mapping.core)
    heard = _Heard(trees)

    def incoming(population: Population) -> Sequence[Sparse]:
        homes = set(np.unique(mapping.core[network.span(population.name)]).tolist())
        holders = [each for each in cores if each.number in homes]
        if isinstance(population.model, DelayStage):
            return _delayed(network, holders, key, heard)
        rules = () if population.model.is_source else (None, *holders[0].rules)
        return [p for rule in rules for p in decode_synapses(folder, network, population, holders, key, heard, rule)]

    projections = tuple(projection for found in thread_map(incoming, populations) for projection in found)
    faults += (
        route_faults + _placement_faults(folder, boards, cores, trees) + _memory_faults(folder, boards, cores, core)
    )
    for each in cores:
        if each.has_rows:
            faults += table_faults(files.core_file(folder, each.place, files.POPULATION_TABLE))
    notes = (OUTDATED,) if cores[0].header.version == 1 else ()
    return Machine(replace(network, projections=projections, notes=notes), replace(mapping, trees=trees), tuple(faults))


class _Heard:
    """The neurons whose packets reach a core."""

    def __init__(self, trees: Trees) -> None:
        self.trees, self.tree = trees, owners(trees.start)
        self.first_sender, self.senders = sort_by_source(trees.of_neuron + 1, len(trees.start))
        self.nodes = np.argsort(trees.router, kind="stable")
        self.routers = trees.router[self.nodes]

    def __call__(self, core: LoadedCore) -> Array:
        router, index = divmod(core.number, CORES_PER_CHIP)
        nodes = self.nodes[slice(*np.searchsorted(self.routers, np.array([router, router + 1], self.routers.dtype)))]
        arriving = self.tree[nodes[self.trees.cores[nodes] >> index & 1 > 0]] + 1
        first = self.first_sender[arriving]
        return self.senders[spans(first, self.first_sender[arriving + 1] - first)].astype(np.int64)


def _delayed(network: Network, cores: list[LoadedCore], key: Array, heard: _Heard) -> Sequence[Sparse]:
    """A delay core takes the keys of a block of one core's neurons, and sends each again at the end of every stage."""
    found = []
    for core in cores:
        extension, sources = core.extension, heard(core)
        slot = key[sources] - extension.source_key >> COLOUR_BITS
        mine = (slot >= 0) & (slot < extension.source_neurons)
        for stage in range(len(core.neurons) // extension.source_neurons):
            relay = core.neurons[stage * extension.source_neurons + slot[mine]]
            delay = min((stage + 1) * extension.stage_steps, MAX_DELAY)
            found.append(np.stack([sources[mine], relay, np.full(len(relay), delay)]))
    source, relay, delays = np.concatenate([np.zeros((3, 0), np.int64), *found], axis=1)
    return projections_from_edges(network, source, relay, np.ones(len(relay), np.float32), delays, 0 * relay)


def _placement_faults(folder: Path, boards: Boards, cores: list[LoadedCore], trees: Trees) -> list[str]:
    with reading(path := folder / files.PLACEMENTS):
        listed = sorted((entry["x"], entry["y"], entry["p"]) for entry in json.loads(path.read_bytes()))
    faults = [f"core {core.place} is dead or the system's" for core in cores if not boards.topology.live[core.number]]
    if listed != sorted(core.place for core in cores):
        faults.append(f"{files.PLACEMENTS} lists other cores than those that hold neurons")
    listening = np.zeros(boards.topology.routers, np.uint32)
    for core in cores:
        listening[core.number // CORES_PER_CHIP] |= (core.has_rows or core.kind == files.DELAY) << core.place[2]
    for router in trees.router[trees.cores & ~listening[trees.router] > 0][:1].tolist():
        faults.append(f"chip {boards.topology.name_router(router)} delivers packets to a core that takes none")
    return faults


def _memory_faults(folder: Path, boards: Boards, cores: list[LoadedCore], settings: CoreSettings) -> list[str]:
    sdram, faults = dict.fromkeys(boards.chips, 0), []
    for core in cores:
        parts = (files.NEURONS, files.POPULATION_TABLE, files.ROWS) if core.has_rows else (files.NEURONS,)
        sizes = {part: files.core_file(folder, core.place, part).stat().st_size for part in parts}
        faults += core_faults(core, sizes.get(files.POPULATION_TABLE, 0), settings)
        sdram[core.place[:2]] = sdram.get(core.place[:2], 0) + sum(sizes.values())
    return faults + [
        f"chip {place} needs {sdram[place]:,} bytes of SDRAM, but has {chip.sdram:,}"
        for place, chip in boards.chips.items()
        if sdram[place] > chip.sdram
    ]
