import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from lulc_explorer.errors import MapError, SettingError
from lulc_explorer.store import (
    Grid,
    Question,
    find_maps,
    legend_of,
    open_landcover,
    open_upload,
)

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")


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
