import numpy as np
import pytest
import torch

from lulc_explorer.models.neighborhood.anchor import KINDS, Steering, anchor_to_rim, draw_aims, steer
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig

CONFIG = NeighborhoodConfig()


def framed(size, rim):
    fill = np.zeros((size, size), bool)
    fill[rim:-rim, rim:-rim] = True
    return fill


@pytest.fixture(scope="module")
def large(model, pose, countryside):
    scene, _ = model._prepare(pose(countryside((150, 150)), framed(150, 20), forbid=[82]))
    return scene, anchor_to_rim(CONFIG, scene)


def test_a_small_hole_is_left_to_the_network(model, pose, countryside):
    scene, _ = model._prepare(pose(countryside((80, 80)), framed(80, 10)))
    assert not anchor_to_rim(CONFIG, scene).grip.any()


def test_kept_ponds_do_not_loosen_it(model, pose, countryside):
    codes, fill = countryside((150, 150)), framed(150, 20)
    codes[::20, ::20] = 11
    scene, _ = model._prepare(pose(codes, fill & (codes != 11), forbid=[11]))
    assert anchor_to_rim(CONFIG, scene).grip.max() == 1


def test_a_hole_with_no_land_in_sight_is_left_to_the_network(model, pose, countryside):
    scene, _ = model._prepare(pose(countryside((20, 20)), np.ones((20, 20), bool)))
    anchor = anchor_to_rim(CONFIG, scene)
    assert not anchor.grip.any()
    assert np.isfinite(draw_aims(CONFIG, scene, anchor, np.full((1, len(scene.kinds) + KINDS), 0.5))).all()


def test_members_aim_around_the_allowed_shares_of_the_rim(large):
    scene, anchor = large
    count = len(scene.kinds)
    aims = draw_aims(CONFIG, scene, anchor, np.random.default_rng(0).random((2000, count + KINDS)))
    shares = aims[:, :count] * aims[:, count + scene.kinds]

    assert not anchor.shares[~scene.allowed].any()
    np.testing.assert_allclose(shares.sum(1), 1)
    np.testing.assert_allclose(shares.mean(0), anchor.shares, atol=0.04)
    assert shares.std(0)[anchor.shares > 0.1].min() > 0.05


def test_torch_steers_as_the_compiled_loop_does(large):
    scene, anchor = large
    rng, count = np.random.default_rng(0), len(scene.kinds)
    aims = draw_aims(CONFIG, scene, anchor, rng.random((1, count + KINDS)))
    steering = Steering(
        anchor, torch.tensor(aims), torch.tensor(scene.kinds).long(), torch.tensor(scene.cell)
    )
    tally, front = np.zeros(count + KINDS), 0
    for pixel, chosen, tracing in rng.integers((len(scene.position), count, 2), size=(300, 3)):
        front, expected = max(front, pixel), np.zeros(count, np.float32)
        steer(scene, anchor, aims[0], tally, pixel, front, tracing, expected)
        found = steering.pull(torch.tensor([pixel]), torch.tensor([[bool(tracing)]]))
        np.testing.assert_allclose(found[0], expected, atol=1e-5)
        steering.count(torch.tensor([pixel]), torch.tensor([chosen]))
        tally[[chosen, count + scene.kinds[chosen]]] += anchor.grip[pixel]


def test_both_paths_draw_the_same_anchored_members(pose, in_torch, complete, countryside, configured):
    problem = pose(countryside((30, 30)), framed(30, 7), members=8)
    free = complete(problem)
    tight = configured(anchor_depths=(0, 1), hole_depths=(0, 1), kind_gain=7, slack_pixels=100)
    anchored = complete(problem, using=tight)

    assert (anchored != free).any((1, 2)).sum() >= 6
    assert (complete(problem, using=in_torch("cpu", tight)) == anchored).all((1, 2)).sum() >= 6


def test_members_of_a_large_hole_reach_their_aims(pose, complete, countryside, configured):
    codes, fill = countryside((240, 240)), framed(240, 20)
    problem = pose(codes, fill, members=4)

    def strayed(**changes):
        # Every member aims at the rim's own shares.
        model = configured(kind_concentration=1e6, class_concentration=1e6, **changes)
        drawn, rim = complete(problem, using=model)[:, fill, None], codes[~fill, None]
        return abs((drawn == problem.legend.codes).mean(1) - (rim == problem.legend.codes).mean(0)).sum()

    assert strayed() < 0.7 * strayed(hole_depths=(1000, 1001))
