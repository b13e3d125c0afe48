"""How long whole processes take: the help, the very first run, and later ones, which find their kernels cached."""

import argparse
import compileall
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import nmc
from benchmarks.timing import best_of, command, data_folder
from tests.public import EXAMPLE_TARGETS

OWN_CHECKOUT = Path(nmc.__file__).parents[1]


def fly(folder):
    return "map", data_folder().absolute() / "connectomes" / "drosophila_larva_edgelist.csv"


def readme(folder):
    example = nmc.example("digits_cnn")
    return "compile", example.network, "--inputs", example.inputs, "--labels", example.labels, "--target", "loihi"


def digits(target, folder):
    """On 20 samples."""
    example = nmc.example()
    np.save(folder / "inputs.npy", np.load(example.inputs)[:20])
    words = "compile", example.network, "--inputs", folder / "inputs.npy", "--target", target
    return (*words, "--approximate") if target == "truenorth" else words


JOBS = {"fly": fly, "readme": readme} | {f"digits-{target}": partial(digits, target) for target in EXAMPLE_TARGETS}


def first_and_later(job, checkout):
    with tempfile.TemporaryDirectory() as folder:
        places = {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder, "PYTHONPATH": str(checkout)}
        run = partial(command, *job(Path(folder)), "-o", Path(folder, "out"), PYTHONSAFEPATH="1", **places)
        return best_of(1, run)[0], best_of(3, run)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"some of {', '.join(JOBS)}")
    parser.add_argument("--against", type=Path, help="a checkout of another version, which is timed as well")
    options = parser.parse_args()
    checkouts = {"": OWN_CHECKOUT} | ({", other version": options.against.absolute()} if options.against else {})
    for checkout in checkouts.values():
        compileall.compile_dir(checkout / "nmc", quiet=1)
    print(f"nmc --help: {best_of(5, partial(command, '--help'))[0]:.2f} s")
    for name in options.jobs:
        for label, checkout in checkouts.items():
            first, later = first_and_later(JOBS[name], checkout)
            print(f"{name}{label}: {first:.1f} s with empty caches, then {later:.2f} s", flush=True)
