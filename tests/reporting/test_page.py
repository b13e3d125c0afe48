"""`report.html`, most of it in a real browser."""

from xml.etree import ElementTree

import numpy as np
import pytest

import nmc
from nmc.report.summary import figure
from tests.core.networks import layered, spikes
from tests.public import EXAMPLE_TARGETS
from tests.reporting.browser import PHONE, opened, scrolls_sideways
from tests.reporting.builds import DEEP, HOSTILE, LONG, SMALL_CORES, built, chip_sized_build, hostile_build, weakened

MARK, DEAD, CROSS, EXTRA = (208, 0, 155), (38, 40, 43), (255, 90, 82), (224, 86, 11)
NAMES = [population.name for population in DEEP.populations]
GRAPH = [["hub", name] for name in ("a", "b", "<b>c", "d")] + [
    ["d", "e"],
    ["e", "f"],
    ["f", "g"],
    ["g", "h"],
    ["h", "a"],
]
FABRICS = {
    **{kind: {"fabric.kind": kind} for kind in ("mesh", "torus", "tree", "bus")},
    "graph": {"fabric.kind": "graph", "fabric.graph": GRAPH, "fabric.switches": ["hub"]},
    "trees on a mesh": {"fabric.kind": "tree", "fabric.between": "mesh", "mesh.chip": [2, 2]},
}


class Canvas:
    """The fabric or the raster, in the coordinates of its world."""

    def __init__(self, page, section):
        self.page, self.locator = page, page.locator(f"#{section} canvas")

    @property
    def box(self):
        return self.locator.evaluate("canvas => canvas.view.box")

    def pixel_at(self, x, y):
        return self.locator.evaluate("({view}, [x, y]) => ({x: view.x(x), y: view.y(y)})", [x, y])

    def click(self, x, y):
        self.locator.click(position=self.pixel_at(x, y))

    def colour_at(self, x, y):
        script = "(c, {x, y}) => (c.view.paint(), [...c.getContext('2d').getImageData(x, y, 1, 1).data.slice(0, 3)])"
        return tuple(self.locator.evaluate(script, self.pixel_at(x, y)))

    def has_colour(self, colour):
        script = """(c, colour) => (c.view.paint(), c.getContext('2d').getImageData(0, 0, c.width, c.height).data
            .some((_, i, data) => i % 4 == 0 && colour.every((part, k) => data[i + k] == part)))"""
        return self.locator.evaluate(script, list(colour))


def page_of(browser, build, **how):
    return opened(browser, build.folder / "report.html", **how)


def test_names_stay_text_in_the_page_and_in_pictures(cli, tmp_path):
    build = hostile_build(tmp_path / "build")
    assert not any(tag in (build.folder / "report.html").read_text() for tag in ('<img src="x"', "<i>out"))
    cli("plot", build.folder, "-o", tmp_path / "plots")
    assert {"mesh_populations", "mesh_neurons", "link_load", "energy", "latency", "rasters"} <= set(build.plots().specs)
    assert all((tmp_path / f"plots/{name}.png").read_bytes().startswith(b"\x89PNG") for name in build.plots().specs)
    assert "<i>out</i>" in "".join(ElementTree.parse(tmp_path / "plots/rasters.svg").getroot().itertext())
    cli("plot", build.folder, "-o", build.folder, status=2)


@pytest.mark.outside
@pytest.mark.parametrize("target", EXAMPLE_TARGETS)
def test_each_targets_report_opens_offline_on_a_phone(browser, tmp_path, target):
    example = nmc.example()
    build = nmc.compile(example.network, target, inputs=np.load(example.inputs)[:5], approximate=True, out=tmp_path)
    page = page_of(browser, build, width=PHONE)
    top = page.inner_text("header")
    assert top.startswith(f"digits.nir on {target}") and "5 samples of 48 steps" in top
    assert f"{figure(build.report, 'energy_per_sample_pj')}\nenergy for one sample" in top
    assert page.inner_text(".verdict").startswith("Verified")
    assert page.locator(".change").count() == len(build.report.advice) > 0
    page.click("summary")
    assert not scrolls_sideways(page)


@pytest.mark.outside
@pytest.mark.parametrize("width", [PHONE, 1280])
def test_hostile_and_long_names_stay_text_and_apart(browser, tmp_path, width):
    page = page_of(browser, hostile_build(tmp_path), width=width)
    assert HOSTILE in page.inner_text("#raster .caption") and HOSTILE in page.inner_text("#behaviour")
    page.select_option("#fabric select", "layers")
    for labels in ("#raster option", "#fabric .legend span", "#fidelity text"):
        shown = page.locator(labels).all_text_contents()
        assert sum("left" in label for label in shown) == sum("right" in label for label in shown) == 1
    page.select_option("#raster select", index=2)
    page.wait_for_selector(f"#raster .caption:has-text('{LONG[0]}')")
    assert page.locator("img, body i:not(.legend i)").count() == 0
    assert not scrolls_sideways(page) and page.trouble == []


@pytest.mark.outside
@pytest.mark.parametrize("settings", FABRICS.values(), ids=FABRICS)
def test_a_click_shows_a_cores_neurons_and_limits_on_every_fabric(browser, tmp_path, settings):
    build = built(settings=SMALL_CORES | settings, out=tmp_path)
    page, published = page_of(browser, build), np.load(tmp_path / "mapping.npz")
    canvas = Canvas(page, "fabric")
    assert build.report.bottleneck.place.lower() in page.inner_text(".panel h3").lower() and canvas.has_colour(MARK)
    x, y = int(published["x"][-1]), int(published["y"][-1])
    canvas.click(x, y)
    here = (published["x"] == x) & (published["y"] == y)
    assert f"neurons\t{here.sum()} of 8" in page.inner_text(".panel")
    listed = []
    for holding in page.locator(".holding").all():
        first = DEEP.span(holding.locator("b").inner_text()).start
        for ends in (part.split("–") for part in holding.locator(".muted").inner_text().split(", ")):
            listed += range(first + int(ends[0]), first + int(ends[-1]) + 1)
    assert listed == np.flatnonzero(here).tolist()
    page.click(".to-link")
    assert f"{build.metrics['busiest_link_packets']:,.0f}" in page.inner_text(".panel") and page.trouble == []


@pytest.mark.outside
def test_neurons_go_by_their_own_names(browser, tmp_path):
    (tmp_path / "worm.csv").write_text("source,target\nAVAL,<b>AVAR\n<b>AVAR,PVCL\n")
    page = page_of(browser, nmc.map(tmp_path / "worm.csv", out=tmp_path / "build"))
    assert sorted(page.inner_text(".holding .muted").split(", ")) == ["<b>AVAR", "AVAL", "PVCL"]
    assert page.inner_text(".verdict").startswith("Mapped, not verified") and not page.locator("#raster").count()


@pytest.mark.outside
def test_cores_are_coloured_by_what_is_chosen(browser, tmp_path):
    network = layered(sizes=(16, 16, 1))
    build = built(network, settings={"core.neurons": 16}, partitioner="sequential", out=tmp_path)
    page, (x, y, _) = page_of(browser, build), build.mapping.position()
    canvas = Canvas(page, "fabric")

    def darkest_first(choice):
        page.select_option("#fabric select", choice)
        brightness = {
            name: sum(canvas.colour_at(*(0.2 + axis[network.span(name).start] for axis in (x, y))))
            for name in ("in", "hidden", "out")
        }
        return sorted(brightness, key=brightness.get)

    assert page.locator("#fabric option").all_text_contents() == ["time", "traffic", "layers", "neurons"]
    assert darkest_first("time")[0] == darkest_first("traffic")[0] == "hidden"
    assert darkest_first("neurons") == ["in", "hidden", "out"]


@pytest.mark.outside
def test_dead_parts_look_dead(browser, tmp_path):
    dead = {"mesh.dead_routers": [[2, 2]], "mesh.dead_cores": [[4, 1, 0]], "mesh.dead_links": [[0, 3, 0]]}
    settings = SMALL_CORES | {"mesh.width": 5, "mesh.height": 5} | dead
    page = page_of(browser, built(settings=settings, pins=dict.fromkeys(NAMES, (0, 0, 3, 3)), out=tmp_path))
    canvas = Canvas(page, "fabric")
    for x, y in ((2, 2), (4, 1)):
        assert (canvas.colour_at(x, y), canvas.colour_at(x + 0.3, y)) == (CROSS, DEAD)
    for x, y, words in ((2, 2, "dead"), (4, 4, "unused"), (0.5, 3, "dead")):
        canvas.click(x, y)
        assert f"It is {words}." in page.inner_text(".panel")


@pytest.mark.outside
def test_a_whole_chip_makes_a_small_page_that_zooms(browser, tmp_path):
    build = chip_sized_build(tmp_path)
    assert build.metrics["cores"] == 4096
    assert (tmp_path / "report.html").stat().st_size < 1.5e6
    page = page_of(browser, build)
    canvas = Canvas(page, "fabric")
    whole = canvas.box
    canvas.click(40, 40)
    page.mouse.wheel(0, -100)
    page.wait_for_function(
        "height => (([, y0, , y1]) => y1 - y0 < height)(fabric.querySelector('canvas').view.box)",
        arg=whole[3] - whole[1] - 1,
    )
    zoomed = canvas.box
    page.mouse.down()
    page.mouse.move(*(value + 50 for value in map(canvas.locator.bounding_box().get, "xy")))
    page.mouse.up()
    assert canvas.box[1] < zoomed[1]
    assert "(40, 40)" in page.inner_text(".panel h3")  # a drag is no click
    page.click("#fabric >> text=Reset")
    assert canvas.box == whole


@pytest.mark.outside
def test_the_raster_opens_on_the_worst_layer_and_shows_any(browser, tmp_path):
    inputs = spikes(DEEP, samples=3)
    build = built(inputs=inputs, rewrites=[weakened("second", 1.5)], out=tmp_path)
    page = page_of(browser, build)
    canvas, sample = Canvas(page, "raster"), build.scene.spikes.sample
    assert page.inner_text("#raster .caption b") == "second" and "lost in 'second': 100%" in page.inner_text(
        "#behaviour"
    )
    reference, chip = (nmc.run(each, inputs, min_fidelity=0)["second"][sample] for each in (DEEP, tmp_path))
    step, neuron = np.argwhere(chip > reference)[0].tolist()
    assert canvas.colour_at(step, neuron) == EXTRA
    assert f"more on the chip ({(chip > reference).sum()})" in page.inner_text("#raster .legend")
    canvas.click(step, neuron)
    assert page.inner_text("#raster .status") == f"Neuron {neuron}, step {step}: 1 on the chip, 0 in floating point."
    page.click("[aria-label='Zoom steps in']")
    x0, y0, x1, y1 = canvas.box
    assert x1 - x0 < 20 and y1 - y0 == 20
    page.select_option("#raster select", "first")
    page.wait_for_selector("#raster .caption:has-text('first')")
    assert not canvas.has_colour(EXTRA)


@pytest.mark.outside
def test_shared_cores_are_drawn_once_with_their_turns(browser, tmp_path):
    settings = SMALL_CORES | {"mesh.width": 2, "mesh.height": 1, "dram.pj_per_bit": 11, "dram.bits_per_ns": 64}
    page = page_of(browser, built(settings=settings, out=tmp_path), width=PHONE)
    assert "turn 1: " in page.inner_text(".panel") and page.locator("#timeline > .marks").count() == 1


@pytest.mark.outside
def test_an_accelerator_has_no_fabric_and_the_host_stands_in_the_verdict(browser, tmp_path):
    page = page_of(browser, built(target="dataflow", settings={}, inputs=spikes(DEEP) * 0.7, out=tmp_path))
    assert not page.locator("#fabric").count() and "on the host: 'first'" in page.inner_text(".verdict").lower()
    assert page.locator("#raster option").all_text_contents() == ["in", "first", "second", "out"]


def test_the_verdict_gives_the_step_time_with_queues_or_the_shortest_safe_tick(tmp_path):
    builder = nmc.NetworkBuilder()
    network = builder.build(builder.add("cells", 10, nmc.IF(bias=0.6)))
    slow = {"cost.neuron_ns": 100}
    free = nmc.compile(network, settings=slow, effort="fast")
    assert "1 µs a step (simulated)" in repr(free) and "the longest step takes 1 µs" in repr(free)
    nmc.compile(network, settings=slow | {"noc.tick_ns": 5000}, effort="fast", out=tmp_path)
    assert "the 5 µs tick; about 1 µs would do" in (tmp_path / "report.html").read_text(encoding="utf-8")
