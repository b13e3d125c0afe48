"""Whether a decoded machine is the lowered network: in its spikes, parameters and synapses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from nmc.ir.arrays import Array, owners
from nmc.ir.network import Network
from nmc.ir.neurons import Model
from nmc.ir.projections import Projection
from nmc.ir.spikes import Raster
from nmc.sim.fingerprints import fingerprints, synapses_onto
from nmc.sim.folding import NO_ORIGINAL, Folding, behaviour, fold
from nmc.sim.network import Run

Weights: TypeAlias = Counter[tuple[int, int, int]]
"""The summed weight of each (source, delay, receptor)."""


def spike_differences(expected: Run, found: Run) -> list[str]:
    """The earliest cell in which `found` departs from `expected`, over all of the latter's populations."""
    steps = min(next(iter(run.rasters.values())).steps for run in (expected, found))
    firsts = []
    for order, population in enumerate(expected.network.order()):
        a, b = (_first_steps(run.rasters[population.name], steps) for run in (expected, found))
        if (cell := _first_difference(a, b)) is not None:
            row, neuron = divmod(cell, a.size)
            firsts.append((row, order, neuron, population.name, _value_at(a, row, neuron), _value_at(b, row, neuron)))
    if not firsts:
        return []
    row, _, neuron, name, should, does = min(firsts)
    where = f"neuron {neuron} of {name!r} in step {row % steps} of sample {row // steps}"
    return [f"the first difference is {where}: the files give {does:g} and the lowered network {should:g}"]


def overflows(run: Run) -> list[str]:
    faults = {"overflows": "overflows", "lost_spikes": "fires while the chip's queue is full, and its spike is lost"}
    counts = (
        (name, fault, peaks[key]) for name, peaks in run.peaks.items() for key, fault in faults.items() if key in peaks
    )
    return [f"neuron {count.argmax()} of {name!r} {fault}" for name, fault, count in counts if count.any()]


def saturated(run: Run) -> dict[str, int]:
    """For each population whose input or voltage saturates by design: the neurons in which it did."""
    tallies = {name: peaks["saturations"] for name, peaks in run.peaks.items() if "saturations" in peaks}
    return {name: int(np.count_nonzero(tally)) for name, tally in tallies.items()}


def saturation_notes(run: Run) -> list[str]:
    remedy = "compile with --inputs as strong and as long as these, or with more headroom"
    counts = saturated(run).items()
    return [f"the input or voltage of {n:,} neurons of {name!r} saturates; {remedy}" for name, n in counts if n]


def layout_differences(lowered: Network, found: Network) -> list[str]:
    """Differences in what the host is told. With any of these, nothing else can be compared."""

    def outline(network: Network) -> object:
        populations = network.populations[: len(lowered.populations)]
        return network.outputs, [(p.name, p.shape, p.lag, np.asarray(p.unit).tolist()) for p in populations]

    same = outline(lowered) == outline(found)
    return [] if same else ["the files list other populations, outputs, lags or units than the lowered network"]


def structure_differences(lowered: Network, found: Network) -> list[str]:
    """The first wrong parameter and the first wrong synapse, whether or not the neurons concerned ever fire.

    `found` may end in populations that expansion added. They are folded back first.
    """
    folding = fold(found, lowered.neurons)
    for neuron in np.flatnonzero(folding.original >= lowered.neurons)[:1]:
        return [f"{_name(found, neuron)} is no relay or partial sum, and has no origin that it could be a copy of"]
    differences = [*islice(_parameter_differences(lowered, found, folding), 1)]
    tag = folding.tags(found)
    wrong = fingerprints(found, tag) != fingerprints(lowered, tag)[folding.original]
    for neuron in np.flatnonzero(wrong & (folding.original != NO_ORIGINAL))[:1]:
        differences.append(_synapse_difference(lowered, found, folding, neuron))
    return differences


def learning_differences(expected: Run, found: Run) -> list[str]:
    """The first plastic synapse that ends a sample with another weight, or that only one side has."""
    for sample in range(len(expected.learned)):
        for difference in structure_differences(expected.trained(sample), found.trained(sample)):
            return [f"after learning in sample {sample}, {difference}"]
    if not expected.learned:
        return []
    # A weight of 0 leaves no fingerprint, but a plastic one may grow on other inputs.
    grown = (replace(n, projections=tuple(map(_at_bound, n.projections))) for n in (expected.network, found.network))
    return [f"with all plastic weights at their bounds, {difference}" for difference in structure_differences(*grown)]


def _at_bound(projection: Projection) -> Projection:
    if projection.plasticity is None:
        return projection
    bound = max(projection.plasticity.bounds, key=abs, default=1.0)
    return replace(projection, weight=np.full(projection.weight.shape, bound))


def _first_steps(raster: Raster, steps: int) -> Raster:
    return raster if raster.steps == steps else raster.window(0, steps)


def _first_difference(a: Raster, b: Raster) -> int | None:
    if all(np.array_equal(getattr(a, part), getattr(b, part)) for part in ("start", "neuron", "value")):
        return None
    end = a.samples * a.steps * a.size
    cells = [np.append(owners(raster.start).astype(np.int64) * a.size + raster.neuron, end) for raster in (a, b)]
    shared = min(len(a.value), len(b.value)) + 1
    values = [np.append(raster.value, 0.0)[:shared] for raster in (a, b)]
    # Floating-point sums depend on their order in the last bits. Integers below 2^40 still differ by more than this.
    close = np.isclose(values[0], values[1], rtol=1e-12, atol=1e-12 * np.abs(a.value).max(initial=0))
    apart = np.flatnonzero((cells[0][:shared] != cells[1][:shared]) | ~close)
    return int(min(cells[0][apart[0]], cells[1][apart[0]])) if len(apart) else None


def _value_at(raster: Raster, row: int, neuron: int) -> float:
    entries = slice(raster.start[row], raster.start[row + 1])
    return float(raster.value[entries][raster.neuron[entries] == neuron].sum())


def _name(network: Network, neuron: int, original: int | None = None) -> str:
    population, index = network.locate(neuron)
    role = "" if original is None or original == neuron else f" (no relay, so a copy of {_name(network, original)})"
    return f"neuron {index} of {population.name!r}{role}"


def _parameter_differences(lowered: Network, found: Network, folding: Folding) -> Iterator[str]:
    for population, first in zip(found.populations, found.start, strict=False):
        original = folding.original[found.span(population.name)]
        home = np.searchsorted(lowered.start, original, "right") - 1
        for position in np.unique(home[original != NO_ORIGINAL]):
            neurons = np.flatnonzero(home == position)
            originals = original[neurons] - lowered.start[position]
            for at, what in _model_differences(
                lowered.populations[position].model, originals, population.model, neurons
            ):
                yield f"{_name(found, first + neurons[at], original[neurons[at]])} {what}"


def _model_differences(expected: Model, originals: Array, found: Model, neurons: Array) -> Iterator[tuple[int, str]]:
    """Each way in which the found `neurons` differ from their `originals`, with the position of the first that does."""
    wanted, held = behaviour(expected), behaviour(found)
    if type(expected) is not type(found) or expected.label != found.label:
        yield 0, f"is {found.label} in the files, not {expected.label}"
    if unmatched := wanted.keys() ^ held.keys():
        yield 0, f"has other parts in the files: only one side has {min(unmatched)}"
    for name in filter(held.__contains__, wanted):
        should, does = np.broadcast_arrays(_values_of(wanted[name], originals), _values_of(held[name], neurons))
        for at in np.flatnonzero(should != does)[:1]:
            yield at, f"has {name} {does[at]} in the files, not {should[at]}"


def _values_of(parameter: Any, neurons: Array) -> Array:
    return np.asarray(parameter)[neurons] if np.ndim(parameter) else np.atleast_1d(parameter)


def _input_of(network: Network, folding: Folding, neuron: int, within: tuple[int, ...] = ()) -> Weights:
    """With partial sums followed back. `within` holds those that are being followed, in case they form a loop."""
    weights: Weights = Counter()
    synapses = synapses_onto(network, np.arange(network.neurons) == neuron)
    for source, _, weight, delay, receptor in zip(*(column.tolist() for column in synapses), strict=True):
        sender, steps = int(folding.sender[source]), delay + int(folding.delay[source])
        if folding.is_sum[sender] and sender not in within:
            for (origin, earlier, _), part in _input_of(network, folding, sender, (*within, sender)).items():
                weights[origin, earlier + steps, receptor] += part * weight
        else:
            weights[sender, steps, receptor] += weight
    return weights


def _synapse_difference(lowered: Network, found: Network, folding: Folding, neuron: int) -> str:
    original = folding.original[neuron]
    should, does = _input_of(lowered, folding, original), _input_of(found, folding, neuron)
    target = _name(found, neuron, original)
    for key in sorted(should.keys() | does.keys()):
        if should[key] != does[key]:
            source, delay, _ = key
            synapse = f"from {_name(found, source)} to {target} with delay {delay}"
            return f"the synapse {synapse} has weight {does[key]:g} in the files, not {should[key]:g}"
    return f"the synapses into {target} are divided otherwise in the files, or learn by another rule"
