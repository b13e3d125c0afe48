"""The emitted files against Lava's own learning engine, bit for bit. LAVA_PYTHON names a Python that has Lava."""

import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import nmc
from tests.loihi.networks import learning, matrix, stdp

pytestmark = pytest.mark.outside

MULTIPLIES = {"potentiation_exponent": 1, "depression_exponent": 1}
RULES = {
    "additive": [stdp()],
    "multiplicative": [stdp(**MULTIPLIES)],
    "mixed and slow": [stdp(depression_exponent=1, potentiation=0.002, depression=0.003, pre_decay=0.98)],
    "saturating": [stdp(potentiation=0.9, depression=0.9)],
    "anti-Hebbian": [stdp(potentiation=-0.03, depression=-0.02)],
    "above a weakest weight": [stdp(weakest=0.05)],
    "with inhibition": [stdp(strongest=0.5), stdp(strongest=-0.125, pre_decay=0.7)],
    "with multiplicative inhibition": [stdp(strongest=0.5), stdp(strongest=-0.25, **MULTIPLIES)],
}


def link(projection, run):
    levels, rule = matrix(projection) / 64, projection.plasticity
    exponent = rule.weight_exponent if rule else max(int(np.abs(levels).max()).bit_length() - 8, 0)
    assert exponent >= 0, "below 0 Lava rounds a sum, and the chip each weight"
    return {
        "mantissas": (levels / 2**exponent).astype(int).tolist(),
        "exponent": exponent,
        "rule": asdict(rule) if rule else None,
        "spikes": run.rasters[projection.source].to_dense()[0].astype(int).tolist(),
    }


def in_lava(run, folder):
    model, fired = run.network["cells"].model, run.rasters["cells"]
    layer = {
        "size": fired.size,
        "steps": fired.steps,
        "neuron": {"du": int(model.current_leak) - 1, "dv": int(model.leak), "vth": int(model.threshold)},
        "links": [link(projection, run) for projection in run.network.projections],
    }
    (folder / "layer.json").write_text(json.dumps(layer))
    script = Path(__file__).with_name("lava_oracle.py")
    command = [os.environ["LAVA_PYTHON"], script, folder / "layer.json", folder / "result.json"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"PYTHONPATH": ""})
    return json.loads((folder / "result.json").read_text())


@pytest.mark.skipif("LAVA_PYTHON" not in os.environ, reason="LAVA_PYTHON is not set")
@pytest.mark.parametrize("name", RULES)
def test_every_spike_and_final_weight(name, tmp_path):
    network, inputs = learning(*RULES[name], seed=list(RULES).index(name))
    inputs[:, 60:90] = 0  # traces decay through a silence
    options = {"approximate": True, "min_fidelity": 0, "effort": "fast", "settings": {"core.compartments": 5}}
    run = nmc.run(nmc.compile(network, "loihi", inputs=inputs, out=tmp_path / "build", **options), inputs[:1])
    lava = in_lava(run, tmp_path)
    assert np.sum(lava["spikes"]) > 50
    assert np.array_equal(lava["spikes"], run.rasters["cells"].to_dense()[0])
    initial = [projection for projection in run.network.projections if projection.plasticity]
    for before, after, mantissas in zip(initial, run.learned[0], lava["weights"], strict=True):
        assert np.array_equal(matrix(after) / after.plasticity.unit, mantissas)
        assert np.mean(before.weight != after.weight) > 0.3
