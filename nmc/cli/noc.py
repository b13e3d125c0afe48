"""`nmc noc`"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nmc.cli.options import PATH, given, target_options, trace_option
from nmc.errors import CheckError

_SYNTHETIC_ONLY = ("target", "traffic", "rate", "cycles", "hotspot_share", "seed")


@click.command()
@click.argument("build", metavar="[DIR]", type=PATH, required=False)
@target_options
@click.option(
    "--traffic", type=click.Choice(["uniform", "transpose", "hotspot"]), help="Where packets go.  [default: uniform]"
)
@click.option("--rate", type=float, help="Packets that each core offers in a cycle.  [default: 0.1]")
@click.option("--cycles", type=int, help="How long packets are offered; the first tenth warms up.  [default: 20000]")
@click.option("--hotspot-share", type=float, help="The share of packets that go to the hotspot.  [default: 0.1]")
@click.option("--seed", type=int, help="Seeds the traffic.  [default: 0]")
@click.option("--inputs", type=PATH, help="With DIR: input spikes, in place of those that it was compiled with.")
@trace_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    build: Path | None,
    target: str,
    settings: dict[str, Any],
    inputs: Path | None,
    trace: Path | None,
    as_json: bool,
    **traffic: Any,
) -> None:
    """Simulate the routers cycle by cycle under synthetic traffic; a mesh without a set size is 8 × 8.

    With DIR, replay that build's spikes instead. --set then tries other noc.* and cost.* settings on it.
    """
    from nmc import api
    from nmc.cli.progress import progress
    from nmc.targets import registry

    _check_usage(build, inputs)
    with progress():
        if build is None:
            metrics, faults = api.noc(registry.target(target, settings), trace=trace, **given(traffic)), []
        else:
            mesh = api.replay(build, inputs, settings=settings, trace=trace)
            metrics, faults = mesh.metrics, list(mesh.faults)
    if as_json:
        click.echo(json.dumps({**metrics, "faults": faults} if build else metrics, indent=1))
    elif not metrics and not faults:
        click.echo("the build replays without a fault; its chip has no routers to measure")
    else:
        for name, value in metrics.items():
            click.echo(f"{name:<30}{value:>16,.0f}" if value >= 1e4 else f"{name:<30}{value:>16,.5g}")
    if faults:
        raise CheckError("the mesh does not deliver every spike in time:" + "".join(f"\n  - {f}" for f in faults))


def _check_usage(build: Path | None, inputs: Path | None) -> None:
    if inputs and not build:
        raise click.UsageError("--inputs needs the DIR of a build")
    for name in _SYNTHETIC_ONLY if build else ():
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} is for synthetic traffic, and does not go with DIR")
