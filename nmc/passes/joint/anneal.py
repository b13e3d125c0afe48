"""Anneal one level: cool it under priced limits, then make it legal, then polish it under hard ones."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nmc.ir.arrays import Array, Parameter, plain
from nmc.jit.lanes import LANES
from nmc.passes.joint.assignment import assign, count_pins, tree_energy
from nmc.passes.joint.graph import Graph, contract, of_groups
from nmc.passes.joint.limits import Limits
from nmc.passes.joint.moves import Mix, Scratch, State
from nmc.passes.joint.partners import Queues
from nmc.passes.joint.rests import Rests
from nmc.passes.joint.screen import Screen, can_screen
from nmc.passes.joint.sites import Sites
from nmc.passes.joint.sweep import Memory, Samples, Schedule, run_sweeps, sample_moves
from nmc.passes.joint.tuning import Tuning
from nmc.passes.traffic import SLACK

TABLE_ENTRIES = 1 << 28
"""Past this many (site, net) pairs, the machine is annealed one window at a time."""
LEAST_WINDOW = 64
MOST_STAGES = 4
SWEEPS_A_STAGE = 8
"""At each stage of a cooling, the vertices are sorted by site again and the windows move."""
SAMPLED_MOVES = 2000
"""A small graph is sampled in further sweeps, up to this many moves."""
PRIOR_MOVES = 0.3
"""In judging a vertex's own moves, the typical one counts as this many more."""
LEAST_MOVE = 1e-4
"""Of a limit: the least that a typical move is taken to change."""
WALL, SOFT = 1e8, 1e-9
"""In units of heat: a cost that no move can pay, and one that none notices."""
RELIEF_SWEEPS = 3
"""In each round of relief."""
LEAST_RELIEF_VISITS = 100_000
ROUNDS_A_JUMP = 4
"""How often relief looks again for the sites that have room."""


class Candidate(NamedTuple):
    """A layout of one level, with what the annealer has learnt of the limits."""

    site: Array
    price: Array
    limit: Array
    """The limits, of which a floating one moves during the search."""
    cost: float = np.inf
    """The energy, plus what floating limits are worth."""
    excess: float = np.inf
    """Use beyond the limits, in cores."""


class Annealer:
    """Heats are in units of the typical change in energy that a move proposes, which is measured first."""

    def __init__(
        self, graph: Graph, sites: Sites, worth: Array, start: Candidate, tuning: Tuning, rng: np.random.Generator
    ) -> None:
        self._tuning = tuning
        self._rng = rng
        self._given_limit = start.limit
        self._floats = worth > 0
        self._window = min(sites.size, max(TABLE_ENTRIES // max(len(graph.nets.source), 1), LEAST_WINDOW))
        self._screens = self._window == sites.size and can_screen(graph, sites, tuning)
        self._softness = self._by_resource(*tuning.screened_softness) if self._screens else np.ones(len(worth))
        rows = sites.along_curve()
        self._rank = np.arange(graph.vertices)
        if self._screens:
            # Vertices of one site share nets, so numbered site by site they find those in the cache.
            self._rank[np.argsort(np.argsort(rows)[start.site], kind="stable")] = np.arange(graph.vertices)
            graph = contract(graph.nets, graph.per_vertex, graph.zone, graph.swing, self._rank)
        nets = graph.nets
        assignment, self._energy = assign(graph, sites, of_groups(start.site, self._rank))
        counter = np.uint16 if np.diff(nets.start).max(initial=0) < 1 << 16 else np.uint32
        assignment = assignment._replace(
            pin_count=np.zeros((self._window, len(nets.source)), counter),
            reached=np.zeros((-(-self._window // LANES), len(nets.source)), np.uint16),
        )
        flat = tuning.mean_time_share if graph.swing.shape[1] else 0.0
        limits = Limits(
            limit=start.limit.copy(),
            price=start.price.copy(),
            stiffness=np.ones(len(worth)),
            typical_square=np.ones(len(worth)),
            wall=np.zeros(len(worth)),
            worth=worth * (1 - flat),
            flat_price=worth * flat / sites.size,
            paid_by_net=np.flatnonzero(nets.per_net.any(axis=0)),
            paid_by_destination=np.flatnonzero(nets.per_destination.any(axis=0)),
            has_net_term=np.asarray(nets.per_net.any(axis=0)),
        )
        self._state = State(graph, sites, assignment, limits, Scratch.of(graph, sites))
        if self._window == sites.size:
            self._open(rows)
        self._memory = Memory(
            screen=Screen.of(self._state, rows if self._screens else rows[:0], rng),
            queues=Queues.empty(sites.size, graph.vertices, len(worth), self._screens),
            rests=Rests.none(graph.vertices, tuning),
        )
        self._heat_unit, self._warmth = self._calibrate()

    def cool(self, hot: float, cold: float, sweeps: int) -> Candidate:
        """Limits stay soft: sites end near them, on either side."""
        self._run(self._cooling(hot, cold, sweeps))
        return self._candidate()

    def finish(self, hot: float, cold: float, sweeps: int) -> Candidate:
        """Cool on to zero, and end under the limits if that can be done."""
        tuning = self._tuning
        schedule = self._cooling(hot, cold, sweeps)
        left = np.linspace(1, 0, sweeps)
        schedule.temperature[:] /= tuning.quench ** np.clip(1 - left / tuning.quench_share, 0, 1)
        settled = np.clip(1 - left / tuning.settling_share, 0, 1)
        schedule.price_fall[:] *= (1 - settled) ** 2
        schedule.stiffness[:, self._floats] *= (tuning.time_hardening / self._softness[-1]) ** settled[:, None]
        self._run(schedule)
        self._relieve(schedule.temperature[-1], schedule.stiffness[-1], sweeps)
        if self._floats.any():
            self._even_out(schedule.temperature[-1], schedule.stiffness[-1], math.ceil(sweeps * tuning.evening_share))
        return self.polish(schedule.temperature[-1] / self._heat_unit, max(int(sweeps * tuning.polish_share), 2))

    def polish(self, heat: float, sweeps: int) -> Candidate:
        """Improve under hard limits, which no move may pass or pass further."""
        self._state.limits.limit[self._floats] = self._use[:, self._floats].max(axis=0)
        schedule = Schedule(
            temperature=np.linspace(heat * self._heat_unit, 0, sweeps),
            stiffness=np.full((sweeps, len(self._floats)), SOFT * self._heat_unit),
            price_fall=np.zeros(sweeps),
            price_rise=self._by_resource(0.0, 0.0),
            mix=self._mix(self._tuning.wander_share),
        )
        self._run_between_walls(schedule, np.ones_like(self._floats))
        return self._candidate()

    def _even_out(self, temperature: float, stiffness: Array, sweeps: int) -> None:
        """Stiffen a floating limit until even a small excess pays for a move, while the other limits are hard."""
        tuning, limits = self._tuning, self._state.limits
        mean_price = limits.worth[-1] / self._state.sites.size
        stiffest = mean_price / (tuning.evenness * limits.limit[-1]) * limits.typical_square[-1]
        schedule = Schedule(
            temperature=np.full(sweeps, temperature),
            stiffness=np.full((sweeps, len(self._floats)), SOFT * self._heat_unit),
            price_fall=np.zeros(sweeps),
            price_rise=self._by_resource(0.0, tuning.evening_pace),
            mix=self._mix(tuning.wander_share),
        )
        schedule.stiffness[:, -1] = np.geomspace(stiffness[-1], max(stiffest, stiffness[-1]), sweeps)
        self._run_between_walls(schedule, ~self._floats)

    def _run_between_walls(self, schedule: Schedule, hard: Array) -> None:
        """The `hard` limits have a wall in place of their prices."""
        limits = self._state.limits
        price = limits.price[:, hard].copy()
        limits.price[:, hard] = 0
        limits.wall[hard] = WALL * self._heat_unit / np.sqrt(limits.typical_square[hard])
        self._run(schedule)
        limits.price[:, hard] = price
        limits.wall[:] = 0

    @property
    def _use(self) -> Array:
        return self._state.assignment.use[:-1]

    @property
    def _site(self) -> Array:
        return self._state.assignment.site[:-1]

    def _by_resource(self, fixed: Parameter, floating: Parameter) -> Array:
        """One value for the limits that are fixed, and another for one that floats."""
        return np.where(self._floats, floating, fixed).astype(np.float64)

    def _mix(self, wander: float) -> Mix:
        tuning = self._tuning
        return Mix.of(wander, tuning.wander_share + tuning.to_target_share, tuning.to_source_share)

    def _cooling(self, hot: float, cold: float, sweeps: int) -> Schedule:
        tuning = self._tuning
        temperature = self._heat_unit * np.geomspace(hot, cold, sweeps)
        hardness = np.geomspace(*tuning.hardness, sweeps)[:, None]
        time_hardness = np.geomspace(*tuning.time_hardness, sweeps)[:, None]
        return Schedule(
            temperature=temperature,
            stiffness=temperature[:, None] * self._by_resource(hardness, time_hardness) * self._softness,
            price_fall=np.full(sweeps, tuning.price_pace),
            price_rise=self._by_resource(tuning.price_pace, tuning.time_pace),
            mix=self._mix(tuning.wander_share),
        )

    def _calibrate(self) -> tuple[float, Array]:
        """Measure what moves change. Returns the unit of heat, and each vertex's factor on it.

        Light vertices get less heat, since the common one would scatter them.
        """
        graph, _, assignment, limits, scratch = self._state
        samples = Samples(*np.zeros((3, graph.vertices)))
        sweeps = 2 + min(SAMPLED_MOVES // graph.vertices, 20)
        for vertices in self._by_window():
            sample_moves(self._state, vertices, sweeps, self._mix(self._tuning.wander_share), self._seed(), samples)
        limits.typical_square[:] = scratch.squares / max(samples.priced.sum(), 1)
        limits.typical_square[:] += (LEAST_MOVE * self._given_limit) ** 2
        log_typical = samples.log_change.sum() / max(samples.changing.sum(), 1)
        log_own = (samples.log_change + PRIOR_MOVES * log_typical) / (samples.changing + PRIOR_MOVES)
        warmth = np.exp(np.minimum(log_own - log_typical, 0) / 2)
        cost = self._energy + limits.worth[-1] * assignment.margin.mean()
        melting = self._tuning.most_heat * cost / graph.vertices or np.inf
        return float(min(np.exp(log_typical), melting)), warmth

    def _relieve(self, temperature: float, stiffness: Array, sweeps: int) -> None:
        """Sweep over the sites that are still too full, at rising prices, until none is or as many visits are spent."""
        tuning, floats = self._tuning, self._floats
        visits = sweeps * self._state.graph.vertices + LEAST_RELIEF_VISITS
        for turn in range(tuning.relief_rounds):
            full = self._excess().sum(axis=1) > 0
            visits -= RELIEF_SWEEPS * full[self._site].sum()
            jumps = turn > tuning.rounds_before_jumps
            if visits < 0 or not full.any():
                return
            if jumps and turn % ROUNDS_A_JUMP == 0:
                fullness = (self._use / self._given_limit)[:, ~floats].max(axis=1)
                self._state = self._state._replace(sites=self._state.sites.with_jumps(np.flatnonzero(full), fullness))
            stiffness = stiffness * self._by_resource(tuning.relief_hardening, 1.0)
            least_wander, most_wander = tuning.relief_wander
            schedule = Schedule(
                temperature=np.full(RELIEF_SWEEPS, temperature),
                stiffness=np.tile(stiffness, (RELIEF_SWEEPS, 1)),
                price_fall=np.zeros(RELIEF_SWEEPS),
                price_rise=self._by_resource(tuning.relief_pace, tuning.time_pace),
                mix=self._mix(min(least_wander + turn / 100, most_wander)),
                evicts=turn > tuning.rounds_before_eviction,
            )
            self._run(schedule, among=full)

    def _excess(self) -> Array:
        """Over each limit that does not float, as a share of it."""
        excess = np.maximum(self._use - self._state.limits.limit * (1 + SLACK), 0) / self._given_limit
        return np.asarray(excess[:, ~self._floats])

    def _candidate(self) -> Candidate:
        limits = self._state.limits
        peak = np.maximum(self._use.max(axis=0), SLACK * self._given_limit)
        limit = np.where(self._floats, peak, limits.limit)
        graph, sites, assignment, _, _ = self._state
        # The prices of branches do not add up to those of the trees exactly.
        energy = tree_energy(graph, sites, assignment) if sites.multicast else self._energy
        cost = float(energy + limits.worth @ limit + limits.flat_price @ self._use.sum(axis=0))
        return Candidate(self._site[self._rank], limits.price.copy(), limit, cost, self._excess().sum())

    def _seed(self) -> int:
        return int(self._rng.integers(1 << 62))

    def _run(self, schedule: Schedule, among: Array | None = None) -> None:
        """`among` flags the only sites whose vertices are offered moves."""
        sweeps = len(schedule.temperature)
        for stage in np.array_split(np.arange(sweeps), min(MOST_STAGES, 1 + sweeps // SWEEPS_A_STAGE)):
            part = schedule.part(stage)._replace(screens=self._screens and among is None)
            for vertices in self._by_window(among):
                self._energy += run_sweeps(self._state, vertices, part, self._warmth, self._memory, self._seed())

    def _by_window(self, among: Array | None = None) -> Iterator[Array]:
        """Open one compact set of sites after another, and yield its vertices, sorted by site."""
        sites = self._state.sites
        wanted = np.ones(sites.size, bool) if among is None else among
        if self._window == sites.size:
            yield self._vertices_on(wanted)
            return
        for window in _windows(sites, self._window, self._rng):
            if wanted[window].any():
                self._open(window)
                yield self._vertices_on(wanted & (self._state.assignment.row[:-1] >= 0))
                self._close(window)

    def _vertices_on(self, flagged: Array) -> Array:
        vertices = np.flatnonzero(flagged[self._site])
        if not self._screens:
            vertices = vertices[np.argsort(self._site[vertices], kind="stable")]
        return plain(vertices, np.uint32)

    def _open(self, window: Array) -> None:
        self._state.assignment.row[window] = np.arange(len(window))
        self._count_pins(1)

    def _close(self, window: Array) -> None:
        self._count_pins(-1)
        self._state.assignment.row[window] = -1

    def _count_pins(self, sign: int) -> None:
        assignment = self._state.assignment
        count_pins(self._state.graph, assignment, np.flatnonzero(assignment.row[assignment.site] >= 0), sign)


def _windows(sites: Sites, size: int, rng: np.random.Generator) -> list[Array]:
    """Cut the drawing into bands about as wide as a window, and go up one and down the next, from a random offset."""
    sites_a_point = sites.size / len(np.unique(sites.point, axis=0))
    width = np.sqrt(size / sites_a_point)
    across, along = sites.point.T if rng.random() < 0.5 else sites.point.T[::-1]
    band = (across + rng.random() * width) // width
    order = np.lexsort((across, np.where(band % 2, -along, along), band))
    return np.split(order, np.arange(rng.integers(1, size + 1), sites.size, size))
