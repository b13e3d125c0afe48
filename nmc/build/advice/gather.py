"""Turn changes into the figures that a report expects of them, and keep those that are worth making."""

from __future__ import annotations

from contextlib import suppress

from nmc.build.advice.cores import core_changes
from nmc.build.advice.energy import energy_changes
from nmc.build.advice.subject import Subject
from nmc.build.advice.time import time_changes
from nmc.errors import NmcError
from nmc.ir.findings import Change
from nmc.passes.objective import Metrics, passed_bounds
from nmc.report.schema import AIMS, Advice

LEAST_GAIN = 0.05
"""A smaller one is lost in the error of the estimate."""
_AIM_OF_OBJECTIVE = {"energy": "energy", "noc-energy": "energy", "cores": "cores"}
_GROWS_WITH = {"time_per_sample_ns": "step_time_ns", "energy_per_sample_pj": "total_energy_pj"}


def advise(subject: Subject) -> tuple[Advice, ...]:
    """The changes that are worth making, the most useful first."""
    changes = list(subject.program.findings.changes)
    for find in (time_changes, energy_changes, core_changes):
        with suppress(NmcError):  # a mapping that was only tried for an estimate must not fail the build
            changes += find(subject)
    changes.sort(key=lambda change: _rank(change, subject.program.objective))
    return tuple(filter(None, (_advice(subject, change) for change in changes)))


def _rank(change: Change, objective: str) -> tuple[bool, bool, bool, int]:
    """Fewer cores come last unless they are the objective. Before them, what a user can do leads, by the objective."""
    is_beside_the_objective = change.aim != _AIM_OF_OBJECTIVE.get(objective, "time")
    is_last = change.aim == "cores" and is_beside_the_objective
    return is_last, change.needs_new_chip, is_beside_the_objective, list(AIMS).index(change.aim)


def _advice(subject: Subject, change: Change) -> Advice | None:
    expected, aim = _expected(subject, change), AIMS[change.aim]
    if aim not in expected or expected[aim] > (1 - LEAST_GAIN) * subject.metrics[aim]:
        return None
    if _passes_a_bound(subject, expected):
        return None
    is_scored = subject.program.chosen is not None and subject.program.chosen.is_final
    return Advice(
        aim=change.aim,
        change=change.words + ", with nmc map" * (is_scored and bool(change.options)),
        settings=change.settings | subject.scaled(change.factors),
        options=change.options,
        expected=expected,
        basis=change.basis,
    )


def _passes_a_bound(subject: Subject, expected: Metrics) -> bool:
    """The search would keep the user's `--max`, and so forgo the gain."""
    metrics = subject.metrics
    totals = {
        total: metrics[total] * expected[of_a_sample] / metrics[of_a_sample]
        for of_a_sample, total in _GROWS_WITH.items()
        if of_a_sample in expected
    }
    return bool(passed_bounds(subject.options.max, expected | totals))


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
