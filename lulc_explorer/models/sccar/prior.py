"""The priors that both samplers share.

Class k has a field with mean m and precision tau (D - rho Q), where Q joins 4-adjacent pixels and D counts
each pixel's neighbours. A pixel's logits are its field values times the correlation matrix A.

    m ~ Normal(0, variance 2)    tau ~ HalfCauchy(2)    rho ~ Uniform(0, 1)    A ~ LKJ(1)
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.linalg import eigvalsh_tridiagonal
from scipy.special import expit

MEAN_VARIANCE = 2.0
TAU_SCALE = 2.0

# Functions of rho are tabulated between these values of its logit, and continued as straight lines.
FIRST_KNOT, LAST_KNOT, KNOT_SPACING = -16.0, 22.0, 0.125


def correlation(directions: NDArray) -> NDArray:
    """The cosines between rows. K rows of K + 1 standard normals give exactly LKJ(1)."""
    unit = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    return unit @ unit.T


def neighbor_counts(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """The diagonal of D, shaped (y, x)."""
    return np.add.outer(_along_line(shape[0]), _along_line(shape[1]))


def log_determinant(shape: tuple[int, ...], rho: float) -> float:
    """log |D - rho Q| on a grid of two or more pixels, exactly and with no matrix of the grid's size.

    The matrix is a Kronecker sum of one tridiagonal matrix per axis. Each eigenvalue of the shorter one
    shifts the diagonal of the longer one, whose determinant has a closed form.
    """
    short, long = sorted(shape)
    shift = eigvalsh_tridiagonal(_along_line(short), np.full(short - 1, -rho))
    gap = np.sqrt((shift + 2 * (1 - rho)) * (shift + 2 * (1 + rho)))
    upper, lower = (shift + gap) / 2, (shift - gap) / 2  # the recurrence's two roots, less one
    ratio = (rho / (1 + upper)) ** (2 * long - 2)
    return float(((long - 1) * np.log1p(upper) + np.log((upper**2 - ratio * lower**2) / gap)).sum())


def tabulate(function: Callable[[float], float]) -> NDArray[np.float64]:
    """A function of rho as a cubic spline in its logit: one row of coefficients per knot, cubic first."""
    knots = np.arange(FIRST_KNOT, LAST_KNOT + KNOT_SPACING, KNOT_SPACING)
    return np.ascontiguousarray(CubicSpline(knots, [function(rho) for rho in expit(knots)]).c.T)


def _along_line(length: int) -> NDArray[np.float64]:
    position = np.arange(length)
    return (position > 0).astype(float) + (position < length - 1)
