"""Gather the sides of a comparison: open builds, or build one network for several targets."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nmc.api import Pathlike, TargetChoice
from nmc.build.folder import claim
from nmc.build.progress import log
from nmc.build.request import split_choices
from nmc.build.result import Build, folder_of
from nmc.errors import InputError, NmcError
from nmc.explore.comparison.entry import Entry, Refusal
from nmc.explore.comparison.result import FILES, HOLDS, Comparison
from nmc.explore.rebuild import Rebuild
from nmc.explore.subjects import distinct, is_several, names_of, subjects
from nmc.explore.trial import REFUSED, Stage, Trial, built, check_stage, status_of
from nmc.report.schema import Report
from nmc.targets import registry
from nmc.targets.base import Target

MOST_SIDES = 100
Targets = Sequence[TargetChoice] | Mapping[str, TargetChoice]


def compare(
    *sources: Any,
    targets: Targets | None = None,
    out: Pathlike | None = None,
    stage: Stage | None = None,
    inputs: Any = None,
    activity: Any = None,
    labels: Any = None,
    **choices: Any,
) -> Comparison:
    """Set builds side by side, for one sample, and mark the figures that cannot be compared.

    `sources` are two or more builds, each a `Build`, a folder or a report. Or they are one network, which is built for
    each of `targets` with the inputs and options of `nmc.compile`; a target that refuses it is shown with its reason.
    `stage` is "compile" by default, or "map" for a network without neuron models.
    Builds and targets may come as a list, or as a dictionary by name. `out` gets compare.html and compare.csv.
    """
    if out is not None:
        claim(Path(out), FILES, HOLDS)
    files = {"inputs": inputs, "activity": activity, "labels": labels}
    if targets is None:
        if needless := [name for name, value in (files | choices | {"stage": stage}).items() if value is not None]:
            raise InputError(f"{needless[0]} is for building a network; name the targets to build it for with --target")
        builds = sources[0] if len(sources) == 1 and is_several(sources[0]) else sources
        comparison = Comparison(tuple(_opened(builds)))
    elif len(sources) != 1 or is_several(sources[0]) or _report_of(sources[0]):
        raise InputError("with --target, give one network; builds are compared as they are, without --target")
    else:
        comparison = _built(sources[0], targets, stage, files, choices)
    if out is not None:
        comparison.save(out)
    return comparison


def _check_count(count: int) -> None:
    if count < 2:
        raise InputError("a comparison takes two or more builds, or one network and two or more of --target")
    if count > MOST_SIDES:
        raise InputError(
            f"a comparison takes at most {MOST_SIDES} builds or targets, not {count:,}; a sweep takes more"
        )


def _report_of(source: Any) -> Report | None:
    if isinstance(source, Build | Report):
        return source.report if isinstance(source, Build) else source
    folder = folder_of(source)
    return Report.load(folder) if folder else None


def _opened(builds: Sequence[Any] | Mapping[str, Any]) -> list[Entry]:
    _check_count(len(builds))
    sources = list(builds.values() if isinstance(builds, Mapping) else builds)
    reports = list(map(_needed_report, sources))
    if isinstance(builds, Mapping):
        names = distinct(list(map(str, builds)))
    else:
        names = names_of([_place(source, report) for source, report in zip(sources, reports, strict=True)], "build")
    return [Entry(name, report) for name, report in zip(names, reports, strict=True)]


def _needed_report(source: Any) -> Report:
    if report := _report_of(source):
        return report
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is not a build; to compare targets for a network, give `targets`")
    if Path(source).suffix == ".json":
        return Report.load(Path(source))
    raise InputError(f"{source} is not the folder of a build; to compare targets for a network, give --target")


def _place(source: Any, report: Report) -> Any:
    """What names a build: its path, or else its kind of target."""
    path = source.folder if isinstance(source, Build) else source
    return path if isinstance(path, str | os.PathLike) else report.target["kind"]


def _built(
    network: Any, targets: Targets, stage: Stage | None, files: dict[str, Any], choices: dict[str, Any]
) -> Comparison:
    _check_count(len(targets) if is_several(targets) else 1)
    given = list(targets.values() if isinstance(targets, Mapping) else targets)
    settings = choices.get("settings") or {}
    chips = [registry.target(target, settings) for target in given]
    names = distinct(list(map(str, targets))) if isinstance(targets, Mapping) else _target_names(given)
    options, reading = split_choices(choices)
    for chip in chips:
        options.pipeline_for(chip)  # a misspelt pass is the user's mistake, and no refusal of a target
    [subject] = subjects(network, files | reading)
    if stage is None:
        is_simulated = files["inputs"] is not None and files["activity"] is None
        stage = "compile" if is_simulated or subject.workload("map", options.seed).network.runnable else "map"
    check_stage(stage, files["labels"])
    workload = subject.workload(stage, options.seed)

    sides: list[Entry | Refusal] = []
    for name, target, chip in zip(names, given, chips, strict=True):
        log.info("compare: %d of %d targets", len(sides) + 1, len(chips))
        command = Rebuild(subject, target, settings, Trial(chip, options, stage, {}), "build").text()
        try:
            sides.append(Entry(name, built(workload, chip, options, stage).report, command))
        except NmcError as error:
            sides.append(Refusal(name, chip.kind, status_of(error), str(error), command))
    _raise_common_mistake(sides)
    return Comparison(tuple(sides), subject.name)


def _raise_common_mistake(sides: Sequence[Entry | Refusal]) -> None:
    """What every target refuses in the same words, such as a pin on no population, says nothing about the targets."""
    reasons = [side.reason for side in sides if isinstance(side, Refusal) and side.status == REFUSED]
    if len(reasons) == len(sides) and len(set(reasons)) == 1:
        raise InputError(reasons[0])


def _target_names(targets: Sequence[TargetChoice]) -> list[str]:
    return names_of([target.kind if isinstance(target, Target) else target for target in targets], "target")
