"""What is known of one site or one total, and how its placebos set its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.analysis.assessment import intervals
from lulc_explorer.analysis.assessment.intervals import ENOUGH, angle
from lulc_explorer.analysis.assessment.placebos import CALIPER, Placement

OWN, POOLED, TOO_FEW, SUMMED, NOT_NEEDED = "own", "pooled", "too few", "summed", "not needed"

_SIMILAR_SIZE = np.log(10)


@dataclass(eq=False)
class Estimate:
    """Measures as `intervals` describes them, for the real outline and for its placebos.

    The first `used` placebos may correct the interval. The others are held out, to judge the correction.
    """

    values: NDArray
    limits: NDArray
    placement: Placement
    placebo_values: NDArray
    placebo_limits: NDArray
    used: int

    def __post_init__(self) -> None:
        self.correct(self.excesses, OWN if len(self.excesses) >= ENOUGH else TOO_FEW)
        if not self.drawn_hectares:
            self.correction = NOT_NEEDED

    def correct(self, excesses: NDArray, correction: str) -> None:
        self.correction, self.margin = correction, intervals.margin(excesses)
        self.ends = intervals.widened(self.values, self.limits, self.margin)

    @cached_property
    def excesses(self) -> NDArray:
        return intervals.excess(self.placebo_values, self.placebo_limits)[: self.used]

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
