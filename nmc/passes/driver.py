"""Run a pipeline: time each pass, check its result, and show it if asked."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from nmc.errors import CheckError, FitError, InputError, MachineTooSmall
from nmc.passes.base import Pass, Stage
from nmc.passes.checks import checksum, first_fault
from nmc.passes.compound import ExpandAgain, InTurn, Retry
from nmc.passes.legalise.refusal import check_features, refusal
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.text import program_text

EVERY_PASS = "all"


@dataclass(frozen=True)
class Driver:
    pipeline: Pipeline
    timer: Callable[[str], AbstractContextManager[None]]
    dump_after: tuple[str, ...] = ()
    """The passes and stages after which the program is printed."""

    def __post_init__(self) -> None:
        for name in set(self.dump_after) - {EVERY_PASS}:
            self.pipeline.find(name)

    def lower(self, program: Program) -> Program:
        """The stages that may change behaviour. Both run before a refusal, so that it gives every reason."""
        program = self._stage("legalise").run(program)
        check_features(program)
        try:
            program = self._stage("quantise").run(program)
        except FitError as error:
            raise refusal(str(error), program) from None
        if program.findings.inexact and not program.approximate:
            raise FitError.inexact(program.chip.features.chip, program.findings.inexact)
        return program.with_notes(*(f"approximated: {reason}" for reason in program.findings.inexact))

    def map(self, program: Program) -> Program:
        """The stages that put a lowered network on the chip."""
        demands = program.problem.demands
        program = replace(program, demands=demands).with_notes(*demands.notes)
        _check_port(program)
        try:
            placed = self._all_at_once(program)
        except MachineTooSmall as too_small:
            mapped = self._oversized(program, too_small)
        else:
            mapped = self._stage("schedule").run(placed)
        if program.chip.cost.delivery == "tree" and mapped.placement.trees is None:
            raise InputError(f"{program.chip.kind} has no multicast routers, so cost.delivery cannot be tree")
        return mapped

    def _all_at_once(self, program: Program) -> Program:
        expand = self._stage("expand")
        passes = (
            Retry(self._stage("partition"), expand),
            self._stage("place"),
            ExpandAgain(expand, before=program),
            self._stage("route"),
        )
        return InTurn(passes).run(program)

    def _oversized(self, program: Program, too_small: MachineTooSmall) -> Program:
        """The schedule stage may take a network that does not fit, and then makes its clusters and places itself."""
        program.chip.take_oversized(too_small)
        usual = {str(step) for _, step in Pipeline()}
        chosen = [step.name for step in (*self.pipeline.partition, *self.pipeline.place) if str(step) not in usual]
        if chosen:
            program = program.with_notes(f"{', '.join(chosen)} went unused, since the network does not fit at once")
        mapped = self._stage("schedule").run(program)
        if mapped.mapping is None:
            raise too_small
        return mapped

    def _stage(self, stage: Stage) -> Pass:
        passes: list[Pass] = [_Watched(self, stage, step) for step in self.pipeline[stage]]
        return InTurn((*passes, _Dump(stage)) if stage in self.dump_after else tuple(passes))


@dataclass(frozen=True)
class _Watched(Pass):
    driver: Driver
    in_stage: Stage
    step: Pass

    def applies_to(self, program: Program) -> bool:
        return self.step.applies_to(program)

    def run(self, program: Program) -> Program:
        step = self.step
        with self.driver.timer(f"{self.in_stage}: {step.name}"):
            before = None if step.keeps_limits else checksum(program)
            result = step.run(program)
            if before and before != checksum(program):
                raise CheckError(f"the pass {step.name} changed clusters or cores in place; change a copy")
            if not isinstance(result, Program):
                raise CheckError(f"the pass {step.name} returned {result!r}, not a program")
            if fault := first_fault(self.in_stage, step, program, result):
                raise CheckError(f"after the pass {step.name}, {fault}")
        if {step.name, EVERY_PASS} & set(self.driver.dump_after):
            _Dump(step.name).run(result)
        return result


@dataclass(frozen=True)
class _Dump(Pass):
    after: str

    def run(self, program: Program) -> Program:
        print(f"# after {self.after}", program_text(program), sep="\n", end="\n\n", flush=True)
        return program


def _check_port(program: Program) -> None:
    if program.problem.demands.off_chip and program.chip.cost.delivery != "tree":
        mesh = program.chip.topology(1)
        if mesh.port in mesh.dead_routers:
            raise InputError(f"inputs enter the mesh at router {mesh.port}, which is dead")
