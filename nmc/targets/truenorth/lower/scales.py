"""Each neuron has a scale of its own: how many of the chip's units make one of the user's."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.inbox import Inbox
from nmc.passes.quantise.common_unit import whole_scales
from nmc.passes.quantise.scales import largest_scale
from nmc.targets.truenorth.lower.plain import PlainNeurons
from nmc.targets.truenorth.settings import CoreSettings

WIDEST_IN_TERMS = 4
"""Where that keeps a number exact, a weight may be this many times the chip's largest, as a sum of several terms."""
HEADROOM = 4
"""How many times the largest profiled potential must fit the chip, where the scale is free to choose."""


def whole_scale(neurons: PlainNeurons, box: Inbox, core: CoreSettings) -> Array:
    """The least scale at which all that a neuron's potential can be is whole, or NaN where the chip has none."""
    levels = np.abs(np.column_stack(list(neurons.levels().values())))
    most = largest_scale([(box.heaviest, WIDEST_IN_TERMS * core.max_weight), (levels.max(axis=1), core.max_threshold)])
    return whole_scales(box, levels, most, exact=given_in_integers(neurons, box))


def given_in_integers(neurons: PlainNeurons, box: Inbox) -> Array:
    levels = np.array(list((neurons.levels() | {"floor": neurons.floor}).values()))
    fractions = box.reduce(np.add, box.weight != np.rint(box.weight)) + (levels != np.rint(levels)).sum(axis=0)
    return np.asarray(fractions == 0)


def finest_scale(neurons: PlainNeurons, heaviest: Array, peak: Array | float, core: CoreSettings) -> Array:
    """The largest at which the weights, the registers and the `peak` of the potential fit."""
    leak = np.where(neurons.is_gate, neurons.threshold, neurons.bias)
    extent = np.nan_to_num(np.abs([neurons.threshold, neurons.reset_value, neurons.initial]), posinf=0.0).sum(axis=0)
    limits = [(heaviest, core.max_weight), (np.nan_to_num(leak, posinf=0.0, neginf=0.0), core.max_leak - 1)]
    # Only linear reset wraps. Under the other the potential saturates, far below anything that it returns from.
    room = np.maximum(2 * extent, HEADROOM * peak * neurons.subtracts)
    return np.nan_to_num(largest_scale([*limits, (room, core.max_threshold)]), posinf=1.0)
