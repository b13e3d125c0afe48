"""The functions behind the commands. They take paths or objects, and keep no state."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from nmc import flow
from nmc.build import configuration, output, trace_file
from nmc.build.export import (
    SCRIPTS,
    Export,
    default_format,
    export_netx,
    export_nir,
    export_sanafe,
    export_script,
    export_sdf3,
)
from nmc.build.options import Options
from nmc.build.progress import log
from nmc.build.proof import Reference, check_published, prove
from nmc.build.request import Choices, labelled, prepare, read_labels, split_choices
from nmc.build.result import Build, folder_of, needed_folder
from nmc.build.runnable import CheckedRun, checked, require_encoding, runnable, sent_to_chip
from nmc.build.sources import sources_of
from nmc.build.workload import Workload
from nmc.errors import FidelityError, InputError
from nmc.frontends.load import load, traced
from nmc.frontends.positions import load_positions
from nmc.frontends.stimuli import load_inputs
from nmc.ir.mapping import Effort, Objective
from nmc.ir.store import mapping_arrays
from nmc.passes.pipeline import Pipeline
from nmc.passes.place import clusters
from nmc.passes.route.unicast import routing
from nmc.passes.stages import Placer
from nmc.report.schema import NetworkInfo, Report, Verification
from nmc.sim import exactness
from nmc.sim.mesh import replay as mesh
from nmc.sim.mesh.synthetic import SyntheticTraffic
from nmc.sim.network import simulate
from nmc.targets import registry
from nmc.targets.base import Target

Pathlike = str | os.PathLike[str]
TargetChoice = str | Path | Target


def compile(
    network: Any,
    target: TargetChoice = "mesh",
    *,
    inputs: Any = None,
    activity: Any = None,
    labels: Any = None,
    out: Pathlike | None = None,
    **choices: Unpack[Choices],
) -> Build:
    """Fit a network to a chip, write the chip's configuration, and verify that configuration in simulation.

    Args:
        network: A `Network`, a PyTorch module, or anything that `nmc.load` reads, such as the path of a NIR file.
        target: The chip: the name of a preset, the path of a TOML file, or what `nmc.target` returned.
        inputs: Typical input spikes, as an array of (samples, steps, ...) or a file. They set the chip's scales, guide
            the mapping, and are what the result is checked on. Without them, nmc draws random spikes.
        activity: Spike counts for each neuron, to guide the mapping in place of simulated ones.
        labels: The right class of each sample of `inputs`. This adds the metric `accuracy`.
        out: The folder for the build. An earlier build there is replaced only once the new one has passed. Without a
            folder no files are kept, so the result cannot be given to `nmc.run` or `nmc.verify`.
        **choices: The keywords below, and the reading options of `nmc.load`.

    Keyword Args:
        settings: Changes to the target, such as ``{"core.neurons": 128}``.
        objective: What to minimise: "balanced" (the default, which is energy × time), "energy", "noc-energy",
            "latency" or "cores".
        max: Bounds that the mapping must keep, such as ``{"cores": 16}``.
        effort: How long to search: "fast", "normal" (the default) or "best".
        seed: Seeds the search, and any inputs that nmc draws. The default is 0.
        front: Whether to list other good trades of energy, time and cores in ``report.front``.
        pins: For each population to be kept in one region, the corners (x0, y0, x1, y1) of that region.
        approximate: Whether to allow changes of neuron model or structure that are not exact. The default is no.
        min_fidelity: The least fidelity that passes, from 0 to 1. The default is 0.9.
        host: What happens to first and last layers that the chip cannot hold. "auto" runs them on the host, and "none"
            refuses them. "input-counts" and "readout-counts" move one end onto the chip as spike counts, "counts" both.
        partitioner: The algorithm that groups neurons into cores: a name such as "metis", or your own object.
        placer: The algorithm that gives each group a core: a name such as "anneal", or your own object.
        pipeline: A `Pipeline` to run in place of the target's own.
        passes: Edits of the pipeline, written as for ``--passes``, or `Pass` objects.
        rewrites: Functions from a network to a network, which run before anything else.
        refiners: Functions from a problem and a mapping to a better mapping, which run after partitioning.
        dump_after: The passes or stages after which to print the program, or "all".

    Returns:
        The `Build`. Print it for a summary.

    Raises:
        InputError: An argument or a file is wrong or ambiguous.
        FitError: The chip cannot hold the network, or needs `approximate` to do so.
        CheckError: Fidelity is too low, or verification failed.
    """
    workload, chip, options = _request(network, target, inputs, activity, choices, need_models=True)

    def with_zero_reset() -> Workload:
        return _request(network, target, inputs, activity, choices | {"reset": "zero"}, need_models=True)[0]

    given = sources_of(network, inputs, activity, labels, choices)
    return flow.compile_workload(labelled(workload, labels), chip, options, _path(out), with_zero_reset, given)


def map(
    network: Any,
    target: TargetChoice = "mesh",
    *,
    inputs: Any = None,
    activity: Any = None,
    out: Pathlike | None = None,
    **choices: Unpack[Choices],
) -> Build:
    """Give each neuron a core and estimate what that costs, without writing or verifying a configuration.

    This is all that a comparison of chips needs, and it also takes a bare graph, which has no neuron models.
    The arguments are those of `nmc.compile`, apart from `labels`.

    Returns:
        A `Build` with metrics and a mapping, but without fidelity or verification.
    """
    workload, chip, options = _request(network, target, inputs, activity, choices, need_models=False)
    given = sources_of(network, inputs, activity, None, choices)
    return flow.map_workload(workload, chip, options, _path(out), sources=given)


def score(
    network: Any,
    mapping: Any,
    target: TargetChoice = "mesh",
    *,
    inputs: Any = None,
    activity: Any = None,
    out: Pathlike | None = None,
    **choices: Unpack[Choices],
) -> Build:
    """Check a mapping that was made elsewhere against the chip's limits, and price it as `nmc.map` prices its own.

    Args:
        network: The network, as for `nmc.map`. So are all arguments but the next.
        mapping: A `Build` or its folder, an .npz file, or a table with the columns x, y and core for each neuron.

    Returns:
        A `Build` with that mapping and its metrics.

    Raises:
        CheckError: The mapping breaks a limit of the chip.
    """
    workload, chip, options = _request(network, target, inputs, activity, choices, need_models=False)
    if isinstance(mapping, Build):
        mapping = mapping_arrays(mapping.network, mapping.mapping)
    positions = load_positions(mapping, workload.network, **split_choices(choices)[1])
    given = sources_of(network, inputs, activity, None, choices)
    return flow.map_workload(workload, chip, options, _path(out), positions, given)


def pipeline(target: TargetChoice = "mesh") -> Pipeline:
    """Return a target's passes as a `Pipeline`, to print, or to edit and hand to `nmc.compile` as ``pipeline=``."""
    return registry.target(target).pipeline()


def place(
    traffic: Any,
    target: TargetChoice = "mesh",
    *,
    placer: str | Placer | None = None,
    objective: Objective = "noc-energy",
    effort: Effort = "best",
    seed: int = 0,
) -> clusters.Placed:
    """Give a core to each of your own clusters of neurons, so that their packets cost as little as possible.

    Args:
        traffic: A square matrix, dense or from scipy.sparse. Entry (i, j) is the packets from cluster i to cluster j.
        target: The chip, as for `nmc.compile`. So are `placer`, `objective`, `effort` and `seed`.

    Returns:
        A `Placed`, with each cluster's position and the energy of the packets.
    """
    options = Options(objective=objective, effort=effort, seed=seed)
    return clusters.place(traffic, registry.target(target), placer, objective, options.effort, options.seed)


def run(
    source: Any,
    inputs: Any = None,
    *,
    labels: Any = None,
    out: Pathlike | None = None,
    record: Sequence[str] = (),
    draw: int = 0,
    seed: int = 0,
    min_fidelity: float | None = None,
    **reading: Any,
) -> CheckedRun:
    """Simulate a network in floating point, or a build from its configuration files.

    A build is also compared with its original network on the same inputs, which gives its fidelity on them.

    Args:
        source: A network, as for `nmc.compile`; a compiled `Build` or its folder; or a folder of RANC's files.
        inputs: Input spikes, as an array of (samples, steps, ...) or a file. A network without inputs needs ``steps=``.
        labels: The right class of each sample. This sets the result's `accuracy`.
        out: An .npz file to write the output to.
        record: The names of further populations whose spikes go into `out`.
        draw: For a build with imperfect devices, which random draw of those devices to run.
        seed: Draws the spikes of Poisson sources anew.
        min_fidelity: The least fidelity that passes. By default it is the one that the build was compiled with, and 0
            skips the comparison.
        **reading: The reading options of `nmc.load`.

    Returns:
        A `CheckedRun`. Its `output` is an array of (samples, steps, outputs).

    Raises:
        FidelityError: The build overflowed or strayed too far. The error has the run, and `out` is still written.
    """
    seed = int(Options(seed=seed, min_fidelity=min_fidelity or 0).seed)
    if out is not None:
        output.claim(Path(out))
    log.info("load")
    loaded = runnable(traced(source, inputs, reading), draw, reading).reseeded(seed)
    network = loaded.network
    for name in record:
        network.position(name)
    if inputs is None and network.stimulus is None and (network.inputs or reading.get("steps") is None):
        raise InputError("give --inputs" if network.inputs else "the network has no inputs, so give --steps")
    notes: list[str] = []
    stimulus = load_inputs(inputs, network, notes, seed, **reading)
    if not reading.get("encode") and (folder := folder_of(source)):
        require_encoding(folder, stimulus)
    classes = read_labels(labels, network, stimulus)
    log.info("simulate")
    result = loaded.run(stimulus, classes)
    result = result.with_notes(*notes, *exactness.overflows(result), *exactness.saturation_notes(result))
    if out is not None:
        output.save(Path(out), result, record)
    if min_fidelity == 0 or not (folder := folder_of(source)):
        return result
    log.info("fidelity")
    result, failure = checked(folder, result, stimulus, classes, record, seed, min_fidelity)
    if failure:
        error = FidelityError(failure + f"\nThe output is in {out} all the same." * (out is not None))
        error.run = result
        raise error
    return result


def verify(build: Build | Pathlike, *, trace: Pathlike | None = None) -> Verification:
    """Repeat a build's exactness check from its files alone.

    Args:
        build: A compiled `Build` or its folder.
        trace: A JSON file to write a packet trace to, which Perfetto opens.

    Returns:
        A `Verification`, which says how many spikes, neurons and synapses were compared.

    Raises:
        CheckError: The files break a limit of the chip, or differ from the lowered network.
    """
    folder = needed_folder(build)
    log.info("verify")
    loaded = configuration.read(folder)
    reference = Reference.load(folder)
    proof = prove(loaded, reference, simulate(reference.lowered, reference.stimulus), _path(trace))
    check_published(folder, reference.expanded, loaded.machine.mapping)
    return proof.verification


def replay(
    build: Build | Pathlike,
    inputs: Any = None,
    *,
    settings: Mapping[str, Any] | None = None,
    trace: Pathlike | None = None,
    **reading: Any,
) -> mesh.MeshRun:
    """Send a build's spikes through the cycle-level simulator of its routers, without compiling again.

    Args:
        build: A compiled `Build` or its folder.
        inputs: Input spikes. By default they are those that it was compiled with.
        settings: Other values for settings under ``noc`` and ``cost``, such as ``{"noc.buffer_flits": 2}``.
        trace: A JSON file to write a packet trace to, which Perfetto opens.
        **reading: The reading options of `nmc.load`.

    Returns:
        A `MeshRun`. Late and lost packets raise no error. They show in its `faults`, and change the spikes of its run.
    """
    folder, traced_hops = needed_folder(build), trace_file.hops_for(_path(trace))
    for key in settings or ():
        if key.partition(".")[0] not in ("noc", "cost"):
            raise InputError(f"a replay can change noc and cost settings only; compile again to change {key}")
    log.info("load")
    loaded = configuration.read(folder)
    machine, chip = loaded.machine, registry.target(loaded.chip, settings)
    if chip.cost.delivery != loaded.chip.cost.delivery and "tree" in (chip.cost.delivery, loaded.chip.cost.delivery):
        raise InputError("multicast trees are part of the configuration; compile again to change cost.delivery")
    stimulus = Reference.load(folder).stimulus if inputs is None else sent_to_chip(loaded, inputs, reading)
    log.info("simulate")
    spikes = simulate(machine.network, stimulus)
    result = chip.replay(loaded.folder, machine, spikes, traced_hops)
    trace_file.save_replay(_path(trace), result)
    return result


def noc(target: TargetChoice = "mesh", *, trace: Pathlike | None = None, **traffic: Any) -> dict[str, float]:
    """Measure a target's routers under synthetic traffic. No network is needed.

    Args:
        target: The chip, as for `nmc.compile`. One without a set size gets 8 × 8 routers.
        trace: A JSON file to write a packet trace to, which Perfetto opens.

    Keyword Args:
        traffic: Where packets go: "uniform" (the default), "transpose" or "hotspot".
        rate: The chance that a core makes a packet in a cycle. The default is 0.1.
        cycles: For how long packets are made. The default is 20,000.
        hotspot_share: The share of packets that go to the hotspot. The default is 0.1.
        seed: Seeds the traffic.

    Returns:
        The measures by name, such as the latencies and ``accepted_rate``.
    """
    chip, offered = registry.target(target), SyntheticTraffic(**traffic)
    corner = (chip.mesh.width or 8) - 1, (chip.mesh.height or 8) - 1
    log.info("simulate")
    result = offered.run(routing(chip.topology(1, corner)), chip.noc, trace_file.hops_for(_path(trace)))
    trace_file.save(_path(trace), result.trace)
    return result.metrics


def export(
    source: Any, format: str | None = None, *, out: Pathlike | None = None, sample: int = 0, **reading: Any
) -> Export:
    """Write a network or a build in the format of another tool.

    Args:
        source: A network for the format "nir", and otherwise a compiled `Build` or its folder.
        format: "nir"; "lava" or "netx" for a build for either Loihi; "sanafe" for one for Loihi 1; "spynnaker" or
            "spinnaker2" for those chips; or "sdf3" for a build with shared cores. By default it is the one that fits.
        out: The file or folder to write. "nir" needs it, and the others go into the build's folder without it.
        sample: For "sanafe", which sample of the inputs to include.
        **reading: For "nir", the reading options of `nmc.load`.

    Returns:
        An `Export`, with the paths that were written and notes on what the other tool will do differently.
    """
    format = format or (default_format(build) if (build := folder_of(source)) else "nir")
    if format in SCRIPTS:
        folder = needed_folder(source)
        return export_script(folder, _path(out) or folder / format, format)
    if format == "netx":
        folder = needed_folder(source)
        return export_netx(folder, _path(out) or folder / "network.net")
    if format == "sanafe":
        folder = needed_folder(source)
        return export_sanafe(folder, _path(out) or folder / format, sample)
    if format == "sdf3":
        folder = needed_folder(source)
        return export_sdf3(folder, _path(out) or folder / "schedule.xml")
    if format != "nir":
        raise InputError(
            f"there is no export format {format!r}; choose from nir, sanafe, netx, sdf3, {', '.join(SCRIPTS)}"
        )
    if folder_of(source):
        raise InputError("the export to NIR takes a network, not a build")
    if out is None:
        raise InputError("give -o OUT.nir, the file to write")
    return export_nir(source, Path(out), reading)


def inspect(source: Any, **reading: Any) -> NetworkInfo | Report:
    """Describe a network or a build.

    Args:
        source: Anything that `nmc.load` reads, or a `Build` or its folder.
        **reading: The reading options of `nmc.load`.

    Returns:
        For a network, a record of its populations and projections. For a build, its report.
    """
    if isinstance(source, Build):
        return source.report
    folder = folder_of(source)
    return Report.load(folder) if folder else NetworkInfo.of(load(source, need_models=False, **reading))


def _request(
    network: Any, target: TargetChoice, inputs: Any, activity: Any, choices: Choices, need_models: bool
) -> tuple[Workload, Target, Options]:
    chip, (options, reading) = registry.target(target, choices.get("settings")), split_choices(choices)
    return prepare(network, inputs, activity, options.seed, reading, need_models=need_models), chip, options


def _path(path: Pathlike | None) -> Path | None:
    return None if path is None else Path(path)
