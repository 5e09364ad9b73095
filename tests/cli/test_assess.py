import json
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

import lulc_explorer as lx


def test_the_command_writes_the_table_that_python_returns(lulc, raleigh, tmp_path):
    centre = shapely.box(*raleigh.rio.bounds()).centroid
    sites = gpd.GeoDataFrame(
        {"title": ["[red]Park", "Lost"]}, geometry=[centre.buffer(90), centre], crs=raleigh.rio.crs
    )
    sites.to_crs(4326).to_file(tmp_path / "parks.geojson")
    ran = lulc(
        "assess", "map.tif", "--sites", "parks.geojson", "--name-field", "title", "--samples", 19, "-o", "out"
    )
    assert ran.code == 0
    assert ran.out.startswith("[red]Park is ") and "surroundings suggest" in ran.out and "placebos" in ran.out
    assert "steps done" in ran.err and "1 of the 2 sites could not be assessed" in ran.out
    table = lx.assess(lx.open_landcover("map.tif"), "parks.geojson", name_field="title", samples=19)
    pd.testing.assert_frame_equal(pd.read_csv("out/sites.csv"), table, check_dtype=False)


def test_a_filter_is_recorded_and_protected_land_has_its_own_layer(lulc, raleigh):
    centre = shapely.box(*raleigh.rio.bounds()).centroid
    for layer, radius in ("parks", 40), ("easements", 200):
        land = gpd.GeoDataFrame({"id": [1]}, geometry=[centre.buffer(radius)], crs=raleigh.rio.crs)
        land.to_file("land.gpkg", layer=layer)
    sites = "--sites", "land.gpkg", "--layer", "parks", "--where", "id = 1"
    protected = "--protected", "land.gpkg", "--protected-layer", "easements"
    assert (
        lulc("assess", "map.tif", *sites, *protected, "--samples", 2, "--placebos", 0, "-o", "out").code == 0
    )
    assert (
        json.loads(Path("out/assessment.json").read_bytes())["settings"]["sites"] == "land.gpkg where id = 1"
    )
    assert lx.open_ensemble(next(Path("out/ensembles").iterdir()))["hide"].sum() > 140


def test_a_year_of_the_earlier_map_needs_that_map(lulc):
    ran = lulc("assess", "map.tif", "--sites", "parks.gpkg", "--before-year", 2001, "-o", "out")
    assert ran.code == 1 and "--before names" in ran.err
