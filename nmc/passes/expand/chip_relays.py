"""Send a spike over a dear link between chips once, to a relay that passes it on to the cores beyond."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, offsets, owners, plain
from nmc.ir.fanout import fanout
from nmc.ir.features import Features
from nmc.ir.integer import IntegerNeuron, Mode
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Model, PartialSum
from nmc.ir.projections import Projection, Sparse
from nmc.ir.resources import Resource
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import BINARY, Feature
from nmc.passes.base import Pass, Stage
from nmc.passes.expand.relay_sites import DIRECT, Cores, Relays, Sources, choose_relays
from nmc.passes.legalise.relays import relay_model
from nmc.passes.measure import Measures, measure
from nmc.passes.objective import rank, time_worth, values_time
from nmc.passes.prices import prices
from nmc.passes.program import Program
from nmc.passes.standard import PlaceRest
from nmc.passes.steps import counted_steps
from nmc.passes.timing import can_time, timed
from nmc.sim.exactness import spike_differences

MOST_SYNAPSES = 50_000_000
"""A relayed convolution is no longer shared, so all its synapses are listed."""
TIME_FACTORS: tuple[float, ...] = (0.0, 1.0, 3.0)
"""Work costs no time where a link is the slowest, and more than its share where it falls on few cores."""


class _Repeater(NamedTuple):
    """How the spikes of one population can be relayed."""

    model: Model
    weight: float
    """Of the synapse from the source."""
    delay: int
    """From the source to its relay. The synapses that the relay takes over are shorter by this."""


@dataclass(frozen=True)
class RelayBetweenChips(Pass):
    """Where a spike would cross to another chip several times, send it once to a relay there.

    The relays take spare room only, and are kept if they change no spike and serve the objective.
    """

    stage: ClassVar[Stage] = "expand"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        cost, network, chosen = program.chip.cost, program.network, program.chosen
        if not cost.chip_link_pj or cost.delivery != "core" or network.synapses > MOST_SYNAPSES:
            return program
        if chosen and chosen.is_final and chosen.positions.shape[1] <= network.neurons:
            return program
        placed = PlaceRest().run(program)
        before = measure(placed.problem, placed.placement)
        repeaters = _repeaters(network, program.chip.features)
        if not before.metrics["chip_crossings"] or not repeaters or placed.placement.topology.phases > 1:
            return program
        trials = _trials(placed, repeaters, before)
        # A relayed projection is listed synapse by synapse, for which a chip that shares weights may have no room.
        listed = {p: each for p, each in repeaters.items() if _sends_by_lists(network, p)}
        if not trials and 0 < len(listed) < len(repeaters):
            trials = _trials(placed, listed, before)
        if not trials:
            return program
        relayed, after = min(trials, key=lambda trial: rank(placed.problem, trial[1].metrics))
        if not _is_better(placed, before, relayed, after):
            return program
        saved = 1 - after.metrics["chip_crossings"] / before.metrics["chip_crossings"]
        count = relayed.network.neurons - network.neurons
        return relayed.with_notes(f"{count:,} relay neurons save {saved:.0%} of the crossings between chips")


def _trials(
    program: Program, repeaters: dict[Population, _Repeater], before: Measures
) -> list[tuple[Program, Measures]]:
    """Those that fit. Where time counts, a relay pays for its work as if all cores shared that; see `TIME_FACTORS`."""
    problem, resources = program.problem, _resources_with_all_relays(program, repeaters)
    sources = _sources(program, repeaters, resources)
    packet_prices = prices(program.placement.topology, problem.hardware.cost)
    factors, work_pj = TIME_FACTORS[:1], sources.relay_ns
    if values_time(problem) and before.metrics["step_time_ns"]:
        longer_run_ns = sources.relay_ns * counted_steps(problem) / before.metrics["cores"]
        factors, work_pj = TIME_FACTORS, longer_run_ns * time_worth(problem, before.metrics)
    trials = []
    for factor in factors:
        charged = sources._replace(relay_pj=sources.relay_pj + factor * work_pj)
        found = choose_relays(charged, _cores(program, resources, before), packet_prices)
        if len(found.source):
            relayed = _relayed(program, repeaters, sources, _in_order(found))
            trials.append((relayed, measure(relayed.problem, relayed.placement)))
    return [(relayed, after) for relayed, after in trials if _fits(relayed, before, after)]


def _fits(relayed: Program, before: Measures, after: Measures) -> bool:
    """A partitioner that knows better may have overrun an estimate. Relays must not add to that."""
    return all(
        np.all(after.usage[each.name] <= np.maximum(each.limit, before.usage.get(each.name, 0)))
        for each in relayed.problem.demands.resources
    )


def _sends_by_lists(network: Network, source: Population) -> bool:
    return all(isinstance(projection, Sparse) for projection in network.out_of(source.name))


def _repeaters(network: Network, features: Features) -> dict[Population, _Repeater]:
    """A plastic synapse keeps its source, since learning goes by when a spike was sent."""
    found, integer = {}, _integer_relay(network)
    for source in network.populations:
        outgoing = network.out_of(source.name)
        if not outgoing or any(projection.plasticity for projection in outgoing):
            continue
        # A relay that hears its source within the step adds a wave to every step.
        has_a_step_to_spare = min(projection.delay_range[0] for projection in outgoing) > 1
        delay = max(features.delays_from(source)[0], int(has_a_step_to_spare))
        if max(projection.delay_range[1] for projection in outgoing) < delay + features.delays[0]:
            continue
        if integer and source.model.signal == BINARY:
            found[source] = _Repeater(integer, 2.0 * integer.arithmetic.threshold.finest, delay)
        elif not integer and (model := _repeating_model(source, features)):
            found[source] = _Repeater(model, 1.0, delay)
    return found


def _integer_relay(network: Network) -> IntegerNeuron | None:
    """For a network in a chip's integers: a neuron whose current lasts one step, under the least threshold.

    It never meets its floor, which is the most usual one because a chip may have one floor for a whole core.
    """
    models = [(p.model, p.size) for p in network.populations if isinstance(p.model, IntegerNeuron)]
    if not models:
        return None
    floors = np.concatenate([np.broadcast_to(model.floor, size) for model, size in models])
    floors, neurons = np.unique(np.minimum(floors, 0), return_counts=True)
    arithmetic = models[0][0].arithmetic
    return IntegerNeuron(
        arithmetic=arithmetic,
        mode=Mode.RESETS.value,
        current_leak=1 << arithmetic.leak_bits,
        leak=0,
        threshold=1,
        floor=int(floors[neurons.argmax()]),
        ceiling=int(arithmetic.state.highest),
    )


def _repeating_model(source: Population, features: Features) -> Model | None:
    if source.model.signal.kind == "value":
        return None if features.lacking({Feature.PARTIAL_SUM, Feature.SENDS_VOLTAGE}) else PartialSum()
    relay = relay_model(source, features)
    narrows = relay and relay.signal.kind == "binary" and source.model.signal.kind != "binary"
    return None if narrows else relay


def _sources(program: Program, repeaters: dict[Population, _Repeater], resources: tuple[Resource, ...]) -> Sources:
    problem, network, mapping = program.problem, program.network, program.placement
    cost, spikes, steps = problem.hardware.cost, plain(problem.activity.counts, np.float64), counted_steps(problem)
    reached, least = fanout(network, mapping.core), program.chip.features.delays[0]
    shortest = network.for_each_neuron(lambda p: repeaters[p].delay + least if p in repeaters else np.inf)
    relay_pj = steps * cost.neuron_pj + spikes * (cost.synapse_pj + cost.spike_pj)
    needs, axon = _needs(network, _relayable(network, repeaters), resources, np.diff(reached.start))
    return Sources(
        home=plain(np.where(mapping.core < 0, mapping.topology.cores, mapping.core), np.int64),
        spikes=spikes,
        relay_pj=relay_pj * (problem.objective not in ("noc-energy", "cores")),
        relay_ns=cost.neuron_ns + spikes * (cost.synapse_ns + cost.spike_ns) / steps,
        send_ns=spikes * cost.send_ns / steps,
        needs=needs,
        axon=axon,
        start=reached.start,
        destination=plain(reached.core, np.int64),
        can_wait=reached.delay >= shortest[owners(reached.start)],
    )


def _relayable(network: Network, repeaters: dict[Population, _Repeater]) -> Array:
    return np.flatnonzero(network.for_each_neuron(repeaters.__contains__))


def _resources_with_all_relays(program: Program, repeaters: dict[Population, _Repeater]) -> tuple[Resource, ...]:
    """What the chip says of a network in which every neuron that can have a relay has one."""
    source = _relayable(program.network, repeaters)
    return program.chip.demands(_with_relays(program.network, repeaters, source), _counts(program, source)).resources


def _needs(
    network: Network, source: Array, resources: tuple[Resource, ...], destinations: Array
) -> tuple[Array, Array]:
    """The most that a relay of each neuron takes of a core, and what its source's axon takes."""
    needs, axons = np.zeros((2, network.neurons, len(resources)))
    for need, axon, resource in zip(needs.T, axons.T, resources, strict=True):
        own, an_axon, a_destination = (
            np.broadcast_to(term, network.neurons + len(source))
            for term in (resource.per_neuron, resource.per_source, resource.per_destination)
        )
        relay = slice(network.neurons, None)
        need[source] = own[relay] + a_destination[relay] * destinations[source]
        axon[source] = an_axon[source]
    return needs, axons


def _has_room_for_labels(mapping: Mapping, resource: Resource) -> Array:
    """Whether each core can take what relays would share there, such as a threshold, beside what its neurons do."""
    cores, use = mapping.topology.cores, np.zeros(mapping.topology.cores)
    for labels in resource.labels:
        of_neurons, of_relays = np.split(labels.of_neuron, [len(mapping.core)])
        everywhere = np.array(np.meshgrid(np.arange(cores), np.unique(of_relays))).reshape(2, -1)
        pairs = np.unique(np.hstack([[mapping.core, of_neurons], everywhere]), axis=1)
        core, label = pairs[:, (pairs >= 0).all(axis=0)]
        cost = np.asarray(labels.cost)[label] if np.ndim(labels.cost) else np.full(len(label), labels.cost)
        use += np.bincount(core, cost, cores)
    return use <= resource.limit


def _cores(program: Program, resources: tuple[Resource, ...], measures: Measures) -> Cores:
    problem, topology = program.problem, program.placement.topology
    may_hold = topology.live & np.all([_has_room_for_labels(program.placement, each) for each in resources], axis=0)
    if problem.objective == "cores" or "cores" in problem.bounds or "area_mm2" in problem.bounds:
        may_hold &= np.isin(np.arange(topology.cores), program.placement.core)
    chip, core = plain(topology.chip_of_core, np.int64), np.flatnonzero(may_hold)
    return Cores(
        chip=np.append(chip, chip[topology.port_router * topology.cores_per_router]),
        first_of_chip=offsets(np.bincount(chip[core], minlength=chip.max() + 1)),
        by_chip=core[np.argsort(chip[core], kind="stable")],
        room=np.column_stack([each.limit - measures.usage.get(each.name, np.zeros(len(chip))) for each in resources]),
        busy_ns=np.append(measures.core_time, 0.0),
        evens_time=values_time(problem),
    )


def _in_order(relays: Relays) -> Relays:
    """By their sources, and without those whose destinations all went to later ones."""
    kept = np.unique(relays.serving[relays.serving != DIRECT])
    kept = kept[np.argsort(relays.source[kept], kind="stable")]
    number = np.full(len(relays.source) + 1, DIRECT)
    number[kept] = np.arange(len(kept))
    return Relays(relays.source[kept], relays.core[kept], number[relays.serving])


def _counts(program: Program, source: Array) -> Activity:
    """With a relay of each of these neurons."""
    activity = program.activity
    return replace(activity, counts=np.append(activity.counts, activity.counts[source]))


def _with_relays(network: Network, repeaters: dict[Population, _Repeater], source: Array) -> Network:
    """With a relay for each of these sorted neurons, in one population for each of theirs. They reach nobody yet."""
    populations, links, origin = [], [], network.origin()
    for population, (model, weight, delay) in repeaters.items():
        span = network.span(population.name)
        own = source[slice(*np.searchsorted(source, [span.start, span.stop]))]
        if len(own):
            name = _relays_name(network, population.name)
            populations.append(Population(name, own.shape, model, origin=origin[own], lag=population.lag))
            link = {"source": population.name, "target": name, "weight": weight, "delay": delay}
            sizes = population.size, len(own)
            links.append(Sparse.from_edges(sizes, own - span.start, np.arange(len(own)), **link))
    projections = (*network.projections, *links)
    return replace(network, populations=(*network.populations, *populations), projections=projections, activity=None)


def _relays_name(network: Network, source: str) -> str:
    return network.unused_name(f"{source}.chip_relay")


def _relayed(program: Program, repeaters: dict[Population, _Repeater], sources: Sources, relays: Relays) -> Program:
    network, given = program.network, program.placement
    grown = _with_relays(network, repeaters, relays.source)
    served = np.flatnonzero(relays.serving != DIRECT)
    route = owners(sources.start)[served].astype(np.int64) * given.topology.cores + sources.destination[served]
    order = np.argsort(route)
    detours = _Detours(network, grown, given, route[order], network.neurons + relays.serving[served][order])
    projections = [
        part
        for projection in network.projections
        for part in detours.split(projection, repeaters.get(network[projection.source]))
    ]
    grown = replace(grown, projections=(*projections, *grown.projections[len(network.projections) :]))
    mapping = Mapping(given.topology, np.append(given.core, relays.core).astype(np.int32))
    cluster_on = np.full(given.topology.cores + 1, -1, np.int32)
    cluster_on[given.core] = program.partition
    opened = np.setdiff1d(relays.core, given.core)
    cluster_on[opened] = program.clusters + np.arange(len(opened))
    expanded = program.with_expansion(grown, cluster_on[mapping.core]).with_mapping(mapping)
    return replace(expanded, counts=_counts(program, relays.source))


class _Detours(NamedTuple):
    network: Network
    grown: Network
    mapping: Mapping
    route: Array
    """Sorted: source × cores + destination core, for each packet that a relay takes over."""
    relay: Array

    def split(self, projection: Projection, repeater: _Repeater | None) -> Iterator[Projection]:
        """The synapses that stay with their source, and those that start at a relay."""
        if repeater is None:
            yield projection
            return
        listed, network = projection.to_sparse(), self.network
        pre = owners(listed.start).astype(np.int64) + network.span(projection.source).start
        route = pre * self.mapping.topology.cores + self.mapping.core[network.span(projection.target)][listed.post]
        found = np.searchsorted(self.route, route).clip(max=len(self.route) - 1)
        moves = self.route[found] == route
        if not moves.all():
            yield listed.select(~moves) if moves.any() else projection
        if moves.any():
            moved, name = listed.select(moves), _relays_name(network, projection.source)
            yield Sparse.from_edges(
                (self.grown[name].size, moved.targets),
                self.relay[found[moves]] - self.grown.span(name).start,
                moved.post,
                weight=moved.weight,
                delay=moved.delay - repeater.delay,
                source=name,
                target=moved.target,
                receptor=moved.receptor,
            )


def _is_better(given: Program, before: Measures, relayed: Program, after: Measures) -> bool:
    """The estimate of a step's time does not see the waves that relays add, so it is simulated where that can be done.

    Floating-point sums are also added in another order now, which could tip a neuron that is just at its threshold.
    """
    problem, (old, new) = given.problem, (dict(before.metrics), dict(after.metrics))
    if given.original is None:
        return rank(problem, new) < rank(problem, old)
    if problem.activity.rasters and can_time(given):
        for program, metrics in ((given, old), (relayed, new)):
            if mesh := timed(program, program.profile.run, program.placement, metrics):
                metrics["step_time_ns"] = mesh.metrics.get("sim_step_time_ns", metrics["step_time_ns"])
    return rank(problem, new) < rank(problem, old) and not spike_differences(given.profile.run, relayed.profile.run)
