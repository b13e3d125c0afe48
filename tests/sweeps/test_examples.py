import shlex

import pytest

import nmc


def test_the_default_example_is_digits_and_another_has_a_name(cli, tmp_path):
    cli("example", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"digits.nir", "digits_inputs.npy", "digits_labels.npy"}
    cli("example", tmp_path, "--name", "digits_cnn")
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in nmc.example("digits_cnn"))
    with pytest.raises(nmc.InputError, match="choose from digits, digits_cnn"):
        nmc.example("cnn")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["loihi", "mesh"])
def test_the_convolutional_example_spreads_over_dozens_of_cores(cli, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    suggested = cli("example", "my folder", "--name", "digits_cnn").stdout.splitlines()[-1]
    cli(*shlex.split(suggested)[1:], "--target", target)
    report = nmc.inspect("build")
    assert report.verification.exact
    assert report.metrics["cores"] >= 24
    assert report.metrics["accuracy"] >= 0.95
