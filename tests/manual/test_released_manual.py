"""The code blocks of the manual of 0.1.0 still run, once the changelog's upgrade steps are taken."""

import subprocess
from typing import NamedTuple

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


class Upgrade(NamedTuple):
    step: str
    """Words of the changelog that ask for it."""
    edits: dict[str, str]


UPGRADES = {
    "docs/gate.md": Upgrade(
        "give the compile `--max cores=N` too",
        {
            "digits_inputs.npy -o build": "digits_inputs.npy --max cores=4 -o build",
            'inputs="digits_inputs.npy")': 'inputs="digits_inputs.npy", max={"cores": 4})',
        },
    ),
}


def released(page):
    return subprocess.check_output(["git", "show", f"{RELEASE}:{page}"], cwd=ROOT, encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_CODE)
def test_the_released_page_runs(page, tmp_path):
    text = released(page)
    if upgrade := UPGRADES.get(page):
        assert upgrade.step in " ".join((ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split())
        for old, new in upgrade.edits.items():
            text = text.replace(old, new)
    run_blocks(text, tmp_path)
