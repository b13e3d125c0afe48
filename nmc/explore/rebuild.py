"""The command that builds one point of a sweep, or one target of a comparison, by itself."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from nmc.api import TargetChoice
from nmc.build.options import OPTION_NAMES, Options, plain
from nmc.explore.subjects import Subject
from nmc.explore.trial import Trial
from nmc.frontends.options import flag
from nmc.targets import registry
from nmc.targets.base import Target

_WITHOUT_EFFECT = {"map": {"dump_after", "min_fidelity"}, "compile": {"dump_after"}}


class _OnlyInPython(Exception):
    """A value that no command line can give."""


@dataclass(frozen=True)
class Rebuild:
    subject: Subject
    target: TargetChoice
    settings: Mapping[str, Any]
    """Those that were laid over `target`."""
    trial: Trial
    out: str

    def text(self) -> str:
        """A shell command; or a call in Python, where the network, an input or an option is an object."""
        try:
            return self._command()
        except _OnlyInPython:
            return self._call()

    def _command(self) -> str:
        target, settings = self._named_target()
        words = ["nmc", self.trial.stage, _path(self.subject.network), "--target", _path(target)]
        for key, value in settings.items():
            words += ["--set", _setting(key, value)]
        for name, value in self._keywords().items():
            words += _option(name, value)
        return shlex.join([*words, "-o", _path(self.out)])

    def _call(self) -> str:
        """An object appears under the name of its argument."""
        target, settings = self._named_target()
        arguments = [_literal("network", self.subject.network), _literal("target", target)]
        keywords = ({"settings": settings} if settings else {}) | self._keywords() | {"out": self.out}
        arguments += [f"{name}={_literal(name, value)}" for name, value in keywords.items()]
        return f"nmc.{self.trial.stage}({', '.join(arguments)})"

    def _named_target(self) -> tuple[TargetChoice, dict[str, Any]]:
        """A target object becomes its preset and the settings that it changes, if those give it back."""
        chip = self.trial.chip
        if not isinstance(self.target, Target) or chip.kind not in registry.kinds():
            return self.target, dict(self.settings)
        preset = registry.target(chip.kind)
        usual = {key: value for key, value, _ in registry.settings_of(preset)}
        changed = {key: value for key, value, _ in registry.settings_of(chip) if (key, value) not in usual.items()}
        if type(chip) is type(preset) and registry.describe(registry.target(preset, changed)) == registry.describe(
            chip
        ):
            return chip.kind, changed
        return self.target, dict(self.settings)

    def _keywords(self) -> dict[str, Any]:
        options, defaults = self.trial.options, Options()
        names = sorted(OPTION_NAMES - _WITHOUT_EFFECT[self.trial.stage])
        changed = {name: getattr(options, name) for name in names if getattr(options, name) != getattr(defaults, name)}
        return self.subject.given | {name: value for name, value in changed.items() if value != []}


def _path(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        raise _OnlyInPython
    text = os.fspath(source)
    return f"./{text}" if text.startswith("-") else text


def _setting(key: str, value: Any) -> str:
    """Text goes without JSON's quotes where `--set` reads it back as the same text."""
    if not _is_plain(value):
        raise _OnlyInPython
    value = _as_literal(value)
    bare = f"{key}={value}"
    return bare if registry.parse_setting(bare) == (key, value) else f"{key}={json.dumps(value)}"


def _option(name: str, value: Any) -> list[str]:
    if not _is_plain(value):
        raise _OnlyInPython
    match name, _as_literal(value):
        case "max", bounds:
            return [word for metric, bound in bounds.items() for word in ("--max", f"{metric}={bound}")]
        case "pins", pins:
            return [word for who, region in pins.items() for word in ("--pin", f"{who}={','.join(map(str, region))}")]
        case "passes", list(edits):
            return ["--passes", ",".join(edit.strip().removesuffix(",") for edit in edits)]
        case "approximate" | "front", _:
            return [flag(name)]
        case _, bool(on):
            return [flag(name if on else f"no_{name}")]
        case _, str() | int() | float() as single:
            return [flag(name), str(single)]
    raise _OnlyInPython


def _literal(name: str, value: Any) -> str:
    return repr(_as_literal(value)) if _is_plain(value) else name


def _as_literal(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else plain(value)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | os.PathLike | Real | None)
