"""The field's standard estimate: each pixel of a site takes the outcome of the ordinary pixels most like it.

It is nearest-neighbour matching with replacement, by Mahalanobis distance within exact strata. It has no
interval, since the usual one takes neighbouring pixels for independent and is far too narrow.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lulc_explorer.analysis.assessment.traits import Trait
from lulc_explorer.core.window import Flags

NEIGHBOURS = 4

CLOSE = 0.5
"""The caliper, in standard deviations of each trait, within which a pixel counts as well matched."""

_MOST_TREATED, _FEWEST_CONTROLS = 50_000, 20_000


class Matches(NamedTuple):
    """For each of the site's pixels that were `sampled`: its `controls`, as flat indices, and whether the
    nearest is `close`."""

    sampled: NDArray[np.intp]
    controls: NDArray[np.intp]
    close: Flags


def match(
    traits: list[Trait], treated: NDArray[np.intp], pool: Flags, first: Flags, seed: int
) -> Matches | None:
    """Match the flat indices `treated` with pixels of `pool`. There is no match without a usable pool.

    A pixel whose categories the pool lacks is matched among those that agree with it in `first`.
    """
    rng = np.random.default_rng(seed)
    controls = np.flatnonzero(np.logical_and.reduce([pool, *(~np.isnan(trait.values) for trait in traits)]))
    sampled = np.sort(rng.permutation(len(treated))[:_MOST_TREATED])
    controls = rng.permutation(controls)[: max(_FEWEST_CONTROLS, 2 * len(sampled))]
    if len(controls) < NEIGHBOURS or not len(treated):
        return None
    pixels, is_control = np.r_[treated[sampled], controls], np.arange(-len(sampled), len(controls)) >= 0
    numbers = np.column_stack(
        [trait.values.ravel()[pixels] for trait in traits if not trait.exact]
        or [np.zeros(len(pixels), np.float32)]
    ).astype(float)
    lacking = np.isnan(numbers).any(1)
    scores = np.nan_to_num((numbers - numbers[is_control].mean(0)) / (numbers[is_control].std(0) + 1e-9))
    scores = scores.clip(-1e3, 1e3)  # where the pool is all alike in a trait
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scores[is_control].T)))
    # The jitter spreads ties over all the tied controls, where the tree would take the same few each time.
    points = scores @ axes / np.sqrt(variances + 0.01) + rng.normal(0, 1e-4, scores.shape)

    sides = first.ravel()[pixels]
    exact = pd.DataFrame(
        [sides, *(trait.values.ravel()[pixels] for trait in traits if trait.exact)], dtype=float
    ).T
    strata = exact.groupby(list(exact), dropna=False).ngroup().to_numpy()
    nearest, close = np.empty((len(sampled), NEIGHBOURS), np.intp), np.zeros(len(sampled), bool)
    for stratum in np.unique(strata[~is_control]):
        own = np.flatnonzero(~is_control & (strata == stratum))
        choices = (
            np.flatnonzero(is_control & alike) for alike in (strata == stratum, sides == sides[own[0]], True)
        )
        rank, offered = next((rank, each) for rank, each in enumerate(choices) if len(each) >= NEIGHBOURS)
        nearest[own] = offered[KDTree(points[offered]).query(points[own], NEIGHBOURS)[1]]
        close[own] = (not rank) & ~lacking[own] & (abs(scores[own] - scores[nearest[own, 0]]) <= CLOSE).all(1)
    return Matches(sampled, pixels[nearest], close)


def expected_by(
    matches: Matches, treated: NDArray[np.intp], first: Flags, later: Flags
) -> NDArray[np.float64]:
    """Each treated pixel's chance of being `later`: what it was at `first`, plus its controls' change."""
    was = first.ravel()[treated].astype(float)
    change = later.ravel()[matches.controls].mean(1) - first.ravel()[matches.controls].mean(1)
    found = (was[matches.sampled] + change).clip(0, 1)
    expected = was.copy()
    for side in np.unique(was[matches.sampled]):  # a pixel that was not sampled takes the mean of its like
        expected[was == side] = found[was[matches.sampled] == side].mean()
    expected[matches.sampled] = found
    return expected
