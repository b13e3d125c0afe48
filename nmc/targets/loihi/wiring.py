"""The neurons of one core in their compartments, and the synapses that reach them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, Parameter, offsets, owners, spans
from nmc.ir.integer import Mode
from nmc.ir.network import Population
from nmc.ir.projections import Conv, Dense, Projection
from nmc.ir.rows import sort_by_source
from nmc.ir.spikes import Activity
from nmc.targets.encoding import by_population
from nmc.targets.loihi.formats import SynapseFormat
from nmc.targets.loihi.keys import COMPARTMENT, DELAY, FORMAT, LANE, MANTISSA_ZERO, ROW
from nmc.targets.loihi.neuron import compartments, neuron_of
from nmc.targets.loihi.plan import StoragePlan


class _Incoming(NamedTuple):
    """Synapses into some neurons, as arrays that broadcast together."""

    source: Array
    target: Array
    """Positions among the neurons that were asked for."""
    weight: Array
    delay: Array | int


class _ByTarget(NamedTuple):
    """A sparse projection, sorted by target."""

    start: Array
    source: Array
    weight: Array
    delay: Array


@dataclass(frozen=True, eq=False)
class Piece:
    """The neurons of one population in a core, in the order of their compartments."""

    population: Population
    index: Array
    start: Array
    """The first compartment of each, then the end."""

    def of(self, parameter: str) -> Array:
        return _of_neurons(getattr(neuron_of(self.population), parameter), self.index)

    @property
    def end(self) -> int:
        return int(self.start[-1])

    @property
    def soma(self) -> Array:
        """The compartment that each neuron's spikes leave, which is its last."""
        return self.start[1:] - 1

    def receiver(self, receptor: int) -> Array:
        """The compartment in which each neuron's synapses end. That of a second current comes first."""
        return self.start[:-1] if receptor else self.soma - (self.of("mode") == Mode.KEEPS)


class Wiring:
    """Looks synapses up by their target, so that a core costs no more than its own synapses."""

    def __init__(self, plan: StoragePlan, activity: Activity) -> None:
        network = plan.network
        if network.neurons >> ROW.bits:
            remedy = "`nmc map` takes larger networks without neuron models"
            raise FitError.over_limit(network.populations[-1].name, "neurons", network.neurons, 1 << ROW.bits, remedy)
        self.plan = plan
        self._counts = activity.counts
        self._incoming = {population.name: plan.into(population.name) for population in network.populations}
        self._by_target = {p: _sorted_by_target(p) for p in plan.formats if not isinstance(p, Dense | Conv)}
        numbers = np.split(np.arange(network.neurons), network.start[1:-1])
        by_axon = (own.reshape(kind.atoms, -1).T for own, kind in zip(numbers, plan.axons.values(), strict=True))
        self.neuron_of_source = np.concatenate([own.ravel() for own in by_axon])
        """Sources are numbered so that the atoms of one axon, the channels of a pixel, follow each other."""
        self._source_of_neuron = np.argsort(self.neuron_of_source)

    def pieces(self, neurons: Array) -> list[Piece]:
        """`neurons` is sorted. The liveliest piece comes first: its spikes travel while the rest are updated."""
        network = self.plan.network
        held = by_population(network, neurons)
        pieces: list[Piece] = []
        for population in sorted(held, key=lambda p: -self._counts[network.span(p.name)][held[p]].mean()):
            index = self._ordered(population, held[population])
            sizes = _of_neurons(compartments(population), index)
            pieces.append(Piece(population, index, offsets(sizes) + (pieces[-1].end if pieces else 0)))
        return pieces

    def keys(self, pieces: list[Piece]) -> tuple[Array, list[SynapseFormat]]:
        """A sorted key for each synapse into the pieces, and the formats that the keys number."""
        formats: dict[SynapseFormat, int] = {}
        keys = [np.zeros(0, np.int64)]
        for piece in pieces:
            lanes: Counter[tuple[str, SynapseFormat]] = Counter()
            for projection in self._incoming[piece.population.name]:
                form = self.plan.formats[projection]
                format_number = formats.setdefault(form, len(formats))
                lane = lanes[projection.source, form] % (1 << LANE.bits)
                lanes[projection.source, form] += 1
                keys.append(self._keys_of(projection, piece, FORMAT.put(format_number) + LANE.put(lane)))
        return np.sort(np.concatenate(keys)), list(formats)

    def _keys_of(self, projection: Projection, piece: Piece, shared_fields: Array) -> Array:
        synapses = self._synapses(projection, piece.index)
        sources = self._source_of_neuron[self.plan.network.span(projection.source)]
        receivers = COMPARTMENT.put(piece.receiver(projection.receptor)) + shared_fields
        mantissas = self.plan.formats[projection].mantissas(synapses.weight) + MANTISSA_ZERO
        stored = DELAY.put(synapses.delay - 1) + mantissas  # a spike takes one step even with a stored delay of 0
        return np.ravel(ROW.put(sources[synapses.source]) + receivers[synapses.target] + stored)

    def _ordered(self, population: Population, index: Array) -> Array:
        """Channel last, so that a spike reaches runs of compartments, and in long rows, whose pixels share weights."""
        conv = next((p for p in self._incoming[population.name] if isinstance(p, Conv)), None)
        if conv is None:
            return index
        channel, y, x = np.unravel_index(index, conv.output_shape)
        return np.asarray(index[np.lexsort((channel, x, y) if np.ptp(x) >= np.ptp(y) else (channel, y, x))])

    def _synapses(self, projection: Projection, index: Array) -> _Incoming:
        targets = np.arange(len(index))
        if isinstance(projection, Dense):
            sources = np.arange(projection.sizes[0])[:, None]
            return _Incoming(sources, targets, projection.weight[index].T, projection.delay)
        if isinstance(projection, Conv):
            return _convolved(projection, index)
        table = self._by_target[projection]
        counts = table.start[index + 1] - table.start[index]
        chosen = spans(table.start[index], counts)
        delay = table.delay[chosen] if table.delay.ndim else int(table.delay)
        return _Incoming(table.source[chosen], np.repeat(targets, counts), table.weight[chosen], delay)


def _of_neurons(value: Parameter, index: Array) -> Array:
    return np.asarray(value)[index] if np.ndim(value) else np.full(len(index), value)


def _convolved(conv: Conv, index: Array) -> _Incoming:
    """A row for each target and kernel position that lies within the input, and a column for each input channel."""
    channel, y, x = np.unravel_index(index, conv.output_shape)
    _, height, width = conv.input_shape
    outputs, depth = conv.weight.shape[:2]
    input_y = conv.taps(0)[y]
    input_x = conv.taps(1)[x]
    target, kernel_y, kernel_x = np.nonzero((input_y[:, :, None] >= 0) & (input_x[:, None, :] >= 0))
    first_of_group = channel // (outputs // conv.groups) * depth * height * width
    first_source = first_of_group[target] + input_y[target, kernel_y] * width + input_x[target, kernel_x]
    source = first_source[:, None] + np.arange(depth) * height * width
    return _Incoming(source, target[:, None], conv.weight[channel[target], :, kernel_y, kernel_x], conv.delay)


def _sorted_by_target(projection: Projection) -> _ByTarget:
    sparse = projection.to_sparse()
    start, order = sort_by_source(sparse.post, sparse.targets)
    delay = np.asarray(sparse.delay)
    return _ByTarget(start, owners(sparse.start)[order], sparse.weight[order], delay[order] if delay.ndim else delay)
