"""A build as Lava's stock processes, for the script in `run_template.py`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nmc.ir.arrays import Array, ranks
from nmc.ir.integer import Mode
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv, Projection
from nmc.sim.network import observed
from nmc.targets.base import Target
from nmc.targets.encoding import Edges
from nmc.targets.loihi.neuron import FORMATS, UNIT, neuron_of
from nmc.targets.loihi2 import stock
from nmc.targets.script import Script

MOST_PROCESSES = 32
"""For one population. On a CPU each is a process of the operating system."""
MESSAGE_BITS = {"binary": 0, "count": 16, "value": 24}
LARGEST_MANTISSA = 255
DENSE_SHARE, SMALL_MATRIX = 0.25, 1 << 14
"""Synapses are stored as a matrix if they fill this share of it, or it has at most this many cells."""
Description = dict[str, Any]


def script(chip: Target, layout: Layout, machine: Machine) -> Script:
    network, outputs = machine.network, observed(machine.network)
    parts = {population: list(_processes(network, population)) for population in network.populations}
    processes = [part | {"recorded": population.name in outputs} for population, own in parts.items() for part in own]
    reasons = [reason for population, own in parts.items() for reason in _refusals(population, len(own))]
    reasons += stock.learning_refusals(network)
    links = [] if reasons else list(_links(network, processes))
    stock.refuse("lava", [*reasons, *_rounded_apart(links, processes)])
    template = Path(__file__).with_name("run_template.py")
    description = {"processes": processes, "links": links, "roots": _roots(processes, links)}
    return Script(template, network, description, (stock.PLACEMENT_NOTE,), host_draws=True)


def _roots(processes: list[Description], links: list[Description]) -> list[int]:
    """The processes that the script must join: those without input, and one of each part of the network."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sources, targets = ([link[end] for link in links] for end in ("source", "target"))
    component = connected_components(coo_array((np.ones(len(links)), (sources, targets)), (len(processes),) * 2))[1]
    neurons = [number for number, process in enumerate(processes) if "vth" in process]
    one_of_each = {component[number]: number for number in neurons}
    return sorted((set(neurons) - set(targets)).union(one_of_each.values()))


def _refusals(population: Population, processes: int) -> Iterator[str]:
    if not population.model.is_source:
        yield from stock.missing_in_lava(population)
    if processes > MOST_PROCESSES:
        yield (
            f"{population.name!r} has {processes:,} combinations of decays and threshold, each of which takes a Lava "
            f"process; the most is {MOST_PROCESSES}"
        )


def _rounded_apart(links: list[Description], processes: list[Description]) -> Iterator[str]:
    """A negative exponent drops the low bits of a sum. nmc drops those of a neuron's whole input, once."""
    sums: Counter[int] = Counter()
    for link in links:
        if link["exponent"] < 0 and not link["whole"]:
            sums[link["target"]] += len(np.unique(link.get("delay", 0)))
    for name in dict.fromkeys(processes[target]["name"] for target, count in sums.items() if count > 1):
        yield f"{name!r} takes graded spikes along several paths or delays, whose sums Lava would round one by one"


def _processes(network: Network, population: Population) -> Iterator[Description]:
    """A process has one set of decays and one threshold, so a population may take several."""
    numbers = network.numbers([population.name])
    if population.model.is_source:
        yield {"name": population.name, "kind": "source", "neurons": numbers}
        return
    neuron = neuron_of(population)
    shared = {"du": neuron.current_leak - 1, "dv": neuron.leak, "start": neuron.start}
    shared["vth"] = stock.thresholds(population)
    kinds, kind = np.unique(np.column_stack(np.broadcast_arrays(*shared.values())), axis=0, return_inverse=True)
    bias = np.full(population.size, neuron.bias)
    written = {
        "bias_mant": FORMATS.bias.mantissa(bias),
        "bias_exp": FORMATS.bias.exponent(bias),
        "u": np.full(population.size, neuron.initial_current),
        "v": np.full(population.size, neuron.initial_voltage),
    }
    for number, values in enumerate(kinds.tolist()):
        own = kind.ravel() == number
        yield {
            "name": population.name,
            "kind": _kind(population),
            "neurons": numbers[own],
            **dict(zip(shared, values, strict=True)),
            "written": {name: each[own].astype(np.int32) for name, each in written.items() if each.any()},
        }


def _kind(population: Population) -> str:
    neuron = neuron_of(population)
    is_readout = np.all(np.equal(neuron.mode, Mode.READOUT))
    if neuron.graded:
        return "graded" if is_readout and np.any(neuron.floor) else "graded-relu"
    return "readout" if is_readout else "lif"


def _links(network: Network, processes: list[Description]) -> Iterator[Description]:
    process, index = np.zeros((2, network.neurons), np.int64)
    for number, each in enumerate(processes):
        process[each["neurons"]] = number
        index[each["neurons"]] = np.arange(len(each["neurons"]))
    for projection in network.projections:
        message = {"message_bits": MESSAGE_BITS[network[projection.source].model.signal.kind]}
        sources, targets = (np.unique(process[network.span(end)]) for end in (projection.source, projection.target))
        if len(sources) == len(targets) == 1 and (conv := _convolution(projection)):
            yield {"source": sources[0], "target": targets[0], **message, **conv}
            continue
        edges = Edges.of(network, [projection])
        edges = edges.take(edges.weight != 0)
        pair = process[edges.pre] * len(processes) + process[edges.post]
        for ends in np.unique(pair):
            source, target = divmod(int(ends), len(processes))
            shape = len(processes[target]["neurons"]), len(processes[source]["neurons"])
            between = edges.take(pair == ends)
            for matrix in _matrices(between._replace(pre=index[between.pre], post=index[between.post]), shape):
                yield {"source": source, "target": target, **message, **matrix}


def _grid(weight: Array) -> tuple[int, Array]:
    """The exponent at which the heaviest weight fills a mantissa, and which of the weights lie on that grid.

    Mantissas of both signs are even. If the heaviest is odd, only those of its sign go with it.
    """
    heaviest = weight[np.abs(weight).argmax()]
    exponent = int(np.ceil(np.log2(abs(heaviest) / UNIT / LARGEST_MANTISSA)))
    mantissa = weight / UNIT / 2.0**exponent
    of_one_sign = (mantissa % 1 == 0) & (np.sign(weight) == np.sign(heaviest))
    even = mantissa % 2 == 0
    return exponent, max(of_one_sign, even, key=np.count_nonzero) if even[np.abs(weight).argmax()] else of_one_sign


def _matrices(edges: Edges, shape: tuple[int, int]) -> Iterator[Description]:
    """A connection has one exponent, and one synapse between two neurons."""
    while len(edges.weight):
        exponent, fits = _grid(edges.weight)
        fits[fits] = ranks(edges.post[fits] * shape[1] + edges.pre[fits]) == 0
        taken, edges = edges.take(fits), edges.take(~fits)
        is_dense = shape[0] * shape[1] <= max(len(taken.weight) / DENSE_SHARE, SMALL_MATRIX)
        delays = {"delay": (taken.delay - 1).astype(np.uint8)} if taken.delay.max() > 1 else {}
        yield {
            "kind": "dense" if is_dense else "sparse",
            "pre": taken.pre.astype(np.int32),
            "post": taken.post.astype(np.int32),
            "weight": (taken.weight / UNIT / 2.0**exponent).astype(np.int16),
            "exponent": exponent,
            "whole": not np.any(taken.weight % UNIT),
            **delays,
        }


def _convolution(projection: Projection) -> Description | None:
    """Lava's model of a convolution ignores an exponent, so one that needs it becomes sparse synapses."""
    if not isinstance(projection, Conv) or not stock.is_plain_convolution(projection):
        return None
    weight = projection.weight / UNIT
    if np.abs(weight).max() > LARGEST_MANTISSA or np.any(weight % (2 if weight.min() < 0 < weight.max() else 1)):
        return None
    return {
        "kind": "conv",
        "weight": weight.astype(np.int16),
        "exponent": 0,
        "input_shape": projection.input_shape,
        "stride": projection.stride,
        "padding": [before for before, _ in projection.padding],
        "dilation": projection.dilation,
        "groups": projection.groups,
    }
