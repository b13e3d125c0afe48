"""Splitters that stand on the chip of their targets, so that a spike crosses to that chip once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmc.ir.arrays import Array, look_up
from nmc.passes.expand.splitters import Needs, has_room_for_copies, with_far_splitters, with_splitters
from nmc.passes.measure import measure
from nmc.passes.objective import rank, static_price, wants_fewest_cores
from nmc.passes.program import ChosenPlaces, Program
from nmc.passes.standard import PlaceRest
from nmc.targets.truenorth.expand.crossbars import expanded
from nmc.targets.truenorth.expand.plan import CorePlan


@dataclass(frozen=True, eq=False)
class _PlanOverChips(CorePlan):
    plain: CorePlan
    """The same crossbars, planned without regard to chips."""
    chip_of_core: Array
    packet_pj: Array
    """For each source: what the packets for one axon on another chip cost over the run."""
    slot_pj: float
    """What a neuron slot costs in static energy."""

    @cached_property
    def _far(self) -> tuple[Needs, Array]:
        """The needs with far splitters for the sources that have the slots to feed them, and each splitter's chip."""
        plain, neurons = self.plain, len(self.home)
        wanted = with_splitters(self._with_far(self.packet_pj)[0], self.home >= 0, self.limits.neurons).slots(neurons)
        has_room = has_room_for_copies(plain.least_slots, wanted, self.home, self.limits.neurons)
        return self._with_far(self.packet_pj * has_room)

    def _with_far(self, packet_pj: Array) -> tuple[Needs, Array]:
        plain, needs = self.plain, self.plain.relayed
        chip = np.full(len(needs.source), -1)
        chip[self.crossbar_needs] = np.repeat(self.chip_of_core, [len(core.source) for core in self.cores])
        home = look_up(self.chip_of_core, self.home[needs.source])
        chip[(chip == home) | (home < 0)] = -1
        is_copied = plain.needs.slots(len(self.home)) == needs.slots(len(self.home))

        def pays(source: Array, axons: Array) -> Array:
            """A source that has splitters anyway needs only the relay that feeds one more."""
            return np.asarray((axons - 1) * packet_pj[source] > np.where(is_copied[source], axons, 1) * self.slot_pj)

        return with_far_splitters(needs, chip, pays, self.limits.neurons)

    @cached_property
    def relayed(self) -> Needs:
        return self._far[0]

    def chips(self) -> tuple[Array, Array]:
        of_need = np.maximum(look_up(self.chip_of_core, self.home[self.needs.source]), 0)
        of_need[len(self.plain.relayed.source) : len(self.relayed.source)] = self._far[1]
        return self.chip_of_core, of_need


def expanded_over_chips(program: Program, plan: CorePlan) -> Program:
    """As `expanded`, with splitters beyond the links between chips if that serves the objective."""
    plain, problem = expanded(program, plan), program.problem
    if program.chosen is not None and program.chosen.is_final:
        return _scored(plain, program.chosen, plan.network.neurons)
    one_chip = not program.chip.topology(plain.clusters).chip_of_core.any()
    if one_chip or not program.chip.cost.chip_link_pj:
        return plain
    plain = PlaceRest().run(plain)
    before = measure(plain.problem, plain.placement).metrics
    if not before["chip_crossings"]:
        return plain
    over_chips = _plan_over_chips(plain, plan, slot_pj=0.0)
    if over_chips.axon_cores(wants_fewest_cores(problem)).max() >= plain.clusters:  # spare room does not hold them all
        over_chips = _plan_over_chips(plain, plan, slot_pj=static_price(problem, 1, 0) / plan.limits.neurons)
    if len(over_chips.relayed.source) == len(plan.relayed.source):
        return plain
    relayed = PlaceRest().run(expanded(program, over_chips))
    after = measure(relayed.problem, relayed.placement).metrics
    if rank(problem, after) >= rank(problem, before):
        return plain
    saved = 1 - after["chip_crossings"] / before["chip_crossings"]
    return relayed.with_notes(f"splitters on their targets' chips save {saved:.0%} of the crossings between chips")


def _scored(plain: Program, given: ChosenPlaces, lowered_neurons: int) -> Program:
    """A finished mapping does not show how its copies and splitters came about, so those added here may be others."""
    if given.positions.shape[1] in (lowered_neurons, plain.network.neurons):
        return plain
    note = "the mapping has other copies and splitters than nmc adds when it scores one, so their places are ignored"
    return replace(plain, chosen=replace(given, positions=given.positions[:, :lowered_neurons])).with_notes(note)


def _plan_over_chips(placed: Program, plan: CorePlan, slot_pj: float) -> _PlanOverChips:
    mapping, members = placed.placement, [core.neurons[0] for core in plan.cores]
    chip_of_core = mapping.topology.chip_of_core[mapping.core[members]]
    packet_pj = placed.activity.counts[: plan.network.neurons] * placed.chip.cost.chip_link_pj
    return _PlanOverChips(plan.network, plan.cores, plan.limits, plan, chip_of_core, packet_pj, slot_pj)
