"""Several spikes in a step, and graded spikes, on a chip whose neurons send one plain spike.

Each neuron becomes a ladder: copies with the same input, and so the same voltage, that fire at ever higher levels. The
rungs that fire add up to what the neuron sends, and synapses among them take its reset off all.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from nmc.ir.arrays import Parameter
from nmc.ir.features import Features, features_used
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Integrator, Maximum, Neuron
from nmc.ir.parts import Firing, Linear
from nmc.ir.projections import Projection
from nmc.ir.vocabulary import Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.gains import without_gains
from nmc.passes.legalise.idle import step_bounds, without_idle_features
from nmc.passes.legalise.nearest import NearestModel
from nmc.passes.legalise.reset import swapped_resets
from nmc.passes.legalise.rewrite import Fed
from nmc.passes.legalise.synapses import one_to_one, scaled, subtraction_synapses
from nmc.passes.legalise.thresholds import first_to_fire
from nmc.passes.legalise.values import ANY_SPIKE, pool_gain, pooled_source, to_gates
from nmc.passes.program import Program
from nmc.sim.network import Run

HEADROOM = 1.25
"""A ladder reaches so many times the largest value that was sent on the calibration inputs."""
PROVEN_HEADROOM = 3.0
"""It reaches up to this far, if no input can then pass its top."""
_FINEST_GRID = 2.0**-20
_BEYOND_ONE_SPIKE = frozenset({Feature.MULTI_SPIKE, Feature.GRADED_SPIKES})
_ON_A_GRID = _BEYOND_ONE_SPIKE | {
    *(Feature.NO_MEMORY, Feature.BIAS, Feature.INPUT_BIAS, Feature.INITIAL_VOLTAGE, Feature.FLOOR),
    *(Feature.SUBTRACT, Feature.RESET_TO_VALUE, Feature.NO_RESET),
}
_SHARED_BY_RUNGS = _ON_A_GRID | {Feature.LEAK, Feature.EXPONENTIAL_CURRENT, Feature.TWO_SYNAPSE_KINDS}
_ROUNDING = 0.02
"""By this share a chip may miss a value that it sends."""
_RUNG = ".rung"
_ADDER = Integrator(decay=0.0)


class Rung(NamedTuple):
    level: Parameter
    """The voltage from which it fires."""
    sends: float
    """Its share of the neuron's output."""
    takes: Parameter
    """Its share of what the reset takes off the voltage."""


class NoLadder(Exception):
    """Why a population can have none, as the end of a sentence on it."""


@dataclass(frozen=True)
class Ladders(Pass):
    """Send spike counts and graded spikes exactly, by copies of each neuron that fire at ever higher voltages."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True

    most_rungs: int = 16
    most_synapses: int = 5_000_000
    """That all ladders may add. A projection between two ladders is copied for each pair of rungs."""

    def run(self, program: Program) -> Program:
        """Ladders are dear, so they are built only if no neuron then needs to be approximated."""
        network, features, notes = program.network, program.chip.features, []
        if program.original is None or features.lacking(_ADDER.features()):
            return program
        while population := next((p for p in network.populations if _needs_ladder(network, p, features)), None):
            try:
                network, note = self._with_ladder(network, population, features, program.profile.run)
                self._check_size(network.synapses - program.network.synapses)
            except NoLadder as obstacle:
                reason = f"{population.name!r} cannot be sent exactly by copies of its neurons: {obstacle}"
                return program.with_findings(Findings(inexact=(reason,)))
            notes.append(note)
        return program.with_network(network).with_notes(*notes) if notes and _is_held(network, features) else program

    def _check_size(self, synapses: int) -> None:
        if synapses > self.most_synapses:
            raise NoLadder(f"they would add {synapses:,} synapses, and the pass ladders allows {self.most_synapses:,}")

    def _with_ladder(
        self, network: Network, population: Population, features: Features, run: Run
    ) -> tuple[Network, str]:
        name, model = population.name, population.model
        assert isinstance(model, Neuron)
        if others := (model.features(network.fed_receptors(name)) - _SHARED_BY_RUNGS):
            raise NoLadder(f"they cannot share {min(others)}")
        if any(projection.plasticity for projection in (*network.into(name), *network.out_of(name))):
            raise NoLadder("each would learn other weights")
        fed = without_gains(model, network.into(name))
        seen = max(float(run.rasters[name].value.max(initial=0)), 1.0 * model.spiking)
        bound = _most_sent(network, population, model, features)
        top = bound if bound <= PROVEN_HEADROOM * seen else HEADROOM * seen
        rungs = self._rungs(network, fed, top)
        most = sum(rung.sends for rung in rungs)
        reach = "on any input" if most >= bound else f"up to {most:g} a step; the inputs reach {seen:g}"
        note = f"each neuron of {name!r} is sent by {len(rungs)} copies, which is exact {reach}"
        return _laddered(network, population, fed, rungs), note

    def _rungs(self, network: Network, fed: Fed, top: float) -> list[Rung]:
        """Enough to send values up to `top`."""
        membrane, firing = _parts(fed.model)
        if np.min(firing.threshold) <= 0 or not np.isfinite(firing.threshold).all():
            raise NoLadder("its threshold is not a number above 0")
        forgets_overshoot = firing.reset == "value" and np.any(membrane.decay)
        if not firing.graded and not forgets_overshoot:
            taken = firing.threshold if firing.reset == "subtract" else 0.0
            counts = range(1, self._within_limit(math.ceil(top)) + 1)
            return [Rung(count * firing.threshold, 1.0, taken) for count in counts]
        step, threshold = _grid_step(network, fed), float(np.max(firing.threshold))
        first = int(first_to_fire(threshold / step, firing.test))
        highest = top if firing.graded else (math.ceil(top) + 1) * threshold - step
        voltages = step * (first + np.arange(self._within_limit(max(math.ceil(highest / step) - first + 1, 1))))
        sent = voltages if firing.graded else np.floor(voltages / threshold)
        taken_in_all = {"value": voltages - firing.reset_value, "subtract": np.full_like(voltages, threshold)}
        shares = (np.diff(each, prepend=0) for each in (sent, taken_in_all.get(firing.reset, 0 * voltages)))
        return list(map(Rung, voltages - step / 2, *shares))

    def _within_limit(self, rungs: int) -> int:
        if rungs > self.most_rungs:
            raise NoLadder(f"it would take {rungs:,} of each, and the pass ladders allows {self.most_rungs}")
        return rungs


def _parts(model: Neuron) -> tuple[Linear, Firing]:
    assert isinstance(model.membrane, Linear) and model.firing
    return model.membrane, model.firing


def _needs_ladder(network: Network, population: Population, features: Features) -> bool:
    model, used = population.model, features_used(network, population)
    if not isinstance(model, Neuron) or not _BEYOND_ONE_SPIKE.intersection(features.lacking(used)):
        return False
    return bool(_BEYOND_ONE_SPIKE & without_idle_features(network, population, model, features, used).features())


def _is_held(network: Network, features: Features) -> bool:
    nearest, reasons, _ = NearestModel().rewrite(network, features)
    return not (reasons or swapped_resets(nearest, features).reasons or list(features.too_large(nearest)))


def _most_sent(network: Network, population: Population, model: Neuron, features: Features) -> float:
    """By one neuron in one step, on any input. A reset must bring it back under its threshold for that to be known."""
    membrane, firing = _parts(model)
    remembers = np.any(membrane.decay)
    if remembers and (firing.reset == "none" or (firing.reset == "subtract" and firing.graded)):
        return math.inf
    rise = step_bounds(network, population, model, membrane, features)[1]
    start = np.maximum(np.maximum(firing.threshold, firing.reset_value), membrane.initial)
    voltage = np.maximum(membrane.decay * start + rise, membrane.floor)
    return float(np.max(voltage if firing.graded else np.maximum(np.floor(voltage / firing.threshold), 1)))


def _grid_step(network: Network, fed: Fed) -> float:
    """The number of which every voltage is a multiple. A rung for each multiple then tells the voltage exactly."""
    membrane, firing = _parts(fed.model)
    unknown = "a spike's value" if firing.graded else "what a reset to a value takes off"
    numbers = [membrane.bias, membrane.initial, firing.reset_value, *(synapse.bias for synapse in fed.model.synapses)]
    numbers += [np.nan_to_num(membrane.floor, neginf=0), *(projection.weight for projection in fed.incoming)]
    numbers += [firing.threshold] * (firing.reset == "subtract")
    multiples = np.concatenate([np.ravel(each) for each in numbers]) / _FINEST_GRID
    sources = {projection.source for projection in fed.incoming}
    hears_spikes = all(network[source].model.signal.kind != "value" for source in sources)
    is_alike = not np.ptp(firing.threshold) and not np.ndim(firing.reset_value)
    is_whole = multiples.any() and (multiples == np.rint(multiples)).all()
    if not (hears_spikes and is_alike and is_whole and fed.model.features() <= _ON_A_GRID):
        raise NoLadder(f"{unknown} depends on the voltage, which plain spikes tell only if it takes few values")
    return float(np.gcd.reduce(multiples.astype(np.int64)) * _FINEST_GRID)


def _rung_model(model: Neuron, rung: Rung, is_first: bool) -> Neuron:
    """All rungs keep the neuron's threshold, and hold its voltage less the distance from there to their level."""
    membrane, firing = _parts(model)
    shift = rung.level - firing.threshold
    lowered = replace(
        membrane,
        initial=(membrane.initial - shift) * np.any(membrane.decay),
        bias=membrane.bias - (1 - membrane.decay) * shift,
        floor=membrane.floor - shift,
    )
    plain = Firing(
        threshold=firing.threshold,
        test=firing.test if is_first else ">=",
        reset="subtract" if np.any(membrane.decay) else "value",
    )
    return replace(model, membrane=lowered, firing=plain)


def _laddered(network: Network, population: Population, fed: Fed, rungs: list[Rung]) -> Network:
    """The user's population adds its rungs up, so that it can be read and recorded, but no longer sends."""
    name, (membrane, firing) = population.name, _parts(fed.model)
    origin, adder = network.origin()[network.span(name)], replace(population, model=_ADDER)
    copies = {
        Population(
            _rung_name(network, population, index),
            population.shape,
            _rung_model(fed.model, rung, is_first=not index),
            origin=origin,
        ): rung
        for index, rung in enumerate(rungs)
    }
    links = [p for p in network.projections if p.target != name]
    links += [replace(p, target=copy.name) for copy in copies for p in fed.incoming]
    projections: list[Projection] = [p for p in links if p.source != name]
    for copy, rung in copies.items():
        if rung.sends:
            projections += [replace(scaled(p, rung.sends), source=copy.name) for p in links if p.source == name]
            projections.append(one_to_one(copy, adder, rung.sends, 0))
        for other in copies:
            owed = membrane.decay * (rung.takes - firing.threshold * (other is copy))
            losses = subtraction_synapses(other, owed, fed.model.synapses[0].decay)
            projections += [replace(p, source=copy.name) for p in losses]
    populations = (*(adder if each.name == name else each for each in network.populations), *copies)
    laddered = replace(network, populations=populations, projections=tuple(projections), activity=None)
    for pool in network.populations:
        if isinstance(pool.model, Maximum) and pooled_source(network, pool) is population:
            laddered = _pooled_by_rung(laddered, pool, to_gates(network, pool), pool_gain(network, pool), copies)
    return laddered


def _pooled_by_rung(
    network: Network, pool: Population, gating: list[Projection], gain: float, copies: dict[Population, Rung]
) -> Network:
    """The largest value in a window reaches a rung if any of them does, so the pool becomes a ladder too."""
    origin, adder = network.origin()[network.span(pool.name)], replace(pool, model=_ADDER)
    populations = [adder if each.name == pool.name else each for each in network.populations]
    projections = [p for p in network.projections if pool.name not in (p.source, p.target)]
    for index, (copy, rung) in enumerate(copies.items()):
        if rung.sends:
            gate = Population(_rung_name(network, pool, index), pool.shape, ANY_SPIKE, origin=origin)
            populations.append(gate)
            projections += [replace(p, source=copy.name, target=gate.name) for p in gating]
            projections += [replace(scaled(p, gain * rung.sends), source=gate.name) for p in network.out_of(pool.name)]
            projections.append(one_to_one(gate, adder, gain * rung.sends, 0))
    return replace(network, populations=tuple(populations), projections=tuple(projections))


def _rung_name(network: Network, population: Population, index: int) -> str:
    return network.unused_name(f"{population.name}{_RUNG}{index + 1}")


def outgrown(original: Run, lowered: Run) -> list[str]:
    """A sentence on each ladder whose top rung was not enough for these inputs."""
    added = {p.name: p.name.rpartition(_RUNG) for p in lowered.network.populations if p.origin is not None}
    tops = {name: rung for rung, (name, _, number) in added.items() if number.rstrip("'").isdigit()}
    sentences = []
    for name, top in tops.items():
        if name in original.rasters and len(lowered.rasters[top].neuron):
            wanted, sent = (run.in_users_terms(name).value.max(initial=0) for run in (original, lowered))
            if wanted > sent * (1 + _ROUNDING):
                sentences.append(f"{name!r} sends up to {wanted:.3g} in a step, and its copies only {sent:.3g}")
    return sentences
