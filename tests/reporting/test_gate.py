import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nmc
from nmc.report import gate_formats
from nmc.testing import assert_quality
from tests.core.networks import layered, spikes


def mapped(out=None, network=None, steps=30, neurons=8):
    network = network or layered()
    return nmc.map(network, nmc.target("mesh", {"core.neurons": neurons}), inputs=spikes(network, steps=steps), out=out)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("build"))


def scaled(report, **factors):
    metrics = report.metrics | {name: report.metrics[name] * factor for name, factor in factors.items()}
    return report.model_copy(update={"metrics": metrics})


def test_limits_include_their_ends(cli, build):
    cores = build.metrics["cores"]
    cli("check", build.folder, "--max", f"cores={cores}", "--min", f"cores={cores}")
    assert "FAIL" in cli("check", build.folder, "--max", f"cores={cores - 1}", "--max", "cores=99", status=1).stdout
    cli("check", build.folder, "--min", f"cores={cores + 1}", status=1)


@given(factor=st.floats(0.5, 1.5), share=st.floats(0, 0.4))
def test_a_regression_fails_exactly_when_it_passes_the_tolerance(build, factor, share):
    if abs(abs(factor - 1) - share) > 1e-9:
        more = scaled(build.report, packets=factor)
        assert nmc.check(more, build, tolerance=share).passed == (factor < 1 + share)
        slower = scaled(build.report, steps_per_second=factor)
        assert nmc.check(slower, build, tolerances={"steps_per_second": share}).passed == (factor > 1 - share)


@pytest.mark.parametrize(("simulated", "listed"), [(2, ["hops"]), (3, ["hops", "sim_hops"])])
def test_a_simulated_metric_is_listed_only_where_it_says_something_more(build, simulated, listed):
    then = build.report.model_copy(update={"metrics": build.metrics | {"sim_hops": build.metrics["hops"]}})
    findings = nmc.check(scaled(then, hops=2, sim_hops=simulated), then).findings
    assert [finding.metric for finding in findings if not finding.rule] == listed


def test_a_regression_gives_a_table_junit_and_markdown_until_it_is_accepted(cli, build, tmp_path):
    baseline, junit, markdown = tmp_path / "baseline.json", tmp_path / "junit.xml", tmp_path / "summary.md"
    baseline.write_bytes(scaled(build.report, noc_energy_pj=0.8, hops=0.5).as_json())
    words = ["check", build.folder, "--baseline", baseline]
    table = cli(*words, "--junit", junit, "--markdown", markdown, status=1).stdout
    assert "+25.0%" in table and "moved" in table
    assert [case.get("name").split()[0] for case in ElementTree.parse(junit).findall("*[failure]")] == ["noc_energy_pj"]
    assert "| noc_energy_pj |" in markdown.read_text()
    cli(*words, "--tolerance", "noc_energy_pj=30%")
    cli(*words, "--accept", "--max", "cores=0", status=1)
    cli(*words, status=1)
    cli(*words, "--accept")
    cli(*words, "--tolerance", "0")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--max", "pakets=1e9"],
        ["--min", "fidelity=0"],
        ["--max", "cores=nan"],
        ["--max", "cores"],
        ["--accept"],
        ["--max", "cores=99", "--tolerance", "5%"],
    ],
)
def test_what_cannot_be_checked_never_passes(cli, build, words):
    assert cli("check", build.folder, *words, status=2).stderr.startswith("error: ")


def test_an_error_reaches_the_junit_file(cli, build, tmp_path):
    cli("check", build.folder, "--baseline", tmp_path / "absent.json", "--junit", tmp_path / "junit.xml", status=2)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_a_retrained_network_is_compared_and_any_other_is_refused(build):
    assert nmc.check(mapped(network=layered(seed=1)), build).findings
    others = {
        "another target: core.neurons": mapped(neurons=9),
        "another network: 'hidden'": mapped(network=layered(sizes=(12, 21, 4))),
        "steps of activity": mapped(steps=10),
    }
    for cause, other in others.items():
        with pytest.raises(nmc.InputError, match=cause):
            nmc.check(other, build)


def test_a_build_whose_inputs_were_forgotten_is_not_compared():
    baseline = nmc.map(layered(), inputs=spikes(layered(), samples=4), effort="fast")
    with pytest.raises(nmc.InputError, match="this build's was estimated"):
        nmc.check(nmc.map(layered(), steps=30, effort="fast"), baseline)


def test_a_metric_that_the_build_has_lost_is_an_error(build):
    baseline = build.report.model_copy(update={"metrics": build.metrics | {"fidelity": 1.0}})
    with pytest.raises(nmc.InputError, match="no metric 'fidelity'"):
        nmc.check(build, baseline)


def test_accept_leaves_other_files_alone(cli, build, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"mine": 1}))
    cli("check", build.folder, "--baseline", tmp_path / "mine.json", "--accept", status=2)
    assert json.loads((tmp_path / "mine.json").read_text()) == {"mine": 1}


def test_the_pytest_helper_fails_with_the_table(build):
    assert_quality(build, build)
    with pytest.raises(AssertionError, match=r"cores .* at most 1 +FAIL"):
        assert_quality(build, max={"cores": 1})


def test_names_stay_text_in_xml_and_markdown():
    error = nmc.InputError("<b>a|b</b> [x](y)\n# \x00")
    assert ElementTree.fromstring(gate_formats.junit(error)).find("*/error").get("message").startswith("<b>a|b</b>")
    assert r"\<b\>a\|b\</b\> \[x\](y) \#" in gate_formats.markdown(error)
