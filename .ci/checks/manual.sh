#!/usr/bin/env bash
# Build the manual as a site, where a warning or a broken link fails, and search it in headless Chromium.
set -euo pipefail
command -v chromium >/dev/null || { apt-get update -q && apt-get install -y -q chromium; } >/dev/null
pip install -q -e '.[docs]' playwright
python -m pytest -q -m outside tests/manual
