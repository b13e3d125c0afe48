"""What a population records."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from neo import Segment
from pyNN import recording

from nmc.frontends.cells import Cell
from nmc.ir.arrays import Array
from nmc.pynn import simulator
from nmc.pynn.simulator import state
from nmc.pynn.tracks import Samples, joined
from nmc.sim.network import Run, Simulation


class Recorder(recording.Recorder):
    _simulator = simulator

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.cache: Any
        self._cells: dict[str, Array] = {}
        """For each variable but spikes, the places of the cells that record it."""
        self.start_over()

    def start_over(self) -> None:
        self._spikes_since = np.zeros(self.population.size, int)
        self._samples: dict[str, list[Samples]] = defaultdict(list)
        self._before: dict[str, Array] = {}
        self._cell: Cell | None = None
        """As it was in the last run."""

    def _localize_variables(self, variables: Any, locations: Any) -> Any:
        """PyNN would take "all" for the names of three variables."""
        names = self.population.celltype.recordable if variables == "all" else variables
        return super()._localize_variables(names, locations)

    def get(
        self, variables: Any, gather: bool = False, filter_ids: Any = None, clear: bool = False, **more: Any
    ) -> Any:
        """Asked for some variables, PyNN 0.13 erases the runs before a reset. So it gets empty segments for those."""
        if variables == "all":
            return super().get(variables, gather, filter_ids, clear, **more)
        cache, earlier = self.cache, list(self.cache)
        self.cache = [Segment(s.name, s.description, rec_datetime=s.rec_datetime, **s.annotations) for s in earlier]
        try:
            block = super().get(variables, gather, filter_ids, clear, **more)
        finally:
            self.cache = cache
        if clear:
            cache.clear()
        names = {variable.name for variable in self._localize_variables(variables, None)}
        for segment, whole in zip(block.segments, earlier, strict=False):
            segment.analogsignals = [signal for signal in whole.analogsignals if signal.name in names]
            if "spikes" in names:
                segment.spiketrains = whole.spiketrains
        return block

    def _record(self, variable: Any, new_ids: Any, sampling_interval: float | None = None) -> None:
        if variable.name == "spikes":
            self._spikes_since[self._places(new_ids)] = state.steps
        else:
            self._cells[variable.name] = np.union1d(self._cells.get(variable.name, []), self._places(new_ids)).astype(
                int
            )
        if sampling_interval is not None:
            self.sampling_interval = max(round(sampling_interval / state.dt), 1) * state.dt

    def _places(self, ids: Any) -> Array:
        return np.array(list(ids), np.int64) - int(self.population.first_id)

    def _probe(self, name: str) -> tuple[str, str]:
        return self.population.name, self.population.celltype.variable(name)

    def probes(self) -> dict[tuple[str, str], Array]:
        return {self._probe(name): cells for name, cells in self._cells.items()}

    def begin(self, simulation: Simulation) -> None:
        self._before = {name: simulation.read(*self._probe(name))[cells] for name, cells in self._cells.items()}

    def keep(self, run: Run, first_step: int) -> None:
        """A synapse has its value as a step begins, and any other variable as it ends."""
        self._cell = self.population.translated.cell
        for name, cells in self._cells.items():
            values = run.traces[self._probe(name)][0]
            if not self._is_synaptic(name):
                values = np.vstack([self._before[name], values])
            self._samples[name].append(self._physical(name, Samples(first_step, cells, values)))

    def _is_synaptic(self, name: str) -> bool:
        return self.population.celltype.receptor_of(name) is not None

    def _physical(self, name: str, samples: Samples) -> Samples:
        """From the simulator's values to PyNN's. A current is the steady one that would do as much in its step."""
        (first_step, cells, values), population = samples, self.population
        cell, receptor = self._cell, population.celltype.receptor_of(name)
        if cell and population.celltype.variable(name) == "v":
            values = values + np.broadcast_to(cell.rest, population.size)[cells]
        elif cell and receptor is not None and not cell.model.synapses[receptor].conductance:
            values = values / np.broadcast_to(cell.per_ampere, population.size)[cells]
            for source in state.sources if receptor == cell.clamp else ():
                values -= source.current.into(cells + int(population.first_id), first_step + np.arange(len(values)))
            values = -values if name == "gsyn_inh" else values
        return Samples(first_step, cells, values)

    @property
    def _first_step(self) -> int:
        return round(float(self._recording_start_time) / state.dt)

    def _get_spiketimes(self, ids: Any, clear: bool = False) -> tuple[Array, Array] | dict[int, Array]:
        """PyNN takes quadratic time over a dict of trains, but needs one where there are no cells."""
        return self._spikes(ids) if len(ids) else {}

    def _spikes(self, ids: Any) -> tuple[Array, Array]:
        """The cell and the time of each spike.

        A cell's spike has the time at which its step ends, and a spike source's that at which it begins.
        """
        step, neuron, count = state.spikes(self.population.name, self._first_step)
        is_kept = (step >= self._spikes_since[neuron]) & np.isin(neuron, self._places(ids))
        spike = np.repeat(np.arange(len(step)), count.astype(np.int64) * is_kept)
        times = (step[spike] + self.population.celltype.injectable) * state.dt
        times = np.clip(times, float(self._recording_start_time), state.t)
        return neuron[spike].astype(np.int64) + int(self.population.first_id), times

    def _get_all_signals(self, variable: Any, ids: Any, clear: bool = False) -> tuple[Array, None]:
        parts, cells, probe = self._samples[variable.name], self._places(ids), self._probe(variable.name)
        is_synaptic = self._is_synaptic(variable.name)
        if is_synaptic and parts and state.simulation:
            following = state.simulation.fork().run(1, {probe: cells}).traces[probe][0]
            parts = [*parts, self._physical(variable.name, Samples(state.steps, cells, following))]
        trace = joined(parts, self._first_step, state.steps, cells)
        if on_chip := state.samples_on_chip(probe):
            late = int(not is_synaptic)
            found = joined(on_chip, self._first_step - late, state.steps, cells)[: len(trace)]
            found = self._physical(variable.name, Samples(self._first_step, cells, found)).values
            trace = np.where(np.isnan(trace) | np.isnan(found), trace, found)
        return trace[:: round(self.sampling_interval / state.dt)], None

    def _local_count(self, variable: Any, filter_ids: Any = None) -> dict[int, int]:
        ids = self.filter_recorded(variable, filter_ids)
        counts = Counter(self._spikes(ids)[0].tolist())
        return {int(cell): counts[int(cell)] for cell in ids}

    def _clear_simulator(self) -> None:
        """PyNN moves the start of the recording, and that hides the spikes that came before."""
        self._samples = defaultdict(list, {name: parts[-1:] for name, parts in self._samples.items()})

    def _reset(self) -> None:
        self._cells.clear()
