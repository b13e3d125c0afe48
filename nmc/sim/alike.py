"""The two commonest neurons, where all of a population are alike and reset to a value.

With their parameters in registers these take a fraction of the time of the general kernels. They reproduce every bit of
those, except that a negligible value is flushed to 0 some steps later. They take whole tiles, keep no peaks, clear the
input that they use, and list their own spikes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros

from nmc.ir.arrays import Array
from nmc.jit import subkernel, vector_subkernel
from nmc.jit.lanes import WIDTH, bits, fused, load, store, where
from nmc.sim import composed, continuous, updates
from nmc.sim.composed import Tiles
from nmc.sim.updates import CURRENT, CURRENT2, HELD, LANES, VOLTAGE, flushed, larger

TOO_STIFF = -1
FLUSH_STEPS = 32
"""Few decays take a negligible value to the subnormal numbers in so many steps, and those soon leave them."""


class Ports(NamedTuple):
    """A tile's two inputs in one step, and room for its spikes."""

    first: Array
    second: Array
    step: int
    first_neuron: int
    neuron: Array
    value: Array


class _Firing(NamedTuple):
    floor: float
    level: float
    reset_value: float
    refractory: float


@subkernel
def _firing(model: Array) -> _Firing:
    return _Firing(model[updates.FLOOR], model[updates.LEVEL], model[updates.RESET_VALUE], model[updates.REFRACTORY])


@subkernel
def _fire(firing: _Firing, state: Array, j: int, v: Any, ports: Ports, spikes: int) -> int:
    """Finish the step of the neurons from j on, and add to the count of `spikes`."""
    held = load(state, HELD + j)
    v = where(held > 0, load(state, VOLTAGE + j), larger(v, firing.floor))
    store(state, VOLTAGE + j, v)
    store(state, HELD + j, larger(held - 1, 0.0))
    unlisted = bits(v > firing.level) & ~bits(held > 0)
    while unlisted:
        lane = j + trailing_zeros(unlisted)
        state[VOLTAGE + lane] = firing.reset_value
        state[HELD + lane] = firing.refractory
        ports.neuron[spikes] = ports.first_neuron + lane
        ports.value[spikes] = 1.0
        spikes += 1
        unlisted &= unlisted - 1
    return spikes


@subkernel
def _flush(values: Array, field: int, step: int) -> None:
    if step % FLUSH_STEPS == 0:
        for j in range(field, field + LANES, WIDTH):
            store(values, j, flushed(load(values, j)))


@subkernel
def _take(inputs: Array, j: int) -> Any:
    taken = load(inputs, j)
    store(inputs, j, 0.0)
    return taken


@vector_subkernel
def currents_step(model: Array, state: Array, ports: Ports) -> int:
    """As `updates.leaky_step`. Returns the number of spikes."""
    first_decay, first_gain = model[updates.CURRENT_DECAY], model[updates.CURRENT_GAIN]
    second_decay, second_gain = model[updates.CURRENT2_DECAY], model[updates.CURRENT2_GAIN]
    decay, gain, bias = model[updates.DECAY], model[updates.GAIN], model[updates.BIAS]
    input_bias, firing, spikes = model[updates.INPUT_BIAS], _firing(model), 0
    for j in range(0, LANES, WIDTH):
        current = first_decay * load(state, CURRENT + j) + first_gain * (_take(ports.first, j) + input_bias)
        current2 = second_decay * load(state, CURRENT2 + j) + second_gain * _take(ports.second, j)
        store(state, CURRENT + j, current)
        store(state, CURRENT2 + j, current2)
        v = decay * load(state, VOLTAGE + j) + gain * (current + current2) + bias
        spikes = _fire(firing, state, j, v, ports, spikes)
    for field in (CURRENT, CURRENT2, VOLTAGE):
        _flush(state, field, ports.step)
    return spikes


class _Conductance(NamedTuple):
    values: Array
    inputs: Array
    decay: float
    half_decay: float
    gain: float
    reversal: float


@subkernel
def _conductance(shared: Tiles, tile: Tiles, receptor: int, inputs: Array) -> _Conductance:
    synapse = shared.synapses[receptor]
    return _Conductance(
        tile.synapses[receptor, composed.VALUE :],
        inputs,
        synapse[composed.DECAY],
        synapse[composed.HALF_DECAY],
        synapse[composed.GAIN],
        synapse[composed.REVERSAL],
    )


@subkernel
def _opening(conductance: _Conductance, j: int) -> Any:
    return conductance.decay * load(conductance.values, j) + conductance.gain * load(conductance.inputs, j)


@subkernel
def _open(conductance: _Conductance, j: int, opened: Any) -> Any:
    store(conductance.values, j, opened)
    store(conductance.inputs, j, 0.0)
    return opened


@vector_subkernel
def conductances_step(shared: Tiles, tile: Tiles, ports: Ports, work: Array) -> int:
    """As `continuous.tile_step`, for two exponential conductances. Returns the number of spikes.

    If one Runge-Kutta step is too coarse for any neuron, it changes nothing and returns TOO_STIFF.
    """
    one, two = _conductance(shared, tile, 0, ports.first), _conductance(shared, tile, 1, ports.second)
    leak, drive = shared.model[continuous.LEAK], shared.model[continuous.DRIVE]
    gain, firing = shared.model[continuous.DRIVE_GAIN], _firing(shared.model)
    stiff = spikes = 0
    for j in range(0, LANES, WIDTH):
        a, b = _opening(one, j), _opening(two, j)
        store(work, j, a)
        store(work, LANES + j, b)
        stiff |= bits(abs(gain) * (abs(a) + abs(b)) > 0.999 * continuous.GENTLE_RATE - abs(leak))
    if stiff:
        return TOO_STIFF
    for j in range(0, LANES, WIDTH):
        a, b = gain * _open(one, j, load(work, j)), gain * _open(two, j, load(work, LANES + j))
        start = fused(b, two.reversal, fused(a, one.reversal, drive)), leak + a + b
        a, b = a * one.half_decay, b * two.half_decay
        middle = fused(b, two.reversal, fused(a, one.reversal, drive)), leak + a + b
        a, b = a * one.half_decay, b * two.half_decay
        end = fused(b, two.reversal, fused(a, one.reversal, drive)), leak + a + b
        v = continuous.runge_kutta(load(tile.state, VOLTAGE + j), start, middle, end)
        spikes = _fire(firing, tile.state, j, v, ports, spikes)
    _flush(one.values, 0, ports.step)
    _flush(two.values, 0, ports.step)
    _flush(tile.state, VOLTAGE, ports.step)
    return spikes
