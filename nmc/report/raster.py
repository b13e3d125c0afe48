"""The spikes of each layer on the chip and in floating point, cut down to what a page can hold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.spikes import Raster
from nmc.report.packing import packed
from nmc.report.scene import Layer, Spikes
from nmc.report.wording import short_names

MOST_CELLS, MOST_CELLS_A_LAYER, FEWEST_CELLS_A_LAYER = 300_000, 60_000, 200
FEWEST_NEURONS = 16
"""A layer is thinned to so many neurons before its steps are cut."""


class Excerpt(NamedTuple):
    """The cells of a layer in which either run puts out anything, in order of step."""

    stride: int
    """Only every so many neurons are kept."""
    steps: int
    """And only the first so many steps."""
    step: Array
    neuron: Array
    reference: Array
    chip: Array


def excerpt(layer: Layer, most_cells: int, least_stride: int = 1) -> Excerpt:
    runs, size = (layer.reference, layer.chip), layer.reference.size
    events = max(len(run.neuron) for run in runs)
    stride = max(min(math.ceil(events / most_cells), size // FEWEST_NEURONS), least_stride, 1)
    kept = [_cells(run, stride) for run in runs]
    cell = np.union1d(*(cells for cells, _ in kept))
    values = np.zeros((len(runs), len(cell)))
    for row, (cells, value) in zip(values, kept, strict=True):
        row[np.searchsorted(cell, cells)] = value
    step, neuron = np.divmod(cell, size)
    # The two runs may fire in different cells, and the thinned neurons may be the busier ones.
    steps = max(int(step[2 * most_cells]), 1) if len(step) > 2 * most_cells else layer.reference.steps
    shown = step < steps
    return Excerpt(stride, steps, step[shown], neuron[shown], *values[:, shown])


def _cells(run: Raster, stride: int) -> tuple[Array, Array]:
    kept = run.neuron % stride == 0
    return owners(run.start)[kept].astype(np.int64) * run.size + run.neuron[kept], run.value[kept]


def raster_view(spikes: Spikes) -> dict[str, Any]:
    """What templates/raster.js draws."""
    names = [layer.name for layer in spikes.layers]
    labels = short_names(names)
    most_cells = int(np.clip(MOST_CELLS // len(names), FEWEST_CELLS_A_LAYER, MOST_CELLS_A_LAYER))
    layers = [_layer_view(layer, most_cells) | {"label": labels[layer.name]} for layer in spikes.layers]
    return {"sample": spikes.sample, "worst": names.index(spikes.worst), "layers": layers}


def _layer_view(layer: Layer, most_cells: int) -> dict[str, Any]:
    part = excerpt(layer, most_cells)
    # Seven digits show any loss that matters, and compress to half the size.
    values = {run: packed(getattr(part, run).astype(np.float32)) for run in ("reference", "chip")}
    return {
        "name": layer.name,
        "spiking": layer.spiking,
        "size": layer.reference.size,
        "steps": layer.reference.steps,
        "totals": [float(run.value.sum()) for run in (layer.reference, layer.chip)],
        "stride": part.stride,
        "stepsShown": part.steps,
        "cells": {"step": packed(part.step), "neuron": packed(part.neuron), **values},
    }
