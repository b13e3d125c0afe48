"""DYNAP-SE's own passes: weights as numbers of CAM words, and tags."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array
from nmc.ir.fanout import fanout
from nmc.ir.findings import Findings
from nmc.ir.network import Network, Population
from nmc.ir.projections import Projection, Sparse
from nmc.ir.rounding import Account
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.prune import drop_zeros
from nmc.passes.program import Program
from nmc.passes.quantise.weights import with_gain
from nmc.targets.dynapse.files import CAM_WORDS, CHIPS, CORES, SLOTS, TAGS, chip_and_core

BISECTIONS = 40
TRIED_UNITS = 64
"""From the finest that fits to twice that. The finest itself tends to round every weight down."""
MOST_SYNAPSES = 16 * CHIPS * CORES * SLOTS * CAM_WORDS
"""Far more than a board holds, so that a large convolution is refused before it is unrolled."""


@dataclass(frozen=True)
class CountWords(Pass):
    """A weight of k takes k CAM words. Give each population the best unit at which its neurons' words fit."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network = program.network
        if network.synapses > MOST_SYNAPSES:
            raise FitError(f"the network has {network.synapses:,} synapses, and a neuron of DYNAP-SE has {CAM_WORDS}")
        populations, projections, findings = [], [], Findings()
        for population in network.populations:
            if incoming := [projection.to_sparse() for projection in network.into(population.name)]:
                unit, account = _unit(population, incoming), Account(population.name)
                for projection in incoming:
                    wanted = projection.weight.astype(np.float64) / unit  # as `_unit` counted them
                    words = np.rint(wanted)
                    account.record_synapses(projection.name, wanted, words)
                    projections.append(drop_zeros(replace(projection, weight=words.astype(projection.weight.dtype))))
                for receptor in {projection.receptor for projection in incoming}:
                    population = with_gain(population, receptor, np.asarray(unit))
                findings += Findings(rounding=tuple(account.entries), inexact=_dropped(population, incoming))
                findings += Findings(_unshared(population))
            populations.append(population)
        kept = tuple(projection for projection in projections if projection.synapses)
        _check_delays(kept)
        return program.with_network(replace(network, populations=tuple(populations), projections=kept)).with_findings(
            findings
        )


def _unit(population: Population, incoming: list[Sparse]) -> float:
    """The smallest weight, where the others are multiples of it that fit."""
    post, weight = (np.concatenate([getattr(each, part) for each in incoming]) for part in ("post", "weight"))
    weight = np.abs(weight.astype(np.float64))
    if not weight.any():
        return 1.0

    def fits(unit: float) -> bool:
        return bool(np.bincount(post, np.rint(weight / unit), population.size).max() <= CAM_WORDS)

    for unit in weight[weight > 0].min() / np.arange(1, CAM_WORDS + 1):
        if fits(unit) and np.allclose(weight / unit, np.rint(weight / unit), rtol=1e-6, atol=0):
            return float(unit)
    too_fine, coarse = 0.0, 2.5 * float(weight.max())
    for _ in range(BISECTIONS):
        middle = (too_fine + coarse) / 2
        too_fine, coarse = (too_fine, middle) if fits(middle) else (middle, coarse)
    units = coarse * np.linspace(1, 2, TRIED_UNITS)
    return float(min(units, key=lambda unit: np.square(np.rint(weight / unit) * unit - weight).sum()))


def _dropped(population: Population, incoming: list[Sparse]) -> tuple[str, ...]:
    most = int(np.bincount(np.concatenate([each.post[each.weight != 0] for each in incoming]), minlength=1).max())
    reason = f"population {population.name!r} has up to {most:,} synapses a neuron, so the weakest would go"
    return (reason,) * (most > CAM_WORDS)


def _unshared(population: Population) -> tuple[str, ...]:
    parameters = population.model.parameters().items()
    varied = [name for name, value in parameters if len(np.unique([value])) > 1 and "initial" not in name]
    note = (
        f"the neurons of {population.name!r} differ in {', '.join(varied)}, but those of a core share their biases; "
        "fidelity does not count that"
    )
    return (note,) * bool(varied)


def _check_delays(projections: tuple[Projection, ...]) -> None:
    delays: dict[tuple[str, str], set[int]] = {}
    for projection in projections:
        delays.setdefault((projection.source, projection.target), set()).update(projection.delay_range)
        if len(delays[projection.source, projection.target]) > 1:
            raise FitError(f"DYNAP-SE has no delays, but those of {projection.name} differ")


@dataclass(frozen=True, eq=False)
class Tags:
    slot: Array
    """Each neuron's place in its core; -1 for a source off the chip."""
    tag: Array
    """(neurons, chips, cores): under which each core hears each neuron; 0 if it holds no target."""


@dataclass(frozen=True)
class AssignTags(Pass):
    """Choose slots and virtual cores so that no two senders reach a core under one tag."""

    stage: ClassVar[Stage] = "route"
    keeps_limits: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network, mapping = program.network, program.placement
        reached = fanout(network, mapping.core)
        chips, cores = chip_and_core(mapping.topology, reached.core)
        taken = np.zeros((CHIPS, CORES, TAGS), bool)
        taken[:, :, 0] = True  # every empty CAM word listens to tag 0
        occupied = np.zeros((mapping.topology.cores, SLOTS), bool)
        tags = Tags(np.full(network.neurons, -1, np.int32), np.zeros((network.neurons, CHIPS, CORES), np.int64))
        # Those that reach most cores have least choice, and sources off the chip can take any tag that is left.
        for neuron in np.lexsort((-np.diff(reached.start), mapping.core < 0)).tolist():
            targets, home = slice(reached.start[neuron], reached.start[neuron + 1]), mapping.core[neuron]
            chip, core = chips[targets], cores[targets]
            clashes = np.zeros((CHIPS, TAGS), bool)
            np.logical_or.at(clashes, chip, taken[chip, core])
            if home < 0:
                # The host sends one event to a chip if a tag is free in all its cores, and else one to each core.
                common = clashes.argmin(axis=1)[chip]
                tag = np.where(clashes[chip, common], taken[chip, core].argmin(axis=1), common)
            else:
                by_slot = clashes.reshape(CHIPS, CORES, SLOTS)
                choices = np.count_nonzero(~by_slot, axis=1).min(axis=0) * ~occupied[home]
                if not choices.any():
                    raise _no_tag(network, neuron)
                slot = tags.slot[neuron] = choices.argmax()
                occupied[home, slot] = True
                tag = by_slot[chip, :, slot].argmin(axis=1) * SLOTS + slot
            tags.tag[neuron, chip, core] = tag
            taken[chip, core, tag] = True
        return program.with_attachment(tags)


def _no_tag(network: Network, neuron: int) -> FitError:
    population, index = network.locate(neuron)
    return FitError(
        f"no tag is left for neuron {index} of {population.name!r} in the cores that it reaches; "
        "give each core fewer senders, with a lower core.tags, such as 800"
    )
