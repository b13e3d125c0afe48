"""Passes over passes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.errors import FitError, InputError
from nmc.ir.mapping import Mapping
from nmc.ir.resources import Resource
from nmc.passes.base import Pass, Stage
from nmc.passes.measure import measure
from nmc.passes.objective import passed_bounds, values_time
from nmc.passes.pipeline import as_pass
from nmc.passes.program import Program
from nmc.passes.standard import PlaceRest

MARGIN = 0.97
"""A tightened limit leaves this much less than would just have done, since the next partition differs."""


@dataclass(frozen=True)
class InTurn(Pass):
    """Run passes one after another."""

    passes: tuple[Pass, ...]

    def run(self, program: Program) -> Program:
        for step in self.passes:
            if step.applies_to(program):
                program = step.run(program)
        return program


@dataclass(frozen=True)
class BestOf(Pass):
    """Run each pass on the same program, and keep the result with the least `metric`.

    One that finds no room or breaks a bound loses. A name is a partitioner's, or a placer's once there are clusters.
    """

    stage: ClassVar[Stage] = "partition"
    replaces_stage: ClassVar[bool] = True
    passes: tuple[Pass, ...]
    metric: str = "total_energy_pj"

    def run(self, program: Program) -> Program:
        results = []
        stage: Stage = "partition" if program.cluster is None else "place"
        refusal: Exception = InputError("best-of needs at least one pass")
        for step in self.passes:
            try:
                results.append(PlaceRest().run(as_pass(step, stage).run(program)))
            except FitError as error:
                refusal = error
        if not results:
            raise refusal
        return min(results, key=self._score)

    def _score(self, program: Program) -> tuple[bool, float]:
        metrics = measure(program.problem, program.placement).metrics
        if self.metric not in metrics:
            raise InputError(f"best-of has no metric {self.metric!r}; there are {', '.join(metrics)}")
        return bool(passed_bounds(program.bounds, metrics)), metrics[self.metric]


@dataclass(frozen=True)
class Retry(Pass):
    """Partition and expand. While a core's true use passes a limit, do both again with that limit tightened.

    Neurons that are scattered to shorten a step share less of a core's memory. So if tightening finds no room, only
    their mean work is balanced, and at last they are mapped for the fewest packets.
    """

    partition: Pass
    expand: Pass
    attempts: int = 8

    def run(self, program: Program) -> Program:
        found = self._tightening(program)
        for compact, note in _more_compact(program):
            if isinstance(found, Program):
                break
            found = self._tightening(compact)
            if isinstance(found, Program):
                found = replace(found, counts=program.counts, objective=program.objective).with_notes(note)
        if isinstance(found, FitError):
            raise found
        return found

    def _tightening(self, program: Program) -> Program | FitError:
        """The error is returned if the true use caused it, and raised if the first estimates did."""
        demands = program.problem.demands
        tightened = demands
        for _ in range(self.attempts):
            try:
                partitioned = self.partition.run(replace(program, demands=tightened))
            except FitError as error:
                if tightened is demands:
                    raise
                return error
            expanded = self.expand.run(replace(partitioned, demands=demands))
            over = {resource.name: peak / resource.limit for resource, peak in overflows(expanded, demands.resources)}
            if not over:
                return expanded
            resources = (
                replace(r, limit=r.limit * MARGIN / over[r.name]) if r.name in over else r for r in tightened.resources
            )
            tightened = replace(demands, resources=tuple(resources))
        return _overflow_error(expanded, demands.resources)


def _more_compact(program: Program) -> Iterator[tuple[Program, str]]:
    if not values_time(program.problem):
        return
    cause = "the cores' memory has no room to spread each step's work"
    if program.counts.rasters:
        yield replace(program, counts=replace(program.counts, rasters=None)), f"{cause}, so only its mean is balanced"
    yield replace(program, objective="noc-energy"), f"{cause}, so the network is mapped for the least NoC energy"


@dataclass(frozen=True)
class ExpandAgain(Pass):
    """If a pass has moved neurons between clusters since expansion, go back to the lowered network and repeat it."""

    expand: Pass
    before: Program
    """The program before it was partitioned."""

    def run(self, program: Program) -> Program:
        if program.expanded is None or not program.expanded.stale:
            return program
        moved = program.placement
        mapping = Mapping(moved.topology, moved.core[: self.before.network.neurons])
        expanded = self.expand.run(replace(self.before.with_mapping(mapping), chosen=program.chosen))
        resources = self.before.problem.demands.resources
        if overflows(expanded, resources):
            raise _overflow_error(expanded, resources)
        return PlaceRest().run(expanded)


def overflows(program: Program, resources: tuple[Resource, ...]) -> list[tuple[Resource, float]]:
    """Each resource whose true use passes its limit in some cluster, with the largest use."""
    usage = program.expanded.usage if program.expanded else {}
    peaks = [(resource, float(usage[resource.name].max())) for resource in resources if resource.name in usage]
    return [(resource, peak) for resource, peak in peaks if peak > resource.limit]


def _overflow_error(program: Program, resources: tuple[Resource, ...]) -> FitError:
    resource, peak = overflows(program, resources)[0]
    usage = program.expanded.usage if program.expanded else {}
    member = int(np.argmax(program.partition == usage[resource.name].argmax()))
    population = program.network.locate(member)[0].name
    return FitError.over_limit(population, f"{resource.name} in one core", peak, resource.limit, resource.remedy)
