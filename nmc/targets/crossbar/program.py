"""From the integer weights of one tile to the conductances that are programmed into its array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from nmc.ir.arrays import Array
from nmc.jit import thread_map
from nmc.targets.crossbar import devices
from nmc.targets.crossbar.files import Arrays
from nmc.targets.crossbar.order import arrange
from nmc.targets.crossbar.settings import CrossbarSettings
from nmc.targets.crossbar.slicing import Slicing
from nmc.targets.crossbar.wires import effective_conductance

Result = TypeVar("Result")

MOST_ROUNDS = 12
CLOSE_ENOUGH = 0.02
"""In levels: wires are compensated until no reading is further than this from its digit."""
LEAST_SWING = 0.05
"""A cell that cannot deliver this share of its column's best swing is clipped, rather than shrink all the others."""


@dataclass(frozen=True, eq=False)
class Program:
    row: Array
    """The row of each source."""
    site: Array
    """The site of each neuron."""
    nominal: Array
    """(rows, columns) in µS: the weights as ideal devices and wires would hold them."""
    conductance: Array
    """What to program."""
    step: Array
    """(sites, slices): the conductance that each converter takes for one level."""
    zero: Array
    """The conductance that it takes off for each active row."""


@dataclass(frozen=True, eq=False)
class Programmer:
    chip: CrossbarSettings
    slicing: Slicing

    @property
    def sites(self) -> int:
        return self.chip.array.columns // self.slicing.columns

    def each_array(self, work: Callable[[int], Result], count: int) -> list[Result]:
        """Threads pay where kernels solve wires or place rows round faults. Elsewhere they only fight for the GIL."""
        if self.chip.array.wire_ohm or self.chip.faults.any:
            return thread_map(work, range(count))
        return [work(index) for index in range(count)]

    def by_site(self, cells: Array) -> Array:
        """(rows, columns) as (rows, sites, slices, devices of a slice)."""
        shape = len(cells), self.sites, len(self.slicing.widths), 2 if self.slicing.paired else 1
        return cells[:, : self.sites * self.slicing.columns].reshape(shape)

    def signal(self, cells: Array) -> Array:
        """What each converter sees of each row: (rows, sites, slices)."""
        by_site = self.by_site(cells)
        return np.asarray(by_site[..., 0] - by_site[..., 1] if self.slicing.paired else by_site[..., 0])

    def program(self, weight: Array, rate: Array, stuck: Array) -> Program:
        """`weight` is (sources, neurons), `rate` the spikes of each source in a step, `stuck` (rows, columns)."""
        chip, slicing, device = self.chip, self.slicing, self.chip.device
        stuck_by_site = self.by_site(stuck)
        row, site = arrange(chip, slicing, weight, rate, stuck_by_site)
        placed, used = np.zeros((len(stuck), self.sites), np.int64), np.zeros((len(stuck), self.sites, 1), bool)
        placed[np.ix_(row, site)], used[np.ix_(row, site)] = weight, True
        digits = slicing.digits(placed)
        step, zero = self.scale(device.g_min_us, device.g_max_us)
        nominal = self._cells((zero + digits * step) * used, None, device.g_min_us, device.g_max_us)
        if not devices.compensates(chip):
            return Program(row, site, nominal, nominal, step, zero)
        if stuck.any():
            digits = slicing.digits_within(placed, *slicing.digit_range(stuck_by_site))
        return Program(row, site, nominal, *self._compensated(digits, used, stuck))

    def scale(self, low: float, high: float) -> tuple[Array, Array]:
        """The `step` and `zero` of converters whose devices range from `low` to `high`."""
        step = np.tile((high - low) / self.slicing.top, (self.sites, 1))
        return step, step * self.slicing.offset + (0 if self.slicing.paired else low)

    def _cells(self, signal: Array, stuck: Array | None, low: float, high: float) -> Array:
        """The least conductances that give these signals. The healthy device of a pair follows a stuck one."""
        wanted = np.stack([low + signal, low - signal], axis=-1) if self.slicing.paired else signal[..., None]
        if stuck is not None:
            if self.slicing.paired:
                wanted = wanted + (high - low) * (stuck[..., ::-1] == devices.STUCK_ON)
            wanted = devices.with_stuck(wanted, stuck, low, high)
        cells = np.full((len(signal), self.chip.array.columns), low)
        cells[:, : self.sites * self.slicing.columns] = np.clip(wanted, low, high).reshape(len(signal), -1)
        return cells

    def _compensated(self, digits: Array, used: Array, stuck: Array) -> tuple[Array, Array, Array]:
        """Find what the devices must hold when they are used, then what drifts to that."""
        device = self.chip.device
        programmed = np.linspace(device.g_min_us, device.g_max_us, 257 if devices.drifts(device) else 2)
        held = devices.aged(device, programmed)
        low, high = held[0], held[-1]
        step, zero = self.scale(low, high)
        signal, relevant = (zero + digits * step) * used, self.by_site(stuck) * used[..., None]
        cells = self._cells(signal, relevant, low, high)
        for _ in range(MOST_ROUNDS if self.chip.array.wire_ohm else 0):
            cells = devices.with_stuck(cells, stuck, low, high)
            effective = effective_conductance(cells, self.chip.array.wire_ohm)
            seen, signal = self.signal(effective), self.signal(cells)
            if (np.abs(seen - zero - digits * step) * used <= CLOSE_ENOUGH * step).all():
                break
            share = self._delivered_share(cells, effective)
            step, zero = self._widest_scale(digits, used, seen - share * signal, share, low, high)
            signal = (signal + (zero + digits * step - seen) / share) * used
            cells = self._cells(signal, relevant, low, high)
        return np.interp(cells, held, programmed), step, zero

    def _delivered_share(self, cells: Array, effective: Array) -> Array:
        """How much of a change in each cell reaches its converter. An empty cell borrows the share of its site."""
        own, delivered = self.by_site(cells).sum(axis=3), self.by_site(effective).sum(axis=3)
        trace = 1e-3 * self.chip.device.g_max_us
        nearby = (delivered.sum(axis=2, keepdims=True) + trace) / (own.sum(axis=2, keepdims=True) + trace)
        return np.asarray(np.clip((delivered + trace * nearby) / (own + trace), 1e-6, 1))

    def _widest_scale(
        self, digits: Array, used: Array, stray: Array, share: Array, low: float, high: float
    ) -> tuple[Array, Array]:
        """The largest step at which every cell can reach its digit, if it delivers `stray` + `share` × its signal."""
        best = share.max(axis=0) * (high - low) / self.slicing.top
        if self.slicing.paired:
            reach = (share * (high - low) + np.sign(digits) * stray) / np.maximum(np.abs(digits), 1)
            step = np.min(reach, axis=0, where=used & (digits != 0), initial=np.inf)
            return np.clip(step, LEAST_SWING * best, best), np.zeros_like(best)
        bottom = np.max(stray + share * low, axis=0, where=used, initial=0)
        ceiling = np.min(stray + share * high, axis=0, where=used, initial=high)
        step = np.clip((ceiling - bottom) / self.slicing.top, LEAST_SWING * best, best)
        return step, (bottom + ceiling - step * self.slicing.top) / 2 + step * self.slicing.offset

    def known_error(self, program: Program, stuck: Array) -> float:
        """How far stuck devices, wires and typical drift leave the weights, as a root mean square in their units."""
        device = self.chip.device
        cells = devices.aged(device, devices.with_stuck(program.conductance, stuck, device.g_min_us, device.g_max_us))
        found = (self.signal(effective_conductance(cells, self.chip.array.wire_ohm)) - program.zero) / program.step
        error = (found @ self.slicing.place)[np.ix_(program.row, program.site)] - self.weights(program)
        return float(np.sqrt(np.mean(error**2)))

    def weights(self, program: Program) -> Array:
        """The integers that the program stands for, as (sources, neurons)."""
        step, zero = self.scale(self.chip.device.g_min_us, self.chip.device.g_max_us)
        digits = np.rint((self.signal(program.nominal[program.row]) - zero) / step).astype(np.int64)
        return np.asarray(digits[:, program.site] @ self.slicing.place)

    def stored(self, arrays: Arrays, index: int) -> tuple[Program, Array]:
        """An array as the files have it, and its stuck devices."""
        conductance = arrays.conductance_us[index].astype(np.float64)
        program = Program(
            row=np.flatnonzero(arrays.row_slot[index] >= 0),
            site=np.flatnonzero(self.by_site(arrays.column_slot[index : index + 1])[0, :, 0, 0] >= 0),
            nominal=arrays.ideal_us[index].astype(np.float64),
            conductance=conductance,
            step=arrays.step_us[index],
            zero=arrays.zero_us[index],
        )
        return program, np.zeros(conductance.shape, np.int8) if arrays.stuck is None else arrays.stuck[index]
