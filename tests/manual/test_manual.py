"""Every `sh` and `python` block of the manual, and every example, runs in an empty folder."""

import os
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import pytest

import nmc

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTORCH_PAGE = ROOT / "docs/pytorch.md"
PYTORCH_WALK_THROUGH = ROOT / "docs/tutorial-pytorch.md"
NEED_FRAMEWORKS = (PYTORCH_PAGE, PYTORCH_WALK_THROUGH)
"""tests/pytorch runs these."""
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.name != "train_digits_cnn.py"]
"""That one needs PyTorch, so tests/pytorch runs it."""


def run_python(arguments, folder):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


def script(page):
    return program(page.read_text(encoding="utf-8"))


def program(text):
    """The blocks as one program, so that later ones see the names and files of earlier ones."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", text, re.S | re.M)
    shell = "__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {!r}], check=True)"
    return "\n".join(shell.format(code) if language == "sh" else code for language, code in blocks)


def run_blocks(text, folder):
    code = program(text)
    assert code, "there is no block to run"
    (folder / "page.py").write_text(code, encoding="utf-8")
    run_python(["page.py"], folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if script(page) and page not in NEED_FRAMEWORKS], ids=lambda page: page.name
)
def test_the_page_runs(page, tmp_path):
    run_blocks(page.read_text(encoding="utf-8"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_runs(example, tmp_path):
    run_python([example], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"out"}


@pytest.mark.slow
def test_the_workflow_passes_on_its_own_baseline(tmp_path):
    commands = re.findall(r"run: (nmc .*)", (ROOT / "examples/github-workflow.yml").read_text())
    *building, check = commands
    steps = "\n".join([*building, f"{check} --accept", check])
    run_blocks(f"```sh\nGITHUB_STEP_SUMMARY=summary.md\n{steps}\n```", tmp_path)
    assert "checks passed" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text(encoding="utf-8")


def test_help_on_the_package_needs_no_extra():
    assert "nmc.compile" in pydoc.render_doc(nmc)
