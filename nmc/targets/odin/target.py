"""The `odin` target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from nmc.ir.features import Features
from nmc.ir.findings import Bottleneck, Change, Findings
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Resource
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.gains import FoldGains
from nmc.passes.legalise.standard import NEURON_PASSES
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.targets.base import Emitted, Target
from nmc.targets.odin.emit import emit
from nmc.targets.odin.load import event_faults, load
from nmc.targets.odin.lower import ToOdinNeurons
from nmc.targets.odin.rows import NO_ROW, REMEDY, Crossbar, size_faults
from nmc.targets.odin.settings import LONGEST_DELAY, ROWS, OdinCore, variant

HELD = {Feature.BIAS, Feature.RESET_TO_VALUE, Feature.MULTI_SPIKE, Feature.POISSON, Feature.CUSTOM_MODEL}
FITTED = {Feature.LEAK, Feature.NO_MEMORY, Feature.FLOOR, Feature.SUBTRACT}
CYCLES_PER_NEURON = 2


@dataclass(frozen=True)
class PriceEvents(Pass):
    """Every event visits every neuron, whether or not a synapse leads there."""

    stage: ClassVar[Stage] = "schedule"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        core, crossbar, activity = program.setting("core", OdinCore), Crossbar.of(program.network), program.activity
        events = activity.counts @ (crossbar.rows != NO_ROW).sum(axis=1) + activity.steps * len(crossbar.each_step)
        visited = len(crossbar.core.neurons) if core.tiny else ROWS
        cycles = events * (1 + CYCLES_PER_NEURON * visited)
        metrics = {"step_time_ns": cycles * program.chip.noc.cycle_ns / activity.steps, "packets": 0.0}
        if core.operation_pj is not None:
            metrics |= {"synapse_energy_pj": events * visited * core.operation_pj, "neuron_energy_pj": 0.0}
        bottleneck = Bottleneck("core", "the core", 1.0)
        faster = Change("time", "double the clock", factors={"noc.cycle_ns": 0.5}, time_ratio=0.5)
        figures = {name: float(value) for name, value in metrics.items()}
        return program.with_findings(Findings(metrics=figures, bottleneck=bottleneck, changes=(faster,)))


class OdinTarget(Target):
    """ODIN and tinyODIN: one crossbar of 256 neurons without a time step, as open RTL for FPGAs."""

    kind: ClassVar[str] = "odin"
    assumed: ClassVar[dict[str, str]] = {"time": "the clock is that of the FPGA, and 100 MHz is a guess"}
    fixed_fabric: ClassVar[bool] = True
    more_precision: ClassVar[str] = "train with weights of 3 bits and a sign, each small against its threshold"
    core: OdinCore

    @property
    def features(self) -> Features:
        neuron = HELD if self.core.tiny else HELD | {Feature.SDSP}
        chip = variant(self.core.tiny)
        return Features(
            chip=chip.name,
            neuron=neuron,
            imitated=FITTED,
            delays=(0, LONGEST_DELAY),
            too_large=lambda network: size_faults(network, chip),
        )

    def pipeline(self) -> Pipeline:
        return Pipeline(
            target=self.kind,
            legalise=(*NEURON_PASSES, FoldGains()),
            quantise=(ToOdinNeurons(),),
            schedule=(PriceEvents(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        """A source takes a row, though it is off the chip."""
        is_source = network.for_each_neuron(lambda population: population.model.is_source)
        rows = Resource("rows", ROWS, per_neuron=1.0, per_source=is_source.astype(np.float64), remedy=REMEDY)
        return Demands((rows,), network.sources)

    def emit(self, program: Program, folder: Path) -> Emitted:
        crossbar = Crossbar.of(program.network)
        emit(crossbar, self.core.tiny, program.profile.run, folder)
        return Emitted(crossbar.slot.astype(np.int32))

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.core.tiny)

    def replay(self, folder: Path, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        """There is no mesh: the file of events is played on the programmed core."""
        return MeshRun(run, tuple(event_faults(folder, self.core.tiny, replace(run, network=machine.network))))
