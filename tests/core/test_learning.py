"""Plastic projections, and the simulation that keeps its state."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from nmc.errors import InputError
from nmc.ir.arrays import owners
from nmc.ir.spikes import Raster
from nmc.sim.exactness import learning_differences
from nmc.sim.network import simulate

PAIRS = nmc.STDP(pre_decay=0.9, post_decay=0.8, potentiation=0.05, depression=0.06, strongest=0.6)
STEPS = 120


def plastic(rule=PAIRS, rate=0.1, sign=1):
    rng, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    lines, noise = builder.input("lines", 5), builder.add("noise", 4, nmc.Poisson(rate=rate))
    synapses = (nmc.Synapse(decay=0.5, onset=0.5, gain=0.3), nmc.Synapse(decay=0.6))
    adaptation = [nmc.AdaptiveThreshold(decay=0.9, jump=0.1)]
    model = nmc.Neuron(synapses=synapses, membrane=nmc.Linear(decay=0.9, bias=0.2), adaptation=adaptation)
    cells = builder.add("cells", 6, model)
    builder.dense(lines, cells, sign * rng.random((6, 5)) / 2 * (rng.random((6, 5)) < 0.7), delay=4, plasticity=rule)
    pre, post = rng.integers(6, size=(2, 14))
    builder.sparse(cells, cells, pre, post, sign * 0.1, delay=rng.integers(3, 9, 14), plasticity=rule, receptor=1)
    builder.dense(noise, cells, rng.random((6, 4)) / 3, delay=11)
    return builder.build(cells)


def inputs(samples=1):
    return Raster.from_dense(np.random.default_rng(1).poisson(0.15, (samples, STEPS, 5)))


def by_pairs(rule, weight, pre, post):
    """Every pair by itself, in the order in which the synapse hears of it."""
    x, done = (weight - rule.weakest) / (rule.strongest - rule.weakest), 0
    for index, now in enumerate(pre):
        for heard in post[done : (done := np.searchsorted(post, now, "right"))]:
            trace = (rule.pre_decay ** (heard - pre[:index])).sum()
            x = min(x + rule.potentiation * (1 - x) ** rule.potentiation_exponent * trace, 1)
        trace = (rule.post_decay ** (now - post[post < now])).sum()
        x = max(x - rule.depression * x**rule.depression_exponent * trace, 0)
    return rule.weakest + x * (rule.strongest - rule.weakest)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"potentiation_exponent": 1.0, "depression_exponent": 1.0, "lead": -2},
        {"potentiation_exponent": 0.4, "weakest": 0.05, "strongest": -0.7, "lead": 2},
    ],
)
def test_stdp_counts_every_pair(changes):
    rule = replace(PAIRS, **changes)
    network = plastic(rule, sign=np.sign(rule.strongest))
    run = simulate(network, inputs())
    for before, after in zip(network.projections, run.learned[0], strict=False):
        before = before.to_sparse()
        pre, post = (
            [np.repeat(np.arange(STEPS), n.astype(int)) for n in run[end][0].T] for end in (after.source, "cells")
        )
        delay = np.broadcast_to(before.delay, before.synapses) + rule.lead
        synapses = zip(before.weight, owners(before.start), before.post, delay, strict=True)
        expected = [by_pairs(rule, weight, pre[i], post[j] + back) for weight, i, j, back in synapses]
        np.testing.assert_allclose(after.weight, expected, atol=1e-12)
        assert np.abs(after.weight - before.weight).max() > 0.02


@pytest.mark.parametrize("active_decay", [0.0, 0.5, 0.95])
def test_short_term_plasticity_follows_its_resources(active_decay):
    from scipy.linalg import expm

    rule = nmc.TsodyksMarkram(use=0.3, recovery_decay=0.95, facilitation_decay=0.8, active_decay=active_decay)
    builder = nmc.NetworkBuilder()
    line, cell = builder.input("line", 1), builder.add("cell", 1, nmc.Leaky(decay=0.0, threshold=np.inf))
    builder.dense(line, cell, [[2.0]], plasticity=rule)
    spikes = inputs().to_dense()[:, :, :1]
    found = simulate(builder.build(), Raster.from_dense(spikes), ["cell"]).voltages["cell"].ravel()
    leaving, recovering = -np.log(active_decay) if active_decay else 1e9, -np.log(0.95)
    step = expm(np.array([[0, 0, recovering], [0, -leaving, 0], [0, leaving, -recovering]]))
    resources, use, expected = np.array([1.0, 0, 0]), 0.0, np.zeros(STEPS)
    for now, count in enumerate(spikes.ravel().astype(int)):
        for _ in range(count):
            use += 0.3 * (1 - use)
            expected[now] += 2 * use * resources[0]
            resources += np.array([-1, 1, 0]) * use * resources[0]
        resources, use = step @ resources, use * 0.8
    np.testing.assert_allclose(found, expected, atol=1e-6)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sets(st.integers(1, STEPS - 1), max_size=6), st.sampled_from(["on", "fork", "change"]))
def test_many_runs_give_what_one_does(cuts, how):
    network, stimulus = plastic(), inputs()
    whole, simulation, parts = simulate(network, stimulus, ["cells"]), nmc.Simulation(network), []
    for first, end in pairwise([0, *sorted(cuts), STEPS]):
        parts.append(simulation.run(stimulus.window(first, end - first), [("cells", "v")]))
        if how == "fork":
            simulation, discarded = simulation.fork(), simulation
            discarded.run(7)
        elif how == "change":
            copies = tuple(replace(each, model=replace(each.model)) for each in network.populations)
            simulation.change(replace(network, populations=copies))
    np.testing.assert_array_equal(np.hstack([part.output for part in parts]), whole.output)
    np.testing.assert_allclose(
        np.hstack([part.voltages["cells"] for part in parts]), whole.voltages["cells"], atol=1e-12
    )
    np.testing.assert_array_equal(simulation.learned()[1].weight, whole.learned[0][1].weight)


def test_a_change_takes_effect_and_spikes_under_way_arrive():
    def network(rate, connected):
        builder = nmc.NetworkBuilder()
        line, total = builder.input("line", 1), builder.add("total", 1, nmc.Integrator(bias=rate))
        builder.add("noise", 1000, nmc.Poisson(rate=rate))
        if connected:
            builder.dense(line, total, [[5.0]], delay=9, receptor=1)
        return builder.build(total)

    simulation = nmc.Simulation(network(0.0, connected=True))
    assert not simulation.run(Raster.from_dense(np.eye(3, 1)[None]))["noise"].any()
    simulation.change(network(0.5, connected=False))
    simulation.write("total", "v", 100.0)
    run = simulation.run(8)
    assert run.output.ravel().tolist() == [100.5, 101, 101.5, 102, 102.5, 103, 108.5, 109]
    assert run["noise"].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("rule", [PAIRS, nmc.TsodyksMarkram(use=0.5, recovery_decay=0.9)])
def test_mesh_holds_plastic_synapses_and_returns_their_weights(tmp_path, rule):
    network = plastic(rule)
    nmc.compile(network, nmc.target("mesh", {"core.neurons": 4}), inputs=inputs(2), out=tmp_path / "build")
    assert nmc.verify(tmp_path / "build").exact
    nmc.run(tmp_path / "build", inputs(2), out=tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as out:
        assert out["pre/lines -> cells"].tolist() == np.repeat(np.arange(5), 6).tolist()
        expected = [learned[0].weight for learned in simulate(network, inputs(2)).learned]
        np.testing.assert_array_equal(out["weights/lines -> cells"], expected)


def test_the_proof_sees_a_wrong_final_weight():
    run = simulate(plastic(), inputs(2))
    first, second = run.learned[1]
    wrong = replace(run, learned=(run.learned[0], (first, replace(second, weight=second.weight * 0.99))))
    assert learning_differences(run, run) == []
    assert "after learning in sample 1" in learning_differences(run, wrong)[0]


@pytest.mark.parametrize("target", ["loihi", "truenorth", "crossbar"])
def test_a_chip_that_cannot_learn_refuses(target):
    builder = nmc.NetworkBuilder()
    line, cell = builder.input("line", 5), builder.add("cell", 1, nmc.IF())
    builder.dense(line, cell, np.full((1, 5), 0.5), plasticity=nmc.TsodyksMarkram(use=0.5, recovery_decay=0.9))
    with pytest.raises(nmc.FitError, match="short-term plasticity"):
        nmc.compile(builder.build(cell), target, inputs=inputs())


def test_a_rule_that_does_not_fit_its_projection_is_refused():
    with pytest.raises(nmc.InputError, match=r"outside STDP's bounds 0 to 0\.1"):
        plastic(replace(PAIRS, strongest=0.1))
    with pytest.raises(nmc.InputError, match="delay of at least 4"):
        plastic(replace(PAIRS, lead=-3))
    with pytest.raises(nmc.InputError, match=r"pre_decay of STDP is 20; it must lie in 0\.\.1"):
        replace(PAIRS, pre_decay=20)


def test_input_under_way_to_a_receptor_that_a_change_removes_is_dropped():
    def network(receptors):
        builder = nmc.NetworkBuilder()
        model = nmc.Neuron(synapses=(nmc.Synapse(),) * receptors, membrane=nmc.Linear(), firing=None)
        line, total = builder.input("line", 1), builder.add("total", 1, model)
        for receptor in range(receptors):
            builder.dense(line, total, np.full((1, 1), 10.0**receptor), delay=2, receptor=receptor)
        return builder.build(total)

    simulation = nmc.Simulation(network(3))
    simulation.run(Raster.from_dense(np.ones((1, 1, 1))))
    simulation.change(network(2))
    assert simulation.run(3).output.ravel().tolist() == [0, 11, 11]
    with pytest.raises(InputError, match="no variable 'w'; it has v"):
        simulation.write("total", "w", 1.0)


@pytest.mark.parametrize("target", ["loihi", "spinnaker", "spinnaker2"])
def test_a_fork_of_a_chip_has_its_own_voltages(target):
    builder = nmc.NetworkBuilder()
    line, cells = builder.input("line", 1), builder.add("cells", 1, nmc.LIF(decay=0.9, threshold=1.0))
    builder.dense(line, cells, np.full((1, 1), 0.3), delay=1)
    spikes = np.ones((1, 20, 1))
    simulation = nmc.Simulation(nmc.compile(builder.build(cells), target, inputs=spikes).network)
    copied, own = (
        each.run(Raster.from_dense(spikes), [("cells", "v")]).voltages["cells"]
        for each in (simulation.fork(), simulation)
    )
    assert np.ptp(own) > 0
    np.testing.assert_array_equal(copied, own)
