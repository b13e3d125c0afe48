"""Count what each cluster truly takes, and cut in two any that the mapper's estimates let grow too large."""

from __future__ import annotations

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.mapping import Problem
from nmc.ir.rows import members_of
from nmc.jit import thread_map
from nmc.passes.program import Program
from nmc.targets.loihi import demands
from nmc.targets.loihi.memory import Memory, pack
from nmc.targets.loihi.plan import LEARNING_AXONS, POP16_SHARE, StoragePlan
from nmc.targets.loihi.tables import neuron_tables
from nmc.targets.loihi.wiring import Wiring

AXON_WORDS = "synapse words for one axon"


class _Cluster:
    def __init__(self, wiring: Wiring, neurons: Array) -> None:
        memory = pack(wiring, neurons)
        self.neurons = np.concatenate(
            [piece.index + wiring.plan.network.span(piece.population.name).start for piece in memory.pieces]
        )
        """In the order of their compartments."""
        self.senders, self.usage = memory.senders.neuron, _usage(wiring.plan, memory)


class _Count:
    """The clusters of a partition, each with its true use."""

    def __init__(self, plan: StoragePlan, problem: Problem, cluster: Array) -> None:
        self.plan, self.wiring = plan, Wiring(plan, problem.activity)
        self.resources = {resource.name: resource for resource in problem.demands.resources}
        self.limits: dict[str, float] = {AXON_WORDS: plan.limits.axon_words, demands.RULES: plan.limits.learning_rules}
        self.limits |= {name: resource.limit for name, resource in self.resources.items()}
        members = members_of(cluster, cluster.max() + 1)
        self.clusters = thread_map(lambda neurons: _Cluster(self.wiring, neurons), members)

    def overfull(self) -> dict[int, str]:
        """A resource that each cluster has too little of. Output axons depend on all clusters, so count them first."""
        network = self.plan.network
        slots = np.repeat([kind.output_slots for kind in self.plan.axons.values()], np.diff(network.start))
        sent = slots * np.bincount(np.concatenate([each.senders for each in self.clusters]), minlength=network.neurons)
        for each in self.clusters:
            each.usage[demands.OUTPUT_AXONS] = int(sent[each.neurons].sum())
        uses = ((number, *use) for number, each in enumerate(self.clusters) for use in each.usage.items())
        return {number: name for number, name, use in uses if use > self.limits[name]}

    def cut(self, number: int, resource: str) -> None:
        neurons, need = self.clusters[number].neurons, self.clusters[number].usage[resource]
        if len(neurons) == 1:
            population = self.plan.network.locate(neurons[0])[0].name
            remedy = self.resources.get(resource, self.resources[demands.SYNAPSE_WORDS]).remedy
            raise FitError.over_limit(population, resource, need, self.limits[resource], remedy)
        self.clusters[number], second = (_Cluster(self.wiring, np.sort(half)) for half in _halves(self.wiring, neurons))
        self.clusters.append(second)

    def usage(self) -> dict[str, Array]:
        names = [name for name in self.clusters[0].usage if name in self.resources]
        return {name: np.array([each.usage[name] for each in self.clusters]) for name in names}


def fit(plan: StoragePlan, program: Program) -> Program:
    problem, cluster = program.problem, program.partition
    count = _Count(plan, problem, cluster)
    over, given = count.overfull(), program.with_expansion(plan.network, cluster, count.usage())
    if not over:
        return given
    estimates_failed = set(over.values()) != {AXON_WORDS}
    while over:
        for number, resource in over.items():
            count.cut(number, resource)
        over = count.overfull()
    cores = len(count.clusters)
    if estimates_failed and problem.hardware.topology(cores).live.sum() < cores:
        return given  # there is no core to spare, so let the mapper try again under tighter limits
    repaired = cluster.copy()
    for number, each in enumerate(count.clusters):
        repaired[each.neurons] = number
    note = f"{cores - cluster.max() - 1:,} more cores were taken where the tables of a core outgrew their estimate"
    return program.with_expansion(plan.network, repaired, count.usage()).with_notes(note)


def _halves(wiring: Wiring, neurons: Array) -> list[Array]:
    """Cut between populations where one ends near the middle, and else between rows of pixels."""
    ends = np.flatnonzero(np.diff(wiring.plan.network.population_of(neurons))) + 1
    near = ends[np.abs(ends / len(neurons) - 0.5) < 0.25]
    return np.split(neurons, [near[0] if len(near) else len(neurons) // 2])


def _usage(plan: StoragePlan, memory: Memory) -> dict[str, int]:
    tables = neuron_tables(memory.pieces)
    axons = np.where(memory.axons.learns, LEARNING_AXONS, 1).sum()
    row_words = memory.entries.words_by_row()
    return {
        demands.COMPARTMENTS: memory.compartments,
        demands.INPUT_AXONS: int(max(axons, POP16_SHARE * memory.axons.pop16.sum())),
        demands.SYNAPSE_WORDS: int(row_words.sum()),
        AXON_WORDS: int(row_words.max(initial=0)),
        demands.DELAY_SLOTS: memory.compartments << max(plan.delay_bits[p.population.name] for p in memory.pieces),
        demands.PROFILES: len(tables.profiles),
        demands.THRESHOLDS: len(tables.thresholds),
        demands.FORMATS: len(memory.formats),
        demands.RULES: len({form.rule for form in memory.formats if form.rule}),
    }
