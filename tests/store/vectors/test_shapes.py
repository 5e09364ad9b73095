import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from lulc_explorer.errors import LulcWarning, MaskError
from lulc_explorer.store import (
    Grid,
    area_of,
    open_mask,
)

LEFT, TOP = 1_500_015, 2_000_025
GEOD = pyproj.Geod(ellps="WGS84")


def box(top, left, bottom, right):
    """A rectangle whose edges are given in pixels."""
    return shapely.box(LEFT + 30 * left, TOP - 30 * bottom, LEFT + 30 * right, TOP - 30 * top)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (2263, Affine(50, 0, 1e6, 0, -50, 2e5)),
        (3857, Affine(30, 0, 1e6, 0, -30, 8e6)),
        (4326, Affine(2e-4, 0, 9, 0, -2e-4, 58)),
    ],
)
def test_points_need_a_buffer_which_is_in_ground_metres(crs, transform):
    grid = Grid(CRS.from_epsg(crs), transform, (100, 100))
    like, point = grid.wrap(np.ones(grid.shape)), shapely.Point(grid.x[50], grid.y[50])
    with pytest.raises(MaskError, match="need a buffer"):
        open_mask(point, like=like)
    hectares = area_of(open_mask(point, like=like, buffer=400)).hectares(grid.cell_hectares()).sum()
    assert hectares == pytest.approx(np.pi * 16, rel=0.01)


def around(crs, lon, lat):
    """An empty map, 9 km wide."""
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    pixel = 2e-4 if crs == 4326 else 20
    transform = Affine(pixel, 0, x - 225 * pixel, 0, -pixel, y + 225 * pixel)
    return Grid(CRS.from_user_input(crs), transform, (450, 450)).wrap(np.ones((450, 450)))


def ring(lon, lat, metres):
    return np.column_stack(GEOD.fwd(*np.broadcast_arrays(lon, lat, np.arange(0, 360, 2), metres))[:2])


def masked_hectares(shapes, like, **options):
    mask = open_mask(gpd.GeoSeries(shapes, crs=4326), like=like, **options)
    return area_of(mask).hectares(Grid.from_array(like).cell_hectares()).sum()


@pytest.mark.parametrize("crs", ["+proj=sinu +R=6371007.181", 6933, 4326])
def test_a_buffer_is_as_wide_in_every_direction(crs):
    road = shapely.LineString([(-100, 48), GEOD.fwd(-100, 48, 170, 2000)[:2]])
    assert masked_hectares([road], around(crs, -100, 48), buffer=300) == pytest.approx(148.3, rel=0.005)


@pytest.mark.parametrize("crs", [3460, 3832, 4326])
def test_an_outline_with_a_hole_across_the_date_line(crs):
    island = shapely.Polygon(ring(179.995, -16.8, 3000), [ring(179.98, -16.8, 500)])
    assert masked_hectares([island], around(crs, 180, -16.8)) == pytest.approx(np.pi * 875, rel=0.003)


@pytest.mark.parametrize(
    ("crs", "far"), [("+proj=laea +lon_0=-75 +lat_0=4", (105, -4)), (32618, (105, 0)), (6933, (180, 4))]
)
def test_a_feature_that_the_projection_tears_open_does_not_cover_the_map(crs, far):
    shapes = [shapely.Polygon(ring(-75, 4, 1000)), shapely.Polygon(ring(*far, 40_000))]
    with pytest.warns(LulcWarning, match="1 of the outline's parts lie beyond"):
        assert masked_hectares(shapes, around(crs, -75, 4)) == pytest.approx(np.pi * 100, rel=0.005)


def test_a_feature_that_covers_the_whole_map_from_afar(cover):
    with pytest.warns(LulcWarning, match="lies off the map"):
        assert open_mask(gpd.GeoSeries([shapely.box(-85, 35, -70, 45)], crs=4326), like=cover).all()
