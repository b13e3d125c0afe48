"""Turn positions that were chosen elsewhere into a mapping."""

from __future__ import annotations

import numpy as np

from nmc.errors import CheckError
from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Mapping, Problem
from nmc.passes.csr import Csr
from nmc.passes.place.task import placement_of_flows
from nmc.passes.traffic import ANYWHERE


def adopt(problem: Problem, positions: Array) -> tuple[Mapping, list[str]]:
    """The mapping at `positions`, and notes. An added neuron that they do not cover joins the one it serves."""
    network = problem.network
    x, y, index = _covering(problem, positions)
    off_chip, notes = x < 0, []
    for name in sorted(problem.demands.off_chip):
        if not off_chip[network.span(name)].all():
            notes.append(f"This target keeps {name!r} off the chip, so its positions are ignored.")
            off_chip[network.span(name)] = True
    corner = int(x[~off_chip].max(initial=0)), int(y[~off_chip].max(initial=0))
    mesh = problem.hardware.topology(1, corner)
    if (outside := ~off_chip & ((x >= mesh.width) | (y >= mesh.height) | (index >= mesh.cores_per_router))).any():
        first = int(outside.argmax())
        population, member = network.locate(first)
        raise illegal(
            f"neuron {member} of {population.name!r} is on core {index[first]} of router ({x[first]}, {y[first]}), but "
            f"the mesh has {mesh.width} × {mesh.height} routers of {mesh.cores_per_router}"
        )
    return Mapping(mesh, np.where(off_chip, -1, mesh.core_at(x, y, index)).astype(np.int32)), notes


def adopt_clusters(problem: Problem, positions: Array, cluster: Array, given: Fabric) -> Mapping:
    """For a network that its target has grown. A new cluster takes the free core nearest to where it was wanted."""
    x, y, index = _covering(problem, positions)
    clusters, member = np.unique(cluster, return_index=True)
    member = member[clusters >= 0]
    corner = max(given.width - 1, int(x.max())), max(given.height - 1, int(y.max()))
    flows, region = Csr.of(np.zeros(len(member) + 2), [], len(member) + 1), np.tile(ANYWHERE, (len(member), 1))
    task = placement_of_flows(flows, region, problem.hardware, problem.objective, problem.effort, problem.seed, corner)
    mesh = task.topology
    limits = np.array([mesh.width, mesh.height, mesh.cores_per_router])[:, None] - 1
    core = task.settle(mesh.core_at(*np.clip([x[member], y[member], index[member]], 0, limits)))
    return Mapping(mesh, np.append(core, -1).astype(np.int32)[cluster])


def illegal(*faults: str) -> CheckError:
    return CheckError("the mapping is not legal: " + "; ".join(faults))


def _covering(problem: Problem, positions: Array) -> Array:
    neurons = problem.network.neurons
    if positions.shape[1] >= neurons:
        return positions[:, :neurons]
    neuron = np.arange(neurons)
    return positions[:, np.where(neuron < positions.shape[1], neuron, problem.network.origin())]
