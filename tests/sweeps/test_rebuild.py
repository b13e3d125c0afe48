"""The command that a sweep gives for a point must give that point's figures."""

import subprocess

import numpy as np
import pytest

import nmc
from tests.core.networks import layered, spikes

NETWORK = "-a 'b' \"c\" $(touch made) `touch made`; *.npz"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = layered()
    nmc.save(network, NETWORK)
    np.save("in puts.npy", spikes(network))
    np.save("values.npy", np.random.default_rng(0).random((2, network.inputs[0].size)))
    np.save("labels.npy", np.arange(len(spikes(network))))
    (tmp_path / "my chip.toml").write_text('kind = "mesh"\ncore.axons = 1')


def words_of(command):
    """As a real shell splits it."""
    shell = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, text=True, check=True)
    return shell.stdout.split("\0")[:-1]


SMALL_CORES = {"settings": {"core.neurons": 8}}
SWEEPS = {
    "settings": ({"core.neurons": [6, 12], "cost.link_pj": [0.1 + 0.2]}, {"inputs": "in puts.npy"}),
    "seeded inputs": ({"seed": [1, 2]}, SMALL_CORES | {"steps": 20}),
    "a rate code": ({"seed": [1, 2]}, SMALL_CORES | {"inputs": "values.npy", "encode": "rate", "steps": 20}),
    "a target's file": ({"core.axons": ["none"], "fabric.kind": ["torus"]}, SMALL_CORES | {"target": "my chip.toml"}),
    "target objects": (
        {"target": [nmc.target("mesh", {"core.neurons": 7, "mesh.dead_routers": [[0, 0]], "cost.neuron_pj": None})]},
        {"binary": False},
    ),
    "options": (
        {"objective": ["latency", "cores"]},
        SMALL_CORES | {"max": {"cores": 5}, "pins": {layered().outputs[0]: (1, 1, 1, 1)}, "front": True},
    ),
    "passes": ({"passes": [["partition=sequential", "place=hilbert"]]}, SMALL_CORES | {"min_fidelity": 0.5}),
    "labels": (
        {"target": ["loihi"]},
        {"inputs": "in puts.npy", "labels": "labels.npy", "approximate": True, "min_fidelity": 0.5},
    ),
}


@pytest.mark.parametrize(("grid", "more"), SWEEPS.values(), ids=SWEEPS)
def test_the_command_gives_the_figures_of_its_point(cli, tmp_path, grid, more):
    found = nmc.sweep(NETWORK, grid, jobs=1, effort="fast", **more)
    for number, (command, outcome) in enumerate(zip(found.commands, found.outcomes, strict=True)):
        assert outcome.status == "ok", outcome.reason
        program, *arguments = words_of(command)
        assert program == "nmc"
        cli(*arguments)
        assert nmc.inspect(f"point-{number}").metrics == outcome.metrics
    assert not (tmp_path / "made").exists()


def test_the_command_of_a_point_that_does_not_fit_gives_its_reason(cli):
    found = nmc.sweep(NETWORK, {"seed": [0]}, "my chip.toml", jobs=1)
    assert found.outcomes[0].reason in " ".join(cli(*words_of(found.commands[0])[1:], status=3).stderr.split())


def test_a_sweep_of_objects_gives_a_call_in_python():
    objects = {"network": layered(), "inputs": spikes(layered()), "refiners": [lambda problem, mapping: mapping]}
    found = nmc.sweep(grid={"core.neurons": [6]}, jobs=1, effort="fast", **objects)
    assert eval(found.commands[0], {"nmc": nmc} | objects).metrics == found.outcomes[0].metrics
