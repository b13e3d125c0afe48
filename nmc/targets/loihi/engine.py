"""The learning engine with an epoch of one step, in the arithmetic of Lava's fixed-point model.

As there, all of a step's source traces round by one random number, all target traces by another, and all weights by a
third. What is learnt therefore does not depend on the mapping. The chip's own generator is not published.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.projections import Sparse
from nmc.ir.rows import Rows, sort_by_source
from nmc.jit import lean_kernel, subkernel
from nmc.sim.delivery import Events
from nmc.sim.learning import BothEnds, learning
from nmc.targets.loihi.neuron import FULL_TRACE, FULL_WEIGHT, UNIT, WEIGHTED_SHIFT, LearningRule

FRACTION_BITS = 7
"""The accumulator holds a weight's mantissa with this many more bits."""
LEAST_SUM, MOST_SUM = -(1 << 15) - 1, (1 << 15) - 1
STREAMS = ((1, 2), (3, 2), (2, 1))
"""For source traces, target traces and weights: Lava's seed under `rng_seed=1`, and the numbers it draws in a step."""


class _Side(NamedTuple):
    """The traces of the sources or of the targets, and the term of the rule that reads them."""

    trace: Array
    fired: Array
    decay: float
    impulse: int
    mantissa: int
    exponent: int
    weighted: bool
    weight_origin: int


class _Synapses(NamedTuple):
    rows: Rows
    source: Array
    column_start: Array
    by_target: Array
    unit: float
    least: int
    most: int


class _Engine(BothEnds):
    def __init__(self, rule: LearningRule, projection: Sparse) -> None:
        super().__init__(projection)
        (sources, targets), bound = projection.sizes, -FULL_WEIGHT if rule.inhibits else FULL_WEIGHT
        rows = Rows.unshared(projection.start, projection.post, self.weight, projection.delay)
        self.synapses = _Synapses(
            rows._replace(weight=self.weight),
            owners(projection.start),
            *sort_by_source(projection.post, targets),
            unit=rule.unit,
            least=min(bound, 0),
            most=max(bound, 0),
        )
        self.x = _side(sources, rule.x_tau, rule.x_impulse, rule.x_mantissa, rule.x_exponent, rule.x_weighted, bound)
        self.y = _side(targets, rule.y_tau, rule.y_impulse, rule.y_mantissa, rule.y_exponent, rule.y_weighted, 0)
        self.generators = [np.random.default_rng(seed) for seed, _ in STREAMS]
        for generator in self.generators:
            generator.random()  # Lava draws once before the first step
        self.step = 0

    def learn(self, pre: Events, post: Events, ring: Array, first_step: int) -> None:
        end = first_step + max(len(pre.counts), len(post.counts))
        streams = zip(self.generators, STREAMS, strict=True)
        drawn = [generator.random((end - self.step, draws))[:, -1] for generator, (_, draws) in streams]
        chance = np.column_stack(drawn)
        _learn(self.synapses, self.x, self.y, pre, post, chance, ring, self.receptor, self.step, first_step)
        self.step = end

    def resume(self, previous: Self) -> None:
        self.x.trace[:], self.y.trace[:] = previous.x.trace, previous.y.trace
        self.generators, self.step = previous.generators, previous.step


learning.register(LearningRule, _Engine)


def _side(size: int, tau: int, impulse: int, mantissa: int, exponent: int, weighted: bool, origin: int) -> _Side:
    decay = float(np.exp(-1 / tau))
    return _Side(np.zeros(size, np.int64), np.zeros(size, bool), decay, impulse, mantissa, exponent, weighted, origin)


@subkernel
def _rounded(value: float, chance: float) -> int:
    """Up as often as its fraction says."""
    whole = np.floor(value)
    return int(whole) + int(chance < value - whole)


@subkernel
def _follow(side: _Side, fired: Array, chance: float) -> None:
    for neuron in range(len(side.trace)):
        side.trace[neuron] = _rounded(side.decay * side.trace[neuron], chance)
        side.fired[neuron] = False
    for neuron in fired:
        side.trace[neuron] = min(side.trace[neuron] + side.impulse, FULL_TRACE)
        side.fired[neuron] = True


@subkernel
def _with_term(total: int, side: _Side, neuron: int, mantissa: int) -> int:
    product = side.mantissa * side.trace[neuron]
    if side.weighted:
        product = product * (mantissa - side.weight_origin) >> WEIGHTED_SHIFT
    term = min(max(product << side.exponent + FRACTION_BITS, LEAST_SUM), MOST_SUM)
    return int(min(max(total + term, LEAST_SUM), MOST_SUM))


@subkernel
def _update(synapses: _Synapses, k: int, x: _Side, y: _Side, chance: float) -> None:
    source, target = synapses.source[k], synapses.rows.offset[k]
    mantissa = int(synapses.rows.weight[k] / synapses.unit)
    total = mantissa << FRACTION_BITS
    if x.fired[source]:
        total = _with_term(total, y, target, mantissa)
    if y.fired[target]:
        total = _with_term(total, x, source, mantissa)
    mantissa = _rounded(total / (1 << FRACTION_BITS), chance)
    synapses.rows.weight[k] = min(max(mantissa, synapses.least), synapses.most) * synapses.unit


@subkernel
def _in_step(events: Events, offset: int, done: int) -> slice:
    """The events of one step of the block, after `done` earlier ones. A silent block has no steps."""
    return slice(done, done + (events.counts[offset] if 0 <= offset < len(events.counts) else 0))


@lean_kernel
def _learn(
    synapses: _Synapses,
    x: _Side,
    y: _Side,
    pre: Events,
    post: Events,
    chance: Array,
    ring: Array,
    receptor: int,
    since: int,
    first_step: int,
) -> None:
    """Run the steps from `since`, one for each row of `chance`. Those before `first_step` have no spikes."""
    rows, sent, heard = synapses.rows, slice(0, 0), slice(0, 0)
    for step in range(since, since + len(chance)):
        x_chance, y_chance, weight_chance = chance[step - since]
        sent, heard = _in_step(pre, step - first_step, sent.stop), _in_step(post, step - first_step, heard.stop)
        _follow(x, pre.neuron[sent], x_chance)
        _follow(y, post.neuron[heard], y_chance)
        for event in range(sent.start, sent.stop):
            source = pre.neuron[event]
            for k in range(rows.start[source], rows.start[source + 1]):
                slot = (step + int(rows.delay[k if len(rows.delay) > 1 else 0])) % len(ring)
                ring[slot, receptor, rows.offset[k]] += pre.value[event] * np.floor(rows.weight[k] / UNIT) * UNIT
                _update(synapses, k, x, y, weight_chance)
        for target in post.neuron[heard]:
            for k in synapses.by_target[synapses.column_start[target] : synapses.column_start[target + 1]]:
                if not x.fired[synapses.source[k]]:
                    _update(synapses, k, x, y, weight_chance)
