"""What limits a build and what to change, in words."""

from __future__ import annotations

import json
import shlex
from typing import Any

from nmc.report.schema import AIMS, Advice, Report
from nmc.report.wording import counted, percent, printable, quantity

_UNITS = {"time_per_sample_ns": "ns", "energy_per_sample_pj": "pJ"}
_BASES = {"front": "from the front", "cost model": "by the cost model", "simulation": "by simulation"}
NOTABLE_SHARE = 0.01


def flags(advice: Advice) -> list[str]:
    """What to add to the command. Empty for a change to the network."""
    pairs = []
    for option, value in advice.options.items():
        given = _assignments(value) if isinstance(value, dict) else [value]
        pairs += [(f"--{option}", each) for each in given]
    pairs += [("--set", each) for each in _assignments(advice.settings)]
    return [shlex.join(pair) for pair in pairs]


def _assignments(values: dict[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _literal(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else json.dumps(value)


def gain(report: Report, advice: Advice) -> str:
    """The figure that the change aims at, and then the others that it moves."""
    aim = AIMS[advice.aim]
    names = [aim, *(name for name in advice.expected if name != aim)]
    shifts = {name: advice.expected[name] / report.metrics[name] - 1 for name in names}
    moved = [name for name in names if abs(shifts[name]) >= NOTABLE_SHARE]
    figures = (f"{_figure(name, advice.expected[name])} ({_signed(shifts[name])})" for name in moved)
    return f"about {' and '.join(figures)}{' a sample' * (aim in _UNITS)}, {_BASES.get(advice.basis, advice.basis)}"


def _figure(metric: str, value: float) -> str:
    return quantity(float(f"{value:.2g}"), _UNITS[metric]) if metric in _UNITS else counted(value, "core")


def _signed(shift: float) -> str:
    return ("+" if shift > 0 else "−") + percent(abs(shift))


def first_advice(report: Report) -> str:
    advice = report.advice[0]
    how = f" ({' '.join(flags(advice))})" * bool(flags(advice))
    return printable(f"try: {advice.change}{how}; expect {gain(report, advice)}")
