"""Choose the scales of the two ring buffers that sum a population's input, and round its weights to them."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, one_or_each, plain
from nmc.ir.parts import Linear
from nmc.ir.projections import Projection
from nmc.ir.rounding import Rounding
from nmc.jit import lean_kernel
from nmc.passes.quantise.scales import largest_scale
from nmc.targets.spinnaker import neurons
from nmc.targets.spinnaker.membranes import ROOM, LeakyMembrane
from nmc.targets.spinnaker.neurons import FRACTION
from nmc.targets.spinnaker.settings import RING_FULL
from nmc.targets.spinnaker.synapses import Wired

SPARE_WEIGHTS = 64
"""However quiet the profile, a ring buffer holds this many of its largest weight, if it has the synapses for it."""
LEARNING_SPARE_WEIGHTS = 16
"""The same where synapses learn, as each update rounds their weights down."""
FEWEST_SPARE_WEIGHTS = 4
"""The same at the least, where a slow membrane needs the range for itself."""
USUAL_SHIFT, ALPHA_SHIFT = 8, 13
"""An alpha synapse divides its input by the square of its time constant, and so needs more bits."""
SHARING_BITS = 2
"""The bits of its weights that a population gives up in order to have the same shifts as others, and share cores."""


@dataclass(frozen=True, eq=False)
class Rings:
    """Arrays have a value for the excitatory buffer and one for the inhibitory."""

    wired: Wired
    leaky: LeakyMembrane | None
    unit: Array
    """A buffer counts this current as 2 ** `bits`. If it differs between neurons, their resistances take that up."""
    bits: Array
    is_tight: bool
    """Whether the range of a slow membrane limits the buffers, so that neither may grow."""
    shifts: Array = field(default_factory=lambda: np.zeros(2, int))

    @property
    def used(self) -> Array:
        return np.array([receptor.heaviest > 0 for receptor in self.wired.receptors])

    @property
    def steady(self) -> Array:
        return np.array([receptor.steady for receptor in self.wired.receptors])

    @property
    def tilt(self) -> int:
        """How many bits finer the excitatory buffer is."""
        return 0 if self.is_tight else int(self.bits[0] - self.bits[1])

    def most_current(self) -> Array:
        """What a buffer builds up that saturates in every step."""
        return np.asarray(self.unit * np.max(self.used * self.steady * RING_FULL / np.exp2(self.bits)))

    def weight_scales(self) -> list[Any]:
        pairs = zip(self.wired.receptors, self.bits, strict=True)
        return [one_or_each(np.asarray(receptor.gain / self.unit * 2.0**bits)) for receptor, bits in pairs]


def ring_scales(populations: list[Wired], headroom: float, squeeze: float) -> list[Rings]:
    """The buffers hold `squeeze` times less than they otherwise would, but always their largest weight."""
    finest = [_finest(wired, headroom, squeeze) for wired in populations]
    tilts = defaultdict(list)
    for rings in finest:
        if rings.used.all():
            tilts[rings.wired.binary].append(rings.tilt)
    return [_with_shifts(_tilted(rings, median_high(tilts[rings.wired.binary] or [0]))) for rings in finest]


def _finest(wired: Wired, headroom: float, squeeze: float) -> Rings:
    membrane, receptors = wired.model.membrane, wired.receptors
    leaky = LeakyMembrane(wired, membrane) if isinstance(membrane, Linear) else None
    fixed_unit = np.asarray(2.0**-neurons.CONDUCTANCE_BITS if wired.conductances else 1.0)
    unit = receptors[not receptors[0].heaviest].gain if leaky else fixed_unit
    in_units = np.array([np.max(receptor.gain / unit) for receptor in receptors])
    heaviest, seen, possible = np.array([(each.heaviest, each.seen, each.possible) for each in receptors]).T * in_units
    spare = np.minimum((LEARNING_SPARE_WEIGHTS if wired.strongest else SPARE_WEIGHTS) * heaviest, possible)
    is_tight = False
    if leaky and not wired.conductances:
        steady = np.array([receptor.steady for receptor in receptors])
        affordable = largest_scale([(np.max(leaky.wanted_scale * leaky.resistance * unit) * steady, ROOM / 4)])
        is_tight = bool(np.any(affordable < spare))
        spare = np.clip(affordable, FEWEST_SPARE_WEIGHTS * heaviest, spare)
    held = np.maximum(np.maximum(headroom * seen, spare) / squeeze, heaviest)
    bits = np.floor(np.log2(RING_FULL / np.where(held > 0, held, held.max() or 1))).astype(int)
    return Rings(wired, leaky, unit, bits, is_tight)


def _tilted(rings: Rings, usual: int) -> Rings:
    """With the usual tilt, if that costs little. A buffer that is not used takes it for nothing."""
    excitatory, inhibitory = rings.bits
    if not rings.used[1]:
        return replace(rings, bits=np.array([excitatory, excitatory - usual]))
    if not rings.used[0]:
        return replace(rings, bits=np.array([inhibitory + usual, inhibitory]))
    tilt = usual if abs(usual - rings.tilt) <= SHARING_BITS and not rings.is_tight else rings.tilt
    return replace(rings, bits=np.array([min(excitatory, inhibitory + tilt), min(inhibitory, excitatory - tilt)]))


def _with_shifts(rings: Rings) -> Rings:
    """Both buffers must come to currents of one scale, which cannot overflow. Where no shift can do that, bits go."""
    if rings.leaky is None:
        bits = np.clip(rings.bits, 0, FRACTION)
        return replace(rings, bits=bits, shifts=FRACTION - bits)
    usual = ALPHA_SHIFT if rings.wired.receptors[0].synapse.alpha else USUAL_SHIFT
    most = np.clip(np.floor(np.log2(ROOM / RING_FULL / rings.steady)), 0, usual).astype(int)
    current_bits = np.min(rings.bits + most)
    bits = np.minimum(rings.bits, current_bits)
    return replace(rings, bits=bits, shifts=current_bits - bits)


def rounded_weights(projection: Projection, rings: Rings) -> tuple[Projection, Rounding]:
    positive, negative = scales = rings.weight_scales()
    projection = replace(projection, plasticity=None) if projection.plasticity else projection
    name, receptors = rings.wired.population.name, rings.wired.receptors
    fullest = max(each.seen * np.max(scale) for each, scale in zip(receptors, scales, strict=True))
    if np.ndim(positive) or np.ndim(negative):
        sparse = projection.to_sparse()
        of_target = np.broadcast_arrays(positive, negative)
        factor = np.where(sparse.weight > 0, of_target[0][sparse.post], of_target[1][sparse.post])
        projection, positive, negative = replace(sparse, weight=sparse.weight * factor), 1.0, 1.0
    given = plain(projection.weight, np.float32 if projection.weight.dtype == np.float32 else np.float64)
    weight = np.empty(given.shape, np.float32)  # which the simulator reads without a copy
    error, zeroed, worst, heaviest = _round_weights(given.reshape(-1), positive, negative, weight.reshape(-1))
    if heaviest > RING_FULL:
        raise FitError.over_limit(name, "units for one weight", heaviest, RING_FULL, "make its weights smaller")
    headroom = math.log2(RING_FULL / fullest) if fullest else None
    return replace(projection, weight=weight), Rounding(projection.name, error, zeroed, headroom, name, "weight", worst)


@lean_kernel
def _round_weights(given: Array, positive: float, negative: float, rounded: Array) -> tuple[float, int, float, float]:
    """The relative error, the number that became 0, the largest error in units and the largest weight, in one pass."""
    error, total, zeroed, worst, heaviest = 0.0, 0.0, 0, 0.0, 0.0
    positive_unit, negative_unit = 1 / positive, 1 / negative
    for k in range(len(given)):
        weight = np.float64(given[k])
        scale, unit = (positive, positive_unit) if weight > 0 else (negative, negative_unit)
        rounded[k] = whole = np.rint(weight * scale)
        moved = abs(whole - weight * scale)
        error += (moved * unit) ** 2
        total += weight * weight
        zeroed += (whole == 0) & (weight != 0)
        if moved > worst:  # seldom, so this is faster than `max`
            worst = moved
        if abs(whole) > heaviest:
            heaviest = abs(whole)
    return math.sqrt(error / total) if total else 0.0, zeroed, worst, heaviest
