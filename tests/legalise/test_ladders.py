"""Several spikes in a step and graded spikes, on chips that send single plain spikes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from nmc.ir.vocabulary import Feature
from tests.core.networks import lowered_for
from tests.legalise.chips import layer, toy

PLAIN = [Feature.MULTI_SPIKE, Feature.GRADED_SPIKES, Feature.SENDS_VOLTAGE]


def graded(model):
    return model.with_parameters({"firing.graded": True})


def counting(decay=1.0, **more):
    return nmc.LIF(decay, **{"test": ">=", "reset": "subtract", "multi_spike": True} | more)


def two_layers(first, second, seed=0, step=0.25):
    random = np.random.default_rng(seed)
    builder = nmc.NetworkBuilder()
    source, hidden, out = builder.input("in", 5), builder.add("hidden", 4, first), builder.add("out", 3, second)
    builder.dense(source, hidden, step * random.integers(-2, 5, (4, 5)))
    if first.spiking:
        builder.dense(hidden, hidden, -step * np.eye(4)[::-1], delay=2)
    builder.dense(hidden, out, 0.25 * random.integers(-1, 4, (3, 4)))
    return builder.build(out)


def inputs(seed=0):
    return (np.random.default_rng(seed).random((3, 24, 5)) < 0.5).astype(np.uint8)


def assert_same(network, other, given):
    expected, found = (nmc.run(each, given) for each in (network, other))
    for name in ("hidden", "out"):
        np.testing.assert_array_equal(found[name], expected[name])
    return expected


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    decay=st.sampled_from([0.0, 0.5, 1.0]),
    current_decay=st.sampled_from([0.0, 0.25]),
    test=st.sampled_from([">", ">="]),
    floor=st.sampled_from([-np.inf, -0.5]),
    bias=st.sampled_from([0.0, 0.125]),
    initial=st.sampled_from([0.0, 0.5]),
    seed=st.integers(0, 100),
)
def test_counts_are_exact(seed, **parameters):
    network = two_layers(counting(**parameters, threshold=np.array([0.75, 1, 1, 1.5])), counting(), seed)
    lowered = lowered_for(toy(PLAIN, delays=(1, 9)), network, inputs(seed))
    assert not any(p.model.features() & set(PLAIN) for p in lowered.populations)
    assert_same(network, lowered, inputs(seed))


@pytest.mark.parametrize(
    "model",
    [
        graded(nmc.IF(2.0)),
        graded(nmc.IF(2.0, test=">=", reset_value=-1.0, floor=-2.0)),
        graded(nmc.IF(6.0, reset="subtract")),
        graded(nmc.LIF(0.0, 1.5, bias=1.0)),
        counting(threshold=3.0, reset="value"),
    ],
)
def test_voltages_that_take_few_values_are_exact(model):
    network = two_layers(model, nmc.IF(2.0), step=1.0)
    given = inputs() & inputs(1)
    run = assert_same(network, lowered_for(toy(PLAIN, delays=(1, 9)), network, given), given)
    assert len(np.unique(run["hidden"])) > 2


@pytest.mark.parametrize("target", ["loihi", "loihi2", "spinnaker", "spinnaker2"])
@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_a_build_counts_as_the_network_does(target, decay, tmp_path):
    """The thresholds lie between the voltages, so that the chip's rounding decides no spike."""
    network = two_layers(counting(decay, threshold=0.83), counting(0.0, threshold=0.57))
    nmc.compile(network, target, inputs=inputs(), out=tmp_path / "build")
    expected, found = nmc.run(network, inputs()), nmc.run(tmp_path / "build", inputs())
    assert expected["hidden"].max() > 1 < expected.output.max()
    assert np.isclose(found.output, expected.output, atol=0.01).mean() > 0.97


@pytest.mark.parametrize("target", ["loihi", "spinnaker"])
def test_a_build_sends_graded_spikes(target, tmp_path):
    network = two_layers(graded(nmc.LIF(0.0, 1.5)), nmc.LIF(0.0, 2.1), step=1.0)
    nmc.compile(network, target, inputs=inputs(), out=tmp_path / "build")
    expected, found = nmc.run(network, inputs()), nmc.run(tmp_path / "build", inputs())
    np.testing.assert_allclose(found["hidden"], expected["hidden"], atol=0.01)
    np.testing.assert_array_equal(found.output, expected.output)


def test_the_maximum_of_counts_is_exact(tmp_path):
    builder = nmc.NetworkBuilder()
    source, hidden = builder.input("in", 5), builder.add("hidden", 4, counting(0.0, threshold=0.83))
    pool, out = builder.add("pool", 2, nmc.Maximum(ways=2)), builder.add("out", 2, counting(0.0, threshold=0.57))
    builder.dense(source, hidden, 0.25 * np.random.default_rng(0).integers(-2, 5, (4, 5)))
    for way in range(2):
        builder.sparse(hidden, pool, [way, way + 2], [0, 1], 2.0, receptor=way)
    builder.dense(pool, out, [[0.25, 0.0], [0.25, 0.125]])
    network = builder.build(out)
    nmc.compile(network, "loihi", inputs=inputs(), out=tmp_path / "build")
    expected, found = nmc.run(network, inputs()), nmc.run(tmp_path / "build", inputs())
    assert expected["pool"].max() > 2
    for name in ("pool", "out"):
        np.testing.assert_allclose(found[name], expected[name], atol=0.05)


def test_a_run_says_when_its_inputs_pass_the_top_of_a_ladder(tmp_path):
    build = nmc.compile(layer(counting(), [[1.0, 1.0]]), "loihi", inputs=np.ones((1, 8, 2)), out=tmp_path / "build")
    assert any("exact up to 3 a step" in note for note in build.report.notes)
    burst = np.zeros((1, 8, 2))
    burst[0, 0] = 2
    run = nmc.run(build, burst)
    assert run.output.ravel().round().tolist() == [3, 1, 0, 0, 0, 0, 0, 0]
    assert any("'out' sends up to 4" in note for note in run.network.notes)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (counting(threshold=0.01), "the pass ladders allows 16"),
        (counting(refractory=2), "cannot share a refractory period"),
        (counting(0.9, reset="value"), "what a reset to a value takes off depends on the voltage"),
        (graded(nmc.LIF(0.9)), "a spike's value depends on the voltage"),
    ],
)
def test_what_no_ladder_can_do_is_refused_with_its_reason(model, message):
    with pytest.raises(nmc.FitError, match=message):
        lowered_for(toy(PLAIN), two_layers(model, nmc.IF()), inputs())


def test_no_ladder_is_built_beside_a_neuron_that_is_approximated():
    network = two_layers(counting(), nmc.IF(refractory=1))
    build = nmc.compile(network, toy([*PLAIN, Feature.REFRACTORY]), inputs=inputs(), approximate=True, min_fidelity=0)
    assert build.network.neurons == network.neurons
