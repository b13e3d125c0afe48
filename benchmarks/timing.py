"""What the benchmarks of whole interfaces share."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def data_folder():
    if not os.environ.get("NMC_TEST_DATA"):
        sys.exit("set NMC_TEST_DATA to the folder of public networks and recordings")
    return Path(os.environ["NMC_TEST_DATA"])


def cpu_seconds():
    """Of this process, and of those that it has started and seen end."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_of(repeats, work, clock=time.perf_counter):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return min(times), result


def command(*words, **environment):
    """Run nmc as a whole process. It may keep bytecode, as an installed package has it."""
    environment["PYTHONDONTWRITEBYTECODE"] = ""
    arguments = [sys.executable, "-m", "nmc", *map(str, words)]
    done = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done
