"""What a build was made from, in the user's terms."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nmc.build.options import Options, plain
from nmc.build.request import split_choices
from nmc.report.schema import Sources
from nmc.report.wording import flat, printable
from nmc.targets import registry
from nmc.targets.base import Target


def _named(source: Any) -> str | None:
    """A file's name without its folder, so that a report tells nothing of the machine. Of an object, its kind."""
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        return printable(Path(source).absolute().name)
    return f"{type(source).__name__} in Python"


def sources_of(network: Any, inputs: Any, activity: Any, labels: Any, choices: Mapping[str, Any]) -> Sources:
    """With the readers' options. `with_choices` adds the others."""
    given = {"network": network, "inputs": inputs, "activity": activity, "labels": labels}
    reading = {name: plain(value) for name, value in split_choices(choices)[1].items() if value is not None}
    return Sources(**{role: _named(source) for role, source in given.items()}, options=reading)


def with_choices(sources: Sources, chip: Target, options: Options) -> Sources:
    """With the settings and options that are not the defaults."""
    settings = flat(registry.describe(chip))
    preset = flat(registry.describe(registry.target(chip.kind))) if chip.kind in registry.BUILT_IN else settings
    chosen = _changed(options.describe(), Options().describe()) | sources.options
    return Sources(**dict(sources) | {"settings": _changed(settings, preset), "options": chosen})


def _changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value != defaults.get(name)}
