"""A network with the inputs and spike counts that drive its mapping. They are worked out once and kept."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmc.errors import InputError
from nmc.frontends.timing import MAX_STEPS
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.ir.features import Features
from nmc.ir.limits import check_memory
from nmc.ir.network import Network
from nmc.ir.neurons import Unmodelled
from nmc.ir.spikes import Activity, Raster
from nmc.ir.vocabulary import Feature
from nmc.sim.network import observed
from nmc.sim.profile import Profile

RATES = (0.02, 0.05, 0.12, 0.3, 0.7)
ENOUGH_SPIKES = 1000
"""With fewer at the outputs, chance alone can move the fidelity by a few percent."""
SMALL_NEURONS, SMALL_SYNAPSES = 200_000, 20_000_000
MOST_SPIKES, MOST_EVENTS = 1_000_000, 30_000_000
"""Spikes and synaptic events of a seeded run that the mesh replays in seconds rather than minutes."""
FEWEST_STEPS = 32
_BYTES_PER_DRAW = 5
_BIOLOGICAL = {
    *(Feature.ALPHA_CURRENT, Feature.EXPONENTIAL_CONDUCTANCE, Feature.ALPHA_CONDUCTANCE, Feature.MANY_SYNAPSE_KINDS),
    *(
        Feature.ADEX,
        Feature.HODGKIN_HUXLEY,
        Feature.ADAPTIVE_CURRENT,
        Feature.ADAPTIVE_THRESHOLD,
        Feature.PARTIAL_RESET,
    ),
    *(Feature.STDP, Feature.SHORT_TERM_PLASTICITY),
}


@dataclass(frozen=True, eq=False)
class Workload:
    network: Network
    stimulus: Raster | None = None
    counts: Activity | None = None
    """The user's spike counts, which take the place of simulated ones."""
    steps: int | None = None
    """The length of seeded inputs."""
    seed: int = 0
    replayed: bool = False
    """Whether the mesh will replay the run, which costs far more than simulating it."""
    labels: Array | None = None
    """The right class of each sample."""
    encode: str | None = None
    """How the stimulus was made from values."""
    whole: Workload | None = None
    """The user's workload, where this one is only the chip's part of it."""

    def __post_init__(self) -> None:
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise InputError(f"the number of steps is {self.steps:,}; it must lie in 1..{MAX_STEPS:,}")

    @property
    def small(self) -> bool:
        """Whether a simulation is quick enough to run just for an estimate."""
        return self.network.neurons <= SMALL_NEURONS and self.network.synapses <= SMALL_SYNAPSES

    @property
    def seeded(self) -> bool:
        """Whether random spikes stand in for inputs that the user did not give."""
        return self.whole.seeded if self.whole else self.stimulus is None and bool(self.network.inputs)

    @cached_property
    def profile(self) -> Profile:
        """The user's inputs, or else the gentlest seeded ones that make the outputs fire."""
        if self.stimulus is not None:
            return Profile(self.network, self.stimulus)
        *gentler, last = RATES if self.small and self.network.inputs else RATES[2:3]
        profile = next(filter(_lively, self._seeded(gentler)), None) or next(self._seeded([last]))
        return self._shortened(profile) if self.replayed else profile

    def _shortened(self, profile: Profile) -> Profile:
        """Fewer samples, and then fewer steps, until the run is within its bounds or too short to prove anything."""
        run, fan_out, stimulus = profile.run, self.network.fan_out(), profile.stimulus
        spikes = run.activity().counts
        excess = max(spikes.sum() / MOST_SPIKES, spikes @ fan_out / MOST_EVENTS)
        if excess <= 1:
            return profile
        affordable = int(stimulus.samples * stimulus.steps / excess)
        # A population's first spike may be long in coming, and it should then have as long again.
        first_samples = (raster.start[: raster.steps + 1] for raster in run.rasters.values())
        awake = max(int(np.argmax(fired > 0)) for fired in first_samples)
        steps = self.steps or min(max(affordable, FEWEST_STEPS, 2 * awake, self._for_delays), stimulus.steps)
        samples = max(affordable // stimulus.steps, 1)
        if (samples, steps) == (stimulus.samples, stimulus.steps):
            return profile
        return Profile(self.network, stimulus.window(0, steps, slice(samples)))

    @property
    def _for_delays(self) -> int:
        """The steps in which the longest delay passes three times."""
        return 3 * max((projection.delay_range[1] for projection in self.network.projections), default=0)

    def _seeded(self, rates: list[float]) -> Iterator[Profile]:
        size = sum(population.size for population in self.network.inputs)
        shape = 4 if size and self.small else 1, self.steps or max(200, self._for_delays), size
        check_memory(f"seeded inputs of {shape[1]:,} steps", _BYTES_PER_DRAW * math.prod(shape))
        for rate in rates:
            spikes = np.random.default_rng(self.seed).random(shape, np.float32) < rate
            yield Profile(self.network, Raster.from_dense(spikes))

    @property
    def simulated(self) -> bool:
        """Whether `activity` comes from running the network."""
        return self.counts is None and (self.stimulus is not None or (self.network.runnable and self.small))

    @property
    def provenance(self) -> str:
        """What a simulation of `profile` is, for the report."""
        if self.whole:
            return self.whole.provenance
        stimulus = self.profile.stimulus
        length = f"{stimulus.samples} × {stimulus.steps} steps"
        if self.stimulus is not None:
            return f"simulated on the given inputs, {length}"
        if not stimulus.size:
            return f"simulated for {length}; the network has no inputs"
        rate = len(stimulus.neuron) / (stimulus.samples * stimulus.steps * stimulus.size)
        return f"estimated by simulating {length} of seeded random inputs that fire in {rate:.0%} of steps"

    @cached_property
    def activity(self) -> Activity:
        if self.simulated:
            return self.profile.run.activity(self.provenance)
        return self.counts or Activity(np.ones(self.network.neurons), 1, "estimated as one spike from every neuron")

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the network, and of the spikes or counts that its figures are for."""
        spikes = self.profile.stimulus if self.simulated else (self.activity.counts, self.activity.steps)
        return {"network": store.digest(store.bare(self.network)), "inputs": store.digest(spikes)}

    def shapes_only(self, features: Features) -> Workload | None:
        """For mapping a biological network on a chip that lacks its models: its wiring and activity without them."""
        network = self.network
        lacking = {
            each for p in network.populations for each in features.lacking(network.features(p.name))
        } & _BIOLOGICAL
        if not lacking or not network.runnable:
            return None
        note = (
            f"{features.chip} lacks {min(lacking)}, so the network is mapped by its wiring alone and cannot run there"
        )
        unknown = Unmodelled(reason=note)
        populations = tuple(p if p.model.is_source else replace(p, model=unknown) for p in network.populations)
        projections = tuple(replace(p, plasticity=None) if p.plasticity else p for p in network.projections)
        shapes = replace(network, populations=populations, projections=projections, notes=(*network.notes, note))
        return replace(self, network=shapes, stimulus=None, counts=self.activity)

    def settle(self, to_compile: bool) -> None:
        """Profile now, so that copies sent to other processes carry the result.

        Lowering may want the reference run though the activity was given, but a large map often does without it.
        """
        _ = self.activity, self.network.runnable and self.profile
        if self.network.runnable and (to_compile or self.small):
            _ = self.profile.run


def _lively(profile: Profile) -> bool:
    """A few outputs cannot reach `ENOUGH_SPIKES` without saturating, so a spike in every eighth step will do."""
    rasters = [profile.run.rasters[name] for name in observed(profile.network)]
    cells = sum(raster.samples * raster.steps * raster.size for raster in rasters)
    return sum(len(raster.neuron) for raster in rasters) >= min(ENOUGH_SPIKES, cells / 8)
