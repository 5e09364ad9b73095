"""The one operation that the compiled network is made of, written as LLVM vector code.

A layer here is a few thousand multiplications, too few for BLAS, and most of its inputs are zero.
LLVM splits the wide vectors into whatever registers the machine has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)


@intrinsic(prefer_literal=True)
def add_layer(_typing: Any, out: Any, inputs: Any, weights: Any, height: Any, width: Any) -> Any:
    """``out[:width] += relu(inputs[:height]) @ weights[:height]``, visiting only the positive inputs.

    The arrays are contiguous float32, and `out` may be `inputs`. `height` and `width` are constants,
    `weights` has `width` columns, and nothing checks the lengths.
    """
    if not all(isinstance(size, types.IntegerLiteral) for size in (height, width)):
        return None
    if not all(array.dtype == types.float32 and array.layout == "C" for array in (out, inputs, weights)):
        return None
    signature = types.void(out, inputs, weights, height, width)
    return signature, _generate(height.literal_value, width.literal_value)


def _generate(height: int, width: int) -> Callable[..., Any]:
    row = ir.VectorType(_FLOAT, width)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        out, inputs, weights = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        total = _load(builder, out, _INDEX(0), row)
        for first in range(0, height, 64):
            positive = _positive_bits(builder, inputs, first, min(64, height - first))
            before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
            builder.cbranch(builder.icmp_unsigned("!=", positive, _INDEX(0)), loop, after)

            builder.position_at_end(loop)
            bits, so_far = builder.phi(_INDEX), builder.phi(row)
            index = builder.add(builder.cttz(bits, ir.IntType(1)(1)), _INDEX(first))
            factor = _broadcast(builder, builder.load(builder.gep(inputs, [index])), row)
            term = _load(builder, weights, builder.mul(index, _INDEX(width)), row)
            summed = builder.fadd(so_far, builder.fmul(term, factor, flags=["contract"]), flags=["contract"])
            rest = builder.and_(bits, builder.sub(bits, _INDEX(1)))
            builder.cbranch(builder.icmp_unsigned("!=", rest, _INDEX(0)), loop, after)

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
        builder.store(total, builder.bitcast(out, row.as_pointer()), align=4)
        return context.get_dummy_value()

    return generate


def _load(builder: ir.IRBuilder, array: Any, start: Any, vector: ir.VectorType) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [start]), vector.as_pointer()), align=4)


def _positive_bits(builder: ir.IRBuilder, array: Any, start: int, count: int) -> Any:
    vector = ir.VectorType(_FLOAT, count)
    flags = builder.fcmp_ordered(">", _load(builder, array, _INDEX(start), vector), vector(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(count)), _INDEX)


def _broadcast(builder: ir.IRBuilder, value: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))
