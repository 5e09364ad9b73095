"""What is known of one site or one total, and how its placebos set its interval.

`values` are shaped (..., map, group, measure), with the observed map before the members, and `limits`
(..., 2, group, measure). The correction is conformalized quantile regression (Romano, Patterson and Candès,
2019) that only ever widens. It works on the arcsine-root of the share between the limits, where an error
means about as much in empty land as in a town.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.ensemble import MEMBERS_FOR_90, interval

OWN, POOLED, TOO_FEW, SUMMED, NOT_NEEDED = "own", "pooled", "too few", "summed", "not needed"
NO_INTERVAL = "no interval"

ENOUGH = 19
"""How many placebos a correction needs."""

CHECKED_HECTARES = 1000
"""The largest sites on which the intervals have been measured."""

CALIPER = 0.15
"""How far ring shares may differ, as angles: 0% matches up to 2%, and 20% from 10% to 33%."""

_SIMILAR_SIZE = np.log(10)


@dataclass(frozen=True)
class Placement:
    """Shifts in rows and columns, in random order; the ring share at each and at home; and mean traits."""

    shifts: NDArray[np.int32]
    rings: NDArray[np.float64]
    own_ring: float
    balance: pd.DataFrame


@dataclass(eq=False)
class Estimate:
    """The class measures of the real outline and of its placebos.

    The first `used` placebos may correct the interval. The others are held out, to judge the correction.
    """

    values: NDArray
    limits: NDArray
    placement: Placement
    placebo_values: NDArray
    placebo_limits: NDArray
    used: int
    first_hectares: float = np.nan
    """What was counted at the first date."""
    matched_hectares: float = np.nan
    """What matching expects."""
    well_matched: float = np.nan
    """The share of the drawn hectares that have a close match."""
    matched_traits: NDArray | None = None
    """The means of the matched pixels, for the last rows of the balance table."""

    def __post_init__(self) -> None:
        self.correct(self.excesses, OWN if len(self.excesses) >= ENOUGH else TOO_FEW)
        if len(self.values) <= MEMBERS_FOR_90:
            self.correction = NO_INTERVAL
        if not self.drawn_hectares:
            self.correction = NOT_NEEDED

    def correct(self, excesses: NDArray, correction: str) -> None:
        self.correction, self.margin = correction, margin(excesses)
        self.ends = widened(self.values, self.limits, self.margin)

    def take_in_matching(self) -> None:
        """Beyond the checked sizes and without a placebo, matching is the only check of the model."""
        if (
            self.correction == TOO_FEW
            and not len(self.placebo_values)
            and self.drawn_hectares > CHECKED_HECTARES
        ):
            low, high = self.ends[:, 0, 0]
            self.ends[:, 0, 0] = np.fmin(low, self.matched_hectares), np.fmax(high, self.matched_hectares)

    @cached_property
    def excesses(self) -> NDArray:
        return excess(self.placebo_values, self.placebo_limits)[: self.used]

    @property
    def expected(self) -> NDArray:
        return self.values[1:].mean(0)

    @property
    def drawn_hectares(self) -> float:
        return float(self.limits[1, 0, 0] - self.limits[0, 0, 0])


def pool(sites: Sequence[Estimate]) -> None:
    """Lend each site that has too few placebos those of the sites most like it in size and ring."""
    sites = [site for site in sites if site.drawn_hectares]
    sizes = np.log([site.drawn_hectares for site in sites]) / _SIMILAR_SIZE
    rings = angle([site.placement.own_ring for site in sites]) / (2 * CALIPER)
    counts = np.array([len(site.excesses) for site in sites])
    for index, site in enumerate(sites):
        if site.correction == TOO_FEW:
            distance = np.maximum(np.abs(sizes - sizes[index]), np.abs(rings - rings[index]))
            distance[index] = -1
            similar = np.argsort(distance, kind="stable")[: np.count_nonzero(distance <= 1)]
            needed = np.searchsorted(np.cumsum(counts[similar]), ENOUGH) + 1
            excesses = np.concatenate([sites[other].excesses for other in similar[:needed]])
            site.correct(excesses, POOLED if len(excesses) >= ENOUGH else TOO_FEW)


def add_placebos(
    parts: Sequence[tuple[NDArray, NDArray]], members: int, seed: int
) -> tuple[NDArray, NDArray]:
    """The values and limits of a total's placebos, from those of its parts, which may have fewer members.

    Each of `members` sums takes a member of each part at random. The spread of m members about their own
    mean is too small by the factor (m - 1) / (m + 1) in variance to hold one more, so it is scaled back.
    """
    rng, values, limits = np.random.default_rng(seed), [], []
    for part, bounds in parts:
        observed, drawn = np.split(np.nan_to_num(part), [1], axis=1)
        count, mean = drawn.shape[1], drawn.mean(1, keepdims=True)
        if count < members:
            picked = drawn[:, rng.permutation(np.arange(members) % count)]
            drawn = mean + (picked - mean) * np.sqrt((count + 1) / (count - 1))
        values.append(np.concatenate([observed, drawn], axis=1))
        limits.append(np.nan_to_num(bounds))
    bounds = np.sum(limits, 0)
    return np.sum(values, 0).clip(bounds[:, :1], bounds[:, 1:]), bounds


def sum_intervals(total: Estimate, parts: Sequence[tuple[Estimate, float]]) -> None:
    """For a total that cannot be moved: let every site err the same way at once.

    `parts` are its sites, each with the share of it that the total counts.
    """
    reach = np.sum([share * (site.ends - site.expected)[..., :1] for site, share in parts], 0)
    low, high = np.clip(total.expected + reach, *total.limits)
    total.ends = np.array([np.minimum(low, total.ends[0]), np.maximum(high, total.ends[1])])
    total.correction = SUMMED


def angle(share: ArrayLike) -> NDArray:
    # Rounded, so that the same hectares summed in another order still tie.
    return np.arcsin(np.sqrt(np.clip(share, 0, 1).round(10)))


def model_interval(values: NDArray) -> NDArray:
    """The members' central 90%, low then high, stretched to their mean where a rare event pulls that out.

    It is NaN if they are too few.
    """
    members = np.moveaxis(values, -3, 0)[1:]
    if len(members) < MEMBERS_FOR_90:
        return np.full((2, *members.shape[1:]), np.nan)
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
