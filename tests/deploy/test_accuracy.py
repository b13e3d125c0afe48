"""`--labels` and `--encode`."""

import numpy as np
import pytest

import nmc
from nmc.frontends.stimuli import load_inputs

VALUES = np.array([[0.9, 0.1, 0.0], [0.2, 1.0, 0.1], [0.0, 0.3, 0.8], [0.7, 0.0, 0.2]])
LABELS = np.array([0, 1, 2, 1])
"""The last is not the largest value, so the right accuracy is 3 in 4."""


def classifier(order=(0, 1, 2)):
    builder = nmc.NetworkBuilder()
    source, classes = builder.input("in", 3), builder.add("classes", 3, nmc.IF(0.5))
    builder.dense(source, classes, np.eye(3)[list(order)])
    return builder.build(classes)


def compiled(network, **more):
    return nmc.compile(network, "loihi", inputs=VALUES, encode="rate", labels=LABELS, **more)


def test_accuracy_is_in_the_report_and_in_a_run(tmp_path):
    build = compiled(classifier(), out=tmp_path / "build")
    assert build.metrics["accuracy"] == build.metrics["reference_accuracy"] == 0.75
    assert "accuracy 75.00% on 4 samples, against 75.00% in floating point" in repr(build)
    run = nmc.run(build, VALUES[:3], encode="rate", labels=LABELS[:3])
    assert (run.accuracy, run.reference_accuracy) == (1, 1)
    assert nmc.run(classifier(), VALUES, encode="direct", labels=LABELS).accuracy == 0.75


def test_a_run_does_not_play_static_samples_as_steps(tmp_path):
    build = compiled(classifier(), out=tmp_path / "build")
    with pytest.raises(nmc.InputError, match="compiled with --encode rate"):
        nmc.run(build, VALUES)
    assert nmc.run(build, encoded(VALUES, "rate")).samples == len(VALUES)


def test_shuffled_outputs_fail_the_gate():
    verdict = nmc.check(compiled(classifier((1, 2, 0))), compiled(classifier()))
    assert "accuracy" in [finding.metric for finding in verdict.findings if not finding.passed]


def test_a_sweep_with_labels_has_accuracy():
    found = nmc.sweep(classifier(), {"target": ["mesh", "loihi"]}, inputs=VALUES, encode="rate", labels=LABELS, jobs=1)
    assert [outcome.metrics["accuracy"] for outcome in found.outcomes] == [0.75, 0.75]


def test_the_command_line_takes_labels_and_values(cli, tmp_path):
    nmc.save(classifier(), tmp_path / "net.npz")
    np.save(tmp_path / "values.npy", VALUES)
    (tmp_path / "labels.csv").write_text("label\n0\n1\n2\n1\n")
    data = ["--inputs", tmp_path / "values.npy", "--labels", tmp_path / "labels.csv", "--encode", "rate"]
    for words in (
        ["compile", tmp_path / "net.npz", "-o", tmp_path / "b"],
        ["run", tmp_path / "b", "-o", tmp_path / "o"],
    ):
        assert "accuracy 75.00% on 4 samples" in cli(*words, *data).output


@pytest.mark.parametrize(
    ("labels", "inputs", "message"),
    [([0, 1], VALUES, "2 labels for 4 samples"), ([1, 2, 3, 1], VALUES, "classes 0 to 2"), ([0], None, "--inputs")],
)
def test_labels_that_do_not_fit_are_refused(labels, inputs, message):
    with pytest.raises(nmc.InputError, match=message):
        nmc.compile(classifier(), inputs=inputs, encode="rate", labels=labels)


def encoded(values, code, **more):
    return load_inputs(values, classifier(), encode=code, **more).to_dense()


def test_each_code():
    assert np.array_equal(encoded(VALUES, "direct", steps=5), np.repeat(VALUES[:, None], 5, axis=1))
    assert np.allclose(encoded(VALUES, "rate", steps=4000).mean(axis=1), VALUES, atol=0.03)
    latency = encoded(VALUES, "latency", steps=11)
    assert np.array_equal(latency.sum(axis=1), VALUES > 0)
    assert latency.argmax(axis=1)[1].tolist() == [8, 0, 9]
    assert np.array_equal(encoded(VALUES, "delta", axes="samples", steps=12).sum(axis=1), np.rint(VALUES * 10))
    series = np.array([0.0, 0.1, 0.1, 0.35, 0.35, 0.0, 0.12])[None, :, None].repeat(3, axis=2)
    assert encoded(series, "delta")[0, :, 0].tolist() == [0, 1, 0, 1, 1, 0, 1]


def test_a_rate_code_follows_the_seed_and_reads_bytes():
    pixels = np.array([[255, 51, 0]], np.uint8)
    assert np.array_equal(encoded(pixels, "rate"), encoded(pixels / 255, "rate"))
    assert not np.array_equal(encoded(VALUES, "rate"), encoded(VALUES, "rate", seed=1))
    with pytest.raises(nmc.InputError, match="values from 0 to 1"):
        encoded(VALUES * 16, "rate")
