"""Builds whose reports the tests read."""

from dataclasses import replace

import numpy as np

import nmc
from tests.core.networks import layered, spikes

HOSTILE = '</script><img src="x" onerror="console.error(1)"><!--<script>'
LONG = [f"{'encoder.block.' * 4}{middle}{'.attention.output' * 4}" for middle in ("left", "right")]
DEEP = layered(sizes=(12, 20, 20, 6), names=("in", "first", "second", "out"))
SMALL_CORES = {"core.neurons": 8}


def weakened(name, factor=0.6):
    """A rewrite that spoils one layer, as a poor lowering would."""

    def rewrite(network):
        projections = (replace(p, weight=p.weight * factor) if p.target == name else p for p in network.projections)
        return replace(network, projections=tuple(projections))

    return rewrite


def built(network=DEEP, target="mesh", settings=SMALL_CORES, **choices):
    choices = {"inputs": spikes(network, samples=3), "effort": "fast", "min_fidelity": 0} | choices
    return nmc.compile(network, target, settings=settings, **choices)


def hostile_build(out):
    network = layered(sizes=(12, 20, 20, 20, 4), names=("__proto__", HOSTILE, *LONG, "<i>out</i>"))
    return built(network, rewrites=[weakened(HOSTILE)], out=out)


def chip_sized_build(out):
    """4,096 cores, each link in use."""
    neuron = np.arange(2 * 4096)
    np.savez(out / "graph.npz", pre=neuron, post=np.random.default_rng(0).permutation(neuron))
    chip = nmc.target("mesh", {"core.neurons": 2, "core.axons": 9, "core.synapses": 9})
    return nmc.map(out / "graph.npz", chip, partitioner="sequential", placer="hilbert", effort="fast", out=out)
