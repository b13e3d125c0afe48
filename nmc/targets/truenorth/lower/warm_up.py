"""Hold a retimed neuron still until its step 0. The chip starts all neurons at once, and a leak never rests."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.projections import Dense
from nmc.passes.legalise.prune import drop_zeros
from nmc.targets.truenorth.neuron import (
    INITIAL,
    LEAK,
    NEGATIVE,
    POSITIVE,
    RESET,
    Pulse,
    Truenorth,
    chip_neurons,
    spikes_per_step,
)
from nmc.targets.truenorth.settings import TYPES, CoreSettings
from nmc.targets.truenorth.terms import SUBSETS, axons_of, choose_terms, split_weights, too_many_axons


class _Neurons(NamedTuple):
    """A population, with a row for each neuron."""

    registers: Array
    terms: Array
    pulse_weights: Array
    """Of the two pulses. See `_pulses`."""


def warmed_up(network: Network, core: CoreSettings, inexact: Collection[str]) -> tuple[Network, list[str]]:
    """By the initial potential where that will do, else by pulses from the host; and why any neuron cannot be held.

    The terms of `inexact` populations were fitted to their weights, so their pulses must make do with those.
    """
    populations, links, reasons = list(network.populations), [], []
    origin, repeats = network.origin(), spikes_per_step(network)
    for position, population in enumerate(network.populations):
        name, model = population.name, population.model
        if not isinstance(model, Truenorth) or not population.lag:
            continue
        registers, held = _started_early(model.registers(population.size), population.lag, core)
        neurons = _Neurons(registers, model.terms(population.size), np.zeros((population.size, 2), np.int64))
        if not held.all():
            box = Inbox.of(network, network.into(name), population.size, np.int32)
            if name in inexact:
                neurons = _with_own_terms(neurons, held, box, repeats, population.lag, core)
            else:
                neurons, lacks = _with_new_terms(name, neurons, held, box, repeats, core)
                reasons += [f"{lack}, counting the pulses that stop its leak until the inputs arrive" for lack in lacks]
        populations[position] = replace(population, model=chip_neurons(neurons.registers, neurons.terms, core))
        if neurons.pulse_weights.any():
            populations.append(_pulses(network, population, origin[network.span(name)][held.argmin()]))
            link = Dense(source=populations[-1].name, target=name, weight=neurons.pulse_weights)
            links.append(drop_zeros(link, least_share=0))
    return replace(network, populations=tuple(populations), projections=(*network.projections, *links)), reasons


def _with_new_terms(
    name: str, neurons: _Neurons, held: Array, box: Inbox, repeats: Array, core: CoreSettings
) -> tuple[_Neurons, list[str]]:
    """Pulses that hold all the others exactly, or else why a core has too few axons for them."""
    registers, terms, weight = (each.copy() for each in neurons)
    restless = np.flatnonzero(~held)
    registers[restless], weight[restless] = _pulse_weights(registers[restless])
    box, spikes = _with_pulses(box, weight, repeats)
    axons = np.zeros(box.size, np.int64)
    terms[restless], axons[restless] = choose_terms(box.take(restless), spikes[box.spread(~held)], core)
    lacks = too_many_axons(name, box, spikes, axons, core)
    return neurons if lacks else _Neurons(registers, terms, weight), lacks


def _with_own_terms(
    neurons: _Neurons, held: Array, box: Inbox, repeats: Array, lag: int, core: CoreSettings
) -> _Neurons:
    """A pulse of as few terms as slow the leak enough for an early start. A term that is unused cancels the leak."""
    registers, terms, weight = (each.copy() for each in neurons)
    spare_axons = core.axons - box.reduce(np.add, axons_of(split_weights(box, terms)) * repeats[box.source])
    unused = (terms == 0) & ((terms == 0).cumsum(axis=1) == 1) & (~held & (spare_axons > 0))[:, None]
    cancelling = np.clip(_pulse_weights(registers)[1][:, :1], -core.max_weight, core.max_weight)
    terms = np.where(unused, cancelling, terms)
    for subset in SUBSETS[1:].tolist():
        pulse = terms @ (subset >> np.arange(TYPES) & 1)
        slowed = neurons.registers.copy()
        slowed[:, LEAK] += pulse
        early, works = _started_early(slowed, lag, core)
        taken = works & ~held & (subset.bit_count() <= spare_axons)
        registers[taken, INITIAL], weight[taken, 0] = early[taken, INITIAL], pulse[taken]
        held = held | taken
    return _Neurons(registers, terms, weight)


def _pulses(network: Network, population: Population, origin: int) -> Population:
    """A source of two neurons: one fires in every tick before the lag, and the other in the first after it."""
    model = Pulse(start=np.array([0, population.lag]), stop=np.array([population.lag, population.lag + 1]))
    return Population(network.unused_name(f"{population.name}.warm-up"), (2,), model, origin=np.full(2, origin))


def _with_pulses(box: Inbox, weight: Array, repeats: Array) -> tuple[Inbox, Array]:
    """Only for counting axons: the weights of each neuron with its pulses', and each entry's spikes in a step."""
    ends = box.start[1:].repeat(2)
    source, delay = (np.insert(column, ends, 0) for column in (box.source, box.delay))
    longer = Inbox(box.start + 2 * np.arange(box.size + 1), source, delay, np.insert(box.weight, ends, weight.ravel()))
    return longer, np.insert(repeats[box.source], ends, 1)


def _started_early(registers: Array, lag: int, core: CoreSettings) -> tuple[Array, Array]:
    """Registers that leak their way to the initial potential in `lag` ticks, and where that passes no threshold."""
    early = registers.copy()
    early[:, INITIAL] -= lag * registers[:, LEAK]
    first, last = early[:, INITIAL] + registers[:, LEAK], registers[:, INITIAL]
    between = (np.minimum(first, last) >= registers[:, NEGATIVE]) & (np.maximum(first, last) < registers[:, POSITIVE])
    works = between & (np.abs(early[:, INITIAL]) <= core.max_potential)
    return np.where(works[:, None], early, registers), works | _rests(registers)


def _pulse_weights(registers: Array) -> tuple[Array, Array]:
    """Registers that wait between the thresholds, and the weights of the two pulses as (size, 2).

    The first cancels the leak. The second restores an initial potential that lies beyond a threshold.
    """
    waiting = registers.copy()
    gate = registers[:, POSITIVE] == registers[:, NEGATIVE]  # no potential lies between: it must go below instead
    waiting[:, INITIAL] = np.maximum(
        np.minimum(registers[:, INITIAL], registers[:, POSITIVE] - 1), registers[:, NEGATIVE]
    )
    return waiting, np.column_stack([-registers[:, LEAK] - gate, registers[:, INITIAL] - waiting[:, INITIAL]])


def _rests(registers: Array) -> Array:
    """Where the potential starts on its floor and the leak only presses it there."""
    on_floor = (registers[:, INITIAL] == registers[:, NEGATIVE]) & (registers[:, NEGATIVE] == -registers[:, RESET])
    return np.asarray(on_floor & (registers[:, LEAK] < 0))
