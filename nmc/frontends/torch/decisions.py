"""What may follow a module's last layer: a softmax or argmax over the classes, and a maximum over time.

None of them is part of the network. Each element of their result is traced back to the signal that it was made from.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nmc.frontends.deep.expressions import Expression, Unsupported
from nmc.frontends.torch.tags import Frame, Tags, Tensor, indices, to_numpy
from nmc.ir.arrays import Array

SOFTMAX, LOG_SOFTMAX, ARGMAX, MAXIMUM = "softmax", "log_softmax", "argmax", "maximum"
_OF_RESULTS = {
    "_softmax": (SOFTMAX,),
    "_log_softmax": (LOG_SOFTMAX,),
    "argmax": (ARGMAX,),
    "amax": (MAXIMUM,),
    "max": (MAXIMUM, ARGMAX),
}
"""What each result of an operation is."""


class Undone(NamedTuple):
    """The signal behind a tensor, as (steps of its maximum, *the tensor's shape, classes of its argmax).

    The first and the last axis have length 1 where there is no such decision.
    """

    decisions: tuple[str, ...]
    tags: Array
    values: Array


class Decisions:
    def __init__(self, tags: Tags) -> None:
        self._tags = tags
        self._made: dict[Expression, Undone] = {}
        """With one axis for all elements of the result."""

    def follow(self, name: str, arguments: dict[str, Any], results: list[Tensor], fault: Unsupported) -> None:
        """Tag each result that is a decision. To any layer it remains as unsupported as `fault`."""
        axes = np.ravel(arguments["dim"] if arguments.get("dim") is not None else [])
        if name not in _OF_RESULTS or len(axes) != 1:
            return
        operand = self.undo(arguments["self"])
        axis = 1 + int(axes[0]) % arguments["self"].ndim
        for kind, result in zip(_OF_RESULTS[name], results, strict=False):
            if self._keeps_the_class(kind, operand, axis):
                mark = Unsupported(fault.name, fault.shape, fault.reason, fault.inputs)
                tags, values = (_by_element(each, kind, axis) for each in (operand.tags, operand.values))
                self._made[mark] = Undone((*operand.decisions, kind), tags, values)
                self._tags.write(result, self._tags.make([Frame(mark)], tuple(result.shape))[0])

    def _keeps_the_class(self, kind: str, operand: Undone, axis: int) -> bool:
        """A softmax scales each step by itself, so a maximum over time cannot be taken before it in place of after."""
        features = self._tags.feature_axes(operand.tags)
        if kind == MAXIMUM:
            line = np.moveaxis(operand.tags, axis, 0).reshape(operand.tags.shape[axis], -1)[:, 0]
            is_one_sample = len({self._tags.frame(tag).sample for tag in line}) == 1
            return axis not in features and is_one_sample and not operand.decisions
        return [each for each in features if operand.tags.shape[each] > 1] == [axis]

    def undo(self, tensor: Tensor) -> Undone:
        """A tensor that is not all the result of the same decisions stands for itself."""
        tags = self._tags.of(tensor)
        flat, parts = tags.ravel(), [self._made.get(each) for each in self._tags.expressions(tags)]
        made = [part for part in parts if part]
        if len(made) < len(parts) or len({(each.decisions, each.tags.shape[::2]) for each in made}) != 1:
            return Undone((), tags[None, ..., None], to_numpy(tensor)[None, ..., None])
        sources = [
            (self._made[self._tags.frame(tag).expression], at) for tag, at in zip(flat, indices(flat), strict=True)
        ]
        steps, _, classes = made[0].tags.shape
        shape = (steps, *tags.shape, classes)
        return Undone(
            made[0].decisions,
            np.stack([source.tags[:, at] for source, at in sources], axis=1).reshape(shape),
            np.stack([source.values[:, at] for source, at in sources], axis=1).reshape(shape),
        )


def _by_element(operand: Array, kind: str, axis: int) -> Array:
    """A copy as (steps, elements of the result, classes), with the axis that this decision removes at its end."""
    if kind in (MAXIMUM, ARGMAX):
        operand = operand.swapaxes(axis, 0 if kind == MAXIMUM else -1)
    return operand.reshape(len(operand), -1, operand.shape[-1]).copy()
