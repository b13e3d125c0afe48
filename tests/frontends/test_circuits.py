"""SONATA, and the other formats that describe whole circuits."""

import json

import h5py
import numpy as np
import pytest

import nmc
from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.frontends.stimuli import load_activity
from nmc.sim.network import simulate
from tests.public import dvs_gesture


@pytest.mark.parametrize(
    ("path", "sizes", "edges", "runnable"),
    [
        ("300_intfire", [300, 90, 30], [61_560, 17_160, 9000], True),
        ("300_intfire/simulation_config.json", [300, 90, 30], [61_560, 17_160, 9000], True),
        ("300_intfire/circuit_config.json", [300, 90, 30], [61_560, 17_160, 9000], False),
        ("300_pointneurons/config.json", [300, 100], [27_588, 20_844], True),
        ("point_120cells", [120, 100], [1469, 1192], True),
    ],
)
def test_the_public_circuits(data, path, sizes, edges, runnable):
    network = load(data / "sonata" / path)
    assert [population.size for population in network.populations] == sizes
    assert ([projection.synapses for projection in network.projections], network.runnable) == (edges, runnable)


@pytest.mark.parametrize("steps", [60_000, pytest.param(None, marks=pytest.mark.slow)])
def test_intfire_gives_the_published_spikes(data, steps):
    network = load(data / "sonata/300_intfire", steps=steps)
    _, step, neuron, _ = simulate(network, network.stimulus).rasters["v1"].events()
    with h5py.File(data / "sonata/300_intfire/output/spikes.h5") as file:
        times, ids = file["spikes/v1/timestamps"][:], file["spikes/v1/node_ids"][:]
    early = times < network.stimulus.steps * 0.01
    assert len(step) == early.sum() > 0
    ours, theirs = np.lexsort([step, neuron]), np.lexsort([times[early], ids[early]])
    assert (neuron[ours] == ids[early][theirs]).all()
    np.testing.assert_allclose(step[ours] * 0.01, times[early][theirs], atol=0.01)


def test_published_spikes_serve_as_activity(data):
    network = load(data / "sonata/300_intfire")
    counts = load_activity(data / "sonata/300_intfire/output/spikes.h5", network).counts
    assert [counts[network.span(name)].sum() for name in ("v1", "lgn", "tw")] == [4322, 2738, 295]


@pytest.fixture
def circuit(tmp_path):
    """One virtual node into two cells, whose ids are not their places, over edges in two groups."""
    with h5py.File(tmp_path / "net.h5", "w") as file:
        arrays = {
            "nodes/cells": {"node_id": [7, 4], "node_type_id": [1, 1], "0/dynamics_params/V_th": [-55.0, -69.0]},
            "nodes/drive": {"node_id": [0], "node_type_id": [2]},
            "edges/feed": {"source_node_id": [0, 0, 0], "target_node_id": [4, 7, 7], "edge_type_id": [1, 2, 1]}
            | {"edge_group_id": [0, 0, 1], "edge_group_index": [1, 0, 0], "0/nsyns": [2, 3], "1/syn_weight": [0.5]},
            "spikes": {"gids": [0], "timestamps": [1.0]},
        }
        for group, datasets in arrays.items():
            for name, values in datasets.items():
                file[f"{group}/{name}"] = values
        file["edges/feed/source_node_id"].attrs["node_population"] = "drive"
        file["edges/feed/target_node_id"].attrs["node_population"] = "cells"
    files = {
        "nodes.csv": "model_template node_type_id model_type dynamics_params\r\n"
        "nest:iaf_psc_exp 1 point_neuron cell.json\r\nNULL 2 virtual NULL\r\n",
        "edges.csv": "edge_type_id syn_weight delay dynamics_params\n1 100 1.5 NULL\n2 10 2.0 inh.json\n",
        "cell.json": '{"tau_syn_in": 8.0}',
        "inh.json": '{"sign": -1}',
        "config.json": json.dumps(
            {
                "manifest": {"$NET": "$BASE/net.h5", "$BASE": "${configdir}"},
                "run": {"dt": 0.5, "tstop": 20},
                "components": {
                    "point_neuron_models_dir": ".",
                    "synaptic_models_dir": "$BASE",
                    "morphologies_dir": "no",
                },
                "inputs": {"kick": {"input_type": "spikes", "input_file": "$NET", "node_set": "drive"}},
                "networks": {
                    kind + "s": [{f"{kind}s_file": "$NET", f"{kind}_types_file": f"{kind}s.csv"}]
                    for kind in ("node", "edge")
                },
            }
        ),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_signs_counts_groups_and_ids(circuit):
    network = load(circuit)
    links = [(p.receptor, p.post.tolist(), p.weight.tolist(), p.delay) for p in network.projections]
    assert links == [(0, [1, 0], [300, 0.5], 3), (1, [0], [-20], 4)]
    assert network["cells"].labels.tolist() == [7, 4]
    assert simulate(network, network.stimulus).output.sum(axis=(0, 1)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("cell.json", "8.0", "-8.0", "node population 'cells': tau_syn_in is -8"),
        ("cell.json", "8.0", "NaN", "tau_syn_in holds NaN"),
        ("cell.json", "tau_syn_in", "tau_syn_inh", "no parameter of nest:iaf_psc_exp; did you mean tau_syn_in"),
        ("inh.json", "sign", "sing", "did you mean sign"),
        ("edges.csv", "delay", "dealy", "did you mean delay"),
        ("edges.csv", "1 100 1.5", "1 100 -1", "must lie in 0"),
        ("edges.csv", "2 10 2.0", "2 nan 2.0", "syn_weight holds NaN"),
        ("edges.csv", "2 10 2.0", "2 10 nan", "delay holds NaN"),
        ("edges.csv", "2 10", "3 10", "no edge type 2"),
        ("config.json", "${configdir}", "$NET", "in terms of itself"),
        ("config.json", "$BASE/net", "$ELSE/net", r"does not define \$ELSE"),
        ("config.json", "net.h5", "gone.h5", "gone.h5: no such file"),
        ("config.json", '"nodes_file"', '"nodes"', "'nodes_file' is missing"),
    ],
)
def test_a_faulty_circuit(circuit, file, old, new, cause):
    (circuit / file).write_text((circuit / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load(circuit)


@pytest.mark.slow
def test_the_sanafe_network_equals_its_arrays(data):
    network = load(data / "loihi/dvs_gesture/dvs.yaml")
    assert (network.neurons, network.synapses) == (18_678, 3_564_441)
    for ours, theirs in zip(network.projections, dvs_gesture(data).projections, strict=True):
        np.testing.assert_array_equal(ours.weight, theirs.weight)


def test_a_stack_of_weight_matrices(data):
    network = load(data / "loihi/nmnist_mlp/weights.npz")
    assert ([p.size for p in network.populations], network.synapses) == ([2312, 512, 10], 1_188_864)


def test_a_network_from_its_statistics(tmp_path):
    content = {"populations": ["e", "i"], "neurons": [8, 2], "synapse_count": [[30, 0], [5, 1]], "mean_rate_hz": [1, 4]}
    (tmp_path / "net.json").write_text(json.dumps(content))
    network = load(tmp_path / "net.json")
    assert {p.name: p.synapses for p in network.projections} == {"e -> e": 30, "e -> i": 5, "i -> i": 1}
    assert network.activity.counts.tolist() == [1] * 8 + [4] * 2


@pytest.mark.slow
def test_the_microcircuit(data):
    network = load(data / "microcircuit/potjans_diesmann_2014.json")
    assert (network.neurons, network.synapses) == (77_169, 298_880_970)


def test_an_input_that_is_disabled_or_in_nwb_does_not_stop_the_circuit(circuit, tmp_path):
    config = json.loads((tmp_path / "config.json").read_text())

    def stimulus(**more):
        (tmp_path / "config.json").write_text(json.dumps(config | {"inputs": {"k": config["inputs"]["kick"] | more}}))
        return load(tmp_path).stimulus

    assert (stimulus().value.sum(), stimulus(enabled=False).value.sum(), stimulus(module="nwb")) == (1, 0, None)


@pytest.mark.parametrize(("members", "spikes"), [([0], 1), ([5], 0)])
def test_only_the_nodes_of_a_node_set_play(circuit, tmp_path, members, spikes):
    config = json.loads((tmp_path / "config.json").read_text())
    config["inputs"]["kick"]["node_set"] = {"population": "drive", "node_id": members}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert load(tmp_path).stimulus.value.sum() == spikes


def edited(circuit, inputs=None, **sections):
    """The circuit with three virtual nodes, which fire at 1, 2.2 and 3 ms, and some node sets."""
    with h5py.File(circuit / "net.h5", "a") as file:
        del file["nodes/drive"], file["spikes"]
        file["nodes/drive/node_type_id"], file["nodes/drive/0/layer"] = [2, 2, 2], [4.0, 4.0, 5.0]
        file["spikes/gids"], file["spikes/timestamps"] = [0, 1, 2], [1.0, 2.2, 3.0]
    sets = {"first": {"node_id": [0], "model_type": "virtual"}, "deep": {"layer": 5}, "both": ["first", "deep"]}
    (circuit / "sets.json").write_text(json.dumps(sets | {"loop": ["both", "loop"]}))
    config = json.loads((circuit / "config.json").read_text()) | {"node_sets_file": "sets.json"} | sections
    kick = {"input_type": "spikes", "input_file": "$NET"}
    config["inputs"] = {str(number): kick | each for number, each in enumerate(inputs or [{}])}
    (circuit / "config.json").write_text(json.dumps(config))
    return load(circuit)


def played(network):
    return list(zip(*(column.tolist() for column in network.stimulus.events()[1:3]), strict=True))


@pytest.mark.parametrize(
    ("node_sets", "spikes"),
    [
        (["drive"], [(2, 0), (5, 1), (6, 2)]),
        (["deep"], [(6, 2)]),
        (["both"], [(2, 0), (6, 2)]),
        (["first", "deep"], [(2, 0), (6, 2)]),
        ([{"population": ["drive", "cells"], "layer": [4, 6]}], [(2, 0), (5, 1)]),
    ],
)
def test_node_sets_choose_who_plays(circuit, node_sets, spikes):
    assert played(edited(circuit, [{"node_set": each} for each in node_sets])) == spikes


def test_a_run_begins_at_tstart_and_v_init(circuit):
    network = edited(circuit, run={"dt": 0.5, "tstart": 2.0, "tstop": 20}, conditions={"v_init": -80})
    assert (played(network), network.stimulus.steps) == ([(1, 1), (2, 2)], 36)
    assert network["cells"].model.membrane.initial == -10


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"inputs": [{"node_set": "drvie"}]}, "'drvie' is no node set or population; did you mean drive"),
        ({"inputs": [{"node_set": {"population": "drvie"}}]}, "did you mean drive"),
        ({"inputs": [{"node_set": {"layr": 4}}]}, "did you mean layer"),
        ({"inputs": [{"node_set": {"layer": 3}}]}, "no node has layer 3"),
        ({"inputs": [{"node_set": "cells"}]}, "no virtual nodes"),
        ({"inputs": [{"node_set": "loop"}]}, "contains itself"),
        ({"inputs": [{"nodeset": "deep"}]}, "did you mean node_set"),
        ({"run": {"dt": 0.5, "tstrat": 2.0, "tstop": 20}}, "did you mean tstart"),
        ({"conditions": {"vinit": -80}}, "did you mean v_init"),
    ],
)
def test_a_misspelt_name_is_refused(circuit, changes, cause):
    with pytest.raises(InputError, match=cause):
        edited(circuit, **changes)


def test_surplus_spike_ids_leave_a_circuit_that_can_be_mapped(circuit):
    with h5py.File(circuit / "net.h5", "a") as file:
        file["spikes/gids"][0] = 9
    network = load(circuit)
    assert network.stimulus is None
    assert any("1 ids that 'drive' lacks, such as 9" in note for note in network.notes)
    assert nmc.map(circuit).report.metrics["cores"] == 1


def test_a_parameter_that_nmc_does_not_simulate_stops_only_the_run(circuit):
    (circuit / "cell.json").write_text('{"delta": 1.0}')
    assert "sets delta" in load(circuit)["cells"].model.reason


EDGE_TYPES = "edge_type_id distance syn_weight delay dynamics_params\n{}\n2 NULL 10 2.0 inh.json\n"


@pytest.mark.parametrize("row", ["1  100 1.5 ", "1   NULL   100   1.5   NULL  ", '1 "30 um" 100 1.5 NULL'])
def test_cells_of_a_type_table_stay_under_their_names(circuit, row):
    """The first row is as pandas writes one with empty cells."""
    expected = load(circuit).projections
    (circuit / "edges.csv").write_text(EDGE_TYPES.format(row))
    for ours, theirs in zip(load(circuit).projections, expected, strict=True):
        np.testing.assert_array_equal(ours.weight, theirs.weight)
        np.testing.assert_array_equal(ours.delay, theirs.delay)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 100 1.5 NULL", "has 4 cells, and the header 5"),
        ("1 30 40 100 1.5 NULL", "has 6 cells"),
        ("1 NULL 100 1.5 NULL\n1 NULL 50 1.5 NULL", "edge type 1 has two rows"),
    ],
)
def test_a_type_table_that_would_be_misread_is_refused(circuit, row, cause):
    (circuit / "edges.csv").write_text(EDGE_TYPES.format(row))
    with pytest.raises(InputError, match=cause):
        load(circuit)


SANAFE = """
network:
  groups: [{name: cells, neurons: [0..10]}]
  edges:
  - cells.1 -> cells.10: [weight: 2.5]
  - cells.10->cells.2: {w: -1}
"""


@pytest.mark.parametrize("attributes", ["[weight: 2.5]", "{synapse: {weight: 2.5}}", "[synapse: [w: 2.5]]"])
def test_sanafe_edges_are_read_from_lists_and_maps(tmp_path, attributes):
    (tmp_path / "net.yaml").write_text(SANAFE.replace("[weight: 2.5]", attributes))
    (edges,) = load(tmp_path / "net.yaml").projections
    assert (edges.fan_out().nonzero()[0].tolist(), edges.post.tolist()) == ([1, 10], [10, 2])
    assert edges.weight.tolist() == [2.5, -1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: &a [1]\nnetwork: *a", "aliases"), ("[" * 999 + "]" * 999, "nested"), (f"{SANAFE}---{SANAFE}", "one YAML")],
)
def test_unusual_yaml_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "net.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "net.yaml")
