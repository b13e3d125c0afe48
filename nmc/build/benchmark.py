"""`nmc.neurobench`"""

from __future__ import annotations

from typing import Any

from nmc.build.request import read_labels
from nmc.frontends.load import load, nir_tree, traced
from nmc.frontends.nir.as_written import layers_as_written
from nmc.frontends.stimuli import load_inputs
from nmc.sim.accuracy import accuracy
from nmc.sim.network import simulate
from nmc.sim.neurobench import Layers, static_metrics, workload_metrics


def neurobench(
    source: Any, inputs: Any = None, *, labels: Any = None, seed: int = 0, **reading: Any
) -> dict[str, float]:
    """Count NeuroBench's complexity metrics for a network in floating point.

    A NIR graph is counted layer by layer, as it was written. The arguments are as for `nmc.run`.

    Returns:
        The metrics by name. Without `inputs` there are only those of the weights, and `labels` add the accuracy.
    """
    network = load(traced(source, inputs, reading), **reading)
    tree = nir_tree(source)
    layers = Layers.of(network) if tree is None else layers_as_written(tree)
    if inputs is None and network.stimulus is None and labels is None:
        return static_metrics(layers)
    stimulus = load_inputs(inputs, network, [], seed, **reading)
    classes = read_labels(labels, network, stimulus)
    scored = {} if classes is None else {"accuracy": accuracy(simulate(network, stimulus), classes)}
    return static_metrics(layers) | workload_metrics(network, layers, stimulus) | scored
