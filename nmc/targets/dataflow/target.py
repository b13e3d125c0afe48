"""The `dataflow` target."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

import numpy as np

from nmc.errors import CheckError
from nmc.ir import store
from nmc.ir.features import Features
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.base import Pass
from nmc.passes.legalise.inputs import NarrowInputs
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.quantise.weights import RoundWeights, WeightLevels
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.targets.base import Emitted, Target
from nmc.targets.dataflow import files
from nmc.targets.dataflow.layers import layers_of
from nmc.targets.dataflow.load.machine import load, read_instructions
from nmc.targets.dataflow.load.memory import check_transfers
from nmc.targets.dataflow.load.values import check_values
from nmc.targets.dataflow.passes import FuseAndTile, Instructions, LayerByLayer, OneCore
from nmc.targets.dataflow.settings import Accelerator

_LACKS = {
    Feature.STDP,
    Feature.SHORT_TERM_PLASTICITY,
    Feature.CUSTOM_MODEL,
    Feature.HODGKIN_HUXLEY,
    Feature.IZHIKEVICH,
    Feature.ADEX,
    Feature.GRADED_SPIKES,
    Feature.SENDS_VOLTAGE,
    Feature.PARTIAL_SUM,
}
"""Learning, membranes beyond the linear one, and signals between layers that are not whole numbers."""


class DataflowTarget(Accelerator, Target):
    """An accelerator that runs a network of any size in tiles, through a hierarchy of memories."""

    kind: ClassVar[str] = "dataflow"
    assumed: ClassVar[dict[str, str]] = {"time": "its source counts cycles, and the clock of 1 GHz is a guess"}
    fixed_fabric: ClassVar[bool] = True
    more_precision: ClassVar[str] = "raise bits.weight with --set"
    other_passes: ClassVar[tuple[Pass, ...]] = (LayerByLayer(),)

    @property
    def accelerator(self) -> Accelerator:
        return self

    @property
    def features(self) -> Features:
        return Features(chip=self.kind, neuron=frozenset(Feature) - _LACKS, most_input_spikes=2**self.bits.count - 1)

    @property
    def weight_levels(self) -> WeightLevels:
        return WeightLevels(2 ** (self.bits.weight - 1) - 1)

    def pipeline(self) -> Pipeline:
        return Pipeline(
            target=self.kind,
            legalise=(NarrowInputs(),),
            quantise=(RoundWeights(),),
            partition=(OneCore(),),
            schedule=(FuseAndTile(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        return Demands((), network.sources)

    def emit(self, program: Program, folder: Path) -> Emitted:
        layers, table = (schedule := program.attached(Instructions)).layers, schedule.table
        store.save(folder / files.NETWORK, store.bare(program.network))
        names = np.array([layer.name for layer in layers])
        shapes = np.array([(layer.channels, layer.height, layer.width) for layer in layers])
        np.savez_compressed(
            folder / files.SCHEDULE, version=files.VERSION, name=names, shape=shapes, instructions=table
        )
        return Emitted(program.placement.slots())

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.bits)

    def replay(self, folder: Path, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        """There is no mesh: the proof is to run the instructions."""
        instructions, layers = read_instructions(folder), layers_of(machine.network, self.bits)
        if (steps := instructions["step_end"].max(initial=0)) != run.chip_steps:
            return MeshRun(run, (f"the schedule is for samples of {steps:,} steps, but these have {run.chip_steps:,}",))
        try:
            check_transfers(instructions, layers, run.chip_steps, self)
            check_values(instructions, layers, run)
        except CheckError as fault:
            return MeshRun(run, (str(fault),))
        return MeshRun(run, ())
