"""DYNAP-SE. `libcaer_vectors.npz` holds random arguments of libcaer's two generators (f85411a), and their words."""

from pathlib import Path

import numpy as np
import pytest

import nmc
from nmc.targets.dynapse.emit import cam_word, sram_word


def wired(seed, sizes=(300, 500, 600), fan_in=12):
    random, builder = np.random.default_rng(seed), nmc.NetworkBuilder(dt=1e-3)
    layers = [builder.input("in", 100), *(builder.add(f"p{i}", n, nmc.CubaLIF(0.5, 0.75)) for i, n in enumerate(sizes))]
    counts = (100, *sizes)
    for source, target, receptor, delay in [*((i, i + 1, 0, 0) for i in range(len(sizes))), (len(sizes), 1, 1, 1)]:
        post = np.repeat(np.arange(counts[target]), fan_in // (1 + 2 * delay))
        pre, weight = random.integers(counts[source], size=len(post)), random.choice([-1, 1, 1, 2], len(post)) / 8
        builder.sparse(layers[source], layers[target], pre, post, weight, delay=delay, receptor=receptor)
    return builder.build(layers[-1]), random.random((1, 12, 100)) < 0.3


def test_words_equal_those_of_libcaer():
    with np.load(Path(__file__).with_name("libcaer_vectors.npz")) as vectors:
        for generator, table in ((cam_word, vectors["cam"]), (sram_word, vectors["sram"])):
            assert np.array_equal(generator(*table.T[:-1]), table[:, -1])


@pytest.mark.parametrize("seed", range(2))
def test_the_words_decode_to_the_wiring_and_the_verdict_claims_no_more(seed):
    network, inputs = wired(seed)
    build = nmc.compile(network, "dynapse", inputs=inputs, effort="fast", seed=seed)
    assert build.metrics["chips"] > 1
    assert build.metrics["fidelity"] == 1
    assert "verified wiring only" in repr(build)
    assert "verified exact" not in repr(build)


def aliased(arrays):
    arrays["input_tag"][1], arrays["input_chip"][1], arrays["input_mask"][1] = (
        arrays[f"input_{part}"][0] for part in ("tag", "chip", "mask")
    )


def other_type(arrays):
    arrays["cam"][0] ^= 1 << 29


def no_route(arrays):
    arrays["sram"] &= np.uint32(0xFFC3FFFF)


@pytest.mark.parametrize(
    ("change", "message"), [(aliased, "two senders reach"), (other_type, "synapse"), (no_route, "synapse")]
)
def test_changed_words_fail_verification(change, message, tmp_path):
    network, inputs = wired(0, sizes=(30, 20))
    nmc.compile(network, "dynapse", inputs=inputs, effort="fast", out=tmp_path)
    arrays = dict(np.load(tmp_path / "config/words.npz"))
    change(arrays)
    np.savez(tmp_path / "config/words.npz", **arrays)
    with pytest.raises(nmc.CheckError, match=message):
        nmc.verify(tmp_path)


def test_more_synapses_than_words_need_an_approximation():
    builder = nmc.NetworkBuilder()
    source, cells = builder.input("in", 80), builder.add("cells", 2, nmc.LIF(0.5))
    builder.dense(source, cells, np.tile(np.where(np.arange(80) < 20, 0.2, 0.001), (2, 1)))
    with pytest.raises(nmc.FitError, match="up to 80 synapses a neuron"):
        nmc.compile(builder.build(), "dynapse")
    build = nmc.compile(builder.build(), "dynapse", approximate=True)
    assert build.network.synapses == 40
    assert all(entry.worst_steps <= 0.5 for entry in build.report.rounding)


def test_inputs_can_fill_every_tag_of_the_cores_that_they_share():
    """Each input reaches two of three cores, so that one tag for both would need 1,500 tags in all."""
    builder = nmc.NetworkBuilder()
    source = builder.input("in", 1500)
    for core in range(3):
        pre = np.flatnonzero(np.arange(1500) % 3 != core)
        builder.sparse(source, builder.add(f"p{core}", 20, nmc.LIF(0.5)), pre, np.arange(1000) % 20, 0.25)
    chip = nmc.target("dynapse", {"mesh.dead_cores": [[x, y, 0] for x in range(4) for y in range(4) if max(x, y) > 1]})
    build = nmc.compile(builder.build(), chip, inputs=np.ones((1, 3, 1500)), effort="fast")
    assert "verified wiring only" in repr(build)


def test_parameters_that_a_core_would_have_to_share_are_noted():
    builder = nmc.NetworkBuilder()
    source, cells = builder.input("in", 1), builder.add("cells", 2, nmc.LIF(0.5, np.array([1.0, 1.5])))
    builder.dense(source, cells, np.ones((2, 1)))
    notes = nmc.compile(builder.build(), "dynapse", inputs=np.ones((1, 9, 1)), effort="fast").report.notes
    assert any("'cells' differ in firing.threshold" in note for note in notes)


def test_words_are_counted_as_their_unit_was_chosen(tmp_path):
    """In single precision, one weight of the example rounds up and is the 65th word of its neuron."""
    example = nmc.example()
    nmc.compile(example.network, "dynapse", inputs=example.inputs, approximate=True, min_fidelity=0, out=tmp_path)
    assert nmc.verify(tmp_path).exact
