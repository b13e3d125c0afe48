"""Changes that take fewer cores."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from nmc.build.advice.subject import Subject
from nmc.ir.findings import Change
from nmc.ir.resources import Resource


def core_changes(subject: Subject) -> Iterator[Change]:
    """Under a tick, a schedule or a bound, more than the cores' limits decides their number."""
    program = subject.program
    is_free = not subject.chip.noc.tick_ns and not program.pins and not subject.options.max
    if not is_free or program.placement.topology.phases > 1 or not program.problem.demands.resources:
        return
    options = subject.remapped("cores")
    if program.objective != "cores" and (cores := _packed(subject)):
        yield Change("cores", "pack the cores full, which makes a step slower", options=options, cores=cores)
    fullest = max(program.problem.demands.resources, key=lambda resource: _need(subject, resource))
    key = f"core.{fullest.name}"
    is_a_setting = not subject.chip.fixed_fabric and subject.settings.get(key) == fullest.limit
    if is_a_setting and (cores := _packed(subject, doubled=fullest)):
        words = f"give a core room for twice the {fullest.name}, and pack the cores full"
        yield Change("cores", words, subject.scaled({key: 2}), options=options, cores=cores)


def _need(subject: Subject, resource: Resource) -> float:
    return float(subject.figures.measures.usage[resource.name].sum() / resource.limit)


def _packed(subject: Subject, doubled: Resource | None = None) -> int | None:
    """The cores that the fullest resource fills. None if neurons share it, since its use then changes with packing."""
    resources = subject.program.problem.demands.resources
    needs = [_need(subject, resource) / (2 if resource is doubled else 1) for resource in resources]
    fullest = resources[int(np.argmax(needs))]
    is_shared = fullest.labels or np.any(fullest.per_source) or np.any(fullest.per_destination)
    return None if is_shared or subject.program.expanded else math.ceil(max(needs))
