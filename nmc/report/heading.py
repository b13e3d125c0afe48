"""The top of a report: what was built, and its figures for one sample."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from nmc.report import summary
from nmc.report.schema import Report
from nmc.report.wording import counted, percent, plain, printable

LONGEST_VALUE = 60


class Figure(NamedTuple):
    value: str
    meaning: str
    detail: str = ""


def title(report: Report) -> str:
    name = report.sources.network
    is_named = name and not name.endswith(" in Python")
    return f"{name if is_named else 'A network'} on {report.target['kind']}"


def facts(report: Report) -> dict[str, str]:
    sources, network = report.sources, report.network
    size = f"{counted(network.neurons, 'neuron')} in {counted(len(network.populations), 'population')}"
    changed = _assignments(sources.settings)
    return {
        "Network": _joined(sources.network, f"{size}, {counted(network.synapses, 'synapse')}"),
        "Inputs": _inputs(report),
        "Target": f"{report.target['kind']}{' with ' * bool(changed)}{changed}",
        "Options": _assignments({name: report.options[name] for name in ("objective", "effort")} | sources.options),
    }


def _inputs(report: Report) -> str:
    sources, check = report.sources, report.verification
    steps = f"{counted(report.samples, 'sample')} of {counted(report.activity_steps / report.samples, 'step')}"
    if report.activity.startswith("simulated on the given"):
        used = _joined(sources.inputs or "those that came with the network", steps)
    elif sources.activity:
        proved = f"; verified on {sources.inputs or 'seeded random inputs'}" * (check is not None)
        used = f"spike counts from {sources.activity}, over {counted(report.activity_steps, 'step')}{proved}"
    else:
        used = f"none given; activity is {report.activity}"
    return used + f"; labels from {sources.labels}" * bool(sources.labels)


def _joined(name: str | None, words: str) -> str:
    return f"{name}: {words}" if name else words


def _assignments(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_value(value)}" for name, value in values.items())


def _value(value: Any) -> str:
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…"


def figures(report: Report) -> list[Figure]:
    metrics = report.metrics
    found = [_accuracy(report), _energy(report), _time(report), _cores(report)]
    return [*found, Figure(f"{metrics['area_mm2']:.3g} mm²", "area")] if "area_mm2" in metrics else found


def _accuracy(report: Report) -> Figure:
    metrics, check, fidelity = report.metrics, report.verification, report.fidelity
    if check is None or fidelity is None:
        return Figure("not measured", "accuracy", "compile with --inputs and --labels")

    def out_of_all(share: float) -> str:
        return f"{round(share * check.samples):,} of {check.samples:,}"

    if "accuracy" in metrics:
        reference = f"{out_of_all(metrics['reference_accuracy'])} in floating point"
        right = out_of_all(metrics["accuracy"]) + f" in the worst of {fidelity.draws} draws" * (fidelity.draws > 1)
        return Figure(percent(metrics["accuracy"], 1), "accuracy", f"{right}; {reference}")
    if fidelity.seeded or fidelity.class_agreement is None:
        return Figure(summary.fidelity_digits(fidelity.value), "fidelity", "accuracy needs --inputs and --labels")
    return Figure(out_of_all(fidelity.class_agreement), "samples keep their class", "accuracy needs --labels")


def _energy(report: Report) -> Figure:
    in_all = f"{summary.figure(report, 'total_energy_pj')} for {summary.extent(report)}"
    detail = in_all if "total_energy_pj" in report.metrics else "the target has no prices"
    return Figure(summary.figure(report, "energy_per_sample_pj"), "energy for one sample", detail)


def _time(report: Report) -> Figure:
    a_step = f"{summary.figure(report, 'step_time_ns')} a step ({summary.basis(report)})"
    detail = a_step if "step_time_ns" in report.metrics else "the target has no prices"
    return Figure(summary.figure(report, "time_per_sample_ns"), "time for one sample", detail)


def _cores(report: Report) -> Figure:
    metrics = report.metrics
    detail = f"on a {report.fabric} of {report.mesh[0]} × {report.mesh[1]}" * (report.mesh != (1, 1))
    if metrics.get("chips", 1) > 1:
        detail += f", in {counted(metrics['chips'], 'chip')}"
    if metrics.get("phases", 1) > 1:
        detail += f"{', ' * bool(detail)}in up to {counted(metrics['phases'], 'turn')}"
    return Figure(plain(metrics["cores"]), "core" if metrics["cores"] == 1 else "cores", detail)
