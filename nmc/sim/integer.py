"""The update of `nmc.ir.integer.IntegerNeuron`, for every chip that uses it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.integer import NO_CURRENT, Arithmetic, IntegerNeuron, Mode
from nmc.jit import lean_kernel, subkernel
from nmc.sim.dynamics import Dynamics, dynamics, parameter_table

_COLUMNS = (
    *("mode", "current_leak", "current2_leak", "leak", "threshold", "most_spikes", "refractory"),
    *("floor", "ceiling", "start", "bias", "initial_current", "initial_voltage", "graded"),
)
MODE, CURRENT_LEAK, CURRENT2_LEAK, LEAK, THRESHOLD, MOST_SPIKES, REFRACTORY = range(7)
FLOOR, CEILING, START, BIAS, INITIAL_CURRENT, INITIAL_VOLTAGE, GRADED = range(7, len(_COLUMNS))

STATE_FIELDS = 8
CURRENT, CURRENT2, VOLTAGE, VOLTAGE2, RESTING, CLIPPED, OVERFLOWS, SATURATIONS = range(STATE_FIELDS)
RESETS, READOUT, SUBTRACTS = int(Mode.RESETS), int(Mode.READOUT), int(Mode.SUBTRACTS)


class _Rule(NamedTuple):
    """An `Arithmetic` in the plain numbers that a kernel reads."""

    sum_bits: int
    sum_shift: int
    state_bits: int
    lowest: int
    saturates: bool
    leak_bits: int
    positive_rounding: int
    negative_rounding: int
    """What is added to a product of that sign before its fraction is dropped."""
    always_leaks: bool
    input_leaks: bool
    second_compartment: bool
    threshold_shift: int
    margin: int
    """How far the voltage must lie above the threshold."""


def _rule(arithmetic: Arithmetic) -> _Rule:
    up = (1 << arithmetic.leak_bits) - 1
    half = 1 << arithmetic.leak_bits - 1
    roundings = {"down": (0, 0), "up": (up, up), "zero": (0, up), "nearest": (half, half)}
    positive_rounding, negative_rounding = roundings[arithmetic.state.rounding]
    return _Rule(
        sum_bits=arithmetic.input_sum.bits,
        sum_shift=arithmetic.sum_shift,
        state_bits=arithmetic.state.bits,
        lowest=int(arithmetic.state.lowest),
        saturates=arithmetic.signs_apart,
        leak_bits=arithmetic.leak_bits,
        positive_rounding=positive_rounding,
        negative_rounding=negative_rounding,
        always_leaks=arithmetic.always_leaks,
        input_leaks=arithmetic.input_leaks,
        second_compartment=arithmetic.second_compartment,
        threshold_shift=arithmetic.threshold.exponents[0],
        margin=0 if arithmetic.fires_at_threshold else 1,
    )


class _Integer(Dynamics):
    def __init__(self, model: IntegerNeuron, size: int) -> None:
        self.kernel = _kernel(model.arithmetic)
        self.table = parameter_table(*(getattr(model, name) for name in _COLUMNS), dtype=np.int64)
        self.states = np.zeros((size, STATE_FIELDS), np.int64)
        self.step = 0

    def voltages(self) -> Array:
        return self.states[:, VOLTAGE].copy()

    def advance(self, drive: Array, out: Array) -> None:
        self.kernel(self.table, self.states, self.step, drive, out)
        self.step += len(out)

    def peaks(self) -> dict[str, Array]:
        return {"overflows": self.states[:, OVERFLOWS].copy(), "saturations": self.states[:, SATURATIONS].copy()}


dynamics.register(IntegerNeuron, lambda model, size, sample: _Integer(model, size))


@subkernel
def _leaked(rule: _Rule, value: int, leak: int) -> int:
    rounding = rule.negative_rounding if value < 0 else rule.positive_rounding
    kept = (value * ((1 << rule.leak_bits) - leak) + rounding) >> rule.leak_bits
    if rule.always_leaks and kept == value:
        return int(value - np.sign(value))
    return kept


@subkernel
def _fitted(rule: _Rule, value: int, bits: int, state: Array) -> int:
    """The value as a signed register of these bits holds it. Anything else than the value itself is an overflow."""
    half = 1 << bits - 1
    if -half <= value < half:
        return value
    state[OVERFLOWS] += 1
    if rule.saturates:
        return min(max(value, -half), half - 1)
    return ((value + half) & (2 * half - 1)) - half


@subkernel
def _advance_current(rule: _Rule, model: Array, state: Array, which: int, sums: Array) -> int:
    """`sums` has this step's input on each receptor."""
    current, leak = state[CURRENT + which], model[CURRENT_LEAK + which]
    if not rule.input_leaks:
        current = _leaked(rule, current, leak)
    if rule.saturates:
        excitation = int(sums[2 * which])
        inhibition = int(sums[2 * which + 1]) if len(sums) > 2 * which + 1 else 0
        _fitted(rule, current + excitation, rule.state_bits, state)
        _fitted(rule, current + inhibition, rule.state_bits, state)
        arriving = excitation + inhibition
    else:
        whole = int(np.floor(sums[which])) >> rule.sum_shift << rule.sum_shift if rule.sum_shift else int(sums[which])
        arriving = _fitted(rule, whole, rule.sum_bits, state)
    current = _fitted(rule, current + arriving, rule.state_bits, state)
    if rule.input_leaks:
        current = _leaked(rule, current, leak)
    state[CURRENT + which] = current
    return int(current)


@subkernel
def _integrated(rule: _Rule, model: Array, state: Array, bias: int, sums: Array) -> int:
    """Advance the currents, and give the new voltage before it is clipped."""
    kept = _leaked(rule, state[VOLTAGE], model[LEAK])
    first, second = _advance_current(rule, model, state, 0, sums), 0
    if len(sums) > (2 if rule.saturates else 1) and model[CURRENT2_LEAK] != NO_CURRENT:
        second = _advance_current(rule, model, state, 1, sums)
        if rule.second_compartment:
            second += _leaked(rule, state[VOLTAGE2], (1 << rule.leak_bits) - 1)
            second = state[VOLTAGE2] = min(max(second, model[FLOOR]), model[CEILING])
    if rule.saturates:  # here too the order of the terms would matter
        _fitted(rule, abs(kept - state[VOLTAGE]) + abs(first + second) + abs(bias), rule.state_bits, state)
    return kept + _fitted(rule, first + bias, rule.state_bits, state) + second


@subkernel
def _clipped(rule: _Rule, model: Array, state: Array, voltage: int) -> int:
    """Nothing is lost where a reset, or a floor that the network asked for, would take the excess anyway."""
    if model[FLOOR] <= voltage <= model[CEILING]:
        return voltage
    above = voltage > model[CEILING]
    lost = (model[MODE] != RESETS or model[GRADED] == 1) if above else model[FLOOR] == rule.lowest
    if lost and (model[MODE] == READOUT or model[GRADED] == 1):
        state[OVERFLOWS] += 1
    elif lost:
        state[CLIPPED] = voltage
    return int(model[CEILING] if above else model[FLOOR])


@subkernel
def _fire(rule: _Rule, model: Array, state: Array) -> int:
    threshold = model[THRESHOLD] << rule.threshold_shift
    fires = state[VOLTAGE] >= threshold + rule.margin
    # A clipped voltage can change a spike only once it has come back across the threshold.
    if state[CLIPPED] and fires == (state[CLIPPED] < 0):
        state[SATURATIONS] += 1
    if not fires:
        return 0
    if model[MODE] == SUBTRACTS:
        spikes = min((state[VOLTAGE] - rule.margin) // max(threshold, 1), model[MOST_SPIKES])
        state[VOLTAGE] -= spikes * threshold
        return int(spikes)
    if model[MODE] == RESETS:
        state[VOLTAGE] = 0
        state[RESTING] = model[REFRACTORY]
    return 1


@subkernel
def _advance_neuron(rule: _Rule, model: Array, state: Array, now: int, sums: Array) -> int:
    if now == model[START]:
        state[CURRENT] = model[INITIAL_CURRENT]
        state[VOLTAGE] = model[INITIAL_VOLTAGE]
    bias = model[BIAS] if now >= model[START] else 0
    state[VOLTAGE] = _clipped(rule, model, state, _integrated(rule, model, state, bias, sums))
    if state[RESTING] > 0:
        state[RESTING] -= 1
        state[VOLTAGE] = 0
    value = int(state[VOLTAGE] >> rule.threshold_shift * model[GRADED])
    if model[MODE] == READOUT:
        return value
    spikes = _fire(rule, model, state)
    return spikes * value if model[GRADED] else spikes


@cache
def _kernel(arithmetic: Arithmetic) -> Callable[[Array, Array, int, Array, Array], None]:
    """Compiled for one chip, so that the branches of the others cost nothing."""
    rule = _rule(arithmetic)

    @lean_kernel
    def advance(table: Array, states: Array, first_step: int, drive: Array, out: Array) -> None:
        shared = len(table) == 1
        for step in range(len(out)):
            for j in range(len(states)):
                model = table[0 if shared else j]
                out[step, j] = _advance_neuron(rule, model, states[j], first_step + step, drive[step, :, j])

    return advance
