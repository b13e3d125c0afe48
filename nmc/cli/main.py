"""The `nmc` command. A subcommand's module is imported only when it runs."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
from importlib import import_module
from typing import Any, cast

import click

from nmc.cli.interrupt import Interruptions
from nmc.errors import NmcError
from nmc.version import __version__

COMMANDS = {
    "compile": "Map a network, emit its configuration and verify it.",
    "map": "Map a network: no configuration, no verification.",
    "score": "Check and measure a mapping made elsewhere.",
    "run": "Simulate a network, or a build from its configuration files.",
    "verify": "Repeat a build's exactness check from its files alone.",
    "check": "Hold a build's metrics to limits and to a baseline.",
    "compare": "Set builds or targets side by side.",
    "sweep": "Explore a design space.",
    "inspect": "Show what a network or a build holds.",
    "neurobench": "Count a network's NeuroBench metrics.",
    "noc": "Simulate the routers under synthetic traffic or a build's spikes.",
    "convert": "Make a spiking network of a ReLU network in ONNX.",
    "export": "Write a network as NIR, or a build for another tool.",
    "plot": "Save the plots of a build's report as PNG and SVG.",
    "targets": "List the targets and their settings.",
    "passes": "List the passes, or show a target's pipeline.",
    "example": "Copy a shipped example into a folder.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"nmc.cli.{cmd_name}").command
        command.name, command.help = cmd_name, command.help or COMMANDS[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NmcError as error:
            message, status = str(error), error.exit_status
        except BrokenPipeError:
            raise
        except OSError as error:
            message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 2
        except MemoryError:
            message, status = "this machine has too little memory for that job", 2
        except KeyboardInterrupt:
            raise SystemExit(128 + signal.SIGINT) from None
        click.echo(f"error: {message}", err=True)
        raise SystemExit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="nmc")
def cli() -> None:
    """Compile spiking networks for many-core neuromorphic chips.

    Exit status: 0 done, 1 a check or verification failed, 2 bad usage or input, 3 the network does not fit.
    """


def main() -> None:
    interruptions = Interruptions()
    interruptions.watch()
    # Importing numba makes so many objects that searching them for cycles, again and again and at exit, takes 0.4 s.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # not every console can show every name
    try:
        cli(prog_name="nmc")
    finally:
        if number := interruptions.received():  # whatever exception native code has turned it into
            interruptions.end(number)
