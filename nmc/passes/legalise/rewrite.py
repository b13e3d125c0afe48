"""The form that legalisation passes share: a network and a chip's features in, a network and its reasons out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

from nmc.ir.arrays import Parameter
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.network import Network
from nmc.ir.neurons import Model, Neuron
from nmc.ir.projections import Projection
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program


class Rewritten(NamedTuple):
    network: Network
    """The given object itself if nothing changed."""
    reasons: tuple[str, ...] = ()
    """A sentence on each change that is not exact."""
    notes: tuple[str, ...] = ()


class Fed(NamedTuple):
    """A population's neuron with the projections into it."""

    model: Neuron
    incoming: list[Projection]


class Rewrite(Pass):
    """What it cannot bring onto the chip it leaves, so that `check_features` can give every reason at once."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True
    keeps_states: ClassVar[bool] = False
    """Whether, unless it gives a reason, every neuron keeps its currents and voltages and none is added."""

    @abstractmethod
    def rewrite(self, network: Network, features: Features) -> Rewritten: ...

    def run(self, program: Program) -> Program:
        network, reasons, notes = self.rewrite(program.network, program.chip.features)
        rewritten = program.with_network(network, same_states=self.keeps_states and not reasons)
        return rewritten.with_findings(Findings(notes=notes, inexact=reasons))


def with_models(network: Network, models: Mapping[str, Model]) -> Network:
    """Other models for the named populations."""
    if all(network[name].model is model for name, model in models.items()):
        return network
    return replace(
        network, populations=tuple(replace(p, model=models.get(p.name, p.model)) for p in network.populations)
    )


def with_offset(network: Network, name: str, receptor: int, offset: Parameter) -> Network:
    """The named population gets this much more on one receptor in every step."""
    model, path = network[name].model, f"synapses.{receptor}.bias"
    return with_models(network, {name: model.with_parameters({path: model.parameters()[path] + offset})})


def with_projections(network: Network, projections: Iterable[Projection]) -> Network:
    projections = tuple(projections)
    return network if projections == network.projections else replace(network, projections=projections)


def with_neurons(network: Network, changed: Mapping[str, Fed]) -> Network:
    """Other models for the named populations, and other projections into them."""
    kept = (projection for projection in network.projections if projection.target not in changed)
    projections = (*kept, *(projection for fed in changed.values() for projection in fed.incoming))
    populations = tuple(
        replace(p, model=changed[p.name].model) if p.name in changed else p for p in network.populations
    )
    return replace(network, populations=populations, projections=projections) if changed else network
