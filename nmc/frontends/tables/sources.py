"""Open a table of any form: text, a spreadsheet, Parquet or a data frame."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import PARQUET_MAGIC, check_archive, check_bytes, magic, parsing
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.dialect import Row
from nmc.frontends.tables.layout import TableLayout
from nmc.frontends.tables.roles import Roles
from nmc.frontends.tables.text import HEAD_CHARACTERS, HEAD_LINES, Block, TextTable

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NETWORKX_EDGE = re.compile(r"(?m)^([^\s,]+)[ \t,]([^\s,]+)[ \t,]\{(.*)\}$")
_NETWORKX_NUMBER = re.compile(r"'(\w+)': (?:np\.\w+\()?([-+.\d][^,)}]*|nan|inf)")


class FrameTable:
    """A pandas data frame. An index of labels counts as its first columns."""

    separator, has_header = ",", True

    def __init__(self, frame: Any) -> None:
        import pandas as pd

        is_matrix = not isinstance(frame.columns, pd.RangeIndex) and set(frame.columns) == set(frame.index[:100_000])
        is_named = is_matrix or any(isinstance(heading, str) for heading in frame.columns)
        headings = [str(heading).strip() for heading in (frame.columns if is_named else range(frame.shape[1]))]
        self.series = [frame.iloc[:, column] for column in range(frame.shape[1])]
        for level, name in reversed(list(enumerate(frame.index.names))):
            labels = frame.index.get_level_values(level)
            if name not in headings and (name is not None or is_matrix or labels.dtype.kind not in "iu"):
                headings.insert(0, "" if name is None else str(name))
                self.series.insert(0, labels.to_series())
        head = zip(*(_as_text(series.iloc[:HEAD_LINES]).to_pylist() for series in self.series), strict=True)
        self.rows = [
            Row(0, headings),
            *(Row(number, list(cells)) for number, cells in enumerate(head, 1) if any(cells)),
        ]

    def blocks(self, layout: TableLayout, needed: Collection[str]) -> Iterator[Block]:
        """One block, in which columns of numbers stay numbers."""
        import pyarrow as pa

        is_filled = np.array([series.notna().to_numpy() for series in self.series])
        kept = np.flatnonzero(is_filled.any(axis=0))
        for role in needed:
            if len(lacking := kept[~is_filled[layout.position[role], kept]]):
                raise InputError(f"row {lacking[0] + 1} has no {role}; complete or remove it")
        columns = [None] * len(self.series)
        for column in layout.position.values():
            series = self.series[column].iloc[kept]
            is_plain = series.dtype.kind in "iuf" and is_filled[column, kept].all()
            columns[column] = pa.array(series.to_numpy()) if is_plain else _as_text(series)
        yield Block(columns, lambda index: f"row {kept[index] + 1}")


def _as_text(series: Any) -> Any:
    import pyarrow as pa

    return pa.chunked_array(pa.array(series.astype("string").fillna(""))).cast(pa.string()).combine_chunks()


Source = TextTable | FrameTable


@contextmanager
def open_table(source: Any, roles: Roles, given: str | None, options: ReadOptions) -> Iterator[Source]:
    """`source` is a path or a data frame."""
    if not isinstance(source, Path):
        yield FrameTable(source)
        return
    first_bytes = magic(source)
    check_bytes("the table", source.stat().st_size)
    if first_bytes == PARQUET_MAGIC or source.suffix.lower() == ".parquet":
        yield FrameTable(_read_parquet(source))
    elif source.suffix.lower() in SPREADSHEETS:
        yield TextTable(_sheet_as_text(source, options.sheet), roles, given, replace(options, separator=","))
    else:
        is_utf16 = first_bytes[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with _open_text(source, options.encoding or ("utf-16" if is_utf16 else "utf-8-sig")) as file:
            is_networkx = _NETWORKX_EDGE.match(file.readline(HEAD_CHARACTERS))
            file.seek(0)
            if is_networkx:
                yield TextTable(_networkx_as_text(file.read()), roles, given, ReadOptions(separator="\t", header=True))
            else:
                yield TextTable(file, roles, given, options)


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[Any]:
    with parsing("table under --encoding", LookupError):
        file = path.open(encoding=encoding)
    try:
        with file:
            yield file
    except UnicodeError:
        name = encoding.removesuffix("-sig").upper()
        raise InputError(
            f"this is not {name} text; if it is a table, name its encoding, as in --encoding cp1252"
        ) from None


def _read_parquet(path: Path) -> Any:
    import pyarrow as pa
    import pyarrow.parquet

    with parsing("Parquet file", pa.ArrowException, OSError, ValueError), pyarrow.parquet.ParquetFile(path) as file:
        check_bytes("the table", file.metadata.num_rows * file.metadata.num_columns * 8)
        return file.read().to_pandas()


def _networkx_as_text(text: str) -> io.StringIO:
    """The rows of networkx's write_edgelist, which ends each line with a dictionary, under a header."""
    names = list(dict.fromkeys(name for name, _ in _NETWORKX_NUMBER.findall(text)))

    def row(edge: re.Match[str]) -> str:
        found = dict(_NETWORKX_NUMBER.findall(edge[3]))
        return "\t".join([edge[1], edge[2], *(found.get(name, "") for name in names)])

    return io.StringIO("\t".join(["pre", "post", *names]) + "\n" + _NETWORKX_EDGE.sub(row, text))


def _sheet_as_text(path: Path, sheet: str | None) -> io.StringIO:
    from python_calamine import CalamineError, CalamineWorkbook

    check_archive(path)
    with parsing("spreadsheet", CalamineError, OSError), CalamineWorkbook.from_path(path) as book:
        widths = {name: book.get_sheet_by_name(name, load_merged_cells=False).width for name in book.sheet_names}
        filled = [name for name in widths if widths[name] > 1] or [name for name in widths if widths[name]]
        if not widths.get(sheet or "") and (sheet is not None or len(filled) != 1):
            listed = ", ".join(map(repr, filled)) or "none"
            raise InputError(f"choose a sheet with --sheet; those that hold a table are: {listed}")
        rows = book.get_sheet_by_name(sheet or filled[0], load_merged_cells=False).to_python(skip_empty_area=False)
    text = io.StringIO()
    cells = (
        [f"{cell:.16g}" if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    text.seek(0)
    return text
