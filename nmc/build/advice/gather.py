"""Turn changes into the figures that a report expects of them, and keep those that are worth making."""

from __future__ import annotations

from nmc.build.advice.cores import core_changes
from nmc.build.advice.energy import energy_changes
from nmc.build.advice.subject import Subject
from nmc.build.advice.time import time_changes
from nmc.ir.findings import Change
from nmc.passes.objective import Metrics
from nmc.report.schema import AIMS, Advice

LEAST_GAIN = 0.05
"""A smaller one is lost in the error of the estimate."""
_AIM_OF_OBJECTIVE = {"energy": "energy", "noc-energy": "energy", "cores": "cores"}


def advise(subject: Subject) -> tuple[Advice, ...]:
    """What serves the build's objective comes first."""
    own = subject.program.findings.changes
    is_scored = subject.program.chosen is not None and subject.program.chosen.is_final
    found = []
    for change in (*own, *time_changes(subject), *energy_changes(subject), *core_changes(subject)):
        expected, aim = _expected(subject, change), AIMS[change.aim]
        if aim in expected and expected[aim] <= (1 - LEAST_GAIN) * subject.metrics[aim]:
            settings = change.settings | subject.scaled(change.factors)
            words = change.words + ", with nmc map" * (is_scored and bool(change.options))
            found.append(
                Advice(
                    aim=change.aim,
                    change=words,
                    settings=settings,
                    options=change.options,
                    expected=expected,
                    basis=change.basis,
                )
            )
    first = _AIM_OF_OBJECTIVE.get(subject.program.objective, "time")
    return tuple(sorted(found, key=lambda advice: (advice.aim != first, list(AIMS).index(advice.aim))))


def _expected(subject: Subject, change: Change) -> Metrics:
    """Only the figures that the change says something about."""
    metrics, cost, expected = subject.metrics, subject.program.chip.cost, {}
    if change.time_ratio is not None and metrics.get("time_per_sample_ns"):
        expected["time_per_sample_ns"] = metrics["time_per_sample_ns"] * change.time_ratio
    if change.added_pj is not None and metrics.get("total_energy_pj"):
        now_mw = cost.static_mw(metrics["cores"], metrics["chips"])
        then_mw = cost.static_mw(change.cores or metrics["cores"], change.chips or metrics["chips"])
        static_ratio = then_mw / now_mw * (change.time_ratio or 1.0) if now_mw else 1.0
        added_pj = change.added_pj + metrics.get("static_energy_pj", 0.0) * (static_ratio - 1)
        expected["energy_per_sample_pj"] = metrics["energy_per_sample_pj"] * (1 + added_pj / metrics["total_energy_pj"])
    if change.aim == "cores" and change.cores is not None:
        expected["cores"] = change.cores
    return expected
