import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.crs import CRS

from lulc_explorer.errors import LulcWarning, MapError, MaskError, SettingError, TooLargeError
from lulc_explorer.store import (
    Grid,
    Question,
    as_mask,
    coarsen,
    mask_parts,
    mask_window,
    open_mask,
    open_upload,
    read_outlines,
    read_overview,
)

LEFT, TOP = 1_500_015, 2_000_025
GEOD = pyproj.Geod(ellps="WGS84")
WINDOW = np.s_[6:18, 9:30]


def box(top, left, bottom, right):
    """A rectangle whose edges are given in pixels."""
    return shapely.box(LEFT + 30 * left, TOP - 30 * bottom, LEFT + 30 * right, TOP - 30 * top)


@pytest.fixture
def expected():
    values = np.zeros((48, 60), bool)
    values[WINDOW] = True
    return values


@pytest.fixture
def parks():
    shapes = [box(6, 9, 18, 30), box(30, 30, 40, 40)]
    return gpd.GeoDataFrame(
        {"name": ["Parc de l'Été", "Other"], "acres": [56, 22]}, geometry=shapes, crs=5070
    )


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp", "a.kml", "a.kmz"])
def test_every_format_directly_zipped_and_uploaded(tmp_path, pack, cover, parks, expected, name):
    path = tmp_path / name
    parks.to_crs(4326).to_file(path, driver="LIBKML" if ".km" in name else None)
    packed = pack({f"Parks/{part.name}": part for part in tmp_path.glob("a.*")})
    options = {"like": cover, "where": "name=Parc de l'Été"}
    for mask in (
        open_mask(path, **options),
        open_mask(packed, **options),
        open_upload(packed, "outline", **options),
    ):
        assert mask.dtype == bool and np.array_equal(mask, expected)
        assert mask_window(mask) == WINDOW and mask.rio.crs == cover.rio.crs


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_geojson_as_windows_saves_it(tmp_path, pack, cover, parks, expected, encoding):
    path = tmp_path / "A.GeoJSON"
    path.write_bytes(
        parks.to_json(to_wgs84=True, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding)
    )
    for source in (path, pack({path.name: path})):
        assert np.array_equal(open_mask(source, like=cover, where="name = 'Parc de l''Été'"), expected)


def test_objects(cover, parks, expected):
    shape, in_degrees = parks.geometry[0], parks[:1].to_crs(4326)
    for source in (
        shape,
        [shape, shape],
        parks[:1].to_crs(2263),
        in_degrees.geometry,
        json.loads(in_degrees.to_json()),
        json.loads(parks[:1].to_crs(2263).to_json()),
        in_degrees.geometry.array,
    ):
        assert np.array_equal(open_mask(source, like=cover), expected)
    assert np.array_equal(open_mask(in_degrees.geometry[0], like=cover, crs=4326), expected)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6))
def test_a_pixel_is_in_when_its_centre_is_whatever_the_tiling(cover, monkeypatch, seed):
    monkeypatch.setattr("lulc_explorer.store.vectors.rasterize.TILE", 16)
    points = np.random.default_rng(seed).uniform((LEFT, TOP - 1440), (LEFT + 1800, TOP), (7, 2))
    lasso = shapely.Polygon(points)
    inside = shapely.contains_xy(
        shapely.make_valid(lasso, method="structure"), *np.meshgrid(cover.x, cover.y)
    )
    assert np.array_equal(open_mask(lasso, like=cover), inside)


def test_holes_overlaps_and_bow_ties(cover):
    assert open_mask(box(0, 0, 10, 10) - box(2, 2, 5, 5), like=cover).sum() == 91
    assert open_mask(shapely.MultiPolygon([box(0, 0, 10, 10), box(5, 5, 15, 15)]), like=cover).sum() == 175
    corners = shapely.get_coordinates(box(0, 0, 21, 40))
    assert open_mask(shapely.Polygon(corners[[0, 2, 1, 3]]), like=cover).sum() == pytest.approx(420, abs=5)


def test_one_bad_feature_does_not_fail_the_file(tmp_path):
    rings = [
        [[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]],
        [[0, 0], [1, 0], [1, 1], [0, 1]],
        [[0, 0], [1, 1], [0, 0]],
        None,
    ]
    features = [
        {
            "type": "Feature",
            "id": 10 + n,
            "properties": {"n": n},
            "geometry": ring and {"type": "Polygon", "coordinates": [ring]},
        }
        for n, ring in enumerate(rings)
    ]
    (tmp_path / "a.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    read = read_outlines(tmp_path / "a.json")
    assert read.index.tolist() == [10, 11, 12, 13] and read.n.tolist() == [0, 1, 2, 3]
    assert np.nan_to_num(shapely.area(read.geometry.to_numpy())).tolist() == [0.5, 1, 0, 0]
    assert 10 in read.attrs["repaired"]
    with pytest.warns(LulcWarning, match="IDs 12, 13"):
        assert open_mask(
            read,
            like=Grid(CRS.from_epsg(4326), Affine(0.1, 0, 0, 0, -0.1, 1), (10, 10)).wrap(np.ones((10, 10))),
        ).all()


def test_layers_and_filters(tmp_path, parks):
    path = tmp_path / "a.gpkg"
    parks.to_file(path, layer="parks")
    parks[1:].to_file(path, layer="farms")
    with pytest.raises(Question) as asked:
        read_outlines(path)
    assert (asked.value.option, set(asked.value.choices)) == ("layer", {"parks", "farms"})
    for where in (
        "acres < 30",
        "NAME = 'Other'",
        "\"name\" LIKE 'O%' AND acres = 22",
        "name=other",
        "fid = 2",
    ):
        assert read_outlines(path, layer="Parks", where=where).index.tolist() == [2]
    causes = {
        "name=Nowhere": "it has Parc",
        "size > 3": "fields are name, acres",
        "1); DROP TABLE features; --": "Cannot",
    }
    for where, cause in causes.items():
        with pytest.raises(MaskError, match=cause):
            read_outlines(path, layer="parks", where=where)


def test_the_share_off_the_map_is_reported(cover):
    with pytest.warns(LulcWarning, match="25.0% of the outline"):
        mask = open_mask([box(0, -5, 10, 15), box(0, -5, 10, 3)], like=cover)
    assert mask.sum() == 150 and mask.attrs["share_lost"] == pytest.approx(0.25)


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
    hectares = (open_mask(point, like=like, buffer=400).values * grid.cell_hectares()).sum()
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
    return (mask.values * Grid.from_array(like).cell_hectares()).sum()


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


def test_neighbours_whose_edges_run_through_pixel_centres_share_no_pixel(cover):
    squares = [box(row, column, row + 10, column + 10) for row in (2.5, 12.5) for column in (2.5, 12.5)]
    for shapes in (squares, shapely.reverse(squares)):
        counts = sum(open_mask(shape, like=cover).astype(int) for shape in shapes)
        assert counts.max() == 1 and counts.sum() == 400


def test_a_feature_that_covers_the_whole_map_from_afar(cover):
    with pytest.warns(LulcWarning, match="lies off the map"):
        assert open_mask(gpd.GeoSeries([shapely.box(-85, 35, -70, 45)], crs=4326), like=cover).all()


@pytest.mark.parametrize(
    ("where", "passed"),
    [
        ("acres > 30", [0]),
        ("acres = '25'", [1]),
        ("tract = '007'", [0]),
        ("day <= '2001-01-01'", [0, 1]),
        ("day > 2003", [2]),
        ("lot = '12.10'", [1]),
        ("lot like '7'", [2]),
        ("lot not in ('12.1', '7')", [1, 3]),
        ("acres <> '100'", [1, 2, 3]),
    ],
)
def test_numbers_held_as_text_and_dates_compare_by_value(where, passed):
    columns = {
        "acres": ["100", "25", "", "4.5"],
        "lot": ["12.1", "12.10", "7", "8"],
        "tract": ["007", "7", "07", None],
        "day": pd.to_datetime(["1999-01-01", "2001-01-01", "2005-03-01", None]),
    }
    features = gpd.GeoDataFrame(columns, geometry=[box(0, 0, 1, 1)] * 4)
    assert read_outlines(features, where=where).index.tolist() == passed


def test_a_field_of_mixed_text_is_not_ranked_alphabetically(parks):
    parks["acres"] = ["100", "n/a"]
    for where in ("acres > 30", '"ACRES">=30', "acres between 1 and 5"):
        with pytest.raises(MaskError, match="CAST"):
            read_outlines(parks, where=where)
    assert read_outlines(parks, where="CAST(acres AS REAL) > 30").index.tolist() == [0]


@pytest.mark.parametrize("name", ["Fish! Game/a.shp", "Parks/a;b.gpkg", "Été 地図/a #1.gpkg"])
def test_paths_that_look_like_addresses(tmp_path, parks, name):
    parks.to_file(tmp_path / f"plain{name[name.rindex('.') :]}")
    (path := tmp_path / name).parent.mkdir()
    for part in list(tmp_path.glob("plain.*")):
        part.rename(path.with_suffix(part.suffix))
    assert read_outlines(path).acres.tolist() == [56, 22]


def test_a_download_with_metadata_is_read_and_a_truncated_one_is_not(tmp_path, pack, parks):
    parks.to_file(tmp_path / "a.shp")
    members = {part.name: part for part in tmp_path.glob("a.*")} | {"about.json": '{"title": "Parks"}'}
    assert len(read_outlines(pack(members))) == 2
    members["a.shp"].write_bytes(members["a.shp"].read_bytes()[:-20])
    for source in (members["a.shp"], pack(members)):
        with pytest.raises(MaskError, match="truncated"):
            read_outlines(source)


@pytest.mark.parametrize("corner", [[2, "2"], [2, None], [2]])
def test_a_hole_that_cannot_be_read_is_not_filled_in(tmp_path, corner):
    rings = [[[0, 0], [9, 0], [9, 9], [0, 9], [0, 0]], [[1, 1], [2, 1], corner, [1, 1]]]
    feature = {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": rings}}
    (tmp_path / "a.json").write_text(json.dumps(feature))
    assert read_outlines(tmp_path / "a.json").geometry.isna().all()


def test_positions_may_carry_an_empty_measure(tmp_path):
    ring = [[x, y, 0, None] for x, y in ((0, 0), (9, 0), (9, 9), (0, 9), (0, 0))]
    (tmp_path / "a.json").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert read_outlines(tmp_path / "a.json").geometry.iloc[0].area == 81


def test_bad_outlines_name_their_cause(tmp_path, cover, parks):
    parks.to_file(tmp_path / "bare.shp")
    (tmp_path / "bare.prj").unlink()
    (tmp_path / "metres.geojson").write_text(parks.set_crs(None, allow_override=True).to_json())
    (tmp_path / "cut.geojson").write_text(parks.to_json()[:80])
    (tmp_path / "text.gpkg").write_text("no")
    causes = [
        (tmp_path / "absent.gpkg", "No such file"),
        (tmp_path / "text.gpkg", "damaged"),
        (tmp_path / "cut.geojson", "not valid JSON"),
        (tmp_path / "bare.shp", "what CRS"),
        (tmp_path / "metres.geojson", "not degrees"),
        (parks.set_crs(None, allow_override=True), "what CRS"),
        (parks[:0], "no features"),
        (shapely.Polygon(), "empty"),
        (box(1.1, 1.1, 1.3, 1.3), "empty"),
        (box(100, 100, 110, 110), "off the map"),
        (shapely.box(-78, 39, -77, 40), "EPSG:4326"),
        (gpd.GeoSeries([shapely.box(39, -120, 40, -119)], crs=4326), "swapped"),
        (gpd.GeoDataFrame({"name": ["Wood"]}), "no geometry"),
        (7, "not this int"),
    ]
    for source, cause in causes:
        with pytest.raises(MaskError, match=cause):
            open_mask(source, like=cover)
    for name in ("bare.shp", "metres.geojson"):
        assert open_mask(tmp_path / name, like=cover, crs=5070).sum() == 352
    with pytest.raises(SettingError, match="nan"):
        open_mask(parks, like=cover, buffer=np.nan)
    with pytest.raises(MapError, match="map has no CRS"):
        open_mask(parks, like=cover.drop_vars("spatial_ref"))


def test_too_many_vertices(cover, monkeypatch):
    monkeypatch.setattr("lulc_explorer.store.vectors.outlines.MAX_VERTICES", 100)
    with pytest.raises(TooLargeError, match="vertices"):
        open_mask(box(0, 0, 40, 40).segmentize(30), like=cover)


def test_arrays_in_any_orientation_land_in_the_same_place(cover, expected):
    mask = cover.copy(data=expected)
    turned = cover[::-1].T
    forms = [
        (mask[::-1].T, cover),
        (mask.expand_dims(band=[1]), cover),
        (mask[4:20, 5:33], cover),
        (mask.chunk(16), cover),
        (mask.where(mask), cover),
        (mask.assign_attrs(_FillValue=1), cover),
        (expected[::-1].T, turned),
        (xr.DataArray(expected[::-1], dims=("y", "x")), turned),
        (expected, cover.expand_dims(band=[1])),
    ]
    for array, like in forms:
        checked = as_mask(array, like=like)
        assert np.array_equal(checked, expected) and np.array_equal(checked.y, cover.y)


def test_bad_arrays_name_their_cause(cover, expected):
    mask = cover.copy(data=expected)
    causes = [
        (mask & False, "empty"),
        (mask.assign_coords(x=cover.x + 10), "not on the map's grid"),
        (mask.assign_coords(x=cover.x + 30 * 50), "not on the map's grid"),
        (expected[1:], "shape"),
        (cover, "only 0 and 1"),
    ]
    for array, cause in causes:
        with pytest.raises(MaskError, match=cause):
            as_mask(array, like=cover)


def test_raster_masks_on_the_same_and_on_another_grid(write, cover, expected):
    values = expected.astype(np.uint8)
    values[40:] = 255
    path = write(values, "mask.tif", nodata=255)
    assert np.array_equal(open_mask(path, like=cover), expected)
    assert np.array_equal(open_upload(path, "outline", like=cover), expected)
    with pytest.warns(LulcWarning, match="another grid"):
        assert np.array_equal(open_mask(path, like=coarsen(cover, 3)), expected[1::3, 1::3])
    with pytest.warns(LulcWarning, match="50.0%"):
        assert np.array_equal(open_mask(path, like=cover[12:]), expected[12:])


def test_a_national_mask_is_lazy_and_knows_its_windows(monkeypatch):
    grid = Grid(CRS.from_epsg(5070), Affine(30, 0, LEFT, 0, -30, TOP), (105_000, 160_000))
    like = grid.wrap(np.broadcast_to(np.uint8(41), grid.shape))
    mask = open_mask([box(6, 9, 18, 30), box(90_000, 150_000, 90_010, 150_020)], like=like)
    assert mask.chunks and mask[5:19, 8:31].sum() == 12 * 21
    assert read_overview(mask, slice(0, 100), slice(0, 100), 3).sum() == 4 * 7
    with pytest.raises(TooLargeError, match="pixels"):
        open_mask(shapely.box(*grid.bounds), like=like)
    monkeypatch.setattr("lulc_explorer.store.masks.TILE", None)  # so that a scan would fail
    assert mask_parts(as_mask(mask, like=like)) == [WINDOW, np.s_[90_000:90_010, 150_000:150_020]]


def test_a_changed_lazy_mask_is_scanned_afresh(cover, everything_is_large):
    mask = open_mask(box(6, 9, 18, 30), like=cover)
    assert mask.chunks and mask_window(mask[2:, 4:]) == np.s_[4:16, 5:26]
    mask[40, 50] = True
    assert mask_window(mask) == np.s_[6:41, 9:51]


@pytest.mark.parametrize("stale", [32618, 6350])
def test_an_array_on_the_maps_coordinates_is_on_its_grid_whatever_crs_it_names(cover, expected, stale):
    mask = cover.copy(data=expected).rio.write_crs(stale)
    assert np.array_equal(open_mask(mask, like=cover), expected)
    assert np.array_equal(as_mask(mask, like=cover), expected)


def test_a_misspelt_field_in_double_quotes_does_not_pass_every_feature(parks):
    assert len(read_outlines(parks, where="\"name\" <> 'Other'")) == 1
    for where in ("\"nmae\" <> 'Other'", '"acers" > 30', "\"nmae\" not like 'O%'"):
        with pytest.raises(MaskError, match="no such column"):
            read_outlines(parks, where=where)
