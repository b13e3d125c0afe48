"""A core's limits as data. Partitioners, refiners and error messages all read this one list."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array, Parameter

SHARE_GRAIN = 2.0**-20


def exact_share(limit: float, neurons: Parameter) -> Parameter:
    """What each takes where a core holds so many neurons. It is rounded down, so that sums of shares are exact."""
    return limit / neurons // SHARE_GRAIN * SHARE_GRAIN


@dataclass(frozen=True, eq=False)
class Labels:
    """Things that neurons of a core can share, such as a parameter profile or a block of weights.

    A core pays `cost` (one value, or one for each label) once for each distinct label among its neurons.
    """

    of_neuron: Array
    """A label from 0 for each neuron, or -1 for none."""
    cost: Parameter = 1.0

    def cost_of(self, label: Array) -> Array:
        return np.asarray(self.cost)[label] if np.ndim(self.cost) else np.full(len(label), self.cost)


@dataclass(frozen=True, eq=False)
class Resource:
    """A core's use is the sum of four terms. Arrays have a value for each neuron of the network."""

    name: str
    """A plural noun that reads well in a message, such as "input axons"."""
    limit: float
    per_neuron: Parameter = 0.0
    """Paid for each neuron in the core."""
    per_source: Parameter = 0.0
    """Paid for each distinct neuron, local or not, with a synapse into the core."""
    per_destination: Parameter = 0.0
    """Paid by a neuron's core for each core, its own included, that holds a target of that neuron."""
    labels: tuple[Labels, ...] = ()
    remedy: str = "raise that limit with --set"
    """What the user can do when one neuron alone is over the limit."""


@dataclass(frozen=True, eq=False)
class Demands:
    """What a network asks of a target's cores."""

    resources: tuple[Resource, ...]
    off_chip: frozenset[str] = frozenset()
    """Source populations that take no core. Their packets enter at the topology's port."""
    together: Array | None = None
    """Neurons with the same number here must share a core; -1 leaves a neuron free."""
    notes: tuple[str, ...] = ()
    """What the resources leave uncounted."""
