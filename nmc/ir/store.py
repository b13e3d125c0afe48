"""Networks, rasters, mappings and layouts as versioned `.npz` files: arrays beside one JSON header."""

from __future__ import annotations

import gc
import hashlib
import json
import zipfile
import zlib
from collections import abc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from nmc.errors import InputError
from nmc.ir import records
from nmc.ir.arrays import Array
from nmc.ir.machine import Layout
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Unmodelled
from nmc.ir.spikes import Raster

VERSION = 2
MAPPING_VERSION = 1
_HEADER_START = b'{"version": '
_NPY_PREAMBLE_BYTES = 128
Stored = TypeVar("Stored")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a missing or damaged file of nmc's raises into one clear line."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {str(error).partition(chr(10))[0]})") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a file that passes through many small lists, none in a cycle. Looking for cycles would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def check_version(found: object, known: int, oldest: int | None = None) -> None:
    if found not in range(oldest or known, known + 1):
        readable = f"versions {oldest} to {known}" if oldest else f"version {known}"
        raise InputError(f"its format version is {found}, and this nmc reads {readable}")


def save(file: Path | IO[bytes], value: Network | Raster | Layout | tuple[Any, ...]) -> None:
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": VERSION, "value": records.encode(value, arrays)})
    np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load(path: Path, kind: type[Stored]) -> Stored:
    """A target's neuron models are known once its module is imported."""
    with reading(path), np.load(path) as arrays:
        return restore(arrays, kind)


def restore(arrays: abc.Mapping[str, Array], kind: type[Stored]) -> Stored:
    """The value that the arrays of a stored file hold."""
    header = json.loads(arrays["header"].tobytes())
    check_version(header["version"], VERSION, oldest=1)
    value = records.decode(header["value"], arrays)
    if not isinstance(value, kind):
        raise InputError(f"it holds no {kind.__name__}")
    return value


def is_stored(path: Path) -> bool:
    """Whether `save` wrote this file."""
    with (
        suppress(OSError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error),
        zipfile.ZipFile(path) as npz,
        npz.open("header.npy") as header,
    ):
        return _HEADER_START in header.read(_NPY_PREAMBLE_BYTES + len(_HEADER_START))
    return False


def digest(value: Any) -> str:
    """A hash of everything in a dataclass of IR values."""
    arrays: dict[str, Array] = {}
    hashed = hashlib.sha256(json.dumps(records.encode(value, arrays)).encode())
    for array in arrays.values():
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).view(np.uint8).data)
    return hashed.hexdigest()


def bare(network: Network) -> Network:
    """The network without the data that came with it, or that a target's subclass carries."""
    return Network(network.populations, network.projections, network.outputs, network.dt, decode=network.decode)


def skeleton(network: Network) -> Network:
    """What a host knows of the network: everything but what the chip's own files hold."""
    unknown = Unmodelled(reason="its neurons are in the chip's files")
    populations = tuple(p if p.model.is_source else replace(p, model=unknown) for p in network.populations)
    return replace(bare(network), populations=populations, projections=())


def save_mapping(path: Path, network: Network, mapping: Mapping) -> None:
    np.savez(path, **mapping_arrays(network, mapping))


def mapping_arrays(network: Network, mapping: Mapping) -> dict[str, Any]:
    """What `mapping.npz` holds."""
    x, y, core = mapping.position()
    arrays = {
        "version": MAPPING_VERSION,
        "population": np.array([population.name for population in network.populations]),
    }
    arrays |= {"x": x, "y": y, "core": core, "origin": network.origin(), "start": network.start}
    if mapping.topology.phases > 1:
        arrays["phase"] = mapping.phase()
    if any(population.labels is not None for population in network.populations):
        arrays["name"] = np.concatenate([_names(population) for population in network.populations])
    return arrays


def _names(population: Population) -> Array:
    return np.full(population.size, "") if population.labels is None else population.labels.astype(str)
