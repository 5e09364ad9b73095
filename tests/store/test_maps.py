import pickle
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.features import rasterize
from rasterio.warp import reproject

from lulc_explorer.errors import LegendError, LulcWarning, MapError, SettingError
from lulc_explorer.legend import NLCD, Legend
from lulc_explorer.store import (
    BUILT_IN_LEGENDS,
    Grid,
    Question,
    as_landcover,
    find_maps,
    legend_of,
    open_landcover,
    open_upload,
    read_overview,
)

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")
DEGREES = Affine(0.0004, 0, -85.3, 0, -0.0003, 42.3)


def hectares(cover, code=None):
    chosen = cover != cover.rio.nodata if code is None else cover == code
    return (chosen.values * Grid.from_array(cover).cell_hectares()).sum()


@pytest.mark.parametrize(
    ("dtype", "tag", "fills"),
    [
        ("uint8", 250, [250]),
        ("uint8", None, [0]),
        ("uint8", 255, [255, 0]),
        ("uint8", None, [127, 250]),
        ("int8", -128, [-128]),
        ("int16", None, [-1]),
        ("uint32", 2**32 - 1, [2**32 - 1]),
        ("int64", None, [-9999]),
        ("float32", np.nan, [np.nan, 0]),
        ("float32", None, [-3.4028235e38]),
        ("float64", -9999, [-9999, np.nan]),
    ],
)
def test_every_spelling_of_nodata_becomes_one(write, codes, dtype, tag, fills):
    values = codes.astype(dtype)
    values[: len(fills)] = np.array(fills, dtype)[:, None]
    cover = open_landcover(write(values, nodata=tag))
    assert cover.dtype == np.uint8 and legend_of(cover) == NLCD
    assert (cover[: len(fills)] == cover.rio.nodata).all()
    assert np.array_equal(cover[len(fills) :], codes[len(fills) :])


def test_a_mask_band_is_nodata(write, codes):
    cover = open_landcover(write(codes, edit=lambda file: file.write_mask(codes != 41)))
    assert np.array_equal(cover == cover.rio.nodata, codes == 41)


@pytest.mark.parametrize(("name", "driver"), [("a.img", "HFA"), ("a.asc", "AAIGrid"), ("a.tif", "COG")])
def test_other_formats_and_their_zips(write, pack, cover, codes, name, driver):
    path = write(codes, name, driver=driver)
    members = {f"My maps/{part.name}": part for part in path.parent.glob("a.*")}
    packed = pack(members | {f"__MACOSX/._{name}": b"x"})
    for opened in (open_landcover(path), open_landcover(packed), open_upload(packed, "map")):
        assert np.array_equal(opened, codes)
        assert Grid.from_array(opened).matches(Grid.from_array(cover)) and opened.rio.crs


def test_an_arcinfo_grid_folder(tmp_path, pack):
    """The smallest valid grid: one tile of 4 by 4 raw bytes."""
    header = bytearray(b"GRID1.2\0".ljust(308, b"\0"))
    header[16:24] = np.array([1, 0], ">i4").tobytes()
    header[256:272] = np.array([30, 30], ">f8").tobytes()
    header[288:308] = np.array([1, 1, 4, 1, 4], ">i4").tobytes()
    start = b"\0\0\x27\x0a\xff\xff".ljust(24, b"\0")
    values = np.uint8([11, 21, 41, 82] * 4)
    files = {
        "hdr.adf": bytes(header),
        "dblbnd.adf": np.array([0, 0, 120, 120], ">f8").tobytes(),
        "sta.adf": np.array([11, 82, 40, 20], ">f8").tobytes(),
        "w001001.adf": start.ljust(100, b"\0") + b"\0\x09\x08\0" + values.tobytes(),
        "w001001x.adf": (start + b"\0\0\0\x36").ljust(100, b"\0") + np.array([50, 9], ">i4").tobytes(),
    }
    (tmp_path / "grid").mkdir()
    for name, content in files.items():
        (tmp_path / "grid" / name).write_bytes(content)
    packed = pack({f"grid/{name}": content for name, content in files.items()})
    for opened in (open_landcover(tmp_path / "grid"), open_landcover(packed), open_upload(packed, "map")):
        assert np.array_equal(opened.values.ravel(), values)
    assert find_maps(tmp_path / "grid") == find_maps([tmp_path]) == [tmp_path / "grid"]


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_with_bare_axes_several_variables_and_a_nodata_attribute(tmp_path, cover, engine):
    values = np.where(cover == 11, 99, cover).astype(np.int16)[::-1]
    layer = xr.DataArray(values, {"y": cover.y.values[::-1], "x": cover.x.values}, attrs={"nodata": 99})
    variables = {
        "cover_2019": layer,
        "impervious_2019": layer * 0.01,
        "cover_2001": layer.copy(data=values * 0 + 41),
    }
    xr.Dataset(variables, attrs={"crs": "EPSG:5070"}).to_netcdf(tmp_path / "a.nc", engine=engine)
    with pytest.raises(Question) as asked:
        open_landcover(tmp_path / "a.nc", year=2019)
    assert (asked.value.option, asked.value.choices) == ("band", ("cover_2019", "impervious_2019"))
    opened = open_upload(tmp_path / "a.nc", "map", band="cover_2019")
    assert np.array_equal(opened, np.where(cover == 11, opened.rio.nodata, cover))
    assert opened.rio.bounds() == cover.rio.bounds() and opened.rio.crs == "EPSG:5070"
    assert (open_landcover(tmp_path / "a.nc", year=2001) == 41).all()


def test_netcdf_with_a_time_axis_and_cf_flags(tmp_path, cover):
    series = xr.concat(
        [cover * 0 + 1, cover * 0 + 2], pd.Index(pd.to_datetime(["2001", "2011"]), name="time")
    )
    series.attrs = {"flag_values": [1, 2], "flag_meanings": "old_forest town"}
    series.rio.write_crs(5070).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    opened = open_landcover(tmp_path / "a.nc", year=2011)
    assert (opened == 2).all() and opened.rio.crs == "EPSG:5070"
    assert [entry.name for entry in legend_of(opened).classes] == ["old forest", "town"]


@pytest.mark.parametrize(
    ("attrs", "steps", "labels"),
    [
        ({"units": "years since 2000-01-01 0:0:0"}, [1, 11], ("2001", "2011")),
        ({"units": "days since 1500-01-01"}, [0, 1], ("step 1", "step 2")),
        ({"units": "days since 2000-01-01", "calendar": "noleap"}, [0, 2011], ("step 1", "step 2")),
        ({"units": "days since the flood"}, [0, 1], ("step 1", "step 2")),
    ],
)
def test_netcdf_whose_times_are_not_ordinary_dates(tmp_path, cover, attrs, steps, labels):
    series = xr.concat([cover * 0 + 1, cover * 0 + 2], xr.DataArray(steps, dims="time", name="time"))
    series.time.attrs = attrs
    series.drop_attrs(deep=False).rename("a").to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with pytest.raises(Question) as asked:
        open_landcover(tmp_path / "a.nc")
    assert asked.value.choices == tuple(f"a {label}" for label in labels)
    assert (open_landcover(tmp_path / "a.nc", band=asked.value.choices[1]) == 2).all()


@pytest.mark.parametrize("step", [1, -1])
def test_zipped_netcdf_with_bare_axes_is_the_right_way_up(tmp_path, pack, cover, step):
    bare = xr.DataArray(cover.values, {"y": cover.y.values, "x": cover.x.values})
    bare[::step].to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    opened = open_landcover(pack({"a.nc": tmp_path / "a.nc"}), crs=5070)
    assert np.array_equal(opened, cover) and opened.rio.bounds() == cover.rio.bounds()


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


def test_a_class_that_the_file_marks_as_nodata_is_announced(write):
    cover = open_landcover(write(np.uint8([[0, 1, 6]]), nodata=0), legend="dynamic-world")
    assert "Water is not counted" in cover.attrs["note"] and cover.rio.nodata == 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["uint8", "int16", "uint16", "int32", "float32", "float64"]),
    st.lists(st.integers(1, 255), min_size=2, max_size=9, unique=True),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.sampled_from([(1, 1), (1, -1), (-1, 1), (-1, -1)]),
)
def test_listed_classes_keep_their_codes_and_places(write, dtype, numbers, shape, directions):
    tag, *classes = numbers
    values = np.random.default_rng(0).choice(numbers, shape)
    (down, across), (height, width) = directions, shape
    transform = Affine(
        30 * across, 0, 30 * width * (across < 0), 0, -30 * down, 2e6 - 30 * height * (down < 0)
    )
    path = write(values[::down, ::across].astype(dtype), transform=transform, nodata=tag)
    cover = open_landcover(path, legend=Legend("Own", ()).including(classes))
    assert np.array_equal(cover, np.where(values == tag, cover.rio.nodata, values))
    assert cover.rio.nodata not in classes
    assert Grid.from_array(cover).bounds == (0, 2e6 - 30 * height, 30 * width, 2e6)


def test_bands_are_picked_by_year_name_or_position(write, codes):
    years = np.stack([codes * 0 + code for code in (11, 21, 41)])
    path = write(years, edit=lambda file: setattr(file, "descriptions", ("1985", "NLCD 1991", "1999")))
    with pytest.raises(Question, match="1985, NLCD 1991, 1999"):
        open_landcover(path)
    for choice in ({"year": 1991}, {"band": 2}, {"band": "2"}, {"band": "nlcd 1991"}):
        assert (open_landcover(path, **choice) == 21).all()
    with pytest.raises(MapError, match="no map of 2020"):
        open_landcover(path, year=2020)
    with pytest.raises(MapError, match="only 2011"):
        open_landcover(write(codes, "nlcd_2011.tif"), year=2001)


def test_bad_files_name_their_cause(write, codes, tmp_path):
    (tmp_path / "text.tif").write_text("no raster")
    (tmp_path / "text.zip").write_text("no zip")
    whole = write(codes.repeat(8, 0), "cut.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 2])
    write(np.stack([codes] * 3), "photo.tif")
    write(codes / 7, "heights.tif")
    write(codes, "metres.tif", crs="EPSG:4326")
    causes = {
        "absent.tif": "No such file",
        "text.tif": "not a raster",
        "text.zip": "damaged",
        "cut.tif": "truncated",
        "photo.tif": "RGB",
        "heights.tif": "continuous",
        "metres.tif": "cannot be in degrees",
    }
    for name, cause in causes.items():
        with pytest.raises(MapError, match=f"{name}.*{cause}"):
            open_landcover(tmp_path / name)
    with pytest.raises(SettingError, match="Narnia"):
        open_landcover(tmp_path / "metres.tif", crs="Narnia")


def test_codes_blended_by_resampling_are_refused(write, codes):
    blended = np.empty((110, 137), np.uint8)
    with rasterio.open(write(codes.repeat(2, 0).repeat(2, 1))) as file:
        file.read(1, out=blended, resampling=Resampling.bilinear)
    with pytest.raises(MapError, match="resampling"):
        open_landcover(write(blended, "blended.tif"))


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


def test_names_and_colours_come_from_the_files_own_tables(write, codes):
    path = write(codes % 2 + 21, edit=lambda file: file.write_colormap(1, {21: (1, 2, 3), 22: (9, 8, 7)}))
    assert legend_of(open_landcover(path)) == NLCD
    names = "<Category/>" * 21 + "<Category>Rice</Category><Category>Tea &amp; &lt;b&gt;</Category>"
    band = f'<PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand>'
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    legend = legend_of(open_landcover(path))
    assert [(entry.name, entry.color) for entry in legend.classes] == [
        ("Rice", "#010203"),
        ("Tea & <b>", "#090807"),
    ]
    assert not legend.is_nlcd and not legend.groups


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Unclassified", "Developed, Open Space", "Hay/Pasture"], "NLCD"),
        (["Background", "Low Intensity Residential", "Pasture/Hay"], "NLCD 1992"),
        (["No data", "Rice", "Tea"], "The map's own classes"),
    ],
)
def test_an_attribute_table_says_which_edition_it_is(write, names, expected):
    path = write(np.uint8([[0, 21, 81]]))
    pyogrio.write_dataframe(pd.DataFrame({"Value": [0, 21, 81], "Class_Name": names}), f"{path}.vat.dbf")
    cover = open_landcover(path)
    assert legend_of(cover).name == expected and cover.rio.nodata == 0


def test_worldcover_is_known_by_its_colours_where_its_codes_look_like_nlcd(write):
    colours = {90: (0, 150, 160), 95: (0, 207, 117)}
    path = write(np.uint8([[90, 95]]), edit=lambda file: file.write_colormap(1, colours))
    assert legend_of(open_landcover(path)) == BUILT_IN_LEGENDS["worldcover"]


def test_corine_in_either_numbering(write):
    for values in (np.uint8([[2, 44, 48]]), np.uint16([[112, 523, 999]])):
        cover = open_landcover(write(values), legend="CORINE")
        legend = legend_of(cover)
        assert values[0, 0] in legend.select("developed") and legend[values[0, 1]].name == "Sea and ocean"
        assert cover[0, 2] == cover.rio.nodata


def test_developed_and_water_are_stated_and_never_guessed(write, codes):
    path = write(codes % 5 + 1)
    with pytest.raises(LegendError, match="developed"):
        legend_of(open_landcover(path)).select("developed")
    groups = legend_of(open_landcover(path, developed="2-3", water="none")).groups
    assert groups == {"developed": (2, 3), "water": ()}


def test_classes_merge_before_they_vote(write):
    path = write(np.uint8([[41, 41, 42], [42, 43, 82], [82, 82, 82]]))
    assert open_landcover(path, coarsen=3).item() == 82
    merged = open_landcover(path, coarsen=3, merge=["Forest=41-43", "Open=21,81"])
    legend = legend_of(merged)
    assert legend[merged.item()].name == "Forest" and not legend.is_nlcd
    assert legend.groups["forest"] == (41,) and "developed" not in legend.groups
    with pytest.raises(LegendError, match="Class 41 is in two"):
        open_landcover(path, merge={"A": [41, 42], "B": "forest"})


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


RANGE_SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = open(sys.argv[1], "rb").read()
        first, last = map(int, self.headers.get("Range", f"=0-{len(body)}").split("=")[1].split("-"))
        part = body[first : last + 1]
        self.send_response(404 if "absent" in self.path else 206 if self.headers["Range"] else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(body)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part * (self.command == "GET"))
    do_HEAD = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def test_a_cog_by_address_without_its_token_being_recorded(write, codes):
    command = [sys.executable, "-c", RANGE_SERVER, write(codes, driver="COG")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = f"http://127.0.0.1:{int(server.stdout.readline())}"
            cover = open_landcover(f"{address}/map.tif?token=secret")
            with pytest.raises(MapError, match=r"^absent\.tif cannot be reached"):
                open_landcover(f"{address}/absent.tif?token=secret")
        finally:
            server.kill()
    assert np.array_equal(cover, codes) and cover.attrs["source"] == "map.tif"
