"""Integers for a chip that shares thresholds among neurons, and gives each projection an exponent, as Loihi does."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nmc.ir.arrays import Array
from nmc.ir.integer import IntegerFormats
from nmc.ir.projections import Conv, Dense, Projection, Sparse
from nmc.passes.base import Pass, Stage
from nmc.passes.legalise.synapses import scaled, subtraction_synapses
from nmc.passes.program import Program
from nmc.passes.quantise.cancelling import heard
from nmc.passes.quantise.common_unit import grid_levels
from nmc.passes.quantise.magnitudes import split_by_magnitude
from nmc.passes.quantise.normal_form import NormalForm, Ranges, ceilings, normal_forms, ranges
from nmc.passes.quantise.rounding import (
    TIE,
    Quantised,
    WeightGrid,
    headroom_bits,
    rounded_population,
    rounded_projection,
    with_quantised,
)
from nmc.passes.quantise.scales import largest_scale, power_of_two

THRESHOLD_LEVELS = 4
"""The distinct thresholds that one population may take, so that it can share a core with others."""
LEAST_LEVEL_OCTAVES = 0.25
GRID_LEVELS = 256
LEAST_GAINING = 0.5
"""The share of a population's channels that must gain a bit before they get scales of their own."""
THRESHOLD_STEPS, DRIFT_STEPS = 256, 64
"""Headroom gives way before a threshold has fewer steps than this, or a step's bias or leak fewer units."""
AMPLE = 4
"""With this many times that precision, more is worth less than being safe from every possible input."""
UNBOUNDED_HEADROOM = 1024.0
"""Stands for every possible input. Only a voltage that never leaks can go further."""
VOLTAGE_HEADROOM = 4
LONGEST_MEMORY = 256
"""The steps over which a neuron that hardly leaks is taken to add up its input."""
NEARLY_CANCEL = 0.25
FLOOR_TOLERANCE = 1.5
FEEDBACK_TOLERANCE = 0.005
"""The share of a threshold by which its subtraction may be off, to save a synapse."""


@dataclass(frozen=True)
class ScaleByPopulation(Pass):
    """Give each population one scale, and round it to the chip's integers."""

    stage: ClassVar[Stage] = "quantise"
    needs_models: ClassVar[bool] = True

    least_headroom: float = 2.0
    headroom: float = 16.0
    """How far above the profiled peaks a sum may go before it overflows: where precision is short, and otherwise."""
    native_threshold: int = 32
    """A whole threshold this high, with weights that fit as they are, marks a network that was trained for the chip."""

    def run(self, program: Program) -> Program:
        formats = program.setting("formats", IntegerFormats)
        forms = normal_forms(program.network, formats)
        return with_quantised(program, [self.quantised(form, program, formats) for form in forms])

    def quantised(self, form: NormalForm, program: Program, formats: IntegerFormats) -> Quantised:
        """Plastic weights are only scaled. The chip rounds them together with their rule."""
        fixed, plastic = ([p for p in form.incoming if bool(p.plasticity) == learns] for learns in (False, True))
        grown = [_at_strongest(projection) for projection in plastic]
        found = ranges(replace(form, incoming=fixed + grown), program, formats)
        relative = _relative_scales(form.threshold, formats.thresholds) * _channel_scales(form, formats.thresholds)
        if plastic:  # a rule is one for all its synapses
            relative = np.ones_like(relative)
        grids = formats.weight_grids - _feedback_grids(form, formats) - len(plastic)
        matters = _input_that_matters(form, found) * relative
        parts = split_by_magnitude([scaled(p, relative) for p in fixed], program, matters, formats, grids)
        factor = self._scale(form, found, parts + grown, relative, formats)
        scale, floor = _fit_floor(form, relative * factor, formats)
        parts = [scaled(part, scale / relative) for part in parts]

        projections, headroom = [scaled(p, scale) for p in plastic], headroom_bits(found, scale, formats)
        for part in parts:
            sharing = [part] if len(parts) <= grids else parts
            grid = WeightGrid.fitting([each.weight for each in sharing], formats)
            projections.append(rounded_projection(form, part, grid, headroom, heard(program, part)))
        if _feedback_grids(form, formats):
            projections += feedback(form, scale, formats)
        return Quantised(rounded_population(form, scale, floor, formats), projections, form.account.entries)

    def _scale(
        self, form: NormalForm, found: Ranges, parts: list[Projection], relative: Array, formats: IntegerFormats
    ) -> float:
        """The factor on `relative`, which the weights of `parts` have in them already."""

        def ceiling(headroom: float) -> float:
            return float((ceilings(form, found, formats, headroom) / relative).min())

        weights = [part.weight for part in parts]
        largest = [size for weight in weights if (size := float(np.abs(weight).max(initial=0)))]
        heaviest = max(largest, default=0.0)
        most = min(ceiling(self.least_headroom), float(largest_scale([(heaviest, formats.weight.highest / 2)])))
        may_be_native = most >= formats.weight.finest and form.threshold.min() >= self.native_threshold
        bound = _learning_bound(form)
        if may_be_native and not bound and _is_native(form, weights, relative, formats):
            return formats.weight.finest
        swing = np.maximum(VOLTAGE_HEADROOM * found.voltage, self.headroom * form.threshold) * relative
        unclipped = float(largest_scale([(swing.max(), formats.arithmetic.state.highest)]))
        roomy = min(most, unclipped, ceiling(self.headroom))
        # Doubling this scale keeps the weights on their grid, since the exponent takes it up, and refines all else.
        if bound:  # plastic weights saturate at the largest mantissa, so that is where their bound must lie
            base = formats.weight.finest * (formats.unsigned_weight or formats.weight).mantissas[1] / bound
        else:
            base = formats.weight.finest * _levels(parts, heaviest, formats) / heaviest if heaviest else 1.0
            if heaviest and base > most:
                return most

        def at_most(scale: float) -> float:
            return base * float(power_of_two(scale / base))

        def at_least(scale: float) -> float:
            return base * 2.0 ** math.ceil(math.log2(scale / base)) if scale else 0.0

        for_weights = at_least(base * (bound or heaviest) / min(largest) / 2) if heaviest else 0.0
        for_neurons = at_least(_precise_scale(form, found, relative, formats))
        needed = max(base if heaviest else 0.0, for_weights, for_neurons)
        ample = max(needed, AMPLE * for_neurons)
        safe = ceiling(UNBOUNDED_HEADROOM)
        return at_most(max(min(needed, most), min(roomy, max(safe, ample))))


def _at_strongest(plastic: Projection) -> Projection:
    strongest = max(plastic.weight_range, key=abs)
    return replace(plastic, weight=np.full(plastic.weight.shape, strongest), plasticity=None)


def _learning_bound(form: NormalForm) -> float:
    """The least of the sizes that the plastic projections can grow to; 0 if there are none."""
    return min((max(map(abs, p.plasticity.bounds)) for p in form.incoming if p.plasticity), default=0.0)


def _relative_scales(threshold: Array, distinct: int) -> Array:
    """A factor for each neuron that leaves few distinct thresholds. Scaling a neuron as a whole changes no spike."""
    levels = min(distinct, THRESHOLD_LEVELS)
    if len(np.unique(threshold)) <= levels:
        return np.ones(len(threshold))
    lowest = threshold[threshold > 0].min()
    octaves = np.log2(np.maximum(threshold, lowest) / lowest)
    width = max(octaves.max() / levels, LEAST_LEVEL_OCTAVES)
    level = np.minimum(octaves // width, levels - 1)
    return np.asarray(2.0 ** (level * width - octaves))


def _channel_scales(form: NormalForm, distinct: int) -> Array:
    """A power of two for each channel, or each neuron of a dense layer, that lifts light weights towards the heaviest.

    Each factor takes one of a core's thresholds, so it needs a population that has one, and many that gain.
    """
    size, full = form.population.size, [p for p in form.incoming if isinstance(p, Dense | Conv)]
    is_plain = len(np.unique(form.threshold)) == 1 and np.isinf(form.depth).all()
    if not is_plain or len(full) < max(len(form.incoming), 1) or len({len(p.weight) for p in full}) > 1:
        return np.ones(size)
    heaviest = np.max([np.abs(p.weight).reshape(len(p.weight), -1).max(axis=1) for p in full], axis=0)
    if not heaviest.any() or grid_levels([p.weight for p in full], GRID_LEVELS):
        return np.ones(size)  # weights that were rounded before need no finer steps
    octaves = np.log2(heaviest.max() / np.where(heaviest > 0, heaviest, heaviest.max()))
    octaves = np.minimum(np.floor(octaves), min(distinct, THRESHOLD_LEVELS) - 1)
    if np.mean(octaves > 0) < LEAST_GAINING:
        return np.ones(size)
    return np.asarray(np.exp2(octaves).repeat(size // len(octaves)))


def _input_that_matters(form: NormalForm, found: Ranges) -> Array:
    """The input in each step that takes a neuron half of the way to its threshold, or a readout to its peak."""
    span = form.threshold if form.firing else found.voltage
    return np.asarray(span / 2 * np.minimum.reduce(form.current_leaks) * np.maximum(form.leak, 1 / LONGEST_MEMORY))


def _precise_scale(form: NormalForm, found: Ranges, relative: Array, formats: IntegerFormats) -> float:
    """The least scale that does justice to the thresholds, the biases and the leaks."""
    span = (form.threshold if form.firing else found.voltage) * relative
    lowest = np.min(span[span > 0], initial=math.inf) if form.firing else span.max() or math.inf
    scales = [formats.arithmetic.threshold.finest * THRESHOLD_STEPS / lowest]
    for drift in (np.abs(form.bias) * relative, form.leak * span):
        if drift.any():
            scales.append(DRIFT_STEPS / np.median(drift[drift > 0]))
    return float(max(scales))


def _is_native(form: NormalForm, weights: list[Array], relative: Array, formats: IntegerFormats) -> bool:
    unit = formats.weight.finest
    whole = all(np.array_equal(values, np.rint(values)) for values in (form.threshold, form.bias * unit, relative))
    return whole and _hold_exactly(weights, unit, formats)


def _rounded(weight: Array, formats: IntegerFormats) -> Array:
    return WeightGrid.fitting([weight], formats).round(weight)


def _hold_exactly(weights: list[Array], scale: float, formats: IntegerFormats) -> bool:
    return all(np.allclose(_rounded(each * scale, formats), each * scale, rtol=1e-6, atol=1e-3) for each in weights)


def _levels(parts: list[Projection], heaviest: float, formats: IntegerFormats) -> int:
    """The steps that the heaviest weight takes: those of the weights' own grid, if they have one.

    Otherwise all that there are, or fewer if that keeps what is left of synapses that nearly cancel. An injected
    current is such a pair. Its filter sums up the remainder, and with it the rounding error of both.
    """
    weights, unit = [part.weight for part in parts], formats.weight.finest
    own = grid_levels(weights, (formats.unsigned_weight or formats.weight).mantissas[1])
    if own and _hold_exactly(weights, unit * own / heaviest, formats):
        return own
    pairs = [(a.weight, b.weight) for a, b in itertools.pairwise(parts) if _nearly_cancel(a, b)]

    def error(levels: int) -> float:
        scale = unit * levels / heaviest
        held = ((_rounded(a * scale, formats) + _rounded(b * scale, formats)) / scale - (a + b) for a, b in pairs)
        return sum(float(np.abs(difference).sum()) for difference in held)

    most = formats.weight.mantissas[1]
    return min(range(most, most // 2, -1), key=error)


def _nearly_cancel(a: Projection, b: Projection) -> bool:
    return (
        isinstance(a, Sparse)
        and isinstance(b, Sparse)
        and (a.source, a.receptor) == (b.source, b.receptor)
        and np.array_equal(a.start, b.start)
        and np.array_equal(a.post, b.post)
        and bool(np.all(np.abs(a.weight + b.weight) <= NEARLY_CANCEL * np.abs(a.weight)))
    )


def _fit_floor(form: NormalForm, scale: Array, formats: IntegerFormats) -> tuple[Array, Array]:
    """Lower the scale until each floor lies at one that the chip has, −(2^n − 1). Also give that floor."""
    wanted = np.minimum(form.depth * scale, formats.arithmetic.state.highest)
    reached = 2.0 ** np.floor(np.log2(wanted + FLOOR_TOLERANCE)) - 1
    exact = (wanted - reached <= FLOOR_TOLERANCE) | (reached == 0)
    return np.where(exact, scale, scale * reached / np.maximum(wanted, 1)), -reached


def _feedback_grids(form: NormalForm, formats: IntegerFormats) -> int:
    """The most that the synapses of `feedback` take."""
    if not form.subtracts or formats.subtracts:
        return 0
    return 2 if np.all(form.current_leaks[0] == 1) else 4


def feedback(form: NormalForm, scale: Array, formats: IntegerFormats) -> list[Projection]:
    """Synapses that subtract the threshold. A second weight holds the low bits, where that gains enough."""
    late = form.firing is not None and form.firing.reset == "subtract-late"
    owed = form.threshold * scale * (1.0 if late else 1 - form.leak)
    step = formats.weight.finest
    projections: list[Projection] = []
    for synapses in subtraction_synapses(form.population, owed, 1 - form.current_leaks[0]):
        wanted = synapses.weight
        grid = WeightGrid.fitting([wanted], formats)
        parts = [grid.round(wanted)]
        finest = np.rint(wanted / step) * step
        # The current adds an error up over its time constant.
        coarse = np.any(np.abs(parts[0] - wanted) > FEEDBACK_TOLERANCE * owed * form.current_leaks[0])
        if coarse or np.allclose(finest, wanted, rtol=TIE):
            low = np.fmod(finest, 2.0**grid.exponent)
            parts = [finest - low, low]
        form.account.record("subtraction", wanted, sum(parts), step if len(parts) > 1 else 2.0**grid.exponent)
        projections += [replace(synapses, weight=part.astype(np.float32)) for part in parts if part.any()]
    return projections
