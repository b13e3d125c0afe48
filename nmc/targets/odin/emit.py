"""Write the SPI frames that program the core, and the address events that drive it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.spikes import Raster
from nmc.sim.network import Run
from nmc.targets.odin import files
from nmc.targets.odin.neuron import BISTABILITY, LEAK, NEURON, CoreState
from nmc.targets.odin.rows import NO_ROW, Crossbar
from nmc.targets.odin.settings import ROWS


def emit(crossbar: Crossbar, tiny: bool, run: Run, folder: Path) -> None:
    """`run` gives the spikes of the sources."""
    used_rows = max(len(crossbar.core.neurons), 1 + int(max(crossbar.rows.max(), *crossbar.each_step, 0)))
    text = "".join(f"{frame:010x}\n" for frame in frames(crossbar.core, tiny, used_rows))
    (folder / files.SPI).write_text(text, encoding="ascii")
    ports = {
        "version": files.VERSION,
        "each_step": words(crossbar.each_step, tiny).tolist(),
        "sources": [words(rows[rows != NO_ROW], tiny).tolist() for rows in crossbar.rows[crossbar.slot < 0]],
        "bistability": crossbar.bistability,
    }
    (folder / files.PORTS).write_text(json.dumps(ports), encoding="ascii")
    sources = [run.rasters[each.name] for each in run.network.populations if each.model.is_source]
    spikes, parts = Raster.side_by_side(sources or [Raster.silent(run.samples, run.steps)]), []
    for sample in range(run.samples):
        step, event = crossbar.events(spikes.window(0, run.steps, slice(sample, sample + 1)))
        parts.append(np.column_stack([np.full_like(step, sample), step, words(event, tiny)]))
    np.save(folder / files.EVENTS, np.concatenate(parts).astype(np.int32))


def words(events: Array, tiny: bool) -> Array:
    form = files.format_of(tiny)
    spikes = events << form.spike_shift | form.spike_suffix
    return np.asarray(
        np.select([events == LEAK, events == BISTABILITY], [form.leak_event, files.BISTABILITY_EVENT], spikes)
    )


def frames(core: CoreState, tiny: bool, used_rows: int) -> Iterator[int]:
    """The loop stays open meanwhile, or half-written neurons would fire into the queue. No memory has a reset value."""
    registers = {files.GATE: 1, files.OPEN_LOOP: 1} | files.format_of(tiny).fixed_registers
    if tiny:
        registers[files.HIGHEST_NEURON] = len(core.neurons) - 1
    else:
        inhibits = np.packbits((core.weight < 0).any(axis=1), bitorder="little").view("<u2")
        registers |= dict(enumerate(inhibits.tolist(), files.FIRST_SIGNS))
    yield from (_frame(files.REGISTERS, *register) for register in registers.items())
    visited = len(core.neurons) if tiny else ROWS
    for neuron in range(visited):
        for number, byte in enumerate(_neuron_bytes(core, neuron, tiny)):
            yield _frame(files.NEURONS, number << 8 | neuron, byte)
    nibbles = np.zeros((ROWS, ROWS), np.int64)
    nibbles[:, : len(core.neurons)] = core.weight & 15 if tiny else np.abs(core.weight) | core.learns * files.MAPPED
    for row in range(used_rows):
        for even in range(0, visited, 2):
            location = (even >> 1 & 3) << 13 | row << 5 | even >> 3
            yield _frame(files.SYNAPSES, location, int(nibbles[row, even] | nibbles[row, even + 1] << 4))
    yield _frame(files.REGISTERS, files.OPEN_LOOP, 0)
    yield _frame(files.REGISTERS, files.GATE, 0)


def _neuron_bytes(core: CoreState, neuron: int, tiny: bool) -> bytes:
    form, parts = files.format_of(tiny), {"is_lif": 1, "mute": 1}
    if neuron < len(core.neurons):
        parts = dict(zip(NEURON.names or (), core.neurons[neuron].tolist(), strict=True))
        parts |= {"is_lif": 1, "leaks": 1, "has_calcium": 1}
    word = sum(parts.get(name, 0) << lowest for name, (lowest, _) in form.fields.items())
    return word.to_bytes(form.neuron_bytes, "little")


def _frame(space: int, location: int, data: int) -> int:
    return (files.WRITE | space << files.SPACE_SHIFT | location) << files.DATA_BITS | data
