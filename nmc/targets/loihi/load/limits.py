"""Check a core's tables against the chip. The numbers are restated here on purpose."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from nmc.ir.arrays import Array
from nmc.targets.loihi.core import CoreLimits
from nmc.targets.loihi.load.core import ATOMS, CoreTables

WORD_BITS = 64
HEADER_BITS = 10
NXTF_FREE_BITS = 6
"""NxTF adds a word to a row that leaves fewer bits than this free in its last."""


def core_faults(core: CoreTables, limits: CoreLimits, output_slots: int) -> Iterator[str]:
    total, longest = synapse_words(core)
    counts = {
        "compartments": (core.size, limits.compartments),
        "delay slots": (core.size << max(core.delay_bits, 0), limits.delay_slots),
        "input axons": (len(core.input_axons["id"]) + int(_learning_axons(core).sum()), limits.input_axons),
        "output axon slots": (output_slots, limits.output_axons),
        "synapse words": (total, limits.synapse_words),
        "synapse words for one axon": (longest, limits.axon_words),
        "compartment profiles": (len(core.profiles["id"]), limits.compartment_profiles),
        "threshold profiles": (len(core.thresholds), limits.threshold_profiles),
        "synapse formats": (len(core.formats["id"]), limits.synapse_formats),
        "learning rules": (len(set(core.rules.values())), limits.learning_rules),
    }
    for name, (used, limit) in counts.items():
        if used > limit:
            yield f"it has {used:,} {name}, but the limit is {limit:,}"
    fields = _neuron_fields(core), _axon_fields(core, limits), _synapse_fields(core, limits), _learning_fields(core)
    for name, values, legal in itertools.chain(*fields):
        for value in np.atleast_1d(values)[~np.atleast_1d(legal)][:1]:
            yield f"it has {name} {value}, which Loihi cannot store there"


def synapse_words(core: CoreTables) -> tuple[int, int]:
    """The words of the whole core and of its longest row, each row by the larger of nengo-loihi's and NxTF's count."""
    form = {name: column[core.entries["format"]] for name, column in core.formats.items()}
    sparse = form["compression"] == "sparse"
    bits = HEADER_BITS + core.entries["synapses"] * (
        form["weight_bits"] + form["delay_bits"] + sparse * form["index_bits"]
    )
    rows, row = np.unique(core.entries["row"], return_inverse=True)
    nengo = np.bincount(row, np.ceil(bits / WORD_BITS))
    packed = np.bincount(row, bits + ~sparse * form["index_bits"])
    free_bits = -packed % WORD_BITS
    words = np.maximum(nengo, np.ceil(packed / WORD_BITS) + (free_bits < NXTF_FREE_BITS))
    # The rows of a block are padded to its longest.
    blocks, block = np.unique(rows // ATOMS, return_inverse=True)
    longest, atoms = np.zeros((2, len(blocks)))
    np.maximum.at(longest, block, words)
    np.maximum.at(atoms, block, rows % ATOMS + 1)
    return int(longest @ atoms), int(longest.max(initial=0))


Checked = tuple[str, Array | int, Array | bool]


def _within(name: str, values: Array | int, low: int, high: Array | int) -> Checked:
    return name, values, np.asarray((low <= values) & (values <= high))


def _neuron_fields(core: CoreTables) -> Iterator[Checked]:
    yield "vmin", core.vmin, core.vmin in [1 - 2**n for n in range(24)]
    yield "vmax", core.vmax, core.vmax in [2 ** (9 + 2 * p) - 1 for p in range(8)]
    yield _within("delay_bits", core.delay_bits, 3, 6)
    yield _within("decay_u", core.profiles["decay_u"], 0, 4095)
    yield _within("decay_v", core.profiles["decay_v"], 0, 4095)
    yield _within("refractory", core.profiles["refractory"], 1, 63)
    yield _within("the threshold mantissa", core.thresholds, 1, 131_071)
    yield _within("bias_mantissa", core.compartments["bias_mantissa"], -4095, 4095)
    yield _within("bias_exponent", core.compartments["bias_exponent"], 0, 7)
    for name in ("u", "v"):
        yield _within(name, core.compartments[name], -(2**23), 2**23 - 1)


def _axon_fields(core: CoreTables, limits: CoreLimits) -> Iterator[Checked]:
    axons = core.input_axons
    pop16 = axons["type"] == "pop16"
    yield _within("the base", axons["base"], 0, 255)
    yield "the pop16 base", axons["base"][pop16], axons["base"][pop16] % 4 == 0
    yield _within("the pop16 axon", axons["id"][pop16], 0, limits.input_axons // 4 - 1)


def _learning_axons(core: CoreTables) -> Array:
    return np.isin(core.input_axons["block"], core.entries["row"][core.plastic(core.entries)] // ATOMS)


def _learning_fields(core: CoreTables) -> Iterator[Checked]:
    kind, block = (core.input_axons[name][_learning_axons(core)] for name in ("type", "block"))
    yield "a learning axon of type", kind, kind == "discrete"
    yield "several axons on the plastic block", block, np.bincount(block)[block] == 1
    for form, rule in core.rules.items():
        sign, bits = core.formats["sign"][form], core.formats["weight_bits"][form]
        yield "a learning format of sign", sign, sign != "mixed"
        yield "a learning format with weight_bits", bits, bits == 8
        yield _within("the impulse", np.array([rule.x_impulse, rule.y_impulse]), 0, 127)
        yield _within("the trace's tau", np.array([rule.x_tau, rule.y_tau]), 1, 255)
        yield _within("the rule's mantissa", np.array([rule.x_mantissa, rule.y_mantissa]), -8, 7)
        yield _within("the rule's exponent", np.array([rule.x_exponent, rule.y_exponent]), -7, 8)


def _synapse_fields(core: CoreTables, limits: CoreLimits) -> Iterator[Checked]:
    formats, synapses = core.formats, core.synapses
    yield _within("the weight exponent", formats["exponent"], -7, 7)
    yield "weight_bits", formats["weight_bits"], np.isin(formats["weight_bits"], (1, 2, 3, 4, 5, 6, 8))
    yield _within("a format with delay_bits", formats["delay_bits"], 0, core.delay_bits)
    yield _within("index_bits", formats["index_bits"], 6, max((limits.compartments - 1).bit_length(), 10))
    yield _within("an entry of length", core.entries["synapses"], 1, 60)
    own, mantissa = synapses["format"], synapses["mantissa"]
    mixed = formats["sign"] == "mixed"
    step = (2 ** np.clip(8 - formats["weight_bits"] + mixed, 0, 9))[own]
    low = np.where(mixed, -256, -255 * (formats["sign"] == "inhibitory"))[own]
    high = (255 * (formats["sign"] != "inhibitory"))[own]
    yield "the weight", mantissa, (mantissa & step - 1 == 0) & (low <= mantissa) & (mantissa <= high)
    longest = np.minimum(2.0 ** formats["delay_bits"] - 1, 2.0**core.delay_bits - 2)
    yield _within("the delay", synapses["delay"], 0, longest[own])
    yield _within("the index", synapses["index"], 0, (2.0 ** formats["index_bits"] - 1)[own])
