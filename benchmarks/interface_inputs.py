"""The seeded inputs of benchmarks.interfaces. Each is written to the current folder when it is first asked for."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import h5py
import networkx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

import nmc

SAMPLES, STEPS, CLASSES = 4, 50, 10
FAN_OUT = 50
EDGES, TEXT_EDGES = 100_000, 10_000
"""At scale 1. Markup takes so many more bytes for an edge that its graphs are smaller."""

PYNN_SCRIPT = """
import nmc.pynn as sim

sim.setup(timestep=1.0, target="spinnaker")
noise = sim.Population({size} // 5, sim.SpikeSourcePoisson(rate=20.0))
cells = sim.Population({size}, sim.IF_curr_exp(tau_refrac=2.0))
for source, weight in ((noise, 0.4), (cells, 0.02)):
    connector = sim.FixedNumberPreConnector(20, rng=sim.NumpyRNG(seed=1))
    sim.Projection(source, cells, connector, sim.StaticSynapse(weight=weight, delay=2.0))
cells.record("spikes")
sim.run(200.0)
list(cells.get_data().segments[0].spiketrains)
sim.end()
"""
SWEEP_GRID = {"core.neurons": [128, 256], "partitioner": ["multilevel", "sequential"]}


@dataclass(frozen=True, eq=False)
class Inputs:
    scale: int
    image: tuple[int, int]
    """Its area is in proportion to the scale."""

    @property
    def random(self):
        return np.random.default_rng(self.scale)

    @cached_property
    def cnn(self):
        """Three convolutions with small whole weights, which every chip of many cores can run exactly."""
        random, builder, (height, width) = self.random, nmc.NetworkBuilder(), self.image
        last = builder.input("image", (2, height, width))
        for number, (channels, stride) in enumerate([(4, 1), (8, 2), (6, 2)]):
            height, width = height // stride, width // stride
            layer = builder.add(f"layer{number}", (channels, height, width), nmc.IF(4.0))
            builder.conv(last, layer, random.choice([-1.0, 1.0, 1.0], (channels, last.shape[0], 3, 3)), stride, 1)
            last = layer
        nmc.save_nir(builder.build(last), "cnn.nir")
        return "cnn.nir"

    @cached_property
    def spikes(self):
        return _saved("spikes.npy", self.random.random((SAMPLES, STEPS, 2, *self.image)) < 0.03)

    @cached_property
    def values(self):
        return _saved("values.npy", self.random.random((SAMPLES, 2, *self.image), np.float32) / 10)

    @cached_property
    def labels(self):
        return _saved("labels.npy", self.random.integers(CLASSES, size=SAMPLES))

    @cache  # noqa: B019  (there are two instances, which live as long as the benchmark)
    def perceptron(self, inputs, hidden, steps=STEPS):
        """A network and its spikes. Each input reaches all hidden neurons, and each of those one of four outputs."""
        random, builder, name = self.random, nmc.NetworkBuilder(), f"perceptron-{inputs}-{hidden}-{steps}"
        source, middle = builder.input("in", inputs), builder.add("hidden", hidden, nmc.IF(4.0))
        output, each = builder.add("out", 4, nmc.IF(4.0)), np.arange(min(hidden, 128))
        builder.dense(source, middle, random.choice([-1.0, 1.0], (hidden, inputs)))
        builder.sparse(middle, output, each, each % 4, 1.0)
        nmc.save(builder.build(output), f"{name}.npz")
        return f"{name}.npz", _saved(f"{name}.npy", random.random((SAMPLES, steps, inputs)) < min(0.1, 8 / inputs))

    def edges(self, count):
        pre, post = self.random.integers(count * self.scale // FAN_OUT, size=(2, count * self.scale))
        return pd.DataFrame({"pre": pre, "post": post, "weight": self.random.random(len(pre)).round(3) + 0.001})

    def graph(self, name):
        """A random graph in the format of that name."""
        GRAPH_WRITERS[name](self.edges(TEXT_EDGES if name in MARKUP else EDGES), name)
        return name

    @cached_property
    def pynn_script(self):
        Path("script.py").write_text(PYNN_SCRIPT.format(size=500 * self.scale))
        return "script.py"

    @cached_property
    def sweep_spec(self):
        lines = [f'network = "{self.cnn}"', f'inputs = "{self.spikes}"', "[grid]"]
        Path("sweep.toml").write_text("\n".join(lines + [f"{k} = {json.dumps(v)}" for k, v in SWEEP_GRID.items()]))
        return "sweep.toml"

    def module(self, activation):
        """The layers of `cnn` in PyTorch, and a classifier."""
        import torch

        torch.manual_seed(0)
        layers = []
        for before, after, stride in [(2, 4, 1), (4, 8, 2), (8, 6, 2)]:
            layers += [torch.nn.Conv2d(before, after, 3, stride, 1), activation()]
        classifier = torch.nn.Linear(6 * self.image[0] * self.image[1] // 16, CLASSES)
        return torch.nn.Sequential(*layers, torch.nn.Flatten(), classifier).eval()

    @cached_property
    def onnx(self):
        import torch

        example = torch.from_numpy(np.load(self.values))
        torch.onnx.export(self.module(torch.nn.ReLU), example[:1], "relu.onnx", dynamo=False)
        return "relu.onnx"


def _saved(name, array):
    np.save(name, array)
    return name


def _named(edges):
    return edges.assign(**{end: "cell_" + edges[end].astype(str) for end in ("pre", "post")})


def _size(edges):
    return len(edges) // FAN_OUT


def _matrix(edges):
    return scipy.sparse.coo_array((edges.weight, (edges.pre, edges.post)), (_size(edges), _size(edges))).tocsr()


def _write_graphml(edges, name):
    networkx.write_graphml(networkx.from_pandas_edgelist(edges, "pre", "post", "weight", networkx.DiGraph), name)


def _write_sanafe(edges, name):
    lines = ["network:", f"  groups: [{{name: cells, neurons: [0..{_size(edges) - 1}]}}]", "  edges:"]
    lines += [f"  - cells.{pre} -> cells.{post}: [weight: {weight}]" for _, pre, post, weight in edges.itertuples()]
    Path(name).write_text("\n".join(lines))


def _write_statistics(edges, name):
    table = {"populations": ["cells"], "neurons": [_size(edges)], "synapse_count": [[len(edges)]]}
    Path(name).write_text(json.dumps(table))


def _write_own(edges, name):
    nmc.save(nmc.load(edges, neuron="if"), name)


def _write_carlsim(edges, name):
    def words(*numbers):
        return np.array(numbers, "<i4").tobytes()

    size, synapses = _size(edges), np.zeros((len(edges), 8), "<i4")
    synapses[:, 2], synapses[:, 3], synapses[:, 7] = edges.pre, edges.post, 1
    synapses[:, 5] = synapses[:, 6] = edges.weight.to_numpy("<f4").view("<i4")
    header = words(294338571) + np.array([0.3, 0, 0], "<f4").tobytes() + words(size, 1)
    group = words(0, size - 1, size, 1, 1) + b"cells".ljust(100, b"\0")
    Path(name).write_bytes(header + group + words(1, len(edges)) + synapses.tobytes())


def _write_sonata(edges, name):
    folder, size = Path(name), _size(edges)
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / "net.h5", "w") as file:
        file["nodes/cells/node_id"], file["nodes/cells/node_type_id"] = np.arange(size), np.ones(size, int)
        group = file.create_group("edges/links")
        for end, ids in (("source", edges.pre), ("target", edges.post)):
            group.create_dataset(f"{end}_node_id", data=ids).attrs["node_population"] = "cells"
        group["edge_type_id"], group["edge_group_id"] = np.ones(len(edges), int), np.zeros(len(edges), int)
        group["edge_group_index"], group["0/syn_weight"] = np.arange(len(edges)), edges.weight
    (folder / "nodes.csv").write_text("node_type_id model_type model_template\n1 point_neuron nest:iaf_psc_exp\n")
    (folder / "edges.csv").write_text("edge_type_id delay\n1 1.5\n")
    parts = {
        f"{kind}s": [{f"{kind}s_file": "net.h5", f"{kind}_types_file": f"{kind}s.csv"}] for kind in ("node", "edge")
    }
    (folder / "config.json").write_text(json.dumps({"run": {"dt": 0.5, "tstop": 20}, "networks": parts}))


GRAPH_WRITERS = {
    "nmc.npz": _write_own,
    "edges.npz": lambda edges, name: np.savez(name, **edges),
    "ids.csv": lambda edges, name: edges.to_csv(name, index=False),
    "names.csv": lambda edges, name: _named(edges).to_csv(name, index=False),
    "names.parquet": lambda edges, name: _named(edges).to_parquet(name),
    "scipy.npz": lambda edges, name: scipy.sparse.save_npz(name, _matrix(edges)),
    "matrix.mtx": lambda edges, name: scipy.io.mmwrite(name, _matrix(edges)),
    "graph.graphml": _write_graphml,
    "sanafe.yaml": _write_sanafe,
    "statistics.json": _write_statistics,
    "carlsim.dat": _write_carlsim,
    "sonata": _write_sonata,
}
MARKUP = ("graph.graphml", "sanafe.yaml")
