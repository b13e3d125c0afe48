"""SANA-FE's YAML networks, for mapping. How their neurons behave is set in a separate architecture file."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import MAX_DEPTH, Tree, check_bytes, numbers, parsing
from nmc.ir.limits import check_size
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Unmodelled
from nmc.ir.projections import Conv, Dense, Projection, Sparse
from nmc.ir.store import collector_paused

_MODEL = Unmodelled(reason="SANA-FE keeps its neuron models in the architecture file, which nmc does not read")


def read_sanafe(path: Path) -> Network:
    import yaml

    check_bytes("the file", path.stat().st_size * 64)
    faults = yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError
    with parsing("SANA-FE network", *faults), collector_paused():
        return _network(_network_section(path))


def _network_section(path: Path) -> Any:
    document = _document(path.read_bytes())
    if "network" not in document:
        raise InputError("this is not a SANA-FE network: it has no section 'network'")
    return document["network"]


def _document(content: bytes) -> Any:
    """Lists, maps and text, so that the neuron 1.10 does not become the number 1.1.

    They are built straight from the parser's events. PyYAML's own loader takes several times as long.
    """
    import yaml

    documents: list[Any] = []
    items = documents
    enclosing: list[list[Any]] = []
    for event in iter(yaml.CBaseLoader(content).get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            items.append(event.value)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed, items = items, enclosing.pop()
            is_map = kind is yaml.MappingEndEvent
            items.append(dict(zip(closed[::2], closed[1::2], strict=True)) if is_map else closed)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            enclosing.append(items)
            items = []
        if kind is yaml.AliasEvent or len(enclosing) > MAX_DEPTH:
            raise InputError(f"nmc reads YAML without aliases, nested at most {MAX_DEPTH} deep")
    if len(documents) != 1:
        raise InputError(f"a SANA-FE network is one YAML document, but this file has {len(documents)}")
    return documents[0]


def _entries(listed: Any) -> list[tuple[str, Any]]:
    """SANA-FE writes a table either as a map or as a list of small maps."""
    maps: list[Any] = [listed] if isinstance(listed, dict) else listed or []
    return [item for entry in maps for item in (entry if isinstance(entry, dict) else {entry: None}).items()]


def _edge_attributes(listed: Any) -> Tree:
    """With those under `synapse`, which are meant for that unit alone. `w` is short for `weight`."""
    attributes = dict(_entries(listed))
    attributes.update(_entries(attributes.get("synapse")))
    return {"weight": attributes["w"]} | attributes if "w" in attributes else attributes


def _network(network: Tree) -> Network:
    sizes = {
        group["name"]: 1 + max(int(key.rpartition("..")[2]) for key, _ in _entries(group["neurons"]))
        for group in network["groups"]
    }
    if len(sizes) < len(network["groups"]):
        raise InputError("two groups have the same name")
    check_size("the network", neurons=sum(sizes.values()))
    links: list[Projection] = []
    single: dict[tuple[str, str], list[tuple[int, int, float]]] = defaultdict(list)
    for key, listed in _entries(network.get("edges")):
        source, target = (end.strip() for end in key.split("->"))
        attributes = _edge_attributes(listed)
        if "type" in attributes:
            links.append(_projection(source, target, attributes, (sizes[source], sizes[target])))
        else:
            (source, pre), (target, post) = source.rsplit(".", 1), target.rsplit(".", 1)
            single[source, target].append((int(pre), int(post), float(attributes.get("weight", 1))))
    populations = {name: Population(name, (size,), _MODEL) for name, size in sizes.items()}
    for (source, target), edges in single.items():
        ends: dict[str, Any] = {"source": source, "target": target, "delay": 1}
        first, second, weight = zip(*edges, strict=True)
        links.append(Sparse.from_edges((sizes[source], sizes[target]), first, second, weight=weight, **ends))
    for conv in (link for link in links if isinstance(link, Conv)):
        for name, shape in ((conv.source, conv.input_shape), (conv.target, conv.output_shape)):
            if np.prod(shape) == sizes[name]:
                populations[name] = Population(name, shape, _MODEL)
    return Network(tuple(populations.values()), tuple(links))


def _projection(source: str, target: str, attributes: Tree, sizes: tuple[int, int]) -> Projection:
    weight = numbers(np.array(attributes["weight"], np.float64), "weight")
    ends: dict[str, Any] = {"source": source, "target": target, "delay": 1}
    if attributes["type"] == "dense":
        return Dense(weight=np.ascontiguousarray(weight.reshape(sizes).T), **ends)
    if attributes["type"] == "sparse":
        pre, post = np.array(attributes["source_target_pairs"], np.int64).T
        return Sparse.from_edges(sizes, pre, post, weight=weight, **ends)
    if attributes["type"] != "conv2d":
        raise InputError(
            f"the edge {source} -> {target} has type {attributes['type']!r}; nmc reads conv2d, dense and sparse"
        )
    channels, height, width = (int(attributes[f"input_{axis}"]) for axis in ("channels", "height", "width"))
    rows, columns, down, across = (
        int(attributes.get(f"{part}_{axis}", 1)) for part in ("kernel", "stride") for axis in ("height", "width")
    )
    kernels = np.ascontiguousarray(weight.reshape(rows, columns, channels, -1).transpose(3, 2, 0, 1))
    return Conv(weight=kernels, input_shape=(channels, height, width), stride=(down, across), **ends)
