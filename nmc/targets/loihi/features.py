"""What a Loihi core holds."""

from __future__ import annotations

from nmc.ir.features import FanIn, Features
from nmc.ir.network import Network, Population
from nmc.ir.vocabulary import Feature
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.demands import INPUT_AXONS, SYNAPSE_WORDS
from nmc.targets.loihi.formats import MAX_DELAY, MAX_REFRACTORY
from nmc.targets.loihi.plan import axon_kind

COMPARTMENT = {
    Feature.EXPONENTIAL_CURRENT,
    Feature.INPUT_BIAS,
    Feature.LEAK,
    Feature.NO_MEMORY,
    Feature.BIAS,
    Feature.INITIAL_VOLTAGE,
    Feature.NON_SPIKING,
    Feature.HELD_AT_THRESHOLD,
    Feature.POISSON,
}
RESETS = ({Feature.RESET_TO_VALUE, Feature.REFRACTORY}, {Feature.SUBTRACT, Feature.SUBTRACT_LATE})
"""A refractory compartment is held at 0, so it cannot keep what a subtraction leaves."""
SECOND_CURRENT_OR_FLOOR = ({Feature.TWO_SYNAPSE_KINDS}, {Feature.FLOOR})
"""A second current is a compartment of its own, which the floor would clip."""


def features(limits: CoreLimits) -> Features:
    def input_axons(network: Network, source: Population) -> float:
        return axon_kind(network, source, limits).input_share

    return Features(
        chip="Loihi",
        neuron=COMPARTMENT | {Feature.STDP},
        choices=(RESETS, SECOND_CURRENT_OR_FLOOR),
        most_refractory=MAX_REFRACTORY - 1,
        delays=(1, MAX_DELAY),
        fan_in=(
            FanIn(INPUT_AXONS, limits.input_axons, cost=input_axons, subtraction_cost=1),
            FanIn(SYNAPSE_WORDS, limits.synapse_words, subtraction_cost=1),  # a source takes a word at least
        ),
    )
