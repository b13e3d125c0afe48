"""Graphs without neuron models: what the graph file, edge lists, GraphML and matrices all come down to."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nmc.errors import InputError
from nmc.frontends.files import numbers, whole_numbers
from nmc.frontends.options import ReadOptions
from nmc.frontends.tables.roles import TIME_WORDS, words
from nmc.frontends.tables.weights import attribute_roles, combined_weight
from nmc.frontends.timing import Notes, to_steps
from nmc.ir.arrays import Array, owners
from nmc.ir.limits import MAX_NEURONS, check_size
from nmc.ir.network import Network, Population
from nmc.ir.neurons import Input, Model, Unmodelled, from_keywords, keywords
from nmc.ir.projections import MAX_DELAY, Projection, Sparse
from nmc.ir.rounding import Rounding
from nmc.ir.rows import sorted_by_source
from nmc.ir.spikes import Activity

NEURONS, INPUT = "neurons", "input"
_NOT_OF_EDGES = ("pre", "post", "spikes", "labels", "steps")
_MODELS: dict[str, tuple[str, tuple[str, ...]]] = {
    "if": ("Leaky", ()),
    "lif": ("Leaky", ("decay",)),
    "cuba": ("Leaky", ("current_decay", "decay")),
    "izhikevich": ("Izhikevich", ()),
}
"""Each name for --neuron, with its model and the parameters that have no default."""


@dataclass(frozen=True, eq=False)
class Edges:
    size: int
    pre: Array
    post: Array
    weight: Array | None = None
    delay: Array | None = None
    """In steps."""
    labels: Array | None = None
    activity: Activity | None = None
    notes: tuple[str, ...] = ()
    rounding: tuple[Rounding, ...] = ()

    def sorted(self) -> Edges:
        """By target. A projection then sorts by source, so the order in which the edges came leaves no trace."""
        check_size("the graph", self.size, len(self.pre))
        if self._are_in_order():
            return self
        names = [name for name in ("pre", "weight", "delay") if getattr(self, name) is not None]
        start, columns = sorted_by_source(self.post, self.size, [getattr(self, name) for name in names])
        changed: dict[str, Any] = dict(zip(names, columns, strict=True))
        return replace(self, post=owners(start), **changed)

    def _are_in_order(self) -> bool:
        """By source and then by target, as a projection would leave them."""
        pre, post = self.pre, self.post
        return bool((pre[1:] >= pre[:-1]).all() and ((post[1:] >= post[:-1]) | (pre[1:] > pre[:-1])).all())


def delay_steps(delay: Array, options: ReadOptions, notes: Notes, heading: str) -> Array:
    """Delays count steps, unless --dt gives the length of a step in their unit."""
    timed = any(word in TIME_WORDS for word in words(heading))
    if options.dt is None and (timed or (delay != np.rint(delay)).any()):
        raise InputError("the delays are times and not whole steps; pass --dt with the length of a step in their unit")
    return to_steps(delay, options.dt or 1.0, "the delays", notes, most=MAX_DELAY)


def graph_file(arrays: dict[str, Array], options: ReadOptions) -> Edges:
    """The arrays of a graph .npz."""
    if not {"pre", "post"} <= set(arrays):
        raise InputError(f"a graph file needs arrays 'pre' and 'post', but this has {', '.join(arrays) or 'none'}")
    pre, post = (whole_numbers(arrays[name], name, most=MAX_NEURONS - 1) for name in ("pre", "post"))
    for name in ("pre", "post", "weight", "delay"):
        shapes = [(pre.size,)] if name in ("pre", "post") else [(pre.size,), ()]
        if name in arrays and arrays[name].shape not in shapes:
            raise InputError(f"{name} has shape {arrays[name].shape}; it needs a value for each of {pre.size:,} edges")
    size = max(int(pre.max()), int(post.max())) + 1 if pre.size else 0
    activity, labels = None, arrays.get("labels")
    for name in ("spikes", "labels"):
        if name in arrays and arrays[name].ndim != 1:
            raise InputError(f"{name} has shape {arrays[name].shape}; it needs one value for each neuron")
        size = max(size, len(arrays.get(name, ())))
    if "spikes" in arrays:
        counts, steps = numbers(arrays["spikes"], "spikes"), whole_numbers(arrays.get("steps", 1), "steps", least=1)
        if len(counts) < size:
            raise InputError(f"spikes has {len(counts):,} counts, but the edges name neuron {size - 1:,}")
        activity = Activity(counts.astype(np.float64), int(steps.sum()), "the graph file's spike counts")
    of_edges = {name: array for name, array in arrays.items() if array.shape == pre.shape and name not in _NOT_OF_EDGES}
    shared = {name: np.broadcast_to(arrays[name], pre.shape) for name in ("weight", "delay") if name in arrays}
    name_of, notes = attribute_roles(shared | of_edges, options.columns), Notes()
    columns = {role: arrays[name] for role, name in name_of.items()}
    delay = columns.get("delay")
    if delay is not None and name_of["delay"] != "delay":
        delay = delay_steps(numbers(delay, "delay"), options, notes, name_of["delay"])
    return Edges(size, pre, post, combined_weight(columns), delay, labels, activity, tuple(notes), notes.rounding)


def graph_network(edges: Edges, options: ReadOptions) -> Network:
    """One population in the graph's order. It runs only if the user names a model, and an input then follows it."""
    if not edges.size:
        raise InputError("the graph has no neurons")
    check_size("the graph", edges.size, len(edges.pre))
    notes = list(edges.notes)
    weight = np.float32(1) if edges.weight is None else numbers(edges.weight, "weight")
    ends = {"source": NEURONS, "target": NEURONS}
    delay, sizes = _delay(edges, notes), (edges.size, edges.size)
    links: list[Projection] = [Sparse.from_edges(sizes, edges.pre, edges.post, weight=weight, delay=delay, **ends)]
    populations = [
        Population(NEURONS, (edges.size,), neuron_model(options.neuron, edges.weight is not None), edges.labels)
    ]
    if options.neuron is not None and len(fed := _fed(edges, options.feed or "all")):
        labels = None if edges.labels is None else edges.labels[fed]
        populations.append(Population(INPUT, (len(fed),), Input(), labels))
        lines = np.arange(len(fed))
        links.append(Sparse.from_edges((len(fed), edges.size), lines, fed, source=INPUT, target=NEURONS))
        notes.append(f"an input of weight 1 feeds {len(fed):,} of the {edges.size:,} neurons; --feed chooses which")
    activity = edges.activity
    if activity is not None and len(populations) > 1:
        activity = Activity(np.pad(activity.counts, (0, populations[1].size)), activity.steps, activity.source)
    return Network(
        tuple(populations),
        tuple(links),
        dt=options.frame,
        activity=activity,
        notes=tuple(notes),
        rounding=edges.rounding,
    )


def _delay(edges: Edges, notes: list[str]) -> int | Array:
    if edges.delay is None or not edges.delay.size:
        return 1
    steps = whole_numbers(edges.delay, "delay, which counts steps,", most=MAX_DELAY)
    low, high = int(steps.min()), int(steps.max())
    if low == 0:
        notes.append("delays of 0 are read as 1: a spike takes at least a step between the neurons of a graph")
    return max(low, 1) if low == high else np.maximum(steps.astype(np.uint16), 1)


def neuron_model(neuron: Any, weighted: bool) -> Model:
    if neuron is None:
        remedy = "name one, as in --neuron lif:decay=0.9,threshold=1"
        lacks = f"no neuron model; {remedy}" if weighted else "no weights and no neuron model"
        return Unmodelled(reason=f"the graph has {lacks}")
    if not weighted:
        raise InputError("--neuron needs a graph with weights, and this has none")
    return neuron if isinstance(neuron, Model) else parse_neuron(str(neuron))


def parse_neuron(text: str) -> Model:
    """A model from text such as "lif:decay=0.9,threshold=2,reset=subtract"."""
    name, _, listed = (part.strip() for part in text.partition(":"))
    if name.lower() not in _MODELS:
        raise InputError(f"--neuron names {name!r}; choose from {', '.join(_MODELS)}")
    kind, required = _MODELS[name.lower()]
    defaults: dict[str, Any] = keywords(from_keywords(kind)) or {}
    settings: dict[str, Any] = {}
    for setting in filter(None, listed.split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        if key not in defaults:
            raise InputError(f"--neuron {name} has no parameter {key!r}; it has {', '.join(defaults)}")
        try:
            settings[key] = value if isinstance(defaults[key], str) else type(defaults[key])(float(value))
        except (ValueError, OverflowError):
            raise InputError(f"--neuron needs a number for {key}, not {value!r}") from None
    if missing := [key for key in required if key not in settings]:
        raise InputError(f"--neuron {name} needs {missing[0]}, the share that a step keeps: {name}:{missing[0]}=0.9")
    return from_keywords(kind, **settings)


def _fed(edges: Edges, feed: str | Collection[Any]) -> Array:
    """The neurons that take an input from outside."""
    if isinstance(feed, str) and feed in ("all", "none"):
        return np.arange(edges.size if feed == "all" else 0)
    if isinstance(feed, str) and feed == "sources":
        return np.setdiff1d(np.arange(edges.size), edges.post)
    labels = np.arange(edges.size) if edges.labels is None else edges.labels
    position = {str(label): index for index, label in enumerate(labels.tolist())}
    names = [str(name).strip() for name in (feed.split(",") if isinstance(feed, str) else feed)]
    if unknown := [name for name in names if name not in position]:
        raise InputError(f"--feed names {unknown[0]!r}, which is not a neuron of the graph, nor all, sources or none")
    return np.array([position[name] for name in names], int)
