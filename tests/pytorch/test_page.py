import pytest

from tests.manual.test_manual import PYTORCH_PAGE, PYTORCH_WALK_THROUGH, run_python, script


@pytest.mark.outside
def test_the_manuals_page_runs(tmp_path):
    checks = "assert build.metrics['accuracy'] > 0.85 and curve[-1] > 0.85"
    (tmp_path / "page.py").write_text(f"{script(PYTORCH_PAGE)}\n{checks}", encoding="utf-8")
    run_python(["page.py"], tmp_path)


@pytest.mark.outside
def test_the_walk_through_runs(tmp_path):
    checks = "assert run.accuracy > 0.8 and rough.metrics['fidelity'] >= 0.9"
    run_python(["-c", f"{script(PYTORCH_WALK_THROUGH)}\n{checks}"], tmp_path)
