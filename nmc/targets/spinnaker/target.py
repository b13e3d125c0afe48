"""The SpiNNaker target."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from nmc.errors import CheckError, InputError
from nmc.ir.features import Features
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.ir.topology import Topology
from nmc.passes.legalise.prune import Prune
from nmc.passes.legalise.retime import Retime
from nmc.passes.legalise.standard import NEURON_PASSES
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.targets.base import Emitted, Target
from nmc.targets.pairing import CheckPairing
from nmc.targets.spinnaker import boards, dynamics  # noqa: F401 (it registers the neurons' arithmetic)
from nmc.targets.spinnaker.demands import demands
from nmc.targets.spinnaker.emit import emit
from nmc.targets.spinnaker.features import FEATURES
from nmc.targets.spinnaker.load.machine import load
from nmc.targets.spinnaker.passes import AddDelayCores, FillChips, RouteMulticast
from nmc.targets.spinnaker.poisson import RoundPoissonRates
from nmc.targets.spinnaker.quantise import ToStockNeurons
from nmc.targets.spinnaker.settings import CORES_PER_CHIP, CoreSettings, MachineSettings


class SpinnakerTarget(Target):
    """SpiNNaker: 48-chip boards of ARM cores, with multicast routers and sPyNNaker's neurons."""

    kind: ClassVar[str] = "spinnaker"
    fixed_fabric: ClassVar[bool] = True

    machine: MachineSettings
    core: CoreSettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        mesh = self.mesh
        if mesh.cores_per_router != CORES_PER_CHIP or self.cost.delivery != "tree" or self.noc.tick_ns is None:
            raise InputError(f"SpiNNaker has {CORES_PER_CHIP} cores a router, delivers by tree and needs a noc.tick_ns")
        if self.machine.description and (mesh.width or mesh.height):
            raise InputError("machine.file gives the machine's size, so leave mesh.width and mesh.height unset")
        for side in filter(None, (mesh.width, mesh.height)):
            boards.check_side(side)
        if not boards.sizes(mesh):
            raise InputError("a SpiNNaker machine that is 8 chips along one side is one board, 8 × 8")
        if self.machine.description:
            self._boards(1)
        return self

    def pipeline(self) -> Pipeline:
        return Pipeline(
            target=self.kind,
            legalise=(Prune(), *NEURON_PASSES, Retime(), CheckPairing(runs_back=True)),
            quantise=(RoundPoissonRates(), ToStockNeurons()),
            partition=(FillChips(),),
            expand=(AddDelayCores(),),
            route=(RouteMulticast(),),
        )

    def demands(self, network: Network, activity: Activity) -> Demands:
        machine = self._boards(1)
        live = machine.topology.live.reshape(-1, CORES_PER_CHIP).sum(axis=1)
        share = (machine.per_router("sdram")[live > 0] // live[live > 0]).min(initial=self.machine.sdram_bytes)
        return demands(network, activity, self.core, int(share), (self.noc.tick_ns or 0) / 1e9)

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Topology:
        return self._boards(cores, corner).topology

    @property
    def more_cores(self) -> str:
        return "describe a larger machine in machine.file" if self.machine.description else super().more_cores

    def emit(self, program: Program, folder: Path) -> Emitted:
        mapping = program.placement
        if mapping.trees is None:
            raise CheckError("a SpiNNaker mapping must be routed before it is emitted")
        machine = boards.boards_of(mapping.topology, self.mesh, self.machine)
        return emit(program.network, mapping, mapping.trees, machine, self.core, folder)

    @property
    def features(self) -> Features:
        return FEATURES

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.mesh, self.machine, self.core)

    def _boards(self, cores: int, corner: tuple[int, int] = (0, 0)) -> boards.Boards:
        mesh = self.mesh
        if self.machine.description:
            return boards.read_boards(self.machine.description, "machine.file", mesh, self.machine)
        places = [corner, *(place[:2] for place in (*mesh.dead_routers, *mesh.dead_cores, *mesh.dead_links))]
        *smaller, largest = boards.sizes(mesh)
        for width, height in smaller:
            if all(x < width and y < height for x, y in places) and cores <= width * height * CORES_PER_CHIP:
                machine = boards.virtual_boards(width, height, mesh, self.machine)
                if cores <= machine.topology.live.sum():
                    return machine
        return boards.virtual_boards(*largest, mesh, self.machine)
