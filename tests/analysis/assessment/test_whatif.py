import pytest

import lulc_explorer as lx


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


def test_a_what_if_needs_a_change(cover, box):
    with pytest.raises(lx.LulcError, match="paint or to forbid"):
        lx.what_if(cover, box(100, 100, 20))
