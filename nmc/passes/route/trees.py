"""The pass that routes by multicast trees."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.ir.fanout import fanout
from nmc.ir.graph_fabric import GraphFabric
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program
from nmc.passes.route.flood import flood_trees
from nmc.passes.route.multicast import grow_trees


@dataclass(frozen=True)
class GrowTrees(Pass):
    """Where delivery is by tree, give one to each set of neurons that share a core and reach the same cores."""

    stage: ClassVar[Stage] = "route"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        if program.chip.cost.delivery != "tree":
            return program
        mapping = program.placement
        reached = fanout(program.network, mapping.core)
        tree_of_neuron = np.full(len(mapping.core), -1, np.int32)
        tree_of_ends: dict[tuple[int, ...], int] = {}
        for neuron in np.flatnonzero(np.diff(reached.start)):
            cores = sorted(reached.core[reached.start[neuron] : reached.start[neuron + 1]].tolist())
            tree_of_neuron[neuron] = tree_of_ends.setdefault((int(mapping.core[neuron]), *cores), len(tree_of_ends))
        sources = np.array([ends[0] for ends in tree_of_ends], int)
        targets = [np.array(ends[1:]) for ends in tree_of_ends]
        fabric = mapping.topology
        sources[sources < 0] = fabric.port_router * fabric.cores_per_router
        if isinstance(fabric, GraphFabric) and fabric.floods:
            trees = flood_trees(fabric, sources, targets, tree_of_neuron)
        else:
            trees = grow_trees(fabric, sources, targets, tree_of_neuron)
        return program.with_mapping(replace(mapping, trees=trees))
