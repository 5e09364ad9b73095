import numpy as np
import pytest

from lulc_explorer.core.seen import not_a_sample
from lulc_explorer.legend import UNKNOWN

ALLOWED = np.array([True, True, False])


def area(*parts):
    flags = np.zeros((100, 100), bool)
    for part in parts:
        flags[part] = True
    return flags


HOLE = area(np.s_[15:85, 15:85])


def flagged(seen, *, index=1, given=None, painted=None, hole=HOLE):
    fill = hole & ~seen
    classes = np.where(fill, UNKNOWN, np.where(seen, index, 0)).astype(np.uint8)
    return not_a_sample(classes, fill, given, ALLOWED, painted)


@pytest.mark.parametrize(
    "seen",
    [
        area(np.s_[50:51, 15:85]),
        area(np.s_[50:54, 15:85], np.s_[15:85, 30:34]),
        area(np.s_[40, 40]),
        area(np.s_[40:49, 40:49]),
        area(np.s_[40:49, 40:49], np.s_[44, 15:40]),
    ],
    ids=["road", "crossroads", "pixel", "island", "farm on a lane"],
)
def test_slivers_and_small_islands_are_flagged_and_nothing_else(seen):
    assert np.array_equal(flagged(seen), seen)
    assert not flagged(seen, index=2).any() and not flagged(seen, index=UNKNOWN).any()


def test_a_diagonal_road_is_flagged():
    road, inner = np.eye(100, dtype=bool) & HOLE, np.s_[17:83, 17:83]
    assert np.array_equal(flagged(road)[inner], road[inner])


def test_wide_strips_large_islands_and_rims_are_evidence():
    assert not flagged(area(np.s_[50:55, :])).any()
    assert not flagged(area(np.s_[40:55, 40:55])).any()
    assert not flagged(area(), hole=np.hypot(*np.mgrid[-50:50, -50:50]) < 30).any()
    assert not flagged(area(), hole=area(np.s_[2:98, 2:98])).any()
    assert not flagged(area(), hole=area()).any()


def test_land_seen_through_scan_lines_or_speckle_is_a_fair_sample():
    assert not flagged(area(np.s_[::6], np.s_[1::6], np.s_[2::6])).any()
    assert not flagged(np.random.default_rng(0).random((100, 100)) < 0.5).any()


def test_a_kept_area_is_evidence_only_deep_inside():
    kept = area(np.s_[30:70, 30:70])
    assert np.array_equal(flagged(kept, given=kept), kept & ~area(np.s_[38:62, 38:62]))
    assert not flagged(kept, index=2, given=kept).any()


@pytest.mark.parametrize("index", [1, 2])
def test_paint_of_any_class_is_flagged_throughout(index):
    paint = area(np.s_[30:70, 30:70])
    assert np.array_equal(flagged(paint, index=index, given=paint, painted=paint), paint)
