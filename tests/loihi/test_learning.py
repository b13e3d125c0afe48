"""Pair STDP on the learning engine. test_lava_learning.py holds its arithmetic to Lava's."""

import json
import shutil

import numpy as np
import pytest

import nmc
from nmc.build import output
from nmc.ir.spikes import Raster
from nmc.sim.network import Simulation
from tests.loihi.networks import learning, matrix, spikes, stdp
from tests.loihi.test_tampering import failure, put

MULTIPLIES = {"potentiation_exponent": 1, "depression_exponent": 1}


def compiled(network, inputs, out=None, **options):
    options = {"approximate": True, "min_fidelity": 0, "effort": "fast", "objective": "cores"} | options
    return nmc.compile(network, "loihi", inputs=inputs, out=out, **options)


def users_weights(build, inputs, folder):
    output.save(folder / "run.npz", nmc.run(build, inputs), [])
    return np.load(folder / "run.npz")


def taught(rule, model=None):
    """Teachers make the cells fire every 25 steps, 3 steps after the first inputs and 4 before the others."""
    builder, inputs = nmc.NetworkBuilder(), np.zeros((1, 500, 5))
    lines, teacher = builder.input("lines", 4), builder.input("teacher", 1)
    cells = builder.add("cells", 3, model or nmc.LIF(0.5, threshold=2.0))
    builder.dense(lines, cells, np.full((3, 4), np.mean(rule.bounds)), delay=1, plasticity=rule)
    builder.dense(teacher, cells, np.full((3, 1), 3.0), delay=1)
    inputs[0, 2::25, :2] = inputs[0, 4::25, 4] = inputs[0, 9::25, 2:4] = 1
    return builder.build(cells), inputs


@pytest.mark.parametrize(
    "changes",
    [{}, MULTIPLIES, {"strongest": -0.3}, {"strongest": -0.3, **MULTIPLIES}, {"weakest": 0.1}, {"weakest": -0.25}],
    ids=str,
)
def test_the_weights_come_back_in_the_users_units_and_near_floating_point(changes, tmp_path):
    network, inputs = taught(stdp(post_decay=0.9, **changes))
    found = users_weights(compiled(network, inputs, tmp_path / "build"), inputs, tmp_path)["weights/lines -> cells"][0]
    initial, expected = network.projections[0].weight.T.ravel(), nmc.run(network, inputs).learned[0][0].weight
    assert np.ptp(np.sign(expected - initial)) == 2
    assert np.abs(found - expected).max() < 0.35 * np.abs(expected - initial).max()


@pytest.mark.parametrize("rule", [stdp(strongest=0.21), stdp(weakest=0.1), stdp(strongest=0.002)], ids=vars)
def test_weights_stop_at_the_users_bounds(rule, tmp_path):
    network, inputs = taught(nmc.STDP(**vars(rule) | {"potentiation": 0.3, "depression": 0.3, "pre_decay": 0.7}))
    inputs[0, -20:] = 0
    found = users_weights(compiled(network, inputs, tmp_path / "build"), inputs, tmp_path)["weights/lines -> cells"]
    assert (found.min(), found.max()) == pytest.approx(rule.bounds, abs=rule.strongest / 25)


def test_unrelated_spikes_drift_as_in_floating_point(tmp_path):
    """The two sides of the window differ by a fifth, so an error of 4% in either would be one of 20% here."""
    builder = nmc.NetworkBuilder()
    lines, teachers, cells = (
        builder.input("lines", 40),
        builder.input("teachers", 40),
        builder.add("cells", 40, nmc.LIF(0)),
    )
    rule = stdp(strongest=0.02, pre_decay=0.9, post_decay=0.9, potentiation=0.005, depression=0.006)
    builder.dense(lines, cells, np.full((40, 40), 0.015), delay=1, plasticity=rule)
    builder.sparse(teachers, cells, np.arange(40), np.arange(40), 1.5, delay=1)
    network, inputs = builder.build(cells), spikes((1, 20_000, 80), rate=0.05)
    build = compiled(network, inputs[:, :500], tmp_path / "build")
    found = users_weights(build, inputs, tmp_path)["weights/lines -> cells"].mean() - 0.015
    assert found == pytest.approx(nmc.run(network, inputs).learned[0][0].weight.mean() - 0.015, rel=0.2)
    assert found < -0.005


def test_what_is_learnt_does_not_depend_on_the_mapping(tmp_path):
    network, inputs = learning(stdp(), stdp(strongest=-0.125), model=nmc.LIF(0.9, 3.0, reset="subtract"), delay=3)
    whole = users_weights(compiled(network, inputs, tmp_path / "one"), inputs, tmp_path)["weights/in1 -> cells"]
    build = compiled(network, inputs, tmp_path / "many", settings={"core.compartments": 6})
    assert build.metrics["cores"] == 4
    assert np.array_equal(users_weights(build, inputs, tmp_path)["weights/in1 -> cells"], whole)


def test_a_convolution_and_a_loop_learn_synapse_by_synapse(tmp_path):
    builder, random = nmc.NetworkBuilder(), np.random.default_rng(0)
    image, cells = builder.input("image", (2, 6, 6)), builder.add("cells", (2, 4, 4), nmc.LIF(0.9))
    builder.conv(image, cells, np.full((2, 2, 3, 3), 0.1), plasticity=stdp(lead=1))
    pre, post = random.integers(0, 32, (2, 200))
    builder.sparse(cells, cells, pre, post, 0.0, delay=random.integers(1, 9, 200), plasticity=stdp(strongest=0.125))
    network, inputs = builder.build(cells), spikes((1, 100, 2, 6, 6))
    build = compiled(network, inputs, tmp_path / "build")
    assert build.metrics["stored_synapses"] == network.synapses
    learnt = users_weights(build, inputs, tmp_path)
    assert len(np.unique(learnt["weights/image -> cells"])) > 36
    assert learnt["weights/cells -> cells"].max() > 0


def test_a_run_in_stretches_learns_the_same(tmp_path):
    network, inputs = learning(stdp(), delay=4)
    inputs[:, 40:80] = 0
    run = nmc.run(compiled(network, inputs, tmp_path), inputs[:1])
    simulation = Simulation(run.network)
    for stretch in np.split(inputs[0], [7, 50, 61]):
        simulation.run(Raster.from_dense(stretch[None]))
    assert np.array_equal(matrix(simulation.learned()[0]), matrix(run.learned[0][0]))


def test_learning_takes_axons_time_and_energy(tmp_path):
    network, inputs = learning(stdp())
    with pytest.raises(nmc.FitError, match="input axons"):
        compiled(network, inputs, settings={"core.input_axons": 2 * 30 + 29})
    free = compiled(network, inputs, settings={"learning.update_ns": 0, "learning.update_pj": 0}).metrics
    build = compiled(network, inputs, tmp_path, settings={"core.input_axons": 2 * 30 + 30})
    priced, run = build.metrics, nmc.run(build, inputs)
    fired = {name: raster.value.sum() for name, raster in run.rasters.items()}
    steps = run.samples * run.chip_steps
    updates = fired["in0"] * 12 + fired["cells"] * 30 + steps * (30 + 12)
    assert priced["step_time_ns"] - free["step_time_ns"] == pytest.approx(updates / steps * 6.1)
    assert priced["learning_energy_pj"] == pytest.approx(updates * 120, rel=0.01)
    assert priced["static_energy_pj"] == pytest.approx(0.227 * priced["step_time_ns"] * steps)
    assert priced["total_energy_pj"] == pytest.approx(priced["sim_total_energy_pj"])
    assert priced["total_energy_pj"] > free["total_energy_pj"] + priced["learning_energy_pj"]
    with pytest.raises(nmc.CheckError, match="with its learning a step takes"):
        compiled(network, inputs, settings={"noc.tick_ns": 1000})


def test_a_core_takes_two_rules():
    rules = [stdp(pre_decay=decay) for decay in (0.7, 0.8, 0.9)]
    with pytest.raises(nmc.FitError, match="learning rules"):
        compiled(*learning(*rules))
    builder = nmc.NetworkBuilder()
    lines = builder.input("lines", 30)
    for number, rule in enumerate(rules):
        builder.dense(
            lines, builder.add(f"cells{number}", 2, nmc.IF()), np.full((2, 30), 0.1), delay=1, plasticity=rule
        )
    assert compiled(builder.build(), spikes((1, 30, 30))).metrics["cores"] == 2


@pytest.mark.parametrize(
    ("rules", "more", "cause"),
    [
        ([stdp(potentiation_exponent=0.5)], {}, "exponents must be 0 or 1"),
        ([stdp(post_decay=0.999)], {}, "decay within 255 steps"),
        ([stdp(depression=1e-6)], {}, "depression cannot be 1e-06"),
        ([stdp(strongest=1e-6)], {}, "too narrow"),
        ([stdp(), stdp(strongest=0.2)], {}, "power of two"),
        ([stdp(), stdp(weakest=0.125)], {}, "weakest weight of the other rules"),
        ([stdp()], {"model": nmc.LIF(0.9, 3.0, floor=-0.7)}, "no floor"),
        ([stdp()], {"delay": 70}, "at most 63 steps"),
    ],
)
def test_what_the_engine_cannot_do_is_refused(rules, more, cause):
    with pytest.raises(nmc.FitError, match=cause):
        compiled(*learning(*rules, **more))


def taught_through(layers, delay):
    """As `taught`, with the teacher's spikes passed on by layers that each have this delay."""
    network, inputs = taught(rule := stdp(post_decay=0.9))
    builder = nmc.NetworkBuilder()
    lines, teacher = builder.input("lines", 4), builder.input("teacher", 1)
    cells = builder.add("cells", 3, network["cells"].model)
    for number in range(layers):
        layer = builder.add(f"layer{number}", 1, nmc.LIF(0.0))
        builder.dense(teacher, layer, np.full((1, 1), 2.0), delay=delay)
        teacher = layer
    builder.dense(lines, cells, np.full((3, 4), 0.125), delay=1, plasticity=rule)
    builder.dense(teacher, cells, np.full((3, 1), 3.0), delay=1)
    return builder.build(cells), inputs


@pytest.mark.parametrize("target", ["loihi", "spinnaker"])
def test_a_lag_that_would_reverse_the_rule_is_refused_and_its_remedy_works(target):
    network, inputs = taught_through(6, delay=0)
    with pytest.raises(nmc.FitError, match="lines -> cells learns, but its ends must run 6 steps apart"):
        nmc.compile(network, target, inputs=inputs, approximate=True)
    for network, inputs in (taught_through(6, delay=1), taught_through(1, delay=0)):
        assert nmc.compile(network, target, inputs=inputs, approximate=True, effort="fast").metrics["fidelity"] > 0.99


def test_it_needs_approximate():
    with pytest.raises(nmc.FitError, match="learns on Loihi's engine"):
        compiled(*learning(stdp()), approximate=False)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The last of the plastic synapses starts at 0, and its source never fires."""
    network, inputs = learning(stdp())
    network.projections[0].weight[:, -1] = inputs[:, :, 29] = 0
    compiled(network, inputs, folder := tmp_path_factory.mktemp("learning"))
    return folder


@pytest.fixture
def build(original, tmp_path):
    return shutil.copytree(original, tmp_path / "build")


@pytest.mark.parametrize("format", ["sanafe", "lava", "netx"])
def test_an_export_that_would_not_learn_is_refused(original, format):
    with pytest.raises(nmc.FitError, match="in0 -> cells learns"):
        nmc.export(original, format)


def without_last_synapse(tables):
    row = next(row for row in tables["synapses"]["rows"] if not any(row[4]))
    row[4].pop()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda tables: tables.pop("learning"), "the first difference"),
        (put("learning", 0, "y_tau", 200), "another rule"),
        (put("learning", 0, "x_impulse", 128), "the impulse 128"),
        (put("learning", 0, "x_mantissa", 9), "the rule's mantissa 9"),
        (put("input_axons", 1, "block", 0), "several axons on the plastic block 0"),
        (put("input_axons", 1, "type", "pop32"), "a learning axon of type pop32"),
        (without_last_synapse, "plastic"),
    ],
)
def test_the_proof_reads_the_rule_from_the_files(build, change, fault):
    assert fault in failure(build, change)


def test_two_sources_cannot_share_a_trace(build):
    host = build / "config/host.json"
    first_axon = json.loads(host.read_text())["inputs"]["rows"][0][5]
    assert "the same plastic synapses" in failure(build, put("inputs", 1, "axon", first_axon), path=host)
