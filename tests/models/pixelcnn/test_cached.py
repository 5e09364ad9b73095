import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn import cached


@torch.inference_mode()
def gap_from_a_full_pass(network, shape):
    rng, sampler = np.random.default_rng(0), cached.CompiledSampler(network)
    given = rng.choice(np.array([0, 2, 7, 8, 17, UNKNOWN], np.uint8), shape)
    fill = rng.random(shape) < 0.5
    fill[0], fill[1, -3:], fill[2, 2:5] = True, False, False
    observed, conditions = (
        np.where(fill, np.uint8(UNKNOWN), given),
        network.config.conditions(50, foreign=True),
    )
    offsets, logits = np.zeros((4, 20), np.float32), np.zeros((*shape, 20), np.float32)
    tiles = cached.OpenTiles(
        given.copy(), fill, rng.random((4, fill[0].size)), np.arange(4), offsets, np.ones(4)
    )
    sampler.draw(tiles, sampler.advise(observed, conditions), logits)

    assert (tiles.classes[~fill] == given[~fill]).all()
    full = network(*map(torch.tensor, (tiles.classes, observed, conditions[None])))[0]
    return np.abs(full.permute(0, 2, 3, 1).numpy() - logits)[fill].max()


def test_cached_logits_equal_a_full_pass_of_a_general_network(general):
    assert gap_from_a_full_pass(general.network, (4, 21, 45)) < 1e-4


def test_cached_logits_equal_a_full_pass_with_the_shipped_weights(model):
    assert gap_from_a_full_pass(model.network, (4, 40, 40)) < 1e-4


def test_cached_logits_equal_a_full_pass_at_the_size_of_the_paper(random_network):
    assert gap_from_a_full_pass(random_network(96, 5, (1,) * 22), (4, 9, 11)) < 1e-4


@pytest.mark.parametrize("temperature", [0.5, 1.0])
@torch.inference_mode()
def test_draws_follow_the_joint_distribution(random_network, temperature):
    whole = random_network(8, 3, (1, 1), classes=2)
    network = whole.autoregressive
    network.head.weight *= 3
    every = torch.tensor(list(itertools.product(range(2), repeat=4))).view(16, 2, 2)
    joint = (network(every) / temperature).double().softmax(1).gather(1, every[:, None]).flatten(1).prod(1)

    shape = (10_000, 2, 2)
    tiles, uniforms = np.full(shape, UNKNOWN, np.uint8), np.random.default_rng(0).random((shape[0], 4))
    each = np.zeros(shape[0], int), np.zeros((shape[0], 2), np.float32), np.full(shape[0], temperature)
    opened = cached.OpenTiles(tiles, np.ones(shape, bool), uniforms, *each)
    cached.CompiledSampler(whole).draw(opened, torch.zeros(1, 2, 2, 10))
    counts = np.bincount(tiles.reshape(-1, 4) @ [8, 4, 2, 1], minlength=16)
    assert stats.chisquare(counts, joint.numpy() * shape[0]).pvalue > 0.01


@pytest.mark.parametrize("uniform", [0.0, 0.5, np.nextafter(1, 0)])
@pytest.mark.parametrize("temperature", [1e-300, 1.0, 1e300])
def test_a_barred_class_is_never_chosen(uniform, temperature):
    logits = np.array([-np.inf, 3, -np.inf, 2, -np.inf], np.float32)
    assert cached._choose(logits, uniform, temperature) in (1, 3)


def test_tanh_is_as_accurate_as_float32():
    values = np.linspace(-20, 20, 4001, dtype=np.float32)
    np.testing.assert_allclose([cached._tanh(x) for x in values], np.tanh(values.astype(float)), atol=5e-7)
