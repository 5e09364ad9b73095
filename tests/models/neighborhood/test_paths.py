"""Training, compiled sampling and torch sampling are three writings of one model, and must agree."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.neighborhood import compiled
from lulc_explorer.models.neighborhood.stencil import ROW
from lulc_explorer.models.neighborhood.tensors import Walks
from lulc_explorer.models.neighborhood.walk import replay

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture(scope="module")
def case(model, pose, countryside):
    """A hole at the map's edge, beside nodata, that a road crosses; and its compiled probabilities."""
    codes, fill = countryside((50, 70)), np.zeros((50, 70), bool)
    fill[17:32, 28:44] = fill[:4, 60:] = True
    codes[32:40, 30:36] = 250
    problem = pose(codes, fill, forbid=[95])
    scene, character = model._prepare(problem)
    assert scene.guides.any()
    truth = problem.legend.index(codes).ravel()[scene.source]
    return problem, scene, character, truth, compiled.probabilities(scene, model._layers, character, truth)


def test_training_sees_what_sampling_sees(model, case):
    _, scene, character, truth, expected = case
    own = np.empty((len(truth), len(scene.kinds), ROW), np.float32)
    shared = np.empty((len(truth), 4, ROW), np.float32)
    order = replay(scene, truth, np.ones(len(truth), bool), own, shared)

    logits = model._network.logits(*(torch.from_numpy(part)[None] for part in (own, shared, character)))[0]

    assert sorted(order) == list(range(len(truth)))
    found = logits.masked_fill(torch.from_numpy(~scene.allowed), -torch.inf).softmax(1)
    np.testing.assert_allclose(found, expected[order], atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_gives_the_compiled_probabilities(case, in_torch, device):
    _, scene, character, truth, expected = case
    walks = Walks(scene, in_torch(device)._on_device, character, 1)
    found = np.zeros_like(expected)
    for _ in truth:
        pixel, logits = walks.look()
        found[pixel.item()] = logits.softmax(1)[0].cpu()
        walks.settle(pixel, torch.tensor([int(truth[pixel.item()])], device=device))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_draws_the_compiled_members(case, complete, in_torch, device):
    problem = replace(case[0], members=8)
    members = complete(problem, temperature=0.9, using=in_torch(device))
    # Rounding can tip a rare draw, and the member then goes its own way.
    assert (members == complete(problem, temperature=0.9)).all((1, 2)).sum() >= 6


def test_probabilities_of_all_tiles_sum_to_one(model):
    """The order depends on what is drawn, so this would fail if it ever looked ahead."""
    legend = Legend("Unnamed classes", ()).including([1, 2, 3]).with_groups(developed=[1])
    tiles = np.array(list(product(range(3), repeat=6)), np.uint8).reshape(-1, 3, 2)
    assert np.exp(model.log_prob(tiles, legend, 30.0)).sum() == pytest.approx(1, abs=1e-4)


def test_a_landscape_is_likelier_than_its_shuffled_pixels(model, pose, countryside):
    legend = pose(countryside(), np.zeros((40, 40), bool)).legend
    tile = legend.index(countryside())
    shuffled = np.random.default_rng(0).permutation(tile.ravel()).reshape(tile.shape)
    assert UNKNOWN not in tile
    real, noise = model.log_prob(np.stack([tile, shuffled]), legend, 30.0)
    assert 0 > real > noise + 1000
