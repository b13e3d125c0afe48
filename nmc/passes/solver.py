"""CP-SAT as the `exact` partitioner and placer use it, and as any pass should set it up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nmc.ir.arrays import Array

BUDGET = {"fast": 1.0, "normal": 10.0, "best": 100.0}
"""In CP-SAT's deterministic time, which counts work, so that the result does not depend on the machine's load."""


@dataclass(frozen=True, eq=False)
class Solution:
    assignment: Array
    value: float
    bound: float
    """No assignment has a lower value."""

    @property
    def optimal(self) -> bool:
        return self.value <= self.bound * (1 + 1e-6)

    def note(self, name: str, unit: str) -> str:
        verdict = "is optimal" if self.optimal else f"is not proven optimal; the bound is {self.bound:,.1f}"
        return f"The exact {name} found {self.value:,.1f} {unit}, which {verdict}."


def whole(weights: Array, up: bool = False) -> tuple[Array, float]:
    """Weights as whole multiples of a unit, and that unit. Rounding down keeps a bound true, and up a limit."""
    for unit in (1.0, 0.1, 0.01):
        if np.allclose(weights / unit, np.round(weights / unit), rtol=0, atol=1e-7):
            return np.round(weights / unit).astype(np.int64), unit
    unit = float(weights.max()) / (1 << 24)
    return (np.ceil if up else np.floor)(weights / unit).astype(np.int64), unit


def repeatable_solver(budget: float) -> Any:
    """One whose answer does not depend on the machine's load, within a budget in the units of `BUDGET`."""
    from ortools.sat.python import cp_model

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = budget
    solver.parameters.catch_sigint_signal = False  # or Ctrl-C would only end the search, and the compile go on
    return solver


def solve(model: Any, choices: list[dict[int, Any]], start: Array, budget: float, seed: int) -> tuple[Array, float]:
    """`choices[i]` has a Boolean for each option of item i. Returns the options chosen, or `start`, and the bound."""
    from ortools.sat.python import cp_model

    for options, hinted in zip(choices, start, strict=True):
        model.add_exactly_one(options.values())
        for option, chosen in options.items():
            model.add_hint(chosen, bool(option == hinted))
    solver = repeatable_solver(budget)
    solver.parameters.random_seed = seed % (1 << 31)
    # Relaxations of these models bound nothing, since an item can lie a little everywhere. Unsatisfiable cores do.
    solver.parameters.optimize_with_core, solver.parameters.linearization_level = True, 0
    if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        start = np.array([next(key for key, chosen in options.items() if solver.value(chosen)) for options in choices])
    return start, max(float(solver.best_objective_bound), 0.0)
