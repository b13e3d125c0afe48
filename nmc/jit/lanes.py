"""Several floats as one value inside a kernel, so that a subkernel written for one number computes many at once.

Unlike in a loop that numba vectorises, a kernel can then branch on a rare lane, and keep sums in registers. Each lane
gives the same bits as a single float would. LLVM fits the lanes to the vector instructions of any processor.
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

WIDTH, LANES = 32, 16
"""The lanes of float64, and those of float32."""

Lanes = Any
"""Exists only inside kernels. It takes `+`, `-`, `*`, `>` and `max`, with other lanes or with a number."""


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, number: Any, element: Any, width: int) -> None:
        super().__init__(f"{width} lanes of {number}")
        self.number = number
        self.vector = ir.VectorType(element, width)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


_DOUBLES = _Lanes(types.float64, ir.DoubleType(), WIDTH)
_SINGLES = _Lanes(types.float32, ir.FloatType(), LANES)


def _lanes_of(number: Any) -> _Lanes:
    return _SINGLES if number == types.float32 else _DOUBLES


def _flags_of(lanes: _Lanes) -> _Lanes:
    return _Lanes(types.boolean, ir.IntType(1), lanes.vector.count)


def _common(kinds: Sequence[Any]) -> Any:
    """The lanes among these types, or else float64."""
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), types.float64)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _as(wanted: Any, context: Any, builder: Any, kinds: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """Numbers become floats, and where lanes are wanted they fill every lane."""
    values = []
    for kind, value in zip(kinds, given, strict=True):
        if not isinstance(wanted, _Lanes):
            value = context.cast(builder, value, kind, wanted)
        elif kind != wanted:
            number = context.cast(builder, value, kind, wanted.number)
            first = builder.insert_element(wanted.vector(None), number, ir.IntType(32)(0))
            value = _shuffled(builder, first, [0] * wanted.vector.count)
        values.append(value)
    return values


def _define(operation: Any, instruction: Callable[..., Any], compares: bool = False) -> None:
    """An operator for lanes. A plain number may stand on either side."""

    def result(left: Any, right: Any) -> Any:
        common = _common((left, right))
        if not isinstance(common, _Lanes):
            return None
        return _flags_of(common) if compares else common

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return instruction(builder, *_as(_common(signature.args), context, builder, signature.args, given))

    type_callable(operation)(lambda context: result)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(operation, *kinds)(generate)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(">", left, right)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.gt, _greater, compares=True)
_define(max, lambda builder, left, right: builder.select(_greater(builder, left, right), left, right))


@type_callable(abs)  # type: ignore[untyped-decorator]
@type_callable(operator.neg)  # type: ignore[untyped-decorator]
def _type_of_unary(context: Any) -> Any:
    return lambda value: value if isinstance(value, _Lanes) else None


@lower_builtin(operator.neg, _Lanes)  # type: ignore[untyped-decorator]
def _negated(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.fneg(given[0])


def _call(builder: Any, name: str, given: Any) -> Any:
    """One of LLVM's functions, whose arguments and result are of one type."""
    kind = given[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(given))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), given)


@lower_builtin(abs, _Lanes)  # type: ignore[untyped-decorator]
def _abs(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return _call(builder, "fabs", given)


@intrinsic
def fused(typing: Any, factor: Any, other: Any, term: Any) -> Any:
    """factor * other + term, rounded once on every processor. For lanes or for single floats."""
    kinds = (factor, other, term)
    result = _common(kinds)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _call(builder, "fma", _as(result, context, builder, kinds, given))

    return result(*kinds), generate


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """The float in every lane."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _as(signature.return_type, context, builder, signature.args, given)[0]

    return _lanes_of(number)(number), generate


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice without a branch, for lanes or for one float."""
    result = {_flags_of(_DOUBLES): _DOUBLES, _flags_of(_SINGLES): _SINGLES}.get(condition, types.float64)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.select(given[0], *_as(result, context, builder, (if_true, if_false), given[1:]))

    return result(condition, if_true, if_false), generate


def _address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    array, at = signature.args[:2]
    width = _lanes_of(array.dtype).vector.count
    if not isinstance(at, types.BaseTuple):
        index = context.cast(builder, given[1], at, types.intp)
        return vector_at(builder, array_data(context, builder, array, given[0]), index, width)
    entries = zip(cgutils.unpack_tuple(builder, given[1]), at, strict=True)
    indices = [context.cast(builder, entry, kind, types.intp) for entry, kind in entries]
    opened = context.make_array(array)(context, builder, given[0])
    first = cgutils.get_item_pointer(context, builder, array, opened, indices)
    return vector_at(builder, first, ir.IntType(32)(0), width)


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The entries of a contiguous array from this index on, which must exist. The index may be a tuple."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, signature, given), align=array.dtype.bitwidth // 8)

    return _lanes_of(array.dtype)(array, at), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        (lanes,) = _as(_lanes_of(array.dtype), context, builder, [value], given[2:])
        builder.store(lanes, _address(context, builder, signature, given), align=array.dtype.bitwidth // 8)

    return types.void(array, at, value), generate


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    """The flags as a number, with lane 0 as its lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.zext(builder.bitcast(given[0], ir.IntType(flags.vector.count)), ir.IntType(64))

    return types.int64(flags), generate


@intrinsic
def flagged(typing: Any, word: Any) -> Any:
    """The low bits of a number, as a flag for each lane of float32."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.bitcast(context.cast(builder, given[0], word, types.uint16), signature.return_type.vector)

    return _flags_of(_SINGLES)(word), generate


@intrinsic
def pick(typing: Any, lanes: Any, lane: Any) -> Any:
    return lanes.number(lanes, lane), lambda context, builder, signature, given: builder.extract_element(*given)


@intrinsic
def least_lane(typing: Any, lanes: Any) -> Any:
    """The first lane with the least value."""
    width = lanes.vector.count

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        least = given[0]
        for power in range(width.bit_length() - 1):
            other = _shuffled(builder, least, [lane ^ (1 << power) for lane in range(width)])
            least = builder.select(_greater(builder, least, other), other, least)
        is_least = builder.bitcast(builder.fcmp_unordered("==", given[0], least), ir.IntType(width))
        return builder.zext(builder.cttz(is_least, cgutils.true_bit), ir.IntType(64))

    return types.int64(lanes), generate
