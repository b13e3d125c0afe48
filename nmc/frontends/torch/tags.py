"""For each element of each tensor that depends on the input, which step, sample and signal it belongs to.

Tags are laid out as a shadow of a tensor's storage. Views and writes in place therefore need no rules of their own,
and it does not matter on which axis a model keeps time, or whether it merges time with the batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import torch

from nmc.frontends.deep.expressions import Affine, Expression, Shape, Term, Unsupported, scaled, total_bias
from nmc.frontends.deep.layers import picking
from nmc.ir.arrays import Array

Tensor: TypeAlias = Any

ANY = -1
"""As a step or a sample: the value is the same in all of them."""
MEAN = -2
"""As a step: the mean over all steps."""
_INDEX_BITS = 32
_INDEX_MASK = (1 << _INDEX_BITS) - 1


class Frame(NamedTuple):
    """The value of an expression in one step of one sample. A tag is a frame's number and an index into it."""

    expression: Expression
    step: int = ANY
    sample: int = ANY


class Untraceable(Exception):
    """What an operation does that nmc cannot, and what to use instead. It has no text if an operand is at fault."""


class Tags:
    def __init__(self) -> None:
        self._frames = [Frame(Affine("zero", (1,), ()))]
        self._shadows: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()

    def is_traced(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and not value.is_sparse and value.untyped_storage() in self._shadows

    def of(self, tensor: Tensor) -> Array:
        """A view of the tensor's tags. They are all 0 if it is a constant, which must then be 0 too."""
        if not self.is_traced(tensor):
            if tensor.any():
                raise Untraceable("joins a signal with constants other than 0; add them as a bias instead")
            return np.zeros(tensor.shape, np.int64)
        shadow = self._shadows[tensor.untyped_storage()]
        return np.asarray(shadow.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).numpy())

    def write(self, tensor: Tensor, tags: Array | int) -> None:
        if (storage := tensor.untyped_storage()) not in self._shadows:
            self._shadows[storage] = torch.from_numpy(np.zeros(storage.nbytes() // tensor.element_size(), np.int64))
        self.of(tensor)[...] = tags

    def make(self, frames: Sequence[Frame], shape: Shape) -> Array:
        """The tags of these frames, as (frames, *shape)."""
        numbers = np.arange(len(self._frames), len(self._frames) + len(frames))
        self._frames += frames
        return np.asarray((numbers[:, None] << _INDEX_BITS) + np.arange(math.prod(shape))).reshape(len(frames), *shape)

    def spoil(self, tensor: Tensor, unsupported: Unsupported) -> None:
        self.write(tensor, int(self.make([Frame(unsupported)], ())[0]))

    def frame(self, tag: Any) -> Frame:
        return self._frames[int(tag) >> _INDEX_BITS]

    def expressions(self, tags: Array) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(self._frames[number].expression for number in np.unique(tags >> _INDEX_BITS)))

    def feature_axes(self, tags: Array) -> list[int]:
        """The axes that run through one step of one sample. The others count steps or samples."""

        def is_feature(axis: int) -> bool:
            line = np.moveaxis(tags, axis, -1)[(-1,) * (tags.ndim - 1)]
            last, before = self.frame(line[-1]), self.frame(line[-2])
            return bool(line[-1] != line[-2] and last[1:] == before[1:]) or not (line[-1] and line[-2])

        axes = [axis for axis in range(tags.ndim) if tags.shape[axis] > 1 and is_feature(axis)]
        return sorted(
            {*axes, *(axis for axis in range(min(axes, default=tags.ndim), tags.ndim) if tags.shape[axis] == 1)}
        )

    def read(self, tags: Array, shape: Shape) -> list[Frame]:
        """The frame of each row of this shape. A row that was cut or joined from others gets an expression for that."""
        rows = tags.reshape(-1, math.prod(shape))
        whole = (rows == rows[:, :1] + np.arange(rows.shape[1])).all(1)
        frames = []
        joined: dict[object, Expression] = {}
        for row, is_run in zip(rows, whole, strict=True):
            frame = self.frame(row[0])
            if not (is_run and row[0] and frame.expression.size == len(row)):
                frame = self._joined(row, shape, joined)
            if isinstance(frame.expression, Unsupported):
                raise Untraceable
            frames.append(frame)
        if len({(frame.step, frame.sample) for frame in frames if frame.step != ANY}) < len(
            {frame for frame in frames if frame.step != ANY}
        ):
            raise Untraceable("works on parts of a step as if they were samples; for a Linear, use a Conv1d of width 1")
        return frames

    def _joined(self, row: Array, shape: Shape, known: dict[object, Expression]) -> Frame:
        number, index = row >> _INDEX_BITS, indices(row)
        places = {self._frames[each]: number == each for each in np.unique(number).tolist() if each}
        if any(isinstance(frame.expression, Unsupported) for frame in places):
            raise Untraceable
        step, sample, delays = aligned(list(places))
        key = (
            index.tobytes(),
            *((f.expression, delay, at.tobytes()) for (f, at), delay in zip(places.items(), delays, strict=True)),
        )
        if key not in known:
            terms = [
                Term(frame.expression, picking(frame.expression.size, shape, index[at], np.flatnonzero(at)), delay)
                for (frame, at), delay in zip(places.items(), delays, strict=True)
            ]
            known[key] = Affine("joined", shape, tuple(terms))
        return Frame(known[key], step, sample)


def indices(tags: Array) -> Array:
    """Where in its frame each element lies."""
    return np.asarray(tags & _INDEX_MASK)


def aligned(frames: Sequence[Frame]) -> tuple[int, int, list[int]]:
    """The step and the sample of a value that is computed from these frames, and how many steps old each one is."""
    steps, samples = {frame.step for frame in frames} - {ANY}, {frame.sample for frame in frames} - {ANY}
    if len(samples) > 1:
        raise Untraceable("mixes different samples; check time_axis, and that the example has a batch axis")
    if MEAN in steps and len(steps) > 1:
        raise Untraceable("mixes single steps with a mean over time, which a chip cannot know yet")
    step = max(steps, default=ANY)
    return step, max(samples, default=ANY), [0 if frame.step == ANY else step - frame.step for frame in frames]


def mapped(frames: Sequence[Frame], layer: Callable[[Expression], Expression]) -> list[Frame]:
    """Samples that shared an expression still do."""
    results = {each: layer(each) for each in dict.fromkeys(frame.expression for frame in frames)}
    return [frame._replace(expression=results[frame.expression]) for frame in frames]


def steady(steps: Sequence[Expression], place: str) -> Expression:
    """What a signal computes in every step, from its expression in each."""
    if len(steps) > 1 and steps[-1].reach > steps[-2].reach:
        reason = (
            f"{place} reads further back in the last step than in the one before. If it keeps a state in plain "
            "tensors, use the framework's leaky integrator for that; otherwise give an example with more steps"
        )
        return Unsupported(place, steps[-1].shape, reason)
    first, last = steps[0], steps[-1]
    if last.reach and np.allclose(total_bias(first), total_bias(last), atol=1e-6):
        return Affine(last.name, last.shape, (scaled(last),), biased_from_start=True)
    return last


def to_numpy(value: Any) -> Array:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    return np.asarray(value.detach().cpu().to(torch.promote_types(value.dtype, torch.float32)).numpy())
