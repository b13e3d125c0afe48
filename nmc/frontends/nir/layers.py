"""The shape that each node puts out, and what each stateless node does to its input."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import about, check_bytes, whole_numbers
from nmc.frontends.linear import Gain, Linear, Scattered, depthwise, to_scipy
from nmc.frontends.nir.graph import CONVOLUTIONS, DENSE, MARK, NEURONS, POOLS, Graph, Node
from nmc.ir.arrays import Array
from nmc.ir.limits import check_size
from nmc.ir.projections import Conv

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layer:
    """A node puts out linear(x) + bias in this shape. Neurons, ports and delays have the identity."""

    shape: Shape
    linear: Linear
    bias: Array | None = None

    @classmethod
    def passing(cls, shape: Shape) -> Layer:
        return cls(shape, Gain.identity(math.prod(shape)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def infer_layers(graph: Graph, notes: list[str]) -> dict[str, Layer]:
    """Follow shapes from the inputs, and then from neurons that nothing feeds. The result is in that order."""
    layers: dict[str, Layer] = {}
    taken: dict[str, Shape] = {}
    unfed = [node for node in graph.of_kind(*NEURONS) if not graph.before[node.name]]
    for roots in (graph.of_kind("Input") + unfed, *([node] for node in graph.of_kind(*NEURONS))):
        waiting = deque((node, _own_shape(node, graph, notes)) for node in roots if node.name not in layers)
        while waiting:
            node, shape = waiting.popleft()
            with about(node):
                if node.name not in layers:
                    taken[node.name], layers[node.name] = shape, _layer(node, _bounded(shape), notes)
                    waiting.extend((graph.nodes[name], layers[node.name].shape) for name in graph.after[node.name])
                elif math.prod(shape) != math.prod(taken[node.name]):
                    raise InputError(f"its inputs have shapes {taken[node.name]} and {shape}, which cannot be added")
    if stranded := [node for node in graph.nodes.values() if node.name not in layers]:
        raise InputError(f"nothing feeds {', '.join(map(str, stranded[:8]))}; add the missing edge")
    return layers


def fit(values: Array, shape: Shape, name: str) -> Array:
    """One value for each element of `shape`, flat, or a single one for all."""
    if values.size in (1, math.prod(shape)):
        both = [[n for n in extents if n > 1] for extents in (values.shape, shape)]
        if min(map(len, both)) > 1 and both[0] != both[1] and sorted(both[0]) == sorted(both[1]):
            raise InputError(f"{name} has shape {values.shape}, but the signal has its axes in the order {shape}")
        return values.reshape(-1 if values.size > 1 else ())
    while values.ndim > len(shape) and len(values) == 1:
        values = values[0]
    if values.ndim == 1 and len(shape) > 1 and len(values) == shape[0]:
        values = values.reshape(-1, *[1] * (len(shape) - 1))  # one for each channel
        if shape[0] == shape[-1] and values.min() != values.max():
            raise InputError(
                f"{name} may have a value for each channel or for each column of {shape}; "
                f"give it the shape {values.shape} or {values.shape[::-1]}"
            )
    check_bytes(name, math.prod(shape) * 8)
    try:
        return np.broadcast_to(values, shape).reshape(-1)
    except ValueError:
        raise InputError(f"{name} has shape {values.shape}, but the signal has shape {shape}") from None


def _bounded(shape: Shape) -> Shape:
    check_size(f"its shape {shape}", neurons=math.prod(shape))
    return shape


def _widest_parameter(node: Node) -> Shape:
    return max((np.shape(node.fields.get(name, 0)) for name in NEURONS[node.kind]), key=math.prod)


def _own_shape(node: Node, graph: Graph, notes: list[str]) -> Shape:
    if node.kind != "Input":
        return _widest_parameter(node) or (1,)
    with about(node):
        declared = node.integers("shape") if node.has("shape") else _shape_taken(node, graph)
        shape = declared if MARK + "position" in node.metadata else _without_batch(declared, node, graph)
    if shape != declared:
        notes.append(f"{node} has shape {declared}; the leading axes are read as a batch, which leaves {shape}")
    return shape


def _shape_taken(port: Node, graph: Graph) -> Shape:
    """The shape of an input that declares none, from the node that it feeds."""
    for node in (graph.nodes[name] for name in graph.after[port.name]):
        if node.kind in DENSE:
            return node.array("weight").shape[-1:]
        if node.kind in NEURONS:
            return _widest_parameter(node) or (1,)
    raise InputError("shape is missing")


def _without_batch(shape: Shape, node: Node, graph: Graph) -> Shape:
    """Leading axes are a batch if they have length 1, or if neither the first weights nor any neuron cover them."""
    for _ in graph.nodes:
        if node.kind in (*DENSE, *CONVOLUTIONS, *POOLS) or not graph.after[node.name]:
            break
        node = graph.nodes[graph.after[node.name][0]]
    rank = {"Conv1d": 2, "Conv2d": 3}.get(node.kind, 3 if node.kind in POOLS or len(shape) > 2 else 1)
    while len(shape) > rank and (shape[0] == 1 or node.kind in CONVOLUTIONS + POOLS):
        shape = shape[1:]
    if node.kind in DENSE and len(weight := np.shape(node.fields.get("weight", 0))) == 2:
        stated = [own for own in map(_widest_parameter, graph.of_kind(*NEURONS)) if math.prod(own) > 1]
        stated = stated or [port.integers("shape") for port in graph.of_kind("Output") if port.has("shape")]
        for axes in range(1, len(shape)):
            batch, sample = shape[:axes], shape[axes:]
            if (
                math.prod(sample) == weight[1]
                and math.prod(batch) > 1
                and stated
                and batch not in [s[:-1] for s in stated]
            ):
                return sample
    return shape


def _layer(node: Node, shape: Shape, notes: list[str]) -> Layer:
    if node.kind in DENSE:
        return _dense(node, shape, notes)
    if node.kind in CONVOLUTIONS:
        return _convolution(node, shape)
    if node.kind in POOLS:
        return _pool(node, shape)
    if node.kind == "Flatten":
        return Layer.passing(_flattened(node, shape))
    if node.kind == "Scale":
        return Layer(shape, Gain(math.prod(shape), fit(_real(node.array("scale")), shape, "scale")))
    if node.kind in NEURONS and math.prod(own := _widest_parameter(node)) == math.prod(shape):
        is_image = len(shape) == 1 and len(own) == 3 and own[1] > 1
        return Layer.passing(own if is_image or MARK + "position" in node.metadata else shape)
    if node.kind == "Output" and node.has("shape"):
        declared = node.integers("shape")
        if math.prod(shape) not in [math.prod(declared[axes:]) for axes in range(len(declared))]:
            raise InputError(f"it declares shape {declared}, but receives {shape}")
        if declared != shape:
            notes.append(f"{node} declares shape {declared}; it is read as {shape}")
    return Layer.passing(shape)


def _real(values: Array) -> Array:
    return values.astype(np.result_type(values, np.float32), copy=False)


def _bias(node: Node, shape: Shape, per_channel: bool) -> Array | None:
    bias = node.array("bias", None if node.kind == "Affine" else 0.0)
    if per_channel and bias.size not in (1, shape[0]):
        raise InputError(f"bias has shape {bias.shape}, but there are {shape[0]} output channels")
    if per_channel:
        bias = bias.reshape(-1, *[1] * (len(shape) - 1))
    elif bias.shape == shape[-1:]:
        bias = bias.reshape(*[1] * (len(shape) - 1), -1)
    if not bias.any() and (per_channel or bias.size == shape[-1]):
        return None
    return np.broadcast_to(fit(_real(bias), shape, "bias"), math.prod(shape))


def _dense(node: Node, shape: Shape, notes: list[str]) -> Layer:
    weight = _real(node.array("weight"))
    if weight.ndim < 2:
        raise InputError(f"weight has shape {weight.shape}; it needs (outputs, inputs)")
    outputs, inputs = weight.shape[-2:]
    blocks = weight.reshape(-1, outputs, inputs)
    if len(blocks) == 1 and inputs == math.prod(shape):
        linear = Scattered(to_scipy(blocks[0])) if MARK + "sparse" in node.metadata else blocks[0]
        return Layer((outputs,), linear, _bias(node, (outputs,), per_channel=False))
    copies = math.prod(shape[:-1])
    if shape[-1] != inputs or len(blocks) not in (1, copies):
        raise InputError(f"weight has shape {weight.shape}, but the signal has shape {shape}")
    from scipy import sparse

    notes.append(f"{node} acts on each of the {copies} rows of {shape}; if those are a batch, export with a batch of 1")
    check_bytes("the weights, repeated along the leading axes,", copies * outputs * inputs * 16)
    diagonal = (np.broadcast_to(blocks, (copies, outputs, inputs)), np.arange(copies), np.arange(copies + 1))
    shape = (*shape[:-1], outputs)
    return Layer(shape, Scattered(sparse.bsr_array(diagonal).tocsr()), _bias(node, shape, per_channel=False))


def _pair(node: Node, name: str, default: Any, least: int = 1) -> tuple[int, int]:
    """A setting along y and x. A 1-D convolution is one row high, so along y it has the least value."""
    values = node.integers(name, default, least)
    if len(values) > (1 if node.kind == "Conv1d" else 2):
        raise InputError(f"{name} has {len(values)} values")
    return least if node.kind == "Conv1d" else values[0], values[-1]


def _convolution(node: Node, shape: Shape) -> Layer:
    weight, axes = _real(node.array("weight")), 1 if node.kind == "Conv1d" else 2
    if weight.ndim != 2 + axes:
        raise InputError(f"weight has shape {weight.shape}; it needs outputs, inputs and {axes} kernel axes")
    groups = node.integers("groups", 1)[0]
    if len(weight) % groups:
        raise InputError(f"its {len(weight)} output channels do not divide into {groups} groups")
    if groups == 1 and MARK + "groups" in node.metadata:
        weight, groups = _regrouped(weight, int(whole_numbers(node.metadata[MARK + "groups"], "groups", 1).sum()))
    channels = weight.shape[1] * groups
    # The signal's own shape comes first: exporters write input_shape with its axes in either order.
    spatial = shape[-axes:]
    if (len(shape) < axes or math.prod(shape[:-axes]) != channels) and node.has("input_shape"):
        spatial = node.integers("input_shape")[-axes:]
    if len(spatial) != axes or channels * math.prod(spatial) != math.prod(shape):
        raise InputError(f"weight {weight.shape} takes {channels} channels of {spatial}, but the signal is {shape}")
    weight = weight if axes == 2 else weight[:, :, None]
    stride, dilation = _pair(node, "stride", 1), _pair(node, "dilation", 1)
    window = [(extent - 1) * step + 1 for extent, step in zip(weight.shape[2:], dilation, strict=True)]
    padding = _padding(node, window, stride)
    image = (channels, spatial[0] if axes == 2 else 1, spatial[-1])
    _check_window(image, window, padding)
    geometry: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    conv = Conv(source="", target="", weight=weight, input_shape=image, **geometry)
    shape = _bounded((len(weight), *conv.output_shape[-axes:]))
    return Layer(shape, conv, _bias(node, shape, per_channel=True))


def _regrouped(weight: Array, groups: int) -> tuple[Array, int]:
    """The groups that nmc's export wrote as blocks of a full kernel, unless the kernel has changed since."""
    outputs, inputs, *window = weight.shape
    if outputs % groups or inputs % groups:
        return weight, 1
    blocks = weight.reshape(outputs, groups, -1, *window)[np.arange(outputs), np.arange(outputs) // (outputs // groups)]
    return (blocks, groups) if np.count_nonzero(blocks) == np.count_nonzero(weight) else (weight, 1)


def same_padding(window: int) -> tuple[int, int]:
    """Before and after, so that a stride of 1 keeps the size."""
    return (window - 1) // 2, window // 2


def _padding(node: Node, window: list[int], stride: tuple[int, int]) -> tuple[tuple[int, int], ...]:
    given = node.fields.get("padding")
    if not isinstance(given, str):
        return tuple((amount, amount) for amount in _pair(node, "padding", 0, least=0))
    if given not in ("same", "valid"):
        raise InputError(f"padding is {given!r}; NIR has numbers, 'same' and 'valid'")
    if given == "same" and stride != (1, 1):
        raise InputError("padding 'same' with a stride means different things to different tools; give it in numbers")
    return tuple(same_padding(extent) if given == "same" else (0, 0) for extent in window)


def _check_window(image: Shape, window: list[int], padding: tuple[tuple[int, int], ...]) -> None:
    if any(extent > size + sum(pad) for size, extent, pad in zip(image[1:], window, padding, strict=True)):
        raise InputError(f"its window {tuple(window)} is larger than its input {image[1:]}")


def _pool(node: Node, shape: Shape) -> Layer:
    if len(shape) < 2:
        raise InputError(f"it pools over height and width, but the signal has shape {shape}")
    image, window = (math.prod(shape[:-2]), shape[-2], shape[-1]), _pair(node, "kernel_size", None)
    stride = _pair(node, "stride", window)
    padding = _padding(node, list(window), stride)
    _check_window(image, list(window), padding)
    check_bytes("its window", image[0] * math.prod(window) * 8)
    share = 1 / math.prod(window) if node.kind == "AvgPool2d" else 1.0
    weight = np.full((image[0], 1, *window), share, np.float32 if float(np.float32(share)) == share else np.float64)
    conv = depthwise(weight, image, stride=stride, padding=padding)
    return Layer(_bounded((*shape[:-2], *conv.output_shape[1:])), conv)


def _flattened(node: Node, shape: Shape) -> Shape:
    """Axes are counted in the declared input, which may have a batch axis. The order of elements never changes."""
    if node.has("input_type") and math.prod(declared := node.integers("input_type")) == math.prod(shape):
        shape = declared
    first, last = (node.integers(name, end, -len(shape))[0] for name, end in (("start_dim", 1), ("end_dim", -1)))
    first, last = (min(axis + len(shape) if axis < 0 else axis, len(shape) - 1) for axis in (first, last))
    if first > last:
        raise InputError(f"start_dim {first} comes after end_dim {last}")
    merged = (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
    return merged[1:] if len(merged) == 2 and merged[0] == 1 else merged
