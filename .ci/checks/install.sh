#!/usr/bin/env bash
# Install outside the checkout, from a wheel on Python 3.11 and from a git URL on 3.13, and compile both examples.
set -euo pipefail
repository=$PWD
cd "$CI_SCRATCH"
unset PYTHONPATH

interpreter() {
    local found
    for found in $(type -ap "python$1") "$HOME"/.pyenv/versions/"$1".*/bin/python; do
        "$found" -c 'import ensurepip' 2>/dev/null && echo "$found" && return
    done
    micromamba create -q -y -p "$CI_SCRATCH/python$1" -c conda-forge "python=$1" >&2
    echo "$CI_SCRATCH/python$1/bin/python"
}

# Root ignores file modes unless it gives up that right.
obeying_modes() { if [ "$(id -u)" = 0 ]; then setpriv --bounding-set=-dac_override "$@"; else "$@"; fi; }

try() {
    local python
    python=$(interpreter "$1")
    mkdir "installed$1" && cd "installed$1"
    "$python" -m venv venv
    venv/bin/pip install -q "$2"
    chmod -R a-w venv
    installed() { XDG_CACHE_HOME=$PWD/cache obeying_modes venv/bin/nmc "$@"; }

    installed example . --name digits_cnn
    installed compile digits_cnn.nir --inputs digits_cnn_inputs.npz --labels digits_cnn_labels.npy \
        --target loihi -o build | grep "^verified exact"
    installed check build --min cores=24 --min accuracy=0.95

    installed example .
    for target in mesh loihi spinnaker "truenorth --approximate" crossbar; do
        # shellcheck disable=SC2086
        installed compile digits.nir --inputs digits_inputs.npy --target $target -o build | grep "^verified exact"
    done
    installed compare digits.nir --inputs digits_inputs.npy --target mesh --target loihi -o comparison
    test -z "$(find venv -path '*/nmc/*' -name '*.nbc')"
}

pip wheel -q --no-deps -w wheel "$repository"
try 3.11 "$CI_SCRATCH"/wheel/nmc-*.whl &
wheel=$!
try 3.13 "git+file://$repository" &
git=$!
wait $wheel
wait $git

# numba infers types from bytecode, which differs between Pythons, so every kernel must run on the newer one too.
"$(interpreter 3.13)" -m venv tests3.13
tests3.13/bin/pip install -q -e "${repository}[test]"
cd "$repository"
"$CI_SCRATCH/tests3.13/bin/pytest" -q -n 2
