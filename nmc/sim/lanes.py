"""Several floats as one value inside a kernel, so that a subkernel written for one neuron updates many at once.

Unlike in a loop that numba vectorises, a kernel can then branch on the rare lane that fires. Each lane gives the same
bits as a single float would.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from nmc.jit.intrinsics import array_data, intrinsic, vector_at

WIDTH = 32


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(f"{WIDTH} {name}")
        self.vector = ir.VectorType(element, WIDTH)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


_FLOATS, _FLAGS = _Lanes("floats", ir.DoubleType()), _Lanes("flags", ir.IntType(1))


def _as(wanted: Any, context: Any, builder: Any, kinds: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """Numbers become floats, and where lanes are wanted they fill every lane."""
    values = []
    for kind, value in zip(kinds, given, strict=True):
        if kind != _FLOATS:
            value = context.cast(builder, value, kind, types.float64)
        if kind != _FLOATS and wanted == _FLOATS:
            first = builder.insert_element(_FLOATS.vector(None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        values.append(value)
    return values


def _define(operation: Any, result: _Lanes, instruction: Callable[..., Any]) -> None:
    """An operator for lanes. A plain number may stand on either side."""

    @type_callable(operation)  # type: ignore[untyped-decorator]
    def _type(context: Any) -> Any:
        return lambda left, right: result if _FLOATS in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return instruction(builder, *_as(_FLOATS, context, builder, signature.args, given))

    for kinds in ((_FLOATS, _FLOATS), (_FLOATS, types.Number), (types.Number, _FLOATS)):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, _FLOATS, ir.IRBuilder.fadd)
_define(operator.sub, _FLOATS, ir.IRBuilder.fsub)
_define(operator.mul, _FLOATS, ir.IRBuilder.fmul)
_define(operator.gt, _FLAGS, lambda builder, left, right: builder.fcmp_ordered(">", left, right))


@type_callable(abs)  # type: ignore[untyped-decorator]
@type_callable(operator.neg)  # type: ignore[untyped-decorator]
def _type_of_unary(context: Any) -> Any:
    return lambda value: _FLOATS if value == _FLOATS else None


@lower_builtin(operator.neg, _FLOATS)  # type: ignore[untyped-decorator]
def _negated(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fneg(given[0])


def _call(builder: Any, name: str, given: Any) -> Any:
    """One of LLVM's functions, whose arguments and result are of one type."""
    kind = given[0].type
    suffix = f"v{WIDTH}f64" if kind == _FLOATS.vector else "f64"
    signature = ir.FunctionType(kind, [kind] * len(given))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), given)


@lower_builtin(abs, _FLOATS)  # type: ignore[untyped-decorator]
def _abs(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return _call(builder, "fabs", given)


@intrinsic
def fused(typing: Any, factor: Any, other: Any, term: Any) -> Any:
    """factor * other + term, rounded once on every processor. For lanes or for single floats."""
    kinds = (factor, other, term)
    result = _FLOATS if _FLOATS in kinds else types.float64

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _call(builder, "fma", _as(result, context, builder, kinds, given))

    return result(*kinds), generate


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice without a branch, for lanes or for one float."""
    result = _FLOATS if condition == _FLAGS else types.float64

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.select(given[0], *_as(result, context, builder, (if_true, if_false), given[1:]))

    return result(condition, if_true, if_false), generate


def _address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return vector_at(builder, array_data(context, builder, signature.args[0], given[0]), given[1], WIDTH)


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """array[at : at + WIDTH], which must exist."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, signature, given), align=8)

    return _FLOATS(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        (lanes,) = _as(_FLOATS, context, builder, [value], given[2:])
        builder.store(lanes, _address(context, builder, signature, given), align=8)

    return types.void(array, types.intp, value), generate


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    """The flags as a number, with lane 0 as its lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.zext(builder.bitcast(given[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_FLAGS), generate
