"""What the chip holds, and the passes of its own that take a network there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Neuron, Poisson
from nmc.ir.parts import Linear
from nmc.ir.projections import MAX_DELAY
from nmc.ir.vocabulary import BINARY, Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.nearest import nearest_model
from nmc.passes.legalise.retime import affordable_delays, least_delay, retime, short_loops
from nmc.passes.legalise.rewrite import Rewrite, Rewritten, with_models
from nmc.passes.legalise.thresholds import fires
from nmc.passes.program import Program
from nmc.sim.network import observed
from nmc.targets.truenorth.lower.approximate import approximated
from nmc.targets.truenorth.lower.layer import Layer, rounded_layer
from nmc.targets.truenorth.lower.warm_up import warmed_up
from nmc.targets.truenorth.neuron import ClippedPoisson, chip_neurons, spikes_per_step
from nmc.targets.truenorth.settings import TYPES, CoreSettings

FEATURES = Features(
    chip="TrueNorth",
    neuron={
        Feature.NO_MEMORY,
        Feature.BIAS,
        Feature.INITIAL_VOLTAGE,
        Feature.MANY_SYNAPSE_KINDS,
        Feature.INFINITE_THRESHOLD,
        Feature.THRESHOLD_BELOW_RESET,
        Feature.POISSON,
    },
    choices=(({Feature.SUBTRACT}, {Feature.RESET_TO_VALUE, Feature.FLOOR}),),
    imitated={Feature.LEAK, Feature.FLOOR},
    delays=(1, MAX_DELAY),
    source_delays=(0, MAX_DELAY),
)
"""Any delay will do, since expansion adds the relays."""
MOST_SYNAPSES = 500_000_000
FINE_FAN_IN = 8
"""Up to here, finely rounded weights cost so few axons that `--approximate` leaves them alone."""
TREE_FILL = 1 / 4
"""How much of a tree of splitters a source is expected to fill, at most."""


@dataclass(frozen=True)
class Inexact:
    """The populations that cannot fire exactly as the user's do."""

    names: frozenset[str]


@dataclass(frozen=True)
class OpenPorts(Rewrite):
    """Let a Poisson source send one spike a step, and put every neuron on the bus if no outputs are declared."""

    keeps_states: ClassVar[bool] = True

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        if network.synapses > MOST_SYNAPSES:
            raise FitError(
                f"the network has {network.synapses:,} synapses, and nmc puts at most {MOST_SYNAPSES:,} on TrueNorth, "
                "whose crossbars share no weights; compile a part of it"
            )
        poisson = [p for p in network.populations if isinstance(p.model, Poisson) and p.model.signal != BINARY]
        network = with_models(network, {p.name: ClippedPoisson(**p.model.parameters()) for p in poisson})
        reason = "the Poisson source {!r} can fire several spikes in a step, and an axon carries one"
        reasons = tuple(reason.format(population.name) for population in poisson)
        return Rewritten(replace(network, outputs=tuple(observed(network))), reasons)


@dataclass(frozen=True)
class FourWeights(Pass):
    """Make each neuron an integer one whose weights are sums of four: exactly, by rounding, or by fitting it."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, core = program.network, program.setting("core", CoreSettings)
        neurons = [population for population in network.populations if not population.model.is_source]
        most_spikes = spikes_per_step(network)
        layers = {p.name: rounded_layer(network, p, most_spikes, partial(_peak, program, p), core) for p in neurons}
        reasons = {p.name: (*layers[p.name].reasons, *_floor_reasons(p)) for p in neurons}
        inexact = _legalised_inexactly(program) | {name for name, listed in reasons.items() if listed}
        notes: list[str] = []
        if program.approximate:
            inexact |= {name for name, each in layers.items() if each.rounding and each.box.fan_in.max() > FINE_FAN_IN}
        if program.approximate and inexact:
            counted = [p.name for p in network.inputs if p.model.signal != BINARY]
            network = with_models(network, dict.fromkeys(counted, Input(accepts="clipped")))
            layers, notes = approximated(program, {name: layers[name] for name in layers.keys() - inexact})
            notes += [f"several spikes of input {name!r} in one step are sent as one" for name in counted]
        rounding = tuple(entry for layer in layers.values() for entry in layer.rounding)
        findings = Findings(tuple(notes), rounding=rounding, inexact=sum(reasons.values(), ()))
        program = program.with_network(_joined(network, list(layers.values()), core))
        return program.with_findings(findings).with_attachment(Inexact(frozenset(inexact)))


@dataclass(frozen=True)
class RetimeForSplitters(Pass):
    """Let populations run late: by a tick for each spike, and one for each stage of splitters that it may need."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, slots = program.network, program.setting("core", CoreSettings).neurons
        fan_out = network.fan_out()
        ticks = {p.name: 1 + _splitter_stages(fan_out[network.span(p.name)], slots) for p in network.populations}
        ticks |= dict.fromkeys(network.sources, 0)
        wanted = {p: 1 if p.source == p.target else ticks[p.source] for p in network.projections}
        reasons = short_loops(network, least_delay(network, program.chip.features))
        network = retime(network, affordable_delays(network, wanted).__getitem__, stretch_loops=True)
        return program.with_network(network).with_findings(Findings(inexact=tuple(reasons)))


@dataclass(frozen=True)
class WarmUp(Pass):
    """Hold each neuron still until its population's lag has passed."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        core, inexact = program.setting("core", CoreSettings), program.attached(Inexact).names
        network, reasons = warmed_up(program.network, core, inexact)
        return program.with_network(network).with_findings(Findings(inexact=tuple(reasons)))


QUANTISE = (FourWeights(), RetimeForSplitters(), WarmUp())


def _peak(program: Program, population: Population) -> Array:
    return program.calibration.run.peaks[population.name]["voltage"]


def _floor_reasons(population: Population) -> list[str]:
    model = population.model
    assert isinstance(model, Neuron) and isinstance(model.membrane, Linear) and model.firing
    reason = f"{population.name!r} fires on its floor, and the chip tests its threshold before its floor"
    return [reason] if fires(model.firing, model.membrane.floor).any() else []


def _legalised_inexactly(program: Program) -> set[str]:
    """The user's populations whose nearest model is not the same, or imitates something."""
    assert program.original is not None
    sources = {p.name: p.model for p in program.network.populations if p.model.is_source and p.origin is None}
    given = with_models(program.original.network, sources)
    return {p.name for p in given.populations if nearest_model(given, p, program.chip.features)[1]}


def _joined(network: Network, layers: list[Layer], core: CoreSettings) -> Network:
    """The layers in place of the user's neurons. Added ones follow in the order in which they are numbered."""
    populations = {population.name: population for population in network.populations}
    for layer in layers:
        model = chip_neurons(layer.registers, layer.terms, core)
        populations[layer.population.name] = replace(layer.population, model=model)
    unjoined = Network(tuple(populations.values()), (), network.outputs, network.dt)
    made = [p for layer in layers for p in layer.box.projections(unjoined, layer.population.name)]
    return replace(unjoined, projections=tuple(made))


def _splitter_stages(fan_out: Array, slots: int) -> int:
    """For a population with these fan-outs, if each synapse takes an axon of each type."""
    stages = int(fan_out.max() > 1 and TYPES * fan_out.sum() > slots)
    while TYPES * fan_out.max() > TREE_FILL * slots ** (stages + 1):
        stages += 1
    return stages
