"""How nmc compiles its kernels and spreads them over threads."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

from nmc.jit.cache import KernelCache
from nmc.jit.compiler import KernelCompiler, SubkernelCompiler
from nmc.jit.records import pass_records_whole

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {"no_cpython_wrapper": True, "forceinline": True}

pass_records_whole()


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, and so counts no references: passing tuples of arrays to subkernels is free."""
    return _cached(function, _nrt=False)


def subkernel(function: Function) -> Function:
    """A kernel that only other kernels call. It needs no Python entry point, so it compiles sooner."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED, pipeline_class=SubkernelCompiler)(function))


def vector_subkernel(function: Function) -> Function:
    """A subkernel whose loop is the hottest of a large kernel. It is optimised alone first, which vectorises better."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED, pipeline_class=KernelCompiler)(function))


def summing_subkernel(function: Function) -> Function:
    """A subkernel that may add its terms in any order, which lets a sum use vector instructions."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED, fastmath={"reassoc"})(function))


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**_OPTIONS, **options, pipeline_class=KernelCompiler)(function)
    compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Run independent jobs on NUMBA_NUM_THREADS threads. Results keep their order, so the count never shows."""
    busy: set[int] = set()
    lock = threading.Lock()

    def tracked(item: Item) -> Result:
        try:
            busy.add(threading.get_ident())
            return work(item)
        finally:
            with lock:
                busy.discard(threading.get_ident())

    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        try:
            return list(pool.map(tracked, items))
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            with lock:
                _interrupt(list(busy))
            raise


def _interrupt(threads: list[int]) -> None:
    """Only the main thread hears Ctrl-C. Pass it on, so that the others stop when their current kernel returns."""
    for thread in threads:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
