"""TrueNorth's deterministic neuron as RANC runs it, and the sources that a host plays to the chip."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.network import Network
from nmc.ir.neurons import Input, Model, Poisson
from nmc.ir.records import stored_as
from nmc.ir.vocabulary import BINARY, Signal
from nmc.jit import lean_kernel
from nmc.sim.dynamics import Dynamics, dynamics
from nmc.targets.truenorth.settings import TYPES, CoreSettings

TO_VALUE, LINEAR = 0, 1
WEIGHTS = tuple(f"weight{axon_type}" for axon_type in range(TYPES))
REGISTERS = ("positive_threshold", "negative_threshold", "leak", "reset_potential", "reset_mode", "current_potential")
POSITIVE, NEGATIVE, LEAK, RESET, MODE, INITIAL = range(len(REGISTERS))


@stored_as("truenorth", formerly="Truenorth")
@dataclass(frozen=True, eq=False, kw_only=True)
class Truenorth(Model):
    """v += input + leak. At v ≥ positive_threshold the neuron fires, and at v < negative_threshold it resets silently.

    `TO_VALUE` then sets v to reset_potential or to its negative; `LINEAR` subtracts the threshold that was passed.
    The defaults make a relay, which fires in each tick that brings it a spike.
    """

    positive_threshold: Parameter = 1
    negative_threshold: Parameter = 0
    leak: Parameter = 0
    reset_potential: Parameter = 0
    reset_mode: Parameter = TO_VALUE
    current_potential: Parameter = 0
    weight0: Parameter = field(default=1, compare=False)
    """What a spike on an axon of type 0 adds. The weight of each synapse is a sum of these four, the neuron's terms."""
    weight1: Parameter = field(default=0, compare=False)
    weight2: Parameter = field(default=0, compare=False)
    weight3: Parameter = field(default=0, compare=False)
    inclusive: bool = False
    """Whether the negative test is ≤, as under RANC's `neuron_reset_type` 1."""
    lowest: float = -np.inf
    """Linear reset cannot hold a potential below this, and no neuron one above `highest`: both overflow."""
    highest: float = np.inf

    def terms(self, size: int) -> Array:
        """(size, TYPES)"""
        return np.column_stack([np.broadcast_to(getattr(self, name), size) for name in WEIGHTS]).astype(np.int32)

    def registers(self, size: int) -> Array:
        """(size, len(REGISTERS))"""
        return np.column_stack([np.broadcast_to(getattr(self, name), size) for name in REGISTERS]).astype(np.int64)


def chip_neurons(registers: Array, terms: Array, core: CoreSettings) -> Truenorth:
    """The inverse of `Truenorth.registers` and `Truenorth.terms`."""
    columns: dict[str, Any] = dict(zip(REGISTERS + WEIGHTS, np.hstack([registers, terms]).T, strict=True))
    return Truenorth(**columns, lowest=-core.max_threshold, highest=core.max_potential)


def table_of(network: Network, part: Literal["registers", "terms"]) -> Array:
    """A row for each neuron of a lowered network. Sources get that of a relay."""
    for population in network.populations:
        if not (population.model.is_source or isinstance(population.model, Truenorth)):
            raise InputError(f"a pass added {population.name!r} after quantising, and its neurons are not TrueNorth's")
    models = [(Truenorth() if p.model.is_source else p.model, p.size) for p in network.populations]
    return np.concatenate([getattr(model, part)(size) for model, size in models], dtype=np.int32)


def spikes_per_step(network: Network) -> Array:
    """The most spikes that each neuron sends in a step. An axon is one bit, so each of them needs axons of its own."""

    def most(model: Model) -> float:
        return model.most if isinstance(model, Input) and model.accepts == "counts" else 1

    return network.for_each_neuron(lambda population: most(population.model)).astype(np.int32)


@stored_as("pulse", formerly="Pulse")
@dataclass(frozen=True, eq=False, kw_only=True)
class Pulse(Model):
    """A source that fires once in each step from `start` up to `stop`."""

    is_source: ClassVar[bool] = True
    start: Parameter
    stop: Parameter


@stored_as("clipped-poisson", formerly="ClippedPoisson")
@dataclass(frozen=True, eq=False, kw_only=True)
class ClippedPoisson(Poisson):
    """Fires once in each step in which the Poisson source fires at all."""

    @property
    def signal(self) -> Signal:
        return BINARY


class _Truenorth(Dynamics):
    def __init__(self, model: Truenorth, size: int) -> None:
        self.model = model
        self.registers = np.array([np.broadcast_to(getattr(model, name), size) for name in REGISTERS], np.int32)
        self.voltage = self.registers[INITIAL].astype(np.int64)
        self.extremes = np.zeros((2, size), np.int64)

    def advance(self, drive: Array, out: Array) -> None:
        _advance(self.registers, int(self.model.inclusive), self.voltage, self.extremes, drive, out)

    def peaks(self) -> dict[str, Array]:
        (least, most), model = self.extremes, self.model
        wrapped = (least < model.lowest) & (self.registers[MODE] == LINEAR)
        return {"voltage": np.maximum(most, -least), "overflows": (wrapped | (most > model.highest)).astype(np.int64)}


@lean_kernel
def _advance(registers: Array, inclusive: int, voltage: Array, extremes: Array, drive: Array, out: Array) -> None:
    """Without branches, so that it takes several neurons at once. `extremes` are those at which a neuron was reset."""
    positive, negative = registers[POSITIVE], registers[NEGATIVE]
    least, most = extremes[0], extremes[1]
    for step in range(len(out)):
        arriving, fired = drive[step, 0], out[step]
        for neuron in range(len(voltage)):
            v = voltage[neuron] + int(arriving[neuron]) + registers[LEAK, neuron]
            fires = v >= positive[neuron]
            sinks = (v < negative[neuron] + inclusive) & (not fires)
            most[neuron] = max(most[neuron], v * fires)
            least[neuron] = min(least[neuron], v * sinks)
            subtracted = v - positive[neuron] * fires - negative[neuron] * sinks
            to_value = registers[RESET, neuron] * (fires - sinks) + v * (not (fires | sinks))
            voltage[neuron] = subtracted if registers[MODE, neuron] == LINEAR else to_value
            fired[neuron] = fires


class _Pulse(Dynamics):
    def __init__(self, model: Pulse) -> None:
        self.model, self.step = model, 0

    def advance(self, drive: Array, out: Array) -> None:
        step = np.arange(self.step, self.step + len(out))[:, None]
        out[:] = (step >= self.model.start) & (step < self.model.stop)
        self.step += len(out)


class _ClippedPoisson(Dynamics):
    def __init__(self, model: ClippedPoisson, size: int, sample: int) -> None:
        self.counts = dynamics(Poisson(**model.parameters()), size, sample)

    def advance(self, drive: Array, out: Array) -> None:
        self.counts.advance(drive, out)
        np.minimum(out, 1.0, out=out)


dynamics.register(Truenorth, lambda model, size, sample: _Truenorth(model, size))
dynamics.register(Pulse, lambda model, size, sample: _Pulse(model))
dynamics.register(ClippedPoisson, _ClippedPoisson)
