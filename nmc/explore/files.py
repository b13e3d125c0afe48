"""Write the tables and pages of a sweep or a comparison, to files and to the terminal."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmc.build.folder import staged
from nmc.report.wording import printable

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_SIGNS = tuple("=+-@\t\r")
"""A spreadsheet takes text that starts with one of these for a formula."""


def as_csv(table: pd.DataFrame) -> str:
    # Only with this line ending does the writer quote a carriage return, which would otherwise start a new row.
    return str(table.map(_as_text).to_csv(index=False, lineterminator="\r\n"))


def as_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def write(folder: Path, files: dict[str, str | bytes], holds: str) -> None:
    with staged(folder, holds=holds) as staging:
        for name, content in files.items():
            encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
            (staging / name).write_bytes(encoded)


def _as_text(cell: Any) -> Any:
    text = json.dumps(cell) if isinstance(cell, list | dict) else cell
    return f"'{text}" if isinstance(text, str) and text.startswith(_FORMULA_SIGNS) else text
