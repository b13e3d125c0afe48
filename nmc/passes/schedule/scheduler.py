"""From clusters to a schedule: batch, bind and order them, and keep the best of a few bindings."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.schedule import Schedule, Transfer
from nmc.passes.schedule.batching import Batching, whole_batches
from nmc.passes.schedule.binding import bind
from nmc.passes.schedule.bound import Demand, bounds
from nmc.passes.schedule.order import core_sequence, data_dependencies, dataflow_graph, merged
from nmc.passes.schedule.period import Period, period
from nmc.passes.schedule.workload import Clusters
from nmc.sim.sharing.costs import Timing, fit_together

TRIED_BINDINGS = 3
MANY_FIRINGS = 2_000
"""With more, the few clusters that could stay make little difference, and only one binding is tried."""


@dataclass(frozen=True, eq=False)
class Scheduled:
    schedule: Schedule
    core: Array
    """Of each cluster."""
    bits: Array
    """Of each transfer, at mean spike counts."""

    @cached_property
    def period(self) -> Period:
        return period(dataflow_graph(self.schedule))


@dataclass(frozen=True, eq=False)
class Scheduler:
    clusters: Clusters
    batching: Batching
    timing: Timing
    cores: Array
    """The live ones, nearest to the memory first."""
    share: Array
    """Each cluster's share of each of a core's limits."""

    @cached_property
    def demand(self) -> Demand:
        """No core is nearer or faster than the one taken here, and no cluster takes less than in one firing."""
        nearest = replace(
            self.timing,
            latency=self.timing.latency[self.cores].min(keepdims=True),
            cycles_per_bit=self.timing.cycles_per_bit[self.cores].min(keepdims=True),
        )
        firings = self.batching.firings
        cycles = self.clusters.transfer_cycles(firings, np.zeros(len(firings), int), nearest)
        once = self.clusters.transfer_cycles(
            whole_batches(self.clusters.count, 1), np.zeros(self.clusters.count, int), nearest
        )
        return Demand(
            run=np.bincount(firings["cluster"], self._run_cycles),
            spikes=np.bincount(firings["cluster"], cycles[Transfer.FETCH] + cycles[Transfer.STORE]),
            swap=once[Transfer.SWAP_IN] + once[Transfer.SWAP_OUT],
            hides_swap=(self.share + self.share.min(axis=0) <= 1).all(axis=1),
        )

    @cached_property
    def bounds(self) -> Array:
        """On the period, by the number of clusters that stay."""
        return bounds(self.demand, len(self.cores))

    def candidates(self, values_time: bool) -> list[Scheduled]:
        """Where time does not count, as many clusters as possible stay."""
        promising = np.argsort(self.bounds, kind="stable")[
            : TRIED_BINDINGS if len(self._run_cycles) < MANY_FIRINGS else 1
        ]
        return [self.with_staying(count) for count in {*promising.tolist(), *[len(self.cores) - 1] * (not values_time)}]

    def with_staying(self, count: int) -> Scheduled:
        batch, firings, lag, loop = self.batching
        links, cluster = self.clusters.links, firings["cluster"]
        core = self.cores[bind(self.demand, loop, len(self.cores), count)]
        sequences = [
            core_sequence(
                np.flatnonzero(core[cluster] == each).tolist(), cluster.tolist(), partial(fit_together, self.share)
            )
            for each in np.unique(core)
        ]
        writer, reader, iterations = data_dependencies(links, firings, lag, batch)
        cycles = self.clusters.transfer_cycles(firings, core[cluster], self.timing)
        transfers = merged(sequences, writer[iterations == 0], reader[iterations == 0], cycles, self._run_cycles)
        which = transfers["kind"], transfers["firing"]
        mean_cycles = np.append(cycles[which], self._run_cycles)
        schedule = Schedule(batch, firings, transfers, links, lag, self._depths(), mean_cycles)
        return Scheduled(schedule, core, self.clusters.bits(firings)[which])

    def worst_period(self, scheduled: Scheduled) -> float:
        worst, schedule = self.clusters.at_worst(), scheduled.schedule
        cycles = worst.transfer_cycles(schedule.firings, scheduled.core[schedule.firings["cluster"]], self.timing)
        transfers = cycles[schedule.transfers["kind"], schedule.transfers["firing"]]
        return period(
            dataflow_graph(schedule, np.append(transfers, worst.run_cycles(schedule.firings, self.timing)))
        ).time

    @cached_property
    def _run_cycles(self) -> Array:
        return self.clusters.run_cycles(self.batching.firings, self.timing)

    def _depths(self) -> Array:
        """A block's spikes are kept until its latest reader has had them. Sources off the chip need no buffer."""
        links, lag = self.clusters.links[self.clusters.links["source"] < self.clusters.count], self.batching.lag
        depth = np.zeros(len(self.clusters.rate), np.int64)
        behind = lag[links["target"]] - lag[links["source"]] + 1
        np.maximum.at(depth, links["source"], behind * self.batching.batch + links["most"])
        return depth
