"""The weights that a chip has learned, in the terms of the user's network."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.network import Network
from nmc.ir.projections import Sparse


class Learned(NamedTuple):
    """Plastic synapses between two of the user's populations."""

    source: str
    target: str
    pre: Array
    post: Array
    weight: Array


def in_users_terms(network: Network, projections: Iterable[Sparse]) -> Iterator[Learned]:
    """A synapse from a relay counts as one from the neuron that it serves, and weights are read by their gauges."""
    origin = network.origin()
    for projection in projections:
        pre = origin[network.span(projection.source)][owners(projection.start)]
        owner, weight = np.searchsorted(network.start, pre, "right") - 1, _gauged(network, projection)
        for position in np.unique(owner).tolist():
            own, source = owner == position, network.populations[position].name
            yield Learned(
                source, projection.target, pre[own] - network.start[position], projection.post[own], weight[own]
            )


def _gauged(network: Network, projection: Sparse) -> Array:
    """The target's gauge is "weights.R" for its receptor R, which for some chips' neurons goes by the sign."""
    target, weight = network[projection.target], projection.weight.astype(np.float64)
    receptor = weight < 0 if target.model.by_sign else projection.receptor
    gauged = weight
    for name, gauge in (target.gauges or {}).items():
        if name.startswith("weights."):
            is_read = np.equal(receptor, int(name.removeprefix("weights.")))
            unit, zero = (np.broadcast_to(each, target.size)[projection.post] for each in (gauge.unit, gauge.zero))
            gauged = np.where(is_read, weight * unit + zero, gauged)
    return gauged
