"""The CI gate: absolute limits on metrics, and tolerated regressions against a baseline."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from nmc.errors import InputError
from nmc.report.schema import Report
from nmc.report.wording import plain

GUARDED = ("noc_energy_pj", "total_energy_pj", "packets", "cores", "step_time_ns", "fidelity", "accuracy")
"""Held against a baseline unasked. Any other metric is, once it is given a tolerance."""
TOLERANCE = 0.01
_HIGHER_IS_BETTER = ("fidelity", "agreement", "accuracy", "per_second", "lifetime", "headroom")


class HasReport(Protocol):
    @property
    def report(self) -> Report: ...


ReportSource = Report | HasReport | str | Path


@dataclass(frozen=True)
class Finding:
    metric: str
    value: float
    baseline: float | None
    rule: str
    """Empty for a metric that moved but is not held to anything."""
    passed: bool

    @property
    def change(self) -> str:
        if self.baseline is None:
            return ""
        return f"{(self.value - self.baseline) / abs(self.baseline):+.1%}" if self.baseline else f"{self.value:+g}"

    def cells(self) -> tuple[str, ...]:
        verdict = "moved" if not self.rule else "pass" if self.passed else "FAIL"
        baseline = "" if self.baseline is None else plain(self.baseline)
        return self.metric, baseline, plain(self.value), self.change, self.rule, verdict


@dataclass(frozen=True, repr=False)
class Verdict:
    """The outcome of `nmc.check`, with a finding for each rule and for each other metric that moved."""

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        """Whether every rule holds."""
        return all(finding.passed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        held = [finding for finding in self.findings if finding.rule]
        failed = sum(not finding.passed for finding in held)
        return f"{failed} of {len(held)} checks failed" if failed else f"all {len(held)} checks passed"

    def rows(self) -> list[tuple[str, ...]]:
        return [("metric", "baseline", "now", "change", "rule", "result"), *(f.cells() for f in self.findings)]

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows(), strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows()]
        return "\n".join([*lines, self.headline])


def check(
    build: ReportSource,
    baseline: ReportSource | None = None,
    *,
    max: Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
    tolerance: float = TOLERANCE,
    tolerances: Mapping[str, float] | None = None,
) -> Verdict:
    """Hold a build's metrics to limits and to a baseline.

    Args:
        build: A `Build`, its folder, its report, or the path of its report.json.
        baseline: An earlier build, in any of the same forms. The headline metrics must be no worse than there.
        max: The most that each metric may be, such as ``{"cores": 16}``.
        min: The least that each metric may be, such as ``{"fidelity": 0.95}``.
        tolerance: By what share a headline metric may be worse than the baseline's: 0.05 allows 5%.
        tolerances: The same for single metrics, which may be any, such as ``{"hops": 0.1}``.

    Returns:
        A `Verdict`, which is true if every rule holds, and prints as a table.

    Raises:
        InputError: Something cannot be compared, or there is nothing to check. That never counts as a pass.
    """
    report = as_report(build)
    if baseline is None and tolerances:
        raise InputError("a tolerance needs a --baseline")
    findings = [*_limits(report, max or {}, upper=True), *_limits(report, min or {}, upper=False)]
    if baseline is not None:
        findings += _regressions(report, as_report(baseline), tolerance, tolerances or {})
    if not any(finding.rule for finding in findings):
        raise InputError("there is nothing to check: give --baseline, --max or --min")
    return Verdict(tuple(findings))


def as_report(source: ReportSource) -> Report:
    if isinstance(source, str | os.PathLike):
        return Report.load(Path(source))
    return source if isinstance(source, Report) else source.report


def higher_is_better(metric: str) -> bool:
    return any(word in metric for word in _HIGHER_IS_BETTER)


def _value(report: Report, metric: str, owner: str = "the build") -> float:
    if metric not in report.metrics:
        close = difflib.get_close_matches(metric, report.metrics, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(report.metrics)}"
        raise InputError(f"{owner} has no metric {metric!r}; {hint}")
    return report.metrics[metric]


def _limits(report: Report, limits: Mapping[str, float], upper: bool) -> Iterator[Finding]:
    for metric, limit in limits.items():
        value = _value(report, metric)
        if math.isnan(limit):
            raise InputError(f"the limit on {metric} is not a number")
        rule = f"at {'most' if upper else 'least'} {limit:,.10g}"
        yield Finding(metric, value, None, rule, value <= limit if upper else value >= limit)


def _regressions(report: Report, baseline: Report, usual: float, own: Mapping[str, float]) -> Iterator[Finding]:
    _require_comparable(report, baseline)
    held = {metric: usual for metric in GUARDED if metric in baseline.metrics} | dict(own)
    if not held:
        raise InputError("the baseline holds none of the usual metrics; make a new one with --accept")
    for metric, share in held.items():
        if not share >= 0:
            raise InputError(f"the tolerance of {metric} is {share}; it must be at least 0")
        now, then = _value(report, metric), _value(baseline, metric, "the baseline")
        worse = then - now if higher_is_better(metric) else now - then
        passed = now == then or worse <= 0 or worse <= (share + 1e-12) * abs(then) < math.inf
        yield Finding(metric, now, then, f"at most {share * 100:g}% worse", passed)
    for metric, then in baseline.metrics.items():
        moved = not math.isclose(report.metrics.get(metric, then), then, rel_tol=1e-9)
        if moved and metric not in held and not (_repeats(report, metric) and _repeats(baseline, metric)):
            yield Finding(metric, report.metrics[metric], then, "", True)


def _repeats(report: Report, metric: str) -> bool:
    """Whether it is the simulator's figure for another metric, and equal to that."""
    other = metric.removeprefix("sim_")
    return other != metric and math.isclose(report.metrics[metric], report.metrics.get(other, math.nan), rel_tol=1e-9)


def _require_comparable(report: Report, baseline: Report) -> None:
    """A retrained network is comparable. Another chip, objective, set of layers or kind of activity is not."""
    now, then = ({p.name: p.shape for p in side.network.populations} for side in (report, baseline))
    layers = [name for name in now | then if now.get(name) != then.get(name)]
    objective = baseline.options["objective"]
    other_objective = f"--objective {objective}, and this build for {report.options['objective']}"
    same_objective = objective == report.options["objective"]
    if settings := list(_differences(report.target, baseline.target)):
        cause = f"another target: {settings[0]}" + ("" if same_objective else f"; it is also for {other_objective}")
    elif layers:
        name = layers[0]
        cause = f"another network: {name!r} is {then.get(name, 'absent')} there and {now.get(name, 'absent')} here"
    elif report.activity_steps != baseline.activity_steps:
        cause = f"{baseline.activity_steps:,} steps of activity, and this build for {report.activity_steps:,}"
    elif report.activity.startswith("estimated") != baseline.activity.startswith("estimated"):
        cause = f"activity that was {baseline.activity}, and this build's was {report.activity}"
    elif not same_objective:
        cause = other_objective
    elif report.simulated != baseline.simulated and not report.target["noc"]["tick_ns"]:
        there, here = ("simulated" if side.simulated else "estimated" for side in (baseline, report))
        cause = f"a step time that was {there}, and this build's is {here}"
    else:
        return
    raise InputError(f"the baseline is for {cause}; if that is meant, make a new one with --accept")


def _differences(now: dict[str, Any], then: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """A setting that only one side has came with another release of nmc, so it is no difference.

    Nor is a price of 0 against an unknown one.
    """
    for key in filter(then.__contains__, now):
        if isinstance(now[key], dict) and isinstance(then[key], dict):
            yield from _differences(now[key], then[key], f"{prefix}{key}.")
        elif now[key] != then[key] and (prefix != "cost." or now[key] or then[key]):
            yield f"{prefix}{key} is {then[key]} there and {now[key]} here"
