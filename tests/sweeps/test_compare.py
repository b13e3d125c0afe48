import csv
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nmc
from nmc.explore.metrics import Axis
from nmc.ir.neurons import Unmodelled
from tests.core.networks import layered, spikes

NETWORK = layered()
INPUTS = spikes(NETWORK)
ENERGY, TIME = "energy_per_sample_pj", "time_per_sample_ns"


def mapped(network=NETWORK, target="mesh", **more):
    return nmc.map(network, target, **{"inputs": INPUTS, "effort": "fast"} | more)


def marked(comparison):
    return {caveat.topic: sorted(caveat.details) for caveat in comparison.caveats.values()}


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_builds_of_the_same_work_are_compared_for_one_sample_without_a_mark(cli, tmp_path):
    small = mapped(settings={"core.neurons": 6}, out=tmp_path / "small")
    large = nmc.compile(NETWORK, inputs=INPUTS, out=tmp_path / "large")
    printed = cli("compare", tmp_path / "small", tmp_path / "large/report.json", "-o", tmp_path / "out").stdout
    assert "[a]" not in printed
    rows = rows_of(tmp_path / "out/compare.csv")
    assert [(row["name"], row["verified"], row["caveats"]) for row in rows] == [
        ("small", "False", ""),
        ("report.json", "True", ""),
    ]
    for row, build in zip(rows, (small, large), strict=True):
        assert float(row[ENERGY]) == pytest.approx(build.metrics["total_energy_pj"] / len(INPUTS))
        assert float(row[TIME]) == build.metrics[TIME]
    assert "core.neurons=6" in (tmp_path / "out/compare.html").read_text(encoding="utf-8")


BOTH = ["base", "other"]
DIFFERENCES = {
    "weights": ({"network": layered(1)}, {"Different networks": BOTH}),
    "spikes": ({"inputs": INPUTS[::-1, ::-1]}, {"Different inputs": BOTH}),
    "objective": ({"objective": "cores"}, {"Different objectives": BOTH}),
    "bound": ({"max": {"cores": 3}}, {"Different objectives": BOTH}),
    "term": ({"settings": {"cost.static_core_mw": 0.2}}, {"Energy that is not counted": ["base"]}),
    "price": ({"settings": {"cost.link_pj": 1}}, {"Different prices": BOTH}),
    "tick": ({"settings": {"noc.tick_ns": 1e6}}, {"A fixed tick": ["other"]}),
    "counts": ({"activity": np.ones(NETWORK.neurons)}, {"Different inputs": BOTH, "Estimated time": ["other"]}),
    "time": (
        {"settings": {f"cost.{event}_ns": None for event in ("synapse", "neuron", "send")}},
        {"Time that is not counted": ["other"]},
    ),
    "target": (
        {"target": "loihi"},
        {
            "Energy that is not counted": ["base"],
            "Assumed prices of energy": ["base"],
            "Assumed prices of time": ["base"],
        },
    ),
}


@pytest.mark.parametrize(("change", "expected"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_each_difference_gets_its_mark_and_no_other(change, expected):
    assert marked(nmc.compare({"base": mapped(), "other": mapped(**change)})) == expected


def test_work_on_the_host_is_marked():
    found = nmc.compare(NETWORK, targets=["mesh", "loihi"], inputs=0.7 * INPUTS, stage="map", effort="fast")
    assert marked(found)["Work on the host"] == ["loihi"]
    assert not {"Different networks", "Different inputs"} & marked(found).keys()


def test_an_approximation_is_marked():
    builder = nmc.NetworkBuilder()
    source, leaky = builder.input("in", 2), builder.add("leaky", 2, nmc.LIF(0.9))
    builder.dense(source, leaky, np.eye(2))
    found = nmc.compare(builder.build(leaky), targets=["mesh", "truenorth"], approximate=True, stage="map", steps=20)
    assert marked(found)["Approximations"] == ["truenorth"]
    assert "seeded random" in repr(found).splitlines()[-1]


def test_targets_are_built_as_alone_and_one_that_refuses_has_its_reason(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nmc.save(NETWORK, "net.npz")
    np.save("in.npy", INPUTS)
    Path("=tiny.toml").write_text('kind = "mesh"\ncore.axons = 1')
    targets = ("--target", "=tiny.toml", "--target", "mesh")
    printed = cli("compare", "net.npz", *targets, "--inputs", "in.npy", "--set", "core.neurons=8", "-o", "out").stdout
    refused, built = rows_of(tmp_path / "out/compare.csv")
    assert (refused["name"], refused["status"], refused[ENERGY]) == ("'=tiny.toml", "does not fit", "")
    assert "the limit is 1" in refused["reason"]
    assert "the limit is 1" in printed

    found = nmc.compare("net.npz", targets=["=tiny.toml", "mesh"], inputs="in.npy", settings={"core.neurons": 8})
    cli(*shlex.split(found.entries[0].command)[1:])
    assert float(built[ENERGY]) == nmc.inspect("build").metrics[ENERGY]
    assert built["verified"] == "True"


def test_a_graph_without_neuron_models_is_mapped():
    found = nmc.compare(np.roll(np.eye(9), 1, 0), targets=["mesh", nmc.target("mesh", {"core.neurons": 3})])
    assert found.table[["name", "status", "verified"]].to_numpy().tolist() == [
        ["mesh (1)", "ok", False],
        ["mesh (2)", "ok", False],
    ]


def test_builds_of_the_first_release_are_compared_for_one_sample(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/0.1.0.zip", tmp_path)
    today = nmc.compile(layered(sizes=(6, 8, 2)), inputs=tmp_path / "inputs.npy", objective="noc-energy")
    found = nmc.compare({"then": tmp_path / "mesh", "now": today}, out=tmp_path / "out")
    assert marked(found) == {"Not known to be the same work": ["then"], "Different releases": ["now", "then"]}
    then, now = found.entries
    assert then.not_counted == now.not_counted == ("static_energy_pj",)
    assert then.figures[ENERGY] == pytest.approx(now.figures[ENERGY])
    assert then.figures[TIME] == pytest.approx(INPUTS.shape[1] * then.report.metrics["sim_step_time_ns"])

    every = nmc.compare([tmp_path / name for name in ("mesh", "loihi", "spinnaker", "truenorth", "crossbar")])
    assert marked(every)["A fixed tick"] == ["spinnaker", "truenorth"]
    for entry in every.entries:
        assert sum(entry.energy_parts.values()) == pytest.approx(entry.figures[ENERGY])


def test_names_stay_text_in_the_table_and_the_terminal(tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "a\r=1+1", "\x1b[2J"]
    found = nmc.compare(dict.fromkeys(names, mapped()), out=tmp_path)
    assert [row["name"] for row in rows_of(tmp_path / "compare.csv")] == [f"'{n}" for n in names[:4]] + names[4:]
    assert "\x1b" not in repr(found)


def test_wrong_use_is_refused_and_harms_no_build(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mapped(out="a")
    nmc.save(NETWORK, "net.npz")
    for words, cause in (
        ("a -o out", "two or more"),
        ("net.npz --target mesh -o out", "two or more"),
        ("a missing -o out", "missing is not the folder of a build"),
        ("a a --seed 0 -o out", "seed is for building a network"),
        ("a --target mesh --target loihi -o out", "give one network"),
        ("net.npz --target mesh --target lohi -o out", "no target 'lohi'"),
        ("net.npz --target mesh --target loihi --placer magic -o out", "magic"),
        ("net.npz --target mesh --target loihi --pin nobody=0,0,0,0 -o out", "nobody"),
        ("a a -o a", "a holds a mapping"),
        ("a " * 101 + "-o out", "at most 100"),
    ):
        assert cause in cli("compare", *words.split(), status=2).stderr
    assert not Path("out").exists()
    assert nmc.inspect("a").metrics


@given(st.floats(1e-3, 1e15), st.floats(1, 1e6))
def test_an_axis_names_the_unit_that_its_numbers_are_in(smallest, spread):
    axis = Axis.of("noc_energy_pj", [smallest, smallest * spread])
    unit = axis.title.removeprefix("NoC energy (").removesuffix(")").removesuffix(", logarithmic")
    assert axis.divisor == {"pJ": 1, "nJ": 1e3, "µJ": 1e6, "mJ": 1e9, "J": 1e12}[unit]


def test_a_build_whose_time_is_not_counted_has_no_tick():
    builder = nmc.NetworkBuilder()
    cells = builder.add("cells", 4, Unmodelled())
    builder.sparse(cells, cells, [0], [1], 1.0, delay=1)
    comparison = nmc.compare(builder.build(), targets=["outline", "mesh"])
    assert TIME not in comparison.entries[0].figures
    assert "A fixed tick" not in marked(comparison)


def test_the_page_lists_a_memory_that_only_one_build_has(tmp_path):
    nmc.compare(mapped(), mapped(settings={"dram.pj_per_bit": 11, "dram.bits_per_ns": 8}), out=tmp_path)
    assert "dram.pj_per_bit=11" in (tmp_path / "compare.html").read_text(encoding="utf-8")
