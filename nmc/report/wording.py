"""Numbers, units and names as the pages and the terminal show them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from nmc.report.schema import ENERGY

_UNITS = {"pJ": ("pJ", "nJ", "µJ", "mJ", "J"), "ns": ("ns", "µs", "ms", "s")}
_INHERITED_IN_JAVASCRIPT = re.compile(
    r"__\w+__|constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
)
"""Vega keys plain objects by value, and fails on these."""
_TERMS = {
    "noc_energy_pj": "NoC",
    "synapse_energy_pj": "synapses",
    "neuron_energy_pj": "neurons",
    "static_energy_pj": "static power",
    "dram_energy_pj": "DRAM",
    "chip_link_energy_pj": "links between chips",
    "on_chip_noc_energy_pj": "routers and links within a chip",
    "active_neuron_energy_pj": "neurons that are not at rest",
    "busiest_core_ns": "the cores' time",
}
LONGEST_NAME = 40


def quantity(value: float, unit: str) -> str:
    """Three digits, in the multiple of `unit` that suits them. The unit is pJ or ns."""
    units = _UNITS[unit]
    rounded = float(f"{value:.3g}")
    power = min(int(math.log10(rounded)) // 3, len(units) - 1) if 1 <= rounded < math.inf else 0
    return f"{rounded / 1000**power:,g} {units[power]}"


def percent(share: float, digits: int = 0) -> str:
    """With more than `digits` decimals where it takes them to tell a share from none or all: 199 of 200 is 99.5%."""
    if math.isclose(share, 1) or math.isclose(share, 0, abs_tol=1e-9) or not math.isfinite(share):
        return f"{share:.{digits}%}"
    while round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def term(metric: str) -> str:
    """A part of the energy or time, in words."""
    return _TERMS.get(metric, metric.removesuffix(ENERGY).replace("_", " ") + "s")


def counted(count: float, noun: str) -> str:
    """Such as "1 core" and "4,096 cores"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def plain(value: Any) -> str:
    """A setting or a metric. A whole number keeps every digit, and any other keeps six."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 2**53 else f"{float(f'{value:.6g}'):,.10g}"


def flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names, as `--set` takes them."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        settings |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return settings


def printable(text: str) -> str:
    """Names from a file must not steer a terminal or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def short_names(names: Iterable[str], most: int = LONGEST_NAME) -> dict[str, str]:
    """A label of about `most` characters for each name, safe in a plot. Different names get different labels."""
    whole = {name: printable(name) + " " * bool(_INHERITED_IN_JAVASCRIPT.fullmatch(name)) for name in names}
    alike: dict[str, list[str]] = {}
    for name, text in whole.items():
        alike.setdefault(_ends(text, most), []).append(name)
    labels = {}
    for ends, group in alike.items():
        differs_at = _first_difference([whole[name] for name in group])
        for name in group:
            labels[name] = ends if len(group) == 1 else _around(whole[name], differs_at, most)
    return _numbered({name: labels[name] for name in whole})


def _ends(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _first_difference(texts: list[str]) -> int:
    columns = enumerate(zip(*texts, strict=False))
    return next((place for place, letters in columns if len(set(letters)) > 1), min(map(len, texts)))


def _around(text: str, place: int, most: int) -> str:
    """Both ends of `text`, and the part at `place`."""
    if len(text) <= most:
        return text
    end = most // 4
    start = max(place - end // 2, end)
    stop = start + most - 2 * end - 2
    head = text[:end] + "…" * (start > end)
    return head + (text[start:] if stop >= len(text) - end else f"{text[start:stop]}…{text[-end:]}")


def _numbered(labels: dict[str, str]) -> dict[str, str]:
    """The last resort, for names that differ in several places or only in characters that do not print."""
    uses = Counter(labels.values())
    taken, numbered = set(uses), {}
    tried: Counter[str] = Counter()
    for name, label in labels.items():
        numbered[name] = label
        while uses[label] > 1 and numbered[name] in taken:
            tried[label] += 1
            numbered[name] = f"{label} #{tried[label]}"
        taken.add(numbered[name])
    return numbered
