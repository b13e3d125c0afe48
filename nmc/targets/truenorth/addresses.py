"""Where each packet goes on the grid: to an axon, to the output bus, or to an idle axon that swallows it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array, grouped
from nmc.ir.mapping import Mapping
from nmc.targets.truenorth.expand.crossbars import Crossbars
from nmc.targets.truenorth.files import AXON, X, Y

EXTRA_COLUMNS = 2
"""Beside the cores in use: room for the bus, and for idle axons."""


@dataclass(frozen=True, eq=False)
class Addresses:
    size: tuple[int, int]
    """The smallest grid that holds it all. It can pass the edge of a full mesh, where the ports are."""
    place: Array
    """(clusters, 2)"""
    bus: tuple[int, int]
    destination: Array
    """(neurons, 4) with the columns of a packet."""


def assign_addresses(crossbars: Crossbars, mapping: Mapping, core_axons: int) -> Addresses:
    cluster, axons, outputs = crossbars.wiring.core, crossbars.axons, crossbars.bus
    on_chip = np.flatnonzero(cluster >= 0)
    place = np.zeros((cluster.max() + 1, 2), np.int64)
    place[cluster[on_chip]] = np.column_stack(mapping.topology.position(mapping.core[on_chip])[:2])
    destination = np.full((len(cluster), 4), -1, np.int64)
    destination[axons.sender] = np.column_stack([place[axons.core], axons.number, axons.delay - 1])
    destination[outputs] = 0
    idle = on_chip[destination[on_chip, AXON] < 0]

    width, height = (place.max(axis=0, initial=0) + 1).tolist()
    spare = np.full((width + EXTRA_COLUMNS + len(idle) // (core_axons * height), height), core_axons)
    vacant = np.ones(spare.shape, bool)
    spare[place[:, X], place[:, Y]] -= np.bincount(axons.core, minlength=len(place))
    vacant[place[:, X], place[:, Y]] = False
    for x, y, _ in mapping.topology.dead_cores:
        cell = np.s_[x : x + 1, y : y + 1]  # which may lie outside the grid
        spare[cell] = vacant[cell] = False
    # One more column, which is free even if all the others are dead.
    spare = np.pad(spare, ((0, 1), (0, 0)), constant_values=core_axons)
    vacant = np.pad(vacant, ((0, 1), (0, 0)), constant_values=True)

    senders = place[cluster[outputs]]
    bus = _nearest(vacant, (senders.min(axis=0) + senders.max(axis=0)) / 2 if len(senders) else np.zeros(2))
    spare[bus] = 0
    destination[outputs, :2] = bus
    destination[outputs, AXON] = np.arange(len(outputs))
    _sink(idle, cluster, place, spare, core_axons, destination)
    x, y = np.vstack([place, destination[on_chip, :2], bus]).max(axis=0) + 1
    return Addresses((int(x), int(y)), place, bus, destination)


def _nearest(allowed: Array, centre: Array) -> tuple[int, int]:
    cells = np.argwhere(allowed)
    x, y = cells[np.abs(cells - centre).sum(axis=1).argmin()]
    return int(x), int(y)


def _sink(idle: Array, cluster: Array, place: Array, spare: Array, core_axons: int, destination: Array) -> None:
    """A neuron cannot have no destination, and two spikes must not meet: each idle one gets an axon of its own."""
    waiting = {number: idle[mine] for number, mine in grouped(cluster[idle]).items()}
    for at_home in (True, False):
        for number, neurons in waiting.items():
            while len(neurons) and (spare[tuple(place[number])] or not at_home):
                cell = tuple(place[number]) if at_home else _nearest(spare > 0, place[number])
                taken, neurons = neurons[: spare[cell]], neurons[spare[cell] :]
                destination[taken] = *cell, 0, 0
                destination[taken, AXON] = core_axons - spare[cell] + np.arange(len(taken))
                spare[cell] -= len(taken)
            waiting[number] = neurons
