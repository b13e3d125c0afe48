"""A vertex whose best move is hopeless sits out some sweeps, and more each time. Most lie deep inside their cores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import subkernel
from nmc.passes.joint.limits import force
from nmc.passes.joint.moves import State
from nmc.passes.joint.tuning import Tuning


class Rests(NamedTuple):
    """`Tuning` describes the last three."""

    left: Array
    following: Array
    """For each vertex: the sweeps that it still sits out, and those that it will after one more hopeless offer."""
    longest: int
    hopeless_heats: float
    waking_price: float

    @classmethod
    def none(cls, vertices: int, tuning: Tuning) -> Rests:
        left, following = np.zeros((2, vertices), np.uint8)
        longest = min(int(tuning.longest_rest), np.iinfo(np.uint8).max)
        return cls(left, following, longest, float(tuning.hopeless_heats), float(tuning.waking_price))


@subkernel
def sits_out(state: State, rests: Rests, vertex: int) -> bool:
    """Count off one sweep of the vertex's rest, unless it has none or its site is short of time."""
    _, sites, assignment, limits, _ = state
    if not rests.left[vertex]:
        return False
    site, time = assignment.site[vertex], len(limits.limit) - 1
    mean_price = limits.worth[time] / len(sites.core)
    if mean_price and force(limits, site, time, assignment.use[site, time]) >= rests.waking_price * mean_price:
        return False
    rests.left[vertex] -= 1
    return True


@subkernel
def note_offer(rests: Rests, vertex: int, is_hopeless: bool) -> None:
    if is_hopeless:
        rests.left[vertex] = rests.following[vertex]
        rests.following[vertex] = min(2 * rests.following[vertex] + 1, rests.longest)
    else:
        rests.following[vertex] = 0
