import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.errors import SettingError
from lulc_explorer.store import coarsen, legend_of

seeds, factors = st.integers(0, 10**6), st.integers(2, 5)


def coarse(values, factor):
    return coarsen(xr.DataArray(np.uint8(values), dims=("y", "x"), attrs={"_FillValue": 9}), factor).values


@given(seeds, factors)
def test_each_cell_gets_a_most_common_class(seed, factor):
    values = np.random.default_rng(seed).integers(1, 5, (13, 17))
    for (row, column), winner in np.ndenumerate(coarse(values, factor)):
        votes = np.bincount(values[row * factor :, column * factor :][:factor, :factor].ravel())
        assert votes[winner] == votes.max()


@given(seeds, factors, st.permutations([1, 2, 3, 4]))
def test_renumbering_the_classes_changes_no_tie(seed, factor, order):
    values = np.random.default_rng(seed).integers(0, 5, (20, 20))
    first, second = np.array([9, 1, 2, 3, 4]), np.array([9, *order])
    assert np.array_equal(second[coarse(first[values], factor) % 9], coarse(second[values], factor))


def test_nodata_wins_only_with_a_majority():
    assert coarse([[9, 9, 9], [9, 1, 1], [2, 3, 4]], 3) == 1
    assert coarse([[9, 9, 9], [9, 1, 1], [9, 1, 1]], 3) == 9


@pytest.mark.parametrize("factor", [2, 3])
def test_ties_and_gaps_keep_their_share_of_the_land(factor):
    halves = np.random.default_rng(0).integers(0, 2, (300, 300))
    assert (coarse(halves + 1, factor) == 1).mean() == pytest.approx(0.5, abs=0.02)
    assert (coarse(halves * 8 + 1, factor) == 9).mean() == pytest.approx(0.5, abs=0.02)


def test_cells_start_at_the_same_corner_and_keep_the_legend(cover):
    cells = coarsen(cover, 7)
    left, _, _, top = cover.rio.bounds()
    assert cells.rio.bounds() == (left, top - 6 * 210, left + 8 * 210, top)
    assert legend_of(cells) == legend_of(cover) and cells.rio.nodata == 250


@pytest.mark.parametrize("factor", [0, -2, 1.5, float("nan"), 49, "3"])
def test_a_bad_factor_is_named(cover, factor):
    with pytest.raises(SettingError, match=str(factor)):
        coarsen(cover, factor)
