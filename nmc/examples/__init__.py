"""The shipped examples: spiking classifiers of handwritten digits, with held-out inputs and their labels.

The images are from the UCI Optical Recognition of Handwritten Digits data (Alpaydin and Kaynak, 1998, CC BY 4.0).
"""

from __future__ import annotations

import filecmp
import shutil
from pathlib import Path
from typing import NamedTuple

from nmc.errors import InputError


class Example(NamedTuple):
    """The paths of a trained network, its test inputs and their labels."""

    network: Path
    inputs: Path
    labels: Path

    def copy_to(self, folder: str | Path) -> Example:
        """Copy the three files, and give their new paths. No other file of the same name is replaced."""
        folder = Path(folder)
        copy = Example(*(folder / path.name for path in self))
        for source, destination in zip(self, copy, strict=True):
            if destination.exists() and not filecmp.cmp(source, destination, shallow=False):
                raise InputError(f"{destination} exists and is another file; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for source, destination in zip(self, copy, strict=True):
            if not destination.exists():
                shutil.copyfile(source, destination)
        return copy


EXAMPLES = {
    "digits": ("digits.nir", "digits_inputs.npy", "digits_labels.npy"),
    "digits_cnn": ("digits_cnn.nir", "digits_cnn_inputs.npz", "digits_cnn_labels.npy"),
}


def example(name: str = "digits") -> Example:
    """The paths of an example's files in this installation.

    `digits` has two dense layers and fits one core. `digits_cnn` is convolutional, and spreads over dozens of cores.
    """
    if name not in EXAMPLES:
        raise InputError(f"there is no example {name!r}; choose from {', '.join(EXAMPLES)}")
    return Example(*(Path(__file__).parent / file for file in EXAMPLES[name]))
