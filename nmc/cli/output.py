"""Lines that several commands print."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import click


def say_notes(notes: Iterable[str]) -> None:
    from nmc.report.wording import printable

    for note in notes:
        click.echo(f"note: {printable(note)}")


def say_files(paths: Iterable[Path]) -> None:
    click.echo(f"files: {', '.join(map(str, paths))}")
