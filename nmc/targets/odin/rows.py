"""A network of ODIN's neurons on the crossbar, and its simulation event by event.

The neurons take the first rows, in their order. Then come the rows that carry biases, and those of the sources.
Where rows have signs, a source with both kinds of weight takes two rows, and fires the excitatory one first.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nmc.errors import FitError, InputError, bulleted
from nmc.ir.arrays import Array, offsets, owners
from nmc.ir.network import Network
from nmc.ir.projections import Sparse
from nmc.ir.spikes import Raster
from nmc.sim.events import run_by_events
from nmc.sim.network import Run
from nmc.targets.odin.neuron import BISTABILITY, LEAK, NEURON, SDSP, CoreState, OdinNeuron, play
from nmc.targets.odin.settings import HEAVIEST, LONGEST_DELAY, ROWS, Variant, variant

NO_ROW = -1
REMEDY = "use fewer inputs or neurons"


@dataclass(frozen=True, eq=False)
class Crossbar:
    network: Network
    core: CoreState
    slot: Array
    """Each neuron's number on the chip; -1 for a source."""
    rows: Array
    """(neurons, 2): the rows that each neuron or source fires, in their order."""
    each_step: Array
    """The events that begin a step."""
    bistability: int

    @classmethod
    def of(cls, network: Network) -> Crossbar:
        models = [population.model for population in network.populations if not population.model.is_source]
        if not all(isinstance(model, OdinNeuron) for model in models) or len({vars(m)["tiny"] for m in models}) > 1:
            raise InputError("ODIN's neurons have no time step, so they cannot share a network with any other kind")
        tiny = bool(vars(models[0])["tiny"])
        chip, on_chip = variant(tiny), network.for_each_neuron(lambda population: not population.model.is_source)
        refuse(size_faults(network, chip))
        weight, learns = weight_matrix(network)
        weight, learns, bias = weight[:, on_chip], learns[:, on_chip], _parameter(network, "bias")
        faults = list(_synapse_faults(network, weight, learns, on_chip, chip))

        order = np.concatenate([np.flatnonzero(on_chip), [network.neurons], np.flatnonzero(~on_chip)])
        weight, learns = np.vstack([weight, bias])[order], np.vstack([learns, np.zeros(len(bias), bool)])[order]
        halves = np.stack([weight.clip(min=0), weight.clip(max=0)] if chip.rows_have_signs else [weight, 0 * weight], 1)
        used = np.asarray(halves.any(axis=2))
        used[:, 0] |= learns.any(axis=1)
        used[: len(bias), 0] = ~used[: len(bias), 1]
        if (need := int(used.sum())) > ROWS:
            faults.append(f"the network needs {need} rows, but {chip.name} has {ROWS}; {REMEDY}")
        refuse(faults)
        rows = np.empty((len(order), 2), int)
        rows[order] = np.where(used, np.cumsum(used).reshape(used.shape) - 1, NO_ROW)
        spare = (0, ROWS - need), (0, 0)
        learning = np.stack([learns, np.zeros_like(learns)], 1)[used]
        core = CoreState.of(tiny, _neurons(network), np.pad(halves[used], spare), np.pad(learning, spare))
        leaks = core.neurons["leak"].any() or core.neurons["calcium_period"].any()
        each_step = np.array([LEAK] * bool(leaks) + [row for row in rows[-1] if row != NO_ROW], int)
        return cls(network, core, np.where(on_chip, np.cumsum(on_chip) - 1, -1), rows[:-1], each_step, _period(network))

    def events(self, spikes: Raster) -> tuple[Array, Array]:
        """For one sample of all the sources' spikes side by side: the step of each event, and the event."""
        counts, steps = spikes.value.astype(np.int64), np.arange(spikes.steps)
        if (counts != spikes.value).any() or (counts < 0).any():
            raise InputError("the inputs hold fractions or negative values, but ODIN's neurons take spikes")
        fired = self.rows[self.slot < 0][np.repeat(spikes.neuron, counts)].ravel()
        fired_at = np.repeat(owners(spikes.start), 2 * counts)
        settling = steps[self.bistability - 1 :: self.bistability] if self.bistability else steps[:0]
        step = np.concatenate([np.repeat(steps, len(self.each_step)), fired_at[fired != NO_ROW], settling])
        event = np.concatenate(
            [np.tile(self.each_step, len(steps)), fired[fired != NO_ROW], np.full_like(settling, BISTABILITY)]
        )
        order = np.argsort(step, kind="stable")
        return step[order], event[order]

    def learned(self, core: CoreState) -> tuple[Sparse, ...]:
        found = []
        for projection in (each.to_sparse() for each in self.network.projections if each.plasticity):
            row = self.rows[self.network.span(projection.source), 0][owners(projection.start)]
            column = self.slot[self.network.span(projection.target)][projection.post]
            found.append(replace(projection, weight=core.weight[row, column].astype(np.float64)))
        return tuple(found)


def refuse(faults: Iterable[str]) -> None:
    if listed := bulleted(faults):
        raise FitError(f"the core cannot hold this network:{listed}")


def size_faults(network: Network, chip: Variant) -> Iterator[str]:
    """To be checked before anything of the size of all pairs is made."""
    connected = np.count_nonzero(network.fan_out() | network.for_each_neuron(lambda p: not p.model.is_source))
    if connected > ROWS or network.neurons > 16 * ROWS:
        yield f"the network has {network.neurons:,} neurons and inputs, but {chip.name} has {ROWS} rows; {REMEDY}"


def weight_matrix(network: Network) -> tuple[Array, Array]:
    """From each neuron to each: the summed weight, and whether it learns."""
    weight, static, plastic = np.zeros((3, network.neurons, network.neurons))
    for projection in (each.to_sparse() for each in network.projections):
        ends = (
            network.span(projection.source).start + owners(projection.start),
            network.span(projection.target).start + projection.post,
        )
        np.add.at(weight, ends, projection.weight)
        np.add.at(plastic if projection.plasticity else static, ends, 1)
    if (plastic * (plastic + static) > 1).any():
        raise FitError("ODIN has one synapse between two neurons, so one that learns cannot have another beside it")
    return weight, plastic > 0


def both_signs(weight: Array, learns: Array) -> Array:
    return np.asarray(((weight > 0) | learns).any(axis=1) & (weight < 0).any(axis=1))


def _synapse_faults(network: Network, weight: Array, learns: Array, on_chip: Array, chip: Variant) -> Iterator[str]:
    faults = {
        f"a weight that is no whole number from {chip.lightest} to {HEAVIEST}": (
            ~np.isin(weight, np.arange(chip.lightest, HEAVIEST + 1)).all(axis=1)
        ),
        "weights of both signs, but its row has one sign": both_signs(weight, learns) & on_chip & chip.rows_have_signs,
        "synapses that learn, which tinyODIN lacks": learns.any(axis=1) & (not chip.rows_have_signs),
    }
    for fault, neurons in faults.items():
        for population, index in map(network.locate, np.flatnonzero(neurons)[:1]):
            yield f"neuron {index} of {population.name!r} has {fault}"
    for projection in network.projections:
        if projection.synapses and (delay := projection.delay_range[1]) > LONGEST_DELAY:
            yield f"{projection.name} has a delay of {delay} steps, but {chip.name} has no delays"


def _parameter(network: Network, name: str) -> Array:
    on_chip = (population for population in network.populations if not population.model.is_source)
    return np.concatenate([np.broadcast_to(getattr(each.model, name, 0), each.size) for each in on_chip])


def _neurons(network: Network) -> Array:
    neurons = np.zeros(len(_parameter(network, "threshold")), NEURON)
    for name in NEURON.names or ():
        neurons[name] = _parameter(network, name)
    return neurons


def _period(network: Network) -> int:
    rules = [each.plasticity for each in network.projections if each.plasticity]
    periods = {rule.bistability if isinstance(rule, SDSP) else -1 for rule in rules}
    if len(periods) > 1 or min(periods, default=0) < 0:
        raise FitError("ODIN learns by SDSP alone, with one period of bistability for all synapses")
    return periods.pop() if periods else 0


@run_by_events.register
def _simulate(model: OdinNeuron, network: Network, sources: dict[str, Raster], steps: int) -> Run:
    crossbar, spikes = Crossbar.of(network), Raster.side_by_side(list(sources.values())) if sources else None
    samples, size = spikes.samples if spikes else 1, len(crossbar.core.neurons)
    cells, learned, lost = [], [], np.zeros(size)
    for sample in range(samples):
        core = crossbar.core.copy()
        step, events = crossbar.events(
            spikes.window(0, steps, slice(sample, sample + 1)) if spikes else Raster.silent(1, steps)
        )
        event, neuron = play(core, events)
        cells.append((sample * steps + step[event]) * size + neuron)
        learned.append(crossbar.learned(core))
        lost += core.neurons["lost"]
    cell, count = np.unique(np.concatenate(cells), return_counts=True)
    start = offsets(np.bincount(cell // size, minlength=samples * steps))
    fired = Raster(samples, steps, size, start, (cell % size).astype(np.int32), count.astype(np.float64))
    rasters, peaks = {}, dict[str, dict[str, Array]]()
    for population in network.populations:
        name, first = population.name, int(crossbar.slot[network.span(population.name).start])
        rasters[name] = sources[name] if first < 0 else fired.neurons(first, population.size)
        peaks[name] = {} if first < 0 else {"lost_spikes": lost[first : first + population.size]}
    return Run(network, steps, rasters, peaks, {}, tuple(filter(None, learned)))
