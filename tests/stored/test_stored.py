"""What a released nmc wrote must open in every later one. Each archive here holds the files of one release.

The "models" archive has the rarer models: Izhikevich neurons, readouts, Poisson sources, long delays.

`python -m tests.stored.test_stored` adds the archive of this release; an old one is never written again.
"""

import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nmc
from nmc.explore.trial import recall
from nmc.report.plots import Plots
from nmc.targets.registry import BUILT_IN
from tests.core.networks import layered, spikes

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=sorted(HERE.glob("*.zip")), ids=lambda archive: archive.stem)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder)
    return folder


@pytest.mark.parametrize("target", BUILT_IN)
def test_a_build_verifies_runs_and_serves_as_a_baseline(stored, target):
    build = stored / target
    if not build.exists():
        pytest.skip("that release lacked the target")
    assert nmc.verify(build) == nmc.inspect(build).verification
    assert np.array_equal(nmc.run(build, stored / "inputs.npy").output, np.load(stored / f"{target}.npz")["output"])
    assert nmc.check(build, build / "report.json").passed
    assert Plots.load(build)["energy"]["datasets"]


def test_a_build_is_summarised_and_compared(stored, cli, tmp_path):
    builds = sorted(path.parent for path in stored.glob("*/report.json"))
    for build in builds:
        assert "verified" in cli("inspect", build).stdout
    cli("compare", *builds, "-o", tmp_path)
    assert all(build.name in (tmp_path / "compare.html").read_text(encoding="utf-8") for build in builds)


def test_the_points_of_a_sweep_are_read(stored):
    points = sorted((stored / "sweep/points").iterdir())
    assert {recall(point.parent, point.stem).status for point in points} == {"ok", "does not fit"}


if __name__ == "__main__":
    network = layered(sizes=(6, 8, 2))
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        np.save(out / "inputs.npy", spikes(network))
        for name in BUILT_IN:
            nmc.compile(network, name, inputs=out / "inputs.npy", approximate=True, min_fidelity=0.5, out=out / name)
            nmc.run(out / name, out / "inputs.npy", out=out / f"{name}.npz")
        nmc.sweep(network, {"core.axons": [2, 20]}, jobs=1, out=out / "sweep")
        with zipfile.ZipFile(HERE / f"{nmc.__version__}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(out.rglob("*.*")):
                if path.suffix not in (".html", ".png", ".svg"):
                    archive.write(path, path.relative_to(out))
