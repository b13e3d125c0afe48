"""What a user can say about a file. The command line imports this at start-up, so it needs no numpy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from nmc.errors import InputError

CONVENTIONS = ("snntorch", "sinabs", "norse", "norse-1.1", "spikingjelly", "rockpool", "lava-dl", "nir")
RESETS = ("zero", "subtract", "subtract-once", "subtract-late", "subtract-guarded", "zero-late")
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
TIME_UNITS = (*SECONDS_IN, "steps")
DECIMALS = (".", ",")
ENCODERS = ("direct", "rate", "latency", "delta")
DECODERS = ("sum", "mean", "max", "last", "first-spike")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each reader takes the options that concern it. docs/inputs.md describes them."""

    convention: str | None = None
    dt: float | None = None
    reset: str | None = None
    floor: float | None = None
    neuron: Any = None
    """A `Model`, or text such as "lif:decay=0.9,threshold=2"."""
    feed: str | Sequence[Any] | None = None
    columns: str | None = None
    header: bool | None = None
    matrix: bool | None = None
    comments: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    spike_columns: str | None = None
    axes: str | None = None
    encode: str | None = None
    decode: str | None = None
    time_unit: str | None = None
    frame: float | None = None
    steps: int | None = None
    first_id: int | None = None
    binary: bool | None = None

    def __post_init__(self) -> None:
        allowed: dict[str, tuple[str, ...]]
        allowed = {"convention": CONVENTIONS, "reset": RESETS, "time_unit": TIME_UNITS, "decimal": DECIMALS}
        allowed |= {"encode": ENCODERS, "decode": DECODERS}
        for name, choices in allowed.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{flag(name)} is {getattr(self, name)!r}; choose from {' '.join(choices)}")
        for name in ("dt", "frame", "steps"):
            kind, noun = (Integral, "whole number") if name == "steps" else (Real, "number")
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, kind) and 0 < float(value) < math.inf
            ):
                raise InputError(f"{flag(name)} is {value!r}; it must be a {noun} above 0")

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(given) - set(known)):
            raise InputError(f"there is no reading option {unknown[0]!r}; there are {', '.join(known)}")
        return cls(**given)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
