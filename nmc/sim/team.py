"""Advances an engine through the compiled loop, on as many threads as pay, wherever that loop has all its parts."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, aligned_zeros, offsets, plain
from nmc.ir.network import Population
from nmc.ir.rows import Rows
from nmc.ir.spikes import Raster
from nmc.jit import barrier
from nmc.jit.shelf import shelf
from nmc.sim import composed, continuous, loop
from nmc.sim.delivery import Events, Share, collect, has_sorted_rows
from nmc.sim.dynamics import Dynamics
from nmc.sim.engine import BLOCK_CELLS, Engine, Probes, Stretch
from nmc.sim.floating import TOO_FAST, ComposedNeurons, ContinuousNeurons, PlainNeurons
from nmc.sim.pairs import Pairs
from nmc.sim.updates import LANES

LEAST_CALLS, LEAST_UPDATES = 10_000, 30_000_000
"""Below both, the engine's Python takes too little time for compiling the loop to pay."""
MOST_DENSE = 1 << 16
"""With more weights in matrices, the engine's kernel for those saves more than the loop does."""
NEURONS_PER_THREAD = 1000
"""For each population, since threads meet after each. With fewer, meeting takes longer than it saves."""
LAUNCH_SECONDS = 0.1
"""About how long the kernel runs before Python may hear Ctrl-C."""
FIRST_LAUNCH_UPDATES = 1 << 22
LEAST_SOLO_SECONDS, MOST_SOLO_SECONDS = 0.005, 1.0
"""How long one thread goes on alone, while other programs take the cores, before the team tries again."""
MOST_DRAWN = 1 << 20
"""Counts that the sources draw ahead."""
LEAST_ROOM = 1 << 16
"""Events that a log holds beyond its reserve."""


class Wishes(NamedTuple):
    """What a caller wants of a run."""

    probes: Probes
    spikes: Collection[str] | None = None
    """The populations whose events are kept; by default, all."""
    peaks: bool = True
    """If not, those of floating-point neurons may be wrong."""
    alone: bool = False
    """Whether the other cores have samples of their own."""


def advance(engine: Engine, stimuli: Mapping[str, Raster], steps: int, wishes: Wishes, sample: int = 0) -> Stretch:
    """As `Engine.advance`, to the last bit of any value that is not negligible; see `nmc.sim.alike`."""
    wiring = engine.wiring
    calls = steps * len(engine.states) // (1 if wishes.probes else wiring.block)
    is_long = calls >= LEAST_CALLS or steps * wiring.network.neurons >= LEAST_UPDATES
    if is_long and _has_all_parts(engine, wishes.probes):
        return _Team(engine, wishes).advance(stimuli, steps, sample)
    return engine.advance(stimuli, steps, wishes.probes, sample, wishes.spikes)


_KINDS: dict[type, int] = {PlainNeurons: loop.PLAIN, ComposedNeurons: loop.COMPOSED, ContinuousNeurons: loop.CONTINUOUS}


def _cells(engine: Engine) -> dict[str, Any]:
    """The dynamics of all but the sources."""
    return {name: state for name, state in engine.states.items() if not engine.wiring.network[name].model.is_source}


def _has_all_parts(engine: Engine, probes: Probes) -> bool:
    wiring, cells = engine.wiring, _cells(engine)
    return (
        bool(cells)
        and all(type(state) in _KINDS and not state.is_quadratic for state in cells.values())
        and not any(wiring.network[name].lag for name in cells)
        and sum(weight.size for matrices in wiring.dense.values() for _, weight in matrices) <= MOST_DENSE
        and all(type(learner) is Pairs for learner in engine.learners.values())
        and not any(cells[plastic.given.target].multi_spike for plastic in wiring.plastic.values())
        and all(_can_probe(cells.get(name), variable) for name, variable in probes)
    )


def _can_probe(state: Any, variable: str) -> bool:
    """Whether the variable lies in the tiles of `states`."""
    tiles, place = getattr(state, "variables", {}).get(variable, (None, None))
    return place is not None and tiles is state.states


def _share(size: int, thread: int, threads: int) -> loop.Span:
    """Whole tiles. A thread without any has an empty span."""
    tiles = -(-size // LANES)
    return loop.Span(*(min(tiles * each // threads * LANES, size) for each in (thread, thread + 1)))


def _drawn(source: Dynamics, size: int, steps: int) -> Raster:
    """A source hears nothing, so it can run ahead."""
    out, parts = aligned_zeros((max(BLOCK_CELLS // size, 1), size)), []
    for first in range(0, steps, len(out)):
        source.advance(np.zeros((0, 1, size)), out[: steps - first])
        parts.append(collect(out[: steps - first], np.zeros((0, 1, size))))
    counts, neuron, value = map(np.concatenate, zip(*parts, strict=True))
    return Raster(1, steps, size, offsets(counts), neuron, value)


def _widened(rows: Rows) -> Rows:
    """All records on a shelf have one type."""
    return Rows(
        *(np.require(each, requirements=["C", "W"]) for each in rows._replace(weight=plain(rows.weight, np.float64)))
    )


class _Played(NamedTuple):
    raster: Raster
    sample: int
    first_step: int


class Solo:
    """Decides when one thread goes on alone: once the team has lost a core, and has been slower for it."""

    def __init__(self) -> None:
        self.seconds = self.until = 0.0
        self.step_seconds: float | None = None
        """What a step took when one thread last ran alone."""

    def note_alone(self, steps: int, seconds: float) -> None:
        self.step_seconds = seconds / steps

    def note_team(self, steps: int, seconds: float, is_crowded: bool, now: float) -> None:
        lost = 0.0 if self.step_seconds is None else seconds - steps * self.step_seconds
        is_due = is_crowded and lost >= 0
        self.seconds = min(2 * (self.seconds + lost) + LEAST_SOLO_SECONDS, MOST_SOLO_SECONDS) if is_due else 0.0
        self.until = now + self.seconds


class _Team:
    def __init__(self, engine: Engine, wishes: Wishes) -> None:
        self.engine, self.wishes, self.wiring = engine, wishes, engine.wiring
        self.cells = _cells(engine)
        self.solo = Solo()
        self.length = FIRST_LAUNCH_UPDATES // self.wiring.network.neurons
        """The steps of the next launch."""
        useful = sum(state.size for state in self.cells.values()) // (NEURONS_PER_THREAD * len(self.cells))
        self.threads = 1 if wishes.alone else max(min(numba.config.NUMBA_NUM_THREADS, useful), 1)
        self.fixed = {
            name: [(target, receptor, _widened(rows)) for target, receptor, rows in links]
            for name, links in self.wiring.fixed.items()
        }
        for name, matrices in self.wiring.dense.items():
            self.fixed[name] += [(dense.target, dense.receptor, _widened(dense.rows())) for dense, _ in matrices]
        self.sorted_rows: dict[int, bool] = {}
        self.watched = {
            probe: np.arange(self.wiring.network[probe[0]].size)[neurons] for probe, neurons in wishes.probes.items()
        }

    def advance(self, stimuli: Mapping[str, Raster], steps: int, sample: int) -> Stretch:
        """The sources draw for some whole blocks, which the kernel then runs."""
        engine, network, first, block = self.engine, self.wiring.network, self.engine.step, self.wiring.block
        stretch = Stretch({each.name: [] for each in self.wiring.order}, {probe: [] for probe in self.watched})
        sources = {name: state for name, state in engine.states.items() if name not in self.cells}
        ahead = MOST_DRAWN // sum(network[name].size for name in sources) if sources else steps
        played = {name: _Played(raster, sample, first) for name, raster in stimuli.items()}
        with ThreadPoolExecutor(max(self.threads - 1, 1)) as helpers:
            while (begin := engine.step) < first + steps:
                end = min((begin + ahead) // block * block + block, first + steps)
                for name, source in sources.items():
                    played[name] = _Played(_drawn(source, network[name].size, end - begin), 0, begin)
                while engine.step < end:
                    self._run_some(helpers, played, end, stretch)
        return stretch

    def _run_some(self, helpers: ThreadPoolExecutor, played: dict[str, _Played], last: int, stretch: Stretch) -> None:
        begin, began, block = self.engine.step, time.perf_counter(), self.wiring.block
        threads = 1 if began < self.solo.until else self.threads
        solo_launches = (self.solo.until - began) / LAUNCH_SECONDS if threads < self.threads else 1.0
        end = min((begin + int(self.length * min(solo_launches, 1.0))) // block * block + block, last)
        logs = {each.name: self._log(each, played.get(each.name), end - begin) for each in self.wiring.order}
        probes = {each.name: self._probes(each, end - begin) for each in self.wiring.order}
        is_crowded = self._launch(helpers, threads, end, logs, probes)
        done, now = self.engine.step - begin, time.perf_counter()
        self._keep(stretch, done, logs, probes)
        self.length = min(int(done * LAUNCH_SECONDS / (now - began)), 16 * (self.length + block))
        if threads > 1:
            self.solo.note_team(done, now - began, is_crowded, now)
        else:
            self.solo.note_alone(done, now - began)

    def _is_kept(self, name: str) -> bool:
        return self.wishes.spikes is None or name in self.wishes.spikes

    def _log(self, population: Population, playing: _Played | None, steps: int) -> loop.Log:
        if playing is not None:
            played, sample, first = playing.raster, playing.sample, self.engine.step - playing.first_step
            start = played.start[sample * played.steps + np.minimum(np.arange(first, first + steps + 1), played.steps)]
            events = slice(start[0], start[-1])
            neuron, value = plain(played.neuron[events], np.int32), plain(played.value[events], np.float64)
            return loop.Log((start - start[0]).astype(np.int64), neuron, value)
        room = (4 * self.wiring.block * population.size + 16 * LEAST_ROOM) * self._is_kept(population.name)
        room = min(room, (steps + 2 * self.wiring.block) * population.size)
        return loop.Log(np.zeros(steps + 1, np.int64), np.empty(room, np.int32), np.empty(room))

    def _probes(self, population: Population, steps: int) -> loop.Probes:
        tiles, places = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for (name, variable), neurons in self.watched.items():
            if name == population.name:
                tiles.append(neurons // LANES)
                places.append(neurons % LANES + self.cells[name].variables[variable][1])
        tile, place = np.concatenate(tiles), np.concatenate(places)
        column = np.argsort(tile, kind="stable")
        start = np.searchsorted(tile[column], np.arange(population.size // LANES + 2))
        return loop.Probes(start, place[column], column, np.empty((steps, len(column))))

    def _keep(self, stretch: Stretch, steps: int, logs: dict[str, loop.Log], probes: dict[str, loop.Probes]) -> None:
        for name, log in logs.items():
            if self._is_kept(name):
                neuron, value = (column[: log.start[steps]].copy() for column in (log.neuron, log.value))
                stretch.events[name].append(Events(np.diff(log.start[: steps + 1]), neuron, value))
        taken: dict[str, int] = defaultdict(int)
        for (name, variable), neurons in self.watched.items():
            stretch.traces[name, variable].extend(probes[name].trace[:steps, taken[name] : taken[name] + len(neurons)])
            taken[name] += len(neurons)

    def _launch(
        self,
        helpers: ThreadPoolExecutor,
        threads: int,
        end: int,
        logs: dict[str, loop.Log],
        probes: dict[str, loop.Probes],
    ) -> bool:
        """Run until `end` at the latest. Returns whether a thread had to wait for its core."""
        engine, block, learners = self.engine, self.wiring.block, dict[Any, Any](self.engine.learners)
        for learner in learners.values():
            learner.reserve(4 * block * len(learner.state.history.latest) + LEAST_ROOM)
        outboxes = {each.name: _outbox(each.size, threads, block) for each in self.wiring.order}
        records = [self._records(number, threads, outboxes, logs, probes) for number in range(threads)]
        words, stop = barrier.barrier(threads), np.array([engine.step])
        jobs: list[Any] = [
            (_thread(number, words, stop), engine.step, block, *map(shelf, records[number]))
            for number in range(threads)
        ]
        loop.run(*jobs[0])  # takes no step, but compiles before any thread waits
        stop[0] = end
        try:
            others = [helpers.submit(loop.run, *job) for job in jobs[1:]]
            is_solved = all([loop.run(*jobs[0]), *(other.result() for other in others)])
        except BaseException:
            words[barrier.ABANDONED] = 1
            helpers.shutdown()  # while the records are alive
            raise
        if not is_solved:
            raise InputError(TOO_FAST.format("continuous"))
        engine.step = int(stop[0])
        return bool(words[barrier.CROWDED])

    def _records(
        self,
        thread: int,
        threads: int,
        outboxes: dict[str, loop.Outbox],
        logs: dict[str, loop.Log],
        probes: dict[str, loop.Probes],
    ) -> list[list[Any]]:
        """For each of the kernel's shelves."""
        engine, stages, links, pairings = self.engine, [], list[loop.Link](), list[loop.Pairing]()
        models: dict[int, list[Any]] = {kind: [] for kind in _KINDS.values()}
        learners = dict[Any, Any](engine.learners)
        pairs = {key: learner.copy_of_clocks() if thread else learner.state for key, learner in learners.items()}

        def link(target: str, receptor: int, rows: Rows) -> loop.Link:
            ring = engine.rings[target]
            is_sorted = threads > 1 and self._is_sorted(rows)
            share = Share(*_share(ring.shape[2], thread, threads), threads == 1, is_sorted)
            return loop.Link(rows, ring, int(receptor), share)

        for population in self.wiring.order:
            name, state, first_link, first_pairing = (
                population.name,
                self.cells.get(population.name),
                len(links),
                len(pairings),
            )
            links += [link(*each) for each in self.fixed[name]]
            for key, (given, _, _, receptor) in self.wiring.plastic.items():
                for is_source, end in ((False, given.target), (True, given.source)):
                    if end == name:
                        plastic = link(given.target, receptor, learners[key].rows)
                        pairings.append(loop.Pairing(is_source, plastic, pairs[key]))
            kind = _KINDS.get(type(state), loop.SOURCE)
            stage = loop.Stage(
                kind=kind,
                model=len(models.get(kind, ())),
                is_alike=self._is_alike(name, kind),
                share=_share(population.size, thread, threads),
                ring=engine.rings.get(name, np.zeros((1, 1, 0))),
                states=getattr(state, "states", np.zeros((0, 0))),
                outbox=outboxes[name],
                log=logs[name],
                is_logged=state is not None and self._is_kept(name),
                probes=probes[name],
                links=loop.Span(first_link, len(links)),
                pairings=loop.Span(first_pairing, len(pairings)),
            )
            stages.append(stage)
            if state is not None:
                models[kind].append(_model(kind, state))
        return [stages, links, pairings, *models.values()]

    def _is_sorted(self, rows: Rows) -> bool:
        if id(rows) not in self.sorted_rows:
            self.sorted_rows[id(rows)] = has_sorted_rows(rows.start, rows.offset)
        return self.sorted_rows[id(rows)]

    def _is_alike(self, name: str, kind: int) -> bool:
        if kind == loop.PLAIN:
            return self.cells[name].is_alike and not self.wishes.peaks
        return kind == loop.CONTINUOUS and self.cells[name].is_alike and self.engine.rings[name].shape[1] <= 2


def _model(kind: int, state: Any) -> Any:
    if kind == loop.PLAIN:
        return loop.Plain(state.models, state.reset, state.multi_spike)
    if kind == loop.COMPOSED:
        return loop.Composed(state.tiles, state.reset, state.multi_spike, state.graded)
    work = continuous.Work.of(len(state.model.adaptation))
    return loop.Continuous(state.tiles, work, state.kind, state.reset, state.gentle)


def _outbox(size: int, threads: int, block: int) -> loop.Outbox:
    shape = (2, threads, block, size // threads + 2 * LANES)
    counts: Array = np.zeros((2, threads, block + barrier.LINE), np.int64)
    return loop.Outbox(counts, np.empty(shape, np.int32), np.empty(shape))


def _thread(number: int, words: Array, end: Array) -> loop.Thread:
    result, nothing, work = (aligned_zeros((fields * LANES,)) for fields in (1, 1, composed.WORK_FIELDS))
    return loop.Thread(number, words, end, result, nothing, work)
