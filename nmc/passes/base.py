"""The pass interface."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from dataclasses import MISSING, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

if TYPE_CHECKING:
    from nmc.passes.program import Program

Stage = Literal["legalise", "quantise", "partition", "expand", "place", "route", "schedule"]
STAGES: tuple[Stage, ...] = get_args(Stage)


class Pass(ABC):
    """One step of a compile. Write it as a frozen dataclass, whose fields are its options."""

    stage: ClassVar[Stage | None] = None
    """Where `--passes NAME` puts it."""
    replaces_stage: ClassVar[bool] = False
    """Whether it does its stage's whole job, as a partitioner or placer does, and so takes the others' place."""
    needs_models: ClassVar[bool] = False
    """Whether to skip it for a network without neuron models, which is only being mapped."""
    keeps_limits: ClassVar[bool] = False
    """Whether it holds its own result to the chip's limits, so that the driver need not count them again."""

    @abstractmethod
    def run(self, program: Program) -> Program:
        """Return a changed copy of the program."""

    def applies_to(self, program: Program) -> bool:
        return program.original is not None or not self.needs_models

    @property
    def plug_in(self) -> object:
        """What gives the pass its name and options: itself, or the function or algorithm that it carries."""
        return self

    @property
    def name(self) -> str:
        return name_of(self.plug_in)

    def __str__(self) -> str:
        """As `--passes` takes it."""
        return self.name + options_text(self.plug_in)


def name_of(value: object) -> str:
    """A function's name, or the name of an object's class as in `split-fan-in`."""
    name = getattr(value, "__name__", type(value).__name__)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", name).strip("-<>").lower()


def options_text(value: Any) -> str:
    """The fields that differ from their defaults, as in `{rounds=3 greedy=true}`."""
    if not is_dataclass(value):
        return ""
    changed = _changed_options(value)
    return "{" + " ".join(changed) + "}" if changed else ""


def option_records(value: Any) -> dict[str, Any]:
    """The options that are themselves a record of options, such as the mapper's tuning. Their fields go by name."""
    defaults = {field.name: field.default for field in fields(value)} if is_dataclass(value) else {}
    names = [name for name, default in defaults.items() if is_dataclass(default) and not isinstance(default, Pass)]
    return {name: getattr(value, name) for name in names}


def _changed_options(value: Any) -> list[str]:
    records, changed = option_records(value), []
    for field in fields(value):
        if field.name in records:
            changed += _changed_options(records[field.name])
            continue
        text = _text(getattr(value, field.name))
        if field.default is MISSING or text != _text(field.default):
            changed.append(f"{field.name}={text}")
    return changed


def _text(value: Any) -> str:
    if isinstance(value, Pass):
        return str(value)
    if isinstance(value, tuple | list):
        return "[" + ",".join(map(_text, value)) + "]"
    if isinstance(value, str | int | float | None):
        return json.dumps(value)
    return name_of(value) + options_text(value)
