"""A finished mapping, as advice sees it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nmc.build.figures import Figures
from nmc.build.options import Options
from nmc.passes.objective import Metrics
from nmc.passes.program import Program
from nmc.report.wording import flat
from nmc.targets import registry
from nmc.targets.base import Target


@dataclass(frozen=True, eq=False)
class Subject:
    chip: Target
    """As the user set it. `program.chip` also has the prices that follow from other settings."""
    options: Options
    program: Program
    figures: Figures

    @property
    def metrics(self) -> Metrics:
        return self.figures.metrics

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flat(registry.describe(self.chip))

    @property
    def timed_by_a_pass(self) -> bool:
        return "step_time_ns" in self.program.findings.metrics

    def scaled(self, factors: dict[str, float]) -> dict[str, Any]:
        """The new value of each of these settings that has one. A whole number stays whole."""
        values = {key: value for key in factors if (value := self.settings.get(key))}
        return {key: type(value)(value * factors[key]) for key, value in values.items()}

    def remapped(self, objective: str, **options: Any) -> dict[str, Any]:
        """The options under which nmc's own mapper searches for `objective`."""
        named = [stage for stage in ("partitioner", "placer") if getattr(self.options, stage) not in (None, "default")]
        return {"objective": objective} | dict.fromkeys(named, "default") | options
