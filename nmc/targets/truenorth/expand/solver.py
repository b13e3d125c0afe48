"""CP-SAT for a core whose lines would fit its axons, if only the greedy colouring gave each of them one type."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.passes.solver import repeatable_solver
from nmc.targets.truenorth.expand.colouring import UNUSED, Colouring, completed
from nmc.targets.truenorth.expand.lines import TermSums
from nmc.targets.truenorth.settings import TYPES

BUDGET = 0.5
"""For one core, in CP-SAT's deterministic time."""
NEAR_MISS = 1.6
"""With more axons a line than this, the weights have no pattern for the solver to find."""


@dataclass
class Solver:
    """Gives up for good after `patience` failures in a row, since the cores of one network are much alike."""

    sums: TermSums
    axons: int
    patience: int
    failures: int = 0

    def improved(self, greedy: Colouring) -> Colouring:
        """A colouring that fits, or else `greedy`."""
        repeats = self.sums.spikes_per_step[greedy.lines.source]
        hard = repeats.sum() <= self.axons < greedy.axons <= NEAR_MISS * repeats.sum()
        if not hard or self.failures >= self.patience or not self.sums.single_terms[greedy.neurons].all():
            return greedy
        table = _table(greedy, repeats, self.axons - int(repeats.sum()))
        solved = greedy if table is None else completed(self.sums, greedy.neurons, greedy.lines, table)
        self.failures = 0 if solved.axons <= self.axons else self.failures + 1
        return greedy if self.failures else solved


def _table(greedy: Colouring, repeats: Array, spare_axons: int) -> Array | None:
    """Each neuron's term on each type, such that all lines take one type but for as many as the spare axons allow."""
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    lines, types = greedy.lines, range(TYPES)
    entries = np.column_stack(
        [owners(lines.start), lines.row[: lines.start[-1]], lines.counts[: lines.start[-1]].argmax(1)]
    )
    takes = [[model.new_bool_var("") for _ in types] for _ in repeats]
    holds = {
        (row, term): [model.new_bool_var("") for _ in types]
        for _, row, term in np.unique(entries * [0, 1, 1], axis=0).tolist()
    }
    split = [model.new_bool_var("") for _ in repeats]
    for own, loose in zip(takes, split, strict=True):
        model.add_exactly_one([*own, loose])
    for places in holds.values():
        model.add_bool_or(places)
    for row in range(len(greedy.neurons)):
        for axon_type in types:
            model.add_at_most_one(holds[row, term][axon_type] for term in types if (row, term) in holds)
    for line, row, term in entries.tolist():
        for axon_type in types:
            model.add_implication(takes[line][axon_type], holds[row, term][axon_type])
    # A split line takes a second axon at least; `completed` finds how many it really does.
    model.add(sum(count * loose for count, loose in zip(repeats.tolist(), split, strict=True)) <= spare_axons // 2)
    solver = repeatable_solver(BUDGET)
    solver.parameters.cp_model_presolve = False
    solver.parameters.linearization_level = 0
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return None
    table = np.full((len(greedy.neurons), TYPES), UNUSED, np.int8)
    for (row, term), places in holds.items():
        table[row, [solver.boolean_value(place) for place in places]] = term
    return table
