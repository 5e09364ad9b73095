"""The matrix product of the compiled sampler, written as LLVM vector code.

Its products are too small for BLAS, whose threads would also fight those that draw the members.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lulc_explorer.models.simd import FLOAT, INDEX, are_contiguous_floats, broadcast

ROWS = 4
# Vectors, and their lanes: as many as leave all the sums in registers, and then fewer for the last columns.
_WIDE = binding.get_host_cpu_features().get("avx512f")
_STRIPS = ((3, 16), (2, 16), (1, 4), (1, 1)) if _WIDE else ((2, 8), (1, 4), (1, 1))


@intrinsic
def add_product(_typing: Any, out: Any, inputs: Any, weights: Any) -> Any:
    """``out += inputs @ weights``, where `out` and `inputs` hold `ROWS` rows end to end.

    The arrays are contiguous float32, and nothing checks their lengths.
    """
    if not are_contiguous_floats(out, inputs, weights):
        return None
    return types.void(out, inputs, weights), _generate


def _generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
    out, inputs, weights = (
        context.make_array(kind)(context, builder, array)
        for kind, array in zip(signature.args, arguments, strict=True)
    )
    depth, width = cgutils.unpack_tuple(builder, weights.shape)

    def address(array: Any, row: Any, length: Any, column: Any, kind: ir.Type) -> Any:
        offset = builder.add(builder.mul(row, length), column)
        return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

    start = INDEX(0)
    for count, lanes in _STRIPS:
        vector, span = ir.VectorType(FLOAT, lanes), INDEX(count * lanes)
        stop = builder.sub(width, builder.urem(builder.sub(width, start), span))
        with cgutils.for_range_slice(builder, start, stop, span) as (first, _):
            columns = [builder.add(first, INDEX(part * lanes)) for part in range(count)]
            places = [address(out, INDEX(row), width, at, vector) for row in range(ROWS) for at in columns]
            sums = [cgutils.alloca_once_value(builder, builder.load(place, align=4)) for place in places]
            with cgutils.for_range(builder, depth) as loop:
                strip = [
                    builder.load(address(weights, loop.index, width, at, vector), align=4) for at in columns
                ]
                for row in range(ROWS):
                    factor = builder.load(address(inputs, INDEX(row), depth, loop.index, FLOAT))
                    factors = broadcast(builder, factor, vector)
                    for part, total in zip(strip, sums[row * count :], strict=False):
                        term = builder.fmul(part, factors, flags=["contract"])
                        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            for place, total in zip(places, sums, strict=True):
                builder.store(builder.load(total), place, align=4)
        start = stop
    return context.get_dummy_value()
