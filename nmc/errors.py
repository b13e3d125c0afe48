"""The failures a user can meet. Each carries the exit status of the command line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self


def bulleted(items: Iterable[str]) -> str:
    """A line for each, to follow the colon of a message."""
    return "".join(f"\n  - {item}" for item in items)


class NmcError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_status = 2


class InputError(NmcError, ValueError):
    """Bad usage or a bad file."""


class CheckError(NmcError):
    """A verification or a quality check failed."""

    exit_status = 1


class FidelityError(CheckError):
    """A build overflowed, or strayed from its original network, on the inputs of `nmc.run`."""

    run: Any
    """The `Run` all the same."""

    @property
    def output(self) -> Any:
        return self.run.output


class FitError(NmcError):
    """The target cannot hold or express the network."""

    exit_status = 3

    @classmethod
    def over_limit(cls, population: str, resource: str, need: float, limit: float, remedy: str) -> Self:
        return cls(f"population {population!r} needs {need:,.0f} {resource}, but the limit is {limit:,.0f}; {remedy}")

    @classmethod
    def inexact(cls, target: str, reasons: Iterable[str]) -> Self:
        listed = bulleted(reasons)
        return cls(f"{target} cannot run this network exactly:{listed}\nPass --approximate to accept these changes.")


class MachineTooSmall(FitError):
    """Each neuron fits a core, but there are too few cores."""
