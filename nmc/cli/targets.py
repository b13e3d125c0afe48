"""`nmc targets`"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from nmc.targets.base import Target


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(name: str | None, as_json: bool) -> None:
    """List the targets. With NAME, list the settings of that target and say what each means."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from nmc.targets import registry

    chips = {preset: registry.target(preset) for preset in ([name] if name else registry.presets())}
    if as_json:
        click.echo(json.dumps({preset: registry.describe(chip) for preset, chip in chips.items()}, indent=1))
        return
    console = Console(markup=False, highlight=False)
    headings: tuple[str, ...]
    if name:
        console.print(Text(name, "bold"), _purpose(chips[name]))
        rows, headings = _settings(chips[name]), ("setting", "value", "meaning")
    else:
        rows = [(preset, _introduction(preset, chips)) for preset in chips]
        headings = ("target", "what it is")
    table = Table(*headings, box=None)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*row)
    console.print(table)
    if not name:
        console.print("\n`nmc targets NAME` lists the settings of one, which --set changes.")


def _purpose(chip: Target) -> str:
    return (type(chip).__doc__ or "").partition("\n")[0]


def _settings(chip: Target) -> list[tuple[str, ...]]:
    from nmc.targets.registry import settings_of

    return [(key, json.dumps(value), meaning) for key, value, meaning in settings_of(chip)]


def _introduction(preset: str, chips: dict[str, Target]) -> str:
    """What a kind of chip is, or how a variant differs from its kind."""
    chip = chips[preset]
    if preset == chip.kind:
        return _purpose(chip)
    usual = _settings(chips[chip.kind])
    changes = [f"{key}={value}" for key, value, meaning in _settings(chip) if (key, value, meaning) not in usual]
    return f"{chip.kind} with {', '.join(changes)}" if changes else f"The same as {chip.kind}."
