import csv
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import nmc
from nmc.explore import workers
from nmc.explore.front import non_dominated
from nmc.explore.space import points
from nmc.sim import profile
from tests.core.networks import layered, spikes

GRID = {"core.neurons": [6, 12], "core.axons": [1, 40], "seed": [0, 1]}


def swept(grid=GRID, network=None, **more):
    network = network or layered()
    return nmc.sweep(network, grid, **{"inputs": spikes(network), "jobs": 1} | more)


@given(arrays(float, (12, 2), elements=st.sampled_from([0.0, 1.0, 2.0, 3.0, np.nan])))
def test_the_front_is_the_rows_that_none_beats(costs):
    beaten = [((costs <= row).all(1) & (costs < row).any(1)).any() or np.isnan(row).any() for row in costs]
    assert non_dominated(costs).tolist() == [not flag for flag in beaten]


@given(st.integers(1, 9), st.integers(0, 99))
def test_samples_are_seeded_distinct_and_in_range(samples, seed):
    drawn = points(GRID, samples, seed)
    assert drawn == points(GRID, samples, seed)
    assert len({tuple(point.values()) for point in drawn}) == len(drawn) == min(samples, 8)
    assert {point["n"] for point in points({"n": nmc.Range(2, 4, log=True)}, samples, seed)} <= {2, 3, 4}


def test_each_point_is_a_row_and_one_that_does_not_fit_has_its_reason():
    found = pickle.loads(pickle.dumps(swept()))
    table = found.table
    assert table["status"].tolist() == ["does not fit", "does not fit", "ok", "ok"] * 2
    assert "12 axons, but the limit is 1;" in table["reason"][0] or "20 axons" in table["reason"][0]
    alone = nmc.map(
        layered(), nmc.target("mesh", {"core.neurons": 12, "core.axons": 40}), inputs=spikes(layered()), seed=1
    )
    assert table["noc_energy_pj"][7] == alone.metrics["noc_energy_pj"]
    assert found.objectives == ("total_energy_pj", "step_time_ns")
    frugal, fast = found.pareto.iloc[0], found.pareto.iloc[-1]
    assert (frugal["core.neurons"], fast["core.neurons"]) == (12, 6)
    assert found._repr_html_().startswith("<svg")


class ByMessage(ThreadPoolExecutor):
    """Each task gets a copy of its arguments, as it would in another process."""

    def submit(self, work, *arguments):
        return super().submit(work, *pickle.loads(pickle.dumps(arguments)))


@pytest.mark.parametrize("more", [{}, {"activity": np.ones(36), "stage": "compile"}])
def test_the_network_is_profiled_once(monkeypatch, more):
    runs, simulate = [], profile.simulate
    monkeypatch.setattr(profile, "simulate", lambda *arguments: runs.append(1) or simulate(*arguments))
    with ByMessage(2) as threads:
        swept({"seed": [0, 1]}, executor=threads, effort="fast", **more)
    assert len(runs) == 1


def test_a_file_that_a_setting_names_travels_with_the_point_and_is_part_of_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr(nmc.Sweep, "save", lambda *_: None)
    faults = tmp_path / "faults.csv"

    class Elsewhere(ByMessage):
        def submit(self, *task):
            faults.unlink()
            return super().submit(*task)

    def outcome(devices):
        faults.write_text(f"row,column,state\n{devices}")
        choices = {
            "target": "crossbar",
            "stage": "compile",
            "effort": "fast",
            "min_fidelity": 0,
            "out": tmp_path / "out",
        }
        with Elsewhere(1) as executor:
            return swept({"faults.map": [str(faults)]}, executor=executor, **choices).outcomes[0]

    assert outcome("0,0,on\n1,1,off").metrics["stuck_devices"] == 2 * outcome("0,0,on").metrics["stuck_devices"] > 0
    assert outcome("0,0,maybe").reason.startswith(f"fault map {faults}")


def test_a_misspelt_objective_loses_no_result():
    found = swept({"seed": [0]}, objectives=["enrgy"])
    assert found.table["cores"].tolist() == [1]
    with pytest.raises(nmc.InputError, match="no point has the metric 'enrgy'"):
        _ = found.pareto


def test_the_text_none_lifts_a_limit():
    found = swept({"core.axons": [1, "none"]}, effort="fast")
    assert found.table["status"].tolist() == ["does not fit", "ok"]


def test_targets_given_as_objects_can_be_told_apart():
    found = swept({"target": [nmc.target("mesh", {"core.neurons": size}) for size in (40, 50)]})
    assert found.table["target"].tolist() == ["mesh core.neurons=40", "mesh core.neurons=50"]


def test_the_activity_of_a_run_drives_a_sweep_that_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(nmc.Sweep, "save", lambda *_: None)
    activity = nmc.run(layered(), spikes(layered())).activity()
    assert [swept({"seed": [0]}, activity=activity, out=tmp_path).resumed for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('jobs = "2"\n[grid]\nseed = [0]', "jobs is '2'"),
        ('dt = "1e-3"\n[grid]\nseed = [0]', "--dt is '1e-3'"),
        ('target = ["mesh", "loihi"]\n[grid]\nseed = [0]', "one name"),
        ("min-fidelity = 2\n[grid]\nseed = [0]", "least fidelity is 2"),
        ("core.neurons = 8\n[grid]\nseed = [0]", "[set]"),
        ("[grid]\ncore.neurons = { min = 8, max = 64, step = 8 }", "not step"),
    ],
)
def test_a_wrong_spec_file_gets_one_line(cli, tmp_path, lines, cause):
    (tmp_path / "spec.toml").write_text(f'network = "net.nir"\n{lines}')
    assert cause in cli("sweep", tmp_path / "spec.toml", "-o", tmp_path / "out", status=2).stderr


def test_a_killed_sweep_resumes_and_a_changed_one_reuses_nothing(tmp_path, monkeypatch):
    attempt, left = workers.attempt, iter(range(3))

    def dying(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return attempt(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workers, "attempt", dying)
        swept(out=tmp_path)
    resumed = swept(out=tmp_path)
    assert resumed.resumed == 3
    assert resumed.table.equals(swept().table)
    monkeypatch.setattr(nmc.Sweep, "save", lambda *_: None)
    assert swept(out=tmp_path).resumed == 8
    for change in ({"network": layered(1)}, {"settings": {"cost.link_pj": 1}}, {"effort": "fast"}, {"inputs": None}):
        assert swept(out=tmp_path, **change).resumed == 0


def test_points_with_a_users_own_pass_are_never_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(nmc.Sweep, "save", lambda *_: None)
    assert [swept(out=tmp_path, rewrites=[lambda network: network]).resumed for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "grid", [{}, {"core.neuron": [1]}, {"placer": ["magic"]}, {"seed": []}, {"seed": nmc.Range(0, 3)}]
)
def test_a_wrong_space_is_refused_before_anything_runs(grid):
    with pytest.raises(nmc.InputError):
        nmc.sweep(None, grid)


def test_a_spec_file_runs_on_local_processes_and_keeps_names_as_text(cli, tmp_path):
    (tmp_path / "=chip.toml").write_text('kind = "mesh"')
    nmc.example().copy_to(tmp_path)
    (tmp_path / "spec.toml").write_text(
        'network = "digits.nir"\neffort = "fast"\n[set]\ncore.axons = 99\n'
        '[grid]\ncore.neurons = [32, 64]\ntarget = ["=chip.toml"]\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert "2 points, 2 of them ok" in cli("sweep", "spec.toml", "-o", "out", "--jobs", 2).stdout
    rows = list(csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines()))
    assert [(row["core.neurons"], row["target"]) for row in rows] == [("32", "'=chip.toml"), ("64", "'=chip.toml")]
    assert (tmp_path / "out/pareto.png").stat().st_size > 1000


@dataclass(frozen=True)
class KillOnce:
    """Kills the worker that runs the fourth mapping."""

    folder: Path

    def __call__(self, problem, mapping):
        for number in range(4):
            try:
                (self.folder / str(number)).touch(exist_ok=False)
            except FileExistsError:
                continue
            if number == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            break
        return mapping


@pytest.mark.slow
def test_dask_gives_the_same_table_though_a_worker_is_killed(tmp_path):
    from distributed import LocalCluster

    grid = {"core.neurons": [5, 6, 7, 8, 9, 10], "core.axons": [1, 40]}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster:
        found = swept(grid, scheduler=cluster.scheduler_address, refiners=[KillOnce(tmp_path)])
    assert (tmp_path / "3").exists()
    assert found.table.equals(swept(grid).table)


def test_cores_stand_in_for_an_energy_that_is_not_counted():
    swept = nmc.sweep(nmc.example().network, {"seed": [0]}, "loihi2", effort="fast", jobs=1)
    assert swept.objectives == ("cores", "step_time_ns")
    assert len(swept.pareto) == 1


def test_what_weakens_a_point_is_kept_with_it(tmp_path):
    first, again = (swept({"cost.static_core_mw": ["none", 0.2]}, effort="fast", out=tmp_path) for _ in range(2))
    assert again.outcomes == first.outcomes
    unpriced, priced = again.outcomes
    assert [("static power" in line) for line in unpriced.reservations] == [True]
    assert priced.reservations == ()
    assert "1 point: further reservations" in (tmp_path / "sweep.html").read_text(encoding="utf-8")


def test_a_point_without_an_objective_is_not_left_off_the_front_in_silence():
    found = swept({"target": ["mesh", "loihi2"]}, effort="fast")
    assert found.pareto["target"].tolist() == ["mesh"]
    assert "1 point: left off the front, since total_energy_pj is not counted there" in repr(found)


def test_one_objective_is_plotted_against_another_metric():
    axes = swept({"core.neurons": [6]}, objectives=["cores"], effort="fast").plot()["pareto"]["encoding"]
    assert (axes["x"]["title"], axes["y"]["title"]) == ("Packets", "Cores in use")


def test_a_larger_buffer_of_the_dataflow_target_saves_dram_traffic():
    found = swept({"buffer.bytes": [8, 128, 65536]}, target="dataflow", objectives=["dram_energy_pj"])
    tiny, small, large = found.outcomes
    assert tiny.status == "does not fit"
    assert "buffer" in tiny.reason
    assert small.metrics["dram_bits"] > large.metrics["dram_bits"]
    assert large.metrics["dram_energy_pj"] == pytest.approx(large.metrics["dram_floor_pj"])
    assert found.pareto["buffer.bytes"].tolist() == [65536]


def test_the_folder_of_a_sweep_of_the_first_release_is_taken_up(tmp_path):
    """Its points were priced by another nmc, so they stay in the folder and are computed again."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/0.1.0.zip", tmp_path)
    earlier = {path: path.read_bytes() for path in (tmp_path / "sweep/points").iterdir()}
    again = [nmc.sweep(layered(sizes=(6, 8, 2)), {"core.axons": [2, 20]}, jobs=1, out=tmp_path / "sweep") for _ in "12"]
    assert [found.resumed for found in again] == [0, 2]
    assert all(path.read_bytes() == content for path, content in earlier.items())
    assert "total_energy_pj" in (tmp_path / "sweep/pareto.csv").read_text()
    assert (tmp_path / "sweep/sweep.html").exists()


def test_the_axis_of_a_lone_point_keeps_its_digits():
    found = nmc.sweep(layered(), {"core.neurons": [64]}, jobs=1, effort="fast")
    plots = found.plot()
    [point] = plots.datasets["pareto"]
    assert point["y"] % 1 and f">{point['y']:.6g}<" in plots.pictures(["svg"])["pareto.svg"].decode()
