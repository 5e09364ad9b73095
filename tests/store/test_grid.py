import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from lulc_explorer.errors import MapError
from lulc_explorer.store import Grid


def test_grid_agrees_with_rioxarray_after_slicing(cover):
    for array in (cover, cover[5:20, 7:31], cover[::2, ::3], cover[4:5, 9:10]):
        grid = Grid.from_array(array)
        assert grid.bounds == pytest.approx(array.rio.bounds(recalc=True))
        assert np.array_equal(grid.x, array.x) and np.array_equal(grid.y, array.y)
        assert grid.crs == array.rio.crs


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.01, 0, 10, 0, -0.01, 62)),
        ("EPSG:3857", Affine(500, 0, 1e6, 0, -500, 8e6)),
        ("ESRI:102009", Affine(300, 0, 1.5e6, 0, -300, 2e5)),
        ("EPSG:3031", Affine(1000, 0, -30_000, 0, -1000, 20_000)),
        ("EPSG:2263", Affine(100, 0, 1e6, 0, -100, 2e5)),
        ("EPSG:5070", Affine(30, 0, 15, 0, -30, 2e6)),
    ],
)
def test_hectares_are_the_geodesic_area(crs, transform):
    grid = Grid(CRS.from_user_input(crs), transform, (40, 60))
    edge = shapely.segmentize(shapely.box(*grid.bounds), transform.a).exterior.xy
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*edge)
    geodesic = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0]) / 1e4
    assert np.broadcast_to(grid.cell_hectares(), grid.shape).sum() == pytest.approx(geodesic, rel=1e-4)


def test_utm_cells_have_their_nominal_area():
    grid = Grid(CRS.from_epsg(32618), Affine(30, 0, 500_000, 0, -30, 4e6), (10, 10))
    assert grid.cell_hectares().item() == 0.09
    assert grid.pixel_size == 30


def test_without_a_crs_there_are_no_hectares():
    grid = Grid(None, Affine(30, 0, 0, 0, -30, 0), (10, 10))
    assert np.isnan(grid.cell_hectares()).all()
    assert grid.pixel_size is None


def test_two_spellings_of_albers_match_and_half_a_pixel_does_not(cover):
    grid = Grid.from_array(cover)
    on_wgs84 = CRS.from_proj4("+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=45.5 +datum=WGS84")
    assert Grid(on_wgs84, grid.transform, grid.shape).matches(grid)
    assert grid[3:9, 5:7].offset_in(grid) == (3, 5)
    assert Grid.from_array(cover.assign_coords(x=cover.x + 15)).offset_in(grid) is None
    assert grid.coarsened(2).offset_in(grid) is None


def test_uneven_coordinates_are_refused(cover):
    with pytest.raises(MapError, match="not evenly spaced"):
        Grid.from_array(cover.isel(x=[0, 1, 2, 9]))
