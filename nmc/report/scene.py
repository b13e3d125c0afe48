"""The arrays behind a report's plots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nmc.ir.arrays import Array
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network
from nmc.ir.schedule import Timeline
from nmc.ir.spikes import Raster
from nmc.passes.measure import Measures


class Layer(NamedTuple):
    """What one of the user's populations put out in one sample, in the user's time and units."""

    name: str
    spiking: bool
    reference: Raster
    chip: Raster


class Spikes(NamedTuple):
    sample: int
    worst: str
    """The layer that loses most by itself, or an output if none loses anything."""
    layers: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Scene:
    network: Network
    mapping: Mapping
    measures: Measures
    latency: tuple[Array, Array] | None = None
    """Packets, and the edges of their bins in nanoseconds."""
    spikes: Spikes | None = None
    timeline: Timeline | None = None
    """Of cores that are shared in time."""
