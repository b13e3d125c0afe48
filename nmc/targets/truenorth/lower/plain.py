"""The neuron that the chip has, first in real numbers and then in its registers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Neuron
from nmc.ir.parts import Firing, Linear
from nmc.ir.rounding import Account
from nmc.passes.legalise.gains import without_gains
from nmc.passes.legalise.prune import drop_zeros
from nmc.passes.legalise.thresholds import first_to_fire
from nmc.passes.quantise.common_unit import FLOAT32_ERROR
from nmc.targets.truenorth.neuron import LINEAR, TO_VALUE
from nmc.targets.truenorth.settings import CoreSettings


@dataclass(frozen=True, eq=False)
class PlainNeurons:
    """Integrate and fire with a bias. Each array has a value for each neuron."""

    bias: Array
    threshold: Array
    reset_value: Array
    """0 under subtraction."""
    floor: Array
    initial: Array
    is_gate: Array
    """Whether the potential is lost after each step. A gate has only a threshold, which takes in its bias."""
    leak: Array
    """The share of its potential that any other neuron should lose in a step. The chip can only imitate that."""
    subtracts: bool
    test: str

    @property
    def span(self) -> Array:
        """How far a potential climbs between two spikes."""
        return np.asarray(np.nan_to_num(np.abs(self.threshold - self.reset_value), posinf=0.0))

    def levels(self) -> dict[str, Array]:
        """What must be whole on the chip. A threshold that is only compared with need not be."""
        levels = {"bias": self.bias, "initial voltage": self.initial}
        if self.subtracts:
            return levels | {"threshold": np.where(self.is_gate, 0.0, np.nan_to_num(self.threshold, posinf=0.0))}
        depth = np.nan_to_num(self.reset_value - self.floor, posinf=0.0)
        return levels | {"reset voltage": self.reset_value, "floor": depth / 2}  # see `registers`

    def record(self, account: Account, scale: Array) -> None:
        for parameter, wanted in self.levels().items():
            account.record(parameter, wanted, np.rint(wanted * scale) / scale, 1 / scale)


def plain_neurons(network: Network, population: Population) -> tuple[PlainNeurons, Inbox]:
    """A legalised population, and its synapses in units of the potential."""
    assert isinstance(population.model, Neuron)
    model, incoming = without_gains(population.model, network.into(population.name))
    membrane, firing = model.membrane, model.firing
    assert isinstance(membrane, Linear) and isinstance(firing, Firing)
    box = Inbox.of(network, [drop_zeros(projection) for projection in incoming], population.size, np.float64)
    is_gate, subtracts = np.broadcast_to(np.equal(membrane.decay, 0), population.size), firing.reset != "value"
    bias, initial = np.where(is_gate, 0.0, membrane.bias), np.where(is_gate, 0.0, membrane.initial)
    reset_value = np.where(is_gate | subtracts, 0.0, firing.reset_value)
    sinks = (box.reduce(np.minimum, box.weight) < 0) | (bias < 0) | (np.minimum(initial, 0) < membrane.floor)
    neurons = PlainNeurons(
        bias=bias,
        threshold=firing.threshold - np.where(is_gate, membrane.bias, 0.0),
        reset_value=reset_value,
        floor=np.where(sinks & ~is_gate, np.minimum(membrane.floor, firing.threshold), -np.inf),
        initial=initial,
        is_gate=is_gate,
        leak=np.where(is_gate, 0.0, 1 - membrane.decay),
        subtracts=subtracts,
        test=firing.test,
    )
    return neurons, box


def with_constant_leak(neurons: PlainNeurons, level: Array | float, depth: Array | float) -> PlainNeurons:
    """For the exponential leak, what that takes at `level`, and a floor `depth` below the reset value, both in spans.

    The floor stands in for the way in which a decaying potential forgets inhibition.
    """
    # Below the floor of a subtracting neuron the chip adds the floor's depth in each tick, which must outdo the leak.
    depth = np.maximum(depth, 2 * neurons.leak if neurons.subtracts else 0.0)
    floor = np.maximum(neurons.floor, neurons.reset_value - depth * neurons.span)
    return replace(
        neurons,
        bias=neurons.bias - neurons.leak * (neurons.reset_value + level * neurons.span),
        floor=np.where(neurons.leak > 0, floor, neurons.floor),
    )


def registers(neurons: PlainNeurons, scale: Array, core: CoreSettings) -> Array:
    """`Truenorth.registers` for these neurons, with their potential scaled and then shifted to suit the chip."""
    never = 4.0 * core.max_potential
    threshold = np.clip(neurons.threshold * scale, -never, never)
    is_whole = np.isclose(threshold, np.rint(threshold), rtol=4 * FLOAT32_ERROR, atol=0)
    threshold = np.where(is_whole | neurons.subtracts & ~neurons.is_gate, np.rint(threshold), threshold)
    fires_at = first_to_fire(threshold, neurons.test)
    bias, initial = np.rint(neurons.bias * scale), np.rint(neurons.initial * scale)
    if neurons.subtracts:
        # A floor can only be imitated: below it, the chip adds the floor's depth in each tick.
        depth = np.clip(np.rint(-neurons.floor * scale), 1, core.max_threshold)
        columns = [threshold, -depth, bias, 0, LINEAR, initial - (fires_at - threshold)]
    else:
        # The negative reset goes to minus the reset value, so a zero midway between reset and floor makes it a
        # floor. Without one of the user's, it lies as deep as it can: the potential then saturates and never wraps.
        reset = np.rint(neurons.reset_value * scale)
        half_depth = np.rint((neurons.reset_value - neurons.floor) * scale / 2)
        deepest = np.clip(core.max_threshold - (fires_at - reset), 0, core.max_threshold // 2)
        half_depth = np.where(np.isfinite(half_depth), half_depth, deepest)
        zero = reset - half_depth
        columns = [fires_at - zero, -half_depth, bias, half_depth, TO_VALUE, initial - zero]
    gate: list[Parameter] = [0, 0, -fires_at, 0, TO_VALUE, 0]
    chosen = [np.where(neurons.is_gate, *pair) for pair in zip(gate, columns, strict=True)]
    return np.column_stack(chosen).astype(np.int64)


def register_ranges(core: CoreSettings) -> tuple[Array, Array]:
    """The least and the greatest value of each register."""
    threshold, leak, potential = core.max_threshold, core.max_leak, core.max_potential
    low = [0, -threshold, -leak, -potential, TO_VALUE, -potential]
    return np.array(low), np.array([threshold, 0, leak, potential, LINEAR, potential])
