"""sweep.html"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nmc.explore import metrics
from nmc.report import html
from nmc.report.gate import higher_is_better
from nmc.report.plots import Plots, Spec

if TYPE_CHECKING:
    from nmc.explore.result import Sweep, SweptNetwork

MOST_ROWS = 200
"""Of a table. Every point that fits can still be picked in the plot, and sweep.csv has them all."""
_ALSO_SHOWN = ("energy_per_sample_pj", "time_per_sample_ns", "cores", "area_mm2", "accuracy", "fidelity")


@dataclass(frozen=True)
class Section:
    """One network, with the numbers of its points."""

    network: SweptNetwork
    plot: str | None
    front: list[int]
    others: list[int]
    failed: list[int]
    reservations: list[str]


def page(sweep: Sweep, plots: Plots) -> str:
    measured = {name for outcome in sweep.outcomes for name in outcome.metrics}
    figures = [name for name in dict.fromkeys((*sweep.objectives, *_ALSO_SHOWN)) if name in measured]
    settings = [name for name in sweep.points[0] if name != "network"]
    points = [
        {
            "settings": [metrics.setting_shown(point[name]) for name in settings],
            "figures": [metrics.shown(name, outcome.metrics.get(name)) for name in figures if outcome.metrics],
            "status": outcome.status,
            "reason": outcome.reason,
            "reservations": outcome.reservations,
            "command": command,
        }
        for point, outcome, command in zip(sweep.points, sweep.outcomes, sweep.commands, strict=True)
    ]
    return html.render(
        "sweep.html.jinja",
        Plots({name: _with_chosen_point(spec) for name, spec in plots.specs.items()}, plots.datasets),
        sections=[_section(sweep, network, name, plots) for network, name in zip(sweep.networks, plots, strict=True)],
        found={"settings": settings, "figures": [metrics.words(name) for name in figures], "points": points},
        aims=[(metrics.words(name), "more" if higher_is_better(name) else "less") for name in sweep.objectives],
        shared={name: metrics.setting_shown(value) for name, value in sweep.shared.items()},
        most_rows=MOST_ROWS,
    )


def _with_chosen_point(spec: Spec) -> Spec:
    """The page sets the signal `chosen`. Its heading takes the place of the title."""
    halo = {"type": "circle", "size": 600, "color": "#f2c14e", "opacity": 0.6}
    layers = [{"transform": [{"filter": "datum.point === chosen"}], "mark": halo}, *spec["layer"]]
    untitled = {key: value for key, value in spec.items() if key != "title"}
    return untitled | {"params": [{"name": "chosen", "value": -1}], "layer": layers}


def _section(sweep: Sweep, network: SweptNetwork, plot: str, plots: Plots) -> Section:
    fitting = {number for number in network.numbers if sweep.outcomes[number].status == "ok"}
    front = sweep.front_of(network)
    failed = [number for number in network.numbers if number not in fitting]
    others = sorted(fitting - set(front))
    return Section(network, plot if plots.datasets[plot] else None, front, others, failed, sweep.reservations(network))
