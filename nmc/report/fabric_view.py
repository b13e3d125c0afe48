"""The fabric as templates/fabric.js draws it: every core and link, with its state and its load."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.graph_fabric import GraphFabric
from nmc.report import floor_plan
from nmc.report.packing import packed, packed_json
from nmc.report.scene import Scene
from nmc.report.schema import Report
from nmc.report.wording import short_names

TILE_ON_A_GRID, TILE_ELSEWHERE = 0.7, 0.5
"""Where links do not run between neighbours, they need more room."""
MOST_IDLE_CORES = 20_000
"""Of a larger machine, only the routers that hold or carry something are drawn, and the dead ones."""
MOST_NEURONS, MOST_LABELS = 2_000_000, 200_000
"""Beyond these, a page would grow by many megabytes."""


class State(IntEnum):
    LIVE = 0
    DEAD = 1
    UNAVAILABLE = 2
    """Not listed as dead in the settings: absent from the board, or kept for the chip's own use."""


def fabric_view(report: Report, scene: Scene) -> dict[str, Any] | None:
    """None for a machine that has nothing to show: one core without limits."""
    fabric = scene.mapping.topology.physical
    if fabric.cores == 1 and not report.resources:
        return None
    held, dead = floor_plan.holdings(scene), _dead_routers(report, fabric)
    routers = _shown_routers(fabric, scene, held.core, dead)
    cores = np.flatnonzero(np.isin(np.arange(fabric.cores) // fabric.cores_per_router, routers))
    x, y = floor_plan.router_places(fabric, routers)
    return {
        "isGrid": fabric.is_grid,
        "hasNames": isinstance(fabric, GraphFabric) and any(fabric.names),
        "tileSide": _tile_side(fabric),
        "coresPerRouter": fabric.cores_per_router,
        "turns": scene.mapping.topology.phases,
        "tiles": int((routers < fabric.tiles).sum()),
        "routers": {
            "x": packed(x),
            "y": packed(y),
            "chip": packed(fabric.chip_of_router[routers]),
            "lanes": packed(fabric.lanes[routers]),
            "name": packed_json([fabric.name_router(router) for router in routers.tolist()]),
        },
        "cores": _cores(report, scene, cores, dead) | {"busiest": int(np.searchsorted(cores, _busiest(report, scene)))},
        "links": _links(fabric, scene, routers, dead),
        "holdings": {
            "core": packed(np.searchsorted(cores, held.core)),
            "population": packed(held.population),
            "neurons": packed(held.neurons),
        },
        "populations": _populations(scene),
        "neurons": _neurons(scene, cores),
    }


def _tile_side(fabric: Fabric) -> float:
    return TILE_ON_A_GRID if fabric.is_grid else TILE_ELSEWHERE


def _dead_routers(report: Report, fabric: Fabric) -> Array:
    return np.array([y * fabric.width + x for x, y in report.target["mesh"]["dead_routers"]], np.int64)


def _shown_routers(fabric: Fabric, scene: Scene, used_cores: Array, dead: Array) -> Array:
    neighbours = floor_plan.intact_neighbours(fabric)
    shown = np.asarray((neighbours >= 0).any(axis=1))  # a graph's floor plan has holes
    if fabric.cores - len(np.unique(used_cores)) > MOST_IDLE_CORES:
        carries = scene.measures.link_load > 0
        shown = np.asarray(carries.any(axis=1))
        shown[fabric.neighbours[carries]] = True
        for x, y, _ in fabric.dead_cores:
            shown[y * fabric.width + x] = True
        for x, y, direction in fabric.dead_links:
            router = y * fabric.width + x
            shown[router] = shown[max(neighbours[router, direction], 0)] = True
    shown[used_cores // fabric.cores_per_router] = shown[dead] = True
    return np.flatnonzero(shown)


def _cores(report: Report, scene: Scene, cores: Array, dead_routers: Array) -> dict[str, Any]:
    topology, measures = scene.mapping.topology, scene.measures
    fabric = topology.physical
    boxes = floor_plan.core_boxes(fabric, cores, _tile_side(fabric))
    listed = [fabric.core_at(*place) for place in report.target["mesh"]["dead_cores"]]
    is_dead = np.isin(cores, listed) | np.isin(cores // fabric.cores_per_router, dead_routers)

    def of_cores(values: Array, combine: np.ufunc = np.add) -> dict[str, str] | None:
        return packed(floor_plan.over_turns(topology, values, combine)[cores]) if values.any() else None

    sends_packets = topology.phases == 1 and bool(report.metrics["packets"])
    return {
        "x": packed(boxes.x),
        "y": packed(boxes.y),
        "size": [boxes.width, boxes.height],
        "state": packed(np.select([is_dead, ~fabric.live[cores]], [State.DEAD, State.UNAVAILABLE], State.LIVE)),
        "time": of_cores(measures.core_time),
        "sent": of_cores(measures.sent) if sends_packets else None,
        "received": of_cores(measures.received) if sends_packets else None,
        "resources": [
            {"name": each.name, "limit": each.limit, "use": of_cores(measures.usage[each.name], np.maximum)}
            for each in report.resources
            if np.isfinite(each.limit)
        ],
    }


def _busiest(report: Report, scene: Scene) -> int:
    """The core that the bottleneck names, or else the one with the most work, packets or neurons."""
    topology, measures = scene.mapping.topology, scene.measures
    if report.bottleneck and topology.phases == 1:
        for core in scene.mapping.used_cores().tolist():
            if topology.name_core(core) == report.bottleneck.place:
                return int(core)
    neurons = np.bincount(scene.mapping.core + 1, minlength=topology.cores + 1)[1:]
    load = next(each for each in (measures.core_time, measures.sent + measures.received, neurons) if each.any())
    return int(floor_plan.over_turns(topology, load, np.add).argmax())


def _links(fabric: Fabric, scene: Scene, routers: Array, dead_routers: Array) -> dict[str, Any]:
    links = floor_plan.links(fabric, scene.measures.link_load)
    is_cut = fabric.neighbours[links.router, links.direction] < 0
    absent = np.setdiff1d([y * fabric.width + x for x, y in fabric.dead_routers], dead_routers)
    present = np.setdiff1d(routers, absent)
    shown = np.isin(links.router, present) & np.isin(links.far, present)
    return {
        "near": packed(np.searchsorted(routers, links.router[shown])),
        "far": packed(np.searchsorted(routers, links.far[shown])),
        "x2": packed(links.ends[2, shown]),
        "y2": packed(links.ends[3, shown]),
        "forth": packed(links.forth[shown]),
        "back": packed(links.back[shown]),
        "dead": packed(is_cut[shown]),
    }


def _populations(scene: Scene) -> list[dict[str, Any]]:
    network = scene.network
    labels = short_names(population.name for population in network.populations)
    has_room = sum(p.size for p in network.populations if p.labels is not None) <= MOST_LABELS
    return [
        {
            "name": p.name,
            "label": labels[p.name],
            "first": network.span(p.name).start,
            "shape": [int(extent) for extent in p.shape],
            "added": p.origin is not None,
            "names": packed_json([*map(str, p.labels.tolist())]) if p.labels is not None and has_room else None,
        }
        for p in network.populations
    ]


def _neurons(scene: Scene, cores: Array) -> dict[str, Any] | None:
    if scene.network.neurons > MOST_NEURONS:
        return None
    core = floor_plan.physical_cores(scene)
    turn = packed(scene.mapping.phase()) if scene.mapping.topology.phases > 1 else None
    return {"core": packed(np.where(core < 0, -1, np.searchsorted(cores, core))), "turn": turn}
