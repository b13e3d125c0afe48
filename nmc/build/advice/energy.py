"""Changes that save energy."""

from __future__ import annotations

from collections.abc import Iterator

from nmc.build.advice.subject import Subject
from nmc.build.figures import PRICES
from nmc.ir.findings import Change
from nmc.report.schema import ENERGY
from nmc.report.wording import counted, percent, term

OF_THE_NETWORK = ("synapse_energy_pj", "neuron_energy_pj")
"""The parts of the energy that no mapping changes."""


def energy_changes(subject: Subject) -> Iterator[Change]:
    metrics = subject.metrics
    if not metrics.get("total_energy_pj"):
        return
    yield from _most_frugal_of_front(subject)
    parts = [name for name in metrics if name.endswith(ENERGY) and name != "total_energy_pj"]
    largest = max(parts, key=metrics.__getitem__)
    if largest in subject.program.findings.metrics:
        return  # a pass has priced it in its own way
    if largest in OF_THE_NETWORK:
        yield from _narrower_layer(subject)
    yield from _lower_price(subject, largest)


def _most_frugal_of_front(subject: Subject) -> Iterator[Change]:
    frugal = min(subject.figures.front, key=lambda point: point["total_energy_pj"], default=None)
    if frugal is None or frugal["built"] or subject.program.objective == "energy":
        return
    yield Change(
        "energy",
        f"take the most frugal mapping of the front, on {counted(frugal['cores'], 'core')}",
        options=subject.remapped("energy"),
        time_ratio=frugal["step_time_ns"] / subject.metrics["step_time_ns"],
        added_pj=frugal["noc_energy_pj"] - subject.figures.measures.metrics["noc_energy_pj"],
        cores=int(frugal["cores"]),
        chips=int(frugal["chips"]),
        basis="front",
    )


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
        words = f"train {dearest!r} with half its neurons, since they and their synapses take {share} of the energy"
        yield Change("energy", words, added_pj=-energy[dearest] / 2)


def _lower_price(subject: Subject, part: str) -> Iterator[Change]:
    """Only where the user's prices are those that count, and are not worked out from other settings."""
    related = {"noc_energy_pj": ("link_y_pj", "chip_link_pj"), "neuron_energy_pj": ("resting_neuron_pj",)}
    prices = (*PRICES.get(part, ()), *related.get(part, ()))
    settings = subject.scaled({f"cost.{price}": 0.5 for price in prices})
    given, priced = subject.chip.cost, subject.program.chip.cost
    if settings and all(getattr(given, price) == getattr(priced, price) for price in prices):
        words = f"halve what the chip spends on {term(part)}"
        yield Change("energy", words, settings, added_pj=-subject.metrics[part] / 2)
