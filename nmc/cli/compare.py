"""`nmc compare`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import (
    PATH,
    fidelity_option,
    given,
    labels_option,
    search_options,
    settings_option,
    workload_options,
)
from nmc.cli.output import say_files
from nmc.cli.reading import reading_options


@click.command()
@click.argument("sources", metavar="DIR DIR... | NETWORK", type=PATH, nargs=-1, required=True)
@click.option("-o", "--out", type=PATH, required=True, metavar="OUT", help="The folder for the page and the table.")
@click.option("--target", "targets", multiple=True, help="A name or a TOML file. Give two or more, with a NETWORK.")
@settings_option
@click.option(
    "--stage",
    type=click.Choice(["map", "compile"]),
    help="How far to build.  [default: compile, or map for a network without neuron models]",
)
@workload_options
@labels_option
@search_options
@fidelity_option
@reading_options
def command(sources: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Set builds side by side, or one network on several targets.

    Figures are for one sample, and those that cannot be compared are marked. All options but -o are for building a
    network. They need --target, and apply to every target.
    """
    from nmc.cli.progress import progress
    from nmc.explore.comparison.compare import compare
    from nmc.explore.comparison.result import FILES

    with progress():
        comparison = compare(*sources, out=out, **given(options))
    click.echo(comparison)
    say_files(out / name for name in FILES)
