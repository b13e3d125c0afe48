"""Send every spike of a run through the routers and cores of its machine.

First every step runs until its packets are in, as under a barrier. If each step fits the tick and nothing is dropped,
a fixed tick behaves the same. Otherwise the network runs again, fed by the mesh.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numba
import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.ir.findings import Bottleneck
from nmc.ir.machine import Machine
from nmc.ir.mapping import Hardware
from nmc.ir.routing import Routing
from nmc.ir.schedule import Timeline
from nmc.jit import Item, Result, thread_map
from nmc.sim.mesh.closed_loop import ClosedLoop
from nmc.sim.mesh.recording import Recording
from nmc.sim.mesh.safe_tick import shortest_safe_tick
from nmc.sim.mesh.tally import Tally
from nmc.sim.mesh.trace import Trace
from nmc.sim.mesh.transit import MeshError, Transit
from nmc.sim.mesh.workload import Workload
from nmc.sim.network import Run
from nmc.sim.sharing.trace import TimelineTrace

MAX_TICK, ROUNDING = 10**12, 1e-6
BATCHES_PER_THREAD = 8


@dataclass(frozen=True, eq=False)
class MeshRun:
    """A run on the cycle-level simulator, as `nmc.replay` returns it."""

    run: Run
    """The spikes that the machine really fires: those of the given run, unless packets were late or lost."""
    faults: tuple[str, ...]
    """A sentence on each thing that went wrong, such as late packets."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Empty after a stall or a broken route."""
    latency_histogram: tuple[Array, Array] = field(default_factory=lambda: (np.zeros(0, np.int64), np.zeros(1)))
    """Packets, and the edges of their bins in nanoseconds."""
    link_load: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The packets that crossed each (router, direction)."""
    step_times: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """(samples, steps): the nanoseconds until each step's work and barriers were done, or its tick was over."""
    trace: Trace | TimelineTrace | None = None
    """The start of the run, hop by hop, if that was asked for."""
    bottleneck: Bottleneck | None = None
    """Under a barrier."""
    timeline: Timeline | None = None
    """The start of the run, where cores are shared in time."""


@dataclass(frozen=True, eq=False)
class _Outcome:
    run: Run
    tally: Tally
    step_cycles: Array
    idle_cycles: Array
    """The rest of each step's tick, where that was not simulated."""
    late: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    overruns: Array = field(default_factory=lambda: np.zeros(0, np.int32))


def replay(machine: Machine, run: Run, hardware: Hardware, routing: Routing, traced_hops: int = 0) -> MeshRun:
    """`run` is the simulation of `machine.network`, in which every spike arrives in time."""
    noc = hardware.noc
    tick = _tick_cycles(noc.tick_ns / noc.cycle_ns) if noc.tick_ns else None
    try:
        recording = Recording(Workload(machine, hardware, routing), run)
        outcome = _step_by_step(recording, tick, traced_hops)
        lossy, overlaps = outcome.tally.lost > 0, outcome.idle_cycles.min() < 0
        safe = shortest_safe_tick(recording, outcome.step_cycles, tick) if tick and not lossy else None
        if lossy or overlaps:
            outcome = _fed_by_the_mesh(recording, tick, traced_hops)
    except MeshError as fault:
        return MeshRun(run, (str(fault),))
    return _measured(outcome, safe * noc.cycle_ns if safe else None)


def _tick_cycles(cycles: float) -> int:
    if not 1 - ROUNDING <= cycles <= MAX_TICK:
        raise InputError(f"noc.tick_ns is {cycles:.3g} times noc.cycle_ns; it must be 1 to {MAX_TICK:,} times as long")
    return math.floor(cycles + ROUNDING)


def _step_by_step(recording: Recording, tick: int | None, traced_hops: int) -> _Outcome:
    """Steps that start from an empty mesh are independent, so batches of them run in parallel."""
    workload, per_step = recording.workload, recording.workload.waves_per_step

    def run_steps(steps: range) -> tuple[Transit, Array]:
        transit = Transit(workload.wiring, workload.service, 0 if steps.start else traced_hops)
        ends = transit.run(recording.waves(steps))
        return transit, np.diff(ends[per_step - 1 :: per_step], prepend=0)

    tally = Tally(workload, recording.run.chip_steps)
    tally.spikes += recording.spikes
    cycles = np.concatenate(_tallied(tally, run_steps, recording.batches(least=traced_hops), BATCHES_PER_THREAD))
    return _Outcome(recording.run, tally, cycles, float(tick) - cycles if tick else np.zeros(len(cycles)))


def _fed_by_the_mesh(recording: Recording, tick: int | None, traced_hops: int) -> _Outcome:
    loop, tally = ClosedLoop(recording, tick, traced_hops), Tally(recording.workload, recording.run.chip_steps)
    samples = _tallied(tally, loop.run, range(recording.run.samples), per_thread=1)
    tally.spikes += sum(sample.spikes for sample in samples)
    late = np.concatenate([np.zeros(0, np.int32), *(flows for sample in samples for flows in sample.late)])
    overruns = np.array([port for sample in samples for port in sample.overruns], np.int32)
    cycles = np.concatenate([sample.step_cycles for sample in samples])
    run = loop.spikes(samples) if len(late) or tally.lost else recording.run
    return _Outcome(run, tally, cycles, np.zeros(len(cycles)), late, overruns)


def _tallied(
    tally: Tally, work: Callable[[Item], tuple[Transit, Result]], jobs: Sequence[Item], per_thread: int
) -> list[Result]:
    """Jobs run a few at a time, since each holds all its packets until they are tallied."""
    results, at_once = [], per_thread * numba.config.NUMBA_NUM_THREADS
    for first in range(0, len(jobs), at_once):
        for transit, result in thread_map(work, jobs[first : first + at_once]):
            tally.add(transit)
            results.append(result)
    return results


def _measured(outcome: _Outcome, safe_ns: float | None) -> MeshRun:
    tally, workload, noc = outcome.tally, outcome.tally.workload, outcome.tally.workload.wiring.noc
    faults = tuple(_faults(outcome, safe_ns))
    if noc.tick_ns and not faults:
        safe_ns = min(safe_ns or noc.tick_ns, noc.tick_ns)
    barriers_ns = 0.0 if noc.tick_ns else noc.barrier_ns * workload.waves_per_step
    step_times = outcome.step_cycles.reshape(outcome.run.samples, -1) * noc.cycle_ns + barriers_ns
    step_time = noc.tick_ns or float(step_times.mean())
    metrics = {
        "step_time_ns": step_time,
        "worst_step_time_ns": noc.tick_ns or step_times.max(),
        **({"shortest_tick_ns": safe_ns} if safe_ns else {}),
        "late_packets": len(outcome.late),
        **tally.traffic(),
        **tally.energy(outcome.run, step_time * step_times.size),
    }
    skipped_ns = np.append(0.0, np.cumsum(outcome.idle_cycles * noc.cycle_ns + barriers_ns))
    trace = Trace(tally.traced, workload.flows.core, skipped_ns) if tally.traced else None
    named = {f"sim_{name}": float(value) for name, value in metrics.items()}
    bottleneck = (
        None if noc.tick_ns else tally.bottleneck(int(outcome.step_cycles.sum()), barriers_ns * step_times.size)
    )
    return MeshRun(outcome.run, faults, named, tally.histogram(), tally.link_load, step_times, trace, bottleneck)


def _faults(outcome: _Outcome, safe_ns: float | None) -> Iterator[str]:
    tally, flows, wiring = outcome.tally, outcome.tally.workload.flows, outcome.tally.workload.wiring
    tick = f"the tick of {wiring.noc.tick_ns or 0:,.10g} ns"
    drops = "packets drop however long a step lasts, so raise noc.drop_cycles or spread the traffic"
    remedy = f"the shortest safe tick is {safe_ns:,.10g} ns" if safe_ns else drops
    if len(outcome.overruns):
        core = wiring.describe(int(np.bincount(outcome.overruns).argmax()))
        yield f"{core} cannot update its neurons and send their spikes within {tick}; {remedy}"
    if len(outcome.late):
        source = flows.port[np.searchsorted(flows.start, outcome.late, "right") - 1].astype(np.int64)
        pairs, counts = np.unique(source << 32 | wiring.core_port(flows.core[outcome.late]), return_counts=True)
        sender, receiver = map(wiring.describe, divmod(int(pairs[counts.argmax()]), 1 << 32))
        yield (
            f"{_packets(len(outcome.late))} came too late for {tick}, most often from {sender} to {receiver}; "
            f"the bottleneck is {tally.busiest()}; {remedy}"
        )
    if tally.lost:
        yield (
            f"routers dropped {_packets(tally.lost)} that had waited {wiring.noc.drop_cycles:,} cycles, most often "
            f"for {wiring.describe(int(tally.dropped.argmax()))}; the bottleneck is {tally.busiest()}; {remedy}"
        )


def _packets(count: int) -> str:
    return f"{count:,} packet" + "s" * (count != 1)
