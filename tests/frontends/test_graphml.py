"""GraphML as other programs than networkx write it."""

import pytest

import nmc

KEY = '<key id="w" for="all" attr.name="weight" attr.type="double"/>'
NODES = '<node id="a"/><node id="b"/>'
EDGE = '<edge source="a" target="b"><data key="w">2</data></edge>'
YED_KEY = '<key id="d1" for="edge" yfiles.type="edgegraphics"/>'
YED_LINE = '<data key="d1">\n<y:PolyLineEdge><y:EdgeLabel>7</y:EdgeLabel></y:PolyLineEdge>\n</data>'


def graph(body, edges="directed"):
    return f'<graph edgedefault="{edges}">{body}</graph>'


def synapses(tmp_path, content):
    (tmp_path / "net.graphml").write_text(f"<graphml>{content}</graphml>")
    network = nmc.load(tmp_path / "net.graphml")
    (links,), labels = network.projections, network.populations[0].labels
    sources = labels.repeat(links.fan_out())
    return list(zip(sources.tolist(), labels[links.post].tolist(), links.weight.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        KEY + graph(EDGE + NODES),
        KEY + graph(NODES + EDGE + '<data key="w">7</data>'),
        KEY + graph(NODES + EDGE.replace("</data>", "</data>5")),
        KEY + graph(f'<node id="group">{graph(NODES + EDGE)}</node>', "undirected"),
        KEY + graph(NODES + EDGE).replace("<", "<g:").replace("<g:/", "</g:"),
        KEY.replace("/>", "><default>2</default></key>") + graph(NODES + '<edge source="a" target="b"/>'),
        KEY + graph(NODES + EDGE.replace(">2<", ">0x1p+1<")),
        KEY + YED_KEY + graph(NODES + EDGE.replace("</edge>", f"{YED_LINE}</edge>")),
    ],
    ids=["nodes last", "the graph's own data", "text after data", "nested", "prefixes", "default", "graph-tool", "yEd"],
)
def test_an_edge_gets_its_own_weight_and_direction(tmp_path, content):
    assert synapses(tmp_path, content) == [("a", "b", 2.0)]


def test_a_truth_value_weighs_one(tmp_path):
    content = KEY.replace("double", "boolean") + graph(NODES + EDGE.replace(">2<", ">True<"))
    assert synapses(tmp_path, content) == [("a", "b", 1.0)]


@pytest.mark.parametrize(
    ("content", "cause"), [(graph(NODES + EDGE), "no key element"), (KEY + 2 * graph(NODES + EDGE), "several graphs")]
)
def test_what_would_be_misread_is_refused(tmp_path, content, cause):
    with pytest.raises(nmc.InputError, match=cause):
        synapses(tmp_path, content)
