"""A verdict as JUnit XML and as Markdown."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from nmc.report.gate import Verdict
from nmc.report.wording import printable

TITLE = "nmc check"


def junit(outcome: Verdict | Exception) -> str:
    """A check that could not run is an error case, so that a CI page never shows a stale pass."""
    suite = ElementTree.Element("testsuite", name=TITLE)
    if isinstance(outcome, Exception):
        case = ElementTree.SubElement(suite, "testcase", classname="nmc", name="check")
        ElementTree.SubElement(case, "error", message=printable(str(outcome)))
    else:
        for finding in filter(lambda finding: finding.rule, outcome.findings):
            name = printable(f"{finding.metric} {finding.rule}")
            case = ElementTree.SubElement(suite, "testcase", classname="nmc", name=name)
            if not finding.passed:
                message = f"{finding.metric} is {finding.value:,.6g} {finding.change}".strip()
                ElementTree.SubElement(case, "failure", message=printable(message))
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode") + "\n"


def markdown(outcome: Verdict | Exception) -> str:
    if isinstance(outcome, Exception):
        return f"### {TITLE}: error\n\n{_escaped(str(outcome))}\n"
    header, *rows = (" | ".join(map(_escaped, row)) for row in outcome.rows())
    table = "".join(f"| {line} |\n" for line in (header, "--- | ---: | ---: | ---: | --- | ---", *rows))
    return f"### {TITLE}: {outcome.headline}\n\n{table}"


def _escaped(text: str) -> str:
    """An underscore inside a word is plain text already."""
    return re.sub(r"[\\`*\[\]<>|&!#~$@:]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
