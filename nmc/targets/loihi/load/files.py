"""The files as they are written. What is checked here is only that they can be understood."""

from __future__ import annotations

import json
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.targets.decoding import parsed

VERSION = 1
Int = Annotated[int, Field(gt=-(1 << 31), lt=1 << 31)]
Index = Annotated[int, Field(ge=0, lt=1 << 20)]
Neuron = Annotated[int, Field(ge=0, lt=1 << 31)]
Width = Annotated[int, Field(ge=-16, le=16)]
Delay = Annotated[int, Field(ge=0, lt=256)]
Tau = Annotated[int, Field(gt=0, lt=1 << 20)]
Exponent = Annotated[int, Field(ge=-7, le=16)]
Role = Literal["fire", "compare", "relay", "add", "readout"]
Row = TypeVar("Row", bound=tuple[Any, ...])
File = TypeVar("File", bound="_Strict")

COLUMNS = {
    "cores": "x y core",
    "inputs": "population index x y core axon atom",
    "outputs": "population index x y core compartment",
    "profiles": "id role decay_u decay_v refractory",
    "thresholds": "id mantissa",
    "compartments": "id profile threshold bias_mantissa bias_exponent start u v",
    "formats": "id sign exponent weight_bits delay_bits index_bits compression",
    "learning": "format x_impulse x_tau x_mantissa x_exponent x_weighted "
    "y_impulse y_tau y_mantissa y_exponent y_weighted",
    "input_axons": "id type block base",
    "output_axons": "compartment x y core axon atom",
    "synapses": "block atom format indices weights delays",
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Table(_Strict, Generic[Row]):
    columns: list[str]
    rows: list[Row]

    def column(self, name: str, dtype: type = np.int64) -> Array:
        return np.array(list(map(itemgetter(self.columns.index(name)), self.rows)), dtype)


class HostFile(_Strict):
    format: Literal["nmc-loihi"]
    version: int
    cores: Table[tuple[Index, Index, Index]]
    inputs: Table[tuple[str, Neuron, Index, Index, Index, Index, Index]]
    outputs: Table[tuple[str, Neuron, Index, Index, Index, Index]]


class CoreFile(_Strict):
    vmin: Int
    vmax: Int
    delay_bits: Width
    profiles: Table[tuple[Index, Role, Index, Index, Index]]
    thresholds: Table[tuple[Index, Int]]
    compartments: Table[tuple[Index, Index, Index, Int, Width, Index, Int, Int]]
    formats: Table[
        tuple[
            Index, Literal["mixed", "excitatory", "inhibitory"], Width, Width, Width, Width, Literal["dense", "sparse"]
        ]
    ]
    learning: Table[tuple[Index, Index, Tau, Int, Exponent, bool, Index, Tau, Int, Exponent, bool]] | None = None
    input_axons: Table[tuple[Index, Literal["discrete", "pop16", "pop32"], Index, Index]]
    output_axons: Table[tuple[Index, Index, Index, Index, Index, Index]]
    synapses: Table[tuple[Index, Index, Index, list[Index], list[Int], list[Delay]]]


def read_host(folder: Path) -> HostFile:
    path = folder / "host.json"
    with store.reading(path):
        text = path.read_bytes()
        store.check_version(json.loads(text)["version"], VERSION)
        return _parse(HostFile, text)


def core_path(folder: Path, place: tuple[int, int, int]) -> Path:
    return folder / "core_{}_{}_{}.json".format(*place)


def read_core(path: Path) -> CoreFile:
    return _parse(CoreFile, path.read_bytes())


def _parse(kind: type[File], text: bytes) -> File:
    file = parsed(kind, text)
    for name, table in file:
        if not isinstance(table, Table):
            continue
        if table.columns != COLUMNS[name].split():
            raise InputError(f"{name} must have the columns {COLUMNS[name]}")
        if table.columns[0] == "id" and not np.array_equal(table.column("id"), np.arange(len(table.rows))):
            raise InputError(f"the rows of {name} must be numbered from 0, in order")
    return file
