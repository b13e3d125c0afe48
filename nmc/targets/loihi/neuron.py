"""Loihi's registers: as settings of the shared integer neuron, and those of its learning engine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.ir.formats import NumberFormat
from nmc.ir.integer import NO_CURRENT, Arithmetic, IntegerFormats, IntegerNeuron, Mode
from nmc.ir.network import Population
from nmc.ir.plasticity import Plasticity
from nmc.ir.records import migrates, stored_as
from nmc.ir.vocabulary import Feature

ONE = 4096
"""A decay of 1."""
UNIT = 64
"""Weights and thresholds are multiples of this."""
MAX_VOLTAGE = (1 << 23) - 1
FULL_WEIGHT, FULL_TRACE = 255, 127
"""Where the mantissa of a plastic weight, and a trace, saturate."""
WEIGHTED_SHIFT = 5
"""A term that has the weight as a factor is too wide for the learning engine, which drops this many bits of it."""

ARITHMETIC = Arithmetic(
    input_sum=NumberFormat(22, overflow="wrap"),
    state=NumberFormat(24, symmetric=True, rounding="zero", overflow="wrap"),
    threshold=NumberFormat(17, signed=False, exponents=(6, 6)),
    leak_bits=12,
    second_compartment=True,
)
FORMATS = IntegerFormats(
    arithmetic=ARITHMETIC,
    weight=NumberFormat(8, symmetric=True, exponents=(6, 14)),
    unsigned_weight=NumberFormat(8, signed=False, exponents=(6, 13)),
    bias=NumberFormat(13, symmetric=True, exponents=(0, 7)),
    leak=NumberFormat(13, signed=False),
    leaks=(0, ONE - 1),
    current_leaks=(1, ONE),
    timed_start=True,
)


@stored_as("loihi-learning-rule")
@dataclass(frozen=True, kw_only=True)
class LearningRule(Plasticity):
    """Pair STDP on the mantissa w of a weight, which runs from 0 to ±255. x is a source's trace, and y a target's.

    when the target fires:  w += x_mantissa * 2^x_exponent * x,  if `x_weighted` also times (w ∓ 255) / 32
    when the source fires:  w += y_mantissa * 2^y_exponent * y,  if `y_weighted` also times w / 32
    """

    feature: ClassVar[Feature] = Feature.STDP
    inhibits: bool
    weight_exponent: int
    x_impulse: int
    x_tau: int
    x_mantissa: int
    x_exponent: int
    x_weighted: bool
    y_impulse: int
    y_tau: int
    y_mantissa: int
    y_exponent: int
    y_weighted: bool

    @property
    def unit(self) -> float:
        """The weight of a mantissa of 1."""
        return UNIT * 2.0**self.weight_exponent

    @property
    def bounds(self) -> tuple[float, ...]:
        return 0.0, (-FULL_WEIGHT if self.inhibits else FULL_WEIGHT) * self.unit


@migrates("LoihiNeuron")
def from_registers(
    *,
    mode: Parameter = Mode.RESETS.value,
    decay_u: Parameter = ONE - 1,
    decay_u2: Parameter = NO_CURRENT,
    decay_v: Parameter = 0,
    threshold: Parameter = 1,
    refractory: Parameter = 1,
    vmin: Parameter = -MAX_VOLTAGE,
    vmax: Parameter = MAX_VOLTAGE,
    start: Parameter = 0,
    bias: Parameter = 0,
    initial_u: Parameter = 0,
    initial_v: Parameter = 0,
) -> IntegerNeuron:
    """A current leaks one more than its decay says, and the step of a spike counts as refractory."""
    return IntegerNeuron(
        arithmetic=ARITHMETIC,
        mode=mode,
        current_leak=decay_u + 1,
        current2_leak=decay_u2 + (decay_u2 != NO_CURRENT),
        leak=decay_v,
        threshold=threshold,
        refractory=refractory - 1,
        floor=vmin,
        ceiling=vmax,
        start=start,
        bias=bias,
        initial_current=initial_u,
        initial_voltage=initial_v,
    )


def neuron_of(population: Population) -> IntegerNeuron:
    """Neurons without a model are mapped as the plainest ones."""
    return population.model if isinstance(population.model, IntegerNeuron) else from_registers()


def compartments(population: Population) -> Array:
    """One for each neuron, one more to fire without a reset, and one more for a second current."""
    neuron = neuron_of(population)
    return np.asarray(
        1 + np.equal(neuron.mode, Mode.KEEPS).astype(int) + np.not_equal(neuron.current2_leak, NO_CURRENT)
    )
