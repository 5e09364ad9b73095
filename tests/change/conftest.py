from types import SimpleNamespace

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from lulc_explorer import change
from lulc_explorer.store import Grid, as_landcover

SIDE = 150


@pytest.fixture(scope="session")
def town():
    """Three dates of 30 m NLCD. Plots of 3 x 3 pixels are built on, far more often where the land is flat."""
    rng = np.random.default_rng(0)
    grid = Grid(CRS.from_epsg(5070), Affine(30, 0, 1_000_000, 0, -30, 2_000_000), (SIDE, SIDE))

    def field():
        values = ndimage.gaussian_filter(rng.normal(size=grid.shape), 4)
        return values / values.std()

    codes = np.array([22, 41, 82, 11], np.uint8)[np.digitize(field(), [-1, 0.3, 1.8])]
    codes[:10, :20] = 250
    slope = (10 + 3 * field()).astype(np.float32)
    dates = [codes]
    for _ in range(2):
        plots = ndimage.binary_dilation(
            rng.random(grid.shape) < np.where(slope < 8, 0.02, 0.001), np.ones((3, 3))
        )
        codes = np.where(plots & np.isin(codes, (41, 82)), 21, codes)
        codes[(codes == 22) & (slope > 12) & (rng.random(grid.shape) < 0.1)] = 41
        codes[(codes == 82) & (rng.random(grid.shape) < 0.01)] = 41
        dates.append(codes)

    def cover(values):
        return as_landcover(grid.wrap(values, attrs={"_FillValue": 250}))

    first, second, third = map(cover, dates)
    covariates = {"slope": grid.wrap(slope)}
    return SimpleNamespace(
        grid=grid, cover=cover, first=first, second=second, third=third, covariates=covariates
    )


@pytest.fixture(scope="session")
def model(town):
    return change.learn(town.first, town.second, town.covariates)


@pytest.fixture(scope="session")
def projection(town, model):
    return change.project(model, town.second, town.covariates, samples=20, seed=1)
