"""What a comparison found, as a table and as files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

from nmc.explore import files, metrics
from nmc.explore.comparison import page
from nmc.explore.comparison.caveats import Caveat, caveats
from nmc.explore.comparison.entry import ENERGY, FIGURES, TIME, Entry, Refusal
from nmc.report import html, summary
from nmc.report.wording import printable, term

if TYPE_CHECKING:
    import pandas as pd

    from nmc.api import Pathlike

FILES = ("compare.html", "compare.csv")
HOLDS = "a comparison"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `nmc.compare`."""

    sides: tuple[Entry | Refusal, ...]
    """In the order given. An `Entry` has the `report` of its build, and a `Refusal` its `reason`."""
    network: str | None = None
    """Its name, if one network was built for several targets."""

    @property
    def entries(self) -> list[Entry]:
        """The sides that have a build."""
        return [side for side in self.sides if isinstance(side, Entry)]

    @cached_property
    def caveats(self) -> dict[str, Caveat]:
        """Where the figures cannot be compared, each under the letter that marks them."""
        return dict(zip(ascii_lowercase, caveats(self.entries), strict=False))

    @property
    def reservations(self) -> list[str]:
        """What weakens the figures of all builds alike, such as seeded inputs."""
        return metrics.common([entry.reservations for entry in self.entries])

    @property
    def figures(self) -> list[str]:
        """The metrics that are set side by side."""
        return [name for name in FIGURES if name in (ENERGY, TIME) or any(name in e.figures for e in self.entries)]

    def marks(self, entry: Entry, figure: str) -> list[str]:
        """The letters of the caveats on one figure."""
        return [letter for letter, caveat in self.caveats.items() if caveat.marks(entry.name, figure)]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each side: its figures for one sample, what qualifies them, and then every other metric."""
        import pandas as pd

        rows = [self._row(side) for side in self.sides]
        first = ["name", "target", "status", *self.figures, "not_counted", "caveats", "reason"]
        columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
        return pd.DataFrame(rows, columns=columns)

    def _row(self, side: Entry | Refusal) -> dict[str, Any]:
        head = {"name": side.name, "target": side.kind}
        if isinstance(side, Refusal):
            return head | {"status": side.status, "not_counted": "", "caveats": "", "reason": side.reason}
        report = side.report
        concerning = (caveat for caveat in self.caveats.values() if side.name in caveat.details)
        words = {
            "status": "ok",
            "not_counted": ", ".join(map(term, side.not_counted)),
            "caveats": "; ".join(f"{caveat.topic}: {caveat.details[side.name]}" for caveat in concerning),
            "reason": "",
            "verified": report.verification is not None and not report.verification.wiring_only,
            "objective": report.options["objective"],
            "time_basis": summary.basis(report) if TIME in side.figures else "",
            "samples": side.samples,
        }
        counted = {name: value for name, value in report.metrics.items() if name not in side.not_counted}
        return head | words | counted | side.figures

    def save(self, folder: Pathlike) -> None:
        """Write compare.html and compare.csv."""
        files.write(Path(folder), {"compare.html": page.page(self), "compare.csv": files.as_csv(self.table)}, HOLDS)

    def __repr__(self) -> str:
        rows = [["", *map(metrics.words, self.figures)]]
        rows += [[entry.name, *(self._cell(entry, name) for name in self.figures)] for entry in self.entries]
        lines = files.as_columns(rows) if self.entries else []
        for side in self.sides:
            if isinstance(side, Refusal):
                lines += map(printable, f"{printable(side.name)}: {side.status}: {side.reason}".split("\n"))
        for letter, caveat in self.caveats.items():
            details = "; ".join(f"{name}: {detail}" for name, detail in caveat.details.items())
            lines.append(printable(f"[{letter}] {caveat.topic}. {details}"))
        lines += (f"all builds: {printable(line)}" for line in self.reservations)
        return "\n".join(lines)

    def _cell(self, entry: Entry, figure: str) -> str:
        marks = self.marks(entry, figure) if figure in entry.figures else []
        return page.figure_of(entry, figure) + (f" [{','.join(marks)}]" if marks else "")

    def _repr_html_(self) -> str:
        return html.frame(page.page(self))
