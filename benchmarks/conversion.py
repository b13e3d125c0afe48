"""Accuracy of converted ReLU CNNs on held-out digits, beside SpikingJelly's converter in each of its settings.

    python -m benchmarks.conversion [--folds N...]

One model's 500 samples cannot tell the two apart, so each fold trains another on another split. It needs what
.ci/checks/pytorch.sh installs.
"""

import argparse
import itertools
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from spikingjelly.activation_based import ann2snn

import nmc
from tests.pytorch.trained import relu_cnn

STEPS = (8, 16, 32)
SETTINGS = list(itertools.product(("max", "99.9%"), (False, True)))
"""SpikingJelly's mode, and whether it has thresholds for each channel, half thresholds and pooling of currents."""


class Score(NamedTuple):
    accuracy: float
    agreement: float
    """The share of the samples that get the original's class."""
    error: float
    """Of the mean outputs, as a share of the spread of the original's. One sample cannot sway it."""

    @classmethod
    def of(cls, model, outputs):
        """`outputs` are (samples, steps, classes)."""
        original, mean = model.output(model.held_out)[:, 0], outputs.mean(1)
        error = np.sqrt(np.mean((mean - original) ** 2)) / original.std()
        return cls(np.mean(mean.argmax(1) == model.labels), np.mean(mean.argmax(1) == original.argmax(1)), error)


def own_score(model, steps):
    network = nmc.convert(model.module, model.calibration, steps=steps)
    return Score.of(model, nmc.run(network, model.held_out, encode="direct", steps=steps).output)


def spikingjelly_scores(model, mode, improved):
    """By number of steps. It calibrates on the same samples as nmc."""
    batches = [(torch.from_numpy(model.calibration), None)]
    options = dict.fromkeys(("channel_wise", "pre_spike_maxpool", "half_threshold"), improved)
    converted = ann2snn.Converter(ann2snn.RateCodingRecipe(batches, mode, **options)).convert(deepcopy(model.module))
    with torch.no_grad():
        outputs = np.stack([converted(torch.from_numpy(model.held_out)) for _ in range(max(STEPS))], axis=1)
    return {steps: Score.of(model, outputs[:, :steps]) for steps in STEPS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, nargs="+", default=range(4, 8), help="nmc's method was chosen on 0 to 3")
    models = [relu_cnn(fold) for fold in parser.parse_args().folds]
    print(f"ReLU: {np.mean([model.accuracy() for model in models]):.2%}, over {len(models)} models.")
    print(f"Accuracy, nmc's lead in points with its standard error, agreement and output error after {STEPS} steps:")
    own = np.array([[own_score(model, steps) for steps in STEPS] for model in models])
    rows = {"nmc": own}
    for mode, improved in SETTINGS:
        name = f"{mode}, {'per channel, half threshold, pooling of currents' if improved else 'defaults'}"
        found = [list(spikingjelly_scores(model, mode, improved).values()) for model in models]
        rows[f"SpikingJelly: {name}"] = np.array(found)
    for name, scores in rows.items():
        for column, mean in enumerate(map(Score._make, scores.mean(0))):
            lead = 100 * (own - scores)[:, column, 0]
            spread = lead.std(ddof=1) / np.sqrt(len(lead))
            print(
                f"{mean.accuracy:.2%} {lead.mean():+.2f}±{spread:.2f} {mean.agreement:.2%} {mean.error:.3f}", end=" | "
            )
        print(name)


if __name__ == "__main__":
    main()
