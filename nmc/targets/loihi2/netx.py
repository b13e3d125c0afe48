"""A build as the HDF5 file that lava-dl's `netx.hdf5.Network` reads: one chain of dense and convolutional layers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input
from nmc.ir.projections import Conv, Dense, Projection
from nmc.sim.network import observed
from nmc.targets.loihi.neuron import UNIT, neuron_of
from nmc.targets.loihi2 import stock

MARK, VERSION = "nmc", 1
"""A dataset beside the layers, which netx does not read."""
MOST_CELLS = 1 << 27
"""Of one matrix: netx stores sparse synapses densely too."""
MOST_BIAS = 4095
Layer = dict[str, Any]


def layers(network: Network) -> list[Layer]:
    """The datasets of each layer, by their paths in its group."""
    stock.refuse("netx", refusals(network))
    return list(_layers(network))


def write(layers: list[Layer], out: IO[bytes]) -> None:
    import h5py

    with h5py.File(out, "w") as file:
        file[MARK] = VERSION
        for number, layer in enumerate(layers):
            for name, value in layer.items():
                file[f"layer/{number}/{name}"] = np.bytes_(value) if isinstance(value, str) else value


def notes(network: Network, layers: list[Layer]) -> tuple[str, ...]:
    """What the user must know to run the file."""
    last = _chain(network)[-1]
    notes = [
        stock.PLACEMENT_NOTE,
        f"the output comes {last.lag} step{'s' * (last.lag != 1)} late, so run that many more",
        "netx takes any count of input spikes for one, unless you load the file with input_message_bits=16",
    ]
    if "conv" in (layers[1]["type"], layers[-1]["type"]):
        notes.append("Lava orders the input and the output of a convolution as (x, y, channel)")
    if not last.model.spiking:
        notes.append(f"the output is `out_layer.neuron.v`, in units of {np.max(last.unit):.9g}")
    elif np.max(last.unit) != 1:
        notes.append(f"an output spike stands for {np.max(last.unit):.9g} of the network's")
    return tuple(notes)


def chain_refusals(network: Network) -> list[str]:
    """Why the populations form no chain from one input to one output. This holds before rounding too."""
    sources = [population for population in network.populations if population.model.is_source]
    reasons = [f"{p.name!r} is a Poisson source" for p in sources if not isinstance(p.model, Input)]
    if len(network.inputs) != 1:
        reasons.append(f"it has {len(network.inputs)} inputs, and a chain has one")
    for population in network.populations:
        name = population.name
        before = {p.source for p in network.into(name)} - {name}
        after = {p.target for p in network.out_of(name)} - {name}
        if len(before) != 1 and not population.model.is_source:
            reasons.append(
                f"{name!r} takes input from {len(before)} other populations, and a layer of a chain from one"
            )
        if len(after) > 1:
            reasons.append(f"{name!r} feeds {len(after)} other populations, and a layer of a chain feeds one")
    if not reasons and len(_chain(network)) < len(network.populations):
        reasons.append("some populations form a loop that the input does not reach")
    if not reasons and observed(network) != [_chain(network)[-1].name]:
        reasons.append(f"its outputs are {observed(network)}, and a chain puts out only its last layer")
    return reasons


def refusals(network: Network) -> list[str]:
    """All that the file, or its reader, would drop from a lowered network."""
    reasons = chain_refusals(network)
    is_chain = not reasons
    reasons += stock.learning_refusals(network)
    for population in network.populations:
        if not population.model.is_source:
            reasons += stock.missing_in_lava(population)
            reasons += (f"{population.name!r} {reason}" for reason in _neuron_refusals(population))
    if is_chain:
        for population, conv in _convolutions(network).items():
            reasons += (f"{population.name!r} {reason}" for reason in _synapse_refusals(network, population, conv))
    return reasons


def _chain(network: Network) -> list[Population]:
    chain = [network.inputs[0]]
    while following := [p.target for p in network.out_of(chain[-1].name) if p.target != chain[-1].name]:
        chain.append(network[following[0]])
    return chain


def _convolutions(network: Network) -> dict[Population, Conv | None]:
    """For each layer after the input. One that netx cannot hold as a convolution is None, and becomes a matrix."""
    found: dict[Population, Conv | None] = {}
    for before, population in pairwise(_chain(network)):
        conv, *others = network.into(population.name)
        found[population] = None
        if isinstance(conv, Conv) and not others and stock.is_plain_convolution(conv):
            earlier = found.get(before)
            if before.model.is_source or (earlier and earlier.output_shape == conv.input_shape):
                found[population] = conv
    return found


def _neuron_refusals(population: Population) -> Iterator[str]:
    model = neuron_of(population)
    if model.graded:
        yield "sends graded spikes, which netx would send as plain ones"
    if any(map(np.ptp, (model.current_leak, model.leak, model.threshold, population.unit))):
        yield "has neurons with different decays, thresholds or units, and a layer has one of each"
    if np.any(model.initial_current) or np.any(model.initial_voltage):
        yield "starts with a current or a voltage, and netx starts at 0"
    if np.any(model.bias) and np.any(model.start):
        yield f"has a bias that starts in step {np.max(model.start)}, and netx would start it at once"
    if np.any(np.mod(model.bias, UNIT)) or np.max(np.abs(model.bias)) > MOST_BIAS * UNIT:
        yield f"has a bias that is no multiple of {UNIT} up to {MOST_BIAS * UNIT:,}"


def _synapse_refusals(network: Network, population: Population, conv: Conv | None) -> Iterator[str]:
    incoming = network.into(population.name)
    if conv is not None:
        weights = [conv.weight / UNIT]
    elif max(math.prod(p.sizes) for p in incoming) > MOST_CELLS:
        yield f"would need a matrix of more than {MOST_CELLS:,} weights"
        return
    else:
        matrices = [_Matrix(parallel) for parallel in _forward_and_recurrent(network, population) if parallel]
        weights = [matrix.weight for matrix in matrices]
        if any(matrix.ambiguous for matrix in matrices):
            yield "has synapses with the same ends and different delays"
        if len(matrices) > 1 and any(matrix.delay.any() for matrix in matrices):
            yield "is recurrent and has delays, with which netx loses the exponent of its weights"
    if not _fit_one_grid(weights):
        yield "has weights beyond netx's 8 bits without an exponent"
    elif conv is None and _loses_lowest(weights):
        yield "has a matrix without positive weights, whose lowest netx would shift to −256 and Lava then clip"


def _fit_one_grid(weights: list[Array]) -> bool:
    """With both signs, eight bits reach −128..127, or twice as far in even steps."""
    low, high = min(weight.min() for weight in weights), max(weight.max() for weight in weights)
    step = 2 if low < 0 < high and (low < -128 or high > 127) else 1
    return low >= -256 and high <= 255 and not any(np.any(w % step) for w in weights)


def _loses_lowest(weights: list[Array]) -> bool:
    """The reader shifts a layer's weights left as far as they go."""
    low, high = min(weight.min() for weight in weights), max(weight.max() for weight in weights)
    reaches_the_end = low < 0 and math.log2(-low).is_integer() and high < -low
    return bool(reaches_the_end and any(weight.min() == low and weight.max() <= 0 for weight in weights))


def _forward_and_recurrent(network: Network, population: Population) -> tuple[list[Projection], list[Projection]]:
    incoming = network.into(population.name)
    return [p for p in incoming if p.source != p.target], [p for p in incoming if p.source == p.target]


class _Matrix:
    """The sum of parallel projections as (target, source), in netx's units of weight and delay."""

    def __init__(self, parallel: list[Projection]) -> None:
        shape = parallel[0].sizes[::-1]
        self.weight, self.delay = np.zeros(shape, np.float32), np.zeros(shape, np.int8)
        self.ambiguous = False
        """Whether two synapses between the same neurons differ in their delay."""
        if len(parallel) == 1 and isinstance(parallel[0], Dense):
            self.weight[:] = parallel[0].weight / UNIT
            self.delay[:] = parallel[0].delay - 1
            return
        parts = [sparse.select(sparse.weight != 0) for sparse in (p.to_sparse() for p in parallel)]
        for part in parts:
            np.add.at(self.weight, (part.post, owners(part.start)), part.weight / UNIT)
            self.delay[part.post, owners(part.start)] = part.delay - 1
        self.ambiguous = any(np.any(self.delay[p.post, owners(p.start)] != p.delay - 1) for p in parts)


def _layers(network: Network) -> Iterator[Layer]:
    convolutions = _convolutions(network)
    first = next(iter(convolutions.values()))
    yield {"type": "input", "shape": first.input_shape if first else (network.inputs[0].size, 1, 1)}
    before = None
    for population, conv in convolutions.items():
        if before and not conv:
            yield {"type": "flatten"}
        layer = _convolution(conv) if conv else _dense(network, population)
        model = neuron_of(population)
        if np.any(model.bias):
            bias = np.full(population.size, model.bias // UNIT)
            layer["bias"] = bias.reshape(conv.output_shape).T if conv else bias
        neuron = {
            "type": "CUBA",
            "iDecay": np.max(model.current_leak),
            "vDecay": np.max(model.leak),
            "vThMant": stock.thresholds(population)[0],
            "refDelay": 1,
        }
        yield layer | {f"neuron/{name}": value for name, value in neuron.items()}
        before = conv


def _convolution(conv: Conv) -> Layer:
    return {
        "type": "conv",
        "shape": conv.output_shape,
        "weight": (conv.weight / UNIT).astype(np.int16),
        "stride": conv.stride,
        "padding": [before for before, _ in conv.padding],
        "dilation": conv.dilation,
        "groups": conv.groups,
    }


def _dense(network: Network, population: Population) -> Layer:
    forward, recurrent = _forward_and_recurrent(network, population)
    matrix = _Matrix(forward)
    layer = {"type": "dense", "shape": [population.size], "weight": matrix.weight.astype(np.int16)}
    if recurrent:
        layer |= {"type": "dense_rec", "weight_rec": _Matrix(recurrent).weight.astype(np.int16)}
    if matrix.delay.any():
        layer["delay"] = matrix.delay
    return layer
