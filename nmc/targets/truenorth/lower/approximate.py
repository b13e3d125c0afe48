"""`--approximate`: fit each population to the chip in turn, on the spikes that the fitted ones before it send."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.rounding import Account
from nmc.passes.legalise.retime import looped
from nmc.passes.program import Program
from nmc.passes.quantise.calibration import Recording, Trial, best_factor, best_of
from nmc.passes.quantise.codebook import Codebook
from nmc.passes.quantise.scales import keeping_bias
from nmc.targets.truenorth.lower.layer import Layer, record_weights
from nmc.targets.truenorth.lower.partial_sums import Parts
from nmc.targets.truenorth.lower.plain import (
    PlainNeurons,
    plain_neurons,
    register_ranges,
    registers,
    with_constant_leak,
)
from nmc.targets.truenorth.lower.scales import HEADROOM, finest_scale
from nmc.targets.truenorth.neuron import LINEAR, MODE, Truenorth, chip_neurons
from nmc.targets.truenorth.settings import TYPES, ApproximateSettings, CoreSettings
from nmc.targets.truenorth.terms import choose_terms, too_many_axons

QUANTUM = 2.0
"""The search for a partial sum's quantum starts at this many root-mean-square weights."""
FEW_SOURCES = 16
"""Up to here, finely rounded weights compete with clustered ones. Later layers magnify an early layer's error."""
CHOICES = {
    "level": (0.5, 0.0, 0.15, 0.3, 0.4, 0.62, 0.75, 0.87, 1.0),
    "depth": (0.25, 0.0, 0.1, 0.5, 1.0, 4.0),
    "threshold": (1.0, 0.97, 1.03, 0.93, 1.07, 0.85, 1.15, 0.75, 1.3, 0.6, 1.6),
}
"""What tuning tries, in spans, starting from the first of each. See `with_constant_leak`."""
LEAST_THRESHOLD = 0.1
LEAST_HEADROOM, RETRIES = HEADROOM / 2, 8
"""A fitted potential can outgrow the user's. With less headroom than this, it is tried again in coarser units."""


def approximated(program: Program, exact: dict[str, Layer]) -> tuple[dict[str, Layer], list[str]]:
    """Every population's layer, then the added ones; and notes. Those under `exact` stay as they are."""
    network, core = program.network, program.setting("core", CoreSettings)
    planes = program.setting("approximate", ApproximateSettings).axons_per_source
    on_loops = {projection.target for projection in looped(network)}
    recording = Recording.of(program).one_spike_a_step()
    notes = [f"calibrated on {recording.rasters[0].samples:,} of {program.profile.stimulus.samples:,} samples"]
    layers: dict[str, Layer] = {}
    sums: list[Layer] = []
    for population in network.order():
        if population.model.is_source:
            continue
        name, position = population.name, network.position(population.name)
        if name in exact:
            layers[name] = exact[name]
        else:
            taken = Network((*network.populations, *(layer.population for layer in sums)))
            fit = _Fit(taken, population, *plain_neurons(network, population), recording, core, planes)
            layers[name], design = fit.best(recording.peaks[position], name in on_loops)
            recording = design.recording
            sums += design.sums
            notes.append(design.note(name))
        trial = _bench(recording, layers[name].box, core)(layers[name].registers)
        recording = recording.with_spikes(position, trial.spikes)
    return layers | {layer.population.name: layer for layer in sums}, notes


@dataclass(frozen=True, eq=False)
class _Design:
    """One way to give a population its synapses, with the layers of partial sums that it takes."""

    box: Inbox
    terms: Array
    scale: Array
    levels: int
    account: Account
    recording: Recording
    sums: tuple[Layer, ...] = ()

    def note(self, name: str) -> str:
        added = sum(layer.box.size for layer in self.sums)
        parts = f" for each of its parts, which {added:,} added neurons sum" if added else ""
        return f"each neuron of {name!r} has its weights clustered to {self.levels} levels{parts}"


@dataclass(frozen=True, eq=False)
class _Fit:
    """Of one population. `network` has all the populations so far."""

    network: Network
    population: Population
    neurons: PlainNeurons
    box: Inbox
    recording: Recording
    core: CoreSettings
    planes: int

    def best(self, peak: Array, on_loop: bool) -> tuple[Layer, _Design]:
        planes = min(self.planes, self.core.axons // max(int(self.box.fan_in.max()), 1))
        for _ in range(RETRIES):
            # Partial sums take a tick, which a loop cannot spare. Elsewhere they compete with fewer weight levels.
            designs = [self._direct(planes, peak)] if planes >= (1 if on_loop else 2) else []
            if planes < self.planes and not (on_loop and designs):
                designs.append(self._summed(self.box, peak))
            designs += self._fine(peak)
            design = min(designs, key=self._misfit) if len(designs) > 1 else designs[0]
            run = _bench(design.recording, design.box, self.core)
            neurons = self._tuned(design, run)
            values = self._registers(neurons, design)
            reached = run(values).peak * (values[:, MODE] == LINEAR)
            if not self._near_overflow(reached).any():
                break
            peak = np.maximum(peak, reached / design.scale)
        neurons.record(design.account, design.scale)
        return Layer(self.population, design.box, values, design.terms, tuple(design.account.entries)), design

    def _direct(self, planes: int, peak: Array) -> _Design:
        scale, account = self._scale(self.box.heaviest, peak), Account(self.population.name)
        codebook = Codebook(TYPES, planes, self.core.max_weight)
        weight, terms = codebook.fit(self.box, scale, self.recording)
        record_weights(account, self.network, self.box, weight, scale)
        return _Design(self.box._replace(weight=weight), terms, scale, codebook.levels, account, self.recording)

    def _fine(self, peak: Array) -> list[_Design]:
        """Weights to the chip's full precision, each on several axons, if the sources are few enough for that."""
        if self.box.fan_in.max() > FEW_SOURCES:
            return []
        scale, account = self._scale(self.box.heaviest, peak), Account(self.population.name)
        box = self.box._replace(weight=np.rint(self.box.weight * self.box.spread(scale)).astype(np.int16))
        once = np.ones(len(box.source), np.int32)
        terms, axons = choose_terms(box, once, self.core)
        if too_many_axons(self.population.name, box, once, axons, self.core):
            return []
        record_weights(account, self.network, self.box, box.weight, scale)
        return [_Design(box, terms, scale, 2 * self.core.max_weight + 1, account, self.recording)]

    def _summed(self, box: Inbox, peak: Array, below: _Design | None = None) -> _Design:
        """With partial sums, and with sums of those for as long as there are more pairs than a core has axons."""
        core, codebook = self.core, Codebook(TYPES, self.planes, self.core.max_weight)
        recording, earlier = (below.recording, below.sums) if below else (self.recording, ())
        parts = Parts.of(box, recording.shapes, core.axons // self.planes, most_parts=core.axons // 2)
        scale = core.max_weight / np.where(box.heaviest > 0, box.heaviest, 1.0)
        weight, terms = codebook.fit(parts.box, scale[parts.serves], recording)
        account = below.account if below else Account(self.population.name)
        if not below:
            record_weights(account, self.network, parts.box, weight, scale[parts.serves])
        added, pairs = self._sums_population(parts, earlier), parts.pairs(weight)
        run, first = _bench(recording, pairs, core), int(recording.first[-1])
        typical = np.sqrt(box.reduce(np.add, box.weight**2) / np.maximum(box.fan_in, 1)) * scale
        least = np.ones(box.size)

        def design(factor: float) -> _Design:
            for _ in range(RETRIES):  # a pair falls behind without end if its sum moves by more than a quantum a tick
                quantum = np.minimum(np.rint(np.maximum(factor * typical, least)), core.max_threshold).astype(np.int64)
                trial = run(parts.registers(quantum))
                behind = parts.serves[np.flatnonzero(self._near_overflow(trial.peak)) // 2]
                if not len(behind):
                    break
                least[behind] = 2 * quantum[behind]
            worth = quantum / scale
            link = np.maximum(np.floor(self._scale(worth, peak) * worth + 1e-9), 1).astype(np.int64)
            layer = Layer(added, pairs, parts.registers(quantum), terms.repeat(2, axis=0) * parts.signs[:, None])
            heard = recording.with_population(added.shape, trial.spikes)
            link_terms = link[:, None] * [1, 0, 0, -1]
            return _Design(
                parts.links(first, link), link_terms, link / worth, codebook.levels, account, heard, (*earlier, layer)
            )

        if 2 * np.bincount(parts.serves).max() <= core.axons:
            return best_factor(design, self._misfit, QUANTUM)
        level = design(QUANTUM)
        return self._summed(level.box._replace(weight=level.box.weight / level.box.spread(level.scale)), peak, level)

    def _tuned(self, design: _Design, run: Callable[[Array], Trial]) -> PlainNeurons:
        """With the leak, the floor and the threshold that fit best, chosen one after another."""
        chosen: dict[str, Array | float] = {name: values[0] for name, values in CHOICES.items()}
        channels = self.population.shape[0] if len(self.population.shape) > 1 else 1
        for name in (
            ("level", "depth", "threshold", "level", "threshold") if self.neurons.leak.any() else ("threshold",)
        ):
            candidates = (self._candidate(**chosen | {name: value}) for value in CHOICES[name])
            misfits = [self._misfit_of(run(self._registers(candidate, design))) for candidate in candidates]
            chosen[name] = np.array(CHOICES[name])[best_of(misfits, channels)]
        return self._candidate(**chosen)

    def _candidate(self, level: Array | float, depth: Array | float, threshold: Array | float) -> PlainNeurons:
        """A neuron at rest does not leak, but the chip's does. Its threshold is lower by as much."""
        raised = (
            self.neurons.threshold
            + (np.maximum(threshold - level * self.neurons.leak, LEAST_THRESHOLD) - 1) * self.neurons.span
        )
        return replace(with_constant_leak(self.neurons, level, depth), threshold=raised)

    @cached_property
    def _untuned(self) -> PlainNeurons:
        return self._candidate(**{name: values[0] for name, values in CHOICES.items()})

    def _misfit_of(self, trial: Trial) -> Array:
        return self.recording.misfit(self.network.position(self.population.name), trial.spikes)

    def _misfit(self, design: _Design) -> float:
        trial = _bench(design.recording, design.box, self.core)(self._registers(self._untuned, design))
        return float(self._misfit_of(trial).sum())

    def _registers(self, neurons: PlainNeurons, design: _Design) -> Array:
        return np.clip(registers(neurons, design.scale, self.core), *register_ranges(self.core))

    def _scale(self, heaviest: Array, peak: Array) -> Array:
        """It leaves room for every candidate that tuning may choose."""
        neurons = self.neurons
        widest = replace(
            neurons, bias=np.abs(neurons.bias) + neurons.leak * neurons.span, threshold=2 * neurons.threshold
        )
        return keeping_bias(finest_scale(widest, heaviest, peak, self.core), self._untuned.bias)

    def _near_overflow(self, peak: Array) -> Array:
        return np.asarray(peak * LEAST_HEADROOM > self.core.max_threshold)

    def _sums_population(self, parts: Parts, earlier: tuple[Layer, ...]) -> Population:
        network = Network((*self.network.populations, *(layer.population for layer in earlier)))
        origin = network.origin()[network.span(self.population.name)][parts.serves].repeat(2)
        return Population(network.unused_name(f"{self.population.name}.sums"), origin.shape, Truenorth(), origin=origin)


def _bench(recording: Recording, box: Inbox, core: CoreSettings) -> Callable[[Array], Trial]:
    """From the registers of neurons with these synapses to what they do."""
    run, terms = recording.bench(box), np.zeros((box.size, TYPES), np.int64)
    return lambda values: run(chip_neurons(values, terms, core))
