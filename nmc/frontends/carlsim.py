"""The files of `saveSimulation` in CARLsim 4 to 6. They hold no neuron parameters, so they serve for mapping."""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import check_bytes, numbers
from nmc.ir.arrays import Array, one_or_each
from nmc.ir.limits import check_size
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Unmodelled
from nmc.ir.projections import Sparse

MAGIC = (294338571).to_bytes(4, "little")
_VERSION = np.float32(0.3)
_STEP_SECONDS = 1e-3
_MODEL = Unmodelled(reason="CARLsim saves no neuron parameters")

_HEADER = np.dtype([("mark", "<i4"), ("version", "<f4"), ("times", "<f4", 2), ("neurons", "<i4"), ("groups", "<i4")])
_GROUP = np.dtype([("first", "<i4"), ("last", "<i4"), ("grid", "<i4", 3), ("name", "S100")])
_SYNAPSE = np.dtype(
    [
        *((name, "<i4") for name in ("source", "target", "pre", "post", "connection")),
        *(("weight", "<f4"), ("most", "<f4"), ("delay", "<i4")),
    ]
)
_USED_FIELDS = ("source", "target", "pre", "post", "weight", "delay")
_BLOCK_RECORDS = 1 << 14
_COUNT = np.dtype("<i4")


def read_carlsim(path: Path) -> Network:
    check_bytes("the file", 4 * path.stat().st_size)
    with path.open("rb") as file:
        (header,) = _records(file, _HEADER, 1)
        if header["version"] != _VERSION:
            raise InputError(f"this CARLsim file has version {header['version']:g}; nmc reads 0.3, of CARLsim 4 to 6")
        groups = _records(file, _GROUP, header["groups"])
        if not file.peek():
            raise InputError("this CARLsim file has no synapses; save it with saveSimulation(name, true)")
        synapses = _synapses(file)
    for end in (synapses["source"], synapses["target"]):
        if len(end) and not 0 <= end.min() <= end.max() < len(groups):
            raise InputError(f"a synapse names a group outside 0..{len(groups) - 1}")
    populations = _populations(groups, fed=set(np.flatnonzero(np.bincount(synapses["target"])).tolist()))
    notes = ("groups that no synapse reaches are taken for spike generators, which are inputs",)
    return Network(populations, _projections(synapses, populations), dt=_STEP_SECONDS, notes=notes)


def _synapses(file: BinaryIO) -> dict[str, Array]:
    """Those of all partitions, as an array for each field. Records are taken apart while they are in the cache."""
    parts = {name: [np.zeros(0, _SYNAPSE[name])] for name in _USED_FIELDS}
    (partitions,) = _records(file, _COUNT, 1)
    for _ in range(partitions):
        (count,) = _records(file, _COUNT, 1)
        _check_left(file, _SYNAPSE, count)
        for first in range(0, count, _BLOCK_RECORDS):
            block = _records(file, _SYNAPSE, min(count - first, _BLOCK_RECORDS))
            for name, columns in parts.items():
                columns.append(block[name].copy())
    return {name: np.concatenate(parts.pop(name)) for name in _USED_FIELDS}


def _records(file: BinaryIO, kind: np.dtype[Any], count: Any) -> Array:
    _check_left(file, kind, count)
    return np.frombuffer(file.read(int(count) * kind.itemsize), kind)


def _check_left(file: BinaryIO, kind: np.dtype[Any], count: Any) -> None:
    left = Path(file.name).stat().st_size - file.tell()
    if not 0 <= int(count) * kind.itemsize <= left:
        raise InputError("this CARLsim file is cut short or damaged")


def _populations(groups: Array, fed: set[int]) -> tuple[Population, ...]:
    sizes = groups["last"].astype(np.int64) - groups["first"] + 1
    check_size("the network", neurons=int(sizes.sum()))
    names = [name.partition(b"\0")[0].decode(errors="replace") for name in groups["name"]]
    return tuple(
        Population(
            name if name and names.count(name) == 1 else f"{name} {number}".strip(),
            (int(size),),
            _MODEL if number in fed else Input(),
        )
        for number, (name, size) in enumerate(zip(names, sizes, strict=True))
    )


def _projections(synapses: dict[str, Array], populations: tuple[Population, ...]) -> tuple[Sparse, ...]:
    pair, made = synapses["source"].astype(np.int64) * len(populations) + synapses["target"], []
    order = np.argsort(pair, kind="stable")
    for members in filter(len, np.split(order, np.flatnonzero(np.diff(pair[order])) + 1)):
        own = {name: column[members] for name, column in synapses.items()}
        source, target = populations[own["source"][0]], populations[own["target"][0]]
        values: dict[str, Any] = {"weight": numbers(own["weight"], "a weight"), "delay": one_or_each(own["delay"])}
        sizes, ends = (source.size, target.size), {"source": source.name, "target": target.name}
        made.append(Sparse.from_edges(sizes, own["pre"], own["post"], **values, **ends))
    return tuple(made)
