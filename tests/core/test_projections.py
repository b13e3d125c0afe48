import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import nmc
from nmc.ir import rows
from nmc.ir.arrays import owners
from nmc.ir.fanout import fanout
from nmc.ir.projections import Conv
from nmc.passes.legalise.prune import prune
from tests.core.networks import integer_networks

small = st.integers(1, 3)
pair = st.tuples(small, small)
margins = st.tuples(st.integers(0, 2), st.integers(0, 2))


def matrix_by_definition(conv):
    matrix = np.zeros((*conv.output_shape, *conv.input_shape))
    fed, width = conv.weight.shape[0] // conv.groups, conv.weight.shape[1]
    for out, y, x in np.ndindex(conv.output_shape):
        for channel, ky, kx in np.ndindex(conv.weight.shape[1:]):
            row = y * conv.stride[0] - conv.padding[0][0] + ky * conv.dilation[0]
            column = x * conv.stride[1] - conv.padding[1][0] + kx * conv.dilation[1]
            if 0 <= row < conv.input_shape[1] and 0 <= column < conv.input_shape[2]:
                matrix[out, y, x, out // fed * width + channel, row, column] = conv.weight[out, channel, ky, kx]
    return matrix.reshape(conv.sizes[::-1])


@given(small, pair, pair, pair, pair, st.tuples(margins, margins), st.tuples(st.integers(3, 7), st.integers(3, 7)))
def test_shared_rows_are_the_convolution(groups, channels, kernel, stride, dilation, padding, image):
    assume(all(image[a] + sum(padding[a]) > (kernel[a] - 1) * dilation[a] for a in (0, 1)))
    weight = 1 + np.random.default_rng(0).random((groups * channels[0], channels[1], *kernel))
    shape = {"input_shape": (groups * channels[1], *image), "stride": stride, "padding": padding, "dilation": dilation}
    conv = Conv(source="a", target="b", weight=weight, groups=groups, **shape)
    expected, sparse = matrix_by_definition(conv), conv.to_sparse()
    found = np.zeros_like(expected)
    np.add.at(found, (sparse.post, owners(sparse.start)), sparse.weight)
    assert np.array_equal(found, expected)
    assert conv.synapses == np.count_nonzero(expected)
    assert np.array_equal(conv.fan_in(), np.count_nonzero(expected, axis=1))
    assert np.array_equal(conv.fan_out(), np.count_nonzero(expected, axis=0))


@given(integer_networks(), st.integers(1, 4))
def test_fanout_lists_each_destination_core_once(network, cores):
    core, expected = np.arange(network.neurons) % cores, {}
    for projection in network.projections:
        sparse = projection.to_sparse()
        pre, post = owners(sparse.start) + network.span(sparse.source).start, sparse.post
        for source, reached, delay in np.broadcast(pre, core[network.span(sparse.target)][post], sparse.delay):
            expected.setdefault((source, reached), []).append(delay)
    found = fanout(network, core)
    listed = sorted(zip(owners(found.start), found.core, found.synapses, found.delay, strict=True))
    assert listed == sorted((*pair, len(delays), min(delays)) for pair, delays in expected.items())


def test_pruned_weights_are_no_synapses():
    builder = nmc.NetworkBuilder()
    builder.dense(builder.input("a", 4), builder.add("b", 4, nmc.IF()), np.eye(4))
    assert prune(builder.build()).synapses == 4


@pytest.mark.parametrize(
    ("connect", "cause"),
    [
        (lambda b, x, y: b.dense(x, y, np.ones((2, 3))), r"\(targets, sources\) = \(3, 2\)"),
        (lambda b, x, y: b.dense(x, y, np.full((3, 2), np.nan)), "NaN"),
        (lambda b, x, y: b.dense(y, x, np.ones((2, 3))), "takes no synapses"),
        (lambda b, x, y: b.dense(x, y, np.ones((3, 2)), delay=1.5), "whole number"),
        (lambda b, x, y: b.dense(x, y, np.ones((3, 2)), delay=-1), "must lie in"),
        (lambda b, x, y: b.dense(y, y, np.ones((3, 3))), "loop y -> y takes no time"),
        (lambda b, x, y: b.sparse(x, y, [0], [3], 1.0), "post as whole numbers in 0..2"),
        (lambda b, x, y: b.add("y", 1, nmc.IF()), "two populations"),
        (lambda b, x, y: b.add("z", 2, nmc.IF(np.ones(3))), "threshold"),
    ],
)
def test_a_wrong_network_is_refused_with_its_cause(connect, cause):
    builder = nmc.NetworkBuilder()
    with pytest.raises(nmc.InputError, match=cause):
        connect(builder, builder.input("x", 2), builder.add("y", 3, nmc.IF()))
        nmc.run(builder.build(), np.ones((4, 2)))


@pytest.mark.parametrize(("cached", "one_pass"), [(1 << 20, 1 << 20), (0, 1 << 20), (0, 0)])
def test_every_way_to_sort_by_source_is_stable(monkeypatch, cached, one_pass):
    monkeypatch.setattr(rows, "_CACHED_ENTRIES", cached)
    monkeypatch.setattr(rows, "_ONE_PASS_ENTRIES", one_pass)
    pre = np.random.default_rng(0).integers(1000, size=5000)
    start, (order,) = rows.sorted_by_source(pre, 1001, [np.arange(len(pre))])
    assert np.array_equal(order, np.argsort(pre, kind="stable"))
    assert np.array_equal(owners(start), pre[order])
