import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from lulc_explorer.models.sccar import prior


@given(st.integers(1, 9), st.integers(1, 14), st.floats(prior.FIRST_KNOT, prior.LAST_KNOT))
def test_log_determinant_is_that_of_the_full_matrix(adjacency, height, width, logit):
    assume(height * width > 1)
    joined, rho = adjacency((height, width)), expit(logit)
    assert prior.neighbor_counts((height, width)).ravel().tolist() == joined.sum(axis=1).tolist()
    expected = np.linalg.slogdet(np.diag(joined.sum(axis=1)) - rho * joined)[1]
    assert prior.log_determinant((height, width), rho) == pytest.approx(expected, abs=1e-4)


def test_log_determinant_of_a_large_grid_tends_to_the_known_constant():
    # The spanning-tree constant of the square lattice is 4 G / pi, where G is Catalan's constant.
    per_pixel = prior.log_determinant((1000, 1500), expit(prior.LAST_KNOT)) / 1_500_000
    assert per_pixel == pytest.approx(4 * 0.9159656 / np.pi, abs=2e-3)


@pytest.mark.parametrize("classes", [2, 5])
def test_correlations_follow_lkj(classes):
    normals = np.random.default_rng(0).normal(size=(4000, classes, classes + 1))
    entries = np.array([prior.correlation(rows)[0, -1] for rows in normals])
    assert stats.kstest((entries + 1) / 2, stats.beta(classes / 2, classes / 2).cdf).pvalue > 0.01
