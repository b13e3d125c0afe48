"""The `loihi` target."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from nmc.ir.features import Features
from nmc.ir.integer import IntegerFormats
from nmc.ir.machine import Layout, Machine
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.ir.store import collector_paused
from nmc.passes.expand.chip_relays import RelayBetweenChips
from nmc.passes.legalise.prune import Prune
from nmc.passes.legalise.spiking_sums import SpikingPartialSums
from nmc.passes.legalise.standard import NEURON_PASSES, TIMING_PASSES
from nmc.passes.partition.tiling import TileConvolutions
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.quantise.by_population import ScaleByPopulation
from nmc.passes.standard import Partition
from nmc.passes.steps import counted_steps
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.targets.base import Emitted, Target
from nmc.targets.loihi.core import CoreLimits, LearningCosts
from nmc.targets.loihi.demands import demands
from nmc.targets.loihi.emit import emit
from nmc.targets.loihi.features import features
from nmc.targets.loihi.learning import LearnFromZero, RoundLearning
from nmc.targets.loihi.learning_phase import mean_updates, with_learning
from nmc.targets.loihi.load.machine import load
from nmc.targets.loihi.neuron import FORMATS
from nmc.targets.loihi.passes import CountTables
from nmc.targets.loihi.plan import StoragePlan
from nmc.targets.loihi.tiles import shared_weight_tiles
from nmc.targets.pairing import CheckPairing

SPARSE_SHARE = 0.6
"""A synapse with an index takes over twice the memory of one without, so only a layer with this many zeros gains."""


class LoihiTarget(Target):
    """Intel's Loihi 1: chips of 8 × 4 tiles of four cores, with integer LIF neurons and shared 8-bit weights."""

    kind: ClassVar[str] = "loihi"
    core: CoreLimits
    learning: LearningCosts = LearningCosts()

    @property
    def formats(self) -> IntegerFormats:
        core = self.core
        return replace(FORMATS, thresholds=core.threshold_profiles, weight_grids=core.synapse_formats, shared_rows=True)

    @property
    def features(self) -> Features:
        return features(self.core)

    def pipeline(self) -> Pipeline:
        prune = Prune(SPARSE_SHARE, convolutions=False)
        return Pipeline(
            target=self.kind,
            legalise=(prune, *NEURON_PASSES, LearnFromZero(), SpikingPartialSums(), *TIMING_PASSES, CheckPairing()),
            quantise=(ScaleByPopulation(), RoundLearning(), prune),
            partition=(Partition(), TileConvolutions(rule=shared_weight_tiles)),
            expand=(RelayBetweenChips(), CountTables()),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        return demands(StoragePlan.of(network, self.core))

    @collector_paused()
    def emit(self, program: Program, folder: Path) -> Emitted:
        return emit(StoragePlan.of(program.network, self.core), program.activity, program.placement, folder)

    @collector_paused()
    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.core)

    def carry(self, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        mesh = super().carry(machine, run, traced_hops)
        is_timed = machine.network.learns and mesh.metrics
        return with_learning(mesh, machine.mapping, self.learning, self.noc.tick_ns) if is_timed else mesh

    def own_energy(self, problem: Problem, mapping: Mapping) -> dict[str, float | None]:
        if not problem.network.learns:
            return {}
        updates = mean_updates(problem.network, mapping, problem.activity) * counted_steps(problem)
        return {"learning_energy_pj": updates * self.learning.update_pj}
