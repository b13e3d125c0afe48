"""How Loihi stores weights and delays, and what that costs in memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.plasticity import Plasticity
from nmc.targets.loihi.neuron import FULL_WEIGHT, UNIT

MAX_REFRACTORY = 63
MAX_DELAY = 63
"""One step to travel, and 62 in the dendritic accumulator."""
LEAST_DELAY_BITS = 3
LEAST_INDEX_BITS = 6
MANTISSA_BITS = 8
MISSING_WIDTH = 7
"""Loihi has no weights of this many bits."""
LARGEST_STEP = 1 << 14

WORD_BITS = 64
HEADER_BITS = 10
ENTRY_SYNAPSES = 60


class WeightRange(NamedTuple):
    """All that decides which formats can hold a set of synapses. Weights are in units of 64."""

    low: int
    high: int
    step: int
    """The largest power of two that divides every weight."""
    longest_delay: int

    @classmethod
    def of(cls, weight: Array, longest_delay: int) -> WeightRange:
        levels = (weight // UNIT).astype(np.int32).ravel()
        used_bits = int(np.bitwise_or.reduce(levels)) | LARGEST_STEP
        lowest_used_bit = used_bits & -used_bits
        return cls(int(levels.min(initial=0)), int(levels.max(initial=0)), lowest_used_bit, longest_delay)

    def join(self, other: WeightRange) -> WeightRange:
        return WeightRange(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            step=min(self.step, other.step),
            longest_delay=max(self.longest_delay, other.longest_delay),
        )

    def format(self) -> SynapseFormat:
        """The narrowest one. It has more weight bits than a mantissa if none will do."""
        largest = max(-self.low, self.high, self.step)
        mixed = self.low < 0 < self.high
        weight_bits = (largest // self.step).bit_length() + mixed
        return SynapseFormat(
            sign="mixed" if mixed else "inhibitory" if self.low < 0 else "excitatory",
            exponent=largest.bit_length() - MANTISSA_BITS,
            weight_bits=MANTISSA_BITS if weight_bits == MISSING_WIDTH else weight_bits,
            delay_bits=max(self.longest_delay - 1, 0).bit_length(),
        )


class SynapseFormat(NamedTuple):
    """A weight is 64 × mantissa × 2^exponent. Fewer weight bits drop the low bits of the mantissa."""

    sign: str
    exponent: int
    weight_bits: int
    delay_bits: int
    rule: Plasticity | None = None

    @classmethod
    def learning(cls, rule: Plasticity, longest_delay: int) -> SynapseFormat:
        """All the bits of a mantissa, and the exponent that puts the last of them at the rule's bound."""
        strongest = max(rule.bounds, key=abs, default=UNIT)
        full = int(np.sign(strongest)) * FULL_WEIGHT
        exponent = round(np.log2(strongest / full / UNIT))
        return WeightRange(min(full, 0), max(full, 0), 1, longest_delay).format()._replace(exponent=exponent, rule=rule)

    @property
    def bits(self) -> int:
        return self.weight_bits + self.delay_bits

    def mantissas(self, weight: Array) -> Array:
        return np.asarray(weight * (2.0**-self.exponent / UNIT)).astype(np.int64)


def core_delay_bits(longest: int) -> int:
    """A core with b delay bits holds a spike for up to 2^b − 2 steps after the one in which it travels."""
    return max(min(longest, MAX_DELAY).bit_length(), LEAST_DELAY_BITS)


def index_bits(compartments: int) -> int:
    return max((compartments - 1).bit_length(), LEAST_INDEX_BITS)


def words(bits: Array | int) -> Array:
    return np.asarray(-(-bits // WORD_BITS))
