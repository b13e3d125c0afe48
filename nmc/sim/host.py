"""The host as a place: populations that run in floating point before the chip, or after it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Unmodelled
from nmc.ir.spikes import Raster
from nmc.sim.network import Run, simulate

_ON_CHIP = Unmodelled(reason="its neurons are on the chip")


@dataclass(frozen=True, eq=False)
class Host:
    """Nothing flows from the chip to a population in `before`, or from one in `after` to the chip."""

    network: Network
    """Every population, but the models and synapses of the host's alone."""
    before: tuple[str, ...]
    after: tuple[str, ...]

    @classmethod
    def of(cls, network: Network, before: Collection[str], after: Collection[str]) -> Host:
        hosted = {*before, *after}
        kept = hosted | {population.name for population in network.inputs}
        populations = tuple(p if p.name in kept else replace(p, model=_ON_CHIP) for p in network.populations)
        projections = tuple(p for p in network.projections if p.target in hosted)
        first, last = (tuple(p.name for p in populations if p.name in names) for names in (before, after))
        return cls(Network(populations, projections, network.outputs, network.dt, decode=network.decode), first, last)

    @property
    def names(self) -> tuple[str, ...]:
        return self.before + self.after

    @property
    def operations(self) -> int:
        """In one step: a multiply-add for each synapse, whatever its input is, and an update for each neuron."""
        return self.network.synapses + sum(self.network[name].size for name in self.names)

    def rest_of(self, network: Network) -> Network:
        """The chip's part. What the host sends becomes its input, and what the host reads its output."""
        names = [p.name for p in self.network.populations if isinstance(p.model, Unmodelled)]
        read = dict.fromkeys([*network.outputs, *(p.source for p in self.network.projections)])
        outputs = tuple(name for name in read if name in names) if network.outputs else ()
        return replace(_part(network, names), outputs=outputs)

    def run_before(self, stimulus: Raster) -> Run:
        return simulate(_part(self.network, [*(p.name for p in self.network.inputs), *self.before]), stimulus)

    def run(self, chip: Network, stimulus: Raster) -> Run:
        first = self.run_before(stimulus)
        return self.completed(first, simulate(chip, inputs_of(chip, first)))

    def completed(self, first: Run, chip: Run) -> Run:
        """The run of the whole network, from those of the host's first populations and of the chip."""
        runs = [first, chip]
        if self.after:
            last = _part(self.network, self.after)
            heard = {p.name: (first if p.name in first.rasters else chip).in_users_terms(p.name) for p in last.inputs}
            runs.append(simulate(last, _side_by_side(last, heard, chip)))
        network = self.around(chip.network)
        ran_in = {name: run for run in reversed(runs) for name in run.rasters}
        rasters = {p.name: _padded(ran_in[p.name].rasters[p.name], chip.chip_steps) for p in network.populations}
        peaks = {name: ran_in[name].peaks[name] for name in rasters}
        learned = tuple(sum(parts, ()) for parts in zip(*(run.learned for run in runs if run.learned), strict=True))
        return Run(network, chip.steps, rasters, peaks, {}, learned)

    def around(self, chip: Network) -> Network:
        """All populations, to name the parts of a run. Only `run` joins the host's time and units to the chip's."""
        own = {p.name: chip[p.name] if isinstance(p.model, Unmodelled) else p for p in self.network.populations}
        added = (population for population in chip.populations if population.name not in own)
        first, last = ([p for p in self.network.projections if p.target in part] for part in (self.before, self.after))
        projections = (*first, *chip.projections, *last)
        populations = (*own.values(), *added)
        return replace(self.network, populations=populations, projections=projections, dt=chip.dt, notes=chip.notes)


def inputs_of(chip: Network, first: Run) -> Raster:
    """What the host sends to the chip."""
    return _side_by_side(chip, first.rasters, first)


def _side_by_side(network: Network, rasters: Mapping[str, Raster], like: Run) -> Raster:
    played = [rasters[population.name] for population in network.inputs]
    return Raster.side_by_side(played or [Raster.silent(like.samples, like.steps)])


def _part(network: Network, names: Collection[str]) -> Network:
    """These populations, with an input in the place of each other one that feeds them."""
    inside = set(names)
    projections = tuple(p for p in network.projections if p.target in inside)
    needed = inside | {projection.source for projection in projections}
    populations = tuple(p if p.name in inside else _as_input(p) for p in network.populations if p.name in needed)
    return Network(populations, projections, dt=network.dt)


def _as_input(population: Population) -> Population:
    model = population.model
    if isinstance(model, Input):
        return population
    is_binary = model.signal.kind == "binary" and not isinstance(model, Unmodelled)
    return replace(population, model=Input(accepts="binary" if is_binary else "values"))


def _padded(raster: Raster, steps: int) -> Raster:
    """With silent steps at the end of each sample."""
    if raster.steps == steps:
        return raster
    row = np.arange(raster.samples)[:, None] * raster.steps + np.minimum(np.arange(steps), raster.steps)
    return replace(raster, steps=steps, start=np.append(raster.start[row], raster.start[-1]))
