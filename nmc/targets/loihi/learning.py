"""Bring pair STDP to the nearest rule that the learning engine runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

import nmc.targets.loihi.engine  # noqa: F401 (it registers the simulator of the rule)
from nmc.errors import FitError
from nmc.ir.features import Features
from nmc.ir.findings import Findings
from nmc.ir.network import Gauge, Network
from nmc.ir.plasticity import STDP
from nmc.ir.projections import Conv, Projection
from nmc.ir.rounding import Account
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.rewrite import Rewrite, Rewritten, with_projections
from nmc.passes.program import Program
from nmc.targets.loihi.formats import MAX_DELAY
from nmc.targets.loihi.neuron import FULL_TRACE, FULL_WEIGHT, UNIT, WEIGHTED_SHIFT, LearningRule

LEARNS_OTHERWISE = (
    "learns on Loihi's engine, which pairs spikes by the steps in which they are fired, whatever the delay, counts a "
    "simultaneous pair both ways, and rounds traces and weights at random"
)
LONGEST_TAU = 255
WEIGHT_EXPONENTS, RATE_EXPONENTS, RATE_MANTISSAS = range(-7, 8), range(-7, 9), range(8)
SAME_BOUND = 1e-3
"""Bounds that differ by this share are a quarter of a weight's step apart."""
CLOSE_RATE, WRONG_RATE = 0.01, 0.25
"""A rate this close is worth no coarser trace, and one this far off is refused."""


@dataclass(frozen=True)
class LearnFromZero(Rewrite):
    """Let each plastic weight count from 0, where the engine stops it. A fixed synapse holds the weakest weight."""

    def rewrite(self, network: Network, features: Features) -> Rewritten:
        projections = [part for projection in network.projections for part in _from_zero(projection)]
        reasons = tuple(f"population {p.target!r} {LEARNS_OTHERWISE}" for p, _ in _learners(network))
        return Rewritten(with_projections(network, projections), reasons)


def _from_zero(projection: Projection) -> Iterator[Projection]:
    rule = projection.plasticity
    if not isinstance(rule, STDP):
        yield projection
        return
    if not {rule.potentiation_exponent, rule.depression_exponent} <= {0, 1}:
        raise _refusal(projection, "its exponents must be 0 or 1, as the engine can only add or multiply")
    if max(rule.pre_decay, rule.post_decay) > math.exp(-1 / (LONGEST_TAU + 0.5)):
        raise _refusal(projection, f"its traces must decay within {LONGEST_TAU} steps; use longer steps")
    own = projection.to_sparse() if isinstance(projection, Conv) else projection  # each synapse learns for itself
    span = rule.strongest - rule.weakest
    if abs(rule.weakest) > SAME_BOUND * abs(span):
        yield replace(own, weight=np.full(own.weight.shape, rule.weakest), plasticity=None)
    weight = np.clip(own.weight - float(rule.weakest), min(span, 0), max(span, 0))
    yield replace(own, weight=weight, plasticity=replace(rule, weakest=0.0, strongest=span, lead=max(rule.lead, 0)))


@dataclass(frozen=True)
class RoundLearning(Pass):
    """Round each STDP rule, and the weights that it starts from, to the engine's registers."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    def run(self, program: Program) -> Program:
        network = program.network
        if program.original is None or not (learners := _learners(network)):
            return program
        given = _learners(program.original.network)
        _check_direct([p for p, _ in given], [p for p, _ in learners])
        gauges: dict[str, dict[str, Gauge]] = {p.target: dict(network[p.target].gauges or {}) for p, _ in learners}
        rounded, entries = {}, []
        for (projection, rule), (_, users_rule) in zip(learners, given, strict=True):
            account = Account(projection.target)
            rounded[projection] = _rounded(projection, rule, program, account)
            entries += account.entries
            gauge = Gauge((users_rule.strongest - users_rule.weakest) / rule.strongest, users_rule.weakest)
            first = gauges[projection.target].setdefault(f"weights.{projection.receptor}", gauge)
            wanted, held = np.array([(each.unit, each.zero) for each in (gauge, first)])
            if not np.allclose(held, wanted, rtol=SAME_BOUND, atol=0):
                raise _refusal(projection, "it needs the gain and the weakest weight of the other rules on its current")
        populations = tuple(replace(p, gauges=gauges.get(p.name, p.gauges)) for p in network.populations)
        projections = tuple(rounded.get(p, p) for p in network.projections)
        network = replace(network, populations=populations, projections=projections)
        return program.with_network(network).with_findings(Findings(rounding=tuple(entries)))


def _learners(network: Network) -> list[tuple[Projection, STDP]]:
    """In an order that no pass changes."""
    found = ((p, p.plasticity) for p in network.projections if isinstance(p.plasticity, STDP) and p.synapses)
    return sorted(found, key=lambda pair: (pair[0].source, pair[0].target))


def _refusal(projection: Projection, need: str) -> FitError:
    return FitError(f"projection {projection.name} learns, so on Loihi {need}")


def _check_direct(given: list[Projection], lowered: list[Projection]) -> None:
    """A relay would give the rule its spikes late."""
    direct = [(p.source, p.target, p.synapses) for p in lowered]
    for projection in given:
        if (projection.source, projection.target, projection.synapses) not in direct:
            raise _refusal(projection, f"its delays must be at most {MAX_DELAY} steps")


def _rounded(projection: Projection, rule: STDP, program: Program, account: Account) -> Projection:
    octaves = math.log2(abs(rule.strongest) / (FULL_WEIGHT * UNIT))
    if not math.isclose(2 ** (octaves - round(octaves)), 1, rel_tol=SAME_BOUND):
        need = "its range of weights must be a power of two times that of each other rule into the same population"
        raise _refusal(projection, f"{need}, which can have no floor below its reset voltage")
    if round(octaves) not in WEIGHT_EXPONENTS:
        raise _refusal(projection, "its range of weights is too narrow beside its targets' thresholds and other input")
    sign = -1 if rule.strongest < 0 else 1
    rates = program.activity.counts / program.activity.steps
    sides = {
        "x": (projection.source, "potentiation", rule.pre_decay, rule.potentiation, rule.potentiation_exponent, sign),
        "y": (projection.target, "depression", rule.post_decay, rule.depression, rule.depression_exponent, -sign),
    }
    registers: dict[str, Any] = {}
    for side, (population, name, decay, amplitude, weighted, direction) in sides.items():
        wanted_tau = -1 / math.log(decay) if decay else 0.0
        tau = max(round(wanted_tau), 1)
        # The window keeps its area, and so the balance of the two sides, though it starts a step earlier.
        share = amplitude * decay / (1 - decay) * -math.expm1(-1 / tau)
        wanted = -share * (1 << WEIGHTED_SHIFT) if weighted else direction * share * FULL_WEIGHT
        impulse, mantissa, exponent = _factors(wanted, tau * rates[program.network.span(population)].max())
        held = impulse * mantissa * 2.0**exponent
        if abs(held - wanted) > WRONG_RATE * abs(wanted):
            raise _refusal(
                projection, f"its {name} cannot be {amplitude:g}; the nearest is {amplitude * held / wanted:.2g}"
            )
        account.record(f"{name} time", wanted_tau, tau)
        account.record(name, wanted, held, impulse * 2.0**exponent)
        own = {"impulse": impulse, "tau": tau, "mantissa": mantissa, "exponent": exponent, "weighted": bool(weighted)}
        registers |= {f"{side}_{register}": value for register, value in own.items()}
    chips = LearningRule(inhibits=sign < 0, weight_exponent=round(octaves), **registers)
    weight = np.rint(projection.weight / chips.unit) * chips.unit
    account.record_synapses(projection.name, projection.weight, weight, chips.unit)
    return replace(projection, weight=weight.astype(np.float32), plasticity=chips)


def _factors(wanted: float, mean_spikes: float) -> tuple[int, int, int]:
    """The impulse, mantissa and exponent whose product is `wanted`, with as fine a trace as will seldom saturate.

    `mean_spikes` are those of the busiest neuron within one time constant.
    """
    largest = max(int(FULL_TRACE / (3 + 2 * mean_spikes)), 1)
    grids = np.meshgrid(range(largest, 0, -1), RATE_MANTISSAS, RATE_EXPONENTS, indexing="ij")
    impulse, mantissa, exponent = (grid.ravel() for grid in grids)
    error = np.abs(impulse * mantissa * 2.0**exponent - abs(wanted))
    best = np.maximum(error, CLOSE_RATE * abs(wanted)).argmin()
    return int(impulse[best]), int(math.copysign(mantissa[best], wanted)), int(exponent[best])
