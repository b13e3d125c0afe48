"""Neuron models in discrete time. A target adds its own arithmetic as a further `Model`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.parts import Adaptation, Exponential, Firing, HodgkinHuxley, Linear, Membrane, Part, Quadratic, Synapse
from nmc.ir.vocabulary import BINARY, VALUES, Feature, Signal

MAX_RECEPTORS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What the neurons of a population do. Its parameters are text, flags, None or `Parameter`s."""

    is_source: ClassVar[bool] = False
    """A source takes no synapses."""
    by_sign: ClassVar[bool] = False
    """Whether positive weights feed receptor 0 and negative ones receptor 1, whatever their projection says."""
    by_events: ClassVar[bool] = False
    """Whether it has no time step, so that its network is simulated event by event; see `nmc.sim.events`."""

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            if isinstance(value, float | np.number | np.ndarray) and np.isnan(value).any():
                raise InputError(f"neuron parameter {name!r} is NaN")

    @property
    def label(self) -> str:
        """What reports and messages call it."""
        return type(self).__name__

    @property
    def receptors(self) -> int:
        """How many a projection may choose from."""
        return 2

    @property
    def spiking(self) -> bool:
        """Whether the output counts spikes; otherwise it is a graded value."""
        return True

    @property
    def signal(self) -> Signal:
        return BINARY if self.spiking else VALUES

    def parameters(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values for some of its `parameters`."""
        return replace(self, **changes)

    def of_neurons(self, index: Array | slice) -> Self:
        """The model of some of a population's neurons."""
        own = {name: value[index] for name, value in self.parameters().items() if np.ndim(value)}
        return self.with_parameters(own) if own else self

    def features(self, fed: Collection[int] | None = None) -> frozenset[Feature]:
        """What a chip must hold to run it, if projections feed only the receptors `fed`; by default, all."""
        return frozenset()


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(Model):
    """Plays the stimulus. A chip narrows `accepts` to what it can carry, so that nothing is clipped in silence."""

    is_source: ClassVar[bool] = True
    accepts: Literal["values", "counts", "binary", "clipped"] = "values"
    """The last takes counts and passes on one spike for each, which only an approximation may choose."""
    most: float = np.inf
    """The largest count that "counts" takes."""

    @property
    def signal(self) -> Signal:
        return {"values": VALUES, "counts": Signal.counts(self.most)}.get(self.accepts, BINARY)


@dataclass(frozen=True, eq=False, kw_only=True)
class Poisson(Model):
    """Fires a Poisson count with mean `rate` in each step from `start` up to `stop`, the same for the same seed."""

    is_source: ClassVar[bool] = True
    rate: Parameter
    seed: int | None = None
    """Unset, `NetworkBuilder` gives each source a seed of its own."""
    start: Parameter = 0
    stop: Parameter = np.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.rate) < 0 or not np.isfinite(self.rate).all():
            raise InputError("a Poisson rate is a number of spikes per step, at least 0")
        if (self.seed or 0) < 0:
            raise InputError(f"a Poisson seed is a whole number of at least 0, not {self.seed}")

    @property
    def signal(self) -> Signal:
        return Signal.counts()

    def features(self, fed: Collection[int] | None = None) -> frozenset[Feature]:
        return frozenset({Feature.POISSON})


@dataclass(frozen=True, eq=False, kw_only=True)
class Unmodelled(Model):
    """Neurons that can be mapped but not run. `reason` tells the user why, and what to do."""

    reason: str = "the file gives no neuron model"

    @property
    def receptors(self) -> int:
        return MAX_RECEPTORS


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialSum(Model):
    """Passes on the sum of its input, with no state. Links of delay 0 carry it within the step."""

    @property
    def receptors(self) -> int:
        return MAX_RECEPTORS

    @property
    def spiking(self) -> bool:
        return False


@dataclass(frozen=True, eq=False, kw_only=True)
class Maximum(Model):
    """Passes on the largest of the inputs to its receptors, with no state. This is max pooling.

    Binary spikes need none of this: their maximum is the spike of an `IF` neuron with a threshold of 0.5.
    """

    ways: int
    """The number of receptors. One that nothing feeds counts as an input of 0."""

    def __post_init__(self) -> None:
        if not 1 <= self.ways <= MAX_RECEPTORS:
            raise InputError(f"a maximum is taken over 1 to {MAX_RECEPTORS} inputs, not {self.ways}")

    @property
    def receptors(self) -> int:
        return self.ways

    @property
    def spiking(self) -> bool:
        return False

    def features(self, fed: Collection[int] | None = None) -> frozenset[Feature]:
        return frozenset({Feature.MAXIMUM})


@dataclass(frozen=True, eq=False, kw_only=True)
class Neuron(Model):
    """A neuron in floating point, composed of parts.

    In each step the synapses take their input, the membrane takes the sum of their currents, and the neuron may fire.
    A projection to receptor r feeds ``synapses[r]``.
    """

    synapses: tuple[Synapse, ...] = (Synapse(), Synapse())
    membrane: Membrane = field(default_factory=Linear)
    adaptation: tuple[Adaptation, ...] = ()
    firing: Firing | None = field(default_factory=Firing)
    """Without it, the neuron puts out its voltage."""

    def __post_init__(self) -> None:
        kinds = {"synapses": Synapse, "membrane": Membrane, "adaptation": Adaptation, "firing": Firing}
        for name in ("synapses", "adaptation"):
            if not isinstance(getattr(self, name), tuple | list):
                raise InputError(f"a neuron's {name} are a tuple of parts, not {getattr(self, name)!r}")
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not 1 <= len(self.synapses) <= MAX_RECEPTORS:
            raise InputError(f"a neuron has 1 to {MAX_RECEPTORS} synapses, not {len(self.synapses)}")
        for path, part in self.parts().items():
            if not isinstance(part, kind := kinds[path.partition(".")[0]]):
                raise InputError(f"a neuron's {path} must be a {kind.__name__}, not {part!r}")
        super().__post_init__()

    @property
    def label(self) -> str:
        return _LABELS.get(type(self.membrane), type(self.membrane).__name__)

    @property
    def continuous(self) -> bool:
        """Whether it is solved in continuous time, as `nmc.ir.parts` describes."""
        conducts = isinstance(self.membrane, Linear) and any(synapse.conductance for synapse in self.synapses)
        return conducts or isinstance(self.membrane, Exponential | HodgkinHuxley)

    @property
    def receptors(self) -> int:
        return len(self.synapses)

    @property
    def spiking(self) -> bool:
        return self.firing is not None and not self.firing.graded

    @property
    def signal(self) -> Signal:
        return self.firing.signal if self.firing else VALUES

    def parts(self) -> dict[str, Part]:
        """Each part by its path, such as "synapses.0" or "membrane"."""
        parts: dict[str, Part] = {f"synapses.{index}": part for index, part in enumerate(self.synapses)}
        parts["membrane"] = self.membrane
        parts |= {f"adaptation.{index}": part for index, part in enumerate(self.adaptation)}
        return parts if self.firing is None else parts | {"firing": self.firing}

    def parameters(self) -> dict[str, Any]:
        """The fields of every part, by names such as "synapses.0.gain" and "membrane.decay"."""
        return {
            f"{path}.{each.name}": getattr(part, each.name)
            for path, part in self.parts().items()
            for each in fields(part)
        }

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        if unknown := changes.keys() - self.parameters().keys():
            raise InputError(f"the neuron has no {min(unknown)!r}; it has {', '.join(self.parameters())}")
        by_part: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in changes.items():
            path, _, key = name.rpartition(".")
            by_part[path][key] = value
        parts: dict[str, Any] = {path: replace(part, **by_part[path]) for path, part in self.parts().items()}
        return replace(
            self,
            synapses=tuple(parts[f"synapses.{index}"] for index in range(len(self.synapses))),
            membrane=parts["membrane"],
            adaptation=tuple(parts[f"adaptation.{index}"] for index in range(len(self.adaptation))),
            firing=parts.get("firing"),
        )

    def active_synapses(self, fed: Collection[int] | None = None) -> dict[int, Synapse]:
        """By receptor, those that can carry a current: they are among `fed`, or have a bias."""
        return {r: each for r, each in enumerate(self.synapses) if fed is None or r in fed or np.any(each.bias)}

    def features(self, fed: Collection[int] | None = None) -> frozenset[Feature]:
        active = self.active_synapses(fed)
        parts = (*active.values(), self.membrane, *self.adaptation, *filter(None, [self.firing]))
        used = {feature for part in parts for feature in part.features()}
        if any(not one.same_kind(other) for one, other in pairwise(active.values())):
            used.add(Feature.TWO_SYNAPSE_KINDS)
        if max(active, default=0) > 1:
            used.add(Feature.MANY_SYNAPSE_KINDS)
        if self.firing is None:
            used.add(Feature.NON_SPIKING)
        return frozenset(used)


_LABELS: dict[type[Membrane], str] = {Linear: "Leaky", Quadratic: "Izhikevich", Exponential: "AdEx"}

_CURRENTS = {
    "current_decay": "synapses.0.decay",
    "current_gain": "synapses.0.gain",
    "current2_decay": "synapses.1.decay",
    "current2_gain": "synapses.1.gain",
    "input_bias": "synapses.0.bias",
}
_PLAIN = {
    "Leaky": Neuron(),
    "Izhikevich": Neuron(membrane=Quadratic(), firing=Firing(threshold=30.0, test=">=", reset_value=-65.0)),
}
_KEYWORDS = {
    "Leaky": _CURRENTS
    | {each.name: f"membrane.{each.name}" for each in fields(Linear)}
    | {each.name: f"firing.{each.name}" for each in fields(Firing) if each.name not in ("reset_share", "graded")},
    "Izhikevich": _CURRENTS
    | {each.name: f"membrane.{each.name}" for each in fields(Quadratic)}
    | {"c": "firing.reset_value", "threshold": "firing.threshold"},
}
"""For each constructor, the parameter that each of its keywords sets."""


def from_keywords(label: str, /, **given: Any) -> Neuron:
    """What the constructor named `label`, Leaky or Izhikevich, makes of these keywords."""
    paths = _KEYWORDS[label]
    if unknown := given.keys() - paths.keys():
        raise InputError(f"{label} has no parameter {min(unknown)!r}; it has {', '.join(paths)}")
    if label == "Leaky" and "threshold" in given and given["threshold"] is None:
        return replace(from_keywords(label, **given | {"threshold": np.inf}), firing=None)
    return _PLAIN[label].with_parameters({paths[name]: value for name, value in given.items()})


def keywords(model: Neuron) -> dict[str, Any] | None:
    """The inverse of `from_keywords(model.label)`, with every keyword; None if that constructor cannot make it."""
    if model.label not in _PLAIN or model.adaptation or model.receptors > 2:
        return None
    paths, plain = _KEYWORDS[model.label], _PLAIN[model.label].parameters()
    values = plain | model.parameters() | ({} if model.firing else {"firing.threshold": None})
    if any(np.any(values[path] != plain[path]) for path in values.keys() - paths.values()):
        return None
    return {name: values[path] for name, path in paths.items()} if model.firing or model.label == "Leaky" else None


def Leaky(**given: Any) -> Neuron:
    """A `Linear` membrane behind two synapses. The keywords are the fields of `Linear` and `Firing`, and these:

    - `current_decay`, `current_gain` and `input_bias` set the synapse of receptor 0.
    - `current2_decay` and `current2_gain` set the synapse of receptor 1.

    With `threshold=None` it does not fire, and puts out its voltage.
    """
    return from_keywords("Leaky", **given)


def Izhikevich(**given: Any) -> Neuron:
    """A `Quadratic` membrane, with its fields as keywords, behind the synapses of `Leaky`.

    At v ≥ `threshold` it fires, and v = `c`.
    """
    return from_keywords("Izhikevich", **given)


def IF(threshold: Parameter = 1.0, **more: Any) -> Neuron:
    """Integrate and fire: the voltage sums the input, and fires above `threshold`. `more` is as for `Leaky`."""
    return Leaky(threshold=threshold, **more)


def LIF(decay: Parameter, threshold: Parameter = 1.0, **more: Any) -> Neuron:
    """Leaky integrate and fire; `decay` is the share of the voltage that a step keeps."""
    return Leaky(decay=decay, threshold=threshold, **more)


def CubaLIF(current_decay: Parameter, decay: Parameter, threshold: Parameter = 1.0, **more: Any) -> Neuron:
    """`LIF` behind a synaptic current, of which a step keeps the share `current_decay`."""
    return Leaky(current_decay=current_decay, decay=decay, threshold=threshold, **more)


def Integrator(decay: Parameter = 1.0, **more: Any) -> Neuron:
    """A non-spiking neuron that puts out its voltage."""
    return Leaky(decay=decay, threshold=None, **more)
