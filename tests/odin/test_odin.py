"""ODIN and tinyODIN.

`rtl_vectors.npz` holds frames and events that nmc emitted, with what the authors' RTL made of them in Verilator 5:
every spike in its order, and the learnt weights as read back over SPI. The RTL is ChFrenkel/ODIN at 1781931 and
ChFrenkel/tinyODIN at 1865653.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nmc
from nmc.targets.odin.load import Memories
from nmc.targets.odin.neuron import play
from tests.odin.networks import random_network

RECORDED = [*(f"odin{seed}" for seed in range(20)), *(f"tiny{seed}" for seed in range(6)), "overloaded"]


@pytest.fixture(scope="module")
def rtl():
    with np.load(Path(__file__).with_name("rtl_vectors.npz")) as vectors:
        return dict(vectors)


@pytest.mark.parametrize("name", RECORDED)
def test_spikes_in_order_and_learnt_weights_equal_the_rtls(name, rtl, tmp_path):
    (tmp_path / "spi.txt").write_text("".join(f"{frame:010x}\n" for frame in rtl[f"{name}/frame_steps"].cumsum()))
    memories = Memories(tmp_path, tiny=name.startswith("tiny"))
    core = memories.core(int(rtl[f"{name}/neurons"]))
    before = core.weight.copy()
    assert np.array_equal(np.column_stack(play(core, memories.events(rtl[f"{name}/events"]))), rtl[f"{name}/spikes"])
    assert np.array_equal(np.abs(core.weight[rtl[f"{name}/learning_rows"]]), rtl[f"{name}/weights"])
    assert len(rtl[f"{name}/spikes"])
    assert np.any(core.weight != before) != name.startswith("tiny")
    assert core.neurons["lost"].any() == (name == "overloaded")


@pytest.mark.parametrize(("seed", "tiny"), [(0, False), (1, False), (7, False), (0, True), (5, True)])
def test_a_compile_emits_what_the_rtl_was_given(seed, tiny, rtl, tmp_path):
    network, inputs = random_network(seed, tiny)
    build = nmc.compile(network, "odin-tiny" if tiny else "odin", inputs=inputs, out=tmp_path)
    name = f"{'tiny' if tiny else 'odin'}{seed}"
    frames = [int(line, 16) for line in (tmp_path / "config/spi.txt").read_text().split()]
    assert frames == rtl[f"{name}/frame_steps"].cumsum().tolist()
    assert np.array_equal(np.load(tmp_path / "config/events.npy")[:, 2], rtl[f"{name}/events"])
    assert build.metrics["fidelity"] == 1
    assert nmc.verify(tmp_path).exact
    assert len(rtl[f"{name}/spikes"]) == nmc.run(tmp_path, inputs).output.sum()


def test_a_lost_spike_fails_the_compile():
    network, inputs = random_network(3, overloaded=True, steps=8)
    with pytest.raises(nmc.CheckError, match="the chip's queue is full, and its spike is lost"):
        nmc.compile(network, "odin", inputs=inputs)


def test_a_loop_that_never_rests_is_refused():
    builder = nmc.NetworkBuilder()
    source, cell = builder.input("in", 1), builder.add("cell", 1, nmc.OdinNeuron(threshold=3))
    builder.dense(source, cell, np.full((1, 1), 3.0))
    builder.dense(cell, cell, np.full((1, 1), 3.0), delay=1)
    with pytest.raises(nmc.InputError, match="never comes to rest"):
        nmc.run(builder.build(), np.ones((2, 1)))


def digit_classifier(hidden):
    """Trained on the first 1,300 of scikit-learn's digits, with rates as inputs. Returns the rest with their labels."""
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    images, labels = load_digits(return_X_y=True)
    rates, random, builder = images / 16, np.random.default_rng(0), nmc.NetworkBuilder()
    features, last = rates, builder.input("pixels", 64)
    if hidden:
        from sklearn.neural_network import MLPClassifier

        first = (
            MLPClassifier([hidden], alpha=0.1, solver="lbfgs", random_state=0)
            .fit(rates[:1300], labels[:1300])
            .coefs_[0]
        )
        first = first / np.maximum(rates @ first, 0).max()
        layer = builder.add("hidden", hidden, nmc.IF(1.0, reset="subtract"))
        builder.dense(last, layer, first.T)
        features, last = np.maximum(rates @ first, 0), layer
    weight = LogisticRegression(C=3, fit_intercept=False, max_iter=500).fit(features[:1300], labels[:1300]).coef_
    digits = builder.add("digits", 10, nmc.IF(1.0, reset="subtract"))
    builder.dense(last, digits, weight / (features @ weight.T).max())
    spikes = random.random((len(rates), 64, 64)) < rates[:, None]
    return builder.build(digits), spikes[:100], spikes[1300:], labels[1300:]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("target", "hidden", "loss"), [("odin", 0, 0.03), ("odin-tiny", 24, 0.03), ("odin", 24, 0.05)])
def test_a_digit_classifier_keeps_its_accuracy(target, hidden, loss, tmp_path):
    """A hidden layer on ODIN, whose voltage stops at 0, loses about 3 points: more or less as training turns out."""
    network, calibration, held_out, labels = digit_classifier(hidden)
    with pytest.raises(nmc.FitError, match="has no time step"):
        nmc.compile(network, target, inputs=calibration)
    build = nmc.compile(network, target, inputs=calibration, approximate=True, min_fidelity=0.7, out=tmp_path)
    assert all(entry.worst_steps <= 0.5 for entry in build.report.rounding)
    reference, chip = (
        np.mean(nmc.run(each, held_out).output.sum(axis=1).argmax(axis=1) == labels) for each in (network, tmp_path)
    )
    print(f"{target}, {hidden} hidden: {chip:.1%} against {reference:.1%}, fidelity {build.metrics['fidelity']:.2f}")
    assert reference > 0.85
    assert chip >= reference - loss


def one_layer(sources=2, weight=1.0, size=2, model=None, **synapse):
    builder = nmc.NetworkBuilder()
    source, cells = builder.input("in", sources), builder.add("cells", size, model or nmc.OdinNeuron(threshold=2))
    pre, post = np.nonzero(np.ones((sources, size)))
    builder.sparse(source, cells, pre, post, np.resize(weight, len(pre)), **synapse)
    return builder.build()


@pytest.mark.parametrize(
    ("network", "target", "message"),
    [
        (lambda: one_layer(300), "odin", "302 neurons and inputs, but ODIN has 256 rows"),
        (lambda: one_layer(200, [1.0, -1.0], model=nmc.IF()), "odin", "needs 402 rows"),
        (lambda: one_layer(delay=3), "odin", "delay"),
        (lambda: one_layer(weight=8.0), "odin", "no whole number from -7 to 7"),
        (lambda: one_layer(), "odin-tiny", r"OdinNeuron\(tiny=True\)"),
        (lambda: one_layer(model=nmc.OdinNeuron(threshold=2, tiny=True), plasticity=nmc.SDSP()), "odin-tiny", "learn"),
        (lambda: one_layer(model=nmc.Izhikevich()), "odin", "Izhikevich"),
        (lambda: one_layer(), "loihi", "not composed"),
    ],
)
def test_what_the_chip_cannot_hold_is_refused_with_its_cause(network, target, message):
    with pytest.raises(nmc.FitError, match=message):
        nmc.compile(network(), target, approximate=True)


@pytest.mark.parametrize(
    ("network", "reasons"),
    [
        (lambda: one_layer(300, model=nmc.Izhikevich(), delay=3), ["Izhikevich", "delay", "302 neurons and inputs"]),
        (lambda: one_layer(200, [9.0, -1.0]), ["no whole number", "needs 402 rows"]),
    ],
)
def test_a_refusal_gives_every_reason(network, reasons):
    with pytest.raises(nmc.FitError) as refusal:
        nmc.compile(network(), "odin", approximate=True)
    assert [reason for reason in reasons if reason not in str(refusal.value)] == []


def test_the_simulator_does_not_drop_a_long_delay():
    with pytest.raises(nmc.FitError, match="a delay of 3 steps"):
        nmc.run(one_layer(delay=3), np.ones((4, 2)))


def change_frames(change):
    def edit(folder):
        frames = [int(line, 16) for line in (folder / "spi.txt").read_text().split()]
        (folder / "spi.txt").write_text("".join(f"{frame:010x}\n" for frame in change(frames)))

    return edit


def drop_an_event(folder):
    events = np.load(folder / "events.npy")
    np.save(folder / "events.npy", events[len(events) // 2 :])


def swap_two_sources(folder):
    ports = json.loads((folder / "ports.json").read_text())
    (folder / "ports.json").write_text(json.dumps(ports | {"sources": ports["sources"][::-1]}))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (change_frames(lambda frames: [*frames[:-3], *frames[-2:]]), "never written"),
        (change_frames(lambda frames: frames[:-1]), "a register is unset, or has a value"),
        (change_frames(lambda frames: [*frames[:-2], 0x60000_00007, *frames[-2:]]), "verification failed"),
        (drop_an_event, "make the core fire otherwise"),
        (swap_two_sources, "verification failed"),
    ],
)
def test_changed_files_fail_verification(edit, message, tmp_path):
    network, inputs = random_network(2)
    nmc.compile(network, "odin", inputs=inputs, out=tmp_path)
    edit(tmp_path / "config")
    with pytest.raises(nmc.CheckError, match=message):
        nmc.verify(tmp_path)


def test_learnt_weights_come_back_and_the_network_is_saved_whole(tmp_path):
    network, inputs = random_network(4)
    nmc.save(network, tmp_path / "network.npz")
    subprocess.run([sys.executable, "-m", "nmc", "inspect", tmp_path / "network.npz"], check=True, capture_output=True)
    learnt = nmc.run(tmp_path / "network.npz", inputs).trained()
    start, end = (next(p.weight for p in each.projections if p.plasticity) for each in (network, learnt))
    assert not np.array_equal(start, end)
    frozen = replace(network, projections=tuple(replace(p, plasticity=None) for p in network.projections))
    assert not np.array_equal(nmc.run(frozen, inputs).output, nmc.run(network, inputs).output)


def one_neuron(model, weight=1.0):
    builder = nmc.NetworkBuilder()
    source, cell = builder.input("in", 1), builder.add("cell", 1, model)
    builder.dense(source, cell, [[weight]])
    return builder.build(cell)


@pytest.mark.parametrize("value", [0.9, -1.0])
def test_an_input_that_is_no_count_of_spikes_is_refused(value):
    with pytest.raises(nmc.InputError, match="fractions or negative values"):
        nmc.run(one_neuron(nmc.OdinNeuron(threshold=1)), np.full((5, 1), value))


@pytest.mark.parametrize("steps", [1.5, -1])
def test_bistability_counts_steps(steps):
    with pytest.raises(nmc.InputError, match="bistability is a whole number of steps"):
        nmc.SDSP(bistability=steps)


def test_a_neuron_without_weights_or_threshold_has_a_scale():
    build = nmc.map(one_neuron(nmc.IF(0.0), 0.0), "odin", inputs=np.ones((5, 1)), approximate=True)
    assert build.network["cell"].model.threshold == 1
