"""`nmc plot`"""

from __future__ import annotations

from pathlib import Path

import click

from nmc.cli.options import PATH


@click.command()
@click.argument("build", metavar="DIR", type=PATH)
@click.option("-o", "--out", type=PATH, required=True, metavar="DIR", help="The folder for the pictures.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(["png", "svg", "pdf"]),
    multiple=True,
    default=("png", "svg"),
    help="Can be repeated.  [default: png and svg]",
)
def command(build: Path, out: Path, formats: tuple[str, ...]) -> None:
    from nmc.build.result import save_pictures
    from nmc.report.plots import Plots

    click.echo("\n".join(map(str, save_pictures(Plots.load(build), out, formats))))
