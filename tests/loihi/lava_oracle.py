"""Run one layer that learns in Lava's fixed-point models: python lava_oracle.py LAYER.json RESULT.json"""

import json
import sys
from pathlib import Path

import numpy as np
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.process import Dense, LearningDense
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF
from lava.utils.weightutils import SignMode


def learning_rule(rule):
    to_the_bound = f" * (w {'+' if rule['inhibits'] else '-'} 255)" * rule["x_weighted"]
    depression = f"{rule['y_mantissa']} * 2^{rule['y_exponent']} * x0 * y1" + " * w" * rule["y_weighted"]
    potentiation = f"{rule['x_mantissa']} * 2^{rule['x_exponent']} * y0 * x1" + to_the_bound
    traces = {f"{side}1_{name}": rule[f"{side}_{name}"] for side in "xy" for name in ("impulse", "tau")}
    return Loihi2FLearningRule(dw=f"{depression} + {potentiation}".replace("+ -", "- "), rng_seed=1, **traces)


def run(layer):
    cells = LIF(shape=(layer["size"],), **layer["neuron"])
    recorder, plastic = sink.RingBuffer(shape=(layer["size"],), buffer=layer["steps"]), []
    cells.s_out.connect(recorder.a_in)
    for link in layer["links"]:
        options = {"weights": np.array(link["mantissas"]), "weight_exp": link["exponent"]}
        options["sign_mode"] = SignMode.INHIBITORY if options["weights"].min() < 0 else SignMode.EXCITATORY
        if link["rule"]:
            plastic.append(synapses := LearningDense(learning_rule=learning_rule(link["rule"]), **options))
            cells.s_out.connect(synapses.s_in_bap)
        else:
            synapses = Dense(**options)
        source.RingBuffer(data=np.array(link["spikes"]).T).s_out.connect(synapses.s_in)
        synapses.a_out.connect(cells.a_in)
    try:
        cells.run(RunSteps(layer["steps"]), Loihi2SimCfg(select_tag="fixed_pt"))
        return {"spikes": recorder.data.get().T.tolist(), "weights": [each.weights.get().tolist() for each in plastic]}
    finally:
        cells.stop()


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(run(json.loads(Path(sys.argv[1]).read_text()))))
