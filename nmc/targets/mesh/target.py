"""The `mesh` target."""

from __future__ import annotations

import math
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, PositiveInt, model_validator

from nmc.ir.features import FanIn, Features
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Resource
from nmc.ir.settings import Settings
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.expand.chip_relays import RelayBetweenChips
from nmc.passes.legalise.fan_in import SplitFanIn
from nmc.passes.legalise.prune import Prune
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.route.trees import GrowTrees
from nmc.passes.schedule.share import ShareCores
from nmc.targets.area import AreaSettings
from nmc.targets.base import Emitted
from nmc.targets.mesh.emit import write
from nmc.targets.mesh.load import read
from nmc.targets.sharing import SharingTarget


class MeshCore(Settings):
    neurons: PositiveInt
    axons: PositiveInt | None = Field(None, description="distinct source neurons, local ones included")
    synapses: PositiveInt | None = None
    plastic_width: PositiveInt = Field(2, description="the synapses' room that a plastic one takes with its trace")


class MeshTarget(SharingTarget):
    """An abstract mesh whose cores run any model in floating point. Every neuron, inputs included, takes a slot."""

    kind: ClassVar[str] = "mesh"
    assumed: ClassVar[dict[str, str]] = dict.fromkeys(
        ("energy", "time"), "it is no real chip, and borrows Loihi's prices"
    )
    core: MeshCore
    area: AreaSettings = AreaSettings()

    @model_validator(mode="after")
    def _check_memory_has_a_size(self) -> Self:
        if self.area.enabled and not (self.core.axons or self.core.synapses):
            raise ValueError("area.enabled needs the size of a core's memory, so set core.synapses or core.axons")
        return self

    def priced(self) -> Self:
        if not self.area.enabled:
            return self
        cost = self.area.applied(self.cost, self.mesh.cores_per_router, self.core.neurons, self._synapse_bits() / 8)
        return self.model_copy(update={"cost": cost})

    def _synapse_bits(self) -> float:
        """The smaller of a matrix of axons by neurons, and a list in which each synapse names its target."""
        core, weight_bits = self.core, self.area.weight_bits
        matrix = (core.axons or math.inf) * core.neurons * weight_bits
        listed = (core.synapses or math.inf) * (weight_bits + (core.neurons - 1).bit_length())
        return min(matrix, listed)

    @property
    def features(self) -> Features:
        axons = [FanIn("axons", self.core.axons)] if self.core.axons else []
        synapses = [FanIn("synapses", self.core.synapses, "synapses")] if self.core.synapses else []
        return Features(
            chip=self.kind,
            neuron=frozenset(Feature),
            inputs="values",
            fan_in=(*axons, *synapses),
            sums_per_core=self.core.neurons,
        )

    def pipeline(self) -> Pipeline:
        return Pipeline(
            target=self.kind,
            legalise=(Prune(), SplitFanIn()),
            expand=(RelayBetweenChips(),),
            route=(GrowTrees(),),
            schedule=(ShareCores(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        core = self.core
        resources = [Resource("neurons", core.neurons, per_neuron=1.0, remedy="raise core.neurons with --set")]
        if core.axons:
            resources.append(Resource("axons", core.axons, per_source=1.0, remedy="raise core.axons with --set"))
        if core.synapses:
            remedy = "raise core.synapses with --set"
            room = network.with_plastic_as(core.plastic_width).fan_in()
            resources.append(Resource("synapses", core.synapses, per_neuron=room, remedy=remedy))
        return Demands(tuple(resources))

    def emit(self, program: Program, folder: Path) -> Emitted:
        slot = program.placement.slots()
        write(folder, program.network, program.placement, slot)
        self.emit_schedule(program, folder)
        return Emitted(slot)

    def load(self, folder: Path, layout: Layout) -> Machine:
        return read(
            folder, layout, self.core.model_dump(exclude_none=True, exclude={"plastic_width"}), self.core.plastic_width
        )
