"""From stepped neurons to ODIN's: whole weights, one sign for each row, and thresholds fitted to the inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.features import rest
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Neuron
from nmc.ir.projections import Sparse
from nmc.ir.rounding import Account
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program
from nmc.sim.network import simulate
from nmc.targets.odin.neuron import OdinNeuron
from nmc.targets.odin.rows import Crossbar, both_signs, refuse, size_faults, weight_matrix
from nmc.targets.odin.settings import HEAVIEST, MOST_LEAK, OdinCore, variant

THRESHOLD_FACTORS = (0.6, 0.7, 0.8, 0.9, 1.0, 1.15, 1.3, 1.5)
LEAK_SHARES = (0.0, 0.25, 0.5, 0.75)
"""The constant leak stands for the true one at this share of the threshold."""
FITTED_STEPS = 4_000
"""Of the calibration inputs."""
BY_EVENTS = "ODIN has no time step: a neuron may fire after any arriving spike, leaks by a constant, and resets to 0"


@dataclass(frozen=True)
class ToOdinNeurons(Pass):
    """Round to ODIN's weights, give a neuron with both signs a twin, and fit thresholds and leaks to the inputs."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, tiny = program.network, program.setting("core", OdinCore).tiny
        refuse(size_faults(network, variant(tiny)))
        weight, learns = weight_matrix(network)
        stepped = [population for population in network.populations if isinstance(population.model, Neuron)]
        if not stepped:
            _check_native(network, tiny)
            return program.with_network(_wired(network, weight, learns))
        if len(stepped) < sum(not population.model.is_source for population in network.populations) or learns.any():
            raise FitError("ODIN takes stepped neurons that do not learn, or its own neurons, but no mixture")
        accounts = {population.name: Account(population.name) for population in stepped}
        models = {p.name: _rounded(network, p, weight, accounts[p.name], tiny) for p in stepped}
        lowered = _with_models(network, models)
        if variant(tiny).rows_have_signs:
            lowered, weight = _with_twins(lowered, weight)
        lowered = _wired(lowered, weight, np.zeros(weight.shape, bool))
        Crossbar.of(lowered)  # refuses what does not fit, before the fitting takes its time
        if program.approximate:
            lowered = _fitted(program, lowered)
        rounding = tuple(entry for account in accounts.values() for entry in account.entries)
        return program.with_network(lowered).with_findings(Findings(rounding=rounding, inexact=(BY_EVENTS,)))


def _check_native(network: Network, tiny: bool) -> None:
    refuse(
        f"population {population.name!r} is no OdinNeuron(tiny={tiny}), which {variant(tiny).name} needs"
        for population in network.populations
        if not population.model.is_source and getattr(population.model, "tiny", None) != tiny
    )


def _rounded(network: Network, population: Population, weight: Array, account: Account, tiny: bool) -> OdinNeuron:
    """Rounds the population's columns of `weight` in place. Voltages are counted from the reset."""
    model, columns = cast(Neuron, population.model), network.span(population.name)
    numbers = model.parameters()
    threshold = np.broadcast_to(numbers["firing.threshold"] - rest(model), population.size)
    bias = numbers["membrane.bias"] - (1 - numbers["membrane.decay"]) * rest(model)
    heaviest = np.maximum(np.abs(weight[:, columns]).max(axis=0), np.abs(bias))
    unit = np.maximum(heaviest / HEAVIEST, threshold * max(THRESHOLD_FACTORS) / variant(tiny).highest_voltage)
    scale = 1 / np.where(unit > 0, unit, 1.0)
    wanted = weight[:, columns] * scale
    weight[:, columns] = np.rint(wanted)
    for projection in network.into(population.name):
        rows = network.span(projection.source)
        account.record_synapses(projection.name, wanted[rows], weight[rows, columns])
    held = {"threshold": np.maximum(np.rint(threshold * scale), 1), "bias": np.rint(bias * scale)}
    account.record("threshold", threshold * scale, held["threshold"])
    account.record("bias", bias * scale, held["bias"])
    return OdinNeuron(threshold=held["threshold"], bias=held["bias"], tiny=tiny)


def _with_models(network: Network, models: dict[str, OdinNeuron]) -> Network:
    """A twin follows the neuron that it copies."""
    populations = [replace(p, model=models.get(p.name, p.model)) for p in network.populations]
    for index, twins in enumerate(populations):
        if twins.origin is not None and isinstance(twins.model, OdinNeuron):
            position = network.position(network.locate(int(twins.origin[0]))[0].name)
            copied = populations[position].model.of_neurons(twins.origin - network.start[position])
            populations[index] = replace(twins, model=copied)
    return replace(network, populations=tuple(populations))


def _with_twins(network: Network, weight: Array) -> tuple[Network, Array]:
    """A twin has the same inputs as its neuron, and so the same spikes. It takes over the inhibitory synapses."""
    mixed, twins = both_signs(weight, np.zeros(weight.shape, bool)), []
    for population in network.populations:
        span = network.span(population.name)
        if not population.model.is_source and len(neurons := np.flatnonzero(mixed[span])):
            name = network.unused_name(f"{population.name} inhibitory")
            model = population.model.of_neurons(neurons)
            twins.append(Population(name, (len(neurons),), model, origin=span.start + neurons))
    grown = replace(network, populations=(*network.populations, *twins))
    origin = grown.origin()
    weight = weight[np.ix_(origin, origin)]
    weight[origin[network.neurons :]] = weight[origin[network.neurons :]].clip(min=0)
    weight[network.neurons :] = weight[network.neurons :].clip(max=0)
    return grown, weight


def _wired(network: Network, weight: Array, learns: Array) -> Network:
    """The chip has no delays. A synapse that leads backwards is given one only so that loops stay well formed."""
    rule = next((projection.plasticity for projection in network.projections if projection.plasticity), None)

    def projections() -> Iterator[Sparse]:
        for (i, source), (j, target) in itertools.product(enumerate(network.populations), repeat=2):
            block = network.span(source.name), network.span(target.name)
            ends = {"source": source.name, "target": target.name, "delay": int(i >= j and not source.model.is_source)}
            for present, plasticity in (((weight[block] != 0) & ~learns[block], None), (learns[block], rule)):
                if present.any():
                    sizes, values = (source.size, target.size), weight[block][present]
                    yield Sparse.from_edges(sizes, *np.nonzero(present), weight=values, plasticity=plasticity, **ends)

    if rule is not None:
        Crossbar.of(network)  # refuses rules that differ
    return replace(network, projections=tuple(projections()))


def _fitted(program: Program, network: Network) -> Network:
    """Population by population, each neuron takes the threshold and leak that best give its spike counts."""
    run, stimulus = program.profile.run, program.profile.stimulus
    samples = slice(max(FITTED_STEPS // stimulus.steps, 1))
    stimulus = stimulus.window(0, stimulus.steps, samples)
    for population in program.network.order():
        if isinstance(start := network[population.name].model, OdinNeuron):
            wanted, errors = run.rasters[population.name].totals()[samples], []
            choices = _choices(start, 1 - population.model.parameters()["membrane.decay"])
            for choice in choices:
                found = simulate(_with_models(network, {population.name: choice}), stimulus)
                errors.append(np.square(found.rasters[population.name].totals() - wanted).sum(axis=0))
            best = np.argmin(errors, axis=0), np.arange(population.size)
            fitted = {name: np.array([getattr(each, name) for each in choices])[best] for name in ("threshold", "leak")}
            network = _with_models(network, {population.name: replace(start, **fitted)})
    return network


def _choices(model: OdinNeuron, lost_share: Array) -> list[OdinNeuron]:
    """The plainest comes first, and so stays where the inputs tell nothing."""
    factors = sorted(THRESHOLD_FACTORS, key=lambda factor: abs(factor - 1))
    shares = sorted(LEAK_SHARES, key=lambda share: abs(share - 0.5)) if np.any(lost_share) else [0.0]
    return [
        replace(
            model,
            threshold=np.rint(model.threshold * factor).clip(1, variant(model.tiny).highest_voltage),
            leak=np.rint(model.threshold * lost_share * share).clip(0, MOST_LEAK),
        )
        for factor, share in itertools.product(factors, shares)
    ]
