"""A network's way of reading its classes holds wherever a class is taken."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import nmc
from nmc.cli.main import cli
from nmc.frontends import options
from nmc.ir.decoding import DECODERS
from nmc.sim.fidelity import fidelity

INPUTS = np.zeros((2, 6, 4), np.uint8)
INPUTS[:, 0, 0] = INPUTS[:, 1:5, 1] = INPUTS[:, 5, 2] = INPUTS[:, 3, 3] = 1
"""Channel 0 comes first, 1 most often, and 2 last. Channel 3 weighs most."""
CLASSES = {"first-spike": 0, "sum": 1, "mean": 1, "last": 2, "max": 3}


def classifier(decode):
    builder = nmc.NetworkBuilder()
    source, hidden = builder.input("in", 4), builder.add("hidden", 4, nmc.IF(0.5))
    out = builder.add("out", 4, nmc.Integrator(0.0))
    builder.dense(source, hidden, np.eye(4))
    builder.dense(hidden, out, np.diag([1.0, 1.0, 1.0, 2.0]))
    return builder.build(out, decode=decode)


def test_the_option_offers_every_decoder():
    assert set(options.DECODERS) == set(DECODERS) == set(CLASSES)
    with pytest.raises(nmc.InputError, match="choose from sum"):
        classifier("median")


@pytest.mark.parametrize("decode", CLASSES)
def test_a_saved_network_keeps_it(decode, tmp_path):
    nmc.save(classifier(decode), tmp_path / "network.npz")
    assert nmc.run(tmp_path / "network.npz", INPUTS, labels=[CLASSES[decode]] * 2).accuracy == 1


@pytest.mark.parametrize("target", ["mesh", "loihi", "truenorth"])
def test_a_build_keeps_it(target, tmp_path):
    build = nmc.compile(classifier("last"), target, inputs=INPUTS, labels=[2, 2], out=tmp_path / "build")
    assert build.metrics["accuracy"] == build.metrics["reference_accuracy"] == 1
    for given, labels in (({}, [2, 2]), ({"decode": "max"}, [3, 3])):
        run = nmc.run(tmp_path / "build", INPUTS, labels=labels, **given)
        assert run.accuracy == run.reference_accuracy == 1


def test_the_command_takes_it_and_writes_the_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nmc.save(classifier("sum"), "network.npz")
    np.save("inputs.npy", INPUTS)
    result = CliRunner().invoke(cli, "run network.npz --inputs inputs.npy --decode max -o out.npz")
    assert result.exit_code == 0, result.output
    assert np.load("out.npz")["classes"].tolist() == [3, 3]


def test_fidelity_sees_a_changed_class_that_the_totals_hide():
    inputs = np.repeat(INPUTS, 4, axis=0)
    original, backwards = (nmc.run(classifier("last"), each) for each in (inputs, inputs[:, ::-1]))
    score = fidelity(original, replace(backwards, network=classifier("sum")))
    assert (score.value, score.class_agreement) == (1, 0)
    assert score.shortfalls(0.9)
