"""`nmc map`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import given, mapping_options
from nmc.cli.reading import reading_options


@click.command()
@mapping_options
@reading_options
def command(network: Path, target: str, settings: dict[str, Any], **options: Any) -> None:
    from nmc import api
    from nmc.cli.ahead import compiling_ahead
    from nmc.cli.progress import progress
    from nmc.targets import registry

    chip = registry.target(target, settings)
    with progress(), compiling_ahead("map", chip.kind):
        build = api.map(network, chip, **given(options))
    click.echo(build)
