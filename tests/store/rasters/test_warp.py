import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from rasterio.features import rasterize
from rasterio.warp import reproject

from lulc_explorer.errors import LulcWarning, MapError, SettingError
from lulc_explorer.store import (
    Grid,
    open_landcover,
)

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")
DEGREES = Affine(0.0004, 0, -85.3, 0, -0.0003, 42.3)


def hectares(cover, code=None):
    chosen = cover != cover.rio.nodata if code is None else cover == code
    return (chosen.values * Grid.from_array(cover).cell_hectares()).sum()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_crs_that_would_give_false_hectares_is_refused(write, codes):
    causes = [
        (Affine.identity(), 5070, "no coordinates"),
        (DEGREES, 5070, "seems to be in degrees"),
        (Affine(30, 0, 1e9, 0, -30, 1e9), 3857, "off the Earth"),
        (Affine(30, 0, 1e20, 0, -30, 0), 5070, "no size"),
    ]
    for transform, crs, cause in causes:
        with pytest.raises(MapError, match=cause):
            open_landcover(write(codes, crs=None, transform=transform), crs=crs)
    with pytest.raises(SettingError, match="not the CRS of a map"):
        open_landcover(write(codes), crs=5703)
    assert open_landcover(write(codes, crs='LOCAL_CS["Unknown",UNIT["metre",1]]')).rio.crs is None


@pytest.mark.parametrize(
    ("crs", "pixel"),
    [(5070, 30), (32616, 30), (2253, 100), (2898, 100), (3857, 40), (4326, 0.0003), (2264, 100)],
)
def test_ten_kilometres_square_is_ten_thousand_hectares(write, crs, pixel):
    square = gpd.GeoSeries(
        [shapely.box(-5e3, -5e3, 5e3, 5e3)], crs="+proj=laea +lon_0=-85.3 +lat_0=42.3"
    ).to_crs(crs)
    left, bottom, right, top = square.total_bounds
    transform = Affine(pixel, 0, left, 0, -pixel, top)
    shape = int((top - bottom) / pixel) + 1, int((right - left) / pixel) + 1
    values = rasterize(square, shape, transform=transform, default_value=41, dtype="uint8")
    cover = open_landcover(write(values, crs=f"EPSG:{crs}", transform=transform))
    assert hectares(cover) == pytest.approx(10_000, rel=0.003)
    assert ("equal-area" in cover.attrs.get("note", "")) == (crs in (3857, 4326))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", DEGREES),
        ("EPSG:3857", Affine(40, 0, -9.5e6, 0, -40, 5.2e6)),
        ("EPSG:5070", Affine(26, 15, 1e6, 15, -26, 2e6)),
    ],
)
def test_regridding_agrees_with_gdal_and_is_announced(write, codes, crs, transform):
    with pytest.warns(LulcWarning, match="nearest neighbour"):
        cover = open_landcover(write(codes, crs=crs, transform=transform))
    expected = np.full(cover.shape, 250, np.uint8)
    target = {"dst_crs": cover.rio.crs, "dst_transform": cover.rio.transform(), "dst_nodata": 250}
    reproject(codes, expected, src_crs=crs, src_transform=transform, **target)
    assert (cover == expected).mean() > 0.998


@pytest.mark.parametrize(
    "transform",
    [Affine(6, 0, -180, 0, -3.75, 90), Affine(6, 0, 0, 0, -3.75, 90), Affine(0.01, 0, 179.7, 0, -0.01, -16)],
)
def test_world_maps_and_the_date_line_keep_their_area(write, codes, transform):
    native = Grid(rasterio.CRS.from_epsg(4326), transform, codes.shape).cell_hectares().sum() * codes.shape[1]
    cover = open_landcover(write(codes, crs="EPSG:4326", transform=transform))
    assert hectares(cover) == pytest.approx(native, rel=0.02)


def test_a_south_up_file_is_turned_over_exactly(write, codes, cover):
    left, bottom, _, _ = cover.rio.bounds()
    opened = open_landcover(write(codes[::-1], transform=Affine(30, 0, left, 0, 30, bottom)))
    xr.testing.assert_equal(opened, cover)
    assert "note" not in opened.attrs


def test_a_missing_crs_can_be_given_later(write, codes):
    without = open_landcover(write(codes, crs=None, transform=DEGREES))
    assert without.rio.crs is None and np.array_equal(without, codes)
    assert Grid.from_array(open_landcover(without, crs="4326")).pixel_size == pytest.approx(33.15, abs=0.1)
