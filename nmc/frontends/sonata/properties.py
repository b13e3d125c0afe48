"""The properties of nodes and edges, which SONATA spreads over a type table, JSON files and HDF5 groups."""

from __future__ import annotations

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import Tree, about, magic, numbers, parsing, read_json, whole_numbers
from nmc.ir.arrays import Array


def read_types(path: Path | None, kind: str) -> list[dict[str, str]]:
    """The rows of a type table, without their empty cells."""
    if path is None:
        return []
    with about(path), parsing("type table", UnicodeError, csv.Error):
        magic(path)
        header, *lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()] or [""]
        separator = next((mark for mark in ",;\t" if mark in header.strip()), " ")
        names, key = _cells(header, separator), f"{kind}_type_id"
        rows = [_row(names, line, separator) for line in lines] if key in names else []
        if not rows or not all(row.get(key, "").isdecimal() for row in rows):
            raise InputError(f"a type table needs a header, and a whole number under {key} in every row")
        types: dict[tuple[int, str | None], dict[str, str]] = {}
        for row in rows:
            if types.setdefault((int(row[key]), row.get("population")), row) != row:
                raise InputError(f"{kind} type {row[key]} has two rows that differ")
    return rows


def _cells(line: str, separator: str) -> list[str]:
    """Where spaces separate them, several count as one."""
    (cells,) = csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def _row(names: list[str], line: str, separator: str) -> dict[str, str]:
    """A cell too few or too many would move the later ones under other names."""
    cells = _cells(line, separator)
    is_short = separator == " " and len(cells) < len(names)
    if is_short and len(spaced := next(csv.reader([line], delimiter=" "))) == len(names):
        cells = spaced  # pandas writes nothing between two spaces for a NULL
    elif is_short or any(cells[len(names) :]):
        raise InputError(
            f"the row {line.strip()!r} has {len(cells)} cells, and the header {len(names)}; "
            "write NULL for an empty one, and double quotes around one that holds a separator"
        )
    return {name: cell for name, cell in zip(names, cells, strict=False) if cell not in ("", "NULL", "NONE", "None")}


class Text(NamedTuple):
    """A property as the values that are in use, and each item's place among them."""

    values: list[str]
    place: Array

    def holds(self, value: str) -> Array:
        return np.asarray(self.place == self.values.index(value))


@dataclass(frozen=True, eq=False)
class Items:
    """The nodes or the edges of one population."""

    kind: str
    name: str
    tree: Tree
    table: list[dict[str, str]]
    models: Path | None
    """The folder of the files under `dynamics_params`."""

    def column(self, name: str, most: int = 2**63 - 1, least: int = 0) -> Array:
        if not isinstance(self.tree.get(name), np.ndarray) or self.tree[name].shape != (self.size,):
            raise InputError(f"{name} is missing, or does not have a value for each of {self.size:,} {self.kind}s")
        return whole_numbers(self.tree[name], name, least, most)

    @property
    def size(self) -> int:
        return int(np.size(self.tree[f"{self.kind}_type_id"]))

    @cached_property
    def ids(self) -> Array:
        ids = self.column(f"{self.kind}_id") if f"{self.kind}_id" in self.tree else np.arange(self.size)
        if len(np.unique(ids)) < len(ids):
            raise InputError(f"a {self.kind}_id is repeated")
        return ids.astype(np.int64)

    @cached_property
    def _types(self) -> tuple[list[dict[str, str]], Array]:
        ids, index = np.unique(self.column(f"{self.kind}_type_id", least=-1), return_inverse=True)
        rows = {
            int(row[f"{self.kind}_type_id"]): row for row in self.table if row.get("population", self.name) == self.name
        }
        if self.table and (unknown := set(ids.tolist()) - set(rows)):
            raise InputError(f"the type table has no {self.kind} type {min(unknown)}")
        return [rows.get(each, {}) for each in ids.tolist()], index

    @property
    def types(self) -> list[dict[str, str]]:
        """The rows of the type table that are in use."""
        return self._types[0]

    @cached_property
    def _groups(self) -> list[tuple[Tree, Array, Array]]:
        """Each HDF5 group, its members, and their places in it."""
        if f"{self.kind}_group_id" not in self.tree:
            return [(self.tree.get("0", {}), np.arange(self.size), np.arange(self.size))]
        group, place = self.column(f"{self.kind}_group_id"), self.column(f"{self.kind}_group_index")
        members = {each: np.flatnonzero(group == each) for each in np.unique(group).tolist()}
        return [(self.tree.get(str(each), {}), rows, place[rows]) for each, rows in members.items()]

    def _values(self, name: str, default: float, by_type: list[Tree], stored: Callable[[Tree], Tree]) -> Array:
        listed = [numbers(float(row[name]), name, infinite=True) if name in row else default for row in by_type]
        values = np.array(listed, np.float64)[self._types[1]]
        for group, members, place in self._groups:
            if isinstance(own := stored(group).get(name), np.ndarray):
                values[members] = numbers(own[place], name, infinite=True)
        return np.asarray(values)

    def attribute(self, name: str, default: float) -> Array:
        """A value for each item: its own, else its type's, else the default."""
        return self._values(name, default, self.types, lambda group: group)

    def text(self, name: str, default: str = "") -> Text:
        """For each item: its own value, else its type's, else the default."""
        values, index = [row.get(name, default) for row in self.types], self._types[1].copy()
        for group, members, place in self._groups:
            if isinstance(own := group.get(name), np.ndarray):
                distinct, which = np.unique(own[place], return_inverse=True)
                library = group.get("@library", {}).get(name)
                index[members] = which + len(values)
                values += map(str, (distinct if library is None else library[distinct]).tolist())
        used = np.flatnonzero(np.bincount(index, minlength=1))
        distinct, which = np.unique(np.array(values, str)[used], return_inverse=True)
        return Text(distinct.tolist(), which[np.searchsorted(used, index)])

    def words(self, name: str) -> set[str]:
        """Every value that a property of text takes."""
        return set(self.text(name).values) - {""}

    def property_names(self) -> set[str]:
        own = {name for group, _, _ in self._groups for name, each in group.items() if isinstance(each, np.ndarray)}
        return own | {name for row in self.types for name in row} | {f"{self.kind}_id", f"{self.kind}_type_id"}

    def matches(self, name: str, wanted: list[Any]) -> Array:
        """Whether each item's property has one of these values, be it as text or as a number."""
        if name in (f"{self.kind}_id", f"{self.kind}_type_id"):
            return np.isin(
                self.ids if name == f"{self.kind}_id" else self.column(name, least=-1), np.array(wanted, int)
            )
        text, accepted = self.text(name), {_as_number(str(each)) for each in wanted}
        return np.array([_as_number(value) in accepted for value in text.values], bool)[text.place]

    @cached_property
    def parameter_files(self) -> list[Tree]:
        """For each type, what its `dynamics_params` file holds."""
        files: list[Tree] = []
        for row in self.types:
            name = row.get("dynamics_params")
            with about(f"dynamics_params {name}"):
                files.append(read_json((self.models or Path()) / name) if name else {})
        return files

    def parameter(self, name: str, default: float) -> Array:
        """A model parameter for each item: its own, else that in its type's file, else the default."""
        return self._values(name, default, self.parameter_files, lambda group: group.get("dynamics_params", {}))

    def listed(self, name: str, default: Any, padding: float | None = None) -> Array:
        """A parameter that is a list, as (items, longest). Shorter ones get `padding`, or repeat."""
        if any(name in group.get("dynamics_params", {}) for group, _, _ in self._groups):
            raise InputError(f"nmc reads the list {name} from the dynamics_params files only")
        lists = [np.atleast_1d(numbers(file.get(name, default), name)) for file in self.parameter_files]
        longest = max(map(len, lists))
        if padding is None:
            return np.array([np.resize(each if len(each) else default, longest) for each in lists])[self._types[1]]
        return np.array([np.r_[each, np.full(longest - len(each), padding)] for each in lists])[self._types[1]]

    def parameter_names(self, members: Array | slice = slice(None)) -> set[str]:
        """The model parameters that these items set."""
        chosen = np.zeros(self.size, bool)
        chosen[members] = True
        stated = [self.parameter_files[each] for each in np.unique(self._types[1][members])]
        stated += [group.get("dynamics_params", {}) for group, rows, _ in self._groups if chosen[rows].any()]
        return {name for each in stated if isinstance(each, dict) for name in each if "@" not in name}


def _as_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
