"""`nmc export`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import PATH
from nmc.cli.output import say_files, say_notes
from nmc.cli.reading import reading_options


@click.command()
@click.argument("source", metavar="NETWORK_OR_DIR", type=PATH)
@click.option(
    "--format",
    type=click.Choice(["nir", "sanafe", "spynnaker", "lava", "netx", "spinnaker2", "sdf3"]),
    help="nir takes a network, sanafe a build for loihi, lava and netx one for loihi or loihi2, spynnaker one for "
    "spinnaker, and spinnaker2 one for that chip. sdf3 takes one with shared cores.  [default: the one that fits]",
)
@click.option("-o", "--out", type=PATH, help="The NIR, netx or sdf3 file, or else a folder.  [default: within DIR]")
@click.option("--sample", type=int, default=0, show_default=True, help="sanafe: the sample of the inputs to include.")
@reading_options
def command(source: Path, format: str | None, out: Path | None, sample: int, reading: dict[str, Any]) -> None:
    from nmc import api

    export = api.export(source, format, out=out, sample=sample, **reading)
    say_notes(export.notes)
    say_files(path for path in (export.network, export.architecture) if path)
