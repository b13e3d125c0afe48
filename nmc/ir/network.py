"""Populations, and the network that joins them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter, offsets, one_or_each
from nmc.ir.decoding import DECODERS
from nmc.ir.limits import MAX_NEURONS, check_size
from nmc.ir.neurons import Input, Model, Unmodelled
from nmc.ir.projections import Projection, Sparse
from nmc.ir.rounding import Rounding
from nmc.ir.spikes import Activity, Raster
from nmc.ir.vocabulary import Feature


@dataclass(frozen=True, eq=False)
class Gauge:
    """A value x on the chip stands for x * unit + zero in the user's network."""

    unit: Parameter = 1.0
    zero: Parameter = 0.0
    variable: str = "v"
    """The chip's name for it."""


@dataclass(frozen=True, eq=False)
class Population:
    name: str
    shape: tuple[int, ...]
    model: Model
    labels: Array | None = None
    """The user's own name for each neuron."""
    origin: Array | None = None
    """For neurons that nmc added: the number, in the whole network, of the user's neuron that each one serves."""
    lag: int = 0
    """After lowering: step t of the user's network happens here in step t + lag."""
    unit: Parameter = 1.0
    """After lowering: what a graded output of 1 is worth in the user's network."""
    gauges: dict[str, Gauge] | None = None
    """After lowering: how to read those variables of a chip's neuron, such as "v", that the user's neuron has too."""

    def __post_init__(self) -> None:
        if self.name.encode(errors="replace").decode() != self.name:
            raise InputError(f"the name of population {self.name!r} is not valid Unicode")
        if not self.shape or min(self.shape) < 1 or self.size > MAX_NEURONS:
            raise InputError(f"population {self.name!r} has shape {self.shape}; it needs 1 to {MAX_NEURONS:,} neurons")
        per_neuron = self.model.parameters() | {"labels": self.labels, "origin": self.origin, "unit": self.unit}
        for name, value in per_neuron.items():
            if (shape := np.asarray(value).shape) not in ((), (self.size,)):
                raise InputError(f"population {self.name!r} has {self.size} neurons, but {name} is {shape}")

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Network:
    """A spiking network: populations of neurons, and the projections of synapses between them.

    It is immutable, and comes from `nmc.load`, an importer or a `NetworkBuilder`. ``network["name"]`` is a population.
    Neurons are numbered population by population, each flattened in C order.
    """

    populations: tuple[Population, ...]
    projections: tuple[Projection, ...] = ()
    outputs: tuple[str, ...] = ()
    dt: float | None = None
    """The length of a step in seconds, where it is known."""
    stimulus: Raster | None = None
    """Inputs that came with the network."""
    activity: Activity | None = None
    """Spike counts that came with the network."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading it."""
    rounding: tuple[Rounding, ...] = ()
    """The times that were rounded to whole steps in reading it."""
    decode: str = "sum"
    """How a class is read from the steps of the outputs: one of `nmc.ir.decoding.DECODERS`."""

    def __post_init__(self) -> None:
        if self.decode not in DECODERS:
            raise InputError(f"decode is {self.decode!r}; choose from {' '.join(DECODERS)}")
        if self.dt is not None and not (isinstance(self.dt, Real) and 0 < self.dt < math.inf):
            raise InputError(f"dt is {self.dt!r}; the length of a step is a number of seconds above 0")
        if not self.populations:
            raise InputError("the network has no neurons")
        if len(self._position) < len(self.populations):
            twice = next(p.name for i, p in enumerate(self.populations) if self._position[p.name] != i)
            raise InputError(f"two populations are named {twice!r}")
        check_size("the network", self.neurons)
        for name in self.outputs:
            self.position(name)
        for projection in self.projections:
            self._check_ends(projection)
        if self.activity is not None and len(self.activity.counts) != self.neurons:
            raise InputError(f"there are {len(self.activity.counts):,} spike counts for {self.neurons:,} neurons")

    def with_plastic_as(self, synapses: int) -> Network:
        """For counting room or time: each plastic synapse stands for so many."""
        plastic = tuple(projection for projection in self.projections if projection.plasticity)
        return replace(self, projections=self.projections + plastic * (synapses - 1)) if plastic else self

    def _check_ends(self, projection: Projection) -> None:
        sizes = self[projection.source].size, self[projection.target].size
        if projection.sizes != sizes:
            raise InputError(f"projection {projection.name} joins {projection.sizes} neurons, but they number {sizes}")
        if self[projection.target].model.is_source:
            raise InputError(f"projection {projection.name} ends in a source, which takes no synapses")
        if projection.receptor >= (receptors := self[projection.target].model.receptors):
            raise InputError(
                f"projection {projection.name} feeds receptor {projection.receptor}; "
                f"its target has receptors 0 to {receptors - 1}"
            )

    def __getitem__(self, name: str) -> Population:
        return self.populations[self.position(name)]

    def __repr__(self) -> str:
        return f"<Network: {len(self.populations)} populations, {self.neurons:,} neurons, {self.synapses:,} synapses>"

    @cached_property
    def _position(self) -> dict[str, int]:
        return {population.name: i for i, population in enumerate(self.populations)}

    def position(self, name: str) -> int:
        if name not in self._position:
            raise InputError(f"there is no population {name!r}; there are {', '.join(map(repr, self._position))}")
        return self._position[name]

    def unused_name(self, name: str) -> str:
        """For a population to be added."""
        while name in self._position:
            name += "'"
        return name

    @cached_property
    def start(self) -> Array:
        """The number of each population's first neuron, then the total."""
        return offsets([population.size for population in self.populations])

    def span(self, name: str) -> slice:
        """The numbers of a population's neurons."""
        position = self.position(name)
        return slice(int(self.start[position]), int(self.start[position + 1]))

    def numbers(self, names: Iterable[str]) -> Array:
        """The numbers of the neurons of these populations, in this order."""
        spans = [self.span(name) for name in names]
        return np.concatenate([np.zeros(0, np.int64), *(np.arange(span.start, span.stop) for span in spans)])

    def population_of(self, neurons: Array) -> Array:
        """The position of each neuron's population."""
        return np.searchsorted(self.start, neurons, "right") - 1

    def locate(self, neuron: int) -> tuple[Population, int]:
        """A neuron's population, and its index there."""
        position = int(self.population_of(np.asarray(neuron)))
        return self.populations[position], int(neuron - self.start[position])

    @property
    def neurons(self) -> int:
        return int(self.start[-1])

    @cached_property
    def synapses(self) -> int:
        return sum(projection.synapses for projection in self.projections)

    @cached_property
    def inputs(self) -> tuple[Population, ...]:
        """The populations that a stimulus covers, side by side in this order."""
        return tuple(population for population in self.populations if isinstance(population.model, Input))

    @cached_property
    def sources(self) -> frozenset[str]:
        """The names of the populations that take no synapses: inputs and Poisson sources."""
        return frozenset(population.name for population in self.populations if population.model.is_source)

    @cached_property
    def runnable(self) -> bool:
        return not any(isinstance(population.model, Unmodelled) for population in self.populations)

    @cached_property
    def learns(self) -> bool:
        return any(projection.plasticity for projection in self.projections)

    def into(self, name: str) -> list[Projection]:
        return list(self._incoming.get(name, ()))

    def out_of(self, name: str) -> list[Projection]:
        return list(self._outgoing.get(name, ()))

    @cached_property
    def _incoming(self) -> dict[str, list[Projection]]:
        return _grouped(self.projections, lambda projection: projection.target)

    @cached_property
    def _outgoing(self) -> dict[str, list[Projection]]:
        return _grouped(self.projections, lambda projection: projection.source)

    @cached_property
    def recurrent(self) -> bool:
        sources = {name: [projection.source for projection in incoming] for name, incoming in self._incoming.items()}
        try:
            TopologicalSorter(sources).prepare()
        except CycleError:
            return True
        return False

    def fed_receptors(self, name: str) -> set[int]:
        return {projection.receptor for projection in self.into(name)}

    def features(self, name: str) -> frozenset[Feature]:
        """What a chip must hold to run this population and the projections into it."""
        return self.features_in_place(self[name])

    def features_in_place(self, population: Population) -> frozenset[Feature]:
        """As `features`, for a population that may have another model than the network's of that name."""
        rules = {projection.plasticity.feature for projection in self.into(population.name) if projection.plasticity}
        return population.model.features(self.fed_receptors(population.name)) | rules

    def for_each_neuron(self, value: Callable[[Population], Any]) -> Array:
        """From each population's value, which is one for all its neurons or one for each."""
        return np.concatenate([np.broadcast_to(value(population), population.size) for population in self.populations])

    def fan_in(self) -> Array:
        """The synapses into each neuron."""
        counts = np.zeros(self.neurons, np.int64)
        for projection in self.projections:
            counts[self.span(projection.target)] += projection.fan_in()
        return counts

    def fan_out(self) -> Array:
        """The synapses out of each neuron."""
        counts = np.zeros(self.neurons, np.int64)
        for projection in self.projections:
            counts[self.span(projection.source)] += projection.fan_out()
        return counts

    def by_source(self, target: str, start: Array, post: Array, weight: Array, delay: Array) -> list[Sparse]:
        """Projections into `target`, from synapses of which neuron n of the network sends start[n] .. start[n + 1]."""
        found = []
        for position in np.flatnonzero(np.diff(start[self.start])).tolist():
            rows = start[self.start[position] : self.start[position + 1] + 1]
            mine = slice(rows[0], rows[-1])
            ends: dict[str, Any] = {"source": self.populations[position].name, "target": target}
            synapses = {"post": post[mine], "weight": weight[mine], "delay": one_or_each(delay[mine])}
            found.append(Sparse(start=rows - rows[0], targets=self[target].size, **ends, **synapses))
        return found

    def origin(self) -> Array:
        """The user's neuron that each neuron serves: itself, unless nmc added it."""
        origin = np.arange(self.neurons, dtype=np.int32)
        for population in self.populations:
            if population.origin is not None:
                origin[self.span(population.name)] = population.origin
        return origin

    def order(self, within: int = 1) -> list[Population]:
        """Populations, each after all that reach it in fewer than `within` steps."""
        before: dict[str, list[str]] = {population.name: [] for population in self.populations}
        for projection in self.projections:
            if projection.delay_range[0] < within:
                before[projection.target].append(projection.source)
        try:
            return [self[name] for name in TopologicalSorter(before).static_order()]
        except CycleError as loop:
            path = " -> ".join(loop.args[1])
            raise InputError(f"the loop {path} takes no time; give one of its projections a delay") from None


def _grouped(projections: tuple[Projection, ...], key: Callable[[Projection], str]) -> dict[str, list[Projection]]:
    groups: dict[str, list[Projection]] = {}
    for projection in projections:
        groups.setdefault(key(projection), []).append(projection)
    return groups
