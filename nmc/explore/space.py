"""The points of a design space: a whole grid, or a seeded random sample."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from nmc.errors import InputError
from nmc.passes.pipeline import Pipeline

MOST_POINTS = 100_000
Point = dict[str, Any]


@dataclass(frozen=True)
class Range:
    """Values to sample between two ends, both included: whole numbers if both ends are."""

    min: float
    max: float
    log: bool = False

    def __post_init__(self) -> None:
        ends = (self.min, self.max)
        if not all(isinstance(end, int | float) and math.isfinite(end) for end in ends) or self.min > self.max:
            raise InputError(f"a range needs two numbers, the smaller first, not {ends}")
        if self.log not in (True, False):  # the text "no" would count as true
            raise InputError(f"log is {self.log!r} in a range; it must be true or false")
        if self.log and self.min <= 0:
            raise InputError("a logarithmic range must lie above 0")

    def draw(self, dice: random.Random) -> float:
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        low, high = self.min, self.max + whole
        value = math.exp(dice.uniform(math.log(low), math.log(high))) if self.log else dice.uniform(low, high)
        return max(self.min, min(math.floor(value) if whole else value, self.max))


def points(space: Mapping[str, Any], samples: int | None, seed: int) -> list[Point]:
    """A sample of a grid holds no point twice."""
    axes = {name: values if isinstance(values, Range) else _listed(name, values) for name, values in space.items()}
    lists = [values for values in axes.values() if isinstance(values, list)]
    if not axes:
        raise InputError("a sweep needs at least one setting to vary")
    if samples is None and len(lists) < len(axes):
        raise InputError("a range has no grid; list its values, or say how many `samples` to draw")
    size, dice = math.prod(map(len, lists)), random.Random(seed)
    count = size if samples is None else samples
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MOST_POINTS:
        raise InputError(f"the sweep has {count!r} points; it takes 1 to {MOST_POINTS:,}, so set `samples`")
    if len(lists) < len(axes):
        return [{name: _draw(values, dice) for name, values in axes.items()} for _ in range(count)]
    if count >= size:
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*lists)]
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < count:
        chosen.add(tuple(dice.randrange(len(values)) for values in lists))
    return [{name: values[i] for name, values, i in zip(axes, lists, cell, strict=True)} for cell in sorted(chosen)]


def _listed(name: str, values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str | dict | Pipeline | BaseModel)
    listed = list(itertools.islice(values, MOST_POINTS + 1)) if several else [values]
    if not 1 <= len(listed) <= MOST_POINTS:
        raise InputError(f"{name} needs 1 to {MOST_POINTS:,} values")
    return [value.tolist() if hasattr(value, "tolist") else value for value in listed]


def _draw(values: Range | list[Any], dice: random.Random) -> Any:
    return values.draw(dice) if isinstance(values, Range) else dice.choice(values)
