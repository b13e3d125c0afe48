"""Limits that carry a price: an augmented Lagrangian, which lets vertices flow through full cores."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from nmc.ir.arrays import Array
from nmc.jit import subkernel
from nmc.passes.joint.assignment import Assignment

NEWTON_STEPS = 4


class Limits(NamedTuple):
    """For each resource a site pays max(0, price + stiffness × excess)² / (2 stiffness), plus wall × excess."""

    limit: Array
    price: Array
    """(sites, resources)"""
    stiffness: Array
    typical_square: Array
    """The mean square of what a move changes of each resource."""
    wall: Array
    worth: Array
    """Where this is not 0 the limit floats: it is the energy that lowering the limit by one is worth."""
    flat_price: Array
    """What any use costs besides, on every site."""
    paid_by_net: Array
    paid_by_destination: Array
    """The resources that have a term for each net, and those that have one for each destination."""
    has_net_term: Array
    """For each resource, whether it is among `paid_by_net`."""


@subkernel
def force(limits: Limits, site: int, resource: int, use: float) -> float:
    """What a little more of the resource would cost the site, walls aside."""
    return float(max(0.0, limits.price[site, resource] + limits.stiffness[resource] * (use - limits.limit[resource])))


@subkernel
def penalty(limits: Limits, site: int, resource: int, use: float, change: float) -> float:
    """What it costs a site to add `change` to its use."""
    return float(penalty_of(limits, resource, limits.price[site, resource], use - limits.limit[resource], change))


@subkernel
def penalty_of(limits: Limits, resource: int, price: Any, excess: Any, change: Any) -> Any:
    """The same from a site's price and excess, which may be lanes."""
    stiffness = limits.stiffness[resource]
    new_excess = excess + change
    old_force = max(0.0, price + stiffness * excess)
    new_force = max(0.0, price + stiffness * new_excess)
    at_wall = limits.wall[resource] * (max(0.0, new_excess) - max(0.0, excess))
    priced = (new_force - old_force) * (new_force + old_force) * (0.5 / stiffness)
    return priced + at_wall + limits.flat_price[resource] * change


@subkernel
def reprice(limits: Limits, assignment: Assignment, rise: Array, fall: float) -> None:
    """Raise the price of what an open site has too much of, and lower that of what it has to spare."""
    for resource in range(len(limits.limit)):
        floats = limits.worth[resource] > 0
        if floats and rise[resource] > 0:
            _float_limit(limits, assignment.use, resource)
        for site in range(len(limits.price)):
            if assignment.row[site] >= 0:
                excess = assignment.use[site, resource] - limits.limit[resource]
                pace = rise[resource] if excess > 0 or floats else fall
                price = limits.price[site, resource] + pace * limits.stiffness[resource] * excess
                limits.price[site, resource] = max(0.0, price)


@subkernel
def _float_limit(limits: Limits, use: Array, resource: int) -> None:
    """Find, by Newton's method, the limit at which the sites together press on it as hard as it is worth."""
    stiffness = limits.stiffness[resource]
    for _ in range(NEWTON_STEPS):
        total = 0.0
        pressing = 0
        greatest = -math.inf
        for site in range(len(limits.price)):
            excess = use[site, resource] - limits.limit[resource]
            push = limits.price[site, resource] + stiffness * excess
            total += max(push, 0.0)
            pressing += push > 0
            greatest = max(greatest, push)
        surplus = (total if pressing else greatest) - limits.worth[resource]
        limits.limit[resource] += surplus / (stiffness * max(pressing, 1))
