"""The machine that a change to more cores needs."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from nmc.build.advice.subject import Subject
from nmc.errors import NmcError
from nmc.ir.fabric import Fabric
from nmc.targets import registry


def machine_for(subject: Subject, cores: int) -> tuple[Fabric, dict[str, Any]] | None:
    """A machine with so many cores, or as many as can be had, and the settings that give it."""
    chip, present = subject.chip, subject.program.placement.topology
    is_sized = bool(chip.mesh.width and chip.mesh.height)
    if chip.fabric.is_sized_by_graph or (is_sized and (chip.fixed_fabric or cores <= present.live.sum())):
        return present, {}
    with suppress(NmcError):  # not every target can grow
        growing = registry.target(chip, {"mesh.width": None, "mesh.height": None}) if is_sized else chip
        larger = growing.topology(cores)
        size = {"mesh.width": larger.width, "mesh.height": larger.height}
        is_new = (larger.width, larger.height) != (present.width, present.height) or not present.chip
        return registry.target(chip, size).topology(cores), size if is_new else {}
    return None
