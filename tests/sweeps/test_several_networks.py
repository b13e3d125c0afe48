import numpy as np
import pandas as pd
import pytest

import nmc
from tests.core.networks import layered, spikes

GRID = {"core.neurons": [6, 12]}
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
    assert "one network" in cli("sweep", "full.toml", "--network", "a/net.npz", "-o", "out", status=2).stderr


@pytest.mark.parametrize(
    ("networks", "grid", "more", "cause"),
    [
        ([], GRID, {}, "empty"),
        ([SMALL, LARGE], GRID, {"inputs": [None] * 3}, "inputs lists 3 for 2 networks"),
        (SMALL, {"network": [SMALL]}, {}, "outside the grid"),
        ([SMALL, LARGE], {"seed": range(60_000)}, {}, "over 100,000"),
    ],
)
def test_a_wrong_list_is_refused(networks, grid, more, cause):
    with pytest.raises(nmc.InputError, match=cause):
        nmc.sweep(networks, grid, **more)
