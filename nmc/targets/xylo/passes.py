"""What is Xylo's own in legalising a network: its three layers, how each fires, and the limits of its one core."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.errors import FitError, bulleted
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import CubaLIF, Neuron
from nmc.ir.vocabulary import Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.rewrite import Rewrite, Rewritten, with_models
from nmc.passes.legalise.synapses import one_to_one
from nmc.passes.program import Program
from nmc.targets.xylo.layers import Layers, layer_of_neuron
from nmc.targets.xylo.settings import HIDDEN_SPIKES, XyloCore

REPEATER = CubaLIF(current_decay=0.5, decay=0.0, threshold=1.0, test=">=", reset="subtract")
"""Fires in each step in which a spike arrives, since what its current keeps of earlier ones stays below 1."""
FASTEST_CURRENT = 0.25
"""A current that keeps less than this in a step is nearer to having none than to Xylo's fastest, which keeps half."""


@dataclass(frozen=True)
class RepeatOutputs(Rewrite):
    """Move an output that only hidden neurons can hold among them, and let the chip's outputs repeat its spikes."""

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        reasons = []
        for name in network.outputs:
            output = network[name]
            if isinstance(output.model, Neuron) and output.model.spiking and (why := _why_hidden(network, name)):
                reasons.append(f"the output {name!r} {why}; it would be hidden, and an output would repeat its spikes")
                network = _repeated(network, output)
        return Rewritten(network, tuple(reasons))


def _why_hidden(network: Network, name: str) -> str | None:
    if network[name].model.is_source or any(network[p.source].model.is_source for p in network.into(name)):
        return "takes the inputs directly, which reach only hidden neurons"
    if network.out_of(name):
        return f"feeds {network.out_of(name)[0].target!r}, which only a hidden neuron can"
    if Feature.TWO_SYNAPSE_KINDS in network.features(name):
        return "has two currents, as only hidden neurons do"
    return None


def _repeated(network: Network, output: Population) -> Network:
    origin = network.origin()[network.span(output.name)]
    hidden = replace(output, name=network.unused_name(f"{output.name}.hidden"), origin=origin)
    renamed = {output.name: hidden.name}
    projections = [
        replace(p, source=renamed.get(p.source, p.source), target=renamed.get(p.target, p.target))
        for p in network.projections
    ]
    projections.append(one_to_one(hidden, output, weight=1.0, delay=0))
    populations = (*with_models(network, {output.name: REPEATER}).populations, hidden)
    return replace(network, populations=populations, projections=tuple(projections), activity=None)


@dataclass(frozen=True)
class FireByLayer(Pass):
    """Let hidden neurons fire several spikes in a step and outputs one, and name what else will differ."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, models, reasons = program.network, {}, []
        for population in network.populations:
            name, model = population.name, population.model
            if isinstance(model, Neuron):
                reasons += [f"{name!r} {difference}" for difference in _differences(program, population, model)]
                if model.firing and np.min(model.firing.threshold) > 0:
                    models[name] = model.with_parameters({"firing.multi_spike": name not in network.outputs})
        return program.with_network(with_models(network, models)).with_findings(Findings(inexact=tuple(reasons)))


def _differences(program: Program, population: Population, model: Neuron) -> Iterator[str]:
    is_hidden = population.name not in program.network.outputs
    most = program.calibration.run.rasters[population.name].value.max(initial=0)
    if model.firing and is_hidden and most > HIDDEN_SPIKES:
        yield f"fires {most:.0f} spikes in a step; Xylo's hidden neurons fire at most {HIDDEN_SPIKES}"
    if model.firing and is_hidden and not model.firing.multi_spike:
        yield f"fires at most once in a step; Xylo's hidden neurons fire up to {HIDDEN_SPIKES} times"
    if model.firing and not is_hidden and model.firing.multi_spike:
        yield "can fire several spikes in a step; Xylo's outputs fire one"
    fed = program.network.fed_receptors(population.name)
    if any(np.min(synapse.decay) < FASTEST_CURRENT for synapse in model.active_synapses(fed).values()):
        yield "has synapses that act at once; on Xylo half of a spike's charge arrives in later steps"
    if population.lag and Feature.BIAS in model.features():
        yield f"has a bias, which Xylo applies from the first step, {population.lag} before its input can arrive"


@dataclass(frozen=True)
class CheckCore(Pass):
    """Refuse a network that is too large for Xylo's one core, with each limit that it breaks."""

    stage: ClassVar[Stage] = "legalise"

    def run(self, program: Program) -> Program:
        network, core = program.network, program.setting("core", XyloCore)
        faults = _excesses(_neurons(network, core)) or _excesses(_synapses(network, core))
        for population in network.populations:
            if population.name in network.outputs and (why := _why_hidden(network, population.name)):
                faults.append(f"the output {population.name!r} {why}")
            elif population.name not in network.outputs and not population.model.spiking:
                faults.append(f"{population.name!r} never fires, and only an output's voltage can be read")
        if faults:
            raise FitError("Xylo cannot hold this network:" + bulleted(faults))
        return program


Need = tuple[int, str, int]


def _excesses(needs: Iterator[Need]) -> list[str]:
    return [f"it needs {need:,} {what}, but the limit is {limit:,}" for need, what, limit in needs if need > limit]


def _neurons(network: Network, core: XyloCore) -> Iterator[Need]:
    inputs, hidden, outputs = np.bincount(layer_of_neuron(network), minlength=3)
    yield inputs, "input channels", core.inputs
    yield hidden, "hidden neurons", core.hidden
    yield outputs, "output neurons", core.outputs


def _synapses(network: Network, core: XyloCore) -> Iterator[Need]:
    layers = Layers.of(network, core)
    fan_out = np.bincount(layers.recurrent.pre, minlength=1)
    sender, index = network.locate(int(fan_out.argmax()))
    yield fan_out.max(), f"hidden targets (fan-out) for neuron {index} of {sender.name!r}", core.fan_out
    yield np.bincount(layers.recurrent.receptor, minlength=1).max(), "synapses between hidden neurons", core.synapses
    fed = np.flatnonzero(np.isin(layers.hidden, layers.from_inputs.post))
    read = np.flatnonzero(np.isin(layers.hidden[::-1], layers.to_outputs.pre))
    yield fed.max(initial=-1) + 1, "hidden neurons within reach of the inputs", core.fed_by_inputs
    yield read.max(initial=-1) + 1, "hidden neurons within reach of the outputs", core.read_by_outputs
