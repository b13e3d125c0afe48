"""Point neurons in physical units, as PyNN, NEST and NEURON state them.

Parameters have PyNN's names, and `v` is the initial voltage. Times are in ms, voltages in mV, and the rest in nA, nF
and µS or in pA, pF and nS. Linear models are integrated exactly over a step, and their voltage is counted from rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import numbers, shared_or_each
from nmc.frontends.timing import MAX_STEPS, Notes, to_steps
from nmc.ir.arrays import Parameter
from nmc.ir.neurons import Neuron
from nmc.ir.parts import (
    Adaptation,
    AdaptiveCurrent,
    AdaptiveThreshold,
    Exponential,
    Firing,
    HodgkinHuxley,
    Linear,
    Quadratic,
    Synapse,
)

_POSITIVE = ("tau_m", "cm", "tau_w", "th_spike_decay", "th_voltage_decay")
_MAY_BE_INFINITE = ("v_thresh", "v_min")
_IZHIKEVICH_APEX_MV = 30.0
_SPIKE_HEIGHT_MV = {"squid": 65.0, "traub": 30.0}
"""Above the gates' offset: where NEST starts to look for the top of a spike."""


class Receptor(NamedTuple):
    """A weight is the peak of the current or conductance, or for a jump its size in mV."""

    shape: Literal["jump", "exponential", "alpha"]
    tau: Any = None
    reversal: Any = None
    """Makes it a conductance."""
    name: str = "tau_syn"
    """Of `tau`, for messages."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A neuron, with what it takes to wire it up and read it in physical terms."""

    model: Neuron
    rest: Parameter = 0.0
    """The model's voltage is counted from here."""
    latency: int = 0
    """A jump shows at the end of the step in which it arrives. A current or conductance acts from the next step on."""
    clamp: int = 0
    """The receptor that takes injected current."""
    per_ampere: Parameter = 1.0
    """What that receptor's i must be for a current of 1."""

    def __post_init__(self) -> None:
        varied = {
            name: value
            for name, value in self.model.parameters().items()
            if isinstance(value, np.ndarray | np.floating)
        }
        shared = {name: shared_or_each(value) for name, value in varied.items()}
        object.__setattr__(self, "model", self.model.with_parameters(shared))


def integrate_and_fire(dt: float, notes: Notes, cell: dict[str, Any], receptors: Sequence[Receptor]) -> Cell:
    cell = _checked(cell)
    rest, charge = cell["v_rest"], _steady_charge(dt, cell)
    conducts = any(receptor.reversal is not None for receptor in receptors)
    membrane = Linear(
        decay=np.exp(-dt / cell["tau_m"]),
        gain=charge if conducts else 1.0,
        bias=cell["i_offset"] * charge,
        floor=cell.get("v_min", -np.inf) - rest,
        initial=cell["v"] - rest,
    )
    synapses = [_sampled(dt, each, rest) if conducts else _integrated(dt, each, cell) for each in receptors]
    # The plain neuron, which chips hold, has two receptors. Its first one takes injected current too.
    is_plain = len(receptors) == 2 and not conducts and all(each.shape != "alpha" for each in receptors)
    model = Neuron(
        synapses=(*synapses, *[Synapse()] * (not is_plain)),
        membrane=membrane,
        firing=_firing(dt, notes, cell, cell["v_thresh"]),
    )
    latency = int(any(receptor.shape != "jump" for receptor in receptors))
    return Cell(model, rest, latency, 0 if is_plain else len(receptors), 1.0 if conducts else charge)


def adex(dt: float, notes: Notes, cell: dict[str, Any], receptors: Sequence[Receptor]) -> Cell:
    """`a` is a conductance in the unit of the others."""
    cell = _checked(cell)
    rest, charge, slow = cell["v_rest"], _steady_charge(dt, cell), np.exp(-dt / cell["tau_w"])
    membrane = Exponential(
        decay=np.exp(-dt / cell["tau_m"]),
        gain=charge,
        bias=cell["i_offset"] * charge,
        knee=cell["v_thresh"] - rest,
        slope=cell["delta_T"],
        initial=cell["v"] - rest,
    )
    model = Neuron(
        synapses=(*(_sampled(dt, each, rest) for each in receptors), Synapse()),
        membrane=membrane,
        adaptation=(AdaptiveCurrent(decay=slow, coupling=cell["a"] * (1 - slow), jump=cell["b"], initial=cell["w"]),),
        firing=_firing(dt, notes, cell, np.where(cell["delta_T"] > 0, cell["v_spike"], cell["v_thresh"])),
    )
    return Cell(model, rest, latency=1, clamp=len(receptors))


def hodgkin_huxley(
    dt: float,
    notes: Notes,
    cell: dict[str, Any],
    receptors: Sequence[Receptor],
    kinetics: Literal["squid", "traub"],
) -> Cell:
    cell = _checked(cell)
    membrane = HodgkinHuxley(
        kinetics=kinetics,
        gate_offset=cell["v_offset"],
        capacitance=cell["cm"],
        sodium=cell["gbar_Na"],
        potassium=cell["gbar_K"],
        leak=cell["g_leak"],
        sodium_reversal=cell["e_rev_Na"],
        potassium_reversal=cell["e_rev_K"],
        leak_reversal=cell["e_rev_leak"],
        bias=cell["i_offset"],
        initial=cell["v"],
        initial_m=cell["m"],
        initial_h=cell["h"],
        initial_n=cell["n"],
        dt_ms=dt,
    )
    threshold = cell["v_offset"] + _SPIKE_HEIGHT_MV[kinetics]
    firing = Firing(threshold=threshold, test=">=", reset="none", refractory=_refractory(dt, notes, cell))
    synapses = (*(_sampled(dt, each, 0.0) for each in receptors), Synapse())
    return Cell(Neuron(synapses=synapses, membrane=membrane, firing=firing), latency=1, clamp=len(receptors))


def izhikevich(dt: float, cell: dict[str, Any], receptors: Sequence[Receptor]) -> Cell:
    """Behind exponential synapses, of which the membrane takes the mean over each step."""
    cell = _checked(cell)
    synapses = [_sampled(dt, each, 0.0) for each in receptors]
    synapses = [replace(each, gain=(1 - each.decay) / -np.log(each.decay)) for each in synapses]
    membrane = Quadratic(
        a=cell["a"],
        b=cell["b"],
        d=cell["d"],
        offset=cell["i_offset"],
        initial=cell["v"],
        initial_recovery=cell["u"],
        dt_ms=dt,
    )
    firing = Firing(threshold=_IZHIKEVICH_APEX_MV, test=">=", reset_value=cell["c"])
    conducts = any(each.conductance for each in synapses)
    model = Neuron(synapses=(*synapses, *[Synapse()] * conducts), membrane=membrane, firing=firing)
    return Cell(model, latency=1, clamp=len(receptors) if conducts else 0)


class AfterSpikeCurrent(NamedTuple):
    """On a spike it becomes `kept` times what the refractory period will leave of it, plus `amplitude`."""

    rate: Any
    amplitude: Any
    kept: Any
    initial: Any


def glif(
    dt: float,
    notes: Notes,
    cell: dict[str, Any],
    receptors: Sequence[Receptor],
    currents: Sequence[AfterSpikeCurrent],
) -> Cell:
    """The Allen Institute's generalised LIF (Teeter et al. 2018). Its own parameters and flags have NEST's names."""
    cell = _checked(cell)
    plain, adaptation = integrate_and_fire(dt, notes, cell, receptors), list[Adaptation]()
    for current in currents:
        if np.min(current.rate) <= 0:
            raise InputError(f"asc_decay is {np.min(current.rate):g}; it must be above 0")
        mean_share = -np.expm1(-current.rate * dt) / (current.rate * dt)
        effect = -cell["after_spike_currents"] * mean_share * plain.per_ampere
        adaptation.append(
            AdaptiveCurrent(
                decay=np.exp(-current.rate * dt),
                jump=effect * current.amplitude,
                kept=current.kept * np.exp(-current.rate * cell["tau_refrac"]),
                initial=effect * current.initial,
                pauses=True,
            )
        )
    by_spike, decay = cell["spike_dependent_threshold"], np.exp(-cell["th_spike_decay"] * dt)
    kept = np.exp(-cell["th_spike_decay"] * cell["tau_refrac"])
    adaptation.append(
        AdaptiveThreshold(decay=decay, jump=by_spike * cell["th_spike_add"] * decay, kept=kept, pauses=True)
    )
    decay = np.exp(-cell["th_voltage_decay"] * dt)
    coupling = cell["adapting_threshold"] * cell["th_voltage_index"] / cell["th_voltage_decay"] * (1 - decay)
    adaptation.append(AdaptiveThreshold(decay=decay, coupling=coupling, pauses=True))
    firing = Firing(
        threshold=cell["v_thresh"] - plain.rest,
        reset_value=np.where(by_spike, cell["voltage_reset_add"], cell["v_reset"] - plain.rest),
        reset_share=by_spike * cell["voltage_reset_fraction"],
        refractory=_refractory(dt, notes, cell),
    )
    acting = tuple(part for part in adaptation if part.acts)
    model = Neuron(synapses=plain.model.synapses, membrane=plain.model.membrane, adaptation=acting, firing=firing)
    return Cell(model, plain.rest, plain.latency, plain.clamp, plain.per_ampere)


def _checked(cell: dict[str, Any]) -> dict[str, Any]:
    cell = {name: numbers(value, name, infinite=name in _MAY_BE_INFINITE).copy() for name, value in cell.items()}
    for name in _POSITIVE:
        if name in cell:
            positive(cell[name], name)
    return cell


def positive(value: Any, name: str) -> Any:
    if np.min(value := numbers(value, name)) <= 0:
        raise InputError(f"{name} is {np.min(value):g}; it must be above 0")
    return value


def _refractory(dt: float, notes: Notes, cell: dict[str, Any]) -> Parameter:
    return to_steps(cell["tau_refrac"], dt, "refractory times", notes, most=MAX_STEPS, up=True)


def _firing(dt: float, notes: Notes, cell: dict[str, Any], threshold: Any) -> Firing:
    rest, refractory = cell["v_rest"], _refractory(dt, notes, cell)
    return Firing(threshold=threshold - rest, test=">=", reset_value=cell["v_reset"] - rest, refractory=refractory)


def _steady_charge(dt: float, cell: dict[str, Any]) -> Any:
    """What the membrane holds, at the end of a step, of a current of 1 throughout it."""
    return cell["tau_m"] / cell["cm"] * (1 - np.exp(-dt / cell["tau_m"]))


def _sampled(dt: float, receptor: Receptor, rest: Any) -> Synapse:
    """For a neuron that is solved in continuous time: i is the current or conductance as the step begins."""
    tau = positive(receptor.tau, receptor.name)
    reversal = None if receptor.reversal is None else numbers(receptor.reversal, "a reversal potential") - rest
    if receptor.shape == "alpha":
        return Synapse(decay=np.exp(-dt / tau), gain=np.e * dt / tau, onset=0.0, reversal=reversal)
    return Synapse(decay=np.exp(-dt / tau), reversal=reversal)


def _integrated(dt: float, receptor: Receptor, cell: dict[str, Any]) -> Synapse:
    """For a linear membrane: i is what the membrane holds of the current at the end of the step."""
    if receptor.shape == "jump":
        return Synapse()
    tau = positive(receptor.tau, receptor.name)
    gap = dt * (1 / tau - 1 / cell["tau_m"])
    size = np.where(gap, np.abs(gap), 1)
    charge = dt * np.exp(-dt / np.maximum(cell["tau_m"], tau)) * np.where(gap, -np.expm1(-size) / size, 1)
    if receptor.shape == "exponential":
        return Synapse(decay=np.exp(-dt / tau), gain=charge / cell["cm"])
    return Synapse(decay=np.exp(-dt / tau), gain=np.e * dt / tau * charge / cell["cm"], onset=mean_moment(gap))


def mean_moment(gap: Any) -> Any:
    """The mean of s from 0 to 1 under the weight exp(-gap * s). Near 0 the closed form loses digits to its series."""
    near_zero = np.abs(gap) < 1e-2
    far = np.where(near_zero, 1, np.minimum(gap, 700))
    return np.where(near_zero, 1 / 2 - gap / 12 + gap**3 / 720, 1 / np.where(near_zero, 1, gap) - 1 / np.expm1(far))
