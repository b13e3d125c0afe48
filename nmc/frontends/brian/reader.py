"""From Brian2's objects to populations and projections, each kept only if it fires as in Brian2."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import brian2
import numpy as np

from nmc.errors import InputError
from nmc.frontends.brian.code import Unmatched, effect_of
from nmc.frontends.brian.equations import Matched, neuron_of
from nmc.frontends.files import shared_or_each
from nmc.ir.arrays import one_or_each
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Model, Poisson, Unmodelled
from nmc.ir.projections import Sparse
from nmc.ir.spikes import Activity, Raster
from nmc.sim.network import simulate

LEAST_AGREEMENT = 0.9
"""One less the summed differences of the neurons' spike counts, as a share of Brian2's spikes."""
_SNAPSHOT = "before nmc's check"
_GROUPS = (brian2.NeuronGroup, brian2.PoissonGroup, brian2.SpikeGeneratorGroup)


def _whole(group: Any) -> Any:
    return group.source if isinstance(group, brian2.Subgroup) else group


class Reader:
    def __init__(self, live: Any, namespace: dict[str, Any], steps: int) -> None:
        self.live, self.namespace, self.steps = live, namespace, steps
        objects = sorted(live.sorted_objects, key=lambda each: each.name)
        self.groups = [each for each in objects if isinstance(each, _GROUPS)]
        self.synapses = [each for each in objects if isinstance(each, brian2.Synapses)]
        self.others = [
            each
            for each in objects
            if type(each) is brian2.CodeRunner or isinstance(each, brian2.PoissonInput | brian2.NetworkOperation)
        ]
        clocks = {float(each.clock.dt) for each in self.groups}
        if len(clocks) != 1 or type(brian2.get_device()).__name__ != "RuntimeDevice":
            raise InputError("nmc reads a network whose groups share one time step, in Brian2's runtime mode")
        (self.dt,), self.notes = clocks, list[str]()

    def network(self) -> Network:
        recorded = self._recorded()
        try:
            network = self._checked(self._matched(), recorded)
        except Unmatched as reason:
            network = self._assembled({each.name: Unmodelled(reason=str(reason)) for each in self.groups}, None)
            self.notes = [f"{reason}, so the network can be mapped, with Brian2's spike counts, but not run"]
        played = [recorded[each.name] for each in network.inputs]
        counts = np.concatenate([recorded[each.name].totals()[0] for each in self.groups]).astype(float)
        return replace(
            network,
            stimulus=Raster.side_by_side(played) if played and network.runnable else None,
            activity=None if network.runnable else Activity(counts, self.steps, f"Brian2's, over {self.steps:,} steps"),
            notes=tuple(self.notes),
        )

    def _recorded(self) -> dict[str, Raster]:
        live, first = self.live, round(float(self.live.t) / self.dt)
        monitors = {each.name: brian2.SpikeMonitor(each) for each in self.groups if "spike" in each.events}
        recorded = {each.name: Raster.silent(1, self.steps, len(each)) for each in self.groups}
        live.add(*monitors.values())
        live.store(_SNAPSHOT)
        try:
            live.run(self.steps * self.dt * brian2.second, namespace=self.namespace)
            for name, monitor in monitors.items():
                step = np.rint(monitor.t_[:] / self.dt).astype(int) - first
                recorded[name] = Raster.from_events((1, self.steps, recorded[name].size), 0, step, monitor.i[:])
        finally:
            live.restore(_SNAPSHOT, restore_random_state=True)
            live.remove(*monitors.values())
        return recorded

    def _matched(self) -> Network:
        for other in self.others:
            raise Unmatched(f"{other.name!r} is a {type(other).__name__}, for which nmc has no model")
        for idle in (each for each in (*self.groups, *self.synapses) if not each.active):
            raise Unmatched(f"{idle.name!r} is not active")
        matched: dict[str, Matched] = {}
        effects: dict[str, tuple[int, Any]] = {}
        try:
            for each in self.groups:
                if isinstance(each, brian2.NeuronGroup):
                    matched[each.name] = neuron_of(each, self.namespace, self.dt)
            for each in self.synapses:
                (variable, weight), target = effect_of(each, self.namespace), matched.get(_whole(each.target).name)
                if not target or variable not in target.receptors:
                    raise Unmatched(f"adds to {variable}, which nmc's model of its target cannot take")
                effects[each.name] = target.receptors[variable], weight
        except Unmatched as reason:
            raise Unmatched(f"{each.name!r} {reason}") from None
        for name, each in matched.items():
            self.notes += [f"{variable} of {name!r} starts at 0, though not in Brian2" for variable in each.zeroed]
        return self._assembled({name: each.model for name, each in matched.items()}, effects)

    def _source(self, group: Any, number: int) -> Model:
        if isinstance(group, brian2.PoissonGroup) and not isinstance(group._rates, str):
            return Poisson(rate=shared_or_each(group.rates_[:] * self.dt), seed=number)
        self.notes.append(f"{group.name!r} is an input, which by default plays what it fired in {self.steps:,} steps")
        return Input()

    def _assembled(self, models: dict[str, Model], effects: dict[str, tuple[int, Any]] | None) -> Network:
        """Without `effects`, every synapse has a weight of 1."""
        populations = [
            Population(
                each.name,
                (len(each),),
                models[each.name] if isinstance(each, brian2.NeuronGroup) else self._source(each, number),
            )
            for number, each in enumerate(self.groups)
        ]
        projections = []
        for each in filter(len, self.synapses):
            (receptor, weight), source, target = (
                effects[each.name] if effects else (0, 1.0),
                *map(_whole, (each.source, each.target)),
            )
            delays = [pathway.delay_[:] for pathway in each._pathways if pathway.prepost == "pre"] or [0.0]
            steps = np.floor(np.asarray(delays[0]) / self.dt + 0.5).astype(np.int64)  # Brian2 rounds halves up
            # Brian2 delivers after it has updated, so a spike acts from the next step on.
            delay = np.broadcast_to(steps + 1, len(each))
            ends: dict[str, Any] = {"source": source.name, "target": target.name, "receptor": receptor}
            pre, post = (each.variables[f"_synaptic_{end}"].get_value() for end in ("pre", "post"))
            projections.append(
                Sparse.from_edges(
                    (len(source), len(target)), pre, post, weight=weight, delay=one_or_each(delay), **ends
                )
            )
        return Network(tuple(populations), tuple(projections), dt=self.dt)

    def _checked(self, network: Network, recorded: dict[str, Raster]) -> Network:
        """Each group hears Brian2's spikes, not nmc's, since a recurrent network would blow up any rounding."""
        cells = [each for each in network.populations if not each.model.is_source]
        players = [Population(f"({name})", (raster.size,), Input()) for name, raster in recorded.items()]
        heard = tuple(replace(each, source=f"({each.source})") for each in network.projections)
        run = simulate(Network((*players, *cells), heard), Raster.side_by_side(list(recorded.values())), peaks=False)
        for name in (each.name for each in cells):
            ours, theirs = run.rasters[name], recorded[name]
            spikes = len(theirs.neuron)
            agreement = 1 - np.abs(ours.totals() - theirs.totals()).sum() / max(spikes, 1)
            if agreement < LEAST_AGREEMENT:
                raise Unmatched(f"{name!r} fires {len(ours.neuron):,} spikes in nmc's model and {spikes:,} in Brian2")
            if not spikes:
                self.notes.append(f"{name!r} is silent in Brian2's {self.steps:,} steps, so its model is unchecked")
                continue
            first, second = (each.events()[1] * np.int64(each.size) + each.neuron for each in (ours, theirs))
            same = len(np.intersect1d(first, second))
            self.notes.append(
                f"given the same input, {name!r} fires {same:,} of Brian2's {spikes:,} spikes in the same step, "
                f"and its spike counts agree to {agreement:.1%}"
            )
        return network
