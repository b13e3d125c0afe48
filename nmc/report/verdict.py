"""How far a build can be trusted: what was proved, and whatever weakens that."""

from __future__ import annotations

from collections.abc import Iterable

from nmc.report.schema import Report, RoundingInfo
from nmc.report.wording import counted, percent, term
from nmc.sim.fidelity import USUAL_MINIMUM

SILENT_NETWORK = "no neuron fired, so nothing guided the mapping; give --inputs or --activity that hold spikes"
SILENT_OUTPUTS = "no output fired, so fidelity compares whole populations; give --inputs that reach the outputs"
APPROXIMATED = "approximated: "
COARSE = 0.1
"""The relative error from which a rounding is named in words."""
MOST_OF_A_KIND = 4
_KINDS_OF_NOTE = (
    APPROXIMATED,
    "on the host: ",
    " is sent as one spike for each ",
    " saturates; ",
    " is rounded by ",
    " and cannot run there",
    " rest on assumptions",
    SILENT_NETWORK,
    SILENT_OUTPUTS,
)
"""A note that holds one of these weakens the verdict."""


def headline(report: Report) -> str:
    check, count = report.verification, len(caveats(report))
    proved = "Mapped, not verified" if check is None else "Wiring verified" if check.wiring_only else "Verified"
    return proved + f", with {counted(count, 'reservation')}" * bool(count)


def weakens(note: str) -> bool:
    return any(kind in note for kind in _KINDS_OF_NOTE)


def caveats(report: Report) -> list[str]:
    """Whatever a reader must know before trusting the verdict or the figures."""
    found = [*_about_inputs(report), *_weakening_notes(report), _low_fidelity(report), not_counted(report)]
    return [line for line in (*found, _estimated_time(report)) if line]


def all_notes(report: Report) -> list[str]:
    return [*report.network.notes, *report.notes, *_coarse_roundings(report)]


def worst_roundings(entries: Iterable[RoundingInfo]) -> list[RoundingInfo]:
    """Those with an error to speak of, the worst first."""
    moved = (entry for entry in entries if entry.error and not entry.nudged_from_zero)
    return sorted(moved, key=lambda entry: -entry.error)


def rounding_in_words(entry: RoundingInfo, digits: int = 0) -> str:
    zeroed = f", and in {entry.zeroed:,} cases to 0" * bool(entry.zeroed)
    return f"the {entry.label} is rounded by {percent(entry.error, digits)}{zeroed}"


def not_counted(report: Report) -> str | None:
    terms = ", ".join(map(term, report.not_counted))
    return f"not counted, for want of a price: {terms}" if terms else None


def _about_inputs(report: Report) -> list[str]:
    if report.fidelity and report.fidelity.seeded:
        return ["the inputs are seeded random spikes, so nothing here is known to hold for real data; give --inputs"]
    if report.activity.startswith("estimated"):
        return [f"energy and time rest on activity that was {report.activity}; give --inputs or --activity"]
    return []


def _weakening_notes(report: Report) -> list[str]:
    by_kind: dict[str, list[str]] = {kind: [] for kind in _KINDS_OF_NOTE}
    for note in filter(weakens, all_notes(report)):
        by_kind[next(kind for kind in _KINDS_OF_NOTE if kind in note)].append(note)
    found = []
    for notes in by_kind.values():
        found += notes[:MOST_OF_A_KIND]
        if len(notes) > MOST_OF_A_KIND:
            found[-1] += f" (and {len(notes) - MOST_OF_A_KIND:,} more like this, under Assumptions)"
    return found


def _coarse_roundings(report: Report) -> list[str]:
    """The parameters that rounding moved far, the worst first. What a reader rounded has its own notes."""
    moved = worst_roundings(report.rounding)
    return [rounding_in_words(entry) for entry in moved if entry.population and entry.error >= COARSE]


def _low_fidelity(report: Report) -> str | None:
    if (fidelity := report.fidelity) is None:
        return None
    classes = [] if fidelity.seeded or fidelity.class_agreement is None else [fidelity.class_agreement]
    if min(fidelity.value, *fidelity.held.values(), *classes) >= USUAL_MINIMUM:
        return None
    reason = (
        "--min-fidelity allows it" if fidelity.minimum < USUAL_MINIMUM else "so few spikes or samples prove nothing"
    )
    return f"the chip keeps less than the usual {USUAL_MINIMUM:g} of the behaviour, and passes only because {reason}"


def _estimated_time(report: Report) -> str | None:
    step_time, tick = report.metrics.get("step_time_ns"), report.target["noc"]["tick_ns"]
    if not step_time or report.simulated or step_time == tick:
        return None
    if tick:
        return "no mapping was found that keeps the tick, so the time is that of the fastest"
    return "the time is the cost model's estimate, and was not simulated"
