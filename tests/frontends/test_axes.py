import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nmc
from nmc.errors import InputError
from nmc.frontends.stimuli import load_inputs
from tests.frontends.test_recorded_spikes import network_with
from tests.public import nmnist

IMAGES = np.random.default_rng(0).random((5, 1, 8, 8))


@pytest.mark.parametrize(
    ("taken", "values", "options", "axes", "extent"),
    [
        (7, np.ones((20, 1, 7)), {}, "steps,samples", (1, 20)),
        (7, np.ones((20, 1, 7)), {}, "steps", (1, 20)),
        (7, np.ones((20, 1, 7)), {}, "samples,steps", (20, 1)),
        (7, np.ones((20, 4, 7)), {}, "steps,samples", (4, 20)),
        (7, np.ones((20, 30, 7)), {"steps": 20}, "time,batch", (30, 20)),
        (7, {"inputs": np.ones((20, 30, 7)), "labels": np.zeros(30)}, {}, "steps,samples", (30, 20)),
        (7, {"inputs": np.eye(7), "labels": np.zeros(7)}, {"steps": 3}, "samples", (7, 3)),
        ((1, 8, 8), IMAGES, {"steps": 9}, "samples", (5, 9)),
        (64, IMAGES, {}, "steps", (1, 5)),
        (64, IMAGES.reshape(5, 64), {"steps": 9}, "samples", (5, 9)),
    ],
)
def test_ambiguous_axes_must_be_named(taken, values, options, axes, extent):
    network = network_with(pixels=taken)
    with pytest.raises(InputError, match="--axes"):
        load_inputs(values, network, **options)
    raster = load_inputs(values, network, axes=axes, **options)
    assert (raster.samples, raster.steps) == extent


def pictures(count):
    """Black and white, 16 by 16, in patches of 4 by 4."""
    return np.kron(np.random.default_rng(1).random((count, 4, 4)) < 0.3, np.ones((4, 4))).reshape(count, 256)


def rate_coded(samples, steps):
    return np.random.default_rng(2).random((samples, steps, 256)) < 0.9 * pictures(samples)[:, None]


@pytest.mark.parametrize("brightness", [1, 16])
def test_a_batch_of_images_in_whole_numbers_does_not_run_as_steps(brightness):
    with pytest.raises(InputError, match="--axes samples --steps N"):
        load_inputs(pictures(20) * brightness, network_with(pixels=256))


@pytest.mark.parametrize(("samples", "steps"), [(128, 25), (32, 100)])
def test_a_large_batch_with_time_first_does_not_run_as_samples(samples, steps):
    with pytest.raises(InputError, match="--axes steps,samples"):
        load_inputs(rate_coded(samples, steps).swapaxes(0, 1), network_with(pixels=256))


def test_the_frames_of_an_event_camera_are_steps():
    frames = pictures(40).reshape(20, 2, 16, 16)
    assert load_inputs(frames, network_with(pixels=(2, 16, 16))).steps == 20


def test_the_example_with_time_first_is_noticed():
    inputs, network = np.load(nmc.example().inputs)[:100], network_with(pixels=64)
    assert load_inputs(inputs, network).samples == 100
    with pytest.raises(InputError, match="--axes steps,samples"):
        load_inputs(inputs.swapaxes(0, 1), network)


def test_spikes_in_the_usual_order_need_no_axes():
    noise = np.random.default_rng(3).random((20, 30, 256)) < 0.1
    volleys = np.broadcast_to(np.arange(30)[:, None] % 5 == 0, noise.shape)
    latencies = np.where(pictures(20)[:, None] * np.arange(256) > 128, 0, 29) == np.arange(30)[:, None]
    assert load_inputs(latencies, network_with(pixels=256)).samples == 20
    for batch in (rate_coded(20, 30), noise, volleys, noise | volleys, np.zeros_like(noise)):
        assert load_inputs(batch, network_with(pixels=256)).samples == 20
        assert load_inputs(batch[0], network_with(pixels=256)).steps == 30


@given(st.permutations(["samples", "steps", "neurons"]))
def test_axes_in_any_order(order):
    frames = np.arange(2 * 3 * 20).reshape(2, 3, 4, 5)
    axes = [axis for name in order for axis in {"samples": [0], "steps": [1], "neurons": [2, 3]}[name]]
    raster = load_inputs(frames.transpose(axes), network_with(pixels=(4, 5)), axes=",".join(order))
    assert (raster.to_dense() == frames.reshape(2, 3, 20)).all()


def test_a_static_image_is_held_for_every_step():
    dense = load_inputs(IMAGES, network_with(pixels=64), axes="samples", steps=3).to_dense()
    np.testing.assert_allclose(dense, np.repeat(IMAGES.reshape(5, 1, 64), 3, axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("axes", "cause"),
    [("steps,steps", "list samples"), ("x", "list samples"), ("samples", "--steps N"), ("steps,samples", "each step")],
)
def test_faulty_axes(axes, cause):
    with pytest.raises(InputError, match=cause):
        load_inputs(np.ones((2, 3)), network_with(pixels=3), axes=axes)


def test_the_layout_of_the_heidelberg_digits(tmp_path):
    samples = {"times": ([0.0005, 0.0025], [], [0.0015], []), "units": ([2, 0], [], [1], [])}
    with h5py.File(tmp_path / "shd.h5", "w") as file:
        for (name, rows), kind in zip(samples.items(), (np.float16, np.uint16), strict=True):
            dataset = file.create_dataset(f"spikes/{name}", (len(rows),), h5py.vlen_dtype(kind))
            for index, row in enumerate(rows):
                dataset[index] = np.array(row, kind)
        file["labels"], file["extra/keys"] = [0, 1, 1, 0], [b"zero", b"one"]
    dense = load_inputs(tmp_path / "shd.h5", network_with(pixels=3), frame=1e-3).to_dense()
    assert (dense.shape, np.argwhere(dense).tolist()) == ((4, 3, 3), [[0, 0, 2], [0, 2, 0], [2, 1, 1]])


def sparse_events(samples, steps):
    """As from a cochlea: a band of 700 channels that wanders in its own way in each sample."""
    random, time = np.random.default_rng(4), np.linspace(0, 1, steps)[:, None]
    band = 350 + 200 * np.sin(6 * time + random.uniform(0, 6, (samples, 1, 1)))
    return random.random((samples, steps, 700)) < 0.05 * np.exp(-(((np.arange(700) - band) / 80) ** 2))


def test_sparse_events_with_time_first_are_noticed():
    events, network = sparse_events(32, 100), network_with(channels=700)
    assert load_inputs(events, network).samples == 32
    with pytest.raises(InputError, match="--axes steps,samples"):
        load_inputs(events.swapaxes(0, 1), network)


@pytest.mark.parametrize("frame_ms", [1, 3, 10, 30])
def test_real_events_need_axes_only_with_time_first(data, frame_ms):
    frames = nmnist(data, range(16))[0].reshape(16, -1, frame_ms, 2312).sum(axis=2)
    network = network_with(pixels=2312)
    assert load_inputs(frames, network).samples == 16
    if frame_ms < 30:  # ten such frames have too little to do with the next
        with pytest.raises(InputError, match="--axes steps,samples"):
            load_inputs(frames.swapaxes(0, 1), network)


@pytest.mark.parametrize("count", [2, 4, 7])
def test_a_few_black_and_white_images_do_not_run_as_steps(count):
    network = network_with(pixels=256)
    with pytest.raises(InputError, match="--axes samples --steps N"):
        load_inputs(pictures(count), network)
    assert load_inputs(pictures(1).repeat(count, axis=0), network).steps == count
    assert load_inputs(np.random.default_rng(5).random((count, 256)) < 0.3, network).steps == count


def test_values_to_encode_are_asked_about_as_spikes_are():
    network, notes = network_with(channels=3), []
    series = np.linspace(0, 1, 20)[:, None].repeat(3, axis=1)
    with pytest.raises(InputError, match=r"20 steps of one series \(--axes steps\)"):
        load_inputs(series, network, encode="delta")
    assert load_inputs(series, network, notes, encode="delta", axes="steps").totals().tolist() == [[10, 10, 10]]
    assert not notes
    time_first = {"inputs": np.stack([series] * 4, axis=1), "labels": np.zeros(4)}
    with pytest.raises(InputError, match="--axes steps,samples"):
        load_inputs(time_first, network, encode="direct")
