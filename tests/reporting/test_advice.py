"""Following a report's advice gives about the gain that it expects."""

import shlex

import numpy as np
import pytest

import nmc
from nmc.report.advice import flags
from nmc.report.schema import AIMS
from tests.core.networks import layered, spikes

EXAMPLE = nmc.example()
INPUTS = np.load(EXAMPLE.inputs)[:4]
SMALL = {"core.neurons": 16}
SHARED = SMALL | {"mesh.width": 2, "mesh.height": 1, "dram.pj_per_bit": 11}
CHIPS_OF_A_GRAPH = {"fabric.kind": "graph", "fabric.graph": [[0, 1], [1, 2], [2, 3]], "fabric.between": "mesh"}
SEARCHED, COMPUTED = 0.3, 0.1
"""How far a result may lie from the estimate, with and without a new search."""
CASES = [
    ("spread the work", "mesh", {}, {}, COMPUTED),
    ("spread the work", "mesh", SMALL, {}, SEARCHED),
    ("spread the work", "mesh", SMALL, {"objective": "noc-energy"}, SEARCHED),
    ("spread the work", "mesh", SMALL, {"partitioner": "sequential"}, SEARCHED),
    ("spread the work", "mesh", CHIPS_OF_A_GRAPH, {}, SEARCHED),
    ("fastest mapping of the front", "mesh", SMALL, {"front": True, "objective": "energy"}, SEARCHED),
    ("most frugal mapping of the front", "mesh", SMALL | {"cost.link_pj": 30}, {"front": True}, COMPUTED),
    ("most frugal mapping of the front", "mesh", SMALL | {"cost.static_chip_mw": 500}, {"front": True}, SEARCHED),
    ("cores twice as fast", "mesh", SMALL, {}, COMPUTED),
    ("cores twice as fast", "segmented-bus", SMALL, {}, COMPUTED),
    ("clock of the interconnect", "mesh", SMALL | {"noc.cycle_ns": 200}, {"partitioner": "sequential"}, COMPUTED),
    ("time of the barrier", "mesh", SMALL | {"noc.barrier_ns": 5000}, {}, COMPUTED),
    ("shorten the tick", "spinnaker", {}, {}, COMPUTED),
    ("spends on synapses", "mesh", SMALL, {}, COMPUTED),
    ("spends on static power", "spinnaker2", {}, {}, COMPUTED),
    ("pack the cores full, which", "mesh", SMALL | {"mesh.width": 5, "mesh.height": 5}, {}, COMPUTED),
    ("pack the cores full, which", "loihi", {}, {}, COMPUTED),
    ("search for the least energy", "loihi", {}, {}, COMPUTED),
    ("spends half as much on a bit", "mesh", SHARED | {"dram.bits_per_ns": 64, "dram.pj_per_bit": 50}, {}, COMPUTED),
    ("twice the neurons", "mesh", SMALL, {}, COMPUTED),
    ("double the cores", "mesh", SHARED | {"dram.bits_per_ns": 64}, {}, SEARCHED),
    ("memory's bandwidth", "mesh", SHARED | {"dram.bits_per_ns": 0.1}, {}, SEARCHED),
    ("double the array's", "dataflow", {}, {}, COMPUTED),
    ("bandwidth of DRAM", "dataflow", {"dram.bits_per_ns": 1}, {}, COMPUTED),
    ("at rest", "dataflow", {"bits.state": 64, "dram.pj_per_bit": 5000}, {}, COMPUTED),
]


def advice_to(words, build):
    (advice,) = (each for each in build.report.advice if words in each.change)
    return advice


@pytest.mark.parametrize(("words", "target", "settings", "options", "tolerance"), CASES)
def test_a_change_gains_about_what_is_expected(words, target, settings, options, tolerance):
    def build(settings, options):
        return nmc.compile(EXAMPLE.network, target, inputs=INPUTS, settings=settings, min_fidelity=0, **options)

    before = build(settings, options)
    advice = advice_to(words, before)
    after, aim = build(settings | advice.settings, options | advice.options), AIMS[advice.aim]
    for metric, expected in advice.expected.items():
        assert after.metrics[metric] == pytest.approx(expected, rel=tolerance if metric == aim else SEARCHED)
    gain, expected_gain = (before.metrics[aim] - value for value in (after.metrics[aim], advice.expected[aim]))
    assert gain >= expected_gain / 2 > 0


def test_half_a_layers_neurons_save_about_what_is_expected():
    wide, narrow = (layered(sizes=(40, hidden, 4)) for hidden in (200, 100))
    before, after = (nmc.map(network, inputs=spikes(wide)) for network in (wide, narrow))
    expected = advice_to("train 'hidden' with half its neurons", before).expected["energy_per_sample_pj"]
    assert after.metrics["energy_per_sample_pj"] == pytest.approx(expected, rel=COMPUTED)


def test_the_terminal_gives_the_first_advice_as_flags_that_work(cli, tmp_path):
    np.save(tmp_path / "inputs.npy", INPUTS)
    command = "map", EXAMPLE.network, "--inputs", tmp_path / "inputs.npy", "-o", tmp_path / "build"
    (line,) = (line for line in cli(*command).stdout.splitlines() if "try:" in line)
    advice = nmc.inspect(tmp_path / "build").advice[0]
    printed = line[line.index("(") + 1 : line.index(")")]
    assert printed == " ".join(flags(advice))
    cli(*command, *shlex.split(printed))
    time = nmc.inspect(tmp_path / "build").metrics["time_per_sample_ns"]
    assert time == pytest.approx(advice.expected["time_per_sample_ns"], rel=COMPUTED)


def test_advice_respects_the_objective_and_the_bounds():
    frugal = nmc.map(EXAMPLE.network, inputs=INPUTS, settings=SMALL, objective="energy", effort="fast")
    assert frugal.report.advice[0].aim == "energy"
    bounded = nmc.map(EXAMPLE.network, inputs=INPUTS, max={"cores": 1})
    assert bounded.report.advice and not any(advice.options for advice in bounded.report.advice)


def test_what_a_user_can_do_comes_before_what_needs_another_chip():
    advice = nmc.map(EXAMPLE.network, "loihi", inputs=INPUTS).report.advice
    needs_new_chip = [any(key.startswith(("cost.", "noc.")) for key in each.settings) for each in advice]
    assert not needs_new_chip[0] and any(needs_new_chip)


def test_no_tick_is_advised_where_the_cores_time_has_no_price():
    network = layered()
    build = nmc.compile(network, "truenorth", inputs=spikes(network), approximate=True, min_fidelity=0)
    assert build.metrics["sim_shortest_tick_ns"] < build.metrics["step_time_ns"] / 2
    assert not any("noc.tick_ns" in advice.settings for advice in build.report.advice)


def test_cores_that_few_clusters_share_get_advice_on_the_memory_alone():
    settings = SHARED | {"mesh.width": 8, "dram.bits_per_ns": 0.1}
    build = nmc.map(EXAMPLE.network, inputs=INPUTS, settings=settings, effort="fast")
    assert build.metrics["phases"] == 2
    assert [each.settings for each in build.report.advice if each.aim == "time"] == [{"dram.bits_per_ns": 0.2}]


@pytest.mark.parametrize("metric", ["total_energy_pj", "energy_per_sample_pj"])
def test_no_change_is_advised_that_would_pass_a_bound(metric):
    def on_one_core(**options):
        return nmc.map(EXAMPLE.network, "loihi", inputs=INPUTS, objective="noc-energy", effort="fast", **options)

    def advises_more_cores(bound):
        return any("spread the work" in each.change for each in on_one_core(max={metric: bound}).report.advice)

    energy = on_one_core().metrics[metric]
    assert advises_more_cores(3 * energy) and not advises_more_cores(1.01 * energy)


def test_no_larger_core_is_advised_where_packing_gains_as_much():
    build = nmc.map(EXAMPLE.network, inputs=INPUTS, settings={"mesh.width": 2, "mesh.height": 2}, effort="fast")
    assert [(each.settings, each.expected) for each in build.report.advice if each.aim == "cores"] == [
        ({}, {"cores": 1})
    ]


def test_a_machine_grows_along_the_side_that_is_not_set():
    build = nmc.map(EXAMPLE.network, inputs=INPUTS, settings={"mesh.height": 1}, effort="fast")
    assert advice_to("spread the work", build).settings == {"mesh.width": 4, "mesh.height": 1}
