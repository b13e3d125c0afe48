"""A pipeline: named stages, each a list of passes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

from nmc.errors import InputError
from nmc.passes import stages
from nmc.passes.base import STAGES, Pass, Stage
from nmc.passes.program import Program
from nmc.passes.standard import Partition, Place, PlaceRest, Refine, Rewrite


@dataclass(frozen=True, repr=False)
class Pipeline:
    """The passes of a compile, stage by stage. `nmc.pipeline` gives a target's.

    It is immutable, so each edit returns a new one. `where` is the name of a stage, or of a pass in one.
    Where a pass is wanted, a partitioner, a placer, a rewrite or a refiner will do.
    """

    legalise: tuple[Pass, ...] = ()
    """Rewrite the network into features that the chip holds."""
    quantise: tuple[Pass, ...] = ()
    """Put its numbers into the chip's formats. Fidelity is measured after this stage."""
    partition: tuple[Pass, ...] = (Partition(),)
    """Give each neuron a cluster. A pass may place the clusters too."""
    expand: tuple[Pass, ...] = ()
    """Add, exactly, what depends on the partition, and count each cluster's true use."""
    place: tuple[Pass, ...] = (PlaceRest(),)
    route: tuple[Pass, ...] = ()
    schedule: tuple[Pass, ...] = ()
    target: str | None = None
    """The kind of chip that it is for."""

    def __getitem__(self, stage: Stage) -> tuple[Pass, ...]:
        return cast(tuple[Pass, ...], getattr(self, stage))

    def __iter__(self) -> Iterator[tuple[Stage, Pass]]:
        return ((stage, step) for stage in STAGES for step in self[stage])

    def __repr__(self) -> str:
        return "\n".join(f"{stage:<10} {', '.join(map(str, self[stage])) or '-'}" for stage in STAGES)

    def replace(self, where: str, *passes: Any) -> Pipeline:
        """With `passes` in place of that stage or pass."""
        stage, span = self.find(where)
        return self._spliced(stage, span, passes)

    def before(self, where: str, *passes: Any) -> Pipeline:
        """With `passes` at the start of that stage, or before that pass."""
        stage, span = self.find(where)
        return self._spliced(stage, slice(span.start, span.start), passes)

    def after(self, where: str, *passes: Any) -> Pipeline:
        """With `passes` at the end of that stage, or after that pass."""
        stage, span = self.find(where)
        return self._spliced(stage, slice(span.stop, span.stop), passes)

    def without(self, where: str) -> Pipeline:
        """Without that pass, or with that stage empty."""
        return self.replace(where)

    def including(self, value: Any) -> Pipeline:
        """With a pass in its own stage. It replaces one of the same name, and a partitioner or placer replaces all.

        Any other runs last in its stage, but first in `legalise`, so that the chip's passes see what it adds.
        """
        step = as_pass(value)
        if step.stage is None:
            raise InputError(f"the pass {step.name} names no stage; say where it goes, as in place+={step.name}")
        if step.replaces_stage:
            return self.replace(step.stage, step)
        if step.name in (known.name for known in self[step.stage]):
            return self.replace(step.name, step)
        return self.before(step.stage, step) if step.stage == "legalise" else self.after(step.stage, step)

    def find(self, where: str) -> tuple[Stage, slice]:
        """The stage of this name with all its passes, or the stage and place of the first pass of this name."""
        for stage in STAGES:
            if stage == where:
                return stage, slice(0, len(self[stage]))
        for stage in STAGES:
            for index, step in enumerate(self[stage]):
                if step.name == where:
                    return stage, slice(index, index + 1)
        known = ", ".join(dict.fromkeys([*STAGES, *(step.name for _, step in self)]))
        raise InputError(f"the pipeline has no stage or pass {where!r}; it has {known}")

    def _spliced(self, stage: Stage, span: slice, values: tuple[Any, ...]) -> Pipeline:
        passes = list(self[stage])
        passes[span] = [as_pass(value, stage) for value in values]
        changed: dict[str, Any] = {stage: tuple(passes)}
        return replace(self, **changed)


@dataclass(frozen=True)
class _Foreign(Pass):
    """An object with a `run` method that is not derived from `Pass`."""

    stage: ClassVar[None] = None
    value: Any

    def run(self, program: Program) -> Program:
        return cast(Program, self.value.run(program))

    @property
    def plug_in(self) -> object:
        return self.value

    @property
    def name(self) -> str:
        return str(getattr(self.value, "name", super().name))


def as_pass(value: Any, stage: Stage | None = None) -> Pass:
    """A function of one argument is a rewrite, and one of two a refiner."""
    if isinstance(value, Pass):
        return value
    if isinstance(value, str) and stage == "partition":
        return Partition(stages.partitioner(value))
    if isinstance(value, str) and stage == "place":
        return Place(stages.placer(value))
    if isinstance(value, str):
        raise InputError(
            f"{value!r} is a name, and a pipeline takes names only for its partition and place stages; "
            f"give the pass itself, or edit by name with passes={value!r}"
        )
    if isinstance(value, type):
        raise InputError(f"{value.__name__} is a class; a pass is an object of it, such as {value.__name__}()")
    for method, carrier in (("run", _Foreign), ("partition", Partition), ("place", Place)):
        if hasattr(value, method):
            return carrier(value)
    if not callable(value):
        raise InputError(f"{value!r} is no pass: it needs a method `run`, `partition` or `place`, or to be a function")
    return Rewrite(value) if _required_arguments(value) == 1 else Refine(value)


def _required_arguments(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(each.default is each.empty and each.kind is not each.VAR_KEYWORD for each in parameters)
