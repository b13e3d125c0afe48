"""Changes that shorten a step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nmc.build.advice.machine import machine_for
from nmc.build.advice.spread import on_one_core, spread
from nmc.build.advice.subject import Subject
from nmc.build.figures import CORE_TIMES
from nmc.ir.findings import Change
from nmc.ir.mapping import Mapping
from nmc.passes.measure import measure
from nmc.passes.objective import Metrics, neuron_work
from nmc.passes.steps import barriers_ns, counted_steps
from nmc.passes.timing import can_time, timed
from nmc.report.wording import counted, quantity
from nmc.sim.mesh.thinning import FEWEST_STEPS
from nmc.targets import registry
from nmc.targets.base import Target

MORE_CORES, WORTH_THE_CORES = 4, 0.85
"""So many times the cores are tried, and advised if they leave at most this share of the time."""
MOST_SYNAPSES = 20_000_000
"""A larger network is not measured a second time for the sake of advice."""
EFFORT, MOST_HOPS = 0.025, 500_000
"""A change is timed on this share of what times a build, and not at all if the fewest steps take more hops."""
TICK_MARGIN = 1.25
"""A shorter tick leads to another mapping, which needs some room."""
SIZE_BOUNDS = {"cores", "chips", "area_mm2"}
_HALVED = {
    "core": ("make the cores twice as fast", [f"cost.{price}" for price in CORE_TIMES]),
    "link": ("double the clock of the interconnect", ["noc.cycle_ns"]),
    "barrier": ("halve the time of the barrier", ["noc.barrier_ns"]),
}


def time_changes(subject: Subject) -> Iterator[Change]:
    """A new mapping first, and then other hardware."""
    if not subject.metrics.get("step_time_ns") or (bottleneck := subject.figures.bottleneck) is None:
        return
    if subject.chip.noc.tick_ns:
        yield from _shorter_tick(subject)
    elif subject.timed_by_a_pass:
        if not subject.program.findings.changes and bottleneck.kind in _HALVED:
            words, settings = _halved(subject, bottleneck.kind)
            if settings:
                yield Change("time", words, settings, time_ratio=1 - bottleneck.share / 2, needs_new_chip=True)
    else:
        yield from _fastest_of_front(subject) or _more_cores(subject)
        yield from _faster_hardware(subject, bottleneck.kind)


def _shorter_tick(subject: Subject) -> Iterator[Change]:
    """Without a price for the cores' time, the shortest safe tick says nothing of the real chip."""
    if not subject.figures.shortest_tick_ns or "busiest_core_ns" in subject.figures.not_counted:
        return
    needed = TICK_MARGIN * subject.figures.shortest_tick_ns
    last_digit = 10 ** (math.floor(math.log10(needed)) - 1)
    tick = float(math.ceil(needed / last_digit) * last_digit)
    words = f"shorten the tick to {quantity(tick, 'ns')}, if the inputs need not come in real time"
    ratio = tick / subject.metrics["step_time_ns"]
    yield Change("time", words, {"noc.tick_ns": tick}, time_ratio=ratio, added_pj=0.0, basis="simulation")


def _fastest_of_front(subject: Subject) -> list[Change]:
    metrics = subject.metrics
    fastest = min(subject.figures.front, key=lambda point: point["step_time_ns"], default=None)
    if fastest is None or fastest["built"] or not (machine := machine_for(subject, int(fastest["cores"]))):
        return []
    cores = int(fastest["cores"])
    change = Change(
        "time",
        f"take the fastest mapping of the front, on {counted(cores, 'core')}",
        machine[1],
        options=subject.remapped("latency", max={"cores": cores}),
        time_ratio=fastest["step_time_ns"] / metrics["step_time_ns"],
        added_pj=fastest["noc_energy_pj"] - subject.figures.measures.metrics["noc_energy_pj"],
        cores=cores,
        chips=int(fastest["chips"]),
        basis="front",
    )
    return [change]


def _more_cores(subject: Subject) -> list[Change]:
    program, problem, used = subject.program, subject.figures.problem, int(subject.metrics["cores"])
    cores = min(MORE_CORES * used, int((program.placement.core >= 0).sum()))
    is_free = not program.pins and not SIZE_BOUNDS & subject.options.max.keys() and program.placement.trees is None
    if not is_free or problem.network.synapses > MOST_SYNAPSES or not (machine := machine_for(subject, cores)):
        return []
    topology, settings = machine
    cores = min(cores, int(topology.live.sum()))
    if cores <= used or not neuron_work(problem)[program.placement.core >= 0].any():
        return []
    starts = [program.placement]
    if program.objective not in ("balanced", "latency") or subject.options.partitioner not in (None, "default"):
        starts.append(on_one_core(program.placement))  # its groups were not chosen for speed, so try without them
    changes = [_spread_change(subject, spread(problem, start, topology, cores), settings, cores) for start in starts]
    best = min(changes, key=lambda change: change.time_ratio or 0.0)
    return [best] if (best.time_ratio or 0.0) <= WORTH_THE_CORES else []


def _spread_change(subject: Subject, mapping: Mapping, settings: dict[str, Any], cores: int) -> Change:
    now, then = subject.figures.measures.metrics, measure(subject.figures.problem, mapping).metrics
    simulated = _simulated_ratio(subject, subject.chip, mapping, then)
    return Change(
        "time",
        f"spread the work over up to {counted(cores, 'core')}",
        settings,
        options=subject.remapped("latency", max={"cores": cores}),
        time_ratio=simulated or _ratio(then["step_time_ns"], now["step_time_ns"]),
        added_pj=then["noc_energy_pj"] - now["noc_energy_pj"] + subject.added_own_energy(mapping),
        cores=cores,
        chips=int(then["chips"]),
        basis="simulation" if simulated else "cost model",
    )


def _halved(subject: Subject, bottleneck: str) -> tuple[str, dict[str, Any]]:
    words, keys = _HALVED[bottleneck]
    return words, subject.scaled(dict.fromkeys(keys, 0.5))


def _faster_hardware(subject: Subject, bottleneck: str) -> Iterator[Change]:
    """The same mapping, on a chip whose slowest part takes half the time."""
    words, settings = _halved(subject, bottleneck)
    program, measures = subject.program, subject.figures.measures
    if not settings:
        return
    chip = registry.target(subject.chip, settings)
    simulated = _simulated_ratio(subject, chip, program.placement, measures.metrics)
    if not simulated and (program.chip.cost, program.chip.noc) != (subject.chip.cost, subject.chip.noc):
        return  # some of the time follows from other settings, and would not be halved
    basis = "simulation" if simulated else "cost model"
    ratio = simulated or _modelled_ratio(subject, bottleneck)
    yield Change("time", words, settings, time_ratio=ratio, added_pj=0.0, basis=basis, needs_new_chip=True)


def _modelled_ratio(subject: Subject, halved: str) -> float:
    measures, barrier_ns = subject.figures.measures, barriers_ns(subject.program.problem)
    parts = {"core": float(measures.core_time.max()), "link": measures.link_time_ns, "barrier": barrier_ns}
    parts[halved] /= 2
    return _ratio(max(parts["core"], parts["link"]) + parts["barrier"], measures.metrics["step_time_ns"])


def _ratio(then_ns: float, now_ns: float) -> float:
    """The cost model gives one core without prices no time, though the simulator does."""
    return then_ns / now_ns if now_ns else 1.0


def _simulated_ratio(subject: Subject, chip: Target, mapping: Mapping, metrics: Metrics) -> float | None:
    """A step's time under a change, over the build's. None where the cost model must do."""
    run, program = subject.figures.run, subject.program
    hops_a_step = (metrics["hops"] + metrics["packets"]) / counted_steps(subject.figures.problem)
    if run is None or not subject.figures.simulated or FEWEST_STEPS * hops_a_step > MOST_HOPS:
        return None
    changed = replace(program, chip=chip.priced(), mapping=mapping)
    mesh = timed(changed, run, mapping, metrics, EFFORT) if can_time(changed) else None
    if mesh is None or "sim_step_time_ns" not in mesh.metrics:
        return None
    return mesh.metrics["sim_step_time_ns"] / subject.metrics["step_time_ns"]
