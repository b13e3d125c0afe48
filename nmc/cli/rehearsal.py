"""The helper process of `nmc.cli.ahead`: it calls the kernels that take longest to compile, on tiny problems."""

from __future__ import annotations

import gc
import os
import sys
import threading

import numpy as np

import nmc
from nmc.jit import claims
from nmc.passes.joint.rehearsal import annealer_signatures

LAYERS, NEURONS, STEPS = 2, 8, 4


def rehearse(stage: str, target: str) -> None:
    """The annealer comes first, since a command has several seconds of smaller kernels to compile before it."""
    for kernel, signature in annealer_signatures().items():
        kernel.compile(signature)
    rehearse_build(stage, target)


def rehearse_build(stage: str, target: str) -> nmc.Build:
    """Without a search, whose small kernels the command compiles meanwhile: routing, emitting and verifying."""
    builder = nmc.NetworkBuilder()
    last = builder.input("input", NEURONS)
    for number in range(LAYERS):
        layer = builder.add(f"layer{number}", NEURONS, nmc.IF(1.0))
        builder.dense(last, layer, np.ones((NEURONS, NEURONS)))
        last = layer
    apart = {f"layer{number}": (number, 0, number, 0) for number in range(LAYERS)}
    build = nmc.compile if stage == "compile" else nmc.map
    spikes = np.ones((1, STEPS, NEURONS), bool)
    return build(builder.build(last), target, inputs=spikes, pins=apart, partitioner="sequential", placer="hilbert")


def _end_with_the_command() -> None:
    """Its end closes this pipe, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    with claims.shared_through(int(sys.argv[1])):
        rehearse(*sys.argv[2:])
