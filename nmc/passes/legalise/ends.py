"""Which populations at the ends of a network the chip cannot hold, and so leaves to the host."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from nmc.ir.features import Features, features_used
from nmc.ir.network import Network
from nmc.ir.neurons import Model, Neuron
from nmc.ir.vocabulary import Feature
from nmc.sim.host import Host

_VALUES = frozenset({Feature.NON_SPIKING, Feature.SENDS_VOLTAGE, Feature.MAXIMUM})


def host_for(network: Network, features: Features, analog: Collection[str], first: Collection[str] = ()) -> Host | None:
    """None if the chip needs no host, or if no neuron would be left for it.

    `analog` names the inputs that hold other values than spike counts. The host runs `first` in any case.
    """
    silent = [population for population in network.populations if not _fires(population.model)]
    too_analog = {p.name for p in silent if _VALUES.intersection(features.lacking(features_used(network, p)))}
    unplayable = [] if features.inputs == "values" else list(analog)
    too_analog |= {projection.target for name in unplayable for projection in network.out_of(name)}

    def later(name: str) -> list[str]:
        return [projection.target for projection in network.out_of(name)]

    def earlier(name: str) -> list[str]:
        return [projection.source for projection in network.into(name)]

    def needed_with(name: str) -> list[str]:
        """What feeds a population on the host, and whatever takes values from it."""
        return earlier(name) + ([] if network[name].model.spiking else [n for n in later(name) if n not in after])

    spiking = [p.name for p in network.populations if _fires(p.model) and not p.model.is_source]
    feeds_spikes = _reached(spiking, earlier)
    after = _reached(too_analog - feeds_spikes, later)
    # A layer behind spiking ones is no end of the network, unless those are on the host already.
    before = _reached([*first, *(n for name in unplayable for n in later(name) if n not in after)], needed_with)
    behind_spikes = _reached((name for name in spiking if name not in before), later)
    before = _reached(before | (too_analog - after - behind_spikes), needed_with)
    before -= {population.name for population in network.inputs}
    hosted = before | after
    if not hosted or all(p.model.is_source or p.name in hosted for p in network.populations):
        return None
    return Host.of(network, before, after)


def _fires(model: Model) -> bool:
    return model.firing is not None if isinstance(model, Neuron) else model.spiking


def _reached(start: Iterable[str], step: Callable[[str], list[str]]) -> set[str]:
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(step(waiting.pop())) - found
        found |= new
        waiting += new
    return found
