"""Turn values into what a network takes in each step: `--encode`."""

from __future__ import annotations

import math

import numpy as np

from nmc.errors import InputError
from nmc.frontends.axes import LARGEST_PIXEL, Shape, as_frames, as_told, has_steps, steps_or_samples
from nmc.frontends.files import check_bytes
from nmc.frontends.options import ReadOptions
from nmc.ir.arrays import Array

DEFAULT_STEPS = 32
DELTA_LEVEL = 0.1
"""The rise that one spike stands for, as in snnTorch."""
_TIE = 1e-6


def encoded(
    values: Array, shape: Shape, options: ReadOptions, labels: int | None, seed: tuple[int, int], notes: list[str]
) -> Array:
    """An array of (samples, steps, neurons), from static samples or from series of values."""
    if values.dtype == np.uint8 and options.encode != "direct" and values.max(initial=0) > 1:
        notes.append(f"the inputs are bytes, so {LARGEST_PIXEL} is encoded as a value of 1")
        values = values / LARGEST_PIXEL
    frames = _frames(values, shape, options, labels, notes)
    check_bytes("the encoded inputs", frames.size * 8)
    if options.encode == "direct":
        return frames
    if options.encode == "delta":
        return _delta(frames)
    if frames.min() < 0 or frames.max() > 1:
        raise InputError(
            f"--encode {options.encode} takes values from 0 to 1, and these span {frames.min():g} to {frames.max():g}; "
            "scale them as in training"
        )
    return np.random.default_rng(seed).random(frames.shape) < frames if options.encode == "rate" else _latency(frames)


def _frames(values: Array, shape: Shape, options: ReadOptions, labels: int | None, notes: list[str]) -> Array:
    """Without `--axes`, the first axis counts samples, and they are static unless there is another for the steps."""
    size = math.prod(shape)
    if options.axes is None:
        values = values.reshape(1, size) if values.size == size else values
        if math.prod(values.shape[1:]) != size:
            return as_frames(values, shape, options, labels, notes)
        if options.encode == "delta" and len(values) > 1:
            raise steps_or_samples(values, f"{len(values)} steps of one series (--axes steps)", len(values))
    axes = options.axes or "samples"
    if options.steps is None and not has_steps(axes):
        notes.append(f"each sample is encoded in {DEFAULT_STEPS} steps; --steps changes that")
    return as_told(values, shape, axes, options.steps or DEFAULT_STEPS)


def _latency(frames: Array) -> Array:
    """One spike, in the first step for a value of 1 and later for less. A value of 0 sends none."""
    if (frames != frames[:, :1]).any():
        raise InputError("--encode latency takes static samples, and these change from step to step")
    steps = frames.shape[1]
    return np.asarray((np.rint((1 - frames) * (steps - 1)) == np.arange(steps)[:, None]) & (frames > 0))


def _delta(frames: Array) -> Array:
    """A spike whenever the value stands a level above what was sent. What was sent follows a fall in silence."""
    levels = np.floor(frames / DELTA_LEVEL + _TIE)
    sent, spikes = np.zeros_like(levels[:, 0]), np.zeros(frames.shape, bool)
    for step in range(frames.shape[1]):
        spikes[:, step] = levels[:, step] > sent
        sent = np.minimum(sent + spikes[:, step], levels[:, step])
    return spikes
