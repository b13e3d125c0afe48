"""Write RANC's `config.json` and `input.json`, and beside them the ports that a host needs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nmc.ir.arrays import Array, offsets, spans
from nmc.ir.network import Network
from nmc.ir.rows import members_of
from nmc.ir.spikes import Raster
from nmc.passes.program import Program
from nmc.sim.network import simulate
from nmc.targets.truenorth.addresses import Addresses, assign_addresses
from nmc.targets.truenorth.expand.crossbars import Axons, Crossbars
from nmc.targets.truenorth.files import CONFIG, INPUT, PORTS, PORTS_VERSION, Config, InputAxons, Ports
from nmc.targets.truenorth.neuron import REGISTERS, table_of
from nmc.targets.truenorth.settings import TYPES, CoreSettings

_AIM = '"destination_axon":%d,"destination_tick":%d'
_PACKET = '{"destination_core":[%d,%d],' + _AIM + "}"
_NEURON = (
    '{"destination_core_offset":[%d,%d],'
    + _AIM
    + "".join(f',"{name}":%d' for name in REGISTERS)
    + ',"weights":[%d,%d,%d,%d]}'
)


def write(folder: Path, program: Program, core: CoreSettings) -> None:
    network, crossbars = program.network, Crossbars.of(program)
    addresses = assign_addresses(crossbars, program.placement, core.axons)
    config = Config(
        num_neurons=core.neurons,
        num_axons=core.axons,
        num_cores_x=addresses.size[0],
        num_cores_y=addresses.size[1],
        num_weights=TYPES,
        max_tick_offset=core.max_delay + 1,
        neuron_reset_type=0,
    )
    (folder / CONFIG).write_text(config.model_dump_json(indent=1) + "\n")
    fed = crossbars.axons.take(program.partition[crossbars.axons.sender] < 0)
    fed = fed.take(np.argsort(fed.sender, kind="stable"))
    columns = fed.sender, *addresses.place[fed.core].T, fed.number, fed.delay, fed.level
    inputs = InputAxons(
        **{name: column.tolist() for name, column in zip(InputAxons.model_fields, columns, strict=True)}
    )
    latency = max((network[name].lag for name in network.outputs), default=0)
    ports = Ports(version=PORTS_VERSION, first_output_line=latency + 1, inputs=inputs)
    (folder / PORTS).write_text(ports.model_dump_json() + "\n")
    with (folder / INPUT).open("wb") as file:
        bus = {"coordinates": addresses.bus, "num_outputs": len(crossbars.bus)}
        file.write(b'{"output_bus":%s,\n"packets":[' % json.dumps(bus).encode())
        file.writelines(_separated(_packets(network, fed, addresses, program.profile.stimulus, core.max_delay)))
        file.write(b'],\n"cores":[')
        file.writelines(_separated(_cores(crossbars, table_of(network, "registers"), addresses)))
        file.write(b"]}\n")


def _separated(items: Iterator[bytes]) -> Iterator[bytes]:
    for number, item in enumerate(items):
        yield b",\n" if number else b"\n"
        yield item


def _objects(template: str, rows: Array) -> str:
    return "[" + ",".join([template] * len(rows)) % tuple(rows.ravel().tolist()) + "]"


def _packets(network: Network, fed: Axons, addresses: Addresses, stimulus: Raster, max_delay: int) -> Iterator[bytes]:
    """The first sample, slot by slot. The host waits out the part of a delay that a packet cannot hold."""
    step, source, count = _source_spikes(network, stimulus)
    own = offsets(np.bincount(fed.sender, minlength=network.neurons))
    fan_out = np.diff(own)[source]
    axon = spans(own[source], fan_out)
    carried = np.repeat(count, fan_out) > fed.level[axon]
    axon, step = axon[carried], np.repeat(step, fan_out)[carried]
    tick = np.minimum(fed.delay[axon], max_delay - 1)
    slot = step + fed.delay[axon] - tick
    for due in members_of(slot, max(stimulus.steps, int(slot.max(initial=0)) + 1)):
        aims = np.column_stack([addresses.place[fed.core[axon[due]]], fed.number[axon[due]], tick[due]])
        yield _objects(_PACKET, aims).encode()


def _source_spikes(network: Network, stimulus: Raster) -> tuple[Array, Array, Array]:
    """The step, neuron and count of all that the host plays for the first sample, until the last lag has passed."""
    longest = max(population.lag for population in network.populations)
    sources = tuple(replace(p, lag=longest) for p in network.populations if p.model.is_source)
    if not sources:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    numbers = network.numbers(source.name for source in sources)
    _, step, neuron, count = simulate(Network(sources), stimulus.window(0, stimulus.steps, slice(1))).raster().events()
    return step, numbers[neuron], count


def _cores(crossbars: Crossbars, registers: Array, addresses: Addresses) -> Iterator[bytes]:
    wiring, axons = crossbars.wiring, crossbars.axons
    members = members_of(wiring.core, len(addresses.place))
    types = np.split(axons.type, np.searchsorted(axons.core, np.arange(1, len(addresses.place))))
    for place, mine, own_types in zip(addresses.place.tolist(), members, types, strict=False):
        aim = addresses.destination[mine] - [*place, 0, 0]
        neurons = _objects(_NEURON, np.hstack([aim, registers[mine], wiring.terms[mine]]))
        head = f'{{"coordinates":{place},"axons":{own_types.tolist()},\n"neurons":{neurons},\n"connections":['
        yield head.encode() + _matrix(wiring.bits[mine], max(len(own_types), 1)) + b"]}"


def _matrix(bits: Array, axons: int) -> bytes:
    """Rows as wide as the axons in use; RANC pads them."""
    text = np.full((len(bits), 2 * axons + 2), ord(","), np.uint8)
    text[:, 1:-1:2] = np.unpackbits(bits, axis=1, count=axons, bitorder="little") + ord("0")
    text[:, 0], text[:, -2] = ord("["), ord("]")
    return text.tobytes()[:-1]
