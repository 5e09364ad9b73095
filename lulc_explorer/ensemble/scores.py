"""Proper scores of members against a truth. Members lie along the first axis.

The scores are fair: their expectation does not depend on how many members there are (Ferro, "Fair scores
for ensemble forecasts", 2014).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.core.measures import tally


def rank_range(values: ArrayLike, truth: ArrayLike) -> tuple[NDArray, NDArray]:
    """Where on a scale of 0 to 1 the truth ranks among the members: a range, which ties make wider.

    A point drawn evenly from this range is uniform when the truth is one more member.
    """
    values, truth = np.asarray(values, float), np.asarray(truth, float)
    tied = np.isclose(values, truth, rtol=1e-9, atol=0)
    below = ((values < truth) & ~tied).sum(0)
    return below / (len(values) + 1), (below + tied.sum(0) + 1) / (len(values) + 1)


def rank_share(low: ArrayLike, high: ArrayLike, start: ArrayLike, stop: ArrayLike) -> NDArray:
    """The chance that a rank drawn from `low` to `high` falls between `start` and `stop`.

    It is what breaking ties at random gives on average, without the noise.
    """
    return (np.minimum(high, stop) - np.maximum(low, start)).clip(min=0) / np.subtract(high, low)


def crps(values: ArrayLike, truth: ArrayLike) -> NDArray:
    """Continuous ranked probability score, ``E|X - y| - E|X - X'| / 2``, in the statistic's own units."""
    values = np.sort(np.asarray(values, float), 0)
    n = len(values)
    half_spread = np.tensordot(2 * np.arange(n) - n + 1, values, 1) / (n * (n - 1))
    return np.abs(values - truth).mean(0) - half_spread


def class_votes(drawn: NDArray[np.uint8], classes: int) -> NDArray[np.int64]:
    """How many members give each pixel each class: (pixel, class), from indices shaped (member, pixel)."""
    return tally(drawn.T, classes).astype(np.int64)


def brier(votes: NDArray[np.int64], truth: NDArray[np.uint8]) -> float:
    """Squared error of the class probabilities, summed over classes and averaged over pixels: 0 to 2."""
    n = votes[0].sum()
    agreement = (votes * (votes - 1)).sum(1) / (n * (n - 1))
    return float((1 - 2 * votes[np.arange(len(truth)), truth] / n + agreement).mean())
