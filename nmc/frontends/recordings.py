"""Spikes as other tools save them, before they are laid on a network's neurons and steps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import (
    HDF5_MAGIC,
    NPY_MAGIC,
    ZIP_MAGIC,
    Tree,
    magic,
    numbers,
    parsing,
    read_hdf5,
    read_npy,
    read_npz,
    whole_numbers,
)
from nmc.frontends.foreign import refuse_foreign, refuse_foreign_hdf5
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.cells import is_numeric, is_whole
from nmc.frontends.tables.roles import TIME_WORDS, Roles, given_roles, is_known_header, is_numbered, named_roles, words
from nmc.frontends.tables.sources import SPREADSHEETS
from nmc.frontends.tables.table import beside_network, read_table
from nmc.ir.arrays import Array
from nmc.ir.network import Population

EVERYONE = ""
"""The key of spikes that name no population."""
STEPS = "steps"
_POLARITY_NAMES = ("p", "polarity", "pol", "on")
"""As Tonic and the readers of event cameras' files call it."""
_UNITS = TIME_WORDS | dict.fromkeys(("step", "steps", "timestep", "tick", "frame"), STEPS)


@dataclass(frozen=True, eq=False)
class Recording:
    """Events. Each field but the first two may be one value for all."""

    neuron: Array
    """Ids, names, or rows of (polarity, y, x)."""
    time: Any = 0
    unit: str | None = None
    """One of `TIME_UNITS`, "graph" for the unit of a NIR graph's time step, or None if the file does not say."""
    sample: Any = 0
    value: Any = 1.0
    samples: int | None = None
    duration: float | None = None
    first_id: int = 0
    grid: float | None = None
    """The length of a step, where the times count steps and the file says how long they were."""
    size: int | None = None
    """How many neurons were recorded, where the file says."""

    @property
    def sample_count(self) -> int:
        return self.samples or int(np.max(self.sample, initial=0)) + 1

    def indices(self, populations: Sequence[Population], options: ReadOptions) -> Array:
        """Each event's neuron, counted over these populations."""
        size, whose = sum(p.size for p in populations), " and ".join(repr(p.name) for p in populations)
        if self.size not in (None, size):
            raise InputError(f"the data is of {self.size:,} neurons, but those of {whose} number {size:,}")
        if self.neuron.ndim == 2:
            return _pixels(self.neuron, populations[0].shape if len(populations) == 1 else (size,))
        if not len(self.neuron):
            return np.zeros(0, np.int64)
        if self.size is not None:  # rows of the data, and no names
            return whole_numbers(self.neuron, "the neuron ids", most=size - 1)
        labelled = [p.labels for p in populations if p.labels is not None]
        if self.neuron.dtype.kind == "U" or (labelled and options.first_id is None):
            if not labelled or populations[0].labels is None:
                raise InputError(f"a spike names the neuron {str(self.neuron[0])!r}, but those of {whose} have numbers")
            return _by_label(self.neuron, np.concatenate(labelled), whose)
        first = self.first_id if options.first_id is None else options.first_id
        ids = whole_numbers(self.neuron, "the neuron ids", -(2**62), 2**62).astype(np.int64)
        if ids.min() < first or ids.max() >= first + size:
            raise InputError(
                f"the ids run from {ids.min()} to {ids.max()}, but those of {whose} run from {first} to "
                f"{first + size - 1}; for spikes, --first-id sets where they begin"
            )
        return np.asarray(ids - first)


def _by_label(names: Array, labels: Array, whose: str) -> Array:
    kind = str if "U" in (names.dtype.kind, labels.dtype.kind) else np.int64
    if kind is np.int64:
        names = whole_numbers(names, "the neuron ids", -(2**63), 2**63 - 1)
    names, labels = names.astype(kind), labels.astype(kind)
    order = np.argsort(labels, kind="stable")
    index = order[np.minimum(np.searchsorted(labels[order], names), len(labels) - 1)]
    if len(unknown := names[labels[index] != names]):
        raise InputError(f"there is no neuron {unknown[0].item()!r} in {whose}")
    return index


def _pixels(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Frames are (polarity, y, x), as Tonic makes them. A sensor that the network has flattened is taken as square."""
    polarities, height, width = (pixels.max(axis=0, initial=0) + 1).tolist()
    size = math.prod(shape)
    if len(shape) == 1 and height > 1:
        sides = {channels: math.isqrt(size // channels) for channels in (2, 1)}
        shape = next(((c, side, side) for c, side in sides.items() if c * side * side == size), shape)
    elif len(shape) == 2 and height == 1:
        shape = (shape[0], 1, shape[1])
    shape = (1, 1, *shape)[-3:]
    if polarities > shape[0] or height > shape[1] or width > shape[2] or math.prod(shape) != size:
        raise InputError(
            f"the events need an input of (polarity, y, x) = {(polarities, height, width)} or more, but the "
            f"network's is {shape}; crop or merge them, or pass frames"
        )
    return np.asarray(np.ravel_multi_index(tuple(pixels.T), shape))


Recordings = dict[str, Recording | Array]
"""Events or arrays, by population."""


def _guess(columns: list[list[str]]) -> dict[str, int] | None:
    """Of two columns, the one that cannot hold times or the one that cannot hold ids."""
    filled = [index for index, column in enumerate(columns) if any(column)]
    numeric = [index for index in filled if is_numeric(columns[index])]
    times = numeric if len(numeric) == 1 else [index for index in numeric if not is_whole(columns[index])]
    return {"time": times[0], "neuron": sum(filled) - times[0]} if len(filled) == 2 and len(times) == 1 else None


ROLES = Roles(
    option="--spike-columns",
    words={
        "time": ("time", "times", "t", "timestamp", "timestamps", "step", "timestep", "tick", "frame"),
        "neuron": (
            *("neuron", "neurons", "neuronid", "neuronids", "neuronindex"),
            *("sender", "senders", "i", "nodeid", "nodeids"),
            *("gid", "gids", "cell", "cellid", "unit", "channel", "id", "ids", "index", "indices", "idx", "name"),
        ),
        "sample": ("sample", "trial", "batch"),
        "value": ("value", "count", "spikes", "spike", "spiked", "fired"),
        "population": ("population",),
    },
    names=("neuron", "population"),
    guess=_guess,
)


def read_recordings(path: Path, options: ReadOptions, notes: list[str]) -> Recordings:
    kind = magic(path)
    refuse_foreign(path)
    if kind == NPY_MAGIC or path.suffix == ".npy":
        return recordings_of(read_npy(path), options, notes)
    if path.suffix == ".npz" or (kind == ZIP_MAGIC and path.suffix.lower() not in SPREADSHEETS):
        return recordings_of(read_npz(path), options, notes)
    if kind == HDF5_MAGIC or path.suffix in (".h5", ".hdf5", ".nir"):
        return _from_hdf5(read_hdf5(path))
    is_gdf = path.suffix.lower() == ".gdf"  # NEST 2 writes no header
    given = options.spike_columns or ("neuron,time" if is_gdf else None)
    table = read_table(path, ROLES, given, beside_network(options, path), tie=False if is_gdf else options.header)
    notes += table.notes()
    columns = table.columns()
    return _from_columns(columns, table.heading("time"), "sender" if is_gdf else table.heading("neuron"), notes)


def recordings_of(source: Any, options: ReadOptions, notes: list[str]) -> Recordings:
    """From arrays, columns, Tonic's events or NIR's data classes in memory."""
    if type(source).__module__.startswith("nir."):
        return _from_nir_data(_nir_tree(source))
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        return _from_fields({str(name): np.asarray(source[name]) for name in source}, options, notes)
    if isinstance(source, list | tuple) and (samples := _event_samples(source)):
        fields = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0].dtype.names}
        sample = np.repeat(np.arange(len(samples)), [len(events) for events in samples])
        return _from_fields(fields | {"sample": sample}, options, notes, len(samples))
    if _is_events(source):
        return _from_fields({name: source[name].ravel() for name in source.dtype.names}, options, notes)
    with parsing("array", ValueError, TypeError, RuntimeError):
        array = numbers(np.column_stack(source) if _is_columns(source, options) else source, "the array")
    if options.spike_columns and array.shape[1:] == (options.spike_columns.count(",") + 1,):
        return _from_fields({str(index): column for index, column in enumerate(array.T)}, options, notes)
    return {EVERYONE: array}


def _is_columns(source: Any, options: ReadOptions) -> bool:
    """As in Brian2's `monitor.it`."""
    return bool(options.spike_columns) and isinstance(source, tuple) and all(np.ndim(part) == 1 for part in source)


def _event_samples(source: Sequence[Any]) -> list[Any]:
    """The events of each sample, or none if these are no events. Tonic's data sets yield them with a label."""
    if len(source) == 2 and _is_events(source[0]) and not _is_events(source[1]):
        return [source[0]]
    samples = [sample[0] if isinstance(sample, tuple) and len(sample) == 2 else sample for sample in source]
    return samples if all(map(_is_events, samples)) else []


def _is_events(source: Any) -> bool:
    return isinstance(source, np.ndarray) and source.dtype.names is not None


def _part(name: str, array: Array, options: ReadOptions, notes: list[str]) -> Recording | Array:
    found = recordings_of(array, options, notes) if _is_events(array) else {}
    return found[EVERYONE] if EVERYONE in found else numbers(array, name)


def _roles(names: list[str], given: str | None) -> dict[str, int]:
    if given and is_numbered(names):
        return given_roles(given, None, len(names), ROLES)
    if given and is_known_header(names, ROLES, given):
        return given_roles(given, names, len(names), ROLES)
    return named_roles(names, ROLES)


def _from_fields(
    fields: dict[str, Array], options: ReadOptions, notes: list[str], samples: int | None = None
) -> Recordings:
    if {"x", "t"} <= set(fields):
        return {EVERYONE: _sensor_events(fields, samples, notes)}
    # Brian2's get_states() adds a count for each neuron and their number, which are no columns.
    names = [name for name in fields if name not in ("count", "N") or not {"t", "i", "N"} <= set(fields)]
    position = _roles(names, options.spike_columns)
    if not {"time", "neuron"} <= set(position):
        return {name: _part(name, array, options, notes) for name, array in fields.items()}
    _check_columns({name: fields[name] for name in names}, [names[column] for column in position.values()], notes)
    columns = {role: fields[names[column]] for role, column in position.items()}
    return _from_columns(columns, names[position["time"]], names[position["neuron"]], notes)


def _check_columns(fields: dict[str, Array], used: list[str], notes: list[str]) -> None:
    if len({fields[name].shape for name in used}) > 1 or fields[used[0]].ndim != 1:
        raise InputError(f"{', '.join(used)} must be flat and of one length")
    if unused := [repr(name) for name in fields if name not in used]:
        notes.append(f"columns that are not used: {', '.join(unused)}")


def _sensor_events(fields: dict[str, Array], samples: int | None, notes: list[str]) -> Recording:
    """Tonic's times are whole microseconds. Times with a fraction are in some other unit, which the user must give."""
    sign = next((name for name in _POLARITY_NAMES if name in fields), "p")
    _check_columns(fields, [name for name in ("t", "x", "y", sign, "sample") if name in fields], notes)
    time = numbers(fields["t"], "t")
    nothing = np.zeros(len(time), int)
    polarity = numbers(fields.get(sign, nothing), sign) > 0
    if "y" not in fields and polarity.all():
        polarity = nothing  # a cochlea has one polarity, which Tonic writes as 1
    pixels = np.column_stack([polarity, *(whole_numbers(fields.get(axis, nothing), axis) for axis in "yx")])
    unit = None if time.dtype.kind == "f" and (time % 1).any() else "us"
    sample = whole_numbers(fields.get("sample", 0), "sample")
    return Recording(pixels.astype(np.int64), time, unit, sample, samples=samples)


def _from_columns(columns: dict[str, Array], time_heading: str, neuron_heading: str, notes: list[str]) -> Recordings:
    unit = next((_UNITS[word] for word in reversed(words(time_heading)) if word in _UNITS), None)
    from_nest = neuron_heading.lower() in ("sender", "senders")
    if unit is None and (from_nest or (time_heading, neuron_heading) == ("timestamps", "node_ids")):
        unit = "ms"
    if from_nest:
        notes.append(f"the spikes are read as NEST's: times in {unit}, and ids from 1 unless --first-id says otherwise")
    neuron, size = columns["neuron"], len(columns["neuron"])
    neuron = neuron.astype(str) if neuron.dtype.kind in "OS" else neuron
    time, value = numbers(columns["time"], "time"), numbers(columns.get("value", np.ones(size)), "value")
    sample = whole_numbers(columns.get("sample", np.zeros(size, int)), "sample")
    if size and sample.min() > 0:
        notes.append(f"samples count from 0, so those before sample {sample.min()} are silent")
    owner = columns.get("population", np.full(size, EVERYONE)).astype(str)
    members = {name: owner == name for name in np.unique(owner).tolist() or [EVERYONE]}
    return {
        name: Recording(neuron[own], time[own], unit, sample[own], value[own], first_id=int(from_nest))
        for name, own in members.items()
    }


def _from_hdf5(tree: Tree) -> Recordings:
    with parsing("spike file", LookupError, TypeError, AttributeError, ValueError):
        if tree.get("@__type__") == "NIRGraphData":
            return _from_nir_data(tree)
        if "spikes" not in tree:
            refuse_foreign_hdf5(tree)
            raise InputError("this HDF5 file is neither NIR data, nor a SONATA or Heidelberg spike file")
        spikes = tree["spikes"]
        if "times" in spikes and "units" in spikes:
            return {EVERYONE: _heidelberg_spikes(spikes["times"], spikes["units"])}
        groups = (
            {EVERYONE: spikes} if "timestamps" in spikes else {k: v for k, v in spikes.items() if isinstance(v, dict)}
        )
        return {name: _sonata_spikes(group) for name, group in groups.items()}


def _heidelberg_spikes(times: Array, units: Array) -> Recording:
    """The layout of the Spiking Heidelberg Digits: for each sample, a row of times in seconds and a row of channels."""
    counts = [len(row) for row in times]
    if counts != [len(row) for row in units] or not counts:
        raise InputError("spikes/times and spikes/units need a row of the same length for each sample")
    sample = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return Recording(np.concatenate(units), numbers(np.concatenate(times), "times"), "s", sample, samples=len(counts))


def _sonata_spikes(group: Tree) -> Recording:
    ids, time = group["node_ids" if "node_ids" in group else "gids"], numbers(group["timestamps"], "timestamps")
    if ids.shape != time.shape or ids.ndim != 1:
        raise InputError(f"there are {ids.size:,} ids for {time.size:,} timestamps")
    return Recording(ids, time, _UNITS[group.get("timestamps@units", "ms")])


def _nir_tree(data: Any) -> Tree:
    """NIR's data classes, laid out as their file is."""
    for part in ("nodes", "observables"):
        if hasattr(data, part):
            return {part: {name: _nir_tree(item) for name, item in getattr(data, part).items()}}
    return {(name if isinstance(value, np.ndarray) else f"@{name}"): value for name, value in vars(data).items()}


def _from_nir_data(tree: Tree, name: str = EVERYONE) -> Recordings:
    if "nodes" in tree:
        inner = (_from_nir_data(node, f"{name}.{key}" if name else key) for key, node in tree["nodes"].items())
        return {key: recording for found in inner for key, recording in found.items()}
    if "observables" in tree:
        observables = tree["observables"]
        keys = ["spikes"] if "spikes" in observables else list(observables)
        return _from_nir_data(observables[keys[0]], name) if len(keys) == 1 and keys != ["membrane"] else {}
    return {name: _nir_grid(tree) if "data" in tree else _nir_events(tree)}


def _nir_grid(tree: Tree) -> Recording:
    values = numbers(tree["data"], "data")
    flat = values.reshape(*values.shape[:2], -1)
    samples, steps, size = flat.shape
    sample, step, neuron = cells = np.nonzero(flat)
    return Recording(neuron, step, STEPS, sample, flat[cells], samples, steps, grid=float(tree["@dt"]), size=size)


def _nir_events(tree: Tree) -> Recording:
    """Each sample's row of events is padded with the index -1."""
    index, size = tree["idx"], tree.get("@n_neurons")
    sample, _ = events = np.nonzero(index >= 0)
    time, value = (numbers(tree[key][events], key) if key in tree else 1.0 for key in ("time", "value"))
    duration = float(tree["@t_max"])
    return Recording(index[events], time, "graph", sample, value, len(index), duration, size=size and int(size))
