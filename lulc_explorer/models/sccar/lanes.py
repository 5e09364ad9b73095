"""A row of single-precision numbers as one numba value, to work on all of a pixel's classes at once.

The compiler does not vectorise loops as short as a legend. LLVM splits these vectors into whatever registers
the machine has. Kernels take `packed` arrays, whose type holds the length of a row, and check no bounds.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 16
"""The shortest row. Each length is compiled apart, and most maps need only this one."""

_FLOAT, _LANE = ir.FloatType(), ir.IntType(32)


def padded(classes: int) -> int:
    """The length of a row: a power of two, since LLVM makes slow code for any other."""
    return max(LANES, 2 ** (classes - 1).bit_length())


def lane_zeros(rows: int, classes: int) -> NDArray[np.float32]:
    """Zeros with a column per class and then the padding. Rows start where the processor's cache lines do."""
    size = rows * padded(classes)
    room = np.zeros(size + LANES, np.float32)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + size].reshape(rows, -1)


def packed(array: NDArray[np.float32]) -> NDArray[np.void]:
    """The same memory, with each row as one element."""
    return array.view([("lanes", np.float32, array.shape[1])])[:, 0]


class Lanes(types.Type):
    """Numba's type for a row. ``+``, ``-``, ``*``, `min` and `max` work lane by lane, with numbers too."""

    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes({count})")
        self.count = count


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _vector(kind))


@intrinsic
def load(_typing: Any, array: Any, row: Any) -> Any:
    """``array[row]``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _row_of(array)(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, row: Any, value: Any) -> Any:
    """``array[row] = value``, for a row or a number."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        vector = _widen(context, builder, _row_of(array), value, arguments[2])
        builder.store(vector, _address(context, builder, array, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, value), generate


@intrinsic
def item(_typing: Any, array: Any, row: Any, lane: Any) -> Any:
    """``array[row, lane]``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return types.float32(array, types.intp, types.intp), generate


@intrinsic
def put(_typing: Any, array: Any, row: Any, lane: Any, number: Any) -> Any:
    """``array[row, lane] = number``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, array, *arguments[:3]))
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, types.float32), generate


@intrinsic
def zero_row(_typing: Any, array: Any) -> Any:
    """Zeros, as many as a row of `array` has."""
    return _row_of(array)(array), lambda *_: _vector(_row_of(array))(None)


@intrinsic
def any_above(_typing: Any, row: Any, number: Any) -> Any:
    """Whether any lane exceeds a number."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _widen(context, builder, row, number, arguments[1]))
        bits = ir.IntType(row.count)
        return builder.icmp_unsigned("!=", builder.bitcast(above, bits), bits(0))

    return types.boolean(row, number), generate


def _row_of(array: Any) -> Lanes:
    return Lanes(array.dtype.size // 4)


def _vector(kind: Lanes) -> ir.VectorType:
    return ir.VectorType(_FLOAT, kind.count)


def _address(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, row: Any, lane: Any = None) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [row])
    if lane is None:
        return builder.bitcast(start, _vector(_row_of(kind)).as_pointer())
    return builder.gep(builder.bitcast(start, _FLOAT.as_pointer()), [lane])


def _widen(context: Any, builder: ir.IRBuilder, row: Lanes, kind: Any, value: Any) -> Any:
    if kind == row:
        return value
    first = builder.insert_element(
        _vector(row)(None), context.cast(builder, value, kind, types.float32), _LANE(0)
    )
    return _shuffle(builder, first, [0] * row.count)


def _shuffle(builder: ir.IRBuilder, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(order))(order))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, first, second: getattr(builder, name)(first, second, flags=["contract"])


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, first, second: builder.select(
        builder.fcmp_ordered(sign, first, second), first, second
    )


def _lane_by_lane(function: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return instruction(
            builder, *(_widen(context, builder, signature.return_type, *pair) for pair in pairs)
        )

    def result(first: Any, second: Any) -> Lanes | None:
        return next((kind for kind in (first, second) if isinstance(kind, Lanes)), None)

    type_callable(function)(lambda _typing: result)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(generate)


def _across_lanes(instruction: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        starts = range(0, signature.args[0].count, LANES)
        parts = (_shuffle(builder, arguments[0], [*range(start, start + LANES)]) for start in starts)
        vector = reduce(partial(instruction, builder), parts)
        for apart in (8, 4, 2, 1):
            vector = instruction(
                builder, vector, _shuffle(builder, vector, [i ^ apart for i in range(LANES)])
            )
        return builder.extract_element(vector, _LANE(0))

    return intrinsic(lambda _typing, row: (types.float32(row), generate))


_lane_by_lane(operator.add, _arithmetic("fadd"))
_lane_by_lane(operator.iadd, _arithmetic("fadd"))
_lane_by_lane(operator.sub, _arithmetic("fsub"))
_lane_by_lane(operator.mul, _arithmetic("fmul"))
_lane_by_lane(min, _choice("<"))
_lane_by_lane(max, _choice(">"))
lane_sum, lane_max = _across_lanes(_arithmetic("fadd")), _across_lanes(_choice(">"))
