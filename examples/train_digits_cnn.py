"""Train the shipped convolutional example: three convolutions and a dense layer of integrate-and-fire neurons.

It needs PyTorch. The method is backpropagation through time with a surrogate gradient. The images are scikit-learn's
copy of the UCI Optical Recognition of Handwritten Digits data (Alpaydin and Kaynak, 1998, CC BY 4.0), enlarged from
8 × 8 to 16 × 16 pixels.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

import nmc

STEPS, HELD_OUT, SIDE, FULL_INK = 20, 100, 16, 16
BATCH, LEARNING_RATE, WEIGHT_DECAY = 32, 4e-3, 0.05
INITIAL_GAIN = 3.0  # PyTorch's initial weights are too small to make the deeper layers fire
PEAK_RATE, LOGITS_PER_SPIKE, SURROGATE_SLOPE = 0.6, 0.6, 3.0
RATE_PENALTY = 1.0  # spikes cost energy, so the loss counts them


def encode(images):
    """Each pixel fires regularly, at a rate that follows its ink, from a random phase: (steps, images, 1, y, x)."""
    elapsed = torch.arange(STEPS + 1).view(-1, 1, 1, 1, 1)
    charge = torch.rand(images.shape) + elapsed * images * PEAK_RATE
    return charge.floor().diff(dim=0)


class Fire(torch.autograd.Function):
    """Integrate-and-fire neurons over all steps, with a threshold of 1 and a reset to 0."""

    @staticmethod
    def forward(context, drive):
        voltage = drive.clone()
        for step in range(1, STEPS):
            voltage[step] += voltage[step - 1] * (voltage[step - 1] <= 1)
        context.save_for_backward(voltage)
        return (voltage > 1).float()

    @staticmethod
    def backward(context, by_spike):
        (voltage,) = context.saved_tensors
        gradient = by_spike / (1 + SURROGATE_SLOPE * (voltage - 1).abs()) ** 2
        for step in reversed(range(STEPS - 1)):
            gradient[step] += gradient[step + 1] * (voltage[step] <= 1)
        return gradient


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.ModuleDict(
            {
                "conv1": nn.Conv2d(1, 24, 3, stride=1, padding=1, bias=False),
                "conv2": nn.Conv2d(24, 24, 3, stride=2, padding=1, bias=False),
                "conv3": nn.Conv2d(24, 16, 3, stride=2, padding=1, bias=False),
            }
        )
        self.readout = nn.Linear(16 * 4 * 4, 10, bias=False)
        for weight in self.parameters():
            weight.data *= INITIAL_GAIN

    def forward(self, spikes):
        """The spikes of each layer, the output last."""
        layers = []
        for convolution in self.convolutions.values():
            drive = convolution(spikes.flatten(0, 1)).unflatten(0, spikes.shape[:2])
            spikes = Fire.apply(drive)
            layers.append(spikes)
        return [*layers, Fire.apply(self.readout(spikes.flatten(2)))]

    def as_network(self):
        builder = nmc.NetworkBuilder(dt=1e-3)
        source = builder.input("pixels", (1, SIDE, SIDE))
        for name, convolution in self.convolutions.items():
            side = source.shape[-1] // convolution.stride[0]
            layer = builder.add(name, (convolution.out_channels, side, side), nmc.IF())
            builder.conv(source, layer, convolution.weight.detach().numpy(), convolution.stride, convolution.padding)
            source = layer
        digits = builder.add("digits", 10, nmc.IF())
        builder.dense(source, digits, self.readout.weight.detach().numpy())
        return builder.build(digits)


def train(model, images, labels, epochs):
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(images)).split(BATCH)]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=len(batches), pct_start=0.1)
    for batch in batches:
        *hidden, digits = model(encode(images[batch]))
        error = functional.cross_entropy(LOGITS_PER_SPIKE * digits.sum(0), labels[batch])
        loss = error + RATE_PENALTY * sum(layer.mean() for layer in hidden)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    epochs = parser.parse_args().epochs

    torch.manual_seed(0)
    data = load_digits()
    small = torch.tensor(data.images / FULL_INK, dtype=torch.float32).unsqueeze(1)
    images, labels = functional.interpolate(small, SIDE, mode="bilinear"), torch.tensor(data.target)
    held_out, used = torch.randperm(len(images)).tensor_split([HELD_OUT])
    model = Classifier()
    train(model, images[used], labels[used], epochs)

    folder = Path("out/digits_cnn")
    folder.mkdir(parents=True, exist_ok=True)
    network, inputs = folder / "digits_cnn.nir", folder / "digits_cnn_inputs.npz"
    nmc.save_nir(model.as_network(), network)
    np.savez_compressed(inputs, inputs=encode(images[held_out]).transpose(0, 1).byte().contiguous().numpy())
    np.save(folder / "digits_cnn_labels.npy", labels[held_out].byte().numpy())
    right = nmc.run(network, inputs).output.sum(1).argmax(1) == labels[held_out].numpy()
    print(f"{right.sum()} of {HELD_OUT} held-out digits are right; files are in {folder}")


if __name__ == "__main__":
    main()
