"""What a report says: its numbers and names, its heading, its verdict and each layer's loss."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nmc
from nmc.ir.spikes import Raster
from nmc.report import heading, verdict
from nmc.report.raster import excerpt
from nmc.report.scene import Layer
from nmc.report.wording import percent, plain, quantity, short_names
from tests.core.networks import spikes
from tests.reporting.builds import DEEP, LONG, SMALL_CORES, built, weakened

SHARED = {"mesh.width": 2, "mesh.height": 1, "dram.pj_per_bit": 11, "dram.bits_per_ns": 64}
PRICED = SMALL_CORES | {"cost.static_core_mw": 0.1}


@pytest.mark.parametrize(("value", "text"), [(0, "0 pJ"), (0.5, "0.5 pJ"), (999.7, "1 nJ"), (56e6, "56 µJ")])
def test_quantities_keep_three_digits(value, text):
    assert quantity(value, "pJ") == text


@given(st.integers(1, 10**8), st.data())
def test_only_all_is_100_percent_and_only_none_is_0(total, data):
    count = data.draw(st.sampled_from([0, 1, total // 2, total - 1, total]))
    shown = float(percent(count / total).removesuffix("%"))
    assert (shown == 100, shown == 0) == (count == total, count == 0)


def test_counts_keep_every_digit():
    assert (percent(199 / 200), plain(123456789.0), plain(0.123456789)) == ("99.5%", "123,456,789", "0.123457")


@given(st.sets(st.text("ab#1 \0", max_size=4), max_size=12), st.integers(0, 60), st.integers(0, 60))
def test_different_names_get_different_short_labels(middles, before, after):
    labels = short_names(f"{'x' * before}{middle}{'y' * after}" for middle in middles)
    assert len(set(labels.values())) == len(middles)
    assert all(len(label) <= 46 and label.isprintable() for label in labels.values())


def test_a_short_label_shows_where_long_names_differ():
    left, right = short_names(LONG).values()
    assert "left" in left and "right" in right


def test_the_heading_names_the_files_and_what_differs_from_the_defaults():
    example, options = nmc.example(), {"effort": "fast", "seed": 3, "settings": {"core.neurons": 100}}
    report = nmc.compile(example.network, inputs=example.inputs, labels=example.labels, **options).report
    assert heading.title(report) == "digits.nir on mesh"
    facts = heading.facts(report)
    assert facts["Inputs"] == "digits_inputs.npy: 200 samples of 48 steps; labels from digits_labels.npy"
    assert facts["Target"] == "mesh with core.neurons=100"
    assert facts["Options"] == "objective=balanced, effort=fast, seed=3"
    accuracy, energy, *_ = heading.figures(report)
    answers = nmc.run(example.network, example.inputs).output.sum(1).argmax(1)
    assert accuracy.detail.startswith(f"{(answers == np.load(example.labels)).sum()} of 200")
    assert energy.value == quantity(report.metrics["total_energy_pj"] / 200, "pJ")
    assert energy.detail.endswith("for all 200 samples")
    assert str(example.network.parent) not in report.as_json().decode()


def test_a_build_with_nothing_against_it_is_simply_verified():
    assert verdict.headline(built(settings=PRICED).report) == "Verified"


@pytest.mark.parametrize(
    ("words", "choices"),
    [
        ("seeded random spikes", {"inputs": None}),
        ("want of a price: static power", {"settings": SMALL_CORES}),
        ("want of a price: static power", {"settings": SMALL_CORES | SHARED}),
        ("approximated: 'first'", {"target": "xylo", "settings": {}, "approximate": True}),
        ("on the host: 'first' before", {"target": "loihi", "settings": {}, "inputs": spikes(DEEP) * 0.7}),
        ("--min-fidelity allows it", {"rewrites": [weakened("first", 0.4)]}),
        ("was not simulated", {"activity": np.ones(DEEP.neurons)}),
    ],
)
def test_what_weakens_the_verdict_stands_in_it(words, choices):
    report = built(**{"settings": PRICED} | choices).report
    assert any(words in line for line in verdict.caveats(report))
    assert "reservation" in verdict.headline(report)


def test_a_leak_of_the_least_step_in_place_of_none_is_no_reservation():
    example = nmc.example()
    report = nmc.compile(example.network, "spinnaker", inputs=np.load(example.inputs)[:2]).report
    assert any(entry.parameter == "leak" and entry.error == 1 for entry in report.rounding)
    assert not any("rounded" in line for line in verdict.caveats(report))


@pytest.mark.parametrize("spoilt", ["first", "second"])
def test_only_the_layer_that_was_spoilt_is_blamed(spoilt):
    build = built(rewrites=[weakened(spoilt)])
    fidelity = build.report.fidelity
    assert fidelity.layers["out"] < 0.95  # it inherits the loss
    assert {name for name, loss in fidelity.own_loss.items() if loss} == {spoilt} == {build.scene.spikes.worst}
    assert {row["name"] for row in build.plots().datasets["fidelity"] if row["value"]} == {spoilt}


def test_a_crossbars_raster_is_that_of_its_worst_devices(tmp_path):
    inputs = spikes(DEEP, samples=3)
    build = built(target="crossbar", settings={}, inputs=inputs, out=tmp_path)
    values = [value for value, _ in build.report.fidelity.by_draw]
    shown = build.scene.spikes
    layer = next(each for each in shown.layers if each.name == "second")
    real = nmc.run(tmp_path, inputs, draw=int(np.argmin(values)), min_fidelity=0)["second"][shown.sample]
    assert np.array_equal(layer.chip.to_dense()[0], real)
    assert not np.array_equal(real, nmc.run(build.network, inputs)["second"][shown.sample])


@given(st.integers(1, 80), st.integers(1, 40), st.integers(1, 300))
def test_an_excerpt_holds_every_spike_of_the_part_that_it_covers(size, steps, most_cells):
    dense = np.random.default_rng(size).integers(3, size=(2, 1, steps, size))
    part = excerpt(Layer("layer", True, *map(Raster.from_dense, dense)), most_cells)
    for whole, values in zip(dense[:, 0], (part.reference, part.chip), strict=True):
        drawn = np.zeros((steps, size))
        drawn[part.step, part.neuron] = values
        assert np.array_equal(drawn[: part.steps, :: part.stride], whole[: part.steps, :: part.stride])
        assert drawn.sum() == whole[: part.steps, :: part.stride].sum()
    assert len(part.step) <= max(2 * most_cells, size)


def test_several_spikes_in_a_step_count_as_several():
    builder = nmc.NetworkBuilder()
    network = builder.build(
        builder.add("cells", 2, nmc.Leaky(decay=1.0, bias=3.0, test=">=", reset="subtract", multi_spike=True))
    )
    assert nmc.compile(network, steps=10).report.verification.spikes == 2 * 3 * 10
