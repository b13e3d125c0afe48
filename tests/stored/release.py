"""`python -m tests.stored.release` adds the archive of this release. An old one is never written again."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

import nmc
from nmc.targets.registry import BUILT_IN
from tests.core.networks import layered, spikes

SIZES = (6, 8, 2)
SMALL_CORES = {"core.neurons": 4}
MESH_SETTINGS = {
    "torus": SMALL_CORES | {"fabric.kind": "torus"},
    "tree": SMALL_CORES | {"fabric.kind": "tree"},
    "shared-cores": SMALL_CORES | {"mesh.width": 2, "mesh.height": 1, "dram.pj_per_bit": 11, "dram.bits_per_ns": 64},
}
LEARNING_TARGETS = ("mesh", "loihi", "spinnaker", "crossbar")
PICTURES_AND_PAGES = (".html", ".png", ".svg")


def learning():
    builder = nmc.NetworkBuilder()
    source, cells = builder.input("in", SIZES[0]), builder.add("out", SIZES[0], nmc.CubaLIF(0.9, 0.5))
    rule = nmc.STDP(pre_decay=0.9, post_decay=0.9, potentiation=0.02, depression=0.02)
    builder.sparse(source, cells, np.arange(SIZES[0]), np.arange(SIZES[0]), 0.5, delay=1, plasticity=rule)
    return builder.build(cells)


def write(out):
    network, inputs = layered(sizes=SIZES), out / "inputs.npy"
    np.save(inputs, spikes(network))

    def build(name, network, target, **choices):
        nmc.compile(network, target, inputs=inputs, approximate=True, min_fidelity=0, out=out / name, **choices)
        nmc.run(out / name, inputs, min_fidelity=0, out=out / f"{name}.npz")

    for target in BUILT_IN:
        if target != "outline":
            build(target, network, target)
    for name, settings in MESH_SETTINGS.items():
        build(name, network, "mesh", settings=settings, labels=[0, 1])
    for target in LEARNING_TARGETS:
        build(f"{target}-learning", learning(), target)
    nmc.save(network, out / "network.npz")
    nmc.map(network, settings=SMALL_CORES, inputs=inputs, front=True, out=out / "mapped")
    nmc.sweep(network, {"core.axons": [1, 20]}, jobs=1, out=out / "sweep")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        with zipfile.ZipFile(Path(__file__).with_name(f"{nmc.__version__}.zip"), "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(scratch).rglob("*.*")):
                if path.suffix not in PICTURES_AND_PAGES:
                    archive.write(path, path.relative_to(scratch))
