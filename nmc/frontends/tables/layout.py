"""Find a table's header and what its columns mean, from its first rows."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from nmc.errors import InputError
from nmc.frontends.tables.cells import any_number, is_numeric
from nmc.frontends.tables.dialect import Row
from nmc.frontends.tables.roles import Roles, assignments, given_roles, is_known_header, is_numbered, named_roles


@dataclass(frozen=True)
class TableLayout:
    header: Row | None
    rows: list[Row]
    """The first rows of data."""
    titles: list[Row]
    """The rows above the table."""
    position: dict[str, int] = field(default_factory=dict)

    @property
    def headings(self) -> list[str]:
        return self.header.cells if self.header else []

    @property
    def width(self) -> int:
        return len(self.headings) or max(len(row.cells) for row in self.rows)

    @property
    def columns(self) -> list[list[str]]:
        return columns_of(self.rows, self.width)


def columns_of(rows: list[Row], width: int) -> list[list[str]]:
    return [[row.cells[column] if column < len(row.cells) else "" for row in rows] for column in range(width)]


def table_start(rows: list[Row], least_width: int = 2) -> Row:
    """The first row that is as wide as most."""
    filled = [row for row in rows if not row.is_comment]
    if not filled:
        raise InputError("the table has no rows")
    widths = Counter(len(row.cells) for row in filled if len(row.cells) >= least_width) or Counter([1])
    usual = max(widths, key=lambda width: (widths[width], width == len(filled[-1].cells)))
    wide = (row for row in filled if len(row.cells) == usual)
    full = (row for row in wide if sum(map(bool, row.cells)) >= min(usual, 2) or is_numbered(row.cells))
    return next(full, filled[0])


def below(header: Row | None, first_line: int, rows: list[Row]) -> TableLayout:
    """The layout of a table whose data begins at this line."""
    filled = [row for row in rows if not row.is_comment and (header is None or row.line != header.line)]
    data = [row for row in filled if row.line >= first_line]
    if not data:
        raise InputError("the table has a header but no rows")
    return TableLayout(header, data, [row for row in filled if row.line < first_line])


def find_layout(
    rows: list[Row], roles: Roles, given: str | None, has_header: bool | None, tie: bool | None
) -> TableLayout:
    """`tie` says whether a first row of 0, 1 is a header, where `has_header` does not."""
    top = table_start(rows, roles.required_count)
    following = [row for row in rows if row.line > top.line and not row.is_comment]
    header = None if has_header is False else _known_header(rows, top, following, roles, given)
    if has_header is None and header is None:
        has_header = _heads_numbers(top, following) or _numbers_the_columns(top, following, tie)
    header = header or (top if has_header else None)
    layout = below(header, header.line + 1 if header else top.line, rows)
    if header and all(len(row.cells) == layout.width + 1 and re.match(r'"\d+"', row.text) for row in layout.rows):
        # R's write.table gives its row names no heading.
        layout = replace(layout, header=header._replace(cells=["", *header.cells]))
    return replace(layout, position=_positions(layout, roles, given))


def _known_header(rows: list[Row], top: Row, following: list[Row], roles: Roles, given: str | None) -> Row | None:
    """Titles, and a comment that names the columns, come before the first row of the usual width or just after it."""
    last_line = following[:3][-1].line - 1 if following else top.line
    known = [row for row in rows if row.line <= last_line and is_known_header(row.cells, roles, given)]
    # A row of neurons called "from" and "to" further down has numbers beside them, and is no header.
    known = [row for row in known if row.line <= top.line or _is_wordy(row)]
    return min(known, key=lambda row: len(row.cells) != len(top.cells), default=None)


def _is_wordy(row: Row) -> bool:
    return not row.is_comment and all(any_number(cell) is None for cell in row.cells)


def _heads_numbers(top: Row, following: list[Row]) -> bool:
    """Whether a row has words wherever the rows below it have numbers."""
    columns = zip(top.cells, columns_of(following, len(top.cells)), strict=True)
    above = [cell for cell, column in columns if cell and is_numeric(column)]
    return bool(above) and all(any_number(cell) is None and cell.lower() not in ("nan", "inf") for cell in above)


def _numbers_the_columns(top: Row, following: list[Row], tie: bool | None) -> bool:
    """Whether a first row of 0, 1 is the header that pandas writes. Only an index below an empty cell proves it."""
    if not following or not is_numbered(top.cells):
        return False
    if not top.cells[0]:
        return all(row.cells[0] for row in following)
    if tie is not None:
        return tie
    # Lists of edges often begin "0 1". pandas writes neither spaces nor comments unless it is told to.
    is_like_pandas = top.line == 1 and " " not in top.text
    has_fractions = any(all("." in cell for cell in column) for column in columns_of(following, len(top.cells)))
    if is_like_pandas or (len(following) > 2 and (has_fractions or len(top.cells) > 2)):
        raise InputError(
            f"the first row ({', '.join(top.cells)}) may be data, or the column numbers that pandas writes; "
            "pass --header or --no-header, or give the table a header of words"
        )
    return False


def _positions(layout: TableLayout, roles: Roles, given: str | None) -> dict[str, int]:
    header = layout.headings
    position = given_roles(given, header, layout.width, roles) if given else {}
    if header and not is_numbered(header):
        position = position if given else named_roles(header, roles)
        if not position and layout.width == roles.required_count == 1:
            position = {roles.required[0]: 0}
    elif not set(roles.required) & set(position):
        skipped = {column for _, column in assignments(given, header, layout.width, roles)}
        skipped |= {column for column, heading in enumerate(header) if not heading}
        columns = [[] if index in skipped else column for index, column in enumerate(layout.columns)]
        guessed = roles.guess(columns) or {}
        position = {} if set(guessed) & set(position) else guessed | position
    if missing := [role for role in roles.required if role not in position]:
        raise InputError(_unknown_columns(layout, roles, missing))
    return position


def _unknown_columns(layout: TableLayout, roles: Roles, missing: list[str]) -> str:
    if layout.header:
        cause = f"the header ({', '.join(layout.headings[:12])})"
        example = ",".join(f"{role}=NAME" for role in roles.required)
    else:
        cause = f"there is no header, and the first row ({', '.join(layout.rows[0].cells[:12])})"
        example = f"{','.join(list(roles.words)[:3])}, in the file's order and with - for a column to skip"
    remedy = f"pass {roles.option} {example}" if roles.option else f"head them {' and '.join(roles.required)}"
    return f"{cause} does not tell which column is {' and which '.join(missing)}; {remedy}{roles.alternative}"
