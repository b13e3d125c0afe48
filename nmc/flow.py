"""From a workload to a build: run the pipeline, emit, and apply both checks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from nmc.build import configuration, result
from nmc.build.bounds import require_bounds, within_bounds
from nmc.build.describe import Job, describe, with_proof
from nmc.build.faithful import Diagnosis, diagnose
from nmc.build.folder import BUILD, MAPPING, staged
from nmc.build.hosting import Shared, shared
from nmc.build.options import Options
from nmc.build.progress import Stopwatch
from nmc.build.proof import Reference, prove
from nmc.build.result import Build
from nmc.build.runnable import keep_original
from nmc.build.scratch import scratch_folder
from nmc.build.workload import Workload
from nmc.errors import CheckError, FitError, NmcError
from nmc.ir.arrays import Array
from nmc.ir.vocabulary import Feature
from nmc.passes.driver import Driver
from nmc.passes.given import Adopt, CheckLimits, CheckTrueUse
from nmc.passes.objective import Metrics
from nmc.passes.program import Program
from nmc.report.schema import RoundingInfo, Sources
from nmc.sim.fidelity import Fidelity, fidelity
from nmc.sim.network import Run, simulate
from nmc.targets.base import Target

_SUBTRACTING = {Feature.SUBTRACT, Feature.SUBTRACT_LATE, Feature.SUBTRACT_GUARDED}
_ZERO_RESET = "--reset zero, with which lowering is faithful; it runs the file's own reset in place of subtraction"


def map_workload(
    workload: Workload,
    chip: Target,
    options: Options,
    out: Path | None = None,
    positions: Array | None = None,
    sources: Sources | None = None,
) -> Build:
    """Stop after mapping: no configuration, no verification. Given `positions` take the place of the mapper."""
    parts = shared(workload, chip.features, options.host if positions is None else "none")
    return within_bounds(
        options.max, lambda aims: _map(_job(parts, chip, options, aims, positions, sources), parts, out)
    )


def _map(job: Job, parts: Shared, out: Path | None) -> Build:
    workload = job.workload
    with _folder(out, MAPPING) as folder:
        try:
            lowered = job.driver.lower(_start(job))
        except FitError:
            if (shapes := workload.shapes_only(job.chip.features)) is None:
                raise
            workload, job = shapes, replace(job, workload=shapes)
            lowered = job.driver.lower(_start(job))
        if workload.simulated and lowered.network.neurons > workload.network.neurons:
            with job.stage("profile"):
                lowered = replace(lowered, counts=lowered.profile.run.activity(workload.provenance))
        mapped = job.driver.map(lowered)
        return _finish(job, parts.reported(describe(job, mapped, lowered)), folder, out)


def compile_workload(
    workload: Workload,
    chip: Target,
    options: Options,
    out: Path | None = None,
    with_zero_reset: Callable[[], Workload] | None = None,
    sources: Sources | None = None,
) -> Build:
    """The whole flow. Without `out`, the files are written and verified in a temporary folder.

    `with_zero_reset` reads the network again under `--reset zero`, to learn whether that mends a loss of fidelity.
    """
    parts = shared(workload, chip.features, options.host)
    return within_bounds(
        options.max,
        lambda aims: _compile(_job(parts, chip, options, aims, sources=sources), parts, out, with_zero_reset),
    )


def _compile(job: Job, parts: Shared, out: Path | None, with_zero_reset: Callable[[], Workload] | None) -> Build:
    workload, chip = job.workload, job.chip
    with _folder(out, BUILD) as folder:
        with job.stage("profile"):
            stimulus = workload.profile.stimulus
        lowered, score = _lowered_faithfully(job, parts, with_zero_reset)
        expected, scores = lowered.profile.run, [score]
        lowered = replace(lowered, counts=workload.counts or expected.activity(workload.provenance))
        program = job.driver.map(lowered)
        given = parts.whole.profile.stimulus if parts.host else None
        reference = Reference(lowered.network, program.network, stimulus, parts.host, given)
        with job.stage("emit"):
            findings = configuration.write(folder, chip, program, parts.host, parts.whole.network.decode)
            program = program.with_findings(findings)
            if out is not None:
                reference.save(folder)
                keep_original(folder, parts.whole.network)
        with job.stage("verify"):
            loaded = configuration.read(folder, chip)
            proof = prove(loaded, reference, expected)
        accuracies, shown = parts.accuracy(proof.run), proof.run
        for draw in range(chip.draws):
            with job.stage("fidelity"):
                real = simulate(loaded.physical(draw), stimulus)
                scores.append(_faithful_draw(job, parts, lowered, real, draw))
                accuracies += parts.accuracy(real)
                if scores[-1].value == min(score.value for score in scores[1:]):
                    shown = real
        if workload.counts is None:
            program = replace(program, counts=proof.run.activity(workload.provenance))
        build = describe(job, program, lowered, proof)
        build = with_proof(job, build, proof, scores, parts.completed(shown))
        return _finish(job, parts.reported(build, accuracies), folder, out)


def _job(
    parts: Shared,
    chip: Target,
    options: Options,
    aims: Metrics,
    positions: Array | None = None,
    sources: Sources | None = None,
) -> Job:
    pipeline = options.pipeline_for(chip)
    if positions is not None:
        pipeline = pipeline.replace("partition", Adopt(positions))
        pipeline = pipeline.after("expand", CheckTrueUse()).after("place", CheckLimits())
    stopwatch = Stopwatch()
    dumps = (options.dump_after,) if isinstance(options.dump_after, str) else tuple(options.dump_after)
    return Job(parts.on_chip, chip, options, Driver(pipeline, stopwatch, dumps), stopwatch, aims, sources)


def _start(job: Job) -> Program:
    workload, options = job.workload, job.options
    with job.stage("profile"):
        return Program(
            workload.network,
            job.chip.priced(),
            workload.activity,
            workload.profile if workload.network.runnable else None,
            objective=options.objective or "balanced",
            bounds=job.aims,
            front=options.front,
            effort=options.effort,
            seed=options.seed,
            pins=dict(options.pins),
            approximate=options.approximate,
        )


def _folder(out: Path | None, holds: str) -> AbstractContextManager[Path]:
    return scratch_folder() if out is None else staged(out, result.FILES, holds)


def _finish(job: Job, build: Build, folder: Path, out: Path | None) -> Build:
    require_bounds(job.options.max, build)
    if out is not None:
        with Stopwatch()("report"):
            result.save(build, folder)
    return replace(build, folder=out)


def _lowered_faithfully(
    job: Job, parts: Shared, with_zero_reset: Callable[[], Workload] | None
) -> tuple[Program, Fidelity]:
    lowered = job.driver.lower(_start(job))
    with job.stage("fidelity"):
        score, diagnosis = _assess(job, parts, lowered, lowered.profile.run)
    if diagnosis is None:
        return lowered, score
    remedies = [_ZERO_RESET] if with_zero_reset and _passes_with_zero_reset(job, with_zero_reset) else []
    if job.workload.seeded:
        remedies.append("give real --inputs, since these were seeded random spikes")
    if diagnosis.approximations:
        remedies.append(f"train {diagnosis.population!r} within what {job.chip.kind} holds, or change --target")
    elif diagnosis.roundings:
        remedies.append(job.chip.more_precision)
    rewritten = "perhaps the rewrites that were given" if job.options.rewrites else None
    raise CheckError(diagnosis.message("after lowering", remedies, rewritten))


def _faithful_draw(job: Job, parts: Shared, lowered: Program, real: Run, draw: int) -> Fidelity:
    score, diagnosis = _assess(job, parts, lowered, real)
    if diagnosis is None:
        return score
    remedies = [job.chip.more_precision]
    raise CheckError(diagnosis.message(f"after draw {draw} of the devices", remedies, "the imperfect devices"))


def _assess(job: Job, parts: Shared, lowered: Program, on_chip: Run) -> tuple[Fidelity, Diagnosis | None]:
    """Random inputs belong to no class, so on them only the totals count."""
    original, run = parts.whole.profile.run, parts.completed(on_chip)
    minimum, findings = job.options.min_fidelity, lowered.findings
    score = fidelity(original, run)
    if not (shortfalls := score.shortfalls(minimum, with_classes=not job.workload.seeded)):
        return score, None
    rounding = [RoundingInfo.of(entry) for entry in findings.rounding]
    return score, diagnose(shortfalls, minimum, original, run, findings.notes, rounding)


def _passes_with_zero_reset(job: Job, with_zero_reset: Callable[[], Workload]) -> bool:
    """The remedy is tried before it is named."""
    network = job.workload.network
    if not any(network.features(population.name) & _SUBTRACTING for population in network.populations):
        return False
    try:
        parts = shared(with_zero_reset(), job.chip.features, job.options.host)
        _lowered_faithfully(_job(parts, job.chip, replace(job.options, dump_after=()), job.aims), parts, None)
    except NmcError:
        return False
    return True
