"""Wide convolutions run by another method, which must give what the stepping engine gives."""

from dataclasses import replace

import numpy as np
import pytest

import nmc
from nmc.sim.layered import dense
from nmc.sim.layered.convolution import is_wide_convolution
from nmc.sim.network import simulate


def random_network(seed):
    """Weights are multiples of 1/64, so that the order of a sum cannot show."""
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder()
    layers = [builder.input("in", (3, 9, 8))]
    for index in range(3):
        source, is_depthwise = layers[-1], index == 1
        channels = source.shape[0] if is_depthwise else int(random.choice([32, 64, 70, 130]))
        kernel, stride, dilation = random.integers(1, 4, 2), random.integers(1, 3, 2), random.integers(1, 3, 2)
        padding = (kernel - 1) * dilation // 2 + random.integers(1, 3, 2)
        extents = (np.add(source.shape[1:], 2 * padding) - (kernel - 1) * dilation - 1) // stride + 1
        each_channel = np.repeat(random.integers(0, 16, channels) / 32, extents.prod())
        model = nmc.LIF(
            0.75,
            None if (seed + index) % 5 == 4 else 0.5 + each_channel,
            input_bias=each_channel / 2,
            initial=each_channel,
            current_decay=0.5 * (seed % 2),
            **(
                {}
                if (seed + index) % 5 == 4
                else {"reset": random.choice(["value", "subtract"]), "multi_spike": seed % 3 == 0}
            ),
        )
        layers.append(builder.add(f"layer{index}", (channels, *extents), model))
        for _ in range(random.integers(1, 3)):
            weight = random.integers(-16, 17, (channels, 1 if is_depthwise else source.shape[0], *kernel)) / 64
            weight = weight.astype(random.choice([np.float32, np.float64]))
            builder.conv(source, layers[-1], weight, stride, padding, dilation, groups=channels if is_depthwise else 1)
    readout = builder.add("out", 4, nmc.IF())
    builder.dense(layers[-1], readout, random.integers(-2, 3, (4, layers[-1].size)) / 64, delay=1)
    return builder.build(readout), (random.random((1 + seed % 3, 5, 216)) < 0.3) * random.integers(1, 3, 216)


@pytest.mark.parametrize("seed", range(12))
def test_spikes_and_peaks_equal_those_of_the_expanded_network(seed):
    network, inputs = random_network(seed)
    assert all(is_wide_convolution(layer, network.into(layer.name)) for layer in network.populations[1:4])
    expanded = replace(network, projections=tuple(each.to_sparse() for each in network.projections))
    found, expected = (simulate(each, nmc.Raster.from_dense(inputs)) for each in (network, expanded))
    assert len(expected.rasters["layer2"].neuron)
    for name, raster in expected.rasters.items():
        np.testing.assert_equal(vars(found.rasters[name]), vars(raster))
        np.testing.assert_equal(dict(found.peaks[name]), expected.peaks[name])


@pytest.mark.parametrize("samples", [1, 3])
def test_a_large_dense_layer_equals_its_synapses_one_by_one(samples, monkeypatch):
    monkeypatch.setattr(dense, "LEAST_WEIGHTS", 1000)
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source, wide = builder.input("in", (3, 4, 4)), builder.add("wide", (32, 2, 2), nmc.IF())
    out = builder.add("out", 21, nmc.LIF(0.5, random.integers(1, 9, 21) / 4))
    builder.conv(source, wide, random.integers(-16, 33, (32, 3, 3, 3)) / 64)
    for layer in (source, wide):
        builder.dense(layer, out, random.integers(-16, 17, (layer.size, 21)).T / 64)
    network, inputs = builder.build(out), nmc.Raster.from_dense(random.integers(0, 3, (samples, 6, 48)))
    assert dense.is_large_dense(out, network.into("out"))
    expanded = replace(network, projections=tuple(each.to_sparse() for each in network.projections))
    found, expected = simulate(network, inputs), simulate(expanded, inputs)
    assert 0 < expected.output.mean() < 1
    np.testing.assert_equal(vars(found.rasters["out"]), vars(expected.rasters["out"]))
    np.testing.assert_equal(dict(found.peaks["out"]), expected.peaks["out"])


def test_a_later_run_never_uses_the_weights_of_an_earlier_one():
    network, inputs = random_network(0)
    first = nmc.run(network, inputs)["layer0"]
    with pytest.raises(ValueError, match="read-only"):
        network.projections[0].weight[...] = 0
    doubled = replace(network, projections=tuple(replace(p, weight=2 * p.weight) for p in network.projections))
    assert nmc.run(doubled, inputs)["layer0"].sum() > first.sum()
    np.testing.assert_equal(nmc.run(network, inputs[:, :3])["layer0"], first[:, :3])


def test_a_wide_layer_of_values_is_proven_on_the_mesh(tmp_path):
    """The files hold single synapses, which are summed in another order."""
    random, builder = np.random.default_rng(0), nmc.NetworkBuilder()
    source, values = builder.input("in", (3, 4, 4)), builder.add("values", (32, 2, 2), nmc.Integrator(decay=0.0))
    builder.conv(source, values, random.normal(size=(32, 3, 3, 3)))
    spikes = builder.add("out", 5, nmc.IF())
    builder.dense(values, spikes, random.normal(size=(5, 128)))
    nmc.compile(builder.build(spikes), "mesh", inputs=random.random((2, 20, 48)), out=tmp_path / "build")
    nmc.verify(tmp_path / "build")
