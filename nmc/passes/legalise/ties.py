"""Keep whole-numbered neurons away from ties with their thresholds, which the least noise would break."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.ir.features import Features
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Model, Neuron
from nmc.ir.parts import Linear
from nmc.passes.legalise.rewrite import Rewrite, Rewritten, with_models
from nmc.passes.legalise.thresholds import first_to_fire

_FREE_PARAMETERS = ("firing.threshold", "firing.test", "firing.reset")
"""All others must be whole for the voltage to be."""


@dataclass(frozen=True)
class CentreThresholds(Rewrite):
    """Move the threshold of a whole-numbered neuron halfway between two voltages that can occur. It is exact."""

    keeps_states: ClassVar[bool] = True

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        return Rewritten(with_models(network, {p.name: _centred(network, p) for p in network.populations}))


def _centred(network: Network, population: Population) -> Model:
    model, incoming = population.model, network.into(population.name)
    if not isinstance(model, Neuron) or not isinstance(model.membrane, Linear) or model.firing is None:
        return model
    firing = model.firing
    if firing.reset != "value" or firing.multi_spike or model.adaptation or any(s.conductance for s in model.synapses):
        return model
    if any(p.plasticity or network[p.source].model.signal.kind == "value" for p in incoming):
        return model
    numbers = [value for name, value in model.parameters().items() if name not in _FREE_PARAMETERS]
    terms = [*numbers, *(projection.weight for projection in incoming)]
    if any(term is not None and np.any(term != np.rint(term)) for term in terms):
        return model
    return model.with_parameters({"firing.threshold": first_to_fire(firing.threshold, firing.test) - 0.5})
