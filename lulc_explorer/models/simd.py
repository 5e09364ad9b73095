"""What the models' kernels share where they are written as LLVM vector code."""

from typing import Any

from llvmlite import ir
from numba import types

FLOAT, INDEX = ir.FloatType(), ir.IntType(64)


def are_contiguous_floats(*arrays: Any) -> bool:
    """Whether numba's types of these arrays let a kernel read them through bare pointers."""
    return all(array.dtype == types.float32 and array.layout == "C" for array in arrays)


def broadcast(builder: ir.IRBuilder, value: Any, vector: ir.VectorType) -> Any:
    """A vector with `value` in every lane."""
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))
