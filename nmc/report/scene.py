"""The arrays behind a report's plots."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network
from nmc.ir.schedule import Timeline
from nmc.report.wording import printable
from nmc.sim.network import Run, observed

MOST_POPULATIONS, MOST_NEURONS, MOST_STEPS, MOST_SPIKES = 4, 16, 1000, 1500
_INHERITED_IN_JAVASCRIPT = re.compile(
    r"__\w+__|constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
)
"""Vega keys plain objects by value, and fails on these."""


class Excerpt(NamedTuple):
    """Spikes of one population in the first sample, as rows of (step, neuron)."""

    population: str
    reference: Array
    chip: Array


@dataclass(frozen=True, eq=False)
class Scene:
    network: Network
    mapping: Mapping
    usage: dict[str, Array]
    """Each resource's use by core."""
    link_load: Array
    """Packets by (router, direction)."""
    latency: tuple[Array, Array] | None = None
    """Packets, and the edges of their bins in nanoseconds."""
    spikes: tuple[Excerpt, ...] = ()
    timeline: Timeline | None = None
    """Of cores that are shared in time."""


def excerpt(reference: Run, chip: Run) -> tuple[Excerpt, ...]:
    """As much of the last few spiking populations as one can read in a plot."""
    network = reference.network
    names = [p.name for p in network.order() if p.model.spiking and not p.model.is_source]
    names.sort(key=set(observed(network)).__contains__)
    return tuple(_excerpt(name, reference, chip) for name in names[-MOST_POPULATIONS:])


def _excerpt(name: str, reference: Run, chip: Run) -> Excerpt:
    steps = min(reference.steps, MOST_STEPS)
    windows = [run.rasters[name].window(run.network[name].lag, steps, slice(1)) for run in (reference, chip)]
    shown = np.unique(np.concatenate([window.neuron for window in windows]))
    shown = shown[:: max(1, -(-len(shown) // MOST_NEURONS))]
    events = [np.column_stack(window.events()[1:3])[np.isin(window.neuron, shown)] for window in windows]
    end = min([rows[MOST_SPIKES, 0] for rows in events if len(rows) > MOST_SPIKES], default=steps)
    return Excerpt(name, *(rows[rows[:, 0] < end] for rows in events))


def shorten(name: str, most: int = 40) -> str:
    """A name as a plot can show it. Of a long one, both ends, which is where names of layers differ."""
    name = printable(name) + " " * bool(_INHERITED_IN_JAVASCRIPT.fullmatch(name))
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"
