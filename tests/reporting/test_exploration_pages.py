"""sweep.html and compare.html in a real browser."""

import pytest

import nmc
from nmc.explore import sweep_page
from nmc.report.wording import quantity
from tests.core.networks import layered, spikes
from tests.reporting.browser import DESKTOP, PHONE, opened, scrolls_sideways

pytestmark = pytest.mark.outside
MARKUP = "<img src=x onerror=alert(1)><!--<script>'\"{{7*7}}"
NAMES = [f"</script>{MARKUP}", "constructor", "x" * 150 + "A" + "x" * 150, "x" * 150 + "B" + "x" * 150]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    paths = [folder / f"{MARKUP}.npz", folder / "plain.npz"]
    for seed, path in enumerate(paths):
        nmc.save(layered(seed), path)
    grid = {"core.neurons": [4, 6, 12], "core.axons": [1, 40], "cost.synapse_pj": [20, 21]}
    return nmc.sweep(paths, grid, steps=20, effort="fast", jobs=1, out=folder / "out"), folder / "out/sweep.html"


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_sweep_shows_each_front_the_failures_and_a_points_command(browser, swept, width):
    found, path = swept
    page = opened(browser, path, width)
    assert page.locator("h2").all_text_contents() == [f"{MARKUP}.npz", "plain.npz"]
    assert page.locator("img").count() == 0
    for section, network in zip(page.locator("section").all(), found.networks, strict=True):
        front = found.front_of(network)
        assert section.locator(".front button").all_text_contents() == [f"Point {number}" for number in front]
        cells = section.locator(".front tbody tr").first.locator("td").all_text_contents()
        assert cells[:3] == [str(value) for name, value in found.points[front[0]].items() if name != "network"]
        assert cells[3] == quantity(found.outcomes[front[0]].metrics["total_energy_pj"], "pJ")
        assert section.locator("pre").text_content() == found.commands[front[0]]

        assert "static power" in section.locator(".verdict").text_content()

        failed = [number for number in network.numbers if found.outcomes[number].reason]
        reasons = [f"does not fit: {found.outcomes[number].reason}" for number in failed]
        assert section.locator(".failed .reason").all_text_contents() == reasons != []
        section.locator(".failed button").last.click()
        assert section.locator("pre").text_content() == found.commands[failed[-1]]

        titles = section.locator(".role-axis-title").all_text_contents()
        assert titles == ["Time a step (ns)", "Energy of the whole run (nJ)"]
        others = len(network.numbers) - len(front) - len(failed)
        assert section.locator(".others tbody tr").count() == others > 0
        section.locator("summary").click()
    assert not scrolls_sideways(page)
    assert page.trouble == []


def test_a_click_in_the_plot_picks_that_point(browser, swept):
    found, path = swept
    section = opened(browser, path).locator("section").last
    dots = section.locator(".mark-symbol.role-mark").last.locator("path")
    dots.first.click(force=True)
    picked = found.commands.index(section.locator("pre").text_content())
    first = min(found.front_of(found.networks[-1]))
    assert found.outcomes[picked].metrics["step_time_ns"] == found.outcomes[first].metrics["step_time_ns"]
    assert picked != found.front_of(found.networks[-1])[0]


def test_a_sweep_in_which_nothing_fits_has_a_page_that_says_what_it_leaves_out(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_page, "MOST_ROWS", 2)
    nmc.sweep(layered(), {"core.axons": [1], "core.neurons": [4, 5, 6]}, jobs=1, out=tmp_path)
    page = opened(browser, tmp_path / "sweep.html", PHONE)
    assert page.locator(".failed tbody tr").count() == 2
    assert "the first 2 of 3 points" in page.inner_text("section")
    assert page.locator("pre").text_content().startswith("nmc.map(network")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_comparison_marks_figures_and_shows_a_refusal(browser, tmp_path, width):
    chips = ["mesh", "loihi", nmc.target("mesh", {"noc.tick_ns": 1e6}), nmc.target("mesh", {"core.axons": 1})]
    targets = dict(zip(NAMES, chips, strict=True))
    found = nmc.compare(layered(), targets=targets, inputs=spikes(layered()), stage="map", effort="fast", out=tmp_path)
    page = opened(browser, tmp_path / "compare.html", width)
    assert page.locator(".side h3").all_text_contents() == NAMES
    assert page.locator("img").count() == 0
    mesh, loihi, ticking, refused = page.locator("#figures tbody tr").all()

    def marks(row, column):
        return [link.get_attribute("title") for link in row.locator("td").nth(column).locator("a").all()]

    assert marks(mesh, 0) == ["Energy that is not counted", "Assumed prices of energy"]
    assert marks(loihi, 0) == marks(loihi, 1) == []
    assert "A fixed tick" in marks(ticking, 1)
    assert loihi.locator("td").first.text_content() == quantity(found.entries[1].figures["energy_per_sample_pj"], "pJ")
    assert refused.locator("td").text_content() == f"does not fit: {found.sides[3].reason}"
    assert page.locator(".best").count() == 0
    assert "Time a sample (µs, logarithmic)" in page.locator(".role-axis-title").all_text_contents()
    assert page.locator("#energy .mark-symbol.role-mark path").count() == 3


def test_the_best_is_picked_out_where_figures_can_be_compared(browser, tmp_path):
    chips = {"small": nmc.target("mesh", {"core.neurons": 4}), "large": nmc.target("mesh")}
    nmc.compare(layered(), targets=chips, stage="map", objective="energy", out=tmp_path)
    page = opened(browser, tmp_path / "compare.html")
    assert "can be compared" in page.inner_text(".verdict.exact")
    assert "seeded random" in page.inner_text("#reservations")
    best = [
        [cell.get_attribute("data-label") for cell in row.locator(".best").all()]
        for row in page.locator("#figures tbody tr").all()
    ]
    assert best == [["Time a sample"], ["Energy a sample", "Cores in use"]]


def test_a_comparison_that_every_target_refuses_has_a_page(browser, tmp_path):
    nmc.compare(layered(), targets=["mesh", "mesh"], settings={"core.axons": 1}, out=tmp_path)
    assert opened(browser, tmp_path / "compare.html", PHONE).locator("#figures .reason").count() == 2
