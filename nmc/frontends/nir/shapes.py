"""The shapes in which an export passes the type check of `nir.read`.

That check wants the same shape at both ends of an edge, and NIR has no node that makes an image of a flat signal. So a
population that a matrix feeds is written flat, and the convolutions that read it are written as matrices.
"""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from nmc.frontends.nir.layers import Shape, same_padding
from nmc.ir.network import Network
from nmc.ir.projections import Conv, Projection, Sparse

Form = Literal["scale", "pool", "convolution", "matrix"]
MOST_UNROLLED_WEIGHTS = 1 << 26
"""Where convolutions would become larger matrices than this, they stay as they are, and the type check fails."""


class Shapes:
    """The shape of each population's node, and the form of each projection."""

    def __init__(self, network: Network, biased: dict[str, np.ndarray]) -> None:
        """`biased` holds the bias of each population that needs a node to add it."""
        self.biased, self.is_checked = biased, True
        self.of = self._natural(network)
        for name, bias in biased.items():
            if not any(isinstance(each, Conv) and by_channel(bias, each) is not None for each in network.into(name)):
                self.of[name] = (network[name].size,)
        while misfits := [each.target for each in network.projections if not self._fits(each)]:
            self.of |= {name: (network[name].size,) for name in misfits}
        unrolled = [each for each in network.projections if isinstance(each, Conv) and self.form(each) == "matrix"]
        if sum(math.prod(each.sizes) for each in unrolled) > MOST_UNROLLED_WEIGHTS:
            self.of, self.is_checked = self._natural(network), False

    @staticmethod
    def _natural(network: Network) -> dict[str, Shape]:
        shapes = {population.name: population.shape for population in network.populations}
        convolutions = [each for each in network.projections if isinstance(each, Conv)]
        shapes |= {conv.target: _ends(conv)[1] for conv in convolutions}
        return shapes | {conv.source: _ends(conv)[0] for conv in convolutions}

    def form(self, projection: Projection) -> Form:
        needs_bias = projection.target in self.biased
        if isinstance(projection, Sparse) and _is_one_to_one(projection) and not needs_bias:
            return "scale"
        if not isinstance(projection, Conv) or nir_padding(projection) is None:
            return "matrix"
        if self.is_checked and self.of[projection.source] != _ends(projection)[0]:
            return "matrix"
        if pool_kind(projection) and not needs_bias:
            return "pool"
        # The nir package takes a kernel's height for its width too.
        rows, columns = projection.weight.shape[2:]
        is_typed = rows == columns or is_1d(projection) or is_same(projection)
        return "convolution" if is_typed or not self.is_checked else "matrix"

    def output(self, projection: Projection) -> Shape:
        """The shape that the projection's node puts out."""
        form = self.form(projection)
        if isinstance(projection, Conv) and form != "matrix":
            return _ends(projection)[1]
        return self.of[projection.source] if form == "scale" else (projection.sizes[1],)

    def _fits(self, projection: Projection) -> bool:
        return len(self.of[projection.target]) == 1 or self.output(projection) == self.of[projection.target]


def _is_one_to_one(sparse: Sparse) -> bool:
    sources, targets = sparse.sizes
    return (
        sources == targets > 1
        and np.ndim(sparse.delay) == 0
        and np.array_equal(sparse.start, np.arange(sources + 1))
        and np.array_equal(sparse.post, np.arange(targets))
    )


def is_1d(conv: Conv) -> bool:
    """Whether it is one row high, with a kernel that Conv2d would get wrong."""
    return bool(conv.input_shape[1] == conv.weight.shape[2] == 1 < conv.weight.shape[3] and conv.padding[0] == (0, 0))


def _ends(conv: Conv) -> tuple[Shape, Shape]:
    taken, given = conv.input_shape, conv.output_shape
    return (taken[::2], given[::2]) if is_1d(conv) else (taken, given)


def is_same(conv: Conv) -> bool:
    return conv.stride == (1, 1) and conv.padding == tuple(same_padding(conv.window(axis)) for axis in (0, 1))


def nir_padding(conv: Conv) -> tuple[int, int] | str | None:
    """The padding as NIR states it, or None if it cannot."""
    is_even = all(before == after for before, after in conv.padding)
    is_square = conv.weight.shape[2] == conv.weight.shape[3]
    if is_same(conv) and not (is_even and is_square):
        return "same"
    return (conv.padding[0][0], conv.padding[1][0]) if is_even else None


def pool_kind(conv: Conv) -> str | None:
    """The pooling node that does what this convolution does, if there is one."""
    is_depthwise = conv.groups == conv.input_shape[0] == len(conv.weight)
    if not is_depthwise or conv.dilation != (1, 1) or is_1d(conv) or not isinstance(nir_padding(conv), tuple):
        return None
    shares = {"SumPool2d": 1.0, "AvgPool2d": 1 / math.prod(conv.weight.shape[2:])}
    return next((kind for kind, share in shares.items() if (conv.weight == np.float64(share)).all()), None)


def by_channel(bias: np.ndarray, conv: Conv) -> np.ndarray | None:
    """The bias of each output channel, if it is the same all over each."""
    rows = bias.reshape(len(conv.weight), -1)
    return rows[:, 0] if (rows == rows[:, :1]).all() else None
