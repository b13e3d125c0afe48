import math
from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.errors import FitError, InputError
from nmc.ir.builder import NetworkBuilder
from nmc.ir.neurons import IF, LIF, CubaLIF, Integrator, Izhikevich, Leaky, Poisson
from nmc.ir.spikes import Raster
from nmc.sim.network import simulate
from tests import public
from tests.spinnaker.networks import build, layer, machine, outputs, spikes

EXACT = {
    "integrate and fire": IF(1.0),
    "a tie fires": IF(1.0, test=">="),
    "integrator with a bias": IF(2.0, bias=0.125, reset_value=0.25, initial=0.5, refractory=2),
    "integrator behind a filter": IF(2.01, current_decay=0.5),
    "instantaneous synapses": LIF(0.75),
    "a threshold at the reset voltage": LIF(0.5, 0.0),
    "no memory": LIF(0.0, 0.5),
    "current based": CubaLIF(0.6, 0.9, 2.0, gain=0.7, current_gain=0.8),
    "bias before the filter": CubaLIF(0.75, 0.5, 3.0, input_bias=np.linspace(-0.25, 0.25, 9)),
    "bias without a filter": LIF(0.5, input_bias=0.25, current_gain=2.0),
    "subtraction at a tie": LIF(0.5, reset="subtract", test=">=", bias=0.125, initial=0.5),
    "leaky subtraction": LIF(0.875, reset="subtract"),
    "late subtraction": LIF(0.875, reset="subtract-late"),
    "each neuron its own": Leaky(
        decay=np.linspace(0.3, 1, 9), threshold=np.linspace(0.51, 2.03, 9), current_gain=np.linspace(-1, 2, 9)
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_the_files_fire_the_spikes_of_the_original(name, tmp_path):
    assert np.array_equal(*outputs(layer(EXACT[name]), spikes(12), tmp_path))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_the_weights_does_not_matter(scale, tmp_path):
    network = layer(LIF(0.8, 1.01 * scale))
    scaled = replace(network, projections=tuple(replace(p, weight=p.weight * scale) for p in network.projections))
    assert np.array_equal(*outputs(scaled, spikes(12), tmp_path))


@pytest.mark.parametrize("bias", [1e-4, 4e-4, 1e-3, -3e-4])
def test_a_small_bias_is_kept(bias, tmp_path):
    network, quiet = layer(IF(bias=bias, initial=0.5)), np.zeros((1, 12_000, 12))
    build(network, spikes(12), tmp_path)
    expected, found = (simulate(each, Raster.from_dense(quiet)) for each in (network, machine(tmp_path).network))
    assert found.output.sum() == expected.output.sum()


@pytest.mark.parametrize("decay", [0.999, 0.9995])
def test_a_slow_leak_acts(decay, tmp_path):
    """The second input fires the neuron only if the first has not leaked away."""
    builder = NetworkBuilder()
    source, target = builder.input("in", 1), builder.add("out", 2, LIF(decay, np.array([0.6, 0.75])))
    builder.dense(source, target, [[0.5], [0.5]])
    inputs = np.zeros((1, round(1 / (1 - decay)), 1))
    inputs[0, [0, -1]] = 1
    assert outputs(builder.build(target), inputs, tmp_path)[1].sum(axis=(0, 1)).tolist() == [1, 0]


def test_whole_numbers_stay_exact_far_below_the_threshold(tmp_path):
    builder = NetworkBuilder()
    source, target = builder.input("in", 2), builder.add("out", 1, IF(10.0))
    builder.dense(source, target, [[-3.0, 1.0]])
    inputs = np.zeros((1, 4100, 2))
    inputs[0, :1000, 0] = inputs[0, 1000:, 1] = 1
    assert np.array_equal(*outputs(builder.build(target), inputs, tmp_path))


def test_every_rounded_parameter_is_accounted_for():
    model = CubaLIF(0.77, 0.913, 1.1, bias=0.013, reset_value=0.1234567, initial=0.01)
    entries = build(layer(model), spikes(12)).report.rounding
    assert {"weight", "leak", "current leak", "threshold"} <= {entry.parameter for entry in entries}
    assert max(entry.worst_steps for entry in entries) <= 1


def test_an_integrator_loses_nothing_in_a_long_silence(tmp_path):
    builder = NetworkBuilder()
    source, target = builder.input("in", 1), builder.add("out", 1, IF(1.0, test=">="))
    builder.dense(source, target, [[0.5]])
    inputs = np.zeros((1, 3000, 1))
    inputs[0, [0, -1]] = 1
    assert np.flatnonzero(outputs(builder.build(target), inputs, tmp_path)[1]).tolist() == [2999]


@pytest.mark.parametrize(
    "model", [Integrator(), Integrator(0.9, bias=0.1), Integrator(0.0), Integrator(current_decay=0.5)]
)
def test_a_readout_gives_its_voltage(model, tmp_path):
    expected, found = outputs(layer(model), spikes(12), tmp_path, approximate=model.synapses[0].decay > 0)
    assert np.abs(found - expected).max() < 2e-3 * np.abs(expected).max()


def test_inputs_may_be_counts_but_not_fractions(tmp_path):
    assert np.array_equal(*outputs(layer(IF(3.0)), spikes(12) * 3, tmp_path))
    with pytest.raises(InputError, match="takes spikes"):
        build(layer(IF()), spikes(12) * 0.5)


def biological(model, excitation, inhibition):
    random, builder = np.random.default_rng(0), NetworkBuilder(dt=1e-3)
    noise, cells = builder.add("noise", 600, Poisson(rate=0.02, stop=250)), builder.add("cells", 30, model)
    builder.dense(noise, cells, excitation * random.random((30, 600)), delay=1)
    builder.dense(cells, cells, -inhibition * random.random((30, 30)), delay=2, receptor=1)
    return builder.build(cells)


@pytest.mark.parametrize("name", ["IF_curr_exp", "Izhikevich"])
def test_a_network_with_two_receptors_and_poisson_sources_keeps_its_rates(name):
    filters = {
        "current_decay": math.exp(-1 / 5),
        "current_gain": 0.906,
        "current2_decay": math.exp(-1 / 10),
        "current2_gain": 0.952,
    }
    kept = math.exp(-1 / 20)
    voltages = {"bias": -65 * (1 - kept), "threshold": -50.0, "reset_value": -65.0, "initial": -65.0}
    network = {
        "IF_curr_exp": biological(
            Leaky(decay=kept, gain=20 * (1 - kept), refractory=2, **voltages, **filters), 0.06, 0.1
        ),
        "Izhikevich": biological(Izhikevich(d=8.0, **filters), 0.4, 0.2),
    }[name]
    built = build(network, None, steps=300, approximate=name == "Izhikevich")
    assert built.report.verification.spikes > 100
    assert built.metrics["fidelity"] > (0.95 if name == "Izhikevich" else 0.98)
    assert built.metrics["cores"] == 3


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (CubaLIF(0.5, 0.5, reset="subtract"), "would reset to zero"),
        (LIF(0.9, multi_spike=True), "several spikes"),
        (LIF(0.9, reset="subtract-guarded"), "guarded"),
        (IF(1.0, floor=-1.0), "floor"),
        (IF(1.0, initial=2.0), "starts at or above"),
        (IF(1.0, reset="subtract"), "never decays"),
        (Integrator(gain=0.3), "without a leak or a reset"),
        (LIF(0.99999), "leak too slow"),
        (Izhikevich(current_gain=10.0), "1.85 times as long"),
    ],
)
def test_a_change_of_behaviour_needs_consent(model, reason):
    with pytest.raises(FitError, match=f"(?s)'out' .*{reason}.*--approximate"):
        build(layer(model), spikes(12))
    assert reason in " ".join(build(layer(model), spikes(12), approximate=True, min_fidelity=0.5).report.notes)


def test_excitation_through_two_filters_needs_consent():
    network = layer(Leaky(current_decay=0.5, current2_decay=0.6, decay=0.5, threshold=3.0))
    both = replace(network, projections=(*network.projections, replace(network.projections[0], receptor=1)))
    with pytest.raises(FitError, match="two synaptic filters"):
        build(both, spikes(12))
    assert build(both, spikes(12), approximate=True).metrics["fidelity"] > 0.95


def test_a_voltage_cannot_be_sent():
    builder = NetworkBuilder()
    source, middle, last = builder.input("in", 2), builder.add("mid", 2, Integrator()), builder.add("out", 2, IF())
    builder.dense(source, middle, np.ones((2, 2)))
    builder.dense(middle, last, np.ones((2, 2)))
    with pytest.raises(FitError, match="'mid' uses its voltage"):
        build(builder.build(last), spikes(2), approximate=True)


def wide(weights, threshold):
    builder = NetworkBuilder()
    source, target = builder.input("in", len(weights)), builder.add("out", 1, LIF(0.5, threshold))
    builder.dense(source, target, [weights])
    return builder.build(target)


def test_the_ring_buffer_is_scaled_to_the_profile(tmp_path):
    steps = {}
    for rate in (0.1, 0.9):
        built = build(wide(np.ones(400), 30.0), spikes(400, rate=rate), tmp_path)
        assert 1 <= built.report.rounding[0].headroom_bits < 2
        assert built.metrics["saturated_neurons"] == 0
        steps[rate] = machine(tmp_path).network.projections[0].weight.max()
    assert steps[0.9] < steps[0.1]


def test_saturation_and_zeroed_weights_are_reported():
    network = wide(np.append(np.ones(397), [1e-5] * 3), 30.0)
    built = build(network, spikes(400, rate=0.9), settings={"core.headroom": 0.4})
    assert built.metrics["zeroed_weights"] == built.report.rounding[0].zeroed == 3
    assert built.metrics["saturated_neurons"] > 0
    assert "saturates" in " ".join(built.report.notes)


def test_a_rare_burst_may_saturate_so_that_small_weights_survive():
    inputs = np.zeros((1, 200, 400))
    inputs[0, :, :100], inputs[0, 50, 100:] = 1, 1
    built = build(wide(np.append(np.full(100, 0.007), np.full(300, 3.0)), 1.2), inputs)
    assert (built.metrics["zeroed_weights"], built.metrics["saturated_neurons"]) == (0, 1)
    assert built.metrics["fidelity"] > 0.98


def test_a_run_on_stronger_inputs_says_that_it_saturates(tmp_path):
    build(wide(np.ones(400), 10.0), spikes(400, rate=0.05), tmp_path)
    assert not nmc.run(tmp_path, spikes(400, rate=0.05, seed=1)).network.notes
    assert "'out' saturates" in nmc.run(tmp_path, spikes(400, rate=0.9), min_fidelity=0).network.notes[0]


def test_braille_keeps_its_class_and_its_hidden_spikes(data, tmp_path):
    network, inputs = public.braille(data)
    build(network, inputs, tmp_path)
    run = nmc.run(tmp_path, inputs)
    assert run.output.sum(axis=(0, 1)).argmax() == 1
    assert run["lif1.lif"].sum() == pytest.approx(119, rel=0.05)


@pytest.mark.slow
def test_the_convolutional_network_reads_digits_from_its_files(data, tmp_path):
    frames, labels = public.nmnist(data, binary=False)
    build(public.nmc_cnn(data), frames[:3], tmp_path)
    assert public.correct(nmc.run(tmp_path, frames).output, labels) >= 97
