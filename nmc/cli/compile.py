"""`nmc compile`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import fidelity_option, given, labels_option, mapping_options
from nmc.cli.reading import reading_options


@click.command()
@mapping_options
@labels_option
@fidelity_option
@reading_options
def command(network: Path, target: str, settings: dict[str, Any], **options: Any) -> None:
    from nmc import api
    from nmc.cli.ahead import compiling_ahead
    from nmc.cli.progress import progress
    from nmc.targets import registry

    chip = registry.target(target, settings)
    with progress(), compiling_ahead("compile", chip.kind):
        build = api.compile(network, chip, **given(options))
    click.echo(build)
