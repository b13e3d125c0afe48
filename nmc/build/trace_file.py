"""The file that `--trace` writes."""

from __future__ import annotations

from pathlib import Path

from nmc.build.folder import claim_file, opens_with, replacing
from nmc.errors import InputError
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.mesh.trace import OPENING, TRACED_HOPS, Trace
from nmc.sim.sharing.trace import TimelineTrace


def hops_for(path: Path | None) -> int:
    """How many router crossings to trace. This refuses to replace anything but an earlier trace."""
    if path is None:
        return 0
    claim_file(path, lambda found: opens_with(found, OPENING), "a trace of nmc's", "--trace")
    return TRACED_HOPS


def save(path: Path | None, trace: Trace | TimelineTrace | None) -> None:
    if path and trace:
        with replacing(path) as file:
            file.write(trace.to_json().encode())


def save_replay(path: Path | None, replayed: MeshRun) -> None:
    if path and not (replayed.metrics or replayed.faults):
        raise InputError("this build's chip has no routers, so there are no packets to trace; leave out --trace")
    save(path, replayed.trace)
