import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lulc_explorer.analysis.assessment.measures import limits, measure_group
from lulc_explorer.analysis.assessment.sites import covered_hectares
from lulc_explorer.store import Grid


@given(st.integers(0, 999))
def test_measures_agree_with_labelling_an_image(seed):
    rng = np.random.default_rng(seed)
    mask, maps = rng.random((9, 11)) < 0.8, rng.random((3, 9, 11)) < 0.45
    hectares = np.full(mask.sum(), 0.09)
    found = measure_group(maps[:, mask], np.argwhere(mask), hectares, 30)
    for image, values in zip(maps, found, strict=True):
        labels, count = ndimage.label(image & mask, np.ones((3, 3)))
        edges = (np.diff(image, axis=0) & mask[1:] & mask[:-1]).sum()
        edges += (np.diff(image, axis=1) & mask[:, 1:] & mask[:, :-1]).sum()
        sizes = 0.09 * np.bincount(labels.ravel())[1:]
        assert values == pytest.approx([sizes.sum(), count, 30 * edges / hectares.sum(), sizes.max()])
    least, most = limits(maps[0, mask], np.ones(mask.sum(), bool), hectares, 30)
    assert (least <= found).all() and (found <= most).all()


@given(st.integers(0, 999))
def test_each_pixel_counts_by_the_area_that_the_outline_covers(cover, seed):
    grid = Grid.from_array(cover)[:8, :8]
    corners = np.random.default_rng(seed).uniform(0, 240, (7, 2)) + np.array([0, 2_000_000 - 240])
    shape = shapely.MultiPoint(corners).convex_hull - shapely.Point(corners.mean(0)).buffer(20)
    x, y = np.meshgrid(grid.x, grid.y)
    expected = shapely.area(shapely.box(x - 15, y - 15, x + 15, y + 15) & shape) / 1e4
    assert covered_hectares(shape, grid) == pytest.approx(expected, abs=1e-6)
