"""A report in words, for the terminal and for the head of the HTML page."""

from __future__ import annotations

import math
from pathlib import Path
from statistics import fmean

from nmc.report.advice import first_advice
from nmc.report.schema import NetworkInfo, Report, Verification, energy_terms
from nmc.report.verdict import all_notes, not_counted, weakens
from nmc.report.wording import counted, percent, printable, quantity, term

MOST_NOTES, MOST_LISTED = 6, 40
NEARLY_FULL = 0.8
NOTABLY_LOWER = 0.005


def figure(report: Report, metric: str) -> str:
    if metric not in report.metrics:
        return "not counted"
    return quantity(report.metrics[metric], "pJ" if metric.endswith("_pj") else "ns")


def energy_parts(report: Report) -> dict[str, float]:
    return {term(name): report.metrics[name] for name in energy_terms(report.metrics) if report.metrics[name]}


def extent(report: Report) -> str:
    """What the totals cover."""
    return f"all {report.samples:,} samples" if report.samples > 1 else counted(report.activity_steps, "step")


def costs(report: Report) -> str:
    """The headline: the energy and the time of one sample, and then the figures that they come from."""
    metrics, energy, time, behind = report.metrics, "energy is not counted", "time is not counted", []
    if "energy_per_sample_pj" in metrics:
        energy = f"{figure(report, 'energy_per_sample_pj')} a sample"
    if "time_per_sample_ns" in metrics:
        time = f"{figure(report, 'time_per_sample_ns')} a sample"
    if "step_time_ns" in metrics:
        behind.append(f"{figure(report, 'step_time_ns')} a step ({basis(report)})")
    if "total_energy_pj" in metrics:
        behind.append(f"{figure(report, 'total_energy_pj')} for {extent(report)}")
    if "area_mm2" in metrics:
        behind.append(f"{metrics['area_mm2']:.3g} mm²")
    has_only_totals = "total_energy_pj" in metrics and "energy_per_sample_pj" not in metrics  # as in version 1
    return "; ".join([f"{energy}, {time}"] * (not has_only_totals) + behind)


def basis(report: Report) -> str:
    """Where the time of a step comes from."""
    if (tick := report.target["noc"]["tick_ns"]) and report.metrics.get("step_time_ns") == tick:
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


def waiting(report: Report) -> str | None:
    """The bottleneck in words."""
    if (found := report.bottleneck) is None or not found.share:
        return None
    share = percent(found.share)
    if found.kind == "tick":
        return f"the tick sets the pace; {found.place} is busiest, for {share} of it on average"
    if found.kind == "core" and report.simulated and "phases" not in report.metrics:
        return f"{share} of a step is the work of its busiest core, most of all {found.place}"
    if found.kind == "link" and report.simulated:
        return f"{share} of a step is spent waiting for the mesh, where the busiest is {found.place}"
    return f"{found.place} takes {share} of a step"


def limits(report: Report) -> dict[str, str]:
    """What holds back the time, the energy and the number of cores, each under its name in `AIMS`."""
    found = {}
    if line := waiting(report):
        found["time"] = line
    if parts := energy_parts(report):
        largest = max(parts, key=parts.__getitem__)
        found["energy"] = f"the largest part is {largest}, at {percent(parts[largest] / sum(parts.values()))}"
    if report.metrics["cores"] > 1 and report.resources:
        full = max(report.resources, key=lambda r: (r.limit > 1, r.mean / r.limit))
        mean, peak = percent(full.mean / full.limit), percent(full.peak / full.limit)
        roomy = "no core is near a limit; " * all(r.peak < NEARLY_FULL * r.limit for r in report.resources)
        found["cores"] = f"{roomy}{full.name} are fullest, at {mean} of the limit on average and {peak} at most"
    return found


def assumptions(report: Report) -> list[str]:
    """The notes that weaken the verdict come first."""
    return [f"activity: {report.activity}", *sorted(all_notes(report), key=lambda note: not weakens(note))]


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


def fidelity_digits(value: float) -> str:
    """Rounding never makes a loss look like none."""
    return f"{value if math.isclose(value, 1) else min(value, 0.999):.3f}"


def agreement(value: float, class_agreement: float | None, samples: int, qualifier: str = "") -> str:
    words = f"fidelity {fidelity_digits(value)} against floating point{qualifier}"
    if class_agreement is None:
        return words
    return f"{words}; the same class in {round(class_agreement * samples):,} of {samples:,} samples"


def accuracy(value: float, reference: float | None, samples: int) -> str:
    against = "" if reference is None else f", against {percent(reference, 2)} in floating point"
    return f"accuracy {percent(value, 2)} on {samples:,} samples{against}"


def faithfulness(report: Report) -> str | None:
    if (fidelity := report.fidelity) is None or report.verification is None:
        return None
    samples = report.verification.samples
    devices = f", the worst of {fidelity.draws} draws of devices" * (fidelity.draws > 0)
    parts = [agreement(fidelity.value, None if fidelity.seeded else fidelity.class_agreement, samples, devices)]
    if len(fidelity.held) > 1 and (least := min(fidelity.held.values())) < fidelity.value - NOTABLY_LOWER:
        parts.append(f"{fidelity_digits(least)} in {min(fidelity.held, key=fidelity.held.__getitem__)!r}")
    if len(fidelity.by_draw) > 1:
        values, agreements = zip(*fidelity.by_draw, strict=True)
        parts.append(f"over the draws, a mean of {fidelity_digits(fmean(values))}")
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
        *(f"  {line}" for line in _limits_and_advice(report)),
        *(f"  {printable(note)}" for note in notes[:MOST_NOTES]),
        f"  and {len(notes) - MOST_NOTES} more notes in the report" * (len(notes) > MOST_NOTES),
        faithfulness(report),
        verified(report.verification),
    ]
    if folder is not None:
        files = ["config"] * (report.verification is not None) + ["mapping.npz", "report.html"]
        lines.append(f"files: {', '.join(str(folder / name) for name in files)}")
    return "\n".join(filter(None, lines))


def _limits_and_advice(report: Report) -> list[str]:
    """The first advice follows the limit that it eases."""
    lines, advised = [], report.advice[0].aim if report.advice else None
    for aim, words in limits(report).items():
        if aim == advised or aim != "energy":
            lines.append(printable(f"{aim}: {words}"))
        if aim == advised:
            lines.append(f"  {first_advice(report)}")
    return lines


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
