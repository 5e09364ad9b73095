from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from lulc_explorer.ensemble import STATISTICS, register_statistic
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Batch
from lulc_explorer.store import Grid, as_landcover

SIDE = 260
GRID = Grid(CRS.from_epsg(5070), Affine(30, 0, 0, 0, -30, 2_000_000), (SIDE, SIDE))


class Scatter:
    """Draws each pixel alone from the visible ones, so it is quick and its intervals are far too narrow."""

    name, context = "scatter", 10

    def __init__(self):
        self.problems = []

    def __getstate__(self):  # what it has seen is no part of what it is
        return vars(self) | {"problems": []}

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        self.problems.append(problem)
        visible = problem.classes[problem.classes != UNKNOWN]
        members = np.repeat(problem.classes[None], problem.members, 0)
        size = problem.members, problem.fill.sum()
        members[:, problem.fill] = np.random.default_rng(seed).choice(visible[problem.allowed[visible]], size)
        yield Batch(members)


@pytest.fixture
def model():
    return Scatter()


@pytest.fixture
def count_pixels():
    """``count_pixels(name, code)`` registers a statistic for the length of a test."""

    def register(name, code):
        register_statistic(name, "Pixels", lambda maps, legend: (maps == legend.index(code)).sum((1, 2)))

    with patch.dict(STATISTICS):
        yield register


@pytest.fixture(scope="session")
def as_map():
    return lambda codes: as_landcover(GRID.wrap(np.array(codes, np.uint8), attrs={"_FillValue": 250}))


@pytest.fixture(scope="session")
def blobs():
    """``blobs(share, seed)`` marks that share of the map, in patches a few pixels wide."""

    def blobs(share, seed, scale=2):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(GRID.shape), scale)
        return field < np.quantile(field, share)

    return blobs


@pytest.fixture(scope="session")
def cover(as_map, blobs):
    """Forest that is about 30% developed, with ponds and wetland."""
    kinds = [blobs(0.03, 1), blobs(0.03, 2), blobs(0.15, 3), blobs(0.2, 4), blobs(0.3, 5)]
    return as_map(np.select(kinds, [11, 90, 21, 23, 82], 41))


@pytest.fixture(scope="session")
def box():
    """An outline from its top, left, height and width in pixels."""

    def box(top, left, height, width=None):
        right = left + (height if width is None else width)
        return shapely.box(30 * left, 2_000_000 - 30 * (top + height), 30 * right, 2_000_000 - 30 * top)

    return box


@pytest.fixture(scope="session")
def frame():
    return lambda shapes, **columns: gpd.GeoDataFrame(columns, geometry=shapes, crs=5070)
