import numpy as np
import pytest
import rioxarray
import xarray as xr

from lulc_explorer.errors import LegendError, LulcWarning, MapError
from lulc_explorer.legend import NLCD
from lulc_explorer.store import (
    SAMPLES,
    Grid,
    area_of,
    as_landcover,
    as_mask,
    legend_of,
    open_mask,
    open_sample,
    open_sample_drivers,
    sample_mask,
    to_cover,
    to_land,
)

FORMS = {
    "band dimension": lambda array: array,
    "south up": lambda array: array.isel(y=slice(None, None, -1)),
    "east to west": lambda array: array.isel(x=slice(None, None, -1)),
    "transposed": lambda array: array.transpose("x", "band", "y"),
    "other names": lambda array: array.rename(x="lon", y="lat").transpose("lon", "lat", ...),
    "chunked": lambda array: array.chunk(16),
}


def bare(values):
    return xr.DataArray(np.asarray(values), dims=("y", "x"))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_an_array_from_rioxarray_gives_the_same_map(write, codes, form, masked):
    codes[:3, :7] = 250
    opened = rioxarray.open_rasterio(write(codes, nodata=250), masked=masked)
    cover = as_landcover(FORMS[form](opened))
    assert cover.dims == ("y", "x") and cover.dtype == np.uint8
    assert np.array_equal(cover, codes)
    assert np.array_equal(cover.x, opened.x) and np.array_equal(cover.y, opened.y)
    assert (cover.rio.nodata, cover.rio.crs, cover.rio.transform()) == (
        250,
        "EPSG:5070",
        opened.rio.transform(),
    )
    assert legend_of(cover) == NLCD


def test_the_input_is_left_alone_and_checking_twice_changes_nothing(codes):
    codes[0, :2] = 0, 255
    array = bare(codes.copy())
    once = as_landcover(array)
    assert np.array_equal(array, codes) and not array.attrs
    assert (once == once.rio.nodata).sum() == 2
    assert once.rio.crs is None
    xr.testing.assert_identical(as_landcover(once), once)


def test_zero_is_a_class_in_a_legend_of_the_maps_own():
    cover = as_landcover(bare([[0, 1], [2, 0]]))
    assert legend_of(cover).codes.tolist() == [0, 1, 2]
    assert cover.rio.nodata not in (0, 1, 2)
    assert "developed" not in legend_of(cover).groups


def test_a_reclassified_map_loses_its_nlcd_names(cover):
    with pytest.warns(LulcWarning, match="not read as today's NLCD"):
        changed = as_landcover(cover.copy(data=np.where(cover == 41, 4, cover)))
    assert not legend_of(changed).is_nlcd


def test_a_given_legend_overrides_and_a_wrong_one_is_refused(cover):
    assert legend_of(as_landcover(bare([[90, 95]]), legend="worldcover"))[95].name == "Mangroves"
    with pytest.raises(LegendError, match="code 7"):
        as_landcover(bare([[41, 7]]), legend="nlcd")
    with pytest.raises(LegendError, match="wrong legend"):
        as_landcover(cover, legend="dynamic-world")


@pytest.mark.parametrize("junk", [7, 85, 0])
def test_hidden_pixels_have_no_say_in_the_legend(codes, junk):
    codes[10:14, 10:14] = junk
    array = bare(codes)
    legend = legend_of(as_landcover(array, hidden=as_mask(codes == junk, like=array)))
    assert legend.is_nlcd and legend.groups == NLCD.groups


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (bare([[1.0, 2.5]]), "continuous values such as 2.5"),
        (bare(np.arange(900).reshape(30, 30)), "900 different values"),
        (bare(np.add.outer(np.arange(60), np.arange(60))), "change smoothly"),
        (bare(np.random.default_rng(0).integers(0, 101, (80, 80))), "percentages"),
        (bare([["a"]]), "type"),
        (bare(np.zeros((0, 3))), "empty"),
        (xr.DataArray(np.ones((3, 4, 5)), dims=("band", "y", "x")), "RGB"),
        (np.ones((4, 5)), "DataArray"),
    ],
)
def test_what_is_not_land_cover_is_refused(array, cause):
    with pytest.raises(MapError, match=cause):
        as_landcover(array)


@pytest.mark.parametrize("patch", [1, 3])
def test_many_real_classes_are_not_mistaken_for_measurements(patch):
    values = np.random.default_rng(0).integers(1, 201, (60, 60)).repeat(patch, 0).repeat(patch, 1)
    assert len(legend_of(as_landcover(bare(values)))) == 200


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_say_what_is_developed_and_come_with_an_outline(name):
    cover = open_sample(name)
    legend = legend_of(cover)
    assert not legend.is_nlcd
    assert legend[legend.select("developed")[0]].name in ("Developed", "Built")
    assert 750 < area_of(open_mask(sample_mask(name), like=cover)).shares.sum() < 850


def test_plum_island_is_built_up_over_time_and_its_drivers_lie_on_it():
    built = [open_sample("plum_island", year=year) == 2 for year in (1985, 1991, 1999)]
    assert built[0].sum() < built[1].sum() < built[2].sum()
    distance = open_sample_drivers().dist_built_1985
    assert distance.where(built[0]).median() == 0 < distance.where(~built[0]).median()


def test_two_digit_codes_are_not_taken_for_nlcd_1992():
    corine_level_two = as_landcover(bare([[11, 12, 21], [23, 31, 32]]))
    assert not legend_of(corine_level_two).groups


def test_corine_keeps_its_numbering_when_nothing_is_visible():
    array = bare([[112, 523]])
    cover = as_landcover(array, legend="corine", hidden=array > 0)
    assert legend_of(cover)[112].name == "Discontinuous urban fabric"


def test_a_zero_that_becomes_nodata_under_an_attached_legend_is_announced():
    cover = open_sample("raleigh")
    with pytest.warns(LulcWarning, match="code 0.*read as nodata"):
        as_landcover(cover.where(cover != 5, 0))


def test_a_crs_without_coordinates_gives_no_hectares(write, codes):
    assert Grid.from_array(as_landcover(bare(codes).rio.write_crs(5070))).pixel_size is None
    unparsed = rioxarray.open_rasterio(write(codes), parse_coordinates=False)
    assert Grid.from_array(as_landcover(unparsed)).pixel_size == 30


def test_land_goes_to_plain_arrays_and_back(cover):
    cover[0, :3] = 250
    land = to_land(cover)
    assert land.pixel_size == 30 and land.known.sum() == cover.size - 3
    back = to_cover(land, Grid.from_array(cover), nodata=250, source="cover.tif")
    assert back.equals(cover) and back.attrs == cover.attrs and back.dtype == np.uint8
    assert to_cover(land, Grid.from_array(cover), nodata=-9999, source="a")[0, 0] == -9999
