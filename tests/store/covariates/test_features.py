import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from lulc_explorer.errors import LulcWarning, MapError, SettingError
from lulc_explorer.store import Grid, attribute, distance_to, open_covariates
from lulc_explorer.store.covariates.joins import numbers

GRID = Grid(CRS.from_epsg(5070), Affine(30, 0, 1_000_000, 0, -30, 2_000_000), (150, 150))
LIKE = GRID.wrap(np.ones(GRID.shape))
CLEAN = "GEOID,income\n01001,52300.5\n01002,950\n01003,\n"


@pytest.fixture
def tracts(tmp_path):
    """Three strips from west to east, in degrees."""
    strips = [shapely.box(*GRID[:, start : start + 50].bounds) for start in (0, 50, 100)]
    columns = {"GEOID": ["01001", "01002", "01003"], "state": "01", "tract": ["001", "002", "003"]}
    columns |= {"people": [5, -666666666, 7], "zone": ["farm", "town", None]}
    gpd.GeoDataFrame(columns, geometry=strips, crs=5070).to_crs(4326).to_file(tmp_path / "tracts.gpkg")
    return tmp_path / "tracts.gpkg"


@pytest.fixture
def join(tracts, tmp_path):
    def values(text, key="GEOID"):
        (tmp_path / "census.csv").write_text(text, "utf-8")
        layer = attribute(tracts, "income", like=LIKE, table=tmp_path / "census.csv", key=key)
        return layer.values[75, 25::50]

    return values


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffIncome by tract;\r\n;\r\nGEOID;Income\r\n01001;52.300,5\r\n;\r\n01002;950\r\n\r\n01003;\r\n",
        'geoid,income\n1001,"$52,300.50"\n1002,$950\n1003,(X)\n',
        "GEOID,income\nGeography,Median income\n1400000US01001,52300.5\n"
        "1400000US01002,950+\n1400000US01003,-666666666",
        "GEOID\tincome\n01003\t#DIV/0!\n01002\t950\n01002\t950\n01001\t52 300,5\n09999\t1\n",
    ],
)
def test_a_census_table_as_people_save_it_gives_the_clean_result(join, text):
    np.testing.assert_array_equal(join(text), [52300.5, 950, np.nan])


def test_a_key_may_be_strung_together_and_named_differently(join):
    np.testing.assert_array_equal(join(CLEAN, "state+tract=GEOID"), [52300.5, 950, np.nan])


def test_leading_zeros_tell_keys_apart_and_unmatched_shapes_are_reported(join):
    with pytest.warns(LulcWarning, match="2 of the 3 shapes"):
        np.testing.assert_array_equal(join("GEOID,income\n1001,1\n01001,2\n1002,3\n"), [2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GEOID,income\n42001,1\n", r"matches nothing: tracts.gpkg has keys such as '01003'.*'42001'"),
        ("GEOID,pay\n01001,1\n", "no column 'income': its columns are GEOID, pay"),
        ("GEOID,income\n01001,1\n01001,2\n", "more than one value"),
        ("GEOID,income\n01001,1\n01002,2\n01003,3k\n", "'3k' among its numbers"),
        ("GEOID;income\n01001;52.300\n01002;950\n", "'52.300', whose mark may be"),
    ],
)
def test_a_bad_join_gets_a_sentence(join, text, message):
    with pytest.raises(SettingError, match=message):
        join(text)


def test_a_comma_file_has_decimal_points():
    assert numbers(pd.Series(["1.234", "2"]), "t").tolist() == [1.234, 2]
    assert numbers(pd.Series(["1,234", "(2)"]), "t").tolist() == [1234, -2]


def test_a_trailing_minus_is_a_sign_unless_it_marks_a_floor():
    assert numbers(pd.Series(["2,500-", "40,000", "250,000+"]), "t").tolist() == [2500, 40_000, 250_000]
    assert numbers(pd.Series(["120-", "5-", "30"]), "t").tolist() == [-120, -5, 30]
    with pytest.raises(SettingError, match="negative number or a floor"):
        numbers(pd.Series(["1939-", "0", "1975"]), "t")


def test_n_is_missing_among_numbers_and_a_category_among_words():
    assert numbers(pd.Series(["N", "3"]), "t").isna().tolist() == [True, False]
    assert numbers(pd.Series(["N", "Y", "(X)"]), "t").dropna().tolist() == ["N", "Y"]


def test_attributes_are_numbers_or_categories(tracts):
    layers = open_covariates({name: f"{tracts}:{name}" for name in ("people", "zone")}, like=LIKE)
    np.testing.assert_array_equal(layers["people"][75, 25::50], [5, np.nan, 7])
    np.testing.assert_array_equal(layers["zone"][75, 25::50], [0, 1, np.nan])
    assert layers["zone"].categories == ("farm", "town")


@pytest.mark.parametrize("kept", [slice(None), slice(1), slice(1, 3)])
def test_distances_match_shapely_with_features_on_and_off_the_map(kept):
    left, bottom, right, top = GRID.bounds
    shapes = [
        shapely.Point(left - 500, top + 200),
        shapely.LineString([(left + 900, bottom - 4000), (right - 2000, bottom + 1000)]),
        shapely.box(right - 600, top - 900, right + 300, top - 300),
    ][kept]
    found = distance_to(gpd.GeoSeries(shapes, crs=5070).to_crs(4326), like=LIKE)
    centres = shapely.points(*np.meshgrid(GRID.x[::7], GRID.y[::7]))
    np.testing.assert_allclose(found[::7, ::7], shapely.distance(centres, shapely.union_all(shapes)), atol=30)


def test_features_far_from_the_map_are_refused():
    with pytest.raises(MapError, match="no feature on or near the map"):
        distance_to(gpd.GeoSeries([shapely.Point(10, 50)], crs=4326), like=LIKE)
