"""Which axes of an array count samples and which count steps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import check_bytes
from nmc.frontends.options import ReadOptions
from nmc.ir.arrays import Array

Shape = tuple[int, ...]
SAMPLES, STEPS, NEURONS = "samples", "steps", "neurons"
FEW_STEPS = 8
"""At most this many steps, and twice as many samples, are more likely to be a small batch with time first."""
SMALLEST_IMAGE_SIDE = 8
LARGEST_PIXEL = 255
POLARITIES = 2
"""The channels of an event camera, whose long frames are pictures too."""
ALIKE_PIXELS, ALIKE_STEPS = 0.5, 0.15
"""The correlations above which values look like a picture's pixels, and a sample's steps."""
BEYOND_CHANCE = 4
"""In standard errors. The steps of sparse events are only faintly alike, but there are many cells to show it."""
FEWEST_ROWS, MOST_ROWS = 8, 32
FEWEST_NEURONS, MOST_NEURONS = 16, 4096
"""Correlations are measured on a corner of the array of this size. A smaller one shows them by chance."""
_NAMES = {
    **dict.fromkeys(("samples", "sample", "batch"), SAMPLES),
    **dict.fromkeys(("steps", "step", "time"), STEPS),
    **dict.fromkeys(("neurons", "neuron", "..."), NEURONS),
}


def as_frames(values: Array, shape: Shape, options: ReadOptions, labels: int | None, notes: list[str]) -> Array:
    """An array of (samples, steps, neurons), for an input of this shape. `labels` came with it, if that is known."""
    if options.axes:
        return as_told(values, shape, options.axes, options.steps)
    frames = samples_first(values, shape)
    samples, steps = frames.shape[:2]
    has_unit_axis = values.ndim > 2 and values.shape[1] == 1 and values.shape[1:] != shape
    if len(values) > 1 and (steps == 1 or has_unit_axis):
        raise steps_or_samples(values, f"{len(values)} steps of one sample (--axes steps,samples)", len(values))
    if samples == 1 < steps and len(values) == steps and (labels == steps or _are_images(values, shape)):
        raise steps_or_samples(values, f"{steps} steps of one sample (--axes steps)", steps)
    if samples > 1 and _may_be_time_first(frames, options.steps, labels):
        raise InputError(
            f"the inputs have shape {values.shape}, which may be {samples} samples of {steps} steps "
            f"(--axes samples,steps) or {samples} steps of {steps} samples (--axes steps,samples); say which"
        )
    if samples > steps:
        notes.append(f"the inputs are read as {samples} samples of {steps} steps; --axes steps,samples puts time first")
    return frames


def samples_first(values: Array, shape: Shape) -> Array:
    """An array of (steps, ...) or (samples, steps, ...), as (samples, steps, neurons)."""
    size = math.prod(shape)
    fitting = [axes for axes in (1, 2) if values.ndim >= axes and math.prod(values.shape[axes:]) == size]
    if not fitting:
        raise InputError(
            f"the inputs have shape {values.shape}, but the network takes {shape} in each step; give (steps, ...) or "
            "(samples, steps, ...), another order with --axes, or for rows of events --spike-columns time,neuron"
        )
    axes = next((axes for axes in fitting if values.shape[axes:] in (shape, (size,))), fitting[0])
    _check_step(values.shape[axes:], shape)
    samples, steps = (1, *values.shape[:axes])[-2:]
    return _filled(values.reshape(samples, steps, size))


def steps_or_samples(values: Array, as_steps: str, samples: int) -> InputError:
    return InputError(
        f"the inputs have shape {values.shape}, which may be {as_steps} "
        f"or {samples} samples that are each held for N steps (--axes samples --steps N); say which"
    )


def _are_images(values: Array, shape: Shape) -> bool:
    """Whether the rows look like a batch of static images: shaped like them, and grey or each a picture of its own."""
    size = math.prod(shape)
    sides = [
        math.isqrt(size // channels) for channels in (1, 3) if math.isqrt(size // channels) ** 2 * channels == size
    ]
    if values.ndim < 3 and len(shape) < 2 and max(sides, default=0) < SMALLEST_IMAGE_SIDE:
        return False
    are_levels = values.max() == LARGEST_PIXEL or (values.dtype.kind == "f" and (values != np.rint(values)).any())
    if are_levels:
        return bool((values != values[0]).any())
    are_events = any(len(step) == 3 and POLARITIES in (step[0], step[-1]) for step in (shape, values.shape[1:]))
    return not are_events and _are_unrelated_pictures(values.reshape(len(values), size))


def _may_be_time_first(frames: Array, asked_steps: int | None, labels: int | None) -> bool:
    samples, steps = map(int, frames.shape[:2])
    if labels in (samples, steps):
        return labels != samples
    if asked_steps in (samples, steps):
        return asked_steps != steps
    return (samples >= 2 * steps and steps <= FEW_STEPS) or _keeps_rates_along_first_axis(frames)


def _are_unrelated_pictures(rows: Array) -> bool:
    """Whether neighbouring neurons are alike, as pixels are, and neighbouring rows less so.

    A few rows do not tell what all pictures share, so that stays in them, and they need only be less alike than pixels.
    """
    are_few = len(rows) < FEWEST_ROWS
    varying = _centred_rows(rows) if are_few else _variation(rows)
    if varying is None:
        return False
    of_rows, of_pixels = (1 - np.mean(np.diff(varying, axis=axis) ** 2) / (2 * varying.var()) for axis in (0, 1))
    return bool(of_pixels > ALIKE_PIXELS and of_rows < (of_pixels if are_few else of_pixels / 4))


def _centred_rows(rows: Array) -> Array | None:
    if rows.shape[1] < FEWEST_NEURONS:
        return None
    centred: Array = rows - rows.mean(axis=1, keepdims=True)
    return centred if centred.any() else None


class _Likeness(NamedTuple):
    """The correlations of the slices along one axis."""

    any_two: float
    neighbours: float
    by_chance: float
    """The most that unrelated slices would show."""

    @classmethod
    def along(cls, varying: Array, axis: int) -> _Likeness:
        slices, variance = np.moveaxis(varying, axis, 0), varying.var()
        products = slices[1:] * slices[:-1]
        any_two = (len(slices) * slices.mean(axis=0).var() / variance - 1) / (len(slices) - 1)
        standard_error = products.std() / variance / math.sqrt(products.size)
        return cls(float(any_two), float(products.mean() / variance), float(BEYOND_CHANCE * standard_error))

    @property
    def most(self) -> float:
        return max(self.any_two, self.neighbours)

    @property
    def order(self) -> float:
        """How much more alike neighbours are than others. Steps have an order, and shuffled samples none."""
        return self.neighbours - self.any_two


def _keeps_rates_along_first_axis(frames: Array) -> bool:
    """A sample keeps its pattern of rates from step to step. Different samples share less."""
    is_latency_code = np.count_nonzero(frames[:MOST_ROWS, :, :MOST_NEURONS], axis=1).max(initial=0) <= 1
    if is_latency_code or (varying := _variation(frames)) is None:
        return False
    first, second = (_Likeness.along(varying, axis) for axis in (0, 1))
    if first.any_two > ALIKE_STEPS and second.any_two < first.any_two / 2:
        return True
    second_is_time = second.order > max(first.order, second.by_chance)
    return first.most > first.by_chance and second.most < first.most / 2 and not second_is_time


def _variation(values: Array) -> Array | None:
    """A corner of the array, less each neuron's mean and any volley of all neurons. None if too little is left."""
    if min(values.shape[:-1]) < FEWEST_ROWS or values.shape[-1] < FEWEST_NEURONS:
        return None
    rows = (slice(MOST_ROWS),) * (values.ndim - 1)
    corner: Array = values[(*rows, slice(MOST_NEURONS))].astype(np.float64)
    if not np.isfinite(corner).all():
        return None
    corner -= corner.mean(axis=tuple(range(values.ndim - 1)))
    corner -= corner.mean(axis=-1, keepdims=True)
    return None if np.allclose(corner, 0) else corner


def _check_step(given: Shape, shape: Shape) -> None:
    own, taken = ([extent for extent in extents if extent > 1] for extents in (given, shape))
    if math.prod(own) != math.prod(taken) or (len(own) == len(taken) and own != taken):
        raise InputError(f"each step of the inputs has shape {given}, but the network takes {shape}")


def _filled(frames: Array) -> Array:
    if 0 in frames.shape[:2]:
        raise InputError("the inputs are empty: they need at least one step")
    return frames


def has_steps(axes: str) -> bool:
    return STEPS in _axis_names(axes)


def _axis_names(axes: str) -> list[str]:
    listed = axes.split(",") if isinstance(axes, str) else axes
    names = [_NAMES.get(str(name).strip().lower(), "") for name in listed]
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"--axes is {axes!r}; list samples, steps or both in the array's order, as in steps,samples")
    return names


def as_told(values: Array, shape: Shape, axes: str, steps: int | None) -> Array:
    """`neurons` stands for all the axes of one step, and comes last unless it is named."""
    names = _axis_names(axes)
    split = names.index(NEURONS) if NEURONS in names else len(names)
    leading, trailing = names[:split], names[split + 1 :]
    if values.ndim < len(leading) + len(trailing):
        raise InputError(f"the inputs have shape {values.shape}, which has fewer axes than --axes {axes}")
    axis = {name: index for index, name in (*enumerate(leading), *enumerate(trailing, -len(trailing)))}
    present = [axis[name] for name in (SAMPLES, STEPS) if name in axis]
    ordered = np.moveaxis(values, present, range(len(present)))
    _check_step(ordered.shape[len(present) :], shape)
    extent = [values.shape[axis[name]] if name in axis else 1 for name in (SAMPLES, STEPS)]
    frames = _filled(ordered.reshape(*extent, math.prod(shape)))
    if STEPS in axis:
        return frames
    if steps is None:
        raise InputError(f"with --axes {axes} each sample is held still; say for how long with --steps N")
    check_bytes(f"the inputs, held for {steps:,} steps,", frames.size * steps * 8)
    return np.repeat(frames, steps, axis=1)
