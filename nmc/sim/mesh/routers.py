"""Input-queued routers with credits and round-robin arbitration, driven by events.

Each cycle has two phases. First the events happen: cores send, packets reach the heads of their buffers, timeouts
pass. Then each output that is asked for picks one input. Whatever the second phase does takes at least a cycle to
be felt, so the order within a phase never shows.

A packet that wins an output goes into the next buffer at once, stamped with the time at which it arrives, and the
slot that it leaves is stamped with the time at which the credit is back. So neither links nor credits need events.
"""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nmc.ir.arrays import Array
from nmc.ir.routing import dimension_order
from nmc.jit import subkernel
from nmc.sim.mesh.calendar import Calendar, schedule, take
from nmc.sim.mesh.records import ARRIVE, CORE_BITS, KIND_BITS, LOCAL, RETRY, SEND, SIDE_BITS, TIME_OUT, Tables

SIDE_MASK, CORE_MASK = (1 << SIDE_BITS) - 1, (1 << CORE_BITS) - 1


@subkernel
def begin_wave(mesh: Tables, calendar: Calendar, start: int, work: int, first_packet: int, end_packet: int) -> None:
    status = mesh.status[0]
    status.wave_start = start
    status.quiet = max(status.quiet, start + work)
    for packet in range(first_packet, end_packet):
        _hand_to_source(mesh, calendar, packet)


@subkernel
def cycle(mesh: Tables, calendar: Calendar, now: int) -> None:
    status = mesh.status[0]
    while True:
        event = take(calendar, now)
        if not event:
            break
        port, kind = event >> KIND_BITS, event & ((1 << KIND_BITS) - 1)
        if kind == ARRIVE:
            _request(mesh, calendar, port, now)
        elif kind == RETRY:
            mesh.arbiters[status.arbiters] = port
            status.arbiters += 1
        elif kind == SEND:
            _send(mesh, calendar, port, now)
        elif is_overdue(mesh, calendar, port, now):
            _drop(mesh, calendar, port, now)
    for turn in range(status.arbiters):
        _arbitrate(mesh, calendar, mesh.arbiters[turn], now)
    status.arbiters = 0


@subkernel
def event_of(port: int, kind: int) -> int:
    return (port << KIND_BITS) + kind


@subkernel
def _hand_to_source(mesh: Tables, calendar: Calendar, number: int) -> None:
    status, packet = mesh.status[0], mesh.packets[number]
    core = mesh.cores[packet.source]
    packet.release += status.wave_start
    packet.due += status.wave_start
    if core.waiting:
        mesh.packets[core.tail].following = number
    else:
        core.head = number
        _prepare(mesh, calendar, packet.source)
    core.tail = number
    core.waiting += 1
    status.under_way += 1


@subkernel
def _prepare(mesh: Tables, calendar: Calendar, port: int) -> None:
    core = mesh.cores[port]
    packet = mesh.packets[core.head]
    ready = max(core.sending_until, packet.release) + packet.before
    schedule(calendar, event_of(port, SEND), ready if packet.route == LOCAL else max(ready, core.port_free))


@subkernel
def _send(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    """A core that cannot send stands still, and all its later packets wait with it."""
    core = mesh.cores[port]
    route = mesh.packets[core.head].route
    if route != LOCAL:
        if not _has_credit(mesh, calendar, port, now):
            return
        enter(mesh, calendar, port, core.head, route, now)
    finish_sending(mesh, calendar, port, now)


@subkernel
def finish_sending(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    """The core's next packet has entered its router, or needs none."""
    status, core = mesh.status[0], mesh.cores[port]
    packet = mesh.packets[core.head]
    if packet.route == LOCAL:
        _receive(mesh, port, core.head, packet.flow, now + 1)
        status.under_way -= 1
    else:
        core.port_free = now + 1
        core.sent += 1
    core.sending_until = now + packet.after
    status.quiet = max(status.quiet, core.sending_until)
    core.head = packet.following
    core.waiting -= 1
    if core.waiting:
        _prepare(mesh, calendar, port)


@subkernel
def tail_of(mesh: Tables, port: int) -> int:
    depth, tail = mesh.slots.shape[1], np.int64(mesh.inputs[port].head + mesh.inputs[port].count)
    return int(tail - depth if tail >= depth else tail)


@subkernel
def _has_credit(mesh: Tables, calendar: Calendar, port: int, now: int) -> bool:
    """Whether the buffer can take a packet. If not, its feeder is woken when it can."""
    buffer = mesh.inputs[port]
    if buffer.count == mesh.slots.shape[1]:
        buffer.starved = True
        return False
    credited = mesh.slots[port, tail_of(mesh, port)].time
    if credited > now:
        schedule(calendar, buffer.feeder, credited)
    return bool(credited <= now)


@subkernel
def enter(mesh: Tables, calendar: Calendar, port: int, packet: int, route: int, time: int) -> None:
    buffer, slot = mesh.inputs[port], mesh.slots[port, tail_of(mesh, port)]
    slot.time, slot.packet, slot.route = time, packet, route
    buffer.count += 1
    if buffer.count == 1:
        schedule(calendar, event_of(port, ARRIVE), max(time, buffer.since))


@subkernel
def leave(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    status, buffer = mesh.status[0], mesh.inputs[port]
    credited = mesh.slots[port, buffer.head].time = now + buffer.credit_delay
    status.quiet = max(status.quiet, credited)
    status.under_way -= 1
    buffer.head = buffer.head + 1 if buffer.head + 1 < mesh.slots.shape[1] else 0
    buffer.count -= 1
    buffer.since = now + 1
    if buffer.count:
        schedule(calendar, event_of(port, ARRIVE), max(mesh.slots[port, buffer.head].time, buffer.since))
    if buffer.starved:
        buffer.starved = False
        schedule(calendar, buffer.feeder, credited)


@subkernel
def wanted_outputs(mesh: Tables, port: int) -> int:
    buffer = mesh.inputs[port]
    route = mesh.slots[port, buffer.head].route
    if len(mesh.nodes):
        return int(mesh.nodes[route].outputs)
    there, here = route >> CORE_BITS, buffer.address >> CORE_BITS
    if there == here:
        return int(1 << (mesh.status[0].links + (route & CORE_MASK)))
    x, y = there & SIDE_MASK, there >> SIDE_BITS
    if len(mesh.direction_table):
        return int(1 << mesh.direction_table[y * mesh.grid.width + x, buffer.router])
    here_x, here_y = here & SIDE_MASK, here >> SIDE_BITS
    return 1 << dimension_order(mesh.grid, here_x, here_y, x - here_x, y - here_y)


@subkernel
def _request(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    status, buffer = mesh.status[0], mesh.inputs[port]
    wanted = wanted_outputs(mesh, port)
    buffer.wanted, buffer.since = wanted, now
    if not wanted:
        leave(mesh, calendar, port, now)
    while wanted:
        number = buffer.first_port + trailing_zeros(wanted)
        wanted &= wanted - 1
        output = mesh.outputs[number]
        output.requests |= 1 << buffer.side
        if not output.awake:
            output.awake = True
            mesh.arbiters[status.arbiters] = number
            status.arbiters += 1
    set_timeout(mesh, calendar, port, now)


@subkernel
def set_timeout(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    status, buffer = mesh.status[0], mesh.inputs[port]
    if status.drop_cycles and not buffer.timed:
        buffer.timed = True
        schedule(calendar, event_of(port, TIME_OUT), now + status.drop_cycles)


@subkernel
def is_overdue(mesh: Tables, calendar: Calendar, port: int, now: int) -> bool:
    """The timeout may have been set for an earlier packet, in which case it is put off."""
    buffer = mesh.inputs[port]
    deadline = buffer.since + mesh.status[0].drop_cycles
    buffer.timed = buffer.wanted != 0 and deadline > now
    if buffer.timed:
        schedule(calendar, event_of(port, TIME_OUT), deadline)
    return bool(buffer.wanted != 0 and not buffer.timed)


@subkernel
def _drop(mesh: Tables, calendar: Calendar, port: int, now: int) -> None:
    buffer = mesh.inputs[port]
    while buffer.wanted:
        output = mesh.outputs[buffer.first_port + trailing_zeros(buffer.wanted)]
        output.requests &= ~(1 << buffer.side)
        output.dropped += 1
        buffer.wanted &= buffer.wanted - 1
    leave(mesh, calendar, port, now)


@subkernel
def free_at(mesh: Tables, number: int) -> int:
    """When an output can send again. One that feeds a core also waits for a place in its queue."""
    output = mesh.outputs[number]
    free: int = output.free
    if output.far < 0:
        free = max(free, mesh.core_queues[number, mesh.cores[number].queue_slot])
    return free


@subkernel
def _arbitrate(mesh: Tables, calendar: Calendar, number: int, now: int) -> None:
    output, free = mesh.outputs[number], free_at(mesh, number)
    if not output.requests:
        output.awake = False
    elif free > now:
        schedule(calendar, event_of(number, RETRY), free)
    elif output.far < 0 or _has_credit(mesh, calendar, output.far, now):
        _grant(mesh, calendar, number, now)
        output.awake = output.requests != 0
        if output.awake:
            schedule(calendar, event_of(number, RETRY), output.free)


@subkernel
def _grant(mesh: Tables, calendar: Calendar, number: int, now: int) -> None:
    status, output = mesh.status[0], mesh.outputs[number]
    # Every wave starts with the same priorities, so that steps can be simulated apart.
    in_turn = output.requests & (-1 << output.turn) if output.free > status.wave_start else 0
    winner = trailing_zeros(in_turn if in_turn else output.requests)
    output.requests &= ~(1 << winner)
    port = output.first_port + winner
    buffer = mesh.inputs[port]
    pass_on(mesh, calendar, port, number, output.far, now)
    buffer.wanted &= ~(1 << (number - output.first_port))
    if not buffer.wanted:
        leave(mesh, calendar, port, now)


@subkernel
def pass_on(mesh: Tables, calendar: Calendar, port: int, number: int, far_buffer: int, now: int) -> None:
    """Send a copy of the packet at the head of a buffer through the output `number`."""
    status, buffer, output = mesh.status[0], mesh.inputs[port], mesh.outputs[number]
    slot = mesh.slots[port, buffer.head]
    output.turn, output.free = buffer.side + 1, now + output.interval
    output.load += 1
    status.quiet = max(status.quiet, output.free)
    if status.hops < len(mesh.hops):
        hop = mesh.hops[status.hops]
        hop.packet, hop.output, hop.since, hop.time = slot.packet, number, slot.time, now
        status.hops += 1
    if output.far < 0:
        _deliver(mesh, number, slot.packet, slot.route, now + output.delay)
        return
    onward = _child(mesh.nodes, slot.route, number - output.first_port) if len(mesh.nodes) else slot.route
    enter(mesh, calendar, far_buffer, slot.packet, onward, now + output.delay)
    status.under_way += 1


@subkernel
def _child(nodes: Array, node: int, side: int) -> int:
    child: int = nodes[node].child
    earlier_links = nodes[node].outputs & ((1 << side) - 1)
    while earlier_links:
        child, earlier_links = nodes[child].sibling, earlier_links & (earlier_links - 1)
    return child


@subkernel
def _deliver(mesh: Tables, number: int, packet: int, route: int, arrival: int) -> None:
    status, core = mesh.status[0], mesh.cores[number]
    side = number - mesh.outputs[number].first_port
    flow = mesh.packets[packet].flow
    if len(mesh.nodes):
        flow += mesh.nodes[route].leaf
        earlier_cores = (mesh.nodes[route].outputs & ((1 << side) - 1)) >> status.links
        while earlier_cores:
            flow, earlier_cores = flow + 1, earlier_cores & (earlier_cores - 1)
    mesh.core_queues[number, core.queue_slot] = _receive(mesh, number, packet, flow, arrival)
    core.queue_slot = core.queue_slot + 1 if core.queue_slot + 1 < mesh.core_queues.shape[1] else 0


@subkernel
def _receive(mesh: Tables, port: int, packet: int, flow: int, arrival: int) -> int:
    """A core works through its packets in order, so when it starts on this one is already known."""
    status, core = mesh.status[0], mesh.cores[port]
    start: int = max(arrival, core.receiving_until)
    core.receiving_until = start + mesh.service[flow]
    status.quiet = max(status.quiet, core.receiving_until)
    delivery = mesh.deliveries[status.deliveries]
    delivery.packet, delivery.flow, delivery.arrival, delivery.finish = packet, flow, arrival, core.receiving_until
    status.deliveries += 1
    return start
