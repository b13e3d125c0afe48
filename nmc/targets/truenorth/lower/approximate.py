"""`--approximate`: fit each population to the chip in turn, on the spikes that the fitted ones before it send."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Integrator
from nmc.ir.rounding import Account
from nmc.ir.spikes import Raster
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
STAGGERED, REACH = 8, 2.0
"""For a leaky target, so many neurons may report a partial sum, up to so many times its root mean square in a tick."""
WORTH_STAGGERING = 0.8
"""They take several times the room, so they must leave less than this share of the misfit."""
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


class _Sums(NamedTuple):
    """One level of partial sums, whose weights are chosen but whose registers are not."""

    parts: Parts
    pairs: Inbox
    terms: Array
    levels: int
    account: Account
    recording: Recording
    earlier: tuple[Layer, ...]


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
            if planes < self.planes and not on_loop and self.neurons.leak.any() and (dearer := self._staggered(peak)):
                design = dearer if self._misfit(dearer) < WORTH_STAGGERING * self._misfit(design) else design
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
        recording = below.recording if below else self.recording
        scale = self.core.max_weight / np.where(box.heaviest > 0, box.heaviest, 1.0)
        parts = Parts.of(box, recording.shapes, self.core.axons // self.planes, most_parts=self.core.axons // 2)
        sums = self._clustered(parts, scale, below)
        run = _bench(recording, sums.pairs, self.core)
        typical = np.sqrt(box.reduce(np.add, box.weight**2) / np.maximum(box.fan_in, 1)) * scale
        least, most = np.ones(box.size), self.core.max_threshold

        def design(factor: float) -> _Design:
            for _ in range(RETRIES):  # a pair falls behind without end if its sum moves by more than a quantum a tick
                quantum = np.minimum(np.rint(np.maximum(factor * typical, least)), most).astype(np.int64)
                trial = run(parts.registers(quantum))
                behind = parts.targets[self._near_overflow(trial.peak)]
                if not len(behind):
                    break
                least[behind] = 2 * quantum[behind]
            return self._linked(sums, parts.registers(quantum), trial.spikes, quantum / scale, peak)

        if np.bincount(parts.targets).max() <= self.core.axons:
            return best_factor(design, self._misfit, QUANTUM)
        level = design(QUANTUM)
        return self._summed(level.box._replace(weight=level.box.weight / level.box.spread(level.scale)), peak, level)

    def _staggered(self, peak: Array) -> _Design | None:
        """With partial sums that are reported within their tick, unless they are too many or fall behind."""
        box, core = self.box, self.core
        fewest = Parts.of(box, self.recording.shapes, core.axons // self.planes, most_parts=1)  # each adds its rounding
        parts = replace(fewest, reporters=STAGGERED)
        if np.bincount(parts.targets).max() > core.axons:
            return None
        arriving = self.recording.bench(parts.box)(Integrator(decay=0.0)).spikes
        squares = np.bincount(arriving.neuron, arriving.value**2, arriving.size)
        reach = np.where(box.heaviest > 0, box.heaviest, 1.0)
        np.maximum.at(reach, parts.serves, REACH * np.sqrt(squares / (arriving.samples * arriving.steps)))
        in_units = min(core.max_leak - 1, core.max_weight)
        sums = self._clustered(parts, in_units / reach)
        values = parts.staggered_registers(np.full(box.size, in_units), core.max_threshold)
        trial = _bench(self.recording, sums.pairs, core)(values)
        if self._near_overflow(trial.peak).any():
            return None
        return self._linked(sums, values, trial.spikes, 2 * reach / STAGGERED, peak)

    def _clustered(self, parts: Parts, scale: Array, below: _Design | None = None) -> _Sums:
        """`scale` has a value for each target. Only the lowest level of sums holds the user's weights."""
        recording, earlier = (below.recording, below.sums) if below else (self.recording, ())
        codebook = Codebook(TYPES, self.planes, self.core.max_weight)
        weight, terms = codebook.fit(parts.box, scale[parts.serves], recording)
        account = below.account if below else Account(self.population.name)
        if not below:
            record_weights(account, self.network, parts.box, weight, scale[parts.serves])
        signed_terms = terms.repeat(parts.reporters, axis=0) * parts.signs[:, None]
        return _Sums(parts, parts.pairs(weight), signed_terms, codebook.levels, account, recording, earlier)

    def _linked(self, sums: _Sums, values: Array, sent: Raster, worth: Array, peak: Array) -> _Design:
        """For reporters with the registers `values`, of whose spikes `sent` each is `worth` so much to its target."""
        added = self._sums_population(sums.parts, sums.earlier)
        link = np.maximum(np.floor(self._scale(worth, peak) * worth + 1e-9), 1).astype(np.int64)
        return _Design(
            box=sums.parts.links(int(sums.recording.first[-1]), link),
            terms=link[:, None] * [1, 0, 0, -1],
            scale=link / worth,
            levels=sums.levels,
            account=sums.account,
            recording=sums.recording.with_population(added.shape, sent),
            sums=(*sums.earlier, Layer(added, sums.pairs, values, sums.terms)),
        )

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
        origin = network.origin()[network.span(self.population.name)][parts.targets]
        return Population(network.unused_name(f"{self.population.name}.sums"), origin.shape, Truenorth(), origin=origin)


def _bench(recording: Recording, box: Inbox, core: CoreSettings) -> Callable[[Array], Trial]:
    """From the registers of neurons with these synapses to what they do."""
    run, terms = recording.bench(box), np.zeros((box.size, TYPES), np.int64)
    return lambda values: run(chip_neurons(values, terms, core))
