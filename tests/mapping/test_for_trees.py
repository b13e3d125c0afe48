"""The mapper for cores that share a multicast tree."""

from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.ir.neurons import Unmodelled
from nmc.ir.spikes import Activity
from nmc.passes.partition import for_trees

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


def test_the_filled_cores_stand_if_the_search_finds_no_room(monkeypatch):
    def refuse(problem):
        raise nmc.FitError("no room")

    monkeypatch.setattr(for_trees, "map_network", refuse)
    network = cliques(np.arange(GROUPS * SIZE))
    assert nmc.map(network, "spinnaker", settings=CHIPS["spinnaker"]).metrics["cores"] == GROUPS * SIZE / 4


@pytest.mark.parametrize("changes", [{}, {"objective": "noc-energy", "bounds": {"chips": 1}}], ids=["power", "bound"])
def test_one_more_chip_is_not_worth_a_packet(changes):
    problems = []

    def keep(problem, mapping):
        problems.append(replace(problem, **changes))
        return mapping

    nmc.map(cliques(np.arange(GROUPS * SIZE)), "spinnaker", refiners=[keep])
    topology = problems[0].hardware.topology(1)
    live, (one_packet, silence) = np.flatnonzero(topology.live), np.zeros((2, *topology.neighbours.shape))
    one_packet[0, 0] = 1
    together = for_trees._rank(problems[0], topology, live[:2], one_packet)
    assert together < for_trees._rank(problems[0], topology, live[[0, -1]], silence)
