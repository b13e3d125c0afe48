"""The plots of a build's report."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nmc.ir.arrays import Array
from nmc.report.mesh_charts import mesh_charts
from nmc.report.plots import Plots, Spec
from nmc.report.raster import excerpt
from nmc.report.scene import Scene
from nmc.report.schema import Report
from nmc.report.summary import energy_parts, extent
from nmc.report.timeline_chart import timeline_chart
from nmc.report.verdict import worst_roundings
from nmc.report.wording import percent, quantity, short_names

Rows = list[dict[str, Any]]
Chart = tuple[Spec, Rows]
WIDTH, MOST_BARS, LONGEST_LABEL = 400, 40, 32
NOTABLE_PASS = 0.01
RASTER_LAYERS, RASTER_NEURONS, RASTER_SPIKES = 4, 16, 750


def charts(report: Report, scene: Scene) -> Plots:
    """Every plot that has something to show."""
    found = {
        "front": _front(report),
        "energy": _energy(report),
        "latency": _latency(scene.latency),
        "timeline": timeline_chart(scene.timeline, WIDTH) if scene.timeline else ({}, []),
        "rasters": _rasters(report, scene),
        "quantisation": _bars(
            "Rounding error by parameter",
            "RMS error over RMS value",
            "~%",
            {entry.label: (entry.error, percent(entry.error, 2)) for entry in worst_roundings(report.rounding)},
        ),
        "fidelity": _own_losses(report),
        "passes": _passes(report),
    }
    mesh, shown = mesh_charts(report, scene), {name: chart for name, chart in found.items() if chart[1]}
    return Plots(
        mesh.specs | {name: spec | {"data": {"name": name}} for name, (spec, _) in shown.items()},
        mesh.datasets | {name: rows for name, (_, rows) in shown.items()},
    )


def _bars(title: str, unit: str, number_format: str, values: dict[str, tuple[float, str]]) -> Chart:
    """`values` holds the length and the label of each bar. Of very many, the longest are shown."""
    kept = set(sorted(values, key=lambda name: values[name], reverse=True)[:MOST_BARS])
    names = short_names(values, LONGEST_LABEL)
    rows = [{"name": names[name], "value": v, "label": label} for name, (v, label) in values.items() if name in kept]
    longest = max((value for value, _ in values.values()), default=0.0)
    axis = {"format": number_format, "tickCount": 5}
    scale = {"domain": [0, 1.3 * longest or 1]}
    spec = {
        "title": title + f": the largest {len(kept)} of {len(values):,}" * (len(kept) < len(values)),
        "width": WIDTH,
        "encoding": {
            "y": {"field": "name", "type": "nominal", "sort": None, "title": None, "axis": {"labelLimit": 0}},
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


def _energy(report: Report) -> Chart:
    """Each part has the same share of one sample as of the whole run."""
    parts = energy_parts(report)
    total, a_sample = sum(parts.values()), report.metrics.get("energy_per_sample_pj", 0.0)
    each = {name: a_sample * value / total for name, value in parts.items()}
    values = {name: (value * 1e-12, quantity(value, "pJ")) for name, value in each.items()}
    return _bars("Energy of one sample, by part", "joules", "~s", values)


def _own_losses(report: Report) -> Chart:
    losses = report.fidelity.own_loss if report.fidelity else {}
    values = {name: (loss, percent(loss, 2)) for name, loss in losses.items()}
    return _bars("What each layer loses by itself", "its own loss of fidelity", "~%", values)


def _passes(report: Report) -> Chart:
    least = NOTABLE_PASS * sum(report.seconds.values())
    values = {name: (time, quantity(time * 1e9, "ns")) for name, time in report.seconds.items() if time >= least}
    return _bars(f"Passes that took {NOTABLE_PASS:.0%} of the time or more", "seconds", "~r", values)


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
        "y": axis | {"field": "joules", "title": f"joules for {extent(report)}"},
        "tooltip": [
            {"field": name, "type": "quantitative", "format": ".4~s"} for name in ("seconds", "joules", "cores")
        ],
    }
    layers = [
        {"mark": {"type": "circle", "size": 50, "opacity": 1}},
        {"mark": {"type": "text", "dy": -12, "color": "#333"}, "encoding": {"text": {"field": "cores"}}},
        {"mark": {"type": "point", "size": 170, "color": "#b8430e"}, "transform": [{"filter": "datum.built"}]},
    ]
    title = {"text": "The Pareto front", "subtitle": "Numbers are cores. A ring marks this build"}
    return {"title": title, "width": WIDTH, "height": 220, "encoding": encoding, "layer": layers}, rows


def _latency(histogram: tuple[Array, Array] | None) -> Chart:
    counts, edges = histogram or (np.zeros(0), np.zeros(1))
    rows = [
        {"from": edges[i].item(), "to": edges[i + 1].item(), "packets": int(counts[i])} for i in np.flatnonzero(counts)
    ]
    encoding = {
        "x": {"field": "from", "type": "quantitative", "bin": "binned", "title": "nanoseconds"},
        "x2": {"field": "to"},
        "y": {"field": "packets", "type": "quantitative", "axis": {"format": "~s"}},
        "tooltip": [{"field": name, "type": "quantitative", "format": ",~f"} for name in ("from", "to", "packets")],
    }
    return {"title": "Packet latency", "width": WIDTH, "height": 150, "mark": "bar", "encoding": encoding}, rows


def _rasters(report: Report, scene: Scene) -> Chart:
    """A few neurons of the spiking layers that lose most."""
    if scene.spikes is None or report.fidelity is None:
        return {}, []
    losses = report.fidelity.own_loss
    spiking = [layer for layer in scene.spikes.layers if layer.spiking and layer.name in losses]
    layers = sorted(spiking, key=lambda layer: losses[layer.name])[-RASTER_LAYERS:][::-1]
    labels, runs = short_names(layer.name for layer in layers), ["reference", "chip"]
    parts = {each.name: excerpt(each, RASTER_SPIKES, math.ceil(each.chip.size / RASTER_NEURONS)) for each in layers}
    rows = [
        {"population": labels[name], "run": run, "step": step, "neuron": neuron}
        for name, part in parts.items()
        for run in runs
        for step, neuron in np.column_stack([part.step, part.neuron])[getattr(part, run) != 0].tolist()
    ]
    spec = {
        "title": {"text": "Reference and chip spikes", "subtitle": f"An excerpt of sample {scene.spikes.sample}"},
        "facet": {"row": {"field": "population", "sort": list(labels.values()), "title": None}},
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
