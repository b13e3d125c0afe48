"""Turn each ReLU into an integrate-and-fire neuron, layer by layer.

After Rueckauer and others (2017), with the thresholds for each channel and the bias correction of Li and others (2021).
A neuron starts half way to its threshold, as in Bu and others (2022), so that its spike count rounds to the nearest.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmc.conversion.pooling import duels, with_pools_placed
from nmc.conversion.stateless import bias_of, check_stateless, floor_of
from nmc.conversion.thresholds import channel_thresholds
from nmc.frontends.files import shared_or_each
from nmc.frontends.linear import Gain, compose
from nmc.frontends.paths import Path, projections
from nmc.ir.arrays import Array, owners
from nmc.ir.network import Network, Population
from nmc.ir.neurons import IF, Integrator, Maximum
from nmc.ir.projections import Conv, Projection, Sparse
from nmc.ir.spikes import Raster
from nmc.ir.vocabulary import BINARY
from nmc.sim.isolated import isolated
from nmc.sim.network import simulate


def held(values: Array, steps: int) -> Raster:
    """Each sample's values in every step."""
    flat = values.reshape(len(values), 1, -1)
    return Raster.from_dense(np.broadcast_to(flat, (len(flat), steps, flat.shape[2])))


def _scaled(projection: Projection, before: Array, after: Array) -> Projection:
    """Each weight times a factor of its source and one of its target."""
    if isinstance(projection, Sparse):
        return replace(projection, weight=projection.weight * before[owners(projection.start)] * after[projection.post])
    linear = projection if isinstance(projection, Conv) else projection.weight
    gains = [Gain(len(factor), factor.astype(np.float32)) for factor in (before, after)]
    return projections(projection.target, [Path(projection.source, compose(gains[1], compose(linear, gains[0])))])[0]


class _Conversion:
    """The spiking network grows by one layer at a time, and runs on the calibration inputs as it does."""

    def __init__(self, original: Network, values: Array, steps: int) -> None:
        self.original = with_pools_placed(original, held(values, 1))
        self.steps, self.activations = steps, simulate(self.original, held(values, 1))
        (source,) = original.inputs
        self.network, self.output = Network((source,)), original.outputs[0]
        self.spikes = {source.name: held(values, steps)}
        self.worth = {source.name: np.ones(source.size)}
        """For each neuron, the activation that an output of 1 in every step stands for."""
        for population in self.original.order():
            if isinstance(population.model, Maximum):
                self._add_pool(population)
            elif population is not source:
                self._add_layer(population)

    def _grown(self, populations: list[Population], links: list[Projection]) -> Network:
        return Network((*self.network.populations, *populations), (*self.network.projections, *links))

    def _run(self, network: Network, name: str) -> Raster:
        return simulate(*isolated(network, network[name], self.spikes)).rasters[name]

    def _add_pool(self, pool: Population) -> None:
        links = self.original.into(pool.name)
        first = links[0].to_sparse()
        self.worth[pool.name] = np.ones(pool.size)
        self.worth[pool.name][first.post] = self.worth[first.source][owners(first.start)]
        is_spiking = self.network[first.source].model.signal == BINARY
        self.network = self._grown(*duels(self.original, pool) if is_spiking else ([pool], links))
        self.spikes[pool.name] = self._run(self.network, pool.name)

    def _add_layer(self, layer: Population) -> None:
        name, fires = layer.name, floor_of(layer.model) == 0
        wanted = self.activations[name].reshape(self.activations.samples, layer.shape[0], -1)
        worth = channel_thresholds(wanted, self.steps) if fires else np.ones(layer.shape[0])
        self.worth[name] = np.repeat(worth, wanted.shape[2])
        links = [_scaled(link, self.worth[link.source], 1 / self.worth[name]) for link in self.original.into(name)]

        def with_bias(bias: Array) -> Network:
            each = shared_or_each(bias)
            model = (
                IF(test=">=", reset="subtract", initial=0.5, input_bias=each)
                if fires
                else Integrator(0.0, input_bias=each)
            )
            return self._grown([replace(layer, model=model)], links)

        bias = bias_of(layer) / self.worth[name]
        rates = self._run(with_bias(bias), name).totals().reshape(wanted.shape) / self.steps
        shortfall = (wanted / worth[:, None] - rates).mean(axis=(0, 2))
        self.network = with_bias(bias + np.repeat(shortfall, wanted.shape[2]))
        self.spikes[name] = self._run(self.network, name)
        if fires and name in self.original.outputs:
            self._add_readout(layer)

    def _add_readout(self, layer: Population) -> None:
        """Spike counts of different worth could not be compared."""
        readout = Population(self.original.unused_name("output"), layer.shape, Integrator(0.0))
        links = projections(readout.name, [Path(layer.name, Gain(layer.size, self.worth[layer.name]))])
        self.network, self.output = self._grown([readout], links), readout.name


def spiking(original: Network, values: Array, steps: int) -> Network:
    """The mean of its output over `steps` steps approaches the original's. `values` are (samples, ...)."""
    check_stateless(original)
    conversion = _Conversion(original, values, steps)
    return replace(conversion.network, outputs=(conversion.output,), decode="mean")
