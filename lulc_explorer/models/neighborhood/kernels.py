"""How this model's hot loops are compiled, and how one source serves both the CPU and the GPU.

On a GPU the 32 lanes of a warp share each member's work. So the functions that draw a pixel loop over
`mine`, and `meet` before one lane reads what another wrote. Here are those operations for the CPU, which is
a warp of one lane. `gpu` has the others.
"""

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable)
Number = TypeVar("Number")

kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
# Only compiled code calls it, so it compiles sooner. It allocates nothing, and so skips reference counts.
inner_kernel = register_jitable(fastmath=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)

LANE_KERNELS: set[Callable] = set()


def lane_kernel(function: Function) -> Function:
    """An inner kernel that a GPU runs too. It is inlined, since its arguments are hundreds of words."""
    LANE_KERNELS.add(function)
    options = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return register_jitable(forceinline=True, **options)(function)


@lane_kernel
def mine(start: int, stop: int) -> range:
    """This lane's share of a range. An index always falls to the same lane."""
    return range(start, stop)


@lane_kernel
def leads() -> bool:
    """Whether this is the lane that does what must be done once."""
    return True


@lane_kernel
def meet() -> None:
    """Wait for the other lanes."""


@lane_kernel
def lane_sum(value: Number) -> Number:
    return value


@lane_kernel
def lane_max(value: Number) -> Number:
    return value


@lane_kernel
def count_one(table: NDArray, row: np.uint64, column: np.uint64) -> None:
    """Add one to a cell that other lanes may be adding to."""
    table[row, column] += np.float32(1)
