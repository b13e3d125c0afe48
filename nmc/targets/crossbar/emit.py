"""Write the configuration: the weights of each tile go through the device-aware passes into its array."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import FitError
from nmc.ir import records, store
from nmc.ir.arrays import Array, grouped
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.neurons import Neuron, PartialSum, keywords
from nmc.targets.crossbar import devices, files
from nmc.targets.crossbar.features import in_arrays, takes_columns
from nmc.targets.crossbar.files import OFF_CHIP, UNUSED, Arrays
from nmc.targets.crossbar.program import Programmer
from nmc.targets.encoding import Edges

MOST_CELLS = 1 << 30


@dataclass(frozen=True, eq=False)
class Emitter:
    programmer: Programmer
    problem: Problem
    mapping: Mapping
    slot: Array
    stuck: Callable[[int], Array]
    """The stuck devices of a core."""

    def write(self, folder: Path) -> Arrays:
        arrays = self._arrays()
        files.save(folder / files.ARRAYS, arrays._asdict())
        self._write_neurons(folder)
        self._write_rules(folder)
        return arrays

    def _write_rules(self, folder: Path) -> None:
        """Each cell that learns, by the addresses of its row and its columns."""
        network, core = self.problem.network, self.mapping.core
        if not (plastic := [projection for projection in network.projections if projection.plasticity]):
            return
        pre, post, *_ = Edges.of(network, plastic)
        tables = {"row_core": core[pre], "row_slot": np.where(core[pre] == OFF_CHIP, pre, self.slot[pre])}
        tables |= {"core": core[post], "slot": self.slot[post]}
        rule = np.repeat(np.arange(len(plastic)), [projection.synapses for projection in plastic])
        files.save(folder / files.PLASTIC, tables | {"rule": rule})
        store.save(folder / files.RULES, tuple(projection.plasticity for projection in plastic))

    def _arrays(self) -> Arrays:
        array, network = self.programmer.chip.array, self.problem.network
        count = np.count_nonzero(np.bincount(self.mapping.core[takes_columns(network)]))
        if count * array.rows * array.columns > MOST_CELLS:
            raise FitError(f"{count:,} arrays are over the {MOST_CELLS:,} cells that nmc emits; use `nmc map`")
        synapses = Edges.of(network, in_arrays(network))
        learns = np.repeat([bool(p.plasticity) for p in in_arrays(network)], [p.synapses for p in in_arrays(network)])
        synapses = synapses.take((synapses.weight != 0) | learns.astype(bool))
        of_core = grouped(self.mapping.core[synapses.post])
        arrays = self._blank(np.array(list(of_core), self.mapping.core.dtype))

        def fill(index: int) -> None:
            core = int(arrays.core[index])
            self._fill(arrays, index, synapses.take(of_core[core]), self.stuck(core))

        self.programmer.each_array(fill, len(of_core))
        return arrays

    def _blank(self, core: Array) -> Arrays:
        programmer, chip = self.programmer, self.programmer.chip
        rows, columns = (len(core), chip.array.rows), (len(core), chip.array.columns)
        cells, converters = (*rows, chip.array.columns), (len(core), programmer.sites, len(programmer.slicing.widths))
        return Arrays(
            core=core,
            row_core=np.full(rows, UNUSED, np.int32),
            row_slot=np.full(rows, UNUSED, np.int32),
            row_rate=np.zeros(rows),
            column_slot=np.full(columns, UNUSED, np.int32),
            column_weight=np.zeros(columns, np.int32),
            column_bits=np.zeros(columns, np.int32),
            column_offset=np.zeros(columns, np.int32),
            step_us=np.empty(converters),
            zero_us=np.empty(converters),
            conductance_us=np.empty(cells, np.float32),
            known_error=np.zeros(len(core)),
            seed=np.array(self.problem.seed),
            nominal_us=np.empty(cells, np.float32) if devices.compensates(chip) else None,
            stuck=np.empty(cells, np.int8) if chip.faults.any else None,
        )

    def _fill(self, arrays: Arrays, index: int, synapses: Edges, stuck: Array) -> None:
        slicing, activity = self.programmer.slicing, self.problem.activity
        sources, source = np.unique(synapses.pre, return_inverse=True)
        neurons, neuron = np.unique(synapses.post, return_inverse=True)
        weight = np.zeros((len(sources), len(neurons)), np.int64)
        weight[source, neuron] = synapses.weight
        rate = activity.counts[sources] / activity.steps
        program = self.programmer.program(weight, rate, stuck)

        core = self.mapping.core[sources]
        arrays.row_core[index, program.row] = core
        arrays.row_slot[index, program.row] = np.where(core == OFF_CHIP, sources, self.slot[sources])
        arrays.row_rate[index, program.row] = rate
        columns = program.site[:, None] * slicing.columns + np.arange(slicing.columns)
        arrays.column_slot[index, columns] = self.slot[neurons, None]
        for table, codes in zip(arrays.column_codes, slicing.column_codes, strict=True):
            table[index, columns] = codes
        arrays.step_us[index], arrays.zero_us[index] = program.step, program.zero
        arrays.conductance_us[index] = program.conductance
        if arrays.stuck is not None:
            arrays.stuck[index] = stuck
        if arrays.nominal_us is not None:
            arrays.nominal_us[index] = program.nominal
            arrays.known_error[index] = self.programmer.known_error(*self.programmer.stored(arrays, index))

    def _write_neurons(self, folder: Path) -> None:
        """A table with a line for each neuron on the chip, and what a whole population shares."""
        network, core = self.problem.network, self.mapping.core
        tables = {"core": core, "slot": self.slot} | self._links()
        models: dict[str, dict[str, Any]] = {}
        parts: dict[str, Array] = {}
        for population in (p for p in network.populations if not p.model.is_source):
            model = population.model
            shared = models[population.name] = {"model": model.label}
            flat = keywords(model) if isinstance(model, Neuron) and model.receptors == 2 else None
            if flat is None and isinstance(model, Neuron):
                shared["parts"] = records.encode(model, parts)
            for name, value in (flat or {}).items():
                if value is None or isinstance(value, str | bool):
                    shared[name] = value
                else:
                    tables.setdefault(name, np.full(network.neurons, np.nan))[network.span(population.name)] = value
        listed = np.lexsort((self.slot, core))[np.count_nonzero(core == OFF_CHIP) :]
        files.save(folder / files.NEURONS, {name: table[listed] for name, table in tables.items()})
        (folder / files.MODELS).write_text(json.dumps({"version": files.VERSION, "models": models}, indent=1))
        if parts:
            files.save(folder / files.PARTS, parts)

    def _links(self) -> dict[str, Array]:
        """How long each neuron's read-out is held, the receptor it feeds, and where a partial sum goes."""
        network = self.problem.network
        delay, receptor = np.zeros(network.neurons, np.int32), np.zeros(network.neurons, np.int32)
        sum_core, sum_slot = np.full(network.neurons, UNUSED, np.int32), np.full(network.neurons, UNUSED, np.int32)
        for projection in network.projections:
            sources, targets = network.span(projection.source), network.span(projection.target)
            if isinstance(network[projection.source].model, PartialSum):
                served = projection.to_sparse().post + targets.start
                sum_core[sources], sum_slot[sources] = self.mapping.core[served], self.slot[served]
                receptor[sources] = projection.receptor
            else:
                delay[targets] = projection.delay_range[0]
                if not isinstance(network[projection.target].model, PartialSum):
                    receptor[targets] = projection.receptor
        return {"delay": delay, "receptor": receptor, "sum_core": sum_core, "sum_slot": sum_slot}
