"""The fidelity gate of `nmc compile` and `nmc run`: what falls short, where that arose, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nmc.report.schema import RoundingInfo
from nmc.report.verdict import APPROXIMATED, rounding_in_words, worst_roundings
from nmc.sim import exactness
from nmc.sim.fidelity import Difference, Shortfall, own_losses
from nmc.sim.network import Run

MOST_LISTED = 3
NOTABLE_ERROR = 0.25
"""A rounding is named if its error is at least this share of the population's largest."""
_DOUBTFUL_SPIKES = 100


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Why a run on the chip is not faithful to the original."""

    shortfalls: Sequence[Shortfall]
    minimum: float
    population: str
    """The one that loses most by itself."""
    own_loss: Difference
    out_of_range: str | None
    approximations: list[str]
    roundings: list[str]

    def message(self, when: str, remedies: Sequence[str], other_cause: str | None = None) -> str:
        """`other_cause` is one that the runs cannot show, such as imperfect devices."""
        first, *others = self.shortfalls
        evidence = [self.out_of_range] if self.out_of_range else self.approximations or self.roundings
        causes = [other_cause, *evidence] if other_cause else evidence or ["the chip's integer arithmetic"]
        unlisted = len(others) - MOST_LISTED
        lines = [
            *(_in_words(shortfall) for shortfall in others[:MOST_LISTED]),
            *[f"and {unlisted:,} more fall short"] * (unlisted > 0),
            f"most is lost in {self.population!r}: {_own_loss_in_words(self.own_loss)}",
            f"cause: {'; '.join(causes[:MOST_LISTED])}",
            *(f"remedy: {remedy}" for remedy in remedies),
        ]
        accepted = _rounded_down(min(shortfall.value for shortfall in self.shortfalls), digits=2)
        return (
            f"{_in_words(first)} {when}, under the least of {self.minimum:g}"
            + "".join(f"\n  - {line}" for line in lines)
            + f"\nPass --min-fidelity {accepted} to accept this."
        )


def diagnose(
    shortfalls: Sequence[Shortfall],
    minimum: float,
    original: Run,
    lowered: Run,
    notes: Sequence[str],
    rounding: Sequence[RoundingInfo],
) -> Diagnosis:
    """`notes` and `rounding` are what lowering reported."""
    losses = own_losses(original, lowered, shortfalls[0].population)
    name = max(losses, key=lambda name: _share_lost(losses[name]))
    approximations = [note for note in notes if note.startswith(APPROXIMATED) and repr(name) in note]
    incoming = {projection.name for projection in original.network.into(name)}
    moved = worst_roundings(entry for entry in rounding if entry.population == name or entry.projection in incoming)
    roundings = [rounding_in_words(entry, 2) for entry in moved if entry.error >= NOTABLE_ERROR * moved[0].error]
    return Diagnosis(shortfalls, minimum, name, losses[name], _out_of_range(lowered, name), approximations, roundings)


def _share_lost(difference: Difference) -> float:
    """Discounted where there are too few spikes to tell, so that one stray spike does not take the blame."""
    total = difference.total + _DOUBTFUL_SPIKES * difference.spiking
    return difference.apart / total if total else 0.0


def _out_of_range(run: Run, name: str) -> str | None:
    peaks = run.peaks[name]
    if "overflows" in peaks and peaks["overflows"].any():
        return f"neuron {peaks['overflows'].argmax()} of {name!r} overflows"
    if saturated := exactness.saturated(run).get(name):
        return f"the input or voltage of {saturated:,} neurons of {name!r} saturates"
    return None


def _in_words(shortfall: Shortfall) -> str:
    if classes := shortfall.classes:
        same = classes.samples - classes.changed
        return f"{shortfall.population!r} gives the same class in {same:,} of {classes.samples:,} samples"
    return f"the fidelity of {shortfall.population!r} is {_rounded_down(shortfall.value)}"


def _own_loss_in_words(difference: Difference) -> str:
    spikes = f", with {difference.found:,.0f} spikes for {difference.expected:,.0f}" * difference.spiking
    return f"by itself it keeps {_rounded_down(difference.agreement)}{spikes}"


def _rounded_down(value: float, digits: int = 3) -> str:
    return f"{np.floor(np.nan_to_num(value) * 10**digits) / 10**digits:.{digits}f}"
