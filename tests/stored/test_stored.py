"""What a released nmc wrote must open in every later one. Each archive here holds the files of one release.

The "models" archive has the rarer models: Izhikevich neurons, readouts, Poisson sources, long delays.
"""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nmc
from nmc.explore.trial import recall
from nmc.report.plots import Plots

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


def holding(ending):
    """Each archive's files whose names end so, as (release, what comes before the ending)."""
    names = ((archive.stem, name) for archive in ARCHIVES for name in zipfile.ZipFile(archive).namelist())
    return [(release, name.removesuffix(ending)) for release, name in names if name.endswith(ending)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, folder / archive.stem)
    return folder


def test_this_release_has_its_archive():
    assert nmc.__version__ in {archive.stem for archive in ARCHIVES}


@pytest.mark.parametrize(("release", "name"), holding("/config/target.json"))
def test_a_build_verifies_runs_and_serves_as_a_baseline(stored, release, name):
    build = stored / release / name
    assert nmc.verify(build) == nmc.inspect(build).verification
    run = nmc.run(build, stored / release / "inputs.npy")
    assert np.array_equal(run.output, np.load(stored / release / f"{name}.npz")["output"])
    assert nmc.check(build, build / "report.json").passed
    plots, has_prices = Plots.load(build), "total_energy_pj" in nmc.inspect(build).metrics
    assert all(plots[plot]["datasets"] for plot in plots)
    assert "energy" in plots or not has_prices


@pytest.mark.parametrize("release", [archive.stem for archive in ARCHIVES])
def test_a_build_is_summarised_and_compared(stored, release, cli, tmp_path):
    builds = sorted(stored / release / name for held, name in holding("/config/target.json") if held == release)
    for build in builds:
        assert "verified" in cli("inspect", build).stdout
    cli("compare", *builds, "-o", tmp_path)
    assert all(build.name in (tmp_path / "compare.html").read_text(encoding="utf-8") for build in builds)


@pytest.mark.parametrize(("release", "name"), holding("/sweep.csv"))
def test_the_points_of_a_sweep_are_read(stored, release, name):
    points = sorted((stored / release / name / "points").iterdir())
    assert {recall(point.parent, point.stem).status for point in points} == {"ok", "does not fit"}


@pytest.mark.parametrize(("release", "name"), holding("/front.csv"))
def test_a_saved_network_runs_and_its_mapping_is_scored(stored, release, name):
    folder = stored / release
    network, inputs = nmc.load(folder / "network.npz"), folder / "inputs.npy"
    assert np.array_equal(nmc.run(network, inputs).output, np.load(folder / "mesh.npz")["output"])
    scored = nmc.score(network, folder / name / "mapping.npz", settings={"core.neurons": 4}, inputs=inputs)
    assert scored.metrics["packets"] == nmc.inspect(folder / name).metrics["packets"]
