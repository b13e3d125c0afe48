"""The mapper for cores that share a multicast tree."""

from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.ir.neurons import Unmodelled
from nmc.ir.spikes import Activity

GROUPS, SIZE = 6, 32
CHIPS = {
    "spinnaker": {"core.neurons": 4},
    "mesh": {"core.neurons": 4, "mesh.cores_per_router": 8, "cost.delivery": "tree", "noc.tick_ns": 1e6},
}


def cliques(name):
    """Groups that talk only among themselves, and each fit a router. Neuron i has the number name[i]."""
    group, builder = np.arange(GROUPS * SIZE) // SIZE, nmc.NetworkBuilder()
    pre, post = np.nonzero(group[:, None] == group)
    cells = builder.add("cells", len(group), Unmodelled())
    builder.sparse(cells, cells, name[pre], name[post], 1.0, delay=1)
    return replace(builder.build(), activity=Activity(np.ones(len(group)), 10))


@pytest.mark.parametrize("target", CHIPS)
def test_groups_are_found_however_the_neurons_are_numbered(target):
    network = cliques(np.random.default_rng(0).permutation(GROUPS * SIZE))
    found = nmc.map(network, target, settings=CHIPS[target], passes="map-for-trees").metrics
    filled = nmc.map(network, target, settings=CHIPS[target], partitioner="sequential").metrics
    assert found["cores"] == GROUPS * SIZE / 4
    assert found["hops"] <= filled["hops"] / 2


def test_a_chip_without_trees_gets_the_multilevel_search():
    network, chip = cliques(np.arange(GROUPS * SIZE)), {"core.neurons": 16}
    named, usual = (nmc.map(network, settings=chip, passes=edit).metrics for edit in ("map-for-trees", ()))
    assert named == usual
