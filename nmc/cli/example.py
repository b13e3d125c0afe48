"""`nmc example`"""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from nmc.cli.options import PATH
from nmc.examples import EXAMPLES, example


@click.command()
@click.argument("folder", type=PATH, default=".")
@click.option(
    "--name",
    type=click.Choice(list(EXAMPLES)),
    default="digits",
    show_default=True,
    help="digits has two small dense layers; digits_cnn is convolutional, and spreads over dozens of cores.",
)
def command(folder: Path, name: str) -> None:
    network, inputs, labels = (str(path) for path in example(name).copy_to(folder))
    words = ["nmc", "compile", network, "--inputs", inputs, "--labels", labels, "--target", "loihi", "-o", "build"]
    click.echo(f"Copied a trained digit classifier, its test inputs and their labels. Next:\n  {shlex.join(words)}")
