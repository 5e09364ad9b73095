import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lulc_explorer.analysis.assessment import matching
from lulc_explorer.analysis.assessment.traits import Trait

SHAPE = (40, 50)
SITE, NOWHERE = np.arange(200), np.zeros(SHAPE, bool)
POOL = np.arange(2000).reshape(SHAPE) >= 200


@pytest.mark.parametrize("seed", range(3))
def test_matches_are_scipys_nearest_by_mahalanobis_distance_within_a_category(seed):
    rng = np.random.default_rng(seed)
    numbers, soil = rng.normal(size=(2000, 2)) @ [[100, 0.5], [0, 1]], rng.integers(3, size=2000)
    traits = [Trait("number", values.reshape(SHAPE)) for values in numbers.T]
    found = matching.match([*traits, Trait("soil", soil.reshape(SHAPE), exact=True)], SITE, POOL, NOWHERE, 0)
    distance = cdist(numbers[:200], numbers[200:], "mahalanobis", VI=np.linalg.inv(np.cov(numbers[200:].T)))
    distance[soil[:200, None] != soil[200:]] = np.inf
    assert np.mean(found.controls[:, 0] == 200 + distance.argmin(1)) > 0.97
    assert (soil[found.controls] == soil[:200, None]).all() and found.close.mean() > 0.9


def test_land_unlike_any_in_the_pool_has_no_close_match():
    heights = np.where(POOL, np.random.default_rng(0).random(SHAPE), 9)
    assert not matching.match([Trait("height", heights)], SITE, POOL, NOWHERE, 0).close.any()
    assert not matching.match([Trait("soil", POOL * 1.0, exact=True)], SITE, POOL, NOWHERE, 0).close.any()
    assert not matching.match([Trait("flat", 9.0 * ~POOL)], SITE, POOL, NOWHERE, 0).close.any()
    assert matching.match([Trait("height", heights)], SITE, NOWHERE, NOWHERE, 0) is None


def test_ties_and_pixels_that_were_not_sampled_take_the_rate_of_their_kind(monkeypatch):
    monkeypatch.setattr(matching, "_MOST_TREATED", 150)
    rng = np.random.default_rng(0)
    first = rng.random(SHAPE) < 0.7
    later = first & (rng.random(SHAPE) < 0.6)
    found = matching.match([Trait("flat", np.zeros(SHAPE))], SITE, POOL, first, 0)
    expected, was = matching.expected_by(found, SITE, first, later), first.ravel()[SITE]
    assert not expected[~was].any() and expected[was].mean() == pytest.approx(0.6, abs=0.08)
