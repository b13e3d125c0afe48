"""Flows: a neuron and a core that its spikes reach, by unicast or along a multicast tree."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmc.ir.arrays import Array, offsets, owners, plain
from nmc.ir.fabric import Fabric
from nmc.ir.fanout import Fanout, fanout
from nmc.ir.machine import Machine
from nmc.ir.mapping import Trees
from nmc.ir.projections import MAX_DELAY
from nmc.ir.settings import CostSettings
from nmc.jit import lean_kernel
from nmc.sim.mesh.records import LOCAL, NODE
from nmc.sim.mesh.transit import MeshError, Wiring


@dataclass(frozen=True, eq=False)
class Flows:
    """Neuron s owns flows start[s] .. start[s + 1]."""

    start: Array
    core: Array
    synapses: Array
    delay: Array
    """The steps that a packet has to arrive."""
    route: Array
    """What a packet of each flow carries. The flows of one tree share one packet."""
    packets: Array
    """The packets that each neuron hands over for one spike."""
    port: Array
    """The port by which each neuron's packets enter."""


def unicast_flows(machine: Machine, wiring: Wiring, cost: CostSettings) -> Flows:
    home, topology = machine.mapping.core, wiring.topology
    start, core, synapses, delay = fanout(machine.network, home)
    if cost.delivery == "synapse":
        start, core, delay = offsets(synapses)[start], np.repeat(core, synapses), np.repeat(delay, synapses)
        synapses = np.ones_like(core)
    packets = np.diff(start)
    if topology.port in topology.dead_routers and packets[home < 0].any():
        raise MeshError(f"inputs enter the mesh at router {topology.port}, which is dead")
    route = wiring.address(np.arange(topology.cores))[core]
    if not cost.local_packets:
        route[core == np.repeat(home, packets)] = LOCAL
    port = np.where(home < 0, wiring.host_port(topology.port_router), wiring.core_port(home))
    return Flows(start, core, synapses, delay, route, packets, port)


def timed_synapses(machine: Machine, flows: Flows, cost: CostSettings) -> Array:
    """For each flow, how many fixed synapses take as long as its own. Flows with the same ends share evenly."""
    plastic = tuple(projection for projection in machine.network.projections if projection.plasticity)
    if not plastic or cost.plastic_events == 1:
        return flows.synapses
    learning = fanout(replace(machine.network, projections=plastic), machine.mapping.core)

    def ends(of: Flows | Fanout) -> Array:
        return np.asarray(owners(of.start).astype(np.int64) * machine.mapping.topology.cores + of.core)

    known, place = np.unique(ends(flows), return_inverse=True)
    extra = np.zeros(len(known))
    extra[np.searchsorted(known, ends(learning))] = (cost.plastic_events - 1) * learning.synapses
    return np.asarray(flows.synapses + np.rint(extra / np.bincount(place)).astype(np.int32)[place])


def tree_nodes(trees: Trees, topology: Fabric) -> Array:
    """The routers' tables as NODE records. Anything but a tree of live links would lose or repeat packets."""
    tree = owners(trees.start)
    node, _, child = trees.branches(topology)
    _refuse(topology, trees.router[node[child < 0]], "leaves router {} by a link that leads nowhere")
    root = trees.start[tree]
    entered = np.bincount(child, minlength=len(tree)) + (root == np.arange(len(tree)))
    _refuse(topology, trees.router[entered > 1], "enters router {} twice, which repeats its spikes")
    delivers = np.sort((tree.astype(np.int64) * topology.routers + trees.router)[trees.cores > 0])
    _refuse(topology, delivers[1:][np.diff(delivers) == 0] % topology.routers, "delivers twice at router {}")
    _refuse(
        topology,
        trees.router[(trees.cores > 0) & (trees.router >= topology.tiles)],
        "delivers at {}, which has no core",
    )
    ancestor = np.arange(len(tree))
    ancestor[child] = node
    for _ in range((2 * topology.routers).bit_length()):
        ancestor = ancestor[ancestor]
    _refuse(topology, trees.router[ancestor != root], "never reaches router {}, which lies on it")

    nodes = np.zeros(len(tree), NODE)
    nodes["outputs"] = trees.cores.astype(np.int64) << topology.degree | trees.links
    is_first = np.diff(node, prepend=-1) > 0
    nodes["child"][node[is_first]] = child[is_first]
    nodes["sibling"][child[:-1]] = child[1:]
    leaves = offsets(np.bitwise_count(trees.cores))
    nodes["leaf"] = leaves[:-1] - leaves[root]
    return nodes


def multicast_flows(machine: Machine, trees: Trees, wiring: Wiring) -> Flows:
    """A flow for each core on a neuron's tree. A core that holds none of its targets still spends time on the copy."""
    home, topology = machine.mapping.core, wiring.topology
    node, index = np.nonzero(_bits(trees.cores, topology.cores_per_router))
    leaf_start, leaf_core = np.searchsorted(node, trees.start), trees.router[node] * topology.cores_per_router + index
    tree = np.maximum(trees.of_neuron, 0)
    reached = np.where(trees.of_neuron >= 0, np.append(np.diff(leaf_start), 0)[tree], 0)
    needed = fanout(machine.network, home)
    flows = Fanout(offsets(reached), *(np.empty(reached.sum(), np.int32) for _ in range(3)))
    missed = _match(needed, leaf_start[tree], plain(leaf_core, np.int32), np.full(topology.cores, -1), flows)
    if missed >= 0:
        population, neuron = machine.network.locate(int(np.searchsorted(needed.start, missed, "right")) - 1)
        core = wiring.describe(int(wiring.core_port(needed.core[missed])))
        raise MeshError(f"no route takes the spikes of {population.name}[{neuron}] to {core}")

    root = trees.start[tree].astype(np.int32)
    root_router = np.append(trees.router, 0)[root]
    astray = (reached > 0) & (home >= 0) & (root_router != home // topology.cores_per_router)
    _refuse(topology, root_router[astray], "starts at router {}, away from its neuron")
    port = np.where(home < 0, wiring.host_port(root_router), wiring.core_port(home))
    return Flows(*flows, np.repeat(root, reached), np.minimum(reached, 1), port)


@lean_kernel
def _match(needed: Fanout, first_leaf: Array, leaf_core: Array, flow_of_core: Array, flows: Fanout) -> int:
    """Fill in the flows. Returns the first needed entry whose core is not on its neuron's tree, or -1."""
    for neuron in range(len(first_leaf)):
        first = flows.start[neuron]
        for flow in range(first, flows.start[neuron + 1]):
            core = leaf_core[first_leaf[neuron] + flow - first]
            flows.core[flow], flows.synapses[flow], flows.delay[flow], flow_of_core[core] = core, 0, MAX_DELAY, flow
        for entry in range(needed.start[neuron], needed.start[neuron + 1]):
            flow = flow_of_core[needed.core[entry]]
            if flow < first:
                return entry
            flows.synapses[flow], flows.delay[flow] = needed.synapses[entry], needed.delay[entry]
    return -1


def _bits(masks: Array, count: int) -> Array:
    return np.asarray(masks[:, None] >> np.arange(count, dtype=masks.dtype) & 1)


def _refuse(topology: Fabric, routers: Array, what: str) -> None:
    if len(routers):
        raise MeshError("a multicast route " + what.format(topology.name_router(int(routers[0]))))
