"""The whole of `Engine.advance` as one kernel, which several threads can run together.

Each thread updates its own share of every population, meets the others, and then delivers everyone's spikes to its
own share. Every sum thus has the engine's order, and the result does not depend on the number of threads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from nmc.ir.arrays import Array
from nmc.ir.rows import Rows
from nmc.jit import lean_kernel, subkernel
from nmc.jit.barrier import ABANDONED, CROWDED, look, meet, publish
from nmc.jit.shelf import Shelf, item
from nmc.sim import alike, composed, continuous, pairs, updates
from nmc.sim.delivery import Share, deliver_within, list_events, non_zero
from nmc.sim.updates import LANES

SOURCE, PLAIN, COMPOSED, CONTINUOUS = range(4)


class Span(NamedTuple):
    first: int
    end: int


class Outbox(NamedTuple):
    """A population's events in the current block, by (turn, thread, step). Blocks take the two turns in turn."""

    counts: Array
    neuron: Array
    value: Array


class Log(NamedTuple):
    """A population's events since the kernel began. For a source, those that it is to play."""

    start: Array
    """Where each step's begin."""
    neuron: Array
    value: Array


class Probes(NamedTuple):
    """Tile t has the probes start[t] .. start[t + 1]. Each copies a place in its state to a column of the trace."""

    start: Array
    place: Array
    column: Array
    trace: Array


class Stage(NamedTuple):
    """One thread's part in a population."""

    kind: int
    model: int
    """Its place on the shelf of that kind."""
    is_alike: bool
    """Whether the kernels of `alike` can update its whole tiles."""
    share: Span
    ring: Array
    states: Array
    outbox: Outbox
    log: Log
    is_logged: bool
    probes: Probes
    links: Span
    pairings: Span


class Link(NamedTuple):
    rows: Rows
    ring: Array
    receptor: int
    share: Share


class Pairing(NamedTuple):
    """One end of a projection with STDP."""

    is_source: bool
    link: Link
    state: pairs.PairState


class Plain(NamedTuple):
    models: Array
    reset: int
    multi_spike: bool


class Composed(NamedTuple):
    tiles: composed.Tiles
    reset: int
    multi_spike: bool
    graded: bool


class Continuous(NamedTuple):
    tiles: composed.Tiles
    work: continuous.Work
    kind: int
    reset: int
    gentle: bool


class Thread(NamedTuple):
    number: int
    barrier: Array
    end: Array
    """Shared: the step at which all stop. Thread 0 brings it forward when a log is nearly full or a core is lost."""
    result: Array
    """Room for a tile's output in one step."""
    nothing: Array
    """A tile's input to a receptor that nothing feeds."""
    work: Array


class Block(NamedTuple):
    step: int
    length: int
    done: int
    """Steps since the kernel began."""
    turn: int


@subkernel
def _alike_step(thread: Thread, stage: Stage, index: int, ports: alike.Ports, plain: Any, solved: Any) -> int:
    """The number of spikes, or TOO_STIFF if the tile has not been updated."""
    if plain is not None and stage.kind == PLAIN:
        return alike.currents_step(item(plain, stage.model).models[0], stage.states[index], ports)
    if solved is not None and stage.kind == CONTINUOUS:
        tiles = item(solved, stage.model).tiles
        return alike.conductances_step(composed.tile_of(tiles, 0), composed.tile_of(tiles, index), ports, thread.work)
    return alike.TOO_STIFF


@subkernel
def _general_step(
    thread: Thread, stage: Stage, first: int, drive: Array, result: Array, plain: Any, linear: Any, solved: Any
) -> bool:
    """One step of the tile that begins at neuron `first`. False if a neuron could not be solved."""
    index = first // LANES
    if plain is not None and stage.kind == PLAIN:
        models, reset, multi_spike = item(plain, stage.model)
        updates.leaky_step(models[index % len(models)], stage.states[index], reset, multi_spike, drive, first, result)
    if linear is not None and stage.kind == COMPOSED:
        tiles, reset, multi_spike, graded = item(linear, stage.model)
        tile = composed.tile_of(tiles, index)
        composed.linear_step(tile, thread.work, reset, multi_spike, graded, drive, first, result)
    if solved is not None and stage.kind == CONTINUOUS:
        tiles, work, kind, reset, gentle = item(solved, stage.model)
        return continuous.tile_step(composed.tile_of(tiles, index), work, kind, reset, gentle, drive, first, result)
    return True


@subkernel
def _clear(drive: Array, first: int, lanes: int) -> None:
    for receptor in range(len(drive)):
        used = drive[receptor, first:]
        for j in range(lanes):
            used[j] = 0.0


@subkernel
def _update(thread: Thread, stage: Stage, block: Block, plain: Any, linear: Any, solved: Any) -> bool:
    """Tile by tile, so that a tile stays in the cache for the whole block. False if a neuron could not be solved."""
    outbox, probes, slot = stage.outbox, stage.probes, block.step % len(stage.ring)
    counts = outbox.counts[block.turn, thread.number]
    neuron, value = outbox.neuron[block.turn, thread.number], outbox.value[block.turn, thread.number]
    for step in range(block.length):
        counts[step] = 0
    for first in range(stage.share.first, stage.share.end, LANES):
        index, result = first // LANES, thread.result[: min(LANES, stage.share.end - first)]
        for step in range(block.length):
            drive, found, listed = stage.ring[slot + step], alike.TOO_STIFF, counts[step]
            if stage.is_alike and len(result) == LANES:
                second = drive[1, first:] if len(drive) > 1 else thread.nothing
                ports = alike.Ports(
                    drive[0, first:], second, block.step + step, first, neuron[step, listed:], value[step, listed:]
                )
                found = _alike_step(thread, stage, index, ports, plain, solved)
            if found == alike.TOO_STIFF:
                if not _general_step(thread, stage, first, drive, result, plain, linear, solved):
                    return False
                _clear(drive, first, len(result))
                found = non_zero(result)
                list_events(result, first, neuron[step], value[step], listed, listed + found)
            counts[step] += found
            for probe in range(probes.start[index], probes.start[index + 1]):
                probes.trace[block.done + step, probes.column[probe]] = stage.states[index, probes.place[probe]]
    return True


@subkernel
def _parts(stage: Stage) -> int:
    """In how many parts a step's events come."""
    return 1 if stage.kind == SOURCE else int(stage.outbox.counts.shape[1])


@subkernel
def _events(stage: Stage, block: Block, step: int, part: int) -> tuple[Array, Array]:
    if stage.kind == SOURCE:
        first, end = stage.log.start[block.done + step], stage.log.start[block.done + step + 1]
        return stage.log.neuron[first:end], stage.log.value[first:end]
    outbox, count = stage.outbox, stage.outbox.counts[block.turn, part, step]
    return outbox.neuron[block.turn, part, step, :count], outbox.value[block.turn, part, step, :count]


@subkernel
def _deliver(stage: Stage, block: Block, link: Link) -> None:
    for step in range(block.length):
        for part in range(_parts(stage)):
            neuron, value = _events(stage, block, step, part)
            if len(neuron):
                deliver_within(neuron, value, link.rows, link.ring, link.receptor, block.step + step, link.share)


@subkernel
def _pair(stage: Stage, block: Block, pairing: Pairing) -> None:
    link, state = pairing.link, pairing.state
    for step in range(block.length):
        for part in range(_parts(stage)):
            (neuron, value), now = _events(stage, block, step, part), block.step + step
            if pairing.is_source:
                pairs.send_pairs(state, neuron, value, link.rows, link.ring, link.receptor, now, link.share)
            else:
                pairs.remember(state, neuron, value, now, link.share.first, link.share.end)


@subkernel
def _log(stage: Stage, block: Block) -> None:
    log = stage.log
    for step in range(block.length):
        end = log.start[block.done + step]
        for part in range(_parts(stage)):
            neuron, value = _events(stage, block, step, part)
            for event in range(len(neuron)):
                log.neuron[end + event] = neuron[event]
                log.value[end + event] = value[event]
            end += len(neuron)
        log.start[block.done + step + 1] = end


@subkernel
def _is_nearly_full(stages: Shelf, pairings: Any, block: Block, longest: int) -> bool:
    """Whether the block after this one might not fit."""
    for index in range(len(stages.memory)):
        stage = item(stages, index)
        most = 2 * longest * stage.ring.shape[2]
        if stage.is_logged and stage.log.start[block.done] + most > len(stage.log.neuron):
            return True
    if pairings is not None:
        for index in range(len(pairings.memory)):
            state = item(pairings, index).state
            if state.remembered[0] + 2 * longest * len(state.history.latest) > len(state.history.step):
                return True
    return False


@lean_kernel
def run(
    thread: Thread,
    first_step: int,
    longest: int,
    stages: Shelf,
    links: Any,
    pairings: Any,
    plain: Any,
    linear: Any,
    solved: Any,
) -> bool:
    """Run blocks of up to `longest` steps. The last five are shelves, or None. False if the work was abandoned."""
    step, turn = first_step, 0
    while True:
        end = look(thread.end, 0)
        if step >= end:
            return True
        block = Block(step, min(longest - step % longest, end - step), step - first_step, turn)
        if thread.number == 0 and (look(thread.barrier, CROWDED) or _is_nearly_full(stages, pairings, block, longest)):
            publish(thread.end, 0, step + block.length)
        for index in range(len(stages.memory)):
            stage = item(stages, index)
            if stage.kind != SOURCE:
                if not _update(thread, stage, block, plain, linear, solved):
                    publish(thread.barrier, ABANDONED, 1)
                    return False
                if not meet(thread.barrier, thread.number):
                    return False
            if links is not None:
                for link in range(stage.links.first, stage.links.end):
                    _deliver(stage, block, item(links, link))
            if pairings is not None:
                for pairing in range(stage.pairings.first, stage.pairings.end):
                    _pair(stage, block, item(pairings, pairing))
            if stage.is_logged and thread.number == 0:
                _log(stage, block)
        step, turn = step + block.length, 1 - turn
