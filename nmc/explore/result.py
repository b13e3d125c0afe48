"""What a sweep found: its table, its Pareto fronts, and their files."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmc.errors import InputError, NmcError
from nmc.explore import files, metrics, sweep_page
from nmc.explore.front import front_plot, on_front
from nmc.explore.space import Point
from nmc.explore.trial import Outcome
from nmc.ir.arrays import Array
from nmc.report.plots import Plots
from nmc.report.wording import counted, printable

if TYPE_CHECKING:
    import pandas as pd

_TEXTS = ("sweep.html", "sweep.csv", "pareto.csv")
HOLDS = "a sweep"
_PICTURES = ("svg", "png")
_MOST_PRINTED = 30


@dataclass(frozen=True)
class SweptNetwork:
    name: str
    numbers: range
    """Those of its points."""
    activity: str
    """Where its spike counts come from."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `nmc.sweep`. A point's number is its row in `table`, and its place in the tuples here."""

    points: tuple[Point, ...]
    outcomes: tuple[Outcome, ...]
    objectives: tuple[str, ...]
    commands: tuple[str, ...]
    """For each point, the shell command that builds it alone; or the Python call, if objects were swept."""
    networks: tuple[SweptNetwork, ...]
    shared: Point
    """The target, the stage, and the settings and options that all points have."""
    resumed: int = 0
    """The points that an earlier run had finished."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point: its settings, `status`, `pareto`, every metric, and the `reason` if it failed."""
        import pandas as pd

        rows = [
            point | {"status": outcome.status, "pareto": best} | outcome.metrics
            for point, outcome, best in zip(self.points, self.outcomes, self.on_front.tolist(), strict=True)
        ]
        return pd.DataFrame(rows).assign(reason=[outcome.reason for outcome in self.outcomes])

    @property
    def pareto(self) -> pd.DataFrame:
        """The points that no other of the same network beats on every objective."""
        self._require_objectives()
        return self.table.loc[[number for network in self.networks for number in self.front_of(network)]]

    @cached_property
    def on_front(self) -> Array:
        """For each point, whether it is on its network's front."""
        outcomes = ([self.outcomes[number] for number in network.numbers] for network in self.networks)
        return np.concatenate([on_front(each, self.objectives) for each in outcomes])

    def front_of(self, network: SweptNetwork) -> list[int]:
        """The numbers of the points on its front, in the order of the objectives."""
        front = (number for number in network.numbers if self.on_front[number])
        return sorted(front, key=lambda number: [self.outcomes[number].metrics[name] for name in self.objectives])

    def reservations(self, network: SweptNetwork | None = None) -> list[str]:
        """What to know before trusting the front of this network, or those of all."""
        outcomes = [self.outcomes[number] for number in network.numbers] if network else self.outcomes
        built = [outcome for outcome in outcomes if outcome.status == "ok"]
        of_all = metrics.common([outcome.reservations for outcome in built])
        lines = [f"all points: {line}" for line in of_all]
        if with_more := sum(bool(set(outcome.reservations) - set(of_all)) for outcome in built):
            lines.append(
                f"{counted(with_more, 'point')}: further reservations, shown when you pick a point in sweep.html"
            )
        for name in self.objectives:
            if lacking := sum(name not in outcome.metrics for outcome in built):
                lines.append(f"{counted(lacking, 'point')}: left off the front, since {name} is not counted there")
        return lines

    def _require_objectives(self) -> None:
        """`table` does not ask this, so that a misspelt objective loses no result."""
        known = sorted({metric for outcome in self.outcomes for metric in outcome.metrics})
        if known and (unknown := [name for name in self.objectives if name not in known]):
            raise InputError(f"no point has the metric {unknown[0]!r}; they have {', '.join(known)}")

    def plot(self) -> Plots:
        """The first two objectives with the front picked out: `pareto`, or for several networks `pareto_1` and on."""
        self._require_objectives()
        specs: dict[str, Any] = {}
        datasets = {}
        for name, network in zip(_plot_names(len(self.networks)), self.networks, strict=True):
            points = {number: (self.points[number], self.outcomes[number]) for number in network.numbers}
            spec, datasets[name] = front_plot(points, self.on_front, self.objectives)
            title = {"text": f"Pareto front of {printable(network.name)}", "limit": {"expr": "width"}}
            specs[name] = spec | {"title": title, "data": {"name": name}}
        return Plots(specs, datasets)

    def save(self, folder: str | Path) -> None:
        """The tables and the page are written first, and stay if the pictures cannot be drawn."""
        plots = self.plot()
        written: dict[str, str | bytes] = {
            "sweep.csv": self._as_csv(self.table),
            "pareto.csv": self._as_csv(self.pareto),
            "sweep.html": sweep_page.page(self, plots),
        }
        files.write(Path(folder), written, HOLDS)
        try:
            written |= plots.pictures(_PICTURES)
        except NmcError as error:
            warnings.warn(str(error), stacklevel=2)
        else:
            files.write(Path(folder), written, HOLDS)

    def _as_csv(self, rows: pd.DataFrame) -> str:
        """A file has no index, so each row gets its number, and with it its command."""
        return files.as_csv(rows.assign(point=rows.index, command=[self.commands[number] for number in rows.index]))

    def __repr__(self) -> str:
        fitting = sum(outcome.status == "ok" for outcome in self.outcomes)
        kept = f", {self.resumed:,} kept from before" if self.resumed else ""
        head = f"{counted(len(self.points), 'point')}, {fitting:,} of them ok{kept}"
        if not fitting:
            return f"{head}; the first: {printable(self.outcomes[0].reason)}"
        front = self.pareto.index
        rows = [["point", *self.points[0], *map(metrics.words, self.objectives)]]
        for number in front[:_MOST_PRINTED]:
            figures = (metrics.shown(name, self.outcomes[number].metrics[name]) for name in self.objectives)
            rows.append([str(number), *map(metrics.setting_shown, self.points[number].values()), *figures])
        more = [f"and {len(front) - _MOST_PRINTED:,} more"] if len(front) > _MOST_PRINTED else []
        whose = " of each network" * (len(self.networks) > 1)
        notes = map(printable, self.reservations())
        return "\n".join([f"{head}. The Pareto front{whose}:", *files.as_columns(rows), *more, *notes])

    def _repr_html_(self) -> str:
        pictures = b"".join(self.plot().pictures(["svg"]).values())
        return pictures.decode() + str(self.table.to_html(max_rows=_MOST_PRINTED))


def file_names(networks: int) -> list[str]:
    """Those of a sweep of so many networks."""
    return [*_TEXTS, *(f"{name}.{kind}" for name in _plot_names(networks) for kind in _PICTURES)]


def _plot_names(networks: int) -> list[str]:
    return ["pareto"] if networks == 1 else [f"pareto_{place}" for place in range(1, networks + 1)]
