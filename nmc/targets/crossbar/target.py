"""The `crossbar` target."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.machine import Layout, Machine
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Resource
from nmc.ir.spikes import Activity
from nmc.passes.legalise.fan_in import SplitFanIn
from nmc.passes.legalise.prune import MergeSynapses, Prune
from nmc.passes.legalise.standard import NEURON_PASSES
from nmc.passes.legalise.ties import CentreThresholds
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.quantise.weights import RoundWeights, WeightLevels
from nmc.passes.schedule.share import ShareCores
from nmc.targets.base import Emitted
from nmc.targets.crossbar import devices, files, load, periphery, spice, wear
from nmc.targets.crossbar.devices import FaultMap
from nmc.targets.crossbar.emit import Emitter
from nmc.targets.crossbar.features import rows_taken, takes_columns, tile_features
from nmc.targets.crossbar.files import Arrays
from nmc.targets.crossbar.passes import CheckDevices, CheckLearning
from nmc.targets.crossbar.physical import Draw
from nmc.targets.crossbar.program import Programmer
from nmc.targets.crossbar.settings import CrossbarSettings
from nmc.targets.crossbar.slicing import choose_slicing, device_error
from nmc.targets.sharing import SharingTarget

SPARSE_SHARE = 0.75
"""Neighbours share their rows, so zeros cost nothing until most weights are zero."""


class CrossbarTarget(CrossbarSettings, SharingTarget):
    """Tiles of one memristive array and its digital neurons. Inputs stay off the chip."""

    kind: ClassVar[str] = "crossbar"
    assumed: ClassVar[dict[str, str]] = dict.fromkeys(
        ("energy", "time"), "the read pulse and voltage are example values"
    )
    more_precision: ClassVar[str] = "raise weights.bits and lower weights.tolerance with --set"

    @model_validator(mode="after")
    def _check_slicing(self) -> Self:
        choose_slicing(self)
        return self

    def priced(self) -> Self:
        """A neuron's update waits for its conversions, and each wave for the pulse that all arrays get at once."""
        cost = self.cost
        if self.area.enabled:
            cost = self.area.applied(
                cost, self.mesh.cores_per_router, self.array.neurons, 0, periphery.analog_mm2(self)
            )
        cost = cost.model_copy(update={"neuron_ns": cost.neuron_ns + periphery.conversion_ns(self)})
        noc = self.noc.model_copy(update={"barrier_ns": self.noc.barrier_ns + self.array.pulse_ns})
        return self.model_copy(update={"cost": cost, "noc": noc})

    def own_energy(self, problem: Problem, mapping: Mapping) -> dict[str, float | None]:
        """The arrays' own energy depends on their conductances, which only `emit` knows."""
        return {
            "converter_energy_pj": periphery.converter_energy_pj(self, problem),
            "driver_energy_pj": periphery.driver_energy_pj(self, problem, mapping),
            "array_read_energy_pj": None,
        }

    def programmer(self) -> Programmer:
        return Programmer(self, choose_slicing(self))

    @property
    def weight_levels(self) -> WeightLevels:
        slicing = choose_slicing(self)
        return WeightLevels(slicing.largest, device_error(self, slicing) * slicing.largest, self.aware.quantise)

    @property
    def features(self) -> Features:
        return tile_features(self.array.rows, self.programmer().sites)

    def pipeline(self) -> Pipeline:
        """A neuron's weights share one scale, so they are rounded before they are spread over partial sums."""
        return Pipeline(
            target=self.kind,
            legalise=(MergeSynapses(), Prune(SPARSE_SHARE), *NEURON_PASSES, CentreThresholds()),
            quantise=(CheckDevices(), CheckLearning(), RoundWeights(), Prune(SPARSE_SHARE), SplitFanIn()),
            schedule=(ShareCores(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        array, columns = self.array, choose_slicing(self).columns
        resources = (
            Resource("rows", array.rows, per_source=network.for_each_neuron(rows_taken)),
            Resource("columns", array.columns, per_neuron=float(columns) * takes_columns(network)),
            Resource("neurons", array.neurons, per_neuron=1.0),
        )
        return Demands(resources, network.sources)

    def emit(self, program: Program, folder: Path) -> Emitted:
        problem, mapping = program.problem, program.placement
        slot, programmer = mapping.slots(), self.programmer()
        arrays = Emitter(programmer, problem, mapping, slot, self._stuck(program)).write(folder)
        self._write_netlists(programmer, arrays, folder)
        self.emit_schedule(program, folder)
        writes = wear.learning_writes_per_step(program)
        findings = self._findings(problem, arrays, program.findings.metrics.get("swaps_per_step", 0.0) + (writes or 0))
        counted = {} if writes is None else {"learning_writes_per_step": writes}
        return Emitted(slot, replace(findings, metrics=findings.metrics | counted))

    def _stuck(self, program: Program) -> Callable[[int], Array]:
        """The stuck devices of each core, which all its phases meet."""
        topology = program.placement.topology
        if not self.faults.map:
            return lambda core: devices.draw_stuck(self, program.seed, 0, int(topology.physical_core(core)))
        measured, cores = program.attached(FaultMap), topology.physical_core(np.arange(topology.cores))
        x, y, index = (part.tolist() for part in topology.physical.position(cores))
        return lambda core: measured.stuck((x[core], y[core], index[core]))

    def _write_netlists(self, programmer: Programmer, arrays: Arrays, folder: Path) -> None:
        device, wanted, count = self.device, self.export.spice, len(arrays.core)
        for index in range(count * wanted) if isinstance(wanted, bool) else wanted:
            if index >= count:
                raise InputError(f"export.spice names array {index}, but the arrays are numbered 0 to {count - 1}")
            program, stuck = programmer.stored(arrays, index)
            cells = devices.with_stuck(program.conductance, stuck, device.g_min_us, device.g_max_us)
            volts = np.where(arrays.row_slot[index] >= 0, self.array.read_volts, 0.0)
            text = spice.netlist(f"array {index}, on core {arrays.core[index]}", cells, self.array.wire_ohm, volts)
            (folder / "spice").mkdir(exist_ok=True)
            (folder / "spice" / f"array{index}.cir").write_text(text, encoding="utf-8")

    def _findings(self, problem: Problem, arrays: Arrays, writes_per_step: float) -> Findings:
        energy = wear.read_energy_pj(self, arrays, problem)
        metrics = {"arrays": len(arrays.core), "array_read_energy_pj": energy}
        note = f"reading the {len(arrays.core):,} arrays takes {energy / 1e6:.3g} µJ"
        if math.isfinite(lifetime := wear.lifetime_steps(self, arrays, writes_per_step)):
            metrics["lifetime_steps"] = lifetime
            note += f", and the worst cell lasts an estimated {lifetime:.2g} steps"
            if problem.network.dt:
                metrics["lifetime_s"] = lifetime * problem.network.dt
        if arrays.stuck is not None:
            metrics["stuck_devices"] = int(np.count_nonzero(arrays.stuck))
        return Findings((note,), metrics)

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load.decode(folder, layout, self, choose_slicing(self).column_codes)

    @property
    def draws(self) -> int:
        if self.faults.rate or not devices.is_perfect(self.device):
            return self.device.draws
        converter = self.converter
        return int(bool(self.faults.map or self.array.wire_ohm or converter.bits or converter.step != 1))

    def physical(self, folder: Path, machine: Machine, draw: int) -> Network:
        if draw < 0:
            raise InputError(f"draws are numbered from 0, not {draw}")
        if machine.network.learns:
            return machine.network  # as `CheckLearning` has said
        layout = Layout(machine.network, machine.mapping, machine.mapping.slots())
        arrays, programmer = files.read_arrays(folder, self), self.programmer()
        with store.reading(folder / files.ARRAYS):
            if not arrays.wired_as(programmer.slicing.column_codes):
                raise InputError(files.OTHER_SLICING)
        return Draw(programmer, arrays, layout, draw).network(machine.network)
