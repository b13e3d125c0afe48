"""Share a workload between the host and the chip, and say in the report what the host does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmc.build.options import HostChoice
from nmc.build.result import Build
from nmc.build.workload import Workload
from nmc.errors import FitError
from nmc.ir.features import Features
from nmc.ir.network import Network
from nmc.ir.spikes import Activity, Raster
from nmc.passes.legalise.counters import Counted, with_input_counts, with_readout_counts
from nmc.passes.legalise.ends import host_for
from nmc.report.schema import NetworkInfo, Report
from nmc.sim.accuracy import accuracy
from nmc.sim.fidelity import fidelity
from nmc.sim.host import Host, inputs_of
from nmc.sim.network import Run, is_count, simulate

OFFERED_FIDELITY = 0.97
TRIAL_SAMPLES = 32
"""Counts are offered if they keep that fidelity on so many samples."""


@dataclass(frozen=True, eq=False)
class Shared:
    """A user's workload, and the part of it that the chip takes."""

    whole: Workload
    host: Host | None = None
    network: Network | None = None
    """The one that was cut: the user's, or that with counters at its ends."""
    notes: tuple[str, ...] = ()

    @cached_property
    def _first(self) -> Run:
        assert self.host is not None
        return self.host.run_before(self.whole.profile.stimulus)

    @cached_property
    def on_chip(self) -> Workload:
        if self.host is None or self.network is None:
            return self.whole
        network = self.host.rest_of(self.network)
        counts = self.whole.counts and self._given_counts(self.whole.counts, network)
        stimulus = inputs_of(network, self._first)
        return replace(self.whole, network=network, stimulus=stimulus, counts=counts, whole=self.whole)

    def _given_counts(self, given: Activity, network: Network) -> Activity:
        """A counter is not among the user's neurons, so its spikes are the simulated ones."""
        assert self.network is not None
        users, known = self.whole.network, {population.name for population in self.whole.network.populations}
        has_counters = any(population.name not in known for population in network.populations)
        run = simulate(self.network, self.whole.profile.stimulus) if has_counters else self._first
        simulated = run.activity()
        counts = [
            given.counts[users.span(p.name)]
            if p.name in known
            else simulated.counts[run.network.span(p.name)] * given.steps / simulated.steps
            for p in network.populations
        ]
        return replace(given, counts=np.concatenate(counts), rasters=None)

    def completed(self, chip: Run) -> Run:
        """The run of the whole network, from that of the chip on the calibration inputs."""
        run = self.host.completed(self._first, chip) if self.host else chip
        return run.decoded(self.whole.network.decode)

    def accuracy(self, chip: Run) -> list[float]:
        """Empty without labels."""
        return [] if self.whole.labels is None else [accuracy(self.completed(chip), self.whole.labels)]

    def reported(self, build: Build, accuracies: Sequence[float] = ()) -> Build:
        """With what concerns the whole network, and not the chip alone. The worst of the `accuracies` counts."""
        whole, metrics, notes = self.whole, build.metrics, list(self.notes)
        if whole.labels is not None and accuracies:
            metrics |= {"accuracy": min(accuracies), "reference_accuracy": accuracy(whole.profile.run, whole.labels)}
        if host := self.host:
            operations = host.operations * whole.profile.stimulus.steps
            metrics["host_neurons"] = sum(host.network[name].size for name in host.names)
            metrics["host_operations_per_sample"] = operations
            notes.insert(0, f"on the host: {_places(host)}; {operations:,} operations a sample, not in the chip's cost")
        changes = {"network": NetworkInfo.of(whole.network), "metrics": metrics, "notes": (*notes, *build.report.notes)}
        return replace(build, report=Report(**dict(build.report) | changes | {"digests": whole.digests}))


def _places(host: Host) -> str:
    places = {"before": host.before, "after": host.after}
    return " and ".join(f"{', '.join(map(repr, names))} {place} the chip" for place, names in places.items() if names)


def shared(workload: Workload, features: Features, choice: HostChoice) -> Shared:
    network = workload.network
    if choice == "none" or not network.runnable:
        return Shared(workload)
    analog = {} if features.inputs == "values" else _analog_inputs(workload)
    host = host_for(network, features, analog)
    if choice != "auto":
        return _as_counts(workload, features, analog, host, choice)
    if host is None:
        return Shared(workload)
    return Shared(workload, host, network, tuple(_offers(workload, features, analog, host)))


def _analog_inputs(workload: Workload) -> dict[str, Raster]:
    if workload.stimulus is None:
        return {}
    found, first = {}, 0
    for population in workload.network.inputs:
        raster = workload.stimulus.neurons(first, population.size)
        first += population.size
        if not is_count(raster.value):
            found[population.name] = raster
    return found


def _as_counts(
    workload: Workload, features: Features, analog: dict[str, Raster], host: Host | None, choice: HostChoice
) -> Shared:
    """`host` is the one that the network needs without counts."""
    counted = Counted(workload.network)
    if choice != "input-counts" and host is not None:
        counted = with_readout_counts(counted, host, workload.profile.run)
    if choice != "readout-counts":
        if negative := _negative(analog):
            raise FitError(
                f"input {negative[0]!r} holds negative values, which no count carries; leave out --host {choice}"
            )
        counted = with_input_counts(counted, analog, features)
    host = host_for(counted.network, features, analog, counted.on_host)
    return Shared(workload, host, counted.network, counted.notes)


def _negative(analog: dict[str, Raster]) -> list[str]:
    return [name for name, raster in analog.items() if raster.value.min() < 0]


def _offers(workload: Workload, features: Features, analog: dict[str, Raster], host: Host) -> Iterator[str]:
    """A note on each end at which counts would take work from the host and keep the outputs."""
    ends: dict[HostChoice, str] = {}
    if analog and not _negative(analog):
        ends["input-counts"] = "send the inputs as spike counts"
    if host.after:
        ends["readout-counts"] = "let the chip add up the readout in spike counts"
    if not ends or not workload.small:
        return
    stimulus = workload.profile.stimulus
    trial = stimulus.window(0, stimulus.steps, slice(TRIAL_SAMPLES))
    original = simulate(workload.network, trial)
    for choice, effect in ends.items():
        counted = _as_counts(workload, features, analog, host, choice)
        if counted.host is None or counted.network is None or counted.host.operations >= host.operations:
            continue
        score = fidelity(original, simulate(counted.network, trial))
        if score.value >= OFFERED_FIDELITY and not score.shortfalls(OFFERED_FIDELITY):
            saved = 1 - counted.host.operations / host.operations
            yield (
                f"--host {choice} would {effect} and save {saved:.0%} of the host's operations; "
                f"in floating point that keeps a fidelity of {score.value:.3f} on {trial.samples} samples"
            )
