"""Sweeps through the screen, which estimates sixteen moves of a vertex at once."""

import numpy as np
import pytest

import nmc
from benchmarks.workloads import workload
from nmc.ir.mapping import Problem
from nmc.jit.lanes import LANES
from nmc.passes.joint import anneal
from nmc.passes.joint.assignment import energy_of
from nmc.passes.joint.sizing import compact
from nmc.passes.joint.task import task_of
from nmc.passes.joint.tuning import Tuning
from nmc.passes.traffic import build_traffic

SITES = 2 * LANES + 5


def scattered(tuning, settings=None):
    """An annealer for vertices that lie at random on sites that do not fill their last block."""
    work = workload("cube")
    network, chip = work.network, nmc.target(work.target, settings or {})
    problem = Problem(network, network.activity, chip.demands(network, network.activity), chip, objective="noc-energy")
    task = task_of(build_traffic(problem), problem, tuning)
    search, rng = compact(task, task.topology(64), 1), np.random.default_rng(0)
    sites = task.sites(search.topology, SITES)
    price = np.zeros((SITES, len(task.limit)))
    start = anneal.Candidate(rng.integers(SITES, size=task.graph.vertices), price, task.limit)
    return task.graph, sites, anneal.Annealer(task.graph, sites, search.worth, start, tuning, rng)


@pytest.mark.parametrize("kind", ["mesh", "tree"])
def test_screened_sweeps_keep_true_counts(kind):
    graph, sites, annealer = scattered(Tuning(), {"fabric.kind": kind})
    found = annealer.cool(1.0, 0.1, 10)
    assert found.cost == pytest.approx(energy_of(graph, sites, found.site))
    assignment = annealer._state.assignment
    row = np.arange(SITES)[:, None]
    assert np.array_equal(assignment.reached[row[:, 0] // LANES] >> row % LANES & 1, assignment.pin_count > 0)


def test_screened_sweeps_gain_more_than_as_many_plain_ones():
    plain, screened = (scattered(Tuning(screens=screens))[2].cool(0.3, 0.05, 12).cost for screens in (False, True))
    assert screened < 0.9 * plain
