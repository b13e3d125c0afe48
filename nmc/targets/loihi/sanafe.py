"""A mapped network, and the chip that it is mapped to, in the YAML of the SANA-FE simulator (2.2)."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nmc.errors import FitError
from nmc.ir.arrays import Array, owners
from nmc.ir.integer import IntegerNeuron, Mode
from nmc.ir.machine import Layout
from nmc.ir.network import Network, Population
from nmc.ir.projections import Conv, Dense, Projection
from nmc.ir.spikes import Raster
from nmc.targets.loihi.neuron import MAX_VOLTAGE, ONE, UNIT
from nmc.targets.loihi.target import LoihiTarget

MAX_DELAY = 6
SYNAPSES = {Conv: "loihi_conv_synapse", Dense: "loihi_dense_synapse"}
SPARSE_SYNAPSE = "loihi_sparse_synapse"


class Documents(NamedTuple):
    network: str
    architecture: str
    notes: tuple[str, ...]
    """Where SANA-FE cannot do what the chip does."""


def documents(chip: LoihiTarget, layout: Layout, network: Network, played: dict[str, Raster]) -> Documents:
    """`played` has one sample of each source's spikes. Units are named as in SANA-FE's own `loihi.yaml`."""
    _check(network)
    if not chip.fabric.is_plain_mesh:
        raise FitError(f"SANA-FE models only a mesh, but this build has a {layout.mapping.topology.kind}")
    names = _group_names(network)
    core, slot, width = _with_sources(layout, chip.core.compartments)
    delayed = any(p.delay_range[1] > 1 for p in network.projections)
    lines = ["network:", "  name: nmc", "  groups:"]
    for population in network.populations:
        lines += _group(network, population, names[population.name], played, delayed)
    lines.append("  edges:" if network.projections else "  edges: []")
    lines += (f"    - {names[p.source]} -> {names[p.target]}: {_flow(_edge(p, delayed))}" for p in network.projections)
    lines += ["mappings:", *_mappings(network, names, core, slot, layout.mapping.topology.cores_per_router), ""]
    architecture = _architecture(chip, width, layout.mapping.topology.height)
    return Documents("\n".join(lines), architecture, tuple(_notes(network, played)))


def _check(network: Network) -> None:
    for projection in network.projections:
        if projection.plasticity:
            raise FitError(f"projection {projection.name} learns, and SANA-FE's synapses do not")
        if projection.receptor:
            raise FitError(f"population {projection.target!r} has two synaptic currents, and SANA-FE has one")
        if (delay := projection.delay_range[1]) > MAX_DELAY:
            remedy = "SANA-FE holds a spike no longer, so shorten the delay"
            raise FitError.over_limit(projection.target, "steps of delay", delay, MAX_DELAY, remedy)


def _notes(network: Network, played: dict[str, Raster]) -> Iterator[str]:
    for name, raster in played.items():
        if raster.value.max(initial=0) > 1:
            yield f"{name!r} sends several spikes in a step, of which SANA-FE plays one"
    for population in network.populations:
        model = population.model
        if isinstance(model, IntegerNeuron) and any(
            map(np.any, (model.start, model.initial_current, model.initial_voltage))
        ):
            yield f"{population.name!r} starts late or from a set state; SANA-FE starts it at once, from 0"


def _group_names(network: Network) -> dict[str, str]:
    """SANA-FE reads a dot as the start of a neuron's number."""
    names: dict[str, str] = {}
    for population in network.populations:
        name = re.sub(r"\W", "_", population.name, flags=re.ASCII)
        while not name or name in names.values():
            name += "_"
        names[population.name] = name
    return names


def _with_sources(layout: Layout, capacity: int) -> tuple[Array, Array, int]:
    """SANA-FE's core and slot of each neuron, and the mesh's width. Sources take the free cores nearest the port."""
    topology, (x, y, index) = layout.mapping.topology, layout.mapping.position()
    tile_cores, outside = topology.cores_per_router, np.flatnonzero(layout.mapping.core < 0)
    column_cores = topology.height * tile_cores
    core, slot = x * column_cores + y * tile_cores + index, layout.slot.copy()
    lacking = math.ceil(len(outside) / capacity) + len(layout.mapping.used_cores()) - topology.cores
    width = topology.width + max(math.ceil(lacking / column_cores), 0)
    free = np.setdiff1d(np.arange(width * column_cores), core)
    free_x, free_y = np.divmod(free // tile_cores, topology.height)
    free = free[np.argsort(abs(free_x - topology.port[0]) + abs(free_y - topology.port[1]), kind="stable")]
    rank, slot[outside] = np.divmod(np.arange(len(outside)), capacity)
    core[outside] = free[rank]
    return core, slot, width


def _mappings(network: Network, names: dict[str, str], core: Array, slot: Array, tile_cores: int) -> Iterator[str]:
    """In the order of the compartments, which is the order in which SANA-FE updates them."""
    position = owners(network.start)
    for neuron in np.lexsort((slot, core)).tolist():
        population, (tile, index) = network.populations[position[neuron]], divmod(int(core[neuron]), tile_cores)
        soma = f', soma: "loihi_inputs[{slot[neuron]}]"' if population.model.is_source else ""
        name = f"{names[population.name]}.{neuron - network.start[position[neuron]]}"
        yield f"  - {name}: {{core: '{tile}.{index}'{soma}}}"


def _group(network: Network, population: Population, name: str, played: dict[str, Raster], delayed: bool) -> list[str]:
    if isinstance(population.model, IntegerNeuron):
        # A core's delays are indexed by synapse address, which each kind of synapse counts from 0: so use one kind.
        heaviest = None if delayed else max(network.into(population.name), key=lambda p: p.synapses, default=None)
        values = _neuron(population.model) | {
            "soma_hw_name": "loihi_lif",
            "synapse_hw_name": SYNAPSES.get(type(heaviest), SPARSE_SYNAPSE),  # type: ignore[arg-type]
            "dendrite_hw_name": "loihi_dendrites_delay" if delayed else "loihi_dendrites",
        }
    else:
        values = {"spikes": played[population.name].to_dense()[0].T.astype(bool).astype(int)}
    arrays = {key: np.asarray(value) for key, value in (values | {"log_spikes": True}).items()}
    shared = {key: array.item() for key, array in arrays.items() if not array.ndim}
    own = {key: array.tolist() for key, array in arrays.items() if array.ndim}
    neurons = [f"{i}: {_flow({key: own[key][i] for key in own})}" for i in range(population.size) if own]
    rows = [f"        - {row}" for row in neurons or [f"0..{population.size - 1}: {{}}"]]
    return [f"    - name: {name}", f"      attributes: {_flow(shared)}", "      neurons:", *rows]


def _neuron(model: IntegerNeuron) -> dict[str, Any]:
    """SANA-FE counts in weights, so in 64ths of the chip's unit."""
    return {
        "threshold": np.where(np.equal(model.mode, Mode.READOUT), MAX_VOLTAGE, model.threshold),
        "reset": 0,
        "reset_mode": np.where(np.equal(model.mode, Mode.KEEPS), "none", "hard"),
        "reverse_threshold": np.divide(model.floor, UNIT),
        "reverse_reset_mode": "saturate",
        "leak_decay": np.subtract(ONE, model.leak) / ONE,
        "input_decay": np.subtract(ONE, model.current_leak) / ONE,
        "refractory_delay": model.refractory,
        "bias": np.divide(model.bias, UNIT),
        "log_potential": not model.spiking,
    }


def _edge(projection: Projection, delayed: bool) -> dict[str, Any]:
    edge: dict[str, Any]
    if isinstance(projection, Dense):
        edge, weight = {"type": "dense"}, projection.weight.T
    elif isinstance(projection, Conv) and _is_plain(projection):
        (channels, height, width), (count, _, tall, wide) = projection.input_shape, projection.weight.shape
        edge = {"type": "conv2d", "input_channels": channels, "input_height": height, "input_width": width}
        edge |= {"kernel_count": count, "kernel_height": tall, "kernel_width": wide}
        edge |= {"stride_height": projection.stride[0], "stride_width": projection.stride[1]}
        weight = projection.weight.transpose(2, 3, 1, 0)
    else:
        sparse = projection.to_sparse()
        pairs = np.column_stack([owners(sparse.start), sparse.post]).tolist()
        edge, weight = {"type": "sparse", "source_target_pairs": pairs}, sparse.weight
    edge["weight"] = (weight.ravel() // UNIT).astype(int).tolist()
    if delayed:
        edge["delay"] = np.broadcast_to(projection.delay, weight.size).tolist()
    return edge


def _is_plain(conv: Conv) -> bool:
    return conv.groups == 1 and not np.any(conv.padding) and max(conv.dilation) == 1


def _flow(values: dict[str, Any]) -> str:
    """JSON is YAML too."""
    return json.dumps(values, default=int)


def _architecture(chip: LoihiTarget, width: int, height: int) -> str:
    """The chip with nmc's own prices, which have one kind of synapse and one kind of neuron update."""
    cost, noc, capacity = chip.cost, chip.noc, chip.core.compartments

    def unit(name: str, model: str | None = None, **events: tuple[float, float]) -> dict[str, Any]:
        return {"name": name, "attributes": ({"model": model} if model else {}) | prices(**events)}

    def prices(**events: tuple[float, float]) -> dict[str, float]:
        energies = {f"energy_{event}": pj / 1e12 for event, (pj, _) in events.items()}
        return energies | {f"latency_{event}": ns / 1e9 for event, (_, ns) in events.items()}

    def hop(link_pj: float, link_cycles: int) -> tuple[float, float]:
        return cost.switch_pj + link_pj, (noc.router_cycles + link_cycles) * noc.cycle_ns

    free, synapse = (0.0, 0.0), (cost.synapse_pj, cost.synapse_ns)
    along_x = hop(cost.link_pj, noc.link_cycles)
    along_y = hop(cost.link_pj if cost.link_y_pj is None else cost.link_y_pj, noc.link_y_cycles or noc.link_cycles)
    neuron = {"access_neuron": (cost.neuron_pj, cost.neuron_ns), "spike_out": (cost.spike_pj, cost.spike_ns)}
    core = {
        "name": f"loihi_core[0..{chip.mesh.cores_per_router - 1}]",
        "attributes": {"buffer_position": "soma", "max_neurons_supported": capacity},
        "axon_in": [unit("loihi_in", message_in=(0.0, cost.receive_ns))],
        "synapse": [
            unit(name, "current_based", process_spike=synapse) for name in (*SYNAPSES.values(), SPARSE_SYNAPSE)
        ],
        "dendrite": [
            unit("loihi_dendrites", "accumulator", update=free),
            unit("loihi_dendrites_delay", "accumulator_with_delay", update=free),
        ],
        "soma": [
            unit("loihi_lif", "leaky_integrate_fire", update_neuron=free, **neuron),
            unit(f"loihi_inputs[0..{capacity - 1}]", "input", access_neuron=free, update_neuron=free, spike_out=free),
        ],
        "axon_out": [unit("loihi_out", message_out=(cost.packet_pj + cost.switch_pj, cost.send_ns))],
    }
    hops = prices(east_hop=along_x, west_hop=along_x, north_hop=along_y, south_hop=along_y)
    mesh = {"topology": "mesh", "width": width, "height": height, "link_buffer_size": noc.buffer_flits}
    mesh |= {"sync_model": "fixed", "latency_sync": noc.barrier_ns / 1e9}
    tile = {"name": f"loihi_tile[0..{width * height - 1}]", "attributes": hops, "core": [core]}
    return json.dumps({"architecture": {"name": "loihi", "attributes": mesh, "tile": [tile]}}, indent=2) + "\n"
