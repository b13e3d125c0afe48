"""Where trials run: local processes, any executor, or a Dask cluster. Workers get all they need by message."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from nmc.build import scratch
from nmc.build.workload import Workload
from nmc.errors import InputError, NmcError
from nmc.explore.trial import Outcome, Trial, attempt

Tasks = dict[int, tuple[Workload, Trial]]
"""By the number of the point."""
Finished = Iterator[tuple[int, Outcome]]


def on_processes(tasks: Tasks, jobs: int | None) -> Finished:
    import loky

    count = min(jobs or loky.cpu_count(), len(tasks))
    if count <= 1:
        yield from ((number, attempt(*task)) for number, task in tasks.items())
        return
    single_threaded = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    sweep_ended, lifeline = multiprocessing.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(count, initializer=_end_with_sweep, initargs=(sweep_ended,), env=single_threaded)
    with sweep_ended, lifeline, scratch.tidying(lambda: pool.shutdown(kill_workers=True)):
        yield from on_executor(tasks, pool)


def _end_with_sweep(sweep_ended: Connection) -> None:
    """In a worker. Nothing is ever sent down the pipe, which closes however the sweep's process ends."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            sweep_ended.recv_bytes()
        scratch.abandon()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sweep to handle
    threading.Thread(target=wait, daemon=True).start()


def on_executor(tasks: Tasks, executor: Executor) -> Finished:
    numbers = {executor.submit(attempt, *task): number for number, task in tasks.items()}
    try:
        yield from ((numbers[future], future.result()) for future in as_completed(numbers))
    except BrokenExecutor:
        raise NmcError("a worker died, perhaps for want of memory; run the sweep again, with fewer --jobs") from None
    finally:
        for future in numbers:
            future.cancel()


def on_dask(tasks: Tasks, scheduler: Any) -> Finished:
    """`scheduler` is an address or a `distributed.Client`."""
    try:
        import distributed
    except ImportError:
        raise InputError("a sweep on a cluster needs Dask: install nmc with its `dask` extra") from None
    if isinstance(scheduler, str):
        with distributed.Client(scheduler, set_as_default=False) as client:
            yield from on_dask(tasks, client)
        return
    # Sent once, as a task rather than as scattered data, so that the scheduler can restore it when a worker dies.
    workloads = dict.fromkeys(workload for workload, _ in tasks.values())
    shared = {workload: scheduler.submit(_same, workload, pure=False) for workload in workloads}
    numbers = {
        scheduler.submit(attempt, shared[workload], trial, pure=False): number
        for number, (workload, trial) in tasks.items()
    }
    try:
        for future in distributed.as_completed(list(numbers), loop=scheduler.loop):
            yield numbers[future], future.result()
    except distributed.KilledWorker:
        raise NmcError("one point killed several workers in turn, perhaps for want of memory") from None
    finally:
        scheduler.cancel(list(numbers))


def _same(workload: Workload) -> Workload:
    return workload
