"""A first run has a helper process compile kernels ahead of it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nmc
from nmc.cli import rehearsal
from nmc.passes.joint.rehearsal import annealer_signatures

WAITER = """
import sys
from nmc.jit import claims

with claims.shared_through(int(sys.argv[1])):
    claims.claim("another kernel")
    print("free", flush=True)
    claims.claim("kernel")
    print(open(sys.argv[2]).read())
"""


def test_the_helper_compiles_the_annealer_for_the_types_of_a_real_search():
    ring = np.roll(np.eye(40), 1, axis=1)
    nmc.map(ring, settings={"core.neurons": 8}, effort="fast")
    for kernel, signature in annealer_signatures().items():
        assert signature in kernel.signatures, "nmc/passes/joint/rehearsal.py must follow the annealer's records"


@pytest.mark.parametrize("stage", ["map", "compile"])
def test_the_rehearsal_reaches_the_routers(stage):
    assert rehearsal.rehearse_build(stage, "mesh").metrics["packets"] > 0


@pytest.mark.skipif(os.name == "nt", reason="Windows has no helper")
def test_a_claimed_kernel_is_waited_for_and_no_other(tmp_path):
    from nmc.jit import claims

    with (tmp_path / "claims").open("wb") as shared, claims.shared_through(shared.fileno()):
        claims.claim("kernel")
        words = [sys.executable, "-c", WAITER, str(shared.fileno()), tmp_path / "kernel"]
        with subprocess.Popen(words, pass_fds=[shared.fileno()], stdout=subprocess.PIPE, text=True) as waiter:
            assert waiter.stdout.readline() == "free\n"
            (tmp_path / "kernel").write_text("compiled")
            claims.release("kernel")
            assert waiter.stdout.read() == "compiled\n"
