"""Map or compile networks at many points of a design space."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any

from nmc import api
from nmc.build.folder import claim
from nmc.build.options import OPTION_NAMES, Options, plain
from nmc.build.progress import log
from nmc.build.request import READING_NAMES, split_choices
from nmc.build.workload import Workload
from nmc.errors import InputError
from nmc.explore import result, workers
from nmc.explore.rebuild import Rebuild
from nmc.explore.result import Sweep, SweptNetwork
from nmc.explore.space import MOST_POINTS, Point, points
from nmc.explore.subjects import FILES, is_several, subjects
from nmc.explore.trial import Attachment, Outcome, Stage, Trial, check_stage, identify, keep, recall
from nmc.report.schema import ReadOnlyDict
from nmc.targets import registry
from nmc.targets.base import Target

USUAL_OBJECTIVES = ("total_energy_pj", "step_time_ns")


def sweep(
    network: Any,
    grid: Mapping[str, Any],
    target: api.TargetChoice = "mesh",
    *,
    settings: Mapping[str, Any] | None = None,
    inputs: Any = None,
    activity: Any = None,
    labels: Any = None,
    stage: Stage | None = None,
    samples: int | None = None,
    objectives: Sequence[str] | None = None,
    out: api.Pathlike | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: Any = None,
    **choices: Any,
) -> Sweep:
    """Map or compile a network at every point of a grid, and find the Pareto front of `objectives`.

    `grid` gives the values of each target setting, option or `target` to vary; `samples` draws from it at random.
    `network` may be a list of networks, or a dictionary of them by name, and each then has its own front. `inputs`,
    `activity`, `labels` and the readers' options may then be lists too, with an entry for each network.

    With `out`, each point is kept there as it finishes, and a later call runs only those that are missing.
    `stage` is "map" by default, and with `labels` "compile", since accuracy comes from the emitted files.
    """
    stage = stage or ("map" if labels is None else "compile")
    check_stage(stage, labels)
    options, reading = split_choices(choices)
    _check_arguments(USUAL_OBJECTIVES if objectives is None else objectives, jobs)
    networks = subjects(network, {"inputs": inputs, "activity": activity, "labels": labels} | reading)
    space = _space(grid, samples, options.seed, len(networks))
    attach = cache(Attachment.read)
    chips = [(point.get("target", target), _settings_at(point, settings or {})) for point in space]
    trials = [
        _trial(point, registry.target(*chip), options, stage, attach) for point, chip in zip(space, chips, strict=True)
    ]
    if out is not None:
        claim(Path(out), result.file_names(len(networks)), result.HOLDS)

    tasks: workers.Tasks = {}
    shown, commands, swept = [], [], []
    for subject in networks:
        numbers = range(len(tasks), len(tasks) + len(space))
        for number, trial, chip in zip(numbers, trials, chips, strict=True):
            tasks[number] = subject.workload(stage, trial.options.seed), trial
            commands.append(Rebuild(subject, *chip, trial, f"point-{number}").text())
        name = {"network": subject.name} if is_several(network) else {}
        shown += [ReadOnlyDict(name | point) for point in _shown(space)]
        swept.append(SweptNetwork(subject.name, numbers, _activity_in_words(tasks[numbers[0]][0])))
    outcomes, resumed = _outcomes(tasks, out, partial(_run, jobs=jobs, executor=executor, scheduler=scheduler))

    shared = {"target": target, "stage": stage, **(settings or {})}
    shared |= {name: value for name, value in choices.items() if name in OPTION_NAMES}
    [shared] = _shown([{name: value for name, value in shared.items() if name not in grid}])
    objectives = tuple(dict.fromkeys(objectives or _usual_objectives(outcomes)))
    found = Sweep(tuple(shown), outcomes, objectives, tuple(commands), tuple(swept), shared, resumed)
    if out is not None:
        found.save(Path(out))
    return found


def _space(grid: Mapping[str, Any], samples: int | None, seed: int, networks: int) -> list[Point]:
    if "network" in grid:
        raise InputError("to sweep several networks, list them under `network` itself, outside the grid")
    for name in grid:
        if name in (*FILES, *READING_NAMES):
            raise InputError(f"the grid cannot vary {name}; list the network several times, and {name} once for each")
        if str(name).startswith("max."):
            raise InputError("to vary a bound, list whole tables under max, as in max = [{cores = 4}, {cores = 8}]")
    space = points(grid, samples, seed)
    if networks * len(space) > MOST_POINTS:
        raise InputError(f"{networks:,} networks at {len(space):,} points each are over {MOST_POINTS:,}; set `samples`")
    return space


def _activity_in_words(workload: Workload) -> str:
    """Without a simulation, which a sweep that resumes does not need."""
    if workload.counts is not None:
        return workload.counts.source
    if workload.stimulus is not None:
        return workload.provenance
    if not workload.simulated:
        return workload.activity.source
    return "estimated from seeded random inputs" if workload.seeded else "simulated; the network has no inputs"


def _usual_objectives(outcomes: Iterable[Outcome]) -> list[str]:
    """The number of cores stands in for an energy or a time that the target does not count."""
    counted = {name for outcome in outcomes for name in outcome.metrics}
    return [name if name in counted or not counted else "cores" for name in USUAL_OBJECTIVES]


def _check_arguments(objectives: Sequence[str], jobs: int | None) -> None:
    if not isinstance(objectives, list | tuple) or not objectives or not all(isinstance(o, str) for o in objectives):
        raise InputError(f"objectives is {objectives!r}; it must be a list of the names of metrics")
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}; it must be a whole number of at least 1")


def _settings_at(point: Point, shared: Mapping[str, Any]) -> dict[str, Any]:
    return {**shared, **{name: value for name, value in point.items() if name not in OPTION_NAMES and name != "target"}}


def _trial(point: Point, chip: Target, options: Options, stage: Stage, attach: Callable[[Path], Attachment]) -> Trial:
    """Made before anything runs, so that a misspelt name stops the sweep at once."""
    options = replace(options, **{name: value for name, value in point.items() if name in OPTION_NAMES})
    options.pipeline_for(chip)
    return Trial(chip, options, stage, {key: attach(path) for key, path in registry.files_of(chip)})


def _outcomes(
    tasks: workers.Tasks, out: api.Pathlike | None, run: Callable[[workers.Tasks], workers.Finished]
) -> tuple[tuple[Outcome, ...], int]:
    """The outcome of every task, and how many of them an earlier run had left in `out`."""
    folder, identity = Path(out or "") / "points", cache(identify)
    keys = {} if out is None else {number: trial.key(identity(workload)) for number, (workload, trial) in tasks.items()}
    outcomes = {number: outcome for number, key in keys.items() if key and (outcome := recall(folder, key))}
    resumed = len(outcomes)
    for number, outcome in run({number: task for number, task in tasks.items() if number not in outcomes}):
        outcomes[number] = outcome
        if key := keys.get(number):
            keep(folder, key, outcome)
        log.info("sweep: %d of %d points", len(outcomes), len(tasks))
    return tuple(outcomes[number] for number in tasks), resumed


def _run(tasks: workers.Tasks, jobs: int | None, executor: Executor | None, scheduler: Any) -> workers.Finished:
    if not tasks:
        return iter(())
    log.info("profile")
    for workload, stage in dict.fromkeys((workload, trial.stage) for workload, trial in tasks.values()):
        workload.settle(stage == "compile")
    if scheduler is not None:
        return workers.on_dask(tasks, scheduler)
    if executor is not None:
        return workers.on_executor(tasks, executor)
    return workers.on_processes(tasks, jobs)


def _shown(space: list[Point]) -> tuple[Point, ...]:
    """Points as plain values. A target shows as its kind, and the settings that tell it from its like."""
    chips = {id(chip): chip for point in space if isinstance(chip := point.get("target"), Target)}
    settings = {key: [f"{k}={v}" for k, v, _ in registry.settings_of(chip)] for key, chip in chips.items()}
    shared: dict[str, set[str]] = {}
    for key, chip in chips.items():
        shared.setdefault(chip.kind, set(settings[key])).intersection_update(settings[key])

    def shown(value: Any) -> Any:
        if isinstance(value, Target):
            return " ".join([value.kind, *(text for text in settings[id(value)] if text not in shared[value.kind])])
        return str(value) if isinstance(value, Path) else plain(value)

    return tuple(ReadOnlyDict({name: shown(value) for name, value in point.items()}) for point in space)
