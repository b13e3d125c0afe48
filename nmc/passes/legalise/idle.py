"""Take features from a neuron where they provably change no spike, whatever the inputs are."""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.features import Features, rest
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Neuron
from nmc.ir.parts import Firing, Linear
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.inputs import most_spikes
from nmc.passes.legalise.synapses import weight_sums
from nmc.passes.legalise.thresholds import fires

_OVERSHOOT_RULES = {Feature.MULTI_SPIKE, Feature.SUBTRACT_GUARDED}
_FLOORS = {Feature.FLOOR, Feature.FLOOR_ABOVE_RESET}
_UNDERSTOOD = {
    *_OVERSHOOT_RULES,
    *_FLOORS,
    *(Feature.EXPONENTIAL_CURRENT, Feature.TWO_SYNAPSE_KINDS, Feature.MANY_SYNAPSE_KINDS, Feature.INPUT_BIAS),
    *(Feature.LEAK, Feature.NO_MEMORY, Feature.BIAS, Feature.INITIAL_VOLTAGE),
    *(Feature.RESET_TO_VALUE, Feature.SUBTRACT, Feature.SUBTRACT_LATE, Feature.REFRACTORY),
}
"""The proofs below hold for neurons that use nothing else."""


def without_idle_features(
    network: Network, population: Population, model: Neuron, features: Features, used: Set[Feature]
) -> Neuron:
    """The same neuron without those features that the chip lacks and that never act."""
    membrane, firing, lacking = model.membrane, model.firing, set(features.lacking(used))
    if not isinstance(membrane, Linear) or firing is None or not used <= _UNDERSTOOD:
        return model
    changes: dict[str, object] = {}
    if Feature.SUBTRACT_LATE in lacking and np.all(np.equal(membrane.decay, 1)) and not firing.multi_spike:
        # Without a leak it is all one when the threshold comes off.
        owed = np.where(fires(firing, membrane.initial), firing.threshold, 0.0)
        changes |= {"firing.reset": "subtract", "membrane.initial": membrane.initial - owed}
        lacking.update(features.lacking(used - {Feature.SUBTRACT_LATE} | {Feature.SUBTRACT}))
    if lacking & (_OVERSHOOT_RULES | _FLOORS):
        least, most = step_bounds(network, population, model, membrane, features)
        if lacking & _OVERSHOOT_RULES and not _overshoots(model, membrane, firing, most):
            changes["firing.multi_spike"] = False
            if firing.reset == "subtract-guarded":
                changes["firing.reset"] = "subtract"
        if lacking & _FLOORS:
            changes["membrane.floor"] = np.where(_floor_acts(model, membrane, firing, least), membrane.floor, -np.inf)
    return model.with_parameters(changes) if changes else model


def step_bounds(
    network: Network, population: Population, model: Neuron, membrane: Linear, features: Features
) -> tuple[Array, Array]:
    """The least and the most that one step can add to the voltage of each neuron."""
    least, most = np.zeros((2, population.size)) + membrane.bias
    with np.errstate(divide="ignore", invalid="ignore"):
        charge = [
            membrane.gain * np.divide(synapse.gain, 1.0 - np.asarray(synapse.decay)) for synapse in model.synapses
        ]
        terms = [np.where(each.bias, each.bias * charge[r], 0.0) for r, each in enumerate(model.synapses)]
        for projection in network.into(population.name):
            spikes = _most_spikes(network[projection.source], features)
            if spikes is None:
                return least - np.inf, most + np.inf
            for weights in weight_sums(projection):
                terms.append(np.where(weights, weights * spikes * charge[projection.receptor], 0.0))
    for term in terms:
        least, most = least + np.minimum(term, 0), most + np.maximum(term, 0)
    return np.where(np.isnan(least), -np.inf, least), np.where(np.isnan(most), np.inf, most)


def _most_spikes(source: Population, features: Features) -> float | None:
    """In one step on the chip, or None where the source sends values."""
    model = source.model
    if model.signal.kind == "value":
        return None
    if isinstance(model, Neuron) and Feature.MULTI_SPIKE not in features.held({Feature.MULTI_SPIKE}):
        return 1
    return most_spikes(model)


def _overshoots(model: Neuron, membrane: Linear, firing: Firing, rise: Array) -> bool:
    """Whether a voltage can reach two thresholds, or begin a step above one."""
    starts_above = fires(firing, membrane.initial) | (np.maximum(rest(model), membrane.floor) >= firing.threshold)
    return bool(np.any(starts_above | (rise >= firing.threshold)))


def _floor_acts(model: Neuron, membrane: Linear, firing: Firing, fall: Array) -> Array:
    """For each neuron, whether its floor can change a spike."""
    starts_below = np.minimum(membrane.initial, rest(model)) < membrane.floor
    subtracts_later = firing.reset in ("subtract-late", "subtract-guarded")
    subtracts_too_much = subtracts_later and np.not_equal(membrane.decay, 1)
    sinks = (fall < 0) | starts_below | np.greater(membrane.floor, 0) | subtracts_too_much
    remembers = np.not_equal(membrane.decay, 0) | subtracts_later
    return np.asarray(sinks & (remembers | fires(firing, membrane.floor)))
