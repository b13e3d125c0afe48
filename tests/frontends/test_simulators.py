"""Networks from Brian2, Nengo and CARLsim."""

import struct

import numpy as np
import pytest

import nmc
from nmc.errors import InputError


def carlsim_file(synapses, version=0.3):
    groups = [(0, 1, b"in"), (2, 4, b"cells")]
    content = struct.pack("<ifffii", 294338571, version, 1.0, 0.5, 5, len(groups))
    content += b"".join(struct.pack("<5i100s", first, last, 1, 1, 1, name) for first, last, name in groups)
    rows = [struct.pack("<i5iffi", 1, *ends, 0, weight, 9.0, delay) for *ends, weight, delay in synapses]
    return content + struct.pack("<i", len(rows)) * bool(rows) + b"".join(rows)


SYNAPSES = [(0, 1, 1, 2, 0.5, 3), (1, 1, 0, 1, -2.0, 1), (0, 1, 0, 0, 0.25, 20)]


def test_a_carlsim_file_is_mapped(tmp_path):
    (path := tmp_path / "sim.dat").write_bytes(carlsim_file(SYNAPSES))
    network = nmc.load(path)
    feed, loop = network.projections
    assert [(each.name, each.size) for each in network.inputs] == [("in", 2)]
    assert (feed.post.tolist(), feed.weight.tolist(), feed.delay.tolist()) == ([0, 2], [0.25, 0.5], [20, 3])
    assert (loop.source, loop.weight.tolist()) == ("cells", [-2.0])
    assert nmc.map(path, "mesh").report.metrics["cores"] >= 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (carlsim_file([]), "has no synapses"),
        (carlsim_file(SYNAPSES, version=0.2), "has version 0.2"),
        (carlsim_file(SYNAPSES)[:-3], "cut short"),
        (carlsim_file([(0, 2, 0, 0, 1.0, 1)]), "names a group outside"),
    ],
    ids=range(4),
)
def test_a_carlsim_file_that_cannot_be_read_says_why(tmp_path, content, message):
    (path := tmp_path / "sim.dat").write_bytes(content)
    with pytest.raises(InputError, match=message):
        nmc.load(path)


@pytest.fixture
def b():
    import brian2

    brian2.prefs.codegen.target = "numpy"
    brian2.seed(1)
    return brian2


def balanced(b, membrane, inhibition, method, effect="ge += w"):
    equations = f"dv/dt = ({membrane}) / (20 * ms) : volt (unless refractory)\n"
    equations += "dge/dt = -ge / tau : 1\ndgi/dt = -gi / (10 * ms) : 1\nrest : volt (constant)"
    firing = {"threshold": "v > -50 * mV", "reset": "v = -60 * mV", "refractory": 5 * b.ms}
    cells = b.NeuronGroup(100, equations, method, name="cells", **firing)
    cells.v, cells.rest = "-60 * mV + rand() * 10 * mV", "-45 * mV + rand() * mV"
    excite, inhibit = (
        b.Synapses(cells[:80], cells, "w : 1", on_pre=effect),
        b.Synapses(cells[80:], cells, on_pre=inhibition),
    )
    excite.connect(p=0.05)
    inhibit.connect(p=0.05)
    excite.w, excite.delay = "0.2 * rand()", "rand() * 2 * ms"
    return b.Network(cells, excite, inhibit, b.SpikeMonitor(cells, name="spikes"))


@pytest.mark.outside
@pytest.mark.parametrize("method", ["exact", "euler"])
def test_brian2_s_currents_give_every_spike_and_are_left_as_they_were(b, method):
    live, names = balanced(b, "rest - v + (ge + gi) * 10 * mV", "gi -= 0.9", method), vars(b) | {"tau": 5 * b.ms}
    network = nmc.from_brian2(live, steps=1000, namespace=names)
    live.run(100 * b.ms, namespace=names)
    _, step, neuron, _ = nmc.run(network, steps=1000).rasters["cells"].events()
    assert len(step) > 100
    np.testing.assert_array_equal([step, neuron], [np.rint(live["spikes"].t_ / 1e-4), live["spikes"].i])


@pytest.mark.outside
def test_brian2_s_conductances_run(b):
    tau, ms, mV = 5 * b.ms, b.ms, b.mV  # noqa: F841 (the equations find them here)
    network = nmc.from_brian2(balanced(b, "rest - v - ge * v + gi * (-80 * mV - v)", "gi += 1", "euler"), steps=1000)
    assert network.runnable, network.notes
    assert network["cells"].model.synapses[1].reversal == pytest.approx(-0.08)


@pytest.mark.outside
@pytest.mark.parametrize(
    ("membrane", "effect", "reason"),
    [
        ("rest - v + (v / volt) ** 2 * mV + ge * mV", "ge += w", "'cells' depends on v"),
        ("rest - v + ge * mV", "ge += w; w *= 0.9", "has the effect"),
        ("rest - v - ge * v / (1 + exp(-v / volt))", "ge += w", "is not AdEx's"),
    ],
)
def test_other_equations_are_mapped_with_brian2_s_spike_counts(b, membrane, effect, reason):
    live, names = balanced(b, membrane, "gi += 1", "euler", effect), vars(b) | {"tau": 5 * b.ms}
    network = nmc.from_brian2(live, steps=500, namespace=names)
    live.run(50 * b.ms, namespace=names)
    assert not network.runnable
    assert reason in network.notes[0]
    np.testing.assert_array_equal(network.activity.counts, live["spikes"].count[:])


@pytest.mark.outside
def test_a_model_that_fires_otherwise_than_in_brian2_is_not_kept(b):
    live = balanced(b, "rest - v + ge * 10 * mV", "gi += 1", "exact")
    live["cells"].ge = 50
    network = nmc.from_brian2(live, steps=500, namespace=vars(b) | {"tau": 5 * b.ms})
    assert not network.runnable
    assert "spikes in nmc's model" in network.notes[0]


CURRENT = "dv/dt = (drive + I - v) / (10 * ms) : 1\ndrive = 0.5 + i / N : 1\n"
DECAYING = CURRENT + "dI/dt = -I / (3 * ms) : 1\n"
ADEX = """dv/dt = (30 * nS * (-70 * mV - v + 2 * mV * exp(v / (2 * mV) + 25)) + I + 0.6 * nA - w) / (281 * pF) : volt
dw/dt = (4 * nS * (v + 70 * mV) - w) / (144 * ms) : amp
dI/dt = -I / (3 * ms) : amp"""
IZHIKEVICH = """dv/dt = 0.04 / ms / mV * v ** 2 + 5 / ms * v + 145 * mV / ms - u + I / ms : volt
du/dt = 0.02 / ms * (0.2 / ms * v - u) : volt / second
dI/dt = -I / (3 * ms) : volt"""
SHAPES = {
    "alpha": (CURRENT + "dI/dt = (y - I) / (2 * ms) : 1\ndy/dt = -y / (2 * ms) : 1", "v > 1", "v -= 1", "y += 2"),
    "adaptive current": (
        DECAYING.replace("- v", "- v - w") + "dw/dt = (0.1 - w) / (50 * ms) : 1",
        *("v > 1", "v = 0; w = 0.9 * w + 0.1", "I += 1"),
    ),
    "adaptive threshold": (DECAYING + "dw/dt = (1 - w) / (30 * ms) : 1", "v > w + 0.2", "v = 0\nw += 0.1", "I += 1"),
    "AdEx": (ADEX, "v > -40 * mV", "v = -70 * mV; w += 0.08 * nA", "I += 0.5 * nA"),
    "Izhikevich": (IZHIKEVICH, "v > 30 * mV", "v = -65 * mV; u += 2 * mV / ms", "I += 5 * mV"),
}


def driven(b, equations, threshold, reset, effect, method="exact"):
    times = np.arange(3, 1000, 23) * 0.1 * b.ms
    source = b.SpikeGeneratorGroup(1, np.zeros(len(times)), times)
    cells = b.NeuronGroup(4, equations, method, threshold=threshold, reset=reset, name="cells")
    synapses = b.Synapses(source, cells, on_pre=effect, delay=0.25 * b.ms, name="synapses")
    synapses.connect()
    return b.Network(source, cells, synapses, b.SpikeMonitor(cells, name="spikes"))


@pytest.mark.outside
@pytest.mark.parametrize(
    ("shape", "method", "steps_apart"),
    [
        *((shape, method, 0) for shape in list(SHAPES)[:3] for method in ("exact", "euler")),
        ("AdEx", "rk2", 10),
        ("Izhikevich", "rk2", 2),
    ],
)
def test_brian2_s_other_neurons_fire_when_they_do_there(b, shape, method, steps_apart):
    live = driven(b, *SHAPES[shape], method)
    if shape in ("AdEx", "Izhikevich"):
        live["cells"].v = "(-70 + i) * mV"
    network = nmc.from_brian2(live, steps=1000, namespace=vars(b))
    assert network.runnable, network.notes
    live.run(100 * b.ms, namespace=vars(b))
    ours, theirs = nmc.run(network)["cells"][0], live["spikes"].spike_trains()
    for cell, times in theirs.items():
        assert len(times) > 3
        np.testing.assert_allclose(np.flatnonzero(ours[:, cell]), np.rint(times / b.ms * 10), atol=steps_apart)


@pytest.mark.outside
def test_what_the_spike_counts_would_not_show_is_noted(b):
    def notes(live):
        return " ".join(nmc.from_brian2(live, steps=500, namespace=vars(b)).notes)

    live = driven(b, DECAYING, "v > 1", "v = 0", "I += 0.01")
    live["cells"].I = 0.01
    assert "I of 'cells' starts at 0" in notes(live)
    live["synapses"].active = False
    assert "'synapses' is not active" in notes(live)


@pytest.mark.outside
def test_nengo_s_weights_give_the_currents_that_nengo_does():
    import nengo

    with nengo.Network(seed=1) as model:
        drive, relay = nengo.Node([0.5, -0.3], label="drive"), nengo.Node(size_in=2)
        first, second = nengo.Ensemble(30, 2, label="first"), nengo.Ensemble(20, 2, radius=2, label="second")
        nengo.Connection(drive, first, synapse=None)
        nengo.Connection(first, relay, function=np.square, synapse=None)
        nengo.Connection(relay[0], second[1], transform=-2, synapse=None)
        nengo.Connection(first.neurons[:20], second.neurons, transform=1e-4, synapse=None)
        nengo.Connection(first, second, solver=nengo.solvers.LstsqL2(weights=True), synapse=None)
        spikes, currents = nengo.Probe(first.neurons), nengo.Probe(second.neurons, "input")
    with nengo.Simulator(model, progress_bar=False) as built:
        built.run(0.05)
    network = nmc.load(built)
    (between,) = network.out_of("first")
    expected = built.data[currents] - built.data[second].bias
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(built.data[spikes] @ between.weight.T, expected, atol=1e-9)
    assert nmc.map(built, "mesh").report.metrics["cores"] >= 1
