"""`nmc sweep`"""

from __future__ import annotations

import warnings
from pathlib import Path

import click

from nmc.cli.options import PATH
from nmc.cli.output import say_files, say_notes


@click.command()
@click.argument("spec", metavar="SPEC.toml", type=PATH)
@click.option("-o", "--out", type=PATH, required=True, metavar="DIR", help="Finished points are kept here.")
@click.option("--jobs", type=click.IntRange(1), help="Local processes.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--network", type=PATH, multiple=True, help="In place of the file's network. Repeat it for several.")
@click.option("--inputs", type=PATH, multiple=True, help="In place of the file's: one for all networks, or one each.")
@click.option("--activity", type=PATH, multiple=True, help="In place of the file's spike counts, as for --inputs.")
@click.option("--labels", type=PATH, multiple=True, help="In place of the file's labels, as for --inputs.")
def command(spec: Path, out: Path, jobs: int | None, scheduler: str | None, **files: tuple[Path, ...]) -> None:
    """Map networks at every point of a design space, and find the best trades of energy and time.

    SPEC.toml names a network and the values to vary, as in:

    \b
        network = "digits.nir"
        inputs = "digits_inputs.npy"
        [grid]
        core.neurons = [16, 32, 64]

    DIR gets sweep.html, and the tables as CSV. Running the command again computes only the points that are missing.
    """
    from nmc.cli.progress import progress
    from nmc.explore.result import file_names
    from nmc.explore.spec import read_spec
    from nmc.explore.sweep import sweep

    arguments = read_spec(spec, {name: list(paths) for name, paths in files.items()})
    if jobs:
        arguments["jobs"] = jobs
    with progress(), warnings.catch_warnings(record=True) as notes:
        found = sweep(**arguments, out=out, scheduler=scheduler)
    click.echo(found)
    say_notes(str(note.message) for note in notes)
    say_files(out / name for name in file_names(len(found.networks)) if (out / name).exists())
