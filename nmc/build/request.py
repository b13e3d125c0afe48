"""Turn the keywords of a call into a target, options and a workload."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypedDict

from nmc.build.options import OPTION_NAMES, HostChoice, Options
from nmc.build.progress import log
from nmc.build.workload import Workload
from nmc.errors import InputError
from nmc.frontends.labels import load_labels
from nmc.frontends.load import load, traced
from nmc.frontends.options import ReadOptions
from nmc.frontends.stimuli import load_activity, load_inputs
from nmc.ir.arrays import Array
from nmc.ir.limits import check_memory
from nmc.ir.mapping import Effort, Objective, Region
from nmc.ir.network import Network
from nmc.ir.spikes import Raster
from nmc.passes.base import Pass
from nmc.passes.pipeline import Pipeline
from nmc.passes.stages import Partitioner, Placer
from nmc.passes.standard import Refiner, Rewriter
from nmc.sim.accuracy import check_labels

READING_NAMES = frozenset(option.name for option in fields(ReadOptions))
_BYTES_TO_MAP, _BYTES_TO_COMPILE = 64, 160
"""For each neuron: somewhat under what a network without synapses takes, so that no job that would fit is refused."""


class Choices(TypedDict, total=False):
    """Settings of the target, the fields of `Options`, and the reader options for NIR. The other readers' work too."""

    settings: Mapping[str, Any]
    partitioner: str | Partitioner
    placer: str | Placer
    objective: Objective
    max: dict[str, float]
    front: bool
    effort: Effort
    seed: int
    pins: dict[str, Region]
    approximate: bool
    host: HostChoice
    min_fidelity: float
    rewrites: Sequence[Rewriter]
    refiners: Sequence[Refiner]
    pipeline: Pipeline
    passes: str | Pass | Sequence[str | Pass]
    dump_after: str | Sequence[str]
    convention: str
    dt: float
    reset: str
    steps: int
    encode: str
    decode: str


def split_choices(choices: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """The options of the compile, and those of the readers."""
    known = sorted(OPTION_NAMES | READING_NAMES)
    if "labels" in choices:
        raise InputError("accuracy comes from the emitted files, so labels are for `compile`, and not for a mapping")
    if unknown := sorted(choices.keys() - {*known, "settings"}):
        close = difflib.get_close_matches(unknown[0], known, 1, 0.75)
        hint = f"did you mean {close[0]}?" if close else "a setting of the target goes in `settings` (in TOML, [set])"
        raise InputError(f"there is no option {unknown[0]!r}; {hint}")
    options = Options(**{name: value for name, value in choices.items() if name in OPTION_NAMES})
    return options, {name: value for name, value in choices.items() if name in READING_NAMES}


def prepare(source: Any, inputs: Any, activity: Any, seed: int, reading: dict[str, Any], need_models: bool) -> Workload:
    log.info("load")
    source = traced(source, inputs, reading)
    network = load(source, need_models=need_models or (inputs is not None and activity is None), **reading)
    job, per_neuron = ("compiling", _BYTES_TO_COMPILE) if need_models else ("mapping", _BYTES_TO_MAP)
    check_memory(f"{job} {network.neurons:,} neurons", per_neuron * network.neurons)
    counts, notes = network.activity if inputs is None else None, list(network.notes)
    if activity is not None:
        counts = load_activity(activity, network, notes, **reading)
    has_inputs = inputs is not None or (network.stimulus is not None and network.runnable)
    stimulus = load_inputs(inputs, network, notes, seed, **reading) if has_inputs else None
    network, steps = replace(network, notes=tuple(notes)), reading.get("steps")
    return Workload(network, stimulus, counts, steps, seed, replayed=need_models, encode=reading.get("encode"))


def labelled(workload: Workload, labels: Any) -> Workload:
    return replace(workload, labels=read_labels(labels, workload.network, workload.stimulus))


def read_labels(source: Any, network: Network, stimulus: Raster | None) -> Array | None:
    if source is None:
        return None
    if stimulus is None:
        raise InputError("--labels needs --inputs, the samples that they belong to")
    labels = load_labels(source, stimulus.samples)
    check_labels(labels, network)
    return labels
