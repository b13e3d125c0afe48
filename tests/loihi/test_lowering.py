"""With weights in sixteenths and no leak nothing is rounded, so the chip must fire exactly as the original does."""

import itertools

import numpy as np
import pytest

import nmc
from nmc.ir.mapping import Problem
from nmc.ir.spikes import Activity
from nmc.passes.traffic import build_traffic
from nmc.targets.loihi.neuron import from_registers
from tests.loihi.networks import layer, spikes

INPUTS = spikes((2, 80, 12))


def compiled(network, folder, inputs=INPUTS, settings=None, **options):
    """The build, and the outputs of its files and of the original."""
    build = nmc.compile(network, nmc.target("loihi", settings), inputs=inputs, out=folder, **options)
    return build, nmc.run(folder, inputs).output, nmc.run(network, inputs).output


EXACT = {
    "greater": nmc.IF(),
    "greater or equal": nmc.IF(test=">="),
    "subtract": nmc.IF(reset="subtract"),
    "subtract at a tie": nmc.IF(reset="subtract", test=">="),
    "subtract late": nmc.IF(0.5, reset="subtract-late"),
    "refractory": nmc.IF(refractory=np.arange(8) * 3),
    "longest refractory": nmc.IF(refractory=62),
    "bias and initial voltage": nmc.IF(bias=np.arange(-2, 6) / 32, initial=np.arange(8) / 8),
    "bias above threshold": nmc.IF(bias=1.5),
    "reset to a value": nmc.IF(-50.0, reset_value=-52.0, initial=-51.0),
    "floor at zero": nmc.IF(floor=0.0, bias=-0.25),
    "floor below zero": nmc.IF(floor=-1.0, bias=-0.375),
    "no memory": nmc.LIF(0.0, 0.5),
    "gains": nmc.IF(gain=np.tile([1, 2], 4), current_gain=0.5),
}


@pytest.mark.parametrize("name", EXACT)
def test_models_that_loihi_runs_exactly(name, tmp_path):
    _, chip, original = compiled(layer(EXACT[name]), tmp_path)
    assert original.sum() > 10
    assert np.array_equal(chip, original)


def test_the_two_threshold_tests_differ_on_these_inputs():
    strict, loose = (nmc.run(layer(EXACT[name]), INPUTS).output for name in ("greater", "greater or equal"))
    assert not np.array_equal(strict, loose)


ROUNDED = {
    "current and bias": nmc.CubaLIF(0.8, 0.9, 4.0, input_bias=0.1),
    "bias on the second receptor": nmc.LIF(0.9, 2.0).with_parameters({"synapses.1.bias": 0.1}),
    "current and subtraction": nmc.CubaLIF(0.7, 0.95, 3.0, reset="subtract"),
    "current and late subtraction": nmc.CubaLIF(0.7, 0.9, 3.0, reset="subtract-late"),
    "millivolts": nmc.LIF(0.9, -50.0, reset_value=-60.0, initial=-65.0, bias=-6.5, gain=6.0),
    "readout": nmc.Integrator(0.9, bias=0.05, current_decay=0.5),
    "readout that grows large": nmc.Integrator(gain=1e6),
}


@pytest.mark.parametrize("name", ROUNDED)
def test_models_that_need_only_rounding(name, tmp_path):
    _, chip, original = compiled(layer(ROUNDED[name]), tmp_path)
    assert np.abs(original).sum() > 50
    assert np.abs(chip.cumsum(1) - original.cumsum(1)).mean() < 0.01 * np.abs(original.cumsum(1)).mean()


INEXACT = {
    "several spikes in a step": nmc.IF(multi_spike=True),
    "guarded reset": nmc.IF(reset="subtract-guarded"),
    "cannot combine with a refractory period": nmc.IF(reset="subtract", refractory=1),
    "refractory for 63 steps": nmc.IF(refractory=63),
    "decay outside": nmc.LIF(1.01),
    "floor above": nmc.IF(floor=0.1),
}


@pytest.mark.parametrize("reason", INEXACT)
def test_other_models_need_approximate(reason):
    network = layer(INEXACT[reason])
    with pytest.raises(nmc.FitError, match=f"(?s)'out'.*{reason}.*--approximate"):
        nmc.compile(network, "loihi", inputs=INPUTS)
    build = nmc.compile(network, "loihi", inputs=INPUTS, approximate=True, min_fidelity=0.8)
    assert any(reason in note for note in build.report.notes)


def test_what_no_approximation_helps_is_refused():
    with pytest.raises(nmc.FitError, match="Izhikevich"):
        nmc.compile(layer(nmc.Izhikevich()), "loihi", inputs=INPUTS, approximate=True)
    with pytest.raises(nmc.FitError, match="threshold at or above its reset"):
        nmc.compile(layer(nmc.IF(-1.0)), "loihi", inputs=INPUTS, approximate=True)
    with pytest.raises(nmc.InputError, match="fractions"):
        nmc.compile(layer(nmc.IF()), "loihi", inputs=INPUTS * 0.5)
    builder = nmc.NetworkBuilder()
    source, graded, out = (
        builder.input("in", 12),
        builder.add("graded", 1, nmc.Integrator()),
        builder.add("out", 1, nmc.IF()),
    )
    builder.dense(source, graded, np.ones((1, 12)))
    builder.dense(graded, out, [[1.0]])
    with pytest.raises(nmc.FitError, match="sends only spikes"):
        nmc.compile(builder.build(out), "loihi", inputs=INPUTS)


def test_counts_above_one_and_poisson_sources(tmp_path):
    builder = nmc.NetworkBuilder()
    source, noise = builder.input("in", 12), builder.add("noise", 3, nmc.Poisson(rate=1.5))
    out = builder.add("out", 2, nmc.IF(4.0))
    builder.dense(source, out, np.full((2, 12), 0.125))
    builder.dense(noise, out, [[0.25, 0, 0.5], [0, -0.125, 0]])
    _, chip, original = compiled(builder.build(out), tmp_path, 3 * INPUTS)
    assert np.array_equal(chip, original)


def test_biases_wait_for_the_pipeline_along_a_skip_path(tmp_path):
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    layers = [builder.input("in", 12)] + [builder.add(f"l{i}", 12, nmc.IF(bias=0.375)) for i in range(4)]
    for source, target in [*itertools.pairwise(layers), (layers[0], layers[-1])]:
        builder.dense(source, target, random.integers(-4, 4, (12, 12)) / 16)
    build, chip, original = compiled(builder.build(layers[-1]), tmp_path)
    assert build.network["l3"].lag == 4
    assert np.array_equal(chip, original)


@pytest.mark.parametrize(("second_decay", "compartments"), [(0.5, 8), (0.875, 16)])
def test_a_second_receptor_takes_a_compartment_unless_it_decays_alike(second_decay, compartments, tmp_path):
    builder = nmc.NetworkBuilder()
    source = builder.input("in", 12)
    out = builder.add(
        "out", 8, nmc.Integrator(0.75, current_decay=0.5, current2_decay=second_decay, current2_gain=-0.5)
    )
    for receptor in (0, 1):
        builder.dense(source, out, np.random.default_rng(receptor).integers(0, 9, (8, 12)) / 8, receptor=receptor)
    build, chip, original = compiled(builder.build(out), tmp_path, objective="cores")
    assert {use.name: use.peak for use in build.report.resources}["compartments"] == compartments
    assert np.abs(chip - original).max() < 0.005 * np.abs(original).max()


@pytest.mark.parametrize(
    ("delay", "cores", "relays"),
    [(7, 1, 0), (8, 2, 0), (15, 2, 0), (16, 4, 0), (63, 8, 0), (64, None, 12), (126, None, 12), (127, None, 24)],
)
def test_a_long_delay_shrinks_its_core_and_a_longer_one_is_relayed(delay, cores, relays, tmp_path):
    network = layer(nmc.IF(), size=1000 if cores else 8, delay=delay)
    build, chip, original = compiled(network, tmp_path, spikes((1, delay + 20, 12)), objective="cores")
    assert build.network.neurons - network.neurons == relays
    assert cores in (None, build.metrics["cores"])
    assert np.array_equal(chip, original)


def test_delays_that_relays_cannot_carry_are_refused():
    inputs = spikes((1, 1020, 12))
    assert nmc.compile(layer(nmc.IF(), delay=1008), "loihi", inputs=inputs).report.verification.exact
    with pytest.raises(nmc.FitError, match=r"1,009 steps of delay .* the limit is 1,008"):
        nmc.compile(layer(nmc.IF(), delay=1009), "loihi", inputs=inputs)
    with pytest.raises(nmc.InputError, match="up to 2 spikes in a step"):
        nmc.compile(layer(nmc.IF(), delay=64), "loihi", inputs=2 * INPUTS)


def test_a_loop_of_two_layers_in_one_step_needs_approximate():
    builder = nmc.NetworkBuilder()
    source, first, second = builder.input("in", 12), builder.add("a", 4, nmc.IF()), builder.add("b", 4, nmc.IF())
    builder.dense(source, first, np.full((4, 12), 0.25))
    builder.dense(first, second, np.eye(4) * 2)
    builder.dense(second, first, np.eye(4) / -8, delay=1)
    with pytest.raises(nmc.FitError, match=r"loop .* takes 1 step"):
        nmc.compile(builder.build(second), "loihi", inputs=INPUTS)
    assert nmc.compile(builder.build(second), "loihi", inputs=INPUTS, approximate=True).report.verification.exact


def test_fan_in_beyond_a_core_is_split_only_with_approximate():
    def wide(sources):
        weight = np.random.default_rng(0).normal(0.0005, 0.01, (6, sources))
        return layer(nmc.IF(2.0), weight), spikes((2, 100, sources), 0.1)

    network, inputs = wide(4096)
    assert nmc.compile(network, "loihi", inputs=inputs).network.neurons == network.neurons
    network, inputs = wide(4099)  # a prime number of sources cannot share axons
    with pytest.raises(nmc.FitError, match=r"(?s)'out' needs 4,099 input axons, but the limit is 4,096.*--approximate"):
        nmc.compile(network, "loihi", inputs=inputs)
    assert nmc.compile(network, "loihi", inputs=inputs, approximate=True).metrics["fidelity"] > 0.95


def test_one_heavy_synapse_does_not_round_the_light_ones_away(tmp_path):
    builder = nmc.NetworkBuilder()
    source, out = builder.input("in", 12), builder.add("out", 2, nmc.IF(0.25))
    builder.sparse(source, out, np.arange(12), [0] + [1] * 11, [8.0, *np.linspace(0.01, 0.03, 11)])
    _, chip, original = compiled(builder.build(out), tmp_path)
    assert original[..., 1].sum() > 20
    assert np.abs(chip.sum(1) - original.sum(1)).max() <= 1


def test_scales_follow_the_profile_so_that_nothing_overflows():
    """All 4,000 inputs fire at once, which is 60 times more than 22 bits hold at full precision."""
    weight = np.random.default_rng(0).uniform(0.5, 1, (4, 4000))
    inputs = np.ones((1, 30, 4000)) * (np.arange(30) % 3 == 0)[:, None]
    build = nmc.compile(layer(nmc.CubaLIF(0.9, 0.9, 20_000.0), weight), "loihi", inputs=inputs)
    assert build.report.rounding[0].headroom_bits >= 1


def there_and_back(steps):
    """The first input fires for this many steps, and then the second."""
    return np.repeat(np.eye(2), steps, axis=0)[None]


@pytest.mark.parametrize(("model", "weight"), [(nmc.IF(), [-1.0, 1.0]), (nmc.IF(reset="subtract"), [2.0, 0.0])])
def test_a_run_on_longer_inputs_says_that_a_voltage_saturates(model, weight, tmp_path):
    network, long = layer(model, [weight, [0.5, 0.5]]), there_and_back(2000)
    build, _, _ = compiled(network, tmp_path, there_and_back(10))
    assert build.metrics["saturated_neurons"] == 0
    run = nmc.run(tmp_path, long, min_fidelity=0)
    assert not np.array_equal(run.output, nmc.run(network, long).output)
    assert "1 neurons of 'out' saturates" in run.network.notes[0]


@pytest.mark.parametrize(("model", "weight"), [(nmc.IF(floor=-1.0), [-1.0, 1.0]), (nmc.IF(), [-1.0, -1.0])])
def test_a_clipped_voltage_that_changes_no_spike_is_not_reported(model, weight, tmp_path):
    compiled(layer(model, [weight, [0.5, 0.5]]), tmp_path, there_and_back(10))
    assert not nmc.run(tmp_path, there_and_back(2000)).network.notes


def test_the_scale_keeps_what_is_left_of_two_synapses_that_nearly_cancel(tmp_path):
    """At 127 levels the pair would be 127 and -124, a fifth more current than 127 and -124.5."""
    builder, keep = nmc.NetworkBuilder(), np.exp(-0.1 / 5)
    line, other = builder.input("line", 1), builder.input("other", 1)
    cell = builder.add("cell", 1, nmc.CubaLIF(keep, 1 - 20 / 4096, 187.0))
    builder.sparse(line, cell, [0], [0], [1.0])
    builder.sparse(line, cell, [0], [0], [-keep], delay=1)
    builder.sparse(other, cell, [0], [0], [-0.0619])
    inputs = np.ones((1, 2800, 2)) * [1, 0]
    _, found, expected = compiled(builder.build(cell), tmp_path, inputs, effort="fast")
    assert found.sum() == expected.sum() == 5


def test_the_sources_of_a_pooling_window_still_share_their_weights():
    weight = np.random.default_rng(0).normal(0.02, 0.1, (8, 10)).repeat(4, axis=1)
    build = nmc.compile(layer(nmc.LIF(0.9), weight), "loihi", inputs=spikes((4, 60, 40)), objective="cores")
    assert build.metrics["stored_synapses"] == weight.size / 4


def test_a_few_thresholds_keep_the_channels_of_a_pixel_together():
    def vertices(thresholds):
        builder = nmc.NetworkBuilder()
        last = builder.input("in", (1, 8, 8))
        for number in range(3):
            model = from_registers(threshold=np.resize(thresholds, 16).repeat(64) + 10 * number)
            last, source = builder.add(f"layer{number}", (16, 8, 8), model), last
            builder.conv(source, last, np.full((16, source.shape[0], 1, 1), 64.0), delay=1)
        network, chip = builder.build(last), nmc.target("loihi")
        activity = Activity(np.random.default_rng(0).random(network.neurons))
        problem = Problem(network, activity, chip.demands(network, activity), chip, objective="noc-energy")
        return build_traffic(problem, 0.25).vertices

    assert vertices([1, 2, 4]) == vertices([1])
