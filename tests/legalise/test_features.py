"""What a chip does not list is rewritten exactly, changed with a reason, or refused: never dropped in silence."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import nmc
from nmc.ir.features import FanIn, features_used
from nmc.ir.neurons import Neuron
from nmc.ir.parts import Firing, Linear, Synapse
from nmc.ir.vocabulary import Feature
from nmc.passes.legalise.ladders import Ladders
from nmc.passes.legalise.standard import STANDARD
from nmc.passes.legalise.substitutes import SUBSTITUTES
from tests.core.networks import lowered_for, spikes
from tests.legalise.chips import layer, toy

USERS = {
    Feature.EXPONENTIAL_CURRENT: nmc.IF(current_decay=0.5),
    Feature.ALPHA_CURRENT: Neuron(synapses=(Synapse(decay=0.5, gain=0.25, onset=1.0),)),
    Feature.EXPONENTIAL_CONDUCTANCE: Neuron(synapses=(Synapse(decay=0.5, gain=0.1, reversal=5.0),)),
    Feature.ALPHA_CONDUCTANCE: Neuron(synapses=(Synapse(decay=0.5, gain=0.05, onset=1.0, reversal=5.0),)),
    Feature.TWO_SYNAPSE_KINDS: Neuron(synapses=(Synapse(decay=0.5), Synapse(decay=0.25, bias=0.1))),
    Feature.UNSTABLE_CURRENT: nmc.IF(current_decay=-0.1),
    Feature.UNSTABLE_VOLTAGE: nmc.LIF(1.01),
    Feature.LEAK: nmc.LIF(0.99),
    Feature.NO_MEMORY: nmc.LIF(0.0, 0.3),
    Feature.BIAS: nmc.IF(bias=0.01),
    Feature.FLOOR: nmc.IF(floor=-0.25),
    Feature.FLOOR_ABOVE_RESET: nmc.IF(floor=0.1),
    Feature.INITIAL_VOLTAGE: nmc.IF(initial=0.5),
    Feature.MULTI_SPIKE: nmc.IF(reset="subtract", multi_spike=True, refractory=1),
    Feature.RESET_TO_VALUE: nmc.IF(),
    Feature.SUBTRACT: nmc.IF(reset="subtract", refractory=1),
    Feature.SUBTRACT_LATE: nmc.LIF(0.9, reset="subtract-late"),
    Feature.SUBTRACT_GUARDED: nmc.IF(reset="subtract-guarded"),
    Feature.PARTIAL_RESET: Neuron(firing=Firing(reset_share=0.5)),
    Feature.REFRACTORY: nmc.IF(refractory=2),
}


@pytest.mark.parametrize("feature", USERS, ids=lambda feature: feature.name)
def test_a_target_that_leaves_a_feature_out_refuses_a_network_that_uses_it(feature):
    network = layer(USERS[feature])
    inputs = spikes(network)
    lacks = f"'out' uses {feature}, which Toy lacks"
    with pytest.raises(nmc.FitError, match=f"(?s){lacks}.*--approximate"):
        nmc.compile(network, toy([feature]), inputs=inputs)
    with pytest.raises(nmc.FitError, match=lacks):
        nmc.compile(network, toy([feature], passes=(), inputs="values"), inputs=inputs, approximate=True)
    nearest = lowered_for(toy([feature]), network, inputs, approximate=True)
    assert feature not in features_used(nearest, nearest["out"])


def test_an_edited_pipeline_is_held_to_the_features_too():
    network = layer(nmc.IF(reset="subtract", multi_spike=True))
    with pytest.raises(nmc.FitError, match="several spikes in a step, which Loihi lacks"):
        pipeline = nmc.pipeline("loihi").without("nearest-model").without("ladders")
        nmc.compile(network, "loihi", inputs=spikes(network), pipeline=pipeline, approximate=True)


def test_every_reason_is_given_at_once():
    builder = nmc.NetworkBuilder()
    source = builder.input("in", 1)
    models = {"a": nmc.Izhikevich(), "b": nmc.Integrator(), "c": nmc.IF(refractory=99, floor=0.5)}
    a, b, c = (builder.add(name, 1, model) for name, model in models.items())
    for pre, post, delay in ((source, a, 0), (a, b, 2000), (b, c, 0)):
        builder.dense(pre, post, [[1.0]], delay=delay)
    with pytest.raises(nmc.FitError) as refusal:
        nmc.compile(builder.build(c), "loihi", inputs=np.ones((1, 5, 1)))
    refused, approximable = str(refusal.value).split("--approximate")
    assert all(part in refused for part in ("'a' uses Izhikevich", "steps of delay", "'b' uses its voltage"))
    assert all(part in approximable for part in ("refractory for 99", "floor above"))


def test_a_model_from_outside_is_a_feature_too():
    class Mine(nmc.ir.neurons.PartialSum):
        pass

    with pytest.raises(nmc.FitError, match="not composed"):
        nmc.compile(layer(Mine()), "crossbar", inputs=np.ones((1, 5, 3)))


def test_a_population_gets_the_choice_that_covers_most_of_its_needs():
    resets = ({Feature.RESET_TO_VALUE, Feature.REFRACTORY}, {Feature.SUBTRACT, Feature.FLOOR})
    chip = toy(set().union(*resets), choices=(resets,))
    inputs = spikes(layer(nmc.IF()))
    for network in (layer(nmc.IF(refractory=1)), layer(nmc.IF(reset="subtract", floor=-0.25))):
        assert lowered_for(chip, network, inputs)["out"].model is network["out"].model
    with pytest.raises(nmc.FitError, match="a floor under its voltage, which Toy cannot combine with a reset to a"):
        lowered_for(chip, layer(nmc.IF(floor=-0.25)), inputs)


def test_an_imitated_feature_needs_approximate_and_stays():
    chip, network = toy([Feature.LEAK], imitated={Feature.LEAK}), layer(nmc.LIF(0.9))
    with pytest.raises(nmc.FitError, match="it would be imitated"):
        lowered_for(chip, network, spikes(network))
    assert lowered_for(chip, network, spikes(network), approximate=True)["out"].model is network["out"].model


@pytest.mark.parametrize(
    ("model", "lacking", "idle_weights", "acting_weights"),
    [
        (nmc.IF(reset="subtract", multi_spike=True), Feature.MULTI_SPIKE, [0.5, 0.25, -9], [0.5, 0.5, -9]),
        (nmc.IF(reset="subtract-guarded"), Feature.SUBTRACT_GUARDED, [0.5, 0.25, -9], [0.5, 0.75, -9]),
        (nmc.LIF(0.5, floor=0.0), Feature.FLOOR, [0.5, 2, 0], [0.5, 2, -0.25]),
    ],
)
def test_a_feature_that_can_never_act_needs_no_approximation(model, lacking, idle_weights, acting_weights):
    passes = tuple(each for each in STANDARD if not isinstance(each, Ladders))
    chip, inputs = toy([lacking], passes, inputs="binary"), spikes(layer(model))
    lowered = lowered_for(chip, layer(model, [idle_weights]), inputs)
    assert lacking not in lowered.features("out")
    with pytest.raises(nmc.FitError, match=lacking):
        lowered_for(chip, layer(model, [acting_weights]), inputs)


@pytest.mark.parametrize(
    ("feature", "synapse"),
    [
        (Feature.EXPONENTIAL_CURRENT, Synapse(decay=0.8, gain=2.0)),
        (Feature.ALPHA_CURRENT, Synapse(decay=0.8, gain=2.0, onset=0.5)),
    ],
)
def test_a_simpler_synapse_carries_the_same_charge(feature, synapse):
    model = Neuron(synapses=(synapse,), firing=None)
    pulse = (np.arange(300) == 0).reshape(1, -1, 1)
    before, after = (
        nmc.run(layer(m, [[1.0]]), pulse).output[0, :, 0] for m in (model, SUBSTITUTES[feature].apply(model))
    )
    assert after[-1] == pytest.approx(before[-1])
    if feature is Feature.ALPHA_CURRENT:
        assert after.sum() == pytest.approx(before.sum())  # so it also comes as late, on average


def test_receptors_of_one_kind_are_merged_for_a_chip_with_two():
    model = Neuron(synapses=(Synapse(decay=0.5), Synapse(decay=0.25), Synapse(decay=0.5, gain=2.0)))
    network = layer(model, receptor=2)
    build = nmc.compile(network, toy([Feature.MANY_SYNAPSE_KINDS]), inputs=spikes(network))
    assert build.report.verification.exact and build.metrics["fidelity"] == 1
    assert build.network["out"].model.receptors == 2


@st.composite
def neurons(draw):
    """All numbers are short binary fractions, so that no rewrite rounds anything."""

    def one_of(*values):
        return draw(st.sampled_from(values))

    synapses = tuple(
        Synapse(decay=one_of(0, 0, 0, 0.5), gain=one_of(1, 2, -0.5), bias=one_of(0, 0, 0.25)) for _ in range(3)
    )
    membrane = Linear(
        decay=one_of(1.0, 0.5, 0.0),
        gain=one_of(1.0, 0.5),
        bias=one_of(0, 0.25),
        floor=one_of(-np.inf, -np.inf, -1.0, 0.0),
        initial=one_of(0, 0.5, 5.0),
    )
    firing = Firing(
        threshold=one_of(1.0, 4.0),
        test=one_of(">", ">="),
        reset=one_of("value", "subtract", "subtract-late", "subtract-guarded"),
        refractory=one_of(0, 0, 0, 2),
        multi_spike=one_of(False, False, True),
    )
    return Neuron(synapses=synapses, membrane=membrane, firing=firing)


@st.composite
def networks(draw):
    random, builder = np.random.default_rng(draw(st.integers(0, 2**31))), nmc.NetworkBuilder()
    layers = [builder.input("in", 4), *(builder.add(f"p{n}", 3, draw(neurons())) for n in range(2))]
    lowest = draw(st.sampled_from([0, -2]))
    for source, target, least in ((0, 1, 0), (1, 2, 0), (0, 2, 0), (2, 1, 2))[: draw(st.integers(2, 4))]:
        pre, post, delay = random.integers(0, [[layers[source].size], [3], [draw(st.sampled_from([1, 9]))]], (3, 7))
        weight, receptor = random.integers(lowest, 5, 7) / 4, draw(st.integers(0, 2))
        builder.sparse(layers[source], layers[target], pre, post, weight, delay=least + delay, receptor=receptor)
    return builder.build(layers[-1])


REWRITTEN_EXACTLY = [
    *(Feature.MULTI_SPIKE, Feature.SUBTRACT, Feature.SUBTRACT_LATE, Feature.SUBTRACT_GUARDED),
    *(Feature.FLOOR, Feature.INPUT_BIAS, Feature.MANY_SYNAPSE_KINDS),
]
TIMINGS = [{}, {"delays": (1, 3)}, {"delays": (1, 1), "source_delays": (0, 0)}]


@settings(max_examples=100, suppress_health_check=[HealthCheck.filter_too_much])
@given(networks(), st.sets(st.sampled_from(REWRITTEN_EXACTLY), max_size=3), st.sampled_from(TIMINGS), st.booleans())
def test_a_rewrite_that_gives_no_reason_changes_no_spike(network, without, timing, narrow):
    chip = toy(without, inputs="binary", fan_in=(FanIn("sources", 3),) * narrow, **timing)
    inputs = spikes(network)
    try:
        lowered = lowered_for(chip, network, inputs)
    except nmc.FitError:
        reject()
    before, after = nmc.run(network, inputs), nmc.run(replace(lowered, outputs=network.outputs), inputs)
    assert all(np.array_equal(before[name], after[name]) for name in ("p0", "p1"))
    for projection in lowered.projections:
        least, most = chip.features.delays_from(lowered[projection.source])
        assert least <= projection.delay_range[0] and projection.delay_range[1] <= most
