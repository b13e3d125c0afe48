"""ODIN's neuron and learning rule, and the core as a machine of events."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.neurons import Model
from nmc.ir.plasticity import Plasticity
from nmc.ir.records import stored_as
from nmc.ir.vocabulary import Feature, Signal
from nmc.jit import kernel, subkernel
from nmc.targets.odin.settings import HEAVIEST, MOST_LEAK, ROWS, variant

LEAK, BISTABILITY = -1, -2
"""Events that are no row's spike."""
MOST_CALCIUM = 7
LONGEST_CASCADE = 100_000
"""An event that sets off more spikes than this is taken never to end."""
LEARNING_LIMITS = {
    "learning_voltage": 255,
    "least_calcium": MOST_CALCIUM,
    "depression_end": MOST_CALCIUM,
    "potentiation_end": MOST_CALCIUM,
    "calcium_period": 31,
}
PARAMETERS = ("threshold", "leak", *LEARNING_LIMITS)
NEURON = np.dtype([(name, np.int32) for name in (*PARAMETERS, "voltage", "calcium", "leaks_counted", "lost")])


@stored_as("odin-neuron")
@dataclass(frozen=True, eq=False, kw_only=True)
class OdinNeuron(Model):
    """Each arriving spike adds its weight at once. At `threshold` the neuron fires, and its voltage returns to 0.

    Each step begins by moving the voltage toward 0 by `leak`, and then adds `bias` as a spike would.
    Calcium rises by 1 with each spike of the neuron, up to 7, and falls by 1 every `calcium_period` steps.
    """

    by_events: ClassVar[bool] = True
    threshold: Parameter
    leak: Parameter = 0
    bias: Parameter = 0
    learning_voltage: Parameter = 0
    least_calcium: Parameter = 0
    depression_end: Parameter = 0
    potentiation_end: Parameter = 0
    calcium_period: Parameter = 0
    tiny: bool = False

    def __post_init__(self) -> None:
        chip = variant(self.tiny)
        ranges = {"threshold": (1, chip.highest_voltage), "leak": (0, MOST_LEAK), "bias": (chip.lightest, HEAVIEST)}
        ranges |= {name: (0, most * (not self.tiny)) for name, most in LEARNING_LIMITS.items()}
        for name, (least, most) in ranges.items():
            if not np.isin(getattr(self, name), np.arange(least, most + 1)).all():
                raise InputError(f"on {chip.name}, {name} is a whole number from {least} to {most}")

    @property
    def signal(self) -> Signal:
        return Signal("count")


@stored_as("sdsp")
@dataclass(frozen=True, eq=False, kw_only=True)
class SDSP(Plasticity):
    """Spike-driven synaptic plasticity (Brader, Senn and Fusi, 2007) onto an `OdinNeuron`, for weights of 0 to 7.

    When the source fires, the target gets the weight. By the target's state before that, the weight then
    rises by 1 if voltage ≥ learning_voltage and least_calcium ≤ calcium < potentiation_end, and
    falls by 1 if voltage < learning_voltage and least_calcium ≤ calcium < depression_end.
    """

    feature: ClassVar[Feature] = Feature.SDSP
    bistability: int = 0
    """Every so many steps, a weight of 4 or more rises by 1 and any other falls by 1. 0 means never."""

    def __post_init__(self) -> None:
        if not isinstance(self.bistability, Integral) or self.bistability < 0:
            raise InputError(f"bistability is a whole number of steps, at least 0, not {self.bistability!r}")

    def fault(self, weight: Array, least_delay: int) -> str | None:
        return None if np.isin(weight, np.arange(HEAVIEST + 1)).all() else "needs whole weights from 0 to 7 for SDSP"


class CoreState(NamedTuple):
    """All that events change or read. Neurons that take no input are left out."""

    neurons: Array
    weight: Array
    """(ROWS, neurons), signed."""
    learns: Array
    lowest_voltage: int
    highest_voltage: int
    queue: int

    @classmethod
    def of(cls, tiny: bool, neurons: Array, weight: Array, learns: Array) -> CoreState:
        chip = variant(tiny)
        return cls(neurons, weight.astype(np.int8), learns, chip.lowest_voltage, chip.highest_voltage, chip.queue)

    def copy(self) -> CoreState:
        return self._replace(neurons=self.neurons.copy(), weight=self.weight.copy())


def play(core: CoreState, events: Array) -> tuple[Array, Array]:
    """Send each event when the chip is idle. Returns every spike in order: the number of its event, and its neuron."""
    spikes = _play(core, events.astype(np.int64))
    if len(spikes) and spikes[-1] < 0:
        raise InputError(f"one event sets off over {LONGEST_CASCADE:,} spikes: a loop of neurons never comes to rest")
    event, neuron = np.divmod(spikes, ROWS)
    return event, neuron


@kernel
def _play(core: CoreState, events: Array) -> Array:
    spikes, count = np.empty(4 * ROWS, np.int64), 0
    queue = np.empty(core.queue, np.int64)
    for number in range(len(events)):
        if events[number] == LEAK:
            _leak(core)
            continue
        if events[number] == BISTABILITY:
            _push_weights_apart(core)
            continue
        queue[0], head, tail, before = events[number], 0, 1, count
        while head < tail:
            if count + ROWS > len(spikes):
                spikes = np.concatenate((spikes, np.empty_like(spikes)))
            if count - before > LONGEST_CASCADE:
                return np.full(1, -1, np.int64)
            for neuron in range(len(core.neurons)):
                if _deliver(core, queue[head % core.queue], neuron):
                    spikes[count], count = number * ROWS + neuron, count + 1
                    if tail - head < core.queue:
                        queue[tail % core.queue], tail = neuron, tail + 1
                    else:
                        core.neurons[neuron].lost += 1
            head += 1
    return spikes[:count]


@subkernel
def _deliver(core: CoreState, row: int, index: int) -> bool:
    """Whether the neuron fires."""
    neuron, weight = core.neurons[index], core.weight[row, index]
    if core.learns[row, index] and neuron.calcium >= neuron.least_calcium:
        if neuron.voltage >= neuron.learning_voltage:
            core.weight[row, index] = min(weight + (neuron.calcium < neuron.potentiation_end), HEAVIEST)
        else:
            core.weight[row, index] = max(weight - (neuron.calcium < neuron.depression_end), 0)
    neuron.voltage = min(max(neuron.voltage + weight, core.lowest_voltage), core.highest_voltage)
    if neuron.voltage < neuron.threshold:
        return False
    neuron.voltage, neuron.calcium = 0, min(neuron.calcium + 1, MOST_CALCIUM)
    return True


@subkernel
def _leak(core: CoreState) -> None:
    for index in range(len(core.neurons)):
        neuron = core.neurons[index]
        neuron.voltage -= min(max(neuron.voltage, -neuron.leak), neuron.leak)
        neuron.leaks_counted += 1
        if neuron.leaks_counted == neuron.calcium_period:
            neuron.leaks_counted, neuron.calcium = 0, max(neuron.calcium - 1, 0)


@subkernel
def _push_weights_apart(core: CoreState) -> None:
    for row in range(ROWS):
        for index in range(len(core.neurons)):
            if core.learns[row, index]:
                weight = core.weight[row, index]
                core.weight[row, index] = min(weight + 1, HEAVIEST) if 2 * weight > HEAVIEST else max(weight - 1, 0)
