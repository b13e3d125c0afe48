"""One point of a sweep: running it, and keeping its outcome under a key that any change alters."""

from __future__ import annotations

import hashlib
import json
import time
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from nmc import flow
from nmc.build.folder import replacing
from nmc.build.options import Options
from nmc.build.result import Build
from nmc.build.scratch import scratch_folder
from nmc.build.workload import Workload
from nmc.errors import CheckError, FitError, InputError, NmcError
from nmc.ir import store
from nmc.report import verdict
from nmc.report.schema import ReadOnlyDict
from nmc.targets import registry
from nmc.targets.base import Target

VERSION = 1
Stage = Literal["map", "compile"]
REFUSED = "refused"
"""The status of a point where an option or an input cannot be used."""


@dataclass(frozen=True)
class Attachment:
    """A file that a setting names. It travels with the trial, so that workers need no shared disk."""

    path: Path
    content: bytes
    digest: str

    @classmethod
    def read(cls, path: Path) -> Attachment:
        with store.reading(path):
            content = path.read_bytes()
        return cls(path, content, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class Trial:
    chip: Target
    options: Options
    stage: Stage
    files: dict[str, Attachment]
    """By the key of the setting."""

    def key(self, workload: str) -> str | None:
        """None for a trial with a user's own code in it, since nothing tells when that has changed."""
        options = self.options
        pipeline = options.pipeline_for(self.chip)
        if not all(map(_is_built_in, [self.chip, *(step for _, step in pipeline)])):
            return None
        chip, files = registry.describe(self.chip), {key: file.digest for key, file in self.files.items()}
        text = json.dumps([workload, chip, options.describe(), repr(pipeline), self.stage, files], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def _is_built_in(value: object) -> bool:
    """Whether a pass, and whatever it carries, is nmc's own."""
    if isinstance(value, tuple | list):
        return all(map(_is_built_in, value))
    if isinstance(value, str | int | float | None):
        return True
    parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
    return type(value).__module__.startswith("nmc.") and _is_built_in(parts)


@dataclass(frozen=True)
class Outcome:
    status: str
    reason: str
    metrics: dict[str, float]
    seconds: float
    reservations: tuple[str, ...] = ()
    """What weakens the figures, as the verdict of its report would say it."""


def built(workload: Workload, chip: Target, options: Options, stage: Stage) -> Build:
    return (flow.compile_workload if stage == "compile" else flow.map_workload)(workload, chip, options)


def status_of(error: NmcError) -> str:
    return "does not fit" if isinstance(error, FitError) else "failed" if isinstance(error, CheckError) else REFUSED


def check_stage(stage: Stage, labels: object) -> None:
    if stage not in get_args(Stage):
        raise InputError(f"the stage is {stage!r}; choose from {', '.join(get_args(Stage))}")
    if labels is not None and stage == "map":
        raise InputError('accuracy comes from the emitted files, so labels need the stage "compile"')


def attempt(workload: Workload, trial: Trial) -> Outcome:
    start = time.perf_counter()
    with scratch_folder() as folder:
        copies = {key: Path(folder, f"{key}{file.path.suffix}") for key, file in trial.files.items()}
        for key, copy in copies.items():
            copy.write_bytes(trial.files[key].content)
        try:
            chip = registry.target(trial.chip, {key: str(copy) for key, copy in copies.items()})
            report = built(workload, chip, trial.options, trial.stage).report
        except NmcError as error:
            reason = str(error)
            for key, copy in copies.items():
                reason = reason.replace(str(copy), str(trial.files[key].path))
            return Outcome(status_of(error), " ".join(reason.split()), ReadOnlyDict(), time.perf_counter() - start)
    return Outcome("ok", "", report.metrics, time.perf_counter() - start, tuple(verdict.caveats(report)))


def identify(workload: Workload) -> str:
    """A digest of the network, its inputs and nmc's own source."""
    return store.digest(workload) + _source_digest()


@cache
def _source_digest() -> str:
    source = sorted(path for path in Path(flow.__file__).parent.rglob("*") if path.suffix in (".py", ".toml"))
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, source))).hexdigest()


def recall(folder: Path, key: str) -> Outcome | None:
    path = folder / f"{key}.json"
    if not path.exists():
        return None
    with store.reading(path):
        content = json.loads(path.read_bytes())
        store.check_version(content["version"], VERSION)
        outcome = Outcome(**ReadOnlyDict(content["outcome"]))
        return replace(outcome, reservations=tuple(outcome.reservations))


def keep(folder: Path, key: str, outcome: Outcome) -> None:
    with replacing(folder / f"{key}.json") as file:
        file.write(json.dumps({"version": VERSION, "outcome": asdict(outcome)}).encode())
