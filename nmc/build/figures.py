"""The figures of a build: one energy and one time, simulated where the spikes of each step are known."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nmc.ir.findings import Bottleneck
from nmc.ir.mapping import Problem
from nmc.ir.settings import CostSettings
from nmc.passes.front import SHOWN, OtherMappings, pareto
from nmc.passes.measure import Measures, measure, per_sample
from nmc.passes.objective import Metrics
from nmc.passes.program import Program
from nmc.passes.steps import counted_steps
from nmc.passes.timing import can_time, timed
from nmc.report.schema import SIMULATED, energy_terms
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.mesh.resting import resting_saving_pj
from nmc.sim.network import Run
from nmc.targets.base import Target

PRICES = {
    "noc_energy_pj": ("packet_pj", "switch_pj", "link_pj"),
    "synapse_energy_pj": ("synapse_pj",),
    "neuron_energy_pj": ("neuron_pj", "spike_pj"),
    "static_energy_pj": ("static_core_mw", "static_chip_mw"),
}
"""A part of the energy is counted if one of its prices is known."""
_UNPRICED_REST = {"noc_energy_pj": "on_chip_noc_energy_pj", "neuron_energy_pj": "active_neuron_energy_pj"}
"""What these parts lack if only the links between chips, or only resting neurons, have a price."""
BETWEEN_CORES = ("hops", "mean_hops", "worst_hops", "mean_latency_ns", "worst_latency_ns", "busiest_link_packets")
"""Of packets from core to core. Shared cores send none, since their spikes pass through memory."""
CORE_TIMES = ("synapse_ns", "neuron_ns", "spike_ns", "send_ns", "receive_ns")


@dataclass(frozen=True, eq=False)
class Figures:
    metrics: Metrics
    measures: Measures
    """By the cost model alone, as the search sees the mapping."""
    simulated: bool
    bottleneck: Bottleneck | None
    not_counted: tuple[str, ...]
    front: tuple[Metrics, ...]
    problem: Problem
    """With the activity that the figures are for."""
    run: Run | None
    shortest_tick_ns: float | None


def figures(chip: Target, program: Program, run: Run | None, replayed: MeshRun | None = None) -> Figures:
    """`run` holds the spikes of `program.network` that the figures are for, and `replayed` their way over the mesh."""
    problem, mapping, findings = _on_the_chips_clock(program.problem, run), program.placement, program.findings
    measures = measure(problem, mapping)
    chips_own = chip.own_energy(problem, mapping)
    own = {name: value for name, value in chips_own.items() if value is not None} | findings.metrics
    metrics = measures.metrics | own
    bottleneck = findings.bottleneck if "step_time_ns" in own else measures.bottleneck
    mesh = replayed or (timed(program, run, mapping, metrics) if run else None)
    if run:
        metrics["neuron_energy_pj"] -= resting_saving_pj(run, problem.hardware.cost)
    simulated = mesh is not None and "sim_step_time_ns" in mesh.metrics
    if mesh and simulated:
        metrics |= _with_step_time(problem, metrics, mesh.metrics["sim_step_time_ns"])
        bottleneck = mesh.bottleneck or bottleneck
    if replayed:
        metrics |= {name: replayed.metrics[f"sim_{name}"] for name in SIMULATED if f"sim_{name}" in replayed.metrics}
    metrics["total_energy_pj"] = sum(metrics[name] for name in energy_terms(metrics))
    metrics |= per_sample(problem, mapping, metrics)
    if mapping.topology.phases > 1:
        metrics = {name: value for name, value in metrics.items() if name not in BETWEEN_CORES}
        metrics["time_per_sample_ns"] = own["time_per_sample_ns"]
        if replayed:
            metrics["packets"] = replayed.metrics["sim_packets"]
        measures = replace(measures, link_load=0 * measures.link_load)
    if metrics["step_time_ns"]:
        metrics["steps_per_second"] = 1e9 / metrics["step_time_ns"]
    front = _front(program, problem, run if simulated else None, metrics, measures.metrics)
    unknown = [name for name in chips_own if name not in own] + _unknown(problem, metrics, own)
    safe_tick = replayed.metrics.get("sim_shortest_tick_ns") if replayed else None
    known = _without(metrics, unknown)
    return Figures(known, measures, simulated, bottleneck, tuple(unknown), front, problem, run, safe_tick)


def _on_the_chips_clock(problem: Problem, run: Run | None) -> Problem:
    """Neurons also fire while the pipeline fills and drains."""
    if run is None:
        return problem
    whole = replace(run, steps=run.chip_steps).activity(problem.activity.source)
    return replace(problem, activity=replace(whole, steps=run.samples * run.steps))


def _with_step_time(problem: Problem, metrics: Metrics, step_time_ns: float) -> Metrics:
    static_mw = problem.hardware.cost.static_mw(metrics["cores"], metrics["chips"])
    return {"step_time_ns": step_time_ns, "static_energy_pj": static_mw * step_time_ns * counted_steps(problem)}


def _unknown(problem: Problem, metrics: Metrics, own: Metrics) -> list[str]:
    """The terms that occur and have no price."""
    cost: CostSettings = problem.hardware.cost
    priced_otherwise = own.keys() - {"static_energy_pj"}  # a schedule sets how long power is drawn, not its price
    unknown = [part for part, prices in PRICES.items() if part not in priced_otherwise and not cost.knows(*prices)]
    if not metrics["packets"] and "noc_energy_pj" in unknown:
        unknown.remove("noc_energy_pj")
    unknown = [_UNPRICED_REST[part] if part in _UNPRICED_REST and metrics[part] else part for part in unknown]
    if metrics["chip_crossings"] and not cost.knows("chip_link_pj"):
        unknown.append("chip_link_energy_pj")
    if "step_time_ns" not in own and not cost.knows(*CORE_TIMES):
        unknown.append("busiest_core_ns")
    return unknown


def _without(metrics: Metrics, unknown: list[str]) -> Metrics:
    """Less what is not counted, and any total that would be 0 for that reason."""
    left_out = set(unknown)
    if not metrics["total_energy_pj"] and left_out & set(energy_terms(metrics)):
        left_out |= {"total_energy_pj", "energy_per_sample_pj"}
    if not metrics["step_time_ns"] and "busiest_core_ns" in left_out:
        left_out |= {"step_time_ns", "time_per_sample_ns"}
    return {name: value for name, value in metrics.items() if name not in left_out}


def _front(
    program: Program, problem: Problem, run: Run | None, built: Metrics, modelled: Metrics
) -> tuple[Metrics, ...]:
    """The other mappings are timed as the built one was. Energy outside the cost model is taken to be the same."""
    if not program.front:
        return ()
    beyond_the_model = _dynamic_pj(built) - _dynamic_pj(modelled)
    others = [each for each in program.attachments if isinstance(each, OtherMappings)]
    points = [built | {"built": 1.0}]
    for mapping, point in (pair for each in others for pair in zip(each.mappings, each.metrics, strict=True)):
        step_time = point["step_time_ns"]
        if run and can_time(program):
            step_time *= built["step_time_ns"] / (modelled["step_time_ns"] or 1.0)
            if len(mapping.core) == run.network.neurons and program.placement.trees is None:
                point = measure(problem, mapping).metrics
                mesh = timed(program, run, mapping, point, effort=0.5)
                step_time = mesh.metrics.get("sim_step_time_ns", step_time) if mesh else step_time
        by_time = _with_step_time(problem, point, step_time)
        energy = _dynamic_pj(point) + beyond_the_model + by_time["static_energy_pj"]
        points.append(point | by_time | {"total_energy_pj": energy, "built": 0.0})
    return pareto({name: point[name] for name in (*SHOWN, "built")} for point in points)


def _dynamic_pj(metrics: Metrics) -> float:
    return metrics["total_energy_pj"] - metrics["static_energy_pj"]
