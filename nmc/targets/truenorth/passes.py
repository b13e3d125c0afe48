"""The passes of TrueNorth's own that put a lowered network on the chip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.passes.base import Pass, Stage
from nmc.passes.mapper import place_clusters
from nmc.passes.program import Program
from nmc.passes.standard import Partition
from nmc.targets.truenorth.expand.between_chips import expanded_over_chips
from nmc.targets.truenorth.expand.crossbars import Crossbars, expanded
from nmc.targets.truenorth.expand.packing import Packer
from nmc.targets.truenorth.expand.plan import CorePlan
from nmc.targets.truenorth.filling import filled
from nmc.targets.truenorth.reach import within_reach
from nmc.targets.truenorth.settings import CoreSettings, PacketSettings


@dataclass(frozen=True)
class FillCrossbars(Pass):
    """The general mapper, unless the network is large and filling one true crossbar after another packs it as well."""

    stage: ClassVar[Stage] = "partition"
    replaces_stage: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        if (plan := filled(program.problem, program.setting("core", CoreSettings))) is None:
            return Partition().run(program)
        # All cores are placed again once any is added, so the first placement need only be quick.
        mapping = place_clusters(program.problem, plan.home, "hilbert" if plan.grows() else None)
        return program.with_clusters(plan.home).with_mapping(mapping).with_attachment(plan)


@dataclass(frozen=True)
class AddCopies(Pass):
    """Add the copies and splitters that give every neuron one destination."""

    stage: ClassVar[Stage] = "expand"
    needs_models: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True
    between_chips: bool = True
    """Whether a spike may cross to another chip once, to a splitter there."""

    def run(self, program: Program) -> Program:
        plan = program.any_attached(CorePlan)
        is_wired = plan and plan.network is program.network and np.array_equal(plan.home, program.partition)
        if plan is None or not is_wired or len(plan.crowded()):
            packer = Packer.of(program.problem, program.setting("core", CoreSettings))
            plan = CorePlan.of(program.network, program.partition, packer)
        return expanded_over_chips(program, plan) if self.between_chips else expanded(program, plan)


@dataclass(frozen=True)
class KeepWithinReach(Pass):
    """Place the cores again if a packet would have to go further than its offset can say."""

    stage: ClassVar[Stage] = "route"
    needs_models: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        reach, axons = program.setting("packet", PacketSettings).reach, program.setting("core", CoreSettings).axons
        crossbars = Crossbars.of(program)
        return program.with_mapping(within_reach(program.problem, crossbars, program.placement, reach, axons))
