"""`nmc passes`"""

from __future__ import annotations

import inspect
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import click

from nmc.cli.options import settings_option


@click.command()
@click.option("--target", help="Show this target's pipeline alone.")
@settings_option
@click.option("--passes", metavar="EDITS", help="Show the pipeline after these edits.")
def command(target: str | None, settings: dict[str, Any], passes: str | None) -> None:
    """List every pass with its stage and options. With --target, show that target's pipeline."""
    from nmc.build.pass_names import edited, known_passes
    from nmc.targets import registry

    if target or passes or settings:
        chip = registry.target(target or "mesh", settings)
        click.echo(edited(chip.pipeline(), passes or "", chip))
        return
    for name, found in known_passes():
        summary = (inspect.getdoc(found) or "").partition("\n")[0]
        click.echo(f"{name}{_options(found)}  [{_stage(found)}]\n    {summary}")


def _options(found: Any) -> str:
    listed = fields(found) if is_dataclass(found) else ()
    texts = [field.name if field.default is MISSING else f"{field.name}={field.default}" for field in listed]
    return "{" + " ".join(texts) + "}" if texts else ""


def _stage(found: Any) -> str:
    by_method = next((stage for stage in ("partition", "place") if hasattr(found, stage)), "any stage")
    return getattr(found, "stage", None) or by_method
