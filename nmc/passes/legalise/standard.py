"""The legalise stage of a chip with no special needs. Each pass does nothing where the chip holds what is used."""

from __future__ import annotations

from nmc.passes.base import Pass
from nmc.passes.legalise.adaptation import AdaptBySynapses
from nmc.passes.legalise.fan_in import SplitFanIn
from nmc.passes.legalise.fit import FitNeurons
from nmc.passes.legalise.gains import MoveInputBias
from nmc.passes.legalise.inputs import NarrowInputs
from nmc.passes.legalise.ladders import Ladders
from nmc.passes.legalise.nearest import NearestModel
from nmc.passes.legalise.prune import Prune
from nmc.passes.legalise.relays import RelayLongDelays
from nmc.passes.legalise.reset import NearestReset
from nmc.passes.legalise.retime import Retime
from nmc.passes.legalise.values import BypassStateless, PoolSpikes

NEURON_PASSES: tuple[Pass, ...] = (
    NarrowInputs(),
    BypassStateless(),
    AdaptBySynapses(),
    Ladders(),
    NearestModel(),
    FitNeurons(),
    PoolSpikes(),
    NearestReset(),
    MoveInputBias(),
)
TIMING_PASSES: tuple[Pass, ...] = (Retime(), RelayLongDelays())
STANDARD: tuple[Pass, ...] = (Prune(), *NEURON_PASSES, *TIMING_PASSES, SplitFanIn())
