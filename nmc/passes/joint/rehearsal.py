"""Compiles the annealer's two large kernels before there is a problem to run them on."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from nmc.passes.joint.assignment import Assignment
from nmc.passes.joint.graph import Graph, Nets
from nmc.passes.joint.limits import Limits
from nmc.passes.joint.moves import Mix, Scratch, State
from nmc.passes.joint.partners import Queues
from nmc.passes.joint.rests import Rests
from nmc.passes.joint.screen import Screen
from nmc.passes.joint.sites import Sites
from nmc.passes.joint.sweep import Memory, Samples, Schedule, run_sweeps, sample_moves
from nmc.passes.joint.tuning import DEFAULT_TUNING

# Only the types of these matter. A real run would first have to compile the kernels that fill the records.
_FLOATS, _FLOAT_TABLE, _SINGLES = np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1), np.float32)
_OFFSETS, _COUNTS, _INDICES = np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(1, np.uint32)
_FLAGS, _HALF_WORDS = np.zeros(1, bool), np.zeros((1, 1), np.uint16)
_MIX = Mix(0, 0, 0)


def annealer_signatures() -> dict[Any, tuple[Any, ...]]:
    """The types with which a search calls each kernel, unless a net has more pins than 16 bits count."""
    state, schedule = _state(), Schedule(_FLOATS, _FLOAT_TABLE, _FLOATS, _FLOATS, _MIX)
    calls = {
        sample_moves: (state, _INDICES, 0, _MIX, 0, Samples(_FLOATS, _FLOATS, _FLOATS)),
        run_sweeps: (state, _INDICES, schedule, _FLOATS, _memory(), 0),
    }
    return {kernel: tuple(map(numba.typeof, arguments)) for kernel, arguments in calls.items()}


def _state() -> State:
    nets = Nets(_INDICES, _FLOATS, _OFFSETS, _INDICES, per_net=_FLOAT_TABLE, per_destination=_FLOAT_TABLE)
    graph = Graph(nets, _OFFSETS, _OFFSETS, _INDICES, per_vertex=_FLOAT_TABLE, zone=_COUNTS, swing=_SINGLES)
    sites = Sites(
        core=_COUNTS,
        chip=_COUNTS,
        point=_COUNTS[None],
        near=_INDICES[None],
        allowed=np.zeros((1, 1), bool),
        table=_FLOATS,
        row=_INDICES,
        column=_INDICES,
        local=0.0,
    )
    assignment = Assignment(
        site=_INDICES,
        source_site=_INDICES,
        connectivity=_COUNTS,
        first_destination=_OFFSETS,
        destinations=_INDICES,
        use=_FLOAT_TABLE,
        row=_COUNTS,
        pin_count=_HALF_WORDS,
        reached=_HALF_WORDS,
        swing=_SINGLES,
        margin=_FLOATS,
        deviations=0.0,
    )
    limits = Limits._make([_FLOATS] * len(Limits._fields))._replace(price=_FLOAT_TABLE)
    limits = limits._replace(
        price=_FLOAT_TABLE, paid_by_net=_OFFSETS, paid_by_destination=_OFFSETS, has_net_term=_FLAGS
    )
    scratch = Scratch(_INDICES, _INDICES, _FLOAT_TABLE, taken=_FLOATS, freed=_FLOATS, squares=_FLOATS, total=_FLOATS)
    return State(graph, sites, assignment, limits, scratch)


def _memory() -> Memory:
    screen = Screen(
        site=_INDICES,
        allowed=_HALF_WORDS,
        inward=_SINGLES[None],
        outward=_SINGLES[None],
        excess=_SINGLES,
        price=_SINGLES,
        presses=_FLAGS,
        added=_SINGLES,
        freed=_SINGLES[0],
        noise=_SINGLES[0],
    )
    return Memory(screen, Queues.empty(sites=1, vertices=1, resources=1, screens=True), Rests.none(1, DEFAULT_TUNING))
