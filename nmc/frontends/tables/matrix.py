"""Connections as a table with a row for each source and a column for each target."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmc.errors import InputError
from nmc.frontends.edges import Edges
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.cells import any_number, is_numeric
from nmc.frontends.tables.dialect import Row
from nmc.frontends.tables.layout import TableLayout, below, columns_of
from nmc.frontends.tables.names import Names, as_ids, tidy
from nmc.frontends.tables.roles import is_numbered, words
from nmc.frontends.tables.sources import Source
from nmc.frontends.tables.table import Table, read_cells
from nmc.ir.arrays import Array

WIDEST_EDGE_LIST = 6
"""A square of numbers with more columns than this is taken for a matrix."""
SAMPLED_COLUMNS = 20
_LABEL = "row label"
_SUMS = ("total", "totals", "grand total", "sum", "all")
_TARGET_WORDS = ("post", "postsynaptic", "target", "targets", "to")


def matrix_layout(opened: Source, options: ReadOptions) -> TableLayout | None:
    """The layout of a table that is a matrix, or None. One that may as well be an edge list is refused."""
    filled = [row for row in opened.rows if not row.is_comment]
    if options.matrix is False or (options.columns and not options.matrix) or not filled:
        return None
    widest = max(len(row.cells) for row in filled)
    top = next(row for row in filled if len(row.cells) >= max(widest - 1, min(widest, 2)))
    following = [row for row in filled if row.line > top.line]
    if following and len(top.cells) < widest and _is_label_of(following[0], top):
        top = top._replace(cells=["", *top.cells])  # R's write.table leaves out the corner
    elif len(top.cells) < widest:
        top = next(row for row in following if len(row.cells) == widest)  # the shorter row was a title
    return _labelled(top, opened, options) if any_number(top.cells[0]) is None else _bare(top, opened, options)


def _is_label_of(row: Row, header: Row) -> bool:
    return row.cells[0] in header.cells and any_number(row.cells[0]) is None


def _labelled(top: Row, opened: Source, options: ReadOptions) -> TableLayout | None:
    following = [row for row in opened.rows if row.line > top.line and not row.is_comment]
    labels, *values = columns_of(following, min(len(top.cells), SAMPLED_COLUMNS))
    sources, targets = set(labels), set(top.cells[1:])
    if not options.matrix:
        if not following or len(sources) < len(labels) or not all(is_numeric(cells) for cells in values if any(cells)):
            return None
        if is_numbered(top.cells) and len(targets) <= WIDEST_EDGE_LIST:
            _refuse_square(len(sources), len(targets))
            return None
        if len(targets) < 2 or 2 * len(sources & targets) <= min(len(sources), len(targets)):
            return None
    return _with_columns(below(top, top.line + 1, opened.rows), {_LABEL: 0})


def _bare(top: Row, opened: Source, options: ReadOptions) -> TableLayout | None:
    size, rows = len(top.cells), [row for row in opened.rows if row.line >= top.line and not row.is_comment]
    is_large = size > WIDEST_EDGE_LIST
    has_header = is_numbered(top.cells) and (len(rows) == size + 1 or (is_large and len(rows) != size))
    if not options.matrix:
        if not all(map(is_numeric, columns_of(rows, min(size, SAMPLED_COLUMNS)))):
            return None
        if size == 2 and any(any_number(cell) for index, row in enumerate(rows[:2]) for cell in row.cells[index:][:1]):
            return None  # two edges are far more common than two neurons that feed themselves
        if not is_large:
            _refuse_square(len(rows) - bool(opened.has_header), size)
            return None
    return _with_columns(below(top if has_header else None, top.line + has_header, opened.rows), {})


def _refuse_square(rows: int, columns: int) -> None:
    if rows == columns > 1:
        raise InputError(f"these {rows} × {rows} numbers may be a matrix or {rows} edges; pass --matrix or --no-matrix")


def _with_columns(layout: TableLayout, position: dict[str, int]) -> TableLayout:
    entries = {f"entry in column {column + 1}": column for column in range(len(position), layout.width)}
    return replace(layout, position=position | entries)


def read_matrix(opened: Source, layout: TableLayout, options: ReadOptions) -> Edges:
    """An empty cell is no synapse."""
    entries = [role for role in layout.position if role != _LABEL]
    table = read_cells(opened, layout, [_LABEL], options.decimal, optional=entries)
    weights = list(table.numbers.values())
    sources = [np.flatnonzero(column) for column in weights]
    weight = np.concatenate([column[rows] for column, rows in zip(weights, sources, strict=True)])
    row, column = np.concatenate(sources), np.repeat(np.arange(len(weights)), list(map(len, sources)))
    size, labels, corner = len(weights), None, words(layout.headings[0]) if layout.header else []
    if _LABEL in table.names:
        labels, row_neuron, column_neuron = _neurons(table)
        if not options.matrix:
            _check_labels(labels, row_neuron, column_neuron)
        size, row, column = len(labels), row_neuron[row], column_neuron[column]
    elif len(weights[0]) != size:
        raise InputError(
            f"a matrix without labels is square, but this has {len(weights[0]):,} rows of {size:,} numbers; "
            "for an edge list, pass --columns"
        )
    if corner and corner[0] in _TARGET_WORDS:  # as in "post\pre"
        if len(corner) == 1:  # pandas names the rows there, and people often the columns
            raise InputError(
                f"the matrix's corner {layout.headings[0]!r} may name its rows or its columns; "
                "write post\\pre there if the rows are the targets, or pre\\post"
            )
        note = f"the matrix is headed {layout.headings[0]!r}, so its rows are read as targets"
        return Edges(size, column, row, weight, labels=labels, notes=(note,)).sorted()
    note = "each entry of the matrix is read as the synapse from the neuron of its row to that of its column"
    return Edges(size, row, column, weight, labels=labels, notes=(note,)).sorted()


def _check_labels(labels: Array, rows: Array, columns: Array) -> None:
    """Refuse to make a neuron of a sum, or two of one whose name is spelt in two ways."""
    for label in labels.tolist():
        if str(label).lower() in _SUMS:
            raise InputError(
                f"the matrix has the label {label!r}; remove those sums, or pass --matrix if it is a neuron"
            )
    only_rows, only_columns = labels[np.setdiff1d(rows, columns)], labels[np.setdiff1d(columns, rows)]
    if len(only_rows) and len(only_columns):
        raise InputError(
            f"{only_rows[0].item()!r} has only a row and {only_columns[0].item()!r} only a column; "
            "pass --matrix if they are different neurons"
        )


def _neurons(table: Table) -> tuple[Array, Array, Array]:
    """The labels in order, and the neuron of each row and of each column."""
    rows, headings = table.columns()[_LABEL], [tidy(heading) for heading in table.layout.headings[1:]]
    if "" in headings:
        raise InputError(f"column {headings.index('') + 2} of the matrix has no label")
    if headings[0] in ("V1", "X1") and is_numbered(headings):  # R numbers both from 1
        headings = [heading[1:] for heading in headings]
    both = as_ids(Names(np.array([*rows.astype(str), *headings]), np.zeros(0, int))).values
    labels, neuron = np.unique(both, return_inverse=True)
    sides = {"row": neuron[: len(rows)], "column": neuron[len(rows) :]}
    for side, neurons in sides.items():
        if len(repeated := labels[np.bincount(neurons, minlength=len(labels)) > 1]):
            raise InputError(f"two {side}s of the matrix have the label {repeated[0].item()!r}")
    return labels, sides["row"], sides["column"]
