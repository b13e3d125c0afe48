"""Four ordinary models, trained briefly on scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak).

Importing this needs PyTorch, SpikingJelly and Sinabs. Each model is trained once in a process.
Each fold starts from other weights and holds out other samples; those of folds 0 to 2 do not overlap.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import sinabs
import torch
from sklearn.datasets import load_digits
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

import nmc

TRAINING_SAMPLES, HELD_OUT_SAMPLES = 1297, 500
CALIBRATION_SAMPLES = 128
BATCH = 32


@dataclass(frozen=True)
class Trained:
    """Inputs are (samples, steps, ...) as nmc takes them, or (samples, ...) for a network without time."""

    module: nn.Module
    time_axis: int | None
    calibration: np.ndarray
    """Some of the training inputs."""
    held_out: np.ndarray
    labels: np.ndarray
    """The classes of `held_out`."""

    def example(self, inputs):
        return torch.from_numpy(inputs).transpose(0, 1) if self.time_axis == 0 else torch.from_numpy(inputs)

    def forward(self, inputs):
        """The module's output from a fresh state, as (samples, steps, classes)."""
        functional.reset_net(self.module)
        for each in self.module.modules():
            if isinstance(each, sinabs.layers.StatefulLayer):
                each.reset_states()
        output = self.module(self.example(inputs))
        return output[:, None] if self.time_axis is None else output.movedim(self.time_axis, 1)

    def output(self, inputs):
        with torch.no_grad():
            return self.forward(inputs).numpy()

    def accuracy(self):
        """PyTorch's, on the held-out samples."""
        return float(np.mean(self.output(self.held_out).sum(1).argmax(1) == self.labels))

    def network(self):
        return nmc.from_torch(self.module, self.example(self.calibration[:4]), time_axis=self.time_axis)


@cache
def digits(fold):
    """Images of (1, 8, 8) with values from 0 to 1, and their classes, shuffled."""
    data = load_digits()
    order = np.roll(np.random.default_rng(0).permutation(len(data.target)), fold * HELD_OUT_SAMPLES)
    return (data.images[order, None] / 16).astype(np.float32), data.target[order]


def rate_coded(fold, steps):
    images, _ = digits(fold)
    return (np.random.default_rng(1).random((len(images), steps, 1, 8, 8)) < images[:, None]).astype(np.float32)


def train(make, fold, inputs, time_axis, epochs, rate, sharpness=1.0):
    """`sharpness` turns mean outputs into logits."""
    torch.manual_seed(fold)
    module, labels, held_out = make(), digits(fold)[1], slice(TRAINING_SAMPLES, None)
    trained = Trained(module, time_axis, inputs[:CALIBRATION_SAMPLES], inputs[held_out], labels[held_out])
    batches = [
        batch for _ in range(epochs) for batch in torch.randperm(TRAINING_SAMPLES).numpy()[:1280].reshape(-1, BATCH)
    ]
    optimiser = torch.optim.Adam(module.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for batch in batches:
        logits = trained.forward(inputs[batch]).mean(1) * sharpness
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(labels[batch])).backward()
        optimiser.step()
        schedule.step()
    module.eval()
    return trained


def lif():
    return neuron.LIFNode(tau=2.0, decay_input=False, surrogate_function=surrogate.ATan(), detach_reset=True)


def conv_bn_lif(inputs, outputs, kernel=3, stride=1):
    conv = layer.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, layer.BatchNorm2d(outputs), lif())


def multi_step(*layers):
    module = nn.Sequential(*layers)
    functional.set_step_mode(module, "m")
    return module


class SewBlock(nn.Module):
    def __init__(self, inputs, outputs, stride=1):
        super().__init__()
        self.first = conv_bn_lif(inputs, outputs, stride=stride)
        self.second = conv_bn_lif(outputs, outputs)
        self.shortcut = conv_bn_lif(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.second(self.first(x)) + self.shortcut(x)


def sew_resnet(width=64, classes=1000):
    """By default the SEW-ResNet-18 of Fang and others (2021), untrained."""
    blocks = [conv_bn_lif(3, width, kernel=7, stride=2), layer.MaxPool2d(3, 2, 1)]
    blocks += [SewBlock(width, width), SewBlock(width, width)]
    for _ in range(3):
        blocks += [SewBlock(width, 2 * width, stride=2), SewBlock(2 * width, 2 * width)]
        width *= 2
    return multi_step(*blocks, layer.AdaptiveAvgPool2d(1), layer.Flatten(), layer.Linear(width, classes))


@cache
def conv_snn(fold):
    """SpikingJelly: BatchNorm and max pooling, on 16 steps of rate-coded spikes."""

    def make():
        features = conv_bn_lif(1, 8), layer.MaxPool2d(2), conv_bn_lif(8, 16), layer.MaxPool2d(2)
        return multi_step(*features, layer.Flatten(), layer.Dropout(0.1), layer.Linear(64, 10), lif())

    return train(make, fold, rate_coded(fold, 16), time_axis=0, epochs=4, rate=1e-2, sharpness=8)


@cache
def spiking_resnet(fold):
    """SpikingJelly: two SEW blocks and a linear readout, fed with the pixel values in each of 8 steps."""

    def make():
        blocks = conv_bn_lif(1, 8), SewBlock(8, 8), SewBlock(8, 16, stride=2)
        return multi_step(*blocks, layer.AdaptiveAvgPool2d(2), layer.Flatten(), layer.Linear(64, 10))

    return train(make, fold, np.repeat(digits(fold)[0][:, None], 8, axis=1), time_axis=0, epochs=3, rate=1e-2)


@cache
def recurrent_alif(fold):
    """Sinabs: a recurrent layer with adaptive thresholds and a membrane readout, on 24 steps of rate-coded spikes."""

    def make():
        recurrent = nn.Linear(64, 64, bias=False)
        cell = sinabs.layers.ALIFRecurrent(tau_mem=5.0, tau_adapt=20.0, rec_connect=recurrent, norm_input=False)
        return nn.Sequential(nn.Linear(64, 64), cell, nn.Linear(64, 10), sinabs.layers.ExpLeak(tau_mem=5.0))

    return train(make, fold, rate_coded(fold, 24).reshape(-1, 24, 64), time_axis=1, epochs=4, rate=1e-2)


@cache
def relu_cnn(fold):
    """Plain PyTorch, for `nmc.convert`: BatchNorm, max and average pooling, and a hidden dense layer."""

    def make():
        first = nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        second = nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.AvgPool2d(2)
        return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10))

    return train(make, fold, digits(fold)[0], time_axis=None, epochs=6, rate=5e-3)
