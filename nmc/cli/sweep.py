"""`nmc sweep`"""

from __future__ import annotations

import warnings
from pathlib import Path

import click

from nmc.cli.options import PATH


@click.command()
@click.argument("spec", metavar="SPEC.toml", type=PATH)
@click.option("-o", "--out", type=PATH, required=True, metavar="DIR", help="Finished points are kept here.")
@click.option("--jobs", type=click.IntRange(1), help="Local processes.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--network", type=PATH, multiple=True, help="In place of the file's network. Repeat it for several.")
@click.option("--inputs", type=PATH, multiple=True, help="In place of the file's: one for all networks, or one each.")
@click.option("--activity", type=PATH, multiple=True, help="Likewise.")
@click.option("--labels", type=PATH, multiple=True, help="Likewise.")
def command(spec: Path, out: Path, jobs: int | None, scheduler: str | None, **files: tuple[Path, ...]) -> None:
    from nmc.cli.progress import progress
    from nmc.explore.spec import read_spec
    from nmc.explore.sweep import sweep

    arguments = read_spec(spec, {name: list(paths) for name, paths in files.items()})
    if jobs:
        arguments["jobs"] = jobs
    with progress(), warnings.catch_warnings(record=True) as notes:
        found = sweep(**arguments, out=out, scheduler=scheduler)
    click.echo(found)
    for note in notes:
        click.echo(f"note: {note.message}")
    pictures = [f"{name}.{kind}" for name in found.plot() for kind in ("svg", "png")]
    written = [out / name for name in ("sweep.html", "sweep.csv", "pareto.csv", *pictures)]
    click.echo(f"files: {', '.join(str(path) for path in written if path.exists())}")
