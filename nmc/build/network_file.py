"""nmc's own file for a network."""

from __future__ import annotations

import os
from pathlib import Path

from nmc.build.folder import replacing
from nmc.errors import InputError
from nmc.ir import store
from nmc.ir.network import Network


def save(network: Network, path: str | os.PathLike[str]) -> None:
    """Write a `Network` to `path`, with any inputs and spike counts that came with it. Every command reads the file."""
    if not isinstance(network, Network):
        raise InputError(f"save takes a network and then a path, not a {type(network).__name__}; nmc.load gives one")
    path = Path(path)
    if path.exists() and (path.is_dir() or (path.stat().st_size and not store.is_stored(path))):
        raise InputError(f"{path} was not written by nmc.save and is in the way; move it, or choose another name")
    with replacing(path) as file:
        store.save(file, network)
