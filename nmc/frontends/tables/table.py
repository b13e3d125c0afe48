"""The one reader of tables: edges, spikes, mappings, faults and labels all come through `read_table`."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.cells import any_number, decimal_mark, parse_number
from nmc.frontends.tables.interning import Interner
from nmc.frontends.tables.layout import TableLayout, find_layout
from nmc.frontends.tables.names import Names, read_names
from nmc.frontends.tables.roles import Roles, is_numbered
from nmc.frontends.tables.sources import SPREADSHEETS, Source, open_table
from nmc.frontends.tables.text import Block
from nmc.ir.arrays import Array


@dataclass(frozen=True, eq=False)
class Table:
    layout: TableLayout
    names: dict[str, Names]
    numbers: dict[str, Array]

    def heading(self, role: str) -> str:
        return self.layout.headings[self.layout.position[role]] if self.layout.header else ""

    def columns(self) -> dict[str, Array]:
        """Each role's cells."""
        return {role: names.values[names.code] for role, names in self.names.items()} | self.numbers

    def notes(self) -> list[str]:
        layout = self.layout
        notes = [f"the row {' '.join(row.cells)[:60]!r} above the table is skipped" for row in layout.titles[:5]]
        role_of = {column: role for role, column in layout.position.items()}
        if is_numbered(layout.headings):
            order = ", ".join(role_of.get(column, "unused") for column in range(layout.width))
            return [*notes, f"the table has no header of words; its columns are read as {order}"]
        unused = [repr(name) for column, name in enumerate(layout.headings) if name and column not in role_of]
        return [*notes, f"columns that are not used: {', '.join(unused)}"] if unused else notes


def read_table(source: Any, roles: Roles, given: str | None, options: ReadOptions, tie: bool | None = None) -> Table:
    """Read a path or a data frame. `given` is the user's word on the columns, and `tie` is that of `find_layout`."""
    with open_table(source, roles, given, options) as opened:
        layout = find_layout(opened.rows, roles, given, opened.has_header, tie)
        return read_cells(opened, layout, roles.names, options.decimal)


def beside_network(options: ReadOptions, source: Any) -> ReadOptions:
    """The options for a table that comes with a network. --separator and --header describe the network's own table."""
    is_spreadsheet = isinstance(source, Path) and source.suffix.lower() in SPREADSHEETS
    plain = ReadOptions(decimal=options.decimal, encoding=options.encoding, comments=options.comments)
    return replace(plain, sheet=options.sheet) if is_spreadsheet else plain


def read_cells(
    opened: Source, layout: TableLayout, named: Collection[str], decimal: str | None, optional: Collection[str] = ()
) -> Table:
    """The columns that have roles. Cells of the `optional` roles may be empty, which as a number is 0."""
    names = {role: Interner() for role in layout.position if role in named}
    numbers: dict[str, list[Array]] = {role: [] for role in layout.position if role not in named}
    reader, has_rows = _NumberReader(decimal, opened.separator), False
    for block in opened.blocks(layout, [role for role in layout.position if role not in optional]):
        has_rows = True
        reader.settle_mark([block.columns[layout.position[role]] for role in numbers])
        for role, parts in numbers.items():
            parts.append(reader.read(block, layout.position[role], role))
        for role, interner in names.items():
            interner.add(block.columns[layout.position[role]].cast("string"))
    if not has_rows:
        raise InputError("the table has a header but no rows")
    return Table(
        layout,
        {role: read_names(names.pop(role), role, role not in optional) for role in list(names)},
        {role: np.concatenate(numbers.pop(role)) for role in list(numbers)},
    )


class _NumberReader:
    """One decimal mark holds for a whole table."""

    def __init__(self, mark: str | None, separator: str) -> None:
        self.mark, self.separator = mark, separator

    def settle_mark(self, columns: list[Any]) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.mark is None:
            texts = (column for column in columns if column.type == pa.string() and _has_marks(column))
            self.mark = decimal_mark((cell.as_py() for text in texts for cell in pc.unique(text)), self.separator)

    def read(self, block: Block, column: int, role: str) -> Array:
        import pyarrow as pa
        import pyarrow.compute as pc

        cells = block.columns[column]
        is_text = cells.type == pa.string()
        plain = cells
        if is_text and self.mark == ",":  # there a point groups thousands, which Arrow must not take for a fraction
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
        with suppress(pa.ArrowInvalid):
            values = np.from_dlpack(plain.cast(pa.float64(), safe=False))
            if np.isfinite(values).all():
                return values.copy()  # Arrow's pool would keep the memory once it is free
        return self._read_each(cells.cast(pa.string()).dictionary_encode(), block, role)

    def _read_each(self, encoded: Any, block: Block, role: str) -> Array:
        """Numbers as people write them, from the distinct cells."""
        mark, spellings = self.mark or ".", encoded.dictionary.to_pylist()
        code: Array = np.from_dlpack(encoded.indices)
        values = np.array([parse_number(cell, mark) if cell else 0 for cell in spellings], float)[code]
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            cell = spellings[code[wrong[0]]]
            under = "" if any_number(cell) is None else f" with the decimal mark {mark!r} (--decimal)"
            raise InputError(f"{block.place(wrong[0])}: the {role} {cell!r} is not a finite number{under}")
        return np.asarray(values)


def _has_marks(text: Any) -> bool:
    characters = bytes(text.buffers()[2] or b"")
    return b"." in characters or b"," in characters
