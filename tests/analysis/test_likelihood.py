import threading

import numpy as np
import pytest
import rasterio
import xarray as xr

import lulc_explorer as lx
from lulc_explorer.ensemble import save_geotiff
from lulc_explorer.errors import Cancelled, MapError, ModelError, TooLargeError


class FondOfForest:
    name = "fond of forest"

    def check(self, legend, pixel_size):
        pass

    def log_prob(self, tiles, legend, pixel_size):
        return np.log(np.where(legend.codes[tiles] == 41, 0.5, 0.125)).sum((1, 2))


@pytest.fixture
def cover():
    """Forest with a town of one tile, and nodata in the east."""
    codes = np.full((120, 280), 41, np.uint8)
    codes[40:80, 80:120], codes[:, 190:] = 24, 250
    coords = {"y": 2_199_985 - 30.0 * np.arange(120), "x": 800_015 + 30.0 * np.arange(280)}
    return xr.DataArray(codes, coords, ("y", "x")).rio.write_crs("EPSG:5070").rio.write_nodata(250)


def test_the_town_is_the_least_likely_place(cover, tmp_path):
    result = lx.likelihood_map(cover, model=FondOfForest())
    assert result.tiles["bits_per_pixel"].tolist() == pytest.approx([3] + [1] * 11)
    assert result.tiles.loc[0, ["x", "y"]].tolist() == [803_000, 2_198_200]
    assert (result.least_likely(1)[0] == 24).all() and (result.most_likely(1)[0] == 41).all()

    save_geotiff(result.surface, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.crs == "EPSG:5070" and file.bounds == cover.rio.bounds()
        points = [(803_000, 2_198_200), (800_600, 2_199_400), (808_000, 2_198_200)]
        town, forest, nodata = (value.item() / 1600 / np.log(0.5) for value in file.sample(points))
    assert town == pytest.approx(3, abs=0.5) and forest == pytest.approx(1, abs=0.05) and np.isnan(nodata)


def test_a_large_map_is_thinned_and_one_tile_is_enough(cover):
    assert 2 <= len(lx.likelihood_map(cover, model=FondOfForest(), tiles=8).tiles) <= 8
    surface = lx.likelihood_map(cover[:45, :45], model=FondOfForest()).surface
    np.testing.assert_allclose(surface, 1600 * np.log(0.5), rtol=1e-6)


def test_progress_and_cancel(cover):
    cancel, seen = threading.Event(), []
    with pytest.raises(Cancelled):
        lx.likelihood_map(
            cover,
            model=FondOfForest(),
            cancel=cancel,
            progress=lambda *counts: (seen.append(counts), cancel.set()),
        )
    assert seen == [(4, 12)]


def test_what_cannot_be_scored_is_named(cover):
    with pytest.raises(MapError, match="no tile of 40 x 40"):
        lx.likelihood_map(cover[:39], model=FondOfForest())
    with pytest.raises(TooLargeError, match="5,001"):
        lx.likelihood_map(cover, model=FondOfForest(), tiles=5001)
    with pytest.raises(ModelError, match="gives no likelihood"):
        lx.likelihood_map(cover, model=type("Plain", (), {"name": "plain"})())
