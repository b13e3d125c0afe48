"""Plots of the fabric for papers: what each core holds, how full it is, and the load on each link."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from nmc.ir.arrays import Array
from nmc.report import floor_plan
from nmc.report.plots import Plots, Spec
from nmc.report.scene import Scene
from nmc.report.schema import Report
from nmc.report.wording import short_names

LARGE_PIXELS, SMALL_PIXELS = 400, 240
MOST_CORES, MOST_LINKS, MOST_HELD = 20_000, 13_000, 3
TILE, FILLED = 0.9, 0.93
"""The side of a tile, and the share of its room that a core fills."""


def mesh_charts(report: Report, scene: Scene) -> Plots:
    large, small = _frame(scene, LARGE_PIXELS), _frame(scene, SMALL_PIXELS)
    tooltip = [{"field": "core"}, {"field": "holds"}]
    tooltip += [{"field": f"r{i}", "title": r.name, "format": ",.0f"} for i, r in enumerate(report.resources)]
    *_, width, height = floor_plan.core_boxes(scene.mapping.topology, np.zeros(0, int), TILE * FILLED)

    def cores(title: str, frame: Spec, colour: Spec, *transform: Spec) -> Spec:
        corner = [{"calculate": f"datum.x + {width}", "as": "x2"}, {"calculate": f"datum.y + {height}", "as": "y2"}]
        encoding = frame["encoding"] | {"color": colour, "tooltip": tooltip}
        body = {"data": {"name": "cores"}, "transform": [*corner, *transform], "mark": "rect", "encoding": encoding}
        return frame | body | {"title": title}

    by_population = {"field": "population", "sort": None, "scale": {"scheme": _scheme(scene)}, "title": None}
    specs = {"mesh_populations": cores("Largest population of each core", large, by_population)}
    share = {"field": "use", "type": "quantitative", "scale": {"domain": [0, 1], "scheme": "blues"}}
    for i, resource in enumerate(report.resources):
        name, use = re.sub(r"\W+", "_", resource.name), {"calculate": f"datum.r{i} / {resource.limit}", "as": "use"}
        title = f"Use of {resource.name} (limit {resource.limit:,.0f})"
        legend = {"legend": {"format": ".0%", "title": None, "gradientLength": 100}}
        specs[f"mesh_{name}"] = cores(title, small, share | legend, use)
    links = _links(scene)
    if links:
        specs["link_load"] = large | _link_chart(large)
    return Plots(specs, {"cores": _cores(report, scene), "links": links})


def _scheme(scene: Scene) -> str:
    return "tableau10" if sum(p.origin is None for p in scene.network.populations) <= 10 else "tableau20"


def _frame(scene: Scene, side: int) -> Spec:
    """Axes over the routers that hold or carry anything."""
    topology = scene.mapping.topology
    busy = np.append(
        scene.mapping.used_cores() // topology.cores_per_router, np.flatnonzero(scene.measures.link_load.any(1))
    )
    x, y = topology.drawn_at(busy if len(busy) else np.zeros(1, int))
    ends = {"x": (math.floor(x.min()), math.ceil(x.max())), "y": (math.floor(y.min()), math.ceil(y.max()))}
    extent = {axis: high - low + 1 for axis, (low, high) in ends.items()}
    pixels = side / max(*extent.values(), 3)
    encoding: Spec = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    for axis, (low, high) in ends.items():
        ticks = list(range(low, high + 1, math.ceil(24 / pixels)))
        encoding[axis] = {
            "field": axis,
            "type": "quantitative",
            "title": axis,
            "scale": {"domain": [low - 0.5, high + 0.5], "nice": False, "zero": False},
            "axis": {"grid": False, "values": ticks, "format": "d"},
        }
    return {"width": pixels * extent["x"], "height": pixels * extent["y"], "encoding": encoding}


def _cores(report: Report, scene: Scene) -> list[dict[str, Any]]:
    topology, used = scene.mapping.topology, scene.mapping.used_cores()
    used = used[:: max(1, math.ceil(len(used) / MOST_CORES))]
    boxes, each = floor_plan.core_boxes(topology, used, TILE), topology.cores_per_router
    labels = short_names(population.name for population in scene.network.populations)
    columns = {
        "x": np.round(boxes.x, 3).tolist(),
        "y": np.round(boxes.y, 3).tolist(),
        "core": [f"{core % each} of router {topology.name_router(core // each)}" for core in used.tolist()],
        **_holdings(scene, used, labels),
        **{
            f"r{i}": np.rint(scene.measures.usage[r.name][used]).astype(int).tolist()
            for i, r in enumerate(report.resources)
        },
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    rank = {label: i for i, label in enumerate(labels.values())}
    return sorted(rows, key=lambda row: rank.get(row["population"], len(rank)))  # the legend follows this order


def _holdings(scene: Scene, cores: Array, labels: dict[str, str]) -> dict[str, list[str]]:
    held: dict[int, list[tuple[int, str, bool]]] = {core: [] for core in cores.tolist()}
    for population in scene.network.populations:
        counts = np.bincount(scene.mapping.core[scene.network.span(population.name)] + 1)[1:]
        for core in filter(held.__contains__, np.flatnonzero(counts).tolist()):
            held[core].append((int(counts[core]), labels[population.name], population.origin is None))
    largest, listed = [], []
    for parts in held.values():
        parts.sort(reverse=True)
        largest.append(next((name for _, name, own in parts if own), "(added by nmc)"))
        more = f", and {len(parts) - MOST_HELD} more" * (len(parts) > MOST_HELD)
        listed.append(", ".join(f"{count} of {name}" for count, name, _ in parts[:MOST_HELD]) + more)
    return {"population": largest, "holds": listed}


def _links(scene: Scene) -> list[dict[str, Any]]:
    """Each link once, with its busier direction."""
    links = floor_plan.links(scene.mapping.topology, scene.measures.link_load)
    busier = np.maximum(links.forth, links.back)
    shown = np.argsort(-busier)[: min(MOST_LINKS, int(np.count_nonzero(busier)))][::-1]
    columns = dict(zip(("x", "y", "x2", "y2"), links.ends[:, shown], strict=True)) | {"n": np.round(busier[shown], 1)}
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


def _link_chart(frame: Spec) -> Spec:
    packets = {"field": "n", "type": "quantitative", "title": "packets"}
    colour = packets | {"scale": {"scheme": "yelloworangered", "zero": True}, "legend": {"format": "~s"}}
    tooltip = [{"field": name, "type": "quantitative"} for name in ("x", "y", "x2", "y2")] + [packets | {"format": ","}]
    low, high = frame["encoding"]["x"]["scale"]["domain"]
    return {
        "title": "Link load, in the busier direction",
        "data": {"name": "links"},
        "mark": {"type": "rule", "strokeWidth": min(max(frame["width"] / (high - low) / 4, 1.5), 10), "clip": True},
        "encoding": frame["encoding"] | {"color": colour, "tooltip": tooltip},
    }
