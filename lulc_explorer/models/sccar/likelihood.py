"""The categorical log likelihood and its gradient, in loops that the compiler can vectorise."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

# A diverging trajectory must come out as NaN, so the compiler may not assume that numbers are finite.
kernel = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})

f32 = np.float32

_BLOCK = 256  # pixels at a time, to stay in the processor's cache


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
