"""`nmc score`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import PATH, given, target_options, workload_options
from nmc.cli.reading import reading_options


@click.command()
@click.argument("network", type=PATH)
@click.argument("mapping", type=PATH)
@click.option("-o", "--out", type=PATH, metavar="DIR", help="A folder for the report, which `nmc check` can compare.")
@target_options
@workload_options
@reading_options
def command(network: Path, mapping: Path, target: str, **options: Any) -> None:
    """Check and measure a mapping made elsewhere.

    MAPPING is a build's folder, an .npz, or a table with a header. It has x and y for each neuron, and optionally core.
    Rows are in the network's order unless there is a column neuron (a number, within population if that is given)
    or name.
    """
    from nmc import api
    from nmc.cli.progress import progress

    with progress():
        build = api.score(network, mapping, target, **given(options))
    click.echo(build)
