"""What a neuron's threshold test makes of a voltage."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.ir.parts import Firing


def fires(firing: Firing, voltage: Parameter) -> Array:
    test = np.greater if firing.test == ">" else np.greater_equal
    return np.asarray(test(voltage, firing.threshold))


def first_to_fire(threshold: Parameter, test: str, margin: Parameter = 0.0) -> Array:
    """The least whole voltage that passes. One within `margin` of the threshold counts as a tie."""
    return np.asarray(np.floor(threshold + margin) + 1 if test == ">" else np.ceil(threshold - margin))
