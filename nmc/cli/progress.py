"""Show what a long command is doing: a spinner on a terminal, and in a log a line for each stage that lasts."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click
from numba.core import event

PATIENCE_SECONDS = 2.0
COMPILING = "compiling kernels, once: later runs find them cached"


class _Stages(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, act: Callable[[], None]) -> None:
        self.act, self.acted = act, False

    def on_start(self, _: object) -> None:
        if not self.acted:
            self.acted = True
            self.act()

    def on_end(self, _: object) -> None:
        """Only the first start matters."""


@contextmanager
def at_first_compilation(act: Callable[[], None]) -> Iterator[None]:
    with event.install_listener("numba:compile", _FirstCompilation(act)):
        yield


@contextmanager
def progress() -> Iterator[None]:
    log = logging.getLogger("nmc")
    with ExitStack() as stack:
        say, show = _terminal(stack) if sys.stderr.isatty() else _plain(stack)
        handler = _Stages(show)
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.enter_context(at_first_compilation(lambda: say(COMPILING)))
        yield


def _terminal(stack: ExitStack) -> tuple[Callable[[str], None], Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    status = stack.enter_context(console.status("starting"))
    return console.print, lambda stage: status.update(Text(stage))


def _plain(stack: ExitStack) -> tuple[Callable[[str], None], Callable[[str], None]]:
    current, done = [""], threading.Event()

    def say(text: str) -> None:
        click.echo(text, err=True)

    def watch() -> None:
        shown = ""
        while not done.wait(PATIENCE_SECONDS):
            if current[0] != shown:
                shown = current[0]
                say(f"{shown} ...")

    threading.Thread(target=watch, daemon=True).start()
    stack.callback(done.set)
    return say, lambda stage: current.__setitem__(0, stage)
