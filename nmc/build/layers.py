"""Each layer of the user's network on the chip, beside the same layer in floating point."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmc.report.scene import Layer
from nmc.sim.fidelity import Difference, own_losses
from nmc.sim.network import Run

MOST_SAMPLES, SHARE_OF_SAMPLES, FEWEST_SAMPLES = 32, 1 / 4, 4
"""Tracing a loss runs the network once more, so it takes only the first samples."""


def traced_samples(samples: int) -> int:
    return min(samples, int(np.clip(samples * SHARE_OF_SAMPLES, FEWEST_SAMPLES, MOST_SAMPLES)))


def loss_by_layer(original: Run, chip: Run, fidelities: dict[str, float]) -> dict[str, float]:
    """The fidelity that each population loses by itself. An input is listed only if the chip changes it."""
    if min(fidelities.values()) == 1:
        return dict.fromkeys(fidelities, 0.0)
    first = slice(traced_samples(original.samples))
    losses = own_losses(_some(original, first), _some(chip, first))
    return {name: 1 - loss.agreement for name, loss in losses.items() if name in fidelities or loss.apart}


def layers_of_a_sample(original: Run, chip: Run, worst: str) -> tuple[int, tuple[Layer, ...]]:
    """The sample in which the population `worst` differs most, among the first, and every population in it."""
    samples = [slice(sample, sample + 1) for sample in range(traced_samples(original.samples))]

    def apart(sample: slice) -> float:
        expected, found = (_some(run, sample, worst).in_users_terms(worst).totals() for run in (original, chip))
        return Difference.between(expected, found, spiking=True).apart

    chosen = max(samples, key=apart)
    runs = _some(original, chosen), _some(chip, chosen)
    layers = (
        Layer(p.name, p.model.spiking, *(run.in_users_terms(p.name) for run in runs))
        for p in original.network.populations
    )
    return chosen.start, tuple(layers)


def _some(run: Run, samples: slice, only: str | None = None) -> Run:
    names = [only] if only is not None else run.rasters
    return replace(run, rasters={name: run.rasters[name].window(0, run.chip_steps, samples) for name in names})
