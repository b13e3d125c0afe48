"""Steps one sample of a network, and keeps its state from one stretch of steps to the next."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, aligned_zeros, plain
from nmc.ir.limits import check_memory
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Neuron
from nmc.ir.plasticity import Plasticity
from nmc.ir.projections import MAX_DELAY, Dense, Projection, Sparse
from nmc.ir.rows import Rows
from nmc.ir.spikes import Raster
from nmc.sim.delivery import Events, collect, deliver, deliver_dense
from nmc.sim.dynamics import Dynamics, dynamics
from nmc.sim.learning import learning

BLOCK_CELLS = 1 << 17
"""Neuron updates in one call of a kernel: enough to hide Python, few enough to stay in cache."""

Probes: TypeAlias = Mapping[tuple[str, str], Array | slice]
"""For a population and one of its variables, the neurons to record."""


def receptors(network: Network, population: Population) -> int:
    """How many the input of this population's `Dynamics` must have."""
    return 2 if population.model.by_sign else 1 + max((p.receptor for p in network.into(population.name)), default=0)


def feeds(network: Network, projection: Projection, rows: Rows) -> list[tuple[int, Rows]]:
    """The receptors that a projection feeds, each with its part of `rows`, which are the projection's synapses."""
    if not network[projection.target].model.by_sign:
        return [(projection.receptor, rows)]
    excites, inhibits = rows.weight.max(initial=0) > 0, rows.weight.min(initial=0) < 0
    if excites and inhibits:
        return [(0, rows.select(rows.weight > 0)), (1, rows.select(rows.weight < 0))]
    return [(int(inhibits), rows)]


class Plastic(NamedTuple):
    given: Projection
    rule: Plasticity
    synapses: Sparse
    receptor: int


class Wiring:
    """What all samples share. Each population advances by a block of steps, which no loop is shorter than."""

    def __init__(self, network: Network, most_steps: int = BLOCK_CELLS) -> None:
        self.network = network
        self.fixed: dict[str, list[tuple[str, int, Rows]]] = {p.name: [] for p in network.populations}
        """By source: the target, the receptor and the synapses."""
        self.dense: dict[str, list[tuple[Dense, Array]]] = {p.name: [] for p in network.populations}
        """By source: those of floating-point weights, with the weights as (sources, targets)."""
        self.plastic: dict[tuple[object, ...], Plastic] = {}
        """By a key that the same projection has in a changed network."""
        longest = min(most_steps, BLOCK_CELLS // max(population.size for population in network.populations))
        seen: Counter[tuple[object, ...]] = Counter()
        for projection in network.projections:
            is_plain = projection.plasticity is None and not network[projection.target].model.by_sign
            if is_plain and isinstance(projection, Dense) and projection.weight.dtype in (np.float32, np.float64):
                weight = plain(projection.weight.T, projection.weight.dtype.type)
                self.dense[projection.source].append((projection, weight))
                continue
            if projection.plasticity is None:
                fed = feeds(network, projection, projection.rows())
                self.fixed[projection.source] += [(projection.target, *feed) for feed in fed]
                continue
            self._check_spikes(projection)
            sparse = projection.to_sparse()
            kind = projection.source, projection.target, projection.receptor, type(projection.plasticity)
            seen[kind] += 1
            receptor, _ = feeds(network, sparse, sparse.rows())[0]
            self.plastic[*kind, seen[kind]] = Plastic(projection, projection.plasticity, sparse, receptor)
            longest = int(min(longest, learning(projection.plasticity, sparse).longest_block))
        self.block, self.order = _schedule(network, max(longest, 1))
        self.ring_shapes = {p.name: self._ring_shape(p) for p in network.populations if not isinstance(p.model, Input)}
        waiting = sum(map(math.prod, self.ring_shapes.values()))
        check_memory(f"simulating {network.neurons:,} neurons with their delays", 8 * waiting)

    def _check_spikes(self, projection: Projection) -> None:
        for name in (projection.source, projection.target):
            if not self.network[name].model.spiking:
                raise InputError(f"projection {projection.name} is plastic, and so {name!r} must fire spikes")

    def _ring_shape(self, population: Population) -> tuple[int, int, int]:
        """(slots, receptors, neurons). Whole blocks, so that a block never wraps."""
        longest = max((p.delay_range[1] for p in self.network.into(population.name)), default=0)
        return (1 + -(-longest // self.block)) * self.block, receptors(self.network, population), population.size


def _schedule(network: Network, longest: int) -> tuple[int, list[Population]]:
    """The longest block in which the populations can run one after another, and their order."""
    delays = {min(projection.delay_range[0], longest, MAX_DELAY) for projection in network.projections}
    for block in sorted((delays | {longest}) - {0, 1}, reverse=True):
        try:
            return block, network.order(block)
        except InputError:
            continue
    return 1, network.order()


@dataclass
class Stretch:
    """What some steps of one sample gave."""

    events: dict[str, list[Events]]
    traces: dict[tuple[str, str], list[Array]]


class _Recording(NamedTuple):
    variable: str
    neurons: Array | slice
    trace: list[Array]


class Engine:
    def __init__(self, wiring: Wiring, sample: int = 0) -> None:
        self.wiring, self.sample, self.step = wiring, sample, 0
        shapes = wiring.ring_shapes
        self.rings = {name: aligned_zeros(shape) for name, shape in shapes.items()}
        self.states = {name: dynamics(wiring.network[name].model, shape[2], sample) for name, shape in shapes.items()}
        self.learners = {key: learning(p.rule, p.synapses) for key, p in wiring.plastic.items()}
        self._scratch = {name: aligned_zeros((wiring.block, shape[2])) for name, shape in shapes.items()}

    def advance(
        self,
        stimuli: Mapping[str, Raster],
        steps: int,
        probes: Probes,
        sample: int = 0,
        spikes: Collection[str] | None = None,
    ) -> Stretch:
        """Play this sample of each input's raster from its start. Past its end, an input is silent.

        `spikes` names the populations whose events are kept, if not all.
        """
        wiring, first = self.wiring, self.step
        stretch = Stretch({population.name: [] for population in wiring.order}, {probe: [] for probe in probes})
        recorded: dict[str, list[_Recording]] = {name: [] for name in self.states}
        for (name, variable), neurons in probes.items():
            if name not in recorded:
                raise InputError(f"there is no population {name!r} whose {variable} could be recorded")
            recorded[name].append(_Recording(variable, neurons, stretch.traces[name, variable]))
        while self.step < first + steps:
            length = min(wiring.block - self.step % wiring.block, first + steps - self.step)
            for population in wiring.order:
                name = population.name
                if name in self.states:
                    events = self._update(population, length, recorded[name])
                else:
                    events = _play(stimuli[name], sample, self.step - first, length)
                if spikes is None or name in spikes:
                    stretch.events[name].append(events)
                if len(events.neuron):
                    self._send(name, events)
            for key, plastic in wiring.plastic.items():
                self.learners[key].settle(self.rings[plastic.synapses.target], self.step)
            self.step += length
        return stretch

    def _update(self, population: Population, length: int, recorded: list[_Recording]) -> Events:
        state, ring = self.states[population.name], self.rings[population.name]
        slot = self.step % len(ring)
        drive, out = ring[slot : slot + length], self._scratch[population.name][:length]
        # A retimed floating-point neuron waits for its lag. A chip's own neuron has to bring that about itself.
        waiting = max(population.lag - self.step, 0) if isinstance(population.model, Neuron) else 0
        out[:waiting] = 0
        if recorded:
            _advance_recording(state, drive, out, waiting, recorded)
        elif waiting < length:
            state.advance(drive[waiting:], out[waiting:])
        return Events(*collect(out, drive))

    def _send(self, name: str, events: Events) -> None:
        for target, receptor, rows in self.wiring.fixed[name]:
            deliver(*events, *rows, self.rings[target], receptor, self.step)
        for dense, weight in self.wiring.dense[name]:
            deliver_dense(*events, weight, int(dense.delay), self.rings[dense.target], int(dense.receptor), self.step)
        for key, (projection, _, _, receptor) in self.wiring.plastic.items():
            if projection.target == name:
                self.learners[key].observe(events, self.step)
            if projection.source == name:
                self.learners[key].deliver(events, self.rings[projection.target], receptor, self.step)

    def learned(self) -> tuple[Sparse, ...]:
        """The plastic projections, in their order, with their weights as they stand."""
        plastic = self.wiring.plastic.items()
        return tuple(replace(p.synapses, weight=self.learners[key].held()) for key, p in plastic)

    def fork(self) -> Engine:
        """A copy that goes on by itself."""
        other = copy(self)
        other.rings, other.states, other.learners = deepcopy((self.rings, self.states, self.learners))
        return other

    def changed(self, network: Network) -> Engine:
        """The engine that goes on from here with another network. This one is used up."""
        other, before = Engine(Wiring(network), self.sample), self.wiring.network
        other.step = self.step
        for name, state in other.states.items():
            if name not in self.states:
                state.begin_at(self.step)
                continue
            if before[name].size != network[name].size:
                raise InputError(f"population {name!r} cannot change its size during a run")
            ring = self.rings[name]
            if before[name].model is network[name].model:
                other.states[name] = self.states[name]
            else:
                state.resume(self.states[name])
                ring = ring[:, : network[name].model.receptors]
            other.rings[name] = _with_pending(ring, other.rings[name].shape, other.wiring.block, self.step)
        for key in other.learners.keys() & self.learners.keys():
            if other.wiring.plastic[key].given is self.wiring.plastic[key].given:
                other.learners[key] = self.learners[key]
            else:
                other.learners[key].resume(self.learners[key])
        return other


def _with_pending(ring: Array, shape: tuple[int, ...], block: int, step: int) -> Array:
    """A ring of at least this shape that holds the input which is still on its way in `ring`."""
    pending = np.roll(ring, -step, axis=0)
    due = np.flatnonzero(pending.any(axis=(1, 2)))
    slots = max(shape[0], -(-(int(due.max(initial=0)) + 1) // block) * block)
    larger = aligned_zeros((slots, max(shape[1], ring.shape[1]), shape[2]))
    larger[(step + due) % slots, : ring.shape[1]] = pending[due]
    return larger


def _advance_recording(state: Dynamics, drive: Array, out: Array, waiting: int, recorded: list[_Recording]) -> None:
    for step in range(len(out)):
        if step >= waiting:
            state.advance(drive[step : step + 1], out[step : step + 1])
        for variable, neurons, trace in recorded:
            trace.append(state.read(variable)[neurons])


def _play(stimulus: Raster, sample: int, step: int, length: int) -> Events:
    start = stimulus.start[sample * stimulus.steps + np.minimum(np.arange(step, step + length + 1), stimulus.steps)]
    return Events(start[1:] - start[:-1], stimulus.neuron[start[0] : start[-1]], stimulus.value[start[0] : start[-1]])
