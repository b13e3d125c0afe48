"""Retiming (Leiserson and Saxe, 1991): let populations run late, so that every spike has time to travel.

A population with lag L does step t of the user's network in step t + L. A projection then has the delay
`delay + lag[target] - lag[source]`. That balances skip paths, and leaves the delay around each loop as it was.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.errors import FitError
from nmc.ir.features import Features
from nmc.ir.network import Network
from nmc.ir.projections import Projection
from nmc.passes.legalise.rewrite import Rewrite, Rewritten

LeastDelay = int | Callable[[Projection], int]
"""The steps that a projection must take at least: one number for all, or one for each."""


@dataclass(frozen=True)
class Retime(Rewrite):
    """Let populations run late, so that each spike has the least delay of the chip. A loop may have to be stretched."""

    keeps_states: ClassVar[bool] = True
    spare_steps: int = 0
    """For each projection to take beyond the least, where its loops allow. `relay-between-chips` needs one."""

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        least = least_delay(network, features)
        timed = retime(network, least, stretch_loops=True)
        if self.spare_steps:
            wanted = {p: least(p) + self.spare_steps * (p.source != p.target) for p in timed.projections}
            timed = retime(timed, affordable_delays(timed, wanted).__getitem__)
        return Rewritten(timed, tuple(short_loops(network, least)))


def least_delay(network: Network, features: Features) -> Callable[[Projection], int]:
    return lambda projection: features.delays_from(network[projection.source])[0]


def retime(network: Network, least: LeastDelay = 1, stretch_loops: bool = False) -> Network:
    """The same network with the smallest further lags under which each projection has its least delay.

    Sources keep their lag. The spikes stay the same only if a population is silent, and keeps its initial state,
    until step `lag`. The simulator holds floating-point neurons so; a chip's own neuron must see to it.

    No lags can lengthen a loop. One that is too short raises `FitError`, or with `stretch_loops` has its delays
    raised, which changes behaviour: list `short_loops` among the reasons for `--approximate` first.
    """
    needs = _needs(network, least)
    lag, loop = _least_lags(network, needs)
    if loop and not stretch_loops:
        raise FitError(f"{_describe(network, needs, loop)}; give the loop longer delays")
    if loop:
        network, _ = _stretched(network, needs)
        lag, _ = _least_lags(network, needs)
    if not any(lag.values()):
        return network
    return replace(
        network,
        populations=tuple(replace(p, lag=p.lag + lag[p.name]) for p in network.populations),
        projections=tuple(_delayed(p, lag[p.target] - lag[p.source]) for p in network.projections),
    )


def short_loops(network: Network, least: LeastDelay = 1) -> list[str]:
    """A sentence on each loop that `retime` would have to stretch."""
    return _stretched(network, _needs(network, least))[1]


def looped(network: Network) -> set[Projection]:
    """The projections that lie on a loop."""
    from scipy.sparse import dok_array
    from scipy.sparse.csgraph import connected_components

    joined = dok_array((len(network.populations),) * 2, dtype=bool)
    ends = {p: (network.position(p.source), network.position(p.target)) for p in network.projections}
    for source, target in ends.values():
        joined[source, target] = True
    component = connected_components(joined, connection="strong")[1]
    return {p for p, (source, target) in ends.items() if component[source] == component[target]}


def affordable_delays(network: Network, wanted: dict[Projection, int]) -> dict[Projection, int]:
    """The wanted least delays, cut down on loops that are too short for them.

    Each projection there gets one step, and the spare steps go first to those that fan out most.
    """
    if not short_loops(network, wanted.__getitem__):
        return wanted
    on_loops = looped(network)
    competing = [p for p in network.projections if p in on_loops and wanted[p] > 1]
    least = wanted | dict.fromkeys(competing, 1)
    for projection in sorted(competing, key=lambda p: -int(p.fan_out().max(initial=0))):
        for steps in range(2, wanted[projection] + 1):
            if not short_loops(network, (least | {projection: steps}).__getitem__):
                least[projection] = steps
    return least


def _needs(network: Network, least: LeastDelay) -> list[int]:
    return [least(projection) if callable(least) else least for projection in network.projections]


def _least_lags(network: Network, needs: list[int]) -> tuple[dict[str, int], list[int]]:
    """Longest paths by Bellman and Ford. Where they have no bound, also the projections of a loop to blame."""
    lag = {population.name: 0 for population in network.populations}
    lacking = [(i, p, needs[i] - p.delay_range[0]) for i, p in enumerate(network.projections) if p.synapses]
    lacking.sort(key=lambda entry: network.position(entry[1].source))  # layers in order then settle in one sweep
    raised_by: dict[str, int] = {}
    for _ in network.populations:
        raised = None
        for index, projection, steps in lacking:
            if lag[projection.source] + steps > lag[projection.target]:
                raised = projection.target
                lag[raised], raised_by[raised] = lag[projection.source] + steps, index
        if raised is None:
            return lag, []
    walked: list[int] = []
    while raised is not None and raised_by[raised] not in walked:
        walked.append(raised_by[raised])
        raised = network.projections[walked[-1]].source
    return lag, walked[walked.index(raised_by[str(raised)]) :][::-1]


def _stretched(network: Network, needs: list[int]) -> tuple[Network, list[str]]:
    """Lengthen the shortest synapses of each loop that is too short, by no more than the loop lacks."""
    reasons = []
    while loop := _least_lags(network, needs)[1]:
        reasons.append(_describe(network, needs, loop))
        projections = list(network.projections)
        lacking = {index: needs[index] - projections[index].delay_range[0] for index in loop}
        worst = max(loop, key=lacking.__getitem__)
        shortest = projections[worst].delay_range[0] + min(lacking[worst], sum(lacking.values()))
        delay = np.maximum(np.asarray(projections[worst].delay, np.int32), shortest)
        projections[worst] = replace(projections[worst], delay=delay if delay.ndim else int(delay))
        network = replace(network, projections=tuple(projections))
    return network, reasons


def _describe(network: Network, needs: list[int], loop: list[int]) -> str:
    projections = [network.projections[index] for index in loop]
    path = " -> ".join([projections[0].source, *(projection.target for projection in projections)])
    takes, need = sum(projection.delay_range[0] for projection in projections), sum(needs[index] for index in loop)
    return f"the loop {path} takes {takes} step{'s' * (takes != 1)}, but on this chip it takes at least {need}"


def _delayed(projection: Projection, steps: int) -> Projection:
    if not steps or not projection.synapses:
        return projection
    delay = np.asarray(projection.delay, np.int32) + steps
    return replace(projection, delay=delay if delay.ndim else int(delay))
