"""Each approximation, scored on inputs that it was not calibrated on."""

import numpy as np
import pytest

import nmc
from nmc.ir.builder import NetworkBuilder
from nmc.ir.neurons import IF, LIF, CubaLIF, Poisson
from nmc.sim.fidelity import fidelity
from nmc.targets.truenorth.lower import approximate
from tests.public import correct, nmc_cnn, nmnist


def held_out(network, folder, most=1, settings=None, **options):
    """The build, and its fidelity on other inputs."""
    random = np.random.default_rng(1)
    size = network.inputs[0].size
    calibration, scored = random.binomial(most, random.random((2, 12, 1, size)) * 0.3 / most, (2, 12, 120, size))
    chip = nmc.target("truenorth", settings)
    build = nmc.compile(network, chip, inputs=calibration, out=folder, approximate=True, effort="fast", **options)
    return build, fidelity(nmc.run(network, scored), nmc.run(folder, scored)).value


def one_layer(inputs, model, spread=0.25, recurrent=False):
    random, builder = np.random.default_rng(0), NetworkBuilder()
    source, target = builder.input("in", inputs), builder.add("out", 12, model)
    builder.dense(source, target, random.normal(1.5 / inputs, spread * 4 / inputs**0.5, (12, inputs)))
    if recurrent:
        builder.dense(target, target, random.normal(0, 0.1, (12, 12)), delay=1)
    return builder.build(target)


def test_the_example_keeps_its_accuracy(tmp_path):
    network, inputs, labels = nmc.example()
    inputs, labels = np.load(inputs), np.load(labels)
    nmc.compile(network, "truenorth", inputs=inputs[:100], out=tmp_path, approximate=True)
    assert correct(nmc.run(tmp_path, inputs[100:]).output, labels[100:]) >= 90


@pytest.mark.parametrize(
    "model",
    [
        IF(1.0),
        IF(1.0, reset="subtract", floor=-1.0),
        LIF(0.9, 1.0),
        LIF(0.8, 1.0, reset="subtract", bias=0.05),
        CubaLIF(0.5, 0.9, 2.0),
        IF(1.0, refractory=1),
    ],
    ids=["clustered", "floor", "leak", "leak-subtract", "current", "refractory"],
)
def test_neurons_that_the_chip_lacks(tmp_path, model):
    assert held_out(one_layer(64, model), tmp_path)[1] > 0.92


@pytest.mark.parametrize("inputs", [80, 600])
def test_wide_fan_in(tmp_path, inputs):
    assert held_out(one_layer(inputs, IF(2.0, reset="subtract")), tmp_path)[1] > 0.93


def test_a_leaky_neuron_gets_its_partial_sums_within_the_tick(tmp_path, monkeypatch):
    network = one_layer(200, LIF(0.5, 0.5))
    staggered = held_out(network, tmp_path / "staggered", min_fidelity=0)[1]
    monkeypatch.setattr(approximate, "WORTH_STAGGERING", 0)
    assert staggered > max(held_out(network, tmp_path / "pairs", min_fidelity=0)[1] + 0.01, 0.9)


def test_sums_of_sums(tmp_path):
    build, score = held_out(one_layer(300, IF(2.0, reset="subtract")), tmp_path, settings={"core.axons": 32})
    assert score > 0.9
    assert build.network["out.sums'"].lag > build.network["out.sums"].lag


def test_a_loop_keeps_its_delay(tmp_path):
    build, score = held_out(one_layer(100, IF(2.0, reset="subtract"), recurrent=True), tmp_path)
    assert score > 0.9
    assert not any("sums" in population.name for population in build.network.populations)


def test_counts_are_clipped_with_a_note(tmp_path):
    build, score = held_out(one_layer(64, IF(1.0)), tmp_path, most=2)
    assert score > 0.9
    assert any("are sent as one" in note for note in build.report.notes)


def test_a_poisson_source_is_played_by_the_host():
    builder = NetworkBuilder()
    noise, target = builder.add("noise", 20, Poisson(rate=0.02)), builder.add("out", 4, IF(3))
    builder.dense(noise, target, np.ones((4, 20)))
    assert nmc.compile(builder.build(target), "truenorth", approximate=True, steps=500).report.fidelity.value > 0.95


def test_what_is_exact_stays_exact(tmp_path):
    builder = NetworkBuilder()
    source, target = builder.input("in", 64), builder.add("out", 12, IF(15))
    builder.dense(source, target, np.random.default_rng(0).integers(-7, 9, (12, 64)))
    assert held_out(builder.build(target), tmp_path)[1] == 1


@pytest.mark.slow
def test_the_cnn_fits_700_cores(data):
    network, (frames, labels) = nmc_cnn(data), nmnist(data, range(16), binary=False)
    build = nmc.map(network, "truenorth", inputs=frames[:6], approximate=True, effort="fast")
    assert build.metrics["cores"] <= 700
    assert correct(nmc.run(build.network, frames[6:]).output, labels[6:]) >= 9


@pytest.mark.slow
def test_the_cnn_verifies_on_seeded_inputs(data):
    reading = {"convention": "sinabs", "reset": "zero"}
    build = nmc.compile(data / "nir/cnn/cnn_sinabs.nir", "truenorth", approximate=True, **reading)
    assert build.report.verification.exact


def test_inputs_without_a_spike_are_refused_as_proving_nothing():
    with pytest.raises(nmc.CheckError, match="no neuron fired"):
        nmc.compile(one_layer(8, LIF(0.9)), "truenorth", inputs=np.zeros((1, 8, 8)), approximate=True)


def test_a_fitted_neuron_fires_the_same_however_late_it_starts(tmp_path):
    """Its bias would bring it to the threshold while the spikes pass through the layers before it."""
    random, inputs = np.random.default_rng(0), 40
    weight, spikes = random.normal(0, 1 / inputs**0.5, (12, inputs)), random.random((30, 8, inputs)) < 0.3

    def output(relays):
        builder = NetworkBuilder()
        last = builder.input("in", inputs)
        for index in range(relays):
            last, source = builder.add(f"relay{index}", inputs, IF(0.5)), last
            builder.dense(source, last, np.eye(inputs))
        out = builder.add("out", 12, LIF(0.95, 1.0, bias=0.3))
        builder.dense(last, out, weight)
        options = {"axes": "samples,steps", "min_fidelity": 0}
        folder = tmp_path / str(relays)
        nmc.compile(builder.build(out), "truenorth", inputs=spikes, out=folder, approximate=True, **options)
        return nmc.run(folder, spikes, **options).output

    at_once = output(0)
    assert at_once.any()
    assert np.array_equal(output(6), at_once)
