"""The time and energy of learning. After each step's spikes are in, every core updates its traces and weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.findings import Bottleneck
from nmc.ir.mapping import Mapping
from nmc.ir.network import Network
from nmc.ir.spikes import Activity
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.targets.encoding import Edges
from nmc.targets.loihi.core import LearningCosts


def _updates(network: Network, mapping: Mapping) -> tuple[Array, Array]:
    """The weights that each neuron's spike updates in each core, as a sparse matrix, and the traces of each core."""
    from scipy.sparse import csr_array

    shape = network.neurons, mapping.core.max() + 1
    weights, traces = csr_array(shape), np.zeros(shape[1])
    for source, target, *_ in (Edges.of(network, [p]) for p in network.projections if p.plasticity):
        for end in (source, target):
            reached = csr_array((np.ones(len(end)), (end, mapping.core[target])), shape)
            weights += reached
            traces += np.bincount(reached.indices, minlength=shape[1])
    return weights, traces


def mean_updates(network: Network, mapping: Mapping, activity: Activity) -> float:
    """Of traces and weights in one step, over all cores."""
    weights, traces = _updates(network, mapping)
    return float((activity.counts @ weights).sum() / activity.steps + traces.sum())


def with_learning(mesh: MeshRun, mapping: Mapping, costs: LearningCosts, tick_ns: float | None) -> MeshRun:
    """Each step also waits for the core that has the most to update."""
    updates = _updates_by_step(mesh.run, mapping)
    learning_ns = updates.max(axis=1).reshape(mesh.step_times.shape) * costs.update_ns
    step_times, metrics = mesh.step_times + learning_ns, dict(mesh.metrics)
    longest = float(step_times.max())
    metrics["sim_total_energy_pj"] += float(updates.sum()) * costs.update_pj
    if tick_ns:
        metrics["sim_shortest_tick_ns"] = max(metrics.get("sim_shortest_tick_ns", 0.0), longest)
        late = [f"with its learning a step takes up to {longest:,.0f} ns, and so passes the tick"] * (longest > tick_ns)
        return replace(mesh, step_times=step_times, metrics=metrics, faults=(*mesh.faults, *late))
    share = float(learning_ns.sum() / step_times.sum())
    waiting_pj = metrics["sim_static_energy_pj"] * share / (1 - share)
    metrics["sim_static_energy_pj"] += waiting_pj
    metrics["sim_total_energy_pj"] += waiting_pj
    metrics |= {"sim_step_time_ns": float(step_times.mean()), "sim_worst_step_time_ns": longest}
    waits = [Bottleneck("core", "learning", share)]
    waits += [replace(mesh.bottleneck, share=mesh.bottleneck.share * (1 - share))] if mesh.bottleneck else []
    return replace(mesh, step_times=step_times, metrics=metrics, bottleneck=max(waits, key=lambda wait: wait.share))


def _updates_by_step(run: Run, mapping: Mapping) -> Array:
    """(samples × steps, cores)"""
    from scipy.sparse import csr_array, hstack

    weights, traces = _updates(run.network, mapping)
    rasters = (run.rasters[population.name] for population in run.network.populations)
    fired = hstack([csr_array((r.value != 0, r.neuron, r.start), (r.samples * r.steps, r.size)) for r in rasters])
    return np.asarray((fired @ weights).toarray() + traces)
