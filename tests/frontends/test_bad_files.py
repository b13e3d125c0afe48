"""A broken file gets exit status 2 and a line that names the cause."""

import io
import json
import pickle
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from nmc.cli.main import cli
from nmc.errors import InputError
from nmc.frontends.load import load
from tests.frontends.graphs import chain, graph, integrate_and_fire, lif, linear, node, write


def refusal(path):
    result = CliRunner().invoke(cli, ["inspect", str(path)])
    assert result.exit_code == 2, result.exception
    return result.stderr


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (chain(1, linear(np.nan)), "node '0' (Linear): weight holds NaN"),
        (chain(1, linear(np.inf)), "node '0' (Linear): weight holds an infinite value"),
        (chain(1, lif(tau=np.nan)), "node '0' (LIF): tau holds NaN"),
        (chain(1, lif(threshold=np.nan)), "v_threshold holds NaN"),
        (chain(1, lif(tau=-0.01)), "node '0' (LIF): tau holds -0.01"),
        (chain(1, lif(tau=0.0)), "tau holds 0"),
        (chain(1, lif(tau="fast")), "tau must hold real numbers"),
        (chain(1, node("LIF", r=1.0)), "tau is missing"),
        (chain(3, lif(tau=np.ones(4))), "tau has shape (4,), but the signal has shape (3,)"),
        (chain(3, linear(np.ones((2, 4)))), "weight has shape (2, 4), but the signal has shape (3,)"),
        (chain(3, node("Affine", weight=np.ones((2, 3)), bias=np.zeros(5))), "bias has shape (5,)"),
        (chain((2, 4, 4), node("Conv2d", weight=np.ones((1, 3, 3, 3)))), "takes 3 channels"),
        (chain((1, 2, 2), node("Conv2d", weight=np.ones((1, 1, 3, 3)))), "larger than its input"),
        (chain((1, 4, 4), node("SumPool2d", kernel_size=2, stride=0)), "stride holds 0"),
        (chain(0), "shape holds 0"),
        (graph({"a": node("Input", shape=[2]), "b": node("Output", shape=[3])}, [("a", "b")]), "declares shape (3,)"),
        (graph({"a": node("Input", shape=[2]), "b": linear(1.0)}, []), "nothing feeds node 'b'"),
        (graph({"a": node("Input", shape=[1]), "b": linear(1.0)}, [("a", "b"), ("b", "b")]), "through no neurons"),
        (graph({}, []), "has no nodes"),
        (chain((100_000, 100_000), integrate_and_fire()), "takes at most"),
    ],
)
def test_a_faulty_graph(saved, tree, cause):
    message = refusal(saved(tree))
    assert cause in message
    assert message.count("\n") == 1


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("bias_zero_subgraph_dangling", "subgraph 'lif1' has an edge 'input' -> 'lif'"),
        ("incomplete_export", "no edges"),
    ],
)
def test_the_public_broken_graphs(data, file, cause):
    message = refusal(data / f"nir/irregular/{file}.nir")
    assert cause in message
    assert message.count("\n") == 1


def test_all_unsupported_nodes_are_listed_with_remedies(saved):
    message = refusal(saved(chain(4, node("MaxPool2d"), lif(), chain(4, node("BatchNorm2d")), node("Mystery"))))
    assert "node '0' (MaxPool2d): retrain with sum or average pooling" in message
    assert "node '2.0' (BatchNorm2d): fold it" in message
    assert "node '3' (Mystery): express it" in message


@pytest.mark.parametrize("suffix", ["nir", "npz", "npy", "csv", "xlsx", "json", "graphml", "mtx", "yaml", "pt", "bin"])
@pytest.mark.parametrize("content", [b"", b"\n", b"\x00\xff\xfe garbage", b"{", b"[" * 100_000], ids=len)
def test_an_empty_file_or_garbage(tmp_path, suffix, content):
    (tmp_path / f"net.{suffix}").write_bytes(content)
    assert refusal(tmp_path / f"net.{suffix}").count("\n") == 1


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    np.savez_compressed(folder / "graph.npz", pre=np.arange(50), post=np.arange(50)[::-1], weight=np.ones(50))
    np.save(folder / "matrix.npy", np.eye(4))
    (folder / "edges.csv").write_text('title\n\npre;post;weight;delay\na;"b c";0,5;1\n# note\nb c;a;-2;3\n')
    return [*sorted(folder.iterdir()), write(folder / "net.nir", chain(2, linear(np.ones((3, 2))), lif()))]


@given(st.sampled_from([1, 2, 3]), st.floats(0, 0.99))
def test_a_truncated_file(sound_files, which, share):
    content, cut = sound_files[which].read_bytes(), sound_files[which].with_stem("cut")
    cut.write_bytes(content[: int(share * len(content))])
    refusal(cut)


@settings(max_examples=150)
@given(st.sampled_from([0, 1, 2]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_changed_byte_never_gives_a_traceback(sound_files, which, place, byte):
    content, damaged = bytearray(sound_files[which].read_bytes()), sound_files[which].with_stem("damaged")
    content[int(place * len(content))] = byte
    damaged.write_bytes(content)
    assert CliRunner().invoke(cli, ["inspect", str(damaged)]).exit_code in (0, 2)


def test_nothing_is_unpickled(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez(tmp_path / "graph.npz", pre=np.array([Touch()]), post=[0])
    np.save(tmp_path / "matrix.npy", np.array([Touch()]))
    (tmp_path / "net.pkl").write_bytes(pickle.dumps(Touch()))
    for name in ("graph.npz", "matrix.npy", "net.pkl"):
        assert "pickle" in refusal(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def huge_weight(path):
    with h5py.File(write(path, chain(100_000, node("Linear"))), "a") as file:
        file["node/nodes/0"].create_dataset("weight", (100_000, 100_000), "f4", chunks=True)


def huge_array(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**11,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("pre.npy", header.getvalue())


def endless_nesting(path):
    with h5py.File(write(path, chain(1)), "a") as file:
        file["node/nodes/itself"] = file["node"]


def huge_statistics(path):
    path.write_text(json.dumps({"populations": ["a"], "neurons": [10], "synapse_count": [[10**11]]}))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("net.nir", huge_weight),
        ("net.nir", endless_nesting),
        ("net.nir", lambda path: write(path, chain(900_000_000, integrate_and_fire()))),
        ("net.npz", huge_array),
        ("net.npz", lambda path: np.savez(path, pre=[0], post=[999_999_999])),
        ("net.json", huge_statistics),
    ],
)
def test_input_past_a_limit_is_refused_before_memory_is_taken(tmp_path, name, make):
    make(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            load(tmp_path / name, need_models=False)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_link_to_another_file_is_not_followed(saved, tmp_path):
    other, path = saved(chain(1, linear(1.0))), write(tmp_path / "net.nir", chain(1, node("Linear")))
    with h5py.File(path, "a") as file:
        file["node/nodes/0/weight"] = h5py.ExternalLink(str(other), "node/nodes/0/weight")
    assert "another file" in refusal(path)


def test_two_sanafe_groups_of_one_name_do_not_become_one(tmp_path):
    (tmp_path / "net.yaml").write_text("network: {groups: [{name: a, neurons: [0..2]}, {name: a, neurons: [0]}]}")
    with pytest.raises(InputError, match="two groups have the same name"):
        load(tmp_path / "net.yaml")
