"""Networks on a machine with too few cores."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.build import configuration
from nmc.frontends.sdf3 import read_sdf3
from nmc.ir.schedule import Schedule, Transfer
from nmc.passes import traffic
from nmc.passes.schedule.bound import Demand, bounds
from nmc.passes.schedule.period import period

DRAM = {"dram.pj_per_bit": 10.0, "dram.bits_per_ns": 16.0}
SMALL = {"core.neurons": 16, "mesh.width": 2, "mesh.height": 1}


def network(seed=0, loop_delay=None, width=40, steps=24, rate=0.3):
    """Three layers with a skip. With `loop_delay`, the second feeds itself."""
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder(dt=1e-3)
    source = builder.input("in", 20)
    first, second, out = (builder.add(name, n, nmc.LIF(0.5)) for name, n in (("a", 50), ("b", width), ("out", 8)))
    builder.dense(source, first, random.integers(0, 4, (50, 20)) / 8, delay=seed % 3)
    pre, post = random.integers(50, size=8 * width), np.arange(8 * width) // 8
    builder.sparse(first, second, pre, post, 0.375, delay=random.integers(0, 1 + 2 * (seed % 4), len(pre)))
    builder.dense(second, out, random.integers(0, 3, (8, width)) / 8)
    builder.dense(first, out, random.integers(-1, 2, (8, 50)) / 8, delay=seed % 2)
    if loop_delay:
        builder.dense(second, second, random.integers(-1, 2, (width, width)) / 16, delay=loop_delay)
    return builder.build(out), random.random((2, steps, 20)) < rate


def compiled(model, inputs, settings=(), target="mesh", **choices):
    return nmc.compile(model, target, inputs=inputs, settings=DRAM | SMALL | dict(settings), **choices)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_verify_and_respect_their_bound(seed):
    model, inputs = network(seed, loop_delay=[None, 1, 3, 5][seed % 4], width=[20, 40, 90][seed % 3], steps=23)
    settings = {
        "dram.buffer_bytes": [200, 100_000][seed % 2],
        "mesh.height": 1 + seed % 2,
        "mesh.dead_cores": [[0, 0, 0]] * (seed == 5),
    }
    build = compiled(model, inputs, settings, objective=["balanced", "energy"][seed // 6])
    metrics = build.metrics
    assert build.report.verification.exact
    assert metrics["phases"] > 1
    assert (
        metrics["step_time_bound_ns"]
        <= metrics["period_ns"] / metrics["batch_steps"]
        <= metrics["step_time_guarantee_ns"]
    )
    assert metrics["core_buffer_bytes"] <= settings["dram.buffer_bytes"]
    assert build.mapping.topology.physical.live[build.mapping.topology.physical_core(build.mapping.core)].all()


def test_a_build_runs_verifies_and_says_its_phases(tmp_path):
    model, inputs = network()
    build = compiled(model, inputs, out=tmp_path)
    assert nmc.verify(tmp_path, trace=tmp_path / "trace.json").exact
    assert np.array_equal(nmc.run(tmp_path, inputs).output, nmc.run(model, inputs).output)
    with np.load(tmp_path / "mapping.npz") as mapping:
        assert (mapping["x"].max(), mapping["core"].max()) == (1, 0)
        assert np.unique(np.stack([mapping["x"], mapping["phase"]]), axis=1, return_counts=True)[1].max() <= 16
    names = {
        event["name"].rpartition(" cluster")[0]
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    assert {"swap in", "fetch", "run", "store", "swap out"} <= names
    assert "timeline" in build.plots().specs
    parts = [
        value
        for name, value in build.metrics.items()
        if name.endswith("_energy_pj") and not name.startswith(("sim_", "total"))
    ]
    assert build.metrics["total_energy_pj"] == pytest.approx(sum(parts))


def test_without_memory_the_refusal_names_it():
    model, inputs = network()
    with pytest.raises(nmc.FitError, match=r"share the cores in time, with --set dram\.pj_per_bit"):
        nmc.map(model, inputs=inputs, settings=SMALL)


def test_a_network_that_fits_does_not_use_the_memory():
    model, inputs = network()
    assert nmc.map(model, inputs=inputs, settings=DRAM).metrics == nmc.map(model, inputs=inputs).metrics


def test_batches_reach_the_sample_the_buffer_or_the_least_delay_of_a_loop():
    assert compiled(*network()).metrics["batch_steps"] == 24
    assert 1 < compiled(*network(), {"dram.buffer_bytes": 100}).metrics["batch_steps"] < 24
    assert compiled(*network(loop_delay=4, width=400)).metrics["batch_steps"] == 4
    with pytest.raises(nmc.FitError, match=r"raise dram\.buffer_bytes"):
        compiled(*network(), {"dram.buffer_bytes": 2})


def test_a_small_loop_stays_on_the_chip_for_a_whole_batch(tmp_path):
    compiled(*network(loop_delay=1, width=32), out=tmp_path)
    schedule = Schedule.load(tmp_path / "config")
    assert schedule.batch == 24
    assert np.count_nonzero(schedule.transfers["kind"] == Transfer.SWAP_IN) <= len(schedule.lag) < len(schedule.firings)


def test_batching_saves_most_of_the_traffic():
    model, inputs = network()
    batched, plain = (compiled(model, inputs, passes=edit) for edit in ("", "share-cores{batch=1 keep=false}"))
    assert batched.metrics["sim_dram_bits"] < 0.1 * plain.metrics["sim_dram_bits"]


@pytest.mark.parametrize("loop_delay", [None, 1, 2])
@pytest.mark.parametrize("bandwidth", [2.0, 64.0])
def test_under_constant_load_the_simulator_keeps_the_period(loop_delay, bandwidth, tmp_path):
    builder = nmc.NetworkBuilder()
    layers = [
        builder.input("in", 20),
        *(builder.add(f"p{i}", n, nmc.IF(0.5, bias=1.0)) for i, n in enumerate((50, 40, 9))),
    ]
    for (source, n), (target, m) in itertools.pairwise(zip(layers, (20, 50, 40, 9), strict=True)):
        builder.dense(source, target, np.ones((m, n)))
    if loop_delay:
        builder.dense(layers[2], layers[2], np.ones((40, 40)), delay=loop_delay)
    settings = {"dram.bits_per_ns": bandwidth, "dram.buffer_bytes": 60, "mesh.width": 3}
    build = compiled(builder.build(layers[3]), np.ones((1, 120, 20)), settings, out=tmp_path)
    iterations = nmc.replay(tmp_path).step_times[0]
    assert iterations[len(iterations) // 2] == build.metrics["period_ns"]
    assert period(read_sdf3(nmc.export(tmp_path, "sdf3").network)).time == build.metrics["period_ns"]


def cyclic_merges(sequences):
    if not any(sequences):
        yield ()
    for core, sequence in enumerate(sequences):
        if sequence:
            rest = [each[1:] if other == core else each for other, each in enumerate(sequences)]
            yield from ((sequence[0], *tail) for tail in cyclic_merges(rest))


def steady_period(order, demand):
    """Follow the channel until it repeats. Spikes and swaps take half their time before a run, half after."""
    now, done, ends = 0.0, {}, []
    for _ in range(24):
        for cluster, leaving, swapped in order:
            now = max(now, done.get(cluster, 0)) if leaving else now
            now += (demand.spikes[cluster] + demand.swap[cluster] * swapped) / 2
            done[cluster] = now + demand.run[cluster] * (not leaving)
        ends.append(now)
    return (ends[-1] - ends[-13]) / 12


@pytest.mark.parametrize("seed", [0, 2, 4, 6, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 5))])
def test_no_schedule_beats_the_bound(seed):
    """Every binding of four clusters, every order on each core, and every order of the channel."""
    random, cores = np.random.default_rng(seed), 2 + seed % 2
    demand = Demand(*(random.integers(1, most, 4) * 2.0 for most in (40, 4, [10, 60][seed // 4])), np.zeros(4, bool))
    best = np.inf
    for order, core in itertools.product(
        itertools.permutations(range(1, 4)), itertools.product(range(cores), repeat=3)
    ):
        members = [[0] * (each == 0) + [c for c in order if core[c - 1] == each] for each in range(cores)]
        sequences = [[(c, leaving, len(held) > 1) for c in held for leaving in (False, True)] for held in members]
        for turned in itertools.product((0, 1), repeat=cores - 1):
            others = [each[turn:] + each[:turn] for each, turn in zip(sequences[1:], turned, strict=True)]
            merges = cyclic_merges([sequences[0][1:], *others])
            best = min(best, *(steady_period((sequences[0][0], *merge), demand) for merge in merges))
    assert 0.6 * best <= bounds(demand, cores).min() <= best


def swapped_round(schedule):
    """The first store goes after everything else."""
    first = np.argmax(schedule.transfers["kind"] == Transfer.STORE)
    return replace(schedule, transfers=np.append(np.delete(schedule.transfers, first), schedule.transfers[first]))


def without(kind):
    return lambda s: replace(s, transfers=np.delete(s.transfers, np.argmax(s.transfers["kind"] == kind)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: replace(s, lag=s.lag.max() - s.lag), "before they are there"),
        (lambda s: replace(s, depth=s.depth // 2), "overflows before"),
        (lambda s: replace(s, links=s.links[1:]), "does not fetch all the spikes of 'in'"),
        (lambda s: replace(s, lag=s.lag[1:]), "does not exist"),
        (swapped_round, "swapped out while it runs"),
        (without(Transfer.SWAP_OUT), "no room for it"),
        (without(Transfer.SWAP_IN), "no room for it|before its core and state are ready"),
        (without(Transfer.FETCH), "which it has not run"),
    ],
)
def test_a_broken_schedule_fails_verification(change, message, tmp_path):
    compiled(*network(), {"dram.buffer_bytes": 200}, out=tmp_path)
    change(Schedule.load(tmp_path / "config")).save(tmp_path / "config")
    with pytest.raises(nmc.CheckError, match=message):
        nmc.verify(tmp_path)


def test_a_cores_buffer_is_held_to_its_size(tmp_path):
    compiled(*network(), out=tmp_path)
    description = tmp_path / "config/target.json"
    description.write_text(description.read_text().replace("131072", "20"))
    with pytest.raises(nmc.CheckError, match=r"but dram\.buffer_bytes is 20"):
        nmc.verify(tmp_path)


def test_a_crossbar_is_reprogrammed_at_the_cost_of_its_life(tmp_path):
    model, inputs = network()
    array = {"array.rows": 64, "array.columns": 64, "faults.stuck_on": 0.01, "device.write_endurance": 1000.0}
    choices = {"inputs": inputs, "min_fidelity": 0.5, "effort": "fast"}
    whole = nmc.compile(model, "crossbar", settings=array, **choices)
    small = array | DRAM | {"mesh.width": 2, "mesh.height": 1, "dram.write_synapse_pj": 100.0}
    shared = nmc.compile(model, "crossbar", settings=small, out=tmp_path, **choices)
    assert shared.report.verification.exact
    assert shared.metrics["rewrite_energy_pj"] > 0
    assert shared.metrics["lifetime_steps"] <= 1000 / shared.metrics["swaps_per_step"] < whole.metrics["lifetime_steps"]
    topology = configuration.read(tmp_path).layout.mapping.topology
    with np.load(tmp_path / "config/arrays.npz") as arrays:
        on_first_core = arrays["stuck"][topology.physical_core(arrays["core"]) == 0]
    assert on_first_core.any()
    assert len(on_first_core) > 1
    assert (on_first_core == on_first_core[0]).all()


def test_a_sweep_trades_cores_and_bandwidth_for_time():
    model, inputs = network()
    grid = {"mesh.width": [2, 4], "dram.bits_per_ns": [1.0, 64.0]}
    swept = nmc.sweep(model, grid, inputs=inputs, settings=DRAM | SMALL, jobs=1)
    slow, wide, larger, both = (outcome.metrics["step_time_ns"] for outcome in swept.outcomes)
    assert both < min(wide, larger) <= max(wide, larger) < slow


def test_traffic_is_that_of_the_replay_and_the_mapping_is_not_scored_alone():
    model, inputs = network(rate=0.05, steps=23)
    build = compiled(model, inputs, {"dram.buffer_bytes": 200})
    assert all(build.metrics[name] == build.metrics[f"sim_{name}"] for name in ("packets", "dram_bits"))
    with pytest.raises(nmc.InputError, match="shares cores in time"):
        nmc.score(model, build, inputs=inputs, settings=DRAM | SMALL)


def test_the_hypergraph_is_built_once(monkeypatch):
    built, build = [], traffic.group_twins
    monkeypatch.setattr(traffic, "group_twins", lambda *question: built.append(question) or build(*question))
    assert nmc.map(network()[0], settings=DRAM | SMALL).metrics["phases"] > 1
    assert len(built) == 1


def test_a_shared_core_has_the_area_of_one_and_the_work_of_all_its_clusters():
    free = dict.fromkeys(("cost.spike_ns", "cost.synapse_ns", "cost.send_ns", "cost.receive_ns"), 0.0)
    settings = DRAM | SMALL | free | {"mesh.width": 1, "cost.core_mm2": 1.5, "cost.neuron_ns": 2.0}
    metrics = nmc.map(network()[0], settings=settings).metrics
    assert (metrics["cores"], metrics["area_mm2"]) == (1, 1.5)
    assert metrics["busiest_core_ns"] == pytest.approx(2.0 * (20 + 50 + 40 + 8))


def test_passes_that_sharing_leaves_unused_are_named():
    def notes(**choices):
        return " ".join(nmc.map(network()[0], settings=DRAM | SMALL, **choices).report.notes)

    assert "kl, anneal went unused" in notes(partitioner="kl", placer="anneal")
    assert "unused" not in notes()
    with pytest.raises(nmc.FitError, match="needs 118 neurons"):
        notes(passes="schedule=")
