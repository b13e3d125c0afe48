"""An analog first layer and a readout run on the host, on every target."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import nmc
from nmc.build import configuration
from nmc.ir.parts import Linear
from nmc.passes.legalise.counters import Counted, with_readout_counts
from nmc.sim.host import Host


def pixels_to_readout():
    rng, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    pixels = builder.input("pixels", 12)
    first, hidden = (builder.add(name, size, nmc.IF(reset="subtract")) for name, size in (("first", 10), ("hidden", 8)))
    logits = builder.add("logits", 3, nmc.Neuron(membrane=Linear(decay=0.0, bias=0.01), firing=None))
    readout = builder.add("readout", 3, nmc.Integrator(0.5))
    builder.dense(pixels, first, rng.normal(0.05, 0.1, (10, 12)))
    builder.dense(first, hidden, rng.integers(-1, 3, (8, 10)) / 8)
    builder.dense(hidden, logits, rng.normal(0, 1, (3, 8)))
    builder.dense(logits, readout, np.eye(3))
    return builder.build(readout), np.repeat(rng.random((6, 1, 12)), 30, axis=1)


@pytest.mark.parametrize("target", ["loihi", "spinnaker", "truenorth", "crossbar"])
def test_the_ends_run_on_the_host_and_the_files_give_the_whole_output(target, tmp_path):
    network, inputs = pixels_to_readout()
    build = nmc.compile(network, target, inputs=inputs, approximate=target == "spinnaker", out=tmp_path / "build")
    assert build.report.verification.host == ("first", "logits", "readout")
    assert build.metrics["host_neurons"] == 16
    assert build.metrics["host_operations_per_sample"] == 30 * (120 + 24 + 9 + 16)
    assert "'first' before the chip and 'logits', 'readout' after the chip" in repr(build)
    assert nmc.verify(build).host == build.report.verification.host
    run, original = nmc.run(build, inputs[::-1], record=["first", "hidden"]), nmc.run(network, inputs[::-1])
    assert np.array_equal(run["first"], original["first"])
    assert run.fidelity.value == pytest.approx(build.metrics["fidelity"], abs=0.01)
    if target == "truenorth":  # it holds these weights exactly
        assert np.allclose(run.output, original.output)
    assert not nmc.replay(build, inputs[:1]).faults


def test_a_chip_that_holds_everything_needs_no_host():
    network, inputs = pixels_to_readout()
    build = nmc.compile(network, "mesh", inputs=inputs)
    assert not build.report.verification.host
    assert "host_neurons" not in build.metrics


def test_the_host_can_be_forbidden():
    network, inputs = pixels_to_readout()
    with pytest.raises(nmc.InputError, match="'pixels' holds fractions or negative values, but this chip takes spikes"):
        nmc.compile(network, "loihi", inputs=inputs, host="none")


def test_the_proof_covers_the_file_of_the_host(tmp_path):
    network, inputs = pixels_to_readout()
    folder = nmc.compile(network, "loihi", inputs=inputs, out=tmp_path / "build").folder
    host = configuration.load_host(folder / "config")
    *others, last = host.network.projections
    changed = replace(host.network, projections=(*others, replace(last, weight=last.weight[::-1])))
    configuration.save_host(folder / "config", replace(host, network=changed))
    with pytest.raises(nmc.CheckError, match=r"host\.npz does not hold"):
        nmc.verify(folder)
    (folder / "config/host.npz").unlink()
    with pytest.raises(nmc.CheckError, match=r"host\.npz does not hold"):
        nmc.verify(folder)


def test_counts_are_offered_and_put_the_first_layer_on_the_chip(tmp_path):
    network, inputs = pixels_to_readout()
    assert any(
        "--host input-counts would" in note for note in nmc.compile(network, "loihi", inputs=inputs).report.notes
    )
    build = nmc.compile(network, "loihi", inputs=inputs, host="input-counts", out=tmp_path / "build")
    assert build.report.verification.host == ("pixels.counts", "logits", "readout")
    assert nmc.run(build, inputs).fidelity.value > 0.95
    with pytest.raises(nmc.FitError, match="negative values"):
        nmc.compile(network, "loihi", inputs=inputs - 0.1, host="counts")


def wide_readout(model, rate=0.1):
    """The chip holds the hidden layer exactly, and TrueNorth the readout's weights too."""
    rng, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source, hidden = builder.input("in", 60), builder.add("hidden", 60, nmc.IF(0.5))
    readout = builder.add("readout", 4, model)
    builder.dense(source, hidden, np.eye(60))
    builder.dense(hidden, readout, rng.choice([-0.25, 0.25, 0.5], (4, 60)), delay=2)
    return builder.build(readout), rng.random((6, 40, 60)) < 2 * rate * rng.random((6, 1, 60))


@pytest.mark.parametrize("rate", [0.02, 0.2, 0.9])
def test_the_counts_of_a_readout_never_stray_by_over_half_a_spike(rate):
    network, inputs = wide_readout(nmc.Integrator(1.0, bias=0.1), rate)
    run = nmc.run(network, inputs)
    counted = with_readout_counts(Counted(network), Host.of(network, (), ["readout"]), run).network
    (quantum,) = {float(projection.weight[0]) for projection in counted.into("readout")}
    assert np.abs(nmc.run(counted, inputs).output - run.output).max() <= quantum / 2 + 1e-4
    assert (len(counted.populations) - 3) * run["hidden"].mean() <= 1


def test_counts_are_offered_and_put_the_sums_of_a_readout_on_the_chip(tmp_path):
    network, inputs = wide_readout(nmc.Integrator(0.5))
    plain = nmc.map(network, "truenorth", inputs=inputs)
    assert any("--host readout-counts would" in note for note in plain.report.notes)
    build = nmc.compile(network, "truenorth", inputs=inputs[:4], host="readout-counts", out=tmp_path / "build")
    assert build.metrics["host_operations_per_sample"] < plain.metrics["host_operations_per_sample"] / 4
    assert nmc.verify(build).host == ("readout",)
    assert nmc.run(build, inputs[4:]).fidelity.value > 0.97
    activity = nmc.run(network, inputs).activity().counts
    assert nmc.map(network, "truenorth", inputs=inputs, activity=activity, host="counts").metrics["host_neurons"] == 4


def test_counts_that_lose_the_output_are_not_offered():
    network, inputs = wide_readout(nmc.Integrator(0.5), rate=0.9)
    assert not any("--host" in note for note in nmc.map(network, "truenorth", inputs=inputs[:, :4]).report.notes)


def test_a_layer_of_values_between_spiking_ones_is_no_end():
    builder = nmc.NetworkBuilder()
    models = {"a": nmc.IF(), "values": nmc.Integrator(0.5), "b": nmc.IF()}
    layers = [builder.input("in", 2), *(builder.add(name, 2, model) for name, model in models.items())]
    for source, target in pairwise(layers):
        builder.dense(source, target, np.eye(2))
    with pytest.raises(nmc.FitError, match="'values' uses its voltage as the input"):
        nmc.compile(builder.build(layers[-1]), "loihi")
