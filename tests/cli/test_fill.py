import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine

import lulc_explorer as lx
from lulc_explorer.store.rasters.gdal import GdalFile


@pytest.fixture
def cloudy(raleigh, tmp_path):
    cloudy = raleigh.copy()
    cloudy[40:55, 50:70] = cloudy.rio.nodata
    lx.save_geotiff(cloudy, tmp_path / "cloudy.tif")
    return cloudy


def test_it_writes_what_python_gives_with_colours_names_and_doubt(lulc, cloudy):
    result = lulc("fill", "cloudy.tif", "--before", "map.tif", "--seed", 3, "-o", "out.tif", "--details")
    expected = lx.fill("cloudy.tif", before="map.tif", seed=3)
    assert result.code == 0 and expected.attrs["report"] in result.out
    row = lx.summarize(expected).loc["developed_ha"]
    assert re.search(rf"Developed +{row['mean']:.1f} +{row.low:.1f} to {row.high:.1f}", result.out)
    assert pd.read_csv("out.csv").at[0, "high"] == pytest.approx(row.high)
    layers = {
        "": expected,
        "_uncertainty": (100 * expected["uncertainty"]).round(),
        "_status": expected["status"],
    }
    for name, layer in layers.items():
        with rasterio.open(f"out{name}.tif") as file:
            assert (file.read(1) == layer.values).all() and file.colormap(1)
            assert file.transform == cloudy.rio.transform()
    assert GdalFile("out.tif", "out").layers()[0].open().table.names[5].casefold() == "forest"


def test_a_map_in_degrees_keeps_its_grid(lulc, cloudy):
    transform = Affine(1 / 3600, 0, -78, 0, -1 / 3600, 36)
    profile = {"crs": "EPSG:4326", "transform": transform, "dtype": "uint8", "nodata": cloudy.rio.nodata}
    with rasterio.open("degrees.tif", "w", "GTiff", 120, 120, 1, **profile) as file:
        file.write(cloudy.values, 1)
    result = lulc("fill", "degrees.tif", "--samples", 2, "-o", "out.tif")
    assert "Filled 300 pixels (23 ha)" in result.out and "Range" in result.out
    with rasterio.open("out.tif") as file:
        assert file.crs == "EPSG:4326" and file.transform.almost_equals(transform, 1e-9)
        assert np.count_nonzero(file.read(1) != cloudy.values) == 300


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-o", "out.nc"), "end its name in .tif"),
        (("-o", "cloudy.tif"), "also an input"),
        (("--before", "lost.tif"), "lost.tif"),
        (("--missing", "lava"), "'lava'"),
        (("--classes", "lava"), "'lava'"),
        (("--buffer", 5), "--mask or --within"),
        (("--samples", 10**12), "memory"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_no_file(lulc, cloudy, arguments, cause):
    result = lulc("fill", "cloudy.tif", "-o", "out.tif", *arguments)
    assert result.code == 1 and cause in result.err.splitlines()[-1] and result.err.count("Error") == 1
    assert {path.name for path in Path().iterdir()} == {"map.tif", "cloudy.tif"}
