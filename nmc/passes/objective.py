"""What each objective minimises, and the bounds that a mapping must keep."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.mapping import AlteredHardware, Hardware, Problem
from nmc.ir.resources import Resource
from nmc.passes.steps import barriers_ns, fill_steps
from nmc.passes.wiring import synaptic_events

Metrics = dict[str, float]
BOUNDED = (
    "step_time_ns",
    "total_energy_pj",
    "cores",
    "chips",
    "noc_energy_pj",
    "chip_crossings",
    "time_per_sample_ns",
    "energy_per_sample_pj",
    "area_mm2",
)
"""The metrics that a user may bound."""
CORE_TIME = "nanoseconds of work a step"
ROUNDING = 1e-9
LATENCY_POWER = 10
"""In the search for least latency, a hundredth of the time is worth this many hundredths of the energy."""


def rank(problem: Problem, metrics: Metrics) -> tuple[float, ...]:
    """The less the better: first how far the bounds are passed, then the objective, then what breaks a tie."""
    energy, time = metrics["total_energy_pj"], metrics["step_time_ns"]
    value = {
        "balanced": (energy * time, energy, time),
        "energy": (energy, time),
        "noc-energy": (metrics["noc_energy_pj"], energy),
        "latency": (time, energy),
        "cores": (metrics["cores"], metrics["noc_energy_pj"]),
    }[problem.objective]
    return sum(ratio - 1 for ratio in passed_bounds(search_bounds(problem), metrics).values()), *value


def passed_bounds(bounds: Metrics, metrics: Metrics) -> Metrics:
    """Each metric that is over its bound, with its value over that bound. Those not yet known are left out."""
    over = [name for name, bound in bounds.items() if metrics.get(name, 0.0) > bound * (1 + ROUNDING)]
    return {name: metrics[name] / max(bounds[name], ROUNDING) for name in over}


def search_bounds(problem: Problem) -> Metrics:
    """The user's bounds, with those on a step's time and on cores that a tick and the others imply."""
    bounds, activity, core_mm2 = dict(problem.bounds), problem.activity, problem.hardware.cost.core_mm2
    steps_a_sample = activity.steps / activity.samples + fill_steps(problem)
    implied = (
        ("step_time_ns", problem.hardware.noc.tick_ns or math.inf),
        ("step_time_ns", bounds.get("time_per_sample_ns", math.inf) / steps_a_sample),
        ("cores", max(bounds["area_mm2"] // core_mm2, 1) if core_mm2 and "area_mm2" in bounds else math.inf),
    )
    for name, bound in implied:
        if bound < bounds.get(name, math.inf):
            bounds[name] = bound
    return bounds


def values_time(problem: Problem) -> bool:
    """Whether a shorter step is any gain. Under a fixed tick it is none."""
    cost = problem.hardware.cost
    if problem.hardware.noc.tick_ns is not None:
        return False
    return problem.objective in ("balanced", "latency") or (problem.objective == "energy" and cost.static_mw(1, 1) > 0)


def time_worth(problem: Problem, metrics: Metrics) -> float:
    """The pJ of packets that it pays to spend for each nanosecond off the whole run, near a mapping like this."""
    static_mw = problem.hardware.cost.static_mw(metrics["cores"], metrics["chips"])
    mean_mw = (metrics["total_energy_pj"] or 1.0) / (metrics["step_time_ns"] * problem.activity.steps)
    return static_mw + mean_mw * {"balanced": 1, "latency": LATENCY_POWER}.get(problem.objective, 0)


def static_price(problem: Problem, cores: int, chips: int) -> float:
    """The pJ that so many cores and chips add to the objective under a fixed tick."""
    if problem.objective == "noc-energy":
        return 0.0
    return (
        problem.hardware.cost.static_mw(cores, chips) * (problem.hardware.noc.tick_ns or 0.0) * problem.activity.steps
    )


def wants_fewest_cores(problem: Problem) -> bool:
    return problem.objective == "cores" or static_price(problem, 1, 1) > 0


def fixed_energy(problem: Problem) -> float:
    """The pJ of neurons and synapses, which no mapping changes."""
    cost, network, activity = problem.hardware.cost, problem.network, problem.activity
    held = [network.span(p.name) for p in network.populations if p.name not in problem.demands.off_chip]
    updates = sum(span.stop - span.start for span in held) * activity.steps
    spikes = sum(activity.counts[span].sum() for span in held)
    events = activity.counts @ network.fan_out()
    return float(updates * cost.neuron_pj + spikes * cost.spike_pj + events * cost.synapse_pj)


def neuron_work(problem: Problem) -> Array:
    """The nanoseconds that each neuron takes of its core over the whole activity, wherever it lies."""
    cost, activity = problem.hardware.cost, problem.activity
    work = activity.counts * cost.spike_ns + cost.neuron_ns * activity.steps
    if cost.synapse_ns:
        work += synaptic_events(problem.network.with_plastic_as(cost.plastic_events), activity.counts) * cost.synapse_ns
    return work


def with_time_limit(problem: Problem) -> Problem:
    """A bound on the time, or a fixed tick, becomes one more limit of a core, which every partitioner keeps."""
    cost, activity = problem.hardware.cost, problem.activity
    limit = search_bounds(problem).get("step_time_ns", math.inf) - barriers_ns(problem)
    if limit == math.inf or not cost.neuron_ns + cost.spike_ns + cost.synapse_ns + cost.send_ns + cost.receive_ns:
        return problem
    time = Resource(
        CORE_TIME,
        limit,
        per_neuron=neuron_work(problem) / activity.steps,
        per_source=activity.counts * cost.receive_ns / activity.steps if cost.receive_ns else 0.0,
        per_destination=activity.counts * cost.send_ns / activity.steps if cost.send_ns else 0.0,
        remedy="allow a step more time",
    )
    if any(_implies(resource, time) for resource in problem.demands.resources):
        return problem
    return replace(problem, demands=replace(problem.demands, resources=(*problem.demands.resources, time)))


def _implies(one: Resource, other: Resource) -> bool:
    """Whether a core that keeps one limit is sure to keep the other."""
    terms = ("per_neuron", "per_source", "per_destination")
    return all(np.all(getattr(other, term) * one.limit <= getattr(one, term) * other.limit) for term in terms)


def without_tick(hardware: Hardware) -> Hardware:
    """As if a barrier ended each step."""
    return AlteredHardware(hardware, hardware.cost, hardware.noc.model_copy(update={"tick_ns": None}))
