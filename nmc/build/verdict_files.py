"""The files that `nmc check --junit` and `--markdown` write."""

from __future__ import annotations

import os
from pathlib import Path

from nmc.build.folder import claim_file, opens_with
from nmc.errors import InputError
from nmc.report import gate_formats
from nmc.report.gate import Verdict

_MARKDOWN_SUFFIXES = (".md", ".markdown")
_JUNIT_OPENING = f'<testsuite name="{gate_formats.TITLE}"'
_MARKDOWN_OPENING = f"### {gate_formats.TITLE}"


def claim(junit: Path | None, markdown: Path | None, baseline: Path | None) -> None:
    """JUnit may replace only an earlier result, and Markdown is added only to Markdown. Pipes take either."""
    files = [path.resolve() for path in (junit, markdown, baseline) if path and not _is_stream(path)]
    if len(set(files)) < len(files):
        raise InputError("--junit, --markdown and --baseline need a file each")
    if junit and not _is_stream(junit):
        claim_file(junit, lambda path: opens_with(path, _JUNIT_OPENING), "a result of `nmc check`", "--junit")
    if markdown and not _is_stream(markdown):
        claim_file(markdown, _is_markdown, "a Markdown file", "--markdown")


def publish(outcome: Verdict | Exception, junit: Path | None, markdown: Path | None) -> None:
    for path, mode, render in ((junit, "w", gate_formats.junit), (markdown, "a", gate_formats.markdown)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a" if _is_stream(path) else mode, encoding="utf-8") as file:
                file.write(render(outcome))


def _is_stream(path: Path) -> bool:
    """Standard output counts even when the shell has sent it to a file."""
    return path.is_fifo() or path.is_char_device() or path in (Path("/dev/stdout"), Path("/dev/stderr"))


def _is_markdown(path: Path) -> bool:
    """GitHub's summary of a job has no suffix."""
    named = path.suffix.lower() in _MARKDOWN_SUFFIXES or str(path) == os.environ.get("GITHUB_STEP_SUMMARY")
    return named or opens_with(path, _MARKDOWN_OPENING)
