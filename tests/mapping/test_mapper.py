"""The default mapper returns a legal and good mapping under every kind of limit, machine, price and objective."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from typing import get_args

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from nmc.errors import CheckError, FitError, InputError
from nmc.ir.builder import NetworkBuilder
from nmc.ir.mapping import Mapping, Objective, Problem
from nmc.ir.neurons import Unmodelled
from nmc.ir.spikes import Activity
from nmc.passes.joint import anneal, task
from nmc.passes.joint.coarsen import Coarsening
from nmc.passes.joint.tuning import Tuning
from nmc.passes.legality import mapping_faults
from nmc.passes.mapper import map_network, place_clusters
from nmc.passes.measure import measure
from nmc.passes.traffic import build_traffic
from nmc.targets.registry import target
from tests.mapping.problems import LIMITS, assert_fits, layered, plain_costs, plain_usage, problem_of, scattered

MACHINES = (
    {},
    {"mesh.width": 9, "mesh.height": 8},
    {"mesh.cores_per_router": 4, "mesh.chip": (2, 2), "cost.chip_link_pj": 20, "cost.link_y_pj": 5},
    {"mesh.dead_cores": ((1, 1, 0), (2, 2, 0)), "mesh.dead_links": ((1, 0, 1),), "mesh.dead_routers": ((3, 1),)},
    {"cost.delivery": "synapse"},
    {"cost.delivery": "tree"},
    {"cost.local_packets": True, "cost.packet_pj": 100, "cost.receive_ns": 9},
    {"cost.switch_pj": 0, "cost.link_pj": 0, "cost.synapse_ns": 0, "cost.neuron_ns": 0, "cost.send_ns": 0},
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from([layered, scattered]),
    st.sets(st.sampled_from(LIMITS), max_size=4),
    st.sampled_from(MACHINES),
    st.sampled_from(get_args(Objective)),
    st.sampled_from([8, 20, 1000]),
    st.integers(0, 99),
)
def test_every_mapping_is_legal(network, limits, machine, objective, neurons, seed):
    problem = problem_of(network(seed), limits, machine, neurons, seed, objective=objective, effort="fast")
    mapping = map_network(problem)
    assert_fits(problem, mapping.core)
    assert not mapping_faults(problem, mapping)


def graph_problem(neurons, pre, post, limits, counts=None, **options):
    builder = NetworkBuilder()
    cells = builder.add("cells", neurons, Unmodelled())
    builder.sparse(cells, cells, pre, post, 1.0, delay=1)
    return mesh_problem(builder.build(), limits, counts, **options)


def mesh_problem(network, limits, counts=None, **options):
    chip, activity = target("mesh", limits), Activity(np.ones(network.neurons) if counts is None else counts)
    return Problem(network, activity, chip.demands(network, activity), chip, **{"objective": "noc-energy"} | options)


def grid(side, limits, **options):
    """Each cell of a square talks to its four neighbours, and the numbering says nothing of place."""
    cell = np.random.default_rng(0).permutation(side * side).reshape(side, side)
    one, other = np.append(cell[:, :-1], cell[:-1]), np.append(cell[:, 1:], cell[1:])
    return graph_problem(side * side, np.append(one, other), np.append(other, one), limits, **options)


def dense(sizes, limits, **options):
    builder = NetworkBuilder()
    layers = [builder.add(f"layer{i}", size, Unmodelled()) for i, size in enumerate(sizes)]
    for source, following in pairwise(layers):
        builder.dense(source, following, np.ones((following.size, source.size)))
    return mesh_problem(builder.build(), limits, **options)


def metrics(problem, *passes):
    mapping = map_network(problem, *passes)
    assert not mapping_faults(problem, mapping)
    return measure(problem, mapping).metrics


ONE_HOP = 2 * 1.7 + 3.5


def test_a_shuffled_grid_costs_no_more_than_square_tiles():
    tiles = 2 * 2 * 3 * 32 * ONE_HOP
    assert metrics(grid(32, {"core.neurons": 64}))["noc_energy_pj"] <= tiles


def test_a_chain_of_cliques_is_laid_along_the_mesh():
    cell = np.random.default_rng(1).permutation(12 * 10).reshape(12, 10)
    pre, post = (np.append(np.repeat(cell, 10), cell[:-1, 0]), np.append(np.tile(cell, 10), cell[1:, 1]))
    counts = np.full(120, 10.0)
    assert metrics(graph_problem(120, pre, post, {"core.neurons": 10}, counts))["noc_energy_pj"] == pytest.approx(
        11 * 10 * ONE_HOP
    )


@pytest.mark.parametrize("machine", MACHINES[:5])
def test_it_beats_the_two_step_baseline(machine):
    problem = problem_of(layered(side=12), ["sources"], machine, neurons=40)
    assert metrics(problem)["noc_energy_pj"] < 0.9 * metrics(problem, "sequential", "anneal")["noc_energy_pj"]


def test_each_objective_wins_its_own_measure():
    problem = problem_of(layered(side=12), ["sources"], {"mesh.width": 9, "mesh.height": 9}, neurons=64)
    energy, latency, cores = (metrics(replace(problem, objective=goal)) for goal in ("energy", "latency", "cores"))
    assert energy["noc_energy_pj"] < 0.8 * latency["noc_energy_pj"]
    assert latency["step_time_ns"] < 0.6 * energy["step_time_ns"]
    assert cores["cores"] <= min(energy["cores"], metrics(problem, "sequential")["cores"])


def test_latency_heeds_slow_links():
    machine = {"mesh.width": 9, "mesh.height": 9, "noc.cycle_ns": 500}
    problem = problem_of(layered(side=10), [], machine, neurons=64, effort="fast")
    times = [
        sum(metrics(replace(problem, objective=goal, seed=seed))["step_time_ns"] for seed in range(3))
        for goal in ("latency", "energy")
    ]
    assert times[0] < times[1]


def test_the_default_loses_nothing_to_noc_energy_where_links_set_the_pace():
    random, builder, side = np.random.default_rng(0), NetworkBuilder(), 16
    last = builder.input("image", (2, side, side))
    inputs = random.random((2, 30, *last.shape)) < 0.03
    for number, (channels, stride) in enumerate([(8, 1), (8, 2), (6, 2)]):
        side //= stride
        layer = builder.add(f"layer{number}", (channels, side, side), nmc.IF(4.0))
        builder.conv(last, layer, random.choice([-1.0, 1.0, 1.0], (channels, last.shape[0], 3, 3)), stride, 1)
        last = layer

    def energy_times_time(**choice):
        found = nmc.map(builder.build(last), "crossbar", inputs=inputs, **choice).metrics
        return found["total_energy_pj"] * found["step_time_ns"]

    assert energy_times_time() <= 1.01 * energy_times_time(objective="noc-energy")


def test_the_cores_objective_reaches_the_lower_bound():
    assert metrics(dense([70, 50, 30, 10], {"core.neurons": 32}, objective="cores"))["cores"] == 5


def test_a_mesh_with_no_slot_to_spare_is_filled():
    assert metrics(dense([331, 293, 400], {"mesh.width": 2, "mesh.height": 2}))["cores"] == 4
    assert metrics(grid(24, {"mesh.width": 3, "mesh.height": 3, "core.neurons": 64}))["cores"] == 9


def test_a_growing_machine_takes_no_more_chips_than_the_result_needs():
    mapping = map_network(grid(24, {"mesh.chip": (3, 3), "core.neurons": 64, "core.axons": 100}))
    assert mapping.topology.cores < len(mapping.used_cores()) + 9


def test_a_seed_gives_the_same_mapping_on_any_number_of_threads(monkeypatch):
    problem, found = grid(24, {"core.neurons": 32}), []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(map_network(problem).core)
    assert np.array_equal(*found)
    assert not np.array_equal(found[0], map_network(replace(problem, seed=1)).core)


def test_annealing_in_windows_does_about_as_well(monkeypatch):
    problem = grid(40, {"core.neurons": 25, "core.axons": 50}, effort="fast")
    whole = metrics(problem)["noc_energy_pj"]
    monkeypatch.setattr(anneal, "TABLE_ENTRIES", 0)
    monkeypatch.setattr(anneal, "LEAST_WINDOW", 30)
    assert metrics(problem)["noc_energy_pj"] < 1.3 * whole


def test_a_search_that_sees_a_sample_of_the_nets_is_still_legal(monkeypatch):
    monkeypatch.setattr(task, "MOST_PINS", 0)
    monkeypatch.setattr(task, "MOST_PINS_A_VERTEX", 8)
    pre = np.repeat(np.arange(400), 24)
    post = (pre + np.random.default_rng(0).integers(-30, 30, len(pre))) % 400
    problem = graph_problem(400, pre, post, {"core.neurons": 64, "core.axons": 90}, effort="fast")
    assert_fits(problem, map_network(problem).core)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(LIMITS), max_size=5), st.sampled_from(MACHINES[:5]), st.integers(0, 99))
def test_the_annealers_own_count_is_the_true_cost_on_every_level(limits, machine, seed):
    problem, rng = problem_of(layered(seed), limits, machine, 20, seed), np.random.default_rng(seed)
    traffic = build_traffic(problem)
    work = task.task_of(traffic, problem, Tuning())
    sites = work.sites(work.topology(30), 30)
    levels = Coarsening.standard(work.tuning)[1].levels(work.graph, work.limit, work.graph.zone, 1000)
    graph, idle = levels[-1].graph, np.zeros(len(work.limit))
    start = anneal.Candidate(rng.integers(sites.size, size=graph.vertices), np.tile(idle, (sites.size, 1)), work.limit)
    layout = anneal.Annealer(graph, sites, idle, start, work.tuning, rng).cool(1.0, 0.1, 30)
    site = layout.site
    for level in levels[:0:-1]:
        site = site[level.group]
    mapping = Mapping(work.topology(30), np.append(sites.core[site][work.rank], -1)[traffic.vertex_of])
    assert layout.cost == pytest.approx(plain_costs(problem, mapping)["noc_energy_pj"])
    use = plain_usage(problem, mapping.core)
    excess = sum(np.maximum(use[each.name] / each.limit - 1, 0).sum() for each in problem.demands.resources)
    assert layout.excess == pytest.approx(excess, abs=1e-6)


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_the_smallest_networks(effort):
    nothing = np.zeros(0, int)
    assert metrics(graph_problem(1, nothing, nothing, {}, effort=effort))["cores"] == 1
    assert metrics(graph_problem(9, nothing, nothing, {"core.neurons": 1}, effort=effort))["cores"] == 9
    assert metrics(graph_problem(3, [0, 1], [1, 1], {"core.neurons": 2}, np.zeros(3), effort=effort))["packets"] == 0


def test_totals_beyond_the_machine_are_refused():
    with pytest.raises(FitError, match=r"needs 1,100 neurons.*'layer1'.*limit is 1,024.*at least 5 cores.*mesh\.width"):
        map_network(dense([300, 700, 100], {"mesh.width": 2, "mesh.height": 2}))


@pytest.mark.parametrize(
    ("kind", "settings", "remedy"),
    [
        ("mesh", {"fabric.kind": "graph", "fabric.graph": [[0, 1]]}, "so add tiles to fabric.graph;"),
        ("mesh", {"fabric.between": "graph", "fabric.graph": [[0, 1]], "mesh.chip": [2, 2]}, "so add chips to fabric"),
        ("segmented-bus", {"mesh.width": 2}, "so lengthen the bus with --set mesh.width$"),
        ("dynapse", {}, "so make the network smaller or choose a --target with more cores than one DYNAP-SE board$"),
    ],
)
def test_a_machine_that_is_too_small_names_its_own_remedy(kind, settings, remedy):
    builder = NetworkBuilder()
    cells = builder.add("cells", 5000, Unmodelled())
    builder.sparse(cells, cells, [0], [1], 1.0, delay=1)
    with pytest.raises(FitError, match=remedy):
        nmc.map(builder.build(), kind, settings=settings)


def test_a_search_that_finds_no_room_names_what_is_over():
    pre, post = np.random.default_rng(0).integers(200, size=(2, 1600))
    limits = {"mesh.width": 3, "mesh.height": 3, "core.axons": 30}
    with pytest.raises(FitError, match=r"'cells' needs \d+ axons in one core.*3 × 3 mesh.*limit is 30; enlarge"):
        map_network(graph_problem(200, pre, post, limits, effort="fast"))


def test_regions_that_cannot_hold_their_population_are_refused():
    problem = dense([20, 40], {"mesh.width": 4, "mesh.height": 4, "core.neurons": 8}, effort="fast")
    with pytest.raises(FitError, match="pin them to a larger region"):
        map_network(replace(problem, pins={"layer1": (0, 0, 1, 1)}))
    with pytest.raises(InputError, match="not on the 4 × 4 mesh"):
        map_network(replace(problem, pins={"layer1": (5, 5, 6, 6)}))


@pytest.mark.parametrize(
    ("cluster", "fault"), [(lambda n: np.zeros(n, int), "60 neurons, but the limit is 8"), (np.ones, "without gaps")]
)
def test_a_faulty_partitioner_is_caught(cluster, fault):
    faulty = SimpleNamespace(partition=lambda traffic, problem: cluster(traffic.vertices))
    with pytest.raises(CheckError, match=fault):
        map_network(dense([20, 40], {"core.neurons": 8}), faulty)


def test_given_clusters_stay_whole():
    problem, cluster = dense([20, 40], {"core.neurons": 10}), np.arange(60) % 6
    core = place_clusters(problem, cluster).core
    assert len(set(core)) == len(set(zip(core, cluster, strict=True))) == 6
