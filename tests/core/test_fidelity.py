import re
from dataclasses import replace

import nir
import numpy as np
import pytest

import nmc
from nmc.report.summary import agreement
from nmc.sim.fidelity import fidelity
from tests.core.networks import layered, spikes


def scaled(network, *factors):
    pairs = zip(network.projections, factors, strict=True)
    return replace(network, projections=tuple(replace(p, weight=p.weight * factor) for p, factor in pairs))


def relay(weights):
    builder = nmc.NetworkBuilder()
    source, target = builder.input("in", 2), builder.add("out", 2, nmc.IF(test=">="))
    builder.dense(source, target, np.diag(weights))
    return builder.build(target)


def test_it_is_the_share_of_spikes_kept_and_a_silent_sample_has_no_class():
    inputs = np.repeat([[[1, 0]], [[0, 1]]], 4, axis=1)
    score = fidelity(nmc.run(relay([1, 1]), inputs), nmc.run(relay([0, 0.5]), inputs))
    assert score.value == pytest.approx(1 - (4 + 2) / (8 + 2))
    assert score.class_agreement == 0.5


def test_outputs_that_never_fire_do_not_pass_for_faithful():
    network = scaled(layered(), 1, 0)
    report = nmc.compile(network, inputs=spikes(network), effort="fast").report
    assert (report.fidelity.value, report.fidelity.class_agreement) == (1, None)
    assert "no output fired" in report.notes[0]
    with pytest.raises(nmc.CheckError, match="lost in 'hidden'"):
        nmc.compile(network, inputs=spikes(network), rewrites=[lambda given: scaled(given, 0.4, 1)])


def heads(*sizes, model=None):
    """Outputs named by their position, each neuron of which repeats one input."""
    builder = nmc.NetworkBuilder()
    source, first = builder.input("in", sum(sizes)), 0
    outputs = [builder.add(f"head{index}", size, model or nmc.IF(test=">=")) for index, size in enumerate(sizes)]
    for output in outputs:
        builder.dense(source, output, np.eye(output.size, source.size, first))
        first += output.size
    return builder.build(*outputs)


def shortfalls(network, expected, found, minimum=0.9):
    """Between two runs that put out these counts, each given as (samples, neurons)."""
    steps = np.arange(max(np.max(expected), np.max(found)))[:, None]
    runs = [nmc.run(network, steps < np.array(counts)[:, None]) for counts in (expected, found)]
    return [(each.population, bool(each.classes)) for each in fidelity(*runs).shortfalls(minimum)]


def test_a_large_output_does_not_hide_a_wrong_one():
    network = heads(200, 2)
    inputs = np.random.default_rng(0).random((1, 100, 202)) < 0.3
    halve = [lambda given: scaled(given, 1, 0.5)]
    with pytest.raises(nmc.CheckError, match=r"fidelity of 'head1' is 0\.6"):
        nmc.compile(network, inputs=inputs, rewrites=halve)
    build = nmc.compile(network, inputs=inputs, rewrites=halve, min_fidelity=0.6, effort="fast")
    assert build.metrics["fidelity"] > 0.99
    assert f"{build.report.fidelity.held['head1']:.3f} in 'head1'" in str(build)


@pytest.mark.parametrize(
    "expected, found, fails",
    [(3, 0, False), (5, 0, True), (4, 7, False), (20, 26, False), (20, 40, True), (300, 400, True), (300, 330, False)],
)
def test_few_spikes_get_an_allowance(expected, found, fails):
    assert bool(shortfalls(heads(1), [[expected]], [[found]])) == fails
    assert shortfalls(heads(1), [[expected]], [[found]], minimum=1)
    assert not shortfalls(heads(1), [[expected]], [[found]], minimum=0)


@pytest.mark.parametrize(
    "changed, samples, winner, fails",
    [(4, 20, 103, True), (3, 20, 103, False), (4, 40, 103, False), (5, 40, 103, True), (20, 20, 101, False)],
)
def test_classes_are_held_but_for_close_calls_and_a_few_samples(changed, samples, winner, fails):
    expected = np.tile([winner, 100], (samples, 1))
    found = np.vstack([expected[:changed, ::-1], expected[changed:]])
    assert shortfalls(heads(2), expected, found) == [("head0", True)] * fails
    assert len(shortfalls(heads(1, 1), expected, found)) == fails


def test_a_readout_that_changes_its_classes_fails_though_its_values_are_close():
    network, inputs = heads(2, model=nmc.Integrator(0.9)), np.tile([1.0, 0.99], (10, 6, 1))
    with pytest.raises(nmc.CheckError, match="'head0' gives the same class in 0 of 10 samples"):
        nmc.compile(network, inputs=inputs, rewrites=[lambda given: scaled(given, np.array([0.98, 1]))])


def test_the_blame_goes_to_the_layer_that_changed_not_to_one_that_magnifies_the_change():
    builder = nmc.NetworkBuilder()
    source, first = builder.input("in", 8), builder.add("first", 8, nmc.IF(reset="subtract"))
    second = builder.add("second", 8, nmc.IF(bias=-0.2, floor=0))
    builder.dense(source, first, np.eye(8) * 0.6)
    builder.dense(first, second, np.eye(8) * 0.4)
    network, inputs = builder.build(second), np.ones((1, 400, 8))
    weaker = scaled(network, 0.9, 1)
    layers = fidelity(nmc.run(network, inputs), nmc.run(weaker, inputs)).layers
    assert layers["first"] - layers["second"] > 1 - layers["first"]
    with pytest.raises(nmc.CheckError, match="lost in 'first'") as failure:
        nmc.compile(network, inputs=inputs, rewrites=[lambda _: weaker])
    assert "--inputs" not in str(failure.value)


def test_the_cause_is_named_and_the_advice_to_accept_it_works():
    network, settings = layered(), {"weights.bits": 2, "weights.tolerance": 1}
    with pytest.raises(nmc.CheckError, match=r"cause: the weight of .* is rounded by") as failure:
        nmc.compile(network, "crossbar-ideal", settings=settings, min_fidelity=0.999)
    assert "give real --inputs" in str(failure.value) and "weights.bits" in str(failure.value)
    accepted = float(re.search(r"--min-fidelity ([\d.]+) to accept", str(failure.value))[1])
    build = nmc.compile(network, "crossbar-ideal", settings=settings, min_fidelity=accepted, effort="fast")
    assert "fidelity on real data is not known" in str(build)


def test_a_zero_reset_is_advised_only_where_it_works(tmp_path):
    nodes = nir.Input(np.array([4])), nir.Linear(np.eye(4) * 3.5), nir.IF(np.ones(4), np.ones(4))
    nir.write(tmp_path / "bursts.nir", nir.NIRGraph.from_list(*nodes))
    inputs = np.tile(np.arange(200)[:, None] % 2, (1, 1, 4))
    choices = {"inputs": inputs, "convention": "sinabs", "approximate": True, "effort": "fast"}
    choices["passes"] = "fit-neurons=,ladders="  # either would mend the loss
    with pytest.raises(nmc.CheckError, match=r"(?s)cause: approximated.*remedy: --reset zero"):
        nmc.compile(tmp_path / "bursts.nir", "loihi", **choices)
    assert "not known" not in str(nmc.compile(tmp_path / "bursts.nir", "loihi", reset="zero", **choices))
    with pytest.raises(nmc.CheckError) as failure:
        nmc.compile(tmp_path / "bursts.nir", "loihi", rewrites=[lambda given: scaled(given, 0.1)], **choices)
    assert "--reset zero" not in str(failure.value)


def test_rounding_never_hides_a_loss():
    assert agreement(0.9999, 199 / 200, 200).endswith(
        "0.999 against floating point; the same class in 199 of 200 samples"
    )
