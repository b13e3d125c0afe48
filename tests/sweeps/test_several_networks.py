import numpy as np
import pandas as pd
import pytest

import nmc
from nmc.report.wording import quantity
from tests.core.networks import layered, spikes

GRID = {"core.neurons": [6, 12]}
BY_FRONT = ["network", "total_energy_pj"]
SMALL, LARGE = layered(sizes=(6, 8, 2)), layered()


def test_each_network_has_the_points_and_the_front_that_it_has_alone():
    inputs = [spikes(SMALL), spikes(LARGE)]
    both = nmc.sweep({"small": SMALL, "large": LARGE}, GRID, inputs=inputs, effort="fast", jobs=1)
    assert both.table["network"].tolist() == ["small", "small", "large", "large"]
    for name, network, own in zip(("small", "large"), (SMALL, LARGE), inputs, strict=True):
        alone = nmc.sweep(network, GRID, inputs=own, effort="fast", jobs=1)
        for table in ("table", "pareto"):
            rows = getattr(both, table).query(f"network == {name!r}").drop(columns="network")
            assert rows.to_dict("records") == getattr(alone, table).to_dict("records")
    assert list(both.plot()) == ["pareto_1", "pareto_2"]


def test_a_spec_file_and_the_command_line_name_the_same_networks(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, network in (("a", SMALL), ("b", LARGE)):
        (tmp_path / folder).mkdir()
        nmc.save(network, f"{folder}/net.npz")
        np.save(f"{folder}/in.npy", spikes(network))
    grid = 'effort = "fast"\n[grid]\ncore.neurons = [6, 12]'
    (tmp_path / "bare.toml").write_text(grid)
    (tmp_path / "full.toml").write_text(
        f'network = ["a/net.npz", "b/net.npz"]\ninputs = ["a/in.npy", "b/in.npy"]\n{grid}'
    )
    assert "pareto_2.png" in cli("sweep", "full.toml", "-o", "out", "--jobs", 1).stdout
    table = pd.read_csv("out/sweep.csv")
    assert table["network"].tolist() == ["a/net.npz"] * 2 + ["b/net.npz"] * 2

    files = ("--network", "a/net.npz", "--inputs", "a/in.npy", "--network", "b/net.npz", "--inputs", "b/in.npy")
    assert "4 kept from before" in cli("sweep", "bare.toml", *files, "-o", "out").stdout
    assert pd.read_csv("out/sweep.csv").equals(table)
    assert pd.read_csv("out/pareto.csv").equals(table[table["pareto"]].sort_values(BY_FRONT, ignore_index=True))
    assert table["point"].tolist() == [0, 1, 2, 3]
    assert table["command"][3].startswith("nmc map b/net.npz --target mesh --set core.neurons=12 --inputs b/in.npy")
    assert "2 kept from before" in cli("sweep", "bare.toml", *files[:-1], "none", "-o", "out", "--jobs", 1).stdout
    assert "one network" in cli("sweep", "full.toml", "--network", "a/net.npz", "-o", "out", status=2).stderr


def test_the_front_is_printed_with_units_and_names_stay_text():
    found = nmc.sweep({"\x1b[2J": SMALL}, {"core.neurons": [6]}, effort="fast", jobs=1)
    assert "\x1b" not in repr(found)
    assert quantity(found.outcomes[0].metrics["step_time_ns"], "ns") in repr(found)


def test_one_network_listed_twice_takes_two_sets_of_inputs():
    table = nmc.sweep([SMALL, SMALL], {"seed": [0]}, steps=[5, 50], effort="fast", jobs=1).table
    assert table["total_energy_pj"][0] < table["total_energy_pj"][1]


def test_a_file_in_the_way_of_a_picture_stops_the_sweep_before_it_runs(tmp_path):
    (tmp_path / "pareto_2.png").write_text("mine")
    with pytest.raises(nmc.InputError, match="in the way"):
        nmc.sweep([SMALL, LARGE], GRID, out=tmp_path)
    assert not (tmp_path / "points").exists()


@pytest.mark.parametrize(
    ("networks", "grid", "more", "cause"),
    [
        ([], GRID, {}, "empty"),
        ([SMALL, LARGE], GRID, {"inputs": [None] * 3}, "inputs lists 3 for 2 networks"),
        (SMALL, {"network": [SMALL]}, {}, "outside the grid"),
        (SMALL, {"steps": [5, 10]}, {}, "list the network several times"),
        (SMALL, {"max.cores": [4, 8]}, {}, "to vary a bound"),
        (SMALL, GRID, {"samples": True}, "set `samples`"),
        ([SMALL, LARGE], {"seed": range(60_000)}, {}, "over 100,000"),
    ],
)
def test_a_wrong_list_is_refused(networks, grid, more, cause):
    with pytest.raises(nmc.InputError, match=cause):
        nmc.sweep(networks, grid, **more)
