from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from lulc_explorer.core.land import BEFORE, ELEVATION, Covariate

HOLE = np.hypot(*(np.indices((200, 200)) - 100)) < 25


@pytest.fixture(scope="module")
def land(valleys):
    return valleys(HOLE.shape, seed=3)


def earlier(codes):
    present, values = np.unique(codes, return_inverse=True)
    return Covariate(BEFORE, values.astype(np.float32), tuple(map(str, present)), tuple(present.tolist()))


def noise(name="noise"):
    return Covariate(name, np.random.default_rng(0).standard_normal(HOLE.shape, np.float32))


def gains(model, problem):
    return next(model.sample(problem, 0, 1.0, Event())).gains


def test_elevation_puts_towns_where_they_are(pose, complete, valleys):
    def brier(seed, informed):
        codes, height = valleys(HOLE.shape, seed)
        problem = pose(codes, HOLE, members=12, covariates=(Covariate(ELEVATION, height),) * informed)
        share = (complete(problem)[:, HOLE] // 10 == 2).mean(0)
        return ((share - (codes[HOLE] == 22)) ** 2 - share * (1 - share) / 11).mean()

    # The prior alone reaches 0.76.
    assert sum(brier(seed, True) for seed in range(6)) < 0.9 * sum(brier(seed, False) for seed in range(6))


def test_categories_inform_too(model, pose, land):
    codes, height = land
    zones = Covariate("zones", (height < 470).astype(np.float32), ("upland", "lowland"))
    assert gains(model, pose(codes, HOLE, covariates=(zones,)))["zones"] > 0.1


@pytest.mark.parametrize("useless", ["noise", "flat", "empty"])
def test_a_useless_covariate_changes_no_member(model, pose, complete, land, useless):
    codes, height = land
    values = {"noise": noise().values, "flat": np.ones_like(height), "empty": height * np.nan}[useless]
    for others in ((), (Covariate(ELEVATION, height),)):
        problem = pose(codes, HOLE, covariates=(*others, Covariate("useless", values)))
        assert (complete(problem) == complete(replace(problem, covariates=others))).all()
        assert gains(model, problem)["useless"] == 0


def test_two_copies_of_a_covariate_share_its_gain(model, pose, land):
    codes, height = land
    one = gains(model, pose(codes, HOLE, covariates=(Covariate("a", height),)))
    two = gains(model, pose(codes, HOLE, covariates=(Covariate("a", height), Covariate("b", height))))
    assert two == pytest.approx({"a": one["a"] / 2, "b": one["a"] / 2}, rel=0.2)


def test_an_earlier_map_is_kept_where_little_changes_even_for_a_class_not_in_sight(pose, complete, land):
    codes = land[0].copy()
    codes[95:105, 95:105] = 31
    before = codes.copy()
    before[20:26, 20:26] = 52
    members = complete(pose(codes, HOLE, members=10, covariates=(earlier(before),)))
    assert (members[:, HOLE] == codes[HOLE]).mean() > 0.97
    assert (members[:, 95:105, 95:105] == 31).mean() > 0.75


def test_change_around_the_hole_happens_inside_it_too(pose, complete, land, countryside):
    codes = land[0]
    before = np.where((codes == 22) & (countryside(HOLE.shape, seed=9) > 50), 41, codes)
    assert (before != codes)[HOLE].mean() > 0.02
    members = complete(pose(codes, HOLE, members=20, covariates=(earlier(before),)))[:, HOLE]
    built = ((members // 10 == 2) & (before[HOLE] != 22)).mean(1)
    assert built.min() < (before != codes)[HOLE].mean() < built.max()


def test_change_that_comes_in_specks_is_drawn_at_its_rate(pose, complete, land, configured):
    before, rng = land[0], np.random.default_rng(0)
    grew = np.isin(before, [41, 42, 81, 82]) & (rng.random(HOLE.shape) < 0.04)
    problem = pose(np.where(grew, 22, before), HOLE, members=40, covariates=(earlier(before),))

    def built(**changes):
        members = complete(problem, using=configured(**changes))[:, HOLE]
        return ((members // 10 == 2) & (before[HOLE] != 22)).sum(1) / grew[HOLE].sum()

    held, free = built(), built(pace_limits=(0.0, 1e-9))
    assert held.mean() == pytest.approx(1, abs=0.25)
    assert abs(held - 1).mean() < abs(free - 1).mean()


def test_a_gap_in_the_earlier_map_is_filled_from_the_neighbours(pose, complete, land):
    codes, layer = land[0], earlier(land[0])
    layer.values[:, 105:] = np.nan
    members = complete(pose(codes, HOLE, members=10, covariates=(layer,)))
    covered = HOLE & ~np.isnan(layer.values)
    assert (members[:, covered] == codes[covered]).mean() > 0.95
    gap = members[:, 90:110, 108:120]
    assert (gap[:, 1:] == gap[:, :-1]).mean() > 0.7
    assert (gap[0] != gap[1:]).mean() > 0.1


def test_noise_is_of_no_use_on_land_of_one_class(model, pose):
    assert gains(model, pose(np.full(HOLE.shape, 41), HOLE, covariates=(noise(),))) == {"noise": 0}
