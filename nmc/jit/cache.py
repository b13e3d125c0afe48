"""Compiled kernels on disk: one file for each kernel and signature, named by the fingerprint of what it was made from.

There is no index to lock. A file appears whole or not at all, and any process that writes it writes the same code.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import pickle
import secrets
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import sigutils
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.cpython import hashing  # noqa: F401  (it defines symbols that machine code may use)

from nmc.jit import claims
from nmc.jit.fingerprint import Fingerprints
from nmc.version import __version__

MAX_BYTES = 256 << 20
_FORMAT = 2
"""Raise it when `nmc.jit` changes the machine code that it makes of the same kernel."""
_FOLDER_NAME = "nmc-kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_NUMBA_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "ENABLE_AVX", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")

# numba tells functions of one name apart by a counter. Were it to start at 1 in every process, two closures cached by
# different processes could get the same symbol, and one would run in place of the other.
FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class KernelCache(NullCache):  # type: ignore[misc]
    """Takes the place of numba's cache, which sees only the kernel's own file and trusts whatever it finds."""

    _fingerprints = Fingerprints()
    _constants_changed = False

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context, self._fingerprints)
        payload = (_read(path) or _read_or_claim(path)) if path else None
        if not payload:
            return None
        rtsys.initialize(context)  # machine code needs only this: the rest of numba's start-up serves its compiler
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.target_context, self._fingerprints)
        # Once a program has patched a constant, there is no telling which value a compiled callee holds.
        KernelCache._constants_changed |= path != self._path(signature, compiled.target_context, Fingerprints())
        if path and not KernelCache._constants_changed and not compiled.library.has_dynamic_globals:
            with suppress(OSError):  # a full disk costs time, not the result
                _write(path, dumps(compiled._reduce()))
                _trim_once(path.parent)
        if path:
            claims.release(path.name)

    def _path(self, signature: Any, context: Any, fingerprints: Fingerprints) -> Path | None:
        arguments, result = sigutils.normalize_signature(signature)
        # A kernel given as an argument is known by its address, which means nothing to another process.
        if "Dispatcher" in str(arguments) or not (place := folder()):
            return None
        digest = fingerprints.of(self._kernel, arguments, result, _toolchain(context))
        return place / f"{self._kernel.__name__}-{digest[:32]}.nbc"


@cache
def folder() -> Path | None:
    """The first that can be written: NUMBA_CACHE_DIR, the package's own folder, the user's cache folder."""
    if numba.config.CACHE_DIR and _is_writable(chosen := Path(numba.config.CACHE_DIR).absolute() / _FOLDER_NAME):
        return chosen
    if _is_writable(beside := Path(__file__).parent / "__pycache__" / _FOLDER_NAME):
        return beside
    from platformdirs import user_cache_path

    personal = user_cache_path("nmc") / _FOLDER_NAME
    return personal if _is_writable(personal) else None


def trim(place: Path, max_bytes: int) -> None:
    """Keep the most recently used files that fit."""
    files = []
    for file in place.glob("*.nbc*"):
        with suppress(OSError):  # another process may be trimming too
            status = file.stat()
            files.append((status.st_mtime, status.st_size, file))
    total = 0
    for _, size, file in sorted(files, reverse=True):
        total += size
        if total > max_bytes:
            with suppress(OSError):
                file.unlink()


@cache
def _trim_once(place: Path) -> None:
    trim(place, MAX_BYTES)


def _toolchain(context: Any) -> str:
    versions = _FORMAT, __version__, numba.__version__, llvmlite.__version__, np.__version__, sys.version
    settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
    return repr((versions, settings, context.codegen().magic_tuple()))


def _is_writable(place: Path) -> bool:
    try:
        place.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=place).close()
    except OSError:
        return False
    return True


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    """A damaged file counts as missing, so the kernel is compiled and the file replaced."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as used, for `trim`
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def _read_or_claim(path: Path) -> bytes | None:
    """Wait for a helper that is compiling this kernel. If none has, the claim is kept until the kernel is saved."""
    claims.claim(path.name)
    if payload := _read(path):
        claims.release(path.name)
    return payload


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    try:
        unfinished.write_bytes(_checksum(path, payload) + payload)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
