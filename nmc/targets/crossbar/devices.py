"""How a device departs from what was programmed. Drift and read noise follow the PCM model of IBM's aihwkit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array
from nmc.targets.crossbar.settings import ArraySettings, CrossbarSettings, DeviceSettings

STUCK_OFF, HEALTHY, STUCK_ON = -1, 0, 1
FIRST_READ_S = 20.0
READ_S = 250e-9

Tile = tuple[int, int, int]
"""The x and y of a router, and a core on it."""


@dataclass(frozen=True, eq=False)
class FaultMap:
    shape: tuple[int, int]
    tiles: dict[Tile | None, Array]
    """The row, column and state of each stuck device of a tile. Those under None are stuck in every tile."""
    lists_healthy_tiles: bool = False
    """If so, nothing is known of a tile that it leaves out."""

    def stuck(self, tile: Tile) -> Array:
        if self.lists_healthy_tiles and tile not in self.tiles:
            raise InputError(
                f"the mapping uses core {tile[2]} of router {tile[:2]}, which the fault map does not cover; "
                "set mesh.width and mesh.height to those of the measured chip"
            )
        stuck = np.zeros(self.shape, np.int8)
        row, column, state = self.tiles.get(tile, self.tiles.get(None, np.zeros((3, 0), int)))
        stuck[row, column] = state
        return stuck


def drifts(device: DeviceSettings) -> bool:
    return bool(device.drift and device.age_s and not device.ideal)


def has_read_noise(device: DeviceSettings) -> bool:
    return bool(device.read_noise and not device.ideal)


def is_perfect(device: DeviceSettings) -> bool:
    return device.ideal or not (any(device.programming_us) or drifts(device) or has_read_noise(device))


def compensates(chip: CrossbarSettings) -> bool:
    """Whether conductances are programmed against flaws that are known beforehand."""
    return chip.aware.compensate and bool(chip.faults.any or chip.array.wire_ohm or drifts(chip.device))


def with_stuck(conductance: Array, stuck: Array, low: float, high: float) -> Array:
    if not stuck.any():
        return conductance
    return np.where(stuck == HEALTHY, conductance, np.where(stuck == STUCK_ON, high, low))


def draw_stuck(chip: CrossbarSettings, seed: int, draw: int, core: int) -> Array:
    """Each draw is another chip with the same rates."""
    shape, faults = (chip.array.rows, chip.array.columns), chip.faults
    stuck = np.zeros(shape, np.int8)
    if faults.rate:
        chance = np.random.default_rng([seed, draw, core, 0]).random(shape)
        stuck[chance < faults.rate] = STUCK_OFF
        stuck[chance < faults.stuck_on] = STUCK_ON
    return stuck


def programming_sigma(device: DeviceSettings, target: Array) -> Array:
    sigma = np.zeros_like(target) if device.ideal else np.polyval(device.programming_us[::-1], target)
    return np.asarray(np.maximum(sigma, 0))


def retention(device: DeviceSettings, target: Array, deviation: Array | float = 0.0) -> Array:
    """The share of its conductance that a device keeps, if its exponent lies `deviation` σ from the usual one."""
    if not drifts(device):
        return np.ones_like(target)
    log_share = np.log(np.maximum(target / device.g_max_us, 1e-7))
    mean, sigma = np.clip(0.0244 - 0.0155 * log_share, 0.049, 0.1), np.clip(-0.0059 - 0.0125 * log_share, 0.008, 0.045)
    exponent = device.drift * np.abs(mean + sigma * deviation)
    return np.asarray(np.exp(-exponent * math.log1p(device.age_s / FIRST_READ_S)))


def aged(device: DeviceSettings, target: Array) -> Array:
    """What the typical device holds when it is used."""
    return np.asarray(target * retention(device, target))


def read_noise_share(device: DeviceSettings, programmed: Array) -> Array:
    """The σ of one read over the conductance."""
    if not has_read_noise(device):
        return np.zeros_like(programmed)
    quality = np.minimum(device.read_noise / np.maximum((programmed / device.g_max_us) ** 0.65, 1e-3), 0.2)
    return np.asarray(quality * math.sqrt(math.log((device.age_s + FIRST_READ_S + READ_S) / (2 * READ_S))))


def variance(device: DeviceSettings, target: Array) -> Array:
    """Of one read of one device about `aged`, from all causes."""
    spread = (retention(device, target, -1.0) - retention(device, target, 1.0)) / 2 * target
    programming = programming_sigma(device, target) * retention(device, target)
    return np.asarray(programming**2 + spread**2 + (read_noise_share(device, target) * aged(device, target)) ** 2)


def draw(device: DeviceSettings, target: Array, stuck: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The conductance of each device when it is used, and the share of it that is the σ of a read."""
    target = with_stuck(target, stuck, device.g_min_us, device.g_max_us)
    error = programming_sigma(device, target) * random.standard_normal(target.shape, np.float32)
    error[stuck != HEALTHY] = 0
    cells = np.maximum(target + error, 0)
    noise = read_noise_share(device, cells)
    if drifts(device):
        cells *= retention(device, target, random.standard_normal(target.shape, np.float32))
    return cells, noise


def segments(array: ArraySettings) -> Array:
    """The wire segments between the driver and the read-out on the path through each cell."""
    return np.asarray(np.arange(array.rows, 0, -1)[:, None] + np.arange(1, array.columns + 1))


def endurance(device: DeviceSettings, array: ArraySettings) -> Array:
    """The pulses that each cell survives. The wires take a share of the voltage, which spares the far cells."""
    load = device.g_max_us * 1e-6 * array.wire_ohm * segments(array)
    return np.asarray(device.endurance * 10 ** (device.endurance_slope * 10 * load / (1 + load)))
