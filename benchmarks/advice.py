"""Follow each piece of a report's advice, and set the result beside the estimate. `python -m benchmarks.advice`"""

from __future__ import annotations

import statistics
import sys
from typing import Any

import numpy as np

import nmc
from nmc.report.advice import flags
from nmc.report.schema import AIMS

SAMPLES = 8
SMALL = {"core.neurons": 16}
SHARED = SMALL | {"mesh.width": 2, "mesh.height": 1, "dram.pj_per_bit": 11}
CASES: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
    "one core": ("digits", "mesh", {}, {}),
    "small cores": ("digits", "mesh", SMALL, {}),
    "front": ("digits", "mesh", SMALL, {"front": True}),
    "least traffic": ("digits", "mesh", SMALL, {"objective": "noc-energy"}),
    "sequential": ("digits", "mesh", SMALL, {"partitioner": "sequential"}),
    "tree": ("digits", "mesh", SMALL | {"fabric.kind": "tree"}, {}),
    "slow bus": ("digits", "mesh", SMALL | {"fabric.kind": "bus", "noc.link_interval": 16}, {}),
    "shared cores": ("digits", "mesh", SHARED | {"dram.bits_per_ns": 64}, {}),
    "slow memory": ("digits", "mesh", SHARED | {"dram.bits_per_ns": 0.5}, {}),
    **{
        kind: ("digits", kind, {}, {})
        for kind in ("loihi", "loihi2", "spinnaker", "spinnaker2", "crossbar", "segmented-bus", "dataflow")
    },
    **{f"CNN on {kind}": ("digits_cnn", kind, {}, {}) for kind in ("mesh", "loihi", "dataflow")},
}


def errors(name: str) -> list[float]:
    """For each change that options and settings can make: the figure that it aims at, over the estimate, less 1."""
    network, target, settings, options = CASES[name]
    example = nmc.example(network)
    stored = np.load(example.inputs)
    inputs = (stored if isinstance(stored, np.ndarray) else next(iter(stored.values())))[:SAMPLES]

    def build(**changes: Any) -> nmc.Build:
        choices = options | {"settings": settings, "min_fidelity": 0} | changes
        return nmc.compile(example.network, target, inputs=inputs, **choices)

    first, found = build(), []
    for advice in filter(flags, first.report.advice):
        metrics = build(settings=settings | advice.settings, **advice.options).metrics
        ratios = (
            f"{metric} {value / first.metrics[metric]:.2f} expected, {metrics[metric] / first.metrics[metric]:.2f} got"
            for metric, value in advice.expected.items()
        )
        print(f"{name}: {advice.change} ({advice.basis}): {'; '.join(ratios)}", flush=True)
        found.append(metrics[AIMS[advice.aim]] / advice.expected[AIMS[advice.aim]] - 1)
    return found


if __name__ == "__main__":
    every = [error for name in sys.argv[1:] or CASES for error in errors(name)]
    print(
        f"{len(every)} changes: the result is a median of {statistics.median(map(abs, every)):.1%} from the estimate, "
        f"at most {max(every):.0%} worse and at most {-min(every):.0%} better"
    )
