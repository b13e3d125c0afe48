"""Choices that hold for a whole network, and on which the mapper's estimates and the emitted tables both rest."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv, Dense, Projection
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.formats import MANTISSA_BITS, SynapseFormat, WeightRange, core_delay_bits

POP16_ATOMS = range(8, 33)
"""The channels for which pop16 is used: it carries no more, and with fewer it would run out of axons first."""
POP16_SHARE = 4
"""Only one in this many of a core's axons can be pop16."""
LEARNING_AXONS = 2
"""An axon with plastic synapses takes this many, as it keeps its source's traces."""
DENSE_FILL, MOST_DENSE_ATOMS = 0.75, 32
"""A wide dense layer takes at most this share of a core's input axons, with up to so many sources on each."""


class AxonKind(NamedTuple):
    """How a population's spikes are addressed. A population axon serves one pixel, and its atom is the channel."""

    name: str = "discrete"
    atoms: int = 1
    learns: bool = False

    @property
    def output_slots(self) -> int:
        return 2 if self.name == "pop32" else 1

    @property
    def input_share(self) -> float:
        """The input axons that one source stands for."""
        return LEARNING_AXONS if self.learns else (POP16_SHARE if self.name == "pop16" else 1) / self.atoms


def axon_kind(network: Network, population: Population, limits: CoreLimits) -> AxonKind:
    """Discrete axons share weights just as well, so population axons are for layers that would run out of them."""
    outgoing = network.out_of(population.name)
    if any(projection.plasticity for projection in outgoing):
        return AxonKind(learns=True)
    if atoms := _dense_atoms(network, population, limits):
        return AxonKind("pop32", atoms)
    shapes = {p.input_shape if isinstance(p, Conv) and p.groups == 1 else None for p in outgoing}
    shape = shapes.pop() if len(shapes) == 1 else None
    if shape is None or shape[0] == 1 or population.size <= limits.input_axons:
        return AxonKind()
    return AxonKind("pop16" if shape[0] in POP16_ATOMS else "pop32", shape[0])


def _dense_atoms(network: Network, population: Population, limits: CoreLimits) -> int | None:
    """How many of these neurons must share an axon, if a dense layer has more sources than a core has axons."""
    outgoing = [p for p in network.out_of(population.name) if p.target != p.source or isinstance(p, Dense)]
    if not outgoing or not all(isinstance(projection, Dense) for projection in outgoing):
        return None
    sources = max(sum(each.sizes[0] for each in network.into(p.target) if isinstance(each, Dense)) for p in outgoing)
    if sources <= limits.input_axons:
        return None
    least = math.ceil(sources / (limits.input_axons * DENSE_FILL))
    return next((atoms for atoms in range(least, MOST_DENSE_ATOMS + 1) if population.size % atoms == 0), None)


@dataclass(frozen=True, eq=False)
class StoragePlan:
    network: Network
    limits: CoreLimits
    axons: dict[str, AxonKind]
    """For each source population."""
    delay_bits: dict[str, int]
    """What each population asks of its core."""
    formats: dict[Projection, SynapseFormat]

    @classmethod
    def of(cls, network: Network, limits: CoreLimits) -> StoragePlan:
        axons, delay_bits, formats = {}, {}, dict[Projection, SynapseFormat]()
        for population in network.populations:
            incoming = [p for p in network.into(population.name) if p.synapses]
            axons[population.name] = axon_kind(network, population, limits)
            delay_bits[population.name] = core_delay_bits(max((p.delay_range[1] for p in incoming), default=1))
            learning = {p: SynapseFormat.learning(p.plasticity, p.delay_range[1]) for p in incoming if p.plasticity}
            fixed = [p for p in incoming if not p.plasticity]
            formats |= learning
            if network.runnable:
                formats |= _formats(fixed, max(limits.synapse_formats - len(set(learning.values())), 1))
            else:  # the weights have not been rounded, so allow for the widest
                formats |= {p: WeightRange(-127, 127, 1, p.delay_range[1]).format() for p in fixed}
        return cls(network, limits, axons, delay_bits, formats)

    def into(self, name: str) -> list[Projection]:
        return [projection for projection in self.network.into(name) if projection in self.formats]


def _formats(projections: list[Projection], most: int) -> dict[Projection, SynapseFormat]:
    """The narrowest format of each projection, widened where that brings their number within `most`."""
    ranges = {p: WeightRange.of(p.weight, p.delay_range[1]) for p in projections}
    while len({each.format() for each in ranges.values()}) > most:
        pairs = itertools.combinations(dict.fromkeys(ranges.values()), 2)
        pair = min(pairs, key=lambda pair: pair[0].join(pair[1]).format().weight_bits)
        joined = pair[0].join(pair[1])
        if joined.format().weight_bits > MANTISSA_BITS:
            break
        ranges = {p: joined if each in pair else each for p, each in ranges.items()}
    return {p: each.format() for p, each in ranges.items()}
