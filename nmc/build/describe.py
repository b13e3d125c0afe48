"""Gather what the stages found into a report."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from nmc.build.advice.gather import advise
from nmc.build.advice.subject import Subject
from nmc.build.figures import Figures, figures
from nmc.build.layers import layers_of_a_sample, loss_by_layer, traced_samples
from nmc.build.options import Options
from nmc.build.progress import Stopwatch
from nmc.build.proof import Proof
from nmc.build.result import Build
from nmc.build.sources import with_choices
from nmc.build.workload import Workload
from nmc.errors import InputError
from nmc.ir.arrays import read_only
from nmc.passes.base import STAGES
from nmc.passes.driver import Driver
from nmc.passes.objective import Metrics
from nmc.passes.program import Program
from nmc.passes.timing import can_time
from nmc.report.scene import Scene, Spikes
from nmc.report.schema import BottleneckInfo, FidelityInfo, NetworkInfo, Report, ResourceUse, RoundingInfo, Sources
from nmc.report.verdict import SILENT_NETWORK, SILENT_OUTPUTS
from nmc.sim import exactness
from nmc.sim.fidelity import Fidelity
from nmc.sim.network import Run, observed
from nmc.targets import registry
from nmc.targets.base import Target
from nmc.version import __version__


@dataclass(frozen=True, eq=False)
class Job:
    workload: Workload
    chip: Target
    options: Options
    driver: Driver
    stage: Stopwatch
    aims: Metrics
    """The bounds that the search is given: the user's, or tighter ones after a miss."""
    sources: Sources | None = None
    """None where only the metrics are wanted, as in a sweep. Then no time goes into advice or into tracing losses."""

    def __post_init__(self) -> None:
        if all(population.model.is_source for population in self.workload.network.populations):
            raise InputError("the network has only inputs and Poisson sources, so there is nothing to put on a chip")


def describe(job: Job, program: Program, lowered: Program, proof: Proof | None = None) -> Build:
    """`lowered` is the program before it was mapped. It has every limit, of which expansion then counts some itself."""
    problem, mapping, findings = program.problem, program.placement, program.findings
    with job.stage("measure"):
        found = _figures(job, program, proof)
    with job.stage("advise"):
        advice = advise(Subject(job.chip, job.options, lowered, program, found)) if job.sources else ()
    measures = found.measures
    usage, used = measures.usage | program.usage_by_core(), mapping.used_cores()
    resources = tuple(
        ResourceUse(name=r.name, limit=r.limit, peak=usage[r.name].max(), mean=usage[r.name][used].mean())
        for r in lowered.problem.demands.resources
    )
    warnings = [] if problem.activity.counts.any() else [SILENT_NETWORK]
    encoding = {"encode": job.workload.encode} if job.workload.encode else {}
    report = Report(
        nmc=__version__,
        sources=with_choices(job.sources or Sources(), job.chip, job.options),
        network=NetworkInfo.of(job.workload.network),
        target=registry.describe(job.chip),
        options=job.options.describe() | {"objective": problem.objective} | encoding,
        pipeline={stage: [str(step) for step in job.driver.pipeline[stage]] for stage in STAGES},
        mesh=(mapping.topology.width, mapping.topology.height),
        fabric=mapping.topology.kind,
        activity=problem.activity.source,
        activity_steps=problem.activity.steps,
        samples=problem.activity.samples,
        metrics=found.metrics,
        simulated=found.simulated,
        bottleneck=BottleneckInfo(**asdict(found.bottleneck)) if found.bottleneck else None,
        advice=advice,
        not_counted=found.not_counted,
        front=found.front,
        resources=resources,
        rounding=tuple(map(RoundingInfo.of, job.workload.network.rounding + findings.rounding)),
        notes=(*warnings, *findings.notes),
        seconds=job.stage.seconds,
    )
    fixed = replace(mapping, core=read_only(mapping.core))
    return Build(report, Scene(problem.network, fixed, replace(measures, usage=usage)), modelled=measures.metrics)


def _figures(job: Job, program: Program, proof: Proof | None) -> Figures:
    """Counts that the user gave take the place of any run."""
    workload = job.workload
    if proof and workload.counts is None:
        return figures(job.chip, program, proof.run, proof.mesh)
    worth_a_run = not proof and workload.simulated and workload.small and can_time(program)
    return figures(job.chip, program, program.profile.run if worth_a_run else None)


def with_proof(job: Job, build: Build, proof: Proof, scores: list[Fidelity], on_chip: Run) -> Build:
    """`scores` is the fidelity of the lowered network, and then of each draw of devices.

    `on_chip` is the run of the whole network, host included: on the worst draw of devices, where there are any.
    """
    worst, workload = min(scores, key=lambda score: score.value), job.workload
    original = (workload.whole or workload).profile.run
    with job.stage("trace loss"):
        own_loss = loss_by_layer(original, on_chip, worst.layers) if job.sources else {}
    most_lost = max(own_loss, key=own_loss.__getitem__) if any(own_loss.values()) else observed(original.network)[-1]
    sample, layers = layers_of_a_sample(original, on_chip, most_lost)
    info = FidelityInfo(
        value=worst.value,
        class_agreement=worst.class_agreement,
        layers=worst.layers,
        own_loss=own_loss,
        own_loss_samples=traced_samples(original.samples) if own_loss else 0,
        minimum=job.options.min_fidelity,
        seeded=workload.seeded,
        held={name: min(score.held[name].agreement for score in scores if name in score.held) for name in worst.held},
        draws=job.chip.draws,
        by_draw=tuple((score.value, score.class_agreement) for score in scores[1:]),
    )
    unknown = {*build.report.not_counted, *{"total_energy_pj"} - build.metrics.keys()}
    replayed = {name: value for name, value in proof.mesh.metrics.items() if name.removeprefix("sim_") not in unknown}
    metrics = build.metrics | replayed | {"fidelity": worst.value}
    if worst.class_agreement is not None:
        metrics["class_agreement"] = worst.class_agreement
    if saturated := exactness.saturated(proof.run):
        metrics["saturated_neurons"] = float(sum(saturated.values()))
    notes = [*exactness.saturation_notes(proof.run), *[SILENT_OUTPUTS] * worst.outputs_silent]
    if workload.counts is not None and workload.stimulus is None:
        notes.append(f"calibration and both checks: {workload.provenance}")
    proven = {
        "metrics": metrics,
        "notes": (*notes, *build.report.notes),
        "fidelity": info,
        "seconds": job.stage.seconds,
    }
    report = Report(**dict(build.report) | proven | {"verification": proof.verification})
    spikes = Spikes(sample, most_lost, layers)
    scene = replace(build.scene, latency=proof.mesh.latency_histogram, spikes=spikes, timeline=proof.mesh.timeline)
    return replace(build, report=report, scene=scene)
