import numpy as np
import pytest
from scipy.integrate import solve_ivp

import nmc
import nmc.pynn as sim
from nmc.errors import InputError
from nmc.sim.network import simulate


def trains(population, segment=-1):
    return [train.magnitude.tolist() for train in population.get_data("spikes").segments[segment].spiketrains]


def voltage(population):
    return population.get_data("v").segments[-1].analogsignals[0].magnitude


def balanced_network(**setup):
    sim.setup(timestep=1.0, **setup)
    random = sim.NumpyRNG(1)
    noise = sim.Population(20, sim.SpikeSourcePoisson(rate=60.0), label="noise")
    kick = sim.Population(2, sim.SpikeSourceArray(spike_times=[[5.0, 120.0], [40.0]]), label="kick")
    cells = sim.Population(40, sim.IF_curr_exp(tau_refrac=2.0, tau_syn_I=10.0), label="cells")
    cells.initialize(v=sim.RandomDistribution("uniform", (-65.0, -55.0), rng=random))
    sim.Projection(noise, cells, sim.FixedProbabilityConnector(0.3, rng=random), sim.StaticSynapse(weight=0.6))
    sim.Projection(kick, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=1.0, delay=3.0))
    inhibition = sim.StaticSynapse(weight=-0.1, delay=2.0)
    sim.Projection(
        cells[30:], cells, sim.FixedNumberPreConnector(3, rng=random), inhibition, receptor_type="inhibitory"
    )
    cells.record("spikes")
    return cells


def test_a_script_builds_compiles_and_runs(tmp_path):
    cells = balanced_network(out=tmp_path / "build")
    sim.run(200.0)
    compiled = trains(cells)
    assert sim.get_build().report.verification.exact
    assert nmc.verify(tmp_path / "build").exact
    assert sum(map(len, compiled)) == sum(cells.get_spike_counts().values()) > 100
    cells = balanced_network(target=None)
    sim.run(70.0)
    sim.run(130.0)
    assert trains(cells) == compiled


@pytest.mark.slow
def test_a_script_runs_on_spinnaker():
    cells = balanced_network(target=None)
    sim.run(200.0)
    expected = cells.mean_spike_count()
    cells = balanced_network(target="spinnaker")
    sim.run(200.0)
    assert sim.get_build().report.verification.exact
    assert cells.mean_spike_count() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("receptor", "weight", "tau"), [("excitatory", 1.0, 5.0), ("inhibitory", -1.0, 20.0)])
def test_a_postsynaptic_potential_follows_the_closed_form(receptor, weight, tau):
    sim.setup(timestep=0.1, target=None)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.3]))
    cell = sim.Population(1, sim.IF_curr_exp(tau_syn_I=20.0, cm=0.5))
    sim.Projection(
        source, cell, sim.OneToOneConnector(), sim.StaticSynapse(weight=weight, delay=1.5), receptor_type=receptor
    )
    cell.record("v")
    sim.run(40.0)
    t = np.maximum(np.arange(401) * 0.1 - 3.8, 0)
    shape = t * np.exp(-t / 20) if tau == 20 else (np.exp(-t / 20) - np.exp(-t / tau)) / (1 / tau - 1 / 20)
    np.testing.assert_allclose(voltage(cell)[:, 0], -65 + weight / 0.5 * shape, atol=1e-9)


def test_a_constant_current_gives_the_textbook_interval():
    sim.setup(timestep=0.1, target=None)
    cell = sim.Population(1, sim.IF_curr_exp(i_offset=1.0, tau_refrac=2.0))
    cell.record("spikes")
    sim.run(200.0)
    np.testing.assert_allclose(np.diff(trains(cell)[0]), 2 + 20 * np.log(20 / 5), atol=0.1)


def test_izhikevich_fires_when_its_equations_do():
    sim.setup(timestep=0.01, target=None)
    cell = sim.Population(1, sim.Izhikevich(i_offset=0.01, d=8.0))
    cell.record("spikes")
    sim.run(100.0)

    def apex(t, y):
        return y[0] - 30

    apex.terminal, expected, now, y = True, [], 0.0, [-70.0, -14.0]
    for _ in trains(cell)[0]:
        slope = lambda t, y: [0.04 * y[0] ** 2 + 5 * y[0] + 150 - y[1], 0.02 * (0.2 * y[0] - y[1])]  # noqa: E731
        solved = solve_ivp(slope, (now, 200), y, events=apex, rtol=1e-9, atol=1e-9)
        now, y = solved.t[-1], [-65.0, solved.y[1, -1] + 8]
        expected.append(now)
    assert len(expected) == 3
    np.testing.assert_allclose(trains(cell)[0], expected, atol=0.1)


@pytest.mark.parametrize(
    ("connector", "synapses"),
    [
        (sim.AllToAllConnector(), 36),
        (sim.OneToOneConnector(), 6),
        (sim.FixedProbabilityConnector(0.0), 0),
        (sim.FixedNumberPreConnector(2), 12),
        (sim.FixedNumberPostConnector(3), 18),
        (sim.FixedTotalNumberConnector(7), 7),
        (sim.FromListConnector([(0, 1, 0.5, 2.0), (5, 1, 0.25, 1.0)]), 2),
        (sim.ArrayConnector(np.tri(6, dtype=bool)), 21),
        (sim.DistanceDependentProbabilityConnector("d < 1.5"), 16),
    ],
)
def test_the_standard_connectors(connector, synapses):
    sim.setup(timestep=1.0)
    first, second = (sim.Population(6, sim.IF_curr_exp()) for _ in range(2))
    projection = sim.Projection(first, second, connector, sim.StaticSynapse(weight=0.5))
    assert projection.size() == len(projection.get("weight", "list")) == sim.get_network().synapses == synapses


def test_views_and_assemblies_reach_the_right_cells():
    sim.setup(timestep=1.0, target=None)
    source = sim.Population(3, sim.SpikeSourceArray(spike_times=[[1.0], [4.0], [7.0]]))
    first, second = (sim.Population(3, sim.IF_curr_delta(), label="twin") for _ in range(2))
    first[1:].set(v_thresh=-60.0)
    second[0:1].initialize(v=-55.0)
    projection = sim.Projection(source, first[1:] + second[0:1], sim.OneToOneConnector(), sim.StaticSynapse(weight=1.0))
    projection.set(weight=10.0)
    assert np.nansum(projection.get("weight", "array")) == 30
    assert first.get("v_thresh").tolist() == [-50, -60, -60]
    (first + second).record("spikes")
    sim.run(12.0)
    assert (trains(first), trains(second)) == ([[], [2.0], [5.0]], [[8.0], [], []])


def test_poisson_sources_keep_their_rate_and_window_and_differ():
    sim.setup(timestep=1.0, target=None)
    sources = [sim.Population(100, sim.SpikeSourcePoisson(rate=50.0, start=100.0, duration=400.0)) for _ in range(2)]
    for source in sources:
        source.record("spikes")
    sim.run(600.0)
    times = np.concatenate(trains(sources[0]))
    assert len(times) == pytest.approx(2000, rel=0.1)
    assert (times.min(), times.max()) == (100, 499)
    assert trains(sources[0]) != trains(sources[1])


def test_on_a_chip_only_inputs_can_change_between_runs_until_a_reset():
    sim.setup(timestep=1.0, target="loihi")
    source, cell = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0])), sim.Population(1, sim.IF_curr_exp())
    source.record("spikes")
    sim.run(10.0)
    source.set(spike_times=[4.0, 12.2])
    sim.run(10.0)
    cell.set(tau_m=5.0)
    with pytest.raises(InputError, match=r"cannot change tau_m.*reset"):
        sim.run(10.0)
    sim.reset()
    sim.run(20.0)
    assert (trains(source, 0), trains(source, 1)) == ([[2.0, 13.0]], [[4.0, 13.0]])


def test_parameters_currents_and_voltages_change_between_runs():
    sim.setup(timestep=0.1, target=None)
    cells, source = sim.Population(3, sim.IF_cond_exp(v_thresh=0.0)), sim.DCSource(amplitude=0.5)
    source.inject_into(cells[:1])
    cells.record("v")
    sim.run(20.0)
    source.amplitude = -0.25
    cells[1:2].set(v_rest=-60.0, tau_m=10.0)
    cells[2:].initialize(v=-50.0)
    sim.run(20.0)
    charged = 10 * (1 - 1 / np.e)
    expected = [[-65 + charged, -65, -50], [-70 + (charged + 5) / np.e, -60 - 5 / np.e**2, -65 + 15 / np.e]]
    np.testing.assert_allclose(voltage(cells)[[200, 400]], expected, atol=1e-6)


@pytest.mark.parametrize("target", ["mesh", "loihi"])
def test_rates_and_currents_change_on_any_target(target):
    sim.setup(timestep=1.0, target=target)
    noise, cells = sim.Population(50, sim.SpikeSourcePoisson(rate=20.0)), sim.Population(2, sim.IF_curr_exp())
    sim.Projection(noise, cells[:1], sim.AllToAllConnector(), sim.StaticSynapse(weight=0.3))
    (source := sim.DCSource(amplitude=0.0)).inject_into(cells[1:])
    cells.record("spikes")
    counts = []
    for rate, amplitude in [(20.0, 0.0), (0.0, 2.0), (0.0, 0.0), (40.0, 0.0)]:
        noise.set(rate=rate)
        source.amplitude = amplitude
        sim.run(200.0)
        counts.append([len(train) for train in cells.get_data(clear=True).segments[0].spiketrains])
    np.testing.assert_allclose(counts, [[12, 0], [0, 18], [0, 0], [26, 0]], atol=3)


def growing_input(*durations, read=False):
    fired = np.zeros((400, 300), bool)
    fired[5:100:10, :10] = fired[200::20] = True
    sim.setup(timestep=1.0, target="loihi")
    source = sim.Population(300, sim.SpikeSourceArray(spike_times=[list(np.flatnonzero(c) * 1.0) for c in fired.T]))
    cells = sim.Population(3, sim.IF_curr_exp(tau_refrac=0.0))
    sim.Projection(source, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.3, delay=1.0))
    cells.record("spikes")
    seen = []
    for duration in durations:
        sim.run(duration)
        seen += [trains(cells)[0]] if read else []
    return seen if read else trains(cells)[0]


def test_a_chip_gives_the_same_however_time_is_divided():
    whole = growing_input(400)
    assert growing_input(150, 250) == whole
    assert len(whole) > 100
    early, middle, late = growing_input(150, 150, 100, read=True)
    assert (middle[: len(early)], late[: len(middle)]) == (early, middle)
    assert len(late) == pytest.approx(len(whole), abs=6)


def test_a_chip_goes_on_from_its_state_while_it_is_faithful():
    cells = balanced_network(target="loihi")
    sim.run(200.0)
    build, _ = sim.get_build(), trains(cells)
    for _ in range(3):
        sim.run(60.0)
        found = trains(cells)
    assert sim.get_build() is build
    kicks = np.zeros((1, 380, 2))
    kicks[0, [5, 120, 40], [0, 0, 1]] = 1
    expected = simulate(build.network, nmc.Raster.from_dense(kicks))["cells"][0]
    assert found == [(np.flatnonzero(column) + 1).tolist() for column in expected.T]


def test_a_chain_and_a_refractory_time_are_timed_as_on_nest():
    sim.setup(timestep=1.0, target=None)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[10.0]))
    chain = sim.Population(3, sim.IF_curr_exp(tau_refrac=90.0))
    steady = sim.Population(1, sim.IF_curr_exp(i_offset=3.0, tau_refrac=2.2))
    sim.Projection(source, chain, sim.FromListConnector([(0, 0, 200.0, 1.0)]))
    sim.Projection(chain, chain, sim.FromListConnector([(i, i + 1, 200.0, 1.0) for i in range(2)]))
    (chain + steady).record("spikes")
    sim.run(30.0)
    assert trains(chain) + trains(steady) == [[12], [14], [16], [6, 15, 24]]


def test_setup_takes_a_seed_and_refuses_a_misspelling():
    def trial(**options):
        sim.setup(timestep=1.0, target=None, **options)
        noise = sim.Population(5, sim.SpikeSourcePoisson(rate=50.0))
        noise.record("spikes")
        sim.run(100)
        return trains(noise)

    assert trial(rng_seed=1) == trial(rng_seed=1, threads=2) != trial(rng_seed=2)
    with pytest.raises(InputError, match="did you mean target"):
        trial(traget="loihi")
    with pytest.warns(UserWarning, match="ignores the option wafer"):
        trial(wafer=33)


def test_a_point_neuron_has_any_receptors_and_records_their_conductances():
    sim.setup(timestep=0.1)
    responses = {
        "ampa": sim.CondExpPostSynapticResponse(tau_syn=2.0),
        "nmda": sim.CondAlphaPostSynapticResponse(tau_syn=10.0),
        "gaba": sim.CondExpPostSynapticResponse(tau_syn=5.0, e_syn=-80.0),
    }
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0, 19.0]))
    cell = sim.Population(1, sim.PointNeuron(sim.LIF(), **responses))
    cell.set(**{"gaba.tau_syn": 4.0})
    for name in responses:
        sim.Projection(
            source, cell, sim.OneToOneConnector(), sim.StaticSynapse(weight=0.1, delay=1.0), receptor_type=name
        )
    cell.record(["spikes", "nmda.gsyn", "gaba.gsyn"])
    sim.run(20.0)
    found = {signal.name: signal.magnitude[:, 0] for signal in cell.get_data().segments[0].analogsignals}
    t = (np.arange(201) - 20) / 10
    np.testing.assert_allclose(found["nmda.gsyn"], 0.1 * np.maximum(t, 0) / 10 * np.exp(1 - t / 10), atol=1e-12)
    np.testing.assert_allclose(found["gaba.gsyn"], 0.1 * (t >= 0) * np.exp(-t / 4) + 0.1 * (t == 18), atol=1e-12)
    assert sim.get_build().report.verification.exact


@pytest.mark.parametrize(("receptor", "sign"), [("excitatory", 1), ("inhibitory", -1)])
def test_learned_weights_are_returned_kept_and_reset(receptor, sign):
    sim.setup(timestep=1.0)
    source = sim.Population(2, sim.SpikeSourceArray(spike_times=[[10.0, 90.0], [30.0]]))
    teacher = sim.Population(1, sim.SpikeSourceArray(spike_times=[19.0]))
    cell = sim.Population(1, sim.IF_curr_delta())
    sim.Projection(teacher, cell, sim.OneToOneConnector(), sim.StaticSynapse(weight=30.0, delay=1.0))
    rule = sim.STDPMechanism(sim.SpikePairRule(A_plus=0.1, A_minus=0.2), sim.AdditiveWeightDependence(w_max=2.0 * sign))
    listed = sim.FromListConnector([(1, 0, sign, 2.0), (0, 0, sign, 1.0)])
    projection = sim.Projection(source, cell, listed, rule, receptor_type=receptor)
    sim.run(50.0)
    projection.set(A_minus=0.0)
    sim.run(50.0)
    expected = [1 + 0.2 * np.exp(-11 / 20), 1 - 0.4 * np.exp(-8 / 20)]
    np.testing.assert_allclose(projection.get("weight", "array")[:, 0], sign * np.array(expected))
    sim.reset()
    assert projection.get("weight", "list", with_address=False) == [sign, sign]


@pytest.mark.parametrize("target", ["mesh", "loihi"])
def test_cells_that_a_chip_cannot_run_can_still_be_mapped(target):
    sim.setup(timestep=1.0)
    cells = sim.Population(1100, sim.IF_cond_exp(), label="cells")
    sim.Projection(cells, cells, sim.FixedNumberPreConnector(5), sim.StaticSynapse(weight=0.01))
    assert nmc.map(sim.get_network(), target).report.metrics["cores"] >= 2


def test_a_silent_network_runs():
    sim.setup(timestep=1.0)
    cells = sim.Population(2, sim.IF_curr_exp())
    cells.record(["spikes", "v"])
    sim.run(10.0)
    assert trains(cells) == [[], []]
    assert (voltage(cells) == -65).all()


def test_a_change_before_a_reset_leaves_the_finished_run_alone():
    sim.setup(timestep=1.0, target=None)
    cell, source = sim.Population(1, sim.IF_curr_exp()), sim.DCSource(amplitude=0.5)
    cell.inject(source)
    cell.record("v")
    sim.run(400.0)
    cell.set(v_rest=-70.0)
    cell.initialize(v=-60.0)
    source.amplitude = 0.25
    sim.reset()
    sim.run(400.0)
    ends = [segment.analogsignals[0].magnitude[[0, -1], 0] for segment in cell.get_data().segments]
    np.testing.assert_allclose(ends, [[-65, -55], [-60, -65]], atol=1e-4)


def test_one_connection_and_one_initial_value_can_be_set():
    sim.setup(timestep=1.0, target=None)
    source, cells = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0])), sim.Population(2, sim.IF_curr_delta())
    projection = sim.Projection(source, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=1.0, delay=1.0))
    projection[0].weight = 4.0
    cells[1].set_initial_value("v", -60.0)
    cells.record("v")
    sim.run(3.0)
    assert (voltage(cells)[0, 1], voltage(cells)[2, 0], cells[1].get_initial_value("v")) == (-60, -61, -60)


@pytest.mark.parametrize(("model", "nanoamps"), [("IF_curr_exp", 1.2), ("IF_curr_delta", 1.2), ("Izhikevich", 0.01)])
def test_a_steady_current_source_acts_as_i_offset_does(model, nanoamps):
    sim.setup(timestep=0.5, target=None)
    cells = sim.Population(3, getattr(sim, model)(i_offset=[nanoamps, 0, 0]))
    cells[1].inject(sim.DCSource(amplitude=nanoamps))
    cells.record(["v", "spikes"])
    sim.run(40.0)
    sim.run(40.0)
    assert trains(cells)[0] == trains(cells)[1] != trains(cells)[2] == []
    np.testing.assert_allclose(voltage(cells)[:, 1], voltage(cells)[:, 0], atol=1e-3)


def test_current_sources_have_their_shapes():
    sim.setup(timestep=1.0, target=None)
    cells = sim.Population(5, sim.IF_curr_exp(v_thresh=100.0))
    sim.DCSource(amplitude=0.5, start=3.0, stop=6.0).inject_into(cells[:1])
    sim.StepCurrentSource(times=[2.0, 4.0, 8.0], amplitudes=[0.3, -0.2, 0.3]).inject_into([cells[1]])
    sim.ACSource(amplitude=0.2, offset=0.1, frequency=250.0, phase=90.0, start=1.0, stop=6.0).inject_into(cells[2:3])
    sim.NoisyCurrentSource(mean=0.5, stdev=0.1, dt=2.0).inject_into(cells[3:])
    cells.record("v")
    sim.run(2000.0)
    above, decay = voltage(cells) + 65, np.exp(-1 / 20)
    current = ((above[1:] - decay * above[:-1]) / (20 * (1 - decay))).T
    expected = [
        [0, 0, 0, 0.5, 0.5, 0.5, 0, 0, 0],
        [0, 0, 0.3, 0.3, -0.2, -0.2, -0.2, -0.2, 0.3],
        [0, 0.3, 0.1, -0.1, 0.1, 0.3, 0, 0, 0],
    ]
    np.testing.assert_allclose(current[:3, :9], expected, atol=1e-4)
    np.testing.assert_allclose(current[3:, ::2], current[3:, 1::2], atol=1e-4)
    np.testing.assert_allclose([current[3].mean(), current[3].std()], [0.5, 0.1], atol=0.01)
    assert abs(np.corrcoef(current[3:])[0, 1]) < 0.1


def test_recording_begins_when_it_is_asked_for():
    sim.setup(timestep=1.0, target=None)
    cells = sim.Population(2, sim.IF_curr_exp(i_offset=2.0))
    cells[:1].record(["spikes", "v"])
    sim.run(50.0)
    cells.record(["spikes", "v"])
    sim.run(50.0)
    always, late = trains(cells)
    assert always != late == [time for time in always if time >= 50] != []
    assert np.isnan(voltage(cells)).sum(axis=0).tolist() == [0, 50]
    sim.reset()
    sim.run(100.0)
    assert trains(cells) == [always, always]


@pytest.mark.parametrize(
    ("target", "model", "weight", "names"),
    [
        ("loihi", "IF_curr_exp", 0.4, ["v"]),
        ("crossbar", "IF_curr_delta", 1.3, ["v"]),
        ("spinnaker", "IF_cond_exp", 0.008, ["v", "gsyn_exc", "gsyn_inh"]),
    ],
)
def test_variables_are_recorded_in_the_chips_arithmetic(target, model, weight, names):
    def script(target):
        sim.setup(timestep=0.5, target=target)
        source = sim.Population(2, sim.SpikeSourceArray(spike_times=[[5.0, 50.0, 70.0], [20.0, 59.0]]))
        cells = sim.Population(3, getattr(sim, model)(v_reset=-70.0, i_offset=[0.0, 0.0, 2.0]))
        sim.Projection(source[:1], cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=weight, delay=1.0))
        inhibition = sim.StaticSynapse(weight=weight * 0.77, delay=0.5)
        sim.Projection(source[1:], cells, sim.AllToAllConnector(), inhibition, receptor_type="inhibitory")
        cells[:2].record(names)
        for _ in range(2):
            sim.run(40.0)
            signals = cells.get_data().segments[0].analogsignals
        return {signal.name: signal.magnitude for signal in signals}

    exact, found = script(None), script(target)
    for name in names:
        assert 0 < np.abs(found[name] - exact[name]).max() < 0.08 * np.ptp(exact[name])


def test_a_spike_that_only_a_change_explains_does_not_fail_the_build():
    sim.setup(timestep=1.0)
    cell, source = sim.Population(1, sim.IF_curr_exp()), sim.DCSource(amplitude=0.74)
    cell.inject(source)
    cell.record("spikes")
    sim.run(200.0)
    source.amplitude = 1.0
    sim.run(5.0)
    assert trains(cell) == [[201.0]]
    sim.run(300.0)
    assert sim.get_build().report.verification.exact


def test_asking_for_one_variable_keeps_the_runs_before_a_reset():
    sim.setup(timestep=1.0, target=None)
    cells = sim.Population(1, sim.IF_curr_exp())
    cells.record(["v", "gsyn_exc", "spikes"])
    for initial in (-40.0, -70.0):
        cells.initialize(v=initial)
        sim.run(5.0)
        sim.reset(annotations={"initial": initial})
    for clear in (False, True):
        assert [trains(cells, segment) for segment in (0, 1)] == [[[1.0]], [[]]]
        segments = cells.get_data("v", clear=clear).segments
        assert [[float(signal[0, 0]) for signal in each.analogsignals] for each in segments] == [[-40], [-70]]
        assert [(each.annotations["initial"], len(each.spiketrains)) for each in segments] == [(-40, 0), (-70, 0)]
    sim.run(1.0)
    assert len(cells.get_data("v").segments) == 1
