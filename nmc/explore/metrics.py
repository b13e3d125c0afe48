"""Metrics in words and units, and what weakens them, for the tables and axes of a page."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nmc.report.summary import fidelity_digits
from nmc.report.wording import percent, plain, quantity

_WORDS = {
    "total_energy_pj": "energy of the whole run",
    "energy_per_sample_pj": "energy a sample",
    "time_per_sample_ns": "time a sample",
    "step_time_ns": "time a step",
    "busiest_core_ns": "time of the busiest core",
    "reference_accuracy": "accuracy in floating point",
    "steps_per_second": "steps a second",
    "cores": "cores in use",
}
_SPELLING = {"noc": "NoC", "dram": "DRAM", "sim": "simulated", "isi": "ISI"}
_UNITS = {"pj": "pJ", "ns": "ns", "mm2": "mm²", "mw": "mW"}
_SCALED = ("pJ", "ns")
_ESTIMATED = ("mm²", "mW")
"""These keep three digits, as the scaled units do."""
_SHARES = ("accuracy", "reference_accuracy", "class_agreement")
_WIDE = 30
"""Values that span this factor get a logarithmic axis."""


def words(metric: str) -> str:
    """Such as "NoC energy" for noc_energy_pj."""
    parts = metric.split("_")
    named = parts[:-1] if parts[-1] in _UNITS else parts
    text = _WORDS.get(metric) or " ".join(_SPELLING.get(part, part) for part in named)
    return text[:1].upper() + text[1:]


def shown(metric: str, value: float | None) -> str:
    """The value with its unit."""
    if value is None:
        return "not counted"
    if metric in _SHARES:
        return percent(value, 1)
    if metric == "fidelity":
        return fidelity_digits(value)
    unit = _unit(metric)
    if unit in _ESTIMATED:
        value = float(f"{value:.3g}")
    return quantity(value, unit) if unit in _SCALED else f"{plain(value)} {unit}".strip()


def setting_shown(value: Any) -> str:
    """A setting or an option, much as `--set` takes it."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value, ensure_ascii=False)


def common(reservations: Sequence[Sequence[str]]) -> list[str]:
    """Those that every build has. They weaken all its figures alike, and are said once."""
    return [line for line in next(iter(reservations), ()) if all(line in each for each in reservations)]


@dataclass(frozen=True)
class Axis:
    """An axis for some values of a metric, in the multiple of its unit that suits them."""

    title: str
    divisor: float
    logarithmic: bool
    whole_numbers: bool

    @classmethod
    def of(cls, metric: str, values: Sequence[float]) -> Axis:
        smallest, largest = min(values, default=0), max(values, default=0)
        logarithmic = 0 < _WIDE * smallest < largest
        typical = smallest if logarithmic else largest
        unit, divisor = _unit(metric), 1.0
        if metric in _SHARES:
            unit, divisor = "%", 0.01
        elif unit in _SCALED and typical > 0:
            number, unit = quantity(typical, unit).split()
            divisor = 1000.0 ** round(math.log(typical / float(number.replace(",", "")), 1000))
        remarks = ", ".join(filter(None, (unit, "logarithmic" * logarithmic)))
        title = f"{words(metric)} ({remarks})" if remarks else words(metric)
        return cls(title, divisor, logarithmic, not unit and all(float(value).is_integer() for value in values))

    def encoding(self, field: str) -> dict[str, Any]:
        """For Vega-Lite. The field holds values divided by `divisor`."""
        scale = {"type": "log"} if self.logarithmic else {"zero": False}
        # Left to choose the digits, Vega labels a lone value of 1.74 as 2.
        labels = {"format": ",.6~r", "labelFlush": False, "labelSeparation": 6}
        ticks = {"tickCount": 5} | ({"tickMinStep": 1} if self.whole_numbers else {})
        return {
            "field": field,
            "type": "quantitative",
            "title": self.title,
            "scale": scale | {"padding": 14},
            "axis": labels | ticks,
        }


def _unit(metric: str) -> str:
    return _UNITS.get(metric.rpartition("_")[2], "")
