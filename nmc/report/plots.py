"""Vega-Lite plots that share their data: stored with a build, shown in its report, and drawn for papers."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from nmc.errors import InputError
from nmc.ir.store import check_version, reading
from nmc.report import drawing

VERSION = 1
Spec = dict[str, Any]
STYLE: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 13, "subtitleColor": "#5b6470"},
    "axis": {"gridColor": "#eceef1", "domainColor": "#c4c9d0", "tickColor": "#c4c9d0", "titleFontWeight": "normal"},
    "legend": {"titleFontWeight": "normal"},
    "mark": {"color": "#3b6ea8"},
}


@dataclass(frozen=True)
class Plots(Mapping[str, Spec]):
    FILE: ClassVar[str] = "plots.json"

    specs: dict[str, Spec]
    """Each names its data as {"data": {"name": ...}}."""
    datasets: dict[str, list[dict[str, Any]]]

    def __getitem__(self, name: str) -> Spec:
        """A whole specification, which Altair or the Vega editor can restyle."""
        data = self.specs[name]["data"]["name"]
        return self.specs[name] | {"datasets": {data: self.datasets[data]}, "config": STYLE}

    def __iter__(self) -> Iterator[str]:
        return iter(self.specs)

    def __len__(self) -> int:
        return len(self.specs)

    def only(self, names: Collection[str]) -> Plots:
        specs = {name: spec for name, spec in self.specs.items() if name in names}
        return Plots(specs, {spec["data"]["name"]: self.datasets[spec["data"]["name"]] for spec in specs.values()})

    def save(self, folder: Path) -> None:
        content = {"version": VERSION, "specs": self.specs, "datasets": self.datasets}
        (folder / self.FILE).write_text(json.dumps(content, separators=(",", ":")), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Plots:
        with reading(folder / cls.FILE):
            content = json.loads((folder / cls.FILE).read_bytes())
            check_version(content["version"], VERSION)
            if unsafe := [name for name in content["specs"] if not name.isidentifier()]:
                raise InputError(f"{unsafe[0]!r} is not the name of a plot")
            return cls(content["specs"], content["datasets"])

    def pictures(self, formats: Sequence[str]) -> dict[str, bytes]:
        """Every plot in each format, by file name."""
        orders = {f"{name}.{kind}": (spec, kind) for name, spec in self.items() for kind in formats}
        return dict(zip(orders, drawing.pictures(list(orders.values())), strict=True))

    def picture(self, name: str, kind: str) -> bytes:
        return drawing.pictures([(self[name], kind)])[0]
