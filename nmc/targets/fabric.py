"""The `[fabric]` table of a target, and the machine that it and the `[mesh]` table describe."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from nmc.errors import InputError
from nmc.ir import shapes
from nmc.ir.fabric import Fabric
from nmc.ir.graph_fabric import GraphFabric
from nmc.ir.settings import MAX_SIDE, MeshSettings, RoutingRule, Settings
from nmc.ir.topology import Topology

Kind = Literal["mesh", "torus", "tree", "bus", "graph"]
Coordinate = Annotated[int, Field(ge=0, lt=MAX_SIDE)]
Size = tuple[int, int]
GRIDS = ("mesh", "torus")
MAX_TILES = 4096
"""Of a fabric that is no grid, whose prices are a table of all pairs."""
MAX_LENGTH = 1_000_000


class FabricSettings(Settings):
    kind: Kind = Field("mesh", description="the interconnect: mesh, torus, tree, bus or graph")
    between: Kind | None = Field(None, description="that between chips (mesh.chip); unset, the same kind")
    routing: RoutingRule = Field("auto", description="auto, xy, yx, west-first, north-last, up-down or shortest")
    arity: int = Field(4, ge=2, le=16, description="of a tree: the children of a switch")
    stretch: int = Field(1, ge=1, le=4, description="of a tree: how many times longer each level's links are")
    flood: bool = Field(False, description="of a tree: a multicast packet floods a whole subtree, as on Neurogrid")
    segment: int = Field(4, ge=1, le=24, description="of a bus: the tiles that share a segment")
    lanes: int = Field(1, ge=1, le=64, description="of a bus: the packets that a segment carries at once")
    graph: tuple[tuple[str, str, Annotated[PositiveInt, Field(le=MAX_LENGTH)]], ...] = Field(
        (), description="a file of links, a networkx graph, or [router, router, length] each"
    )
    switches: tuple[str, ...] = Field((), description="of a graph: the routers that have no cores")
    places: tuple[tuple[str, Coordinate, Coordinate], ...] = Field(
        (), description="of a graph: [router, x, y] each; unset, nmc draws them"
    )

    @field_validator("kind", "between", "routing", mode="before")
    @classmethod
    def _in_any_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("graph", mode="before")
    @classmethod
    def _listed_links(cls, given: Any) -> Any:
        """A file is read here, so that a build or a sweep holds the links themselves."""
        if not isinstance(given, list | tuple):
            from nmc.frontends.links import read_links

            return read_links(given) if isinstance(given, str | os.PathLike) or hasattr(given, "edges") else given
        return [(*map(str, link[:2]), *(link[2:] or [1])) if isinstance(link, list | tuple) else link for link in given]

    @field_validator("switches", mode="before")
    @classmethod
    def _switches_as_text(cls, given: Any) -> Any:
        return [*map(str, given)] if isinstance(given, list | tuple) else given

    @field_validator("places", mode="before")
    @classmethod
    def _places_by_text(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        return [(*map(str, place[:1]), *place[1:]) if isinstance(place, list | tuple) else place for place in given]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kinds = [self.kind, self.between]
        if kinds.count("graph") == 2:
            raise ValueError("a graph can lie within chips or between them, but not both")
        if "graph" in kinds and not self.graph:
            raise ValueError("a fabric of kind graph needs its links: set fabric.graph to a file")
        if self.graph and "graph" not in kinds:
            raise ValueError("fabric.graph has no effect unless fabric.kind or fabric.between is graph")
        if self.flood and set(kinds) - {"tree", None}:
            raise ValueError("only a tree can flood: set fabric.kind=tree")
        if loop := next((one for one, other, _ in self.graph if one == other), None):
            raise ValueError(f"fabric.graph links {loop!r} to itself")
        return self

    @property
    def is_sized_by_graph(self) -> bool:
        """Whether `graph` is the whole machine, so that `mesh.width` and `mesh.height` have no say."""
        return (self.between or self.kind) == "graph"

    @property
    def is_plain_mesh(self) -> bool:
        return self.kind == "mesh" and self.between in ("mesh", None)


def smallest_fabric(mesh: MeshSettings, fabric: FabricSettings, cores: int, corner: Size) -> Fabric:
    """See `Hardware.topology`. A machine grows by whole chips."""
    outer = fabric.between or fabric.kind
    if fabric.between and fabric.kind != "graph" and not mesh.chip:
        raise InputError("fabric.between joins chips, so it needs their size: set mesh.chip, such as [4, 4]")
    chip = _shape(fabric, "graph", (0, 0)) if fabric.kind == "graph" else None
    unit = (chip.width, chip.height) if chip else mesh.chip or (1, 1)
    tiles_a_unit = math.prod(unit) - (len(chip.dead_routers) if chip else 0)
    tiles = math.ceil((cores + len(mesh.dead_cores)) / mesh.cores_per_router) + len(mesh.dead_routers)
    width, height = _size(mesh, fabric, outer, unit, tiles * math.prod(unit) / tiles_a_unit, corner)
    return _built(mesh, fabric, width, height)


def _size(mesh: MeshSettings, fabric: FabricSettings, kind: Kind, unit: Size, tiles: float, corner: Size) -> Size:
    """A grid stays near square, a tree gains whole subtrees, and a bus grows longer."""
    if fabric.is_sized_by_graph:
        return 0, 0
    across, up = unit
    places = [corner, *(place[:2] for place in (*mesh.dead_routers, *mesh.dead_cores, *mesh.dead_links))]
    width = mesh.width or (max(x for x, _ in places) // across + 1) * across
    height = mesh.height or (max(y for _, y in places) // up + 1) * up
    if kind == "tree" and not mesh.width and not mesh.height:
        return _whole_subtrees(fabric.arity, unit, tiles, (width, height))
    while width * height < tiles and not (mesh.width and mesh.height) and max(width, height) < MAX_SIDE:
        if mesh.height or (not mesh.width and (width <= height or kind == "bus")):
            width += across
        else:
            height += up
    return width, height


def _whole_subtrees(arity: int, unit: Size, tiles: float, least: Size) -> Size:
    width, height = unit
    for across, up in shapes.tree_blocks(arity):
        for rows in range(1, up + 1):
            for columns in range(1, across + 1):
                size = width * columns, height * rows
                if math.prod(size) >= tiles and size[0] >= least[0] and size[1] >= least[1]:
                    return size
        width *= across
        height *= up
    raise AssertionError("a tree has blocks without end")


@lru_cache(maxsize=8)
def _built(mesh: MeshSettings, fabric: FabricSettings, width: int, height: int) -> Fabric:
    bare: Fabric
    if fabric.kind in GRIDS and fabric.between in (fabric.kind, None):
        is_torus = fabric.kind == "torus"
        wrap = is_torus and shapes.wraps(width), is_torus and shapes.wraps(height)
        bare = Topology(width, height, wrap=wrap, chip=mesh.chip)
    else:
        bare = replace(_linked(mesh, fabric, width, height), floods=fabric.flood)
    return replace(
        bare,
        cores_per_router=mesh.cores_per_router,
        dead_routers=bare.dead_routers | frozenset(mesh.dead_routers),
        dead_cores=frozenset(mesh.dead_cores),
        dead_links=frozenset(mesh.dead_links),
        rule=fabric.routing,
    )


def _linked(mesh: MeshSettings, fabric: FabricSettings, width: int, height: int) -> GraphFabric:
    _check_tiles(width * height)
    if not fabric.between and (fabric.kind == "graph" or not mesh.chip):
        return _shape(fabric, fabric.kind, (width, height))
    chip = _shape(fabric, fabric.kind, mesh.chip or (1, 1))
    if width % chip.width or height % chip.height:
        raise InputError(f"{width} × {height} tiles are no whole number of chips of {chip.width} × {chip.height}")
    board = _shape(fabric, fabric.between or fabric.kind, (width // chip.width, height // chip.height))
    _check_tiles(chip.tiles * board.tiles)
    return shapes.nested(chip, board)


@lru_cache(maxsize=8)
def _shape(fabric: FabricSettings, kind: Kind, size: Size) -> GraphFabric:
    _check_tiles(math.prod(size))
    if kind == "tree":
        return shapes.tree(*size, fabric.arity, fabric.stretch)
    if kind == "bus":
        return shapes.bus(*size, fabric.segment, fabric.lanes)
    if kind in GRIDS:
        return shapes.grid(*size, wrap=kind == "torus")
    places = {name: (x, y) for name, x, y in fabric.places}
    _check_tiles(len({name for link in fabric.graph for name in link[:2]}))
    _check_tiles(math.prod(max(axis) + 1 for axis in zip(*places.values(), strict=True)))
    return shapes.graph(fabric.graph, fabric.switches, places)


def _check_tiles(tiles: int) -> None:
    if tiles > MAX_TILES:
        raise InputError(
            f"the fabric needs {tiles:,} tiles, but one that is no mesh or torus can have at most {MAX_TILES:,}; "
            "raise mesh.cores_per_router or the size of a core"
        )
