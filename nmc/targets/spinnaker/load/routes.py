"""Rebuild the multicast trees by sending every live key through the tables, as the routers would."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets, plain
from nmc.ir.mapping import Trees
from nmc.ir.store import reading
from nmc.jit import lean_kernel
from nmc.targets.spinnaker.boards import Boards
from nmc.targets.spinnaker.settings import COLOUR_BITS, CORES_PER_CHIP, LINKS

DEAD_LINK, ENTERS_TWICE, UNROUTED = 1, 2, 3
PROBLEMS = {
    DEAD_LINK: "is sent down a dead link of",
    ENTERS_TWICE: "is sent a second time to",
    UNROUTED: "has no route at its own",
}
ONE_LINK = frozenset(1 << link for link in range(LINKS))


def replay_keys(path: Path, boards: Boards, key: Array, core: Array) -> tuple[Trees, list[str]]:
    """`key` and `core` are each neuron's; one with a key of -1 sends nothing."""
    topology = boards.topology
    first, entries, faults = _read_tables(path, boards)
    # Keys that agree in every bit that any entry tests meet the same fate, so one of them stands for all.
    tested = np.bitwise_or.reduce(entries[:, 1])
    if tested & (1 << COLOUR_BITS) - 1:
        faults.append("a routing entry tests the colour of a key, so routes change from step to step")
    live, of_neuron = key >= 0, np.full(len(key), -1, np.int32)
    origin = (core // CORES_PER_CHIP).astype(np.int64) << 32 | key & tested
    journeys, journey_of = np.unique(origin[live], return_inverse=True)
    nodes, visited = np.empty((topology.routers, 3), np.int64), np.zeros(topology.routers, bool)
    tree_of, parts, problems = np.full(len(journeys), -1, np.int32), [nodes[:0]], dict[int, str]()
    for journey, (root, sent) in enumerate(zip(*np.divmod(journeys, 1 << 32), strict=True)):
        size, problem, router = _follow(sent, root, first, entries, topology.neighbours, visited, nodes)
        if nodes[0, 1]:
            tree_of[journey] = len(parts) - 1
            parts.append(nodes[:size].copy())
        elif not problem:
            problem, router = UNROUTED, root
        if problem:
            problems.setdefault(problem, f"key {sent:#010x} {PROBLEMS[problem]} chip {topology.name_router(router)}")
    router, route, _ = np.concatenate(parts).T
    links, cores = (route & (1 << LINKS) - 1).astype(np.uint8), (route >> LINKS).astype(np.uint32)
    of_neuron[live] = tree_of[journey_of]
    trees = Trees(of_neuron, offsets([len(part) for part in parts[1:]]), plain(router, np.int32), links, cores)
    return trees, faults + list(problems.values())


def _read_tables(path: Path, boards: Boards) -> tuple[Array, Array, list[str]]:
    """Router r owns rows first[r] .. first[r + 1] of the (key, mask, route) entries."""
    by_router: list[list[list[int]] | None] = [None] * boards.topology.routers
    faults = []
    with reading(path):
        for table in json.loads(path.read_bytes()):
            place = table["x"], table["y"]
            rows = [[entry[name] for name in ("key", "mask", "spinnaker_route")] for entry in table["entries"]]
            if (
                place not in boards.chips
                or by_router[router := place[1] * boards.topology.width + place[0]] is not None
            ):
                raise InputError(f"it has a table for chip {place}, which is dead or has another")
            if not all(type(word) is int and 0 <= word < 1 << 32 for row in rows for word in row):
                raise InputError(f"chip {place} has an entry that is not three 32-bit words")
            if any(route >> LINKS + CORES_PER_CHIP for _, _, route in rows):
                raise InputError(f"chip {place} has a route to a core that no chip has")
            if len(rows) > (limit := boards.chips[place].entries):
                faults.append(f"chip {place} has {len(rows):,} routing entries, but the limit is {limit:,}")
            if any(key & ~mask for key, mask, _ in rows):
                faults.append(f"chip {place} has a routing entry whose key has bits outside its mask")
            if any(entry.get("defaultable") and entry["spinnaker_route"] not in ONE_LINK for entry in table["entries"]):
                faults.append(f"chip {place} calls an entry defaultable that forks or delivers")
            by_router[router] = rows
    entries = np.array([row for table in by_router for row in table or ()], np.int64).reshape(-1, 3)
    return offsets([len(table or ()) for table in by_router]), entries, faults


@lean_kernel
def _follow(
    key: int, root: int, first: Array, entries: Array, neighbours: Array, visited: Array, nodes: Array
) -> tuple[int, int, int]:
    """Fill `nodes` with (router, route, default route). Returns their number, and any problem with its router."""
    nodes[0, 0], nodes[0, 2], visited[root] = root, 0, True
    done, size, problem, where = 0, 1, 0, 0
    while done < size:
        here, route = nodes[done, 0], nodes[done, 2]
        for entry in range(first[here], first[here + 1]):
            if key & entries[entry, 1] == entries[entry, 0]:
                route = entries[entry, 2]
                break
        for link in range(LINKS):
            far = neighbours[here, link]
            if route >> link & 1:
                if far < 0 or visited[far]:
                    problem, where = (DEAD_LINK, here) if far < 0 else (ENTERS_TWICE, far)
                    route ^= 1 << link
                else:
                    nodes[size, 0], nodes[size, 2], visited[far] = far, 1 << link, True
                    size += 1
        nodes[done, 1] = route
        done += 1
    for node in range(size):
        visited[nodes[node, 0]] = False
    return size, problem, where
