"""Where the parts of a fabric lie in a picture, and what each core holds. Tiles stand 1 apart."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.fabric import Fabric
from nmc.ir.topology import Topology
from nmc.report.scene import Scene

_CLEARANCE = 0.3


class Boxes(NamedTuple):
    x: Array
    y: Array
    """Of the lower left corner of each core."""
    width: float
    height: float


class Links(NamedTuple):
    """Each link once, dead ones included."""

    router: Array
    direction: Array
    far: Array
    forth: Array
    back: Array
    """The packets from `router` to `far`, and the other way."""
    ends: Array
    """The rows x, y, x2 and y2. A link that wraps round a grid points off its edge."""


class Holdings(NamedTuple):
    """How many neurons of each population lie on each physical core, in the order of the cores."""

    core: Array
    population: Array
    neurons: Array


def core_boxes(fabric: Fabric, cores: Array, tile: float) -> Boxes:
    """The cores of a router fill a square of side `tile`."""
    across = math.ceil(math.sqrt(fabric.cores_per_router))
    up = math.ceil(fabric.cores_per_router / across)
    x, y, index = fabric.position(cores)
    width, height = tile / across, tile / up
    return Boxes(x - tile / 2 + index % across * width, y - tile / 2 + index // across * height, width, height)


def router_places(fabric: Fabric, routers: Array) -> tuple[Array, Array]:
    """A switch that would stand on a tile moves to its corner."""
    x, y = fabric.drawn_at(routers)
    on_a_tile = (routers >= fabric.tiles) & (np.maximum(abs(x - np.rint(x)), abs(y - np.rint(y))) < _CLEARANCE)
    return np.where(on_a_tile, np.rint(x) + 0.5, x), np.where(on_a_tile, np.rint(y) + 0.5, y)


def intact_neighbours(fabric: Fabric) -> Array:
    if not fabric.dead_routers and not fabric.dead_links:
        return fabric.neighbours
    return replace(fabric, dead_routers=frozenset(), dead_links=frozenset()).neighbours


def links(fabric: Fabric, load: Array) -> Links:
    neighbours = intact_neighbours(fabric)
    is_listed = neighbours > np.arange(fabric.routers)[:, None]
    if isinstance(fabric, Topology):
        is_listed = (neighbours >= 0) & (np.arange(fabric.degree) < fabric.degree // 2)
    router, direction = np.nonzero(is_listed)
    far = neighbours[router, direction]
    (x, y), (x2, y2) = router_places(fabric, router), router_places(fabric, far)
    if isinstance(fabric, Topology):
        dx, dy = np.array(fabric.directions)[direction].T
        x2, y2 = x + dx, y + dy
    back = load[far, fabric.far_direction[router, direction]]
    return Links(router, direction, far, load[router, direction], back, np.array([x, y, x2, y2], float))


def physical_cores(scene: Scene) -> Array:
    """Each neuron's core, whatever its turn on it; -1 off the chip."""
    core, fabric = scene.mapping.core, scene.mapping.topology
    return core if fabric.phases == 1 else np.where(core < 0, -1, fabric.physical_core(core))


def over_turns(fabric: Fabric, values: Array, combine: np.ufunc) -> Array:
    """A value for each physical core, from those of its turns."""
    return np.asarray(combine.reduce(values.reshape(fabric.tiles, fabric.phases, -1), axis=1).ravel())


def holdings(scene: Scene) -> Holdings:
    core, populations = physical_cores(scene), len(scene.network.populations)
    pair = core.astype(np.int64) * populations + owners(scene.network.start)
    pairs, neurons = np.unique(pair[core >= 0], return_counts=True)
    return Holdings(*np.divmod(pairs, populations), neurons)
