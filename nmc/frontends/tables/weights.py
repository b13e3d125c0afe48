"""The columns that make up a synapse's weight. None that may belong to it is dropped unasked."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import numbers
from nmc.frontends.tables.cells import any_number, is_numeric
from nmc.frontends.tables.dialect import Row
from nmc.frontends.tables.layout import TableLayout
from nmc.frontends.tables.roles import Roles, assignments, given_roles, named_roles, words
from nmc.ir.arrays import Array

ATTRIBUTES = Roles(
    option="--columns",
    words={
        "weight": (
            *("weight", "weights", "w", "wt", "strength"),
            *("synapses", "nsyns", "count", "numbersynapses", "nbr", "value"),
        ),
        "delay": ("delay", "delays"),
        "sign": (),
        "factor": (),
    },
    names=("sign",),
    required_count=0,
)
"""What a synapse can have beside its ends. A sign or a factor is used only where the user names it."""
SAMPLED_EDGES = 300
_LONG_COLUMN = SAMPLED_EDGES // 2
"""So many cells may be only the top of a table, whose first lines include titles and comments."""
_SIGNS = {
    **dict.fromkeys(("+", "e", "ex", "exc", "excitatory", "excitation", "pos", "positive"), 1.0),
    **dict.fromkeys(("-", "−", "i", "inh", "inhibitory", "inhibition", "neg", "negative"), -1.0),
}
_SIGN_WORDS = frozenset({"sign", "signs", "polarity", "inhibitory", "excitatory", "inh", "exc"})
_WEIGHT_WORDS = frozenset(
    {"weight", "weights", "strength", "efficacy", "conductance", "amplitude", "gain", "scale", "factor"}
    | {"count", "counts", "nsyns", "nsyn", "synapses", "connections", "contacts", "multiplicity"}
)
_PLACE_WORDS = frozenset(
    {"id", "ids", "idx", "index", "key", "unnamed", "row", "x", "y", "z", "distance", "length", "layer", "type"}
)
"""Headings of numbers that say which synapse it is or where, and not how strong."""


def _may_be_weight(heading: str, has_weight: bool) -> bool:
    """Whether numbers under this heading may belong to the weight."""
    parts = set(words(heading))
    return bool(parts & _WEIGHT_WORDS) or not (has_weight or parts & _PLACE_WORDS or not parts)


def _may_be_sign(heading: str, cells: list[str]) -> bool:
    """`cells` are the first of the column. A long table often lists all its excitatory synapses first."""
    spellings = {cell.lower() for cell in cells}
    if set(words(heading)) & _SIGN_WORDS or "inhibitory" in spellings:
        return True
    signs = {_SIGNS.get(spelling) for spelling in spellings}
    return None not in signs and (-1.0 in signs or len(cells) >= _LONG_COLUMN)


def check_unused_columns(layout: TableLayout, roles: Roles, given: str | None) -> None:
    if given and "=" not in given:
        return  # the user has gone through the columns one by one
    assigned = assignments(given, layout.headings, layout.width, roles)
    settled = {column for _, column in assigned} | set(layout.position.values())
    columns, weight = layout.columns, layout.position.get("weight")
    is_signed = "sign" in layout.position or (
        weight is not None and any((any_number(c) or 0) < 0 for c in columns[weight])
    )
    is_chosen = "weight" in dict(assigned)
    for column, cells in enumerate(columns):
        heading = layout.headings[column] if layout.header else str(column + 1)
        if column in settled or not heading:
            continue
        if _may_be_sign(heading, cells):
            if not is_signed:
                raise _dropped(heading, "sign")
        elif is_numeric(cells) and not is_chosen and _may_be_weight(heading, weight is not None):
            raise _dropped(heading, "weight" if weight is None else "factor")


def _dropped(heading: str, role: str) -> InputError:
    use = {"weight": "read it as the weights", "sign": "give them its signs", "factor": "multiply them by it"}[role]
    return InputError(
        f"the column {heading!r} would be left out of the weights; pass --columns '{role}={heading}' to {use}, "
        f"or --columns 'ignore={heading}'"
    )


def attribute_roles(attributes: Mapping[str, Any], given: str | None) -> dict[str, str]:
    """The name of the attribute that has each role, for a graph whose edges have these lists of values."""
    names = list(attributes)
    position = given_roles(given, names, len(names), ATTRIBUTES) if given else named_roles(names, ATTRIBUTES)
    columns = [
        ["" if value is None else str(value).strip() for value in attributes[name][:SAMPLED_EDGES]] for name in names
    ]
    rows = [Row(0, list(cells)) for cells in zip(*columns, strict=True)]
    if rows:
        check_unused_columns(TableLayout(Row(0, names), rows, [], position), ATTRIBUTES, given)
    return {role: names[column] for role, column in position.items()}


def combined_weight(columns: Mapping[str, Array]) -> Array | None:
    """The product of the weight, the factor and the sign, of those that there are."""
    parts = [numbers(columns[role], role) for role in ("weight", "factor") if role in columns]
    if "sign" in columns:
        spellings, code = np.unique(columns["sign"], return_inverse=True)
        parts.append(np.array([_sign(str(cell).strip()) for cell in spellings])[code])
    return reduce(np.multiply, parts) if parts else None


def _sign(cell: str) -> float:
    sign = _SIGNS.get(cell.lower(), any_number(cell))
    if sign not in (1.0, -1.0):
        raise InputError(f"the sign {cell!r} is not 1 or -1, + or -, or excitatory or inhibitory")
    return sign
