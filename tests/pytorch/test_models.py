"""Every output of an imported model against its framework's, on inputs that the import did not see."""

import numpy as np
import pytest
import torch

import nmc
from nmc.ir.projections import Conv
from tests.pytorch import trained
from tests.pytorch.zoo import SAMPLES, STEPS, ZOO, built

pytestmark = pytest.mark.outside
READINGS = {
    "steps": lambda output: output,
    "mean": lambda output: output.mean(1),
    "sum": lambda output: output.sum(1),
    "max": lambda output: output.max(1),
    "last": lambda output: output[:, -1],
}


def inputs_for(entry, seed):
    """(samples, steps, ...)"""
    random = torch.Generator().manual_seed(seed)
    if entry.time == "static":
        return torch.rand(SAMPLES, 1, *entry.shape, generator=random).expand(-1, STEPS, *entry.shape)
    return (torch.rand(SAMPLES, STEPS, *entry.shape, generator=random) < 0.4).float()


def example_of(entry, inputs):
    return inputs[:, 0] if isinstance(entry.time, str) else inputs.movedim(1, entry.time).contiguous()


def imported(entry, module):
    time_axis = None if isinstance(entry.time, str) else entry.time
    return nmc.from_torch(module, example_of(entry, inputs_for(entry, 0)), time_axis=time_axis, output=entry.output)


@torch.no_grad()
def framework_output(entry, module, inputs):
    def picked(result):
        return result[entry.output] if isinstance(result, tuple) else result

    if entry.time == "step":
        return torch.stack([picked(module(frame)) for frame in inputs.unbind(1)], 1)
    if entry.time == "state":
        outputs, state = [], None
        for frame in inputs.unbind(1):
            output, state = module(frame, state)
            outputs.append(output)
        return torch.stack(outputs, 1)
    output = picked(module(example_of(entry, inputs)))
    return output.movedim(entry.time, 1) if entry.reading == "steps" else output


def assert_equal(found, expected):
    """Spikes exactly, and values to the rounding of float32."""
    expected = np.asarray(expected).reshape(found.shape)
    assert np.ptp(expected) > 0
    is_count = (expected == expected.round()).all()
    np.testing.assert_allclose(found, expected, rtol=0, atol=0 if is_count else 1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", ZOO)
def test_every_output_equals_the_frameworks(name, tmp_path):
    entry = ZOO[name]
    module, inputs = built(entry), inputs_for(entry, 1)
    nmc.save(imported(entry, module), tmp_path / "network.npz")
    run = nmc.run(tmp_path / "network.npz", inputs.numpy())
    assert all(len(raster.neuron) for raster in run.rasters.values())
    expected = framework_output(entry, module, inputs)
    assert_equal(READINGS[entry.reading](run.output), expected)
    if entry.reading != "steps":
        assert run.network.decode == entry.reading
        assert_equal(run.scores, expected)


@pytest.mark.parametrize("name", ["snn_sequential", "JellyDense", "JellyMembraneShortcuts", "sinabs_adaptive"])
def test_a_build_for_the_mesh_gives_the_same(name, tmp_path):
    entry = ZOO[name]
    module, inputs = built(entry), inputs_for(entry, 1)
    build = nmc.compile(imported(entry, module), "mesh", inputs=inputs.numpy(), out=tmp_path / "build", effort="fast")
    assert_equal(
        READINGS[entry.reading](nmc.run(build, inputs.numpy()).output), framework_output(entry, module, inputs)
    )


@pytest.mark.parametrize("name", ["jelly_sew_resnet", "JellyMembraneShortcuts", "JellyDense"])
def test_convolutions_stay_compressed(name):
    network = imported(ZOO[name], built(ZOO[name]))
    into_neurons = [p for p in network.projections if network[p.target].model.spiking]
    assert all(isinstance(projection, Conv) for projection in into_neurons)


@pytest.mark.parametrize("model", [trained.conv_snn, trained.spiking_resnet, trained.recurrent_alif, trained.relu_cnn])
def test_trained_models(model):
    model = model(0)
    inputs = model.held_out[:24]
    assert model.accuracy() > 0.9
    steps = inputs[:, None] if model.time_axis is None else inputs
    assert_equal(nmc.run(model.network(), steps, axes="samples,steps").output, model.output(inputs))
