"""Write the configuration: one JSON file of tables for each core, one row a line. docs/loihi.md describes it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from nmc.ir.arrays import Array, offsets, owners
from nmc.ir.findings import Findings
from nmc.ir.mapping import Mapping
from nmc.ir.rows import members_of
from nmc.ir.spikes import Activity
from nmc.jit import thread_map
from nmc.sim.network import observed
from nmc.targets.base import Emitted
from nmc.targets.loihi.keys import COMPARTMENT, DELAY, MANTISSA, MANTISSA_ZERO
from nmc.targets.loihi.memory import Memory, pack
from nmc.targets.loihi.neuron import LearningRule
from nmc.targets.loihi.plan import StoragePlan
from nmc.targets.loihi.tables import neuron_tables
from nmc.targets.loihi.wiring import Wiring

VERSION = 1
RULE_REGISTERS = "x_impulse x_tau x_mantissa x_exponent x_weighted y_impulse y_tau y_mantissa y_exponent y_weighted"


def emit(plan: StoragePlan, activity: Activity, mapping: Mapping, folder: Path) -> Emitted:
    network = plan.network
    wiring = Wiring(plan, activity)
    members = [neurons for neurons in members_of(mapping.core, mapping.topology.cores) if len(neurons)]
    memories = thread_map(lambda neurons: pack(wiring, neurons), members)
    places = np.column_stack(mapping.topology.position(mapping.used_cores()))
    slot = np.full(network.neurons, -1, np.int32)
    for piece in (piece for memory in memories for piece in memory.pieces):
        slot[network.span(piece.population.name)][piece.index] = piece.soma

    sender = np.concatenate([memory.senders.neuron for memory in memories])
    address = np.concatenate([_addresses(memory, place) for memory, place in zip(memories, places, strict=True)])
    order = np.lexsort((np.where(slot[sender] < 0, sender, slot[sender]), mapping.core[sender]))
    sender, address = sender[order], address[order]
    cuts = np.searchsorted(mapping.core[sender], mapping.used_cores())
    from_host, *sent = np.split(np.column_stack([slot[sender], address]), cuts)

    for memory, place, axons in zip(memories, places.tolist(), sent, strict=True):
        _write(folder / "core_{}_{}_{}.json".format(*place), _core(plan, memory, axons))
    read = network.numbers(observed(network))
    read = read[slot[read] >= 0]
    where = np.column_stack([*mapping.topology.position(mapping.core[read]), slot[read]])
    host = {
        "format": b'"nmc-loihi"',
        "version": to_json(VERSION),
        "cores": _table("x y core", places),
        "inputs": _table("population index x y core axon atom", _named(plan, sender[: cuts[0]], from_host[:, 1:])),
        "outputs": _table("population index x y core compartment", _named(plan, read, where)),
    }
    _write(folder / "host.json", host)
    stored = sum(len(memory.entries.keys) for memory in memories)
    return Emitted(slot, Findings(metrics={"stored_synapses": stored}))


def _addresses(memory: Memory, place: Array) -> Array:
    senders = memory.senders
    return np.column_stack([np.broadcast_to(place, (len(senders.axon), 3)), senders.axon, senders.atom])


def _named(plan: StoragePlan, neurons: Array, rest: Array) -> list[list[Any]]:
    network = plan.network
    position = network.population_of(neurons)
    rows = np.column_stack([neurons - network.start[position], rest]).tolist()
    return [[network.populations[own].name, *row] for own, row in zip(position.tolist(), rows, strict=True)]


def _core(plan: StoragePlan, memory: Memory, output_axons: Array) -> dict[str, bytes]:
    tables = neuron_tables(memory.pieces)
    first, index_bits = memory.pieces[0], memory.entries.index_bits
    kinds = np.array([kind.name for kind in plan.axons.values()])[memory.axons.population]
    formats = [
        [form.sign, form.exponent, form.weight_bits, form.delay_bits, index_bits, "dense" if dense else "sparse"]
        for form, dense in zip(memory.formats, memory.entries.dense_formats, strict=True)
    ]
    axons = zip(kinds.tolist(), memory.axons.block.tolist(), memory.axons.base.tolist(), strict=True)
    learning = [
        [number, *(getattr(form.rule, register) for register in RULE_REGISTERS.split())]
        for number, form in enumerate(memory.formats)
        if isinstance(form.rule, LearningRule)
    ]
    return {
        "vmin": to_json(int(first.of("floor")[0])),
        "vmax": to_json(int(first.of("ceiling")[0])),
        "delay_bits": to_json(max(plan.delay_bits[piece.population.name] for piece in memory.pieces)),
        "profiles": _numbered("role decay_u decay_v refractory", tables.profiles),
        "thresholds": _numbered("mantissa", tables.thresholds[:, None].tolist()),
        "compartments": _numbered(
            "profile threshold bias_mantissa bias_exponent start u v", tables.compartments.tolist()
        ),
        "formats": _numbered("sign exponent weight_bits delay_bits index_bits compression", formats),
        **({"learning": _table(f"format {RULE_REGISTERS}", learning)} if learning else {}),
        "input_axons": _numbered("type block base", axons),
        "output_axons": _table("compartment x y core axon atom", output_axons),
        "synapses": _table("block atom format indices weights delays", _entries(memory)),
    }


def _entries(memory: Memory) -> list[list[Any]]:
    """The rows of the table `synapses`."""
    entries = memory.entries
    keys, entry = entries.keys, owners(entries.start)
    index = COMPARTMENT.get(keys)
    # A dense entry fills its gaps with zeros.
    position_in_dense = index - index[entries.start[entry]]
    position_in_sparse = np.arange(len(keys)) - entries.start[entry]
    start = offsets(entries.lengths())
    cell = start[entry] + np.where(entries.dense[entry], position_in_dense, position_in_sparse)
    columns = np.zeros((3, start[-1]), np.int64)
    columns[:, cell] = index, MANTISSA.get(keys) - MANTISSA_ZERO, DELAY.get(keys)
    indices, weights, delays = columns.tolist()

    first, end = start[:-1], start[1:]
    indices_end = np.where(entries.dense, first + 1, end)
    has_delays = np.array([form.delay_bits > 0 for form in memory.formats], bool)[entries.format]
    delays_end = np.where(has_delays, end, first)
    address = memory.row_block[entries.row], memory.row_atom[entries.row], entries.format
    return [
        [block, atom, form, indices[first:indices_end], weights[first:end], delays[first:delays_end]]
        for block, atom, form, first, indices_end, end, delays_end in np.column_stack(
            [*address, first, indices_end, end, delays_end]
        ).tolist()
    ]


def _numbered(columns: str, rows: Iterable[Iterable[Any]]) -> bytes:
    return _table(f"id {columns}", [[number, *row] for number, row in enumerate(rows)])


def _table(columns: str, rows: Array | list[list[Any]]) -> bytes:
    lines = b",\n".join(map(to_json, rows.tolist() if isinstance(rows, np.ndarray) else rows))
    return b'{"columns": %b, "rows": [\n%b\n]}' % (json.dumps(columns.split()).encode(), lines)


def _write(path: Path, parts: dict[str, bytes]) -> None:
    path.write_bytes(b"{\n%b\n}\n" % b",\n".join(b'"%b": %b' % (name.encode(), part) for name, part in parts.items()))
