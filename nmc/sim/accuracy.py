"""How often a run gives the right class."""

from __future__ import annotations

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.ir.network import Network
from nmc.sim.network import Run


def check_labels(labels: Array, network: Network) -> None:
    classes = sum(network[name].size for name in network.outputs)
    if classes < 2:
        raise InputError(f"labels need a network with an output neuron for each class, and this one has {classes}")
    if labels.max() >= classes:
        raise InputError(f"a label is {labels.max()}, but the network's outputs are the classes 0 to {classes - 1}")


def accuracy(run: Run, labels: Array) -> float:
    return float(np.mean(run.classes == labels))
