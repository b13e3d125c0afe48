"""When a command finds that it has to compile kernels, a helper process compiles those that it will need later.

numba compiles on one core, and a kernel only once it is called. The helper takes them in another order, in
`nmc.cli.rehearsal`, and leaves them in the cache. Another bundles the report's script. Whatever becomes of the two, the
command's result is the same.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numba

from nmc.build.scratch import scratch_folder
from nmc.cli.progress import at_first_compilation
from nmc.jit import cache, claims


@contextmanager
def compiling_ahead(stage: str, target: str) -> Iterator[None]:
    """`stage` is "map" or "compile", and `target` the kind of chip."""
    with ExitStack() as stack:

        def start() -> None:
            if numba.config.NUMBA_NUM_THREADS > 1 and sys.platform != "win32" and cache.folder():
                with suppress(OSError):  # out of processes, or of room for temporary files
                    stack.enter_context(_helpers(stage, target))

        with at_first_compilation(start):
            yield


@contextmanager
def _helpers(stage: str, target: str) -> Iterator[None]:
    with (
        scratch_folder() as folder,
        (folder / "claims").open("wb") as shared,
        claims.shared_through(shared.fileno()),
        _running(["nmc.cli.rehearsal", str(shared.fileno()), stage, target], folder, [shared.fileno()]),
        _running(["nmc.report.vega"], folder),
    ):
        yield


@contextmanager
def _running(words: list[str], folder: Path, descriptors: Sequence[int] = ()) -> Iterator[None]:
    """A module of this very nmc, until the block ends. Its temporary files go into `folder`."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=descriptors,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(folder)},
    ) as process:
        try:
            yield
        finally:
            process.kill()
