"""What a chip holds, as data. The passes in `nmc.passes.legalise` rewrite a network into it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nmc.ir.arrays import Parameter
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Maximum, Neuron, PartialSum, Poisson, Unmodelled
from nmc.ir.parts import Linear
from nmc.ir.projections import MAX_DELAY
from nmc.ir.vocabulary import Feature

Choice = tuple[Set[Feature], ...]
"""Sets of features that exclude each other."""


@dataclass(frozen=True)
class FanIn:
    """A limit on the input of one neuron that has a core to itself."""

    resource: str
    limit: int
    counts: Literal["sources", "synapses"] = "sources"
    cost: Callable[[Network, Population], float] = lambda network, source: 1.0
    """How much of the resource one of them takes, by the population that it comes from."""
    subtraction_cost: float = 0.0
    """What a reset by subtraction takes, where the chip does it with a synapse."""
    most_cost: float = 1.0
    """The most that `cost` can be, by which the parts of a split neuron are sized."""


@dataclass(frozen=True, kw_only=True)
class Features:
    """A network that uses anything beyond these is rewritten exactly, changed with a reason, or refused."""

    chip: str
    """Its name in messages."""
    neuron: Set[Feature]
    """What every neuron can have."""
    choices: tuple[Choice, ...] = ()
    """From each choice a population also gets the set that covers most of its needs, or the first of equals."""
    imitated: Set[Feature] = frozenset()
    """Not held, but left in the network for a pass of the chip's own to approximate."""
    most_refractory: float = np.inf
    """In steps."""

    inputs: Literal["values", "counts", "binary"] = "counts"
    most_input_spikes: float = np.inf
    """The largest count in one step."""

    delays: tuple[int, int] = (0, MAX_DELAY)
    """The least and the most steps that a spike takes."""
    source_delays: tuple[int, int] | None = None
    """The same from inputs and Poisson sources, where it differs."""

    fan_in: tuple[FanIn, ...] = ()
    sums_per_core: int = 16
    """About how many partial sums one core can hold if they have the same sources."""
    mixed_synapses: bool = True
    """Whether the synapses of one neuron may differ in their delay and receptor."""
    currents_by_sign: bool = False
    """Whether a neuron's positive weights all feed one current, and its negative ones the other."""

    too_large: Callable[[Network], Iterable[str]] = lambda network: ()
    """Why the network as a whole cannot fit, on a chip whose size is fixed."""

    def held(self, used: Set[Feature]) -> frozenset[Feature]:
        """What the chip offers to a population that uses these features."""
        chosen = (max(choice, key=lambda option: len(option & used)) for choice in self.choices)
        return frozenset(self.neuron).union(*chosen)

    def lacking(self, used: Set[Feature]) -> list[Feature]:
        """Those of these features that the chip does not offer together, in the order of the vocabulary."""
        missing = used - self.held(used)
        return [feature for feature in Feature if feature in missing]

    def describe_lack(self, feature: Feature, used: Set[Feature]) -> str:
        """The end of a sentence on a population that uses this feature."""
        for choice in self.choices:
            if option := next((option for option in choice if feature in option), None):
                rivals = (frozenset().union(*choice) & self.held(used) & used) - option
                if rivals:
                    return f"uses {feature}, which {self.chip} cannot combine with {min(rivals)}"
        return f"uses {feature}, which {self.chip} lacks"

    def delays_from(self, source: Population) -> tuple[int, int]:
        if isinstance(source.model, PartialSum):
            return 0, self.delays[1]
        return self.source_delays if source.model.is_source and self.source_delays else self.delays


def features_used(network: Network, population: Population) -> frozenset[Feature]:
    """All that a chip must hold for a population in its place in the network, which may hold another model for it."""
    model, used = population.model, set(network.features_in_place(population))
    if isinstance(model, PartialSum) and population.origin is not None:
        return frozenset(used | {Feature.PARTIAL_SUM})
    if isinstance(model, Neuron):
        used.update(_unusual_values(model, network.fed_receptors(population.name)))
    elif not isinstance(model, Input | Maximum | Poisson | Unmodelled):
        used.add(Feature.CUSTOM_MODEL)
    if not model.spiking and network.out_of(population.name):
        used.add(Feature.SENDS_VOLTAGE)
    return frozenset(used)


def subtracts(model: Neuron) -> bool:
    return model.firing is not None and model.firing.reset.startswith("subtract")


def rest(model: Neuron) -> Parameter:
    """The voltage that a spike resets to; 0 for a neuron that subtracts or never fires."""
    return model.firing.reset_value if model.firing and model.firing.reset == "value" else 0.0


def outside_unit_range(decay: Parameter) -> bool:
    return bool(np.min(decay) < 0 or np.max(decay) > 1)


def _unusual_values(model: Neuron, fed: Set[int]) -> Iterator[Feature]:
    """Values that the equations allow, but that many chips have no way to store."""
    membrane, firing = model.membrane, model.firing
    if any(outside_unit_range(synapse.decay) for synapse in model.active_synapses(fed).values()):
        yield Feature.UNSTABLE_CURRENT
    if isinstance(membrane, Linear) and outside_unit_range(membrane.decay):
        yield Feature.UNSTABLE_VOLTAGE
    if isinstance(membrane, Linear) and np.any(np.greater(membrane.floor, rest(model))):
        yield Feature.FLOOR_ABOVE_RESET
    if firing is None:
        return
    if not np.isfinite(firing.threshold).all():
        yield Feature.INFINITE_THRESHOLD
    if np.any(np.less(firing.threshold, rest(model))):
        yield Feature.THRESHOLD_BELOW_RESET
    if np.any(np.less_equal(firing.threshold, rest(model)) & np.greater(firing.refractory, 0)):
        yield Feature.HELD_AT_THRESHOLD
