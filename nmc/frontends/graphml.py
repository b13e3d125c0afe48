"""Read GraphML as a stream, without building a tree of elements or a graph of objects."""

from __future__ import annotations

from collections import defaultdict
from itertools import repeat
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from nmc.errors import InputError
from nmc.frontends.edges import Edges
from nmc.frontends.files import check_bytes, parsing
from nmc.frontends.graphs import attributed_graph
from nmc.frontends.options import ReadOptions

Attributes = dict[str, str]
Texts = dict[str, dict[int, str]]
"""For each key, the text of each node or edge that has it."""

_ELEMENTS = ("graph", "node", "edge", "port", "key", "default", "data", "hyperedge")
_TRUTHS = {"true": "1", "false": "0"}


class _Reader:
    def __init__(self) -> None:
        self.number: dict[str, int] = {}
        """Of each declared node."""
        self.mention: dict[str, int] = {}
        self.ends: list[int] = []
        """The source and then the target of each edge, as numbered in `mention`. Its nodes may be declared later."""
        self.is_directed: list[bool] = []
        self.graphs = 0
        self.keys: dict[str, Attributes] = {}
        self.defaults: dict[str, str] = {}
        self.data: dict[str, Texts] = {kind: defaultdict(dict) for kind in ("node", "edge", "other")}
        self.owners: list[tuple[Texts, int]] = [(self.data["other"], 0)]
        """The open elements that can have data, the innermost last."""
        self.edge_defaults: list[bool] = []
        """Whether edges are directed, in each open graph."""
        self.key = ""
        self.text: list[str] = []

    def start(self, tag: str, attributes: Attributes) -> None:
        self.text.clear()
        if tag == "data":
            self.key = attributes["key"]
        elif tag == "edge":
            self._start_edge(attributes)
        elif tag == "node":
            self.owners.append((self.data["node"], self.number.setdefault(attributes["id"], len(self.number))))
        elif tag == "graph":
            self._start_graph(attributes)
        elif tag == "port":
            self.owners.append(self.owners[0])
        elif tag == "key":
            self.key = attributes["id"]
            self.keys[self.key] = attributes
        elif tag == "hyperedge":
            raise InputError("the graph has hyperedges; give each synapse as an edge")
        elif plain := _without_prefix(tag):
            self.start(plain, attributes)

    def end(self, tag: str) -> None:
        if tag == "data":
            texts, item = self.owners[-1]
            texts[self.key][item] = "".join(self.text)
        elif tag in ("edge", "node", "port"):
            self.owners.pop()
        elif tag == "graph":
            self.owners.pop()
            self.edge_defaults.pop()
        elif tag == "default":
            self.defaults[self.key] = "".join(self.text)
        elif plain := _without_prefix(tag):
            self.end(plain)

    def _start_edge(self, attributes: Attributes) -> None:
        mention, directed = self.mention, attributes.get("directed")
        self.owners.append((self.data["edge"], len(self.is_directed)))
        self.ends.append(mention.setdefault(attributes["source"], len(mention)))
        self.ends.append(mention.setdefault(attributes["target"], len(mention)))
        self.is_directed.append(self.edge_defaults[-1] if directed is None else directed in ("true", "1"))

    def _start_graph(self, attributes: Attributes) -> None:
        self.graphs += not self.edge_defaults
        if self.graphs > 1:
            raise InputError("the file holds several graphs; save the network's own in a file by itself")
        self.owners.append(self.owners[0])
        self.edge_defaults.append(attributes.get("edgedefault") == "directed")

    def attributes(self, kind: str, count: int) -> dict[str, list[Any]]:
        """Each attribute's value for each node or edge, or None. A name has a key for each type of its values."""
        if undeclared := self.data[kind].keys() - self.keys.keys():
            raise InputError(f"some {kind}s have data under {min(undeclared)!r}, which no key element declares")
        found: Texts = defaultdict(dict)
        default: dict[str, str] = {}
        for key, declared in self.keys.items():
            texts = self.data[kind][key]
            if texts or declared.get("for", "all") in (kind, "all"):
                name, value_type = declared.get("attr.name", key), declared.get("attr.type")
                found[name] |= _in_decimals(texts, value_type)
                if key in self.defaults:
                    default[name] = _in_decimals({0: self.defaults[key]}, value_type)[0]
        return {
            name: list(map(texts.get, range(count), repeat(default.get(name))))
            for name, texts in found.items()
            if texts or name in default
        }


def _without_prefix(tag: str) -> str | None:
    """GraphML's own name for a tag such as g:node."""
    plain = tag.partition(":")[2]
    return plain if plain in _ELEMENTS else None


def _in_decimals(texts: dict[int, str], value_type: str | None) -> dict[int, str]:
    """Truth values become digits. graph-tool writes every floating-point number in hexadecimal."""
    if value_type == "boolean":
        return {item: _TRUTHS.get(text.strip().lower(), text) for item, text in texts.items()}
    if value_type in ("float", "double") and "0x" in next(iter(texts.values()), ""):
        with parsing("GraphML file", ValueError, OverflowError):
            return {item: repr(float.fromhex(text)) if "0x" in text else text for item, text in texts.items()}
    return texts


def read_graphml(path: Path, options: ReadOptions) -> Edges:
    check_bytes("the graph", path.stat().st_size * 4)
    reader, parser = _Reader(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text.append
    with parsing("GraphML file", expat.ExpatError, LookupError, ValueError), path.open("rb") as file:
        parser.ParseFile(file)
    if not reader.graphs:
        raise InputError("this is not a readable GraphML file (it has no graph element)")
    number = reader.number
    for name in sorted(reader.mention.keys() - number.keys()):
        number[name] = len(number)
    ends = np.array([number[name] for name in reader.mention], np.int32)[reader.ends]
    is_directed = np.array(reader.is_directed, bool)
    of_edges, of_nodes = reader.attributes("edge", len(is_directed)), reader.attributes("node", len(number))
    labels = np.array(list(number), str)
    return attributed_graph(labels, (ends[::2], ends[1::2]), is_directed, of_edges, of_nodes, options)
