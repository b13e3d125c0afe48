"""`report.html`."""

from __future__ import annotations

from typing import NamedTuple

from nmc.report import advice, heading, html, summary, verdict
from nmc.report.fabric_view import fabric_view
from nmc.report.plots import Plots
from nmc.report.raster import raster_view
from nmc.report.scene import Scene
from nmc.report.schema import Report
from nmc.report.wording import counted, flat, percent

_ON_THE_PAGE = ("front", "energy", "timeline", "latency", "fidelity", "quantisation", "passes")
"""The other plots are for papers. The page has its own fabric and raster, which can be zoomed."""


class Suggestion(NamedTuple):
    words: str
    flags: list[str]
    gain: str


class Limit(NamedTuple):
    aim: str
    words: str
    changes: list[Suggestion]


def page(report: Report, scene: Scene, plots: Plots) -> str:
    caveats = verdict.caveats(report)
    findings = summary.verified(report.verification), summary.faithfulness(report), summary.timing(report)
    return html.render(
        "report.html.jinja",
        plots.only(_ON_THE_PAGE),
        report=report,
        title=heading.title(report),
        facts=heading.facts(report),
        figures=heading.figures(report),
        verdict=verdict.headline(report),
        findings=[line for line in findings if line],
        caveats=caveats,
        limits=_limits(report),
        fabric=fabric_view(report, scene),
        raster=scene.spikes and raster_view(scene.spikes),
        loss=_loss(report),
        extent=summary.extent(report),
        assumptions=[note for note in summary.assumptions(report) if note not in caveats],
        settings=flat(report.target),
        pipeline={stage: ", ".join(passes) for stage, passes in report.pipeline.items() if passes},
    )


def _limits(report: Report) -> list[Limit]:
    def changes(aim: str) -> list[Suggestion]:
        chosen = (each for each in report.advice if each.aim == aim)
        return [Suggestion(each.change, advice.flags(each), advice.gain(report, each)) for each in chosen]

    return [Limit(aim, words, changes(aim)) for aim, words in summary.limits(report).items()]


def _loss(report: Report) -> str | None:
    if (fidelity := report.fidelity) is None:
        return None
    own, traced = fidelity.own_loss, f"the first {counted(fidelity.own_loss_samples, 'sample')}"
    if min(fidelity.layers.values()) == 1:
        return "no layer loses any fidelity"
    if not own:
        return "the loss was not traced to its layers"
    if not any(own.values()):
        return f"no layer loses any fidelity in {traced}, which are all that were traced"
    worst = max(own, key=own.__getitem__)
    return (
        f"most is lost in {worst!r}: {percent(own[worst] / sum(own.values()))} of all that the layers lose by "
        f"themselves, in {traced}. For this each layer is run in floating point on the very spikes that it got on the "
        "chip, so none is blamed for what it inherits. Later layers can magnify a small loss"
    )
