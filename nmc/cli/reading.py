"""The options that say how to read a network and its spikes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from nmc.frontends.options import CONVENTIONS, DECIMALS, DECODERS, ENCODERS, RESETS, TIME_UNITS, flag

_OPTIONS: dict[str, dict[str, Any]] = {
    "convention": {"type": click.Choice(CONVENTIONS, False), "help": "NIR: the exporter, with its whole behaviour."},
    "dt": {"type": float, "help": "The time step, in the file's unit of time."},
    "reset": {"type": click.Choice(RESETS), "help": "NIR: zero is the file's own rule, subtract the exporter's."},
    "floor": {"type": float, "help": "NIR: the lowest voltage, or -inf for none."},
    "neuron": {"metavar": "MODEL", "help": "Graphs: the neuron model, such as lif:decay=0.9,threshold=1."},
    "feed": {"metavar": "NAMES", "help": "Graphs: neurons that take an input: all, sources, none, or a list."},
    "columns": {"metavar": "ROLES", "help": "Edge lists: pre,post,weight in file order, or pre=NAME,post=NAME."},
    "header": {"help": "Edge lists: whether the first row names the columns."},
    "matrix": {"help": "Tables: whether the network's table is a matrix, and not a list of edges."},
    "comments": {"help": "Tables: whether lines that begin with # or % are comments."},
    "separator": {"help": "Edge lists: the character between cells, or tab or space."},
    "decimal": {"type": click.Choice(DECIMALS), "help": "Tables: the decimal mark."},
    "encoding": {"help": "Tables: the text encoding, if it is not UTF-8."},
    "sheet": {"help": "Spreadsheets: the sheet that holds the table."},
    "spike_columns": {"metavar": "ROLES", "help": "Spike tables: time,neuron in file order, or time=NAME,neuron=NAME."},
    "axes": {"metavar": "NAMES", "help": "Input arrays: their leading axes, as samples,steps or steps,samples."},
    "encode": {"type": click.Choice(ENCODERS), "help": "Input arrays: they hold values, to be sent in this code."},
    "decode": {"type": click.Choice(DECODERS), "help": "Outputs: how their steps give a class, if not by their sum."},
    "time_unit": {"type": click.Choice(TIME_UNITS), "help": "Spikes: the unit of their times."},
    "frame": {"type": float, "metavar": "SECONDS", "help": "Spikes: the time that goes into one step."},
    "steps": {"type": int, "help": "Spikes: cut or pad them to this many steps."},
    "first_id": {"type": int, "help": "Spikes: the id of the first neuron."},
    "binary": {"help": "Spikes: keep at most one for each neuron and step."},
}
_SWITCHES = {name: f"--{name}/--no-{name}" for name in ("header", "matrix", "comments", "binary")}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. The command gets those that were given as `reading`, to pass on as `**reading`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> Any:
        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        return command(reading=given, **arguments)

    decorated: Callable[..., Any] = gather
    for name, settings in reversed(_OPTIONS.items()):
        decorated = click.option(_SWITCHES.get(name, flag(name)), name, default=None, **settings)(decorated)
    return decorated
