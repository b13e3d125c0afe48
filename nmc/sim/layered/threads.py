"""Share a layer's work among threads. One sample of a layer takes about as long as starting a thread does."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from nmc.jit import thread_map

Job = TypeVar("Job")
Result = TypeVar("Result")


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """They stay for later layers. A forked process has none of its parent's threads, and so needs its own."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)


def run_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], samples: int) -> list[Result]:
    """`samples` is the number that all the jobs cover. Many take long, and must be open to Ctrl-C."""
    if samples >= numba.config.NUMBA_NUM_THREADS and len(jobs) > 1:
        return thread_map(work, jobs)
    others = [_helpers(os.getpid()).submit(work, job) for job in jobs[1:]]
    return [work(jobs[0]), *(other.result() for other in others)]
