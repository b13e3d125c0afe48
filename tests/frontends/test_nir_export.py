import nir
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from nmc.cli.main import cli
from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.frontends.nir.export import save_nir
from nmc.ir.builder import NetworkBuilder
from nmc.ir.neurons import IF, LIF, CubaLIF, Integrator, Izhikevich, Poisson
from nmc.ir.spikes import Raster
from nmc.sim.network import simulate
from tests.frontends.graphs import chain, lif
from tests.public import braille, nmc_cnn


def assert_same_run(first, second, inputs):
    before, after = (simulate(network, Raster.from_dense(inputs)) for network in (first, second))
    assert [(p.name, p.shape) for p in first.populations] == [(p.name, p.shape) for p in second.populations]
    assert before.output.any()
    for population in first.populations:
        np.testing.assert_allclose(after[population.name], before[population.name], atol=1e-9)
    np.testing.assert_allclose(after.output, before.output, atol=1e-9)


@given(st.integers(0, 2**16), st.sampled_from(["value", "subtract", "subtract-late", "subtract-guarded"]))
def test_a_network_reads_back_with_no_options(tmp_path_factory, seed, reset):
    random = np.random.default_rng(seed)
    builder = NetworkBuilder(dt=[None, 1e-3, 0.25][seed % 3])
    image = builder.input("image", (2, 5, 4))
    deep = builder.add("deep", 6, CubaLIF(0.7, random.uniform(0.5, 1, 6), reset=reset, refractory=2, bias=0.01))
    bias = random.uniform(0, 0.2, 4 * 5 * 4)
    first = [IF(test=">=", input_bias=bias), CubaLIF(0.5, 1.0, input_bias=bias), LIF(0.9, floor=-0.5, initial=0.3)]
    maps = builder.add("maps", (4, 5, 4), first[seed // 3 % 3])
    readout = builder.add("output", 3, Integrator(0.8, input_bias=0.1))
    builder.conv(image, maps, random.normal(0.2, 0.5, (4, 1, 3, 1)), padding=(1, 0), groups=2, delay=seed % 2)
    builder.dense(maps, deep, random.normal(0.05, 0.3, (6, 80)), delay=2)
    builder.sparse(deep, deep, [0, 1, 2, 2], [1, 2, 3, 5], random.normal(0, 1, 4), delay=np.array([1, 3, 1, 2]))
    builder.dense(deep, readout, random.normal(0, 1, (3, 6)))
    network, path = builder.build(readout, deep), tmp_path_factory.mktemp("export") / "net.nir"
    save_nir(network, path)
    back = load(path)
    assert (back.dt, back.synapses, back.outputs) == (network.dt, network.synapses, network.outputs)
    assert_same_run(network, back, random.random((2, 30, 40)) < 0.3)


def test_public_networks_survive_export_and_pass_the_type_check_of_nir(data, tmp_path):
    frames = np.random.default_rng(0).random((1, 20, 2312)) < 0.05
    for network, inputs in (braille(data, "subtract"), (nmc_cnn(data), frames)):
        save_nir(network, tmp_path / "net.nir")
        nir.read(tmp_path / "net.nir", type_check=True)
        assert_same_run(network, load(tmp_path / "net.nir"), inputs)


def test_export_says_what_other_tools_will_miss(tmp_path):
    builder = NetworkBuilder()
    builder.dense(builder.input("in", 1), builder.add("cell", 1, IF(reset="subtract")), [[1.0]])
    assert save_nir(builder.build(), tmp_path / "net.nir") == [
        "NIR cannot state reset of population 'cell'; other tools will not see it"
    ]


def test_export_lists_every_population_that_nir_cannot_hold(tmp_path):
    builder = NetworkBuilder()
    builder.add("noise", 2, Poisson(rate=0.1))
    builder.add("cells", 2, Izhikevich())
    with pytest.raises(InputError, match=r"(?s)'noise' is Poisson.*'cells' is Izhikevich"):
        save_nir(builder.build(), tmp_path / "net.nir")
    assert not list(tmp_path.iterdir())


def test_the_command_settles_a_file_once_and_replaces_no_other_file(saved, tmp_path):
    source, notes = str(saved(chain(1, lif()))), tmp_path / "notes.txt"
    notes.write_text("mine")
    for out, status in ((tmp_path / "out.nir", 0), (tmp_path / "out.nir", 0), (notes, 2), (source, 2)):
        assert CliRunner().invoke(cli, ["export", source, "--dt", "1e-3", "-o", str(out)]).exit_code == status
    assert load(tmp_path / "out.nir")["0"].model.membrane.decay == pytest.approx(0.9)
    assert notes.read_text() == "mine"


def add_random_layer(builder, random, name, source, shape):
    """A layer of any kind that NIR can state, after `source`. Returns it and its shape."""
    kind, size = random.choice(["dense", "scale", "pool", "conv", "conv"]), int(np.prod(shape))
    if kind == "dense":
        out = (2, int(random.choice([1, 4])), 5)
    elif kind == "scale":
        out = shape
    else:
        window = [int(random.integers(1, min(extent, 3) + 1)) for extent in shape[1:]]
        padding = tuple(int(random.integers(extent // 2 + 1)) for extent in window)
        stride = int(random.integers(1, 3))
        out = (2, *((n + 2 * p - k) // stride + 1 for n, p, k in zip(shape[1:], padding, window, strict=True)))
    bias = [0.0, 0.05, random.uniform(0, 0.1, int(np.prod(out)))][random.integers(3)]
    layer = builder.add(name, out, CubaLIF(random.choice([0, 0.5]), 0.9, 0.61, input_bias=bias))
    if kind == "dense":
        builder.dense(source, layer, random.random((int(np.prod(out)), size)))
    elif kind == "scale":
        builder.sparse(source, layer, np.arange(size), np.arange(size), random.uniform(0.5, 2, size))
    else:
        groups = 2 if kind == "pool" else int(random.integers(1, 3))
        weight = random.uniform(0.3, 1, (2, 2 // groups, *window))
        weight = np.full_like(weight, random.choice([1, 1 / np.prod(window)])) if kind == "pool" else weight
        builder.conv(
            source, layer, weight, stride=stride, padding=padding, groups=groups, delay=int(random.integers(2))
        )
    return layer, out


@settings(max_examples=60)
@given(st.integers(0, 2**16))
def test_nir_reads_every_export_and_nmc_reads_it_back(tmp_path_factory, seed):
    random, builder = np.random.default_rng(seed), NetworkBuilder(1e-3)
    shape = (2, int(random.choice([1, 6])), 7)
    layer, inputs = builder.input("in.put", shape), random.random((1, 20, int(np.prod(shape)))) < 0.7
    for depth in range(3):
        layer, shape = add_random_layer(builder, random, f"layer{depth}", layer, shape)
    network, path = builder.build(layer), tmp_path_factory.mktemp("export") / "net.nir"
    assert save_nir(network, path) == []
    nir.read(path, type_check=True)
    assert_same_run(network, load(path), inputs)


def test_export_says_when_the_type_check_of_nir_must_be_off(tmp_path, monkeypatch):
    monkeypatch.setattr("nmc.frontends.nir.shapes.MOST_UNROLLED_WEIGHTS", 10)
    builder = NetworkBuilder()
    image = builder.add("image", (1, 4, 4), IF())
    builder.dense(builder.input("in", 2), image, np.ones((16, 2)))
    builder.conv(image, builder.add("out", (1, 2, 2), IF()), np.ones((1, 1, 3, 3)))
    assert "type_check=False" in save_nir(builder.build(), tmp_path / "net.nir")[0]
    assert_same_run(builder.build(), load(tmp_path / "net.nir"), np.ones((1, 5, 2)))


def test_scalar_parameters_and_empty_shapes(tmp_path):
    one = np.array(1.0)
    for taken in ([3], []):
        nodes = {"in": nir.Input(np.array(taken)), "fc": nir.Linear(np.ones((2, 3))), "if": nir.IF(one, one)}
        edges = [("in", "fc"), ("fc", "if"), ("if", "out")]
        graph = nir.NIRGraph(nodes | {"out": nir.Output(np.array([]))}, edges, type_check=False)
        assert [p.shape for p in load(graph, convention="sinabs").populations] == [(3,), (2,)]


@pytest.mark.parametrize("model", [LIF(0.0), CubaLIF(0.5, 0.0), Integrator(0.0), LIF([0.0, 0.5, 1.0])])
def test_neurons_without_memory_read_back(model, tmp_path):
    random, builder = np.random.default_rng(0), NetworkBuilder(dt=1e-3)
    source, cells = builder.input("in", 4), builder.add("cells", 3, model)
    builder.dense(source, cells, random.uniform(0, 1, (3, 4)))
    save_nir(builder.build(cells), tmp_path / "net.nir")
    assert_same_run(builder.build(cells), load(tmp_path / "net.nir"), random.random((1, 20, 4)) < 0.5)
