"""The three operations that the compiled networks are made of, written as LLVM vector code.

A layer here is a few thousand multiplications, too few for BLAS, and most of its inputs are zero.
LLVM splits the wide vectors into whatever registers the machine has. Left to itself, it unrolls such short
loops into scalar code. The arrays are contiguous float32, the sizes are constants, and nothing checks them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lulc_explorer.models.simd import FLOAT, INDEX, are_contiguous_floats, broadcast


@intrinsic(prefer_literal=True)
def add_layer(_typing: Any, out: Any, inputs: Any, weights: Any, height: Any, width: Any) -> Any:
    """``out[:width] += relu(inputs[:height]) @ weights[:height]``, visiting only the positive inputs.

    `out` may be `inputs`, and `weights` has `width` columns.
    """
    return _typed(types.void, (out, inputs, weights), (height, width), _add_layer)


@intrinsic(prefer_literal=True)
def set_sum(_typing: Any, out: Any, first: Any, second: Any, width: Any) -> Any:
    """``out[:width] = first[:width] + second[:width]``."""
    return _typed(types.void, (out, first, second), (width,), _set_sum)


@intrinsic(prefer_literal=True)
def active_dot(_typing: Any, inputs: Any, weights: Any, width: Any) -> Any:
    """This lane's part of ``relu(inputs[:width]) @ weights[:width]``."""
    return _typed(types.float32, (inputs, weights), (width,), _active_dot)


def _typed(result: Any, arrays: tuple, sizes: tuple, write: Callable[..., Any]) -> Any:
    if not all(isinstance(size, types.IntegerLiteral) for size in sizes):
        return None
    if not are_contiguous_floats(*arrays):
        return None

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        pairs = zip(arrays, arguments, strict=False)
        pointers = (context.make_array(kind)(context, builder, array).data for kind, array in pairs)
        return write(builder, *pointers, *(size.literal_value for size in sizes)) or context.get_dummy_value()

    return result(*arrays, *sizes), generate


def _add_layer(builder: ir.IRBuilder, out: Any, inputs: Any, weights: Any, height: int, width: int) -> None:
    row = ir.VectorType(FLOAT, width)
    total = _load(builder, out, INDEX(0), row)
    for first in range(0, height, 128):  # the end of each loop is a missed guess, so they are few
        positive = _positive_bits(builder, inputs, first, min(128, height - first))
        mask = positive.type
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_unsigned("!=", positive, mask(0)), loop, after)

        builder.position_at_end(loop)
        bits, so_far = builder.phi(mask), builder.phi(row)
        index = builder.add(builder.trunc(builder.cttz(bits, ir.IntType(1)(1)), INDEX), INDEX(first))
        factor = broadcast(builder, builder.load(builder.gep(inputs, [index])), row)
        term = _load(builder, weights, builder.mul(index, INDEX(width)), row)
        summed = builder.fadd(so_far, builder.fmul(term, factor, flags=["contract"]), flags=["contract"])
        rest = builder.and_(bits, builder.sub(bits, mask(1)))
        builder.cbranch(builder.icmp_unsigned("!=", rest, mask(0)), loop, after)

        builder.position_at_end(after)
        result = builder.phi(row)
        for node, first_value, later in (
            (bits, positive, rest),
            (so_far, total, summed),
            (result, total, summed),
        ):
            node.add_incoming(first_value, before)
            node.add_incoming(later, loop)
        total = result
    _store(builder, total, out)


def _set_sum(builder: ir.IRBuilder, out: Any, first: Any, second: Any, width: int) -> None:
    terms = (_load(builder, each, INDEX(0), ir.VectorType(FLOAT, width)) for each in (first, second))
    _store(builder, builder.fadd(*terms), out)


def _active_dot(builder: ir.IRBuilder, inputs: Any, weights: Any, width: int) -> Any:
    row = ir.VectorType(FLOAT, width)
    values, factors = (_load(builder, each, INDEX(0), row) for each in (inputs, weights))
    active = builder.select(builder.fcmp_ordered(">", values, row(None)), values, row(None))
    name, kind = f"llvm.vector.reduce.fadd.v{width}f32", ir.FunctionType(FLOAT, [FLOAT, row])
    terms = builder.fmul(active, factors, flags=["fast"])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), [FLOAT(0), terms], fastmath=["fast"]
    )


def _store(builder: ir.IRBuilder, vector: Any, array: Any) -> None:
    builder.store(vector, builder.bitcast(array, vector.type.as_pointer()), align=4)


def _load(builder: ir.IRBuilder, array: Any, start: Any, vector: ir.VectorType) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [start]), vector.as_pointer()), align=4)


def _positive_bits(builder: ir.IRBuilder, array: Any, start: int, count: int) -> Any:
    vector = ir.VectorType(FLOAT, count)
    flags = builder.fcmp_ordered(">", _load(builder, array, INDEX(start), vector), vector(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(count)), ir.IntType(64 if count <= 64 else 128))
