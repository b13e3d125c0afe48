"""On several chips. Every compile proves that its files fire as the lowered network does."""

import numpy as np

import nmc
from tests.truenorth.networks import random_inputs

SMALL_CHIPS = {"core.neurons": 32, "core.axons": 32, "mesh.chip": [4, 4]}


def scattered_layers(size=96, fan_in=8):
    """Each neuron takes random sources, so each source reaches several cores of each chip."""
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source = builder.input("in", 16)
    for layer in range(3):
        target = builder.add(f"layer{layer}", size, nmc.IF(random.integers(3, 9, size)))
        pre = np.concatenate([random.choice(source.size, fan_in, replace=False) for _ in range(size)])
        builder.sparse(source, target, pre, np.arange(size).repeat(fan_in), random.choice([2, 1, -1], len(pre)))
        source = target
    return builder.build(source)


def with_and_without(**options):
    network = scattered_layers()
    options |= {"inputs": random_inputs(network, steps=40), "settings": SMALL_CHIPS, "effort": "fast"}
    edits = (), "add-copies{between_chips=false}"
    return (nmc.compile(network, "truenorth", passes=edit, **options).metrics for edit in edits)


def test_a_spike_crosses_once_to_a_splitter():
    relayed, plain = with_and_without(objective="noc-energy")
    assert relayed["chip_crossings"] < 0.85 * plain["chip_crossings"]
    assert relayed["fidelity"] == 1


def test_a_score_says_when_it_leaves_out_the_mappings_splitters():
    network = scattered_layers()
    options = {"inputs": random_inputs(network), "settings": SMALL_CHIPS, "objective": "noc-energy", "effort": "fast"}
    scored = nmc.score(network, nmc.map(network, "truenorth", **options), "truenorth", **options)
    assert any("their places are ignored" in note for note in scored.report.notes)


def test_splitters_that_cost_more_than_they_save_are_left_out():
    relayed, plain = with_and_without()
    assert relayed["total_energy_pj"] <= plain["total_energy_pj"]


def test_neurons_numbered_at_random_take_as_few_cores(monkeypatch):
    """Filling in the neurons' order is tried first on a network that counts as large, and must give way."""
    monkeypatch.setattr("nmc.targets.truenorth.filling.FEW", 0)
    monkeypatch.setattr("nmc.targets.truenorth.filling.MOST_MOVABLE", {"normal": 0})
    post = np.arange(400).repeat(4)
    pre, cores = post + np.tile(np.arange(4), 400), []
    for name in (np.arange(403), np.random.default_rng(0).permutation(403)):
        builder = nmc.NetworkBuilder()
        lines, cells = builder.input("lines", 403), builder.add("cells", 403, nmc.IF(2))
        builder.sparse(lines, cells, name[pre], name[post], 1.0)
        cores.append(nmc.map(builder.build(cells), "truenorth", settings=SMALL_CHIPS).metrics["cores"])
    assert cores[1] <= 1.2 * cores[0]
