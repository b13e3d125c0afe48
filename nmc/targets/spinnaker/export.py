"""A build as a script for sPyNNaker, in which each core is a population that is fixed to its place."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmc.errors import FitError, InputError
from nmc.ir.arrays import Array, grouped, largest_by, one_or_each, ranks
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.neurons import Input, Model
from nmc.ir.projections import Projection
from nmc.ir.rows import members_of
from nmc.sim.network import observed
from nmc.targets.encoding import Edges, by_population
from nmc.targets.script import Script
from nmc.targets.spinnaker import boards
from nmc.targets.spinnaker.delays import sources_served, stage_steps
from nmc.targets.spinnaker.files import BOUNDS_AND_RATES, FOREVER, place_of
from nmc.targets.spinnaker.memory import ADDRESS_BYTES, ENTRY_BYTES, TABLE_HEADER_BYTES, table_room
from nmc.targets.spinnaker.neurons import (
    ADDITIVE,
    BINARIES,
    CONDUCTANCE_BITS,
    ONE,
    RATE_ONE,
    DelayStage,
    StockNeuron,
    StockPoisson,
    StockSTDP,
)
from nmc.targets.spinnaker.settings import ROW_SYNAPSES, CoreSettings, index_bits
from nmc.targets.spinnaker.target import SpinnakerTarget

MODELS = {
    "IF_curr_delta_ca2_adaptive": "IFCurrDeltaCa2Adaptive",
    "IF_curr_exp_ca2_adaptive": "IFCurrExpCa2Adaptive",
    "IZK_curr_exp": "Izhikevich",
    "IZK_cond_exp": "Izhikevich_cond",
}
"""sPyNNaker's name for each program that it does not call by its file."""
INITIAL = ("v", "u", "refract_timer", "next_h", "isyn_exc", "isyn_inh")
LEARNS = 2
PLASTIC_ROW = ROW_SYNAPSES - 2
NOTES = (
    "sPyNNaker chooses keys, routes and delay cores again, and draws Poisson spikes with its own generator",
    "the script has been run on a virtual board and an emulator, and never on silicon",
)


class _Synapses(NamedTuple):
    """Between the network's numbers, in the chip's integers."""

    pre: Array
    post: Array
    weight: Array
    delay: Array
    kind: Array
    """1 if it inhibits, and 2 more if it learns."""


def script(chip: SpinnakerTarget, layout: Layout, machine: Machine) -> Script:
    network, mapping = machine.network, layout.mapping
    if not all(isinstance(p.model, Input | StockPoisson | StockNeuron | DelayStage) for p in network.populations):
        raise InputError("the build holds integers that SpiNNaker's stock programs cannot be given; compile it again")
    is_relay = network.for_each_neuron(lambda population: isinstance(population.model, DelayStage))
    used = np.unique(mapping.core[~is_relay])
    core_of = np.where(is_relay, -1, np.searchsorted(used, mapping.core))
    members = [mine[np.argsort(layout.slot[mine])] for mine in members_of(core_of, len(used))]
    models = [network.locate(mine[0])[0].model for mine in members]
    cores = [_core(network, mine, place_of(mapping.topology, core)) for mine, core in zip(members, used, strict=True)]
    synapses, relayed = _synapses(network, is_relay)
    longest = largest_by(core_of[synapses.post], synapses.delay + (synapses.kind >= LEARNS), len(used))
    longest[core_of[synapses.post[relayed]]] = stage_steps(chip.core)
    for core, model, steps in zip(cores, models, longest.tolist(), strict=True):
        if isinstance(model, StockNeuron):
            core["ring_steps"] = 1 << index_bits(steps)
    links = list(_links(synapses, core_of, layout.slot, models))
    for link in links:
        link["stages"] = (int(link["delay"].max()) - 1) // cores[link["target"]]["ring_steps"]
    if lacks := list(_lacks(cores, models, links, chip.core)):
        raise FitError("sPyNNaker cannot run this mapping:" + "".join(f"\n  - {lack}" for lack in lacks[:8]))
    ethernet = {each.ethernet for each in boards.boards_of(mapping.topology, chip.mesh, chip.machine).chips.values()}
    setup = {"time_scale_factor": (chip.noc.tick_ns or 0) / 1e6, "n_boards_required": len(ethernet)}
    description = {"setup": setup, "cores": cores, "links": links}
    return Script(Path(__file__).with_name("run_template.py"), network, description, NOTES)


def _core(network: Network, members: Array, place: tuple[int, int, int]) -> dict[str, Any]:
    held = by_population(network, members)
    populations = list(held)
    model = populations[0].model

    def values(name: str) -> Array:
        return np.concatenate([np.broadcast_to(getattr(p.model, name), p.size)[index] for p, index in held.items()])

    # sPyNNaker makes file names of labels, so a label holds the place alone.
    core: dict[str, Any] = {"label": "core_{}_{}_{}".format(*place), "populations": [p.name for p in populations]}
    core |= {"place": place, "neurons": members, "options": {}, "settings": {}, "initial": {}, "parameters": {}}
    watched = not model.is_source and not set(core["populations"]).isdisjoint(observed(network))
    core["recorded"] = ("spikes" if model.spiking else "v") if watched else None
    if isinstance(model, StockPoisson):
        start, duration = values("start"), np.minimum(values("stop") - values("start"), FOREVER)
        schedule = {"rate": values("hertz") / RATE_ONE, "start": start, "duration": duration}
        core |= {"model": "SpikeSourcePoisson", "parameters": {name: one_or_each(v) for name, v in schedule.items()}}
        return core | {"options": {"seed": ((model.seed or 0) + int(members[0])) % 2**32}}
    if not isinstance(model, StockNeuron):
        return core | {"model": "SpikeSourceArray"}
    for word in (word for struct in BINARIES[model.binary].structs for word in struct if isinstance(word, str)):
        hidden = word == "timestep" or (word == "v_thresh" and model.binary.startswith("IZK"))
        part = "initial" if word in INITIAL else "settings" if hidden else "parameters"
        core[part][word] = one_or_each(values(word) if word == "refract_timer" else values(word) / ONE)
    if model.traces:
        core["rule"] = _rule(network, populations[0].name, model)
    # sPyNNaker takes the least shift at which a ring buffer holds more than this sum.
    sums = [0.75 * ONE * _weight_unit(model, inhibits) for inhibits in (False, True)]
    return core | {"model": MODELS.get(model.binary, model.binary), "options": {"max_expected_summed_weight": sums}}


def _rule(network: Network, name: str, model: StockNeuron) -> dict[str, Any]:
    rules = [p.plasticity for p in network.into(name) if isinstance(p.plasticity, StockSTDP)]
    if len({tuple(getattr(rule, word) for word in BOUNDS_AND_RATES) for rule in rules}) > 1:
        raise FitError(
            f"{name!r} learns by one rule for excitation and another for inhibition, and sPyNNaker takes one"
        )
    rule, unit = rules[0], _weight_unit(model, rules[0].inhibits) / 2 ** rules[0].shift
    rate_unit = unit if rule.dependence == ADDITIVE else 1 / ONE
    timing = {"tau_plus": rule.tau_plus / ONE, "tau_minus": rule.tau_minus / ONE}
    timing |= {"A_plus": rule.A_plus * rate_unit, "A_minus": rule.A_minus * rate_unit}
    bounds = {"w_min": rule.w_min * unit, "w_max": rule.w_max * unit}
    return {"timing": timing, "dependence": f"{rule.dependence.title()}WeightDependence", "bounds": bounds}


def _weight_unit(model: StockNeuron, inhibits: bool) -> float:
    """What sPyNNaker calls a weight of 1 in a row."""
    shift = (model.inh_shift if inhibits else model.exc_shift) - CONDUCTANCE_BITS * BINARIES[model.binary].conductances
    return 2.0**shift / ONE


def _synapses(network: Network, is_relay: Array) -> tuple[_Synapses, Array]:
    """With delay cores folded into the delays, and whether each passed through one."""
    edges = Edges.of(network, network.projections)
    plastic_kind = np.repeat([*map(_plastic_kind, network.projections)], [p.synapses for p in network.projections])
    kinds = np.where(plastic_kind, plastic_kind, edges.weight < 0)
    listed = _Synapses(*np.array([edges.pre, edges.post, edges.weight, edges.delay, kinds], np.int32))
    sender, wait, feeds = np.arange(network.neurons), np.zeros(network.neurons, np.int32), is_relay[listed.post]
    sender[listed.post[feeds]], wait[listed.post[feeds]] = listed.pre[feeds], listed.delay[feeds]
    pre, post, weight, delay, kind = (column[~feeds] for column in listed)
    return _Synapses(sender[pre], post, weight, delay + wait[pre], kind), is_relay[pre]


def _plastic_kind(projection: Projection) -> int:
    return LEARNS + projection.plasticity.inhibits if isinstance(projection.plasticity, StockSTDP) else 0


def _links(synapses: _Synapses, core_of: Array, slot: Array, models: list[Model]) -> Iterator[dict[str, Any]]:
    """A projection for each pair of cores and each kind of synapse, or several where a row would be too long."""
    source, target, kind = core_of[synapses.pre], core_of[synapses.post], synapses.kind
    inhibits, learns, cores = kind % LEARNS, kind >= LEARNS, len(models)
    row = np.ravel_multi_index((synapses.pre, target, kind), (len(slot), cores, 2 * LEARNS))
    part = ranks(row) // np.where(learns, PLASTIC_ROW, ROW_SYNAPSES)
    link = np.ravel_multi_index((target, source, kind, part), (cores, cores, 2 * LEARNS, part.max(initial=0) + 1))
    for mine in grouped(link).values():
        one, model = mine[0], models[target[mine[0]]]
        assert isinstance(model, StockNeuron)
        yield {
            "source": int(source[one]),
            "target": int(target[one]),
            "receptor": "inhibitory" if inhibits[one] else "excitatory",
            "learns": bool(learns[one]),
            "pre": slot[synapses.pre[mine]],
            "post": slot[synapses.post[mine]],
            "weight": np.abs(synapses.weight[mine]) * _weight_unit(model, inhibits[one]),
            "delay": synapses.delay[mine],
        }


def _lacks(
    cores: list[dict[str, Any]], models: list[Model], links: list[dict[str, Any]], settings: CoreSettings
) -> Iterator[str]:
    """nmc merges table entries and divides delay cores to fit their memory. sPyNNaker does neither, and would abort."""
    stages, table = np.zeros(len(cores), np.int64), np.full(len(cores), TABLE_HEADER_BYTES)
    pairs: dict[tuple[int, int], list[int]] = {}
    for link in links:
        pairs.setdefault((link["source"], link["target"]), []).append(link["stages"])
    for (source, target), needed_by_link in pairs.items():
        stages[source] = max(stages[source], *needed_by_link)
        table[target] += (1 + any(needed_by_link)) * (ENTRY_BYTES + ADDRESS_BYTES * len(needed_by_link))
    served = sources_served(stages, stage_steps(settings))
    for number, (core, model) in enumerate(zip(cores, models, strict=True)):
        size, name = len(core["neurons"]), f"core {core['place']} of {core['populations'][0]!r}"
        if stages[number] and size > served[number]:
            remedy = "compile with a smaller core.neurons and core.poisson_sources"
            yield f"{name} has {size} neurons, but its one delay core would have room for {served[number]}; {remedy}"
        ring = index_bits(size), index_bits(core.get("ring_steps", 1))
        if "ring_steps" in core and table[number] > (room := table_room(settings, model, size, *ring)):
            remedy = "compile with a smaller core.neurons"
            yield f"{name} would need {table[number]:,} bytes for its population table, but has {room:,}; {remedy}"
