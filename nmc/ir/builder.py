"""Build a network in Python, one population and projection at a time."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Model, Poisson
from nmc.ir.projections import Conv, Dense, Projection, Sparse


class NetworkBuilder:
    """Builds a `Network`: add populations, join them with projections, and then call `build`.

    A projection takes no time unless it is given a `delay`, and a loop needs one of at least a step.

    Args:
        dt: The length of a step in seconds, if the network has one.
    """

    def __init__(self, dt: float | None = None) -> None:
        self._dt = dt
        self._populations: list[Population] = []
        self._projections: list[Projection] = []

    def add(self, name: str, shape: int | tuple[int, ...], model: Model) -> Population:
        """Add a population, and return it for use in projections.

        Args:
            name: A name of its own.
            shape: The number of neurons, or a shape such as (channels, height, width).
            model: What its neurons do, such as ``nmc.LIF(0.9)``. A parameter of the model may be one value, or one for
                each neuron: flat, or in the population's shape.
        """
        if not (name and isinstance(name, str)) or not isinstance(model, Model):
            raise InputError(f"a population needs a name as text and a model such as nmc.IF(), not {name!r}, {model!r}")
        if np.asarray(shape).dtype.kind not in "iu":
            raise InputError(f"population {name!r} has shape {shape}; it needs whole numbers")
        extents = tuple(int(n) for n in np.atleast_1d(shape))
        varied = {key: np.array(value) for key, value in model.parameters().items() if np.ndim(value)}
        flat = {key: value.ravel() if value.shape == extents else value for key, value in varied.items()}
        self._populations.append(Population(name, extents, model.with_parameters(flat)))
        return self._populations[-1]

    def input(self, name: str, shape: int | tuple[int, ...]) -> Population:
        """Add a population that plays the inputs of a run, and return it."""
        return self.add(name, shape, Input())

    def dense(self, source: Population, target: Population, weight: Any, **more: Any) -> None:
        """Join every neuron of `source` to every neuron of `target`. `weight` is a matrix of (targets, sources).

        Keyword Args:
            delay: The steps that a spike takes. The default is 0.
            receptor: Which of the target's synapses it feeds. The default is 0.
            plasticity: A rule by which the weights change, such as `STDP`.
        """
        dense = Dense(**_ends(source, target), weight=np.array(weight), **more)
        if dense.weight.shape != (wanted := (target.size, source.size)):
            raise InputError(
                f"projection {dense.name} needs a weight of (targets, sources) = {wanted}, not {dense.weight.shape}"
            )
        self._projections.append(dense)

    def conv(
        self,
        source: Population,
        target: Population,
        weight: Any,
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        **more: Any,
    ) -> None:
        """Join two populations of (channels, height, width) by a convolution.

        `weight`, `stride`, `padding`, `dilation` and `groups` are as in PyTorch's Conv2d.
        The keywords of `dense` work too.
        """
        ends = _ends(source, target)
        if len(source.shape) != 3:
            raise InputError(f"a convolution needs (channels, height, width), but {source.name!r} is {source.shape}")
        (channels, height, width), (pad_y, pad_x) = source.shape, _pair("padding", padding)
        conv = Conv(
            **ends,
            weight=np.array(weight),
            input_shape=(channels, height, width),
            stride=_pair("stride", stride),
            padding=((pad_y, pad_y), (pad_x, pad_x)),
            dilation=_pair("dilation", dilation),
            **more,
        )
        if len(target.shape) == 3 and target.shape != conv.output_shape:
            raise InputError(f"projection {conv.name} gives {conv.output_shape}, but {target.name!r} is {target.shape}")
        self._projections.append(conv)

    def sparse(self, source: Population, target: Population, pre: Any, post: Any, weight: Any, **more: Any) -> None:
        """Add a synapse from neuron ``pre[i]`` of `source` to neuron ``post[i]`` of `target`, for each i.

        The keywords are those of `dense`. `weight` and `delay` are single values, or have one for each synapse.
        """
        ends = _ends(source, target)
        sizes = source.size, target.size
        self._projections.append(Sparse.from_edges(sizes, pre, post, weight=weight, **ends, **more))

    def build(self, *outputs: Population, decode: str = "sum") -> Network:
        """Return the `Network`, with these outputs. `decode` says how a class is read from their steps."""
        names = tuple(map(_name, outputs))
        return Network(_seeded(self._populations), tuple(self._projections), names, self._dt, decode=decode)


def _seeded(populations: list[Population]) -> tuple[Population, ...]:
    """Give each Poisson source without a seed its own, or they would all fire alike."""
    taken = {p.model.seed for p in populations if isinstance(p.model, Poisson)}
    free = (seed for seed in count() if seed not in taken)
    return tuple(
        replace(p, model=replace(p.model, seed=next(free)))
        if isinstance(p.model, Poisson) and p.model.seed is None
        else p
        for p in populations
    )


def _name(population: Population) -> str:
    if not isinstance(population, Population):
        raise InputError(f"a population is given as what `add` or `input` returned, not as {population!r:.60}")
    return population.name


def _ends(source: Population, target: Population) -> dict[str, Any]:
    return {"source": _name(source), "target": _name(target)}


def _pair(name: str, value: int | tuple[int, int]) -> tuple[int, int]:
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iu" or numbers.shape not in ((), (1,), (2,)):
        raise InputError(f"a convolution's {name} is a whole number, or one for y and one for x, not {value!r}")
    down, across = np.broadcast_to(numbers, 2)
    return int(down), int(across)
