import numpy as np
import pytest
from scipy import ndimage

import lulc_explorer as lx
from lulc_explorer.errors import LulcError
from lulc_explorer.store import read_outlines


@pytest.fixture(scope="module")
def later(cover, blobs):
    """A tenth of the open land beside development is built on, and none elsewhere."""
    beside = ndimage.binary_dilation(np.isin(cover, [21, 23]), iterations=2)
    return np.where(beside & blobs(0.1, 9, 1) & np.isin(cover, [41, 82]), 22, cover)


def test_only_development_since_the_first_date_is_counted(cover, later, as_map, box, tmp_path):
    codes, inside = later.copy(), np.s_[80:160, 80:160]
    avoided = 0.09 * (later[inside] == 22).sum()
    codes[inside] = cover.values[inside]
    result = lx.run_assessment(as_map(codes), [box(80, 80, 80)], before=cover, placebos=0, output=tmp_path)
    row, stood = result.sites.iloc[0], np.isin(cover[inside], [21, 23])
    assert row["observed_ha"] == row["observed_kept_ha"] == pytest.approx(0.09 * stood.sum())
    assert row["difference_ha"] == pytest.approx(avoided, rel=0.3)
    assert "development avoided" in result.sentence and "so 0 ha are new" in result.notes[1]

    ensemble = lx.open_ensemble(next(tmp_path.glob("ensembles/*.nc")))
    changed = (ensemble["landcover"] != ensemble["observed"]).values
    assert set(ensemble["landcover"].values[changed]) == {22}
    assert set(ensemble["observed"].values[changed.any(0)]) == {41, 82}


def test_placebos_centre_on_zero(cover, later, as_map, box):
    sites = [box(40 * step, 40 * step, 16) for step in range(1, 6)]
    placebos = lx.run_assessment(as_map(later), sites, before=cover, totals=False).placebos
    assert len(placebos) > 100
    assert abs(placebos["difference_ha"].mean()) < 0.15 * 0.09 * 16**2 * (later == 22).mean()
    assert placebos["held_zero"].mean() > 0.8


def test_forest_is_said_to_be_lost_to_development_alone(cover, later, as_map, box):
    felled = as_map(np.where(later == 41, 71, later))
    result = lx.run_assessment(felled, [box(80, 80, 30)], before=cover, classes="forest", placebos=0)
    assert "due to new development alone" in str(result) and "avoided" not in result.sentence


def test_no_growth_means_none_avoided(cover, box):
    row = lx.assess(cover, [box(80, 80, 30)], before=cover, placebos=0).iloc[0]
    assert row[["difference_ha", "difference_low_ha", "difference_high_ha"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("coarsen", [1, 3])
def test_the_earlier_map_may_cover_other_land(cover, later, as_map, box, coarsen):
    options = {"placebos": 0, "coarsen": coarsen}
    whole, part = (
        lx.assess(as_map(later), [box(90, 90, 30)], before=before, **options).iloc[0]
        for before in (cover, cover[50:, 41:])
    )
    assert part["observed_kept_ha"] == whole["observed_kept_ha"]
    assert part["expected_ha"] == pytest.approx(whole["expected_ha"], rel=0.05)


def test_a_wrong_pair_of_maps_is_refused(cover, later, as_map, box):
    wrong = {
        "order of the maps": as_map(later),
        "do not line up": cover.assign_coords(x=cover["x"] + 10),
        "one edition": lx.open_landcover(cover.copy(data=cover.values // 10).drop_attrs(deep=False)),
    }
    for message, before in wrong.items():
        with pytest.raises(LulcError, match=message):
            lx.assess(cover, [box(80, 80, 10)], before=before)


def test_northampton_avoided_a_few_hectares_at_most(test_data):
    folder = test_data / "change/northampton_ma"
    later, before = (lx.open_landcover(folder / f"nlcd_{year}.tif") for year in (2019, 2001))
    parcels = read_outlines(folder / "open_space.gpkg")
    awkward = (parcels.area < 880) | parcels.index.isin(parcels.attrs["repaired"])
    sites = parcels[awkward | (parcels.index % 8 == 0)]
    table = lx.assess(later, sites, protected=parcels, before=before, samples=19, placebos=0)
    assert len(table) == table["difference_ha"].count() > 30
    assert 0 < (table["expected_ha"] - table["observed_kept_ha"]).sum() < 0.02 * table["area_ha"].sum()
    assert table["status"].str.contains("smaller than a pixel").sum() == 10
    assert table["status"].str.contains("outline repaired").sum() == 1
