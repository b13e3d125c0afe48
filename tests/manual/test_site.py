"""The manual as a site: it builds without a warning, works offline, and its search finds things."""

import re

import pytest

import nmc
from nmc.cli.main import COMMANDS, cli
from tests.manual.test_manual import ROOT, run_python

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run_python(["-m", "sphinx", "--quiet", "--fail-on-warning", ROOT / "docs", folder], folder)
    return folder


def test_the_api_page_has_every_public_name(site):
    documented = re.findall(r'<dt class="sig[^"]*" id="nmc\.(\w+)"', (site / "api.html").read_text(encoding="utf-8"))
    assert set(documented) == {*dir(nmc), "from_torch"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_reference_has_every_option(site, command):
    page = (site / "cli.html").read_text(encoding="utf-8")
    assert f'id="nmc-{command}"' in page
    flags = [flag for parameter in cli.get_command(None, command).params for flag in parameter.opts if flag[0] == "-"]
    assert [flag for flag in flags if f'id="cmdoption-nmc-{command}-{flag.lstrip("-")}"' not in page] == []


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("RLeaky", "pytorch.html"),
        ("baseline", "gate.html"),
        ("torus", "fabrics.html"),
        ("SONATA", "inputs.html"),
        ("glossary", "glossary.html"),
        ("from_torch", "api.html"),
        ("--min-fidelity", "cli.html"),
    ],
)
def test_search_puts_the_page_among_its_first_results(site, browser, words, wanted):
    page = browser.new_page()
    page.goto((site / "index.html").as_uri())
    page.fill("input.sidebar-search", words)
    page.press("input.sidebar-search", "Enter")
    page.wait_for_selector(".search-summary:has-text('Search finished')")
    found = [link.get_attribute("href").partition("#")[0] for link in page.locator("ul.search > li > a").all()]
    assert wanted in list(dict.fromkeys(found))[:5]


def test_no_page_loads_anything_from_elsewhere(site, browser):
    page, requested, errors = browser.new_page(), set(), []
    page.on("request", lambda request: requested.add(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    pages = sorted(site.glob("*.html"))
    for path in pages:
        page.goto(path.as_uri())
    assert len(requested) > len(pages) > 1
    assert [address for address in requested if not address.startswith(site.as_uri())] == []
    assert errors == []
