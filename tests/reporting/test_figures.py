"""The headline energy and time, the bottleneck, and what is not counted."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nmc
from nmc.passes import timing
from nmc.report.schema import Report
from nmc.targets import registry
from tests import public
from tests.core.networks import layered, spikes

NETWORK = layered()
INPUTS = spikes(NETWORK, samples=3, steps=30)
SMALL_CORES = {"core.neurons": 8}


def mapped(settings, target="mesh", **choices):
    return nmc.map(NETWORK, target, inputs=INPUTS, settings=settings, effort="fast", **choices)


@pytest.mark.parametrize(("target", "settings"), [("mesh", SMALL_CORES), ("loihi", {})])
def test_map_and_compile_both_give_the_simulators_figures(tmp_path, target, settings):
    built = nmc.compile(NETWORK, target, inputs=INPUTS, settings=settings, out=tmp_path, min_fidelity=0)
    scored, simulated = nmc.score(NETWORK, tmp_path, target, inputs=INPUTS, settings=settings), nmc.replay(tmp_path)
    for name in ("step_time_ns", "total_energy_pj", "neuron_energy_pj", "packets"):
        assert built.metrics[name] == pytest.approx(simulated.metrics[f"sim_{name}"])
        # The files may list a spike's packets in another order.
        assert scored.metrics[name] == pytest.approx(built.metrics[name], rel=0.01)
    assert built.report.simulated and scored.report.simulated
    assert built.metrics["time_per_sample_ns"] == pytest.approx(simulated.step_times.sum(axis=1).mean())
    assert built.metrics["energy_per_sample_pj"] == pytest.approx(built.metrics["total_energy_pj"] / 3)


@pytest.mark.parametrize("pipelined", [True, False])
@pytest.mark.parametrize("target", ["mesh", "loihi"])
def test_queues_never_make_a_step_faster(target, pipelined):
    builder, random = nmc.NetworkBuilder(), np.random.default_rng(0)
    cells = builder.add("cells", 60, nmc.IF(bias=0.5))
    builder.dense(cells, cells, random.random((60, 60)) * 0.01, delay=1)
    settings = {"cost.pipelined": pipelined, "cost.neuron_ns": 100}
    build = nmc.map(builder.build(cells), target, settings=settings, objective="cores", steps=40)
    assert 0.995 * build.modelled["step_time_ns"] <= build.metrics["step_time_ns"]


def test_some_steps_stand_for_a_long_run(monkeypatch):
    chances = np.linspace(0, 0.6, 400)[:, None]
    inputs = np.random.default_rng(0).random((3, 400, 12)) < chances
    whole = nmc.map(NETWORK, inputs=inputs, settings=SMALL_CORES)
    monkeypatch.setattr(timing, "MOST_HOPS", 3000)
    some = nmc.score(NETWORK, whole, inputs=inputs, settings=SMALL_CORES).metrics
    assert 0 < abs(some["step_time_ns"] / whole.metrics["step_time_ns"] - 1) < 0.05
    assert some["total_energy_pj"] == pytest.approx(whole.metrics["total_energy_pj"])


@pytest.mark.parametrize("given", ["inputs", "activity"])
@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("core", {"cost.neuron_ns": 500}),
        ("link", {"noc.link_interval": 2000}),
        ("barrier", {"noc.barrier_ns": 1e5}),
        ("tick", {"noc.tick_ns": 1e5}),
    ],
)
def test_the_bottleneck_is_what_was_made_slow(kind, setting, given):
    spiking = {"inputs": INPUTS} if given == "inputs" else {"activity": np.ones(NETWORK.neurons)}
    build = nmc.map(NETWORK, settings=SMALL_CORES | setting, effort="fast", **spiking)
    assert build.report.bottleneck.kind == kind and build.report.bottleneck.place in repr(build)


@pytest.mark.parametrize("target", public.EXAMPLE_TARGETS)
def test_a_sample_takes_its_steps_and_the_pipelines(target):
    build = mapped({}, target, approximate=True)
    metrics, lag = build.metrics, max(population.lag for population in build.network.populations)
    assert metrics["time_per_sample_ns"] == pytest.approx(metrics["step_time_ns"] * (30 + lag))
    assert metrics.get("energy_per_sample_pj", 0) == pytest.approx(metrics.get("total_energy_pj", 0) / 3)
    assert ("total_energy_pj" in metrics) == (target != "loihi2")  # it has no published price
    parts = [value for name, value in metrics.items() if name.endswith("_energy_pj") and name != "total_energy_pj"]
    assert metrics.get("total_energy_pj", 0) == pytest.approx(sum(parts))
    assert not metrics.keys() & set(build.report.not_counted)


def test_an_unset_price_is_not_counted_and_a_price_of_0_is(tmp_path):
    unknown = nmc.compile(NETWORK, inputs=INPUTS, out=tmp_path)
    assert unknown.report.not_counted == ("static_energy_pj",)
    assert not [name for name in unknown.metrics if "static" in name]
    assert "price: static power" in repr(unknown)
    assert "price: static power" in (tmp_path / "report.html").read_text(encoding="utf-8")
    free = mapped({"cost.static_core_mw": 0})
    assert free.metrics["static_energy_pj"] == 0 and not free.report.not_counted
    assert mapped({"cost.static_core_mw": "none"}, "loihi").report.not_counted == ("static_energy_pj",)
    chip = nmc.target("mesh")
    assert not registry.from_description(registry.describe(chip)).cost.knows("static_core_mw")


def test_a_chip_without_any_price_has_no_energy():
    build = mapped({}, "xylo", approximate=True)
    assert "total_energy_pj" not in build.metrics and "energy is not counted" in repr(build)
    assert build.metrics["time_per_sample_ns"] > 0


def test_a_bound_holds_for_the_simulated_time():
    roomy = SMALL_CORES | {"mesh.width": 5, "mesh.height": 5}
    bound = 0.8 * mapped(roomy, objective="noc-energy").metrics["time_per_sample_ns"]
    build = mapped(roomy, objective="noc-energy", max={"time_per_sample_ns": bound})
    assert build.metrics["time_per_sample_ns"] <= bound


def test_the_front_is_drawn_with_the_built_point_at_the_headline():
    build = mapped(SMALL_CORES | {"mesh.width": 5, "mesh.height": 5}, front=True)
    (built,) = (point for point in build.report.front if point["built"])
    assert built["step_time_ns"] == build.metrics["step_time_ns"]
    plots = build.plots()
    assert len(plots.datasets["front"]) == len(build.report.front) > 2
    assert b"Pareto front" in plots.picture("front", "svg")


def test_a_sweep_of_core_sizes_has_an_optimum_once_memory_has_a_price():
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    cells = builder.add("cells", 1024, nmc.IF())
    builder.sparse(cells, cells, *random.integers(1024, size=(2, 16_000)), 1.0, delay=1)
    network = builder.build(cells)

    def metrics(neurons, enabled=True):
        settings = {"core.neurons": neurons, "core.synapses": 64 * neurons, "area.enabled": enabled}
        return nmc.map(network, settings=settings, activity=np.full(1024, 0.2), partitioner="sequential").metrics

    small, middling, large = (metrics(neurons) for neurons in (8, 128, 1024))
    assert middling["total_energy_pj"] < min(small["total_energy_pj"], large["total_energy_pj"])
    assert metrics(1024, False)["total_energy_pj"] < metrics(128, False)["total_energy_pj"]
    megabytes = 1024 * (16 + 64 * 18 / 8) / 2**20
    assert large["area_mm2"] == pytest.approx(megabytes * 1.9 + 0.0375)
    assert "area_mm2" not in metrics(128, False)
    with pytest.raises(nmc.InputError, match=r"set core\.synapses or core\.axons"):
        nmc.target("mesh", {"area.enabled": True})


def test_a_crossbars_replay_has_the_prices_of_its_compile(tmp_path):
    settings = {"area.enabled": True}
    build = nmc.compile(NETWORK, "crossbar-ideal", inputs=INPUTS, settings=settings, out=tmp_path)
    again = nmc.replay(tmp_path).metrics
    assert (again["sim_step_time_ns"], again["sim_neuron_energy_pj"]) == pytest.approx(
        (build.metrics["step_time_ns"], build.metrics["neuron_energy_pj"])
    )
    assert build.metrics["area_mm2"] > build.metrics["cores"] * 0.0375
    assert "array_read_energy_pj" in mapped(settings, "crossbar-ideal").report.not_counted


def test_a_baseline_with_another_objective_is_refused():
    with pytest.raises(nmc.InputError, match="--objective noc-energy, and this build for balanced"):
        nmc.check(mapped(SMALL_CORES), mapped(SMALL_CORES, objective="noc-energy"))
    with pytest.raises(nmc.InputError, match=r"static_core_mw.*also for --objective noc-energy"):
        nmc.check(mapped(SMALL_CORES | {"cost.static_core_mw": 1}), mapped(SMALL_CORES, objective="noc-energy"))


def test_a_first_version_report_gets_todays_objective_and_headline(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/0.1.0.zip") as archive:
        path = Path(archive.extract("loihi/report.json", tmp_path))
    written, report = json.loads(path.read_bytes()), Report.load(path)
    assert (written["options"]["objective"], report.options["objective"]) == ("energy", "noc-energy")
    for name in ("step_time_ns", "total_energy_pj"):
        assert report.metrics[name] == written["metrics"][f"sim_{name}"] != written["metrics"][name]
    path.write_bytes(mapped(SMALL_CORES, objective="energy").report.as_json())
    assert Report.load(path).options["objective"] == "energy"


def test_a_price_for_resting_neurons_alone_is_counted():
    build = nmc.map(NETWORK, "loihi2", inputs=0 * INPUTS, settings={"cost.resting_neuron_pj": 2}, approximate=True)
    updates = (20 + 4) * 3 * (30 + max(population.lag for population in build.network.populations))
    assert build.metrics["total_energy_pj"] == build.metrics["neuron_energy_pj"] == 2 * updates
    assert "active_neuron_energy_pj" in build.report.not_counted
