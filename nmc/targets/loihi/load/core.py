"""One core's tables as arrays."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, offsets, owners
from nmc.targets.loihi.load.files import COLUMNS, CoreFile, Table
from nmc.targets.loihi.neuron import LearningRule

Columns = dict[str, Array]
ATOMS = 1 << 20
"""A row of synapses is named by block × ATOMS + atom."""
TEXT = ("role", "sign", "compression", "type")


@dataclass(frozen=True, eq=False)
class CoreTables:
    vmin: int
    vmax: int
    delay_bits: int
    profiles: Columns
    thresholds: Array
    compartments: Columns
    """With the columns of each one's profile, and `threshold` as the mantissa itself."""
    formats: Columns
    input_axons: Columns
    output_axons: Columns
    entries: Columns
    """`row`, `format` and `synapses`, sorted by row."""
    synapses: Columns
    """`index`, `mantissa`, `delay` and `format`, entry by entry."""
    rules: dict[int, LearningRule]
    """Of each format that learns."""

    @classmethod
    def of(cls, file: CoreFile) -> CoreTables:
        profiles, compartments, formats = (_columns(t) for t in (file.profiles, file.compartments, file.formats))
        thresholds = file.thresholds.column("mantissa")
        _check_references(compartments["profile"], len(file.profiles.rows), "profile")
        _check_references(compartments["threshold"], len(thresholds), "threshold")
        compartments |= {name: column[compartments["profile"]] for name, column in profiles.items() if name != "id"}
        compartments["threshold"] = thresholds[compartments["threshold"]]
        neurons = file.vmin, file.vmax, file.delay_bits, profiles, thresholds, compartments
        axons = _columns(file.input_axons), _columns(file.output_axons)
        return cls(*neurons, formats, *axons, *_synapses(file, formats), rules=_rules(file, formats))

    @property
    def size(self) -> int:
        return len(self.compartments["id"])

    def weights(self) -> Array:
        """A plastic one keeps the low bits that its spikes do not carry."""
        level = self.synapses["mantissa"] * (2.0 ** self.formats["exponent"])[self.synapses["format"]]
        level = np.where(self.plastic(self.synapses), level, np.floor(level))
        return np.asarray(64 * np.clip(level, 1 - (1 << 15), (1 << 15) - 1), np.float32)

    def plastic(self, table: Columns) -> Array:
        """Which of the entries, or of the synapses, learn."""
        learns = np.array([form in self.rules for form in self.formats["id"].tolist()], bool)
        return np.asarray(learns[table["format"]])

    def reached(self, axon: Array, atom: Array) -> tuple[Array, Array]:
        """Where the synapses lie that each spike reads: the first, and how many. An unknown address reads none."""
        known = axon < len(self.input_axons["id"])
        row = np.append(self.input_axons["block"], -1)[np.where(known, axon, -1)] * ATOMS + atom
        start = offsets(self.entries["synapses"])
        first, end = (start[np.searchsorted(self.entries["row"], row, side)] for side in ("left", "right"))
        return first, end - first


def _columns(table: Table) -> Columns:  # type: ignore[type-arg]
    return {name: table.column(name, str if name in TEXT else np.int64) for name in table.columns}


def _check_references(numbers: Array, count: int, what: str) -> None:
    if numbers.max(initial=-1) >= count:
        raise InputError(f"there is no {what} {numbers.max()}")


def _rules(file: CoreFile, formats: Columns) -> dict[int, LearningRule]:
    rules = {}
    for row in file.learning.rows if file.learning else ():
        registers: dict[str, Any] = dict(zip(COLUMNS["learning"].split(), row, strict=True))
        form = registers.pop("format")
        if form in rules or form >= len(formats["id"]):
            raise InputError(f"the table learning names format {form} twice, or there is no such format")
        inhibits, exponent = bool(formats["sign"][form] == "inhibitory"), int(formats["exponent"][form])
        rules[form] = LearningRule(inhibits=inhibits, weight_exponent=exponent, **registers)
    return rules


def _synapses(file: CoreFile, formats: Columns) -> tuple[Columns, Columns]:
    rows = sorted(file.synapses.rows, key=itemgetter(0, 1))
    block, atom, form = (np.array([row[column] for row in rows], np.int64) for column in range(3))
    _check_references(form, len(formats["id"]), "format")
    lists = [row[3] for row in rows], [row[4] for row in rows], [row[5] for row in rows]
    indexed, count, delayed = (np.fromiter(map(len, column), np.int64, len(rows)) for column in lists)
    indices, mantissa, delays = (np.fromiter(itertools.chain.from_iterable(column), np.int32) for column in lists)
    dense, has_delays = formats["compression"][form] == "dense", formats["delay_bits"][form] > 0
    for wrong in np.flatnonzero((indexed != np.where(dense, 1, count)) | (delayed != count * has_delays))[:1]:
        raise InputError(
            f"an entry of block {block[wrong]} needs one index if its format is dense and else one for each weight, "
            "and a delay for each weight if its format has delay bits and else none"
        )
    entry = owners(offsets(count))
    rank = np.arange(len(entry)) - offsets(count)[entry]
    in_run = dense[entry] * rank
    delay = np.zeros(len(entry), np.uint16)
    delay[has_delays[entry]] = delays
    index = (indices[offsets(indexed)[entry] + rank - in_run] + in_run).astype(np.int32)
    entries = {"row": block * ATOMS + atom, "format": form, "synapses": count}
    return entries, {"index": index, "mantissa": mantissa, "delay": delay, "format": form[entry].astype(np.int32)}
