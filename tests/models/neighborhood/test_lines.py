import numpy as np
import pytest
from scipy import ndimage

from lulc_explorer.core.land import BEFORE, ELEVATION, Covariate
from lulc_explorer.legend import Legend

Y, X = np.indices((141, 141)) - 70
HOLE = np.hypot(Y, X) < 35


@pytest.fixture
def fields(countryside):
    codes = countryside(HOLE.shape)
    return np.where(np.isin(codes, (11, 22)), 41, codes)


def linked(land, line):
    """The share of members in which `land` joins the two ends of `line`."""
    ends = np.flatnonzero(line & (np.hypot(Y, X) > 60))[[0, -1]]
    patches = np.array([ndimage.label(each, np.ones((3, 3)))[0].flat[ends] for each in land])
    return (patches[:, 0] == patches[:, 1]).mean()


def straight(angle, width):
    return abs(Y * np.cos(angle) - X * np.sin(angle)) < width / 2


@pytest.mark.parametrize(
    ("code", "angle", "width"), [(22, 0.0, 1), (22, 0.45, 3), (22, 2.0, 2), (11, 1.0, 4), (11, 0.3, 20)]
)
def test_a_road_or_river_carries_on_across_the_hole(pose, complete, fields, code, angle, width):
    fields[line := straight(angle, width)] = code
    land = complete(pose(fields, HOLE, members=20)) // 10 == code // 10
    assert linked(land, line) >= 0.75
    assert 0.6 < np.median(land[:, HOLE].sum(1)) / line[HOLE].sum() < 2


def test_any_legend_that_names_its_roads_gets_them(pose, complete, fields):
    fields[line := straight(0.45, 2)] = 22
    legend = Legend("Mine", ()).including(np.unique(fields + 100)).with_groups(developed=[122])
    assert linked(complete(pose(fields + 100, HOLE, legend=legend, members=20)) == 122, line) >= 0.75


def test_section_roads_stay_straight(pose, complete, fields):
    grid = (Y % 54 == 8) | (X % 54 == 44)
    fields[grid] = 21
    roads = complete(pose(fields, HOLE, members=20)) // 10 == 2
    assert ndimage.maximum_filter(roads, (1, 3, 3))[:, grid & HOLE].mean() > 0.8


def test_a_river_keeps_to_its_valley(pose, complete, fields):
    """The valley bends inside the hole, and the ends of the river give no sign of it."""
    away = abs(Y - 16 * np.cos(np.pi * X.clip(-34, 34) / 68) ** 2)
    fields[away < 2] = 11
    height = Covariate(ELEVATION, (100 + 4 * away.clip(2, 25)).astype(np.float32))

    def in_valley(**layers):
        water = complete(pose(fields, HOLE, members=12, **layers))[:, HOLE] == 11
        return (water & (away[HOLE] < 4)).sum() / water.sum()

    assert in_valley(covariates=(height,)) > 0.85 > 0.7 > in_valley()


@pytest.mark.parametrize(("group", "tens"), [("developed", 2), ("water", 1)])
def test_a_known_line_is_in_every_member_and_stays_a_line(pose, complete, fields, group, tens):
    line = (Y == X // 3) & HOLE
    land = complete(pose(fields, HOLE, members=12, lines={group: line})) // 10 == tens
    assert land[:, line].all()
    assert np.median(land[:, HOLE].sum(1)) < 4 * line.sum()


def test_a_road_left_out_of_the_mask_does_not_swell(pose, complete, fields):
    fields[road := straight(0.45, 2)] = 22
    hidden, shown = (complete(pose(fields, fill, members=30)) // 10 == 2 for fill in (HOLE, HOLE & ~road))
    assert shown[:, HOLE].mean() < 1.4 * hidden[:, HOLE].mean()


@pytest.mark.parametrize("code", [11, 24, 52, 82])
@pytest.mark.parametrize("paint", [(Y == 0) & (X == 0), (Y == X) & (abs(X) < 20)], ids=["pixel", "stroke"])
def test_paint_is_no_sample_of_the_land(pose, complete, fields, code, paint):
    plain = complete(pose(fields, HOLE, members=30))
    painted = complete(
        pose(np.where(paint, code, fields), HOLE & ~paint, members=30, given=paint, painted=paint)
    )
    near = HOLE & ~paint & ndimage.maximum_filter(paint, 21)
    assert ((painted[:, near] == code).sum() - (plain[:, near] == code).sum()) / 30 < 40 + paint.sum()


def test_a_telling_covariate_that_does_not_show_a_road_leaves_it_linked(pose, complete, fields):
    zones = Covariate("zones", np.unique(fields, return_inverse=True)[1].astype(np.float32), tuple("abcd"))
    fields[road := straight(0.45, 2)] = 22
    assert linked(complete(pose(fields, HOLE, members=20, covariates=(zones,))) // 10 == 2, road) >= 0.75


def test_a_road_crosses_a_gap_in_the_earlier_map(pose, complete, fields):
    fields[road := straight(0.45, 2)] = 22
    present, values = np.unique(fields, return_inverse=True)
    values = np.where(abs(X) < 10, np.nan, values).astype(np.float32)
    before = Covariate(BEFORE, values, tuple(map(str, present)), tuple(present.tolist()))
    assert linked(complete(pose(fields, HOLE, members=20, covariates=(before,))) // 10 == 2, road) >= 0.6


def test_no_road_is_added_where_all_are_cut_out(pose, complete):
    """A road leads up to the hole from both sides, between two that are kept or painted."""
    codes, hole = np.full((90, 90), 82), np.pad(np.ones((40, 40), bool), 25)
    codes[[28, 45, 61]] = 22
    strips = hole & np.isin(np.indices(hole.shape)[0], [27, 28, 29, 30, 59, 60, 61, 62])

    def crossings(**rules):
        members = complete(pose(codes, hole & ~strips, members=24, given=strips, **rules))
        return (members[:, 40:51, 25:65] // 10 == 2).any(1).all(1).sum()

    assert crossings() < 0.6 * crossings(painted=strips)
