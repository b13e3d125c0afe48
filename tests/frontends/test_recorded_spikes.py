import h5py
import nir
import numpy as np
import pandas as pd
import pytest

from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.frontends.stimuli import load_activity, load_inputs
from nmc.ir.builder import NetworkBuilder
from nmc.ir.neurons import IF
from tests.public import nmc_cnn, nmnist

EXPECTED = [[0, 0, 2], [0, 3, 0], [0, 7, 1]]
"""sample, step, neuron"""


def network_with(dt=1e-3, **inputs):
    builder = NetworkBuilder(dt)
    for name, shape in (inputs or {"in": 3}).items():
        builder.input(name, shape)
    return builder.build(builder.add("cells", 2, IF()))


def events(raster):
    return np.column_stack(raster.events()[:3]).tolist()


@pytest.mark.parametrize(
    ("taken", "given", "extent"),
    [
        ((2, 3, 4), (5, 2, 3, 4), (1, 5)),
        ((2, 3, 4), (6, 5, 24), (6, 5)),
        (24, (6, 5, 2, 3, 4), (6, 5)),
        ((1, 3, 4), (5, 1, 3, 4), (1, 5)),
        (1, (5,), (1, 5)),
        (1, (5, 1), (1, 5)),
        (3, (1, 1, 3), (1, 1)),
    ],
)
def test_arrays(taken, given, extent):
    raster = load_inputs(np.ones(given, bool), network_with(pixels=taken))
    assert (raster.samples, raster.steps) == extent


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones((5, 7)), r"shape \(5, 7\)"),
        (np.ones((5, 3, 4, 2)), r"shape \(3, 4, 2\), but the network takes \(2, 3, 4\)"),
        (np.ones((0, 24)), "empty"),
        (np.full((5, 24), np.nan), "NaN"),
        ([["a"] * 24], "real numbers"),
        ({"other": np.ones((5, 24)), "more": np.ones((5, 24))}, "inputs are 'pixels'"),
    ],
)
def test_faulty_arrays(values, cause):
    with pytest.raises(InputError, match=cause):
        load_inputs(values, network_with(pixels=(2, 3, 4)))


def test_each_input_takes_the_array_under_its_name(tmp_path):
    np.savez(tmp_path / "in.npz", b=np.eye(2, 1), a=[[0, 0], [0, 3]])
    network = network_with(a=2, b=1)
    assert load_inputs(tmp_path / "in.npz", network).to_dense().tolist() == [[[0, 0, 1], [0, 3, 0]]]
    assert load_inputs(tmp_path / "in.npz", network, steps=3, binary=True).to_dense()[0, 1:].tolist() == [
        [0, 1, 0],
        [0] * 3,
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time_ms,neuron\n0.5,2\n3,0\n7.9,1\n", {}),
        ("t,i\n0.0005,2\n0.003,0\n0.0079,1\n", {"time_unit": "s"}),
        ("2.000000e+00 5.0e-04\n0.000000e+00 3.0e-03\n1.000000e+00 7.9e-03\n", {"time_unit": "s"}),
        (
            "# NEST version: 3.8\n# RecordingBackendASCII version: 2\nsender\ttime_ms\n3\t0.500\n1\t3.000\n2\t7.900\n",
            {},
        ),
        ("13\t0.5\t\n11\t3.0\t\n12\t7.9\t\n", {"time_unit": "ms", "first_id": 11}),
        ("timestamps population node_ids\n0.5 in 2\n3.0 in 0\n7.9 in 1\n", {}),
        ("Neuron ID;Time (ms)\n1;7,9\n2;0,5\n0;3\n", {}),
        ("step,neuron\n0,2\n3,0\n7,1\n", {}),
        ("0,2\n6,0\n15,1\n", {"spike_columns": "time,neuron", "time_unit": "ms", "frame": 2e-3}),
    ],
)
def test_tables_of_spikes(tmp_path, text, options):
    (tmp_path / "spikes.dat").write_text(text)
    assert events(load_inputs(tmp_path / "spikes.dat", network_with(), **options)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "dt", "cause"),
    [
        ("t,i\n0.5,2\n", 1e-3, "--time-unit"),
        ("0,2\n3,0\n", 1e-3, "--spike-columns"),
        ("time_ms,neuron\n0.5,2\n", None, "--frame"),
        ("time_ms,neuron\n0.5,3\n", 1e-3, "--first-id"),
        ("time_ms,neuron\n-1,0\n", 1e-3, "must lie in 0"),
        ("time_s,neuron\n1e12,0\n", 1e-3, "must lie in 0"),
    ],
)
def test_what_a_table_leaves_open_is_asked_for(tmp_path, text, dt, cause):
    (tmp_path / "spikes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_inputs(tmp_path / "spikes.csv", network_with(dt))


def test_columns_in_memory():
    brian = {"i": [2, 0, 1], "t": [0.0005, 0.003, 0.0079], "count": [1, 1, 1], "N": 3}
    nest = {"senders": np.array([3, 1, 2]), "times": np.array([0.5, 3, 7.9])}
    assert events(load_inputs(brian, network_with(), time_unit="s")) == EXPECTED
    assert (
        events(load_inputs(nest, network_with())) == events(load_inputs(pd.DataFrame(nest), network_with())) == EXPECTED
    )


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_times_on_the_grid_stay_in_their_steps(kind):
    step = np.arange(0, 300_000, 7)
    raster = load_inputs({"t": (step * 1e-4).astype(kind), "i": step * 0}, network_with(1e-4), time_unit="s")
    assert (raster.events()[1] == step).all()


def test_nir_data_as_grids_and_events(tmp_path):
    grid = np.zeros((2, 10, 3), bool)
    grid[tuple(np.transpose(EXPECTED))] = True
    gridded = nir.TimeGriddedData(grid, 1e-3)
    for observable in (gridded, gridded.to_event(n_events=5)):
        data = nir.NIRGraphData({name: nir.NIRNodeData({"spikes": observable}) for name in ("in", "other")})
        nir.write_data(tmp_path / "data.h5", data)
        for source in (tmp_path / "data.h5", data, observable):
            assert (load_inputs(source, network_with()).to_dense() == grid).all()


@pytest.mark.parametrize(("group", "ids"), [("spikes", "gids"), ("spikes/in", "node_ids")])
def test_both_layouts_of_sonata_spikes(tmp_path, group, ids):
    with h5py.File(tmp_path / "spikes.h5", "w") as file:
        file[f"{group}/{ids}"], file[f"{group}/timestamps"] = np.uint64([0, 1, 2]), [3.0, 7.9, 0.5]
    assert events(load_inputs(tmp_path / "spikes.h5", network_with())) == EXPECTED


def test_tonic_events_make_the_frames_of_nmnist(data, tmp_path):
    recordings = []
    for number in (60001, 60002):
        x, y, high, middle, low = np.fromfile(data / f"nmnist/{number}.bs2", np.uint8).reshape(-1, 5).astype(int).T
        recordings.append(np.rec.fromarrays([x, y, (high & 127) << 16 | middle << 8 | low, high >> 7], names="x,y,t,p"))
    frames = nmnist(data, range(2), binary=False)[0].reshape(2, 300, -1)
    assert (load_inputs(recordings, nmc_cnn(data), frame=1e-3, steps=300).to_dense() == frames).all()
    np.save(tmp_path / "events.npy", recordings[0])
    assert (load_inputs(tmp_path / "events.npy", network_with(flat=2312), steps=300).to_dense() == frames[:1]).all()
    with pytest.raises(InputError, match="crop"):
        load_inputs(recordings, network_with(small=(2, 16, 16)))


def test_activity_from_counts_rasters_and_events():
    network = network_with()
    named = load_activity({"in": [1, 2, 3], "cells": [4, 5], "steps": 50}, network)
    assert (named.counts.tolist(), named.steps) == ([1, 2, 3, 4, 5], 50)
    assert load_activity(np.arange(5), network).counts.tolist() == [0, 1, 2, 3, 4]
    rasters = load_activity({"in": np.ones((2, 4, 3)), "cells": np.ones((8, 2))}, network)
    assert (rasters.counts.tolist(), rasters.steps) == ([8] * 5, 8)
    own = load_activity({"time_ms": [1, 2, 9.5], "neuron": [1, 1, 0]}, network)
    assert (own.counts.tolist(), own.steps) == ([1.5, 1.5, 1.5, 1, 2], 10)
    assert "for in estimated" in own.source


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"in": [1, 2, 3], "cels": [4, 5]}, "no spikes for population 'cells'"),
        ({"in": [1, 2, 3], "cells": [4]}, "population 'cells': there are 1 spike counts for 2"),
        ({"in": [1, 2, 3], "cells": [4, -5]}, "at least 0"),
        ({"in": [1, 2, 3], "cells": [4, np.nan]}, "NaN"),
    ],
)
def test_faulty_activity(counts, cause):
    with pytest.raises(InputError, match=cause):
        load_activity(counts, network_with())


@pytest.mark.parametrize(("first", "second"), [("AVA", "RIM"), (29, 8419602)])
def test_spikes_name_neurons_as_the_edge_list_does(tmp_path, first, second):
    (tmp_path / "edges.csv").write_text(f"pre,post\n{second},{first}\n")
    (tmp_path / "spikes.csv").write_text(f"time,neuron\n1.5,{second}\n2.5,{second}\n3,{first}\n")
    assert load_activity(tmp_path / "spikes.csv", load(tmp_path / "edges.csv")).counts.tolist() == [1, 2]


def test_nest_2_counts_from_one_in_milliseconds(tmp_path):
    (tmp_path / "spikes-4-0.gdf").write_text("1\t3.000\t\n2\t7.000\t\n")
    assert events(load_inputs(tmp_path / "spikes-4-0.gdf", network_with())) == EXPECTED[1:]


TIMES, IDS = np.array([0.0005, 0.003, 0.0079]), np.array([2, 0, 1])


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        (np.c_[TIMES, IDS], "time,neuron"),
        ((IDS, TIMES), "neuron,time"),
        (pd.DataFrame(np.c_[IDS, TIMES]), "neuron,time"),
        ({"who": IDS, "when": TIMES}, "time=when,neuron=who"),
    ],
)
def test_the_columns_of_arrays_can_be_named(source, columns):
    assert events(load_inputs(source, network_with(), spike_columns=columns, time_unit="s")) == EXPECTED


def test_labels_beside_the_inputs_are_left_out(tmp_path):
    sample = np.array([(2, 500, 1), (0, 3000, 1), (1, 7900, 1)], [("x", int), ("t", int), ("p", int)])
    np.savez(tmp_path / "sample.npz", events=sample, label=4)
    for source in ((sample, 4), [(sample, 4)], tmp_path / "sample.npz"):
        assert events(load_inputs(source, network_with())) == EXPECTED
    assert load_inputs([(sample, 4), (sample, 5)], network_with()).samples == 2


@pytest.mark.parametrize("header", ["step,neuron,spike", "time_msec,gid,spike_count", "time (milliseconds),cell,fired"])
def test_a_column_of_counts_says_which_rows_are_spikes(tmp_path, header):
    (tmp_path / "spikes.csv").write_text(header + "\n0,0,0\n0,1,1\n1,2,3\n")
    assert load_inputs(tmp_path / "spikes.csv", network_with()).to_dense().tolist() == [[[0, 1, 0], [0, 0, 3]]]


def test_the_states_of_a_brian2_monitor():
    states = {"t": TIMES, "i": IDS, "count": np.array([0, 1, 2]), "N": np.array(3)}
    assert events(load_inputs(states, network_with(), time_unit="s")) == EXPECTED


def test_steps_leave_the_rates_of_an_activity_right():
    """One spike a step, in each of two samples of 100 steps."""
    events = {"time_ms": np.tile(np.arange(100), 2), "neuron": np.zeros(200), "sample": np.arange(200) // 100}
    for recorded in ({"cells": np.ones((2, 100, 2))}, events):
        activity = load_activity(recorded, network_with(), steps=20)
        assert activity.counts[3] == activity.steps
    padded = load_activity(events, network_with(), steps=400)
    assert (padded.counts[3], padded.steps) == (200, 800)
    assert load_activity({"cells": [4, 5]}, network_with(), steps=20).steps == 20


def test_an_activity_may_have_time_last():
    spikes = np.zeros((4, 2, 10))
    spikes[:, 1] = 1
    for recorded in (spikes, spikes.swapaxes(1, 2)):
        activity = load_activity({"cells": recorded}, network_with(), axes="samples,neurons,steps")
        assert (activity.counts[3:].tolist(), activity.steps) == ([0, 40], 40)


def test_an_array_that_is_cut_short_says_so():
    notes = []
    assert load_inputs(np.ones((50, 3)), network_with(), notes, steps=20).steps == 20
    assert notes == ["the inputs have 50 steps, and --steps keeps the first 20"]


@pytest.mark.parametrize(
    "recorded",
    [nir.TimeGriddedData(np.ones((1, 5, 2), bool), 1e-3), nir.EventData(np.array([[1]]), np.array([[0.0]]), 2, 0.01)],
)
def test_nir_data_of_another_layer_is_refused(recorded):
    with pytest.raises(InputError, match="the data is of 2 neurons, but those of 'in' number 3"):
        load_inputs(recorded, network_with())


def test_a_fraction_names_no_neuron():
    network = load(pd.DataFrame({"pre": [7], "post": [9]}))
    with pytest.raises(InputError, match=r"7\.5, which is not a whole number"):
        load_activity({"time_ms": [1], "neuron": [7.5]}, network)


@pytest.mark.parametrize("name", ["p", "polarity", "on"])
def test_a_cameras_polarity_is_kept_under_its_usual_names(name):
    recorded = {"t": [0, 1000], "x": [0, 1], "y": [0, 1], name: [False, True]}
    assert events(load_inputs(recorded, network_with(pixels=(2, 2, 2)))) == [[0, 0, 0], [0, 1, 7]]


def test_a_cameras_times_in_seconds_do_not_fall_into_one_step():
    recorded, network = {"t": [0.001, 0.05], "x": [0, 1], "y": [0, 0], "p": [0, 0]}, network_with(pixels=(2, 2, 2))
    with pytest.raises(InputError, match="--time-unit"):
        load_inputs(recorded, network)
    assert events(load_inputs(recorded, network, time_unit="s")) == [[0, 1, 0], [0, 50, 1]]


def test_a_column_of_batch_numbers_keeps_samples_apart():
    recorded = {"batch": [0, 1], "step": [1, 1], "neuron": [2, 2]}
    assert events(load_inputs(recorded, network_with())) == [[0, 1, 2], [1, 1, 2]]


@pytest.mark.parametrize(
    ("read", "recorded", "unused"),
    [
        (load_inputs, {"step": [1], "neuron": [0], "amplitude": [5]}, ["amplitude"]),
        (load_inputs, {"step": [1, 2], "neuron": [0, 1], "population": ["in", "inn"]}, ["inn"]),
        (load_inputs, {"X": np.ones((2, 9, 3)), "Y": [0, 1]}, []),
        (load_activity, {"cells": [1, 2], "inn": [5, 5, 5], "steps": 10}, ["inn"]),
    ],
)
def test_what_is_left_out_is_named(read, recorded, unused):
    notes = []
    read(recorded, network_with(), notes)
    assert [note.split("'")[1] for note in notes if "not used" in note] == unused
