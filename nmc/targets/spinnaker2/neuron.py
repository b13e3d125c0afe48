"""py-spinnaker2's `lif`, `lif_curr_exp` and `alif`, as one update in float32."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmc.ir.arrays import Array, Parameter
from nmc.ir.neurons import Model
from nmc.ir.records import stored_as
from nmc.jit import lean_kernel
from nmc.sim.dynamics import Dynamics, dynamics, parameter_table

NEVER = 2.0**100
"""The threshold of a neuron whose voltage is read."""

COMMON = ("threshold", "alpha_decay", "i_offset", "v_init", "v_reset")
EXTRAS = {
    "lif_curr_exp": ("exc_decay", "inh_decay", "t_refract"),
    "alif": ("threshold_adp_decay", "threshold_adp_inc", "t_refract"),
}
"""For the programs whose names start so. To the others, these parameters are 0."""
PARAMETERS = (*COMMON, "exc_decay", "inh_decay", "t_refract", "threshold_adp_decay", "threshold_adp_inc")
THRESHOLD, DECAY, OFFSET, INITIAL, RESET, EXC_DECAY, INH_DECAY, REFRACTORY, RAISED_DECAY, RAISE = range(len(PARAMETERS))
VOLTAGE, EXCITATION, INHIBITION, RAISED, RESTING = range(5)


@stored_as("spinnaker2-neuron")
@dataclass(frozen=True, eq=False, kw_only=True)
class Spinnaker2Neuron(Model):
    """The fields have py-spinnaker2's names. In each step:

    each sign's current = its decay × itself + the step's weights of that sign
    v = alpha_decay × v + the currents + i_offset, unless the neuron is refractory
    a = threshold_adp_decay × a
    at v ≥ threshold + a, fire, add threshold_adp_inc to a, and subtract the threshold or reset
    """

    by_sign: ClassVar[bool] = True

    program: str
    subtracts: bool = False
    readout: bool = False
    """Whether the host reads the voltage."""
    threshold: Parameter
    alpha_decay: Parameter
    i_offset: Parameter = 0.0
    v_init: Parameter = 0.0
    v_reset: Parameter = 0.0
    exc_decay: Parameter = 0.0
    inh_decay: Parameter = 0.0
    t_refract: Parameter = 0
    threshold_adp_decay: Parameter = 0.0
    threshold_adp_inc: Parameter = 0.0

    @property
    def label(self) -> str:
        return self.program

    @property
    def spiking(self) -> bool:
        return not self.readout

    def taken(self) -> tuple[str, ...]:
        """The parameters that its program has."""
        return COMMON + next((names for model, names in EXTRAS.items() if self.program.startswith(model)), ())


class _Float32(Dynamics):
    def __init__(self, model: Spinnaker2Neuron, size: int) -> None:
        self.model = model
        self.table = parameter_table(*(getattr(model, name) for name in PARAMETERS), dtype=np.float32)
        self.states = np.zeros((size, RESTING + 1), np.float32)
        self.states[:, VOLTAGE] = model.v_init

    def voltages(self) -> Array:
        return self.states[:, VOLTAGE].astype(np.float64)

    def advance(self, drive: Array, out: Array) -> None:
        _advance(self.table, self.states, self.model.subtracts, self.model.readout, drive, out)


dynamics.register(Spinnaker2Neuron, lambda model, size, sample: _Float32(model, size))


@lean_kernel
def _advance(table: Array, states: Array, subtracts: bool, readout: bool, drive: Array, out: Array) -> None:
    shared = len(table) == 1
    for step in range(len(out)):
        for j in range(len(states)):
            model, state = table[0 if shared else j], states[j]
            state[EXCITATION] = model[EXC_DECAY] * state[EXCITATION] + np.float32(drive[step, 0, j])
            state[INHIBITION] = model[INH_DECAY] * state[INHIBITION] + np.float32(drive[step, 1, j])
            state[RAISED] *= model[RAISED_DECAY]
            out[step, j] = 0
            if state[RESTING] > 0:
                state[RESTING] -= 1
                continue
            state[VOLTAGE] = model[DECAY] * state[VOLTAGE] + (state[EXCITATION] + state[INHIBITION]) + model[OFFSET]
            if readout:
                out[step, j] = state[VOLTAGE]
            elif state[VOLTAGE] >= model[THRESHOLD] + state[RAISED]:
                out[step, j] = 1
                state[VOLTAGE] = state[VOLTAGE] - model[THRESHOLD] if subtracts else model[RESET]
                state[RAISED] += model[RAISE]
                state[RESTING] = model[REFRACTORY]
