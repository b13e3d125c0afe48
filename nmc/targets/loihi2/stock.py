"""Which of the Loihis' neurons Lava has as stock processes. Both exports refuse the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.integer import NO_CURRENT, IntegerNeuron, Mode
from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv
from nmc.ir.vocabulary import Feature
from nmc.targets.loihi.neuron import ARITHMETIC, MAX_VOLTAGE, ONE, neuron_of

PLACEMENT_NOTE = "Lava chooses the cores itself, so nmc's partition and placement do not carry over"
NEVER = ARITHMETIC.threshold.mantissas[1]
"""The threshold of a neuron whose voltage is read."""


def refuse(format: str, reasons: Iterable[str]) -> None:
    if listed := "".join(f"\n  - {reason}" for reason in reasons):
        remedy = f"--target loihi2-{format} keeps to what it holds, with --approximate where that changes behaviour"
        raise FitError(f"the format {format} cannot hold this build:{listed}\n{remedy}")


def missing_in_lava(population: Population) -> Iterator[str]:
    """A sentence on each thing that the stock process would drop."""
    model = neuron_of(population)
    has_floor = np.not_equal(model.floor, -MAX_VOLTAGE)
    uses = {
        Feature.SUBTRACT: np.equal(model.mode, Mode.KEEPS),
        Feature.REFRACTORY: model.refractory,
        Feature.TWO_SYNAPSE_KINDS: np.not_equal(model.current2_leak, NO_CURRENT),
        Feature.FLOOR: np.any(has_floor) and not (model.graded and not np.any(model.floor)),
        "a ceiling over its voltage": np.not_equal(model.ceiling, MAX_VOLTAGE),
        "graded spikes with a bias": model.graded and np.any(model.bias),
        "graded spikes with a current or a voltage that lasts": model.graded and _has_state(model),
    }
    for what, used in uses.items():
        if np.any(used):
            yield f"{population.name!r} uses {what}, which Lava's stock neurons lack"


def learning_refusals(network: Network) -> list[str]:
    return [f"{p.name} learns, and the export holds only fixed weights" for p in network.projections if p.plasticity]


def _has_state(model: IntegerNeuron) -> bool:
    return bool(np.min(model.leak) < ONE or np.min(model.current_leak) < ONE)


def thresholds(population: Population) -> Array:
    model = neuron_of(population)
    of_readout = 0 if model.graded else NEVER
    return np.full(population.size, np.where(np.equal(model.mode, Mode.READOUT), of_readout, model.threshold))


def is_plain_convolution(conv: Conv) -> bool:
    """Lava's has no delay, and pads both sides alike."""
    return conv.delay_range == (1, 1) and all(before == after for before, after in conv.padding)
