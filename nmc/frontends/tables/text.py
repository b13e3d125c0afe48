"""Read the rows of a table of text in blocks, which Arrow parses."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from nmc.errors import InputError
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.cells import any_number, is_numeric
from nmc.frontends.tables.dialect import COMMENT, SEPARATORS, Row, given_separator, single_spaced, sniff, split_rows
from nmc.frontends.tables.layout import TableLayout
from nmc.frontends.tables.roles import Roles, is_known_header

HEAD_LINES, HEAD_CHARACTERS = 300, 1 << 20
BLOCK_CHARACTERS = 1 << 20
MOST_LINES_IN_A_CELL = 100
MOST_TITLES = 10


class Block(NamedTuple):
    columns: list[Any]
    """Arrow arrays."""
    place: Callable[[int], str]
    """Where in the file a row of the block is, for a message."""


class TextTable:
    """`rows` are the first rows, from which the layout is found."""

    def __init__(self, file: IO[str], roles: Roles, given: str | None, options: ReadOptions) -> None:
        self.file, self.comments, self.has_header = file, options.comments, options.header
        first_lines = file.read(HEAD_CHARACTERS).split("\n", HEAD_LINES)[:HEAD_LINES]
        file.seek(0)
        head = self._read(len("\n".join(first_lines)))
        if "\0" in head:
            raise InputError("it holds NUL bytes, so it is no table of text, nor is it another format that nmc reads")
        self.separator = given_separator(options.separator) if options.separator else _separator(head, roles, given)
        self.rows = list(self._split(head, 1))

    def _read(self, characters: int) -> str:
        """At least this many characters, up to the end of a row."""
        text = self.file.read(characters) + self.file.readline()
        quotes = text.count('"') if '"' in text else 0
        rest: list[str] = []
        while quotes % 2 and len(rest) < MOST_LINES_IN_A_CELL:
            rest.append(self.file.readline())
            quotes += rest[-1].count('"')
        return text + "".join(rest)

    def _split(self, text: str, first_line: int) -> Iterator[Row]:
        return split_rows(text, self.separator, first_line, self.comments is not False)

    def blocks(self, layout: TableLayout, needed: Collection[str]) -> Iterator[Block]:
        """The data. Each row must have a cell for the `needed` roles."""
        line = layout.rows[0].line
        for row in self.rows:
            if row.is_comment and row.line < line and (layout.header is None or row.line > layout.header.line):
                self._check_comment(row, layout)
        self.file.seek(0)
        for _ in range(line - 1):
            self.file.readline()
        while text := self._read(BLOCK_CHARACTERS):
            rows = partial(self._data_rows, text, line, layout, needed)
            columns = self._parse_regular(text, layout, needed) or self._parse_rows(rows(), layout.width)
            if columns:
                yield Block(columns, partial(_place, rows))
            line += text.count("\n")

    def _parse_regular(self, text: str, layout: TableLayout, needed: Collection[str]) -> list[Any] | None:
        """The columns of text that holds nothing but complete rows. This is the quick way, and None otherwise."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if self._needs_splitting(text, layout):
            return None
        try:
            columns = _parse(single_spaced(text) if self.separator == " " else text, self.separator, layout.width)
        except pa.ArrowInvalid:
            return None
        if len(columns) not in (layout.width, layout.width + 1):  # some programs end each line with a separator
            return None
        if not text.isascii() or any(padding in text for padding in " \t" if padding != self.separator):
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
        shortest = [pc.min(pc.binary_length(columns[layout.position[role]])).as_py() for role in needed]
        surplus = [pc.max(pc.binary_length(column)).as_py() for column in columns[layout.width :]]
        return columns[: layout.width] if all(shortest) and not any(surplus) else None

    def _needs_splitting(self, text: str, layout: TableLayout) -> bool:
        """Whether there are comments, a repeated header, or quotes that Arrow reads differently."""
        if ("#" in text or "%" in text) and any(map(COMMENT.match, text.split("\n"))):
            return True
        if '"' in text and (text.count('"') % 2 or (self.separator != " " and f'{self.separator} "' in text)):
            return True
        if layout.header is None:
            return False
        # Looking for one character is far quicker than for a line, and data often lacks one of the header's.
        header = layout.header.text + "\n"
        return all(letter in text for letter in set(header)) and (text.startswith(header) or "\n" + header in text)

    def _parse_rows(self, rows: Iterator[Row], width: int) -> list[Any]:
        regular = io.StringIO()
        csv.writer(regular).writerows(row.cells + [""] * (width - len(row.cells)) for row in rows)
        return _parse(regular.getvalue(), ",", width) if regular.tell() else []

    def _data_rows(self, text: str, first_line: int, layout: TableLayout, needed: Collection[str]) -> Iterator[Row]:
        width, positions = layout.width, {role: layout.position[role] for role in needed}
        has_words = any(any_number(heading) is None for heading in layout.headings)
        for row in self._split(text, first_line):
            if row.is_comment:
                self._check_comment(row, layout)
                continue
            if has_words and row.cells == layout.headings:
                continue
            if len(row.cells) > width:
                raise InputError(
                    f"line {row.line} has {len(row.cells)} cells, but the table has {width}; "
                    "a decimal comma needs quotes or another separator, and R's row names need row.names=FALSE"
                )
            for role, column in positions.items():
                if column >= len(row.cells) or not row.cells[column]:
                    raise InputError(f"line {row.line} has no {role}; complete it, or begin it with '# ' to skip it")
            yield row

    def _check_comment(self, row: Row, layout: TableLayout) -> None:
        """Refuse to skip what may be a row whose first name begins with # or %."""
        after_mark = row.text.lstrip()[1:2]
        if self.comments or not after_mark.strip() or len(row.cells) != layout.width or row.cells == layout.headings:
            return
        cells = zip(row.cells, layout.columns, strict=True)
        if all(any_number(cell) is not None for cell, column in cells if is_numeric(column)):
            raise InputError(
                f"line {row.line} ({row.text[:60]}) begins like a comment, but may be a row; "
                "pass --comments to skip such lines, or --no-comments to read them"
            )


def _separator(head: str, roles: Roles, given: str | None) -> str:
    """The sniffed separator, unless only another one shows a header."""
    sniffed = sniff(head)
    if roles.required_count == 1 and sniffed in (None, " ") and sniff(head.rstrip().rpartition("\n")[2]) is None:
        return ","  # one column, perhaps under a title
    if sniffed is None:
        raise InputError("no line has two cells; nmc looks for tabs, semicolons, bars, commas or spaces (--separator)")
    first_lines = [line for line in head.split("\n")[:MOST_TITLES] if not COMMENT.match(line)]
    for separator in (sniffed, *SEPARATORS.strip(" ")):
        if any(separator in line and is_known_header(line.split(separator), roles, given) for line in first_lines):
            return separator
    return sniffed


def _parse(text: str, separator: str, width: int) -> list[Any]:
    """Each column as an Arrow array of text."""
    import pyarrow as pa
    import pyarrow.csv

    data = text.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, quote_char='"' if '"' in text else False
        ),
        pyarrow.csv.ConvertOptions(column_types={f"f{n}": pa.string() for n in range(width + 1)}, check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns]


def _place(rows: Callable[[], Iterator[Row]], index: int) -> str:
    return f"line {list(rows())[index].line}"
