"""The compiled loop gives the engine's result to the last bit, on any number of threads."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from nmc.ir.arrays import offsets
from nmc.ir.spikes import Raster
from nmc.sim import team
from nmc.sim.delivery import has_sorted_rows
from nmc.sim.network import simulate

SIZE, STEPS = 300, 300
INITIAL = np.linspace(-70, -56, SIZE)
MODELS = {
    "alike currents": (nmc.nest_neuron("iaf_psc_exp", 0.1, I_e=400.0, V_m=INITIAL), 90.0, -200.0),
    "varied currents": (nmc.nest_neuron("iaf_psc_exp", 0.1, I_e=INITIAL + 500), 90.0, -200.0),
    "alpha": (nmc.nest_neuron("iaf_psc_alpha", 0.1, I_e=400.0, V_m=INITIAL), 30.0, -60.0),
    "conductances": (nmc.nest_neuron("iaf_cond_exp", 0.1, I_e=500.0, V_m=INITIAL, tau_syn_ex=2.0), 4.0, 300.0),
}


def network(model, excitation, inhibition):
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    kick, noise = builder.input("kick", 5), builder.add("noise", SIZE, nmc.Poisson(rate=0.1, start=20))
    cells, more = builder.add("cells", SIZE, model), builder.add("more", SIZE, model)
    pairs = nmc.STDP(pre_decay=0.99, post_decay=0.98, potentiation=0.1, depression=0.1, strongest=2 * excitation)

    def wire(source, target, weight, order=np.sort, **options):
        pre, post = random.integers(source.size, size=1500), random.integers(target.size, size=1500)
        builder.sparse(source, target, pre, order(post), weight * random.random(1500), **options)

    builder.sparse(noise, cells, np.arange(SIZE), np.arange(SIZE), excitation)
    wire(kick, more, excitation, order=np.array, delay=1)
    wire(cells, more, excitation)
    wire(more, cells, inhibition, delay=random.integers(3, 9, 1500), receptor=1)
    wire(cells, more, excitation / 4, order=np.array, delay=4, plasticity=pairs)
    wire(cells, cells, excitation, delay=4, plasticity=pairs)
    return builder.build(cells, more)


def outcome(run):
    spikes = [column for raster in run.rasters.values() for column in raster.events()]
    return [*spikes, *run.traces.values(), *(projection.weight for projection in run.learned[0])]


@pytest.mark.parametrize(
    "name", [name if "currents" in name else pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
def test_the_loop_equals_the_engine(name, monkeypatch):
    made = network(*MODELS[name])
    stimulus = Raster.from_dense(np.random.default_rng(1).random((1, STEPS, 5)) < 0.05)
    expected = simulate(made, stimulus, ["cells"])
    assert min(len(raster.neuron) for raster in expected.rasters.values()) > 50
    assert (expected.learned[0][-1].weight != made.projections[-1].weight).any()
    monkeypatch.delattr(team.Engine, "advance")
    for setting, value in {
        "LEAST_CALLS": 0,
        "NEURONS_PER_THREAD": 1,
        "FIRST_LAUNCH_UPDATES": 9000,
        "MOST_DRAWN": 40_000,
    }.items():
        monkeypatch.setattr(team, setting, value)
    monkeypatch.setattr(team, "MOST_SOLO_SECONDS", 0.02)
    for threads, peaks in ((1, True), (1, False), (2, False), (4, False)):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found = simulate(made, stimulus, ["cells"], peaks)
        for ours, theirs in zip(outcome(found), outcome(expected), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        if peaks:
            np.testing.assert_equal(found.peaks, expected.peaks)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), max_size=3), max_size=5))
def test_rows_count_as_sorted_only_if_each_is(rows):
    start, targets = offsets([len(row) for row in rows]), np.array([each for row in rows for each in row], np.int32)
    assert has_sorted_rows(start, targets) == all(row == sorted(row) for row in rows)


def test_a_simulation_keeps_only_the_spikes_that_are_asked_for():
    made = network(*MODELS["alike currents"])
    everything, some = nmc.Simulation(made).run(100), nmc.Simulation(made).run(100, spikes=["cells"])
    assert list(some.rasters) == ["cells"]
    np.testing.assert_array_equal(some["cells"], everything["cells"])


@pytest.mark.parametrize("rate", [0.0, 0.02, 2.0, 9.9, 40.0, np.resize([0.0, 3.0, 1e-20, 0.1], 2000)])
def test_poisson_counts_are_numpy_s(rate):
    builder = nmc.NetworkBuilder()
    noise = builder.add("noise", 2000, nmc.Poisson(rate=rate, seed=3, start=2, stop=90))
    expected = np.random.default_rng([3, 0]).poisson(rate, (100, 2000))
    expected[:2] = expected[90:] = 0
    np.testing.assert_array_equal(nmc.run(builder.build(noise), steps=100).output[0], expected)


@pytest.mark.parametrize(
    ("team_seconds", "is_crowded", "goes_alone"), [(0.08, True, True), (0.0006, True, False), (0.08, False, False)]
)
def test_one_thread_goes_on_alone_if_a_lost_core_made_the_team_slower(team_seconds, is_crowded, goes_alone):
    solo = team.Solo()
    solo.note_alone(steps=1000, seconds=0.1)
    solo.note_team(10, team_seconds, is_crowded, now=5.0)
    assert solo.until > 5.0 + team_seconds if goes_alone else solo.until == 5.0


def test_alike_neurons_differ_from_the_engine_s_only_in_negligible_values(monkeypatch):
    builder = nmc.NetworkBuilder()
    kick, cells = builder.input("kick", 1), builder.add("cells", 128, nmc.CubaLIF(current_decay=0.01, decay=0.02))
    builder.dense(kick, cells, np.linspace(-1, 2, 128)[:, None])
    made, stimulus = builder.build(cells), Raster.from_dense(np.eye(200, 1)[None])
    expected = simulate(made, stimulus, ["cells"]).voltages["cells"]
    monkeypatch.setattr(team, "LEAST_CALLS", 0)
    found = simulate(made, stimulus, ["cells"], peaks=False).voltages["cells"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-180)
    assert not found[0, -1].any()
