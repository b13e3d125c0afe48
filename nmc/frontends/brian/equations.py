"""Recognise the equations of a Brian2 group as the parts of a `Neuron`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy
from brian2 import Quantity
from brian2.parsing.sympytools import str_to_sympy

from nmc.frontends.brian.code import Scope, Unmatched, assignments
from nmc.frontends.cells import mean_moment
from nmc.frontends.files import shared_or_each
from nmc.ir.neurons import Neuron
from nmc.ir.parts import (
    Adaptation,
    AdaptiveCurrent,
    AdaptiveThreshold,
    Exponential,
    Firing,
    Linear,
    Membrane,
    Quadratic,
    Synapse,
)

_STEP_SLACK = 1e-3
"""Brian2 adds this before it rounds a time down to whole steps."""
_MS = 1e-3
_IZHIKEVICH_SQUARE, _IZHIKEVICH_LINEAR, _IZHIKEVICH_CONSTANT = 0.04, 5.0, 140.0
"""The terms of his dv/dt, in mV and ms."""
_UPSWING = sympy.Dummy("upswing")
"""Stands for AdEx's exponential, which leaves the rest of its equation linear."""


class Matched(NamedTuple):
    model: Neuron
    receptors: dict[str, int]
    """For each variable that a synapse may add to."""
    zeroed: tuple[str, ...]
    """The synaptic variables that start at 0, though they do not in Brian2."""


class _Step(NamedTuple):
    """One step, exact or by Euler's rule."""

    dt: float
    is_euler: bool

    def decay(self, rate: Any) -> Any:
        return shared_or_each(1 - rate * self.dt if self.is_euler else np.exp(-rate * self.dt))

    def charge(self, rate: Any, leak: Any) -> Any:
        """What the membrane holds after the step of a drive that starts at 1 and decays at this rate."""
        gap = (rate - leak) * self.dt
        exact = np.exp(-leak * self.dt) * np.where(gap, -np.expm1(-gap) / np.where(gap, gap, 1), 1)
        return self.dt if self.is_euler else shared_or_each(self.dt * exact)


class _Slow(NamedTuple):
    """A variable w with dw/dt = coupling * v - rate * (w - rest), which a spike sets to kept * w + jump."""

    rate: Any
    coupling: Any
    rest: Any
    kept: Any
    jump: Any
    initial: Any


def neuron_of(group: Any, namespace: dict[str, Any], dt: float) -> Matched:
    return _Equations(group, namespace, dt).matched()


class _Equations:
    """Each variable but the voltage is slow if the voltage or the reset acts on it, and else synaptic."""

    def __init__(self, group: Any, namespace: dict[str, Any], dt: float) -> None:
        self.group, self.scope = group, Scope(group, namespace)
        awake = {str_to_sympy("int(not_refractory)"): 1}  # Brian2 has put this factor on what it holds
        codes = group.equations.get_substituted_expressions(group.variables, include_subexpressions=True)
        formulas = {str_to_sympy(name): str_to_sympy(each.code).subs(awake) for name, each in codes}
        self.slopes = {key: each for key, each in formulas.items() if key.name in group.equations.diff_eq_names}
        if set(group.events) != {"spike"}:
            raise Unmatched("has no threshold, or events besides its spikes")
        self.test = str_to_sympy(group.events["spike"])
        if not isinstance(self.test, sympy.Gt | sympy.Ge) or self.test.lhs not in self.slopes:
            raise Unmatched(f"has the threshold {group.events['spike']!r}")
        self.v = self.test.lhs
        self.threshold = self.test.rhs.subs({key: formulas[key] for key in formulas.keys() - self.slopes.keys()})
        self.resets = assignments(group.event_codes.get("spike") or "", "reset")
        if self.v not in self.resets or self.resets.keys() - self.slopes.keys():
            raise Unmatched("does not reset its voltage, or resets a parameter")
        slope = self.slopes.pop(self.v)
        self.upswing = next((each for each in sympy.ordered(slope.atoms(sympy.exp)) if each.has(self.v)), None)
        self.slope = slope if self.upswing is None else slope.subs({self.upswing: _UPSWING})
        if self.slope.diff(_UPSWING).has(_UPSWING, self.v, *self.slopes):
            raise Unmatched(f"has the term {self.upswing}, which is not AdEx's")
        self.slow = {
            key: self._slow(key)
            for key, each in self.slopes.items()
            if key in self.resets or each.has(self.v) or self.threshold.has(key)
        }
        self.synaptic = [key for key in self.slopes if key not in self.slow]
        self.passive = self.slope.subs(dict.fromkeys([*self.slopes, _UPSWING], 0))
        """dv/dt without any of the other variables."""
        conducts = any(self.slope.diff(self.v, each) != 0 for each in self.synaptic)
        self.is_continuous = conducts or self.upswing is not None
        self.step = _Step(dt, is_euler=group.state_updater.method_choice == "euler" and not self.is_continuous)

    def matched(self) -> Matched:
        is_quadratic = self.passive.diff(self.v, 2) != 0 and len(self.slow) == 1 and not self.is_continuous
        inputs = [key for key in self.synaptic if not self._feeders(key)]
        model = self._izhikevich(inputs) if is_quadratic else self._leaky(inputs)
        receivers = inputs if self.is_continuous else [*inputs, self.v]
        zeroed = tuple(key.name for key in self.synaptic if self.scope.state(key.name).any())
        return Matched(model, {key.name: number for number, key in enumerate(receivers)}, zeroed)

    def _leaky(self, inputs: list[Any]) -> Neuron:
        factor, drive = self.scope.linear(self.passive, self.v)
        leak, step = -factor, self.step
        drive = drive + sum(self._force(key) * slow.rest for key, slow in self.slow.items())
        synapses = [self._synapse(key, leak) for key in inputs]
        jumps = [] if self.is_continuous else [Synapse(gain=step.decay(leak))]
        return Neuron(
            synapses=(*synapses, *jumps) or (Synapse(),),
            membrane=self._membrane(leak, drive),
            adaptation=tuple(self._adaptation(key, leak) for key in self.slow),
            firing=self._firing(),
        )

    def _membrane(self, leak: Any, drive: Any) -> Membrane:
        charge = self.step.charge(0.0, leak)
        linear = {"decay": self.step.decay(leak), "gain": charge if self.is_continuous else 1.0}
        linear |= {"bias": drive * charge, "initial": self.scope.state(self.v.name)}
        if self.upswing is None:
            return Linear(**linear)
        steepness, exponent = self.scope.linear(self.upswing.exp, self.v)
        size = self._force(_UPSWING) * steepness
        if min(np.min(steepness), np.min(size), np.min(leak)) <= 0:
            raise Unmatched(f"has the term {self.upswing}, which is not AdEx's")
        return Exponential(knee=-(exponent + np.log(size / leak)) / steepness, slope=1 / steepness, **linear)

    def _force(self, key: Any) -> Any:
        """The factor on a variable in dv/dt."""
        return self.scope.value(self.slope.diff(key))

    def _feeders(self, key: Any) -> list[Any]:
        return [other for other in self.synaptic if other != key and self.slopes[key].has(other)]

    def _rate(self, key: Any) -> Any:
        """Of a synaptic variable's decay."""
        if sympy.simplify(self.slopes[key].subs(dict.fromkeys(self.synaptic, 0))) != 0:
            raise Unmatched(f"has a variable {key} that does more than decay")
        if self._is_held(key):
            raise Unmatched(f"holds {key} while it is refractory")
        return -self.scope.value(self.slopes[key].diff(key))

    def _synapse(self, key: Any, leak: Any) -> Synapse:
        """A variable that feeds a second one of the same time constant makes an alpha shape."""
        rate, step, fed = self._rate(key), self.step, [other for other in self.synaptic if key in self._feeders(other)]
        if not fed:
            return self._exponential(key, leak)
        acting = fed[0]
        is_pair = len(fed) == 1 and self._feeders(acting) == [key] and not self.slope.has(key)
        if not (is_pair and np.allclose(self._rate(acting), rate)):
            raise Unmatched(f"has a variable {acting} that {key} feeds, but not in an alpha shape")
        synapse, rise = self._exponential(acting, leak), self.scope.value(self.slopes[acting].diff(key)) * step.dt
        if step.is_euler:
            return replace(synapse, gain=synapse.gain * rise / synapse.decay, onset=0.0)
        onset = 0.0 if self.is_continuous else shared_or_each(mean_moment((rate - leak) * step.dt))
        return replace(synapse, gain=synapse.gain * rise, onset=onset)

    def _exponential(self, key: Any, leak: Any) -> Synapse:
        rate, (factor, force) = self._rate(key), self.scope.linear(self.slope.diff(key), self.v)
        if np.any(factor):
            return Synapse(decay=self.step.decay(rate), gain=-factor, reversal=-force / np.where(factor, factor, 1))
        return Synapse(decay=self.step.decay(rate), gain=force * self._per_current(rate, leak))

    def _per_current(self, rate: Any, leak: Any) -> Any:
        """What a current that adds 1 to dv/dt is to the membrane."""
        return 1.0 if self.is_continuous else self.step.charge(rate, leak)

    def _slow(self, key: Any) -> _Slow:
        coupling = self.scope.value(self.slopes[key].diff(self.v))
        factor, drive = self.scope.linear(self.slopes[key].subs({self.v: 0}), key)
        if np.max(factor) >= 0:
            raise Unmatched(f"has a variable {key} that does not decay")
        kept, jump = self.scope.linear(self.resets.get(key, key), key)
        return _Slow(-factor, coupling, -drive / factor, kept, jump, self.scope.state(key.name))

    def _adaptation(self, key: Any, leak: Any) -> Adaptation:
        """It is counted from its rest, which the bias or the threshold takes over."""
        slow, kind = self.slow[key], AdaptiveThreshold if self.threshold.has(key) else AdaptiveCurrent
        decay = self.step.decay(slow.rate)
        if kind is AdaptiveCurrent:
            unit = -self._force(key) * self._per_current(slow.rate, leak)
        elif self.slope.has(key):
            raise Unmatched(f"has a variable {key} that acts on both its voltage and its threshold")
        else:  # Brian2 tests the threshold that the step ends with
            unit = self.scope.value(self.threshold.diff(key)) * (1.0 if self.is_continuous else decay)
        return kind(
            decay=decay,
            coupling=unit * slow.coupling * self.step.charge(0.0, slow.rate),
            jump=unit * (slow.jump + (slow.kept - 1) * slow.rest),
            kept=slow.kept,
            initial=unit * (slow.initial - slow.rest),
            pauses=self._is_held(key),
        )

    def _firing(self) -> Firing:
        threshold = self.scope.value(self.threshold.subs(dict.fromkeys(self.slow, 0)))
        threshold = threshold + sum(self.scope.value(self.threshold.diff(k)) * s.rest for k, s in self.slow.items())
        kept, reset_value = self.scope.linear(self.resets[self.v], self.v)
        subtracts = self.upswing is None and np.all(kept == 1) and np.all(reset_value == -threshold)
        if np.any(kept) and not subtracts:
            raise Unmatched("neither resets its voltage to a value nor takes the threshold off it")
        return Firing(
            threshold=threshold,
            test=">=" if isinstance(self.test, sympy.Ge) else ">",
            reset="subtract" if subtracts else "value",
            reset_value=0.0 if subtracts else reset_value,
            refractory=self._held_steps(),
        )

    def _izhikevich(self, inputs: list[Any]) -> Neuron:
        """nmc's is in mV and ms, whatever the group's units are."""
        ((key, slow),), firing, dt_ms = self.slow.items(), self._firing(), self.step.dt / _MS
        twice_square, linear = self.scope.linear(self.passive.diff(self.v), self.v)
        to_mv = twice_square / 2 * _MS / _IZHIKEVICH_SQUARE
        is_plain = firing.reset == "value" and not firing.refractory and not self.threshold.has(key)
        if not (is_plain and np.allclose(linear * _MS, _IZHIKEVICH_LINEAR) and np.all(slow.kept == 1)):
            raise Unmatched(f"depends on the square of {self.v}, but is not Izhikevich's neuron")
        to_u = -self._force(key) * _MS * to_mv
        constant = self.scope.value(self.passive.subs({self.v: 0})) * _MS * to_mv - to_u * slow.rest
        membrane = Quadratic(
            a=slow.rate * _MS,
            b=slow.coupling / slow.rate * to_u / to_mv,
            d=slow.jump * to_u,
            offset=constant - _IZHIKEVICH_CONSTANT,
            initial=self.scope.state(self.v.name) * to_mv,
            initial_recovery=(slow.initial - slow.rest) * to_u,
            dt_ms=dt_ms,
        )
        # Each synapse gives a change of the voltage, which a steady current is to make in one step.
        changes = (*(self._synapse(each, 0.0) for each in inputs), Synapse())
        return Neuron(
            synapses=tuple(replace(each, gain=each.gain * to_mv / dt_ms) for each in changes),
            membrane=membrane,
            firing=Firing(threshold=firing.threshold * to_mv, test=">=", reset_value=firing.reset_value * to_mv),
        )

    def _is_held(self, key: Any) -> bool:
        return "unless refractory" in self.group.equations[key.name].flags

    def _held_steps(self) -> int:
        """Brian2 counts the step of the spike as the first one of the refractory period."""
        period = self.group._refractory
        if period is False:
            return 0
        if not isinstance(period, Quantity) or not self._is_held(self.v):
            raise Unmatched("has a refractory period that does not hold its voltage for a fixed time")
        return max(int(float(period) / self.step.dt + _STEP_SLACK) - 1, 0)
