"""The crossbar's own passes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

import numpy as np

from nmc.errors import FitError
from nmc.ir.findings import Findings
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program
from nmc.targets.crossbar.features import learners
from nmc.targets.crossbar.settings import CrossbarSettings
from nmc.targets.crossbar.slicing import choose_slicing, device_error
from nmc.targets.encoding import Edges


@dataclass(frozen=True)
class CheckDevices(Pass):
    """Read the fault map, before time is spent on mapping, and report the slicing with its predicted error."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        chip = cast(CrossbarSettings, program.chip)
        if chip.faults.map:
            from nmc.targets.crossbar.fault_map import read_fault_map

            program = program.with_attachment(read_fault_map(Path(chip.faults.map), chip))
        slicing = choose_slicing(chip)
        note = (
            f"weights are {chip.weights.encoding}, in slices of {', '.join(map(str, slicing.widths))} bits, "
            f"so a neuron takes {slicing.columns} columns"
        )
        return program.with_findings(Findings((note,), {"predicted_device_error": device_error(chip, slicing)}))


@dataclass(frozen=True)
class CheckLearning(Pass):
    """Refuse plastic synapses that an array cannot hold: they are never moved to partial sums or added up."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, learning = program.network, learners(program.network)
        for name in learning:
            synapses = Edges.of(network, network.into(name))
            if np.ptp(synapses.delay) or np.ptp(synapses.receptor):
                raise FitError(f"{name!r} learns, so on the crossbar all its synapses need one delay and one receptor")
            if len(np.unique(synapses.pre.astype(np.int64) * network.neurons + synapses.post)) < len(synapses.pre):
                raise FitError(f"{name!r} learns, so on the crossbar no two of its synapses may join the same neurons")
        draws = program.setting("draws", int)
        if learning and draws:
            reason = f"{learning[0]!r} learns, and a network that learns is simulated with ideal devices and wires only"
            return program.with_findings(Findings(inexact=(reason,)))
        return program
