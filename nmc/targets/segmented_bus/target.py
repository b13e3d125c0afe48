"""The `segmented-bus` target."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from nmc.errors import MachineTooSmall
from nmc.ir.machine import Machine
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.targets.base import Emitted
from nmc.targets.mesh.target import MeshTarget
from nmc.targets.segmented_bus import files
from nmc.targets.segmented_bus.load import bus_faults
from nmc.targets.segmented_bus.settings import BusSettings
from nmc.targets.segmented_bus.slots import AssignSlots, BusProgram


class SegmentedBusTarget(MeshTarget):
    """The cores of `mesh` in a row, along lanes without buffers whose switches the compiler sets slot by slot."""

    kind: ClassVar[str] = "segmented-bus"
    assumed: ClassVar[dict[str, str]] = dict.fromkeys(("energy", "time"), "no cost of such a bus is published")
    fixed_fabric: ClassVar[bool] = True
    bus: BusSettings

    @model_validator(mode="after")
    def _is_a_row(self) -> Self:
        mesh = self.mesh
        if (mesh.height, mesh.cores_per_router, self.cost.delivery) != (1, 1, "tree"):
            raise ValueError("a segmented bus has one row of tiles, each with one core, and delivers by tree")
        if mesh.dead_routers or mesh.dead_links or self.dram or self.noc.tick_ns:
            raise ValueError("a segmented bus has no way round a dead switch or segment, no dram and no fixed tick")
        return self

    @property
    def more_cores(self) -> str:
        return "lengthen the bus with --set mesh.width"

    def take_oversized(self, refusal: MachineTooSmall) -> None:
        """Unlike those of `mesh`, its cores cannot be shared in time."""
        raise refusal

    def pipeline(self) -> Pipeline:
        return replace(super().pipeline(), expand=(), schedule=(AssignSlots(),))

    def emit(self, program: Program, folder: Path) -> Emitted:
        settings = program.attached(BusProgram)
        slot, lane = (np.where(settings.track < 0, -1, part) for part in np.divmod(settings.track, self.bus.lanes))
        np.savez_compressed(
            folder / files.FILE, version=files.VERSION, switches=settings.switches, slot=slot, lane=lane
        )
        return super().emit(program, folder)

    def replay(self, folder: Path, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        """Nothing queues on the bus, so the proof holds for any spikes."""
        return MeshRun(run, tuple(bus_faults(folder, machine, self.bus.lanes)))
