"""Pair STDP in floating point, as NEST has it: a synapse catches up with its target's spikes when its source fires."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.plasticity import STDP, LevelledSTDP
from nmc.ir.projections import Sparse
from nmc.ir.rows import Rows
from nmc.jit import lean_kernel, subkernel
from nmc.sim.delivery import Events, Share, own_entries, whole
from nmc.sim.learning import Learning, learning

NONE = -1
_TABULATED_STEPS = 8192
_SHORTEST_TRACE = -700.0
"""The logarithm that stands for a decay of 0: its exponential is still a normal float."""
_RECENT_SPIKES = 4
_RECENT = np.dtype([("step", np.int64, _RECENT_SPIKES), ("trace", np.float64, 2)], align=True)
"""The latest spike comes first. One that has not happened lies long ago, and leaves no trace."""
_LONG_AGO = -(1 << 62)


def _log(decay: float) -> float:
    return math.log(decay) if decay else _SHORTEST_TRACE


class _PairRule(NamedTuple):
    log_pre_decay: float
    log_post_decay: float
    potentiation: float
    depression: float
    weakest: float
    span: float
    potentiation_exponent: float
    depression_exponent: float
    has_whole_exponents: bool
    """Each is 0 or 1: the rule is additive or multiplicative."""
    lead: int


class _Spike(NamedTuple):
    """Each source's last spike: its step, and the trace just after it."""

    step: Array
    trace: Array


class _History(NamedTuple):
    """Every spike of the targets, with the trace just after it, linked both ways for each target."""

    latest: Array
    recent: Array
    """A _RECENT record for each target, which repeats the end of its history in one cache line."""
    step: Array
    trace: Array
    earlier: Array
    later: Array


class PairState(NamedTuple):
    rule: _PairRule
    pre_decays: Array
    post_decays: Array
    """The first powers of each decay."""
    last: _Spike
    history: _History
    remembered: Array
    """One number: the entries of the history that are in use."""
    writes: Array
    """How often each synapse's nearest whole weight has changed. Empty unless it carries that one."""


class Pairs(Learning):
    def __init__(self, rule: STDP, projection: Sparse) -> None:
        self.weight = projection.weight.astype(np.float64)
        self.rows = Rows.unshared(projection.start, projection.post, self.weight, projection.delay)
        numbers = _PairRule(
            log_pre_decay=_log(rule.pre_decay),
            log_post_decay=_log(rule.post_decay),
            potentiation=float(rule.potentiation),
            depression=float(rule.depression),
            weakest=float(rule.weakest),
            span=float(rule.strongest - rule.weakest),
            potentiation_exponent=float(rule.potentiation_exponent),
            depression_exponent=float(rule.depression_exponent),
            has_whole_exponents={rule.potentiation_exponent, rule.depression_exponent} <= {0, 1},
            lead=int(rule.lead),
        )
        self.longest_block = max(projection.delay_range[0] + rule.lead, 1)
        (sources, targets), steps = projection.sizes, np.arange(_TABULATED_STEPS)
        recent = np.zeros(targets, _RECENT)
        recent["step"] = _LONG_AGO
        kinds = (np.int64, np.float64, np.int64, np.int64)
        self.state = PairState(
            numbers,
            pre_decays=np.exp(steps * numbers.log_pre_decay),
            post_decays=np.exp(steps * numbers.log_post_decay),
            last=_Spike(np.zeros(sources, np.int64), np.zeros(sources)),
            history=_History(np.full(targets, NONE, np.int64), recent, *(np.zeros(targets, kind) for kind in kinds)),
            remembered=np.zeros(1, np.int64),
            writes=np.zeros(0, np.int64),
        )

    def deliver(self, events: Events, ring: Array, receptor: int, first_step: int) -> None:
        _deliver_pairs(self.state, events, self.rows, ring, receptor, first_step)

    def observe(self, events: Events, first_step: int) -> None:
        self.reserve(int(events.value.sum()))
        _observe(self.state, events, first_step)

    def reserve(self, spikes: int) -> None:
        """Make room in the history."""
        history, needed = self.state.history, self.state.remembered[0] + spikes
        if needed > len(history.step):
            larger = _History(history.latest, history.recent, *(np.resize(each, 2 * needed) for each in history[2:]))
            self.state = self.state._replace(history=larger)

    def copy_of_clocks(self) -> PairState:
        """For a further thread, which shares the history but follows the sources and counts the entries itself."""
        last = _Spike(*(each.copy() for each in self.state.last))
        return self.state._replace(last=last, remembered=self.state.remembered.copy())

    def resume(self, previous: Self) -> None:
        kept = {name: getattr(previous.state, name) for name in ("last", "history", "remembered")}
        self.state = self.state._replace(**kept)


class LevelledPairs(Pairs):
    def __init__(self, rule: LevelledSTDP, projection: Sparse) -> None:
        super().__init__(rule, projection)
        self.state = self.state._replace(writes=np.zeros(projection.synapses, np.int64))

    def held(self) -> Array:
        return np.rint(self.weight)

    def tallies(self) -> dict[str, Array]:
        return {"writes": self.state.writes}


@subkernel
def _decayed(table: Array, log_decay: float, steps: int) -> float:
    return float(table[steps] if steps < len(table) else np.exp(steps * log_decay))


@subkernel
def _shift_in(recent: Any, step: int, trace: float) -> None:
    for age in range(_RECENT_SPIKES - 1, 0, -1):
        recent.step[age] = recent.step[age - 1]
    recent.trace[1] = recent.trace[0]
    recent.step[0] = step
    recent.trace[0] = trace


@subkernel
def remember(state: PairState, neuron: Array, value: Array, now: int, first: int, end: int) -> None:
    """Enter the spikes of the targets first .. end in one step. Those of the others keep their entries free."""
    history, free = state.history, state.remembered[0]
    for event in range(len(neuron)):
        target, spikes = neuron[event], int(value[event])
        for entry in range(free, free + spikes if first <= target < end else 0):
            before, left = history.latest[target], 0.0
            if before != NONE:
                gap = now - history.step[before]
                left = history.trace[before] * _decayed(state.post_decays, state.rule.log_post_decay, gap)
                history.later[before] = entry
            history.step[entry] = now
            history.trace[entry] = left + 1
            history.earlier[entry] = before
            history.later[entry] = NONE
            history.latest[target] = entry
            _shift_in(history.recent[target], now, left + 1)
        free += spikes
    state.remembered[0] = free


@lean_kernel
def _observe(state: PairState, events: Events, first_step: int) -> None:
    done = 0
    for step, count in enumerate(events.counts):
        own = slice(done, done + count)
        remember(state, events.neuron[own], events.value[own], first_step + step, 0, len(state.history.latest))
        done += count


@subkernel
def _power(base: float, exponent: float, is_whole: bool) -> float:
    """Only where `is_whole` is a constant does the compiler leave out the slow call."""
    if is_whole:
        return base if exponent else 1.0
    return float(base**exponent)


@subkernel
def _clipped(share: float) -> float:
    return min(max(share, 0.0), 1.0)


@subkernel
def _potentiated(rule: _PairRule, share: float, pre_trace: float, is_whole: bool) -> float:
    return _clipped(share + rule.potentiation * _power(1 - share, rule.potentiation_exponent, is_whole) * pre_trace)


@subkernel
def _depressed(rule: _PairRule, share: float, post_trace: float, is_whole: bool) -> float:
    return _clipped(share - rule.depression * _power(share, rule.depression_exponent, is_whole) * post_trace)


@subkernel
def _paired(state: PairState, target: Any, weight: float, since: int, now: int, trace: float) -> float:
    """The weight after a spike of the source. `since` and `now` are its last two spikes on the target's clock."""
    rule, recent = state.rule, state.history.recent[target]
    share = _clipped((weight - rule.weakest) / rule.span)
    is_enough = (recent.step[_RECENT_SPIKES - 1] <= since) & (recent.step[1] < now)
    is_tabulated = max(now - since, now - recent.step[1]) < _TABULATED_STEPS
    if is_enough & is_tabulated & rule.has_whole_exponents:
        return rule.weakest + _paired_with_recent(state, recent, share, since, now, trace) * rule.span
    return rule.weakest + _paired_with_history(state, target, share, since, now, trace) * rule.span


@subkernel
def _paired_with_recent(state: PairState, recent: Any, share: float, since: int, now: int, trace: float) -> float:
    """Without a branch on the spikes, which no processor can foresee: one outside the interval has a trace of 0."""
    for age in range(_RECENT_SPIKES - 2, -1, -1):
        step = recent.step[age]
        is_within = (since < step) & (step <= now)
        pre_trace = trace * state.pre_decays[np.uint64((step - since) * is_within)]
        share = _potentiated(state.rule, share, pre_trace * is_within, True)
    last = np.uint64(recent.step[0] >= now)
    post_trace = recent.trace[last] * state.post_decays[np.uint64(now - recent.step[last])]
    return _depressed(state.rule, share, post_trace, True)


@subkernel
def _paired_with_history(state: PairState, target: int, share: float, since: int, now: int, trace: float) -> float:
    rule, history = state.rule, state.history
    entry, first_new, last_before = history.latest[target], NONE, NONE
    while entry != NONE:
        if last_before == NONE and history.step[entry] < now:
            last_before = entry
        if history.step[entry] > since:
            first_new = entry
        elif last_before != NONE:
            break
        entry = history.earlier[entry] if trace or last_before == NONE else NONE
    entry = first_new if trace else NONE
    while entry != NONE and history.step[entry] <= now:
        pre_trace = trace * _decayed(state.pre_decays, rule.log_pre_decay, history.step[entry] - since)
        share = _potentiated(rule, share, pre_trace, rule.has_whole_exponents)
        entry = history.later[entry]
    if last_before != NONE:
        gap = now - history.step[last_before]
        post_trace = history.trace[last_before] * _decayed(state.post_decays, rule.log_post_decay, gap)
        share = _depressed(rule, share, post_trace, rule.has_whole_exponents)
    return share


@subkernel
def send_pairs(
    state: PairState, neuron: Array, value: Array, rows: Rows, ring: Array, receptor: int, now: int, share: Share
) -> None:
    """Update the synapses of one step's spikes to a share of the targets, and add them to the ring."""
    rule, last, slots, present = state.rule, state.last, len(ring), now % len(ring)
    for event in range(len(neuron)):
        source = neuron[event]
        for _ in range(int(value[event])):
            since, trace = last.step[source], last.trace[source]
            low, high = own_entries(rows, source, share, ring.shape[2])
            for k in range(np.uint64(low), np.uint64(high)):
                target, delay = np.uint32(rows.offset[k]), int(rows.delay[k] if len(rows.delay) > 1 else rows.delay[0])
                if share.first <= target < share.end:
                    back, slot = delay + rule.lead, present + delay
                    before = rows.weight[k]
                    rows.weight[k] = sent = _paired(state, target, before, since - back, now - back, trace)
                    if len(state.writes):
                        sent = np.rint(sent)
                        state.writes[k] += sent != np.rint(before)
                    ring[slot - slots if slot >= slots else slot, receptor, target] += sent
            last.step[source] = now
            last.trace[source] = trace * _decayed(state.pre_decays, rule.log_pre_decay, now - since) + 1


@lean_kernel
def _deliver_pairs(state: PairState, events: Events, rows: Rows, ring: Array, receptor: int, first_step: int) -> None:
    done = 0
    for step, count in enumerate(events.counts):
        neuron, value = events.neuron[done : done + count], events.value[done : done + count]
        send_pairs(state, neuron, value, rows, ring, receptor, first_step + step, whole(ring))
        done += count


learning.register(STDP, Pairs)
learning.register(LevelledSTDP, LevelledPairs)
