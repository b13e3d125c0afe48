"""Lay recorded spikes on a network: as the inputs that drive it, or as the counts that guide its mapping."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.axes import as_frames, as_told, has_steps, samples_first
from nmc.frontends.encoding import encoded
from nmc.frontends.files import about, check_bytes, whole_numbers
from nmc.frontends.labels import LABEL_NAMES
from nmc.frontends.options import SECONDS_IN, ReadOptions
from nmc.frontends.recordings import EVERYONE, STEPS, Recording, Recordings, read_recordings, recordings_of
from nmc.frontends.timing import step_of
from nmc.ir.arrays import Array
from nmc.ir.network import Network, Population
from nmc.ir.spikes import Activity, Raster


def load_inputs(source: Any, network: Network, notes: list[str] | None = None, seed: int = 0, **options: Any) -> Raster:
    """Spikes from a file or from memory. With None: the network's own, or silence for `steps`.

    `options` are the fields of `ReadOptions`. What is assumed goes into `notes`. `seed` draws a rate code.
    """
    given, notes = ReadOptions.of(options), [] if notes is None else notes
    source = network.stimulus if source is None else source
    if source is None:
        if given.steps is None:
            raise InputError("the network came without inputs; pass --inputs FILE, or --steps N to run it with none")
        check_bytes(f"{given.steps:,} steps", given.steps * 16)
        return Raster.silent(1, given.steps, sum(population.size for population in network.inputs))
    if isinstance(source, Raster):
        return _finished(source, given, notes)
    with _recordings(source, given, notes) as found:
        return as_stimulus(found, network, given, notes, seed)


@contextmanager
def _recordings(source: Any, options: ReadOptions, notes: list[str]) -> Iterator[Recordings]:
    if isinstance(source, str | os.PathLike):
        with about(source):
            yield read_recordings(Path(source), options, notes)
    else:
        yield recordings_of(source, options, notes)


def as_stimulus(found: Recordings, network: Network, options: ReadOptions, notes: list[str], seed: int = 0) -> Raster:
    """Each input takes the spikes under its name. Spikes under one other name cover all inputs, side by side."""
    inputs, names = network.inputs, [population.name for population in network.inputs]
    labelling = [key for key in found if key.lower() in LABEL_NAMES and key not in names]
    shared = [key for key in found if key in ("inputs", "spikes")] or [key for key in found if key not in labelling]
    if all(name in found for name in names) and (names or not found):
        parts = [(found[population.name], [population]) for population in inputs]
        _note_unused(found, [*names, *labelling], notes)
    elif len(shared) == 1 and shared[0] not in [population.name for population in network.populations]:
        parts = [(found[shared[0]], list(inputs))]
        _note_unused(found, [*shared, *labelling], notes)
    else:
        raise InputError(
            f"there are spikes for {', '.join(map(repr, found)) or 'nothing'}, but the network's inputs are "
            f"{', '.join(map(repr, names)) or 'none'}"
        )
    beside = [found[key] for key in labelling]
    labels = next((len(part) for part in beside if isinstance(part, np.ndarray) and part.ndim), None)

    def raster_of(number: int, part: Recording | Array, owners: list[Population]) -> Raster:
        if isinstance(part, Recording):
            if options.encode:
                raise InputError("--encode takes an array of values, and these inputs are spikes already")
            return _binned(part, owners, network, options, notes)
        if options.encode:
            return Raster.from_dense(encoded(part, _step_shape(owners), options, labels, (seed, number), notes))
        return Raster.from_dense(as_frames(part, _step_shape(owners), options, labels, notes))

    rasters = [raster_of(number, *each) for number, each in enumerate(parts)] or [Raster.silent(1, options.steps or 1)]
    extents = [(raster.samples, raster.steps) for raster in rasters]
    if len({extent for extent, (part, _) in zip(extents, parts, strict=False) if not isinstance(part, Recording)}) > 1:
        raise InputError(f"the inputs differ in (samples, steps): {', '.join(map(str, extents))}")
    samples, steps = np.max(extents, axis=0).tolist()
    return _finished(Raster.side_by_side([_resized(raster, samples, steps) for raster in rasters]), options, notes)


def _note_unused(found: Recordings, used: Sequence[str], notes: list[str]) -> None:
    if unused := [repr(key) for key in found if key not in used]:
        notes.append(f"what is given for {', '.join(unused)} is not used")


def _finished(raster: Raster, options: ReadOptions, notes: list[str]) -> Raster:
    if options.steps and options.steps < raster.steps:
        notes.append(f"the inputs have {raster.steps:,} steps, and --steps keeps the first {options.steps:,}")
    raster = _resized(raster, raster.samples, options.steps or raster.steps)
    return replace(raster, value=np.minimum(raster.value, 1)) if options.binary else raster


def _resized(raster: Raster, samples: int, steps: int) -> Raster:
    if (samples, steps) == (raster.samples, raster.steps):
        return raster
    return _raster((samples, steps, raster.size), *raster.events())


def _raster(shape: tuple[int, int, int], *events: Any) -> Raster:
    """The events that fall within `shape`."""
    check_bytes(f"{shape[0]:,} samples of {shape[1]:,} steps", shape[0] * shape[1] * 16)
    sample, step, neuron, value = np.broadcast_arrays(*events)
    kept = step < shape[1]
    return Raster.from_events(shape, sample[kept], step[kept], neuron[kept], value[kept])


def _step_shape(populations: Sequence[Population]) -> tuple[int, ...]:
    return populations[0].shape if len(populations) == 1 else (sum(population.size for population in populations),)


def _step_length(recording: Recording, network: Network, options: ReadOptions) -> float:
    """The length of a step, in the unit of the recording's times."""
    unit, seconds = options.time_unit or recording.unit, options.frame or network.dt
    if unit is None:
        raise InputError("the spike times have no unit; pass --time-unit s, ms, us or steps")
    if unit == STEPS:
        return 1.0
    if unit == "graph":
        seconds, unit = seconds or options.dt, "s"
    if seconds is None:
        raise InputError("the network does not say how long a step is; pass --frame SECONDS")
    return seconds / SECONDS_IN[unit]


def _steps_covered(recording: Recording, step: Array, length: float) -> int:
    stated = 0 if recording.duration is None else int(step_of(recording.duration + length / 2, length))
    return max(stated, int(step.max(initial=0)) + 1)


def _binned(
    recording: Recording, inputs: Sequence[Population], network: Network, options: ReadOptions, notes: list[str]
) -> Raster:
    if not inputs:
        raise InputError("the network has no inputs; pass --steps N to run it without")
    length = _step_length(recording, network, options)
    step, neuron = step_of(recording.time, length), recording.indices(inputs, options)
    if recording.unit != STEPS and network.dt and not (options.frame or options.time_unit == STEPS):
        notes.append(f"spike times are binned at the network's step of {network.dt * 1000:g} ms; --frame changes that")
    if recording.grid and network.dt and not math.isclose(recording.grid, network.dt, rel_tol=1e-3):
        notes.append(
            f"the data has steps of {recording.grid:g} and the network of {network.dt:g}; each row plays as one step"
        )
    if options.steps and (late := int((step >= options.steps).sum())):
        notes.append(f"{late:,} input spikes come after the last step")
    steps = options.steps or _steps_covered(recording, step, length)
    shape = (recording.sample_count, steps, sum(population.size for population in inputs))
    return _raster(shape, recording.sample, step, neuron, recording.value)


def load_activity(source: Any, network: Network, notes: list[str] | None = None, **options: Any) -> Activity:
    """Spike counts, or spikes in any form that `load_inputs` takes, for all neurons or under each population's name."""
    given, notes = ReadOptions.of(options), [] if notes is None else notes
    if isinstance(source, Activity):
        if len(source.counts) != network.neurons:
            raise InputError(f"there are {len(source.counts):,} spike counts for {network.neurons:,} neurons")
        return source
    with _recordings(source, given, notes) as found:
        names = [population.name for population in network.populations]
        stated = None if "steps" in names else found.pop("steps", None)
        counts, lengths = np.full(network.neurons, np.nan), []
        for part, owners in _owned(found, network, notes):
            whose = " and ".join(f"population {population.name!r}" for population in owners)
            if isinstance(part, Recording) and owners[0].name not in found and len(names) > 1:
                notes.append(f"the spikes do not name one of the populations, so their ids count through {whose}")
            with about(whose):
                own, steps = _counted(part, owners, network, given)
            counts[np.r_[tuple(network.span(population.name) for population in owners)]] = own
            lengths.append(steps)
        known = max((length for length in lengths if length), default=None)
        if stated is not None and not given.steps:
            known = int(whole_numbers(stated, "steps", least=1).sum())
        return _completed(counts, known or given.steps or 1, network)


def _owned(found: Recordings, network: Network, notes: list[str]) -> list[tuple[Recording | Array, list[Population]]]:
    """Each part with the populations that it covers."""
    everyone = list(network.populations)
    own = [population for population in everyone if not population.model.is_source]
    if named := [(found[population.name], [population]) for population in everyone if population.name in found]:
        if missing := [population.name for population in own if population.name not in found]:
            raise InputError(f"there are no spikes for population {missing[0]!r}, only for {', '.join(found)}")
        _note_unused(found, [population.name for population in everyone], notes)
        return named
    shared = [key for key in found if key in (EVERYONE, "spikes")] or list(found)
    if len(shared) != 1:
        listed = ", ".join(repr(population.name) for population in everyone)
        raise InputError(
            f"there are spikes for {', '.join(map(repr, found)) or 'nothing'}, but the populations are {listed}"
        )
    part = found[shared[0]]
    if isinstance(part, Recording):
        return [(part, own if len(own) == 1 else everyone)]
    return [(part, everyone if part.shape[-1:] == (network.neurons,) else own or everyone)]


def _counted(
    part: Recording | Array, owners: list[Population], network: Network, options: ReadOptions
) -> tuple[Array, int | None]:
    """Each neuron's spikes, and the steps of all the samples that they took, if that is known."""
    if isinstance(part, Recording):
        return _counted_events(part, owners, network, options)
    size = sum(population.size for population in owners)
    if part.size == size:
        return part.ravel(), None
    if part.ndim < 2:
        raise InputError(f"there are {part.size:,} spike counts for {size:,} neurons")
    frames = _recorded_frames(part, _step_shape(owners), options.axes)
    return frames.sum(axis=(0, 1), dtype=np.float64), math.prod(frames.shape[:2])


def _recorded_frames(values: Array, shape: tuple[int, ...], axes: str | None) -> Array:
    """`--axes` may be meant for the inputs alone, so it counts only where it fits."""
    if axes and has_steps(axes):
        with suppress(InputError):
            return as_told(values, shape, axes, None)
    return samples_first(values, shape)


def _counted_events(
    recording: Recording, owners: list[Population], network: Network, options: ReadOptions
) -> tuple[Array, int | None]:
    neuron, steps = recording.indices(owners, options), options.steps
    value = np.broadcast_to(recording.value, neuron.shape)
    with suppress(InputError):  # counts do not depend on the unit of time, so none is asked for
        length = _step_length(recording, network, options)
        step = step_of(recording.time, length)
        steps = steps or _steps_covered(recording, step, length)
        value = value * (step < steps)
    counts = np.bincount(neuron, value, sum(population.size for population in owners))
    return counts, steps and steps * recording.sample_count


def _completed(counts: Array, steps: int, network: Network) -> Activity:
    """Recordings seldom hold the inputs. Those take the network's own stimulus, or else the mean of the rest."""
    missing = [
        population.name for population in network.populations if np.isnan(counts[network.span(population.name)][0])
    ]
    if not missing:
        return Activity(counts, steps)
    if network.stimulus is not None and network.inputs:
        played = np.full(network.neurons, np.nan)
        played[np.r_[tuple(network.span(p.name) for p in network.inputs)]] = network.stimulus.totals().sum(axis=0)
        counts = np.where(np.isnan(counts), played, counts)
        if not np.isnan(counts).any():
            return Activity(counts, steps, "given, and for the inputs counted in the network's own spike files")
    filled = np.where(np.isnan(counts), np.nanmean(counts), counts)
    return Activity(filled, steps, f"given, and for {', '.join(missing)} estimated as the mean of the rest")
