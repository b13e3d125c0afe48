"""What a tile holds, and what each neuron takes of its array."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.features import FanIn, Features
from nmc.ir.network import Network, Population
from nmc.ir.neurons import PartialSum
from nmc.ir.projections import Projection
from nmc.ir.vocabulary import Feature

NOT_IN_ARRAYS = {Feature.SENDS_VOLTAGE, Feature.GRADED_SPIKES, Feature.SHORT_TERM_PLASTICITY}
"""Rows are driven by equal pulses."""
DIGITAL_NEURON = frozenset(Feature) - NOT_IN_ARRAYS - {Feature.CUSTOM_MODEL}


def tile_features(rows: int, sites: int) -> Features:
    """A column is read once a step, so all synapses of a neuron have one delay and one receptor."""
    fan_in = FanIn("rows", rows, "synapses", cost=lambda network, source: rows_taken(source))
    return Features(
        chip="the crossbar", neuron=DIGITAL_NEURON, fan_in=(fan_in,), sums_per_core=sites, mixed_synapses=False
    )


def rows_taken(source: Population) -> float:
    """A partial sum arrives as a number and is added digitally."""
    return 0.0 if isinstance(source.model, PartialSum) else 1.0


def in_arrays(network: Network) -> list[Projection]:
    return [projection for projection in network.projections if rows_taken(network[projection.source])]


def learners(network: Network) -> list[str]:
    """The populations that have plastic synapses."""
    return list(dict.fromkeys(projection.target for projection in network.projections if projection.plasticity))


def takes_columns(network: Network) -> Array:
    """Whether each neuron has synapses in an array. One that only adds partial sums has none."""
    taken = np.zeros(network.neurons, bool)
    for projection in in_arrays(network):
        taken[network.span(projection.target)] |= projection.fan_in() > 0
    return taken
