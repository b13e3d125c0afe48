"""Passes by name, and edits of a pipeline as text."""

from __future__ import annotations

import json
import re
import typing
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nmc.errors import InputError
from nmc.passes import stages
from nmc.passes.base import Pass, Stage, option_records
from nmc.passes.partition.for_trees import MapForTrees
from nmc.passes.partition.spreading import SpreadLoad
from nmc.passes.partition.tiling import TileConvolutions
from nmc.passes.pipeline import Pipeline, as_pass
from nmc.passes.quantise.bits import ChooseBits
from nmc.targets import registry
from nmc.targets.base import Target

ENTRY_POINTS = "nmc.passes"
FOR_ANY_CHIP = (ChooseBits(), MapForTrees(), SpreadLoad(), TileConvolutions())
"""Passes that no target lists in this form."""
_EDIT = re.compile(
    r"""\s*(?:(?P<where>[\w-]+)\s*(?P<how>\+=|\^=|=)\s*)?  # where it goes
        (?P<name>[\w.:-]*)\s*
        (?:\{(?P<options>(?:"[^"]*"|[^{}])*)\})?\s*
        (?:,|$)""",
    re.VERBOSE,
)
_OPTION = re.compile(r"""[\s,]*([\w-]+)\s*=\s*("[^"]*"|\[[^\]]*\]|[^\s,]+)[\s,]*""")
_SYNTAX = "NAME{option=value}, with WHERE= before it to replace, WHERE+= to add after, or WHERE^= to add before"
Maker = Callable[[], Any]


def edited(pipeline: Pipeline, text: str, chip: Target) -> Pipeline:
    """Apply edits such as `relay{longest=4},partition=metis,place+=polish`. `WHERE=` alone removes."""
    for edit in _matches(_EDIT, text.strip(), f"an edit of the pipeline is {_SYNTAX}"):
        where, how, name = edit["where"], edit["how"], edit["name"]
        if name == "default" and how == "=":
            stage, _ = pipeline.find(where)
            if stage != where:
                raise InputError(f"only a whole stage can be restored, as in {stage}=default")
            pipeline = pipeline.replace(stage, *chip.pipeline()[stage])
        elif not name and how == "=":
            pipeline = pipeline.without(where)
        elif where is None:
            pipeline = pipeline.including(_made(name, edit["options"], pipeline, None))
        else:
            insert = {"=": pipeline.replace, "+=": pipeline.after, "^=": pipeline.before}[how]
            pipeline = insert(where, _made(name, edit["options"], pipeline, pipeline.find(where)[0]))
    return pipeline


def known_passes() -> list[tuple[str, Any]]:
    """The name of every pass with an object of it, or with its class where it needs options."""
    found = [(name, stages.partitioner(name)) for name in stages.PARTITIONERS]
    placers = [(name, stages.placer(name)) for name in stages.PLACERS]
    listed = {name: make() for name, make in _listed_by_targets().items() if name not in stages.PARTITIONERS}
    outside = [(entry.name, entry.load()) for entry in entry_points(group=ENTRY_POINTS)]
    return [*found, *placers, *listed.items(), *outside]


def _made(name: str, options: str | None, pipeline: Pipeline, stage: Stage | None) -> Pass:
    found = _maker(name, pipeline, stage)()
    values = _options(name, found, options or "")
    try:
        if isinstance(found, type):
            return as_pass(found(**values))
        return as_pass(replace(found, **values) if values else found)
    except TypeError as error:
        raise InputError(f"cannot make the pass {name}: {error}") from None


def _maker(name: str, pipeline: Pipeline, stage: Stage | None) -> Maker:
    if name in stages.PLACERS and (stage == "place" or name not in stages.PARTITIONERS):
        return partial(stages.placer, name)
    if name in stages.PARTITIONERS:
        return partial(stages.partitioner, name)
    for _, step in pipeline:
        if step.name == name:
            return partial(as_pass, step)
    if ":" in name:
        return partial(_imported, EntryPoint(name, name, ENTRY_POINTS))
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return partial(_imported, entry)
    if name in (listed := _listed_by_targets()):
        return listed[name]
    raise InputError(f"there is no pass {name!r}; `nmc passes` lists them")


def _listed_by_targets() -> dict[str, Maker]:
    chips = [registry.target(kind) for kind in registry.kinds()]
    listed = [step for chip in chips for _, step in chip.pipeline()]
    others = [step for chip in chips for step in chip.other_passes]
    return {step.name: partial(as_pass, step) for step in (*listed, *others, *FOR_ANY_CHIP)}


def _imported(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the pass {entry.name}: {error}") from None


def _options(name: str, found: Any, text: str) -> dict[str, Any]:
    """Each value is JSON where it reads as that, and is held to the type of its field."""
    known = {field.name for field in fields(found)} if is_dataclass(found) else set()
    records = {} if isinstance(found, type) else option_records(found)
    within = {field.name: outer for outer, record in records.items() for field in fields(record)}
    known = known - records.keys() | within.keys()
    values: dict[str, Any] = {}
    for match in _matches(_OPTION, text.strip(), f"the options of {name} are written {{option=value option=value}}"):
        option = match[1].replace("-", "_")
        if option not in known:
            raise InputError(f"the pass {name} has no option {option!r}; it has {', '.join(sorted(known)) or 'none'}")
        value = registry.parse_setting(f"{option}={match[2]}")[1]
        if outer := within.get(option):
            record = values.get(outer, records[outer])
            values[outer] = replace(record, **{option: _typed(name, record, option, value)})
        else:
            values[option] = _typed(name, found, option, value)
    return values


def _typed(name: str, found: Any, option: str, value: Any) -> Any:
    hints = typing.get_type_hints(found if isinstance(found, type) else type(found))
    try:
        return TypeAdapter(hints[option]).validate_python(value)
    except ValidationError as invalid:
        raise InputError(f"option {option} of {name} is {json.dumps(value)}: {invalid.errors()[0]['msg']}") from None


def _matches(pattern: re.Pattern[str], text: str, form: str) -> list[re.Match[str]]:
    matches, position = [], 0
    while position < len(text):
        if (match := pattern.match(text, position)) is None:
            raise InputError(f"cannot read {text[position:]!r}; {form}")
        matches.append(match)
        position = match.end()
    return matches
