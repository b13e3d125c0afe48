"""Every value of the search that was chosen by experiment."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from nmc.errors import InputError

_MAY_BE_ZERO = frozenset(
    {"swing_weight", "mean_time_share", "copy_share", "timed_rounds", "spare_sites", "heat_jitter", "axon_weight"}
    | {"relief_rounds", "rounds_before_eviction", "rounds_before_jumps", "chips_first", "overlap", "tile_gain"}
    | {"screens", "longest_rest"}
)
_OVER_ONE = frozenset({"growth", "growth_range", "core_count_step", "regrain"})
_UNDER_ONE = frozenset({"mean_time_share", "wander_share", "to_target_share", "to_source_share"})


@dataclass(frozen=True)
class Tuning:
    """Vary these through `Multilevel(Tuning(...))`. A pair is a start and an end, unless it says otherwise.

    None of them can make a mapping illegal, since every result is checked against the whole network.
    """

    # Work

    work: float = 1.0
    """A factor on the sweeps that the effort buys."""
    finest_work: int = 3
    """The finest level gets this many times the sweeps of another."""
    multicast_work: float = 0.4
    """A factor on `work` where nets are trees, whose moves take longer to price."""
    timed_work: float = 0.27
    timed_finest_work: int = 4
    timed_rounds: float = 0.5
    """Where time counts: a factor on `work`, `finest_work`, and the share of the later rounds that are run. Each core
    then holds so few coarse vertices that little is gained on the coarse levels."""
    dear_packets: float = 0.3
    """Where packets are expected to take more than this share of the energy, those three do not apply."""

    # Coarsening

    growth: float = 4.0
    """How many times larger the vertices get from one level to the next."""
    first_size_powers: tuple[float, float] = (0.3, 1.5)
    size_powers: tuple[float, float] = (0.3, 1.0)
    """A net of n pins binds its ends by 1 / n ** power, on the first level and on the others. One for each hierarchy.

    A low power groups neurons with the same inputs, layer by layer. A high one first ties a neuron to its few targets.
    """
    coarsest_shares: tuple[float, float] = (0.25, 0.6)
    """The share of a core that a vertex of the coarsest level takes. One for each hierarchy."""
    axon_weight: float = 3.0
    """How much more shared axons bind than shared packets. If little, a few busy nets pick the groups."""
    growth_range: tuple[float, float] = (3.5, 7.0)
    coarsest_share_range: tuple[float, float] = (0.1, 0.8)
    axon_weight_range: tuple[float, float] = (0.2, 6.0)
    """Restarts and V-cycles draw their coarsening from these."""
    least_shrinking: float = 0.85
    """A level that keeps more than this share of the vertices is left out."""
    group_room: float = 0.8
    """The share of any resource that a group may take on a core of its own."""
    cheap_share: float = 0.15
    """Beyond that, a vertex may still join if its nets add no more than this share."""
    second_best: float = 0.7
    oversize: float = 1.7
    """If no group with room scores `second_best` of the best one, that may grow to `oversize` times its due size."""

    # First layouts

    start_room: tuple[float, float] = (1.0, 1.2)
    """The cores that each hierarchy starts on, over the estimate. A core empties more readily than one opens."""
    site_room: float = 1.5
    spare_sites: int = 12
    """The search may use `site_room` times the cores that the network seems to need, and `spare_sites` more."""
    machine_room: float = 1.2
    """A machine that grows core by core gets this many for each that the network seems to need."""
    rotations: int = 6
    """The spectral layout is tried at so many angles."""
    overlap: float = 0.25
    tile_gain: float = 0.9
    """Even tiles are tried if the coarsest level keeps `overlap` of the pins, and taken at `tile_gain` of its cost."""
    tile_room: float = 1.01
    """The cores that the tiles get, over their need."""

    # Annealing

    melt_heat: float = 1.0
    """The heat at which a first layout starts."""
    cycle_heats: tuple[float, float] = (0.15, 0.6)
    """One for each V-cycle of a round. A tangled graph gains from the higher, and a layered one loses."""
    heat_jitter: float = 0.7
    """A V-cycle's heat varies by up to this many doublings."""
    coarse_end_heat: float = 0.05
    finest_end_heat: float = 0.02
    quench_share: float = 0.25
    quench: float = 10.0
    """In the last `quench_share` of the finest cooling, the heat falls by `quench` more, for the lightest vertices."""
    most_heat: float = 2.5
    """The unit of heat is at most this many times the energy of a vertex. Twins make every move look dear."""
    core_heats: tuple[float, float] = (0.2, 0.005)
    unmeshed_core_heats: tuple[float, float] = (0.4, 0.02)
    """For swaps of whole cores, as shares of the energy of one. A first layout suits a mesh best, so on any other
    fabric it is melted further."""
    copy_share: float = 0.1
    """Of a hop, what a multicast packet's copy to one more core is taken to cost. It guides moves within a router."""
    wander_share: float = 0.06
    """Of the moves, those that go to any core nearby."""
    to_target_share: float = 0.27
    to_source_share: float = 0.19
    """Those that go to the core of a target or of a source. The rest go to a vertex with a source in common."""

    # Screening

    screens: bool = True
    """Whether to estimate a vertex's moves to sixteen cores at once, where the costs allow it."""
    screened_softness: tuple[float, float] = (0.5, 0.25)
    """Factors on `hardness` and on `time_hardness` then. The limit on time still ends as stiff."""
    screened_work: tuple[float, float] = (0.6, 4 / 3)
    """Factors on the work then: for the coarse levels, once a first layout has melted, and for the finest."""
    melt_shares: tuple[float, float] = (0.5, 1.0)
    """Factors on `melt_heat` then, unless time counts. One for each hierarchy: a good drawing survives the lower."""
    hopeless_heats: float = 3.0
    longest_rest: int = 15
    """A vertex whose best move costs more than so many times the heat rests, for at most so many sweeps."""
    waking_price: float = 2.0
    """Nothing rests on a core whose time costs more than this many times the mean."""

    # Limits

    hardness: tuple[float, float] = (16.0, 64.0)
    """The stiffness of the limits over the heat. Softer limits let twins avalanche."""
    price_pace: float = 0.015
    """The share of a core's excess that passes into its price in each sweep."""
    settling_share: float = 0.3
    """Over this last share of the finest cooling, prices stop falling, which draws every core under its limits."""
    polish_share: float = 1 / 12
    """The sweeps under hard limits that follow, over those of the cooling."""

    # Relief of cores that are still too full

    relief_rounds: int = 150
    relief_pace: float = 0.1
    """`price_pace` during relief."""
    relief_hardening: float = 1.1
    """The stiffness grows by this factor in each round."""
    relief_wander: tuple[float, float] = (0.1, 0.5)
    """`wander_share` during relief. It rises by a hundredth in each round."""
    rounds_before_eviction: int = 3
    """After these, twins are paid their share of the axons that they would free together."""
    rounds_before_jumps: int = 30
    """After these, vertices may jump over full neighbours."""

    # Time

    time_weight: float = 1.0
    """A factor on what the objective says that time is worth."""
    time_hardness: tuple[float, float] = (8.0, 128.0)
    time_pace: float = 0.04
    """`hardness` and `price_pace` for the limit on a core's time."""
    time_hardening: float = 8.0
    """That limit stiffens by this much more while the other prices settle."""
    evening_share: float = 0.3
    evening_pace: float = 0.01
    evenness: float = 0.0001
    """Further sweeps, over those of the cooling, then even out the cores' time, with this `price_pace`. By their end,
    an excess of `evenness` of the limit doubles a core's price."""
    swing_weight: float = 1.0
    """A factor on the swings of a core's work about its mean. With 0, only the mean counts."""
    mean_time_share: float = 0.4
    """With swings, any core may be the slowest in some step. So this share of time's worth goes to the mean core."""
    swing_length: int = 256
    """The numbers that stand for a vertex's swings. With few, the search fits their noise."""
    least_room: float = 1.05
    """The fewest cores that work is spread over, over the estimated need."""
    core_count_step: float = 1.5
    """The ratio from one number of cores that is considered to the next."""
    annealed_share: float = 0.6
    """Of the NoC energy of a first layout, about what annealing leaves."""
    regrain: float = 1.5
    """The hierarchies are built again if a core's time turns out this many times more or less than was guessed."""
    packed_room: float = 1.25
    """A search that loses to filled cores, on at most so many times as many, leaves no room for tolls to help."""
    toll_memory: float = 0.8
    toll_power: float = 4.0
    """In each round a link keeps `toll_memory` of its toll, and adds its share of the top load to `toll_power`."""
    toll_time_discount: float = 4.0
    """In each round of tolls, a core's time counts this many times less, and less again the further links lag."""

    # Static power, chips and the front

    packing_share: float = 0.5
    """Under a fixed tick, the fewest cores are sought if they cost more than this share of a first layout's packets."""
    chips_first: bool = True
    """Whether to divide the network among chips first, where their links have a price."""
    chip_room: float = 1.02
    """The cores of a chip, over what the part of the network that it gets seems to need."""
    chip_imbalance: float = 1.01
    """The most that a chip gets, over the mean, where time counts or the chips are nearly full."""
    front_points: int = 10
    """The numbers of cores that are tried for a front."""
    front_work: float = 0.17
    """The work of the descent for each point, over that of one for a single mapping."""
    front_growth: float = 4.0
    """For a front, a machine without a set size grows to this many times the need."""

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            given = getattr(self, name)
            least = 1 if name in _OVER_ONE else 0
            most = 1 if name in _UNDER_ONE else math.inf
            for value in given if isinstance(given, tuple) else (given,):
                if not (least < value < most or (value == 0 and name in _MAY_BE_ZERO)):
                    raise InputError(f"the mapper's {name} is {given!r}; it must lie between {least} and {most}")


DEFAULT_TUNING = Tuning()
