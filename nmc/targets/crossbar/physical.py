"""The network that one seeded draw of real devices runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, grouped, offsets, owners
from nmc.ir.machine import Layout
from nmc.ir.network import Network, Population
from nmc.ir.neurons import PartialSum
from nmc.ir.projections import Projection, Sparse
from nmc.targets.crossbar import devices
from nmc.targets.crossbar.features import in_arrays
from nmc.targets.crossbar.files import Arrays, addressed
from nmc.targets.crossbar.program import Programmer
from nmc.targets.crossbar.readout import NOISE_BITS, Banks, ReadOut, Repeater
from nmc.targets.crossbar.wires import effective_conductance
from nmc.targets.encoding import Edges


class RealArray(NamedTuple):
    """One array of a draw, without its unused rows and sites."""

    source: Array
    neuron: Array
    weight: Array
    """(sources, neurons): the integers that it should hold."""
    reading: Array
    """(sources, neurons, slices): what a spike adds to each converter, in levels."""
    variance: Array | None
    """Of the read noise in that."""


class _Bank(NamedTuple):
    source: Array
    delay: int
    reading: Array
    feeds: Array


@dataclass(frozen=True, eq=False)
class Draw:
    programmer: Programmer
    arrays: Arrays
    layout: Layout
    number: int

    def real_arrays(self) -> list[RealArray]:
        arrays, programmer = self.arrays, self.programmer
        sources = addressed(self.layout, arrays.row_core, arrays.row_slot)
        first_columns = np.arange(programmer.sites) * programmer.slicing.columns
        neurons = addressed(self.layout, arrays.core[:, None], arrays.column_slot[:, first_columns])
        return programmer.each_array(lambda index: self._real(index, sources[index], neurons[index]), len(sources))

    def _real(self, index: int, source: Array, neuron: Array) -> RealArray:
        programmer, chip = self.programmer, self.programmer.chip
        seed, core = int(self.arrays.seed), int(self.layout.mapping.topology.physical_core(self.arrays.core[index]))
        program, stuck = programmer.stored(self.arrays, index)
        source, neuron = source[program.row], neuron[program.site]
        weight = programmer.weights(program)
        if self.number and chip.faults.rate:  # another chip, tested and programmed as the first one was
            stuck = devices.draw_stuck(chip, seed, self.number, core)
            program = programmer.program(weight, self.arrays.row_rate[index, program.row], stuck)
        # Without wires the rows do not affect each other, so the unused ones need no drawing.
        drawn, kept = (slice(None), program.row) if chip.array.wire_ohm else (program.row, slice(None))
        random = np.random.default_rng([seed, self.number, core, 1])
        cells, noise = devices.draw(chip.device, program.conductance[drawn], stuck[drawn], random)
        cells = effective_conductance(cells, chip.array.wire_ohm)[kept]
        reading = ((programmer.signal(cells) - program.zero) / program.step)[:, program.site].astype(np.float32)
        if not devices.has_read_noise(chip.device):
            return RealArray(source, neuron, weight, reading, None)
        variance = programmer.by_site((cells * noise[kept]) ** 2).sum(axis=3) / program.step**2
        return RealArray(source, neuron, weight, reading, variance[:, program.site].astype(np.float32))

    def network(self, ideal: Network) -> Network:
        """The user's populations, each behind a `ReadOut` that holds its arrays and adds its partial sums."""
        banks: dict[int, list[_Bank]] = {}
        wiring = _Wiring.of(ideal)
        for real in self.real_arrays():
            for position, bank in self._banks(real, wiring):
                banks.setdefault(position, []).append(bank)
        own = [p for p in ideal.populations if not isinstance(p.model, PartialSum)]
        added, projections = [], []
        for position in sorted(banks):
            population = ideal.populations[position]
            read_out, feeding = self._read_out(ideal, population, banks[position])
            own[position] = replace(population, model=Repeater(spikes=population.model.spiking))
            added.append(read_out)
            projections += feeding
        return replace(ideal, populations=(*own, *added), projections=tuple(projections))

    def _banks(self, real: RealArray, wiring: _Wiring) -> list[tuple[int, _Bank]]:
        """The sites of one population and delay are read together, while the populations that feed them drive rows."""
        sites, step = self.programmer.sites, self.programmer.chip.converter.step
        parts = [real.reading / step] + ([] if real.variance is None else [real.variance / step**2])
        reading = np.zeros((len(real.source), len(parts), sites, real.reading.shape[2]), np.float32)
        reading[:, :, : len(real.neuron)] = np.stack(parts, axis=1)
        target, delay, origin = wiring.serves[real.neuron], wiring.delay[real.neuron], wiring.population[real.source]
        flat, banks = reading.reshape(len(reading), -1), []
        for position, held in sorted(set(zip(target.tolist(), delay.tolist(), strict=True))):
            mine = np.flatnonzero((target == position) & (delay == held))
            drives = np.zeros(origin.max() + 1, bool)
            drives[origin[real.weight[:, mine].any(axis=1)]] = True
            rows = drives[origin]
            feeds = np.full(sites, -1, np.int32)
            feeds[mine] = wiring.feeds[real.neuron[mine]]
            banks.append((position, _Bank(real.source[rows], held, flat[rows], feeds)))
        return banks

    def _read_out(self, ideal: Network, user: Population, banks: list[_Bank]) -> tuple[Population, list[Projection]]:
        chip, seed = self.programmer.chip, (int(self.arrays.seed), self.number, ideal.position(user.name), 2)
        keys = np.concatenate([bank.delay * ideal.neurons + bank.source.astype(np.int64) for bank in banks])
        inputs, counts = np.unique(keys, return_counts=True)
        order = np.argsort(keys, kind="stable")
        noisy = devices.has_read_noise(chip.device)
        tables = Banks(
            start=offsets(counts),
            bank=owners(offsets([len(bank.source) for bank in banks]))[order],
            reading=np.concatenate([bank.reading for bank in banks])[order],
            feeds=np.stack([bank.feeds for bank in banks]),
            worth=self.programmer.slicing.place * chip.converter.step,
            most=2.0 ** (chip.converter.bits - 1) - 1 if chip.converter.bits else np.inf,
            noise=np.random.default_rng(seed).standard_normal(noisy << NOISE_BITS, np.float32),
        )
        name, size = ideal.unused_name(f"{user.name}.arrays"), max(len(inputs), user.size)
        model = ReadOut(neuron=user.model, neurons=user.size, banks=tables, seed=seed)
        shown = np.arange(user.size)
        projections: list[Projection] = [
            Sparse.from_edges((size, user.size), shown, shown, source=name, target=user.name)
        ]
        delay, source = np.divmod(inputs, ideal.neurons)
        for feeder, mine in grouped(ideal.population_of(source)).items():
            feeding, pre = ideal.populations[feeder], source[mine] - ideal.start[feeder]
            projections.append(
                Sparse.from_edges((feeding.size, size), pre, mine, delay=delay[mine], source=feeding.name, target=name)
            )
        origin = np.minimum(np.arange(size), user.size - 1) + ideal.span(user.name).start
        return Population(name, (size,), model, origin=origin), projections


class _Wiring(NamedTuple):
    """For each neuron of the decoded network."""

    population: Array
    delay: Array
    serves: Array
    """The position of the user's population that its columns feed."""
    feeds: Array
    """As in `Banks`."""

    @classmethod
    def of(cls, network: Network) -> _Wiring:
        population, neuron = owners(network.start), np.arange(network.neurons)
        delay, receptor = np.zeros(network.neurons, np.int64), np.zeros(network.neurons, np.int64)
        cells = Edges.of(network, in_arrays(network))
        links = Edges.of(network, set(network.projections) - set(in_arrays(network)))
        delay[cells.post], receptor[cells.post] = cells.delay, cells.receptor
        neuron[links.pre], receptor[links.pre] = links.post, links.receptor
        serves = population[neuron]
        return cls(
            population, delay, serves, receptor * np.diff(network.start)[serves] + neuron - network.start[serves]
        )
