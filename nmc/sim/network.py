"""The network simulator: one engine for floating-point networks and for every chip's integers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter, offsets
from nmc.ir.decoding import scores
from nmc.ir.limits import check_memory
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Neuron
from nmc.ir.projections import MAX_DELAY, Projection, Sparse
from nmc.ir.spikes import Activity, Raster
from nmc.jit import thread_map
from nmc.sim.dynamics import Dynamics
from nmc.sim.engine import BLOCK_CELLS, Engine, Probes, Stretch, Wiring
from nmc.sim.events import run_by_events, source_spikes
from nmc.sim.isolated import isolated
from nmc.sim.layered.convolution import ConvolutionLayer, Peaks, is_wide_convolution
from nmc.sim.layered.dense import is_large_dense, run_dense
from nmc.sim.team import Wishes, advance


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What every population put out. Rasters are in the chip's time; `aligned` and `output` take the lag out."""

    network: Network
    steps: int
    rasters: dict[str, Raster]
    peaks: Mapping[str, Mapping[str, Array]]
    """For each population, the largest value over all samples of each of its `Dynamics.peaks`."""
    traces: dict[tuple[str, str], Array]
    """By population and variable, where that was asked for: (samples, steps, neurons) after each step."""
    learned: tuple[tuple[Sparse, ...], ...] = ()
    """For each sample, the plastic projections with their final weights. Empty if there are none."""

    @property
    def voltages(self) -> dict[str, Array]:
        return {name: trace for (name, variable), trace in self.traces.items() if variable == "v"}

    def trained(self, sample: int = 0) -> Network:
        """The network with the weights that its plastic projections had at the end of a sample."""
        learned = iter(self.learned[sample] if self.learned else ())
        projections = tuple(next(learned) if each.plasticity else each for each in self.network.projections)
        return replace(self.network, projections=projections)

    @property
    def samples(self) -> int:
        return next(iter(self.rasters.values())).samples

    @property
    def chip_steps(self) -> int:
        """The user's steps, and the silent ones that let the longest lag pass."""
        return next(iter(self.rasters.values())).steps

    def aligned(self, name: str) -> Raster:
        lag, raster = self.network[name].lag, self.rasters[name]
        return raster if raster.steps == self.steps else raster.window(lag, self.steps)

    def in_users_terms(self, name: str) -> Raster:
        """Aligned, and in the user's units."""
        raster, unit = self.aligned(name), self.network[name].unit
        return replace(raster, value=raster.value * np.broadcast_to(unit, raster.size)[raster.neuron])

    def __getitem__(self, name: str) -> Array:
        """A population's spikes or values as (samples, steps, size), in the user's time and units."""
        return np.asarray(self.aligned(name).to_dense() * self.network[name].unit)

    @property
    def output(self) -> Array:
        """(samples, steps, outputs). Without declared outputs, every neuron but the sources counts as one."""
        return np.concatenate([self[name] for name in observed(self.network)], axis=2)

    @property
    def scores(self) -> Array:
        """(samples, outputs): the steps of `output`, reduced as the network's `decode` says."""
        return np.hstack([scores(self.in_users_terms(name), self.network.decode) for name in observed(self.network)])

    @property
    def classes(self) -> Array:
        """For each sample, the output with the largest score, or the first of equals, as in PyTorch."""
        return np.asarray(self.scores.argmax(axis=1))

    def decoded(self, decode: str) -> Self:
        """The same run, with its classes read in this way."""
        return replace(self, network=replace(self.network, decode=decode))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name!r} {len(self.rasters[name].neuron):,}" for name in observed(self.network)[:8])
        return f"<Run: {self.samples:,} × {self.steps:,} steps; events of {counts}>"

    def raster(self) -> Raster:
        """All neurons side by side, in the chip's time."""
        return Raster.side_by_side(list(self.rasters.values()))

    def activity(self, source: str = "simulated") -> Activity:
        counts = []
        for population in self.network.populations:
            raster = self.aligned(population.name)
            whole = population.model.spiking and is_count(raster.value)
            counts.append(np.bincount(raster.neuron, raster.value if whole else None, population.size))
        return Activity(np.concatenate(counts).astype(np.float64), self.samples * self.steps, source, self.rasters)


def observed(network: Network) -> list[str]:
    """The outputs or, where there are none, the user's own neurons."""
    own = [p.name for p in network.populations if p.origin is None and not p.model.is_source]
    return list(network.outputs) or own or [population.name for population in network.populations]


def is_count(values: Array) -> bool:
    return bool((values >= 0).all() and (values == np.rint(values)).all())


def simulate(network: Network, stimulus: Raster, voltages: Collection[str] = (), peaks: bool = True) -> Run:
    """Run each sample of `stimulus`, and then as many silent steps as the longest lag.

    Without `peaks`, floating-point neurons have none in the result, and some run faster.
    """
    stimuli = _split_stimulus(network, stimulus)
    steps = stimulus.steps + max(population.lag for population in network.populations)
    rows = stimulus.samples * steps * len(network.populations)
    check_memory(f"the record of {stimulus.samples:,} × {steps:,} steps", 16 * rows)
    for model in (population.model for population in network.populations if population.model.by_events):
        return cast(Run, run_by_events(model, network, source_spikes(network, stimuli, stimulus.samples, steps), steps))
    if not voltages and _runs_by_layers(network):
        return _by_layers(network, stimuli, peaks)
    wiring, probes = Wiring(network, steps), {(name, "v"): slice(None) for name in voltages}

    samples = range(stimulus.samples)
    # Threads gain nothing on short calls, which spend their time waiting for the GIL.
    worth_threads = wiring.block * network.neurons >= BLOCK_CELLS // 8 and stimulus.samples > 1
    wishes = Wishes(probes, peaks=peaks, alone=worth_threads)

    def run(sample: int) -> _Sample:
        engine = Engine(wiring, sample)
        stretch = advance(engine, stimuli, steps, wishes, sample)
        return _Sample(stretch, _peaks(engine, peaks), engine.learned())

    results = thread_map(run, samples) if worth_threads else [run(sample) for sample in samples]
    return _joined(network, stimulus.steps, results)


def _runs_by_layers(network: Network) -> bool:
    if not any(is_wide_convolution(each, network.into(each.name)) for each in network.populations):
        return False
    is_plain = not any(p.lag for p in network.populations) and not any(p.plasticity for p in network.projections)
    return is_plain and bool(network.inputs) and not network.recurrent


def _by_layers(network: Network, stimuli: dict[str, Raster], with_peaks: bool) -> Run:
    rasters = dict(stimuli)
    peaks: dict[str, Mapping[str, Array]] = {name: {} for name in stimuli}
    for population in network.order(MAX_DELAY + 1):
        name, incoming = population.name, network.into(population.name)
        if is_wide_convolution(population, incoming):
            rasters[name] = ConvolutionLayer(population, incoming, rasters).raster()
            peaks[name] = Peaks(population, incoming, rasters)
        elif is_large_dense(population, incoming):
            rasters[name], peaks[name] = run_dense(population, incoming, rasters)
        elif name not in stimuli:
            run = simulate(*isolated(network, population, rasters), peaks=with_peaks)
            rasters[name], peaks[name] = run.rasters[name], run.peaks[name]
    in_order = {population.name: rasters[population.name] for population in network.populations}
    return Run(network, next(iter(stimuli.values())).steps, in_order, peaks, {})


class Simulation:
    """One sample that goes on from where it stopped, so that many short runs cost what one long run does."""

    def __init__(self, network: Network, sample: int = 0) -> None:
        self._engine = Engine(Wiring(network), sample)

    @property
    def network(self) -> Network:
        return self._engine.wiring.network

    @property
    def step(self) -> int:
        return self._engine.step

    def run(
        self,
        inputs: Raster | int,
        record: Probes | Iterable[tuple[str, str]] = (),
        spikes: Collection[str] | None = None,
    ) -> Run:
        """Play one sample of inputs, or a number of silent steps. `record` holds (population, variable) pairs.

        The result covers these steps, on the clock of the chip if the network has lags. It has the spikes of
        every population, or only of those that `spikes` names.
        """
        if not isinstance(inputs, Raster):
            inputs = Raster.silent(1, inputs, sum(population.size for population in self.network.inputs))
        if inputs.samples != 1:
            raise InputError(f"a simulation follows one sample, but the inputs have {inputs.samples:,}")
        probes = record if isinstance(record, Mapping) else dict.fromkeys(record, slice(None))
        kept = None if spikes is None else {self.network[name].name for name in spikes}
        stimuli = _split_stimulus(self.network, inputs)
        stretch = advance(self._engine, stimuli, inputs.steps, Wishes(probes, kept, peaks=False))
        return _joined(self.network, inputs.steps, [_Sample(stretch, _peaks(self._engine, False), ())])

    def change(self, network: Network) -> None:
        """Go on with other parameters, rates, populations or synapses. A population's state goes with its name.

        A plastic projection keeps what it has learned if the new network holds that very object.
        """
        self._engine = self._engine.changed(network)

    def read(self, population: str, variable: str = "v") -> Array:
        """The present value of a variable, for each neuron of a population."""
        return self._state(population).read(variable)

    def write(self, population: str, variable: str, values: Parameter) -> None:
        """Set a variable of a population to one value, or to one for each neuron."""
        self._state(population).write(variable, np.broadcast_to(values, self.network[population].size))

    def learned(self) -> tuple[Sparse, ...]:
        """The plastic projections, in their order, with their weights as they stand."""
        return self._engine.learned()

    def weights(self, projection: Projection) -> Array | None:
        """Those of one plastic projection, in the order of its sparse form; None if the network does not hold it."""
        keys = [key for key, plastic in self._engine.wiring.plastic.items() if plastic.given is projection]
        return self._engine.learners[keys[0]].held() if keys else None

    def fork(self) -> Simulation:
        """A copy that goes on by itself."""
        other = copy(self)
        other._engine = self._engine.fork()
        return other

    def _state(self, population: str) -> Dynamics:
        if isinstance(self.network[population].model, Input):
            raise InputError(f"{population!r} is an input, which has no variables")
        return self._engine.states[population]


class _Sample(NamedTuple):
    stretch: Stretch
    peaks: dict[str, dict[str, Array]]
    learned: tuple[Sparse, ...]


def _peaks(engine: Engine, of_floats: bool) -> dict[str, dict[str, Array]]:
    network, states = engine.wiring.network, engine.states.items()
    peaks = {
        name: state.peaks() if of_floats or not isinstance(network[name].model, Neuron) else {}
        for name, state in states
    }
    for key, (_, _, synapses, _) in engine.wiring.plastic.items():
        for name, counts in engine.learners[key].tallies().items():  # the most of any synapse into each neuron
            most = peaks[synapses.target].setdefault(name, np.zeros(synapses.targets))
            np.maximum.at(most, synapses.post, counts)
    return peaks


def _joined(network: Network, steps: int, samples: list[_Sample]) -> Run:
    rasters, peaks = {}, {}
    for population in network.populations:
        name = population.name
        blocks = [events for sample in samples for events in sample.stretch.events[name]]
        if not blocks:
            continue
        counts, neuron, value = map(np.concatenate, zip(*blocks, strict=True))
        rasters[name] = Raster(
            len(samples), len(counts) // len(samples), population.size, offsets(counts), neuron, value
        )
        found = [sample.peaks.get(name, {}) for sample in samples]
        peaks[name] = {key: np.maximum.reduce([each[key] for each in found]) for key in found[0]}
    traces = {probe: np.array([each.stretch.traces[probe] for each in samples]) for probe in samples[0].stretch.traces}
    learned = tuple(sample.learned for sample in samples if sample.learned)
    return Run(network, steps, rasters, peaks, traces, learned)


def _split_stimulus(network: Network, stimulus: Raster) -> dict[str, Raster]:
    needed = sum(population.size for population in network.inputs)
    if stimulus.size != needed:
        raise InputError(f"the inputs have {stimulus.size:,} values a step, but the network takes {needed:,}")
    if not stimulus.samples or not stimulus.steps:
        raise InputError("the inputs are empty: they need at least one step")
    parts, first = {}, 0
    for population in network.inputs:
        parts[population.name] = _accepted(population, stimulus.neurons(first, population.size))
        first += population.size
    for projection in network.projections:
        if projection.plasticity and projection.source in parts and not is_count(parts[projection.source].value):
            raise InputError(f"projection {projection.name} is plastic, and so its input must count spikes")
    return parts


def _accepted(population: Population, raster: Raster) -> Raster:
    model, values = population.model, raster.value
    if not isinstance(model, Input) or model.accepts == "values":
        return raster
    if not is_count(values):
        raise InputError(f"input {population.name!r} holds fractions or negative values, but this chip takes spikes")
    if model.accepts == "clipped":
        return replace(raster, value=np.ones_like(values))
    if values.max(initial=0) > (most := 1 if model.accepts == "binary" else model.most):
        raise InputError(
            f"input {population.name!r} holds up to {values.max():.0f} spikes in a step, but this chip carries "
            f"{'one' if most == 1 else int(most)}; use binary frames or shorter steps"
        )
    return raster
