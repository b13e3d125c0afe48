"""Where the figures of several builds cannot be set against each other as they stand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from nmc.explore.comparison.entry import ENERGY, FIGURES, FIRST_RELEASE, TIME, Entry
from nmc.report import summary
from nmc.report.verdict import APPROXIMATED
from nmc.report.wording import flat, plain, quantity, term

_COSTS = (ENERGY, TIME)
_MAPPED = (*_COSTS, "cores", "chips", "area_mm2")
_TIME_TERMS = ("busiest_core_ns",)
Entries = Sequence[Entry]


@dataclass(frozen=True)
class Caveat:
    """Why some figures of some builds are not comparable with the others'."""

    topic: str
    explanation: str
    details: dict[str, str]
    """What holds for each build that it concerns, by name."""
    figures: tuple[str, ...]
    """The metrics that it concerns."""

    def marks(self, name: str, figure: str) -> bool:
        return name in self.details and figure in self.figures


def caveats(entries: Entries) -> list[Caveat]:
    if len(entries) < 2:
        return []
    of_the_work = (_networks, _inputs, _unconfirmed, _approximations, _objectives)
    of_the_costs = (_uncounted, _host, _assumed, _prices, _ticks, _estimates, _releases)
    return [caveat for find in (*of_the_work, *of_the_costs) for caveat in find(entries) if caveat.details]


def _differ(entries: Entries, aspect: Callable[[Entry], Hashable]) -> bool:
    return len(set(map(aspect, entries))) > 1


def _digests_differ(entries: Entries, what: str) -> bool:
    return len({entry.report.digests[what] for entry in entries if what in entry.report.digests}) > 1


def _digest(entry: Entry, what: str) -> str:
    return f" (digest {entry.report.digests[what][:8]})" if what in entry.report.digests else ""


def _shape(entry: Entry) -> Hashable:
    network = entry.report.network
    populations = tuple((population.name, population.shape) for population in network.populations)
    return populations, tuple((each.source, each.target, each.synapses) for each in network.projections)


def _networks(entries: Entries) -> Iterator[Caveat]:
    if _differ(entries, _shape) or _digests_differ(entries, "network"):
        sizes = ((entry, entry.report.network) for entry in entries)
        details = {
            entry.name: f"{network.neurons:,} neurons and {network.synapses:,} synapses{_digest(entry, 'network')}"
            for entry, network in sizes
        }
        yield Caveat("Different networks", "They differ in shape, weights or neurons.", details, FIGURES)


def _inputs(entries: Entries) -> Iterator[Caveat]:
    if _differ(entries, lambda entry: entry.report.activity) or _digests_differ(entries, "inputs"):
        details = {entry.name: entry.report.activity + _digest(entry, "inputs") for entry in entries}
        yield Caveat("Different inputs", "Other spikes make other work, even for one sample.", details, FIGURES)


def _unconfirmed(entries: Entries) -> Iterator[Caveat]:
    if _differ(entries, _shape) and _differ(entries, lambda entry: entry.report.activity):
        return
    details = {entry.name: f"built by nmc {entry.report.nmc}" for entry in entries if not entry.report.digests}
    explanation = "These reports hold no digest of the weights and inputs, so nmc cannot tell that those are the same."
    yield Caveat("Not known to be the same work", explanation, details, FIGURES)


def _approximations(entries: Entries) -> Iterator[Caveat]:
    def changes(entry: Entry) -> tuple[str, ...]:
        return tuple(note.removeprefix(APPROXIMATED) for note in entry.report.notes if note.startswith(APPROXIMATED))

    if _differ(entries, changes):
        details = {
            entry.name: found[0] + (f" (and {len(found) - 1:,} more)" if len(found) > 1 else "")
            for entry in entries
            if (found := changes(entry))
        }
        yield Caveat("Approximations", "The chip runs a changed network, which does other work.", details, _MAPPED)


def _objectives(entries: Entries) -> Iterator[Caveat]:
    def aim(entry: Entry) -> str:
        options = entry.report.options
        bounds = (f"{name} at most {plain(bound)}" for name, bound in sorted(options.get("max", {}).items()))
        return ", ".join([options["objective"], *bounds])

    if _differ(entries, aim):
        explanation = "The mapper traded energy, time and cores differently."
        yield Caveat("Different objectives", explanation, {entry.name: aim(entry) for entry in entries}, _MAPPED)


def _uncounted(entries: Entries) -> Iterator[Caveat]:
    by_all = set.intersection(*(set(entry.not_counted) for entry in entries))
    for figure, noun in ((ENERGY, "Energy"), (TIME, "Time")):
        lacking = {
            entry.name: [term for term in entry.not_counted if (term in _TIME_TERMS) == (figure == TIME)]
            for entry in entries
            if entry.tick_ns is None or figure == ENERGY  # a tick has room for the cores' time
        }
        details = {name: ", ".join(map(term, terms)) for name, terms in lacking.items() if set(terms) - by_all}
        explanation = "These terms have no price there, so the figure is too low beside a build that counts them."
        yield Caveat(f"{noun} that is not counted", explanation, details, (figure,))


def _host(entries: Entries) -> Iterator[Caveat]:
    work = {entry.name: entry.report.metrics.get("host_operations_per_sample") for entry in entries}
    if len(set(work.values())) > 1:
        details = {name: f"{count:,.0f} operations a sample" for name, count in work.items() if count is not None}
        yield Caveat("Work on the host", "Layers that run on the host are not in the chip's cost.", details, _MAPPED)


def _assumed(entries: Entries) -> Iterator[Caveat]:
    """Builds for one kind of target share its assumptions."""
    if not _differ(entries, lambda entry: entry.kind):
        return
    for cost, figure in (("energy", ENERGY), ("time", TIME)):
        assumed = {entry.name: entry.preset.assumed.get(cost) for entry in entries if entry.preset}
        details = {name: words for name, words in assumed.items() if words}
        yield Caveat(
            f"Assumed prices of {cost}", "Some or all of them have no source for this target.", details, (figure,)
        )


def _prices(entries: Entries) -> Iterator[Caveat]:
    details: dict[str, str] = {}
    for kind in dict.fromkeys(entry.kind for entry in entries):
        prices = {entry.name: flat(entry.report.target["cost"], "cost.") for entry in entries if entry.kind == kind}
        numbers = [{key: value for key, value in each.items() if isinstance(value, float)} for each in prices.values()]
        in_all = [key for key in numbers[0] if all(key in each for each in numbers)]
        if differing := [key for key in in_all if len({each[key] for each in numbers}) > 1]:
            details |= {name: ", ".join(f"{key}={each[key]:g}" for key in differing) for name, each in prices.items()}
    yield Caveat(
        "Different prices", "The same event on the same kind of target is priced differently.", details, _COSTS
    )


def _ticks(entries: Entries) -> Iterator[Caveat]:
    details = {entry.name: f"{quantity(entry.tick_ns, 'ns')} a step" for entry in entries if entry.tick_ns}
    explanation = "A step lasts a whole tick, however little work it holds, and draws static power all along."
    concerned = _COSTS if _differ(entries, lambda entry: entry.tick_ns) else (TIME,)
    yield Caveat("A fixed tick", explanation, details, concerned)


def _estimates(entries: Entries) -> Iterator[Caveat]:
    bases = {entry.name: summary.basis(entry.report) for entry in entries if TIME in entry.figures}
    if "simulated" in bases.values():
        details = {name: basis for name, basis in bases.items() if basis == "estimated"}
        explanation = "An estimate knows nothing of bursts and queues, so it is usually below a simulated time."
        yield Caveat("Estimated time", explanation, details, (TIME,))


def _releases(entries: Entries) -> Iterator[Caveat]:
    if _differ(entries, lambda entry: entry.report.nmc):
        explanation = "Cost models change between releases."
        if any(entry.report.nmc == FIRST_RELEASE for entry in entries):
            explanation += f" The time of {FIRST_RELEASE} leaves out the steps in which a chip's pipeline fills."
        details = {entry.name: f"nmc {entry.report.nmc}" for entry in entries}
        yield Caveat("Different releases", explanation, details, _COSTS)
