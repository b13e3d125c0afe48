"""Kernels hand nmc's records to one another whole.

numba would pass every field of every array in a record as an argument of its own: hundreds, in each call. The calls are
inlined either way, so all that changes is the time to compile them.
"""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core.datamodel import default_manager
from numba.core.datamodel.models import TupleModel


class _Whole(TupleModel):  # type: ignore[misc]
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


def _model(manager: Any, record: Any) -> Any:
    """Other programs' named tuples keep numba's convention, which their cached code relies on."""
    ours = record.instance_class.__module__.startswith("nmc.")
    return (_Whole if ours else TupleModel)(manager, record)


def pass_records_whole() -> None:
    default_manager.register(types.NamedTuple, _model)
