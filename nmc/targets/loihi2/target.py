"""The `loihi2` target."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from nmc.ir import store
from nmc.ir.features import Features
from nmc.ir.integer import IntegerFormats
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.passes.expand.chip_relays import RelayBetweenChips
from nmc.passes.legalise.prune import Prune
from nmc.passes.legalise.spiking_sums import SpikingPartialSums
from nmc.passes.legalise.standard import NEURON_PASSES, TIMING_PASSES
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.targets.base import Emitted, Target
from nmc.targets.loihi2.demands import demands
from nmc.targets.loihi2.features import features
from nmc.targets.loihi2.load import load
from nmc.targets.loihi2.passes import BoundStepTime, ScaleForLava, SubtractInCurrent
from nmc.targets.loihi2.settings import FORMATS, NETWORK, Loihi2Core

SPARSE_SHARE = 0.65
"""A synapse with an index takes 21 bits in place of 8, so only a layer with this many zeros gains."""


class Loihi2Target(Target):
    """Intel's Loihi 2: Loihi 1's neuron with graded spikes, in cores of 8,192. It is handed on through Lava."""

    kind: ClassVar[str] = "loihi2"
    assumed: ClassVar[dict[str, str]] = {"time": "the latency of a hop is that of Loihi 1"}
    core: Loihi2Core

    @property
    def formats(self) -> IntegerFormats:
        return FORMATS

    @property
    def features(self) -> Features:
        return features(self.core)

    def pipeline(self) -> Pipeline:
        neurons = (Prune(SPARSE_SHARE, convolutions=False), *NEURON_PASSES, SubtractInCurrent())
        return Pipeline(
            target=self.kind,
            legalise=(*neurons, SpikingPartialSums(), *TIMING_PASSES),
            quantise=(ScaleForLava(),),
            expand=(RelayBetweenChips(),),
            schedule=(BoundStepTime(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        return demands(network, self.core)

    def emit(self, program: Program, folder: Path) -> Emitted:
        """Intel publishes no format for a core's memory, so the file is the network in the chip's integers."""
        store.save(folder / NETWORK, store.bare(program.network))
        return Emitted(program.placement.slots())

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.core)
