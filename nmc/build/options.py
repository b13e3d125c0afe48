"""The choices of a compile. They read the same in Python, on the command line and in the report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from nmc.build.pass_names import edited
from nmc.errors import InputError
from nmc.ir.mapping import Effort, Objective, Region
from nmc.passes import stages
from nmc.passes.base import Pass
from nmc.passes.objective import BOUNDED
from nmc.passes.pipeline import Pipeline
from nmc.passes.stages import Partitioner, Placer
from nmc.passes.standard import Partition, Place, PlaceRest, Refine, Refiner, Rewrite, Rewriter
from nmc.sim.fidelity import USUAL_MINIMUM
from nmc.targets.base import Target

HostChoice = Literal["auto", "input-counts", "readout-counts", "counts", "none"]


@dataclass(frozen=True)
class Options:
    partitioner: str | Partitioner | None = None
    placer: str | Placer | None = None
    objective: Objective | None = None
    """Unset, it is `balanced`."""
    max: dict[str, float] = field(default_factory=dict)
    """The most that each of these metrics may be."""
    front: bool = False
    """Whether to report the other good trades of energy, time and cores too."""
    effort: Effort = "normal"
    seed: int = 0
    pins: dict[str, Region] = field(default_factory=dict)
    approximate: bool = False
    host: HostChoice = "auto"
    """Whether the host runs the ends of a network that the chip cannot hold, or sends values as `counts`."""
    min_fidelity: float = USUAL_MINIMUM
    rewrites: Sequence[Rewriter] = ()
    """Run in order before lowering. What they change counts against fidelity."""
    refiners: Sequence[Refiner] = ()
    """Run in order on the mapping, which is checked after each."""
    pipeline: Pipeline | None = None
    """In place of the target's own. `partitioner`, `placer`, `rewrites`, `refiners` and `passes` edit it."""
    passes: str | Pass | Sequence[str | Pass] = ()
    """Edits of the pipeline as `--passes` takes them, or passes that name their stage."""
    dump_after: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        named = {"objective": (None, *get_args(Objective)), "effort": get_args(Effort), "host": get_args(HostChoice)}
        for name, choices in named.items():
            if getattr(self, name) not in choices:
                known = ", ".join(filter(None, choices))
                raise InputError(f"there is no {name} {getattr(self, name)!r}; choose from {known}")
        if self.approximate not in (True, False):  # the text "false" would count as true
            raise InputError(f"approximate is {self.approximate!r}; it must be true or false")
        if not isinstance(self.min_fidelity, Real) or not 0 <= float(self.min_fidelity) <= 1:
            raise InputError(f"the least fidelity is {self.min_fidelity!r}; it must be a number in 0..1")
        if self.front not in (True, False):
            raise InputError(f"front is {self.front!r}; it must be true or false")
        _check_bounds(self.max)
        if not isinstance(self.pins, dict) or not all(map(_is_region, self.pins.values())):
            raise InputError("pins gives four whole numbers x0, y0, x1, y1 under the name of each population")
        for name in ("rewrites", "refiners"):
            if not isinstance(passes := getattr(self, name), Sequence) or not all(map(callable, passes)):
                raise InputError(f"{name} is a list of functions, not {passes!r}")
        if not isinstance(self.pipeline, Pipeline | None):
            raise InputError(f"pipeline is {self.pipeline!r}; start from nmc.pipeline(target), or use `passes`")
        if not hasattr(self.seed, "__index__") or not 0 <= self.seed < 2**31:
            raise InputError(f"the seed is {self.seed!r}; it must be a whole number from 0 to 2^31 - 1")

    def pipeline_for(self, chip: Target) -> Pipeline:
        pipeline = self.pipeline or chip.pipeline()
        if pipeline.target not in (None, chip.kind):
            raise InputError(f"the pipeline is for {pipeline.target}, but the target is {chip.kind}")
        pipeline = pipeline.before("legalise", *map(Rewrite, self.rewrites))
        if self.partitioner not in (None, "default"):
            pipeline = pipeline.replace("partition", Partition(stages.partitioner(self.partitioner)))
        placer: Pass = PlaceRest()
        if self.placer not in (None, "default"):
            placer = Place(stages.placer(self.placer))
            pipeline = pipeline.replace("place", placer)
        for edit in self.passes if isinstance(self.passes, list | tuple) else [self.passes]:
            pipeline = edited(pipeline, edit, chip) if isinstance(edit, str) else pipeline.including(edit)
        return pipeline.after("partition", *(Refine(refiner, placer) for refiner in self.refiners))

    def describe(self) -> dict[str, Any]:
        return {option.name: plain(getattr(self, option.name)) for option in fields(self)}


OPTION_NAMES = frozenset(option.name for option in fields(Options))


def _check_bounds(bounds: object) -> None:
    if not isinstance(bounds, dict):
        raise InputError(f"max is {bounds!r}; it gives a number under the name of each metric, as in {{'cores': 16}}")
    for name, bound in bounds.items():
        if name not in BOUNDED:
            raise InputError(f"max cannot bound {name!r}; it takes {', '.join(BOUNDED)}")
        least = 1 if name in ("cores", "chips") else 0
        if isinstance(bound, bool) or not isinstance(bound, Real) or not least <= float(bound) < math.inf:
            raise InputError(f"the bound on {name} is {bound!r}; it must be a finite number of at least {least}")


def _is_region(corners: object) -> bool:
    return isinstance(corners, Sequence) and len(corners) == 4 and all(isinstance(n, Integral) for n in corners)


def plain(value: Any) -> Any:
    """An option as JSON can hold it."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Pipeline):
        return ", ".join(str(step) for _, step in value)
    if isinstance(value, Pass):
        return str(value)
    if not isinstance(value, str | Real | None):
        return getattr(value, "__qualname__", None) or repr(value)
    return np.asarray(value).item()
