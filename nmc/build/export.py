"""Write a build in the format of another tool."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from nmc.build import configuration
from nmc.build.folder import claim_file, replacing, staged
from nmc.build.proof import Reference
from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.frontends.nir.export import save_nir
from nmc.frontends.nir.graph import MARK
from nmc.ir.network import Network
from nmc.sim.exactness import structure_differences
from nmc.sim.network import simulate
from nmc.targets import script
from nmc.targets.base import Target

LOIHIS = ("loihi", "loihi2")
SCRIPTS = {
    "spynnaker": ("nmc.targets.spinnaker.export", ("spinnaker",)),
    "lava": ("nmc.targets.loihi2.lava", LOIHIS),
    "spinnaker2": ("nmc.targets.spinnaker2.export", ("spinnaker2",)),
}
"""For each script's format: the module with its `script(chip, layout, machine)`, and the chips that it takes."""


@dataclass(frozen=True)
class Export:
    """What `nmc.export` wrote: `network` is the main file, and `architecture` the chip's, if the tool needs one."""

    network: Path
    architecture: Path | None
    notes: tuple[str, ...]
    """Where the other tool will not do what the chip does."""


def export_nir(source: Any, out: Path, reading: dict[str, Any]) -> Export:
    is_source = isinstance(source, str | os.PathLike) and Path(source).resolve() == out.resolve()
    claim_file(
        out, lambda path: not is_source and _has_entry(path, f"node/metadata/{MARK}dt"), "an earlier export", "-o"
    )
    network = load(source, **reading)
    out.parent.mkdir(parents=True, exist_ok=True)
    return Export(out, None, (*network.notes, *save_nir(network, out)))


def _has_entry(path: Path, name: str) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return name in file


def default_format(build: Path) -> str:
    kind = configuration.read_target(build).kind
    return (
        "sanafe" if kind == "loihi" else next((name for name, (_, kinds) in SCRIPTS.items() if kind in kinds), "sanafe")
    )


def export_script(build: Path, out: Path, format: str) -> Export:
    """From the configuration files, so that it runs what was verified."""
    module, kinds = SCRIPTS[format]
    chip = _chip_for(build, format, kinds)
    with staged(out, script.FILES, "an export") as folder:
        loaded = _faultless(build, chip)
        found: script.Script = import_module(module).script(chip, loaded.layout, loaded.machine)
        found.write(folder)
    return Export(out / script.RUN, None, (*_without_host(loaded), *found.notes))


def _without_host(loaded: configuration.Configuration) -> list[str]:
    if loaded.host is None:
        return []
    chip = loaded.machine.network
    taken, given = (", ".join(map(repr, names)) for names in ([p.name for p in chip.inputs], chip.outputs))
    return [f"this is the chip's part without the host's: it takes the spikes of {taken}, and puts out {given}"]


def export_netx(build: Path, out: Path) -> Export:
    from nmc.targets.loihi2 import netx

    chip = _chip_for(build, "netx", LOIHIS)
    claim_file(out, lambda path: _has_entry(path, netx.MARK), "an earlier export", "-o")
    loaded = _faultless(build, chip)
    network = loaded.machine.network
    layers = netx.layers(network)
    with replacing(out) as file:
        netx.write(layers, file)
    return Export(out, None, (*_without_host(loaded), *netx.notes(network, layers)))


def _chip_for(build: Path, format: str, kinds: tuple[str, ...]) -> Target:
    chip = configuration.read_target(build)
    if chip.kind not in kinds:
        raise InputError(
            f"{build} was compiled for {chip.kind}; the format {format} takes a build for {' or '.join(kinds)}"
        )
    return chip


def _faultless(build: Path, chip: Target) -> configuration.Configuration:
    loaded = configuration.read(build, chip)
    for fault in loaded.machine.faults:
        raise InputError(f"the chip would not take the files of {build}: {fault}")
    if chip.kind != "loihi":
        return loaded
    network = _with_convolutions(Reference.load(build), loaded.machine.network)
    return replace(loaded, machine=replace(loaded.machine, network=network))


def _with_convolutions(reference: Reference, decoded: Network) -> Network:
    """The reference still has its convolutions, which keeps an export small, but edited tables take precedence."""
    return decoded if structure_differences(reference.expanded, decoded) else reference.expanded


def export_sdf3(build: Path, out: Path) -> Export:
    from nmc.frontends.sdf3 import is_export, sdf3_text
    from nmc.ir import schedule
    from nmc.passes.schedule.order import actor_names, dataflow_graph

    loaded = configuration.read(build)
    if loaded.layout.mapping.topology.phases == 1:
        raise InputError(f"{build} shares no core in time, so it has no schedule to write as a dataflow graph")
    claim_file(out, is_export, "an earlier export", "-o")
    found = schedule.Schedule.load(loaded.folder)
    with replacing(out) as file:
        file.write(sdf3_text(dataflow_graph(found), actor_names(found)))
    note = (
        f"times are cycles of {loaded.chip.noc.cycle_ns:g} ns at mean spike counts, and a period is {found.batch} steps"
    )
    return Export(out, None, (note,))


def export_sanafe(build: Path, out: Path, sample: int) -> Export:
    from nmc.targets.loihi.sanafe import documents
    from nmc.targets.loihi.target import LoihiTarget

    chip = configuration.read_target(build)
    if not isinstance(chip, LoihiTarget):
        raise InputError(f"{build} was compiled for {chip.kind}; the export to SANA-FE takes a build for loihi")
    loaded, reference = configuration.read(build, chip), Reference.load(build)
    stimulus = reference.stimulus
    if not 0 <= sample < stimulus.samples:
        raise InputError(f"there is no sample {sample}; the build keeps samples 0..{stimulus.samples - 1}")
    network = _with_convolutions(reference, loaded.machine.network)
    run = simulate(network, stimulus.window(0, stimulus.steps, slice(sample, sample + 1)))
    played = {p.name: run.rasters[p.name] for p in network.populations if p.model.is_source}
    texts = documents(chip, loaded.layout, network, played)
    files = {"network.yaml": texts.network, "architecture.yaml": texts.architecture}
    with staged(out, files, "an export") as folder:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    return Export(out / "network.yaml", out / "architecture.yaml", (*_without_host(loaded), *texts.notes))
