"""A target whose cores can take several clusters in turn, once it is given off-chip memory."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from nmc.errors import CheckError, MachineTooSmall
from nmc.ir.machine import Machine
from nmc.ir.mapping import Problem
from nmc.ir.schedule import Schedule
from nmc.ir.settings import SharingSettings
from nmc.passes.measure import measure
from nmc.passes.program import Program
from nmc.passes.route.unicast import routing
from nmc.passes.schedule.analysis import word_prices
from nmc.sim.mesh.replay import MeshRun
from nmc.sim.network import Run
from nmc.sim.sharing.costs import Timing, fit_together, transfer_energy
from nmc.sim.sharing.replay import play
from nmc.sim.sharing.trace import TimelineTrace
from nmc.targets.base import Target


class SharingTarget(Target):
    """Its pipeline lists `ShareCores`. Its emitter and loader see each phase of a core as a core of its own."""

    dram: SharingSettings | None = None

    def take_oversized(self, refusal: MachineTooSmall) -> None:
        if self.dram is None:
            remedy = "or share the cores in time, with --set dram.pj_per_bit=E --set dram.bits_per_ns=B"
            raise type(refusal)(f"{refusal}; {remedy}") from None

    def emit_schedule(self, program: Program, folder: Path) -> None:
        if schedule := program.any_attached(Schedule):
            schedule.save(folder)

    def replay(self, folder: Path, machine: Machine, run: Run, traced_hops: int = 0) -> MeshRun:
        if machine.mapping.topology.phases == 1:
            return super().replay(folder, machine, run, traced_hops)
        if self.dram is None:
            return MeshRun(run, ("the cores are shared in time, but the machine has no dram",))
        topology, activity, used = machine.mapping.topology.physical, run.activity(), machine.mapping.used_cores()
        chip, demands = self.priced(), self.demands(machine.network, activity)
        measures = measure(Problem(machine.network, activity, demands, chip), machine.mapping)
        share = np.array([measures.usage[resource.name][used] / resource.limit for resource in demands.resources]).T
        timing = Timing.measured(routing(topology), chip, self.dram)
        try:
            played = play(Schedule.load(folder), machine, run, timing, partial(fit_together, share))
        except CheckError as fault:
            return MeshRun(run, (str(fault),))
        total_ns = played.iteration_ends[-1] * self.noc.cycle_ns
        word_pj = word_prices(topology, chip.cost)
        metrics = transfer_energy(played.loaded, played.stored, played.synapses_written, word_pj, self.dram)
        metrics |= {name: measures.metrics[name] for name in ("synapse_energy_pj", "neuron_energy_pj")}
        static_mw = chip.cost.static_mw(measures.metrics["cores"], measures.metrics["chips"])
        metrics["static_energy_pj"] = static_mw * total_ns
        metrics["total_energy_pj"] = sum(value for name, value in metrics.items() if name.endswith("_energy_pj"))
        metrics["step_time_ns"] = total_ns / (run.samples * run.chip_steps)
        return MeshRun(
            run,
            (),
            {f"sim_{name}": float(value) for name, value in metrics.items()},
            step_times=np.diff(played.iteration_ends, prepend=0)[None] * self.noc.cycle_ns,
            trace=TimelineTrace(played.timeline),
            timeline=played.timeline,
        )
