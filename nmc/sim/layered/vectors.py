"""Two operations on a block of channels as one vector. numba's own loops would not keep the sums in registers."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nmc.jit.intrinsics import array_data, intrinsic, vector_at

BLOCK = 64
"""Channels. Their sums fill eight of the widest registers, and their spikes one word."""


@intrinsic
def add_weighted(
    typing: Any, sums: Any, at: Any, weight: Any, base: Any, key: Any, value: Any, first: Any, end: Any
) -> Any:
    """For each event from `first` to `end`, add value[event] times block base + key[event] of `weight` to sums[at:]."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        sums, weight, key, value = (array_data(context, builder, signature.args[i], given[i]) for i in (0, 2, 4, 5))
        at, base, first, end = (given[i] for i in (1, 3, 6, 7))
        doubles = ir.VectorType(ir.DoubleType(), BLOCK)
        everywhere = ir.VectorType(ir.IntType(32), BLOCK)(None)
        target = vector_at(builder, sums, at, BLOCK)
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))
        with cgutils.for_range_slice(builder, first, end, first.type(1)) as (event, _):
            row = builder.add(base, builder.sext(builder.load(builder.gep(key, [event])), base.type))
            weights = builder.load(vector_at(builder, weight, builder.mul(row, row.type(BLOCK)), BLOCK), align=4)
            weights = weights if weights.type == doubles else builder.fpext(weights, doubles)
            amount = builder.insert_element(doubles(None), builder.load(builder.gep(value, [event])), first.type(0))
            product = builder.fmul(weights, builder.shuffle_vector(amount, amount, everywhere), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), target, align=8)

    return types.void(sums, types.intp, weight, types.intp, key, value, types.intp, types.intp), generate


@intrinsic
def non_zero_lanes(typing: Any, values: Any, at: Any) -> Any:
    """A bit for each of values[at:][:BLOCK] that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = array_data(context, builder, signature.args[0], given[0])
        block = builder.load(vector_at(builder, data, given[1], BLOCK), align=8)
        return builder.bitcast(builder.fcmp_unordered("!=", block, block.type(None)), ir.IntType(BLOCK))

    return types.int64(values, types.intp), generate
