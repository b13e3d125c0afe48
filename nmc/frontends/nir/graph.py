"""A NIR graph with its subgraphs flattened, and every node and edge accounted for."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nmc.errors import InputError, bulleted
from nmc.frontends.files import MAX_DEPTH, Tree, numbers, whole_numbers
from nmc.ir.arrays import Array

MAX_NESTING = MAX_DEPTH // 2 - 4
"""A subgraph takes two levels of HDF5 groups."""

MARK = "nmc_"
"""Begins each key that nmc's own exports add to metadata."""

NEURONS = {
    "I": ("r",),
    "IF": ("r", "v_threshold", "v_reset"),
    "LI": ("tau", "r", "v_leak"),
    "LIF": ("tau", "r", "v_leak", "v_threshold", "v_reset"),
    "CubaLI": ("tau_syn", "tau_mem", "r", "v_leak", "w_in"),
    "CubaLIF": ("tau_syn", "tau_mem", "r", "v_leak", "w_in", "v_threshold", "v_reset"),
    "Threshold": ("threshold",),
}
"""The nodes that become populations, and their parameters."""
DENSE, CONVOLUTIONS, POOLS = ("Linear", "Affine"), ("Conv1d", "Conv2d"), ("SumPool2d", "AvgPool2d")
_KNOWN = {*NEURONS, *DENSE, *CONVOLUTIONS, *POOLS, "Input", "Output", "Identity", "Flatten", "Scale", "Delay"}
_SHAPES = ("shape", "input_type", "input_shape")
_REMEDIES = {
    "maxpool": "retrain with sum or average pooling",
    "norm": "fold it into the weights and bias before it, then export again",
    "dropout": "it does nothing at inference, so remove it before export",
    "softmax": "remove it, and apply it to the outputs on the host",
    "relu": "replace it with IF neurons",
    "concat": "give each branch its own weights into the next layer, where they add up",
}


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    kind: str
    fields: Tree

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})"

    def has(self, name: str) -> bool:
        """Exporters write an empty shape where scalar parameters left it unknown."""
        value = self.fields.get(name)
        return value is not None and not (name in _SHAPES and not np.size(value))

    def array(self, name: str, default: Any = None, infinite: bool = False) -> Array:
        if not self.has(name) and default is None:
            raise InputError(f"{name} is missing")
        values = numbers(self.fields[name] if self.has(name) else default, name, infinite)
        if not values.size:
            raise InputError(f"{name} is empty")
        return values

    def integers(self, name: str, default: Any = None, least: int = 1) -> tuple[int, ...]:
        return tuple(whole_numbers(self.array(name, default), name, least).ravel().tolist())

    @property
    def metadata(self) -> Tree:
        found = self.fields.get("metadata")
        return found if isinstance(found, dict) else {}


@dataclass(eq=False)
class Graph:
    """Nodes in natural order of name, so that nothing depends on the order in which a file lists them."""

    version: str
    metadata: Tree
    nodes: dict[str, Node] = field(default_factory=dict)
    before: dict[str, list[str]] = field(default_factory=dict)
    after: dict[str, list[str]] = field(default_factory=dict)

    def of_kind(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind in kinds]


def flatten(tree: Tree, notes: list[str]) -> Graph:
    """`tree` is a whole file. A subgraph's nodes are named by their path, with dots."""
    top = tree.get("node")
    if not isinstance(top, dict):
        raise InputError("this is not a NIR graph: it has no group called 'node'")
    if "nodes" not in top:
        raise InputError(f"the file holds a single {top.get('type', 'untyped')} node; wrap it in a NIRGraph")
    nodes: dict[str, Node] = {}
    edges: list[tuple[str, str]] = []
    _collect(top, "", 0, nodes, edges)
    _refuse_unsupported(nodes)
    _add_ports(nodes, edges, notes)
    notes += [
        f"the edge {source} -> {target} is listed {count} times, so its signal counts that often"
        for (source, target), count in Counter(edges).items()
        if count > 1
    ]
    graph = Graph(str(tree.get("version", "")), Node("", "NIRGraph", top).metadata)
    for name in sorted(nodes, key=_natural):
        graph.nodes[name], graph.before[name], graph.after[name] = nodes[name], [], []
    for source, target in sorted(edges, key=lambda edge: (_natural(edge[0]), _natural(edge[1]))):
        if nodes[target].kind == "Input":
            raise InputError(f"{nodes[target]} is fed by {source!r}, but an input takes no edges")
        graph.after[source].append(target)
        graph.before[target].append(source)
    return graph


def _add_ports(nodes: dict[str, Node], edges: list[tuple[str, str]], notes: list[str]) -> None:
    """A graph that declares no inputs begins at its unfed weights, and one with no outputs ends where its edges do."""
    kinds, feeding, fed = {n.kind for n in nodes.values()}, {s for s, _ in edges}, {t for _, t in edges}
    for node in list(nodes.values()):
        weight = np.shape(node.fields.get("weight", 0))
        if "Input" not in kinds and node.name not in fed and node.kind in DENSE and len(weight) == 2:
            port = nodes.setdefault(f"{node.name}.input", Node(f"{node.name}.input", "Input", {"shape": weight[1:]}))
            edges.append((port.name, node.name))
            notes.append(f"the graph has no Input node, so the inputs go to {node}")
        if "Output" not in kinds and node.name not in feeding and node.kind != "Input":
            port = nodes.setdefault(f"{node.name}.output", Node(f"{node.name}.output", "Output", {}))
            edges.append((node.name, port.name))
            notes.append(f"the graph has no Output node, so {node} is read as an output")


def _natural(name: str) -> list[tuple[int, str]]:
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", name)]


def _collect(tree: Tree, prefix: str, depth: int, nodes: dict[str, Node], edges: list[tuple[str, str]]) -> None:
    where = f"subgraph {prefix[:-1]!r}" if prefix else "the graph"
    if depth > MAX_NESTING:
        raise InputError(f"graphs are nested past the limit of {MAX_NESTING} levels")
    members = _members(tree)
    if not members:
        raise InputError(f"{where} has no nodes")
    if tree.get("edges") is None:
        listed = ", ".join(map(repr, list(members)[:8]))
        raise InputError(f"{where} has no edges between its nodes ({listed}); the export did not finish, so repeat it")
    for name, fields in members.items():
        kind = str(fields.get("type", "no type"))
        if kind == "NIRGraph":
            _collect(fields, f"{prefix}{name}.", depth + 1, nodes, edges)
        elif prefix + name in nodes:
            raise InputError(f"two nodes have the path {prefix + name!r}; rename one")
        else:
            is_inner_port = prefix and kind in ("Input", "Output")
            nodes[prefix + name] = Node(prefix + name, "Identity" if is_inner_port else kind, fields)
    pairs = np.asarray(tree["edges"])
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"the edges of {where} are not pairs of names")
    for source, target in pairs.astype(str).reshape(-1, 2).tolist():
        ends = []
        for name, port in ((source, "Output"), (target, "Input")):
            ends.append(prefix + _port(name, port, members))
            if ends[-1] not in nodes:
                raise InputError(
                    f"{where} has an edge {source!r} -> {target!r}, but no node {name!r}; "
                    f"its nodes are {', '.join(map(repr, list(members)[:20]))}"
                )
        edges.append((ends[0], ends[1]))


def _members(tree: Tree) -> dict[str, Tree]:
    nodes = tree.get("nodes")
    return {k: v for k, v in nodes.items() if isinstance(v, dict)} if isinstance(nodes, dict) else {}


def _port(name: str, kind: str, members: dict[str, Tree]) -> str:
    """The node that an edge means: for a subgraph, its only port of this kind."""
    if str(members.get(name, {}).get("type")) != "NIRGraph":
        return name
    ports = [port for port, fields in _members(members[name]).items() if str(fields.get("type")) == kind]
    if len(ports) != 1:
        raise InputError(f"subgraph {name!r} has {len(ports)} {kind} nodes; an edge must name one, as '{name}.NODE'")
    return f"{name}.{ports[0]}"


def _refuse_unsupported(nodes: dict[str, Node]) -> None:
    lines = []
    for node in nodes.values():
        if node.kind not in _KNOWN:
            remedies = (remedy for word, remedy in _REMEDIES.items() if word in node.kind.lower())
            lines.append(f"{node}: {next(remedies, 'express it with NIR primitives, or run it on the host')}")
    if lines:
        raise InputError("nmc cannot map " + (f"these nodes:{bulleted(lines)}" if lines[1:] else lines[0]))
