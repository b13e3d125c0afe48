"""compare.html"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nmc.explore import metrics
from nmc.explore.comparison.entry import ENERGY, TIME, Entry
from nmc.report import html, summary
from nmc.report.gate import higher_is_better
from nmc.report.plots import Plots, Spec
from nmc.report.wording import flat, short_names, term

if TYPE_CHECKING:
    from nmc.explore.comparison.result import Comparison

_LONGEST_LABEL = 18
_ROW_HEIGHT = 28
_MARKED = "Marked: see the table"
_UNMARKED = "Not marked"
_OF_ONE_KIND = ("cores", "chips")
"""Fewer are no better where they differ in size."""
Rows = list[dict[str, Any]]


def page(comparison: Comparison) -> str:
    entries = comparison.entries
    return html.render(
        "compare.html.jinja",
        _plots(comparison),
        comparison=comparison,
        best={figure: _best(comparison, figure) for figure in comparison.figures},
        differences=_differences(entries),
        figure_of=figure_of,
        words=metrics.words,
        term=term,
        summary=summary,
    )


def figure_of(entry: Entry, figure: str) -> str:
    if figure not in entry.figures and figure not in (ENERGY, TIME):
        return "–"
    return metrics.shown(figure, entry.figures.get(figure))


def _best(comparison: Comparison, figure: str) -> set[str]:
    """The names with the best value. There are none unless the values differ and all can be compared."""
    values = {entry.name: entry.figures[figure] for entry in comparison.entries if figure in entry.figures}
    if len(set(values.values())) < 2 or any(figure in caveat.figures for caveat in comparison.caveats.values()):
        return set()
    if figure in _OF_ONE_KIND and len({entry.kind for entry in comparison.entries}) > 1:
        return set()
    best = (max if higher_is_better(figure) else min)(values.values())
    return {name for name, value in values.items() if value == best}


def _differences(entries: Sequence[Entry]) -> dict[str, dict[str, str]]:
    """Each build's options that differ from another's, and settings that differ on the same kind of target."""
    options = {entry.name: dict(entry.report.options) for entry in entries}
    settings = {entry.name: flat(entry.report.target) for entry in entries}
    found = {}
    for entry in entries:
        alike = [settings[other.name] for other in entries if other.kind == entry.kind]
        own = _differing(settings[entry.name], alike) | _differing(options[entry.name], list(options.values()))
        found[entry.name] = {name: metrics.setting_shown(value) for name, value in own.items()}
    return found


def _differing(own: dict[str, Any], tables: list[dict[str, Any]]) -> dict[str, Any]:
    """A name that another table lacks is one that its release did not have, unless its whole section is unset."""
    return {
        name: value
        for name, value in own.items()
        if any(table.get(name, table.get(name.partition(".")[0], value)) != value for table in tables)
    }


def _plots(comparison: Comparison) -> Plots:
    labels = short_names((entry.name for entry in comparison.entries), _LONGEST_LABEL)
    drawn = {
        "energy": _dots(comparison, ENERGY, labels),
        "time": _dots(comparison, TIME, labels),
        "parts": _energy_shares(comparison.entries, labels),
    }
    specs = {name: spec | {"data": {"name": name}} for name, (spec, rows) in drawn.items() if rows}
    return Plots(specs, {name: drawn[name][1] for name in specs})


def _builds_down(labels: dict[str, str]) -> Spec:
    return {"field": "build", "type": "nominal", "title": None, "scale": {"domain": list(labels.values())}}


def _dots(comparison: Comparison, figure: str, labels: dict[str, str]) -> tuple[Spec, Rows]:
    """Targets can lie orders of magnitude apart, and a bar has no foot on a logarithmic axis."""
    entries = [entry for entry in comparison.entries if figure in entry.figures]
    axis = metrics.Axis.of(figure, [entry.figures[figure] for entry in entries])
    rows = [
        {
            "build": labels[entry.name],
            "value": entry.figures[figure] / axis.divisor,
            "shown": figure_of(entry, figure),
            "marked": _MARKED if comparison.marks(entry, figure) else _UNMARKED,
        }
        for entry in entries
    ]
    across = axis.encoding("value")
    if not axis.logarithmic:
        across["scale"] = {"zero": True}
    colours = {"domain": [_UNMARKED, _MARKED], "range": ["#3b6ea8", "#b7791f"]}
    encoding = {
        "x": across,
        "y": _builds_down(labels) | {"axis": {"grid": True}},
        "color": {"field": "marked", "title": None, "scale": colours, "legend": {"orient": "bottom"}},
        "tooltip": [{"field": "build"}, {"field": "shown", "title": metrics.words(figure)}],
    }
    mark = {"type": "circle", "size": 130, "opacity": 1}
    return {"title": metrics.words(figure), "height": {"step": _ROW_HEIGHT}, "mark": mark, "encoding": encoding}, rows


def _energy_shares(entries: Sequence[Entry], labels: dict[str, str]) -> tuple[Spec, Rows]:
    rows = [
        {"build": labels[entry.name], "part": part, "energy": energy, "shown": metrics.shown(ENERGY, energy)}
        for entry in entries
        for part, energy in entry.energy_parts.items()
    ]
    share = {"field": "energy", "type": "quantitative", "stack": "normalize", "axis": {"tickCount": 5}}
    encoding = {
        "x": share | {"title": "Share of the energy that is counted (%)"},
        "y": _builds_down(labels),
        "color": {"field": "part", "title": None, "legend": {"orient": "bottom", "columns": 3}},
        "tooltip": [{"field": "build"}, {"field": "part"}, {"field": "shown", "title": metrics.words(ENERGY)}],
    }
    return {
        "title": "Where the energy goes",
        "height": {"step": _ROW_HEIGHT},
        "mark": "bar",
        "encoding": encoding,
    }, rows
