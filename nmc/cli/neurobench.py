"""`nmc neurobench`"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from nmc.cli.options import PATH, given, input_options, labels_option
from nmc.cli.reading import reading_options


@click.command()
@click.argument("network", type=PATH)
@input_options
@labels_option
@reading_options
def command(network: Path, **options: Any) -> None:
    from nmc.build.benchmark import neurobench
    from nmc.cli.progress import progress

    with progress():
        metrics = neurobench(network, **given(options))
    click.echo(json.dumps(metrics, indent=1))
