"""Packets that cross between chips, against a recipe that has Mt-KaHyPar partition into chips and then into cores.

`python -m benchmarks.chips [NAME ...]` needs `pip install mtkahypar`. A link between chips costs 100 hops. The recipe
uses as many chips as nmc does, and its chips are placed by nmc's own placer. `fly` and `gesture` need NMC_TEST_DATA.
"""

import argparse
import math
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import nmc
from benchmarks.workloads import FAMILIES, Workload, workload
from nmc.ir.mapping import Problem
from nmc.ir.spikes import Activity
from nmc.passes.csr import Csr
from nmc.passes.partition.limits import legalise
from nmc.passes.place.task import placement
from nmc.passes.traffic import build_traffic
from tests import public

HOP_PJ = 1.7 + 3.5
MACHINES = {"cube": (3, 3), "communities": (2, 4), "pooled": (3, 3), "plane": (3, 4), "strided": (5, 3)}
MACHINES |= {"perceptron": (2, 3), "hubs": (4, 3), "fly": (2, 4), "gesture": (3, 3)}
"""The routers along one side of a chip, and the chips along one side of the machine."""
IMBALANCE = 0.03


def public_workload(name):
    """The larval fly's connectome with seeded spike counts, or the DVS gesture network with its recorded ones."""
    data = Path(os.environ["NMC_TEST_DATA"])
    if name == "fly":
        network = nmc.load(data / "connectomes/drosophila_larva_edgelist.csv")
        rng, core = np.random.default_rng(0), {"neurons": 256, "axons": 1024}
        activity = Activity(rng.poisson(rng.lognormal(2.0, 1.0, network.neurons)), 100)
    else:
        network, core = public.dvs_gesture(data), {"neurons": 1024, "axons": 4096, "synapses": 131_072}
        activity = nmc.run(network, steps=100).activity()
    return Workload(replace(network, activity=replace(activity, rasters=None)), core)


def machine(work, name):
    side, chips = MACHINES[name]
    mesh = {"mesh.chip": [side, side], "mesh.width": side * chips, "mesh.height": side * chips}
    limits = {f"core.{name}": limit for name, limit in work.core.items()}
    return nmc.target("mesh", mesh | limits | {"cost.chip_link_pj": 100 * HOP_PJ})


def kahypar(tool, traffic, members, weight, parts):
    """A part for each of these vertices, with the fewest packets between parts."""
    import mtkahypar

    number = np.full(traffic.vertices, -1)
    number[members] = np.arange(len(members))
    ends = (
        np.append(pins, source)
        for pins, source in zip(np.split(traffic.pins, traffic.start[1:-1]), traffic.source, strict=True)
    )
    nets = [
        (np.unique(number[own][number[own] >= 0]).tolist(), int(rate) + 1)
        for own, rate in zip(ends, traffic.rate, strict=True)
    ]
    nets = [net for net in nets if len(net[0]) > 1]
    if not nets:
        return np.arange(len(members)) % parts
    pins, rates = zip(*nets, strict=True)
    context = tool.context_from_preset(mtkahypar.PresetType.DEFAULT)
    context.set_partitioning_parameters(parts, IMBALANCE, mtkahypar.Objective.KM1)
    graph = tool.create_hypergraph(context, len(members), len(pins), pins, weight[members].tolist(), rates)
    return np.array(graph.partition(context).get_partition())


def recipe(tool, network, target, chips):
    """The crossings, and the most cores that one chip needs. A chip that needs too many is let off.

    Mt-KaHyPar cannot state a limit on axons, so it is tried with the fewest cores and with all that a chip has.
    """
    return min(divided(tool, network, target, chips, all_cores) for all_cores in (False, True))


def divided(tool, network, target, chips, all_cores):
    problem = Problem(
        network, network.activity, target.demands(network, network.activity), target, objective="noc-energy"
    )
    traffic, (side, _) = build_traffic(problem, grain=0), target.mesh.chip
    weight = np.ceil(1000 * (traffic.per_vertex / traffic.limit).max(axis=1)).astype(int)
    chip = kahypar(tool, traffic, np.arange(traffic.vertices), weight, chips)
    cluster = np.empty(traffic.vertices, np.int32)
    for number in range(chips):
        members = np.flatnonzero(chip == number)
        cores = min(math.ceil(weight[members].sum() / 1000 * (1 + IMBALANCE)), side * side)
        cores = side * side if all_cores else cores
        cluster[members] = number * side * side + kahypar(tool, traffic, members, weight, max(cores, 2))
    cluster = legalise(traffic, problem, cluster)
    chip_of_cluster = np.empty(cluster.max() + 1, int)
    chip_of_cluster[cluster] = chip
    roomy = Problem(network, network.activity, problem.demands, nmc.target("mesh"), objective="noc-energy")
    flows = placement(roomy, traffic, cluster).flows
    source, sink = chip_of_cluster[flows.row_of_entries()], chip_of_cluster[flows.column]
    between = Csr.from_entries((chips, chips), source, sink, flows.value).dense()
    across = target.mesh.width // side
    placed = nmc.place(between, nmc.target("mesh", {"mesh.width": across, "mesh.height": across}), effort="normal")
    return placed.link_passes, np.bincount(chip_of_cluster).max()


def main():
    import mtkahypar

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MACHINES))
    parser.add_argument("--objective", default="noc-energy")
    tool, arguments = mtkahypar.initialize(1, False), parser.parse_args()
    objective = arguments.objective
    for name in arguments.names:
        work = workload(name) if name in FAMILIES else public_workload(name)
        target, began = machine(work, name), time.process_time()
        plain = nmc.map(work.network, target, objective=objective, passes="relay-between-chips=").metrics
        seconds, relayed = time.process_time() - began, nmc.map(work.network, target, objective=objective).metrics
        theirs, fullest = recipe(tool, work.network, target, int(plain["chips"]))
        print(
            f"{name:12} {plain['chips']:2.0f} chips: {plain['chip_crossings'] / theirs:.2f} of the recipe's "
            f"{theirs:,.0f} crossings in {seconds:.1f} s of CPU, and {relayed['chip_crossings'] / theirs:.2f} with "
            f"relays, for {relayed['total_energy_pj'] / plain['total_energy_pj']:.2f} of the energy. The recipe's "
            f"fullest chip needs {fullest} of {math.prod(target.mesh.chip)} cores",
            flush=True,
        )


if __name__ == "__main__":
    main()
