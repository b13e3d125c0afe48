from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nmc
from tests import public
from tests.xylo.networks import HIDDEN, OUTPUT, plain, spikes, varied


@pytest.mark.parametrize("preset", ["xylo", "xylo-audio3", "xylo-imu"])
def test_a_network_in_xylos_own_terms_needs_only_rounding(preset, tmp_path):
    network = plain(recurrent=np.random.default_rng(0).normal(0, 0.05, (20, 20)))
    build = nmc.compile(network, preset, inputs=spikes(), out=tmp_path)
    assert build.metrics["fidelity"] > 0.98
    arrays = np.load(tmp_path / "config/xylo.npz")
    shapes = [arrays[f"weights_{name}"].shape for name in ("in", "rec", "out")]
    assert shapes == [(8, 20, 1), (20, 20, 1), (20, 4)]
    assert [set(arrays[name]) for name in ("dash_syn", "dash_mem", "dash_syn_out", "dash_mem_out")] == [
        {2},
        {3},
        {1},
        {4},
    ]


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_verify(seed):
    preset, network, inputs = varied(seed)
    assert nmc.compile(network, preset, inputs=inputs, approximate=True, min_fidelity=0).report.verification.exact


def test_a_readout_gives_its_voltage_in_the_users_unit(tmp_path):
    network = plain(output=nmc.Integrator(0.875, current_decay=0.5))
    nmc.compile(network, "xylo", inputs=spikes(), out=tmp_path)
    found, expected = (nmc.run(each, spikes()).output.mean(axis=1) for each in (tmp_path, network))
    assert np.abs(found - expected).max() < 0.02 * np.abs(expected).max()


def test_the_subtracting_braille_network_keeps_its_class(data, tmp_path):
    network, inputs = public.braille(data, "subtract")
    nmc.compile(network, "xylo", inputs=inputs, out=tmp_path, approximate=True)
    assert public.correct(nmc.run(tmp_path, inputs).output, [1]) == 1


def ring(size, targets):
    """Each neuron reaches the next ones."""
    return sum(np.roll(np.eye(size), step + 1, axis=0) for step in range(targets)) * -0.01


def chain(fed, between, read):
    """Three hidden populations, of which inputs reach the first and outputs read the last."""
    builder = nmc.NetworkBuilder()
    sizes = [8, fed, between, read, 2]
    layers = [builder.input("in", 8), *(builder.add(f"h{i}", sizes[i], HIDDEN) for i in (1, 2, 3))]
    layers.append(builder.add("out", 2, OUTPUT))
    for i in range(4):
        pairs = np.arange(max(sizes[i : i + 2]))
        weight = 2.0 * sizes[i + 1] / len(pairs)
        builder.sparse(layers[i], layers[i + 1], pairs % sizes[i], pairs % sizes[i + 1], weight)
    return builder.build(layers[-1])


LIMITS = {
    "17 input channels, but the limit is 16": ("xylo", lambda over: plain(inputs=16 + over)),
    "1,001 hidden neurons, but the limit is 1,000": ("xylo", lambda over: plain(hidden=1000 + over)),
    "993 hidden neurons, but the limit is 992": ("xylo-audio3", lambda over: chain(100, 792 + over, 100)),
    "497 hidden neurons, but the limit is 496": ("xylo-imu", lambda over: chain(100, 296 + over, 100)),
    "9 output neurons, but the limit is 8": ("xylo", lambda over: plain(outputs=8 + over)),
    "33 output neurons, but the limit is 32": ("xylo-audio3", lambda over: plain(outputs=32 + over)),
    "17 output neurons, but the limit is 16": ("xylo-imu", lambda over: plain(outputs=16 + over)),
    "65 hidden targets .* of 'pool', but the limit is 64": (
        "xylo",
        lambda over: plain(hidden=70, recurrent=ring(70, 64 + over)),
    ),
    "32,800 synapses between hidden neurons, but the limit is 32,000": (
        "xylo",
        lambda over: plain(hidden=800, recurrent=ring(800, 40 + over)),
    ),
    "129 hidden neurons within reach of the inputs": ("xylo-imu", lambda over: chain(128 + over, 50, 20)),
    "129 hidden neurons within reach of the outputs": ("xylo-audio3", lambda over: chain(20, 50, 128 + over)),
    "2 steps of delay on the way to 'out', but the limit is 1": ("xylo", lambda over: plain(delay=1 + over)),
}


@pytest.mark.parametrize("cause", LIMITS)
def test_each_limit_can_be_reached_and_is_refused_beyond(cause):
    preset, network = LIMITS[cause]

    def compiled(network):
        inputs = spikes(network["in"].size, steps=30)
        return nmc.compile(network, preset, inputs=inputs, approximate=True, min_fidelity=0, effort="fast")

    assert compiled(network(0)).metrics["cores"] == 1
    with pytest.raises(nmc.FitError, match=cause):
        compiled(network(1))


def test_all_sizes_that_are_too_large_are_named_at_once():
    with pytest.raises(nmc.FitError, match=r"(?s)17 input channels.*1,001 hidden.*9 output"):
        nmc.compile(plain(17, 1001, 9), "xylo")


def test_an_input_carries_15_spikes_in_a_step():
    assert nmc.compile(plain(), "xylo", inputs=np.minimum(spikes() * 15, 15), min_fidelity=0)
    with pytest.raises(nmc.InputError, match=r"16 spikes in a step, but this chip carries 15"):
        nmc.compile(plain(), "xylo", inputs=np.minimum(spikes() * 16, 16))


INEXACT = {
    "fires at most once": {"model": nmc.CubaLIF(0.75, 0.875, 4.0, reset="subtract")},
    "reset to a value": {"model": nmc.CubaLIF(0.75, 0.875, 4.0, multi_spike=True)},
    "act at once": {"model": nmc.LIF(0.875, reset="subtract", multi_spike=True)},
    "refractory": {"model": HIDDEN.with_parameters({"firing.refractory": 2})},
    "bias on its synaptic current": {"model": HIDDEN.with_parameters({"synapses.0.bias": 0.02})},
    "initial voltage": {"model": HIDDEN.with_parameters({"membrane.initial": 1.0})},
    "outputs fire one": {"output": OUTPUT.with_parameters({"firing.multi_spike": True})},
    "applies from the first step": {"output": OUTPUT.with_parameters({"membrane.bias": 0.1})},
    "Xylo's hidden neurons fire at most 31": {"model": HIDDEN.with_parameters({"firing.threshold": 0.1})},
}


@pytest.mark.parametrize("reason", INEXACT)
def test_what_xylo_does_otherwise_needs_approximate(reason):
    network = plain(**INEXACT[reason])
    with pytest.raises(nmc.FitError, match=f"(?s){reason}.*--approximate"):
        nmc.compile(network, "xylo", inputs=spikes())
    build = nmc.compile(network, "xylo", inputs=spikes(), approximate=True, min_fidelity=0)
    assert any(reason in note for note in build.report.notes)


@pytest.mark.parametrize(("preset", "currents"), [("xylo", 2), ("xylo-imu", 1)])
def test_a_second_current(preset, currents, tmp_path):
    builder = nmc.NetworkBuilder()
    source, out = builder.input("in", 8), builder.add("out", 2, OUTPUT)
    pool = builder.add("pool", 4, HIDDEN.with_parameters({"synapses.1.decay": 0.875}))
    builder.dense(source, pool, np.full((4, 8), 0.5))
    builder.dense(source, pool, np.full((4, 8), -0.1), receptor=1)
    builder.dense(pool, out, np.ones((2, 4)))
    build = nmc.compile(builder.build(out), preset, inputs=spikes(), out=tmp_path, approximate=True)
    assert np.load(tmp_path / "config/xylo.npz")["weights_in"].shape[2] == currents
    assert any("second synaptic time constant" in note for note in build.report.notes) == (currents == 1)


def one_layer(model):
    builder = nmc.NetworkBuilder()
    source, out = builder.input("in", 8), builder.add("out", 4, model)
    builder.dense(source, out, np.random.default_rng(0).uniform(0, 1, (4, 8)))
    return builder.build(out)


def test_an_output_that_takes_the_inputs_is_hidden_and_repeated(tmp_path):
    with pytest.raises(nmc.FitError, match=r"(?s)takes the inputs directly.*--approximate"):
        nmc.compile(one_layer(OUTPUT), "xylo", inputs=spikes())
    nmc.compile(one_layer(OUTPUT), "xylo", inputs=spikes(), out=tmp_path, approximate=True)
    run = nmc.run(tmp_path, spikes())
    assert run.output.sum() > 50
    assert np.array_equal(run.output, run["out.hidden"])
    with pytest.raises(nmc.FitError, match="takes the inputs directly"):
        nmc.compile(one_layer(nmc.Integrator(current_decay=0.5)), "xylo", inputs=spikes(), approximate=True)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("threshold", 77, "has threshold 77 in the files"),
        ("weights_rec", 1, "from neuron 0 of 'pool' to neuron 0 of 'pool'"),
        ("dash_mem_out", 16, "dash_mem_out holds 16, outside 0..15"),
        ("aliases", 3, "aliases holds 3"),
        ("weight_shift_out", 0, "synapse"),
    ],
)
def test_verify_finds_an_edit(name, value, message, tmp_path):
    nmc.compile(plain(), "xylo", inputs=spikes(), out=tmp_path)
    arrays = dict(np.load(tmp_path / "config/xylo.npz"))
    arrays[name].flat[0] = value
    np.savez(tmp_path / "config/xylo.npz", **arrays)
    with pytest.raises(nmc.CheckError, match=message):
        nmc.verify(tmp_path)


def test_a_current_that_some_order_of_spikes_would_saturate_fails_the_run(tmp_path):
    builder = nmc.NetworkBuilder()
    source, pool, out = builder.input("in", 2), builder.add("pool", 1, HIDDEN), builder.add("out", 1, OUTPUT)
    builder.dense(source, pool, [[4.0, -4.0]])
    builder.dense(pool, out, [[4.0]])
    nmc.compile(builder.build(out), "xylo", inputs=np.eye(2)[None, [0, 0, 1] * 9], out=tmp_path, min_fidelity=0)
    with pytest.raises(nmc.CheckError, match=r"'pool' overflows"):
        nmc.run(tmp_path, np.full((1, 3, 2), 15))


def test_the_back_end_stays_a_short_example():
    files = Path(nmc.__file__).parent.glob("targets/xylo/*.py")
    assert sum(len(path.read_text().splitlines()) for path in files) <= 500


def test_a_neuron_that_outgrows_its_profile_on_the_chip_gets_a_smaller_scale():
    """Rounding weakens the leak of the pool, which then fires. The output was sized on a silent one."""
    builder = nmc.NetworkBuilder()
    source, out = builder.input("in", 1), builder.add("out", 1, nmc.Integrator(current_decay=0.5))
    pool = builder.add("pool", 1, nmc.CubaLIF(0.5, 0.82, 12.0, reset="subtract", multi_spike=True))
    builder.dense(source, pool, [[1.0]])
    builder.dense(pool, out, [[1.0]])
    build = nmc.compile(builder.build(out), "xylo", inputs=np.ones((1, 10_000, 1)), min_fidelity=0)
    assert build.report.verification.exact


def test_an_output_that_is_named_twice_takes_its_neurons_once(tmp_path):
    network = plain()
    nmc.compile(replace(network, outputs=network.outputs * 2), "xylo", inputs=spikes(), out=tmp_path)
    first, second = np.split(nmc.run(tmp_path, spikes()).output, 2, axis=2)
    assert first.any()
    assert np.array_equal(first, second)
    assert np.load(tmp_path / "config/xylo.npz")["weights_out"].shape == (20, 4)
