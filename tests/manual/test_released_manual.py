"""The code blocks of the manual of 0.1.0 still run, once the changelog's upgrade steps are taken."""

import subprocess

import pytest

from tests.manual.test_manual import ROOT, run_blocks

RELEASE = "5878ae5"
TOPICS = (
    "adding-a-pass",
    "adding-a-target",
    "crossbar",
    "exploration",
    "formats",
    "gate",
    "inputs",
    "loihi",
    "mapper",
    "mapping",
    "mesh-simulator",
    "pynn",
    "spinnaker",
    "truenorth",
    "tutorial",
)
PAGES_WITH_CODE = ["README.md", *(f"docs/{topic}.md" for topic in TOPICS)]

UPGRADES = {}


def released(page):
    return subprocess.check_output(["git", "show", f"{RELEASE}:{page}"], cwd=ROOT, encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_CODE)
def test_the_released_page_runs(page, tmp_path):
    run_blocks(released(page), tmp_path)
