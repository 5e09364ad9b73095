"""Files as people really have them, opened directly and as uploads."""

import shutil

import numpy as np
import pytest

from lulc_explorer.errors import MapError
from lulc_explorer.store import (
    Grid,
    area_of,
    legend_of,
    open_landcover,
    open_mask,
    open_upload,
    read_outlines,
)

pytestmark = pytest.mark.filterwarnings("ignore::lulc_explorer.errors.LulcWarning")


@pytest.fixture(params=["python", "upload"])
def awkward(request, test_data, tmp_path):
    if request.param == "python":
        return lambda name: open_landcover(test_data / "awkward" / name)
    return lambda name: open_upload(shutil.copy(test_data / "awkward" / name, tmp_path), "map")


@pytest.mark.parametrize(
    ("name", "valid"),
    [
        ("float32_nodata-9999_utm_md_2004.tif", 1_387_758),
        ("uint32_nodata4294967295_durham.tif", 1_316_904),
        ("erdas_float_nan_300m_georgia.zip", 1_687_353),
        ("esri_ascii_degrees_nocrs.asc", 16_493),
    ],
)
def test_nlcd_in_disguise(awkward, name, valid):
    cover = awkward(name)
    assert legend_of(cover).is_nlcd
    assert (cover != cover.rio.nodata).sum() == valid


@pytest.mark.parametrize(
    ("name", "classes"),
    [("reclassed_1to8_zion.tif", 8), ("corine_sao_miguel_4326.tif", 23), ("cdl_legend_oregon.tif", 56)],
)
def test_classes_of_their_own(awkward, name, classes):
    legend = legend_of(awkward(name))
    assert len(legend) == classes and not legend.is_nlcd and not legend.groups


def test_degrees_1992_and_blends(awkward):
    kansas = awkward("epsg4326_kansas.tif")
    assert legend_of(kansas).is_nlcd and kansas.rio.crs.is_projected and "equal-area" in kansas.attrs["note"]
    chester = awkward("nlcd_1992_legend_chester.tif")
    assert not legend_of(chester).is_nlcd and "NLCD 1992" in chester.attrs["note"]
    with pytest.raises(MapError, match="resampling"):
        awkward("webmercator_blended_codes.tif")


def test_a_county_in_a_conformal_projection_has_its_published_area(test_data):
    """Chester County is 759 square miles. Counting its pixels as 0.09 ha would give 670."""
    cover = open_landcover(test_data / "change/chester_pa/nlcd_2011.tif")
    hectares = np.sum((cover != cover.rio.nodata).values * Grid.from_array(cover).cell_hectares())
    assert hectares / 258.999 == pytest.approx(759, abs=2)


def test_parcels_with_an_invalid_shape(test_data):
    folder = test_data / "change/northampton_ma"
    parcels = read_outlines(folder / "open_space.gpkg")
    assert len(parcels) == 215 and parcels.is_valid.all() and len(parcels.attrs["repaired"]) == 1
    mask = open_mask(parcels, like=open_landcover(folder / "nlcd_2001.tif"))
    assert area_of(mask).shares.sum() * 900 == pytest.approx(parcels.to_crs(5070).union_all().area, rel=1e-5)
