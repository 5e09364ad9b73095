import geopandas as gpd
import numpy as np
import rasterio
import shapely

from lulc_explorer.store import legend_of, open_landcover

POINT = ["--lon", "-85.318", "--lat", "42.321", "--size-km", "3"]


def test_a_point_gives_a_paletted_geotiff(lulc, nlcd_service, tmp_path):
    assert "100 x 100" in lulc("fetch", *POINT, "--year", 2019, "-o", "a.tif").out
    cover = open_landcover(tmp_path / "a.tif", year=2019)
    assert np.array_equal(cover, nlcd_service.truth(cover.x.values, cover.y.values, 2019))
    assert legend_of(cover).is_nlcd and cover.rio.crs == "EPSG:5070"
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.colormap(1)[11] == (0x46, 0x6B, 0x9F, 255) and file.nodata == 250


def test_a_box_and_an_outline_for_several_years(lulc, nlcd_service, tmp_path):
    bounds = (-85.32, 42.32, -85.31, 42.33)
    gpd.GeoSeries([shapely.box(*bounds)], crs=4326).to_file(tmp_path / "park.gpkg")
    lulc("fetch", "--bbox", *bounds, "--year", 2019, "--year", 2001, "-o", tmp_path / "box.tif")
    lulc(
        "fetch",
        "--outline",
        tmp_path / "park.gpkg",
        "--margin-km",
        0,
        "--year",
        2001,
        "-o",
        tmp_path / "park.tif",
    )
    early, late, park = (
        open_landcover(tmp_path / f"{name}.tif") for name in ("box_2001", "box_2019", "park")
    )
    assert early.equals(park) and not early.equals(late)


def test_a_bad_output_is_found_first_and_a_failure_keeps_the_old_file(lulc, nlcd_service, tmp_path):
    assert "does not exist" in lulc("fetch", *POINT, "-o", "absent/a.tif").err
    assert "GeoTIFF" in lulc("fetch", *POINT, "-o", "a.nc").err
    assert not nlcd_service.requests
    (tmp_path / "a.tif").write_text("old")
    nlcd_service.script = ["xml"]
    failed = lulc("fetch", *POINT, "-o", "a.tif")
    assert failed.code == 1 and "Could not find layer" in failed.err
    assert (tmp_path / "a.tif").read_text() == "old"
