"""The pipeline, its edits and its driver, with passes from outside the package."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import nmc
from examples.own_passes import ByWork, Relay
from nmc.build.pass_names import edited
from nmc.cli.main import cli
from nmc.ir.network import Population
from nmc.ir.resources import Resource
from nmc.passes.standard import Partition
from nmc.targets.mesh.target import MeshTarget

ROOT = Path(__file__).parents[2]
SMALL_CORES = {"core.neurons": 16}
OUTSIDE = "examples.own_passes:Relay{longest=4}, examples.own_passes:ByWork{busiest_first=false}"


def chain(width=40, delay=6):
    random, builder = np.random.default_rng(1), nmc.NetworkBuilder(dt=1e-3)
    source = builder.input("in", 12)
    hidden, out = builder.add("hidden", width, nmc.LIF(0.5)), builder.add("out", width, nmc.LIF(0.5))
    builder.dense(source, hidden, random.integers(0, 3, (width, 12)) / 4, delay=1)
    builder.sparse(hidden, out, np.arange(width), random.permutation(width), 2.0, delay=delay)
    return builder.build(out), random.random((2, delay + 20, 12)) < 0.3


def image():
    random, builder = np.random.default_rng(2), nmc.NetworkBuilder(dt=1e-3)
    pixels, features = builder.input("in", (2, 16, 16)), builder.add("features", (6, 16, 16), nmc.LIF(0.5))
    builder.conv(pixels, features, random.integers(-1, 3, (6, 2, 3, 3)) / 4, padding=1)
    return builder.build(features), random.random((1, 12, 2, 16, 16)) < 0.1


def command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def to_far_corner(problem, mapping):
    live = np.flatnonzero(mapping.topology.live)[::-1]
    return replace(mapping, core=np.where(mapping.core < 0, -1, live[mapping.clusters()]).astype(np.int32))


@pytest.mark.parametrize("target", ["mesh", "loihi", "spinnaker", "crossbar-ideal"])
def test_a_pass_may_add_populations(target):
    network, inputs = chain()
    build = nmc.compile(network, target, inputs=inputs, passes=[Relay(longest=4)], min_fidelity=0.99)
    assert build.report.verification.exact
    assert build.network["hidden relay"].origin.tolist() == list(range(12, 52))
    assert build.report.pipeline["legalise"][0] == "relay{longest=4}"
    assert "legalise: relay" in build.report.seconds


def test_outside_passes_agree_from_python_the_command_line_and_a_sweep(tmp_path):
    network, inputs = chain()
    nmc.save(network, tmp_path / "chain.npz")
    np.save(tmp_path / "inputs.npy", inputs)
    pipeline = nmc.pipeline().before("legalise", Relay(4)).replace("partition", ByWork(False))
    wanted = nmc.map(network, inputs=inputs, settings=SMALL_CORES, pipeline=pipeline)
    assert wanted.metrics != nmc.map(network, inputs=inputs, settings=SMALL_CORES).metrics

    files = [tmp_path / "chain.npz", "--inputs", tmp_path / "inputs.npy", "-o", tmp_path / "build"]
    done = command("map", *files, "--set", "core.neurons=16", "--passes", OUTSIDE)
    assert done.exit_code == 0, done.output
    report = nmc.inspect(tmp_path / "build")
    assert (report.metrics, report.pipeline) == (wanted.metrics, wanted.report.pipeline)

    for grid in ({"passes": [OUTSIDE]}, {"pipeline": [pipeline]}):
        swept = nmc.sweep(network, grid, inputs=inputs, settings=SMALL_CORES, jobs=1)
        assert swept.outcomes[0].metrics == wanted.metrics


def test_an_entry_point_names_a_pass(tmp_path):
    record = tmp_path / "own-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[nmc.passes]\nby-work = examples.own_passes:ByWork\n")

    def passes(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
        run = [sys.executable, "-m", "nmc", "passes", *arguments]
        return subprocess.run(run, env=environment, capture_output=True, text=True, check=True).stdout

    assert "by-work{busiest_first=True}  [partition]\n    Fill one core after another" in passes()
    assert "partition  by-work{busiest_first=false}\n" in passes("--passes", "by-work{busiest-first=false}")


@pytest.mark.parametrize("target", ["mesh", "loihi", "spinnaker", "truenorth", "crossbar"])
def test_options_that_ask_for_nothing_change_nothing(target):
    network, inputs = image()
    usual = nmc.map(network, target, inputs=inputs, approximate=True, effort="fast")
    nothing = {"partitioner": "default", "placer": "default", "passes": "partition=default"}
    nothing |= {"rewrites": [lambda network: network], "refiners": [lambda problem, mapping: mapping]}
    same = nmc.map(network, target, inputs=inputs, approximate=True, effort="fast", **nothing)
    assert same.metrics == usual.metrics
    assert np.array_equal(same.mapping.core, usual.mapping.core)


@pytest.mark.parametrize("placer", [None, "hilbert"])
def test_a_refiners_places_are_kept_when_cores_are_added(placer):
    network, inputs = chain(width=300, delay=100)
    chosen = []

    def refine(problem, mapping):
        chosen.append(to_far_corner(problem, mapping))
        return chosen[-1]

    build = nmc.compile(network, "spinnaker", inputs=inputs, refiners=[refine], placer=placer)
    assert build.metrics["delay_cores"] > 0
    assert np.array_equal(build.mapping.core[: len(chosen[-1].core)], chosen[-1].core)


@pytest.mark.parametrize("target", ["mesh", "loihi", "spinnaker", "truenorth"])
def test_a_refiner_after_placement_may_move_single_neurons(target):
    network, inputs = chain(delay=3)
    neuron, chosen = network.span("out").start, []

    def move_one(problem, mapping):
        chosen.append(np.setdiff1d(np.flatnonzero(mapping.topology.live), mapping.core)[-1])
        return replace(mapping, core=np.where(np.arange(len(mapping.core)) == neuron, chosen[-1], mapping.core))

    chip = nmc.target(target, {"mesh.width": 8, "mesh.height": 8})
    pipeline = nmc.pipeline(chip).after("place", move_one)
    build = nmc.compile(network, chip, inputs=inputs, pipeline=pipeline, approximate=True, min_fidelity=0)
    assert build.report.verification.exact
    assert build.mapping.core[neuron] == chosen[-1]


def test_a_rewrite_runs_without_neuron_models(tmp_path):
    np.savez(tmp_path / "graph.npz", pre=np.arange(9), post=np.arange(1, 10))
    build = nmc.map(tmp_path / "graph.npz", rewrites=[lambda network: replace(network, projections=())])
    assert build.network.synapses == 0


def test_a_joint_pass_and_a_partitioner_get_the_same_graph():
    network, inputs = chain()
    seen = []

    class Watching:
        def partition(self, traffic, problem):
            seen.append(traffic)
            return ByWork().partition(traffic, problem)

    class Jointly(nmc.Pass):
        def run(self, program):
            seen.append(program.traffic)
            cluster = ByWork().partition(program.traffic, program.problem)[program.traffic.vertex_of]
            return program.with_mapping(nmc.Mapping(program.chip.topology(64), (63 - cluster).astype(np.int32)))

    nmc.map(network, inputs=inputs, settings=SMALL_CORES, partitioner=Watching())
    pipeline = nmc.pipeline().replace("partition", Jointly())
    build = nmc.map(network, inputs=inputs, settings=SMALL_CORES, pipeline=pipeline)
    assert build.mapping.core.max() == 63
    for part in ("vertex_of", "rate", "pins", "work"):
        assert np.array_equal(getattr(seen[0], part), getattr(seen[1], part))


def test_best_of_keeps_the_best():
    network, inputs = chain()
    rivals = (Partition(ByWork()), Partition(), Partition(ByWork(False)))
    energy = [nmc.map(network, inputs=inputs, settings=SMALL_CORES, passes=r).metrics["noc_energy_pj"] for r in rivals]
    best = nmc.map(network, inputs=inputs, settings=SMALL_CORES, passes=nmc.BestOf(rivals, "noc_energy_pj"))
    assert best.metrics["noc_energy_pj"] == min(energy) < max(energy)


@dataclass(frozen=True)
class Doing(nmc.Pass):
    action: object

    def run(self, program):
        return self.action(program)


def grown(program, **more):
    added = Population("added", (2,), nmc.IF(), **more)
    return replace(program.network, populations=(*program.network.populations, added))


def test_true_use_tightens_a_limit_until_the_cores_fit():
    def count_twice(program):
        usage = {"neurons": 2 * np.bincount(program.partition)}
        return program.with_expansion(program.network, program.partition, usage)

    network, inputs = chain()
    pipeline = nmc.pipeline().after("expand", Doing(count_twice))
    build = nmc.map(network, inputs=inputs, settings=SMALL_CORES, pipeline=pipeline)
    assert np.bincount(build.mapping.core).max() <= 8


@pytest.mark.parametrize(
    ("stage", "action", "message"),
    [
        ("legalise", lambda p: None, "returned None, not a program"),
        ("legalise", lambda p: p.with_network(grown(p)), "'added' needs an `origin`"),
        ("legalise", lambda p: p.with_network(image()[0]), "the populations have changed"),
        ("partition", lambda p: p.with_clusters(np.zeros(p.network.neurons, int)), "holds 92 neurons"),
        ("partition", lambda p: p.with_clusters(2 * p.partition), "without gaps"),
        ("partition", lambda p: p.with_clusters(p.partition - 1), "is on no live core"),
        ("partition", lambda p: p.with_network(grown(p, origin=np.arange(2))), "add neurons with `with_expansion`"),
        ("place", lambda p: p.placement.core.fill(0) or p, "changed clusters or cores in place"),
    ],
)
def test_the_driver_names_the_pass_that_broke_a_rule(stage, action, message):
    network, inputs = chain()
    pipeline = nmc.pipeline().after(stage, Doing(action))
    with pytest.raises(nmc.CheckError, match=f"pass doing.*{message}"):
        nmc.map(network, inputs=inputs, settings=SMALL_CORES, pipeline=pipeline)


def test_an_expansion_that_changes_behaviour_fails_the_proof():
    def weaken(program):
        halved = tuple(replace(p, weight=p.weight * 0.999) for p in program.network.projections)
        return program.with_expansion(replace(program.network, projections=halved), program.partition)

    network, inputs = chain()
    with pytest.raises(nmc.CheckError, match="verification failed"):
        nmc.compile(network, inputs=inputs, pipeline=nmc.pipeline().after("expand", Doing(weaken)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"passes": "nonsense"}, "there is no pass 'nonsense'"),
        ({"passes": "plaec=anneal"}, "no stage or pass 'plaec'"),
        ({"passes": "exact{bugdet=1}"}, "has no option 'bugdet'; it has budget"),
        ({"passes": "exact{budget=long}"}, 'option budget of exact is "long"'),
        ({"passes": "exact{budget}"}, "are written {option=value"),
        ({"passes": "kl metis"}, "cannot read 'kl metis'"),
        ({"passes": "nowhere:Thing"}, "cannot load the pass nowhere:Thing"),
        ({"passes": [Doing(None)]}, "names no stage"),
        ({"passes": [Relay]}, "Relay is a class"),
        ({"passes": "partition="}, "no partitioner"),
        ({"pipeline": nmc.pipeline("loihi")}, "is for loihi, but the target is mesh"),
        ({"pipeline": "kl"}, "start from nmc.pipeline"),
        ({"dump_after": "nowhere"}, "no stage or pass 'nowhere'"),
    ],
)
def test_a_bad_edit_is_named(options, message):
    with pytest.raises(nmc.InputError, match=message):
        nmc.map(chain()[0], **options)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["kl", "metis", "sequential", "exact{budget=2.5}", "pso"]),
    st.lists(st.sampled_from(["anneal", "hilbert", "exact{budget=0.5}", "pso"]), min_size=1, max_size=3),
)
def test_a_printed_pipeline_reads_back(partitioner, placers):
    chip = nmc.target("mesh")
    text = ",".join([f"partition={partitioner}", "place=", *(f"place+={placer}" for placer in placers)])
    pipeline = edited(chip.pipeline(), text, chip)
    assert [str(step) for step in (*pipeline.partition, *pipeline.place)] == [partitioner, *placers]
    assert all(hasattr(step, "placer") for step in pipeline.place)


def test_edits_leave_the_original_whole():
    original = nmc.pipeline("loihi")
    before = repr(original)
    assert original.replace("partition", "kl").without("place").after("route", to_far_corner) != original
    assert repr(original) == before


def test_the_dump_shows_populations_and_clusters(capsys):
    network, inputs = chain()
    nmc.map(network, inputs=inputs, settings=SMALL_CORES, partitioner="sequential", dump_after=["sequential", "place"])
    clustered, placed = capsys.readouterr().out.strip().split("\n\n")
    assert clustered.startswith("# after sequential\nprogram for mesh: 92 neurons")
    assert "projection 'hidden' -> 'out'  sparse  40 synapses  weight 2  delay 6" in clustered
    assert "cluster 0  'in'[0:12]  'hidden'[0:4]" in clustered
    assert "cluster 0  on core 0 of (" in placed


def test_a_target_with_a_limit_of_its_own_verifies_and_runs_in_another_process(tmp_path):
    class NarrowMesh(MeshTarget):
        routes: int = 100

        def demands(self, network, activity):
            demands = super().demands(network, activity)
            routes = Resource("routing entries", self.routes, per_destination=1.0)
            return replace(demands, resources=(*demands.resources, routes))

    network, inputs = chain()
    nmc.compile(network, NarrowMesh(**dict(nmc.target("mesh"))), inputs=inputs, out=tmp_path)
    assert "class" not in json.loads((tmp_path / "config/target.json").read_text())["target"]
    assert command("verify", tmp_path).exit_code == 0
    assert np.array_equal(nmc.run(tmp_path, inputs).output, nmc.run(network, inputs).output)


def test_a_target_with_a_loader_of_its_own_is_found_again_or_named(tmp_path):
    loaded = []

    class OwnMesh(MeshTarget):
        def load(self, folder, layout):
            loaded.append(folder)
            return super().load(folder, layout)

    network, inputs = chain()
    nmc.compile(network, OwnMesh(**dict(nmc.target("mesh"))), inputs=inputs, out=tmp_path)
    assert nmc.verify(tmp_path).exact
    assert len(loaded) == 2
    description = tmp_path / "config/target.json"
    description.write_text(description.read_text().replace("OwnMesh", "Gone"))
    with pytest.raises(nmc.InputError, match=r"Gone; import that first"):
        nmc.verify(tmp_path)


def test_a_rewrite_that_takes_any_keywords_is_no_refiner():
    def unchanged(network, **options):
        return network

    assert nmc.Pipeline().including(unchanged).find("unchanged")[0] == "legalise"


def test_the_best_of_partitioners_that_are_given_by_name():
    by_name = nmc.map(chain()[0], settings=SMALL_CORES, passes=nmc.BestOf(("sequential",)))
    alone = nmc.map(chain()[0], settings=SMALL_CORES, partitioner="sequential")
    assert by_name.metrics["noc_energy_pj"] == alone.metrics["noc_energy_pj"]


@pytest.mark.parametrize("stage", ["route", "schedule"])
def test_a_move_after_routing_is_refused_and_not_priced_on_the_old_routes(stage):
    def swap_two_cores(problem, mapping):
        first, last = mapping.core[[12, -1]]
        return replace(
            mapping, core=np.select([mapping.core == first, mapping.core == last], [last, first], mapping.core)
        )

    chip = nmc.target("mesh", SMALL_CORES | {"cost.delivery": "tree"})
    pipeline = nmc.pipeline(chip).replace("partition", "sequential").after(stage, swap_two_cores)
    with pytest.raises(nmc.CheckError, match="move them in the place stage"):
        nmc.map(chain()[0], chip, pipeline=pipeline)


def test_the_best_of_placers_that_are_given_by_name():
    def energy(placer):
        pipeline = nmc.pipeline().replace("partition", "sequential").replace("place", placer)
        return nmc.map(chain()[0], settings=SMALL_CORES, pipeline=pipeline).metrics["noc_energy_pj"]

    assert energy(nmc.BestOf(("hilbert", "anneal"), "noc_energy_pj")) == min(energy("hilbert"), energy("anneal"))


def test_the_best_of_several_keeps_the_bounds():
    def clusters_of(size):
        return Doing(lambda program: program.with_clusters(np.arange(92, dtype=np.uint32) // size))

    fastest = nmc.BestOf((clusters_of(4), clusters_of(16)), "step_time_ns")
    assert nmc.map(chain()[0], settings=SMALL_CORES, passes=fastest).metrics["cores"] == 23
    assert nmc.map(chain()[0], settings=SMALL_CORES, passes=fastest, max={"cores": 10}).metrics["cores"] == 6


def test_a_name_outside_the_stages_that_take_one_is_not_run_as_a_partitioner():
    with pytest.raises(nmc.InputError, match="edit by name with passes='prune'"):
        nmc.pipeline().after("legalise", "prune")


@pytest.mark.parametrize("core", [np.arange(4), np.arange(92), np.zeros(92)])
def test_a_mapping_that_does_not_fit_its_machine_is_named(core):
    wrong = Doing(lambda program: program.with_mapping(nmc.Mapping(program.chip.topology(4), core)))
    with pytest.raises(nmc.CheckError, match="a core from 0 to 3, or -1 off the chip, for each of the 92 neurons"):
        nmc.map(chain()[0], pipeline=nmc.pipeline().after("place", wrong))
