import geopandas as gpd
import pandas as pd
import pytest
import shapely

from lulc_explorer.errors import MaskError
from lulc_explorer.store import (
    Question,
    read_outlines,
)

LEFT, TOP = 1_500_015, 2_000_025


def box(top, left, bottom, right):
    """A rectangle whose edges are given in pixels."""
    return shapely.box(LEFT + 30 * left, TOP - 30 * bottom, LEFT + 30 * right, TOP - 30 * top)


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


def test_a_misspelt_field_in_double_quotes_does_not_pass_every_feature(parks):
    assert len(read_outlines(parks, where="\"name\" <> 'Other'")) == 1
    for where in ("\"nmae\" <> 'Other'", '"acers" > 30', "\"nmae\" not like 'O%'"):
        with pytest.raises(MaskError, match="no such column"):
            read_outlines(parks, where=where)
