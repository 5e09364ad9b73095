"""The log posterior density and its gradient, a row of pixels at a time so that the row stays in the cache.

`field` has a row per pixel and a lane per class. It holds sqrt(tau) (omega - m), whose prior precision is
D - rho Q. `parameters` has a row per class: m, log tau, logit rho, then the K + 1 normals that make its row
of A. One evaluation is `prepare`, then `prior_row` and `likelihood_row` for each row, then `conclude`.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.compiling import InnerCompiler, cached
from lulc_explorer.models.sccar.lanes import (
    any_above,
    item,
    lane_max,
    lane_sum,
    lane_zeros,
    load,
    packed,
    put,
    store,
    zero_row,
)
from lulc_explorer.models.sccar.prior import (
    FIRST_KNOT,
    KNOT_SPACING,
    LAST_KNOT,
    MEAN_VARIANCE,
    TAU_SCALE,
    log_determinant,
    tabulate,
)

# No kernel allocates or counts references, and only the outermost can be called from Python: both shorten the
# first compilation. A diverging trajectory must come out as NaN, so numbers may not be assumed finite.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
kernel = cached(numba.njit(nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS), Path(__file__).parent)
# With machine code of its own, a first run would call that, and round otherwise than runs from the cache.
inner = register_jitable(pipeline_class=InnerCompiler, no_cfunc_wrapper=True, **_OPTIONS)

MEAN, LOG_TAU, LOGIT_RHO, DIRECTIONS = range(4)

CERTAIN = 7.0
"""A pixel whose own class leads by this many logits pulls with about a thousandth of its full force."""

_NEVER = -1e30  # the logit of a lane that holds no class
_BLOCK = 4  # rows that `_add_product` works on at once


class Observations(NamedTuple):
    """The visible pixels in row order, each with its column and label, and the table of log |D - rho Q|.

    `starts` says where each row's pixels begin.
    """

    starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    labels: NDArray[np.uint8]
    log_determinants: NDArray[np.float64]


def observe(labels: NDArray[np.uint8]) -> Observations:
    rows, columns = np.nonzero(labels != UNKNOWN)
    starts = np.searchsorted(rows, np.arange(len(labels) + 1)).astype(np.uint32)
    table = tabulate(partial(log_determinant, labels.shape))
    return Observations(starts, columns.astype(np.uint32), labels[rows, columns], table)


class Loadings(NamedTuple):
    """What the parameters imply for the pixels, and the sums over pixels that their gradient needs.

    A pixel's logits are its field values times `forward`, plus `offsets`.
    """

    unit: NDArray[np.float64]  # each row of directions at length 1, then its length
    mixing: NDArray[np.float64]
    forward: NDArray[np.void]
    backward: NDArray[np.void]  # the transpose
    offsets: NDArray[np.void]
    slack: NDArray[np.void]  # 1 - rho
    d_forward: NDArray[np.void]
    d_offsets: NDArray[np.void]
    roughness: NDArray[np.void]  # by row of pixels: the squared differences between neighbours
    mass: NDArray[np.void]  # by row of pixels: the squared values, weighted by D


def new_loadings(height: int, classes: int) -> Loadings:
    rows = classes, classes, 1, 1, classes + _BLOCK, 1, height, height
    square = np.zeros((classes, classes + 2)), np.zeros((classes, classes))
    loadings = Loadings(*square, *(packed(lane_zeros(count, classes)) for count in rows))
    loadings.offsets["lanes"] = _NEVER
    return loadings


class RowBuffers(NamedTuple):
    """Room for the visible pixels of one row, and the identity matrix, whose rows indicate a label."""

    values: NDArray[np.void]
    logits: NDArray[np.void]
    residuals: NDArray[np.void]
    doubtful: NDArray[np.uint32]
    indicators: NDArray[np.void]


def new_buffers(width: int, classes: int) -> RowBuffers:
    values, logits, residuals = (packed(lane_zeros(width + _BLOCK, classes)) for _ in range(3))
    indicators = lane_zeros(classes, classes)
    indicators[:, :classes] = np.eye(classes)
    return RowBuffers(values, logits, residuals, np.zeros(width, np.uint32), packed(indicators))


@inner
def prepare(parameters: NDArray, loadings: Loadings) -> None:
    """Work out the loadings, and clear their sums."""
    unit, mixing, classes = loadings.unit, loadings.mixing, len(parameters)
    for k in range(classes):
        squares = 0.0
        for j in range(classes + 1):
            squares += parameters[k, DIRECTIONS + j] * parameters[k, DIRECTIONS + j]
        unit[k, classes + 1] = length = math.sqrt(squares)
        for j in range(classes + 1):
            unit[k, j] = parameters[k, DIRECTIONS + j] / length
        for j in range(k + 1):
            cosine = 0.0
            for i in range(classes + 1):
                cosine += unit[k, i] * unit[j, i]
            mixing[k, j] = mixing[j, k] = cosine
    for k in range(classes):
        spread, offset = math.exp(-parameters[k, LOG_TAU] / 2), 0.0
        for j in range(classes):
            put(loadings.forward, k, j, spread * mixing[k, j])
            put(loadings.backward, j, k, spread * mixing[k, j])
            offset += parameters[j, MEAN] * mixing[k, j]
        put(loadings.offsets, 0, k, offset)
        put(loadings.slack, 0, k, 1 / (1 + math.exp(parameters[k, LOGIT_RHO])))
        store(loadings.d_forward, k, 0)
    store(loadings.d_offsets, 0, 0)


@inner
def prior_row(field: NDArray, force: NDArray, y: int, width: int, loadings: Loadings) -> None:
    """Write the prior's gradient along row `y` to the start of `force`.

    The precision is taken as rho * Laplacian + (1 - rho) * D, to stay accurate near rho = 1.
    """
    # A pixel on the border is its own neighbour, so the difference across the border vanishes.
    start, up, down = y * width, width * (y > 0), width * (y < len(loadings.mass) - 1)
    slack, here = load(loadings.slack, 0), load(field, start)
    west = roughness = mass = zero_row(field)
    inside = zero_row(field) + ((up > 0) + (down > 0) + 2)
    neighbors = inside - 1
    for x in range(width):
        if x < width - 1:
            following = load(field, start + x + 1)
        else:
            following, neighbors = here, neighbors - 1
        east, south, weighted = here - following, here - load(field, start + x + down), neighbors * here
        laplacian = east - west + south + (here - load(field, start + x - up))
        store(force, x, slack * (laplacian - weighted) - laplacian)
        roughness += east * east + south * south
        mass += weighted * here
        here, west, neighbors = following, east, inside
    store(loadings.roughness, y, roughness)
    store(loadings.mass, y, mass)


@inner
def likelihood_row(
    field: NDArray,
    force: NDArray,
    y: int,
    width: int,
    seen: Observations,
    loadings: Loadings,
    buffers: RowBuffers,
    exact: bool,
) -> float:
    """Add the likelihood's gradient along row `y` to the start of `force`.

    Unless `exact`, pixels that are `CERTAIN` are passed over, and the row's log likelihood is not returned.
    The loops are kept short, so that the processor can work on several pixels at once.
    """
    values, logits, residuals, doubtful, indicators = buffers
    first, stop, classes = np.int64(seen.starts[y]), np.int64(seen.starts[y + 1]), len(indicators)
    for i in range(first, stop):
        store(values, i - first, load(field, y * width + seen.columns[np.uint64(i)]))
        store(logits, i - first, load(loadings.offsets, 0))
    _add_product(values, loadings.forward, logits, stop - first, classes)

    count = np.int64(0)
    for i in range(first, stop):
        label = seen.labels[np.uint64(i)]
        rivals = load(logits, i - first) + _NEVER * load(indicators, label)
        doubtful[np.uint64(count)] = i
        count += exact | any_above(rivals, item(logits, i - first, label) - np.float32(CERTAIN))

    total = 0.0
    for j in range(count):
        i = doubtful[np.uint64(j)]
        row = load(logits, i - first)
        top = own = item(logits, i - first, seen.labels[i])
        if exact:
            top = lane_max(row)
            total += own - top
        store(residuals, j, _exp(row - top))
        store(values, j, load(values, i - first))
    summed = load(loadings.d_offsets, 0)
    for j in range(count):
        odds = load(residuals, j)
        norm = lane_sum(odds)
        if exact:
            total -= math.log(norm)
        residual = load(indicators, seen.labels[doubtful[np.uint64(j)]]) - np.float32(1) / norm * odds
        store(residuals, j, residual)
        store(logits, j, load(force, seen.columns[doubtful[np.uint64(j)]]))
        summed += residual
    store(loadings.d_offsets, 0, summed)

    _add_product(residuals, loadings.backward, logits, count, classes)
    _add_transposed_product(values, residuals, loadings.d_forward, classes, count)
    for j in range(count):
        store(force, seen.columns[doubtful[np.uint64(j)]], load(logits, j))
    return total


@inner
def conclude(parameters: NDArray, gradient: NDArray, log_determinants: NDArray, loadings: Loadings) -> float:
    """Write the parameters' gradient, and return the log prior of everything, up to a constant."""
    unit, mixing, d_forward = loadings.unit, loadings.mixing, loadings.d_forward
    classes, total = len(parameters), 0.0
    for k in range(classes):
        roughness = mass = 0.0
        for y in range(len(loadings.mass)):
            roughness += item(loadings.roughness, y, k)
            mass += item(loadings.mass, y, k)
        mean, log_tau, logit = parameters[k, MEAN], parameters[k, LOG_TAU], parameters[k, LOGIT_RHO]
        rho, rest = 1 / (1 + math.exp(-logit)), 1 / (1 + math.exp(logit))
        value, slope = _interpolate(log_determinants, logit)
        total += (value - rho * roughness - rest * mass) / 2 + math.log(rho * rest)
        gradient[k, LOGIT_RHO] = (slope + rho * rest * (mass - roughness)) / 2 + rest - rho

        spread, length = math.exp(-log_tau / 2), unit[k, classes + 1]
        ratio = math.exp(2 * log_tau) / (TAU_SCALE * TAU_SCALE)
        total += log_tau - math.log1p(ratio) - mean * mean / (2 * MEAN_VARIANCE) - length * length / 2
        d_mean, d_log_tau = -mean / MEAN_VARIANCE, (1 - ratio) / (1 + ratio)
        for j in range(classes):
            d_loading, d_offset = spread * item(d_forward, k, j), item(loadings.d_offsets, 0, j)
            d_mean += mixing[k, j] * d_offset
            d_log_tau -= mixing[k, j] * d_loading / 2
            put(d_forward, k, j, d_loading + mean * d_offset)  # now the gradient by A's entry
        gradient[k, MEAN], gradient[k, LOG_TAU] = d_mean, d_log_tau

    for k in range(classes):
        turn, radial = gradient[k, DIRECTIONS:], 0.0
        for i in range(len(turn)):
            turn[i] = -parameters[k, DIRECTIONS + i]
        for j in range(classes):
            pull = (item(d_forward, k, j) + item(d_forward, j, k)) / unit[k, classes + 1]
            radial += pull * mixing[k, j]
            for i in range(len(turn)):
                turn[i] += pull * unit[j, i]
        for i in range(len(turn)):
            turn[i] -= radial * unit[k, i]
    return total


@inner
def _interpolate(table: NDArray, logit: float) -> tuple[float, float]:
    inside = min(logit, LAST_KNOT) if logit > FIRST_KNOT else FIRST_KNOT  # NaN too must index the table
    row = min(int((inside - FIRST_KNOT) / KNOT_SPACING), len(table) - 1)
    t = inside - FIRST_KNOT - row * KNOT_SPACING
    a, b, c, d = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
    slope = (3 * a * t + 2 * b) * t + c
    return ((a * t + b) * t + c) * t + d + slope * (logit - inside), slope


def _product_kernel(transposed: bool) -> Callable[..., None]:
    """``out[:rows] += left @ right[:terms]``, or the same with ``left.T``. BLAS is slow at this size.

    It spoils the rows of `out` up to the end of their block.
    """
    down, across = int(not transposed), int(transposed)

    def add_product(left: NDArray, right: NDArray, out: NDArray, rows: int, terms: int) -> None:
        for i in range(0, rows, _BLOCK):
            a, b, c, d = load(out, i), load(out, i + 1), load(out, i + 2), load(out, i + 3)
            for term in range(terms):
                y, x, row = down * i + across * term, across * i + down * term, load(right, term)
                a += item(left, y, x) * row
                b += item(left, y + down, x + across) * row
                c += item(left, y + 2 * down, x + 2 * across) * row
                d += item(left, y + 3 * down, x + 3 * across) * row
            store(out, i, a)
            store(out, i + 1, b)
            store(out, i + 2, c)
            store(out, i + 3, d)

    return inner(add_product)


_add_product, _add_transposed_product = _product_kernel(False), _product_kernel(True)


@inner
def _exp(x: Any) -> Any:
    """exp(x) in each lane, to within 4e-6 for x <= 0, and roughly up to 32."""
    t = min(max(x, -32), 32) * (1 / 32)
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    for _ in range(5):
        y = y * y
    return y
