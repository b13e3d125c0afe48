"""Which populations at the ends of a network the chip cannot hold, and so leaves to the host."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from nmc.ir.features import Features, features_used
from nmc.ir.network import Network, Population
from nmc.ir.neurons import IF, Model, Neuron
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.synapses import one_to_one, scaled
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


def with_counters(network: Network, quanta: dict[str, float]) -> tuple[Network, list[str]]:
    """Let each of these inputs reach its targets as spikes that are each worth its quantum. Also name the counters.

    A counter carries what it has not sent into the next step, so that its sum is never off by half a quantum.
    """
    counters = {
        name: Population(network.unused_name(f"{name}.counts"), network[name].shape, _counter(quantum))
        for name, quantum in quanta.items()
    }
    projections = [
        replace(scaled(p, quanta[p.source]), source=counters[p.source].name) if p.source in quanta else p
        for p in network.projections
    ]
    projections += [one_to_one(network[name], counter, 1.0, 0) for name, counter in counters.items()]
    populations = (*network.populations, *counters.values())
    counted = Network(populations, tuple(projections), network.outputs, network.dt, decode=network.decode)
    return counted, [counter.name for counter in counters.values()]


def _counter(quantum: float) -> Model:
    return IF(quantum, test=">=", reset="subtract", multi_spike=True, initial=quantum / 2)
