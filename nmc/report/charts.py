"""The plots of a build's report."""

from __future__ import annotations

from typing import Any

import numpy as np

from nmc.ir.arrays import Array
from nmc.report.mesh_charts import mesh_charts
from nmc.report.plots import Plots, Spec
from nmc.report.scene import Scene, shorten
from nmc.report.schema import Report
from nmc.report.summary import energy_parts
from nmc.report.timeline_chart import timeline_chart
from nmc.report.wording import quantity

Rows = list[dict[str, Any]]
Chart = tuple[Spec, Rows]
WIDTH, MOST_BARS = 400, 40


def charts(report: Report, scene: Scene) -> Plots:
    """Every plot that has something to show."""
    layers = report.fidelity.layers if report.fidelity else {}
    found = {
        "front": _front(report),
        "energy": _bars(
            "Energy by part",
            "joules",
            "~s",
            {k: (v * 1e-12, quantity(v, "pJ")) for k, v in energy_parts(report).items()},
        ),
        "latency": _latency(scene.latency),
        "timeline": timeline_chart(scene.timeline, WIDTH) if scene.timeline else ({}, []),
        "rasters": _rasters(scene),
        "quantisation": _bars(
            "Rounding error by parameter",
            "RMS error over RMS value",
            "~%",
            {r.label: (r.error, f"{r.error:.2%}") for r in sorted(report.rounding, key=lambda r: r.error)},
        ),
        "fidelity": _bars(
            "Fidelity lost by layer", "1 − fidelity", "~%", {k: (1 - v, f"{1 - v:.2%}") for k, v in layers.items()}
        ),
        "passes": _bars(
            "Time per pass", "seconds", "~r", {k: (v, quantity(v * 1e9, "ns")) for k, v in report.seconds.items()}
        ),
    }
    mesh, shown = mesh_charts(report, scene), {name: chart for name, chart in found.items() if chart[1]}
    return Plots(
        mesh.specs | {name: spec | {"data": {"name": name}} for name, (spec, _) in shown.items()},
        mesh.datasets | {name: rows for name, (_, rows) in shown.items()},
    )


def _bars(title: str, unit: str, number_format: str, values: dict[str, tuple[float, str]]) -> Chart:
    """`values` holds the length and the label of each bar. Of very many, the longest are shown."""
    kept = set(sorted(values, key=lambda name: values[name], reverse=True)[:MOST_BARS])
    rows = [{"name": shorten(name), "value": v, "label": label} for name, (v, label) in values.items() if name in kept]
    longest = max((value for value, _ in values.values()), default=0.0)
    axis = {"format": number_format, "tickCount": 5}
    scale = {"domain": [0, 1.15 * longest or 1]}
    spec = {
        "title": title,
        "width": WIDTH,
        "encoding": {
            "y": {"field": "name", "type": "nominal", "sort": None, "title": None},
            "x": {"field": "value", "type": "quantitative", "title": unit, "axis": axis, "scale": scale, "stack": None},
        },
        "layer": [
            {"mark": "bar"},
            {
                "mark": {"type": "text", "align": "left", "dx": 4, "color": "#333"},
                "encoding": {"text": {"field": "label"}},
            },
        ],
    }
    return spec, rows


def _front(report: Report) -> Chart:
    rows = [
        {
            "seconds": p["step_time_ns"] * 1e-9,
            "joules": p["total_energy_pj"] * 1e-12,
            "cores": p["cores"],
            "built": p["built"],
        }
        for p in report.front
    ]
    axis = {"type": "quantitative", "scale": {"zero": False, "padding": 16}, "axis": {"format": "~s", "tickCount": 5}}
    encoding = {
        "x": axis | {"field": "seconds", "title": "seconds a step"},
        "y": axis | {"field": "joules", "title": "joules in all"},
        "tooltip": [
            {"field": name, "type": "quantitative", "format": ".4~s"} for name in ("seconds", "joules", "cores")
        ],
    }
    layers = [
        {"mark": {"type": "circle", "size": 50, "opacity": 1}},
        {"mark": {"type": "text", "dy": -12, "color": "#333"}, "encoding": {"text": {"field": "cores"}}},
        {"mark": {"type": "point", "size": 170, "color": "#b8430e"}, "transform": [{"filter": "datum.built"}]},
    ]
    title = {"text": "The Pareto front", "subtitle": "Each mapping with its number of cores. A ring marks this build"}
    return {"title": title, "width": WIDTH, "height": 220, "encoding": encoding, "layer": layers}, rows


def _latency(histogram: tuple[Array, Array] | None) -> Chart:
    counts, edges = histogram or (np.zeros(0), np.zeros(1))
    rows = [
        {"from": edges[i].item(), "to": edges[i + 1].item(), "packets": int(counts[i])} for i in np.flatnonzero(counts)
    ]
    encoding = {
        "x": {"field": "from", "type": "quantitative", "bin": "binned", "title": "ns"},
        "x2": {"field": "to"},
        "y": {"field": "packets", "type": "quantitative", "axis": {"format": "~s"}},
        "tooltip": [{"field": name, "type": "quantitative", "format": ",~f"} for name in ("from", "to", "packets")],
    }
    return {"title": "Packet latency", "width": WIDTH, "height": 150, "mark": "bar", "encoding": encoding}, rows


def _rasters(scene: Scene) -> Chart:
    rows = [
        {"population": shorten(part.population), "run": run, "step": step, "neuron": neuron}
        for part in scene.spikes
        for run, events in (("reference", part.reference), ("chip", part.chip))
        for step, neuron in events.tolist()
    ]
    runs, names = ["reference", "chip"], [shorten(part.population) for part in scene.spikes]
    spec = {
        "title": {"text": "Reference and chip spikes", "subtitle": "An excerpt of the first sample"},
        "facet": {"row": {"field": "population", "sort": names, "title": None}},
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {
            "width": 2 * WIDTH + 100,
            "height": {"step": 12},
            "mark": {"type": "circle", "opacity": 1},
            "encoding": {
                "x": {
                    "field": "step",
                    "type": "quantitative",
                    "axis": {"grid": False, "format": "d", "tickMinStep": 1},
                },
                "y": {"field": "neuron", "type": "ordinal", "axis": {"labelOverlap": True, "ticks": False}},
                "size": {
                    "field": "run",
                    "type": "ordinal",
                    "title": None,
                    "scale": {"domain": runs, "range": [70, 16]},
                },
                "color": {"field": "run", "title": None, "scale": {"domain": runs, "range": ["#a9c7e8", "#b8430e"]}},
            },
        },
    }
    return spec, rows
