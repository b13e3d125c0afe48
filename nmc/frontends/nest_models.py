"""NEST's neuron models, under NEST's names, units and defaults."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends import cells
from nmc.frontends.cells import Cell, Receptor
from nmc.frontends.files import numbers
from nmc.frontends.spelling import unknown_name
from nmc.frontends.timing import Notes
from nmc.ir.neurons import Neuron

_PYNN_NAMES = {
    "C_m": "cm",
    "t_ref": "tau_refrac",
    "V_th": "v_thresh",
    "V_reset": "v_reset",
    "V_min": "v_min",
    "V_m": "v",
    "I_e": "i_offset",
    "V_peak": "v_spike",
    "Delta_T": "delta_T",
    "V_T": "v_offset",
    "g_Na": "gbar_Na",
    "g_K": "gbar_K",
    "E_Na": "e_rev_Na",
    "E_K": "e_rev_K",
    "Act_m": "m",
    "Inact_h": "h",
    "Act_n": "n",
}
_ASC = ("asc_decay", "asc_amps", "asc_r", "asc_init")
LISTS = ("tau_syn", "E_rev", *_ASC)
"""Parameters with a value for each receptor or after-spike current, along their last axis."""
WITHOUT_EFFECT = ("tau_minus", "tau_minus_triplet", "gsl_error_tol", "tau_Ca", "beta_Ca", "Ca", "rho")
"""On the neuron itself."""


@dataclass(frozen=True)
class NestModel:
    make: Callable[[float, Notes, dict[str, Any], list[Receptor]], Cell]
    shape: Any
    defaults: dict[str, Any]
    fixed: dict[str, Any] = field(default_factory=dict)
    """Parameters that nmc can run only at this value."""

    @property
    def has_ports(self) -> bool:
        """Whether a connection names its receptor. If not, the sign of its weight chooses one of two."""
        return "tau_syn" in self.defaults

    def cell(self, dt: float, notes: Notes, given: dict[str, Any]) -> Cell:
        values = {name: np.asarray(value, float) for name, value in (self.defaults | given).items()}
        renamed = {_PYNN_NAMES.get(name, name): value for name, value in values.items()}
        return self.make(dt, notes, renamed, self.receptors(values))

    def receptors(self, values: dict[str, Any]) -> list[Receptor]:
        if self.has_ports:
            names = ("tau_syn", "E_rev") if "E_rev" in values else ("tau_syn",)
            return [Receptor(self.shape, *each) for each in _columns(values, names)]
        return [
            Receptor(self.shape, values.get(f"tau_syn_{kind}"), values.get(f"E_{kind}"), f"tau_syn_{kind}")
            for kind in ("ex", "in")
        ]


def _columns(values: dict[str, Any], names: tuple[str, ...]) -> list[tuple[Any, ...]]:
    lists = [np.moveaxis(np.atleast_1d(numbers(values[name], name)), -1, 0) for name in names]
    if len({len(each) for each in lists}) > 1:
        raise InputError(f"{' and '.join(names)} must be lists of one length")
    return list(zip(*lists, strict=True))


def _with_leak(cell: dict[str, Any]) -> dict[str, Any]:
    leak = next((name for name in ("g_L", "g") if name in cell), None)
    tau = {"tau_m": cell["cm"] / cells.positive(cell[leak], leak)} if leak else {}
    return cell | tau | {"v_rest": cell["E_L"]}


def _iaf(dt: float, notes: Notes, cell: dict[str, Any], receptors: list[Receptor]) -> Cell:
    return cells.integrate_and_fire(dt, notes, _with_leak(cell), receptors)


def _aeif(dt: float, notes: Notes, cell: dict[str, Any], receptors: list[Receptor]) -> Cell:
    return cells.adex(dt, notes, _with_leak(cell), receptors)


def _hh(dt: float, notes: Notes, cell: dict[str, Any], receptors: list[Receptor], kinetics: Any) -> Cell:
    more = {"v_offset": -65.0, "g_leak": cell["g_L"], "e_rev_leak": cell["E_L"]}
    return cells.hodgkin_huxley(dt, notes, more | cell, receptors, kinetics)


def _glif(dt: float, notes: Notes, cell: dict[str, Any], receptors: list[Receptor]) -> Cell:
    currents = [cells.AfterSpikeCurrent(*each) for each in _columns(cell, _ASC)]
    return cells.glif(dt, notes, _with_leak(cell), receptors, currents)


_IAF = {"C_m": 250.0, "E_L": -70.0, "I_e": 0.0, "V_m": -70.0, "V_th": -55.0, "t_ref": 2.0}
_PSC = _IAF | {"V_reset": -70.0, "tau_m": 10.0, "V_min": -np.inf}
_COND = _IAF | {"V_reset": -60.0, "g_L": 16.6667}
_AEIF = {"C_m": 281.0, "E_L": -70.6, "I_e": 0.0, "V_m": -70.6, "V_th": -50.4, "t_ref": 0.0, "V_reset": -60.0}
_AEIF |= {"g_L": 30.0, "Delta_T": 2.0, "V_peak": 0.0, "a": 4.0, "b": 80.5, "tau_w": 144.0, "w": 0.0}
_SQUID = {"C_m": 100.0, "E_L": -54.402, "E_Na": 50.0, "E_K": -77.0, "g_L": 30.0, "g_Na": 12_000.0, "g_K": 3600.0}
_SQUID |= {"I_e": 0.0, "t_ref": 2.0, "V_m": -65.0}
_SQUID |= {"Act_m": 0.052932485257, "Inact_h": 0.596120753508, "Act_n": 0.317676914061}
_TRAUB = {"C_m": 200.0, "E_L": -60.0, "E_Na": 50.0, "E_K": -90.0, "g_L": 10.0, "g_Na": 20_000.0, "g_K": 6000.0}
_TRAUB |= {"I_e": 0.0, "t_ref": 2.0, "V_m": -60.0, "V_T": -63.0, "Act_m": 9.8956e-9, "Inact_h": 1.0, "Act_n": 2.5516e-7}
_TRAUB |= {"tau_syn_ex": 5.0, "tau_syn_in": 10.0, "E_ex": 0.0, "E_in": -80.0}
_GLIF: dict[str, Any] = {"C_m": 58.72, "E_L": -78.85, "V_m": -78.85, "V_reset": -78.85, "V_th": -51.68, "I_e": 0.0}
_GLIF |= {"g": 9.43, "t_ref": 3.75, "voltage_reset_add": 18.51, "voltage_reset_fraction": 0.2}
_GLIF |= {"th_spike_add": 0.37, "th_spike_decay": 0.009, "th_voltage_index": 0.005, "th_voltage_decay": 0.09}
_GLIF |= {"asc_decay": (0.003, 0.1), "asc_amps": (-9.18, -198.94), "asc_r": (1.0, 1.0), "asc_init": (0.0, 0.0)}
_GLIF |= dict.fromkeys(("spike_dependent_threshold", "after_spike_currents", "adapting_threshold"), False)

_EQUAL = {"tau_syn_ex": 2.0, "tau_syn_in": 2.0}
_FAST = {"tau_syn_ex": 0.2, "tau_syn_in": 2.0}
_REVERSALS = _FAST | {"E_ex": 0.0, "E_in": -85.0}
_PORTS = {"tau_syn": (2.0,)}
_NO_CONDUCTANCE = dict.fromkeys(("g_ex", "g_in"), 0.0)

MODELS = {
    "iaf_psc_delta": NestModel(_iaf, "jump", _PSC, {"refractory_input": False}),
    "iaf_psc_exp": NestModel(_iaf, "exponential", _PSC | _EQUAL, {"delta": 0.0}),
    "iaf_psc_alpha": NestModel(_iaf, "alpha", _PSC | _EQUAL),
    "iaf_psc_exp_multisynapse": NestModel(_iaf, "exponential", _PSC | _PORTS),
    "iaf_psc_alpha_multisynapse": NestModel(_iaf, "alpha", _PSC | _PORTS),
    "iaf_cond_exp": NestModel(_iaf, "exponential", _COND | _REVERSALS, _NO_CONDUCTANCE),
    "iaf_cond_alpha": NestModel(_iaf, "alpha", _COND | _REVERSALS, _NO_CONDUCTANCE),
    "aeif_psc_exp": NestModel(_aeif, "exponential", _AEIF | _FAST),
    "aeif_psc_alpha": NestModel(_aeif, "alpha", _AEIF | _FAST),
    "aeif_cond_exp": NestModel(_aeif, "exponential", _AEIF | _REVERSALS, _NO_CONDUCTANCE),
    "aeif_cond_alpha": NestModel(_aeif, "alpha", _AEIF | _REVERSALS, _NO_CONDUCTANCE),
    "aeif_cond_alpha_multisynapse": NestModel(_aeif, "alpha", _AEIF | _PORTS | {"E_rev": (0.0,)}),
    "hh_psc_alpha": NestModel(partial(_hh, kinetics="squid"), "alpha", _SQUID | _FAST),
    "hh_cond_exp_traub": NestModel(partial(_hh, kinetics="traub"), "exponential", _TRAUB),
    "glif_psc": NestModel(_glif, "alpha", _GLIF | _PORTS),
}


def nest_cell(name: str, dt_ms: float, notes: Notes, given: dict[str, Any]) -> Cell:
    if name not in MODELS:
        raise unknown_name("NEST model that nmc runs", name, MODELS)
    for parameter in given.keys() - MODELS[name].defaults.keys():
        raise unknown_name(f"parameter of {name}", parameter, MODELS[name].defaults)
    return MODELS[name].cell(float(cells.positive(dt_ms, "the time step")), notes, given)


def nest_neuron(name: str, dt_ms: float, **parameters: Any) -> Neuron:
    """Make one of NEST's neuron models, for `NetworkBuilder.add`.

    Args:
        name: NEST's name for it, such as "iaf_psc_alpha".
        dt_ms: The length of a step in milliseconds.
        **parameters: In NEST's names and units. Each is a single value, or has one for each neuron.
    """
    return nest_cell(name, dt_ms, Notes(), parameters).model
