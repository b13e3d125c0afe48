"""`nmc.convert`, and the accuracy of its result against the number of steps."""

from __future__ import annotations

import os
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from nmc.conversion.rates import held, spiking
from nmc.errors import InputError
from nmc.frontends import files
from nmc.frontends.labels import load_labels
from nmc.frontends.load import is_module, load
from nmc.ir.arrays import Array, scattered
from nmc.ir.decoding import DECODERS
from nmc.ir.network import Network
from nmc.sim.network import simulate

MOST_STEPS = 4096
_CELLS = 1 << 28
"""Neuron updates whose spikes are held at one time."""
_CALIBRATION_SAMPLES = 16, 512
"""The least and the most, where there are as many."""


def convert(model: Any, inputs: Any, *, steps: int = 32) -> Network:
    """Make a spiking network of a ReLU network: a PyTorch module, an ONNX file, or what `nmc.save` kept of one.

    `inputs` are (samples, ...), and calibrate it. It takes each sample's values in every one of `steps` steps, and the
    mean of its output over those approaches the original's.
    """
    _check_steps(steps)
    values = read_values(inputs)
    original = relu_network(model, values)
    samples = int(np.clip(_CELLS // (original.neurons * steps), *_CALIBRATION_SAMPLES))
    values = _fitted(values, original)
    values = values if len(values) <= samples else values[scattered(len(values), samples)]
    note = (
        f"converted from a ReLU network on {len(values):,} samples, for {steps} steps that each hold the input values"
    )
    return replace(spiking(original, values, int(steps)), notes=(*original.notes, note))


def accuracy_curve(network: Any, inputs: Any, labels: Any, *, steps: int = 32) -> Array:
    """The share of the samples that are classed rightly after 1, 2, ... `steps` steps of their values."""
    _check_steps(steps)
    network = load(network)
    values = _fitted(read_values(inputs), network)
    return np.asarray(np.mean(classes(network, values, steps) == load_labels(labels, len(values))[:, None], axis=0))


def classes(network: Network, values: Array, steps: int) -> Array:
    """(samples, steps): the class of a run that ends after each step."""
    batch = max(_CELLS // (network.neurons * steps), 1)
    runs = (simulate(network, held(values[first : first + batch], steps)) for first in range(0, len(values), batch))
    return np.concatenate([DECODERS[network.decode](run.output).argmax(axis=2) for run in runs])


def relu_network(model: Any, values: Array) -> Network:
    if is_module(model):
        from nmc.frontends.torch.importer import from_torch

        return from_torch(model, values[:2])
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx":
        from nmc.frontends.onnx import read_onnx

        with files.about(model):
            return read_onnx(Path(model), values.shape[1:])
    return load(model)


def read_values(inputs: Any) -> Array:
    if isinstance(inputs, str | os.PathLike):
        with files.about(inputs):
            if files.magic(Path(inputs)) != files.NPY_MAGIC:
                raise InputError("the inputs of a ReLU network must be a .npy file of (samples, ...)")
            inputs = files.read_npy(Path(inputs))
    values = files.numbers(inputs.detach().cpu() if hasattr(inputs, "detach") else inputs, "the inputs")
    if values.ndim < 2 or not values.size:
        raise InputError(f"the inputs have shape {values.shape}; they need to be (samples, ...)")
    return values


def _fitted(values: Array, network: Network) -> Array:
    wanted = [extent for population in network.inputs for extent in population.shape]
    is_flat = values.shape[1:] == (np.prod(wanted),)
    if not is_flat and [n for n in values.shape[1:] if n > 1] != [n for n in wanted if n > 1]:
        raise InputError(f"the inputs have shape {values.shape}, but the network takes samples of {tuple(wanted)}")
    return values


def _check_steps(steps: int) -> None:
    if not isinstance(steps, Integral) or not 1 <= steps <= MOST_STEPS:
        raise InputError(f"--steps is {steps!r}; it must be a whole number from 1 to {MOST_STEPS:,}")
