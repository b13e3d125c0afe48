"""Estimates of what reading the arrays costs: energy, and the life of their cells."""

from __future__ import annotations

import numpy as np

from nmc.ir.mapping import Problem
from nmc.passes.program import Program
from nmc.targets.crossbar import devices
from nmc.targets.crossbar.features import learners
from nmc.targets.crossbar.files import Arrays
from nmc.targets.crossbar.settings import CrossbarSettings


def read_energy_pj(chip: CrossbarSettings, arrays: Arrays, problem: Problem) -> float:
    """Over the whole activity. Every cell of a driven row conducts. Wires and drift only lower this figure."""
    device, total = chip.device, 0.0
    for index, cells in enumerate(arrays.conductance_us):
        if arrays.stuck is not None:
            cells = devices.with_stuck(cells, arrays.stuck[index], device.g_min_us, device.g_max_us)
        total += float(np.sum(arrays.row_rate[index] * cells.sum(axis=1, dtype=np.float64)))
    return total * problem.activity.steps * chip.array.read_volts**2 * chip.array.pulse_ns * 1e-3


def lifetime_steps(chip: CrossbarSettings, arrays: Arrays, writes_per_step: float = 0.0) -> float:
    """Until the first cell of a used column has taken all the pulses that it endures.

    Writes, by swaps or by learning, are taken to fall on that same cell.
    """
    nearest_used = (arrays.column_slot >= 0).argmax(axis=1)
    wear = (arrays.row_rate / devices.endurance(chip.device, chip.array).T[nearest_used]).max(initial=0)
    wear += writes_per_step / chip.device.write_endurance
    return float(1 / wear) if wear else np.inf


def learning_writes_per_step(program: Program) -> float | None:
    """Of the synapse that is programmed anew most often, in any sample. None if nothing learns."""
    if not (learning := learners(program.network)):
        return None
    run = program.profile.run
    return max(float(run.peaks[name]["writes"].max()) for name in learning) / run.chip_steps
