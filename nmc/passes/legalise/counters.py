"""Values as spike counts at the ends of a network, so that the chip takes over a layer from the host."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.features import Features
from nmc.ir.network import Network, Population
from nmc.ir.neurons import IF, Integrator, Neuron
from nmc.ir.projections import Projection
from nmc.ir.spikes import Raster
from nmc.passes.legalise.rewrite import with_offset
from nmc.passes.legalise.synapses import one_to_one, scaled
from nmc.sim.host import Host
from nmc.sim.isolated import isolated
from nmc.sim.network import Run, simulate

MOST_LEVELS = 16
"""The most spikes that stand for one value in a step."""


class Counted(NamedTuple):
    network: Network
    on_host: tuple[str, ...] = ()
    """The added neurons that the host must run."""
    notes: tuple[str, ...] = ()


def with_input_counts(given: Counted, analog: Mapping[str, Raster], features: Features) -> Counted:
    """Let these inputs, none negative, reach their targets as spikes.

    A counter carries what it has not sent into the next step, so that its sum is never off by over half a spike.
    """
    network, on_host, notes = given
    most = 1 if features.inputs == "binary" else min(features.most_input_spikes, MOST_LEVELS)
    for name, raster in analog.items():
        largest = float(raster.value.max())
        quantum = largest / _affordable_levels(raster.value.sum() / largest, raster, most)
        model = IF(quantum, test=">=", reset="subtract", multi_spike=True, initial=quantum / 2)
        counter = Population(network.unused_name(f"{name}.counts"), network[name].shape, model)
        links = [replace(scaled(p, quantum), source=counter.name) for p in network.out_of(name)]
        links.append(one_to_one(network[name], counter, 1.0, 0))
        network = _rewired(network, [counter], network.out_of(name), links)
        on_host += (counter.name,)
        notes += (f"input {name!r} is sent as one spike for each {quantum:.3g}",)
    return Counted(network, on_host, notes)


def with_readout_counts(given: Counted, host: Host, run: Run) -> Counted:
    """Let neurons on the chip add up what it sends to the host's readouts. `run` is that of the user's network."""
    network, on_host, notes = given
    for name in host.after:
        if not isinstance(network[name].model, Neuron):
            continue
        from_chip = [p for p in network.into(name) if _is_fixed_and_from_chip(network, p, host.names)]
        for receptor in sorted({projection.receptor for projection in from_chip}):
            fed = [projection for projection in from_chip if projection.receptor == receptor]
            network, note = _with_counted_sums(network, fed, run)
            notes += (note,)
    return Counted(network, on_host, notes)


def _is_fixed_and_from_chip(network: Network, projection: Projection, hosted: Collection[str]) -> bool:
    source = network[projection.source]
    return not (projection.plasticity or source.name in hosted or source.model.is_source)


def _with_counted_sums(network: Network, fed: list[Projection], run: Run) -> tuple[Network, str]:
    """Each of n counters fires once for n quanta of input, and they start a quantum apart.

    Together they thus send a spike for each quantum, and up to n in a step. A bias lifts the least input to 0, and the
    readout takes it off again.
    """
    readout, receptor = network[fed[0].target], fed[0].receptor
    arriving = _arriving(network, fed, run)
    least, span = float(arriving.min()), float(np.ptp(arriving)) or 1.0
    heard = Raster.side_by_side([run.rasters[projection.source] for projection in fed])
    copies = _affordable_levels(heard.value.sum(), heard, MOST_LEVELS)
    quantum = span / copies
    counters = [
        Population(
            network.unused_name(f"{readout.name}.counts{receptor}.{copy}"),
            readout.shape,
            IF(span, test=">=", reset="subtract", bias=-least, initial=(copy + 0.5) * quantum),
        )
        for copy in range(copies)
    ]
    links = [replace(projection, target=counter.name, receptor=0) for counter in counters for projection in fed]
    links += [replace(one_to_one(counter, readout, quantum, 0), receptor=receptor) for counter in counters]
    network = with_offset(_rewired(network, counters, fed, links), readout.name, receptor, least)
    return network, f"the chip adds up the input of {readout.name!r}, and sends one spike for each {quantum:.3g}"


def _arriving(network: Network, fed: list[Projection], run: Run) -> Array:
    """The sum that these projections bring to each neuron in each step."""
    meter = replace(network[fed[0].target], model=Integrator(decay=0.0))
    sources = [network[name] for name in dict.fromkeys(projection.source for projection in fed)]
    alone = Network((*sources, meter), tuple(replace(projection, receptor=0) for projection in fed))
    return simulate(*isolated(alone, meter, run.rasters))[meter.name]


def _affordable_levels(spikes: float, among: Raster, most: float) -> int:
    """The factor on `spikes` that keeps them under one a neuron and step, which is what the host pays for."""
    return int(np.clip(among.samples * among.steps * among.size // max(spikes, 1), 1, most))


def _rewired(network: Network, added: list[Population], old: list[Projection], new: list[Projection]) -> Network:
    projections = (*(projection for projection in network.projections if projection not in old), *new)
    return replace(network, populations=(*network.populations, *added), projections=projections, activity=None)
