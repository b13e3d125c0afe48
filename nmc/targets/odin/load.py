"""Play the SPI frames into the core's memories, and read the network out of those."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.projections import Sparse
from nmc.sim.network import Run
from nmc.targets.odin import files
from nmc.targets.odin.neuron import BISTABILITY, LEAK, NEURON, PARAMETERS, SDSP, CoreState, OdinNeuron, play
from nmc.targets.odin.settings import ROWS

UNWRITTEN = -1


class Memories:
    def __init__(self, folder: Path, tiny: bool) -> None:
        self.tiny, self.form = tiny, files.format_of(tiny)
        self.registers: dict[int, int] = {}
        self.neuron_bytes = np.full((ROWS, self.form.neuron_bytes), UNWRITTEN)
        self.nibbles = np.full((ROWS, ROWS), UNWRITTEN)
        with store.reading(folder / files.SPI):
            for line in (folder / files.SPI).read_text(encoding="ascii").split():
                self._write(*divmod(int(line, 16), 1 << files.DATA_BITS))

    def _write(self, address: int, data: int) -> None:
        space, location = address >> files.SPACE_SHIFT & 3, address & 0xFFFF
        if address >> 18 != 1 or space > files.SYNAPSES or (space != files.REGISTERS and data > 0xFF):
            raise InputError(f"the frame {address:05x}{data:05x} is no write of a register or a whole byte")
        if space == files.REGISTERS:
            self.registers[location] = data
        elif not (self.registers.get(files.GATE) and self.registers.get(files.OPEN_LOOP)):
            raise InputError("a memory is written while the gate is open or the loop is closed")
        elif space == files.NEURONS:
            self.neuron_bytes[location & 0xFF, location >> 8] = data
        else:
            post = (location & 31) << 3 | (location >> 13 & 3) << 1
            self.nibbles[location >> 5 & 0xFF, post : post + 2] = data & 15, data >> 4

    def field(self, name: str) -> Array:
        lowest, width = self.form.fields.get(name, (0, 0))
        bits = np.unpackbits(self.neuron_bytes.astype(np.uint8), axis=1, bitorder="little")
        return np.asarray(bits[:, lowest : lowest + width] @ (1 << np.arange(width)))

    def core(self, neurons: int) -> CoreState:
        table, nibbles = np.zeros(neurons, NEURON), self.nibbles[:, :neurons].clip(min=0)
        for name in PARAMETERS:
            table[name] = self.field(name)[:neurons]
        if self.tiny:
            return CoreState.of(True, table, (nibbles ^ 8) - 8, np.zeros(nibbles.shape, bool))
        inhibits = [self.registers.get(files.FIRST_SIGNS + row // 16, 0) >> row % 16 & 1 for row in range(ROWS)]
        return CoreState.of(
            False, table, (nibbles & 7) * (1 - 2 * np.array(inhibits)[:, None]), nibbles >= files.MAPPED
        )

    def faults(self, neurons: int, fired_rows: list[int]) -> Iterator[str]:
        wanted = {files.GATE: 0, files.OPEN_LOOP: 0} | self.form.fixed_registers
        wanted |= {files.HIGHEST_NEURON: neurons - 1} if self.tiny else {}
        signs = () if self.tiny else range(files.FIRST_SIGNS, files.FIRST_SIGNS + ROWS // files.SIGNS_PER_REGISTER)
        is_wrong = any(self.registers.get(register) != value for register, value in wanted.items())
        if is_wrong or any(register not in self.registers for register in signs):
            yield "a register is unset, or has a value under which the core would not run the network"
        visited, rows = neurons if self.tiny else ROWS, [*range(neurons), *fired_rows]
        if (self.neuron_bytes[:visited] == UNWRITTEN).any() or (self.nibbles[rows, :visited] == UNWRITTEN).any():
            yield "a neuron or synapse that events visit is never written, and has no reset value"
        switched_on = all(
            self.field(name)[:neurons].all() for name in ("is_lif", "leaks", "has_calcium") if not self.tiny
        )
        if not switched_on or self.field("state")[:neurons].any() or self.field("mute")[:neurons].any():
            yield "a neuron is mute, is not at rest, or is not a leaky neuron with calcium"
        if not self.field("mute")[neurons:visited].all():
            yield "a neuron that the network does not use is not mute"

    def events(self, words: Any) -> Array:
        words = np.asarray(words, np.int64)
        rows = words >> self.form.spike_shift
        is_spike = (rows << self.form.spike_shift | self.form.spike_suffix == words) & (rows >= 0) & (rows < ROWS)
        kinds = [is_spike, words == self.form.leak_event, words == files.BISTABILITY_EVENT]
        if not np.any(kinds, axis=0).all():
            raise InputError("an address event is no spike, leak or bistability")
        return np.asarray(np.select(kinds, [rows, LEAK, BISTABILITY]))


def load(folder: Path, layout: Layout, tiny: bool) -> Machine:
    memories, skeleton, on_chip = Memories(folder, tiny), layout.skeleton, layout.slot >= 0
    core = memories.core(int(on_chip.sum()))
    with store.reading(folder / files.PORTS):
        ports = json.loads((folder / files.PORTS).read_bytes())
        store.check_version(ports["version"], files.VERSION)
        each_step, sources = memories.events(ports["each_step"]), [memories.events(words) for words in ports["sources"]]
        rows_of = dict(zip(np.flatnonzero(~on_chip).tolist(), sources, strict=True))
        rule = SDSP(bistability=int(ports["bistability"]))
    rows = [rows_of.get(neuron, layout.slot[[neuron]]) for neuron in range(skeleton.neurons)]
    weight, learns = (np.array([table[each].sum(axis=0) for each in rows]) for table in (core.weight, core.learns))
    numbers = {name: core.neurons[name] for name in PARAMETERS} | {
        "bias": core.weight[each_step[each_step >= 0]].sum(axis=0)
    }
    populations = []
    for population in skeleton.populations:
        slots = layout.slot[skeleton.span(population.name)]
        if not population.model.is_source:
            population = replace(population, model=OdinNeuron(tiny=tiny, **{k: v[slots] for k, v in numbers.items()}))
        populations.append(population)
    projections = tuple(_projections(skeleton, layout.slot, weight, learns > 0, rule))
    faults = tuple(
        memories.faults(len(core.neurons), [row for row in np.concatenate([each_step, *sources]) if row >= 0])
    )
    return Machine(replace(skeleton, populations=tuple(populations), projections=projections), layout.mapping, faults)


def _projections(skeleton: Network, slot: Array, weight: Array, learns: Array, rule: SDSP) -> Iterator[Sparse]:
    for source, target in itertools.product(skeleton.populations, repeat=2):
        if not target.model.is_source:
            block = np.ix_(np.r_[skeleton.span(source.name)], slot[skeleton.span(target.name)])
            backward = skeleton.position(source.name) >= skeleton.position(target.name) and not source.model.is_source
            for plasticity in (None, rule):
                pre, post = np.nonzero(learns[block] if plasticity else weight[block] * ~learns[block])
                if len(pre):
                    ends = {"source": source.name, "target": target.name, "plasticity": plasticity}
                    values = weight[block][pre, post].astype(np.float64)
                    yield Sparse.from_edges(
                        (source.size, target.size), pre, post, weight=values, delay=int(backward), **ends
                    )


def event_faults(folder: Path, tiny: bool, run: Run) -> list[str]:
    """Play the file of events on the programmed core. Its spikes must be those of the network."""
    on_chip = [run[each.name] for each in run.network.populations if not each.model.is_source]
    expected, memories = np.concatenate(on_chip, axis=2), Memories(folder, tiny)
    core = memories.core(expected.shape[2])
    with store.reading(folder / files.EVENTS):
        sample, step, words = np.load(folder / files.EVENTS).T
        events = memories.events(words)
        for number, counts in enumerate(expected):
            event, neuron = play(core.copy(), events[sample == number])
            np.subtract.at(counts, (step[sample == number][event], neuron), 1)
            if counts.any():
                return [
                    f"the events of sample {number} make the core fire otherwise in step {counts.any(axis=1).argmax()}"
                    f"; {files.EVENTS} holds the inputs of the compile, and `nmc run` takes others"
                ]
    return []
