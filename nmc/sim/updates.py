"""Floating-point update kernels for the plain neurons: those that `Leaky` and `Izhikevich` make.

Neurons lie in tiles of LANES, with each field at a fixed offset in its tile, and an update has no branches. That lets
the compiler work on several neurons at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nmc.ir.arrays import Array, Parameter, aligned_zeros
from nmc.jit import lean_kernel, subkernel, vector_subkernel
from nmc.jit.lanes import where

LANES = 128

_FILTER_COLUMNS = ("current_decay", "current_gain", "current2_decay", "current2_gain", "input_bias")
LEAKY_COLUMNS = (*_FILTER_COLUMNS, "decay", "gain", "bias", "floor", "level", "threshold", "reset_value", "refractory")
IZHIKEVICH_COLUMNS = (*_FILTER_COLUMNS, "a", "b", "c", "d", "offset", "threshold", "dt_ms")
CURRENT_DECAY, CURRENT_GAIN, CURRENT2_DECAY, CURRENT2_GAIN, INPUT_BIAS = range(0, 5 * LANES, LANES)
DECAY, GAIN, BIAS, FLOOR, LEVEL, THRESHOLD, RESET_VALUE, REFRACTORY = range(5 * LANES, 13 * LANES, LANES)
A, B, C, D, OFFSET, APEX, DT = range(5 * LANES, 12 * LANES, LANES)

STATE_FIELDS = 7
VOLTAGE, CURRENT, CURRENT2, HELD, PEAK_DRIVE, PEAK_CURRENT, PEAK_VOLTAGE = range(0, STATE_FIELDS * LANES, LANES)
RECOVERY = HELD

RESETS = ("value", "subtract", "subtract-late", "subtract-guarded", "none", None)
TO_VALUE, SUBTRACT, SUBTRACT_LATE, SUBTRACT_GUARDED, NO_RESET, NON_SPIKING = range(6)


def tiled(fields: dict[int, Parameter], width: int, neurons: int) -> Array:
    """Enough tiles for these neurons, each of `width` fields. `fields` gives values by offset; the rest are 0."""
    tiles = aligned_zeros((-(-neurons // LANES), width * LANES))
    for offset, value in fields.items():
        fill(tiles, offset, value)
    return tiles


def fill(tiles: Array, offset: int, value: Parameter) -> None:
    """Set one field of every neuron."""
    tiles[:, offset : offset + LANES] = np.resize(value, (len(tiles), LANES)) if np.ndim(value) else value


def field(tiles: Array, offset: int, size: int) -> Array:
    """One field of every neuron."""
    return tiles[:, offset : offset + LANES].flatten()[:size]


@subkernel
def larger(a: Any, b: Any) -> Any:
    """Unlike `max`, this is one vector instruction. For single floats or lanes."""
    return where(a > b, a, b)


@subkernel
def _filter(model: Array, state: Array, j: int, first: float, second: float) -> float:
    """Advance neuron j's synaptic currents and return their sum."""
    fed = model[CURRENT_GAIN + j] * (first + model[INPUT_BIAS + j])
    current: float = model[CURRENT_DECAY + j] * state[CURRENT + j] + fed
    current2: float = model[CURRENT2_DECAY + j] * state[CURRENT2 + j] + model[CURRENT2_GAIN + j] * second
    state[CURRENT + j], state[CURRENT2 + j] = flushed(current), flushed(current2)
    return current + current2


@subkernel
def flushed(value: Any) -> Any:
    """A long decay would end among the subnormal numbers, which are slow on many processors."""
    return where(abs(value) > 1e-200, value, 0.0)


@subkernel
def integrated(model: Array, state: Array, j: int, current: float) -> float:
    v: float = model[DECAY + j] * state[VOLTAGE + j] + model[GAIN + j] * current + model[BIAS + j]
    return v


@subkernel
def settled(model: Array, state: Array, j: int, v: float, reset: int) -> float:
    """The voltage that is tested: after a late subtraction, the floor and the refractory period."""
    before: float = state[VOLTAGE + j]
    owed = model[THRESHOLD + j] if before > model[LEVEL + j] else 0.0
    v = larger(v - (owed if reset == SUBTRACT_LATE else 0.0), model[FLOOR + j])
    tested: float = before if state[HELD + j] > 0 else flushed(v)
    return tested


@subkernel
def fire(model: Array, state: Array, j: int, v: float, raised: float, reset: int, multi_spike: bool) -> float:
    """Test v against a threshold that adaptation has `raised`, reset, and return the output."""
    held, threshold, level = state[HELD + j], model[THRESHOLD + j], model[LEVEL + j]
    reset_value, refractory = model[RESET_VALUE + j], model[REFRACTORY + j]
    owed = threshold if state[VOLTAGE + j] > level else 0.0
    fired = (v - raised - (owed if reset == SUBTRACT_GUARDED else 0.0) > level) & (held == 0)
    spikes: float = np.floor((v - raised) / threshold) if multi_spike else 1.0
    subtracts = (reset == SUBTRACT) | (reset == SUBTRACT_GUARDED)
    after = reset_value if reset == TO_VALUE else v - (spikes * threshold if subtracts else 0.0)
    state[PEAK_VOLTAGE + j] = larger(state[PEAK_VOLTAGE + j], abs(v))
    state[VOLTAGE + j] = after if fired else v
    state[HELD + j] = refractory if fired else larger(held - 1, 0.0)
    return v if reset == NON_SPIKING else spikes if fired else 0.0


@vector_subkernel
def leaky_step(model: Array, state: Array, reset: int, multi_spike: bool, drive: Array, at: int, result: Array) -> None:
    """One step of the tile whose first neuron is `at`. `drive` is (receptors, size), and `result` the tile's own."""
    last = len(drive) - 1
    first, second = drive[0, at:], drive[last, at:]
    for j in range(min(LANES, len(result))):
        current = _filter(model, state, j, first[j], second[j] * last)
        state[PEAK_DRIVE + j] = larger(state[PEAK_DRIVE + j], abs(first[j]))
        state[PEAK_CURRENT + j] = larger(state[PEAK_CURRENT + j], abs(current))
        v = settled(model, state, j, integrated(model, state, j, current), reset)
        result[j] = fire(model, state, j, v, 0.0, reset, multi_spike)


@lean_kernel
def leaky(models: Array, states: Array, reset: int, multi_spike: bool, drive: Array, out: Array) -> None:
    for tile in range(len(states)):
        model, state, at = models[tile % len(models)], states[tile], tile * LANES
        for step in range(len(out)):
            leaky_step(model, state, reset, multi_spike, drive[step], at, out[step, at:])


@subkernel
def _voltage_slope(v: float, u: float, current: float) -> float:
    return (0.04 * v + 5) * v + 140 - u + current


@subkernel
def izhikevich_neuron(model: Array, state: Array, j: int, current: float) -> bool:
    v, u = state[VOLTAGE + j], state[RECOVERY + j]
    a, b, c, d, dt = model[A + j], model[B + j], model[C + j], model[D + j], model[DT + j]
    mid_v, mid_u = v + dt / 2 * _voltage_slope(v, u, current), u + dt / 2 * a * (b * v - u)
    v, u = v + dt * _voltage_slope(mid_v, mid_u, current), u + dt * a * (b * mid_v - mid_u)
    fired: bool = v >= model[APEX + j]
    state[VOLTAGE + j] = c if fired else v
    state[RECOVERY + j] = u + d if fired else u
    return fired


@lean_kernel
def izhikevich(models: Array, states: Array, drive: Array, out: Array) -> None:
    last = drive.shape[1] - 1
    for tile in range(len(states)):
        model, state, at = models[tile % len(models)], states[tile], tile * LANES
        for step in range(len(out)):
            first, second, result = drive[step, 0, at:], drive[step, last, at:], out[step, at:]
            for j in range(min(LANES, len(result))):
                current = _filter(model, state, j, first[j], second[j] * last) + model[OFFSET + j]
                result[j] = izhikevich_neuron(model, state, j, current)
