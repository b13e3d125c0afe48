# Copy to .github/workflows/mapping.yml. It fails a pull request whose network maps worse than the committed baseline.
# requirements.txt should pin nmc to one commit. Make the baseline by running the check once with --accept.
name: mapping
on:
  pull_request:
  push:
    branches: [main] # a pull request can use the kernels that its base branch has cached
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    env:
      NUMBA_CACHE_DIR: ${{ github.workspace }}/.kernels
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      # Compiled kernels depend on the versions of Python, nmc, numba, llvmlite and numpy, and on the processor.
      # nmc never uses one that does not match, so a stale cache costs only time.
      - name: Name the kernels that this runner needs
        id: kernels
        run: |
          digest=$({ python -VV; pip freeze; grep -E '^(model name|flags)' /proc/cpuinfo | sort -u; } | sha256sum)
          echo "key=nmc-kernels-${digest:0:32}" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: ${{ env.NUMBA_CACHE_DIR }}
          key: ${{ steps.kernels.outputs.key }}-${{ hashFiles('.github/workflows/mapping.yml') }}
      - name: Get the network (replace this with your own export)
        run: nmc example model
      - run: nmc compile model/digits.nir --inputs model/digits_inputs.npy --target loihi --max cores=4 -o build
      - run: nmc check build --baseline baseline.json --max cores=4 --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: mapping-report
          path: |
            build/report.html
            junit.xml
