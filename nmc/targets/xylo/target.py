"""The `xylo` target."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from nmc.ir.features import Features
from nmc.ir.integer import IntegerFormats
from nmc.ir.machine import Layout, Machine
from nmc.ir.network import Network
from nmc.ir.resources import Demands, Resource
from nmc.ir.spikes import Activity
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.gains import FoldGains
from nmc.passes.legalise.inputs import NarrowInputs
from nmc.passes.legalise.nearest import NearestModel
from nmc.passes.legalise.prune import MergeSynapses
from nmc.passes.legalise.reset import NearestReset
from nmc.passes.legalise.retime import Retime
from nmc.passes.pipeline import Pipeline
from nmc.passes.program import Program
from nmc.passes.quantise.by_neuron import ScaleByNeuron
from nmc.targets.base import Emitted, Target
from nmc.targets.xylo.emit import emit
from nmc.targets.xylo.layers import HIDDEN, OUTPUT, layer_of_neuron
from nmc.targets.xylo.load import load
from nmc.targets.xylo.passes import CheckCore, FireByLayer, RepeatOutputs
from nmc.targets.xylo.settings import FORMATS, INPUT_SPIKES, XyloCore

NEURON = {
    *(Feature.EXPONENTIAL_CURRENT, Feature.LEAK, Feature.NO_MEMORY, Feature.BIAS),
    *(Feature.SUBTRACT, Feature.MULTI_SPIKE, Feature.NON_SPIKING),
}


class XyloTarget(Target):
    """SynSense's Xylo: one core of integer LIF neurons, with input, recurrent and output weights of 8 bits."""

    kind: ClassVar[str] = "xylo"
    fixed_fabric: ClassVar[bool] = True
    more_precision: ClassVar[str] = "train with decays of 1 − 2^−n, which are the ones that Xylo has"
    core: XyloCore

    @property
    def features(self) -> Features:
        return Features(
            chip="Xylo",
            neuron=NEURON | {Feature.TWO_SYNAPSE_KINDS} if self.core.currents == 2 else NEURON,
            imitated={Feature.INPUT_BIAS},
            most_input_spikes=INPUT_SPIKES,
            delays=(1, 1),
            source_delays=(0, 0),
        )

    @property
    def formats(self) -> IntegerFormats:
        return FORMATS

    def pipeline(self) -> Pipeline:
        neurons = (NarrowInputs(), NearestModel(), NearestReset(), FoldGains())
        layers = (RepeatOutputs(), MergeSynapses(), CheckCore(), Retime(), FireByLayer())
        return Pipeline(target=self.kind, legalise=(*neurons, *layers), quantise=(ScaleByNeuron(),))

    def demands(self, network: Network, activity: Activity) -> Demands:
        layer = layer_of_neuron(network)
        resources = (
            Resource("hidden neurons", self.core.hidden, per_neuron=1.0 * (layer == HIDDEN)),
            Resource("output neurons", self.core.outputs, per_neuron=1.0 * (layer == OUTPUT)),
        )
        return Demands(resources, off_chip=network.sources)

    def emit(self, program: Program, folder: Path) -> Emitted:
        return Emitted(emit(program.network, self.core, folder))

    def load(self, folder: Path, layout: Layout) -> Machine:
        return load(folder, layout, self.core)
