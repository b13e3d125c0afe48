"""Find, in what `forward` returns, the signal that the network puts out in each step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from nmc.errors import InputError
from nmc.frontends.deep.assembly import refuse_unsupported
from nmc.frontends.deep.expressions import Affine, Expression, Term
from nmc.frontends.linear import Gain
from nmc.frontends.torch.decisions import ARGMAX, MAXIMUM
from nmc.frontends.torch.tags import ANY, MEAN, Frame, Tensor, Untraceable, steady
from nmc.frontends.torch.tracer import Tracer
from nmc.ir.arrays import Array

_SHOWN_STEPS = 6
_EACH_STEP = "the network puts out each step, and its classes are read in the same way"


@dataclass
class Output:
    expression: Expression
    expected: dict[tuple[int, int], Array]
    """What the module gave, flat, by sample and step. The step may be MEAN."""
    factor: float = 1.0
    """The module's values over the expression's."""
    notes: list[str] = field(default_factory=list)
    decode: str | None = None
    """How the module reduces its steps, if it does."""


def chosen(result: Any, choice: int | str) -> list[Tensor]:
    """The part of a result that is the output: one tensor, or one for each step."""
    if isinstance(result, tuple | Mapping):
        parts: dict[Any, Any] = (
            dict(enumerate(result.values())) | dict(result) if isinstance(result, Mapping) else dict(enumerate(result))
        )
        if choice not in parts:
            raise InputError(f"forward returns {len(result)} things, and none of them is output={choice!r}")
        result = parts[choice]
    elif choice != 0:
        raise InputError(f"forward returns one thing, so output={choice!r} has no meaning")
    tensors = result if isinstance(result, list) else [result]
    if not tensors or not all(isinstance(each, torch.Tensor) for each in tensors):
        raise InputError(f"the output of forward is a {type(result).__name__}; choose a tensor with output=")
    return tensors


class Collector:
    """Takes the output of each call of `forward`."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._rows: list[tuple[Frame, Array]] = []
        self._unsupported: list[Expression] = []
        self._decisions: dict[str, None] = {}

    def add(self, tensor: Tensor, step: int) -> None:
        """`step` is that of a value which the module computed from its input alone."""
        tags = self._tracer.tags
        if not tags.is_traced(tensor):
            raise InputError("the module's output does not depend on its input through PyTorch's operations")
        decisions, tagged, values = self._tracer.decisions.undo(tensor)
        self._decisions |= dict.fromkeys(decisions)
        if ARGMAX not in decisions:
            tagged, values = tagged[..., 0], values[..., 0]
        if MAXIMUM not in decisions:
            tagged, values = tagged[0], values[0]
        features = tags.feature_axes(tagged)
        order = [axis for axis in range(tagged.ndim) if axis not in features] + features
        shape = tuple(tagged.shape[axis] for axis in features)
        try:
            frames = tags.read(tagged.transpose(order), shape)
        except Untraceable as fault:
            if fault.args:
                raise InputError(f"nmc cannot import this model: its output {fault}") from None
            self._unsupported += tags.expressions(tagged)
            return
        frames = [frame._replace(step=step) if frame.step == ANY else frame for frame in frames]
        self._rows += zip(frames, values.transpose(order).reshape(-1, math.prod(shape)).copy(), strict=True)

    def output(self, steps: int) -> Output:
        refuse_unsupported([*self._unsupported, *{frame.expression for frame, _ in self._rows}])
        self._check_order(steps)
        by_step = {frame.step: frame.expression for frame, _ in self._rows}
        expected = {(frame.sample, frame.step): values for frame, values in self._rows if frame.sample != ANY}
        if list(by_step) == [MEAN]:
            output = _totalled(*_unscaled(by_step[MEAN]), expected, steps)
        elif len(by_step) == 1 < steps:
            output = _last_step(by_step[steps - 1], expected, steps)
        else:
            output = Output(steady([by_step[step] for step in sorted(by_step)], "the output"), expected)
        if MAXIMUM in self._decisions and not output.decode:
            output.decode = "max"
            output.notes.append(f"the module returns the maximum over its {steps} steps; {_EACH_STEP}")
        if left_out := " and ".join(each for each in self._decisions if each != MAXIMUM):
            output.notes.append(f"the network ends before the module's {left_out}, which keeps the class")
        return output

    def _check_order(self, steps: int) -> None:
        """A network puts out its steps in order, so the module must return them so, or else one reduction of them."""
        by_sample: dict[int, list[int]] = {}
        for frame, _ in self._rows:
            by_sample.setdefault(frame.sample, []).append(frame.step)
        for returned in by_sample.values():
            if returned not in (list(range(steps)), [steps - 1]) and set(returned) != {MEAN}:
                raise InputError(
                    f"nmc cannot import this model: it runs {steps} steps, and its output holds {_listed(returned)}. "
                    "Return all steps in their order, the last one, or their sum, mean or maximum; "
                    "and check time_axis"
                )
        if list(by_sample) != list(range(self._tracer.samples)):
            raise InputError(
                f"nmc cannot import this model: its output does not hold the example's {self._tracer.samples} samples "
                "in their order; check time_axis, and that the example has a batch axis"
            )


def _listed(steps: list[int]) -> str:
    shown = ", ".join("the mean" if step == MEAN else str(step) for step in steps[:_SHOWN_STEPS])
    return f"step{'s' * (len(steps) > 1)} {shown}{', ...' * (len(steps) > _SHOWN_STEPS)}"


def _unscaled(expression: Expression) -> tuple[Expression, float]:
    """Without the single positive factors that it ends in, and their product."""
    factor = 1.0
    while True:
        match expression:
            case Affine(terms=[Term(operand, Gain(factor=gain), 0)], bias=None) if gain.ndim == 0 and gain > 0:
                expression, factor = operand, factor * float(gain)
            case _:
                return expression, factor


def _totalled(expression: Expression, factor: float, expected: dict[tuple[int, int], Array], steps: int) -> Output:
    total = "sum" if math.isclose(factor, steps) else "mean" if math.isclose(factor, 1, rel_tol=1e-6) else "scaled sum"
    note = f"the module returns a {total} over its {steps} steps; {_EACH_STEP}"
    return Output(expression, expected, factor, [note], "mean" if total == "mean" else "sum")


def _last_step(expression: Expression, expected: dict[tuple[int, int], Array], steps: int) -> Output:
    total, factor = _unscaled(expression)
    if summand := _summand(total, steps):
        return _totalled(
            summand, factor * steps, {(sample, MEAN): each for (sample, _), each in expected.items()}, steps
        )
    if expression.reach >= steps - 1 > 1:
        raise InputError(
            "nmc cannot import this model: its output keeps a state in plain tensors; "
            "use the framework's leaky integrator for that"
        )
    return Output(expression, expected, notes=[f"the module returns its last step; {_EACH_STEP}"], decode="last")


def _summand(total: Expression, steps: int) -> Expression | None:
    """What was added in the last step, if this is a running sum over all steps."""
    added: list[Expression] = []
    while len(added) < steps - 1:
        terms: Sequence[Term] = total.terms if isinstance(total, Affine) and total.bias is None else ()
        plain = {
            term.delay: term.operand for term in terms if isinstance(term.linear, Gain) and term.linear.is_identity
        }
        if len(terms) != 2 or plain.keys() != {0, 1}:
            return None
        added.append(plain[0])
        total = plain[1]
    return steady([total, *added[::-1]], "the output")
