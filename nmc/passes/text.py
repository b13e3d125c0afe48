"""A program as text, for people to read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.network import Network
from nmc.ir.rows import sort_by_source
from nmc.passes.program import Program

MOST_RANGES = 6
"""A population's members in one cluster are listed up to this many ranges."""


def program_text(program: Program) -> str:
    network = program.network
    heading = f"program for {program.chip.kind}: {network.neurons:,} neurons, {network.synapses:,} synapses"
    notes = (f"note {note}" for note in program.findings.notes)
    return "\n".join([heading, *_populations(program), *_projections(network), *_clusters(program), *notes])


def _populations(program: Program) -> Iterator[str]:
    network = program.network
    for population in network.populations:
        parts = [f"population {population.name!r}", "×".join(map(str, population.shape)), _value(population.model)]
        if population.origin is not None:
            parts.append(f"serves {network.locate(int(population.origin[0]))[0].name!r}")
        if population.lag:
            parts.append(f"lag {population.lag}")
        if population.name in network.outputs:
            parts.append("output")
        parts.append(f"{program.activity.counts[network.span(population.name)].sum():,.0f} spikes")
        yield "  ".join(parts)


def _projections(network: Network) -> Iterator[str]:
    for projection in network.projections:
        ends = f"projection {projection.source!r} -> {projection.target!r}"
        numbers = f"weight {_value(projection.weight)}  delay {_value(np.array(projection.delay_range))}"
        yield f"{ends}  {type(projection).__name__.lower()}  {projection.synapses:,} synapses  {numbers}"


def _clusters(program: Program) -> Iterator[str]:
    if program.cluster is None:
        return
    start, order = sort_by_source(program.cluster + 1, program.clusters + 1)
    position = None if program.mapping is None else np.column_stack(program.mapping.position())
    usage = program.expanded.usage if program.expanded and not program.expanded.stale else {}
    for number in range(program.clusters):
        members = order[start[number + 1] : start[number + 2]]
        parts = [f"cluster {number}"]
        if position is not None:
            parts.append("on core {2} of ({0}, {1})".format(*position[members[0]]))
        parts += _members(program.network, members)
        parts += [f"{use[number]:,.0f} {name}" for name, use in usage.items()]
        yield "  ".join(parts)


def _members(network: Network, neurons: Array) -> Iterator[str]:
    owner = network.population_of(neurons)
    for position in np.unique(owner):
        index = neurons[owner == position] - network.start[position]
        runs = np.split(index, np.flatnonzero(np.diff(index) != 1) + 1)
        ranges = [f"{run[0]}" if len(run) == 1 else f"{run[0]}:{run[-1] + 1}" for run in runs[:MOST_RANGES]]
        if len(runs) > MOST_RANGES:
            ranges.append(f"... {len(index):,} in all")
        yield f"{network.populations[position].name!r}[{', '.join(ranges)}]"


def _value(value: Any) -> str:
    """A record without its defaults, and an array as its range."""
    if is_dataclass(value):
        texts = {field: _value(getattr(value, field.name)) for field in fields(value)}
        changed = [f"{f.name}={text}" for f, text in texts.items() if f.default is MISSING or text != _value(f.default)]
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_value, value))})"
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not array.size:
        return str(value)
    least, most = array.min(), array.max()
    return f"{least:g}" if least == most else f"{least:g}..{most:g}"
