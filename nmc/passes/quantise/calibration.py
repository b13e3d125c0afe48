"""Try candidate neurons on recorded spikes, and keep those that fire most like the user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from nmc.ir.arrays import Array, offsets
from nmc.ir.inbox import Inbox
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Model, Unmodelled
from nmc.ir.spikes import Raster
from nmc.passes.program import Program
from nmc.sim.network import simulate

Candidate = TypeVar("Candidate")

UPDATES = {"fast": 20_000_000, "normal": 100_000_000, "best": 1_000_000_000}
"""Calibration takes as many samples as cost the user's network this many neuron updates."""
WINDOWS = 6
"""Spikes are compared as counts in this many stretches of each sample."""
EVIDENCE = 3.0
"""In standard deviations of a count: how much better a neuron must do to depart from its population's choice."""
FACTOR_STEP, FACTOR_STEPS = 1.5, 6


class Trial(NamedTuple):
    spikes: Raster
    peak: Array
    """The largest magnitude of each neuron's voltage."""


@dataclass(frozen=True, eq=False)
class Recording:
    """For each population so far: what it sends on the chip or, until that is known, in the user's network."""

    shapes: list[tuple[int, ...]]
    rasters: list[Raster]
    intended: list[Array]
    """The user's own spikes, `windowed`."""
    peaks: list[Array]
    """Of the voltages in the user's network."""

    @classmethod
    def of(cls, program: Program) -> Recording:
        """From the user's network, since legalising may have changed it; for an added population, from the present."""
        populations, given = program.network.populations, program.original or program.profile
        runs = [(given if population.origin is None else program.profile).run for population in populations]
        rasters = [sampled(run.rasters[p.name], program) for p, run in zip(populations, runs, strict=True)]
        peaks = [run.peaks[p.name].get("voltage", np.zeros(p.size)) for p, run in zip(populations, runs, strict=True)]
        return cls([population.shape for population in populations], rasters, list(map(windowed, rasters)), peaks)

    @property
    def first(self) -> Array:
        """The number of each population's first neuron, then the total."""
        return offsets([raster.size for raster in self.rasters])

    def one_spike_a_step(self) -> Recording:
        return replace(self, rasters=[replace(raster, value=np.ones_like(raster.value)) for raster in self.rasters])

    def with_spikes(self, position: int, raster: Raster) -> Recording:
        return replace(self, rasters=[*self.rasters[:position], raster, *self.rasters[position + 1 :]])

    def with_population(self, shape: tuple[int, ...], raster: Raster) -> Recording:
        intended = [*self.intended, windowed(raster)]
        return replace(self, shapes=[*self.shapes, shape], rasters=[*self.rasters, raster], intended=intended)

    def bench(self, box: Inbox) -> Callable[[Model], Trial]:
        """A function that runs neurons with these synapses on the recorded spikes."""
        sources = [Population(str(index), (raster.size,), Input()) for index, raster in enumerate(self.rasters)]
        synapses = tuple(box.projections(Network((*sources, Population("tried", (box.size,), Unmodelled()))), "tried"))
        heard = [int(projection.source) for projection in synapses] or [0]
        inputs = tuple(sources[index] for index in heard)
        stimulus = Raster.side_by_side([self.rasters[index] for index in heard])

        def run(model: Model) -> Trial:
            result = simulate(Network((*inputs, Population("tried", (box.size,), model)), synapses), stimulus)
            return Trial(result.rasters["tried"], result.peaks["tried"]["voltage"])

        return run

    def misfit(self, position: int, raster: Raster) -> Array:
        return misfit(raster, self.intended[position])


def sampled(raster: Raster, program: Program) -> Raster:
    """The user's steps of as many calibration samples as the effort allows."""
    stimulus = (program.original or program.profile).stimulus
    stride = -(-stimulus.samples * stimulus.steps * program.network.neurons // UPDATES[program.effort])
    return raster.window(0, stimulus.steps, slice(None, None, stride))


def misfit(raster: Raster, intended: Array) -> Array:
    """For each neuron, the spikes by which its running count is off in each sample, on average over the windows."""
    apart = (windowed(raster) - intended).reshape(raster.size, raster.samples, WINDOWS)
    return np.asarray(np.abs(apart.cumsum(axis=2)).mean(axis=2).sum(axis=1))


def windowed(raster: Raster) -> Array:
    """Spike counts as (neurons, windows)."""
    sample, step, neuron, count = raster.events()
    windows = raster.samples * WINDOWS
    cell = neuron.astype(np.int64) * windows + sample * WINDOWS + step * WINDOWS // raster.steps
    counts = np.bincount(cell, count, raster.size * windows)
    return np.asarray(counts, np.float64).reshape(raster.size, windows)  # of no events, `bincount` gives integers


def best_of(misfits: Sequence[Array], channels: int = 1) -> Array:
    """The candidate for each neuron. The first wins ties.

    A channel keeps its population's choice, and a neuron its channel's, unless there is evidence for another.
    """
    table = np.array(misfits)
    chosen = table.sum(axis=1, keepdims=True).argmin(axis=0)
    for groups in (channels, table.shape[1]):
        grouped = table.reshape(len(table), groups, -1).sum(axis=2)
        inherited = chosen.repeat(groups // len(chosen)), np.arange(groups)
        grouped[inherited] -= EVIDENCE * np.sqrt(grouped[inherited] + 1)
        chosen = grouped.argmin(axis=0)
    return np.asarray(chosen)


def best_factor(make: Callable[[float], Candidate], misfit: Callable[[Candidate], float], start: float) -> Candidate:
    """Raise the factor for as long as that helps, or else lower it."""
    best = first = make(start)
    least = misfit(best)
    for step in (FACTOR_STEP, 1 / FACTOR_STEP):
        for steps in range(1, FACTOR_STEPS + 1):
            trial = make(start * step**steps)
            if (found := misfit(trial)) >= least:
                break
            best, least = trial, found
        if best is not first:
            break
    return best
