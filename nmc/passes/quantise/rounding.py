"""Round the weights and the neurons of a population, once its scale is chosen."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nmc.ir.arrays import Array, Parameter, one_or_each
from nmc.ir.findings import Findings
from nmc.ir.formats import NumberFormat
from nmc.ir.integer import NO_CURRENT, IntegerFormats, IntegerNeuron, Mode
from nmc.ir.network import Gauge, Population
from nmc.ir.projections import Projection
from nmc.ir.rounding import Rounding
from nmc.passes.program import Program
from nmc.passes.quantise.cancelling import Heard, rounded
from nmc.passes.quantise.normal_form import NormalForm, Ranges

TIE = 1e-6
"""A threshold this close to a whole number, in proportion, is that number: weights are often float32."""


class Quantised(NamedTuple):
    """One population in the chip's integers, with the synapses into it."""

    population: Population
    projections: list[Projection]
    rounding: list[Rounding]


class WeightGrid(NamedTuple):
    """The values that one projection's weights can take."""

    form: NumberFormat
    exponent: int
    shared_rows: bool = False

    @classmethod
    def fitting(cls, weights: list[Array], formats: IntegerFormats) -> WeightGrid:
        """The finest that holds them all."""
        low = min(float(weight.min(initial=0)) for weight in weights)
        high = max(float(weight.max(initial=0)) for weight in weights)
        form = formats.weight if low < 0 < high else formats.unsigned_weight or formats.weight
        return cls(form, int(form.exponent(max(-low, high))), formats.shared_rows)

    def round(self, weight: Array) -> Array:
        """As float32, which the simulator reads without a copy."""
        with_sign = self.form if self.form.signed else replace(self.form, bits=self.form.bits + 1, signed=True)
        return with_sign.round(weight, self.exponent).astype(np.float32)


def rounded_projection(
    form: NormalForm, projection: Projection, grid: WeightGrid, headroom_bits: float, sources: Heard | None = None
) -> Projection:
    """With `sources`, the errors cancel in each neuron's input. Otherwise each weight goes to the nearest step."""
    step = 2.0**grid.exponent
    weight = grid.round(projection.weight)
    if sources is not None:
        cancelled = rounded(projection, projection.weight / step, sources, grid.shared_rows) * step
        weight = np.clip(cancelled, weight.min(), weight.max()).astype(np.float32)
    form.account.record_synapses(projection.name, projection.weight, weight, step, headroom_bits)
    return replace(projection, weight=weight)


def headroom_bits(found: Ranges, scale: Array, formats: IntegerFormats) -> float:
    return math.log2(formats.arithmetic.input_sum.highest / max(float(np.max(found.input_sum.seen * scale)), 1))


def rounded_population(form: NormalForm, scale: Array, floor: Parameter, formats: IntegerFormats) -> Population:
    arithmetic, account, population = formats.arithmetic, form.account, form.population
    current_leaks = [leak * (1 << arithmetic.leak_bits) for leak in form.current_leaks]
    state = replace(arithmetic.state, rounding="nearest")
    written = {
        "bias": account.round("bias", form.bias * scale, formats.bias),
        "initial_current": account.round("initial current", form.initial_current * scale, state),
        "initial_voltage": account.round("initial voltage", form.initial_voltage * scale, state),
    }
    starts_late = formats.timed_start and any(values.any() for values in written.values())
    values: dict[str, Parameter] = {
        "mode": _mode(form, formats),
        "current_leak": current_leaks[0],
        "current2_leak": current_leaks[1] if len(current_leaks) > 1 else NO_CURRENT,
        "leak": form.leak * (1 << arithmetic.leak_bits),
        "threshold": _threshold(form, scale, formats),
        "most_spikes": formats.most_spikes if form.firing and form.firing.multi_spike else 1,
        "refractory": form.firing.refractory if form.firing else 0,
        "floor": floor,
        "ceiling": arithmetic.state.highest,
        "start": population.lag if starts_late else 0,
        **written,
    }
    integers: dict[str, Any] = {name: one_or_each(np.rint(value).astype(np.int64)) for name, value in values.items()}
    unit = population.unit if form.firing else one_or_each(1 / scale)
    gauges = {"v": Gauge(one_or_each(1 / scale), one_or_each(form.zero))}
    return replace(population, model=IntegerNeuron(arithmetic=arithmetic, **integers), unit=unit, gauges=gauges)


def _mode(form: NormalForm, formats: IntegerFormats) -> Mode:
    if form.subtracts:
        return Mode.SUBTRACTS if formats.subtracts else Mode.KEEPS
    return Mode.RESETS if form.firing else Mode.READOUT


def _threshold(form: NormalForm, scale: Array, formats: IntegerFormats) -> Parameter:
    """The mantissa that sorts the chip's sums as the user's test does, whichever test the chip has."""
    if form.firing is None:
        return 1
    arithmetic = formats.arithmetic
    wanted = form.threshold * scale / arithmetic.threshold.finest
    if form.firing.test == ">=":
        last_silent = np.ceil(wanted * (1 - TIE)) - 1
    else:
        # A voltage that should be forgotten may have to keep a little of itself, which must not break a tie.
        leftover = np.where(form.leak * (1 << arithmetic.leak_bits) == formats.leaks[1], 1 - form.leak, 0)
        last_silent = np.floor(wanted * (1 + TIE)) + np.ceil(wanted * leftover)
        wanted = wanted + np.ceil(wanted * leftover)
    held = np.maximum(last_silent + arithmetic.fires_at_threshold, 1)
    form.account.record("threshold", wanted, held)
    return np.asarray(held)


def with_quantised(program: Program, done: list[Quantised]) -> Program:
    """The program with these populations and synapses in place of its own, and their entries in the account."""
    populations = {p.name: p for p in (*program.network.populations, *(each.population for each in done))}
    projections = tuple(projection for each in done for projection in each.projections)
    network = replace(program.network, populations=tuple(populations.values()), projections=projections)
    rounding = tuple(entry for each in done for entry in each.rounding)
    return program.with_network(network).with_findings(Findings(rounding=rounding))
