import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.ensemble import brier, class_votes, crps, rank_range, rank_share

small = st.integers(0, 4)


@pytest.mark.parametrize("members", [2, 20])
def test_scores_are_fair_for_any_number_of_members(members):
    rng = np.random.default_rng(0)
    normal = 2 / np.sqrt(2 * np.pi) - 1 / np.sqrt(np.pi)  # a standard normal against a truth of 0
    assert crps(rng.normal(size=(members, 50_000)), 0).mean() == pytest.approx(normal, abs=0.006)
    drawn = rng.choice(np.arange(3, dtype=np.uint8), (members, 50_000), p=[0.5, 0.3, 0.2])
    assert brier(class_votes(drawn, 3), np.zeros(50_000, np.uint8)) == pytest.approx(0.38, abs=0.01)


@given(st.lists(small, min_size=3, max_size=30), st.floats(0, 1))
def test_ranks_are_exactly_uniform_over_which_member_is_the_truth(values, share):
    ranks = [rank_range(np.delete(values, index), truth) for index, truth in enumerate(values)]
    assert np.mean([rank_share(low, high, 0, share) for low, high in ranks]) == pytest.approx(share)


def test_ties_do_not_flatter_coverage():
    assert rank_share(*rank_range(np.zeros(39), 0), 0.25, 0.75) == 0.5
    assert rank_share(*rank_range(np.zeros(39), 1), 0.025, 0.975) == pytest.approx(0)
