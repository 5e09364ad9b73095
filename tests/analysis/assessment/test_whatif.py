import numpy as np
import pytest
import shapely

import lulc_explorer as lx
from lulc_explorer.analysis.assessment import compare
from lulc_explorer.ensemble import caveats
from lulc_explorer.store import area_of


def test_paint_and_forbidden_classes_are_compared_with_the_plain_run(cover, box, model):
    rules = {"paint": {11: box(100, 100, 10, 20)}, "forbid": "agriculture"}
    baseline, scenario, table = lx.what_if(cover, box(100, 100, 20), model=model, samples=30, **rules)
    assert baseline.attrs["seed"] == scenario.attrs["seed"]
    assert table.loc["Developed", "baseline_ha"] == pytest.approx(
        lx.summarize(baseline)["mean"]["developed_ha"]
    )
    assert table.loc["Agriculture", "scenario_high_ha"] == 0 < table.loc["Agriculture", "baseline_low_ha"]
    assert table.loc["Water", "scenario_low_ha"] >= 18 > table.loc["Water", "under_paint_ha"] > 16
    assert table[["change_ha", "under_paint_ha", "elsewhere_ha"]].sum().tolist() == pytest.approx(
        [0] * 3, abs=1e-9
    )


def test_every_route_counts_the_share_that_the_outline_covers(cover, box, model, tmp_path):
    shape, options = box(100, 100, 20).centroid.buffer(400), {"model": model, "samples": 200}
    site = lx.assess(cover, [shape], placebos=0, **options).iloc[0]
    options["keep"] = ["water", "wetland"]
    for mask in (shape, lx.open_mask(shape, like=cover)):
        baseline, scenario, table = lx.what_if(cover, mask, forbid="agriculture", seed=1, **options)
        row = lx.summarize(baseline).loc["developed_ha"]
        assert site["area_ha"] == pytest.approx(shape.area / 1e4) == table["baseline_ha"].sum()
        assert site["observed_ha"] == pytest.approx(row["truth"])
        assert site["expected_ha"] == pytest.approx(row["mean"], rel=0.02)
    lx.save_ensemble(scenario, tmp_path / "scenario.nc")
    stored = lx.open_ensemble(tmp_path / "scenario.nc")
    assert compare(baseline, stored).equals(table)
    assert lx.inpaint(cover, stored["mask"], seed=1, **options).identical(baseline)
    with pytest.warns(UserWarning, match="counts whole"):
        edited = lx.inpaint(cover, mask & (cover != 41), **options)
    assert edited["class_area"][0].sum() == pytest.approx(0.09 * edited["mask"].sum())


@pytest.mark.parametrize("width", [15, 60])
def test_a_road_that_is_cut_out_stays_in_its_gap(as_map, box, model, width):
    road = shapely.LineString([box(90, 80.3, 1).centroid, box(150, 170, 1).centroid])
    codes = np.where(lx.open_mask(road, like=as_map(np.full((260, 260), 41)), buffer=8), 21, 41)
    cover, whole, options = as_map(codes), box(100, 100, 40), {"model": model, "samples": 2}
    cut = whole - road.buffer(width / 2)
    site = lx.assess(cover, [cut], **options).iloc[0]
    kept, drawn = (lx.inpaint(cover, cut, keep=keep, **options) for keep in ("water", None))
    on_road = kept["observed"].values == 21
    assert (kept["landcover"].values[:, on_road] == 21).all() and "stay as observed" in caveats(kept)[-1]
    assert (drawn["landcover"].values[:, on_road] == 41).any()
    assert 0 < site["kept_ha"] < 0.15 * site["area_ha"]
    assert "cut out will pass" in lx.assess(cover, [cut], keep="none", **options)["status"][0]
    for shape in (
        whole.buffer(77),
        shapely.affinity.rotate(whole - box(120, 120, 30), 40),
        whole - box(110, 110, 3),
    ):
        assert not area_of(lx.open_mask(shape, like=cover)).verges().any()


def test_a_what_if_needs_a_change(cover, box):
    with pytest.raises(lx.LulcError, match="paint or to forbid"):
        lx.what_if(cover, box(100, 100, 20))
