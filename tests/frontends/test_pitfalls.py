"""What users of other tools trip over after the import, from a NIR file through to each chip's own files."""

from itertools import pairwise

import numpy as np
import pytest

import nmc
from tests.frontends.graphs import chain, graph, integrate_and_fire, linear, node

pytestmark = pytest.mark.slow
CHIPS = ("loihi", "spinnaker", "truenorth", "crossbar-ideal")
STEPWISE = {"convention": "norse", "dt": 1.0}


def spikes(size, steps=40, rate=0.4):
    return np.random.default_rng(0).random((2, steps, size)) < rate


def weights(targets, sources, choices=(-1.0, 0.0, 1.0, 2.0)):
    return np.random.default_rng(targets).choice(choices, (targets, sources))


def assert_chip_runs_it(path, chip, inputs, folder, **options):
    """The emitted files give the spikes of the original, with the chip's latency taken out."""
    expected = nmc.run(path, inputs, **options).output
    build = nmc.compile(path, chip, inputs=inputs, out=folder, effort="fast", **options)
    assert expected.any()
    np.testing.assert_array_equal(nmc.run(folder, inputs).output, expected)
    return build


def assert_exact_or_refused(path, chip, inputs, folder, exact, **options):
    if exact:
        assert_chip_runs_it(path, chip, inputs, folder, **options)
    else:
        with pytest.raises(nmc.FitError, match="'1'"):
            nmc.compile(path, chip, inputs=inputs, effort="fast", **options)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("convention", ["norse", "sinabs"])
def test_ties_fall_as_the_convention_says(saved, tmp_path, chip, convention):
    path = saved(chain(6, linear(weights(5, 6)), integrate_and_fire(4.0)))
    assert_chip_runs_it(path, chip, spikes(6), tmp_path, convention=convention, reset="zero")


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("reset", ["subtract-once", "subtract-late", "subtract-guarded"])
def test_a_subtractive_reset_never_turns_into_another(saved, tmp_path, chip, reset):
    path = saved(chain(6, linear(weights(5, 6)), integrate_and_fire(2.0)))
    # SpiNNaker's programs subtract through a synaptic current, which cannot be made to last for ever.
    exact = chip == "crossbar-ideal" or (reset != "subtract-guarded" and chip != "spinnaker")
    assert_exact_or_refused(path, chip, spikes(6), tmp_path, exact, convention="norse", reset=reset)


@pytest.mark.parametrize("chip", [chip for chip in CHIPS if chip != "loihi"])
def test_several_spikes_in_a_step_are_never_clipped(saved, tmp_path, chip):
    path = saved(chain(6, linear(weights(5, 6)), integrate_and_fire(1.0)))
    assert_exact_or_refused(path, chip, spikes(6), tmp_path, chip == "crossbar-ideal", convention="sinabs")


def test_loihi_sends_several_spikes_in_a_step_by_a_ladder(saved, tmp_path):
    path = saved(chain(6, linear(weights(5, 6)), integrate_and_fire(1.0)))

    def counts(**options):
        nmc.compile(path, "loihi", inputs=spikes(6), out=tmp_path, effort="fast", convention="sinabs", **options)
        expected = nmc.run(path, spikes(6), convention="sinabs", **options).output
        assert expected.max() > 2
        return nmc.run(tmp_path, spikes(6)).output.round(), expected

    np.testing.assert_array_equal(*counts(floor=-np.inf))
    # Floors give the rungs scales on which whole weights are rounded, so a tie may fire a step late.
    found, expected = counts()
    assert np.abs(found - expected).max() <= 1
    assert found.sum() == pytest.approx(expected.sum(), rel=0.02)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_skip_path_and_a_bias_stay_in_step(saved, tmp_path, chip):
    nodes = {"in": node("Input", shape=[6]), "out": node("Output"), "skip": linear(weights(3, 6))}
    nodes |= {"w1": linear(weights(5, 6)), "w2": linear(weights(4, 5))}
    nodes |= {"w3": node("Affine", weight=weights(3, 4), bias=np.ones(3))}
    nodes |= {f"n{layer}": integrate_and_fire(2.0) for layer in (1, 2, 3)}
    line = ["in", "w1", "n1", "w2", "n2", "w3", "n3", "out"]
    path = saved(graph(nodes, [*pairwise(line), ("in", "skip"), ("skip", "n3")]))
    assert_chip_runs_it(path, chip, spikes(6), tmp_path, **STEPWISE)


@pytest.mark.parametrize(("chip", "limit"), [("loihi", 62), ("spinnaker", 16), ("truenorth", 15)])
@pytest.mark.parametrize("beyond", [-1, 0, 1, 2])
def test_delays_around_the_limit_of_a_synapse(saved, tmp_path, chip, limit, beyond):
    delay = node("Delay", delay=[1.0, limit + beyond])
    path = saved(chain(2, integrate_and_fire(0.5), delay, linear([[1.0, 1.0]]), integrate_and_fire(0.5)))
    assert_chip_runs_it(path, chip, spikes(2, steps=90, rate=0.1), tmp_path, **STEPWISE)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_layer_larger_than_a_core_is_split_and_its_neurons_can_be_found(saved, tmp_path, chip):
    conv = node("Conv2d", weight=weights(2, 9, (0.0, 1.0)).reshape(2, 1, 3, 3), padding=1)
    path = saved(chain((1, 24, 24), conv, integrate_and_fire(2.0)))
    assert_chip_runs_it(path, chip, spikes(576, steps=8, rate=0.1), tmp_path, **STEPWISE)
    with np.load(tmp_path / "mapping.npz") as mapping:
        first = mapping["start"][mapping["population"].tolist().index("1")]
        places = np.array([mapping[name][first : first + 1152] for name in ("x", "y", "core")])
    assert places.min() >= 0
    assert np.unique(places, axis=1).shape[1] > 1


@pytest.mark.parametrize("chip", ["mesh", "loihi", "truenorth"])
def test_small_populations_share_a_core(saved, tmp_path, chip):
    layers = [layer for _ in range(8) for layer in (linear(np.eye(3)), integrate_and_fire(0.5))]
    path = saved(chain(3, *layers))
    # By default they may spread over the cores of one router, which costs no energy and shortens the step.
    assert assert_chip_runs_it(path, chip, spikes(3), tmp_path, **STEPWISE).report.metrics["hops"] == 0
    assert nmc.compile(path, chip, inputs=spikes(3), objective="cores", **STEPWISE).report.metrics["cores"] == 1


@pytest.mark.parametrize("chip", ["loihi", "spinnaker"])
def test_pruned_weights_cost_no_synapses(saved, tmp_path, chip):
    path = saved(chain(200, linear(np.eye(200)), integrate_and_fire(0.5)))
    assert assert_chip_runs_it(path, chip, spikes(200, steps=8), tmp_path, **STEPWISE).network.synapses <= 400


@pytest.mark.parametrize("chip", ["loihi", "spinnaker", "crossbar-ideal"])
def test_a_non_spiking_readout_keeps_its_values(saved, tmp_path, chip):
    hidden = linear(weights(5, 6)), integrate_and_fire(2.0)
    for readout in ([], [node("LI", tau=4.0, r=4.0, v_leak=0.0)]):
        path, inputs = saved(chain(6, *hidden, linear(weights(3, 5)), *readout)), spikes(6)
        nmc.compile(path, chip, inputs=inputs, out=tmp_path, effort="fast", **STEPWISE)
        np.testing.assert_allclose(
            nmc.run(tmp_path, inputs).output, nmc.run(path, inputs, **STEPWISE).output, atol=0.05
        )
