"""How far a chip's run lies from the floating-point one, and whether chance can explain that."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.decoding import BY_TOTALS, scores
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input
from nmc.ir.spikes import Raster
from nmc.sim.network import Run, observed, simulate

USUAL_MINIMUM = 0.9
FEW = 3
"""So many spikes, or samples with another class, prove nothing."""
OVERALL_DEVIATIONS, POPULATION_DEVIATIONS = 1, 2
"""Two counts that total n differ by about √n by chance, and among many populations one will differ by more."""
CLOSE_CALL = 2
"""The change in the lead of one class over another that one spike more or less in each can make."""


@dataclass(frozen=True)
class Difference:
    """Between two arrays of totals."""

    apart: float
    """Σ|a − b|"""
    expected: float
    """Σ|a|"""
    found: float
    """Σ|b|"""
    spiking: bool

    @classmethod
    def between(cls, a: Array, b: Array, spiking: bool) -> Self:
        return cls(float(np.abs(a - b).sum()), float(np.abs(a).sum()), float(np.abs(b).sum()), spiking)

    @property
    def total(self) -> float:
        return self.expected + self.found

    @property
    def agreement(self) -> float:
        """1 − Σ|a − b| / Σ(|a| + |b|)"""
        return 1 - self.apart / self.total if self.total else 1.0

    def falls_short(self, minimum: float, deviations: float) -> bool:
        """Whether it lies under `minimum`, and not only because there are few spikes."""
        chance = max(FEW, deviations * math.sqrt(self.total)) if self.spiking else 0.0
        return not (self.agreement >= minimum or self.apart <= _leniency(minimum) * chance)


@dataclass(frozen=True)
class Classes:
    samples: int
    changed: int
    """Samples whose largest output is another one."""
    clearly_changed: int
    """Those of them that were no close call."""

    @property
    def agreement(self) -> float:
        return (self.samples - self.changed) / self.samples

    def falls_short(self, minimum: float) -> bool:
        changed = self.clearly_changed if minimum < 1 else self.changed
        return (self.samples - changed) / self.samples < minimum and changed > _leniency(minimum) * FEW


@dataclass(frozen=True)
class Shortfall:
    """One way in which a run is less faithful than it must be."""

    population: str
    value: float
    classes: Classes | None = None
    """Set if the classes fall short, rather than the totals."""


@dataclass(frozen=True)
class Fidelity:
    overall: Difference
    """Over the totals of each output and sample."""
    class_agreement: float | None
    """The share of samples whose largest output is the same one."""
    layers: dict[str, float]
    """The same measure for each population."""
    outputs_silent: bool
    """Outputs that fire in neither run would always agree, so then whole populations are compared instead."""
    held: dict[str, Difference]
    """The populations that must each be faithful."""
    classes: dict[str, Classes]
    """Of each output that chooses among classes."""

    @property
    def value(self) -> float:
        return self.overall.agreement

    def shortfalls(self, minimum: float, with_classes: bool = True) -> list[Shortfall]:
        """What lies under `minimum` by more than chance explains: the totals, worst first, and then the classes."""
        agreement = {name: difference.agreement for name, difference in self.held.items()}
        short = [name for name, each in self.held.items() if each.falls_short(minimum, POPULATION_DEVIATIONS)]
        if not short and self.overall.falls_short(minimum, OVERALL_DEVIATIONS):
            short = [name for name in self.held if not agreement[name] >= minimum]
        found = [Shortfall(name, agreement[name]) for name in sorted(short, key=agreement.__getitem__)]
        return found + [
            Shortfall(name, classes.agreement, classes)
            for name, classes in self.classes.items()
            if with_classes and classes.falls_short(minimum)
        ]


def fidelity(original: Run, lowered: Run, recorded: Collection[str] = ()) -> Fidelity:
    """The outputs and the `recorded` populations are held. Where no output fires, every population is."""
    network = original.network
    names = dict.fromkeys([p.name for p in network.populations if not p.model.is_source] + observed(network))
    names |= dict.fromkeys(recorded)
    totals = {name: (_totals(original, network[name]), _totals(lowered, network[name])) for name in names}
    silent = bool(network.outputs) and not any(side.any() for name in network.outputs for side in totals[name])
    outputs = () if silent else network.outputs
    # Recurrent networks are chaotic neuron by neuron, but not in sum.
    sums = {name: (a.sum(1, keepdims=True), b.sum(1, keepdims=True)) for name, (a, b) in totals.items()}
    by_layer = totals if outputs else sums
    held = {name: by_layer[name] for name in outputs or names}
    pooled = _side_by_side(held.values())
    held |= {name: (sums if network.recurrent else totals)[name] for name in recorded if name not in outputs}
    decoded = {name: _scores(original, lowered, name, totals[name]) for name in outputs}
    has_classes = sum(network[name].size for name in outputs) > 1

    def difference(name: str, pair: tuple[Array, Array]) -> Difference:
        return Difference.between(*pair, network[name].model.spiking)

    return Fidelity(
        overall=Difference.between(*pooled, all(network[name].model.spiking for name in outputs or names)),
        class_agreement=_classes(*_side_by_side(decoded.values()), counted=False).agreement if has_classes else None,
        layers={name: difference(name, pair).agreement for name, pair in by_layer.items()},
        outputs_silent=silent,
        held={name: difference(name, pair) for name, pair in held.items()},
        classes=dict(_choices(network, decoded)),
    )


def own_losses(original: Run, lowered: Run, population: str | None = None) -> dict[str, Difference]:
    """What `population`, and each one that feeds it, loses by itself. Without one, what every population does.

    Each floating-point population is run on the spikes that its counterpart on the chip received. Whatever then differs
    arose there, and was not handed down.
    """
    network = original.network
    upstream = list(network.populations) if population is None else [network[n] for n in _upstream(network, population)]
    names = {each.name for each in upstream}
    stand_in = {each.name: network.unused_name(f"{each.name} on the chip") for each in upstream}
    players = [replace(each, name=stand_in[each.name], model=Input()) for each in upstream]
    projections = [
        each if each.source == each.target else replace(each, source=stand_in[each.source])
        for each in network.projections
        if each.target in names
    ]
    fed = [each for each in upstream if not each.model.is_source]
    played = Raster.side_by_side([lowered.in_users_terms(each.name) for each in upstream])
    alone = simulate(Network((*players, *fed), tuple(projections), dt=network.dt), played)
    return {
        each.name: Difference.between(
            _totals(original if each.model.is_source else alone, each),
            _totals(lowered, each),
            each.model.spiking,
        )
        for each in upstream
    }


def _leniency(minimum: float) -> float:
    """The allowances shrink as the minimum rises above the usual one, so that a minimum of 1 excuses nothing."""
    return min((1 - minimum) / (1 - USUAL_MINIMUM), 1)


def _upstream(network: Network, population: str) -> list[str]:
    found, waiting = {population: None}, [population]
    while waiting:
        for projection in network.into(waiting.pop()):
            if projection.source not in found:
                found[projection.source] = None
                waiting.append(projection.source)
    return list(found)


def _totals(run: Run, users: Population) -> Array:
    """Spike counts, or the mean value where the user's population puts out values."""
    totals = run.aligned(users.name).totals() * run.network[users.name].unit
    return np.asarray(totals / (1 if users.model.spiking else run.steps))


def _scores(original: Run, lowered: Run, name: str, totals: tuple[Array, Array]) -> tuple[Array, Array]:
    """Those of both runs, read as the user's network is."""
    if (decode := original.network.decode) in BY_TOTALS:
        return totals
    return scores(original.in_users_terms(name), decode), scores(lowered.in_users_terms(name), decode)


def _side_by_side(pairs: Collection[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.hstack([a for a, _ in pairs]), np.hstack([b for _, b in pairs])


def _choices(network: Network, outputs: dict[str, tuple[Array, Array]]) -> Iterator[tuple[str, Classes]]:
    """Each output of several neurons chooses a class. Outputs of one neuron each choose one between them."""
    counted = {name: network[name].model.spiking and network.decode in BY_TOTALS for name in outputs}
    for name, (a, b) in outputs.items():
        if a.shape[1] > 1:
            yield name, _classes(a, b, counted[name])
    if len(outputs) > 1 and all(network[name].size == 1 for name in outputs):
        furthest = max(outputs, key=lambda name: np.abs(np.subtract(*outputs[name])).sum())
        yield furthest, _classes(*_side_by_side(outputs.values()), all(counted.values()))


def _classes(a: Array, b: Array, counted: bool) -> Classes:
    """Only scores that count spikes have close calls."""
    before, after = _winners(a), _winners(b)
    samples = np.arange(len(a))
    moved = np.pad(b - a, ((0, 0), (0, 1)))  # the last column stands for no class
    swing = moved[samples, after] - moved[samples, before]
    changed = before != after
    clear = changed & (swing > CLOSE_CALL) if counted else changed
    return Classes(len(a), int(changed.sum()), int(clear.sum()))


def _winners(totals: Array) -> Array:
    """A sample in which no output fires has no class, rather than the first."""
    return np.where(totals.any(1), totals.argmax(1), -1)
