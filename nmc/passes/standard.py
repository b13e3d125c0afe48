"""Passes that carry the simpler kinds of plug-in: rewrites, partitioners, placers and refiners."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from nmc.errors import CheckError
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.network import Network
from nmc.passes import stages
from nmc.passes.adopt import adopt_clusters
from nmc.passes.base import Pass, Stage
from nmc.passes.front import OtherMappings
from nmc.passes.guidance import with_guiding_prices
from nmc.passes.legality import misplaced
from nmc.passes.mapper import partition_network, place_network
from nmc.passes.measure import measure
from nmc.passes.program import ChosenPlaces, Program
from nmc.passes.stages import Partitioner, Placer

Rewriter = Callable[[Network], Network]
Refiner = Callable[[Problem, Mapping], Mapping]


@dataclass(frozen=True)
class Rewrite(Pass):
    """Apply a function to the network. What it changes counts against fidelity."""

    stage: ClassVar[Stage] = "legalise"
    function: Rewriter

    def run(self, program: Program) -> Program:
        network = self.function(program.network)
        if not isinstance(network, Network):
            raise CheckError(f"the rewrite {self.name} returned {network!r}, not a network")
        return program.with_network(network)

    @property
    def plug_in(self) -> object:
        return self.function


@dataclass(frozen=True)
class Partition(Pass):
    """Run a partitioner. The default one places its clusters too."""

    stage: ClassVar[Stage] = "partition"
    replaces_stage: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True
    partitioner: Partitioner = field(default_factory=stages.partitioner)

    def run(self, program: Program) -> Program:
        found = partition_network(with_guiding_prices(program.problem), self.partitioner)
        program = program.with_clusters(found.cluster).with_notes(*found.notes)
        if found.others:
            others = (measure(program.problem, other).metrics for other in found.others)
            program = program.with_attachment(OtherMappings(tuple(found.others), tuple(others)))
        return program if found.mapping is None else program.with_mapping(found.mapping)

    @property
    def plug_in(self) -> object:
        return self.partitioner

    @property
    def name(self) -> str:
        return stages.name_in(stages.PARTITIONERS, self.partitioner)


@dataclass(frozen=True)
class Place(Pass):
    """Run a placer, unless a refiner has chosen the places."""

    stage: ClassVar[Stage] = "place"
    replaces_stage: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True
    placer: Placer = field(default_factory=stages.placer)

    def run(self, program: Program) -> Program:
        if program.chosen is not None:
            return PlaceRest().run(program)
        mapping, notes = place_network(with_guiding_prices(program.problem), program.partition, self.placer)
        return program.with_mapping(mapping).with_notes(*notes)

    @property
    def plug_in(self) -> object:
        return self.placer

    @property
    def name(self) -> str:
        return stages.name_in(stages.PLACERS, self.placer)


@dataclass(frozen=True)
class PlaceRest(Pass):
    """Place the clusters if any lacks a core: around the places that a refiner chose, or else all anew."""

    stage: ClassVar[Stage] = "place"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        if program.mapping is not None:
            return program
        if (chosen := program.chosen) is None:
            return Place().run(program)
        mapping = adopt_clusters(program.problem, chosen.positions, program.partition, chosen.topology)
        return program.with_mapping(mapping)


@dataclass(frozen=True)
class Refine(Pass):
    """Apply a function to the mapping. The places that it chooses are kept."""

    stage: ClassVar[Stage] = "partition"
    function: Refiner
    placer: Pass = field(default_factory=PlaceRest)
    """Makes the mapping that the function is given."""

    def run(self, program: Program) -> Program:
        placed = self.placer.run(program)
        given = placed.placement
        mapping = self.function(placed.problem, replace(given, core=given.core.copy()))
        if not isinstance(mapping, Mapping):
            raise CheckError(f"the refiner {self.name} returned {mapping!r}, not a mapping")
        if faults := misplaced(placed.problem, mapping):
            raise CheckError(f"after the refiner {self.name}, {faults[0]}")
        if mapping.topology is given.topology and np.array_equal(mapping.core, given.core):
            return program
        chosen = ChosenPlaces(np.array(mapping.position()), mapping.topology)
        return replace(placed.with_mapping(mapping), chosen=chosen)

    @property
    def plug_in(self) -> object:
        return self.function
