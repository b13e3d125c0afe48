"""Kernels for neurons that are solved in continuous time, which is counted in steps.

Synapses are known in closed form. The membrane and adaptation follow by Runge-Kutta steps whose length is chosen for
each neuron, so no neuron's result depends on its neighbours.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import lean_kernel, subkernel
from nmc.jit.lanes import fused
from nmc.sim import composed, updates
from nmc.sim.composed import CONDUCTS, HALF_DECAY, LOG_DECAY, REVERSAL, RISE, SLOW_VALUE, VALUE, Tiles
from nmc.sim.updates import HELD, LANES, VOLTAGE

LINEAR, EXPONENTIAL, SQUID, TRAUB = range(4)

COLUMNS = (
    "leak",
    "drive_gain",
    "drive",
    "knee",
    "slope",
    "sodium",
    "potassium",
    "sodium_reversal",
    "potassium_reversal",
    "gate_offset",
    "dt_ms",
)
LEAK, DRIVE_GAIN, DRIVE, KNEE, SLOPE, SODIUM, POTASSIUM, SODIUM_REVERSAL, POTASSIUM_REVERSAL, GATE_OFFSET, DT = (
    composed.RESET_SHARE + (1 + column) * LANES for column in range(len(COLUMNS))
)
"""A model's further fields. A linear membrane follows dv/dt = DRIVE + DRIVE_GAIN * current - LEAK * v."""

STATE_FIELDS = updates.STATE_FIELDS + 4
GATE_M, GATE_H, GATE_N, STRIDE = range(updates.STATE_FIELDS * LANES, STATE_FIELDS * LANES, LANES)
"""STRIDE is the length of the next Runge-Kutta step."""

V, M, H, N, FIRST_SLOW = range(5)
"""Places in the vector that is solved for."""

TOLERANCE = 1e-7
"""Of one Runge-Kutta step, both absolute and relative."""
MOST_ATTEMPTS = 100_000
GENTLE_RATE = 0.5
"""Up to this rate a step, `runge_kutta` errs by about a millionth of the distance to a steady equilibrium."""
GENTLE_SYNAPSE_RATE = 0.25
"""Likewise for the share of a synapse's charge."""

# Cash and Karp (1990): the moments and weights of six stages, then the weights of the fifth and fourth orders.
_MOMENTS = np.array([0, 1 / 5, 3 / 10, 3 / 5, 1, 7 / 8])
_STAGES = np.array(
    [
        [0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0],
        [3 / 10, -9 / 10, 6 / 5, 0, 0],
        [-11 / 54, 5 / 2, -70 / 27, 35 / 27, 0],
        [1631 / 55296, 175 / 512, 575 / 13824, 44275 / 110592, 253 / 4096],
    ]
)
_FIFTH = np.array([37 / 378, 0, 250 / 621, 125 / 594, 0, 512 / 1771])
_ERROR = _FIFTH - np.array([2825 / 27648, 0, 18575 / 48384, 13525 / 55296, 277 / 14336, 1 / 4])
_SAFETY, _LEAST_GROWTH, _MOST_GROWTH = 0.9, 0.2, 5.0


class Work(NamedTuple):
    """Room for one neuron's solution, and for one tile's rates."""

    values: Array
    trial: Array
    slopes: Array
    """(stages, values)"""
    rates: Array

    @classmethod
    def of(cls, adaptations: int) -> Work:
        size = FIRST_SLOW + adaptations
        return cls(np.zeros(size), np.zeros(size), np.zeros((len(_MOMENTS), size)), np.zeros(7 * LANES))


PULL_START, PULL_MIDDLE, PULL_END, PUSH_START, PUSH_MIDDLE, PUSH_END, SOLVED = range(0, 7 * LANES, LANES)
"""In `Work.rates`: dv/dt = push - pull * v at three moments of the step, and v at its end."""


@subkernel
def _linoid(x: float, scale: float) -> float:
    """x / (exp(x / scale) - 1), with its limit at 0."""
    return float(x / np.expm1(x / scale)) if x else scale


@subkernel
def _gate_slopes(kind: int, v: float, dt: float, values: Array, slopes: Array) -> None:
    """`v` is in mV above the gates' offset. Each pair is a gate's rates of opening and closing, per ms."""
    if kind == SQUID:
        m = 0.1 * _linoid(25 - v, 10.0), 4 * np.exp(-v / 18)
        h = 0.07 * np.exp(-v / 20), 1 / (1 + np.exp((30 - v) / 10))
        n = 0.01 * _linoid(10 - v, 10.0), 0.125 * np.exp(-v / 80)
    else:
        m = 0.32 * _linoid(13 - v, 4.0), 0.28 * _linoid(v - 40, 5.0)
        h = 0.128 * np.exp((17 - v) / 18), 4 / (1 + np.exp((40 - v) / 5))
        n = 0.032 * _linoid(15 - v, 5.0), 0.5 * np.exp((10 - v) / 40)
    slopes[M] = dt * (m[0] - (m[0] + m[1]) * values[M])
    slopes[H] = dt * (h[0] - (h[0] + h[1]) * values[H])
    slopes[N] = dt * (n[0] - (n[0] + n[1]) * values[N])


@subkernel
def _slopes(tile: Tiles, j: int, kind: int, held: bool, moment: float, values: Array, slopes: Array) -> None:
    model, current = tile.model, 0.0
    v = min(values[V], model[updates.THRESHOLD + j]) if kind == EXPONENTIAL and model[SLOPE + j] else values[V]
    for receptor in range(len(tile.synapses)):
        synapse = tile.synapses[receptor]
        size = synapse[VALUE + j] + moment * synapse[RISE + j]
        if size != 0:
            force = synapse[REVERSAL + j] - synapse[CONDUCTS + j] * v
            current += size * np.exp(moment * synapse[LOG_DECAY + j]) * force
    for part in range(len(tile.adaptation)):
        slow, value = tile.adaptation[part], values[FIRST_SLOW + part]
        current -= (1 - slow[composed.RAISES + j]) * value
        slope = slow[composed.COUPLING + j] * v - slow[composed.SLOW_DECAY + j] * value
        slopes[FIRST_SLOW + part] = 0.0 if held and slow[composed.PAUSES + j] else slope
    rest = 0.0
    if kind == EXPONENTIAL and model[SLOPE + j]:
        rest = model[SLOPE + j] * np.exp((v - model[KNEE + j]) / model[SLOPE + j])
    elif kind >= SQUID:
        current += model[SODIUM + j] * values[M] ** 3 * values[H] * (model[SODIUM_REVERSAL + j] - v)
        current += model[POTASSIUM + j] * values[N] ** 4 * (model[POTASSIUM_REVERSAL + j] - v)
        _gate_slopes(kind, v - model[GATE_OFFSET + j], model[DT + j], values, slopes)
    slope = model[DRIVE + j] + model[DRIVE_GAIN + j] * current + model[LEAK + j] * (rest - v)
    slopes[V] = 0.0 if held and kind < SQUID else slope


@subkernel
def _attempt(tile: Tiles, j: int, kind: int, held: bool, moment: float, stride: float, work: Work) -> float:
    """Leave one step's result in `work.trial`, and return its error as a multiple of the tolerance."""
    values, trial, slopes = work.values, work.trial, work.slopes
    for stage in range(len(_MOMENTS)):
        for i in range(len(values)):
            trial[i] = values[i]
            for earlier in range(stage):
                trial[i] += stride * _STAGES[stage, earlier] * slopes[earlier, i]
        _slopes(tile, j, kind, held, moment + stride * _MOMENTS[stage], trial, slopes[stage])
    worst = 0.0
    for i in range(len(values)):
        change, error = 0.0, 0.0
        for stage in range(len(_MOMENTS)):
            change += _FIFTH[stage] * slopes[stage, i]
            error += _ERROR[stage] * slopes[stage, i]
        trial[i] = values[i] + stride * change
        error = abs(stride * error) / (TOLERANCE * (1 + abs(values[i])))
        worst = max(worst, error) if np.isfinite(error) else np.inf
    return worst


@subkernel
def _raised(tile: Tiles, j: int, values: Array) -> float:
    total = 0.0
    for part in range(len(tile.adaptation)):
        total += tile.adaptation[part, composed.RAISES + j] * values[FIRST_SLOW + part]
    return total


@subkernel
def _jump(tile: Tiles, j: int, values: Array, spikes: float) -> None:
    for part in range(len(tile.adaptation)):
        slow = tile.adaptation[part]
        values[FIRST_SLOW + part] = (
            slow[composed.KEPT + j] * values[FIRST_SLOW + part] + slow[composed.JUMP + j] * spikes
        )


@subkernel
def _solve(tile: Tiles, j: int, kind: int, work: Work) -> float:
    """Take `work.values` through one step. Returns 1 if an exponential membrane fired in it, and NaN on failure."""
    model, state, values = tile.model, tile.state, work.values
    moment, held, fired = 0.0, state[HELD + j] > 0, 0.0
    for _ in range(MOST_ATTEMPTS):
        stride = min(state[STRIDE + j], 1 - moment)
        error = _attempt(tile, j, kind, held, moment, stride, work)
        is_last = stride == 1 - moment
        if error > 1 or stride == state[STRIDE + j]:
            state[STRIDE + j] = min(stride * min(max(_SAFETY * error**-0.2, _LEAST_GROWTH), _MOST_GROWTH), 1.0)
        if error > 1:
            continue
        moment += stride
        for i in range(len(values)):
            values[i] = work.trial[i]
        if kind == EXPONENTIAL and not held and values[V] - _raised(tile, j, values) > model[updates.LEVEL + j]:
            if fired:  # a second spike waits for the next step
                return fired
            values[V] = model[updates.RESET_VALUE + j] + model[composed.RESET_SHARE + j] * state[VOLTAGE + j]
            _jump(tile, j, values, 1.0)
            held, fired = model[updates.REFRACTORY + j] > 0, 1.0
        if is_last:
            return fired
    return np.nan


@subkernel
def _step(tile: Tiles, j: int, kind: int, reset: int, work: Work) -> float:
    """One neuron's step and its output."""
    model, state, values = tile.model, tile.state, work.values
    values[V], values[M], values[H], values[N] = (
        state[VOLTAGE + j],
        state[GATE_M + j],
        state[GATE_H + j],
        state[GATE_N + j],
    )
    for part in range(len(tile.adaptation)):
        values[FIRST_SLOW + part] = tile.adaptation[part, SLOW_VALUE + j]
    output = _solve(tile, j, kind, work)
    if np.isnan(output):
        return output
    v, raised = values[V], _raised(tile, j, values)
    if kind == LINEAR:
        output = composed.fire(model, state, j, updates.settled(model, state, j, v, reset), raised, reset, False)
    else:
        if kind >= SQUID:
            output = 1.0 * (not state[HELD + j] and v - raised > model[updates.LEVEL + j] and v < state[VOLTAGE + j])
        state[VOLTAGE + j] = v
        state[HELD + j] = model[updates.REFRACTORY + j] if output else max(state[HELD + j] - 1, 0.0)
        output = v if reset == updates.NON_SPIKING else output
    if output and kind != EXPONENTIAL and reset != updates.NON_SPIKING:
        _jump(tile, j, values, output)
    state[GATE_M + j], state[GATE_H + j], state[GATE_N + j] = values[M], values[H], values[N]
    for part in range(len(tile.adaptation)):
        tile.adaptation[part, SLOW_VALUE + j] = values[FIRST_SLOW + part]
    return output


@subkernel
def _linear_rates(tile: Tiles, rates: Array, lanes: int) -> None:
    model = tile.model
    for j in range(lanes):
        rates[PULL_START + j] = rates[PULL_MIDDLE + j] = rates[PULL_END + j] = model[LEAK + j]
        rates[PUSH_START + j] = rates[PUSH_MIDDLE + j] = rates[PUSH_END + j] = model[DRIVE + j]
    for receptor in range(len(tile.synapses)):
        synapse = tile.synapses[receptor]
        for j in range(lanes):
            start, rise = model[DRIVE_GAIN + j] * synapse[VALUE + j], model[DRIVE_GAIN + j] * synapse[RISE + j]
            middle = (start + rise / 2) * synapse[HALF_DECAY + j]
            end = (start + rise) * synapse[HALF_DECAY + j] * synapse[HALF_DECAY + j]
            rates[PULL_START + j] += start * synapse[CONDUCTS + j]
            rates[PULL_MIDDLE + j] += middle * synapse[CONDUCTS + j]
            rates[PULL_END + j] += end * synapse[CONDUCTS + j]
            rates[PUSH_START + j] = fused(start, synapse[REVERSAL + j], rates[PUSH_START + j])
            rates[PUSH_MIDDLE + j] = fused(middle, synapse[REVERSAL + j], rates[PUSH_MIDDLE + j])
            rates[PUSH_END + j] = fused(end, synapse[REVERSAL + j], rates[PUSH_END + j])


@subkernel
def runge_kutta(v: float, start: tuple[float, float], middle: tuple[float, float], end: tuple[float, float]) -> float:
    """One classical step of dv/dt = push - pull * v, from (push, pull) at three moments.

    A strong pull makes most of its error, so the next two terms of the series for a steady pull are added.
    """
    first = fused(-start[1], v, start[0])
    second = fused(-middle[1], fused(first, 0.5, v), middle[0])
    third = fused(-middle[1], fused(second, 0.5, v), middle[0])
    fourth = fused(-end[1], v + third, end[0])
    squared = middle[1] * middle[1]
    beyond = squared * squared * fused(middle[1], -1 / 720, 1 / 120)
    solved: float = fused(fused(second + third, 2.0, first + fourth), 1 / 6, fused(first, beyond, v))
    return solved


@subkernel
def _gentle_steps(tile: Tiles, rates: Array, lanes: int) -> int:
    """One classical Runge-Kutta step for a whole tile. It leaves NaN, and counts it, where that is too coarse."""
    state, stiff = tile.state, 0
    _linear_rates(tile, rates, lanes)
    for j in range(lanes):
        start, end = (rates[PUSH_START + j], rates[PULL_START + j]), (rates[PUSH_END + j], rates[PULL_END + j])
        solved = runge_kutta(state[VOLTAGE + j], start, (rates[PUSH_MIDDLE + j], rates[PULL_MIDDLE + j]), end)
        is_stiff = updates.larger(abs(rates[PULL_START + j]), abs(rates[PULL_END + j])) > GENTLE_RATE
        rates[SOLVED + j] = np.nan if is_stiff else solved
        stiff += is_stiff
    return stiff


@subkernel
def _fire_solved(tile: Tiles, j: int, v: float, reset: int) -> float:
    return composed.fire(
        tile.model, tile.state, j, updates.settled(tile.model, tile.state, j, v, reset), 0.0, reset, False
    )


@subkernel
def tile_step(
    tile: Tiles, work: Work, kind: int, reset: int, gentle: bool, drive: Array, first: int, result: Array
) -> bool:
    """`gentle` is for a linear membrane with slow synapses and no adaptation. Returns whether all were solved."""
    lanes, rates = min(LANES, len(result)), work.rates
    composed.feed(tile, drive, first, lanes)
    if gentle and not _gentle_steps(tile, rates, lanes):
        for j in range(lanes):
            result[j] = _fire_solved(tile, j, rates[SOLVED + j], reset)
        return True
    for j in range(lanes):
        if gentle and not np.isnan(rates[SOLVED + j]):
            result[j] = _fire_solved(tile, j, rates[SOLVED + j], reset)
        else:
            result[j] = _step(tile, j, kind, reset, work)
        if np.isnan(result[j]):
            return False
    return True


@lean_kernel
def advance(population: Tiles, work: Work, kind: int, reset: int, gentle: bool, drive: Array, out: Array) -> bool:
    for index in range(len(population.state)):
        tile, first = composed.tile_of(population, index), index * LANES
        for step in range(len(out)):
            if not tile_step(tile, work, kind, reset, gentle, drive[step], first, out[step, first:]):
                return False
    return True
