"""Prices that guide the search where a chip has none for its packets. They reach no report."""

from __future__ import annotations

from dataclasses import replace

from nmc.ir.mapping import AlteredHardware, Problem

PACKET_PRICES = ("packet_pj", "switch_pj", "link_pj", "link_y_pj", "chip_link_pj")
GUIDING = {"packet_pj": 1e-3, "link_pj": 1e-4, "synapse_pj": 2e-4}
"""Roughly in Loihi's proportions, and so small that any real price, or a bound on energy, outweighs them."""


def with_guiding_prices(problem: Problem) -> Problem:
    """A search that takes packets to be free would scatter the network, although their price is only unknown."""
    cost = problem.hardware.cost
    if any(cost.knows(name) and getattr(cost, name) is not None for name in PACKET_PRICES):
        return problem
    guiding = {name: price for name, price in GUIDING.items() if not cost.knows(name)}
    repriced = AlteredHardware(problem.hardware, cost.model_copy(update=guiding), problem.hardware.noc)
    return replace(problem, hardware=repriced)
