"""A neuromorphic compiler: it maps a spiking network onto a many-core chip, and verifies the result in simulation.

    example = nmc.example()
    build = nmc.compile(example.network, "loihi", inputs=example.inputs, out="build")
    print(build)

`load`, `from_torch` and `NetworkBuilder` give a network, and `target` a chip. `compile`, `map` and `sweep` put the one
on the other, and `run`, `verify` and `check` test the result. Each has its own help, as in `help(nmc.compile)`.

Names are imported on first use, so that `nmc --help` starts at once.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from nmc.version import __version__ as __version__

_EXPORTS = {
    "api": ("compile", "export", "inspect", "map", "noc", "pipeline", "replay", "place", "run", "score", "verify"),
    "build.benchmark": ("neurobench",),
    "build.network_file": ("save",),
    "build.result": ("Build",),
    "conversion.convert": ("accuracy_curve", "convert"),
    "errors": ("CheckError", "FidelityError", "FitError", "InputError", "NmcError"),
    "examples": ("example",),
    "explore.comparison.compare": ("compare",),
    "explore.comparison.result": ("Comparison",),
    "explore.result": ("Sweep",),
    "explore.space": ("Range",),
    "explore.sweep": ("sweep",),
    "frontends.brian.importer": ("from_brian2",),
    "frontends.load": ("load",),
    "frontends.nest_models": ("nest_neuron",),
    "frontends.nir.export": ("save_nir",),
    "frontends.torch.importer": ("from_torch",),
    "ir.builder": ("NetworkBuilder",),
    "ir.mapping": ("Mapping",),
    "ir.network": ("Network",),
    "ir.neurons": ("CubaLIF", "IF", "Integrator", "Izhikevich", "LIF", "Leaky", "Maximum", "Neuron", "Poisson"),
    "ir.parts": (
        "AdaptiveCurrent",
        "AdaptiveThreshold",
        "Exponential",
        "Firing",
        "HodgkinHuxley",
        "Linear",
        "Quadratic",
        "Synapse",
    ),
    "ir.plasticity": ("STDP", "TsodyksMarkram"),
    "ir.spikes": ("Raster",),
    "passes.base": ("Pass",),
    "passes.compound": ("BestOf",),
    "passes.pipeline": ("Pipeline",),
    "passes.program": ("Program",),
    "report.gate": ("check",),
    "sim.network": ("Simulation",),
    "targets.odin.rows": ("OdinNeuron", "SDSP"),
    "targets.registry": ("target",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from nmc.api import compile as compile
    from nmc.api import export as export
    from nmc.api import inspect as inspect
    from nmc.api import map as map
    from nmc.api import noc as noc
    from nmc.api import pipeline as pipeline
    from nmc.api import place as place
    from nmc.api import replay as replay
    from nmc.api import run as run
    from nmc.api import score as score
    from nmc.api import verify as verify
    from nmc.build.benchmark import neurobench as neurobench
    from nmc.build.network_file import save as save
    from nmc.build.result import Build as Build
    from nmc.conversion.convert import accuracy_curve as accuracy_curve
    from nmc.conversion.convert import convert as convert
    from nmc.errors import CheckError as CheckError
    from nmc.errors import FidelityError as FidelityError
    from nmc.errors import FitError as FitError
    from nmc.errors import InputError as InputError
    from nmc.errors import NmcError as NmcError
    from nmc.examples import example as example
    from nmc.explore.comparison.compare import compare as compare
    from nmc.explore.comparison.result import Comparison as Comparison
    from nmc.explore.result import Sweep as Sweep
    from nmc.explore.space import Range as Range
    from nmc.explore.sweep import sweep as sweep
    from nmc.frontends.brian.importer import from_brian2 as from_brian2
    from nmc.frontends.load import load as load
    from nmc.frontends.nest_models import nest_neuron as nest_neuron
    from nmc.frontends.nir.export import save_nir as save_nir
    from nmc.frontends.torch.importer import from_torch as from_torch
    from nmc.ir.builder import NetworkBuilder as NetworkBuilder
    from nmc.ir.mapping import Mapping as Mapping
    from nmc.ir.network import Network as Network
    from nmc.ir.neurons import IF as IF
    from nmc.ir.neurons import LIF as LIF
    from nmc.ir.neurons import CubaLIF as CubaLIF
    from nmc.ir.neurons import Integrator as Integrator
    from nmc.ir.neurons import Izhikevich as Izhikevich
    from nmc.ir.neurons import Leaky as Leaky
    from nmc.ir.neurons import Maximum as Maximum
    from nmc.ir.neurons import Neuron as Neuron
    from nmc.ir.neurons import Poisson as Poisson
    from nmc.ir.parts import AdaptiveCurrent as AdaptiveCurrent
    from nmc.ir.parts import AdaptiveThreshold as AdaptiveThreshold
    from nmc.ir.parts import Exponential as Exponential
    from nmc.ir.parts import Firing as Firing
    from nmc.ir.parts import HodgkinHuxley as HodgkinHuxley
    from nmc.ir.parts import Linear as Linear
    from nmc.ir.parts import Quadratic as Quadratic
    from nmc.ir.parts import Synapse as Synapse
    from nmc.ir.plasticity import STDP as STDP
    from nmc.ir.plasticity import TsodyksMarkram as TsodyksMarkram
    from nmc.ir.spikes import Raster as Raster
    from nmc.passes.base import Pass as Pass
    from nmc.passes.compound import BestOf as BestOf
    from nmc.passes.pipeline import Pipeline as Pipeline
    from nmc.passes.program import Program as Program
    from nmc.report.gate import check as check
    from nmc.sim.network import Simulation as Simulation
    from nmc.targets.odin.neuron import SDSP as SDSP
    from nmc.targets.odin.neuron import OdinNeuron as OdinNeuron
    from nmc.targets.registry import target as target
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'nmc' has no attribute {name!r}")
        return getattr(import_module(f"nmc.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        # help() and editors fetch every name that is listed, and this one cannot be fetched without PyTorch.
        return sorted(name for name in _MODULE_OF if name != "from_torch" or find_spec("torch"))
