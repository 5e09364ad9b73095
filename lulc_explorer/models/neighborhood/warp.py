"""The GPU's kernel. It is the CPU's own `draw_pixel`, compiled with the operations of a warp of 32 lanes."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood import kernels, simd
from lulc_explorer.models.neighborhood.adviser import Notes
from lulc_explorer.models.neighborhood.compiled import Scratch
from lulc_explorer.models.neighborhood.drawing import Draft, Studio, draw_pixel
from lulc_explorer.models.neighborhood.variation import Variation
from lulc_explorer.models.neighborhood.walk import Lines, Sight, Walk

LANES, ALL_LANES = 32, 0xFFFFFFFF

# NumPy 2.5 dropped this name, and numba-cuda 0.30 compiles nothing without it.
vars(np).setdefault("row_stack", np.vstack)


def draw_steps(
    studio: Studio,
    lines: Lines,
    variation: Variation,
    drafts: Draft,
    drawn: NDArray,
    sums: NDArray,
    steps: int,
) -> None:
    """Take each member `steps` pixels further. A block is one warp, and draws one member."""
    at = cuda.blockIdx.x
    if at >= len(drawn):
        return
    walk, sight, scratch, notes, tally = drafts
    draft = Draft(
        Walk(walk.canvas[at], walk.claimed[at], walk.queue[at], walk.status[at], walk.record[at]),
        Sight(sight.own[at], sight.shared[at], sight.near[at]),
        Scratch(scratch.tokens[at], scratch.vectors[at], scratch.logits[at]),
        Notes(notes.facts[at], notes.rings[at], notes.votes[at], notes.expected[at], notes.work[at]),
        tally[at],
    )
    total = 0.0
    for _ in range(steps):
        total += draw_pixel(studio, lines, variation, at, draft, drawn)
    if cuda.threadIdx.x == 0:
        sums[at] += total


def _mine(start: int, stop: int) -> range:
    return range(start + ((cuda.threadIdx.x - start) & (LANES - 1)), stop, LANES)


def _leads() -> bool:
    return cuda.threadIdx.x == 0


def _meet() -> None:
    cuda.syncwarp(ALL_LANES)


def _lane_sum(value: Any) -> Any:
    for bit in range(5):
        value += cuda.shfl_xor_sync(ALL_LANES, value, 1 << bit)
    return value


def _lane_max(value: Any) -> Any:
    for bit in range(5):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, 1 << bit))
    return value


def _count_one(table: NDArray, row: np.uint64, column: np.uint64) -> None:
    cuda.atomic.add(table, (row, column), np.float32(1))


def _add_layer(out: NDArray, inputs: NDArray, weights: NDArray, height: int, width: int) -> None:
    """A lane keeps two of the outputs. It reads only its own inputs, so the lanes need not `meet`."""
    lane, zero = cuda.threadIdx.x, np.float32(0)
    low, high = np.uint32(min(lane, width - 1)), np.uint32(min(lane + LANES, width - 1))
    first = second = zero
    for start in range(0, height, LANES):
        own = inputs.flat[start + lane] if start + lane < height else zero
        bits = np.uint32(cuda.ballot_sync(ALL_LANES, own > 0))
        while bits:
            for _ in range(4):  # with no branch between them, four rows load at once
                source = max(int(cuda.ffs(bits)) - 1, 0)
                factor, row = cuda.shfl_sync(ALL_LANES, own, source), np.uint32(start + source)
                factor = factor if bits else zero
                first, second = first + factor * weights[row, low], second + factor * weights[row, high]
                bits = np.uint32(bits & (np.int64(bits) - 1))
    if lane < width:
        out[low] += first
    if lane + LANES < width:
        out[high] += second


def _set_sum(out: NDArray, first: NDArray, second: NDArray, width: int) -> None:
    for unit in range(cuda.threadIdx.x, width, LANES):
        out[unit] = first[unit] + second[unit]


def _active_dot(inputs: NDArray, weights: NDArray, width: int) -> np.float32:
    total = zero = np.float32(0)
    for unit in range(cuda.threadIdx.x, width, LANES):
        total += max(inputs[unit], zero) * weights[unit]
    return total


_OF_A_WARP = {
    kernels.mine: _mine,
    kernels.leads: _leads,
    kernels.meet: _meet,
    kernels.lane_sum: _lane_sum,
    kernels.lane_max: _lane_max,
    kernels.count_one: _count_one,
    simd.add_layer: _add_layer,
    simd.set_sum: _set_sum,
    simd.active_dot: _active_dot,
}


def build_kernel(target: Any = cuda, **options: Any) -> Any:
    """`draw_steps`, with all that it calls rebuilt for `target`: numba's CUDA module, or a simulator."""

    def rebound(function: Callable) -> Callable:
        names = {**function.__globals__, "cuda": target}
        for name in set(function.__code__.co_names) - {function.__name__}:
            if callable(called := names.get(name)) and (
                called in kernels.LANE_KERNELS or called in _OF_A_WARP
            ):
                names[name] = on_device(_OF_A_WARP.get(called, called))
        return FunctionType(function.__code__, names)

    @cache
    def on_device(function: Callable) -> Callable:
        return target.jit(device=True, forceinline=True, fastmath=True)(rebound(function))

    return target.jit(fastmath=True, **options)(rebound(draw_steps))
