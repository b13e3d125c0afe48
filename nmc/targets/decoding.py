"""What the decoders of several targets share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from nmc.errors import InputError
from nmc.ir.arrays import Array, grouped, owners
from nmc.ir.machine import Layout
from nmc.ir.network import Network
from nmc.ir.projections import Sparse
from nmc.ir.rows import Rows
from nmc.jit import kernel

Document = TypeVar("Document", bound=BaseModel)


def parsed(kind: type[Document], text: bytes) -> Document:
    """JSON that must have this form. An error names the first place where it does not."""
    try:
        return kind.model_validate_json(text)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        raise InputError(f"{'.'.join(map(str, error['loc'])) or 'the text'}: {error['msg']}") from None


def neuron_at(layout: Layout, core: Array, slot: Array) -> Array:
    """The number in the network of the neuron at each address on the chip."""
    table = np.full((layout.mapping.topology.cores + 1, layout.slot.max() + 2), -1, np.int32)
    table[layout.mapping.core, layout.slot] = np.arange(len(layout.slot))
    table[-1] = -1
    neuron = table[np.clip(core, -1, len(table) - 1), np.clip(slot, -1, table.shape[1] - 1)]
    if (neuron < 0).any():
        raise InputError(f"it names slot {slot[neuron.argmin()]} of core {core[neuron.argmin()]}, which is empty")
    return np.asarray(neuron)


def projections_from_edges(
    network: Network, pre: Array, post: Array, weight: Array, delay: Array, receptor: Array
) -> tuple[Sparse, ...]:
    """`pre` and `post` number the neurons of the whole network."""
    population = owners(network.start)
    shape = (len(network.populations), len(network.populations), int(receptor.max(initial=0)) + 1)
    kind = np.ravel_multi_index((population[pre], population[post], receptor), shape)
    projections = []
    for mine in grouped(kind).values():
        source, target = (network.populations[population[end[mine[0]]]] for end in (pre, post))
        ends: dict[str, Any] = {"source": source.name, "target": target.name, "receptor": int(receptor[mine[0]])}
        local = pre[mine] - network.span(source.name).start, post[mine] - network.span(target.name).start
        projections.append(
            Sparse.from_edges((source.size, target.size), *local, weight=weight[mine], delay=delay[mine], **ends)
        )
    return tuple(projections)


class Axons(NamedTuple):
    """One entry for each source neuron and core that it reaches."""

    source: Array
    core: Array
    synapses: Array


def axons(network: Network, core: Array) -> Axons:
    """Weights of 0 do not count. It expands no convolution."""
    cores, keys, counts = int(core.max()) + 1, [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for projection in network.projections:
        rows, core_of_target = projection.rows(), core[network.span(projection.target)].astype(np.int64)
        room = _count_axons(rows, core_of_target, cores, np.zeros((0, 2), np.int64))
        found = np.zeros((room, 2), np.int64)
        _count_axons(rows, core_of_target, cores, found)
        keys.append(found[:, 0] + network.span(projection.source).start * cores)
        counts.append(found[:, 1])
    pairs, pair = np.unique(np.concatenate(keys), return_inverse=True)
    return Axons(*np.divmod(pairs, cores), np.bincount(pair, np.concatenate(counts), len(pairs)).astype(np.int64))


@kernel
def _count_axons(rows: Rows, core: Array, cores: int, found: Array) -> int:
    """Count them and, if `found` has room, enter source × cores + core and the number of synapses."""
    count, last_source, entry = 0, np.full(cores, -1), np.zeros(cores, np.int64)
    for source, row in enumerate(rows.row):
        for k in range(rows.start[row], rows.start[row + 1]):
            if rows.weight[k] == 0:
                continue
            home = core[rows.base[source] + rows.offset[k]]
            if last_source[home] != source:
                last_source[home] = source
                entry[home] = count
                count += 1
            if len(found):
                found[entry[home], 0] = source * cores + home
                found[entry[home], 1] += 1
    return count


def check_places(network: Network, layout: Layout, off_chip: Array) -> None:
    """For a network that was stored whole. `off_chip` flags the neurons that need no core."""
    if network.neurons != len(layout.slot) or np.any(layout.mapping.core[~off_chip] < 0):
        raise InputError("it holds neurons to which layout.npz gives no core")


def overfull_cores(usage: dict[str, tuple[Array, float]]) -> Iterator[str]:
    """A fault for each resource, given by name with each core's use of it and its limit, that some core overdraws."""
    for name, (use, limit) in usage.items():
        if use.max(initial=0) > limit:
            yield f"core {use.argmax()} holds {use.max():,.0f} {name}, but the limit is {limit:,}"
