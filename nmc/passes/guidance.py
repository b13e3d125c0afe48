"""Prices that guide the search where a chip has none for its packets. They reach no report."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nmc.ir.fabric import Fabric
from nmc.ir.mapping import Hardware, Problem
from nmc.ir.settings import CostSettings, NocSettings

PACKET_PRICES = ("packet_pj", "switch_pj", "link_pj", "link_y_pj", "chip_link_pj")
GUIDING = {"packet_pj": 1e-3, "link_pj": 1e-4, "synapse_pj": 2e-4}
"""Roughly in Loihi's proportions, and so small that any real price, or a bound on energy, outweighs them."""


@dataclass(frozen=True)
class _Repriced:
    hardware: Hardware
    cost: CostSettings

    @property
    def noc(self) -> NocSettings:
        return self.hardware.noc

    def topology(self, cores: int, corner: tuple[int, int] = (0, 0)) -> Fabric:
        return self.hardware.topology(cores, corner)


def with_guiding_prices(problem: Problem) -> Problem:
    """A search that takes packets to be free would scatter the network, although their price is only unknown."""
    cost = problem.hardware.cost
    if any(cost.knows(name) and getattr(cost, name) is not None for name in PACKET_PRICES):
        return problem
    guiding = {name: price for name, price in GUIDING.items() if not cost.knows(name)}
    return replace(problem, hardware=_Repriced(problem.hardware, cost.model_copy(update=guiding)))
