"""Choose the stacks: the cheapest way to cut the list of layers, by dynamic programming."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from nmc.errors import FitError
from nmc.targets.dataflow.files import Layer
from nmc.targets.dataflow.prices import dram_floor_pj, update_price
from nmc.targets.dataflow.schedule import Round, Stack, leaves_stack
from nmc.targets.dataflow.settings import Accelerator
from nmc.targets.dataflow.stacks import Choice, Search, Weighting

SECONDARY = 1e-4
"""The weight of what an objective leaves out, which then only decides between nearly equal schedules."""


class _Path(NamedTuple):
    """The cheapest schedule of the layers before some point."""

    score: float
    last: Round | None = None


def best_schedule(layers: list[Layer], steps: int, chip: Accelerator, objective: str) -> list[Round]:
    search = Search(layers, chip, _weighting(layers, steps, chip, objective))
    cuts = _cuts_outside_loops(layers)
    paths = {cuts[0]: _Path(0.0)}
    for previous, stop in pairwise(cuts):
        found = [
            _Path(paths[stack.layers.start].score + score, Round((stack,), steps))
            for score, stack in search.ending_at(stop, steps)
            if stack.layers.start in paths
        ]
        if not found or _loop_delay(layers, range(previous, stop), steps) < steps:
            score, turns = _in_turns(search, range(previous, stop), steps)
            found.append(_Path(paths[previous].score + score, turns))
        paths[stop] = min(found, key=lambda path: path.score)
    schedule, stop = [], cuts[-1]
    while (last := paths[stop].last) is not None:
        schedule.append(last)
        stop = last.stacks[0].layers.start
    return schedule[::-1]


def layer_by_layer(layers: list[Layer], chip: Accelerator) -> list[Round]:
    """One whole layer for one step at a time. An output stays in the buffer if all layers that use it fit it whole."""
    computed = range(sum(layer.is_source for layer in layers), len(layers))
    _, turns = _in_turns(Search(layers, chip, Weighting(1.0, 1.0, 0.0)), computed, steps=1)
    size = [layer.neurons * layer.output_bits for layer in layers]
    use = [
        size[index] + sum(size[source] for source in {edge.source for edge in layer.edges}) + _working_bits(layer)
        for index, layer in enumerate(layers)
    ]
    kept = set()
    for index, stop in enumerate(leaves_stack(layers)):
        if index not in computed or stop > len(layers):
            continue
        bystanders = [i for i in range(index + 1, stop) if all(edge.source != index for edge in layers[i].edges)]
        wanted = {i: use[i] + size[index] * (i in bystanders) for i in range(index, stop)}
        if wanted and max(wanted.values()) <= chip.capacity_bits:
            kept.add(index)
            use[index:stop] = wanted.values()
    stacks = tuple(
        Stack(stack.layers, batch=1) if use[stack.layers.start] <= chip.capacity_bits else stack
        for stack in turns.stacks
    )
    return [Round(stacks, steps=1, kept=frozenset(kept))]


def _working_bits(layer: Layer) -> int:
    """Its weights, and the state of one row."""
    return layer.weight_bits + layer.channels * layer.width * layer.state_bits


def _weighting(layers: list[Layer], steps: int, chip: Accelerator, objective: str) -> Weighting:
    """Near their floors, a product of energy and time changes as their sum does with time at this rate."""
    prices = [(layer.neurons * steps, update_price(layer, layers, chip)) for layer in layers if not layer.is_source]
    least_pj = dram_floor_pj(layers, steps, chip) + sum(n * (price.array_pj + price.buffers_pj) for n, price in prices)
    pj_per_ns = least_pj / max(sum(n * price.ns for n, price in prices), chip.noc.cycle_ns)
    weightings = {
        "balanced": Weighting(1.0, 1.0, pj_per_ns),
        "latency": Weighting(SECONDARY, SECONDARY, pj_per_ns),
        "noc-energy": Weighting(1.0, SECONDARY, SECONDARY * pj_per_ns),
    }
    return weightings.get(objective, Weighting(1.0, 1.0, SECONDARY * pj_per_ns))


def _cuts_outside_loops(layers: list[Layer]) -> list[int]:
    """The places between layers that no synapse crosses backwards."""
    cuts, last_source = [], -1
    for index, layer in enumerate(layers):
        if not layer.is_source and last_source < index:
            cuts.append(index)
        last_source = max([last_source, index, *(edge.source for edge in layer.edges)])
    return [*cuts, len(layers)]


def _loop_delay(layers: list[Layer], loop: range, steps: int) -> int:
    backward = (edge for index in loop for edge in layers[index].edges if edge.source >= index)
    return min([steps, *(edge.least_delay for edge in backward)])


def _in_turns(search: Search, loop: range, steps: int) -> tuple[float, Round]:
    """The layers of a loop one after another, for as many steps as its least delay allows."""
    turn = _loop_delay(search.layers, loop, steps)
    choices = [_alone(search, index, turn) for index in loop]
    score = sum(choice.score for choice in choices) * -(-steps // turn)
    return score, Round(tuple(choice.stack for choice in choices), turn)


def _alone(search: Search, index: int, steps: int) -> Choice:
    choice = next(search.ending_at(index + 1, steps), None)
    if choice is None or len(choice.stack.layers) > 1:
        raise FitError(
            f"population {search.layers[index].name!r} does not fit the buffer of {search.chip.buffer.bytes:,} bytes "
            "even in its smallest tile, with one channel for one step; raise buffer.bytes with --set"
        )
    return choice
