"""The simulator's main loop, for routers with one buffer at each input and for those with channels."""

from __future__ import annotations

from nmc.ir.arrays import Array
from nmc.jit import lean_kernel
from nmc.sim.mesh import channels, routers
from nmc.sim.mesh.calendar import NEVER, Calendar, next_time
from nmc.sim.mesh.records import Tables


@lean_kernel
def run_waves(
    mesh: Tables,
    switches: channels.Switches | None,
    calendar: Calendar,
    first: Array,
    work: Array,
    opens: Array,
    closes: Array,
    ends: Array,
) -> int:
    """See `Transit.run`. Returns how many waves ended without a stall. Only one kind of router is compiled in."""
    status, end = mesh.status[0], 0
    for wave in range(len(work)):
        routers.begin_wave(mesh, calendar, max(end, opens[wave]), work[wave], first[wave], first[wave + 1])
        while status.under_way:
            now = next_time(calendar)
            if now == NEVER:
                return wave
            if now >= closes[wave]:
                break
            if switches is None:
                routers.cycle(mesh, calendar, now)
            else:
                channels.cycle(mesh, switches, calendar, now)
        end = ends[wave] = closes[wave] if status.under_way else min(status.quiet, closes[wave])
    return len(work)
