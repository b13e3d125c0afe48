"""Find the unit of which all the numbers of a neuron are whole multiples, so that it needs no rounding at all."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array, plain
from nmc.ir.inbox import Inbox
from nmc.jit import lean_kernel, subkernel

FLOAT32_ERROR, FLOAT64_ERROR = 3e-7, 1e-13
"""Relative: a few roundings."""


def whole_scales(box: Inbox, others: Array, most: Array, exact: Array) -> Array:
    """For each neuron, the least scale up to `most` that makes its weights and its row of `others` whole; else NaN.

    Numbers may be off by the rounding of a float32, unless the neuron is flagged as `exact`.
    """
    sizes = np.abs(box.weight), np.abs(others)
    of_weights = np.where(box.fan_in > 0, box.reduce(np.minimum, np.where(sizes[0] > 0, sizes[0], np.inf)), np.inf)
    smallest = np.minimum(of_weights, np.where(sizes[1] > 0, sizes[1], np.inf).min(axis=1))
    scale = np.where(np.isfinite(smallest), np.nan, 1.0)
    tolerance = np.where(exact, FLOAT64_ERROR, FLOAT32_ERROR)
    _search(
        box._replace(weight=sizes[0]), plain(sizes[1], np.float64), smallest, most * (1 + tolerance), tolerance, scale
    )
    return scale


def grid_levels(weights: list[Array], most: int) -> int | None:
    """The fewest steps of the heaviest weight, up to `most`, that leave all the weights whole. One must not be 0."""
    values = np.concatenate([weight.ravel() for weight in weights], dtype=np.float64)
    box = Inbox(np.array([0, len(values)]), np.zeros(0, np.int32), np.zeros(0, np.uint16), values)
    heaviest = np.abs(values).max(keepdims=True)
    (levels,) = whole_scales(box, np.zeros((1, 1)), most / heaviest, np.zeros(1, bool)) * heaviest
    return None if np.isnan(levels) else round(levels)


@subkernel
def _all_whole(values: Array, scale: float, tolerance: float) -> bool:
    for value in values:  # noqa: SIM110, since numba takes no generators
        if abs(value * scale - np.rint(value * scale)) > tolerance * value * scale:
            return False
    return True


@lean_kernel
def _search(box: Inbox, others: Array, smallest: Array, most: Array, tolerance: Array, scale: Array) -> None:
    """The smallest number is one unit, or two, or three, and so on. A wrong guess fails at its first few numbers."""
    for neuron in range(len(scale)):
        weights, error = box.weight[box.start[neuron] : box.start[neuron + 1]], tolerance[neuron]
        units = 1
        while np.isnan(scale[neuron]) and units <= most[neuron] * smallest[neuron]:
            guess = units / smallest[neuron]
            if _all_whole(others[neuron], guess, error) and _all_whole(weights, guess, error):
                scale[neuron] = guess
            units += 1
