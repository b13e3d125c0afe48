"""What `nmc run` simulates, and how a build's run is held to the network that it was compiled from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nmc.build import configuration
from nmc.build.faithful import diagnose
from nmc.build.proof import REFERENCE
from nmc.build.result import folder_of
from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.frontends.options import ReadOptions
from nmc.frontends.stimuli import load_inputs
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Poisson
from nmc.ir.spikes import Raster
from nmc.passes.legalise.ladders import outgrown
from nmc.report.schema import Report
from nmc.sim import exactness
from nmc.sim.accuracy import accuracy
from nmc.sim.fidelity import Fidelity, fidelity
from nmc.sim.host import Host, inputs_of
from nmc.sim.network import Run, is_count, simulate

ORIGINAL = f"{REFERENCE}/original.npz"
_RECALIBRATE = "compile again with inputs like these as --inputs"
_NOT_COMPARED = "this build does not hold its original network, so the run is not compared with it; compile it again"


@dataclass(frozen=True, eq=False, repr=False)
class CheckedRun(Run):
    """What `nmc.run` returns. ``run["name"]`` gives the spikes of any population, as (samples, steps, neurons)."""

    fidelity: Fidelity | None = None
    """For a build: against its original network on the same inputs."""
    accuracy: float | None = None
    """With labels: the share of samples that this run classes rightly."""
    reference_accuracy: float | None = None
    """With labels, for a build: the same for its original network."""

    def with_notes(self, *notes: str) -> CheckedRun:
        return replace(self, network=replace(self.network, notes=(*self.network.notes, *notes)))


@dataclass(frozen=True, eq=False)
class Runnable:
    core: Network
    """The network itself, or what a build has on its chip."""
    host: Host | None = None

    @property
    def network(self) -> Network:
        return self.host.around(self.core) if self.host else self.core

    def reseeded(self, seed: int) -> Runnable:
        host = self.host and replace(self.host, network=reseeded(self.host.network, seed))
        return Runnable(reseeded(self.core, seed), host)

    def run(self, stimulus: Raster, labels: Array | None) -> CheckedRun:
        run = self.host.run(self.core, stimulus) if self.host else simulate(self.core, stimulus, peaks=False)
        return CheckedRun(**vars(run), accuracy=None if labels is None else accuracy(run, labels))


def runnable(source: Any, draw: int, reading: dict[str, Any]) -> Runnable:
    """From a build's configuration files, a folder of RANC's files, or whatever `load` reads."""
    loaded = configuration.read(folder) if (folder := folder_of(source)) else None
    if draw and not (loaded and loaded.chip.draws):
        raise InputError("--draw is for a build with imperfect devices, and there are none here")
    if loaded:
        network = loaded.physical(draw) if loaded.chip.draws else loaded.machine.network
        broken = (f"the chip would not take these files: {fault}" for fault in loaded.machine.faults)
        decode = ReadOptions.of(reading).decode or loaded.layout.skeleton.decode
        host = loaded.host and replace(loaded.host, network=replace(loaded.host.network, decode=decode))
        return Runnable(replace(network, notes=(*network.notes, *broken), decode=decode), host)
    if isinstance(source, str | os.PathLike) and (Path(source) / "input.json").is_file():
        from nmc.targets.truenorth.emulate import ranc_network

        return Runnable(ranc_network(Path(source), reading.get("steps")))
    return Runnable(load(source, **reading))


def reseeded(network: Network, seed: int) -> Network:
    """Other spikes from every Poisson source. Seed 0 keeps them, and sources that differed still do."""

    def redrawn(population: Population) -> Population:
        if not isinstance(model := population.model, Poisson):
            return population
        return replace(population, model=replace(model, seed=(model.seed or 0) + (seed << 64)))

    return replace(network, populations=tuple(map(redrawn, network.populations)))


def sent_to_chip(loaded: configuration.Configuration, inputs: Any, reading: dict[str, Any]) -> Raster:
    """The user's inputs, or what the host makes of them."""
    chip, host = loaded.machine.network, loaded.host
    stimulus = load_inputs(inputs, Runnable(chip, host).network, **reading)
    return inputs_of(chip, host.run_before(stimulus)) if host else stimulus


def require_encoding(build: Path, stimulus: Raster) -> None:
    """For inputs that were read without `--encode`: static samples would play as the steps of one, with no error."""
    if not (build / "report.json").exists() or not (code := Report.load(build).options.get("encode")):
        return
    is_plain_series = code == "direct" and stimulus.samples > 1
    if not is_plain_series and not is_count(stimulus.value):
        raise InputError(
            f"this build was compiled with --encode {code}, and these inputs are values too; give it here as well"
        )


def keep_original(build: Path, network: Network) -> None:
    store.save(build / ORIGINAL, store.bare(network))


def checked(
    build: Path,
    run: CheckedRun,
    stimulus: Raster,
    labels: Array | None,
    record: Sequence[str],
    seed: int,
    minimum: float | None,
) -> tuple[CheckedRun, str | None]:
    """A run of this build with its fidelity, and why it fails, if it does. By default the build's own minimum holds."""
    overflows = exactness.overflows(run)
    overflowed = f"{'; '.join(overflows)} on these inputs; {_RECALIBRATE}" if overflows else None
    if not (build / ORIGINAL).exists() or not (build / "report.json").exists():
        return run.with_notes(_NOT_COMPARED), overflowed
    report = Report.load(build)
    if minimum is None:
        minimum = report.fidelity.minimum if report.fidelity else 0
    if not minimum:
        return run, overflowed
    network = reseeded(store.load(build / ORIGINAL, Network), seed)
    original = simulate(network, stimulus).decoded(run.network.decode)
    own = {population.name for population in network.populations}
    score = fidelity(original, run, [name for name in record if name in own])
    run = replace(run, fidelity=score, reference_accuracy=None if labels is None else accuracy(original, labels))
    run = run.with_notes(*(f"{sentence}; {_RECALIBRATE}" for sentence in outgrown(original, run)))
    if not (shortfalls := score.shortfalls(minimum)):
        return run, overflowed
    diagnosis = diagnose(shortfalls, minimum, original, run, report.notes, report.rounding)
    devices = "the imperfect devices" if report.fidelity and report.fidelity.draws else None
    return run, diagnosis.message("on these inputs", [_RECALIBRATE] * bool(network.inputs), devices)
