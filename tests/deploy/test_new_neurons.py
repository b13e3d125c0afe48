"""Adaptation, several spikes in a step, graded spikes and wide layers, on chips that lack them."""

from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.ir.parts import AdaptiveCurrent, AdaptiveThreshold
from nmc.passes.legalise.adaptation import AdaptBySynapses
from tests import public

CURRENT, THRESHOLD = AdaptiveCurrent(decay=0.875, jump=0.125), AdaptiveThreshold(decay=0.875, jump=0.25)


def layer(model, sources=24, strength=0.1, samples=8, rate=0.3):
    """With two sets of inputs: one to calibrate on, and one to score."""
    rng, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source, out = builder.input("in", sources), builder.add("out", 12, model)
    builder.dense(source, out, rng.normal(strength / 2, strength, (12, sources)))
    return builder.build(out), *(rng.random((2, samples, 60, sources)) < rate)


@pytest.mark.parametrize(
    ("parts", "reset", "exact"),
    [
        ((CURRENT,), "value", True),
        ((THRESHOLD,), "subtract", True),
        ((CURRENT, THRESHOLD), "subtract", True),
        ((THRESHOLD,), "value", False),
        ((replace(THRESHOLD, subtracted=True),), "subtract", False),
    ],
)
def test_adaptation_by_synapses_says_truly_whether_it_is_exact(parts, reset, exact):
    network, inputs, _ = layer(replace(nmc.LIF(0.75, gain=1.5, reset=reset), adaptation=parts))
    rewritten, reasons, _ = AdaptBySynapses().rewrite(network, nmc.target("loihi").features)
    assert not rewritten["out"].model.adaptation
    assert np.array_equal(nmc.run(rewritten, inputs).output, nmc.run(network, inputs).output) == exact
    assert (not reasons) == exact


def test_loihi_takes_an_adaptive_threshold_without_approximation():
    network, inputs, _ = layer(replace(nmc.LIF(0.75, reset="subtract"), adaptation=(THRESHOLD,)))
    assert nmc.compile(network, "loihi", inputs=inputs).metrics["fidelity"] > 0.98


@pytest.mark.parametrize("target", ["loihi", "spinnaker"])
@pytest.mark.parametrize(
    ("model", "strength"),
    [
        (replace(nmc.LIF(0.9), adaptation=(replace(THRESHOLD, coupling=0.05),)), 0.2),
        (nmc.LIF(0.95, reset="subtract", multi_spike=True), 0.6),
        (replace(nmc.LIF(0.9), firing=replace(nmc.LIF(0.9).firing, graded=True)), 0.2),
    ],
    ids=["adaptive", "several spikes", "graded"],
)
def test_fitting_beats_the_nearest_model_on_other_inputs(model, strength, target, tmp_path):
    network, inputs, others = layer(model, strength=strength)
    found = {}
    for name, passes in {"nearest": ["ladders=", "fit-neurons="], "fitted": "ladders="}.items():
        options = {"approximate": True, "min_fidelity": 0, "passes": passes, "out": tmp_path / name}
        build = nmc.compile(network, target, inputs=inputs, **options)
        found[name] = nmc.run(build, others, min_fidelity=0.01).fidelity.value
    assert found["fitted"] > max(found["nearest"] + 0.03, 0.9)


@pytest.mark.parametrize("reset", ["value", "subtract"])
def test_8192_sources_reach_a_loihi_neuron_without_approximation(reset):
    network, inputs, _ = layer(nmc.LIF(0.9, reset=reset), sources=8192, strength=0.005, samples=2, rate=0.02)
    build = nmc.compile(network, "loihi", inputs=inputs, effort="fast")
    assert build.network.neurons == network.neurons
    assert build.metrics["fidelity"] > 0.99


@pytest.mark.parametrize("target", ["loihi", "spinnaker"])
def test_the_subtracting_braille_network_keeps_its_class(data, target):
    network, inputs = public.braille(data, "subtract")
    assert nmc.compile(network, target, inputs=inputs, labels=[1], approximate=True).metrics["accuracy"] == 1
