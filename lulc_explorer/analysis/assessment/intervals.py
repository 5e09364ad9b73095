"""Intervals from members, and their correction by placebos.

`values` are shaped (..., map, group, measure), with the observed map before the members, and `limits`
(..., 2, group, measure). The correction is conformalized quantile regression (Romano, Patterson and Candès,
2019) that only ever widens. It works on the arcsine-root of the share between the limits, where an error
means about as much in empty land as in a town.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.ensemble import interval

ENOUGH = 19
"""How many placebos a correction needs."""


def angle(share: ArrayLike) -> NDArray:
    # Rounded, so that the same hectares summed in another order still tie.
    return np.arcsin(np.sqrt(np.clip(share, 0, 1).round(10)))


def model_interval(values: NDArray) -> NDArray:
    """The members' central 90%, low then high, stretched to their mean where a rare event pulls that out."""
    members = np.moveaxis(values, -3, 0)[1:]
    (low, high), mean = interval(members), members.mean(0)
    return np.array([np.minimum(low, mean), np.maximum(high, mean)])


def excess(values: NDArray, limits: NDArray) -> NDArray:
    """How far the observed value lies outside `model_interval`, as an angle. It is 0 or less inside."""
    low, high = _as_angle(model_interval(values), limits)
    observed = _as_angle(values[..., 0, :, :], limits)
    return np.maximum(low - observed, observed - high)


def margin(excesses: NDArray) -> NDArray:
    """The widening that one more placebo needs at most, nine times in ten. Placebos lie along the first axis.

    Under nine placebos no widening has that promise, and this gives the largest.
    """
    if not len(excesses):
        return np.zeros(excesses.shape[1:])
    rank = min(math.ceil(9 * (len(excesses) + 1) / 10), len(excesses))
    return np.sort(excesses, 0)[rank - 1].clip(min=0)


def widened(values: NDArray, limits: NDArray, by: NDArray) -> NDArray:
    """`model_interval` with both ends moved out by an angle."""
    ends, (least, most) = model_interval(values), np.moveaxis(limits, -3, 0)
    low, high = _as_angle(ends, limits)
    moved = least + (most - least) * np.sin(np.clip([low - by, high + by], 0, np.pi / 2)) ** 2
    return np.where(by > 0, moved, ends)


def _as_angle(values: NDArray, limits: NDArray) -> NDArray:
    least, most = np.moveaxis(limits, -3, 0)
    return angle((values - least) / np.maximum(most - least, 1e-9))
