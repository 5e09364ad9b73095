import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.core.area import Area
from lulc_explorer.core.land import Covariate, Land
from lulc_explorer.core.window import Window
from lulc_explorer.legend import NLCD, UNKNOWN

seeds = st.integers(0, 2**16)


def land_of(seed, shape=(9, 12)):
    classes = np.random.default_rng(seed).integers(4, size=shape).astype(np.uint8)
    copy = Covariate("copy", classes.astype(np.float32), categories=("a", "b", "c", "d"))
    image = Covariate("image", classes.astype(np.float32), visible_under_mask=False)
    return Land(classes, NLCD, 30.0, (copy, image))


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 25))
def test_tiles_cover_a_window_once(height, width, side):
    window, visits = Window.at((3, 2), (height, width)), np.zeros((30, 30), int)
    for tile in window.tiles(side):
        visits[tile] += 1
    assert visits.max() == 1
    assert Window.bounding(visits > 0) == window == Window.union(window.tiles(side))
    assert visits.sum() == window.size


def test_padding_stops_at_the_edges():
    window = Window.at((1, 6), (2, 2))
    assert window.padded(3, (10, 9)) == np.s_[0:6, 3:9]
    assert window.relative_to(window.padded(3)) == np.s_[3:5, 3:5]
    assert window.shifted(-9, 0).clipped((10, 9)).size == 0


@given(seeds, st.integers(0, 3), st.booleans(), st.integers(1, 3))
def test_covariates_move_with_their_land(seed, quarters, flip, factor):
    land = land_of(seed)[1:, 2:].turned(quarters, flip=flip).coarsened(factor)
    assert (land.covariate("copy").values == land.classes).all()
    assert land.pixel_size == 30 * factor


def test_numbers_coarsen_to_the_mean_of_what_is_there():
    values = np.array([[1, 2, np.nan, np.nan], [6, np.nan, 5, np.nan]], np.float32)
    np.testing.assert_array_equal(Covariate("height", values).coarsened(2).values, [[3, np.nan]])


def test_erasing_hides_only_the_covariates_that_would_give_the_answer_away():
    land = land_of(0)
    where = land.classes == 1
    erased = land.erased(where)
    assert ((erased.classes == UNKNOWN) == where).all()
    assert (np.isnan(erased.covariate("image").values) == where).all()
    assert (erased.covariate("copy").values == land.classes).all()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(0.09, [0.045, 0.09]), ([[1], [2]], [0.5, 2]), ([[1, 2, 3], [4, 5, 6]], [1, 6])],
)
def test_hectares_are_shares_of_each_cell(cells, expected):
    area = Area.from_raster(np.array([[0, 0.5, 0], [0, 0, 1]]))
    assert area.hectares(cells) == pytest.approx(expected)


@given(seeds)
def test_an_area_in_a_window_is_that_part_of_its_mask(seed):
    mask, window = land_of(seed).classes > 1, Window.at((2, 3), (5, 4))
    area = Area.from_raster(mask)
    assert area.window == Window.bounding(mask)
    assert (area.within(window).mask(window.shape) == mask[window]).all()
