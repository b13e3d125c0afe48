"""A report in words, for the terminal and for the head of the HTML page."""

from __future__ import annotations

import math
from pathlib import Path
from statistics import fmean

from nmc.report.schema import ENERGY, NetworkInfo, Report, Verification
from nmc.report.wording import printable, quantity

_TERMS = {
    "noc_energy_pj": "NoC",
    "synapse_energy_pj": "synapses",
    "neuron_energy_pj": "neurons",
    "static_energy_pj": "static power",
    "dram_energy_pj": "DRAM",
    "chip_link_energy_pj": "links between chips",
    "busiest_core_ns": "the cores' time",
}
MOST_NOTES, MOST_LISTED = 6, 40
NOTABLY_LOWER = 0.005
NOTABLE_SHARE = 0.01
COARSE = 0.1
"""The relative error from which a rounding is named in words."""


def term(metric: str) -> str:
    """A part of the energy or time, in words."""
    return _TERMS.get(metric, metric.removesuffix(ENERGY).replace("_", " ") + "s")


def figure(report: Report, metric: str) -> str:
    if metric not in report.metrics:
        return "not counted"
    return quantity(report.metrics[metric], "pJ" if metric.endswith("_pj") else "ns")


def energy_parts(report: Report) -> dict[str, float]:
    parts = [name for name in report.metrics if name.endswith(ENERGY) and not name.startswith(("sim_", "total_"))]
    return {term(name): report.metrics[name] for name in parts if report.metrics[name]}


def costs(report: Report) -> str:
    """The headline: one energy and one time."""
    metrics, energy, time = report.metrics, "energy is not counted", "time is not counted"
    if "total_energy_pj" in metrics:
        energy = f"{figure(report, 'total_energy_pj')} in all"
    if "step_time_ns" in metrics:
        time = f"{figure(report, 'step_time_ns')} a step ({basis(report)})"
    each = [figure(report, name) for name in ("energy_per_sample_pj", "time_per_sample_ns") if name in metrics]
    parts = [f"{energy}, {time}", f"{' and '.join(each)} a sample" * bool(each)]
    if "area_mm2" in metrics:
        parts.append(f"{metrics['area_mm2']:.3g} mm²")
    return "; ".join(filter(None, parts))


def basis(report: Report) -> str:
    """Where the time of a step comes from."""
    if report.metrics.get("step_time_ns") == report.target["noc"]["tick_ns"]:
        return "a fixed tick"
    return "simulated" if report.simulated else "estimated"


def traffic(report: Report) -> str | None:
    metrics = report.metrics
    if not metrics["packets"]:
        return None
    words = f"{metrics['packets']:,.0f} packets"
    if metrics.get("noc_energy_pj"):
        words += f", {figure(report, 'noc_energy_pj')} in the NoC"
    if metrics.get("chips", 1) > 1:
        words += f", {metrics['chip_crossings']:,.0f} crossings between {metrics['chips']:,.0f} chips"
    return words


def not_counted(report: Report) -> str | None:
    return (
        f"not counted, for want of a price: {', '.join(map(term, report.not_counted))}" if report.not_counted else None
    )


def waiting(report: Report) -> str | None:
    """The bottleneck in words."""
    if (found := report.bottleneck) is None or not found.share:
        return None
    share = f"{found.share:.0%}" if found.share >= NOTABLE_SHARE else f"under {NOTABLE_SHARE:.0%}"
    if found.kind == "tick":
        return f"time: the tick sets the pace; {found.place} is busiest, for {share} of it on average"
    if found.kind == "core" and report.simulated:
        return f"time: {share} of a step is the work of its busiest core, most of all {found.place}"
    if found.kind == "link" and report.simulated:
        return f"time: {share} of a step is spent waiting for the mesh, where the busiest is {found.place}"
    return f"time: {found.place} takes {share} of a step"


def limits(report: Report) -> list[str]:
    """What holds back the core count, the step time and the energy."""
    metrics, found = report.metrics, []
    if metrics["cores"] > 1 and report.resources:
        full = max(report.resources, key=lambda r: (r.limit > 1, r.mean / r.limit))
        mean, peak = full.mean / full.limit, full.peak / full.limit
        found.append(f"cores: {full.name} are fullest, at {mean:.0%} of the limit on average and {peak:.0%} at most")
    if line := waiting(report):
        found.append(line)
    if parts := energy_parts(report):
        largest = max(parts, key=parts.__getitem__)
        found.append(f"energy: the largest part is {largest}, at {parts[largest] / sum(parts.values()):.0%}")
    return found


def assumptions(report: Report) -> list[str]:
    return [f"activity: {report.activity}", *report.network.notes, *report.notes, *coarse_roundings(report)]


def verified(check: Verification | None) -> str:
    if check is None:
        return "not verified: this is a mapping alone, and `nmc compile` emits and verifies one"
    if check.wiring_only:
        return (
            f"verified wiring only: the configuration files give all {check.synapses:,} synapses of the lowered "
            "network; the chip's neurons are analogue, so its spikes are not proved"
        )
    return (
        f"verified exact: the configuration files give all {check.spikes:,} spikes of the lowered network in "
        f"{check.samples:,} × {check.steps:,} steps, and its {check.synapses:,} synapses and {check.neurons:,} neurons"
    ) + f"; the host runs {printable(', '.join(map(repr, check.host)))}, from the same files" * bool(check.host)


def timing(report: Report) -> str | None:
    """What the cycle-level mesh found, which only a compile runs."""
    metrics, tick = report.metrics, report.target["noc"]["tick_ns"]
    if "sim_step_time_ns" not in metrics:
        return None
    if tick:
        safe = quantity(metrics["sim_shortest_tick_ns"], "ns")
        return f"with queues, every packet is in time for the {quantity(tick, 'ns')} tick; about {safe} would do"
    if not report.simulated or "sim_worst_step_time_ns" not in metrics:
        return None
    return f"the longest step takes {quantity(metrics['sim_worst_step_time_ns'], 'ns')}"


def coarse_roundings(report: Report) -> list[str]:
    """The parameters that rounding moved far, the worst first. What a reader rounded has its own notes."""
    found = sorted(
        (entry for entry in report.rounding if entry.population and entry.error >= COARSE),
        key=lambda entry: -entry.error,
    )
    return [
        f"the {entry.label} is rounded by {entry.error:.0%}"
        + f", and in {entry.zeroed:,} cases to 0" * bool(entry.zeroed)
        for entry in found
    ]


def agreement(value: float, class_agreement: float | None, samples: int, qualifier: str = "") -> str:
    """Rounding never makes a loss look like none."""
    shown = value if math.isclose(value, 1) else min(value, 0.999)
    words = f"fidelity {shown:.3f} against floating point{qualifier}"
    if class_agreement is None:
        return words
    return f"{words}; the same class in {round(class_agreement * samples):,} of {samples:,} samples"


def accuracy(value: float, reference: float | None, samples: int) -> str:
    against = "" if reference is None else f", against {reference:.2%} in floating point"
    return f"accuracy {value:.2%} on {samples:,} samples{against}"


def faithfulness(report: Report) -> str | None:
    if (fidelity := report.fidelity) is None or report.verification is None:
        return None
    samples = report.verification.samples
    devices = f", the worst of {fidelity.draws} draws of devices" * (fidelity.draws > 0)
    parts = [agreement(fidelity.value, None if fidelity.seeded else fidelity.class_agreement, samples, devices)]
    if len(fidelity.held) > 1 and (least := min(fidelity.held.values())) < fidelity.value - NOTABLY_LOWER:
        parts.append(f"{least:.3f} in {min(fidelity.held, key=fidelity.held.__getitem__)!r}")
    if len(fidelity.by_draw) > 1:
        values, agreements = zip(*fidelity.by_draw, strict=True)
        parts.append(f"over the draws, a mean of {fmean(values):.3f}")
        if None not in agreements and not fidelity.seeded:
            parts[-1] += f" and {fmean(agreements) * samples:,.1f} samples"
    if fidelity.seeded:
        parts.append("these are seeded random inputs, so fidelity on real data is not known")
    if "accuracy" in report.metrics:
        parts.insert(0, accuracy(report.metrics["accuracy"], report.metrics["reference_accuracy"], samples))
    return "; ".join(parts)


def summary(report: Report, folder: Path | None = None) -> str:
    metrics, notes = report.metrics, assumptions(report)
    joined = "" if report.fabric == "mesh" else f" on a {report.fabric}"
    lines = [
        f"{report.network.neurons:,} neurons and {report.network.synapses:,} synapses on {metrics['cores']:,.0f} "
        f"{report.target['kind']} core{'s' * (metrics['cores'] != 1)} "
        f"({report.mesh[0]} × {report.mesh[1]} routers{joined})",
        *(f"  {line}" for line in (costs(report), not_counted(report), traffic(report), timing(report)) if line),
        *(f"  {line}" for line in limits(report) if not line.startswith("energy")),
        *(f"  {printable(note)}" for note in notes[:MOST_NOTES]),
        f"  and {len(notes) - MOST_NOTES} more notes in the report" * (len(notes) > MOST_NOTES),
        faithfulness(report),
        verified(report.verification),
    ]
    if folder is not None:
        files = ["config"] * (report.verification is not None) + ["mapping.npz", "report.html"]
        lines.append(f"files: {', '.join(str(folder / name) for name in files)}")
    return "\n".join(filter(None, lines))


def outline(network: NetworkInfo) -> str:
    sections = {
        "populations": [
            f"{p.name}: {' × '.join(map(str, p.shape))} {p.model}{', output' * (p.name in network.outputs)}"
            for p in network.populations
        ],
        "projections": [
            f"{p.source} -> {p.target}: {p.kind}, {p.synapses:,} synapses, delay {_span(*p.delays)}"
            for p in network.projections
        ],
        "notes": list(network.notes),
    }
    lines = [f"{network.neurons:,} neurons, inputs included, and {network.synapses:,} synapses"]
    for title, listed in sections.items():
        more = [f"and {len(listed) - MOST_LISTED:,} more; --json lists all"] * (len(listed) > MOST_LISTED)
        lines += [title, *(f"  {printable(line)}" for line in listed[:MOST_LISTED] + more)] if listed else []
    return "\n".join(lines)


def _span(low: int, high: int) -> str:
    return f"{low}..{high}" if low < high else str(low)
