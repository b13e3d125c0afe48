"""The `dynapse` target."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from nmc.errors import FitError
from nmc.ir.arrays import owners
from nmc.ir.features import Features
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Labels, Resource
from nmc.ir.settings import Settings
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.inputs import NarrowInputs
from nmc.passes.legalise.nearest import NearestModel
from nmc.passes.legalise.reset import NearestReset
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.targets.base import Emitted, Target
from nmc.targets.dynapse.emit import emit
from nmc.targets.dynapse.files import CAM_WORDS, SLOTS, TAGS
from nmc.targets.dynapse.load import load
from nmc.targets.dynapse.passes import AssignTags, CountWords, Tags
from nmc.targets.fabric import FabricSettings

NEURON = {
    *(Feature.EXPONENTIAL_CURRENT, Feature.TWO_SYNAPSE_KINDS, Feature.LEAK, Feature.BIAS, Feature.INPUT_BIAS),
    *(Feature.FLOOR, Feature.RESET_TO_VALUE, Feature.REFRACTORY, Feature.ADEX, Feature.ADAPTIVE_CURRENT),
    Feature.POISSON,
}
"""What its analogue circuits can be tuned toward."""


class DynapseCore(Settings):
    tags: int = Field(TAGS - 1, ge=1, lt=TAGS, description="senders into one core; fewer leave more choice of tags")


class DynapseTarget(Target):
    """DYNAP-SE: four chips of four analogue cores, wired by tags. Only the wiring is emitted and proved."""

    kind: ClassVar[str] = "dynapse"
    fixed_fabric: ClassVar[bool] = True
    more_precision: ClassVar[str] = "train with whole weights whose sizes add up to at most 64 for each neuron"
    fabric: FabricSettings = FabricSettings(kind="tree", between="mesh")
    core: DynapseCore = DynapseCore()

    @model_validator(mode="after")
    def _is_one_board(self) -> Self:
        if (self.mesh.width, self.mesh.height, self.mesh.chip, self.mesh.cores_per_router) != (4, 4, (2, 2), 1):
            raise ValueError("a DYNAP-SE board has four chips of four cores")
        return self

    @property
    def features(self) -> Features:
        return Features(chip="DYNAP-SE", neuron=NEURON, delays=(0, 1))

    @property
    def more_cores(self) -> str:
        return "make the network smaller or choose a --target with more cores than one DYNAP-SE board"

    def pipeline(self) -> Pipeline:
        legalise = NarrowInputs(), NearestModel(), NearestReset()
        return Pipeline(target=self.kind, legalise=legalise, quantise=(CountWords(),), route=(AssignTags(),))

    def demands(self, network: Network, activity: Activity) -> Demands:
        """The neurons of a core share their biases, and so their parameters and the size of a unit weight."""
        remedy = "give it fewer sources"
        resources = (
            Resource("neurons", SLOTS, per_neuron=1.0),
            Resource("tags", self.core.tags, per_source=1.0, remedy=remedy),
            Resource("populations", 1, labels=(Labels(owners(network.start).astype(np.int32)),)),
        )
        if (most := network.fan_in().max()) > CAM_WORDS:
            population = network.locate(int(network.fan_in().argmax()))[0]
            raise FitError.over_limit(population.name, "CAM words for one neuron", most, CAM_WORDS, remedy)
        return Demands(resources, frozenset(p.name for p in network.populations if p.model.is_source))

    def emit(self, program: Program, folder: Path) -> Emitted:
        tags = program.attached(Tags)
        emit(program.network, program.placement, tags, folder)
        return Emitted(tags.slot)

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout)
