"""What `nmc.map` and `nmc.compile` return, and its files."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nmc.build.configuration import CONFIG
from nmc.build.folder import settle, staged
from nmc.errors import InputError
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network
from nmc.ir.store import save_mapping
from nmc.report import html
from nmc.report.charts import charts
from nmc.report.page import page
from nmc.report.plots import Plots
from nmc.report.scene import Scene
from nmc.report.schema import Report
from nmc.report.summary import summary

FILES = ("mapping.npz", "report.json", "report.html", Plots.FILE)


@dataclass(frozen=True, eq=False, repr=False)
class Build:
    """A network on a chip, as `nmc.compile`, `nmc.map` and `nmc.score` return it.

    It is immutable and can be pickled. It prints as a summary, and shows its report in Jupyter.
    """

    report: Report
    """All of report.json, as a pydantic model."""
    scene: Scene
    folder: Path | None = None
    """Where its files are, if it was made with `out`."""
    modelled: dict[str, float] = field(default_factory=dict)
    """The metrics by the cost model alone, which the search goes by."""

    @property
    def network(self) -> Network:
        """The network as it lies on the chip: lowered, and with the neurons that nmc added."""
        return self.scene.network

    @property
    def mapping(self) -> Mapping:
        """Where each neuron of that network lies."""
        return self.scene.mapping

    @property
    def metrics(self) -> dict[str, float]:
        """The figures by name, such as ``total_energy_pj`` and ``cores``. Totals cover all samples."""
        return dict(self.report.metrics)

    def plots(self) -> Plots:
        """The report's plots by name, as Vega-Lite specifications that you can restyle."""
        return charts(self.report, self.scene)

    def save_plots(self, folder: str | Path, formats: Sequence[str] = ("png", "svg")) -> list[Path]:
        """Write each plot into `folder` in each of the `formats` ("png", "svg" or "pdf"), and return the paths."""
        return save_pictures(self.plots(), Path(folder), formats)

    def __repr__(self) -> str:
        return summary(self.report, self.folder)

    def _repr_html_(self) -> str:
        return html.frame(page(self.report, self.scene, self.plots()))


def folder_of(source: object) -> Path | None:
    """The folder of a build, or None for anything else. A circuit's folder may have a `config` of its own."""
    if isinstance(source, Build):
        if source.folder is None:
            raise InputError("this build has no files; compile it with out=FOLDER")
        source = source.folder
    if not isinstance(source, str | os.PathLike) or not (folder := Path(source)).is_dir():
        return None
    settle(folder)
    return folder if any((folder / name).exists() for name in ("report.json", f"{CONFIG}/layout.npz")) else None


def needed_folder(source: object) -> Path:
    if (folder := folder_of(source)) is None:
        raise InputError(f"{source} is not the folder of a build")
    return folder


def save(build: Build, folder: Path) -> None:
    plots = build.plots()
    save_mapping(folder / "mapping.npz", build.network, build.mapping)
    plots.save(folder)
    if front := build.report.front:
        with (folder / "front.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, list(front[0]))
            table.writeheader()
            table.writerows({name: f"{value:.12g}" for name, value in point.items()} for point in front)
    (folder / "report.json").write_bytes(build.report.as_json())
    (folder / "report.html").write_text(page(build.report, build.scene, plots), encoding="utf-8")


def save_pictures(plots: Plots, folder: Path, formats: Sequence[str]) -> list[Path]:
    with staged(folder, holds="a set of plots") as staging:
        pictures = plots.pictures(formats)
        for name, content in pictures.items():
            (staging / name).write_bytes(content)
    return [folder / name for name in pictures]
