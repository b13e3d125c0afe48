"""A sweep as a TOML file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nmc.errors import InputError
from nmc.explore.space import Range
from nmc.explore.subjects import FILES, LEFT_OUT
from nmc.targets.registry import read_toml

_RESERVED = ("out", "executor", "scheduler", "settings")


def read_spec(path: Path, instead: dict[str, list[Path]]) -> dict[str, Any]:
    """The arguments of `nmc.sweep`. Paths in the file are relative to the file. `instead` takes the place of some."""
    spec = _as_keywords(read_toml(path))
    for name in filter(spec.__contains__, ("network", *FILES)):
        spec[name] = _files(name, spec[name], path)
    for name, paths in instead.items():
        if files := [None if str(path) == LEFT_OUT and name in FILES else path for path in paths]:
            spec[name] = files[0] if len(files) == 1 else files
    if "network" not in spec or not isinstance(spec.get("grid"), dict):
        raise InputError(f'{path} needs network = "FILE", or a list of files, and a [grid] table of values to vary')
    if not isinstance(spec["network"], list) and (listed := [n for n in FILES if isinstance(spec.get(n), list)]):
        raise InputError(f"there is one network, so {listed[0]} takes one file, not a list")
    if reserved := [name for name in _RESERVED if name in spec]:
        raise InputError(f"{path} cannot set {reserved[0]}; use [set] for settings, and options for where it runs")
    spec["grid"], spec["settings"] = _as_keywords(_dotted(spec["grid"])), _dotted(spec.pop("set", {}))
    for table in (spec, spec["grid"]):
        if "target" in table:
            table["target"] = _located(table["target"], path.parent)
    return spec


def _files(name: str, given: Any, spec: Path) -> Any:
    if isinstance(given, list):
        return [None if entry == LEFT_OUT and name in FILES else _files(name, entry, spec) for entry in given]
    if not isinstance(given, str):
        raise InputError(f"{name} in {spec} is {given!r}; it must be the name of a file, or a list of such names")
    return spec.parent / given


def _as_keywords(table: dict[str, Any]) -> dict[str, Any]:
    """An option may be spelt as on the command line, such as min-fidelity."""
    return {key.replace("-", "_"): value for key, value in table.items()}


def _dotted(table: Any, prefix: str = "") -> dict[str, Any]:
    """`core.neurons = ...` without quotes is a nested table to TOML."""
    if not isinstance(table, dict):
        raise InputError("`set` must be a table of settings")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and {"min", "max"} <= value.keys():
            if more := sorted(value.keys() - {"min", "max", "log"}):
                raise InputError(
                    f"the range of {prefix}{key} takes min, max and log, not {more[0]}; or list its values"
                )
            flat[prefix + key] = Range(**value)
        else:
            flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _located(target: Any, folder: Path) -> Any:
    if isinstance(target, list):
        return [_located(one, folder) for one in target]
    return folder / target if str(target).lower().endswith(".toml") else str(target)
