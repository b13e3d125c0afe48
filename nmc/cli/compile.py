"""`nmc compile`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import chosen_target, fidelity_option, given, labels_option, mapping_options
from nmc.cli.reading import reading_options


@click.command()
@mapping_options
@labels_option
@fidelity_option
@reading_options
def command(network: Path, target: str, settings: tuple[str, ...], **options: Any) -> None:
    from nmc import api
    from nmc.cli.progress import progress

    with progress():
        build = api.compile(network, chosen_target(target, settings), **given(options))
    click.echo(build)
