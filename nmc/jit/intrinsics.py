"""What the operations that are written in LLVM's own instructions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """numba's decorator, with a type."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """A pointer to the first element."""
    return context.make_array(kind)(context, builder, array).data


def vector_at(builder: Any, data: Any, index: Any, width: int) -> Any:
    """A pointer to data[index : index + width] as one vector."""
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, width).as_pointer())
