import numpy as np
import pytest

import nmc


def noisy(*seeds):
    builder = nmc.NetworkBuilder()
    return builder.build(*(builder.add(f"s{i}", 20, nmc.Poisson(rate=0.3, seed=seed)) for i, seed in enumerate(seeds)))


def test_poisson_sources_fire_alike_only_if_given_the_same_seed():
    run = nmc.run(noisy(None, None, 1, 1), steps=20)
    assert len({run[name].tobytes() for name in ("s0", "s1", "s2")}) == 3
    assert np.array_equal(run["s2"], run["s3"])


def test_the_seed_of_a_run_draws_every_source_anew():
    runs = [nmc.run(noisy(None, None), steps=20, seed=seed) for seed in (0, 1, 1)]
    assert len({run[name].tobytes() for run in runs[:2] for name in ("s0", "s1")}) == 4
    assert np.array_equal(runs[1].output, runs[2].output)


def test_parameters_may_be_lists_or_shaped_and_are_copied():
    builder, bias = nmc.NetworkBuilder(), np.array([[1.0, 0.5], [0.25, 0.0]])
    network = builder.build(builder.add("cells", (2, 2), nmc.IF(threshold=[1, 1, 2, 1], bias=bias, test=">=")))
    bias[:] = 0
    assert nmc.run(network, steps=8).output.sum((0, 1)).tolist() == [8, 4, 1, 0]
    assert (network["cells"].model.firing.threshold * 2).tolist() == [2, 2, 4, 2]


MISTAKES = {
    "a model such as": lambda builder, image: builder.add("cells", 3, nmc.IF),
    "a name as text": lambda builder, image: builder.add(0, 3, nmc.IF()),
    "whole numbers": lambda builder, image: builder.add("cells", 2.5, nmc.IF()),
    "is NaN": lambda builder, image: builder.add("cells", 2, nmc.IF([1, np.nan])),
    "real numbers": lambda builder, image: builder.dense(image, image, [["1"]]),
    r"gives \(2, 4, 4\)": lambda builder, image: builder.conv(
        image, builder.add("maps", (4, 4, 2), nmc.IF()), np.ones((2, 1, 1, 1))
    ),
    "decay must be a real number": lambda builder, image: nmc.LIF(None),
    "threshold must be a real number": lambda builder, image: nmc.IF("1"),
    "multi_spike is true or false": lambda builder, image: nmc.IF(multi_spike=[True, False]),
    "dt is -1": lambda builder, image: nmc.Network((image,), dt=-1),
    "what `add` or `input` returned, not as 'image'": lambda builder, image: builder.build("image"),
    "stride is a whole number": lambda builder, image: builder.conv(image, image, np.ones((1, 1, 1, 1)), stride=1.5),
    "padding is a whole number": lambda builder, image: builder.conv(image, image, [[[[1]]]], padding="same"),
    "step outside 0..4": lambda builder, image: nmc.Raster.from_events((1, 5, 16), 0, [5], [0]),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_where_it_is_made(cause):
    builder = nmc.NetworkBuilder()
    with pytest.raises(nmc.InputError, match=cause):
        MISTAKES[cause](builder, builder.input("image", (1, 4, 4)))
