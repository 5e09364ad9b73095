import numpy as np
import pytest

from lulc_explorer.core.land import ELEVATION, Covariate
from lulc_explorer.models.neighborhood.anchor import draw_aims, set_anchor, steer
from lulc_explorer.models.neighborhood.stencil import KINDS, WATER


def framed(size, rim):
    return np.pad(np.ones((size - 2 * rim,) * 2, bool), rim)


@pytest.fixture(scope="module")
def anchored(model):
    def make(problem):
        hole = model.prepare(problem)
        return hole.layout, set_anchor(model.config, hole.layout, hole.advice, hole.planned)

    return make


def test_a_small_hole_is_left_to_the_network(anchored, pose, countryside):
    assert not anchored(pose(countryside((60, 60)), framed(60, 10)))[1].grip.any()


def test_kept_ponds_do_not_loosen_it(anchored, pose, countryside):
    codes, fill = countryside((150, 150)), framed(150, 20)
    codes[::20, ::20] = 11
    assert anchored(pose(codes, fill & (codes != 11), forbid=[11]))[1].grip.max() == 1


def test_a_hole_with_no_land_in_sight_is_left_to_the_network(model, anchored, pose, countryside):
    layout, anchor = anchored(pose(countryside((20, 20)), np.ones((20, 20), bool)))
    assert not anchor.grip.any()
    assert np.isfinite(draw_aims(model.config, layout, anchor, np.ones((1, len(layout.kinds) + KINDS)))).all()


def test_members_aim_around_the_allowed_shares_of_the_rim(model, anchored, pose, countryside):
    layout, anchor = anchored(pose(countryside((150, 150)), framed(150, 20), forbid=[82]))
    normal = np.random.default_rng(0).normal(size=(2000, len(layout.kinds) + KINDS))
    kinds = anchor.shares @ np.eye(KINDS)[layout.kinds]
    aimed = draw_aims(model.config, layout, anchor, normal)[:, -KINDS:] * kinds

    assert not anchor.shares[~layout.allowed].any()
    np.testing.assert_allclose(aimed.sum(1), 1)
    np.testing.assert_allclose(aimed.mean(0), kinds, atol=0.04)
    assert aimed.std(0)[kinds > 0.1].min() > 0.05


def test_a_lake_far_past_its_due_is_stopped(anchored, pose, countryside):
    """Inside a lake the network favours water by about 10 in the logit."""
    codes = countryside((240, 240))
    layout, anchor = anchored(pose(np.where(codes == 11, 41, codes), framed(240, 20)))
    count, last = len(layout.kinds), len(anchor.grip) - 1
    tally, logits = np.zeros((2, count + KINDS)), np.zeros(count)
    tally[0, count + WATER] = 1000
    steer(layout, anchor, np.ones(count + KINDS), tally, last, last, True, logits)
    assert logits[layout.kinds == WATER].max() < -15


def test_members_of_a_large_hole_reach_their_aims(pose, complete, countryside, configured):
    codes, fill = countryside((240, 240)), framed(240, 20)
    problem = pose(codes, fill, members=4)

    def strayed(**changes):
        # Every member aims at the rim's own shares.
        model = configured(kind_aims=(0.0, 0.0), class_aims=(0.0, 0.0), **changes)
        drawn, rim = complete(problem, using=model)[:, fill, None], codes[~fill, None]
        return abs((drawn == problem.legend.codes).mean(1) - (rim == problem.legend.codes).mean(0)).sum()

    assert strayed() < 0.7 * strayed(hole_depths=(1000, 1001))


def test_a_large_hole_follows_its_terrain_and_no_member_runs_away(pose, complete, valleys):
    """The hole is all mountain. Around it, towns fill the valleys and the mountains have none."""
    codes, height = valleys((360, 360))
    fill = framed(360, 90)
    height[fill] = np.maximum(height[fill], 2 * np.median(height) - height[fill]) + 0.5 * height.std()
    blind = complete(pose(codes, fill, members=6))[:, fill] // 10 == 2
    informed = (
        complete(pose(codes, fill, members=6, covariates=(Covariate(ELEVATION, height),)))[:, fill] // 10 == 2
    )
    assert informed.mean(1).max() < 0.35 * blind.mean()
