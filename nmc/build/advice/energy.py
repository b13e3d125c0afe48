"""Changes that save energy."""

from __future__ import annotations

from collections.abc import Iterator

from nmc.build.advice.machine import machine_for
from nmc.build.advice.subject import Subject
from nmc.build.figures import PRICES
from nmc.ir.findings import Change
from nmc.passes.measure import measure
from nmc.report.schema import energy_terms
from nmc.report.wording import counted, percent, term

OF_THE_NETWORK = ("synapse_energy_pj", "neuron_energy_pj")
"""The parts of the energy that no mapping changes."""


def energy_changes(subject: Subject) -> Iterator[Change]:
    metrics = subject.metrics
    if not metrics.get("total_energy_pj"):
        return
    largest = max(energy_terms(metrics), key=metrics.__getitem__)
    by_the_cost_model = largest not in subject.program.findings.metrics  # and not by a pass, in its own way
    if by_the_cost_model and largest in OF_THE_NETWORK:
        yield from _narrower_layer(subject)
    if subject.program.objective != "energy":
        yield from _most_frugal_of_front(subject) if subject.figures.front else _on_fewer_cores(subject)
    if largest == "dram_energy_pj":
        yield from _cheaper_memory(subject)
    elif by_the_cost_model:
        yield from _lower_price(subject, largest)


def _most_frugal_of_front(subject: Subject) -> Iterator[Change]:
    frugal = min(subject.figures.front, key=lambda point: point["total_energy_pj"])
    if frugal["built"]:
        return
    step_time, cores = subject.metrics.get("step_time_ns"), int(frugal["cores"])
    # Under static power the most frugal may be a fast one, for which the machine would not grow by itself.
    machine = machine_for(subject, cores) if cores > subject.program.placement.topology.live.sum() else None
    yield Change(
        "energy",
        f"take the most frugal mapping of the front, on {counted(cores, 'core')}",
        machine[1] if machine else {},
        options=subject.remapped("energy"),
        time_ratio=frugal["step_time_ns"] / step_time if step_time else None,
        added_pj=frugal["noc_energy_pj"] - subject.figures.measures.metrics["noc_energy_pj"],
        cores=cores,
        chips=int(frugal["chips"]),
        basis="front",
    )


def _on_fewer_cores(subject: Subject) -> Iterator[Change]:
    """The search may trade time for energy quite otherwise than its stand-in, so the time is not foretold."""
    if subject.timed_by_a_pass or (packed := subject.packed) is None:
        return
    now, then = subject.figures.measures.metrics, measure(subject.figures.problem, packed).metrics
    added_pj = then["total_energy_pj"] - now["total_energy_pj"] + subject.added_own_energy(packed)
    words = "search for the least energy, which takes fewer cores and makes a step slower"
    yield Change("energy", words, options=subject.remapped("energy"), added_pj=added_pj)


def _narrower_layer(subject: Subject) -> Iterator[Change]:
    """Half the neurons take half the updates, and half the synaptic events in and out if they fire as often."""
    problem, metrics = subject.figures.problem, subject.metrics
    network, on_chip = problem.network, int((subject.program.placement.core >= 0).sum())
    if not network.outputs:
        return
    hidden = [p for p in network.populations if p.origin is None and not p.model.is_source]
    energy = {p.name: metrics.get("neuron_energy_pj", 0.0) * p.size / on_chip for p in hidden}
    for projection in network.projections:
        events = float(problem.activity.counts[network.span(projection.source)] @ projection.fan_out())
        for name in {projection.source, projection.target} & energy.keys():
            energy[name] += events * problem.hardware.cost.synapse_pj
    if inner := [name for name in energy if name not in network.outputs]:
        dearest = max(inner, key=energy.__getitem__)
        share = percent(energy[dearest] / metrics["total_energy_pj"])
        words = f"train {dearest!r} with half its neurons if accuracy allows, as it takes {share} of the energy"
        yield Change("energy", words, added_pj=-energy[dearest] / 2)


def _lower_price(subject: Subject, part: str) -> Iterator[Change]:
    """Only where the user's prices are those that count, and are not worked out from other settings."""
    related = {"noc_energy_pj": ("link_y_pj", "chip_link_pj"), "neuron_energy_pj": ("resting_neuron_pj",)}
    prices = (*PRICES.get(part, ()), *related.get(part, ()))
    settings = subject.scaled({f"cost.{price}": 0.5 for price in prices})
    given, priced = subject.chip.cost, subject.program.chip.cost
    if settings and all(getattr(given, price) == getattr(priced, price) for price in prices):
        words = f"halve what the chip spends on {term(part)}"
        yield Change("energy", words, settings, added_pj=-subject.metrics[part] / 2, needs_new_chip=True)


def _cheaper_memory(subject: Subject) -> Iterator[Change]:
    if settings := subject.scaled({"dram.pj_per_bit": 0.5, "dram.write_pj_per_bit": 0.5}):
        saved_pj = subject.metrics["dram_energy_pj"] / 2
        yield Change("energy", "take a memory that spends half as much on a bit", settings, added_pj=-saved_pj)
