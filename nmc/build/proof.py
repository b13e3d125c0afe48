"""The exactness check: the configuration files against the lowered network in `reference/`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nmc.build import trace_file
from nmc.build.configuration import HOST, Configuration, load_host, save_host
from nmc.errors import CheckError
from nmc.ir import store
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network, Population
from nmc.ir.spikes import Raster
from nmc.report.schema import Verification
from nmc.sim import exactness
from nmc.sim.host import Host, inputs_of
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run, is_count, simulate

REFERENCE = "reference"


@dataclass(frozen=True, eq=False)
class Reference:
    lowered: Network
    expanded: Network
    """With the copies, splitters and relays that the partition needed; `lowered` itself if there are none."""
    stimulus: Raster
    """What the chip was sent."""
    host: Host | None = None
    inputs: Raster | None = None
    """What the host was given, if there is one."""

    def save(self, build: Path) -> None:
        folder = build / REFERENCE
        folder.mkdir()
        store.save(folder / "lowered.npz", store.bare(self.lowered))
        store.save(folder / "stimulus.npz", self.stimulus)
        save_host(folder, self.host)
        if self.inputs is not None:
            store.save(folder / "inputs.npz", self.inputs)
        if self.expanded is not self.lowered:
            store.save(folder / "expanded.npz", store.bare(self.expanded))

    @classmethod
    def load(cls, build: Path) -> Reference:
        folder = build / REFERENCE
        lowered = store.load(folder / "lowered.npz", Network)
        expanded = store.load(folder / "expanded.npz", Network) if (folder / "expanded.npz").exists() else lowered
        host = load_host(folder)
        inputs = store.load(folder / "inputs.npz", Raster) if host else None
        return cls(lowered, expanded, store.load(folder / "stimulus.npz", Raster), host, inputs)


@dataclass(frozen=True, eq=False)
class Proof:
    verification: Verification
    run: Run
    """The spikes of the machine that the files describe."""
    mesh: MeshRun


def prove(configuration: Configuration, reference: Reference, expected: Run, trace: Path | None = None) -> Proof:
    """Raises `CheckError` with every kind of difference found. `expected` is the run of the lowered network."""
    machine = configuration.machine
    _refuse(exactness.layout_differences(reference.lowered, machine.network))
    _refuse(_host_differences(configuration, reference))
    run = simulate(machine.network, reference.stimulus)
    _refuse(
        [
            *exactness.spike_differences(expected, run),
            *exactness.structure_differences(reference.lowered, machine.network),
            *machine.faults,
            *exactness.overflows(run),
        ]
    )
    _refuse(exactness.learning_differences(expected, run))
    spikes = sum(_spikes(expected, each) for each in reference.lowered.populations if not each.model.is_source)
    if not spikes:
        _refuse(["no neuron fired, sources aside, so the run proves nothing; give --inputs that make the network fire"])
    mesh = configuration.chip.replay(configuration.folder, machine, run, trace_file.hops_for(trace))
    trace_file.save_replay(trace, mesh)
    _refuse(list(mesh.faults))
    verification = Verification(
        exact=True,
        wiring_only=machine.wiring_only,
        samples=expected.samples,
        steps=expected.steps,
        spikes=spikes,
        neurons=reference.expanded.neurons,
        synapses=reference.expanded.synapses,
        host=reference.host.names if reference.host else (),
    )
    return Proof(verification, run, mesh)


def _spikes(run: Run, population: Population) -> int:
    """Several in one step count as several. A graded value is one."""
    values = run.rasters[population.name].value
    return int(values.sum()) if population.model.spiking and is_count(values) else len(values)


def _host_differences(configuration: Configuration, reference: Reference) -> list[str]:
    """The host's file must hold the very neurons and synapses, and send the chip the spikes that it is proved on."""
    host = configuration.host
    if store.digest(host) != store.digest(reference.host):
        return [f"{HOST} does not hold the populations that were left to the host"]
    if host is None or reference.inputs is None:
        return []
    sent, expected = inputs_of(configuration.machine.network, host.run_before(reference.inputs)), reference.stimulus
    same = all(map(np.array_equal, sent.events(), expected.events()))
    return [] if same else ["the host sends the chip other spikes than it was proved on"]


def check_published(build: Path, network: Network, mapping: Mapping) -> None:
    """Users read `mapping.npz`, and so it must say what the configuration does."""
    path, configured = build / "mapping.npz", store.mapping_arrays(network, mapping)
    with store.reading(path), np.load(path) as published:
        wrong = {name for name, values in configured.items() if not np.array_equal(published[name], values)}
    if wrong & {"x", "y", "core"}:
        _refuse(["mapping.npz puts neurons on other cores than the configuration does"])
    _refuse([f"{name} in mapping.npz is not that of the lowered network" for name in sorted(wrong)])


def _refuse(faults: list[str], most: int = 8) -> None:
    if faults:
        shown = faults[:most] + [f"and {len(faults) - most} more"] * (len(faults) > most)
        raise CheckError("verification failed:" + "".join(f"\n  - {fault}" for fault in shown))
