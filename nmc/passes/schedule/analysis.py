"""What a schedule costs, by dataflow analysis."""

from __future__ import annotations

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.fabric import Fabric
from nmc.ir.findings import Bottleneck, Change, Findings
from nmc.ir.schedule import Transfer
from nmc.ir.settings import CostSettings
from nmc.passes.prices import prices
from nmc.passes.program import Program
from nmc.passes.schedule.bound import bounds
from nmc.passes.schedule.scheduler import Scheduled, Scheduler
from nmc.sim.sharing.costs import transfer_energy

MOST_NAMED = 6


def word_prices(topology: Fabric, cost: CostSettings) -> Array:
    """The pJ of a packet between the memory, which sits at the port, and each core."""
    return prices(topology, cost).between(topology.cores, np.arange(topology.cores))


def energy_of_transfers(program: Program, scheduler: Scheduler, scheduled: Scheduled) -> dict[str, float]:
    """For one iteration."""
    schedule, dram, topology = scheduled.schedule, scheduler.timing.dram, program.chip.topology(len(scheduled.core))
    kind, cluster = schedule.transfers["kind"], schedule.firings["cluster"][schedule.transfers["firing"]]
    inward = (kind == Transfer.SWAP_IN) | (kind == Transfer.FETCH)
    loaded, stored = (
        np.bincount(scheduled.core[cluster], scheduled.bits * way, topology.cores) for way in (inward, ~inward)
    )
    written = scheduler.clusters.sizes.synapses[cluster[kind == Transfer.SWAP_IN]].sum()
    return transfer_energy(loaded, stored, written, word_prices(topology, program.chip.cost), dram)


def analysed(program: Program, scheduler: Scheduler, scheduled: Scheduled, number: Array) -> Findings:
    """`number` gives the clusters the numbers under which users see them."""
    schedule, sizes, chip, steps = scheduled.schedule, scheduler.clusters.sizes, program.chip, program.sample_steps
    batches = -(-steps // schedule.batch)
    ns_per_cycle_of_period = chip.noc.cycle_ns / schedule.batch
    step_time = scheduled.period.time * ns_per_cycle_of_period
    iterations = program.activity.steps / schedule.batch
    cores = len(np.unique(scheduled.core))
    chips = len(np.unique(chip.topology(cores).chip_of_core[scheduled.core]))
    swapped_in = schedule.firings["cluster"][
        schedule.transfers["firing"][schedule.transfers["kind"] == Transfer.SWAP_IN]
    ]
    worst_bits = scheduler.clusters.at_worst().bits(schedule.firings)
    metrics = {
        name: value * iterations for name, value in energy_of_transfers(program, scheduler, scheduled).items()
    } | {
        "phases": np.bincount(scheduled.core).max(),
        "batch_steps": schedule.batch,
        "period_ns": scheduled.period.time * chip.noc.cycle_ns,
        "step_time_ns": step_time,
        "step_time_bound_ns": scheduler.bounds.min() * ns_per_cycle_of_period,
        "step_time_guarantee_ns": scheduler.worst_period(scheduled) * ns_per_cycle_of_period,
        "time_per_sample_ns": step_time * schedule.batch * (batches + schedule.lag.max()),
        "static_energy_pj": chip.cost.static_mw(cores, chips) * step_time * program.activity.steps,
        "swaps_per_step": np.bincount(scheduled.core[swapped_in]).max(initial=0) / schedule.batch,
        "core_buffer_bytes": np.ceil((worst_bits[Transfer.FETCH] + worst_bits[Transfer.STORE]).max() / 8),
        "dram_buffer_bytes": np.ceil(schedule.depth @ (sizes.neurons * sizes.value_bits) / 8),
    }
    staying = scheduler.clusters.count - len(np.unique(swapped_in))
    notes = (
        f"{scheduler.clusters.count:,} clusters share {cores:,} cores with a batch of {schedule.batch:,}, and "
        f"{staying:,} stay on the chip; no schedule of them takes under {metrics['step_time_bound_ns']:,.0f} ns a step",
    )
    figures = {name: float(value) for name, value in metrics.items()}
    return Findings(notes, figures, bottleneck=_critical_cycle(scheduled, number), changes=_changes(scheduler))


def _changes(scheduler: Scheduler) -> tuple[Change, ...]:
    """The period is taken to fall as the bound on it does. The larger gain comes first."""
    demand, cores = scheduler.demand, len(scheduler.cores)
    quicker = demand._replace(spikes=demand.spikes / 2, swap=demand.swap / 2)
    changes = [("double the memory's bandwidth", {"dram.bits_per_ns": 2.0}, bounds(quicker, cores))]
    if 2 * cores < scheduler.clusters.count:  # the bound holds only while cores are shared
        changes.append(("double the cores", {"mesh.width": 2.0}, bounds(demand, 2 * cores)))
    return tuple(
        Change("time", words, factors=factors, time_ratio=float(periods.min() / scheduler.bounds.min()))
        for words, factors, periods in sorted(changes, key=lambda change: change[2].min())
    )


def _critical_cycle(scheduled: Scheduled, number: Array) -> Bottleneck:
    schedule, cycle = scheduled.schedule, np.array(scheduled.period.critical_cycle)
    is_run = cycle >= len(schedule.transfers)
    share = schedule.mean_cycles[cycle[~is_run]].sum() / max(schedule.mean_cycles[cycle].sum(), 1)
    clusters = list(
        dict.fromkeys(number[schedule.firings["cluster"][cycle[is_run] - len(schedule.transfers)]].tolist())
    )
    listed = ", ".join(map(str, clusters[:MOST_NAMED])) + f" and {len(clusters) - MOST_NAMED:,} more" * (
        len(clusters) > MOST_NAMED
    )
    if share > 0.5:
        return Bottleneck("dram", "the memory's channel", share)
    return Bottleneck("core", f"the critical cycle through clusters {listed}", 1 - share)
