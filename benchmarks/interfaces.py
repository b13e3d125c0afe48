"""Every feature through Python and as a whole process, on a small input and on one ten times its size.

It prints a Markdown table of seconds. The rows for PyTorch and ONNX need torch, snntorch and onnx.
"""

import argparse
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba.core import event

import nmc
from benchmarks.interface_inputs import GRAPH_WRITERS, STEPS, SWEEP_GRID, Inputs
from benchmarks.timing import best_of, command, cpu_seconds
from nmc.passes.stages import PARTITIONERS, PLACERS
from tests.public import EXAMPLE_TARGETS

SIZES = Inputs(1, (16, 20)), Inputs(10, (40, 80))
ENOUGH_SECONDS, MOST_REPEATS = 0.4, 5
SMALL_CHIPS = ("xylo", "odin", "dynapse")
DRAM = {"dram.pj_per_bit": 10.94, "dram.bits_per_ns": 64.0}
EXPORTS = {"sanafe": "loihi", "lava": "loihi2", "spynnaker": "spinnaker", "spinnaker2": "spinnaker2"}
"""Each format, and the target whose build it takes."""


class Job(NamedTuple):
    call: Callable
    process: Callable | None


def job(name, *sources, **options):
    """A function of the API, and the command of the same name with the same options."""
    words = [name, *sources]
    for key, value in options.items():
        if key == "settings":
            words += [f"--set={setting}={each}" for setting, each in value.items()]
        else:
            words.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return Job(partial(getattr(nmc, name), *sources, **options), partial(command, *words))


def read(name, given):
    return job("inspect", given.graph(name))


def mapping(given, **options):
    return job("map", given.cnn, inputs=given.spikes, out="map", **options)


def compilation(target, given, workload=None, **options):
    if workload is None:
        workload = given.perceptron(16, 20 * given.scale) if target in SMALL_CHIPS else (given.cnn, given.spikes)
    network, inputs = workload
    defaults = {"target": target, "out": target, "min_fidelity": 0}
    if target in SMALL_CHIPS:
        defaults["approximate"] = True
    return job("compile", network, inputs=inputs, **defaults | options)


def built(target, given):
    """The folder of a build, which an earlier row may have left."""
    if not Path(target).exists():
        compilation(target, given).call()
    return target


def shared_cores(given):
    """On about a quarter of the cores that it needs."""
    settings = DRAM | {"mesh.width": 1 if given.scale == 1 else 10, "mesh.height": 3}
    return compilation("mesh", given, out="shared", settings=settings)


def encoded(given):
    workload = given.cnn, given.values
    return compilation("loihi", given, workload, out="other", labels=given.labels, encode="rate", steps=STEPS)


def sweep(given):
    def afresh(work):
        shutil.rmtree("sweep", ignore_errors=True)
        work()

    call = partial(nmc.sweep, given.cnn, SWEEP_GRID, inputs=given.spikes, out="sweep")
    return Job(partial(afresh, call), partial(afresh, partial(command, "sweep", given.sweep_spec, "-o", "sweep")))


def pynn(given):
    process = partial(subprocess.run, [sys.executable, given.pynn_script], check=True, capture_output=True)
    return Job(partial(runpy.run_path, given.pynn_script), process)


def from_torch(given):
    import snntorch
    import torch

    module = given.module(partial(snntorch.Leaky, beta=0.9, init_hidden=True))
    return Job(partial(nmc.from_torch, module, torch.from_numpy(np.load(given.values))), None)


def convert_module(given):
    import torch

    return Job(partial(nmc.convert, given.module(torch.nn.ReLU), np.load(given.values)), None)


def convert_onnx(given):
    process = partial(command, "convert", given.onnx, "--inputs", given.values, "-o", "converted.npz")
    return Job(partial(nmc.convert, given.onnx, given.values), process)


def plot(given):
    build = compilation("mesh", given).call()
    return Job(partial(build.save_plots, "plots"), partial(command, "plot", "mesh", "-o", "plots"))


def check(given):
    folder = built("mesh", given)
    return Job(partial(nmc.check, folder, folder), partial(command, "check", folder, "--baseline", folder))


def synthetic_traffic(given):
    return job("noc", cycles=5000 * given.scale)


def networks():
    yield "read cnn.nir", lambda given: job("inspect", given.cnn)
    for name in GRAPH_WRITERS:
        yield f"read {name}", partial(read, name)
    yield "PyNN script", pynn
    if all(map(find_spec, ("torch", "snntorch", "onnx"))):
        yield from {"from_torch": from_torch, "convert module": convert_module, "convert ONNX": convert_onnx}.items()
    yield "run", lambda given: job("run", given.cnn, inputs=given.spikes, out="out.npz")
    yield "neurobench", lambda given: job("neurobench", given.cnn, inputs=given.spikes)
    yield "export nir", lambda given: job("export", given.cnn, out="exported.nir")


def mappings():
    choices = [("effort", effort) for effort in ("fast", "normal", "best")]
    choices += [("objective", objective) for objective in ("energy", "noc-energy", "latency", "cores")]
    for key, value in choices + [("partitioner", name) for name in list(PARTITIONERS)[1:]]:
        yield f"map --{key}={value}", partial(mapping, **{key: value})
    for name in PLACERS:
        yield f"map --placer={name}", partial(mapping, partitioner="sequential", placer=name)
    yield "map --front", partial(mapping, front=True)
    for kind in ("torus", "tree", "bus"):
        yield f"compile fabric.kind={kind}", partial(compilation, "mesh", out=kind, settings={"fabric.kind": kind})
    yield "compile shared cores", shared_cores
    yield "sweep", sweep


def builds():
    for target in (*EXAMPLE_TARGETS, *SMALL_CHIPS):
        yield f"compile {target}", partial(compilation, target)
        yield f"verify {target}", lambda given, target=target: job("verify", built(target, given))
    crossbar = partial(compilation, "crossbar", out="other")
    yield "compile crossbar, long run", lambda given: crossbar(given, given.perceptron(256, 256, 500 * given.scale))
    yield "compile crossbar, hubs", lambda given: crossbar(given, given.perceptron(2000 * given.scale, 32))
    yield "compile --labels --encode", encoded
    for name, target in EXPORTS.items():
        yield f"export {name}", lambda given, name=name, target=target: job("export", built(target, given), format=name)
    yield "run a build", lambda given: job("run", built("loihi", given), inputs=given.spikes, out="out.npz")
    yield "replay", lambda given: Job(partial(nmc.replay, built("mesh", given)), partial(command, "noc", "mesh"))
    yield "noc", synthetic_traffic
    yield "score", lambda given: job("score", given.cnn, built("mesh", given), inputs=given.spikes)
    yield "compare", lambda given: job("compare", built("mesh", given), built("loihi", given), out="compared")
    yield "check", check
    yield "plot", plot


def warm_seconds(call, clock):
    """The shortest of a few calls, of those that compiled no kernel."""
    times = []
    while len(times) < MOST_REPEATS and sum(times) < ENOUGH_SECONDS:
        with event.install_recorder("numba:compile") as compiled:
            seconds = best_of(1, call, clock)[0]
        if not compiled.buffer:
            times.append(seconds)
    return min(times)


def measure(prepare, given, options):
    """Seconds in Python and as a process. None stands for a size that is refused, or a feature without a command."""
    clock = cpu_seconds if options.cpu else time.perf_counter
    call, process = prepare(given)
    try:
        in_python = warm_seconds(call, clock)
    except nmc.InputError as refusal:
        print(f"refused: {refusal}", file=sys.stderr)
        return None, None
    return in_python, best_of(1, process, clock)[0] if process and not options.python_only else None


def cells(small, large):
    shown = ["" if seconds is None else f"{seconds:.3f}" for seconds in (small, large)]
    return [*shown, f"{large / small:.1f}" if small and large else ""]


def main(options):
    print("| Feature | Python, small | Large | Ratio | Process, small | Large | Ratio |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for name, prepare in (*networks(), *mappings(), *builds()):
            if options.parts and not any(part in name for part in options.parts):
                continue
            times = []
            for folder, given in zip((small, large), SIZES, strict=True):
                with chdir(folder):
                    times.append(measure(prepare, given, options))
            in_python, as_process = zip(*times, strict=True)
            print("|", " | ".join([f"`{name}`", *cells(*in_python), *cells(*as_process)]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="time only the features whose names hold one of these")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads and processes, for a busy machine")
    parser.add_argument("--python-only", action="store_true", help="leave out the whole processes")
    main(parser.parse_args())
