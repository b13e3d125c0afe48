"""Changes that take fewer cores."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from nmc.build.advice.subject import Subject
from nmc.ir.findings import Change
from nmc.ir.resources import Resource


def core_changes(subject: Subject) -> Iterator[Change]:
    if not subject.can_pack:
        return
    program, options = subject.program, subject.remapped("cores")
    packed = None if program.objective == "cores" else _fewest(subject) or _filled(subject)
    if packed:
        yield Change("cores", "pack the cores full, which makes a step slower", options=options, cores=packed)
    if program.expanded:
        return
    fullest = max(program.problem.demands.resources, key=lambda resource: _need(subject, resource))
    key = f"core.{fullest.name}"
    is_a_setting = not subject.chip.fixed_fabric and subject.settings.get(key) == fullest.limit
    if is_a_setting and (cores := _fewest(subject, doubled=fullest)) and cores < (packed or math.inf):
        words = f"give a core room for twice the {fullest.name}, and pack the cores full"
        yield Change("cores", words, subject.scaled({key: 2}), options=options, cores=cores, needs_new_chip=True)


def _need(subject: Subject, resource: Resource) -> float:
    return float(subject.figures.measures.usage[resource.name].sum() / resource.limit)


def _filled(subject: Subject) -> int | None:
    return None if subject.packed is None else len(subject.packed.used_cores())


def _fewest(subject: Subject, doubled: Resource | None = None) -> int | None:
    """The cores that the fullest resource fills. None if neurons share it, since its use then changes with packing."""
    if subject.program.expanded:
        return None
    resources = subject.program.problem.demands.resources
    needs = [_need(subject, resource) / (2 if resource is doubled else 1) for resource in resources]
    fullest = resources[int(np.argmax(needs))]
    is_shared = fullest.labels or np.any(fullest.per_source) or np.any(fullest.per_destination)
    return None if is_shared else math.ceil(max(needs))
