"""The one value that every pass takes and returns."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from nmc.errors import CheckError, InputError, MachineTooSmall
from nmc.ir.arrays import Array, look_up
from nmc.ir.fabric import Fabric
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.machine import Machine
from nmc.ir.mapping import Goals, Hardware, Mapping, Problem
from nmc.ir.network import Network
from nmc.ir.resources import Demands
from nmc.ir.spikes import Activity
from nmc.ir.traffic import Traffic
from nmc.passes.activity import inherited
from nmc.passes.mapper import search_problem, search_traffic
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.sim.profile import Profile

Kind = TypeVar("Kind")


class Chip(Hardware, Protocol):
    """What a pass knows of any target."""

    kind: ClassVar[str]

    @property
    def features(self) -> Features: ...

    def demands(self, network: Network, activity: Activity) -> Demands: ...

    def take_oversized(self, refusal: MachineTooSmall) -> None: ...

    def carry(self, machine: Machine, run: Run) -> MeshRun: ...


@dataclass(frozen=True, eq=False)
class ChosenPlaces:
    """Places that the user or a refiner chose. Later passes keep them, and put new clusters around them."""

    positions: Array
    """The rows x, y and core, with a column for each neuron that they cover."""
    topology: Fabric
    is_final: bool = False
    """Whether the mapping is only being scored, so that no pass may improve on it."""


@dataclass(frozen=True, eq=False)
class Expanded:
    """What the expand stage did to a partition."""

    lowered: Network
    """The network before any expansion."""
    usage: dict[str, Array]
    """Each cluster's true use of the resources that the chip's demands only estimate, by name."""
    stale: bool = False
    """Whether neurons have changed clusters since, so that it must be done again."""


@dataclass(frozen=True, eq=False, repr=False)
class Program(Goals):
    """A network on its way to a chip, with all that is decided so far. The `with_` methods give changed copies."""

    network: Network
    chip: Chip
    counts: Activity
    """Spike counts of the first neurons. `activity` extends them to those that passes added."""
    original: Profile | None = None
    """The user's network with the inputs to calibrate on. None for a network without neuron models."""
    equivalent: Profile | None = None
    """An earlier network whose neurons go through the same states as these, but for their lags."""
    approximate: bool = False
    """Whether a pass may change behaviour beyond rounding; see `FitError.inexact`."""

    demands: Demands | None = None
    """The limits to keep. Unset, they are asked of the chip."""
    cluster: Array | None = None
    """Each neuron's cluster, numbered from 0 without gaps; -1 off the chip."""
    mapping: Mapping | None = None
    """Each neuron's core, and any routes. Unset while a cluster lacks a core."""
    chosen: ChosenPlaces | None = None
    expanded: Expanded | None = None
    findings: Findings = field(default_factory=Findings)
    attachments: tuple[object, ...] = ()
    """What a chip's passes hand to one another and to its emitter, at most one value of each type."""

    def __repr__(self) -> str:
        return f"<Program for {self.chip.kind}: {self.network.neurons:,} neurons, {self.clusters:,} clusters>"

    @cached_property
    def profile(self) -> Profile:
        """The network as it is now, on the calibration inputs."""
        if self.original is None:
            raise InputError("a pass needs to run the network, which has no neuron models")
        if self.network is self.original.network:
            return self.original
        return Profile(self.network, self.original.stimulus)

    @property
    def calibration(self) -> Profile:
        """As `profile`, for a pass that reads only peaks and spike counts. It may save a run."""
        return self.equivalent or self.profile

    @cached_property
    def activity(self) -> Activity:
        return inherited(self.counts, self.network)

    @cached_property
    def problem(self) -> Problem:
        """What mapping and its cost model read."""
        demands = self.demands or self.chip.demands(self.network, self.activity)
        goals = {goal.name: getattr(self, goal.name) for goal in fields(Goals)}
        return Problem(self.network, self.activity, demands, self.chip, **goals)

    @cached_property
    def traffic(self) -> Traffic:
        """The hypergraph that every partitioner gets. `cluster[traffic.vertex_of]` turns vertices into neurons."""
        return search_traffic(search_problem(self.problem))

    @property
    def sample_steps(self) -> int:
        """The length of one sample. Spike counts that come without a run are taken as one."""
        return self.activity.steps if self.original is None else self.original.stimulus.steps

    @property
    def clusters(self) -> int:
        return 0 if self.cluster is None else int(self.cluster.max()) + 1

    @property
    def partition(self) -> Array:
        """`cluster`, for a pass that cannot do without it."""
        if self.cluster is None:
            raise InputError("the pipeline has no partitioner before a pass that needs clusters")
        return self.cluster

    @property
    def placement(self) -> Mapping:
        """`mapping`, for a pass that cannot do without it."""
        if self.mapping is None:
            raise InputError("the pipeline has no placer before a pass that needs every cluster on a core")
        return self.mapping

    def setting(self, name: str, kind: type[Kind]) -> Kind:
        """A table of the chip's settings, such as its `core`."""
        if not isinstance(value := getattr(self.chip, name, None), kind):
            raise InputError(f"the pipeline has a pass that was written for another chip than {self.chip.kind}")
        return value

    def any_attached(self, kind: type[Kind]) -> Kind | None:
        return next((value for value in self.attachments if isinstance(value, kind)), None)

    def attached(self, kind: type[Kind]) -> Kind:
        if (value := self.any_attached(kind)) is not None:
            return value
        raise InputError(f"the pipeline lacks the pass that works out the {kind.__name__} of {self.chip.kind}")

    def with_attachment(self, value: object) -> Program:
        others = (other for other in self.attachments if type(other) is not type(value))
        return replace(self, attachments=(*others, value))

    def with_findings(self, findings: Findings) -> Program:
        return replace(self, findings=self.findings + findings)

    def with_notes(self, *notes: str) -> Program:
        return self.with_findings(Findings(notes))

    def with_network(self, network: Network, same_states: bool = False) -> Program:
        """Before partitioning. The user's populations stay first; each added one names its `origin`.

        `same_states` promises that no neuron is added, and that each has the currents and voltages that it had.
        """
        equivalent = self.calibration if self.original and (same_states or network is self.network) else None
        return replace(self, network=network, equivalent=equivalent, demands=None, cluster=None, mapping=None)

    def with_clusters(self, cluster: Array) -> Program:
        """Another partition, which has yet to be placed."""
        expanded = self.expanded and replace(self.expanded, stale=True)
        cluster = np.asarray(cluster)
        cluster = cluster.astype(np.int64) if cluster.dtype.kind == "u" else cluster
        return replace(self, cluster=cluster, mapping=None, chosen=None, expanded=expanded)

    def with_mapping(self, mapping: Mapping) -> Program:
        """Cores for all neurons. Clusters keep their numbers if they keep their members."""
        core, neurons = mapping.core, self.network.neurons
        is_whole = core.shape == (neurons,) and core.dtype.kind == "i"
        if not is_whole or core.min() < -1 or core.max() >= mapping.topology.cores:
            raise CheckError(
                f"a mapping needs a core from 0 to {mapping.topology.cores - 1:,}, or -1 off the chip, "
                f"for each of the {neurons:,} neurons"
            )
        if self.cluster is not None and _same_groups(self.cluster, mapping):
            return replace(self, mapping=mapping)
        return replace(self.with_clusters(mapping.clusters()), mapping=mapping, chosen=self.chosen)

    def with_expansion(self, network: Network, cluster: Array, usage: dict[str, Array] | None = None) -> Program:
        """Add, exactly, what depends on the partition. The neurons so far must fire as before.

        A cluster numbered past the present ones is new, and gets its core in the place stage. `usage` is each
        cluster's true use of resources, by name. If it passes a limit, the network is partitioned again.
        """
        earlier = self.expanded or Expanded(self.network, {})
        expanded = replace(earlier, usage=earlier.usage | (usage or {}))
        mapping = None
        if self.mapping is not None and cluster.max() < self.clusters:
            core = look_up(_core_of_cluster(self.partition, self.mapping), cluster)
            mapping = Mapping(self.mapping.topology, core)
        demands = self._demands_left(network, expanded)
        grown = replace(self, network=network, equivalent=None)
        return replace(grown, cluster=cluster, mapping=mapping, expanded=expanded, demands=demands)

    def usage_by_core(self) -> dict[str, Array]:
        """The true use of resources that expansion counted."""
        if self.expanded is None:
            return {}
        cluster_on = np.full(self.placement.topology.cores + 1, -1)
        cluster_on[self.placement.core] = self.partition
        return {name: np.append(use, 0)[cluster_on[:-1]] for name, use in self.expanded.usage.items()}

    def _demands_left(self, network: Network, expanded: Expanded) -> Demands:
        """Only the resources that expansion did not count are still estimated."""
        demands = self.problem.demands
        if network is not self.network and any(r.name not in expanded.usage for r in demands.resources):
            demands = self.chip.demands(network, inherited(self.counts, network))
        estimated = tuple(resource for resource in demands.resources if resource.name not in expanded.usage)
        return replace(demands, resources=estimated, together=None)


def _core_of_cluster(cluster: Array, mapping: Mapping) -> Array:
    core = np.full(int(cluster.max()) + 2, -1, np.int32)
    core[cluster] = mapping.core
    return core[:-1]


def _same_groups(cluster: Array, mapping: Mapping) -> bool:
    core = _core_of_cluster(cluster, mapping)
    return len(np.unique(core)) == len(core) and np.array_equal(look_up(core, cluster), mapping.core)
