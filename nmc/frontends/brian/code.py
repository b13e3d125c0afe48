"""Brian2's code strings as formulas, and their values in SI units."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
import sympy
from brian2.parsing.sympytools import str_to_sympy

from nmc.frontends.files import shared_or_each
from nmc.ir.arrays import Array

_ASSIGNMENT = re.compile(r"(\w+)\s*([-+*]?)=([^=<>]+)")


class Unmatched(Exception):
    """Completes a sentence that begins with the object's name."""


class Scope(NamedTuple):
    owner: Any
    namespace: dict[str, Any]

    def value(self, expression: Any) -> Any:
        """Of an expression in constants and parameters, for each neuron or synapse."""
        symbols = sorted(expression.free_symbols, key=str)
        if unknown := expression.atoms(sympy.core.function.AppliedUndef):
            raise Unmatched(f"calls {next(iter(unknown)).func}")
        return shared_or_each(sympy.lambdify(symbols, expression)(*(self._named(each.name) for each in symbols)))

    def linear(self, expression: Any, variable: Any) -> tuple[Any, Any]:
        """The factor on the variable, and the rest."""
        return self.value(expression.diff(variable)), self.value(expression.subs({variable: 0}))

    def state(self, name: str) -> Array:
        found = self.owner.state(name, use_units=False)
        return np.array(found if np.isscalar(found) else found[:], float)

    def _named(self, name: str) -> Array:
        variables, equations = self.owner.variables, self.owner.equations
        if name in ("t", "lastspike", "lastupdate") or name.startswith("xi") or name in equations.diff_eq_names:
            raise Unmatched(f"depends on {name} in a way that none of nmc's models does")
        if name not in variables:
            return np.asarray(self.owner.resolve_all([name], self.namespace)[name].get_value(), float)
        source = getattr(variables[name].owner, "equations", equations)
        if variables[name].name in source.diff_eq_names | source.subexpr_names:
            raise Unmatched(f"depends on {name}, which changes during a run")
        return self.state(name)


def assignments(code: str, what: str) -> dict[Any, Any]:
    """The new value of each variable that the code sets."""
    values = {}
    for statement in filter(None, map(str.strip, re.split(r"[;\n]", re.sub(r"#.*", "", code)))):
        if not (found := _ASSIGNMENT.fullmatch(statement)) or str_to_sympy(found[1]) in values:
            raise Unmatched(f"has the {what} {code!r}")
        name, operator, amount = found.groups()
        values[str_to_sympy(name)] = str_to_sympy(f"{name} {operator} ({amount})" if operator else amount.strip())
    return values


def effect_of(synapses: Any, namespace: dict[str, Any]) -> tuple[str, Any]:
    """The target's variable that a spike adds to, and how much."""
    pathways = synapses._pathways
    if len(pathways) != 1 or pathways[0].prepost != "pre" or synapses.summed_updaters:
        raise Unmatched("does more than act on its target when its source fires")
    if len(changes := assignments(pathways[0].code, "effect")) != 1:
        raise Unmatched(f"has the effect {pathways[0].code!r}")
    ((variable, value),) = changes.items()
    if variable.name in synapses.equations.names or variable.name.endswith("_pre"):
        raise Unmatched(f"changes {variable}, which is not its target's")
    if value.diff(variable) != 1:
        raise Unmatched(f"has the effect {pathways[0].code!r}")
    return variable.name.removesuffix("_post"), Scope(synapses, namespace).value(value.subs({variable: 0}))
