import numpy as np
import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from torch import nn

import nmc
from benchmarks.conversion import SETTINGS, STEPS, own_score, spikingjelly_scores
from nmc.cli.main import cli
from nmc.frontends.onnx import read_onnx
from tests.pytorch.trained import relu_cnn

pytestmark = pytest.mark.outside


class Mixed(nn.Module):
    """A ReLU after its pool, a shortcut, a concatenation and uneven windows."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)
        self.second, self.side = nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.Conv2d(4, 2, 2, padding="same")
        self.fc = nn.Linear(54, 5)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.first((x - 0.4) / 0.5), 3, 2, 1, ceil_mode=True))
        x = torch.cat([F.relu(self.norm(self.second(x)) + x), self.side(x).relu_()], 1)
        return F.log_softmax(self.fc(F.avg_pool2d(F.max_pool2d(x, 2, 1), 3, 2, 1).view(x.size(0), -1)), 1)


def mixed():
    torch.manual_seed(0)
    return Mixed().eval(), torch.rand(64, 2, 12, 12)


def exported(module, example, path):
    torch.onnx.export(module, example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "batch"}})
    return path


def log_softmax(output):
    return torch.from_numpy(output).log_softmax(1).numpy()


def test_within_a_point_of_the_original_at_32_steps():
    assert own_score(relu_cnn(0), 32).accuracy >= relu_cnn(0).accuracy() - 0.01


def test_keeps_up_with_the_best_setting_of_spikingjellys_converter():
    """The margins are for training, which differs between processors. Either side may pass the original by luck."""
    model = relu_cnn(0)
    by_setting = [spikingjelly_scores(model, *setting) for setting in SETTINGS]
    for steps in STEPS:
        mine, theirs = own_score(model, steps), [scores[steps] for scores in by_setting]
        assert mine.error <= 1.1 * min(score.error for score in theirs)
        assert mine.accuracy >= min(max(score.accuracy for score in theirs), model.accuracy()) - 0.01


def test_the_error_falls_with_the_steps():
    module, inputs = mixed()
    expected, errors = module(inputs).detach().numpy(), []
    for steps in (8, 128):
        network = nmc.convert(module, inputs, steps=steps)
        assert all(p.model.spiking for p in network.populations[3:-1])
        output = nmc.run(network, inputs.numpy(), encode="direct", steps=steps).output.mean(1)
        errors.append(np.std(log_softmax(output) - expected) / np.std(expected - expected.mean(0)))
    assert errors[1] < min(0.1, errors[0] / 4)


def test_onnx_gives_what_pytorch_does(tmp_path):
    module, inputs = mixed()
    network = read_onnx(exported(module, inputs, tmp_path / "model.onnx"), (2, 12, 12))
    output = nmc.run(network, inputs[:, None].numpy(), axes="samples,steps").output[:, 0]
    np.testing.assert_allclose(log_softmax(output), module(inputs).detach().numpy(), atol=1e-5)


def test_the_command_converts_onnx_and_prints_the_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = relu_cnn(0)
    exported(model.module, torch.from_numpy(model.calibration), "cnn.onnx")
    for name, values in (("train", model.calibration), ("test", model.held_out), ("labels", model.labels)):
        np.save(name, values)
    result = CliRunner().invoke(cli, "convert cnn.onnx --inputs train.npy --test-inputs test.npy --labels labels.npy")
    assert result.exit_code == 0, result.output
    curve = nmc.accuracy_curve("cnn.npz", "test.npy", "labels.npy")
    assert f"    8  {curve[7]:.1%}\n" in result.output
    assert f" ReLU  {model.accuracy():.1%}\n" in result.output
    assert curve[-1] >= model.accuracy() - 0.01


def test_every_unsupported_node_is_named(tmp_path):
    module = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
    path = exported(module, torch.rand(2, 4), tmp_path / "model.onnx")
    with pytest.raises(nmc.InputError, match=r"(?s)model\.onnx.*'1\.Sigmoid' is a Sigmoid.*'3\.Tanh' is a Tanh"):
        nmc.convert(path, np.ones((3, 4)))


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x80\x04\x95cos\nsystem\n"])
def test_a_damaged_file_is_one_line(content, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(nmc.InputError, match=r"model\.onnx"):
        nmc.convert(tmp_path / "model.onnx", np.ones((3, 4)))


def test_a_spiking_network_is_refused():
    with pytest.raises(nmc.InputError, match="has a state"):
        nmc.convert(nmc.convert(*mixed(), steps=4), np.ones((3, 2, 12, 12)))
