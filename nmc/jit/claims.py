"""Lets a process and its helper compile side by side without both compiling the same kernel.

A claim is a lock on one byte of a file that only those two have open, so it ends when its process does.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_shared_file: int | None = None


@contextmanager
def shared_through(descriptor: int) -> Iterator[None]:
    """Outside this block, claims do nothing."""
    global _shared_file
    _shared_file = descriptor
    try:
        yield
    finally:
        _shared_file = None


def claim(name: str) -> None:
    """Waits while the other process has it."""
    _lock(name, held=True)


def release(name: str) -> None:
    _lock(name, held=False)


def _lock(name: str, held: bool) -> None:
    if _shared_file is None:
        return
    import fcntl

    with suppress(OSError):  # on a file system without locks, both compile
        fcntl.lockf(_shared_file, fcntl.LOCK_EX if held else fcntl.LOCK_UN, 1, zlib.crc32(name.encode()))
