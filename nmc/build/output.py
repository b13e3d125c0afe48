"""The file that `nmc run` writes."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmc.build.folder import claim_file, replacing
from nmc.ir.arrays import Array
from nmc.sim.learned import in_users_terms
from nmc.sim.network import Run, is_count

VERSION = 1


def claim(path: Path) -> None:
    """Refuse to replace anything but an earlier output."""
    claim_file(path, _is_output, "an output of `nmc run`", "-o")


def save(path: Path, run: Run, record: Sequence[str]) -> None:
    arrays: dict[str, Any] = {f"spikes/{name}": _compact(run[name]) for name in record}
    if sum(run.network[name].size for name in run.network.outputs) > 1:
        arrays["classes"] = run.classes
    with replacing(path) as file:
        np.savez_compressed(file, output=_compact(run.output), nmc_run_version=VERSION, **arrays, **_weights(run))


def _weights(run: Run) -> dict[str, Any]:
    """The final weights of the plastic synapses between each two populations, in order of source and target."""
    parallel: dict[str, list[tuple[Array, Array, Array]]] = {}
    for by_sample in zip(*(in_users_terms(run.network, each) for each in run.learned), strict=True):
        first, weight = by_sample[0], np.array([learned.weight for learned in by_sample])
        parallel.setdefault(f"{first.source} -> {first.target}", []).append((first.pre, first.post, weight))
    arrays: dict[str, Array] = {}
    for name, parts in parallel.items():
        pre, post, weight = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
        order = np.lexsort((post, pre))
        arrays |= {f"pre/{name}": pre[order], f"post/{name}": post[order], f"weights/{name}": weight[:, order]}
    return arrays


def _is_output(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "nmc_run_version.npy" in archive.namelist()


def _compact(values: Array) -> Array:
    return values.astype(np.int32) if is_count(values) and values.max(initial=0) < 2**31 else values
