"""The Pareto front of one network's points, and its plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nmc.explore.metrics import Axis
from nmc.explore.space import Point
from nmc.explore.trial import Outcome
from nmc.ir.arrays import Array
from nmc.report.gate import higher_is_better
from nmc.report.plots import Spec
from nmc.report.wording import short_names

_MOST_COLOURS = 10
_SPARE_AXES = ("cores", "packets")
"""For a sweep with one objective. Every build has both."""
_INK = "#333"


def non_dominated(costs: Array) -> Array:
    """Which rows no other row beats, where less is better. A row with NaN is never one."""
    flags, front = np.zeros(len(costs), bool), costs[:0]
    for row in np.lexsort(costs.T):  # in this order, only an earlier row can beat a later one
        cost = costs[row]
        if not np.isnan(cost).any() and not ((front <= cost).all(1) & (front < cost).any(1)).any():
            flags[row], front = True, np.vstack([front, cost])
    return flags


def on_front(outcomes: Sequence[Outcome], objectives: Sequence[str]) -> Array:
    signs = [-1 if higher_is_better(name) else 1 for name in objectives]
    values = [[outcome.metrics.get(name, np.nan) for name in objectives] for outcome in outcomes]
    return non_dominated(np.array(values) * signs)


def front_plot(
    points: dict[int, tuple[Point, Outcome]], best: Array, objectives: Sequence[str]
) -> tuple[Spec, list[dict[str, Any]]]:
    """The plot of these numbered points, and its rows. `best` says by number which points are on the front."""
    y, x, *_ = dict.fromkeys((*objectives, *_SPARE_AXES))
    figures = {number: outcome.metrics for number, (_, outcome) in points.items() if {x, y} <= outcome.metrics.keys()}
    across, up = (Axis.of(metric, [metrics[metric] for metrics in figures.values()]) for metric in (x, y))
    coloured = _setting_to_colour([points[number][0] for number in figures])
    groups = {number: str(points[number][0].get(coloured or "")) for number in figures}
    labels = short_names(groups.values())
    rows = [
        {
            "point": number,
            "x": metrics[x] / across.divisor,
            "y": metrics[y] / up.divisor,
            "group": labels[groups[number]],
            "best": bool(best[number]),
        }
        for number, metrics in figures.items()
    ]
    legend = {"orient": "bottom", "columns": 3, "labelLimit": 110}
    colour = {"field": "group", "type": "nominal", "title": coloured, "sort": list(labels.values()), "legend": legend}
    front = {"transform": [{"filter": "datum.best"}]}
    line = front | {"mark": {"type": "line", "color": _INK, "strokeWidth": 1}}
    dots = {"mark": {"type": "circle", "size": 70, "cursor": "pointer"}}
    rings = front | {"mark": {"type": "point", "size": 150, "color": _INK, "strokeWidth": 1, "cursor": "pointer"}}
    layers: list[Spec] = [dots | ({"encoding": {"color": colour}} if coloured else {}), rings]
    if len(objectives) <= 2:  # with more, the front is no line in this plane
        layers.insert(0, line)
    encoding = {"x": across.encoding("x"), "y": up.encoding("y")}
    return {"width": 480, "height": 320, "encoding": encoding, "layer": layers}, rows


def _setting_to_colour(points: Sequence[Point]) -> str | None:
    """One with a few values, and by preference one that has names for values."""
    varied = [
        name
        for name in (points[0] if points else ())
        if 1 < len({str(point[name]) for point in points}) <= _MOST_COLOURS
    ]
    return min(varied, key=lambda name: not isinstance(points[0][name], str), default=None)
