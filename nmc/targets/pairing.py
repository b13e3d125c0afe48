"""A chip's STDP pairs spikes by the chip's own steps, so a population that runs late would learn from other pairs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from nmc.errors import FitError
from nmc.ir.network import Network
from nmc.ir.plasticity import STDP
from nmc.ir.projections import Projection
from nmc.passes.base import Pass, Stage
from nmc.passes.program import Program

HARMLESS_STEPS = 2
MOST_REVERSED = 0.25
"""The share of one side of the rule's window that may fall on the other side."""


@dataclass(frozen=True)
class CheckPairing(Pass):
    """Refuse a plastic projection whose ends are retimed so far apart that it would learn the reverse."""

    stage: ClassVar[Stage] = "legalise"
    needs_models: ClassVar[bool] = True
    runs_back: bool = False
    """Whether the chip's rule hears a target's spike only after the synapse's delay."""

    def run(self, program: Program) -> Program:
        for projection in program.network.projections:
            if isinstance(projection.plasticity, STDP) and projection.synapses:
                self._check(program.network, projection, projection.plasticity)
        return program

    def _check(self, network: Network, projection: Projection, rule: STDP) -> None:
        lag = network[projection.target].lag - network[projection.source].lag
        given_delay = projection.delay_range[0] - lag
        # How much later than in the network's rule the target's spike comes, before retiming and after it.
        untimed = -rule.lead - (0 if self.runs_back else given_delay)
        retimed = untimed + lag * (1 + self.runs_back)
        moved, decay = abs(retimed) - abs(untimed), rule.post_decay if retimed > 0 else rule.pre_decay
        if moved > HARMLESS_STEPS and 1 - decay**moved > MOST_REVERSED:
            raise FitError(
                f"projection {projection.name} learns, but its ends must run {abs(lag)} steps apart because every "
                "synapse takes a step on this chip, so STDP would take many pairs of spikes in the wrong order; "
                "give a delay of at least 1 to each projection on the paths that lead to them"
            )
