"""One side of a comparison: a build with its figures for one sample, or a target that gave none."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from nmc.build.figures import PRICES
from nmc.report import summary, verdict
from nmc.report.schema import Report
from nmc.targets import registry
from nmc.targets.base import Target

ENERGY, TIME = "energy_per_sample_pj", "time_per_sample_ns"
FIGURES = (ENERGY, TIME, "cores", "chips", "area_mm2", "accuracy", "fidelity")
FIRST_RELEASE = "0.1.0"
"""Its reports have no figures for one sample, and give an unknown price as 0."""
_SAMPLES_IN_WORDS = re.compile(r"(\d+) × \d+ steps")
_FILLING = "filling the pipeline"
_ROUNDING_ERROR = 1e-6


@dataclass(frozen=True)
class Refusal:
    """A target that gave no build. `status` is as in a sweep."""

    name: str
    kind: str
    status: str
    reason: str
    command: str


@dataclass(frozen=True)
class Entry:
    name: str
    report: Report
    command: str | None = None
    """The one that builds it alone, if the comparison built it."""

    @property
    def kind(self) -> str:
        return str(self.report.target["kind"])

    @cached_property
    def preset(self) -> Target | None:
        """None for a user's own class, or a plug-in that is not installed."""
        return registry.target(self.kind) if self.kind in registry.kinds() else None

    @property
    def samples(self) -> int:
        written = _SAMPLES_IN_WORDS.search(self.report.activity)
        return int(written[1]) if written and self.report.nmc == FIRST_RELEASE else self.report.samples

    @cached_property
    def figures(self) -> dict[str, float]:
        """Those of `FIGURES` that the build has."""
        metrics = dict(self.report.metrics)
        if self.report.nmc == FIRST_RELEASE:
            metrics[ENERGY] = metrics["total_energy_pj"] / self.samples
            metrics[TIME] = metrics["step_time_ns"] * self.report.activity_steps / self.samples
        return {name: metrics[name] for name in FIGURES if name in metrics}

    @property
    def energy_parts(self) -> dict[str, float]:
        """They add up to the energy of a sample, which may hold idle steps that the totals leave out."""
        parts = {name: value / self.samples for name, value in summary.energy_parts(self.report).items()}
        energy = self.figures.get(ENERGY, 0.0)
        idle = energy - sum(parts.values())
        return parts | ({_FILLING: idle} if idle > _ROUNDING_ERROR * energy else {})

    @cached_property
    def not_counted(self) -> tuple[str, ...]:
        if self.report.nmc != FIRST_RELEASE or self.preset is None:
            return self.report.not_counted
        known, metrics = self.preset.cost.knows, self.report.metrics
        prices = self.report.target["cost"]
        return tuple(
            part
            for part, names in PRICES.items()
            if not (metrics.get(part) or any(map(prices.get, names)) or known(*names))
        )

    @cached_property
    def reservations(self) -> list[str]:
        """What weakens its figures, whatever they are compared with."""
        return verdict.caveats(self.report)

    @property
    def tick_ns(self) -> float | None:
        """The length of a step, if the target fixes it and the work does not."""
        return self.report.metrics["step_time_ns"] if summary.basis(self.report) == "a fixed tick" else None
