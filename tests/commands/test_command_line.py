import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import nmc
from nmc.cli.main import COMMANDS
from nmc.targets import registry
from tests.public import EXAMPLE_TARGETS

EXAMPLE = nmc.example()


@pytest.fixture
def few(tmp_path):
    np.save(tmp_path / "few.npy", np.load(EXAMPLE.inputs)[:10])
    return tmp_path / "few.npy"


@pytest.mark.parametrize("target", EXAMPLE_TARGETS)
def test_the_example_compiles_verifies_and_classifies_on_every_target(cli, tmp_path, few, target):
    build, more = tmp_path / "build", ["--approximate"] * (target == "truenorth")
    done = cli("compile", EXAMPLE.network, "--target", target, "--inputs", few, "-o", build, *more)
    *_, verified, files = done.stdout.splitlines()
    assert verified.startswith("verified exact") and str(build / "config") in files
    report = json.loads((build / "report.json").read_text())
    assert report["verification"]["exact"] is True
    assert report["metrics"]["cores"] >= 1
    assert "verified exact" in cli("verify", build).stdout
    cli("run", build, "--inputs", EXAMPLE.inputs, "-o", tmp_path / "out.npz")
    output = np.load(tmp_path / "out.npz")["output"]
    assert output.shape == (200, 48, 10)
    assert np.mean(output.sum(1).argmax(1) == np.load(EXAMPLE.labels)) >= 0.9


def test_a_graph_maps_but_does_not_compile(cli, tmp_path):
    np.savez(tmp_path / "graph.npz", pre=[0, 1], post=[1, 2], spikes=[5, 0, 0])
    cli("map", tmp_path / "graph.npz", "--set=core.neurons=1", "-o", tmp_path / "out")
    mapping = np.load(tmp_path / "out/mapping.npz")
    assert len(set(zip(mapping["x"], mapping["y"], strict=True))) == 3
    assert (mapping["start"][0], mapping["origin"].tolist(), mapping["core"].tolist()) == (0, [0, 1, 2], [0, 0, 0])
    metrics = json.loads(cli("inspect", tmp_path / "out", "--json").stdout)["metrics"]
    assert metrics["noc_energy_pj"] == pytest.approx(5 * (2 * 1.7 + 3.5))
    assert "model" in cli("compile", tmp_path / "graph.npz", "-o", tmp_path / "out", status=2).stderr
    assert "no configuration" in cli("verify", tmp_path / "out", status=2).stderr


def test_inspect_counts_neurons_and_synapses(cli):
    found = json.loads(cli("inspect", EXAMPLE.network, "--json").stdout)
    assert (found["neurons"], found["synapses"]) == (64 + 64 + 10, 64 * 64 + 64 * 10)
    assert "pixels -> hidden" in cli("inspect", EXAMPLE.network).stdout


def test_a_build_without_files_can_be_inspected():
    build = nmc.map(nmc.example().network)
    assert nmc.inspect(build) == build.report


def test_labels_for_a_mapping_are_refused_with_the_reason():
    with pytest.raises(nmc.InputError, match="labels are for `compile`"):
        nmc.map(nmc.example().network, labels=nmc.example().labels)


def test_a_network_that_does_not_fit_names_population_resource_need_limit_and_remedy(cli, tmp_path):
    error = cli("map", EXAMPLE.network, "--set", "core.axons=1", "-o", tmp_path / "out", status=3).stderr
    assert all(part in error for part in ("'hidden'", "64 axons", "limit is 1;", "core.axons"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--set", "core.neuron=5"], "did you mean core.neurons?"),
        (["--set", "cores.neurons=5"], "did you mean core.neurons?"),
        (["--set", "core.neurons=0"], "core.neurons"),
        (["--set", f"core.neurons={10**30}"], "2^63"),
        (["--set", "core.neurons"], "KEY=VALUE"),
        (["--target", "akida"], "choose from mesh"),
        (["--target", "absent.toml"], "absent.toml"),
        (["--inputs", "absent.npy"], "absent.npy"),
        (["--partitioner", "magic"], "metis"),
        (["--pin", "nobody=0,0,1,1"], "nobody"),
        (["--seed", "-1"], "seed"),
    ],
)
def test_bad_usage_gets_one_line(cli, tmp_path, words, cause):
    error = cli("map", EXAMPLE.network, "-o", tmp_path / "out", *words, status=2).stderr.splitlines()[-1]
    assert error.startswith("error: ") and cause in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("key", ["[core]\nneurons", "core.neurons", '"core.neurons"'])
def test_a_chip_with_other_sizes_needs_only_a_toml_file(tmp_path, key):
    (tmp_path / "chip.toml").write_text(f'kind = "mesh"\n{key} = 50\n', encoding="utf-8-sig")
    assert nmc.map(EXAMPLE.network, tmp_path / "chip.toml").report.resources[0].limit == 50


def test_run_replaces_its_own_output_and_no_other_file(cli, tmp_path, few):
    for _ in range(2):
        cli("run", EXAMPLE.network, "--inputs", few, "--record", "hidden", "--seed", 1, "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["spikes/hidden"].shape == (10, 48, 64)
    cli("run", EXAMPLE.network, "--inputs", few, "-o", few, status=2)
    assert np.load(few).shape == (10, 48, 64)


@pytest.mark.parametrize(("words", "cause"), [(["--record", "hiden"], "'hidden'"), (["--draw", 1], "imperfect")])
def test_run_refuses_what_it_cannot_honour(cli, tmp_path, few, words, cause):
    assert cause in cli("run", EXAMPLE.network, "--inputs", few, *words, "-o", tmp_path / "out.npz", status=2).stderr


def test_export_never_replaces_a_trained_network(cli, tmp_path):
    with h5py.File(tmp_path / "trained.nir", "w") as file:
        file["node/type"] = "NIRGraph"
    before = (tmp_path / "trained.nir").read_bytes()
    cli("export", EXAMPLE.network, "-o", tmp_path / "trained.nir", status=2)
    assert (tmp_path / "trained.nir").read_bytes() == before
    assert nmc.load(nmc.export(EXAMPLE.network, out=tmp_path / "new/net.nir").network).neurons == 138


def test_targets_lists_every_preset(cli):
    assert set(json.loads(cli("targets", "--json").stdout)) >= set(registry.BUILT_IN)
    listing = cli("targets").stdout
    assert "odin with core.tiny=true" in listing
    assert "noc.buffer_flits" not in listing
    assert "noc.buffer_flits" in cli("targets", "mesh").stdout


def test_help_needs_no_numpy():
    script = "import sys; from nmc.cli.main import COMMANDS, cli\n"
    script += "for words in [[], *([name] for name in COMMANDS)]: cli([*words, '--help'], standalone_mode=False)\n"
    script += "print('numpy' in sys.modules)"
    *helps, heavy = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert sum(line.startswith("Usage:") for line in helps) == 1 + len(COMMANDS)
    assert heavy == "False"


def test_the_same_seed_gives_the_same_bytes_on_any_number_of_threads(tmp_path, few):
    for threads in ("1", "3"):
        words = ["compile", EXAMPLE.network, "--inputs", few, "--set=core.neurons=9", "-o", tmp_path / threads]
        subprocess.run(
            [sys.executable, "-m", "nmc", *words], env=os.environ | {"NUMBA_NUM_THREADS": threads}, check=True
        )
    for name in ("mapping.npz", "config/cores.npz", "config/layout.npz", "reference/lowered.npz"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()
    assert nmc.inspect(tmp_path / "1").metrics == nmc.inspect(tmp_path / "3").metrics


def test_a_console_that_cannot_show_a_sign_still_gets_the_text():
    words, narrow = [sys.executable, "-m", "nmc", "noc", "--help"], os.environ | {"PYTHONIOENCODING": "cp437"}
    assert b"\\xd7" in subprocess.check_output(words, env=narrow)
