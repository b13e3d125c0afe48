"""A network as layers, each after those that feed it, with the layers of a loop next to one another."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nmc.ir.network import Network, Population
from nmc.ir.neurons import Neuron
from nmc.ir.parts import Linear
from nmc.ir.projections import Conv, Projection
from nmc.ir.vocabulary import Feature
from nmc.targets.dataflow.files import Edge, Layer, Window
from nmc.targets.dataflow.settings import BitSettings

Shape = tuple[int, int, int]


def layers_of(network: Network, bits: BitSettings) -> list[Layer]:
    populations = _in_order(network)
    number = {population.name: index for index, population in enumerate(populations)}
    shapes = {population.name: _shape(network, population) for population in populations}
    layers = []
    for population in populations:
        name, incoming = population.name, network.into(population.name)
        edges = (edge for each in incoming for edge in _edges(each, number[each.source], shapes))
        layers.append(
            Layer(
                name,
                *shapes[name],
                output_bits=_output_bits(population, bits),
                edges=tuple(dict.fromkeys(edges)),
                state_bits=bits.state * _variables(network, population),
                weight_bits=bits.weight * sum(each.weight.size for each in incoming),
                operations=sum(map(_multiplications, incoming)) / population.size,
                is_source=population.model.is_source,
                is_output=name in network.outputs or not (network.outputs or population.model.is_source),
            )
        )
    return layers


def _in_order(network: Network) -> list[Population]:
    import networkx

    graph = networkx.DiGraph((projection.source, projection.target) for projection in network.projections)
    graph.add_nodes_from(population.name for population in network.populations)
    loops = networkx.condensation(graph)
    rank = {population.name: index for index, population in enumerate(network.order())}

    def earliest(loop: int) -> tuple[bool, int]:
        members = loops.nodes[loop]["members"]
        return not network[next(iter(members))].model.is_source, min(map(network.position, members))

    ordered = networkx.lexicographical_topological_sort(loops, key=earliest)
    return [network[name] for loop in ordered for name in sorted(loops.nodes[loop]["members"], key=rank.__getitem__)]


def _shape(network: Network, population: Population) -> Shape:
    """A layer has rows and columns only if convolutions alone feed it, or if it is a source that they read."""
    if population.model.is_source:
        shapes = {each.input_shape for each in network.out_of(population.name) if isinstance(each, Conv)}
    else:
        flat = population.size, 1, 1
        shapes = {each.output_shape if isinstance(each, Conv) else flat for each in network.into(population.name)}
    return shapes.pop() if len(shapes) == 1 else (population.size, 1, 1)


def _edges(projection: Projection, source: int, shapes: dict[str, Shape]) -> Iterator[Edge]:
    ends = shapes[projection.source], shapes[projection.target]
    rows, columns = Window.whole(ends[0][1]), Window.whole(ends[0][2])
    if isinstance(projection, Conv) and ends == (projection.input_shape, projection.output_shape):
        rows, columns = (_window(projection, axis) for axis in (0, 1))
    least, most = projection.delay_range
    if least == 0:
        yield Edge(source, rows, columns)
    if most > 0:
        yield Edge(source, rows, columns, max(least, 1), most)


def _window(conv: Conv, axis: int) -> Window:
    return Window(conv.window(axis), conv.stride[axis], conv.padding[axis][0])


def _multiplications(projection: Projection) -> int:
    """The array multiplies a convolution's padding too."""
    if isinstance(projection, Conv):
        return int(projection.weight.size * np.prod(projection.output_shape[1:]))
    return projection.synapses


def _output_bits(population: Population, bits: BitSettings) -> int:
    if population.model.is_source:
        return bits.count
    return {"binary": 1, "count": bits.count, "value": bits.state}[population.model.signal.kind]


def _variables(network: Network, population: Population) -> int:
    """The numbers that a neuron carries from one step to the next."""
    model = population.model
    if not isinstance(model, Neuron):
        return int(not network.runnable and not model.is_source)
    features = network.features(population.name)
    forgets = isinstance(model.membrane, Linear) and not np.any(model.membrane.decay)
    remembers = not forgets or bool(features & {Feature.SUBTRACT_LATE, Feature.SUBTRACT_GUARDED})
    currents = sum(int(np.any(synapse.decay)) + (synapse.onset is not None) for synapse in model.synapses)
    return remembers + currents + len(model.adaptation) + (Feature.REFRACTORY in features)
