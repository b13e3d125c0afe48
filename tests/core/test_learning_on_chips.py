"""Plasticity and biological neurons on chips other than SpiNNaker, and learned weights in the user's units."""

import numpy as np
import pytest

import nmc
import nmc.pynn as sim
from nmc.build import output
from nmc.errors import FitError, NmcError
from nmc.ir.features import Features
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.nearest import nearest_model

STEPS = 300


def learner(second_delay=1):
    builder, random = nmc.NetworkBuilder(), np.random.default_rng(0)
    noise, bias = builder.add("noise", 20, nmc.Poisson(rate=0.1)), builder.add("bias", 1, nmc.Poisson(rate=0.2))
    cells = builder.add("cells", 4, nmc.LIF(0.9))
    rule = nmc.STDP(pre_decay=0.9, post_decay=0.9, potentiation=0.02, depression=0.015, strongest=0.2)
    builder.dense(noise, cells, random.random((4, 20)) * 0.2 * (np.arange(20) > 0), delay=1, plasticity=rule)
    builder.dense(bias, cells, np.full((4, 1), 0.1), delay=second_delay)
    return builder.build(cells)


def test_the_crossbar_learns_and_wears(tmp_path):
    network, settings = learner(), {"device.write_endurance": 100.0}
    build = nmc.compile(network, nmc.target("crossbar-ideal", settings), steps=STEPS, out=tmp_path / "build")
    metrics = build.report.metrics
    assert build.report.verification.exact
    assert 0.01 < metrics["learning_writes_per_step"] < 0.2
    assert metrics["lifetime_steps"] == pytest.approx(100 / metrics["learning_writes_per_step"], rel=0.01)
    output.save(tmp_path / "run.npz", nmc.run(tmp_path / "build", steps=STEPS), [])
    expected = nmc.run(network, steps=STEPS).learned[0][0].weight
    found = np.load(tmp_path / "run.npz")["weights/noise -> cells"][0]
    moved = np.abs(expected - network.projections[0].weight.T.ravel()).mean()
    assert np.abs(found - expected).mean() < moved / 3
    assert found[:4].max() > 0


def test_the_crossbar_says_what_it_cannot_learn():
    with pytest.raises(FitError, match="need one delay and one receptor"):
        nmc.compile(learner(second_delay=2), "crossbar-ideal", steps=STEPS)
    with pytest.raises(NmcError, match="ideal devices and wires only"):
        nmc.compile(learner(), "crossbar", steps=STEPS)


def test_a_plastic_synapse_takes_more_of_a_core():
    def cores(width):
        target = nmc.target("mesh", {"core.synapses": 84, "core.plastic_width": width})
        return nmc.compile(learner(), target, steps=50, objective="cores").report.metrics["cores"]

    assert (cores(1), cores(2)) == (1, 2)


@pytest.mark.parametrize("delivery", ["core", "tree", "synapse"])
def test_a_plastic_synapse_takes_more_time_and_no_more_events(delivery):
    def metrics(events):
        target = nmc.target("mesh", {"cost.plastic_events": events, "cost.delivery": delivery, "cost.synapse_ns": 100})
        return nmc.compile(learner(), target, steps=50, objective="cores").report.metrics

    plain, slow = metrics(1), metrics(3)
    assert slow["synaptic_events"] == plain["synaptic_events"]
    assert slow["busiest_core_ns"] > 1.5 * plain["busiest_core_ns"]
    assert slow["sim_step_time_ns"] > 1.5 * plain["sim_step_time_ns"]


@pytest.mark.parametrize("target", ["crossbar-ideal", "spinnaker", "loihi"])
def test_pynn_gives_the_weights_of_the_chip(target):
    def learned(target):
        sim.setup(timestep=1.0, target=target, approximate=True, min_fidelity=0)
        times = [np.arange(start, 400.0, 50.0) for start in (10.0, 14.0, 30.0)]
        sources = sim.Population(3, sim.SpikeSourceArray(spike_times=times))
        teacher = sim.Population(1, sim.SpikeSourceArray(spike_times=np.arange(18.0, 400.0, 50.0)))
        cell = sim.Population(1, sim.IF_curr_exp(tau_syn_E=1.0, tau_refrac=10.0))
        pairs, bounds = sim.SpikePairRule(A_plus=0.03, A_minus=0.03), sim.AdditiveWeightDependence(0.0, 5.0)
        plastic = sim.Projection(sources, cell, sim.AllToAllConnector(), sim.STDPMechanism(pairs, bounds, weight=1.0))
        sim.Projection(teacher, cell, sim.AllToAllConnector(), sim.StaticSynapse(weight=20.0))
        sim.run(400.0)
        return np.array(plastic.get("weight", "list", with_address=False))

    expected, found = learned(None), learned(target)
    assert np.ptp(expected) > 0.7
    assert 0 < np.abs(found - expected).max() < 0.25


@pytest.mark.parametrize(("name", "current"), [("aeif_psc_exp", 1200.0), ("hh_cond_exp_traub", 500.0)])
def test_the_nearest_leaky_neuron_fires_at_a_like_rate(name, current):
    def alone(model):
        builder = nmc.NetworkBuilder()
        return builder.build(builder.add("cell", 1, model))

    network = alone(nmc.nest_neuron(name, 0.1, I_e=current))
    chip = Features(chip="it", neuron=frozenset(Feature) - {Feature.ADEX, Feature.HODGKIN_HUXLEY})
    model, reasons = nearest_model(network, network["cell"], chip)
    assert (type(model.membrane), len(reasons)) == (nmc.Linear, 1)
    assert 0.5 < nmc.run(alone(model), steps=2000).output.sum() / nmc.run(network, steps=2000).output.sum() < 2
