"""How a neuron model advances. A target adds its arithmetic with `dynamics.register`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import singledispatch

import numpy as np

from nmc.errors import InputError
from nmc.ir.arrays import Array, Parameter
from nmc.ir.neurons import Maximum, Model, PartialSum, Unmodelled


class Dynamics(ABC):
    """The state of one population during one sample."""

    voltage: Array = np.zeros(0)
    """Empty for a model that has none. Never a view of another array, from which a copy of the state would part it."""

    @abstractmethod
    def advance(self, drive: Array, out: Array) -> None:
        """Run len(out) steps. `drive` is the summed input as float64 (steps, receptors, size), up to the last
        receptor that something feeds. Fill every cell of `out`, (steps, size), with a spike count or value.
        """

    def voltages(self) -> Array:
        """A copy of each neuron's voltage."""
        return self.voltage.copy()

    def read(self, name: str) -> Array:
        """A copy of one variable: "v", and where the model has them "synapses.0", "adaptation.0" and so on."""
        if name != "v":
            raise InputError(f"these neurons have no variable {name!r} that can be recorded")
        return self.voltages()

    def write(self, name: str, values: Parameter) -> None:
        raise InputError(f"the variable {name!r} of these neurons cannot be set during a run")

    def resume(self, previous: Dynamics) -> None:
        """Go on from the state of the same neurons under their former parameters."""
        raise InputError("the parameters of these neurons cannot change during a run")

    def begin_at(self, step: int) -> None:  # noqa: B027 (most models have no clock)
        """For neurons that join a run which is under way."""

    def peaks(self) -> dict[str, Array]:
        """Extremes or tallies for each neuron. Any count under "overflows" fails verification."""
        return {}


@singledispatch
def dynamics(model: Model, size: int, sample: int) -> Dynamics:
    """Fresh state for `size` neurons. Anything random is seeded by the model and `sample`."""
    reason = model.reason if isinstance(model, Unmodelled) else f"nmc has no simulator for {model.label}"
    raise InputError(f"this network can be mapped but not run: {reason}")


def parameter_table(*parameters: Parameter, dtype: type = np.float64) -> Array:
    """A row of parameters for each neuron, or a single row if they all share it."""
    return np.column_stack(np.broadcast_arrays(*(np.atleast_1d(value) for value in parameters))).astype(dtype)


class _Sum(Dynamics):
    def advance(self, drive: Array, out: Array) -> None:
        drive.sum(axis=1, out=out)


class _Maximum(Dynamics):
    def __init__(self, model: Maximum) -> None:
        self.ways = model.ways

    def advance(self, drive: Array, out: Array) -> None:
        drive.max(axis=1, out=out, initial=0.0 if drive.shape[1] < self.ways else -np.inf)


dynamics.register(Maximum, lambda model, size, sample: _Maximum(model))
dynamics.register(PartialSum, lambda model, size, sample: _Sum())
