"""Whatever a file or an option holds, it is read or refused with a `LulcError`.

Each test also has examples that must be read, so refusing everything does not pass.
"""

import json
import unicodedata
from contextlib import nullcontext, suppress

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from lulc_explorer.errors import LulcError
from lulc_explorer.legend import NLCD, Legend
from lulc_explorer.store import (
    legend_of,
    open_landcover,
    open_mask,
    open_upload,
    read_outlines,
    read_table,
)
from lulc_explorer.store.legends.files import read_legend

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

PIECES = [*"\"',;\t\n\r\0()[]{}<>&=-.# %\\09e²é", "null", "NaN", "1e999", "9" * 11, "9" * 5000, "\ud800"]
WORDS = ["name", "acres", "day", "fid", "41", "21-24", "forest", "Open Water", " OR ", " LIKE ", "Forest="]
TYPED = st.lists(st.sampled_from(PIECES + WORDS), max_size=6).map("".join)
INSERTS = st.sampled_from(PIECES).map(lambda text: text.encode(errors="ignore")) | st.binary(max_size=4)
EDITS = st.lists(st.tuples(st.integers(0, 2**30), st.integers(0, 4), INSERTS), min_size=1, max_size=3)

ALBERS = {"type": "name", "properties": {"name": "EPSG:5070"}}
SQUARE = shapely.box(1_500_100, 1_999_000, 1_500_610, 1_999_490)
PARKS = gpd.GeoDataFrame(
    {"name": ["Wood"], "acres": [4.5], "day": pd.to_datetime(["2001-02-03"])}, geometry=[SQUARE], crs=5070
)
OPTIONS = {"developed": "21-24", "merge": "Forest=41-43", "band": "1", "crs": "5070", "legend": "nlcd"}
LEGENDS = {
    "a.csv": 'code,name,color,water,group\n1,"Wood, old",#00aa00,no,forest\n2,Lake,0 0 255,yes,\n',
    "a.clr": "1 0 170 0 255 Wood\n2 0 0 255 255 Lake\n",
    "a.qml": '<qgis><paletteEntry value="1" color="#00aa00" label="Wood"/></qgis>',
}


def may_refuse(is_damaged):
    return suppress(LulcError) if is_damaged else nullcontext()


def damaged(content, edits, *, keep_length=False):
    """Binary files keep their length, so that the damage is met beyond their first offset."""
    content = bytearray(content)
    for place, length, insert in edits:
        start = place * 7919 % len(content)
        insert = insert[:4] if keep_length else insert
        content[start : start + (len(insert) if keep_length else length)] = insert
    return bytes(content)


@pytest.mark.parametrize("name", LEGENDS)
@with_fixtures
@given(edits=EDITS)
@example(edits=[])
def test_legends_and_tables(tmp_path, name, edits):
    (path := tmp_path / name).write_bytes(damaged(LEGENDS[name].encode(), edits))
    with may_refuse(edits):
        legend = read_legend(path)
        assert edits or legend[1].color == "#00aa00"
        assert Legend.from_json(legend.to_json()) == legend
        assert legend.index(legend.codes).tolist() == list(range(len(legend)))
    with may_refuse(edits or name != "a.csv"):
        assert read_table(path).columns.is_unique


@given(EDITS)
@example([])
def test_stored_legends(edits):
    with may_refuse(edits):
        legend = Legend.from_json(damaged(NLCD.to_json().encode(), edits).decode(errors="replace"))
        assert Legend.from_json(legend.to_json()) == (legend if edits else NLCD)


@with_fixtures
@given(TYPED)
@example("acres > 4")
@example(OPTIONS["developed"])
@example(OPTIONS["merge"])
@example(OPTIONS["band"])
@example(OPTIONS["crs"])
@example(OPTIONS["legend"])
@example("9" * 5000)
@example("\ud800")
def test_typed_options(cover, text):
    for option, valid in OPTIONS.items():
        with may_refuse(text != valid):
            assert open_landcover(cover, **{option: text}).shape == cover.shape
    with may_refuse(text != "acres > 4"):
        assert len(read_outlines(PARKS, where=text)) == 1


@pytest.mark.parametrize("name", ["a.geojson", "a.kml", "a.shp", "a.dbf", "a.prj", "packed.zip"])
def test_outlines(tmp_path, pack, cover, name):
    is_text = name.endswith(("json", "kml", "prj"))
    parks = PARKS[["name", "acres", "geometry"]]
    parks.to_crs(4326).to_file(tmp_path / "a.kml", driver="KML")
    (tmp_path / "a.geojson").write_text(json.dumps(parks.to_geo_dict() | {"crs": ALBERS}))
    parks.to_file(tmp_path / "a.shp")
    shapefile = {f"a.{part}": tmp_path / f"a.{part}" for part in ("shp", "shx", "dbf", "prj")}
    pack(shapefile)
    original = (tmp_path / name).read_bytes()

    @settings(max_examples=10)
    @given(EDITS)
    @example([])
    def check(edits):
        (path := tmp_path / name).write_bytes(damaged(original, edits, keep_length=not is_text))
        path = pack(shapefile) if name in shapefile else path
        with may_refuse(edits):
            mask = open_mask(path, like=cover)
            assert mask.any() if edits else mask.equals(open_mask(SQUARE, like=cover))
        with may_refuse(edits):
            assert len(open_upload(path, "outline", where="fid >= 0"))

    check()


@pytest.mark.parametrize("name", ["a.tif", "a.tif.aux.xml", "a.asc", "a.nc", "packed.zip"])
def test_maps(tmp_path, write, pack, cover, codes, name):
    corner = np.s_[:8, :8]
    write(codes[corner], "a.asc", driver="AAIGrid")
    cover[corner].drop_attrs().astype("int16").to_netcdf(tmp_path / "a.nc", engine="scipy")
    pack({"a.tif": write(codes[corner], "a.tif", nodata=250)})
    fields = "".join(
        f"<FieldDefn><Name>{title}</Name><Type>2</Type></FieldDefn>" for title in ("Name", "Red")
    )
    (tmp_path / "a.tif.aux.xml").write_text(
        "<PAMDataset><GeoTransform>0,30,0,2e6,0,-30</GeoTransform><PAMRasterBand band='1'>"
        f"<GDALRasterAttributeTable Row0Min='41' BinSize='1'>{fields}<Row index='0'><F>Wood</F><F>9</F></Row>"
        "</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>" * (name.endswith("xml"))
    )
    original = (tmp_path / name).read_bytes()

    @settings(max_examples=10)
    @given(EDITS)
    @example([])
    def check(edits):
        is_text = name.endswith(("asc", "xml"))
        (tmp_path / name).write_bytes(damaged(original, edits, keep_length=not is_text))
        with may_refuse(edits):
            opened = open_landcover(tmp_path / name.removesuffix(".aux.xml"))
            assert set(np.unique(opened)) <= {*legend_of(opened).codes, opened.rio.nodata}
            assert edits or np.array_equal(opened, codes[corner])

    check()


@with_fixtures
@given(st.text(st.characters(codec="utf-8", categories=["L", "N", "S"]), min_size=1).filter(str.isprintable))
@example("骋绷哆触ê")
def test_utf_8_is_never_taken_for_windows_text(tmp_path, text):
    (tmp_path / "a.csv").write_text(f"id,name\n1,x{text}\n", encoding="utf-8")
    assert read_table(tmp_path / "a.csv").name.item() == unicodedata.normalize("NFC", f"x{text}")


def test_damage_that_touches_no_class_or_shape_changes_nothing(tmp_path, write, cover, codes):
    (path := write(codes)).write_bytes(path.read_bytes() + b"\0left over")
    assert np.array_equal(open_landcover(path), codes)
    (path := tmp_path / "a.csv").write_text(LEGENDS["a.csv"].replace("Lake", "L@k\u00b2") + ",,\n", "utf-8")
    assert read_legend(path).groups == {"forest": (1,), "water": (2,)}
    content = json.dumps(PARKS[["name", "geometry"]].to_geo_dict() | {"crs": ALBERS})
    (path := tmp_path / "a.geojson").write_text(content.replace("Wood", "Wo\tod"))
    assert open_mask(path, like=cover).equals(open_mask(SQUARE, like=cover))
