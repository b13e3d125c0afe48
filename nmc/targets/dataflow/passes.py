"""The dataflow accelerator's own passes."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.findings import Bottleneck, Change, Findings
from nmc.ir.mapping import Mapping
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program
from nmc.targets.dataflow.files import Layer
from nmc.targets.dataflow.instructions import instructions
from nmc.targets.dataflow.layers import layers_of
from nmc.targets.dataflow.prices import dram_floor_pj, dram_pj, kept_state_bits, sample_costs
from nmc.targets.dataflow.schedule import Round
from nmc.targets.dataflow.search import best_schedule, layer_by_layer
from nmc.targets.dataflow.settings import Accelerator

MOST_STACKS_NAMED = 12


@dataclass(frozen=True, eq=False)
class Instructions:
    """The program of one sample."""

    layers: list[Layer]
    table: Array


@dataclass(frozen=True)
class OneCore(Pass):
    """Give every neuron to the accelerator's one array."""

    stage: ClassVar[Stage] = "partition"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        core = program.network.for_each_neuron(lambda population: -int(population.model.is_source))
        return program.with_mapping(Mapping(program.chip.topology(1), core.astype(np.int32)))


class _Scheduling(Pass):
    stage: ClassVar[Stage] = "schedule"
    replaces_stage: ClassVar[bool] = True

    @abstractmethod
    def schedule(self, program: Program, layers: list[Layer], chip: Accelerator) -> list[Round]: ...

    def run(self, program: Program) -> Program:
        chip = program.setting("accelerator", Accelerator)
        layers = layers_of(program.network, chip.bits)
        return _scheduled(program, layers, self.schedule(program, layers, chip), chip)


@dataclass(frozen=True)
class FuseAndTile(_Scheduling):
    """Search the fusion of layers, their tiles and their batches of steps."""

    def schedule(self, program: Program, layers: list[Layer], chip: Accelerator) -> list[Round]:
        return best_schedule(layers, program.sample_steps, chip, program.objective)


@dataclass(frozen=True)
class LayerByLayer(_Scheduling):
    """The baseline: one whole layer for one step at a time."""

    def schedule(self, program: Program, layers: list[Layer], chip: Accelerator) -> list[Round]:
        return layer_by_layer(layers, chip)


def _scheduled(program: Program, layers: list[Layer], schedule: list[Round], chip: Accelerator) -> Program:
    steps = program.sample_steps
    table = instructions(layers, schedule, steps, chip.keep_state)
    costs, samples = sample_costs(table, layers, chip), program.activity.steps / steps
    stacks = [stack for turns in schedule for stack in turns.stacks]
    state_bits = kept_state_bits(layers, chip)
    metrics = {
        "array_energy_pj": samples * costs["array_pj"],
        "buffer_energy_pj": samples * costs["buffers_pj"],
        "dram_energy_pj": samples * costs["dram_pj"],
        "dram_bits": samples * costs["dram_bits"],
        "dram_floor_pj": samples * dram_floor_pj(layers, steps, chip),
        "kept_state_pj": samples * float(dram_pj(state_bits, state_bits, chip)),
        "step_time_ns": costs["ns"] / steps,
        "phases": len(stacks),
        "packets": 0,
    }
    notes = [f"phase {number}: {stack.describe(layers)}" for number, stack in enumerate(stacks[:MOST_STACKS_NAMED])]
    notes.append(f"a neuron's state is priced at {chip.bits.state} bits a variable, and simulated in floating point")
    changes = [_doubled(table, layers, chip, costs)]
    if chip.keep_state:
        words = "start each sample at rest, if samples do not follow on from one another"
        changes.append(Change("energy", words, {"keep_state": False}, added_pj=-metrics["kept_state_pj"]))
    findings = Findings(tuple(notes), metrics, bottleneck=_bottleneck(costs), changes=tuple(changes))
    return program.with_attachment(Instructions(layers, table)).with_findings(findings)


def _doubled(table: Array, layers: list[Layer], chip: Accelerator, costs: dict[str, float]) -> Change:
    """The best of the sizes that could be doubled, under the same instructions."""
    sizes = [("array", axis) for axis in ("output_channels", "input_channels", "positions")]

    def doubled(part: str, size: str) -> Change:
        settings = getattr(chip, part)
        larger = chip.model_copy(update={part: settings.model_copy(update={size: 2 * getattr(settings, size)})})
        ratio = sample_costs(table, layers, larger)["ns"] / (costs["ns"] or 1.0)
        what = "the bandwidth of DRAM" if part == "dram" else f"the array's {size.replace('_', ' ')}"
        return Change("time", f"double {what}", factors={f"{part}.{size}": 2.0}, time_ratio=ratio)

    tried = [("dram", "bits_per_ns")] if _bottleneck(costs).kind == "dram" else sizes
    return min((doubled(*size) for size in tried), key=lambda change: change.time_ratio or 0.0)


def _bottleneck(costs: dict[str, float]) -> Bottleneck:
    dram_share = costs["waiting_for_dram_ns"] / (costs["ns"] or 1.0)
    waits = Bottleneck("dram", "DRAM", dram_share), Bottleneck("core", "the array", 1 - dram_share)
    return max(waits, key=lambda wait: wait.share)
