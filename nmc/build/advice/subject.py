"""A finished mapping, as advice sees it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nmc.build.figures import Figures
from nmc.build.options import Options
from nmc.ir.mapping import Mapping
from nmc.passes import stages
from nmc.passes.mapper import partition_network
from nmc.passes.objective import Metrics
from nmc.passes.program import Program
from nmc.report.wording import flat
from nmc.targets import registry
from nmc.targets.base import Target

MOST_SYNAPSES_PACKED = 5_000_000
"""A larger network is not partitioned a second time for the sake of advice."""


@dataclass(frozen=True, eq=False)
class Subject:
    chip: Target
    """As the user set it. `program.chip` also has the prices that follow from other settings."""
    options: Options
    lowered: Program
    """Before it was mapped."""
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

    @property
    def can_pack(self) -> bool:
        """Under a tick, a schedule, pins or a bound, more than the cores' limits decides their number."""
        program = self.program
        is_bound = self.chip.noc.tick_ns or program.pins or self.options.max or program.placement.topology.phases > 1
        return not is_bound and bool(self.lowered.problem.demands.resources)

    @cached_property
    def packed(self) -> Mapping | None:
        """The cores filled one after another: a quick stand-in for a search for few. None if that saves none."""
        network, present = self.lowered.network, self.program.placement
        used, has_grown = present.used_cores(), self.program.network.neurons != network.neurons
        if not self.can_pack or has_grown or len(used) == 1 or network.synapses > MOST_SYNAPSES_PACKED:
            return None
        cluster = partition_network(self.lowered.problem, stages.partitioner("sequential")).cluster
        if cluster.max() + 1 >= len(used):
            return None
        return Mapping(present.topology, np.where(cluster < 0, -1, used[cluster]).astype(np.int32))

    def added_own_energy(self, mapping: Mapping) -> float:
        """What the parts that only this target has would spend more under `mapping`."""
        then, now = (self.chip.own_energy(self.figures.problem, each) for each in (mapping, self.program.placement))
        return sum(filter(None, then.values())) - sum(filter(None, now.values()))

    def scaled(self, factors: dict[str, float]) -> dict[str, Any]:
        """The new value of each of these settings that has one. A whole number stays whole."""
        values = {key: value for key in factors if (value := self.settings.get(key))}
        return {key: type(value)(value * factors[key]) for key, value in values.items()}

    def remapped(self, objective: str, **options: Any) -> dict[str, Any]:
        """The options under which nmc's own mapper searches for `objective`."""
        named = [stage for stage in ("partitioner", "placer") if getattr(self.options, stage) not in (None, "default")]
        return {"objective": objective} | dict.fromkeys(named, "default") | options
