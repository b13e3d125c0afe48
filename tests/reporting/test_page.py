import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import nmc
from nmc.report.wording import quantity
from tests.core.networks import layered, spikes
from tests.public import EXAMPLE_TARGETS

HOSTILE = '</script><img src="x" onerror="console.error(1)">'


def hostile_build(out):
    network = layered(names=("in", HOSTILE, "<i>out</i>"))
    return nmc.compile(network, nmc.target("mesh", {"core.neurons": 8}), inputs=spikes(network), out=out)


def chip_sized_build(out):
    """4,096 cores, each link in use."""
    neuron = np.arange(2 * 4096)
    np.savez(out / "graph.npz", pre=neuron, post=np.random.default_rng(0).permutation(neuron))
    chip = nmc.target("mesh", {"core.neurons": 2, "core.axons": 9, "core.synapses": 9})
    return nmc.map(out / "graph.npz", chip, partitioner="sequential", placer="hilbert", effort="fast", out=out)


@pytest.mark.parametrize(("value", "text"), [(0, "0 pJ"), (0.5, "0.5 pJ"), (999.7, "1 nJ"), (56e6, "56 µJ")])
def test_quantities_keep_three_digits(value, text):
    assert quantity(value, "pJ") == text


def test_names_stay_text_in_the_page_and_in_pictures(cli, tmp_path):
    build = hostile_build(tmp_path / "build")
    assert not any(tag in (build.folder / "report.html").read_text() for tag in ('<img src="x"', "<i>out"))
    cli("plot", build.folder, "-o", tmp_path / "plots")
    assert {"mesh_populations", "mesh_neurons", "link_load", "energy", "latency", "rasters"} <= set(build.plots().specs)
    assert all((tmp_path / f"plots/{name}.png").read_bytes().startswith(b"\x89PNG") for name in build.plots().specs)
    assert "<i>out</i>" in "".join(ElementTree.parse(tmp_path / "plots/rasters.svg").getroot().itertext())
    cli("plot", build.folder, "-o", build.folder, status=2)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


def opened(browser, build):
    """The page once it is drawn, which it must be without a console error or a request."""
    page, trouble, address = browser.new_page(), [], (build.folder / "report.html").as_uri()
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url != address and trouble.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-drawn]")
    assert trouble == []
    assert page.locator(".plot canvas").count() == len(build.plots().specs)
    return page


@pytest.mark.outside
@pytest.mark.parametrize("target", EXAMPLE_TARGETS)
def test_each_targets_report_opens_offline_and_leads_with_the_verdict(browser, tmp_path, target):
    example = nmc.example()
    build = nmc.compile(example.network, target, inputs=np.load(example.inputs)[:5], approximate=True, out=tmp_path)
    assert opened(browser, build).inner_text("body").startswith(f"Verified on {target}")


@pytest.mark.outside
def test_hovering_over_a_core_shows_what_it_holds(browser, tmp_path):
    network = layered(names=("in", "hidden", "<i>out</i>"))
    page = opened(browser, nmc.map(network, out=tmp_path))
    page.locator("#mesh_populations canvas").hover(position={"x": 95, "y": 75})
    assert "20 of hidden, 12 of in, 4 of <i>out</i>" in page.inner_text("#vg-tooltip-element")
    opened(browser, hostile_build(tmp_path))


@pytest.mark.outside
def test_the_report_of_a_whole_chip_stays_under_5_mb(browser, tmp_path):
    build = chip_sized_build(tmp_path)
    assert build.metrics["cores"] == 4096
    assert (tmp_path / "report.html").stat().st_size < 5e6
    opened(browser, build)


def test_the_verdict_gives_the_step_time_with_queues_or_the_shortest_safe_tick(tmp_path):
    builder = nmc.NetworkBuilder()
    network = builder.build(builder.add("cells", 10, nmc.IF(bias=0.6)))
    slow = {"cost.neuron_ns": 100}
    free = nmc.compile(network, settings=slow, effort="fast")
    assert "1 µs a step (simulated)" in repr(free) and "the longest step takes 1 µs" in repr(free)
    nmc.compile(network, settings=slow | {"noc.tick_ns": 5000}, effort="fast", out=tmp_path)
    assert "the 5 µs tick; about 1 µs would do" in (tmp_path / "report.html").read_text(encoding="utf-8")
