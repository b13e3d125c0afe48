"""Which neurons are the chip's inputs, hidden neurons and outputs, and in what order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.network import Network
from nmc.targets.encoding import Edges
from nmc.targets.xylo.settings import XyloCore

INPUT, HIDDEN, OUTPUT = range(3)


def layer_of_neuron(network: Network) -> Array:
    return network.for_each_neuron(
        lambda p: INPUT if p.model.is_source else OUTPUT if p.name in network.outputs else HIDDEN
    )


class Layers(NamedTuple):
    """The network's numbers of the neurons of each layer, in the chip's order, and the synapses of each matrix."""

    inputs: Array
    hidden: Array
    outputs: Array
    from_inputs: Edges
    recurrent: Edges
    to_outputs: Edges

    @classmethod
    def of(cls, network: Network, core: XyloCore) -> Layers:
        layer = layer_of_neuron(network)
        edges = Edges.of(network, network.projections)
        edges = edges.take(edges.weight != 0)
        from_inputs = edges.take(layer[edges.pre] == INPUT)
        recurrent = edges.take((layer[edges.pre] == HIDDEN) & (layer[edges.post] == HIDDEN))
        to_outputs = edges.take(layer[edges.post] == OUTPUT)
        hidden = _in_order(np.flatnonzero(layer == HIDDEN), from_inputs.post, to_outputs.pre, core)
        outputs = network.numbers(dict.fromkeys(network.outputs))
        return cls(np.flatnonzero(layer == INPUT), hidden, outputs, from_inputs, recurrent, to_outputs)


def _in_order(hidden: Array, fed: Array, read: Array, core: XyloCore) -> Array:
    """Those that inputs feed come first, and those that outputs read last. The rest go around those that are both."""
    is_fed = np.isin(hidden, fed)
    is_read = np.isin(hidden, read)
    before, after = np.split(hidden[~is_fed & ~is_read], [max(core.fed_by_inputs - is_fed.sum(), 0)])
    return np.concatenate(
        [hidden[is_fed & ~is_read], before, hidden[is_fed & is_read], after, hidden[is_read & ~is_fed]]
    )
