"""Synapses between two populations, kept in the form that is smallest.

Every stored weight is a synapse, zeros included. What a source puts out in step t is integrated in step t + delay.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets
from nmc.ir.plasticity import Plasticity
from nmc.ir.rows import Rows, convolution_rows, dense_rows, sorted_by_source, taps

MAX_DELAY = 65_535


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection(ABC):
    source: str
    target: str
    weight: Array
    delay: int | Array = 0
    """In steps. Only `Sparse` may hold one for each synapse."""
    receptor: int = 0
    """Which of the target's synapses it feeds."""
    plasticity: Plasticity | None = None
    """With a rule, `weight` holds the weights at the start of each sample."""

    def __post_init__(self) -> None:
        if self.weight.dtype.kind not in "biuf":
            raise self._fault(f"needs real numbers as weights, not {self.weight.dtype}")
        if self.weight.size and not np.isfinite([self.weight.min(), self.weight.max()]).all():
            raise self._fault("has a weight that is NaN or infinite")
        if np.asarray(self.delay).dtype.kind not in "iu" or (np.ndim(self.delay) and not isinstance(self, Sparse)):
            raise self._fault("needs its delay as a whole number of steps")
        low, high = self.delay_range
        if low < 0 or high > MAX_DELAY:
            raise self._fault(f"has delays from {low} to {high}; they must lie in 0..{MAX_DELAY} steps")
        if not isinstance(self.receptor, int | np.integer) or self.receptor < 0:
            raise self._fault(f"feeds receptor {self.receptor!r}; receptors are numbered from 0")
        if self.plasticity is not None:
            if not isinstance(self.plasticity, Plasticity):
                raise self._fault(f"needs a rule such as nmc.STDP as its plasticity, not {self.plasticity!r}")
            if self.weight.size and (fault := self.plasticity.fault(self.weight, low)):
                raise self._fault(fault)

    @property
    def name(self) -> str:
        return f"{self.source} -> {self.target}"

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        """From the least weight or 0 to the greatest or 0, with all that learning may bring."""
        bounds = self.plasticity.bounds if self.plasticity else ()
        ends = float(self.weight.min(initial=0)), float(self.weight.max(initial=0)), *bounds
        return min(ends), max(ends)

    @cached_property
    def delay_range(self) -> tuple[int, int]:
        return (int(np.min(self.delay)), int(np.max(self.delay))) if np.size(self.delay) else (1, 1)

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The number of source neurons and of target neurons."""

    @property
    def synapses(self) -> int:
        return int(self.weight.size)

    @abstractmethod
    def fan_in(self) -> Array:
        """The synapses into each target neuron."""

    @abstractmethod
    def fan_out(self) -> Array:
        """The synapses out of each source neuron."""

    @abstractmethod
    def rows(self) -> Rows:
        """The one form that kernels read. A convolution stays shared."""

    def to_sparse(self) -> Sparse:
        """One entry for each synapse. This expands a convolution, so call it only where that is needed."""
        start, post, weight = self.rows().expand()
        kept = ("source", "target", "delay", "receptor", "plasticity")
        shared: dict[str, Any] = {name: getattr(self, name) for name in kept}
        return Sparse(start=start, post=post, weight=weight, targets=self.sizes[1], **shared)

    def _fault(self, what: str) -> InputError:
        return InputError(f"projection {self.name} {what}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Projection):
    """`weight` is (targets, sources)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weight.ndim != 2:
            raise self._fault(f"needs a weight of (targets, sources), not {self.weight.shape}")

    @property
    def sizes(self) -> tuple[int, int]:
        return self.weight.shape[1], self.weight.shape[0]

    def fan_in(self) -> Array:
        return np.full(self.sizes[1], self.sizes[0])

    def fan_out(self) -> Array:
        return np.full(self.sizes[0], self.sizes[1])

    def rows(self) -> Rows:
        return dense_rows(self.weight, int(self.delay))


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Projection):
    """A convolution as in PyTorch, channel first. `weight` is (out, in / groups, height, width)."""

    input_shape: tuple[int, int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[tuple[int, int], tuple[int, int]] = ((0, 0), (0, 0))
    """((top, bottom), (left, right))"""
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weight.ndim != 4 or len(self.input_shape) != 3:
            raise self._fault("needs a weight of (out, in, height, width) and an input of (channels, height, width)")
        if min(*self.stride, *self.dilation, self.groups) < 1:
            raise self._fault("needs a stride, dilation and group count of at least 1")
        if self.weight.shape[1] * self.groups != self.input_shape[0] or self.weight.shape[0] % self.groups:
            raise self._fault(f"has weight {self.weight.shape} in {self.groups} groups for input {self.input_shape}")
        if min(self.output_shape) < 1:
            raise self._fault(f"has a kernel larger than its input {self.input_shape}")

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.weight.shape[0], self._extent(0), self._extent(1)

    @property
    def sizes(self) -> tuple[int, int]:
        return int(np.prod(self.input_shape)), int(np.prod(self.output_shape))

    @property
    def synapses(self) -> int:
        return int(np.prod(self.weight.shape[:2])) * int((self.taps(0) >= 0).sum()) * int((self.taps(1) >= 0).sum())

    def taps(self, axis: int) -> Array:
        """The input position under each (output position, kernel position) along y (0) or x (1); -1 in padding."""
        size, kernel = self.input_shape[1 + axis], self.weight.shape[2 + axis]
        return taps(size, self._extent(axis), kernel, self.stride[axis], self.padding[axis][0], self.dilation[axis])

    def fan_in(self) -> Array:
        down, across = ((self.taps(axis) >= 0).sum(1) for axis in (0, 1))
        return np.tile(np.outer(down, across).ravel() * self.weight.shape[1], self.weight.shape[0])

    def fan_out(self) -> Array:
        down, across = (
            np.bincount(self.taps(a).ravel() + 1, minlength=self.input_shape[1 + a] + 1)[1:] for a in (0, 1)
        )
        return np.tile(np.outer(down, across).ravel() * (self.weight.shape[0] // self.groups), self.input_shape[0])

    def rows(self) -> Rows:
        return convolution_rows(self.weight, self.input_shape, self.taps(0), self.taps(1), int(self.delay))

    def window(self, axis: int) -> int:
        """The inputs from a kernel's first tap to its last, along y (0) or x (1)."""
        return int((self.weight.shape[2 + axis] - 1) * self.dilation[axis] + 1)

    def _extent(self, axis: int) -> int:
        return int((self.input_shape[1 + axis] + sum(self.padding[axis]) - self.window(axis)) // self.stride[axis] + 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sparse(Projection):
    """Source s owns entries start[s] .. start[s + 1] of `post` (int32), `weight` and `delay`. Pairs may repeat."""

    start: Array
    post: Array
    targets: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weight.shape != self.post.shape or np.shape(self.delay) not in ((), self.post.shape):
            raise self._fault("needs one weight, and one delay or a shared one, for each synapse")
        if self.start[0] != 0 or self.start[-1] != len(self.post) or (np.diff(self.start) < 0).any():
            raise self._fault("has row offsets that do not cover its synapses")
        if len(self.post) and (self.post.min() < 0 or self.post.max() >= self.targets):
            raise self._fault(f"names a target outside 0..{self.targets - 1}")

    @classmethod
    def from_edges(
        cls, sizes: tuple[int, int], pre: Any, post: Any, *, weight: Any = 1.0, delay: Any = 0, **ends: Any
    ) -> Self:
        """Synapses in any order. `ends` holds `source`, `target` and optionally `receptor` and `plasticity`."""
        pre, post, weight = np.asarray(pre), np.asarray(post), np.asarray(weight)
        where = f"projection {ends['source']} -> {ends['target']}"
        if pre.ndim != 1 or {post.shape, weight.shape or pre.shape, np.shape(delay) or pre.shape} != {pre.shape}:
            raise InputError(f"{where} needs pre, post, weight and delay as flat arrays of one length")
        for name, index, size in (("pre", pre, sizes[0]), ("post", post, sizes[1])):
            if index.size and (index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= size):
                raise InputError(f"{where} needs {name} as whole numbers in 0..{size - 1}")
        given = {"post": post.astype(np.int32, copy=False), "weight": weight, "delay": delay}
        varied = {name: np.asarray(values) for name, values in given.items() if np.ndim(values)}
        start, columns = sorted_by_source(pre, sizes[0], list(varied.values()))
        given |= {"weight": np.broadcast_to(weight, pre.shape)} | dict(zip(varied, columns, strict=True))
        return cls(start=start, targets=sizes[1], **given, **ends)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.start) - 1, self.targets

    def fan_in(self) -> Array:
        return self._fan_in.copy()

    @cached_property
    def _fan_in(self) -> Array:
        counts = np.zeros(self.targets, np.int64)
        np.add.at(counts, self.post, 1)  # unlike bincount, this makes no 64-bit copy of `post`
        return counts

    def fan_out(self) -> Array:
        return np.diff(self.start)

    def rows(self) -> Rows:
        return Rows.unshared(self.start, self.post, self.weight, self.delay)

    def to_sparse(self) -> Sparse:
        return self

    def select(self, keep: Array) -> Sparse:
        """The synapses whose flag is set."""
        return Sparse(
            source=self.source,
            target=self.target,
            receptor=self.receptor,
            plasticity=self.plasticity,
            targets=self.targets,
            start=offsets(keep)[self.start],
            post=self.post[keep],
            weight=self.weight[keep],
            delay=np.asarray(self.delay)[keep] if np.ndim(self.delay) else self.delay,
        )
