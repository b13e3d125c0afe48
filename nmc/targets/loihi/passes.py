"""Loihi's own passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.fit import fit
from nmc.targets.loihi.plan import StoragePlan


@dataclass(frozen=True)
class CountTables(Pass):
    """Count what each core's tables truly take, and cut in two any cluster that is too large."""

    stage: ClassVar[Stage] = "expand"
    needs_models: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        return fit(StoragePlan.of(program.network, program.setting("core", CoreLimits)), program)
