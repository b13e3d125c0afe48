"""SpiNNaker's own passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.ir.findings import Findings
from nmc.ir.settings import MeshSettings
from nmc.passes.base import Pass, Stage
from nmc.passes.partition.for_trees import MapForTrees, on_fewest_routers
from nmc.passes.program import Program
from nmc.targets.spinnaker import boards
from nmc.targets.spinnaker.delays import add_delay_cores
from nmc.targets.spinnaker.demands import sdram_use
from nmc.targets.spinnaker.routing import route
from nmc.targets.spinnaker.settings import SDRAM, CoreSettings, MachineSettings
from nmc.targets.spinnaker.unstructured import whole_cores


@dataclass(frozen=True)
class FillChips(MapForTrees):
    """Cut a network that is all random wiring into full cores. Any other goes to `map-for-trees`."""

    def run(self, program: Program) -> Program:
        network, demands = program.network, program.problem.demands
        all_random = demands.together is not None and demands.together.min() >= 0
        if all_random and not program.pins and all(np.max(r.per_neuron) <= r.limit for r in demands.resources):
            # Nearly every spike visits every chip, wherever the cores lie.
            cluster = whole_cores(network, list(network.populations), demands.resources, mixed=True)
            if mapping := on_fewest_routers(program.chip, cluster):
                return program.with_mapping(mapping)
        return super().run(program)


@dataclass(frozen=True)
class AddDelayCores(Pass):
    """Add the cores that hold spikes back for long delays, and count each core's synaptic rows."""

    stage: ClassVar[Stage] = "expand"
    needs_models: ClassVar[bool] = True
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        core = program.setting("core", CoreSettings)
        network, cluster = add_delay_cores(program.network, program.partition, core)
        findings = Findings(metrics={"delay_cores": float(cluster.max() + 1 - program.clusters)})
        usage = {SDRAM: sdram_use(network, cluster, core)}
        return program.with_expansion(network, cluster, usage).with_findings(findings)


@dataclass(frozen=True)
class RouteMulticast(Pass):
    """Build the multicast trees, within each router's table."""

    stage: ClassVar[Stage] = "route"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        mesh, machine = program.setting("mesh", MeshSettings), program.setting("machine", MachineSettings)
        entries = boards.boards_of(program.placement.topology, mesh, machine).per_router("entries")
        return program.with_mapping(route(program.problem, program.placement, entries))
