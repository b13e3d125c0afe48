"""Stateless nodes, against a direct computation of each one."""

import itertools

import nir
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nmc.errors import InputError
from nmc.frontends.load import load
from nmc.ir.projections import Conv, Sparse
from tests.frontends.graphs import chain, fired, graph, integrate_and_fire, lif, linear, node, run

STEPWISE = {"convention": "nir", "dt": 1.0}


def convolve(image, weight, stride, padding, dilation, groups):
    padded = np.pad(image, ((0, 0), *padding))
    reach = [(extent - 1) * step + 1 for extent, step in zip(weight.shape[2:], dilation, strict=True)]
    extent = [(size - r) // s + 1 for size, r, s in zip(padded.shape[1:], reach, stride, strict=True)]
    assume(min(extent) > 0)
    out = np.zeros((len(weight), *extent))
    for channel, y, x in np.ndindex(*out.shape):
        first = channel // (len(weight) // groups) * weight.shape[1]
        window = padded[first : first + weight.shape[1], y * stride[0] :, x * stride[1] :]
        out[channel, y, x] = (window[:, : reach[0] : dilation[0], : reach[1] : dilation[1]] * weight[channel]).sum()
    return out


def random_layer(kind, image, random):
    """A node, and what it makes of the image."""
    channels = len(image)
    window, stride, pad, dilation = (random.integers(low, high, 2) for low, high in ((1, 4), (1, 3), (0, 2), (1, 3)))
    padding = [(each, each) for each in pad]
    if kind == "Scale":
        scale = random.normal(size=[(channels, 1, 1), image.shape, ()][random.integers(3)])
        return node(kind, scale=scale), image * scale
    if kind in ("SumPool2d", "AvgPool2d"):
        weight = np.ones((channels, 1, *window)) / (window.prod() if kind == "AvgPool2d" else 1)
        pooled = convolve(image, weight, stride, padding, (1, 1), channels)
        return node(kind, kernel_size=window, stride=stride, padding=pad), pooled
    groups = random.choice([g for g in (1, 2, 4) if channels % g == 0])
    weight = random.normal(size=(groups * random.integers(1, 3), channels // groups, *window))
    if kind == "same":
        stride, pad, padding = (1, 1), "same", [(total // 2, total - total // 2) for total in (window - 1) * dilation]
    bias = random.normal(size=len(weight))
    layer = node("Conv2d", weight=weight, stride=stride, padding=pad, dilation=dilation, groups=groups, bias=bias)
    return layer, convolve(image, weight, stride, padding, dilation, groups) + bias[:, None, None]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(["Conv2d", "same", "SumPool2d", "AvgPool2d", "Scale"]), min_size=1, max_size=3),
    st.booleans(),
    st.integers(0, 2**16),
)
def test_a_chain_folds_into_one_projection_that_computes_the_same(saved, kinds, dense_end, seed):
    random = np.random.default_rng(seed)
    image = expected = random.normal(size=(4, *random.integers(6, 10, 2)))
    layers = []
    for kind in kinds:
        layer, expected = random_layer(kind, expected, random)
        layers.append(layer)
    if dense_end:
        weight, bias = random.normal(size=(3, expected.size)), random.normal(size=3)
        layers += [node("Flatten", start_dim=0), node("Affine", weight=weight, bias=bias)]
        expected = weight @ expected.ravel() + bias
    path = saved(chain(image.shape, *layers))
    assert len(load(path).projections) <= 1
    np.testing.assert_allclose(run(path, [image, image]), [expected.ravel()] * 2, atol=1e-9)


def test_pooling_stays_a_convolution_with_float32_weights(saved):
    pool = node("AvgPool2d", kernel_size=2, stride=2, padding=0)
    conv = node("Conv2d", weight=np.ones((8, 4, 3, 3), np.float32), padding=1)
    network = load(saved(chain((4, 32, 32), pool, conv, integrate_and_fire(), pool, integrate_and_fire())), **STEPWISE)
    assert [(type(p), p.weight.shape, p.weight.dtype) for p in network.projections] == [
        (Conv, (8, 4, 6, 6), np.float32),
        (Conv, (8, 1, 2, 2), np.float32),
    ]


def test_one_dimensional_convolutions(saved):
    signal, weight = np.arange(9.0)[None], np.array([[[1.0, -2.0, 4.0]]])
    path = saved(chain((1, 9), node("Conv1d", weight=weight, stride=2, padding="valid", dilation=2, input_shape=9)))
    assert run(path, [signal]).tolist() == [np.correlate(signal[0], [1, 0, -2, 0, 4])[::2].tolist()]


def test_same_padding_with_a_stride_is_refused(saved):
    with pytest.raises(InputError, match=r"node '0' \(Conv2d\): padding 'same' with a stride"):
        load(saved(chain((1, 8, 8), node("Conv2d", weight=np.ones((1, 1, 3, 3)), stride=2, padding="same"))))


def test_the_default_flatten_keeps_the_first_axis_for_a_linear_on_the_last(saved):
    image, weight = np.arange(32.0).reshape(2, 4, 4), np.arange(48.0).reshape(3, 16)
    path = saved(chain((2, 4, 4), node("Flatten"), linear(weight)))
    assert run(path, [image])[0].tolist() == (image.reshape(2, 16) @ weight.T).ravel().tolist()


@pytest.mark.parametrize("shape", [(1, 6), (1, 1, 6), (16, 6)])
def test_a_batch_axis_is_dropped(saved, shape):
    network = load(saved(chain(shape, linear(np.ones((3, 6))), lif(np.full(3, 0.01)))), dt=1e-3)
    assert [population.size for population in network.populations] == [6, 3]


def test_a_batch_axis_before_an_image_is_dropped_with_a_note(saved):
    network = load(saved(chain((1, 1, 5, 5), node("Conv2d", weight=np.ones((2, 1, 3, 3))), lif())), dt=1e-3)
    assert [population.shape for population in network.populations] == [(1, 5, 5), (2, 3, 3)]
    assert any("read as a batch" in note for note in network.notes)


def test_parameters_broadcast_over_channels(saved):
    network = load(saved(chain((2, 3, 3), integrate_and_fire(np.array([1.0, 2.0]).reshape(2, 1, 1)))), **STEPWISE)
    assert network["0"].model.firing.threshold.tolist() == [1] * 9 + [2] * 9


def test_edges_add_up_even_when_repeated(saved):
    nodes = {"in": node("Input", shape=[1]), "a": linear(2.0), "b": node("Scale", scale=10.0), "out": node("Output")}
    edges = [("in", "a"), ("in", "b"), ("a", "out"), ("a", "out"), ("b", "out"), ("in", "out")]
    assert run(saved(graph(nodes, edges)), [[1.0]]).tolist() == [[15.0]]
    assert "the edge a -> out is listed 2 times" in " ".join(load(saved(graph(nodes, edges))).notes)


def test_each_element_may_have_its_own_delay(saved):
    path = saved(
        chain(1, linear([[2.0], [3.0], [4.0]]), node("Delay", delay=[0.0, 0.003, 0.001]), node("Scale", scale=2))
    )
    (link,) = load(path, dt=1e-3).projections
    assert isinstance(link, Sparse)
    assert run(path, [[1], [0], [0], [0]], dt=1e-3).tolist() == [[4, 0, 0], [0, 0, 8], [0, 0, 0], [0, 6, 0]]


def test_a_bias_is_delayed_with_its_signal(saved):
    path = saved(chain(1, node("Affine", weight=[[1.0]], bias=[0.5]), node("Delay", delay=[2.0])))
    assert run(path, [[1], [0], [0], [0]], dt=1.0).ravel().tolist() == [0, 0, 1.5, 0.5]


@pytest.mark.parametrize(
    ("delay", "steps", "noted"), [(2.0, 2, False), (2.4, 2, True), (2.5, 3, True), (65535, 65535, False)]
)
def test_delays_round_to_the_nearest_step_with_a_note(saved, delay, steps, noted):
    network = load(saved(chain(1, node("Delay", delay=np.float32([delay * 1e-4])))), dt=1e-4)
    assert network.projections[0].delay == steps
    assert any("rounded" in note for note in network.notes) == noted


@pytest.mark.parametrize("delay", [65536.0, -1.0])
def test_a_delay_out_of_range_is_refused(saved, delay):
    with pytest.raises(InputError, match=r"node '0' \(Delay\).*must lie in 0\.\.65,535"):
        load(saved(chain(1, node("Delay", delay=[delay]))), dt=1.0)


def test_graphs_nest_deeply_and_keep_their_paths(saved):
    tree = chain(1, linear(2.0), integrate_and_fire())
    for _ in range(60):
        tree = chain(1, tree)
    assert load(saved(tree), **STEPWISE).outputs == ("0." * 60 + "1",)


def test_edges_may_name_the_ports_of_a_subgraph(saved):
    ports = {"a": node("Input", shape=[1]), "b": node("Input", shape=[1]), "twice": linear(2.0), "sum": node("Output")}
    inner = graph(ports, [("a", "sum"), ("b", "twice"), ("twice", "sum")])
    nodes = {"x": node("Input", shape=[1]), "y": node("Input", shape=[1]), "g": inner, "out": node("Output")}
    assert run(saved(graph(nodes, [("x", "g.a"), ("y", "g.b"), ("g", "out")])), [[1, 10]]).tolist() == [[21]]
    with pytest.raises(InputError, match="subgraph 'g' has 2 Input nodes"):
        load(saved(graph(nodes, [("x", "g"), ("g", "out")])))


def test_the_same_edge_of_a_loop_takes_the_step_in_any_order_of_edges(saved):
    nodes = {
        "in": node("Input", shape=[1]),
        "z": integrate_and_fire(0.5),
        "a": integrate_and_fire(0.5),
        "out": node("Output"),
    }
    for edges in itertools.permutations([("in", "z"), ("z", "a"), ("a", "z"), ("a", "out")]):
        network = load(saved(graph(nodes, edges)), **STEPWISE)
        assert {p.name: p.delay for p in network.projections} == {"in -> z": 0, "z -> a": 0, "a -> z": 1}
    assert "the link a -> z closes a loop, so it takes one step" in network.notes


def test_a_loop_with_a_delay_takes_no_further_step(saved):
    nodes = {
        "in": node("Input", shape=[1]),
        "n": integrate_and_fire(0.5),
        "d": node("Delay", delay=3.0),
        "out": node("Output"),
    }
    path = saved(graph(nodes, [("in", "n"), ("n", "d"), ("d", "n"), ("n", "out")]))
    assert fired(run(path, np.eye(8, 1), **STEPWISE)) == [0, 3, 6]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (node("I", r=2.0), [2, 2, 8]),
        (node("LI", tau=2.0, r=4.0, v_leak=1.0), [2.5, 1.75, 7.375]),
        (node("CubaLI", tau_syn=2.0, tau_mem=4.0, r=4.0, v_leak=0.0, w_in=2.0), [1, 1.25, 4.1875]),
        (node("Threshold", threshold=1.0), [0, 0, 1]),
    ],
)
def test_nodes_without_a_reset(saved, layer, expected):
    assert run(saved(chain(1, layer)), [[1], [0], [3]], **STEPWISE).ravel().tolist() == expected


def test_a_graph_without_ports(saved):
    nodes = {"first": linear([[2.0, 0.0]]), "cell": integrate_and_fire(), "last": linear(3.0)}
    path = saved(graph(nodes, [("first", "cell"), ("cell", "last")]))
    assert run(path, [[0, 1], [1, 0]], **STEPWISE).tolist() == [[0], [3]]


def test_a_graph_in_memory_loads_like_its_file(tmp_path):
    ones = np.ones(3)
    model = nir.NIRGraph.from_list(nir.Affine(np.ones((3, 2)), ones), nir.LIF(ones / 100, ones, 0 * ones, ones))
    nir.write(tmp_path / "model.nir", model)
    outputs = [run(source, np.ones((20, 2)), dt=1e-3) for source in (model, tmp_path / "model.nir")]
    assert outputs[0].any()
    assert (outputs[0] == outputs[1]).all()


def test_a_convolution_of_a_flat_signal_takes_its_declared_shape(saved):
    conv = node("Conv2d", input_shape=[2, 3], weight=np.ones((1, 1, 2, 2)))
    assert run(saved(chain(6, conv)), [np.arange(6)]).tolist() == [[8, 12]]


def test_a_parameter_that_fits_channels_and_columns_alike_is_refused(saved):
    scale, image = np.array([1.0, 2.0]), np.ones((1, 2, 1, 2))
    with pytest.raises(InputError, match=r"shape \(2, 1, 1\) or \(1, 1, 2\)"):
        run(saved(chain((2, 1, 2), node("Scale", scale=scale))), image)
    assert run(saved(chain((2, 1, 2), node("Scale", scale=scale[:, None, None]))), image).tolist() == [[1, 1, 2, 2]]
    assert run(saved(chain((2, 1, 2), node("Affine", weight=np.eye(2), bias=scale))), image).tolist() == [[2, 3, 2, 3]]
