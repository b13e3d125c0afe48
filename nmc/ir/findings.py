"""What passes have to say in the report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from nmc.ir.rounding import Rounding


@dataclass(frozen=True)
class Bottleneck:
    """What a step waits for longest."""

    kind: str
    """On a mesh: core, link, barrier or tick."""
    place: str
    """In words, such as "core 0 at (1, 3)"."""
    share: float
    """Of a step's time. Under a tick it is the share in which `place` is busy."""


@dataclass(frozen=True, eq=False)
class Change:
    """Something that the user could change, and its expected effect. None stands for an effect that is not known."""

    aim: Literal["time", "energy", "cores"]
    words: str
    """Such as "double the memory's bandwidth"."""
    settings: dict[str, Any] = field(default_factory=dict)
    factors: dict[str, float] = field(default_factory=dict)
    """Further settings, each as a multiple of its present value."""
    options: dict[str, Any] = field(default_factory=dict)
    time_ratio: float | None = None
    """The time after the change, over that before."""
    added_pj: float | None = None
    """Over the whole activity. What another time or more cores do to the static energy is added to this."""
    cores: int | None = None
    chips: int | None = None
    basis: str = "cost model"
    needs_new_chip: bool = False
    """Whether only the chip's maker could do it. What a user can do is advised first."""


@dataclass(frozen=True, eq=False)
class Findings:
    notes: tuple[str, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    """One whose name ends in `_energy_pj` is added to the total energy."""
    rounding: tuple[Rounding, ...] = ()
    inexact: tuple[str, ...] = ()
    """Each change of behaviour beyond rounding. The driver refuses them all at once, unless they are allowed."""
    bottleneck: Bottleneck | None = None
    """From a pass that works out `step_time_ns` itself."""
    changes: tuple[Change, ...] = ()
    """The advice of such a pass."""

    def __add__(self, later: Findings) -> Findings:
        return Findings(
            notes=tuple(dict.fromkeys(self.notes + later.notes)),
            metrics=self.metrics | later.metrics,
            rounding=self.rounding + later.rounding,
            inexact=self.inexact + later.inexact,
            bottleneck=later.bottleneck or self.bottleneck,
            changes=self.changes + later.changes,
        )
