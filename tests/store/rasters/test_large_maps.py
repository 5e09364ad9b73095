import pickle

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from rasterio.enums import Resampling

from lulc_explorer.store import (
    as_landcover,
    legend_of,
    open_landcover,
    read_overview,
)

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")
DEGREES = Affine(0.0004, 0, -85.3, 0, -0.0003, 42.3)


@pytest.mark.parametrize("options", [{}, {"coarsen": 3, "merge": {"Forest": "forest"}}, {"crs": 4326}])
def test_a_lazy_map_equals_the_loaded_one_in_every_window(write, codes, request, options):
    codes[-5:] = 0
    path = write(codes, **{"transform": DEGREES, "crs": None} if "crs" in options else {})
    loaded = open_landcover(path, **options)
    request.getfixturevalue("everything_is_large")
    lazy = open_landcover(path, **options)
    assert lazy.chunks and as_landcover(lazy).chunks
    xr.testing.assert_identical(pickle.loads(pickle.dumps(lazy)).compute(), loaded)
    for window in (np.s_[3:11, 5:14], np.s_[::-2, 4], np.s_[7, 9]):
        assert np.array_equal(lazy[window], loaded[window])


def test_a_class_that_the_sample_missed_is_found_in_its_window(write, everything_is_large):
    values = np.ones((3000, 3000), np.uint8)
    values[::2], values[0, 0] = 5, 7
    path = write(values, tiled=True, compress="deflate")
    cover = open_landcover(path)
    assert legend_of(cover).codes.tolist() == [1, 5]
    assert legend_of(as_landcover(cover[:5, :5])).codes.tolist() == [1, 5, 7]
    for developed in ("5-7", [5, 7]):
        window = as_landcover(open_landcover(path, developed=developed)[:5, :5])
        assert {5, 7} <= set(legend_of(window).select("developed"))
    assert open_landcover(path, merge="Town=5-7")[0, 0] == 5


@pytest.mark.parametrize(("tag", "land", "name"), [(None, 41, "NLCD"), (0, 3, "Unnamed classes")])
def test_a_large_map_that_is_mostly_empty_is_judged_by_its_land(write, everything_is_large, tag, land, name):
    values = np.zeros((3000, 3000), np.uint8)
    values[:9, :9] = land
    legend = legend_of(open_landcover(write(values, tiled=True, compress="deflate", nodata=tag)))
    assert legend.name == name and land in legend.codes and 0 not in legend.codes


@pytest.mark.parametrize("overviews", [None, Resampling.mode, Resampling.average])
def test_an_overview_shows_real_classes_in_the_right_place(write, codes, everything_is_large, overviews):
    path = write(codes, edit=lambda file: overviews and file.build_overviews([2, 8], overviews))
    cover = open_landcover(path)
    seen = read_overview(cover, slice(4, 44), slice(8, None), 2)
    assert np.array_equal(seen, codes[4:44:2, 8::2])
    assert seen.rio.bounds() == cover[4:44, 8:].rio.bounds()
    assert np.isin(read_overview(cover, slice(None), slice(None), 8), codes).all()
    assert np.array_equal(
        read_overview(open_landcover(path, coarsen=2), slice(None), slice(None), 2), codes[::4, ::4]
    )


def test_an_overview_of_a_regridded_map(write, codes, everything_is_large):
    cover = open_landcover(write(codes.repeat(4, 0).repeat(4, 1), crs="EPSG:4326", transform=DEGREES))
    seen = read_overview(cover, slice(None), slice(None), 3)
    assert (seen == cover.values[1::3, 1::3][: seen.shape[0], : seen.shape[1]]).mean() > 0.85
