"""Find a target by name or TOML file, and lay the user's settings over its preset."""

from __future__ import annotations

import difflib
import inspect
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from nmc.errors import InputError
from nmc.ir.settings import Settings
from nmc.targets.base import Target

BUILT_IN = (
    "mesh",
    "loihi",
    "loihi2",
    "spinnaker",
    "spinnaker2",
    "truenorth",
    "crossbar",
    "xylo",
    "odin",
    "dynapse",
    "segmented-bus",
    "dataflow",
    "outline",
)
ENTRY_POINTS = "nmc.targets"
Table = dict[str, Any]


def target(name: str | Path | Target = "mesh", settings: Mapping[str, Any] | None = None) -> Target:
    """Describe a chip, for the `target` argument of `nmc.compile` and others.

    Args:
        name: The name of a preset, the path of a TOML file, or another target.
        settings: Values to change, such as ``{"core.neurons": 128}``. ``nmc targets NAME`` lists the keys.

    Returns:
        The target, whose settings are attributes, as in ``chip.core.neurons``.
    """
    if isinstance(name, Target):
        if not settings:
            return name
        table = describe(name)
    elif not isinstance(name, str | os.PathLike):
        raise InputError(f"a target is one name or one TOML file, not {name!r}")
    else:
        table = _file(Path(name)) if Path(name).suffix.lower() == ".toml" else _preset(str(name))
    if "kind" in (settings or {}):
        raise InputError("the kind of chip is no setting; choose it with --target")
    table = _overlay(table, _nested(settings or {}))
    return from_description(table, type(name) if isinstance(name, Target) else None)


def describe(chip: Target) -> Table:
    """Every setting, as JSON types. `from_description` turns it back into the target."""
    return {"kind": chip.kind, **chip.model_dump(mode="json")}


def from_description(table: Table, kind: type[Target] | None = None) -> Target:
    kind = kind or _kind(table["kind"])
    try:
        return kind.model_validate({key: value for key, value in table.items() if key != "kind"})
    except ValidationError as invalid:
        raise InputError("; ".join(_explain(kind, error) for error in invalid.errors())) from None


def describe_for_loading(chip: Target) -> Table:
    """What `for_loading` needs. A class that only adds limits or passes to a known kind loads as that kind."""
    known = _kind(chip.kind) if chip.kind in kinds() else None
    if known is None or type(chip).load is not known.load:
        return describe(chip) | {"class": type(chip).__qualname__}
    return {key: value for key, value in describe(chip).items() if key == "kind" or key in known.model_fields}


def for_loading(table: Table) -> Target:
    """The target of a build. Nothing is imported on a file's word, so a class of the user's must be defined by now."""
    if "class" not in table:
        return from_description(table)
    table = dict(table)
    name = table.pop("class")
    defined: list[type[Target]] = [Target]  # type: ignore[type-abstract]
    for parent in defined:
        defined.extend(parent.__subclasses__())
    for candidate in reversed(defined):
        if candidate.__qualname__ == name and getattr(candidate, "kind", None) == table["kind"]:
            return from_description(table, candidate)
    raise InputError(f"its target is the class {name}; import that first, or give it an entry point in {ENTRY_POINTS}")


def kinds() -> tuple[str, ...]:
    return (*BUILT_IN, *_plug_ins())


def presets() -> list[str]:
    """The name of every preset, plug-ins included."""
    variants = {kind: sorted(_home(kind).glob("presets/*.toml")) for kind in kinds()}
    return [name for kind, paths in variants.items() for name in (kind, *(f"{kind}-{path.stem}" for path in paths))]


def settings_of(values: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """The dotted key, the value and the description of each setting."""
    plain = values.model_dump(mode="json")
    for name, field in type(values).model_fields.items():
        if isinstance(getattr(values, name), BaseModel):
            yield from settings_of(getattr(values, name), f"{prefix}{name}.")
        else:
            yield prefix + name, plain[name], field.description or ""


def files_of(values: Settings, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """The dotted key and the path of each setting that names a file."""
    for name, value in values:
        if isinstance(value, Settings):
            yield from files_of(value, f"{prefix}{name}.")
        elif name in values.file_fields and value:
            yield prefix + name, Path(value)


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE from a command line. A value is JSON where it reads as that, and otherwise text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set takes KEY=VALUE, such as core.neurons=128, not {text!r}")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _file(path: Path) -> Table:
    table = read_toml(path)
    base = table.pop("kind", None)
    if not isinstance(base, str):
        raise InputError(f'{path} must name the preset that it changes, such as kind = "mesh"')
    return _overlay(_preset(base), _nested(table))


def _preset(name: str) -> Table:
    kind, _, variant = name.lower().partition("-")
    if variant and (name.lower() in BUILT_IN or name.lower() in _plug_ins()):  # a kind may have a hyphen too
        kind, variant = name.lower(), ""
    table = read_toml(_home(kind) / "preset.toml")
    if not variant:
        return table
    if name.lower() not in presets():
        raise InputError(f"there is no target {name!r}; choose from {', '.join(presets())}, or give a TOML file")
    return _overlay(table, read_toml(_home(kind) / "presets" / f"{variant}.toml"))


def _plug_ins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


def _kind(name: str) -> type[Target]:
    if name in BUILT_IN:
        found = getattr(
            import_module(f"nmc.targets.{name.replace('-', '_')}.target"), f"{name.title().replace('-', '')}Target"
        )
    elif name in _plug_ins():
        found = _plug_ins()[name].load()
    else:
        raise InputError(f"there is no target {name!r}; choose from {', '.join(kinds())}, or give a TOML file")
    return cast(type[Target], found)


def _home(kind: str) -> Path:
    return Path(inspect.getfile(_kind(kind))).parent


def _nested(settings: Mapping[str, Any]) -> Table:
    """Dotted keys as tables: TOML leaves a quoted key whole. It has no null either, so the text `none` unsets."""
    table: Table = {}
    for key, given in settings.items():
        unset = isinstance(given, str) and given.lower() == "none"
        value: Any = _nested(given) if isinstance(given, dict) else None if unset else given
        for part in reversed(key.split(".")):
            value = {part: value}
        table = _overlay(table, value)
    return table


def _overlay(under: Table, over: Table) -> Table:
    both = [key for key, value in over.items() if isinstance(value, dict) and isinstance(under.get(key), dict)]
    return under | over | {key: _overlay(under[key], over[key]) for key in both}


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _explain(kind: type[Target], error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        key += f".{next(iter(error['input']), '')}" if isinstance(error["input"], dict) else ""
        close = difflib.get_close_matches(key, list(_keys(kind)), 1)
        hint = f"did you mean {close[0]}?" if close else f"`nmc targets {kind.kind}` lists them"
        return f"{kind.kind} has no setting {key}: {hint}"
    message = str(error["msg"]).removeprefix("Value error, ")
    return message if isinstance(error["input"], dict) and not key else f"setting {key}: {message}"
