"""How each exporter turns NIR's equations into steps, and the marks that it leaves in a file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import about, shared_or_each
from nmc.frontends.nir.graph import Node
from nmc.frontends.nir.layers import Shape, fit
from nmc.ir.neurons import Neuron

FIXED_DT = 1e-4
"""The step that snnTorch and the lava-dl script write, and that SpikingJelly writes unless told otherwise."""
FLOAT32_NOISE = 5e-7


@dataclass(frozen=True, eq=False)
class Neurons:
    """A neuron node's numbers: each a float or a flat array, and None where its kind has no such thing."""

    node: Node
    r: Any = None
    tau: Any = None
    tau_syn: Any = None
    w_in: Any = None
    v_leak: Any = None
    threshold: Any = None
    v_reset: Any = None

    @classmethod
    def of(cls, node: Node, names: tuple[str, ...], shape: Shape) -> Neurons:
        defaults, renamed = {"v_reset": 0.0, "w_in": 1.0}, {"tau_mem": "tau", "v_threshold": "threshold"}
        values = {}
        with about(node):
            for name in names:
                given = node.array(name, defaults.get(name), infinite=name not in ("v_leak", "v_reset"))
                values[renamed.get(name, name)] = shared_or_each(fit(given, shape, name))
            neurons = cls(node, **values)
            neurons.check_time_constants(leakless=True)
        return neurons

    def filters(self) -> list[tuple[str, Any, Any]]:
        """Each time constant, with its name and the gain that goes with it."""
        pairs = (("tau" if self.tau_syn is None else "tau_mem", self.tau, self.r), ("tau_syn", self.tau_syn, self.w_in))
        return [pair for pair in pairs if pair[1] is not None]

    def check_time_constants(self, leakless: bool) -> None:
        """`leakless` admits what snnTorch writes for a decay of 1 or more: both numbers infinite, or both negative."""
        for name, tau, gain in self.filters():
            usual = (tau > 0) & np.isfinite(tau) & np.isfinite(gain)
            with np.errstate(all="ignore"):
                clamped = np.isinf(tau) & np.isinf(gain) | (tau < 0) & _close(np.divide(tau, gain), FIXED_DT)
            if not np.all(good := usual | clamped & leakless):
                wrong = np.broadcast_to(tau, np.shape(good))[~good].flat[0]
                raise InputError(f"{name} holds {wrong:g}; a time constant is above 0 and finite, and so is its gain")
        if self.tau is None and self.r is not None and np.isinf(self.r).any():
            raise InputError("r holds an infinite value")


def _close(a: Any, b: Any) -> Any:
    return np.isclose(a, b, rtol=1e-4, atol=0)


def _tidy(values: Any) -> Any:
    """Undo float32's rounding of a value that is a multiple of 1/4096, so that ties stay ties."""
    near = np.rint(np.multiply(values, 4096)) / 4096
    return np.where(np.isclose(values, near, rtol=FLOAT32_NOISE, atol=0), near, values)


def _euler_filter(name: str, tau: Any, gain: Any, dt: float) -> tuple[Any, Any]:
    """The share that leaks in a step, and the gain of a step."""
    leaks = (tau > 0) & np.isfinite(tau)
    share = np.where(leaks, _tidy(dt / np.where(leaks, tau, 1)), 0)
    if np.max(share) > 1:
        raise InputError(
            f"{name} holds {dt / np.max(share):g}, less than the time step {dt:g}; check --dt and its unit"
        )
    return share, np.where(leaks, _tidy(np.where(leaks, gain, 0) * share), 1)


def _euler(neurons: Neurons, dt: float) -> dict[str, Any]:
    if neurons.tau is None:
        return {"gain": _tidy(neurons.r * dt)}
    (share, gain), *synapse = (_euler_filter(*each, dt) for each in neurons.filters())
    found = {"decay": 1 - share, "gain": gain, "bias": neurons.v_leak * share}
    return found | ({"current_decay": 1 - synapse[0][0], "current_gain": synapse[0][1]} if synapse else {})


def _euler_with_stepwise_if(neurons: Neurons, dt: float) -> dict[str, Any]:
    return {"gain": neurons.r} if neurons.tau is None else _euler(neurons, dt)


def _norse(neurons: Neurons, dt: float) -> dict[str, Any]:
    """Norse adds its input to the current unscaled, and writes w_in = 1 for that."""
    unscaled = neurons.w_in is not None and np.all(neurons.w_in == 1)
    return _euler_with_stepwise_if(neurons, dt) | ({"current_gain": 1.0} if unscaled else {})


def _norse_1_1(neurons: Neurons, dt: float) -> dict[str, Any]:
    seconds = {name: tau / dt for name in ("tau", "tau_syn") if (tau := getattr(neurons, name)) is not None}
    return _norse(replace(neurons, **seconds), dt)


def _sinabs(neurons: Neurons, dt: float) -> dict[str, Any]:
    if neurons.tau is None:
        return {"gain": neurons.r}
    if dt != 1 and np.min(neurons.tau) >= 1:
        raise InputError(f"Sinabs counts tau in steps, so the time step is 1 and not {dt:g}; leave out --dt")
    decay = np.exp(-dt / neurons.tau)
    return _exponential(neurons, dt, decay, gain=neurons.r * (1 - decay))


def _rockpool(neurons: Neurons, dt: float) -> dict[str, Any]:
    if neurons.tau is None:
        return {"gain": neurons.r}
    decay = np.exp(-dt / neurons.tau)
    return _exponential(neurons, dt, decay, gain=_tidy(neurons.r * dt / neurons.tau / decay))


def _exponential(neurons: Neurons, dt: float, decay: Any, gain: Any) -> dict[str, Any]:
    """Sinabs and Rockpool let a step's input decay with the current."""
    found = {"decay": decay, "gain": gain, "bias": neurons.v_leak * (1 - decay)}
    if neurons.tau_syn is not None:
        found["current_decay"] = np.exp(-dt / neurons.tau_syn)
        found["current_gain"] = neurons.w_in * found["current_decay"]
    return found


def _agreed(steps: list[Any]) -> float | None:
    """The time step that all these estimates share, without float32's noise."""
    if not steps:
        return None
    every = np.concatenate([np.ravel(step) for step in steps])
    every = every[~np.isnan(every)]
    if not len(every):
        return FIXED_DT  # only infinite pairs, which snnTorch alone writes
    return float(f"{np.median(every):.5g}") if every[0] > 0 and _close(every, every[0]).all() else None


def _dt_from_ratio(layers: list[Neurons]) -> float | None:
    pairs = [(tau, gain) for neurons in layers for _, tau, gain in neurons.filters()]
    with np.errstate(all="ignore"):
        dt = _agreed([np.divide(tau, gain) for tau, gain in pairs])
    return dt if dt == FIXED_DT or not _unit_gains(layers) else None


def _dt_from_spikingjelly(layers: list[Neurons]) -> float | None:
    telling = [n for n in layers if np.all(n.r > 1)]
    with np.errstate(all="ignore"):
        return _agreed([(1 if n.tau is None else n.tau) / n.r for n in telling])


def _dt_from_rockpool(layers: list[Neurons]) -> float | None:
    """With x = dt / tau, r = exp(-x) / x. Newton's method finds log x."""
    leaky = [n for n in layers if n.tau is not None]
    if _unit_gains(layers) or not all(np.all((n.r > 0) & np.isfinite(n.r)) for n in leaky):
        return None
    steps = []
    for neurons in leaky:
        log_r = np.log(neurons.r)
        log_x = np.minimum(-log_r, 5.0)
        for _ in range(20):
            log_x = log_x - (np.exp(log_x) + log_x + log_r) / (np.exp(log_x) + 1)
        steps.append(np.exp(log_x) * neurons.tau)
    dt = _agreed(steps)
    return dt if dt and float(f"{dt:.2g}") == dt else None  # any single r has a solution, but seldom a round one


def _dt_from_sinabs(layers: list[Neurons]) -> float | None:
    return 1.0 if all(np.min(tau) >= 0.5 for n in layers for _, tau, _ in n.filters()) else None


def _unit_gains(layers: list[Neurons]) -> bool:
    return all(np.all(n.r == 1) and (n.w_in is None or np.all(n.w_in == 1)) for n in layers)


def _only(layers: list[Neurons], *kinds: str) -> bool:
    return all(n.node.kind in kinds for n in layers)


def _like_snntorch(layers: list[Neurons]) -> bool:
    return _only(layers, "LIF", "CubaLIF", "LI", "CubaLI") and _dt_from_ratio(layers) == FIXED_DT


def _like_lava(layers: list[Neurons]) -> bool:
    if not (_only(layers, "CubaLIF") and _like_snntorch(layers)):
        return False
    counts = [4096 * FIXED_DT / tau for n in layers for _, tau, _ in n.filters()] + [64 * n.threshold for n in layers]
    return all(np.allclose(count, np.rint(count), rtol=0, atol=2e-3) for count in counts)


def _like_spikingjelly(layers: list[Neurons]) -> bool:
    if not _only(layers, "LIF", "IF") or any(n.tau is not None and np.any(n.v_leak != n.v_reset) for n in layers):
        return False
    plain = [n.tau is not None and bool(np.all(n.r == 1)) for n in layers]
    telling = all(np.all(n.r > 1) for n, is_plain in zip(layers, plain, strict=True) if not is_plain)
    return all(plain) or (telling and _dt_from_spikingjelly(layers) == FIXED_DT)


def _like_norse_1_1(layers: list[Neurons]) -> bool:
    taus = [np.max(tau) for n in layers for _, tau, _ in n.filters()]
    return _unit_gains(layers) and bool(taus) and max(taus) < 2e-4  # 0.2 s, times the default step


@dataclass(frozen=True, kw_only=True)
class Convention:
    discretise: Callable[[Neurons, float], dict[str, Any]]
    fits: Callable[[list[Neurons]], bool]
    """Whether this exporter could have written these numbers."""
    tell_dt: Callable[[list[Neurons]], float | None] = lambda layers: None
    timed_if: bool = False
    """Whether the gain of I and IF is r × dt, and not r."""
    test: str = ">"
    resets: tuple[str, ...] = ("zero", "subtract")
    """What the exporter's users may have trained with, its default first."""
    several_spikes: bool = False
    initial: Callable[[Neurons], Any] = lambda neurons: None
    """The voltage before the first step, or None for 0."""
    layer_delay: int = 0


_SUBTRACTING = ("subtract", "zero")
EXPORTERS = {
    "snntorch": Convention(
        discretise=_euler_with_stepwise_if, fits=_like_snntorch, tell_dt=_dt_from_ratio, resets=_SUBTRACTING
    ),
    "norse": Convention(
        discretise=_norse,
        initial=lambda neurons: neurons.v_leak,
        fits=lambda layers: _unit_gains(layers) and not _like_norse_1_1(layers),
    ),
    "norse-1.1": Convention(discretise=_norse_1_1, fits=_like_norse_1_1, initial=lambda neurons: neurons.v_leak),
    "sinabs": Convention(
        discretise=_sinabs,
        fits=lambda layers: _only(layers, "IF", "LIF", "LI") and _unit_gains(layers) and bool(_dt_from_sinabs(layers)),
        tell_dt=_dt_from_sinabs,
        test=">=",
        resets=_SUBTRACTING,
        several_spikes=True,
    ),
    "spikingjelly": Convention(
        discretise=_euler,
        fits=_like_spikingjelly,
        tell_dt=_dt_from_spikingjelly,
        timed_if=True,
        initial=lambda neurons: neurons.v_reset,
        test=">=",
        resets=("zero",),
    ),
    "rockpool": Convention(
        discretise=_rockpool,
        fits=lambda layers: not _only(layers, "I", "IF") and bool(_dt_from_rockpool(layers)),
        tell_dt=_dt_from_rockpool,
        test=">=",
        resets=_SUBTRACTING,
        several_spikes=True,
    ),
    "lava-dl": Convention(
        discretise=_euler_with_stepwise_if, fits=_like_lava, tell_dt=_dt_from_ratio, resets=("zero",), layer_delay=1
    ),
    "nir": Convention(discretise=_euler, fits=lambda layers: True, timed_if=True),
}


def same_model(a: Neuron, b: Neuron) -> bool:
    """Alike but for rounding, and for a voltage that lands exactly on the threshold."""
    mine, theirs = a.parameters(), b.parameters()
    for name in (mine.keys() | theirs.keys()) - {"firing.test"}:
        first, second = mine.get(name), theirs.get(name)
        if isinstance(first, str | None) or isinstance(second, str | None):
            if first != second:
                return False
        elif not np.allclose(first, second, rtol=1e-5, atol=0):
            return False
    return True
