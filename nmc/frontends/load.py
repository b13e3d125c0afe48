"""Read a network from any file or object that nmc knows."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends import carlsim, files, graphs
from nmc.frontends.edges import Edges, graph_file, graph_network, neuron_model
from nmc.frontends.foreign import refuse_foreign, refuse_foreign_hdf5
from nmc.frontends.graphml import read_graphml
from nmc.frontends.nengo import read_nengo
from nmc.frontends.nir.importer import read_nir
from nmc.frontends.options import ReadOptions
from nmc.frontends.sanafe import read_sanafe
from nmc.frontends.sonata.circuit import read_sonata
from nmc.frontends.sonata.config import find_config, is_config
from nmc.frontends.statistics import draw_network, is_statistics
from nmc.frontends.tables.edge_list import read_edge_list
from nmc.frontends.tables.sources import SPREADSHEETS
from nmc.ir import store
from nmc.ir.arrays import Array
from nmc.ir.network import Network


def load(source: Any, *, need_models: bool = True, **options: Any) -> Network:
    """Read a network.

    Args:
        source: The path of a file in any format that nmc reads, a `nir.NIRGraph`, a `nengo.Simulator`, a networkx
            graph, a data frame of edges or a square matrix.
        need_models: If false, a NIR file that does not settle how its neurons behave is read all the same. The
            network can then be mapped, but not run.
        **options: Reading options, such as ``convention="sinabs"`` or ``dt=1e-3``, which settle what a file leaves
            open. Each is an option of ``nmc inspect``, with underscores for its hyphens.

    Returns:
        The `Network`. Its `notes` say what was assumed.

    Raises:
        InputError: The source is unreadable or ambiguous. The message names any option that settles it.
    """
    given = ReadOptions.of(options)
    with _naming(source):
        return _network(_read(source, given, need_models), given)


def _naming(source: Any) -> AbstractContextManager[None]:
    return files.about(source) if isinstance(source, str | os.PathLike) else nullcontext()


def _libraries(source: Any) -> set[str]:
    """The packages of its class and of those that it derives from. None has to be imported to tell."""
    return {kind.__module__.partition(".")[0] for kind in type(source).__mro__}


def read_source(source: Any, options: ReadOptions) -> Network | Edges:
    """Like `load`, but a graph stays a list of edges."""
    with _naming(source):
        return _read(source, options, need_models=False)


def _read(source: Any, options: ReadOptions, need_models: bool) -> Network | Edges:
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source), options, need_models)
    return _from_object(source, options, need_models)


def is_module(source: Any) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(source).__mro__)


def traced(source: Any, inputs: Any, options: Mapping[str, Any]) -> Any:
    """A PyTorch module as a network, with some of the inputs as its example. Any other source stays as it is."""
    if not is_module(source):
        return source
    from nmc.frontends.torch.layouts import from_inputs

    return from_inputs(source, inputs, are_static=options.get("encode") not in (None, "delta"))


def nir_tree(source: Any) -> files.Tree | None:
    """What a NIR graph or file holds. None for any other source."""
    if "nir" in _libraries(source):
        return {"node": source.to_dict()}
    if not isinstance(source, str | os.PathLike) or not (path := Path(source)).is_file():
        return None
    tree = files.read_hdf5(path) if files.magic(path) == files.HDF5_MAGIC else {}
    return tree if "node" in tree else None


def _network(found: Network | Edges, options: ReadOptions) -> Network:
    network = graph_network(found, options) if isinstance(found, Edges) else found
    return replace(network, decode=options.decode) if options.decode else network


def _from_object(source: Any, options: ReadOptions, need_models: bool) -> Network | Edges:
    libraries = _libraries(source)
    if isinstance(source, Network):
        return source
    if "nir" in libraries:
        return read_nir({"node": source.to_dict()}, options, need_models)
    if "networkx" in libraries:
        return graphs.from_networkx(source, options)
    if "scipy" in libraries or isinstance(source, np.ndarray):
        return graphs.from_matrix(source)
    if "pandas" in libraries and hasattr(source, "columns"):
        return read_edge_list(source, options)
    if "nengo" in libraries:
        return read_nengo(source)
    if "brian2" in libraries:
        raise InputError("a Brian2 network is read with nmc.from_brian2(network)")
    if "torch" in libraries:
        raise InputError("a PyTorch module is read with an example of its input: nmc.from_torch(module, example)")
    raise InputError(f"nmc cannot read a network from a {type(source).__name__}")


def _from_path(path: Path, options: ReadOptions, need_models: bool) -> Network | Edges:
    if path.is_dir():
        return read_sonata(find_config(path), options)
    magic, suffix = files.magic(path), path.suffix.lower()
    refuse_foreign(path)
    if magic == carlsim.MAGIC:
        return carlsim.read_carlsim(path)
    if magic == files.HDF5_MAGIC or suffix in (".nir", ".h5", ".hdf5"):
        tree = files.read_hdf5(path)
        if "node" not in tree and ("nodes" in tree or "edges" in tree) and "@__type__" not in tree:
            raise InputError("this is one part of a SONATA circuit; pass its JSON configuration")
        refuse_foreign_hdf5(tree)
        return read_nir(tree, options, need_models)
    if store.is_stored(path):
        with files.parsing("network of nmc's", LookupError, TypeError, AttributeError, ValueError):
            return store.restore(files.read_npz(path), Network)
    if suffix == ".npz" or (magic == files.ZIP_MAGIC and suffix not in SPREADSHEETS):
        return _from_arrays(files.read_npz(path), options)
    if suffix == ".npy" or magic == files.NPY_MAGIC:
        return graphs.from_matrix(files.read_npy(path))
    if suffix == ".json":
        return _from_json(path, options)
    if suffix in (".graphml", ".xml") or magic in (b"<?xm", b"<gra"):
        return read_graphml(path, options)
    if suffix == ".mtx" or magic == b"%%Ma":
        return graphs.from_matrix(graphs.read_matrix_market(path))
    if suffix in (".yaml", ".yml"):
        return read_sanafe(path)
    return read_edge_list(path, options)


def _from_arrays(arrays: dict[str, Array], options: ReadOptions) -> Network | Edges:
    if {"format", "shape", "data"} <= set(arrays):
        return graphs.from_matrix(graphs.saved_matrix(arrays))
    if graphs.is_weight_stack(arrays):
        return graphs.from_weight_stack(arrays, neuron_model(options.neuron, weighted=True))
    return graph_file(arrays, options)


def _from_json(path: Path, options: ReadOptions) -> Network:
    content = files.read_json(path)
    if is_statistics(content):
        with files.parsing("table of populations", ValueError):
            return draw_network(content)
    if is_config(content):
        return read_sonata(path, options)
    raise InputError("this JSON file is neither a SONATA configuration nor a table of populations")
