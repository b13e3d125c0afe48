"""One population in the chip's integers, before it is timed and joined to the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.rounding import Account, Rounding
from nmc.passes.quantise.scales import keeping_bias
from nmc.targets.truenorth.lower.plain import PlainNeurons, plain_neurons, register_ranges, registers
from nmc.targets.truenorth.lower.scales import WIDEST_IN_TERMS, finest_scale, given_in_integers, whole_scale
from nmc.targets.truenorth.neuron import REGISTERS
from nmc.targets.truenorth.settings import CoreSettings
from nmc.targets.truenorth.terms import choose_terms, too_many_axons


@dataclass(frozen=True, eq=False)
class Layer:
    population: Population
    """For its name, shape and origin."""
    box: Inbox
    registers: Array
    terms: Array
    rounding: tuple[Rounding, ...] = ()
    """Empty if nothing had to be rounded."""
    reasons: tuple[str, ...] = ()
    """Why a core cannot hold it."""


def rounded_layer(
    network: Network, population: Population, most_spikes: Array, peak: Callable[[], Array], core: CoreSettings
) -> Layer:
    """Scale each neuron to whole numbers where a scale exists that a core can hold, and else round it finely.

    `most_spikes` is the network's `spikes_per_step`. `peak` gives each neuron's largest potential, by a run.
    """
    name, (neurons, box) = population.name, plain_neurons(network, population)
    repeats = most_spikes[box.source]
    exact_scale = whole_scale(neurons, box, core)
    unrounded = registers(neurons, np.nan_to_num(exact_scale, nan=1.0), core)
    whole = ~np.isnan(exact_scale) & ~_out_of_range(unrounded, core).any(axis=1)
    for scale in _scales(neurons, box, np.where(whole, exact_scale, np.nan), peak, core):
        integers = box._replace(weight=np.rint(box.weight * box.spread(scale)).astype(np.int16))
        terms, axons = choose_terms(integers, repeats, core)
        if not (reasons := too_many_axons(name, integers, repeats, axons, core)):
            break
    values, account = registers(neurons, scale, core), Account(name)
    if not whole.all():
        record_weights(account, network, box, integers.weight, scale)
        neurons.record(account, scale)
        # A neuron that the user gave in integers is meant exactly, so having to round it is a reason to refuse.
        spoilt = ~whole & given_in_integers(neurons, box)
        reasons += _range_reasons(name, np.where(spoilt[:, None], unrounded, values), spoilt, core)
    return Layer(population, integers, values, terms, tuple(account.entries), tuple(reasons))


def record_weights(account: Account, network: Network, wanted: Inbox, held: Array, scale: Array) -> None:
    """An entry for each source population. `held` is in the chip's units, and `scale` has a value for each neuron."""
    source, step = network.population_of(wanted.source), wanted.spread(1 / scale)
    for position in np.flatnonzero(np.bincount(source)):
        name, mine = f"{network.populations[position].name} -> {account.population}", source == position
        account.record_synapses(name, wanted.weight[mine], (held * step)[mine], step[mine])


def _scales(
    neurons: PlainNeurons, box: Inbox, exact: Array, peak: Callable[[], Array], core: CoreSettings
) -> Iterator[Array]:
    """Best first. A bias too small for the weights' scale is worth wider weights, if a core has the axons for them."""
    rounded = np.isnan(exact)
    highest = peak() if neurons.subtracts and rounded.any() else 0.0
    finest, finer = (finest_scale(neurons, box.heaviest / terms, highest, core) for terms in (1, WIDEST_IN_TERMS))
    best, plain = (np.where(rounded, keeping_bias(finest, neurons.bias, most), exact) for most in (finer, finest))
    yield best
    if not np.array_equal(best, plain):
        yield plain


def _range_reasons(name: str, needed: Array, spoilt: Array, core: CoreSettings) -> Iterator[str]:
    beyond = _out_of_range(needed, core)
    for neuron, register in np.argwhere(beyond)[:1]:
        low, high = (side[register] for side in register_ranges(core))
        yield (
            f"neuron {neuron} of {name!r} needs a {REGISTERS[register].replace('_', ' ')} of "
            f"{needed[neuron, register]:,}, and the chip's lies in {low:,}..{high:,}"
        )
    for neuron in np.flatnonzero(spoilt & ~beyond.any(axis=1))[:1]:
        yield (
            f"neuron {neuron} of {name!r} has integers that span too wide a range to be kept "
            f"without rounding, since the chip's weights lie in {-core.max_weight}..{core.max_weight}"
        )


def _out_of_range(values: Array, core: CoreSettings) -> Array:
    low, high = register_ranges(core)
    return np.asarray((values < low) | (values > high))
