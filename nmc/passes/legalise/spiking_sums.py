"""Fan-in beyond a core on a chip that cannot send a partial sum, so that spikes have to stand for it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import IF
from nmc.ir.projections import Projection
from nmc.ir.spikes import Raster
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.fan_in import Splitter, fan_in_excess
from nmc.passes.legalise.parts import Cutting
from nmc.passes.legalise.synapses import one_to_one, scaled
from nmc.passes.program import Program
from nmc.sim.network import simulate

OWN_SOURCES, OWN_SHARE = 3, 1 / 32
"""The neurons of a modulator are sources of each other and of themselves, which takes this much of a core's limit."""
LEAST_SOURCES = 4
"""A part sends on two neurons, so smaller parts would not always lower the fan-in."""


@dataclass(frozen=True)
class SpikingPartialSums(Pass):
    """Split a neuron with too many sources, and send each partial sum as the spikes of a sigma-delta modulator."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True

    quantum: float = 1.5
    """What one spike stands for, in root-mean-square partial sums. Less makes spikes late, and more coarse."""

    def run(self, program: Program) -> Program:
        network, features = program.network, program.chip.features
        reasons = tuple(
            f"population {name!r} {need}; added neurons would take parts of its input and pass their sums on as spikes"
            for name, need in _too_wide(network, features).items()
        )
        if reasons and program.approximate:
            network = self._split(network, features, program.profile.stimulus)
        return program.with_network(network).with_findings(Findings(inexact=reasons))

    def _split(self, network: Network, features: Features, stimulus: Raster) -> Network:
        limit = min(int(bound.limit / bound.most_cost) for bound in features.fan_in)
        sources = limit - max(int(limit * OWN_SHARE), OWN_SOURCES)
        splitter = Splitter(Cutting(sources, features.sums_per_core, most_parts=limit // 2))
        while sources >= LEAST_SOURCES and (wide := _too_wide(network, features)):
            split = splitter.split(network, wide)
            run, parts = simulate(split, stimulus), split.populations[len(network.populations) :]
            links = {link for part in parts for link in split.out_of(part.name)}
            populations, projections = list(network.populations), [p for p in split.projections if p not in links]
            for part in parts:
                neurons, synapses = _modulator(split, part, self._worth(split, part, run.rasters[part.name]))
                populations += neurons
                projections += synapses
            network = replace(split, populations=tuple(populations), projections=tuple(projections))
            splitter = splitter.of_sums()
        return network

    def _worth(self, network: Network, part: Population, sums: Raster) -> float:
        """Of one spike, in the units of the weights."""
        active = np.maximum(np.bincount(sums.neuron, minlength=part.size), 1)
        typical = np.sqrt(np.bincount(sums.neuron, sums.value**2, part.size) / active).max()
        heaviest = max(np.abs(p.weight).max() for p in network.into(part.name))
        return float(self.quantum * typical or heaviest or 1.0)


def _too_wide(network: Network, features: Features) -> dict[str, str]:
    """Plastic synapses stay where they are, since their rule must see the neuron's own spikes."""
    fixed = [each for each in network.populations if not any(p.plasticity for p in network.into(each.name))]
    needs = {population.name: fan_in_excess(network, population, features.fan_in) for population in fixed}
    return {name: need for name, need in needs.items() if need}


def _modulator(network: Network, part: Population, quantum: float) -> tuple[list[Population], list[Projection]]:
    """Two neurons hold what is still owed, with opposite signs. A spike of either pays one quantum off for both.

    The first takes the place and the synapses of the partial sum, and is enough where no weight is negative.
    """
    incoming, (link,) = network.into(part.name), network.out_of(part.name)
    plus = replace(part, model=IF(quantum / 2, reset="subtract"))
    # The reset takes off one threshold, which is half a quantum, so that the modulator rounds to nearest.
    projections = [scaled(link, quantum), one_to_one(plus, plus, -quantum / 2, 1)]
    if all(p.weight.min() >= 0 for p in incoming):
        return [plus], projections
    minus = replace(plus, name=network.unused_name(f"{part.name}.negative"))
    projections += [replace(scaled(p, -1.0), target=minus.name) for p in incoming]
    projections += [replace(scaled(link, -quantum), source=minus.name), one_to_one(minus, minus, -quantum / 2, 1)]
    projections += [one_to_one(plus, minus, quantum, 1), one_to_one(minus, plus, quantum, 1)]
    return [plus, minus], projections
