"""Routers with virtual channels, and shared media. Buffers, credits and cores are those of `routers`.

An input has several buffers and one way into the switch, so arbitration takes two steps, as one round of iSLIP does.
Each output offers itself to one input in turn, and each input accepts one offer in turn. The packet then takes the
next buffer in turn that has room and is of its class. A shared medium lets only as many inputs accept as it has lanes.

Channel v of port p is buffer v × ports + p.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nmc.ir.arrays import Array
from nmc.ir.routing import EAST, NORTH, WEST
from nmc.jit import subkernel
from nmc.sim.mesh.calendar import NEVER, Calendar, schedule, take
from nmc.sim.mesh.records import ARRIVE, CORE_BITS, CREDIT, KIND_BITS, LOCAL, RETRY, SEND, SIDE_BITS, Tables
from nmc.sim.mesh.routers import (
    SIDE_MASK,
    enter,
    event_of,
    finish_sending,
    free_at,
    is_overdue,
    leave,
    pass_on,
    set_timeout,
    tail_of,
    wanted_outputs,
)

_index: Any = np.uint32
"""An index that is known to be unsigned spares each access a test."""


class Switches(NamedTuple):
    ports: Array
    """A SWITCH_PORT record for each port."""
    routers: Array
    """A SWITCH record for each router."""
    offering: Array
    """The routers with offers in this cycle."""
    of_class: Array
    """For each class, a bit for each of its channels."""
    class_of: Array
    """Of each channel."""


@subkernel
def cycle(mesh: Tables, switches: Switches, calendar: Calendar, now: int) -> None:
    status = mesh.status[0]
    while True:
        event = take(calendar, now)
        if not event:
            break
        number, kind = _index(event >> KIND_BITS), event & ((1 << KIND_BITS) - 1)
        if kind == ARRIVE:
            _request(mesh, switches, calendar, number, now)
        elif kind == RETRY:
            switches.ports[number].retrying = False
            _wake(mesh, number)
        elif kind == CREDIT:
            _credited(mesh, switches, calendar, number, now)
        elif kind == SEND:
            _send(mesh, switches, calendar, number, now)
        elif is_overdue(mesh, calendar, number, now):
            _drop(mesh, switches, calendar, number, now)
    for turn in range(status.arbiters):
        _offer(mesh, switches, calendar, mesh.arbiters[turn], now)
    for turn in range(status.offering):
        _accept_offers(mesh, switches, calendar, switches.offering[turn], now)
    status.arbiters = status.offering = 0


@subkernel
def _next_in_turn(bits: int, turn: int) -> int:
    later = bits & (-1 << turn)
    return int(trailing_zeros(later if later else bits))


@subkernel
def _buffer(mesh: Tables, port: int, channel: int) -> Any:
    return _index(channel * len(mesh.outputs) + port)


@subkernel
def _side(mesh: Tables, port: int) -> Any:
    return np.int64(mesh.inputs[port].side)


@subkernel
def _wake(mesh: Tables, number: int) -> None:
    status, output = mesh.status[0], mesh.outputs[number]
    if not output.awake:
        output.awake = True
        mesh.arbiters[status.arbiters] = number
        status.arbiters += 1


@subkernel
def _retry(switches: Switches, calendar: Calendar, number: int, time: int) -> None:
    if not switches.ports[number].retrying:
        switches.ports[number].retrying = True
        schedule(calendar, event_of(number, RETRY), time)


@subkernel
def _open_channels(mesh: Tables, calendar: Calendar, port: int, now: int) -> int:
    """A bit for each buffer of the port that can take a packet. Each of the others reports when it can."""
    found = 0
    for channel in range(mesh.status[0].channels):
        number = _buffer(mesh, port, channel)
        buffer = mesh.inputs[number]
        is_full = buffer.count == mesh.slots.shape[1]
        credited = NEVER if is_full else mesh.slots[number, tail_of(mesh, number)].time
        if credited <= now:
            found |= 1 << channel
        elif not buffer.awaited:
            buffer.awaited, buffer.starved = True, is_full
            if not is_full:
                schedule(calendar, buffer.feeder, credited)
    return found


@subkernel
def _credited(mesh: Tables, switches: Switches, calendar: Calendar, number: int, now: int) -> None:
    buffer = mesh.inputs[number]
    port = _index(buffer.first_port + buffer.side)
    buffer.awaited = False
    if buffer.side < mesh.status[0].links:
        _wake(mesh, _index(mesh.outputs[port].far))
    elif switches.ports[port].blocked:
        switches.ports[port].blocked = False
        schedule(calendar, event_of(port, SEND), now)


@subkernel
def _send(mesh: Tables, switches: Switches, calendar: Calendar, port: int, now: int) -> None:
    core, side = mesh.cores[port], switches.ports[port]
    route = mesh.packets[core.head].route
    if route != LOCAL:
        room = _open_channels(mesh, calendar, port, now)
        if not room:
            side.blocked = True
            return
        channel = _next_in_turn(room, side.entry_turn if core.port_free > mesh.status[0].wave_start else 0)
        side.entry_turn = channel + 1
        enter(mesh, calendar, _buffer(mesh, port, channel), core.head, route, now)
    finish_sending(mesh, calendar, port, now)


@subkernel
def _request(mesh: Tables, switches: Switches, calendar: Calendar, number: int, now: int) -> None:
    buffer = mesh.inputs[number]
    wanted = wanted_outputs(mesh, number)
    buffer.wanted, buffer.since = wanted, now
    if not wanted:
        leave(mesh, calendar, number, now)
        return
    switches.ports[_index(buffer.first_port + buffer.side)].asking |= 1 << buffer.channel
    buffer.onward = -1
    if wanted & mesh.status[0].classed_links:
        buffer.onward = switches.of_class[_onward_class(mesh, switches, number, trailing_zeros(wanted))]
    while wanted:
        output = _index(buffer.first_port + trailing_zeros(wanted))
        wanted &= wanted - 1
        mesh.outputs[output].requests |= 1 << buffer.side
        _wake(mesh, output)
    set_timeout(mesh, calendar, number, now)


@subkernel
def _onward_class(mesh: Tables, switches: Switches, number: int, direction: int) -> int:
    """See `Routing.classes`."""
    buffer = mesh.inputs[number]
    came_by_link = buffer.side < mesh.status[0].links
    present = int(switches.class_of[buffer.channel]) if came_by_link else 0
    is_along_x = direction in (EAST, WEST)
    if mesh.status[0].has_detours:
        return int(_offset(mesh, number, not is_along_x) != 0)
    if len(mesh.direction_table):
        had_descended = came_by_link and switches.ports[buffer.first_port + buffer.side].climbs
        return present + int(had_descended and switches.ports[buffer.first_port + direction].climbs)
    if came_by_link and buffer.side == direction ^ WEST:
        return present
    return int((_offset(mesh, number, is_along_x) < 0) == (direction <= NORTH))


@subkernel
def _offset(mesh: Tables, number: int, along_x: bool) -> int:
    """From a buffer's router to the target of its head packet."""
    buffer, shift = mesh.inputs[number], CORE_BITS if along_x else CORE_BITS + SIDE_BITS
    return int((mesh.slots[number, buffer.head].route >> shift & SIDE_MASK) - (buffer.address >> shift & SIDE_MASK))


@subkernel
def _drop(mesh: Tables, switches: Switches, calendar: Calendar, number: int, now: int) -> None:
    buffer = mesh.inputs[number]
    while buffer.wanted:
        side = trailing_zeros(buffer.wanted)
        mesh.outputs[buffer.first_port + side].dropped += 1
        _withdraw(mesh, switches, number, side)
    leave(mesh, calendar, number, now)


@subkernel
def _withdraw(mesh: Tables, switches: Switches, number: int, side: int) -> None:
    """The buffer no longer wants this output. Its input still asks for it if another of its buffers does."""
    buffer = mesh.inputs[number]
    port = _index(buffer.first_port + buffer.side)
    buffer.wanted &= ~(1 << side)
    if not buffer.wanted:
        switches.ports[port].asking &= ~(1 << buffer.channel)
    if not _wanting(mesh, switches, port, side, -1):
        mesh.outputs[_index(buffer.first_port + side)].requests &= ~(1 << buffer.side)


@subkernel
def _wanting(mesh: Tables, switches: Switches, port: int, side: int, room: int) -> int:
    """A bit for each channel of an input whose head packet wants this output, and may take one of `room` beyond it."""
    found, asking = 0, switches.ports[port].asking
    while asking:
        channel = trailing_zeros(asking)
        asking &= asking - 1
        buffer = mesh.inputs[_buffer(mesh, port, channel)]
        found |= ((buffer.wanted >> side & 1) & (buffer.onward & room != 0)) << channel
    return found


@subkernel
def _offer(mesh: Tables, switches: Switches, calendar: Calendar, number: int, now: int) -> None:
    status, output, out = mesh.status[0], mesh.outputs[number], switches.ports[number]
    output.awake = False
    if not output.requests:
        return
    if free_at(mesh, number) > now:
        _retry(switches, calendar, number, free_at(mesh, number))
        return
    out.room = _open_channels(mesh, calendar, _index(output.far), now) if output.far >= 0 else -1
    side, asking = _side(mesh, number), output.requests if out.room else 0
    while asking:
        winner = _next_in_turn(asking, output.turn if output.free > status.wave_start else 0)
        asking &= ~(1 << winner)
        port = _index(output.first_port + winner)
        source, ready = switches.ports[port], _wanting(mesh, switches, port, side, out.room)
        if not ready:
            continue
        channel = _next_in_turn(ready, source.channel_turn if source.free > status.wave_start else 0)
        # Most often the input wants no other output, and so need not wait for other offers.
        if source.asking == ready and not len(mesh.nodes) and not source.on_medium:
            source.accept_turn, source.channel_turn, source.free = side + 1, channel + 1, now + 1
            _cross(mesh, switches, calendar, _buffer(mesh, port, channel), number, now)
            if output.requests:
                _retry(switches, calendar, number, output.free)
        else:
            out.offered_to = channel
            source.offers |= 1 << side
            _note_offer(mesh, switches, _index(mesh.inputs[port].router), winner)
        return


@subkernel
def _note_offer(mesh: Tables, switches: Switches, router: int, side: int) -> None:
    status, switch = mesh.status[0], switches.routers[router]
    if not switch.offered:
        switches.offering[status.offering] = router
        status.offering += 1
    switch.offered |= 1 << side


@subkernel
def _accept_offers(mesh: Tables, switches: Switches, calendar: Calendar, router: int, now: int) -> None:
    status, switch = mesh.status[0], switches.routers[router]
    if switch.lanes and switch.busy_until <= now:
        switch.turn = switch.turn if switch.busy_until > status.wave_start else 0
        switch.free_lanes, switch.busy_until = switch.lanes, now + switch.interval
        status.quiet = max(status.quiet, switch.busy_until)
    while switch.offered:
        side = _next_in_turn(switch.offered, switch.turn)
        switch.offered &= ~(1 << side)
        port, again = _index(switch.first_port + side), now + 1
        offers = switches.ports[port].offers
        if not switch.lanes:
            _accept(mesh, switches, calendar, port, now)
        elif switch.free_lanes:
            switch.free_lanes, switch.turn = switch.free_lanes - 1, side + 1
            _accept(mesh, switches, calendar, port, now)
        else:
            again = switch.busy_until
        switches.ports[port].offers = 0
        while offers:
            number = _index(switch.first_port + trailing_zeros(offers))
            offers &= offers - 1
            if mesh.outputs[number].requests:
                _retry(switches, calendar, number, max(again, mesh.outputs[number].free))


@subkernel
def _accept(mesh: Tables, switches: Switches, calendar: Calendar, port: int, now: int) -> None:
    """One buffer sends, to every output that has offered itself to that buffer."""
    status, source, first_port = mesh.status[0], switches.ports[port], mesh.outputs[port].first_port
    chosen = _next_in_turn(source.offers, source.accept_turn if source.free > status.wave_start else 0)
    channel = switches.ports[first_port + chosen].offered_to
    source.accept_turn, source.channel_turn, source.free = chosen + 1, channel + 1, now + 1
    offers = source.offers
    while offers:
        number = _index(first_port + trailing_zeros(offers))
        offers &= offers - 1
        if switches.ports[number].offered_to == channel:
            _cross(mesh, switches, calendar, _buffer(mesh, port, channel), number, now)


@subkernel
def _cross(mesh: Tables, switches: Switches, calendar: Calendar, source: int, number: int, now: int) -> None:
    """The head packet of the buffer `source` takes the output `number`."""
    buffer, output, out = mesh.inputs[source], mesh.outputs[number], switches.ports[number]
    onward = _next_in_turn(out.room & buffer.onward, out.onward_turn if output.free > mesh.status[0].wave_start else 0)
    out.onward_turn = onward + 1 if output.far >= 0 else 0
    pass_on(mesh, calendar, source, number, _buffer(mesh, output.far, onward), now)
    _withdraw(mesh, switches, source, _side(mesh, number))
    if not buffer.wanted:
        leave(mesh, calendar, source, now)
