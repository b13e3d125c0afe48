"""What a back end provides: its settings, its limits, its passes, an emitter and a loader."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from nmc.errors import MachineTooSmall
from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.machine import Layout, Machine
from nmc.ir.mapping import Mapping, Problem
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.settings import CostSettings, MeshSettings, NocSettings, Settings
from nmc.ir.spikes import Activity
from nmc.passes.base import Pass
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.route.unicast import routing
from nmc.sim.mesh.replay import MeshRun, replay
from nmc.sim.network import Run
from nmc.targets.fabric import FabricSettings, smallest_fabric


@dataclass(frozen=True, eq=False)
class Emitted:
    slot: Array
    """Each neuron's place in its core; -1 off the chip."""
    findings: Findings = field(default_factory=Findings)


class Target(Settings, ABC):
    """A chip. Its fields are the tables of its TOML file, and `preset.toml` beside its module holds the defaults."""

    kind: ClassVar[str]
    more_precision: ClassVar[str] = "train with numbers that the chip can hold, or choose a --target with more bits"
    """The remedy to name when fidelity is too low."""
    assumed: ClassVar[dict[str, str]] = {}
    """Under "energy" and "time": the prices of its preset that have no source, in words. Comparisons mark them."""
    other_passes: ClassVar[tuple[Pass, ...]] = ()
    """Passes that are not in its pipeline, and that `--passes` can name."""

    fixed_fabric: ClassVar[bool] = False
    """Whether its configuration holds the routes of the real chip, so that `[fabric]` cannot be changed."""

    mesh: MeshSettings
    fabric: FabricSettings = FabricSettings()
    noc: NocSettings
    cost: CostSettings

    @model_validator(mode="after")
    def _fabric_can_be_built(self) -> Self:
        if self.fixed_fabric and self.fabric != type(self).model_fields["fabric"].default:
            raise ValueError(f"{self.kind} has an interconnect of its own; try other fabrics on --target mesh")
        if self.fabric.flood and self.cost.delivery != "tree":
            raise ValueError("fabric.flood is a way to multicast, so it needs cost.delivery=tree")
        return self

    @property
    @abstractmethod
    def features(self) -> Features:
        """What the chip holds. A network that still uses anything else after the legalise stage is refused."""

    @abstractmethod
    def pipeline(self) -> Pipeline:
        """The passes that put a network on this chip. They read the chip's settings from the program."""

    @abstractmethod
    def demands(self, network: Network, activity: Activity) -> Demands:
        """The limits of a core. `network` is lowered, unless it has no neuron models and is only being mapped."""

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Fabric:
        """See `Hardware.topology`."""
        return smallest_fabric(self.mesh, self.fabric, cores, corner)

    @property
    def more_cores(self) -> str:
        """See `Hardware.more_cores`."""
        if self.fabric.is_sized_by_graph:
            return f"add {'chips' if self.fabric.between else 'tiles'} to fabric.graph"
        return "enlarge the mesh with --set mesh.width and mesh.height"

    def take_oversized(self, refusal: MachineTooSmall) -> None:
        """Returns only if the schedule stage can take a network that does not fit all at once."""
        raise refusal

    @abstractmethod
    def emit(self, program: Program, folder: Path) -> Emitted:
        """Write the configuration of a program that has passed the whole pipeline. The name `layout.npz` is taken."""

    @abstractmethod
    def load(self, folder: Path, layout: Layout) -> Machine:
        """Decode the files without the compiler's code, and check them against the chip's limits.

        The network must equal the emitted one in every parameter and in the summed weight of every
        (source, target, receptor, delay). A broken limit is a fault of the `Machine`, so that it can still run.
        """

    def replay(self, folder: Path, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        """Carry the spikes of the loaded machine's `run` over the chip's interconnect, and report what goes wrong."""
        return self.priced().carry(machine, run, traced_hops)

    def carry(self, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        """The part of `replay` that needs no files, on the `priced` chip. `nmc map` times a step with it."""
        return replay(machine, run, self, routing(machine.mapping.topology), traced_hops)

    def priced(self) -> Self:
        """The chip as passes and simulators see it, with the prices that follow from its other settings in `cost`."""
        return self

    def own_energy(self, problem: Problem, mapping: Mapping) -> dict[str, float | None]:
        """Parts of the energy that `cost` cannot express, each named `*_energy_pj`. None marks one as not counted."""
        return {}

    @property
    def draws(self) -> int:
        """How many draws of imperfect devices count toward fidelity: 0 on a digital chip."""
        return 0

    def physical(self, folder: Path, machine: Machine, draw: int) -> Network:
        """The machine's network as one seeded draw of real devices runs it."""
        return machine.network
