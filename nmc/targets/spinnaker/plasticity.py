"""Pair STDP as the vendor's programs run it, and the words that bring a network's rule nearest to that."""

from __future__ import annotations

from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.formats import NumberFormat
from nmc.ir.network import Population
from nmc.ir.plasticity import STDP
from nmc.ir.projections import Projection, Sparse
from nmc.ir.rounding import Account
from nmc.ir.rows import Rows
from nmc.jit import lean_kernel, subkernel
from nmc.sim.delivery import Events
from nmc.sim.learning import BothEnds, learning
from nmc.targets.spinnaker.neurons import (
    ADDITIVE,
    FRACTION,
    MULTIPLICATIVE,
    ONE,
    TRACE_BITS,
    TRACE_ONE,
    StockSTDP,
    trace_table,
)

HISTORY = 16
"""The entries of a neuron's history: one that stands for none, and its last spikes."""
LEARNS_OTHERWISE = (
    f"learns by SpiNNaker's own STDP, which remembers only its last {HISTORY - 1} spikes, depresses on a simultaneous "
    "pair, and lets its spikes run back along the delay that the chip gives each synapse"
)
WORD = NumberFormat(31, signed=False)


def dependence(population: Population, incoming: list[Projection]) -> str | None:
    """How the plastic weights into a population depend on themselves; None if there are none."""
    rules = [projection.plasticity for projection in incoming if isinstance(projection.plasticity, STDP)]
    exponents = {exponent for rule in rules for exponent in (rule.potentiation_exponent, rule.depression_exponent)}
    for rule in rules:
        ordinary = 0 <= rule.weakest / (rule.strongest or np.nan) < 1 and min(rule.potentiation, rule.depression) >= 0
        if not ordinary or exponents not in ({0}, {1}) or max(rule.pre_decay, rule.post_decay) == 1:
            raise FitError(
                f"population {population.name!r} learns in a way that SpiNNaker lacks; its STDP is wholly additive or "
                "wholly multiplicative, with bounds of one sign, rates of at least 0, and traces that decay"
            )
    return (ADDITIVE if exponents == {0} else MULTIPLICATIVE) if rules else None


def grown(projection: Projection) -> Projection:
    """With weights for which to make room: a plastic one is taken to reach at least half of its bound."""
    if not isinstance(rule := projection.plasticity, STDP):
        return projection
    weight = np.maximum(projection.weight / rule.strongest, 0.5) * rule.strongest
    return replace(projection, weight=weight, plasticity=None)


def stock_rule(projection: Projection, scales: list[Parameter], shifts: Array, account: Account) -> StockSTDP:
    """`scales` and `shifts` are those of the two ring buffers."""
    rule = projection.plasticity
    assert isinstance(rule, STDP)
    inhibits = bool(rule.strongest < 0)
    scale, shift = scales[inhibits], int(shifts[int(inhibits)])
    if np.ndim(scale):
        raise FitError(f"projection {projection.name} learns, so its targets need the same synaptic time constants")
    low, high = (abs(bound) * scale * 2**shift for bound in rule.bounds)
    multiplies = rule.potentiation_exponent == 1
    step = ONE if multiplies else high - low
    with np.errstate(divide="ignore"):
        taus = np.maximum(-ONE / np.log([rule.pre_decay, rule.post_decay]), 1)
    return StockSTDP(
        dependence=MULTIPLICATIVE if multiplies else ADDITIVE,
        tau_plus=int(account.round("source's trace time", taus[0], WORD)),
        tau_minus=int(account.round("target's trace time", taus[1], WORD)),
        inhibits=inhibits,
        shift=shift,
        w_min=int(account.round("weakest weight", low, WORD)),
        w_max=int(account.round("strongest weight", high, WORD)),
        A_plus=int(account.round("potentiation", rule.potentiation * step, WORD)),
        A_minus=int(account.round("depression", rule.depression * step, WORD)),
    )


def shared_traces(population: Population, rules: list[StockSTDP]) -> int:
    """The entries of the two tables that a core keeps for all its plastic synapses."""
    timings, types = {(rule.tau_plus, rule.tau_minus) for rule in rules}, {rule.inhibits for rule in rules}
    if len(timings) > 1 or len(set(map(astuple, rules))) > len(types):
        raise FitError(
            f"population {population.name!r} learns by several rules, but a SpiNNaker core has one pair of time "
            "constants, and one set of bounds and rates for excitation and one for inhibition; divide the population"
        )
    return sum(len(trace_table(tau)) for tau in timings.pop())


class _Rule(NamedTuple):
    multiplies: bool
    side: int
    shift: int
    low: int
    high: int
    potentiation: int
    depression: int
    pre_table: Array
    post_table: Array


class _Spikes(NamedTuple):
    """The steps of remembered spikes, and the trace just after each."""

    step: Array
    trace: Array


class _StockPairs(BothEnds):
    """A spike meets the history of its targets as it stands at the end of the same step."""

    def __init__(self, rule: StockSTDP, projection: Sparse) -> None:
        super().__init__(projection)
        self.projection = projection
        self.rule = _Rule(
            *(rule.dependence == MULTIPLICATIVE, int(rule.inhibits), rule.shift),
            *(rule.w_min, rule.w_max, rule.A_plus, rule.A_minus),
            *map(trace_table, (rule.tau_plus, rule.tau_minus)),
        )
        sources, targets = projection.sizes
        self.last = _Spikes(*np.zeros((2, sources), np.int64))
        self.history = _Spikes(*np.zeros((2, targets, HISTORY), np.int64))
        self.remembered = np.zeros(targets, np.int64)

    def learn(self, pre: Events, post: Events, ring: Array, first_step: int) -> None:
        rows = Rows.unshared(self.projection.start, self.projection.post, self.weight, self.projection.delay)
        state = self.last, self.history, self.remembered
        _learn(self.rule, pre, post, rows._replace(weight=self.weight), *state, ring, first_step)


learning.register(StockSTDP, _StockPairs)


@subkernel
def _decayed(trace: int, table: Array, steps: int) -> int:
    return int(trace * table[steps] >> TRACE_BITS) if steps < len(table) else 0


@subkernel
def _raised(trace: int, table: Array, steps: int) -> int:
    """A trace has 16 bits, and wraps."""
    return int(np.int64(np.int16(_decayed(trace, table, steps) + TRACE_ONE)))


@subkernel
def _remember(rule: _Rule, history: _Spikes, remembered: Array, neuron: int, now: int) -> None:
    steps, traces, last = history.step[neuron], history.trace[neuron], remembered[neuron]
    trace = _raised(traces[last], rule.post_table, now - steps[last])
    if last < HISTORY - 1:
        remembered[neuron] = last = last + 1
    else:
        for entry in range(1, last):
            steps[entry], traces[entry] = steps[entry + 1], traces[entry + 1]
    steps[last], traces[last] = now, trace


@subkernel
def _change(rule: _Rule, rate: int, distance: int, trace: int) -> int:
    """`distance` is that from the weight to the bound that it moves toward."""
    return int((distance * rate >> FRACTION if rule.multiplies else rate) * trace >> TRACE_BITS)


@subkernel
def _updated(rule: _Rule, weight: int, history: _Spikes, since: int, now: int, trace: int, delay: int) -> int:
    """`history` is one target's. `since` and `now` are the source's last two spikes, and `trace` follows the first."""
    latest = 0
    for entry in range(1, len(history.step)):
        if history.step[entry] > max(now - delay, 0):
            break
        latest = entry
        if history.step[entry] > max(since - delay, 0):
            left = _decayed(trace, rule.pre_table, history.step[entry] + delay - since)
            weight = min(weight + _change(rule, rule.potentiation, rule.high - weight, left), rule.high)
    if latest and now >= history.step[latest] + delay:
        left = _decayed(history.trace[latest], rule.post_table, now - history.step[latest] - delay)
        weight = max(weight - _change(rule, rule.depression, weight - rule.low, left), rule.low)
    return weight


@subkernel
def _spike(
    rule: _Rule, rows: Rows, last: _Spikes, history: _Spikes, remembered: Array, ring: Array, source: int, now: int
) -> None:
    since, trace = last.step[source], last.trace[source]
    for k in range(rows.start[source], rows.start[source + 1]):
        target, delay = rows.offset[k], int(rows.delay[k if len(rows.delay) > 1 else 0])
        kept = remembered[target] + 1
        own = _Spikes(history.step[target, :kept], history.trace[target, :kept])
        weight = _updated(rule, int(abs(rows.weight[k])) << rule.shift, own, since, now, trace, delay)
        rows.weight[k] = (weight >> rule.shift & 0xFFFF) * (1 - 2 * rule.side)
        ring[(now + delay) % len(ring), rule.side, target] += rows.weight[k]
    last.step[source], last.trace[source] = now, _raised(trace, rule.pre_table, now - since)


@lean_kernel
def _learn(
    rule: _Rule,
    pre: Events,
    post: Events,
    rows: Rows,
    last: _Spikes,
    history: _Spikes,
    remembered: Array,
    ring: Array,
    first_step: int,
) -> None:
    next_pre, next_post = 0, 0
    for offset in range(max(len(pre.counts), len(post.counts))):
        for _ in range(post.counts[offset] if offset < len(post.counts) else 0):
            _remember(rule, history, remembered, post.neuron[next_post], first_step + offset)
            next_post += 1
        for _ in range(pre.counts[offset] if offset < len(pre.counts) else 0):
            for _ in range(int(pre.value[next_pre])):
                _spike(rule, rows, last, history, remembered, ring, pre.neuron[next_pre], first_step + offset)
            next_pre += 1
