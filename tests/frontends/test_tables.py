"""What the table reader does for matrices, weights, Parquet, mappings and labels."""

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmc.errors import InputError
from nmc.frontends.labels import load_labels
from nmc.frontends.load import load
from nmc.frontends.positions import load_positions
from nmc.frontends.tables.interning import Interner
from tests.frontends.test_edge_lists import EXPECTED, synapses, write_ods

RING = [(0, 1, 1.0), (1, 2, 1.0), (2, 0, 1.0)]


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        ",AVA,AVB,RIM\nAVA,0,0.5,-2\nAVB,1250,0,0\nRIM,0,0,3\n",
        "Wiring\r\n\r\ncell;RIM;AVA;AVB\r\nAVB;;1250;\r\nAVA;-2;;0,5\r\nRIM;3;;\r\n;;;\r\n",
        '"AVA" "AVB" "RIM"\n"AVA" 0 0.5 -2\n"AVB" 1250 0 0\n"RIM" 0 0 3\n',
        "post\\pre\tAVA\tAVB\tRIM\nAVA\t0\t1250\t0\nAVB\t0.5\t0\t0\nRIM\t-2\t0\t3\n",
    ],
)
def test_a_labelled_matrix(table, text):
    assert synapses(load(table(text))) == EXPECTED


@pytest.mark.parametrize(
    ("last", "cause"), [("c,0,0,1\nTotal,1,1,1", "remove those sums"), ("C,0,0,1", "'C' has only a row and 'c' only")]
)
def test_sums_and_misspelt_labels_do_not_become_neurons(table, last, cause):
    with pytest.raises(InputError, match=cause):
        load(table(",a,b,c\na,0,1,0\nb,1,0,0\n" + last))


def test_a_matrix_between_two_sets_of_neurons(table):
    path = table(",x,y\na,1,0\nb,2,3\n")
    with pytest.raises(InputError, match="--matrix"):
        load(path)
    assert synapses(load(path, matrix=True)) == [("a", "x", 1.0), ("b", "x", 2.0), ("b", "y", 3.0)]
    with pytest.raises(InputError, match="two rows of the matrix have the label 'a'"):
        load(table(",x,y\na,1,0\na,2,3\n"), matrix=True)


@pytest.mark.parametrize("text", ["0,1,0\n0,0,1\n1,0,0\n", ",0,1,2\n0,0,1,0\n1,0,0,1\n2,1,0,0\n"])
def test_a_small_square_of_numbers_is_never_guessed(table, text):
    with pytest.raises(InputError, match="--matrix or --no-matrix"):
        load(table(text))
    assert synapses(load(table(text), matrix=True)) == RING
    assert synapses(load(table(text), matrix=False)) == [(0, 0, 1.0), (0, 1, 0.0), (1, 0, 0.0)]


@given(st.integers(7, 12), st.integers(0, 99), st.booleans(), st.booleans())
def test_a_larger_matrix_reads_back_as_pandas_writes_it(tmp_path_factory, size, seed, header, index):
    weight = np.random.default_rng(seed).integers(-1, 3, (size, size)) / 2
    path, frame = tmp_path_factory.mktemp("matrix") / "m.csv", pd.DataFrame(weight)
    frame.to_csv(path, header=header, index=index and header)
    assert synapses(load(path)) == synapses(load(frame)) == synapses(load(weight))


def test_parquet_and_data_frames(tmp_path):
    edges = pd.DataFrame(EXPECTED, columns=["pre", "post", "weight"])
    matrix = edges.pivot(index="pre", columns="post", values="weight")
    for frame in (edges, edges.astype({"pre": "category"}), edges.set_index(["pre", "post"]), matrix):
        frame.to_parquet(tmp_path / "edges.parquet")
        assert synapses(load(tmp_path / "edges.parquet")) == synapses(load(frame)) == EXPECTED
    with pytest.raises(InputError, match="row 2 has no weight"):
        load(edges.assign(weight=[1, None, 2, 3]))
    (tmp_path / "edges.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(InputError, match="not a readable Parquet"):
        load(tmp_path / "edges.parquet")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0,1\n5,6\n6,7\n", {"header": True}, [(5, 6, 1.0), (6, 7, 1.0)]),
        ("0,1\n1,2\n2,0\n", {"header": False}, RING),
        ("pre,post,weight\nA,B,5\n%x,A,2\n", {"comments": False}, [("%x", "A", 2.0), ("A", "B", 5.0)]),
        ("#x,A,2\nA,B,5\n", {"comments": True}, [("A", "B", 5.0)]),
    ],
)
def test_a_row_that_may_be_a_header_or_a_comment(table, text, options, expected):
    with pytest.raises(InputError, match=f"--no-{next(iter(options))}"):
        load(table(text))
    assert synapses(load(table(text), **options)) == expected


@pytest.mark.parametrize(
    ("text", "role", "weights"),
    [
        ("pre,post,Number of Connections\na,b,2\nb,a,3\n", "weight=Number of Connections", [2, 3]),
        ("pre,post,efficacy\na,b,2\nb,a,3\n", "weight=efficacy", [2, 3]),
        ("pre,post,weight,sign\na,b,2,1\nb,a,3,-1\n", "sign=sign", [2, -3]),
        ("pre,post,weight,type\na,b,2,Excitatory\nb,a,3,Inhibitory\n", "sign=type", [2, -3]),
        ("a,b,2,exc\nb,a,3,inh\n", "sign=4", [2, -3]),
        ("pre,post,weight,nsyns\na,b,2,4\nb,a,3,5\n", "factor=nsyns", [8, 15]),
    ],
)
def test_no_column_is_dropped_from_the_weights_unasked(table, text, role, weights):
    with pytest.raises(InputError, match=f"--columns '{role}'"):
        load(table(text))
    assert [weight for *_, weight in synapses(load(table(text), columns=role))] == weights
    without = load(table(text), columns="ignore=" + role.partition("=")[2])
    assert [weight for *_, weight in synapses(without)] == ([1, 1] if role.startswith("weight") else [2, 3])


@pytest.mark.parametrize("text", ["id,pre,post,x\n1,a,b,7\n", "pre,post,weight,sign,age\na,b,-1,-1,3\n"])
def test_columns_that_cannot_change_the_weights_need_no_option(table, text):
    assert load(table(text)).synapses == 1


def test_nor_is_an_attribute_of_a_graph_dropped(tmp_path):
    graph = nx.DiGraph([(0, 1, {"efficacy": 2.0}), (1, 0, {"efficacy": 3.0})])
    nx.write_graphml(graph, tmp_path / "g.graphml")
    nx.write_edgelist(graph, tmp_path / "g.txt")
    np.savez(tmp_path / "g.npz", pre=[0, 1], post=[1, 0], efficacy=[2.0, 3.0])
    for source in (graph, *tmp_path.iterdir()):
        with pytest.raises(InputError, match="weight=efficacy"):
            load(source)
        assert [weight for *_, weight in synapses(load(source, columns="weight=efficacy"))] == [2, 3]


@given(
    st.lists(st.tuples(st.sampled_from("ab<é"), st.sampled_from("ab<é"), st.sampled_from([1, 2.5])), min_size=1),
    st.booleans(),
)
def test_graphml_reads_as_networkx_reads_it(tmp_path_factory, edges, directed):
    graph, path = nx.MultiDiGraph() if directed else nx.MultiGraph(), tmp_path_factory.mktemp("graph") / "g.graphml"
    graph.add_weighted_edges_from(edges)
    nx.set_node_attributes(graph, 3, "spikes")
    nx.write_graphml(graph, path)
    ours, theirs = load(path), load(nx.read_graphml(path))
    assert sorted(synapses(ours)) == sorted(synapses(theirs))
    assert ours.activity.counts.tolist() == theirs.activity.counts.tolist()


def test_graphml_with_defaults_prefixes_and_mixed_directions(table):
    text = """<g:graphml xmlns:g="http://graphml.graphdrawing.org/xmlns">
    <g:key id="k" for="edge" attr.name="weight" attr.type="double"><g:default>7</g:default></g:key>
    <g:graph edgedefault="directed"><g:node id="a"/><g:edge source="a" target="b" directed="false"/>
    <g:edge source="b" target="b"><g:data key="k"> 2 </g:data></g:edge></g:graph></g:graphml>"""
    assert synapses(load(table(text, "g.graphml"))) == [("a", "b", 7.0), ("b", "a", 7.0), ("b", "b", 2.0)]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{heading},x,y\nC,2,0\nA,0,0\nB,1,0\n" for heading in ("name", "id", "label", "Neuron name", "", "Zelle")),
        "My mapping\r\n\r\nX;Y;Neuron\r\n2;0;C\r\n0;0;A\r\n1;0;B\r\n",
        ",gid,x,y\n0,2,2,0\n1,0,0,0\n2,1,1,0\n",
        "id x y\n3 2 0\n1 0 0\n2 1 0\n",
        ",x,y\n2,2,0\n0,0,0\n1,1,0\n",
        "x,y,kind\n0,0,e\n1,0,e\n2,0,i\n",
    ],
)
def test_a_mapping_finds_whose_each_row_is(table, text):
    network = load(table("pre,post\nA,B\nB,C\n", "net.csv"))
    assert load_positions(table(text), network)[0].tolist() == [0, 1, 2]


def test_a_mapping_in_other_forms(table, tmp_path):
    network = load(table("pre,post\n10,20\n20,30\n", "net.csv"))
    frame = pd.DataFrame({"x": [2, 0, 1], "y": 0}, pd.Index([30, 10, 20], name="id"))
    frame.to_parquet(tmp_path / "map.parquet")
    sheet = write_ods(tmp_path / "map.ods", {"cores": [["id", "x", "y"], *frame.reset_index().to_numpy().tolist()]})
    for source in (frame, dict(frame.reset_index()), tmp_path / "map.parquet", sheet):
        assert load_positions(source, network)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Zelle,x,y\nc,2,0\na,0,0\nb,1,0\n", "'Zelle' seems to say whose"),
        ("id,x,y\nC,2,0\nA,0,0\nZ,1,0\n", "no row places neuron 1"),
        ("slot,x,y\n2,2,0\n0,0,0\n1,1,0\n", "'slot' may number the neurons"),
        ("C,2,0\nA,0,0\nB,1,0\n", "head them x and y"),
    ],
)
def test_a_mapping_is_never_read_in_an_order_that_it_may_not_have(table, text, cause):
    with pytest.raises(InputError, match=cause):
        load_positions(table(text), load(table("pre,post\nA,B\nB,C\n", "net.csv")))


@pytest.mark.parametrize(
    "text",
    [
        "0\n2\n1\n",
        "0\n0\n2\n1\n",
        "Test set\r\n\r\nLabel\r\n0\r\n2\r\n1\r\n",
        "True class\n0\n2\n1\n",
        "0.000000e+00\n2.000000e+00\n1.000000e+00\n",
        ",0\n0,0\n1,2\n2,1\n",
        "sample;class\n2;1\n0;0\n1;2\n",
        "file,digit\na.wav,0\nb.wav,2\nc.wav,1\n",
    ],
)
def test_labels_in_a_table(table, text):
    assert load_labels(table(text), samples=3).tolist() == [0, 2, 1]


def test_labels_in_arrays(tmp_path):
    labels = np.array([0, 2, 1])
    np.save(tmp_path / "y.npy", np.eye(3)[labels])
    np.savez(tmp_path / "y.npz", inputs=np.ones((3, 5, 2)), labels=labels)
    with h5py.File(tmp_path / "y.h5", "w") as file:
        file["labels"] = labels
    for source in (labels[:, None], [0.0, 2, 1], pd.Series(labels), pd.DataFrame(labels), *tmp_path.iterdir()):
        assert load_labels(source, 3).tolist() == [0, 2, 1]


def test_faulty_labels(table):
    faults = {"2 labels for 3": [1, 2], "holds -1": [0, -1, 1], "not a whole": [0.5, 1, 2], "one-hot": np.ones((3, 2))}
    faults |= {"line 3: the label 'cat'": table("label\n1\ncat\n2\n")}
    for cause, source in faults.items():
        with pytest.raises(InputError, match=cause):
            load_labels(source, 3)
    with pytest.raises(InputError, match="--header"):
        load_labels(table("0\n1\n2\n"))
    with pytest.raises(InputError, match="which column is label"):
        load_labels(table("sample\n0\n1\n2\n"))


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.net", "g 2 threshold=1.0\nn 0.0 bias=1\ne 0.0->0.1 weight=2.0\n", "SANA-FE"),
        ("a.net", "*Vertices 2\n*Arcs\n1 2 1\n", "Pajek"),
        ("a.xml", '<?xml version="1.0"?>\n<!-- mine -->\n<neuroml id="a"/>', "NeuroML"),
        ("a.gml", "graph [\n node [\n id 0\n ]\n]\n", "GML"),
        ("a.dot", "digraph G {\n a -> b\n}\n", "Graphviz"),
        ("a.csv", "<!DOCTYPE html>\n<html>a, b</html>", "web page"),
    ],
)
def test_a_foreign_format_is_named(table, name, text, kind):
    with pytest.raises(InputError, match=kind):
        load(table(text, name))


def test_a_lava_dl_file_is_named(tmp_path):
    with h5py.File(tmp_path / "a.net", "w") as file:
        file["layer/0/weight"] = np.ones((2, 3))
    with pytest.raises(InputError, match="lava-dl"):
        load(tmp_path / "a.net")


@given(
    st.lists(st.lists(st.builds(str.rjust, st.text("abé\0", max_size=3), st.integers(0, 26)), max_size=60), min_size=1)
)
def test_each_distinct_cell_gets_one_code(blocks):
    interner = Interner()
    for cells in blocks * 2:
        interner.add(pa.array(["cut off", *cells], pa.string())[1:])
    distinct, every = interner.distinct(), [cell for cells in blocks * 2 for cell in cells]
    assert distinct == list(dict.fromkeys(every))
    assert [distinct[code] for codes in interner.codes for code in codes] == every


def test_a_matrix_whose_corner_may_name_either_side_is_refused(table):
    with pytest.raises(InputError, match="may name its rows or its columns"):
        load(table("post,a,b\na,0,1\nb,2,0\n", "net.csv"))


def test_signs_are_not_dropped_where_the_inhibitory_synapses_come_last(table):
    rows = [f"{number},{number + 1},1,{'exc' if number < 400 else 'inh'}\n" for number in range(500)]
    with pytest.raises(InputError, match="'sign=kind'"):
        load(table("pre,post,weight,kind\n" + "".join(rows), "net.csv"))
