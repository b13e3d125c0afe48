"""Layers without state between spiking ones, on a chip that sends only spikes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.features import Features, features_used
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import LIF, Maximum, Model, Neuron
from nmc.ir.parts import Firing, Linear
from nmc.ir.projections import Projection, Sparse
from nmc.ir.vocabulary import Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.gains import without_gains
from nmc.passes.legalise.rewrite import Rewrite, Rewritten, with_offset
from nmc.passes.legalise.synapses import scaled
from nmc.passes.program import Program

_LINEAR = frozenset({Feature.NO_MEMORY, Feature.NON_SPIKING, Feature.BIAS, Feature.INPUT_BIAS})
ANY_SPIKE = LIF(decay=0.0, threshold=0.5)
MOST_VALUES, LLOYD_ROUNDS = 100_000, 30
"""The levels are fitted to about so many recorded values."""


@dataclass(frozen=True)
class BypassStateless(Rewrite):
    """Let the sources of a linear layer without state reach its targets by the product of the weights."""

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        for name in [
            p.name for p in network.populations if _is_stateless(p.model) and _sends_values(network, p, features)
        ]:
            incoming, outgoing = network.into(name), network.out_of(name)
            is_plain = all(np.ndim(p.delay) == 0 and not p.plasticity for p in (*incoming, *outgoing))
            has_no_delay = not any(np.any(p.delay) for p in outgoing)
            if is_plain and has_no_delay and all(isinstance(network[p.target].model, Neuron) for p in outgoing):
                network = _bypassed(network, network[name])
        return Rewritten(network)


def _is_stateless(model: Model) -> bool:
    if not isinstance(model, Neuron) or not isinstance(model.membrane, Linear) or model.firing:
        return False
    return model.features() <= _LINEAR and not np.any(model.membrane.decay)


def _sends_values(network: Network, population: Population, features: Features) -> bool:
    return Feature.SENDS_VOLTAGE in features.lacking(features_used(network, population))


def _matrix(projection: Projection) -> Any:
    """As a scipy array of (sources, targets)."""
    from scipy.sparse import csr_array

    sparse = projection.to_sparse()
    return csr_array((sparse.weight.astype(np.float64), sparse.post, sparse.start), sparse.sizes)


def _with_steady_input(network: Network, projection: Projection, values: Array) -> Network:
    """Give a projection's target, as a bias, what it would get if the sources sent these values in every step."""
    return with_offset(network, projection.target, projection.receptor, values @ _matrix(projection))


def _bypassed(network: Network, population: Population) -> Network:
    """The layer stays, so that it can be recorded, but no longer sends."""
    assert isinstance(population.model, Neuron)
    plain, incoming = without_gains(population.model, network.into(population.name))
    bias = np.zeros(population.size) + plain.parameters()["membrane.bias"] + plain.synapses[0].bias
    projections = [p for p in network.projections if p.source != population.name]
    for later in network.out_of(population.name):
        network = _with_steady_input(network, later, bias)
        for earlier in incoming:
            product = (_matrix(earlier) @ _matrix(later)).tocoo()
            ends = {"source": earlier.source, "target": later.target, "receptor": later.receptor}
            projections.append(
                Sparse.from_edges(
                    product.shape, product.row, product.col, weight=product.data, delay=earlier.delay, **ends
                )
            )
    return replace(network, projections=tuple(projections))


@dataclass(frozen=True)
class PoolSpikes(Pass):
    """Take a maximum by neurons that fire on any spike: exactly of binary spikes, and of currents level by level."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True

    levels: int = 16
    """How many values a pooled current can take. Each but the first costs a copy of the layer."""

    def run(self, program: Program) -> Program:
        network, features, reasons = program.network, program.chip.features, []
        for pool in [p for p in network.populations if isinstance(p.model, Maximum)]:
            source = pooled_source(network, pool) if _sends_values(network, pool, features) else None
            if source is not None and source.model.signal.kind == "binary":
                network = _of_spikes(network, pool)
            elif source is not None and _is_stateless(source.model) and _only_feeds(network, source, pool):
                reasons.append(
                    f"the layer {pool.name!r} takes the largest of currents, and {features.chip} sends only spikes; "
                    f"they would be sent in {max(self.levels, 2)} levels"
                )
                levels = _levels(program.profile.run[pool.name], max(self.levels, 2))
                network = _of_currents(network, source, pool, levels)
        return program.with_network(network).with_findings(Findings(inexact=tuple(reasons)))


def pooled_source(network: Network, pool: Population) -> Population | None:
    """The one population that feeds each of the pool's receptors, through one synapse with one positive weight."""
    incoming, outgoing = network.into(pool.name), network.out_of(pool.name)
    if sorted(p.receptor for p in incoming) != list(range(pool.model.receptors)):
        return None
    weights = np.unique(np.concatenate([p.weight.ravel() for p in incoming]))
    is_plain = len(weights) == 1 and weights[0] > 0 and all((p.fan_in() == 1).all() for p in incoming)
    is_prompt = not any(np.any(p.delay) or p.plasticity for p in (*incoming, *outgoing))
    feeds_neurons = all(isinstance(network[p.target].model, Neuron) for p in outgoing)
    is_pool = is_plain and is_prompt and feeds_neurons and len({p.source for p in incoming}) == 1
    return network[incoming[0].source] if is_pool else None


def _only_feeds(network: Network, source: Population, pool: Population) -> bool:
    are_outputs = {source.name, pool.name} & set(network.outputs)
    return not are_outputs and all(p.target == pool.name for p in network.out_of(source.name))


def pool_gain(network: Network, pool: Population) -> float:
    """The one weight into a pool that has a `pooled_source`."""
    return float(network.into(pool.name)[0].weight.flat[0])


def to_gates(network: Network, pool: Population) -> list[Projection]:
    """The pool's projections, for `ANY_SPIKE` neurons in its place."""
    return [replace(p, weight=np.ones_like(p.weight), receptor=0) for p in network.into(pool.name)]


def _of_spikes(network: Network, pool: Population) -> Network:
    worth = pool_gain(network, pool)
    others = [scaled(p, worth) if p.source == pool.name else p for p in network.projections if p.target != pool.name]
    populations = tuple(
        replace(p, model=ANY_SPIKE, unit=worth) if p.name == pool.name else p for p in network.populations
    )
    return replace(network, populations=populations, projections=(*others, *to_gates(network, pool)))


def _levels(recorded: Array, count: int) -> Array:
    """The values that stand for the recorded ones with the least squared error, by Lloyd's algorithm. At least two."""
    values = np.random.default_rng(0).choice(recorded.ravel(), min(recorded.size, MOST_VALUES), replace=False)
    levels = np.linspace(values.min(), values.max() if np.ptp(values) else values.max() + 1, count)
    for _ in range(LLOYD_ROUNDS):
        nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
        members = np.bincount(nearest, minlength=count)
        levels = np.where(members, np.bincount(nearest, values, count) / np.maximum(members, 1), levels)
    return np.unique(levels)


def _of_currents(network: Network, source: Population, pool: Population, levels: Array) -> Network:
    """A copy of `source` for each level fires where the current is above it. The maximum is above it if any one is."""
    incoming, gating, outgoing = network.into(source.name), to_gates(network, pool), network.out_of(pool.name)
    gain = pool_gain(network, pool)
    for projection in outgoing:
        network = _with_steady_input(network, projection, np.full(pool.size, levels[0]))
    populations = {population.name: population for population in network.populations}
    projections = [p for p in network.projections if p.target not in (source.name, pool.name) and p.source != pool.name]
    assert isinstance(source.model, Neuron)
    threshold, bias = float(np.ptp(levels)) / gain, source.model.parameters()["membrane.bias"]
    for index, rise in enumerate(np.diff(levels)):
        comparator = replace(source.model, firing=Firing(threshold=threshold))
        comparator = comparator.with_parameters({"membrane.bias": bias + threshold - (levels[index] + rise / 2) / gain})
        above, any_above = _copy(network, source, comparator, index), _copy(network, pool, ANY_SPIKE, index)
        populations |= {above.name: above, any_above.name: any_above}
        projections += [replace(p, target=above.name) for p in incoming]
        projections += [replace(p, source=above.name, target=any_above.name) for p in gating]
        projections += [replace(scaled(p, rise), source=any_above.name) for p in outgoing]
    return replace(network, populations=tuple(populations.values()), projections=tuple(projections), activity=None)


def _copy(network: Network, population: Population, model: Model, level: int) -> Population:
    """The first level takes the place of the user's population."""
    if not level:
        return replace(population, model=model)
    name, origin = (
        network.unused_name(f"{population.name}.level{level}"),
        network.origin()[network.span(population.name)],
    )
    return Population(name, population.shape, model, origin=origin)
