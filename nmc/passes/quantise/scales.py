"""A scale is how many of the chip's units make one of the user's: many for precision, too few to overflow."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from nmc.ir.arrays import Array, Parameter


def largest_scale(limits: Iterable[tuple[Parameter, Parameter]]) -> Array:
    """The largest scale at which every (magnitude, the most that the chip holds of it) fits; inf if all are 0."""
    scale = np.asarray(np.inf)
    with np.errstate(divide="ignore"):
        for magnitude, most in limits:
            scale = np.minimum(scale, np.divide(most, np.abs(magnitude)))
    return np.asarray(scale)


def power_of_two(scale: Parameter) -> Array:
    """The largest one that is at most `scale`, and 1 where nothing bounds it. Under it, whole numbers stay exact."""
    return np.asarray(np.exp2(np.floor(np.log2(np.where(np.isfinite(scale), scale, 1.0)))))


def keeping_bias(scale: Array, bias: Parameter, finer: Array | None = None) -> Array:
    """The largest scale up to this one at which the bias is whole, since its error would add up in every step.

    A bias of less than a unit becomes one unit if that takes no more than the scale `finer`.
    """
    scale, size = np.broadcast_arrays(scale, np.abs(bias))
    units = np.maximum(np.floor(size * scale), size * (scale if finer is None else finer) >= 1)
    return np.asarray(np.divide(units, size, out=scale.copy(), where=units > 0))
