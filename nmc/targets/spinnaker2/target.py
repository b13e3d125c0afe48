"""The `spinnaker2` target."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from nmc.ir import store
from nmc.ir.fabric import Fabric
from nmc.ir.features import FanIn, Features
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network, Population
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.prune import Prune
from nmc.passes.legalise.spiking_sums import SpikingPartialSums
from nmc.passes.legalise.standard import NEURON_PASSES, TIMING_PASSES
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.targets.base import Emitted, Target
from nmc.targets.spinnaker2.demands import MEMORY, SENDER_BYTES, demands, sends_densely
from nmc.targets.spinnaker2.load import load
from nmc.targets.spinnaker2.quantise import ToPrograms
from nmc.targets.spinnaker2.settings import CORES_PER_CHIP, MAX_DELAY, NETWORK, VARIANTS, Spinnaker2Core

NEURON = {
    *(Feature.LEAK, Feature.NO_MEMORY, Feature.BIAS, Feature.INITIAL_VOLTAGE),
    *(Feature.NON_SPIKING, Feature.POISSON),
}
CURRENTS = {Feature.EXPONENTIAL_CURRENT, Feature.TWO_SYNAPSE_KINDS}
TO_VALUE = {Feature.RESET_TO_VALUE, Feature.REFRACTORY}
MODELS = (CURRENTS | TO_VALUE, CURRENTS | {Feature.SUBTRACT}, TO_VALUE | {Feature.ADAPTIVE_THRESHOLD})
"""No source says what a subtraction does in a refractory period, or under an adapted threshold."""
SPARSE_SHARE = 0.5
"""A synapse costs the same in a dense layer, but there the length of each row is known, which packs cores tighter."""


class Spinnaker2Target(Target):
    """SpiNNaker 2: chips of 148 ARM cores, with py-spinnaker2's float32 neurons and whole weights."""

    kind: ClassVar[str] = "spinnaker2"
    fixed_fabric: ClassVar[bool] = True
    more_precision: ClassVar[str] = "give the weights more bits with --set core.weights=wide"
    core: Spinnaker2Core

    @property
    def features(self) -> Features:
        widest = VARIANTS["_32bit"]

        def sender_bytes(network: Network, source: Population) -> float:
            return float(
                widest.sender_bytes(1) if sends_densely(network, source) else SENDER_BYTES + widest.synapse_bytes
            )

        room = self.core.memory_bytes - self.core.neuron_bytes
        return Features(
            chip="SpiNNaker 2",
            neuron=NEURON,
            choices=(MODELS,),
            delays=(1, MAX_DELAY),
            fan_in=(FanIn(MEMORY, room, cost=sender_bytes, most_cost=SENDER_BYTES + widest.synapse_bytes),),
        )

    def pipeline(self) -> Pipeline:
        neurons = (Prune(SPARSE_SHARE), *NEURON_PASSES)
        return Pipeline(
            target=self.kind, legalise=(*neurons, SpikingPartialSums(), *TIMING_PASSES), quantise=(ToPrograms(),)
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        tick, event = self.noc.tick_ns, self.cost.synapse_ns
        return demands(network, activity, self.core, tick / event if tick and event else math.inf)

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Fabric:
        """A chip's grid has places that run no neurons. No source at hand says which, so they are taken to be last."""
        across, up = self.mesh.chip or (1, 1)
        places = across * up * self.mesh.cores_per_router
        whole = super().topology(math.ceil(cores * max(places / CORES_PER_CHIP, 1)), corner)
        x, y, index = whole.position(np.arange(whole.cores))
        unused = (y % up * across + x % across) * whole.cores_per_router + index >= CORES_PER_CHIP
        dead = zip(x[unused].tolist(), y[unused].tolist(), index[unused].tolist(), strict=True)
        return replace(whole, dead_cores=whole.dead_cores.union(dead))

    def emit(self, program: Program, folder: Path) -> Emitted:
        """py-spinnaker2 lays out a core's memory itself, so the file is the network in the chip's numbers."""
        store.save(folder / NETWORK, store.bare(program.network))
        return Emitted(program.placement.slots())

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.core)
