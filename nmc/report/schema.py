"""`report.json`. `Report.model_json_schema()` gives its JSON Schema."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel, ConfigDict, Field, field_validator

from nmc.ir.network import Network
from nmc.ir.rounding import Rounding
from nmc.ir.store import check_version, reading

VERSION = 2
ENERGY = "_energy_pj"
_SIMULATED_PARTS = ("noc", "synapse", "neuron", "static", "dram", "rewrite")
SIMULATED = ("step_time_ns", "dram_bits", *(part + ENERGY for part in _SIMULATED_PARTS))
"""The metrics that a compile takes from the mesh simulator."""
AIMS = {"time": "time_per_sample_ns", "energy": "energy_per_sample_pj", "cores": "cores"}
"""What advice can improve, and the metric that shows it."""


def energy_terms(metrics: Iterable[str]) -> list[str]:
    """The metrics that add up to `total_energy_pj`."""
    return [name for name in metrics if name.endswith(ENERGY) and not name.startswith(("sim_", "total_"))]


class ReadOnlyDict(dict[str, Any]):
    """A dictionary to pandas, JSON and pickle, which `MappingProxyType` is not. Tables within it are read-only too."""

    def __init__(self, items: Any = ()) -> None:
        pairs = dict(items).items()
        super().__init__((key, ReadOnlyDict(value) if isinstance(value, dict) else value) for key, value in pairs)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("results cannot be changed; make a copy with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return ReadOnlyDict, (dict(self),)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    @field_validator("*")
    @classmethod
    def _read_only(cls, value: Any) -> Any:
        return ReadOnlyDict(value) if isinstance(value, dict) else value


class PopulationInfo(Record):
    name: str
    shape: tuple[int, ...]
    model: str


class ProjectionInfo(Record):
    source: str
    target: str
    kind: str
    synapses: int
    delays: tuple[int, int]


class NetworkInfo(Record):
    """The user's network, before lowering."""

    neurons: int
    synapses: int
    populations: tuple[PopulationInfo, ...]
    projections: tuple[ProjectionInfo, ...]
    outputs: tuple[str, ...]
    dt: float | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, network: Network) -> NetworkInfo:
        return cls(
            neurons=network.neurons,
            synapses=network.synapses,
            populations=tuple(
                PopulationInfo(name=p.name, shape=p.shape, model=p.model.label) for p in network.populations
            ),
            projections=tuple(
                ProjectionInfo(
                    source=p.source, target=p.target, kind=type(p).__name__, synapses=p.synapses, delays=p.delay_range
                )
                for p in network.projections
            ),
            outputs=network.outputs,
            dt=network.dt,
            notes=network.notes,
        )


class ResourceUse(Record):
    name: str
    limit: float
    peak: float
    mean: float
    """Over the cores in use."""


class RoundingInfo(Record):
    """See `nmc.ir.rounding.Rounding`. Weights come first."""

    population: str | None = None
    projection: str | None
    parameter: str = "weight"
    error: float
    worst_steps: float | None = None
    zeroed: int
    headroom_bits: float | None

    @classmethod
    def of(cls, entry: Rounding) -> RoundingInfo:
        return cls(**asdict(entry))

    @property
    def label(self) -> str:
        owner = self.projection or (self.population and repr(self.population))
        return f"{self.parameter} of {owner}" if owner else self.parameter

    @property
    def nudged_from_zero(self) -> bool:
        """Whether 0 became the format's least value, for which a relative error of 100% says nothing."""
        return self.error == 1 and not self.zeroed and self.worst_steps is not None and self.worst_steps <= 1


class FidelityInfo(Record):
    value: float
    class_agreement: float | None
    layers: dict[str, float]
    """The fidelity of each population, with what it inherits from those before it."""
    own_loss: dict[str, float] = {}
    """What each loses by itself, given the very spikes that it got on the chip. With devices: in their worst draw."""
    own_loss_samples: int = 0
    """The first so many samples were traced for that."""
    minimum: float
    held: dict[str, float] = {}
    """The fidelity of each population that must keep the minimum."""
    seeded: bool = False
    """Whether it was measured on random inputs, which say little about real ones."""
    draws: int
    """Draws of imperfect devices; `value` is the worst of them and of the ideal chip."""
    by_draw: tuple[tuple[float, float | None], ...] = ()
    """The fidelity and the class agreement of each."""


class BottleneckInfo(Record):
    """See `nmc.ir.findings.Bottleneck`."""

    kind: str
    place: str
    share: float


class Sources(Record):
    """What a build was made from: the name of each file, or the kind of each object."""

    network: str | None = None
    inputs: str | None = None
    activity: str | None = None
    labels: str | None = None
    settings: dict[str, Any] = {}
    """Those that differ from the target's preset."""
    options: dict[str, Any] = {}
    """Those that differ from the defaults, with the readers'."""


class Advice(Record):
    """One change. `settings` and `options` are keywords for `nmc.map` and `nmc.compile`, and may both be empty."""

    aim: str
    """One of `AIMS`."""
    change: str
    settings: dict[str, Any]
    options: dict[str, Any]
    expected: dict[str, float]
    """An estimate of the metrics after the change."""
    basis: str
    """The front, the cost model or a simulation."""


class Verification(Record):
    exact: bool
    samples: int
    steps: int
    spikes: int
    neurons: int
    synapses: int
    host: tuple[str, ...] = ()
    """The populations that run on the host. The counts above are the chip's."""
    wiring_only: bool = False
    """Whether the chip's neurons are analogue, so that the spikes are those of nominal ones."""


class Report(Record):
    version: int = VERSION
    nmc: str
    sources: Sources = Field(default_factory=Sources)
    network: NetworkInfo
    target: dict[str, Any]
    options: dict[str, Any]
    pipeline: dict[str, tuple[str, ...]] = {}
    """The passes of each stage, with their options."""
    mesh: tuple[int, int]
    fabric: str = "mesh"
    """The kind of interconnect. `mesh` is the size of its floor plan."""
    activity: str
    """Where the spike counts come from."""
    activity_steps: int
    samples: int = 1
    metrics: dict[str, int | float]
    simulated: bool = False
    """Whether the time of a step comes from the mesh simulator, and not from the cost model's even spread of spikes."""
    bottleneck: BottleneckInfo | None = None
    advice: tuple[Advice, ...] = ()
    not_counted: tuple[str, ...] = ()
    """Terms without a known price, named as their metrics would be. The totals leave them out."""
    front: tuple[dict[str, float], ...] = ()
    """Under `--front`: the mappings that no other beats in energy, time and cores. `built` is 1 for this one."""
    resources: tuple[ResourceUse, ...]
    rounding: tuple[RoundingInfo, ...] = ()
    fidelity: FidelityInfo | None = None
    verification: Verification | None = None
    notes: tuple[str, ...] = ()
    digests: dict[str, str] = {}
    """Of the user's `network` and of its `inputs`, which tell whether two builds did the same work."""
    seconds: dict[str, float]

    @field_validator("rounding")
    @classmethod
    def _weights_first(cls, entries: tuple[RoundingInfo, ...]) -> tuple[RoundingInfo, ...]:
        return tuple(sorted(entries, key=lambda entry: entry.parameter != "weight"))

    def as_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    @classmethod
    def load(cls, path: Path) -> Report:
        """`path` is a report, or the folder that holds one."""
        path = path / "report.json" if path.is_dir() else path
        with reading(path):
            content = json.loads(path.read_bytes())
            check_version(content["version"], VERSION, oldest=1)
            return cls.model_validate(_from_version_1(content) if content["version"] == 1 else content)


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its `energy` was the NoC's alone, as was its default; and its headline figures were never the simulated ones."""
    options, metrics = dict(content["options"]), dict(content["metrics"])
    if options.get("objective") in (None, "energy"):
        options["objective"] = "noc-energy"
    simulated = "sim_step_time_ns" in metrics and content["activity"].startswith(("simulated", "estimated by"))
    if simulated:
        metrics["total_energy_pj"] = metrics["sim_total_energy_pj"] + metrics.get("array_read_energy_pj", 0.0)
        metrics |= {name: metrics[f"sim_{name}"] for name in SIMULATED if f"sim_{name}" in metrics}
        if metrics["step_time_ns"]:
            metrics["steps_per_second"] = 1e9 / metrics["step_time_ns"]
    samples = content["verification"]["samples"] if simulated else 1
    return content | {
        "version": VERSION,
        "options": options,
        "metrics": metrics,
        "simulated": simulated,
        "samples": samples,
    }
