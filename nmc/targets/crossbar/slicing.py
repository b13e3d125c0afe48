"""How an integer weight is spread over devices, and the choice of that spread."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.targets.crossbar import devices
from nmc.targets.crossbar.settings import (
    MAX_BITS,
    ArraySettings,
    ConverterSettings,
    CrossbarSettings,
    DeviceSettings,
    WeightSettings,
)

NEAR_BEST = 1.1
"""More slices are not worth their columns once the error is within this factor of the least."""
MOST_CHOSEN_BITS = 8
_BELL = np.arctanh(np.linspace(-0.99, 0.99, 100)) / np.arctanh(0.99)
"""Quantiles of typical weights, from −1 to 1."""


@dataclass(frozen=True)
class Slicing:
    """weight = Σ digit[s] × place[s]. Each slice is read by its own converter, from one column or from a pair."""

    widths: tuple[int, ...]
    """Bits, most significant slice first."""
    paired: bool

    @property
    def columns(self) -> int:
        """Those of one neuron."""
        return len(self.widths) * (2 if self.paired else 1)

    @property
    def largest(self) -> int:
        return (1 << sum(self.widths) - (not self.paired)) - 1

    @cached_property
    def place(self) -> Array:
        return np.array([1 << sum(self.widths[s + 1 :]) for s in range(len(self.widths))])

    @cached_property
    def top(self) -> Array:
        """The highest level of a device in each slice."""
        return np.array([(1 << width) - 1 for width in self.widths])

    @cached_property
    def offset(self) -> Array:
        """The level that stands for digit 0. Without pairs, the first slice is offset by half of its range."""
        return np.array([0 if s or self.paired else 1 << width - 1 for s, width in enumerate(self.widths)])

    @cached_property
    def column_codes(self) -> Array:
        """The weight, bits and offset of each of a neuron's columns, as (3, columns)."""
        signs = [1, -1] if self.paired else [1]
        weight = np.outer(self.place, signs).ravel()
        return np.array([weight, np.repeat(self.widths, len(signs)), np.repeat(self.offset, len(signs))])

    def digit_range(self, stuck: Array) -> tuple[Array, Array]:
        """The least and greatest digits, (rows, sites, slices), that devices (rows, sites, slices, 1 or 2) can hold."""
        top = self.top[:, None]
        low, high = (stuck == devices.STUCK_ON) * top, (stuck != devices.STUCK_OFF) * top
        if self.paired:
            return low[..., 0] - high[..., 1], high[..., 0] - low[..., 1]
        return low[..., 0] - self.offset, high[..., 0] - self.offset

    def digits(self, weight: Array) -> Array:
        """The plain digits, on a new last axis."""
        if self.paired:
            return np.asarray(np.sign(weight)[..., None] * (np.abs(weight)[..., None] // self.place & self.top))
        return np.asarray(((weight[..., None] + self.largest + 1) // self.place & self.top) - self.offset)

    def digits_within(self, weight: Array, low: Array, high: Array) -> Array:
        """Digits in these ranges that come close to the weights.

        Pairs hold signed digits, so a weight has several spellings, such as 3 = 4 − 1. From the top, each slice takes
        the digit nearest its plain one that leaves a remainder which the slices below can reach.
        """
        digits, rest = np.empty_like(low), weight
        least, most = low @ self.place, high @ self.place
        for s, place in enumerate(self.place):
            least, most = least - low[..., s] * place, most - high[..., s] * place
            first, last = -((most - rest) // place), (rest - least) // place
            plain = np.sign(rest) * (np.abs(rest) // place)
            nearest = (2 * rest - least - most + place) // (2 * place)
            digit = np.where(first <= last, np.clip(plain, first, last), nearest)
            digits[..., s] = np.clip(digit, low[..., s], high[..., s])
            rest = rest - digits[..., s] * place
        return digits


class _Analog(NamedTuple):
    """The settings that the error of a weight depends on."""

    array: ArraySettings
    device: DeviceSettings
    weights: WeightSettings
    converter: ConverterSettings


def choose_slicing(chip: CrossbarSettings) -> Slicing:
    """The fewest slices whose predicted error meets the tolerance, or comes near the least that any reach."""
    return _chosen(_Analog(chip.array, chip.device, chip.weights, chip.converter))


@lru_cache(maxsize=16)  # a compile asks dozens of times
def _chosen(chip: _Analog) -> Slicing:
    widest, paired = chip.device.levels.bit_length() - 1, chip.weights.encoding == "differential"
    held = [Slicing(widths, paired) for widths in _options(chip.weights, paired) if max(widths) <= widest]
    if not held:
        raise InputError(
            f"no such slicing fits devices of {chip.device.levels} levels, which hold 1 to {widest} bits each; "
            "change weights.bits, weights.slices, weights.slicing or device.levels"
        )
    errors = {s: _predicted_error(chip, s) for s in held if s.columns <= chip.array.columns}
    if not errors:
        raise InputError(
            f"one neuron takes {min(s.columns for s in held)} columns, but array.columns is {chip.array.columns}; "
            "raise it, or lower weights.bits"
        )
    enough = max(chip.weights.tolerance, NEAR_BEST * min(errors.values()))
    return min((s for s in errors if errors[s] <= enough), key=lambda s: (s.columns, errors[s]))


def device_error(chip: CrossbarSettings | _Analog, slicing: Slicing) -> float:
    """The σ that devices and converters add to a weight, over the largest, where weights are bell-shaped."""
    weights = np.rint(_BELL * slicing.largest).astype(np.int64)
    levels = np.abs(slicing.digits(weights) + slicing.offset)
    variances = [_reading_variance(chip, level, top) for level, top in zip(levels.T, slicing.top, strict=True)]
    return math.sqrt(np.dot(slicing.place.astype(float) ** 2, variances)) / slicing.largest


def _predicted_error(chip: _Analog, slicing: Slicing) -> float:
    """With that of rounding to the bits."""
    return math.hypot(device_error(chip, slicing), 1 / math.sqrt(12) / slicing.largest)


def _options(weights: WeightSettings, paired: bool) -> list[tuple[int, ...]]:
    sign = 0 if paired else 1
    if isinstance(weights.slicing, tuple):
        bits, count = sum(weights.slicing) - sign, len(weights.slicing)
        if not 1 <= bits <= MAX_BITS or weights.bits not in (None, bits) or weights.slices not in (None, count):
            raise InputError(
                f"weights.slicing gives {weights.encoding} weights of {bits} bits in {count} slices; it must give "
                f"1 to {MAX_BITS} bits, and agree with weights.bits and weights.slices where those are set"
            )
        return [weights.slicing]
    spread = _even if weights.slicing == "even" else _unbalanced
    return [
        widths
        for bits in ([weights.bits] if weights.bits else range(1, MOST_CHOSEN_BITS + 1))
        for count in range(1, bits + sign + 1)
        if weights.slices in (None, count)
        for widths in spread(bits + sign, count)
    ]


def _even(bits: int, count: int) -> Iterator[tuple[int, ...]]:
    yield tuple(bits // count + (s < bits % count) for s in range(count))


def _unbalanced(bits: int, count: int, least: int = 1) -> Iterator[tuple[int, ...]]:
    """Every split whose slices never narrow toward the least significant."""
    if count == 1:
        yield (bits,)
        return
    for first in range(least, bits // count + 1):
        yield from ((first, *rest) for rest in _unbalanced(bits - first, count - 1, first))


def _reading_variance(chip: CrossbarSettings | _Analog, level: Array, top: int) -> float:
    """In levels², for each active row of a slice whose devices are at these levels, after the converter has rounded."""
    device, array, rows = chip.device, chip.array, min(chip.weights.active_rows, chip.array.rows)
    target = device.g_min_us + (device.g_max_us - device.g_min_us) / top * np.append(level, [top, 0])
    variance, (high, low) = devices.variance(device, target), devices.aged(device, target[-2:])
    one_row = variance[:-2].mean() + (variance[-1] if chip.weights.encoding == "differential" else 0)
    # The far end of a column delivers 1 / cosh of its current. The levels of all its cells must shrink to match.
    length = min(array.rows * math.sqrt(array.wire_ohm * 1e-6 * (3 * low + high) / 4), 20)
    step = (high - low) / top / ((1 + math.cosh(length)) / 2)
    return _rounded_variance(math.sqrt(rows * one_row) / step, chip.converter.step) / rows


def _rounded_variance(sigma: float, step: float) -> float:
    """Of Gaussian noise about a code, after rounding to codes `step` apart."""
    if sigma > step or step > 1:
        return sigma**2 + step**2 / 12
    tails = (math.erfc((code - 0.5) * step / (sigma * math.sqrt(2))) * (2 * code - 1) for code in range(1, 8))
    return sum(tails) * step**2 if sigma else 0.0
