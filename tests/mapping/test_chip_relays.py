"""Relays between chips."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from nmc.passes.expand import chip_relays

TWO_CHIPS = {"mesh.chip": [4, 1], "mesh.width": 8, "mesh.height": 1, "cost.chip_link_pj": 520, "core.neurons": 4}
WITHOUT = "relay-between-chips="


def fan(delay=0, plasticity=None):
    """One input on the first chip reaches twelve cells, which fill three of the four cores of the second."""
    builder = nmc.NetworkBuilder()
    source, cells = builder.input("in", 1), builder.add("cells", 12, nmc.IF(1.5))
    builder.sparse(source, cells, np.zeros(12, int), np.arange(12), 1.0, delay=delay, plasticity=plasticity)
    return builder.build(cells)


def compiled(network, chip=TWO_CHIPS, objective="noc-energy", **choices):
    pins = {"in": (3, 0, 3, 0), "cells": (4, 0, 6, 0)}
    return nmc.compile(network, inputs=np.ones((10, 1)), settings=chip, pins=pins, objective=objective, **choices)


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_a_spike_crosses_once_in_place_of_three_times(tmp_path, delay):
    assert compiled(fan(delay), passes=WITHOUT).metrics["chip_crossings"] == 30
    build = compiled(fan(delay), out=tmp_path)
    assert build.metrics["chip_crossings"] == 10 and "1 relay neurons save 67%" in repr(build)
    assert nmc.verify(tmp_path).exact
    assert np.array_equal(nmc.run(tmp_path, np.ones((10, 1))).output, nmc.run(fan(delay), np.ones((10, 1))).output)


def test_no_relay_is_added_where_it_does_not_pay_or_has_no_room():
    assert compiled(fan(), TWO_CHIPS | {"cost.chip_link_pj": 5}, "energy").network.neurons == 13
    assert compiled(fan(), TWO_CHIPS | {"mesh.width": 7}).network.neurons == 13
    assert compiled(fan(), objective="cores").metrics["cores"] == 4


def test_a_plastic_synapse_keeps_its_source():
    rule = nmc.STDP(pre_decay=0.9, post_decay=0.9, potentiation=0.01, depression=0.01, weakest=0, strongest=2)
    assert compiled(fan(2, rule)).network.neurons == 13


def test_a_scored_mapping_gets_relays_only_if_it_had_them():
    for passes in (WITHOUT, None):
        build = compiled(fan(), passes=passes or ())
        scored = nmc.score(fan(), build, inputs=np.ones((10, 1)), settings=TWO_CHIPS, objective="noc-energy")
        assert scored.metrics["chip_crossings"] == build.metrics["chip_crossings"]


def test_the_proof_catches_a_relay_with_a_wrong_synapse_that_changes_no_spike(monkeypatch):
    split = chip_relays._Detours.split

    def nudged(*arguments):
        return [replace(p, weight=p.weight * 1.01) if "relay" in p.source else p for p in split(*arguments)]

    monkeypatch.setattr(chip_relays._Detours, "split", nudged)
    with pytest.raises(nmc.CheckError, match="verification failed"):
        compiled(fan())


@settings(max_examples=4)
@given(st.integers(0, 2**32), st.integers(0, 2))
def test_relayed_networks_are_exact_and_keep_every_limit(seed, least_delay):
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder()
    image, maps = builder.input("image", (1, 5, 5)), builder.add("maps", (2, 5, 5), nmc.LIF(0.9))
    pool = builder.add("pool", 60, nmc.IF(reset="subtract", multi_spike=True))
    builder.conv(image, maps, random.random((2, 1, 3, 3)), 1, 1, delay=least_delay)
    builder.dense(maps, pool, random.normal(0.05, 0.1, (60, 50)), delay=least_delay)
    pre, post = random.integers(60, size=(2, 500))
    builder.sparse(pool, pool, pre, post, random.normal(0, 0.05, 500), delay=random.integers(1, 4, 500) + least_delay)
    chip = {"mesh.chip": [3, 2], "mesh.width": 6, "mesh.height": 6, "cost.chip_link_pj": 520}
    choices = {
        "settings": chip | {"core.neurons": 10, "core.axons": 100},
        "partitioner": "sequential",
        "effort": "fast",
    }
    choices |= {"inputs": random.random((1, 12, 25)) < 0.3, "objective": "noc-energy"}
    relayed, plain = (nmc.compile(builder.build(pool), passes=passes, **choices) for passes in ((), WITHOUT))
    assert relayed.report.verification.exact
    assert relayed.metrics["chip_crossings"] < plain.metrics["chip_crossings"]


def on_two_loihis(target, network, **choices):
    """The hub is on one chip, and the cells fill six cores of the other."""
    size = {"loihi": "core.compartments", "loihi2": "core.neurons"}[target]
    chips = {"mesh.chip": [2, 1], "mesh.width": 4, "mesh.height": 1, "cost.chip_link_pj": 5000, size: 4}
    choices |= {"pins": {"hub": (0, 0, 1, 0), "cells": (2, 0, 3, 0)}, "objective": "noc-energy", "effort": "fast"}
    return nmc.compile(network, target, inputs=SPIKES, settings=chips, **choices)


def layers(delay, floor=-np.inf):
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source, hub = builder.input("in", 2), builder.add("hub", 2, nmc.IF(1.5))
    cells = builder.add("cells", 24, nmc.IF(8.5, bias=1, floor=floor))
    builder.dense(source, hub, np.eye(2))
    builder.dense(hub, cells, random.integers(-3, 8, (24, 2)), delay=delay)
    return builder.build(cells)


SPIKES = np.random.default_rng(0).random((1, 30, 2)) < 0.7


@pytest.mark.parametrize("target", ["loihi", "loihi2"])
@pytest.mark.parametrize(
    ("delay", "floor", "passes"), [(3, -np.inf, ()), (20, -4, ()), (0, -np.inf, "retime{spare_steps=1}")]
)
def test_an_integer_neuron_relays_on_loihi(tmp_path, target, delay, floor, passes):
    network = layers(delay, floor)
    plain = on_two_loihis(target, network, passes=WITHOUT)
    build = on_two_loihis(target, network, passes=passes, out=tmp_path)
    assert plain.metrics["chip_crossings"] == 6 * build.metrics["chip_crossings"] > 0
    assert nmc.verify(tmp_path).exact
    assert np.array_equal(nmc.run(tmp_path, SPIKES).output, nmc.run(network, SPIKES).output)


def test_a_price_for_the_links_between_chips_alone_is_counted():
    build = on_two_loihis("loihi2", layers(3))
    assert build.metrics["total_energy_pj"] == build.metrics["noc_energy_pj"] == 5000 * build.metrics["chip_crossings"]
    assert "on_chip_noc_energy_pj" in build.report.not_counted


def test_a_synapse_of_one_step_has_no_time_for_a_relay_on_loihi():
    assert on_two_loihis("loihi", layers(0)).network.neurons == layers(0).neurons
