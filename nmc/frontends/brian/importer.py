"""Read a live Brian2 network, and check what was read against a run of Brian2 itself."""

from __future__ import annotations

import sys
from typing import Any

from nmc.errors import InputError
from nmc.ir.network import Network


def from_brian2(network: Any, steps: int = 2000, namespace: dict[str, Any] | None = None) -> Network:
    """Import a live Brian2 network, and check the import against Brian2's own spikes.

    Args:
        network: A `brian2.Network`. Brian2 runs it, and it is then put back as it was.
        steps: For how many time steps Brian2 runs it.
        namespace: Where names in its equations are looked up. By default that is where this is called.

    Returns:
        The `Network`. If the check fails it can be mapped but not run, and its notes say why.
    """
    if not any(kind.__module__ == "brian2.core.network" for kind in type(network).__mro__):
        raise InputError(
            f"from_brian2 takes a brian2.Network, such as Network(collect()), not a {type(network).__name__}"
        )
    if steps < 1:
        raise InputError(f"Brian2 must run for at least one step, not {steps}")
    from nmc.frontends.brian.reader import Reader

    caller = sys._getframe(1)
    return Reader(network, {**caller.f_globals, **caller.f_locals} if namespace is None else namespace, steps).network()
