"""The one integer neuron. A chip sets it with an `Arithmetic`, and `nmc.sim.integer` runs it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nmc.ir.arrays import Parameter
from nmc.ir.formats import NumberFormat
from nmc.ir.neurons import Model
from nmc.ir.vocabulary import VALUES, Signal

NO_CURRENT = -1
"""In place of the leak of a second current, for a neuron that has one current."""


class Mode(IntEnum):
    """What a neuron does at its threshold."""

    RESETS = 0
    """It fires, and its voltage goes to 0."""
    KEEPS = 1
    """It fires and keeps its voltage, which a synapse from itself then lowers."""
    READOUT = 2
    """It never fires, and puts out its voltage."""
    SUBTRACTS = 3
    """It fires once for each threshold that it can take off its voltage."""


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """What all neurons of a chip share."""

    input_sum: NumberFormat
    """The summed weights of one step."""
    state: NumberFormat
    """Currents and voltages. Its `rounding` applies to what a leak leaves. A voltage always saturates."""
    threshold: NumberFormat
    leak_bits: int
    """A leak of n takes n / 2^leak_bits of a state in each step."""
    always_leaks: bool = False
    """Whether a state that is not 0 loses at least 1 in each step."""
    input_leaks: bool = False
    """Whether a current leaks after it takes a step's input, and not before."""
    second_compartment: bool = False
    """Whether the second current passes through a voltage of its own, which keeps the least share that it can."""
    fires_at_threshold: bool = False
    """Whether the test is ≥, and not >."""
    sum_shift: int = 0
    """The low bits that the summed weights of a step lose. Only weights on graded spikes reach down to them."""

    @property
    def signs_apart(self) -> bool:
        """Whether current c takes its positive weights on receptor 2c, and its negative ones on 2c + 1.

        A current that saturates depends on the order in which spikes arrive. From the two sums the simulator can tell
        whether any order would saturate it, and counts that as an overflow.
        """
        return self.state.overflow == "saturate"


@dataclass(frozen=True, eq=False, kw_only=True)
class IntegerNeuron(Model):
    """With q the summed weights of a step, and leaked(x, n) = x × (1 − n / 2^leak_bits), rounded:

    i = leaked(i, current_leak) + q, and likewise for a second current
    v = leaked(v, leak) + the currents + bias, held between floor and ceiling, or 0 while refractory
    at the threshold, do as `mode` says
    """

    arithmetic: Arithmetic
    mode: Parameter
    current_leak: Parameter
    current2_leak: Parameter = NO_CURRENT
    leak: Parameter
    threshold: Parameter
    """The mantissa."""
    most_spikes: int = 1
    """In one step, for a neuron that subtracts."""
    refractory: Parameter = 0
    """The steps after a spike for which the voltage stays 0."""
    floor: Parameter
    ceiling: Parameter
    start: Parameter = 0
    """The step before which `bias`, `initial_current` and `initial_voltage` are written. Until then all three are 0."""
    bias: Parameter = 0
    initial_current: Parameter = 0
    initial_voltage: Parameter = 0
    graded: bool = False
    """Whether a spike carries the voltage, in whole steps of the threshold. A readout then sends it in every step."""

    @property
    def receptors(self) -> int:
        return 4 if self.arithmetic.signs_apart else 2

    @property
    def spiking(self) -> bool:
        return not self.graded and bool(np.any(np.not_equal(self.mode, Mode.READOUT)))

    @property
    def signal(self) -> Signal:
        return Signal.counts(self.most_spikes) if self.spiking else VALUES


@dataclass(frozen=True, kw_only=True)
class IntegerFormats:
    """What a chip with integer neurons can store, which is all that `nmc.passes.quantise` knows of it."""

    arithmetic: Arithmetic
    weight: NumberFormat
    unsigned_weight: NumberFormat | None = None
    """For the magnitudes of a projection whose weights have one sign, where the chip gains a bit by that."""
    bias: NumberFormat
    leak: NumberFormat
    leaks: tuple[int, int]
    current_leaks: tuple[int, int]
    """The least and the greatest, of a voltage and of a current."""
    coarse_leaks: bool = False
    """Whether rounding moves a leak so far that weights and biases should make up for it."""
    subtracts: bool = False
    """Whether a neuron can subtract its threshold. Otherwise synapses from itself do that."""
    most_spikes: int = 1
    shared_rows: bool = False
    """Whether sources with the same weights share their memory, so that rounding should not tell them apart."""
    timed_start: bool = False
    """Whether an initial state can be written, and a bias too, in the step in which input can first arrive."""
    thresholds: int = 1 << 30
    weight_grids: int = 1 << 30
    """How many distinct thresholds a core holds, and how many exponents for weights."""
