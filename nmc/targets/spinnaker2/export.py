"""A build as py-spinnaker2's populations and projections, for the script in `run_template.py`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, grouped, one_or_each
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.sim.network import observed
from nmc.targets.base import Target
from nmc.targets.encoding import Edges
from nmc.targets.script import Script
from nmc.targets.spinnaker2.neuron import Spinnaker2Neuron
from nmc.targets.spinnaker2.settings import CORES_PER_CHIP

CHIPS_PER_BOARD = 48
NOTES = (
    "the script is untested: py-spinnaker2 was not at hand, and its calls follow what others have published",
    "each core is a population, so nmc's partition carries over; py-spinnaker2 chooses their places",
)


def script(chip: Target, layout: Layout, machine: Machine) -> Script:
    network, cluster = machine.network, machine.mapping.clusters()
    outputs = observed(network)
    cores = [_core(network, neurons, outputs) for neurons in grouped(cluster).values()]
    if len(cores) > (most := CHIPS_PER_BOARD * CORES_PER_CHIP):
        raise FitError(f"the build takes {len(cores):,} cores, and py-spinnaker2 runs one board of {most:,}")
    description = {
        "board": len(cores) > CORES_PER_CHIP,
        "tick_seconds": (chip.noc.tick_ns or 1e6) / 1e9,
        "cores": cores,
        "links": list(_links(network, cluster, machine.mapping.slots())),
    }
    return Script(Path(__file__).with_name("run_template.py"), network, description, NOTES, host_draws=True)


def _core(network: Network, neurons: Array, outputs: list[str]) -> dict[str, Any]:
    population, _ = network.locate(neurons[0])
    model, own = population.model, neurons - network.span(population.name).start
    core = {"population": population.name, "neurons": neurons, "recorded": None}
    if population.name in outputs:
        core["recorded"] = "spikes" if model.spiking else "v"
    if not isinstance(model, Spinnaker2Neuron):
        return core | {"model": "spike_list"}
    values = {name: one_or_each(np.broadcast_to(getattr(model, name), population.size)[own]) for name in model.taken()}
    reset = "reset_by_subtraction" if model.subtracts else "reset_to_v_reset"
    return core | {"model": model.program, "parameters": values | {"reset": reset}}


def _links(network: Network, cluster: Array, slot: Array) -> Iterator[dict[str, Any]]:
    """One for each pair of cores. Its rows are [pre, post, weight, delay], and a spike takes one step more."""
    edges = Edges.of(network, network.projections)
    edges, cores = edges.take(edges.weight != 0), int(cluster.max()) + 1
    pair = cluster[edges.pre].astype(np.int64) * cores + cluster[edges.post]
    rows = np.column_stack([slot[edges.pre], slot[edges.post], edges.weight, edges.delay - 1]).astype(np.int32)
    for ends, mine in grouped(pair).items():
        yield {"source": ends // cores, "target": ends % cores, "connections": rows[mine]}
