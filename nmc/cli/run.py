"""`nmc run`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from nmc.cli.options import PATH, given, input_options, labels_option
from nmc.cli.output import say_notes
from nmc.cli.reading import reading_options


@click.command()
@click.argument("source", metavar="NETWORK_OR_DIR", type=PATH)
@click.option(
    "-o", "--out", type=PATH, required=True, metavar="OUT.npz", help="Gets `output`: (samples, steps, outputs)."
)
@input_options
@labels_option
@click.option("--record", multiple=True, metavar="POPULATION", help="Also save this population, as `spikes/NAME`.")
@click.option("--draw", type=int, help="For a build with imperfect devices: which draw of them.  [default: 0]")
@click.option(
    "--min-fidelity",
    type=float,
    help="Fail if a build strays further from its original network; 0 skips that comparison.  [default: the build's]",
)
@reading_options
def command(source: Path, out: Path, **options: Any) -> None:
    from nmc import api
    from nmc.cli.progress import progress
    from nmc.report.summary import accuracy, agreement

    with progress():
        run = api.run(source, out=out, **given(options))
    say_notes(run.network.notes)
    if run.fidelity:
        click.echo(agreement(run.fidelity.value, run.fidelity.class_agreement, run.samples))
    if run.accuracy is not None:
        click.echo(accuracy(run.accuracy, run.reference_accuracy, run.samples))
    click.echo(f"ran {run.samples:,} × {run.steps:,} steps; the output is in {out}")
