"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from nmc.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """What the user set, so that defaults stand in the API alone."""
    chosen = {name: value for name, value in options.items() if value is not False and value not in (None, (), {})}
    return {**chosen.pop("reading", {}), **chosen}


def limits(texts: tuple[str, ...], stricter: Callable[[float, float], float]) -> dict[str, float]:
    """Each text is METRIC=VALUE. Of two limits on one metric, the stricter holds."""
    found: dict[str, float] = {}
    for text in texts:
        metric, _, value = (part.strip() for part in text.partition("="))
        limit = number(value, f"{text!r} is not METRIC=VALUE, such as cores=16 or step_time_ns=5e3")
        found[metric] = stricter(limit, found.get(metric, limit))
    return found


def number(text: str, fault: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(fault) from None


def _regions(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    regions = {}
    for text in texts:
        name, _, corners = text.rpartition("=")
        numbers = [corner.strip() for corner in corners.split(",")]
        if not name or len(numbers) != 4 or not all(map(str.isdecimal, numbers)):
            raise click.BadParameter(f"{text!r} is not POPULATION=X0,Y0,X1,Y1")
        regions[name] = tuple(map(int, numbers))
    return regions


def _bounds(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    return limits(texts, min)


def _settings(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    from nmc.targets.registry import parse_setting

    return dict(map(parse_setting, texts))


settings_option = click.option(
    "--set", "settings", multiple=True, callback=_settings, metavar="KEY=VALUE", help="Change a setting of the target."
)

target_options = together(
    click.option(
        "--target",
        default="mesh",
        show_default=True,
        help="A chip that `nmc targets` lists, such as loihi or spinnaker, or a TOML file.",
    ),
    settings_option,
)

trace_option = click.option("--trace", type=PATH, metavar="FILE.json", help="Write a packet trace that Perfetto opens.")

labels_option = click.option("--labels", type=PATH, help="The right class of each sample, to measure accuracy.")

fidelity_option = click.option(
    "--min-fidelity", type=float, help="Fail if lowering keeps less of the behaviour.  [default: 0.9]"
)

input_options = together(
    click.option("--inputs", type=PATH, help="Input spikes, such as an .npy of (samples, steps, ...)."),
    click.option("--seed", type=int, help="Seeds every random choice.  [default: 0]"),
)

workload_options = together(
    input_options,
    click.option("--activity", type=PATH, help="Spike counts for each neuron, in place of simulated ones."),
    click.option("--approximate", is_flag=True, help="Allow changes of neuron model or structure that are not exact."),
    click.option(
        "--host",
        type=click.Choice(["auto", "input-counts", "readout-counts", "counts", "none"]),
        help="Run analog ends on the host, turn one or both into spike counts, or refuse them.  [default: auto]",
    ),
)

search_options = together(
    click.option("--partitioner", help="multilevel (the default), kl, metis, pso, sequential or exact."),
    click.option("--placer", help="hilbert, anneal, pso, hill-climb or exact, in place of the default."),
    click.option("--passes", metavar="EDITS", help="Edit the pipeline, as in 'place+=NAME{option=value}'."),
    click.option(
        "--objective",
        type=click.Choice(["balanced", "energy", "noc-energy", "latency", "cores"]),
        help="What to minimise.  [default: balanced, which is total energy × time]",
    ),
    click.option("--max", multiple=True, callback=_bounds, metavar="METRIC=VALUE", help="Keep a metric within this."),
    click.option(
        "--effort",
        type=click.Choice(["fast", "normal", "best"]),
        help="How long to search for a mapping and for the rounding of weights.  [default: normal]",
    ),
    click.option(
        "--pin", "pins", multiple=True, callback=_regions, metavar="NAME=X0,Y0,X1,Y1", help="Keep a population there."
    ),
)

mapping_options = together(
    click.argument("network", type=PATH),
    click.option("-o", "--out", type=PATH, required=True, metavar="DIR", help="The folder for the build."),
    target_options,
    workload_options,
    search_options,
    click.option("--front", is_flag=True, help="Also write front.csv: other trades of energy, time and cores."),
    click.option("--dump-after", multiple=True, metavar="PASS", help="Print the program after a pass, a stage or all."),
)
