"""Check a finished mapping, whoever made it."""

from __future__ import annotations

import numpy as np

from nmc.ir.mapping import Mapping, Problem
from nmc.passes.measure import measure
from nmc.passes.traffic import SLACK


def mapping_faults(problem: Problem, mapping: Mapping) -> list[str]:
    """The first case of each way in which the mapping is illegal."""
    return misplaced(problem, mapping) or [*parted(problem, mapping), *overfull(problem, mapping).values()]


def misplaced(problem: Problem, mapping: Mapping) -> list[str]:
    if mapping.core.shape != (problem.network.neurons,) or mapping.core.dtype.kind != "i":
        return [f"the mapping does not give a core to each of the {problem.network.neurons:,} neurons"]
    live, (x, y, _) = np.append(mapping.topology.live, False), mapping.position()
    faults = []
    for population in problem.network.populations:
        span = problem.network.span(population.name)
        core = mapping.core[span]
        if population.name in problem.demands.off_chip:
            wrong, fault = core != -1, "is on a core, but this target keeps it off the chip"
        else:
            wrong, fault = ~live[np.clip(core, -1, len(live) - 1)], "is on no live core"
        if population.name in problem.pins and not wrong.any():
            x0, y0, x1, y1 = problem.pins[population.name]
            wrong, fault = (x[span] < x0) | (x[span] > x1) | (y[span] < y0) | (y[span] > y1), "is outside its region"
        if wrong.any():
            faults.append(f"neuron {wrong.argmax()} of {population.name!r} {fault}")
    return faults


def parted(problem: Problem, mapping: Mapping) -> list[str]:
    if (group := problem.demands.together) is None:
        return []
    home = np.zeros(int(group.max()) + 2, np.int64)
    home[group] = mapping.core
    apart = [problem.network.locate(n) for n in np.flatnonzero((group >= 0) & (home[group] != mapping.core))[:1]]
    return [f"neuron {index} of {p.name!r} is apart from a neuron whose core it must share" for p, index in apart]


def overfull(problem: Problem, mapping: Mapping) -> dict[str, str]:
    """By the name of the resource."""
    usage = measure(problem, mapping).usage
    return {
        r.name: f"core {use.argmax()} holds {use.max():,.0f} {r.name}, but the limit is {r.limit:,.0f}"
        for r in problem.demands.resources
        if (use := usage[r.name]).max() > r.limit * (1 + SLACK)
    }
