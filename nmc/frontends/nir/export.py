"""Write a network as a NIR graph.

The equations are those that forward Euler turns back into the network's steps. What NIR cannot state goes into
metadata, which nmc reads back and other tools ignore.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from nmc.errors import InputError, bulleted
from nmc.frontends.files import check_bytes
from nmc.frontends.nir.conventions import FIXED_DT
from nmc.frontends.nir.graph import MARK
from nmc.frontends.nir.layers import Shape
from nmc.frontends.nir.readings import RECORDED
from nmc.frontends.nir.shapes import Shapes, by_channel, is_1d, nir_padding, pool_kind
from nmc.ir.arrays import Array, owners
from nmc.ir.decoding import BY_TOTALS
from nmc.ir.features import outside_unit_range
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Neuron, PartialSum, Unmodelled
from nmc.ir.parts import Firing, Linear, Synapse
from nmc.ir.projections import Conv, Dense, Projection, Sparse
from nmc.ir.vocabulary import Feature

_NO_LEAK = 2.0**-60
"""NIR has no leak-free neuron with a synaptic current or a bias, so those get a leak that float64 cannot see."""
_STATELESS = Neuron(membrane=Linear(decay=0.0), firing=None)
_HELD = frozenset(
    {Feature.EXPONENTIAL_CURRENT, Feature.INPUT_BIAS, Feature.LEAK, Feature.BIAS, Feature.NON_SPIKING}
    | {Feature.RESET_TO_VALUE, Feature.SUBTRACT, Feature.SUBTRACT_LATE, Feature.SUBTRACT_GUARDED}
    | {Feature.FLOOR, Feature.INITIAL_VOLTAGE, Feature.MULTI_SPIKE, Feature.REFRACTORY, Feature.MANY_SYNAPSE_KINDS}
    | {Feature.NO_MEMORY}
)
"""What NIR's nodes and nmc's metadata hold between them."""


def save_nir(network: Network, path: str | os.PathLike[str]) -> list[str]:
    """Write a network as a NIR file. Returns notes on what other tools will miss in it or run differently."""
    import nir

    graph, unfinished = to_nir(network), Path(f"{path}.{os.getpid()}.part")
    try:
        nir.write(unfinished, graph)
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from None
    finally:
        unfinished.unlink(missing_ok=True)
    notes = [
        f"NIR cannot state {', '.join(extra)} of population {population.name!r}; other tools will not see it"
        for population in network.populations
        if isinstance(population.model, Neuron) and (extra := _beyond_nir(population.model))
    ]
    if network.decode not in BY_TOTALS:
        notes.append(f"NIR cannot state how a class is read from the output; give --decode {network.decode} with it")
    try:
        nir.NIRGraph(dict(graph.nodes), list(graph.edges), type_check=True)
    except ValueError as error:
        notes.append(f"nir.read needs type_check=False for this file, because its check cannot follow it ({error})")
    return notes


def to_nir(network: Network) -> Any:
    """The network as a `nir.NIRGraph`."""
    if faults := [fault for population in network.populations if (fault := _obstacle(population, network))]:
        raise InputError("NIR cannot hold this network:" + bulleted(faults))
    writer = _Writer(network)
    for position, population in enumerate(network.populations):
        writer.add_population(population, position)
    writer.add_outputs()
    metadata = {MARK + "dt": writer.dt, MARK + "seconds": int(network.dt is not None)}
    return writer.nir.NIRGraph(writer.nodes, writer.edges, metadata=metadata, type_check=False)


def _obstacle(population: Population, network: Network) -> str | None:
    model, name = population.model, f"population {population.name!r}"
    if "/" in population.name or population.name in ("", ".", "metadata"):
        return f"{name} needs another name in an HDF5 file"
    if isinstance(model, Unmodelled):
        return f"{name}: {model.reason}"
    if any(projection.plasticity for projection in network.into(population.name)):
        return f"{name} has plastic synapses, and NIR's weights are fixed"
    if isinstance(model, Input | PartialSum):
        return None
    if not isinstance(model, Neuron) or not isinstance(model.membrane, Linear):
        return f"{name} is {model.label}, for which NIR has no node"
    first, *others = synapses = _synapses(population, network)
    if any(not first.same_kind(other) for other in others):
        return f"{name} has two synaptic time constants, and a NIR neuron has one"
    if any(np.any(first.gain != other.gain) for other in others):
        return f"{name} has two synaptic gains, and a NIR neuron has one"
    if beyond := network.features(population.name) - _HELD:
        return f"{name} has {', '.join(sorted(beyond))}, for which NIR has no node"
    if any(outside_unit_range(part.decay) for part in (model.membrane, synapses[0])):
        return f"{name} has a decay outside 0..1"
    return None


def _synapses(population: Population, network: Network) -> list[Synapse]:
    """Those that carry a current, or else the first."""
    model = population.model
    if not isinstance(model, Neuron):
        return [Synapse()]
    fed = network.fed_receptors(population.name)
    return list(model.active_synapses(fed).values()) or [model.synapses[0]]


def _one_synapse(population: Population, network: Network) -> Synapse:
    """The one synapse that stands for all, which are alike but for their biases."""
    synapses = _synapses(population, network)
    return replace(synapses[0], bias=sum(synapse.bias for synapse in synapses))


def _beyond_nir(model: Neuron) -> dict[str, Any]:
    own, plain = model.parameters(), Neuron().parameters()
    return {name: own[path] for name, path in RECORDED.items() if path in own and np.any(own[path] != plain[path])}


class _Writer:
    def __init__(self, network: Network) -> None:
        import nir

        self.nir, self.network, self.dt = nir, network, network.dt or FIXED_DT
        self.nodes: dict[str, Any] = dict.fromkeys(population.name for population in network.populations)
        self.edges: list[tuple[str, str]] = []
        self.synapse = {population.name: _one_synapse(population, network) for population in network.populations}
        # A bias that passes through a decaying current cannot move to the membrane.
        biased = {
            name: np.broadcast_to(synapse.bias, network[name].size)
            for name, synapse in self.synapse.items()
            if np.any(synapse.bias) and np.any(synapse.decay)
        }
        self.shapes = Shapes(network, biased)

    def _after(self, source: str, name: str, node: Any) -> str:
        """Add a node under a name that is still free, fed by `source`."""
        while name in self.nodes:
            name += "_"
        self.nodes[name] = node
        self.edges.append((source, name))
        return name

    def add_outputs(self) -> None:
        own = [p.name for p in self.network.populations if not p.model.is_source]
        names = self.network.outputs or own
        for index, name in enumerate(names):
            port = self.nir.Output(np.array(self.shapes.of[name]))
            self._after(name, f"output_{index}" if names[1:] else "output", port)

    def add_population(self, population: Population, position: int) -> None:
        shape, synapse = self.shapes.of[population.name], self.synapse[population.name]
        metadata: dict[str, Any] = {MARK + "position": position}
        if shape != population.shape:
            metadata[MARK + "shape"] = np.array(population.shape)
        if isinstance(population.model, Input):
            self.nodes[population.name] = self.nir.Input(np.array(shape), metadata=metadata)
            return
        model = population.model if isinstance(population.model, Neuron) else _STATELESS
        membrane = cast(Linear, model.membrane)
        bias = np.broadcast_to(synapse.bias, population.size)
        for projection in self.network.into(population.name):
            bias = self._add_projection(projection, bias)
        if bias.any() and not np.any(synapse.decay):
            membrane = replace(membrane, bias=membrane.bias + membrane.gain * synapse.gain * bias)
        elif bias.any():
            self._add_bias(population, bias)
        metadata |= {MARK + name: value for name, value in _beyond_nir(model).items()}
        kind, values = self._equations(synapse, membrane, model.firing)
        shaped = {k: np.broadcast_to(v, population.size).reshape(shape).astype(float) for k, v in values.items()}
        self.nodes[population.name] = getattr(self.nir, kind)(**shaped, metadata=metadata)

    def _equations(self, synapse: Synapse, membrane: Linear, firing: Firing | None) -> tuple[str, dict[str, Any]]:
        """The simplest kind of node that holds these parts, and its parameters."""
        fires = {} if firing is None else {"v_threshold": firing.threshold, "v_reset": firing.reset_value}
        ending, filtered = "F" if fires else "", np.any(synapse.decay)
        gain = membrane.gain if filtered else membrane.gain * synapse.gain
        if not filtered and np.all(membrane.decay == 1) and not np.any(membrane.bias):
            return "I" + ending, {"r": gain / self.dt} | fires
        leak, current_leak = (np.maximum(1 - decay, _NO_LEAK) for decay in (membrane.decay, synapse.decay))
        values = {"r": gain / leak, "v_leak": membrane.bias / leak} | fires
        if not filtered:
            return "LI" + ending, {"tau": self.dt / leak} | values
        current = {"tau_syn": self.dt / current_leak, "w_in": synapse.gain / current_leak}
        return "CubaLI" + ending, {"tau_mem": self.dt / leak} | current | values

    def _add_projection(self, projection: Projection, bias: Array) -> Array:
        """Write the projection, with the bias if its node can hold it. Return the bias that is still to be written."""
        form = self.shapes.form(projection)
        if form == "matrix":
            return self._add_matrices(projection, bias)
        if not isinstance(projection, Conv):
            scale = np.broadcast_to(projection.weight, projection.sizes[0]).reshape(self.shapes.of[projection.source])
            node = self.nir.Scale(np.array(scale))
        elif form == "pool":
            window = (projection.weight.shape[2:], projection.stride, nir_padding(projection))
            node = getattr(self.nir, str(pool_kind(projection)))(*map(np.array, window))
        elif (held := by_channel(bias, projection)) is None:
            node = self._convolution(projection, np.zeros(len(projection.weight)))
        else:
            node, bias = self._convolution(projection, held), np.zeros_like(bias)
        self._add_link(projection, int(projection.delay), node, self.shapes.of[projection.source])
        return bias

    def _add_matrices(self, projection: Projection, bias: Array) -> Array:
        metadata = {} if isinstance(projection, Dense) else {MARK + "sparse": 1}
        for delay, weight in _matrices(projection).items():
            node = self.nir.Affine(weight, np.array(bias)) if bias.any() else self.nir.Linear(weight)
            node.metadata, bias = metadata, np.zeros_like(bias)
            self._add_link(projection, delay, node, projection.sizes[:1])
        return bias

    def _add_bias(self, target: Population, bias: Array) -> None:
        """A bias that no weights can carry gets an Affine node with weights of zero."""
        source = min((p for p in self.network.populations if p is not target), key=lambda p: p.size, default=target)
        nothing = Sparse.from_edges((source.size, target.size), [], [], source=source.name, target=target.name, delay=1)
        self._add_matrices(nothing, bias)

    def _convolution(self, conv: Conv, bias: Array) -> Any:
        """The nir package leaves groups out of its type check, so they are written as blocks of one full kernel."""
        weight, padding = _ungrouped(conv), nir_padding(conv)
        metadata = {MARK + "groups": conv.groups} if conv.groups > 1 else {}
        if is_1d(conv):
            along_x = (conv.stride[1], padding[1] if isinstance(padding, tuple) else padding, conv.dilation[1])
            return self.nir.Conv1d(conv.input_shape[2], weight[:, :, 0], *along_x, 1, bias, metadata=metadata)
        geometry = (conv.stride, padding, conv.dilation)
        return self.nir.Conv2d(conv.input_shape[1:], weight, *geometry, 1, bias, metadata=metadata)

    def _add_link(self, projection: Projection, delay: int, weights: Any, taken: Shape) -> None:
        """`taken` is the shape that the node of `weights` takes."""
        name = f"{projection.source}_{projection.target}"
        last = projection.source
        if len(self.shapes.of[last]) > len(taken):
            last = self._flattened(last, f"{name}_flat", self.shapes.of[last])
        # Every NIR tool gives a population's link to itself one step unasked, and many have no Delay node.
        if delay != (projection.source == projection.target):
            last = self._after(last, f"{name}_delay", self.nir.Delay(np.full(taken, delay * self.dt)))
        last = self._after(last, name, weights)
        if len(self.shapes.output(projection)) > len(self.shapes.of[projection.target]) == 1:
            last = self._flattened(last, f"{name}_flat", self.shapes.output(projection))
        self.edges.append((last, projection.target))

    def _flattened(self, source: str, name: str, shape: Shape) -> str:
        return self._after(source, name, self.nir.Flatten(np.array(shape), start_dim=0))


def _ungrouped(conv: Conv) -> Array:
    outputs, inputs, *window = conv.weight.shape
    full = np.zeros((outputs, conv.groups, inputs, *window), conv.weight.dtype)
    full[np.arange(outputs), np.arange(outputs) // (outputs // conv.groups)] = conv.weight
    return full.reshape(outputs, -1, *window)


def _matrices(projection: Projection) -> dict[int, Array]:
    """A dense matrix for each delay, since NIR has neither sparse weights nor a delay for each synapse."""
    if isinstance(projection, Dense):
        return {int(projection.delay): projection.weight}
    delays, (sources, targets) = np.unique(projection.delay).tolist(), projection.sizes
    check_bytes(f"projection {projection.name}, which NIR stores densely,", len(delays) * sources * targets * 8)
    sparse, matrices = projection.to_sparse(), {}
    for delay in delays:
        part = sparse.select(np.broadcast_to(sparse.delay == delay, sparse.post.shape))
        matrices[delay] = np.zeros((targets, sources), np.result_type(part.weight, np.float32))
        np.add.at(matrices[delay], (part.post, owners(part.start)), part.weight)
    return matrices
