"""How the steps of a classifier's output become one score for each class. The largest score is the class."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.spikes import Raster


def _mean(values: Array) -> Array:
    return np.asarray(values.cumsum(axis=1) / np.arange(1, values.shape[1] + 1)[:, None])


def _steps_since_first_spike(values: Array) -> Array:
    return np.asarray(np.logical_or.accumulate(values > 0, axis=1).cumsum(axis=1))


DECODERS: dict[str, Callable[[Array], Array]] = {
    "sum": lambda values: values.cumsum(axis=1),
    "mean": _mean,
    "max": lambda values: np.maximum.accumulate(values, axis=1),
    "last": lambda values: values,
    "first-spike": _steps_since_first_spike,
}
"""From the output as (samples, steps, classes), the scores that a run would give if it ended after each step."""
BY_TOTALS = ("sum", "mean")
"""These two choose the same class."""


def scores(output: Raster, decode: str) -> Array:
    """(samples, classes), after the last step."""
    if decode in BY_TOTALS:
        return output.totals() / (output.steps if decode == "mean" else 1)
    return DECODERS[decode](output.to_dense())[:, -1]
