"""The log posterior density and its gradient, in loops that the compiler can vectorise.

`field` is shaped (y, x * class) and holds sqrt(tau) (omega - m), whose prior precision is D - rho Q.
`parameters` has a row per class: m, log tau, logit rho, then the K + 1 normals that make its row of A.
"""

import math
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.prior import (
    FIRST_KNOT,
    KNOT_SPACING,
    LAST_KNOT,
    MEAN_VARIANCE,
    TAU_SCALE,
    log_determinant,
    tabulate,
)

# A diverging trajectory must come out as NaN, so the compiler may not assume that numbers are finite.
kernel = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})

f32 = np.float32

_BLOCK = 256  # pixels at a time, to stay in the processor's cache

MEAN, LOG_TAU, LOGIT_RHO, DIRECTIONS = range(4)


class Observations(NamedTuple):
    """Each visible pixel's place in the flattened field and its label, and the table of log |D - rho Q|."""

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint8]
    log_determinants: NDArray[np.float64]


def observe(labels: NDArray[np.uint8], classes: int) -> Observations:
    visible = np.flatnonzero(labels != UNKNOWN)
    table = tabulate(partial(log_determinant, labels.shape))
    return Observations((visible * classes).astype(np.uint32), labels.ravel()[visible], table)


@kernel
def log_density(
    field: NDArray,
    parameters: NDArray,
    seen: Observations,
    d_field: NDArray,
    d_parameters: NDArray,
    wanted: bool,
) -> float:
    """Write the gradient. The value, up to a constant, is right only if `wanted`: its logarithms are dear."""
    classes = len(parameters)
    total = _field_prior(field, parameters, seen.log_determinants, d_field, d_parameters)

    unit, length = np.empty((classes, classes + 1)), np.zeros(classes)
    for k in range(classes):
        for j in range(classes + 1):
            length[k] += parameters[k, DIRECTIONS + j] ** 2
        length[k] = math.sqrt(length[k])
        for j in range(classes + 1):
            unit[k, j] = parameters[k, DIRECTIONS + j] / length[k]
    mixing = np.dot(unit, unit.T)

    # The means ride along as the loadings of one more field, which is 1 everywhere.
    loadings, spread = np.zeros((classes + 1, classes), f32), np.empty(classes)
    for k in range(classes):
        spread[k] = math.exp(-parameters[k, LOG_TAU] / 2)
        for j in range(classes):
            loadings[k, j] = spread[k] * mixing[k, j]
            loadings[classes, j] += parameters[k, MEAN] * mixing[k, j]
    d_loadings = np.zeros((classes + 1, classes))
    total += log_likelihood(
        field.ravel(), loadings, seen.starts, seen.labels, d_field.ravel(), d_loadings, wanted
    )

    d_mixing = np.zeros((classes, classes))
    for k in range(classes):
        mean, ratio = parameters[k, MEAN], (math.exp(parameters[k, LOG_TAU]) / TAU_SCALE) ** 2
        total += (
            parameters[k, LOG_TAU] - math.log1p(ratio) - mean**2 / (2 * MEAN_VARIANCE) - length[k] ** 2 / 2
        )
        d_parameters[k, MEAN] = -mean / MEAN_VARIANCE
        d_parameters[k, LOG_TAU] = (1 - ratio) / (1 + ratio)
        for j in range(classes):
            d_parameters[k, MEAN] += mixing[k, j] * d_loadings[classes, j]
            d_parameters[k, LOG_TAU] -= spread[k] * mixing[k, j] * d_loadings[k, j] / 2
            pull = spread[k] * d_loadings[k, j] + mean * d_loadings[classes, j]
            d_mixing[k, j] += pull
            d_mixing[j, k] += pull
    d_unit = np.dot(d_mixing, unit)
    for k in range(classes):
        radial = 0.0
        for j in range(classes + 1):
            radial += unit[k, j] * d_unit[k, j]
        for j in range(classes + 1):
            turn = (d_unit[k, j] - radial * unit[k, j]) / length[k]
            d_parameters[k, DIRECTIONS + j] = turn - parameters[k, DIRECTIONS + j]
    return total


@kernel
def _field_prior(
    field: NDArray, parameters: NDArray, log_determinants: NDArray, d_field: NDArray, d_parameters: NDArray
) -> float:
    """The fields' and rho's log prior, as rho * Laplacian + (1 - rho) * D to stay accurate near rho = 1."""
    (height, size), classes = field.shape, len(parameters)
    slack, beside = np.empty(size, f32), np.empty(size, f32)
    for i in range(size):
        slack[i] = slack[i - classes] if i >= classes else 1 / (1 + math.exp(parameters[i, LOGIT_RHO]))
        beside[i] = (i >= classes) + (i < size - classes)

    # Repeating the outermost pixels makes the differences across the border vanish.
    padded = np.empty(size + 2 * classes, f32)
    centre, right = padded[classes:], padded[2 * classes :]
    rough, weight = np.zeros(size), np.zeros(size)
    for y in range(height):
        above, below = field[max(y - 1, 0)], field[min(y + 1, height - 1)]
        vertical = f32((y > 0) + (y < height - 1))
        for i in range(size):
            centre[i] = field[y, i]
        for k in range(classes):
            padded[k], centre[size + k] = centre[k], centre[size - classes + k]
        for i in range(size):
            here = centre[i]
            east, south, mass = here - right[i], here - below[i], (beside[i] + vertical) * here
            laplacian = east + south + (here - padded[i]) + (here - above[i])
            d_field[y, i] = slack[i] * (laplacian - mass) - laplacian
            rough[i] += east * east + south * south
            weight[i] += mass * here

    total = 0.0
    for k in range(classes):
        roughness = mass = 0.0
        for i in range(k, size, classes):
            roughness += rough[i]
            mass += weight[i]
        logit = parameters[k, LOGIT_RHO]
        rho, rest = 1 / (1 + math.exp(-logit)), 1 / (1 + math.exp(logit))
        value, slope = _interpolate(log_determinants, logit)
        total += (value - rho * roughness - rest * mass) / 2 + math.log(rho * rest)
        d_parameters[k, LOGIT_RHO] = (slope + rho * rest * (mass - roughness)) / 2 + rest - rho
    return total


@kernel
def _interpolate(table: NDArray, logit: float) -> tuple[float, float]:
    inside = min(logit, LAST_KNOT) if logit > FIRST_KNOT else FIRST_KNOT  # NaN too must index the table
    row = min(int((inside - FIRST_KNOT) / KNOT_SPACING), len(table) - 1)
    t = inside - FIRST_KNOT - row * KNOT_SPACING
    a, b, c, d = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
    slope = (3 * a * t + 2 * b) * t + c
    return ((a * t + b) * t + c) * t + d + slope * (logit - inside), slope


@kernel
def log_likelihood(
    field: NDArray,
    loadings: NDArray,
    all_starts: NDArray,
    all_labels: NDArray,
    d_field: NDArray,
    d_loadings: NDArray,
    wanted: bool,
) -> float:
    """Logits are a pixel's field values and a 1, times `loadings`. The gradient is added to the `d_`s."""
    classes = loadings.shape[1]
    padded = classes // 4 * 4 + 4
    forward, backward = np.zeros((padded, padded), f32), np.zeros((padded, padded), f32)
    for k in range(classes + 1):
        for j in range(classes):
            forward[j, k] = backward[k, j] = loadings[k, j]
    values, pulls = np.ones((padded, _BLOCK), f32), np.empty((padded, _BLOCK), f32)
    logits, moments = np.zeros((padded, _BLOCK), f32), np.zeros((padded, classes))
    total = 0.0
    for first in range(0, len(all_labels), _BLOCK):
        starts, labels = all_starts[first : first + _BLOCK], all_labels[first : first + _BLOCK]
        count = (len(starts) + 31) // 32 * 32
        for k in range(classes):
            for i in range(len(starts)):
                values[k, i] = field[np.uint64(starts[i] + k)]
        _multiply(forward, values, logits, classes, count)
        total += _to_residuals(logits[:classes], labels, count, wanted)
        _multiply(backward, logits, pulls, classes, count)
        _add_products(values, logits[:classes], moments, count)
        for k in range(classes):
            for i in range(len(starts)):
                d_field[np.uint64(starts[i] + k)] += pulls[k, i]
    for k in range(classes + 1):
        for j in range(classes):
            d_loadings[k, j] += moments[k, j]
    return total


@kernel
def _to_residuals(logits: NDArray, labels: NDArray, count: int, wanted: bool) -> float:
    """Turn logits into observed less expected indicators, with zeros past the last label."""
    top, norm, total = np.full(count, -np.inf, f32), np.zeros(count, f32), 0.0
    for k in range(len(logits)):
        for i in range(count):
            top[i] = max(top[i], logits[k, i])
    for i in range(len(labels) if wanted else 0):
        total += logits[labels[i], i] - top[i]
    for k in range(len(logits)):
        for i in range(count):
            logits[k, i] = _exp(logits[k, i] - top[i])
            norm[i] += logits[k, i]
    for i in range(len(labels) if wanted else 0):
        total -= math.log(norm[i])
    for i in range(count):
        norm[i] = f32(-1) / norm[i] if i < len(labels) else f32(0)
    for k in range(len(logits)):
        for i in range(count):
            logits[k, i] *= norm[i]
    for i in range(len(labels)):
        logits[labels[i], i] += f32(1)
    return total


@kernel
def _multiply(matrix: NDArray, x: NDArray, out: NDArray, rows: int, count: int) -> None:
    """The first `rows` of matrix @ x. On matrices this thin, BLAS is slower by half and may start threads."""
    for j in range(0, rows, 2):
        for i in range(count):
            out[j, i] = out[j + 1, i] = 0
        for k in range(0, len(x), 4):
            a0, a1, a2, a3 = matrix[j, k], matrix[j, k + 1], matrix[j, k + 2], matrix[j, k + 3]
            b0, b1, b2, b3 = (
                matrix[j + 1, k],
                matrix[j + 1, k + 1],
                matrix[j + 1, k + 2],
                matrix[j + 1, k + 3],
            )
            for i in range(count):
                x0, x1, x2, x3 = x[k, i], x[k + 1, i], x[k + 2, i], x[k + 3, i]
                out[j, i] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                out[j + 1, i] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3


@kernel
def _add_products(x: NDArray, y: NDArray, out: NDArray, count: int) -> None:
    """Add x @ y.T to `out`."""
    for j in range(len(y)):
        for k in range(0, len(x), 4):
            s0 = s1 = s2 = s3 = f32(0)
            for i in range(count):
                s0 += y[j, i] * x[k, i]
                s1 += y[j, i] * x[k + 1, i]
                s2 += y[j, i] * x[k + 2, i]
                s3 += y[j, i] * x[k + 3, i]
            out[k, j] += s0
            out[k + 1, j] += s1
            out[k + 2, j] += s2
            out[k + 3, j] += s3


@kernel
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to within 4e-6. A call to libm's would not vectorise."""
    t = max(x, f32(-32)) * f32(1 / 32)
    y = f32(1 / 24) + t * (f32(1 / 120) + t * f32(1 / 720))
    y = f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * y)))
    for _ in range(5):
        y *= y
    return y
