#!/usr/bin/env bash
# Exported scripts, netx files and learning in Lava's fixed-point models. Lava needs Python 3.10, which conda-forge has.
set -euo pipefail

micromamba create -q -y -p "$CI_SCRATCH/lava" -c conda-forge python=3.10 pip
export LAVA_PYTHON="$CI_SCRATCH/lava/bin/python"
"$LAVA_PYTHON" -m pip install -q --no-compile --no-deps \
    lava-nc==0.10.0 lava-dl==0.6.0 numpy==1.26.4 scipy==1.15.3 asteval==0.9.33 networkx==2.8.7 h5py==3.16.0

python -m pytest -q -m outside tests/loihi2 tests/loihi/test_lava_learning.py
