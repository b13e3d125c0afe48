"""The networks of a sweep or a comparison, each with its own inputs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nmc.build.request import labelled, prepare
from nmc.build.workload import Workload
from nmc.errors import InputError
from nmc.explore.trial import Stage

FILES = ("inputs", "activity", "labels")
LEFT_OUT = "none"
"""In a list with an entry for each network, where neither TOML nor a command line can say None."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A network as the user gave it."""

    name: str
    network: Any
    given: dict[str, Any]
    """Those of `FILES` and of the readers' options that were given."""
    _loaded: dict[tuple[Stage, int], Workload] = field(default_factory=dict)

    def workload(self, stage: Stage, seed: int) -> Workload:
        """What `nmc.map` or `nmc.compile` would load with this seed. Seeds share it unless they draw its inputs."""
        for (loaded_stage, loaded_seed), workload in self._loaded.items():
            if loaded_stage == stage and (loaded_seed == seed or not _is_drawn(workload)):
                return workload
        inputs, activity, labels = map(self.given.get, FILES)
        reading = {name: value for name, value in self.given.items() if name not in FILES}
        workload = prepare(self.network, inputs, activity, seed, reading, need_models=stage == "compile")
        self._loaded[stage, seed] = labelled(workload, labels)
        return self._loaded[stage, seed]


def _is_drawn(workload: Workload) -> bool:
    return workload.encode == "rate" or (workload.seeded and workload.network.runnable)


def is_several(networks: Any) -> bool:
    return isinstance(networks, list | tuple | Mapping)


def subjects(networks: Any, given: Mapping[str, Any]) -> list[Subject]:
    """Beside several networks, a list in `given` has an entry for each, and any other value serves them all."""
    if not is_several(networks):
        return [Subject(name_of(networks) or "a network", networks, _without_none(given))]
    if not networks:
        raise InputError("the list of networks is empty")
    if isinstance(networks, Mapping):
        names, networks = list(map(str, networks)), list(networks.values())
    else:
        names = names_of(networks, "network")
    each = {name: _one_each(name, value, len(networks)) for name, value in given.items()}
    return [
        Subject(name, network, _without_none({key: values[number] for key, values in each.items()}))
        for number, (name, network) in enumerate(zip(names, networks, strict=True))
    ]


def name_of(source: Any) -> str | None:
    """The last part of a path. None for an object."""
    return Path(os.path.normpath(Path(source).absolute())).name if isinstance(source, str | os.PathLike) else None


def names_of(sources: Sequence[Any], noun: str) -> list[str]:
    """A name for each: the last part of its path, or the whole path where that is shared, or else its number."""
    short = [name_of(source) for source in sources]
    uses = Counter(short)
    names = [
        f"{noun} {number}" if name is None else name if uses[name] == 1 else str(source)
        for number, (name, source) in enumerate(zip(short, sources, strict=True), 1)
    ]
    return distinct(names)


def distinct(names: Sequence[str]) -> list[str]:
    """Where two are the same, all are numbered."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _one_each(name: str, value: Any, count: int) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise InputError(
            f"{name} lists {len(value):,} for {count:,} networks; list one for each network, or give one for all"
        )
    return [None if isinstance(entry, str) and entry == LEFT_OUT else entry for entry in value]


def _without_none(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}
