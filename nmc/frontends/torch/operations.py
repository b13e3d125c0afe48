"""What each of PyTorch's operations does to the tags of its operands. Operations have the names of its dispatcher."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from nmc.frontends.deep import layers
from nmc.frontends.deep.expressions import Affine, Expression, Largest, Rectified, Shape, Term, scaled
from nmc.frontends.linear import Gain, Linear, Scattered
from nmc.frontends.torch.tags import ANY, MEAN, Frame, Tags, Tensor, Untraceable, aligned, mapped, steady, to_numpy
from nmc.ir.arrays import Array
from nmc.ir.projections import Conv


@dataclass(frozen=True)
class Call:
    """One operation that has run."""

    tags: Tags
    name: str
    """For the expressions that it makes."""
    operation: Any
    arguments: dict[str, Any]
    """By their names in the operation's schema, with its defaults."""
    result: Tensor

    def __getitem__(self, key: str) -> Any:
        return self.arguments[key]

    def constant(self, key: str, default: Any = None) -> Any:
        if self.tags.is_traced(value := self.arguments.get(key)):
            raise Untraceable("multiplies two signals, as attention and gates do; chips have fixed weights only")
        return default if value is None else to_numpy(value)

    def each_row(self, tags: Array, shape: Shape, result: Shape, layer: Callable[[Expression], Expression]) -> Array:
        return self.tags.make(mapped(self.tags.read(tags, shape), layer), result)

    def linear(self, tensor: Tensor, axes: int, linear: Linear, bias: Array | None = None) -> Array:
        """The tags of the result, where the last `axes` of the tensor and of the result hold one sample."""
        shape, result = tuple(tensor.shape[-axes:]), tuple(self.result.shape[-axes:])
        tags = self.each_row(
            self.tags.of(tensor), shape, result, lambda x: Affine(self.name, result, (Term(x, linear),), bias)
        )
        return tags.reshape(self.result.shape)

    def nonlinear(self, tags: Array, shape: Shape, result: Shape, layer: Callable[[Expression], Expression]) -> Array:
        if self.tags.frame(tags.flat[-1]).step == MEAN:
            raise Untraceable("follows a mean over time, where only linear layers can; end the module before it")
        return self.each_row(tags, shape, result, layer)


Rule: TypeAlias = Callable[[Call], Array]
RULES: dict[str, Rule] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


class _Rows:
    """Turns the axes of an elementwise operation so that those of one step of one sample come last."""

    def __init__(self, tags: Tags, operand: Array) -> None:
        features = tags.feature_axes(operand)
        self.order = [axis for axis in range(operand.ndim) if axis not in features] + features
        self.whole = operand.shape
        self.shape = tuple(operand.shape[axis] for axis in features)

    def turn(self, values: Array) -> Array:
        return np.broadcast_to(values, self.whole).transpose(self.order)

    def turn_back(self, tags: Array) -> Array:
        return tags.reshape([self.whole[axis] for axis in self.order]).transpose(np.argsort(self.order))

    def shared(self, constant: Array) -> Array:
        """The constant as each row sees it: flat, or a single value."""
        if constant.size == 1:
            return constant.reshape(())
        rows = self.turn(constant).reshape(-1, math.prod(self.shape))
        if (rows != rows[0]).any():
            raise Untraceable(
                "has a constant that differs from step to step or from sample to sample; make it an input"
            )
        return np.array(rows[0])


def _weighted_sum(call: Call, *summands: tuple[Any, Any]) -> Array:
    """Of pairs of an operand and a constant factor."""
    signals = [(call.tags.of(each), factor) for each, factor in summands if call.tags.is_traced(each)]
    rows = _Rows(call.tags, np.broadcast_to(signals[0][0], call.result.shape))
    kind = to_numpy(call.result.new_zeros(0)).dtype
    factors = [rows.shared(np.asarray(factor, kind)) for _, factor in signals]
    constant = sum(to_numpy(each) * factor for each, factor in summands if not call.tags.is_traced(each))
    bias = np.broadcast_to(rows.shared(np.asarray(constant, kind)), math.prod(rows.shape)) if np.any(constant) else None
    sums: dict[object, Expression] = {}
    frames = []
    for operands in zip(*(call.tags.read(rows.turn(tags), rows.shape) for tags, _ in signals), strict=True):
        step, sample, delays = aligned(operands)
        expressions = [frame.expression for frame in operands]
        if (key := (*expressions, *delays)) not in sums:
            sums[key] = Affine(call.name, rows.shape, tuple(map(scaled, expressions, factors, delays)), bias)
        frames.append(Frame(sums[key], step, sample))
    return rows.turn_back(call.tags.make(frames, rows.shape))


RULES["add"] = lambda call: _weighted_sum(call, (call["self"], 1), (call["other"], call["alpha"]))
RULES["sub"] = lambda call: _weighted_sum(call, (call["self"], 1), (call["other"], -call["alpha"]))
RULES["rsub"] = lambda call: _weighted_sum(call, (call["self"], -call["alpha"]), (call["other"], 1))
RULES["neg"] = lambda call: _weighted_sum(call, (call["self"], -1))


@_rule("mul")
def _multiply(call: Call) -> Array:
    signal, factor = ("self", "other") if call.tags.is_traced(call["self"]) else ("other", "self")
    return _weighted_sum(call, (call[signal], call.constant(factor)))


@_rule("div")
def _divide(call: Call) -> Array:
    if call.arguments.get("rounding_mode") or call.tags.is_traced(call["other"]):
        raise Untraceable("rounds, or divides by a signal; divide by a constant")
    return _weighted_sum(call, (call["self"], 1 / call.constant("other")))


@_rule("relu")
def _relu(call: Call) -> Array:
    tags = call.tags.of(call["self"])
    rows = _Rows(call.tags, tags)
    shape = rows.shape
    return rows.turn_back(
        call.nonlinear(rows.turn(tags), shape, shape, lambda x: Rectified(call.name, _named(x, shape), x))
    )


def _named(operand: Expression, shape: Shape) -> Shape:
    """Axes of length 1 cannot be told from a batch of 1, so an operand of the same extents knows them better."""
    return operand.shape if [n for n in operand.shape if n > 1] == [n for n in shape if n > 1] else shape


@_rule("mm", "addmm", "bmm")
def _matrix_product(call: Call) -> Array:
    has_bias = "mat1" in call.arguments
    signal, weight = call["mat1" if has_bias else "self"], call.constant("mat2")
    if weight.ndim == 3 and (weight == weight[0]).all():
        weight = weight[0]
    if weight.ndim == 3 or call.arguments.get("alpha", 1) != 1 or call.arguments.get("beta", 1) != 1:
        raise Untraceable("is not a plain linear layer; use nn.Linear")
    bias = call.constant("self") if has_bias else None
    if bias is not None and bias.shape != weight.shape[1:]:
        raise Untraceable("has a bias that is not one for each output; use nn.Linear")
    return call.linear(signal, 1, weight.T, bias)


def _for_each_axis(values: Sequence[int] | int, axes: int) -> list[int]:
    return list(np.broadcast_to(values, axes).tolist())


@_rule("convolution")
def _convolution(call: Call) -> Array:
    weight, bias = call.constant("weight"), call.constant("bias")
    if call["transposed"] or weight.ndim > 4:
        raise Untraceable("is transposed, or has three axes; use Conv1d, Conv2d or Linear")
    stride, padding, dilation = (
        _for_each_axis(call[key], weight.ndim - 2) for key in ("stride", "padding", "dilation")
    )
    shape = tuple(call["input"].shape[1:])
    conv = layers.convolution(shape, weight, stride, [(each, each) for each in padding], dilation, call["groups"])
    return call.linear(
        call["input"], len(shape), conv, None if bias is None else layers.per_channel(bias, conv.output_shape)
    )


@_rule("native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training")
def _batch_norm(call: Call) -> Array:
    if call.arguments.get("training") or call.arguments.get("running_mean") is None:
        raise Untraceable("normalises by the statistics of its input; use BatchNorm with track_running_stats")
    variance = call.constant("running_var") + call.arguments.get("eps", call.arguments.get("epsilon"))
    factor, bias = layers.normalisation(
        call.constant("weight", 1.0), call.constant("bias", 0.0), call.constant("running_mean"), variance
    )
    channels = (-1, *[1] * (call.result.ndim - 2))
    return _weighted_sum(call, (call["input"], factor.reshape(channels)), (bias.reshape(channels), 1))


def _pooled_shapes(call: Call) -> tuple[Shape, Shape]:
    return tuple(call["self"].shape[-3:]), tuple(call.result.shape[-3:])


def _windows(call: Call) -> Conv | Scattered:
    if "kernel_size" not in call.arguments:
        return layers.adaptive_windows(*_pooled_shapes(call))
    given = (
        call["kernel_size"],
        call["stride"] or call["kernel_size"],
        call["padding"],
        call.arguments.get("dilation", 1),
    )
    return layers.windows(*_pooled_shapes(call), *(_for_each_axis(each, 2) for each in given))


@_rule("max_pool2d_with_indices", "adaptive_max_pool2d")
def _max_pool(call: Call) -> Array:
    (shape, result), windows = _pooled_shapes(call), _windows(call)
    tags = call.nonlinear(call.tags.of(call["self"]), shape, result, lambda x: Largest(call.name, result, x, windows))
    return tags.reshape(call.result.shape)


@_rule("avg_pool2d", "_adaptive_avg_pool2d")
def _average_pool(call: Call) -> Array:
    windows = _windows(call)
    # PyTorch has several rules for the divisor at the border, which show in what it makes of ones.
    ones = torch.ones(call["self"].shape[-3:], dtype=torch.float64)
    shares = call.operation(**call.arguments | {"self": ones}).numpy().ravel()
    return call.linear(call["self"], 3, layers.averages(windows, np.rint(layers.window_sizes(windows) / shares)))


@_rule("constant_pad_nd")
def _pad(call: Call) -> Array:
    if call["value"]:
        raise Untraceable("pads with a value other than 0; pad with 0")
    sides = [(before, after) for before, after in np.reshape(call["pad"], (-1, 2)).tolist()][::-1]
    features = call.tags.feature_axes(call.tags.of(call["self"]))
    is_spatial = len(sides) <= 2 and call.result.ndim == len(sides) + 2 and call.result.ndim - 1 in features
    if not is_spatial or min(call["pad"]) < 0:
        return _move(call)
    shape = tuple(call["self"].shape[1:])
    return call.linear(call["self"], len(shape), layers.zero_padding(shape, sides))


@_rule("sum", "mean")
def _reduce(call: Call) -> Array:
    tags = call.tags.of(call["self"])
    axes = {axis % tags.ndim for axis in call.arguments.get("dim") or range(tags.ndim) if tags.shape[axis] > 1}
    is_mean, rows = call.operation.overloadpacket is torch.ops.aten.mean, _Rows(call.tags, tags)
    features = rows.order[tags.ndim - len(rows.shape) :]
    if axes & set(features):
        result = tuple(1 if axis in axes else tags.shape[axis] for axis in features)
        sums = layers.adaptive_windows(rows.shape, result)
        linear = layers.averages(sums) if is_mean else sums
        tags = call.each_row(
            rows.turn(tags), rows.shape, result, lambda x: Affine(call.name, result, (Term(x, linear),))
        )
        rows.whole, rows.shape = (
            tuple(1 if a in axes and a in features else n for a, n in enumerate(rows.whole)),
            result,
        )
        tags = rows.turn_back(tags)
    for axis in axes - set(features):
        tags = _over_time(call, tags, rows, axis, 1 if is_mean else tags.shape[axis])
    return tags.reshape(call.result.shape)


def _over_time(call: Call, tags: Array, rows: _Rows, axis: int, factor: int) -> Array:
    steps, means, frames = tags.shape[axis], dict[Expression, Expression](), []
    last_row_axis = tags.ndim - len(rows.shape) - 1
    read = call.tags.read(np.moveaxis(rows.turn(tags), rows.order.index(axis), last_row_axis), rows.shape)
    for first in range(0, len(read), steps):
        sequence = read[first : first + steps]
        _, sample, _ = aligned(sequence)
        if any(frame.step not in (step, ANY) for step, frame in enumerate(sequence)):
            raise Untraceable("adds up only some of the steps; return all steps, or their sum or mean")
        if (last := sequence[-1].expression) not in means:
            each_step = steady([frame.expression for frame in sequence], call.name)
            means[last] = Affine(
                call.name, rows.shape, (Term(each_step, Gain(last.size, np.asarray(factor, np.float32))),)
            )
        frames.append(Frame(means[last], MEAN, sample))
    rows.whole = (*rows.whole[:axis], 1, *rows.whole[axis + 1 :])
    return rows.turn_back(call.tags.make(frames, rows.shape))


@_rule("clone", "_to_copy", "copy")
def _copy(call: Call) -> Array:
    if not call.result.is_floating_point():
        raise Untraceable("rounds a signal to whole numbers; keep it in floating point")
    return np.array(np.broadcast_to(call.tags.of(call.arguments.get("src", call["self"])), call.result.shape))


RULES["zero"] = RULES["fill"] = lambda call: call.tags.of(call.result.clone())


@_rule("cat", "stack", "repeat", "flip", "roll", "index", "index_select", "pixel_unshuffle", "channel_shuffle")
def _move(call: Call) -> Array:
    """An operation that only moves elements does the same to their tags."""
    moved = "tensors" if "tensors" in call.arguments else "self"
    others = {key: value for key, value in call.arguments.items() if key != moved}
    if any(map(call.tags.is_traced, [*others.values(), *others.get("indices", ())])):
        raise Untraceable("picks elements by a signal; a chip's wiring is fixed")
    tags = tree_map_only(torch.Tensor, lambda each: torch.from_numpy(call.tags.of(each)).to(each.device), call[moved])
    return np.asarray(call.operation(tags, **others).cpu().numpy())


_NEURON = (
    "use a neuron of snnTorch, SpikingJelly, Norse or Sinabs that nmc reads; "
    "if this turns values into spikes, give nmc the spikes as its inputs"
)
_ALTERNATIVES = {
    ("gt", "ge", "lt", "le", "sign", "heaviside", "where", "floor", "round", "bernoulli", "poisson"): _NEURON,
    ("native_layer_norm", "native_group_norm"): "use BatchNorm, which folds into the weights",
    ("sigmoid", "tanh", "gelu", "silu", "elu", "leaky_relu", "hardtanh", "clamp"): "use a spiking neuron or a ReLU",
    ("_softmax", "_log_softmax", "max", "amax", "argmax"): (
        "a module may end in a maximum over time, and then a softmax or argmax over its classes; "
        "apply anything else to nmc's output"
    ),
    ("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"): "pad with zeros",
    ("_local_scalar_dense", "is_nonzero", "equal"): "a chip cannot branch on a signal, so take this out of forward",
}


def alternative(name: str) -> str:
    general = "use linear layers, convolutions, BatchNorm, pooling, sums, concatenation, ReLU and neurons"
    return next((advice for names, advice in _ALTERNATIVES.items() if name in names), general)
