"""The weighted layers of a NIR graph as its author wrote them, before pooling is folded into synapses."""

from __future__ import annotations

from typing import Any

import numpy as np

from nmc.frontends.files import Tree
from nmc.frontends.linear import to_scipy
from nmc.frontends.nir.graph import CONVOLUTIONS, DENSE, NEURONS, Graph, Node, flatten
from nmc.frontends.nir.layers import Layer, infer_layers
from nmc.frontends.nir.wiring import stateless_order
from nmc.ir.projections import Conv
from nmc.sim.network import Run
from nmc.sim.neurobench import Connection, Layers, by_step, effective_fan_out

WEIGHTED = (*DENSE, *CONVOLUTIONS)


def layers_as_written(tree: Tree) -> Layers:
    from scipy.sparse import csr_array

    graph = flatten(tree, [])
    layers = infer_layers(graph, [])
    held = {name for name in layers if graph.nodes[name].kind in ("Input", *NEURONS)}
    order = stateless_order(graph, held)
    weighted = [name for name in order if graph.nodes[name].kind in WEIGHTED]
    passed_on = [name for name in order if not held.issuperset(graph.after[name])]
    matrices = {name: to_scipy(layers[name].linear).T for name in passed_on}
    fed = _fed_populations(graph, order)

    def inputs(run: Run) -> list[Any]:
        taken, given = {}, dict[str, Any]()

        def from_population(source: str, node: str) -> Any:
            """A layer on a loop takes the spikes of the step before."""
            delays = [p.delay_range[0] for p in run.network.out_of(source) if p.target in fed[node]]
            return by_step(run.rasters[source], min(delays, default=0))

        for name in order:
            parts = [from_population(each, name) if each in held else given[each] for each in graph.before[name]]
            taken[name] = csr_array(sum(parts[1:], parts[0]))
            if name in matrices:
                output, bias = taken[name] @ matrices[name], layers[name].bias
                given[name] = output if bias is None else csr_array(output.toarray() + bias)
        return [taken[name] for name in weighted]

    return Layers([_connection(graph.nodes[name], layers[name]) for name in weighted], inputs)


def _fed_populations(graph: Graph, order: list[str]) -> dict[str, set[str]]:
    """For each stateless node, where its signal ends."""
    fed: dict[str, set[str]] = {}
    for name in reversed(order):
        fed[name] = {end for later in graph.after[name] for end in fed.get(later, [later])} or {name}
    return fed


def _connection(node: Node, layer: Layer) -> Connection:
    weight, bias = node.array("weight"), node.array("bias") if node.has("bias") else None
    if isinstance(layer.linear, Conv):
        return Connection(weight, bias, effective_fan_out(layer.linear), layer.linear.synapses)
    matrix = to_scipy(layer.linear)
    fan_out = np.bincount(matrix.indices, matrix.data != 0, matrix.shape[1])
    return Connection(weight, bias, fan_out, weight.size * matrix.shape[0] // len(weight))
