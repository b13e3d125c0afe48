"""A population of leaky neurons in the form of `IntegerNeuron`'s equations, but still in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.features import rest
from nmc.ir.formats import NumberFormat
from nmc.ir.integer import IntegerFormats
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Neuron
from nmc.ir.parts import Firing, Linear, Synapse
from nmc.ir.projections import Projection
from nmc.ir.rounding import Account
from nmc.passes.legalise.synapses import scaled
from nmc.passes.program import Program
from nmc.passes.quantise.ranges import Range, possible_sums, seen_sums
from nmc.passes.quantise.scales import largest_scale


@dataclass(frozen=True, eq=False)
class NormalForm:
    """Gains are in the weights, a reset goes to 0, and leaks are rounded. Only a scale remains to be chosen."""

    population: Population
    firing: Firing | None
    incoming: list[Projection]
    """Each one's receptor is the number of its current."""
    current_leaks: list[Array]
    leak: Array
    """The share that a step takes, for each current and for the voltage."""
    threshold: Array
    """0 for a readout."""
    bias: Array
    depth: Array
    """How far the floor lies below 0."""
    initial_current: Array
    initial_voltage: Array
    zero: Array
    """The user's voltage from which these count."""
    account: Account

    @property
    def subtracts(self) -> bool:
        return self.firing is not None and self.firing.reset != "value"


class Ranges(NamedTuple):
    """What must fit the chip's registers, in the user's unit of voltage."""

    input_sum: Range
    state: Range
    """The currents, and the voltage of a readout."""
    voltage: Array
    """As profiled. A spiking neuron's voltage may saturate, so this only stands against a needlessly large scale."""


def normal_forms(network: Network, formats: IntegerFormats) -> list[NormalForm]:
    """Of all populations but the sources."""
    return [_normal_form(network, p, formats) for p in network.populations if not p.model.is_source]


def _parts(population: Population) -> tuple[Neuron, Linear]:
    model = population.model
    if not isinstance(model, Neuron) or not isinstance(model.membrane, Linear):
        raise FitError(f"population {population.name!r} has {model.label} neurons, which no leaky integer neuron runs")
    return model, model.membrane


def _normal_form(network: Network, population: Population, formats: IntegerFormats) -> NormalForm:
    def each(value: Parameter) -> Array:
        return np.broadcast_to(np.asarray(value, np.float64), population.size)

    model, membrane = _parts(population)
    incoming = network.into(population.name)
    account = Account(population.name)
    synapses = model.active_synapses({projection.receptor for projection in incoming})
    kinds = _kinds(population.name, list(synapses.values()))
    current_of = {receptor: int(not synapse.same_kind(kinds[0])) for receptor, synapse in synapses.items()}
    current_leaks = [
        each(_rounded_leak(account, name, kind.decay, formats, formats.current_leaks))
        for name, kind in zip(("current leak", "second current leak"), kinds, strict=False)
    ]
    leak = each(_rounded_leak(account, "leak", membrane.decay, formats, formats.leaks))
    makes_up = _leak_compensation(membrane.decay, leak, model.spiking, formats)
    gains = {
        receptor: _input_gain(synapse, current_leaks[current_of[receptor]], formats) * membrane.gain * makes_up
        for receptor, synapse in synapses.items()
    }
    # The chip's bias goes straight to the voltage. One that passes through the current equals the current that it
    # settles at, less a transient which leaks away as the current does.
    settled = sum(gains[receptor] * synapse.bias for receptor, synapse in synapses.items()) / current_leaks[0]
    if formats.arithmetic.input_leaks:
        settled = settled * (1 - current_leaks[0])
    zero = each(rest(model))
    return NormalForm(
        population=population,
        firing=model.firing,
        incoming=[replace(scaled(p, gains[p.receptor]), receptor=current_of[p.receptor]) for p in incoming],
        current_leaks=current_leaks,
        leak=leak,
        threshold=model.firing.threshold - zero if model.firing else each(0.0),
        bias=(membrane.bias + (each(membrane.decay) - 1) * zero) * makes_up + settled,
        depth=zero - membrane.floor,
        initial_current=np.where((current_leaks[0] < 1) & formats.timed_start, -settled, 0.0),
        initial_voltage=membrane.initial - zero,
        zero=zero,
        account=account,
    )


def _kinds(name: str, synapses: list[Synapse]) -> list[Synapse]:
    """One synapse for each current. One with a bias comes first, since only that current has an initial value."""
    kinds: list[Synapse] = []
    for synapse in sorted(synapses, key=lambda synapse: not np.any(synapse.bias)):
        if not any(synapse.same_kind(kind) for kind in kinds):
            kinds.append(synapse)
    if len(kinds) > 2 or any(np.any(kind.bias) for kind in kinds[1:]):
        raise FitError(f"population {name!r} needs more than two currents, or a bias on both; the chip has neither")
    return kinds or [Synapse()]


def _rounded_leak(
    account: Account, parameter: str, decay: Parameter, formats: IntegerFormats, bounds: tuple[int, int]
) -> Array:
    whole = 1 << formats.arithmetic.leak_bits
    wanted = np.subtract(1, decay) * whole
    held = np.clip(formats.leak.round(wanted), *bounds)
    account.record(parameter, wanted, held, 2.0 ** formats.leak.exponent(wanted))
    return np.asarray(held / whole)


def _input_gain(synapse: Synapse, leak: Array, formats: IntegerFormats) -> Array:
    """Under a coarsely rounded leak, a spike still brings the charge that it did."""
    gain = synapse.gain / (1 - leak) if formats.arithmetic.input_leaks else np.broadcast_to(synapse.gain, leak.shape)
    return np.asarray(gain * _leak_ratio(synapse.decay, leak, formats))


def _leak_compensation(decay: Parameter, leak: Array, spiking: bool, formats: IntegerFormats) -> Array:
    """The factor on all of a membrane's input that makes up for its rounded leak.

    A readout keeps the voltage that it settles at. A spiking neuron also needs the jump that one spike makes, and so
    shares the error between the two.
    """
    ratio = _leak_ratio(decay, leak, formats)
    return np.asarray(np.sqrt(ratio) if spiking else ratio)


def _leak_ratio(decay: Parameter, leak: Array, formats: IntegerFormats) -> Array:
    """The rounded leak over the wanted one. It is 1 where leaks are fine, so that weights stay on their grid."""
    if not formats.coarse_leaks:
        return np.ones_like(leak)
    return np.asarray(leak / np.maximum(np.subtract(1, decay), 2.0**-formats.arithmetic.leak_bits))


def ranges(form: NormalForm, program: Program, formats: IntegerFormats) -> Ranges:
    name, size = form.population.name, form.population.size
    model, membrane = _parts(form.population)
    run = program.calibration.run
    peaks = run.peaks[name]
    slowest = np.minimum.reduce(form.current_leaks)
    current = peaks["current"] * np.abs(membrane.gain)
    if formats.arithmetic.signs_apart or "drive" not in peaks:  # only the simulator of plain neurons records it
        arriving = seen_sums(run, form.incoming, size).larger
        current = arriving + (current if len(form.current_leaks) == 1 else arriving / slowest)
    else:
        arriving = peaks["drive"] * np.abs(membrane.gain * model.synapses[0].gain)
        if any(p.receptor for p in program.network.into(name)):  # the profile has only the currents' sum
            arriving, current = 2 * arriving + current, arriving / slowest + current
    # A neuron that the profile left silent must still take a few spikes at once.
    heaviest = max((float(np.abs(p.weight).max(initial=0)) for p in form.incoming), default=0.0)
    feedback = form.threshold * (form.subtracts and not formats.subtracts)
    possible = possible_sums(program, form.incoming, size).larger
    input_sum = Range(np.maximum(arriving, heaviest) + feedback, possible + feedback)

    written = np.abs(form.initial_current) + np.abs(form.bias)
    initial = np.abs(form.initial_voltage)
    voltage = np.maximum(peaks["voltage"] + np.abs(rest(model)), initial)
    state = Range(np.maximum(current, input_sum.seen) + written, input_sum.possible / slowest + written)
    if form.firing:
        return Ranges(input_sum, Range(np.maximum(state.seen, initial), np.maximum(state.possible, initial)), voltage)
    settles_at = np.divide(state.possible, form.leak, out=np.full(size, np.inf), where=form.leak > 0)
    return Ranges(input_sum, Range(np.maximum(state.seen, voltage), settles_at + initial), voltage)


def ceilings(form: NormalForm, found: Ranges, formats: IntegerFormats, headroom: float) -> Array:
    """For each neuron, the largest scale at which its parameters fit, and its sums with this headroom."""
    arithmetic = formats.arithmetic
    limits: list[tuple[Array, NumberFormat]] = [
        (2 * form.threshold, arithmetic.threshold),  # the voltage must be able to pass it
        (form.bias, formats.bias),
        (found.input_sum.room(headroom), arithmetic.input_sum),
        (found.state.room(headroom), arithmetic.state),
    ]
    return largest_scale((magnitude, register.highest) for magnitude, register in limits)
