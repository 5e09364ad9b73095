from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood import Neighborhood, compiled
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.network import NeighborhoodNetwork
from lulc_explorer.models.neighborhood.tensors import Walks

CONSTANTS = [field.name for field in fields(NeighborhoodConfig) if "float" in str(field.type)]


def untrained(config, path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config.weights(NeighborhoodNetwork(config)).write(path)
    return Neighborhood(path)


@pytest.mark.parametrize("name", CONSTANTS)
def test_every_constant_changes_the_members_and_the_hash(
    name, model, configured, pose, complete, countryside
):
    codes, fill = countryside((70, 70)), np.pad(np.ones((30, 30), bool), 20)
    codes[34:37], codes[:, 30:33] = 22, 23
    anchored = {"anchor_depths": (0.0, 9.0), "hole_depths": (0.0, 20.0)}
    value = anchored.get(name, getattr(model.config, name))
    other = 4 * value if isinstance(value, float) else (*value[:-1], 4 * value[-1] + 0.5)
    usual, changed = configured(**anchored), configured(**anchored | {name: other})

    assert usual.weights_hash != changed.weights_hash
    assert (complete(pose(codes, fill), using=usual) != complete(pose(codes, fill), using=changed)).any()


def test_both_samplers_follow_another_depth_and_pooling(model, pose, countryside, tmp_path):
    other = untrained(replace(model.config, depth=1, pooling=2.0, identities=40), tmp_path / "weights")
    scene, character = other._prepare(pose(countryside((9, 9)), np.pad([[True]], 4)))
    expected = Walks(scene, other._network, character, 1).look()[1].softmax(1)
    found = compiled.probabilities(scene, other._layers, character, np.zeros(1, np.uint8))
    assert len(other._network.blocks) == 1
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_width_that_the_sampler_is_not_compiled_for_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"32 and 16 wide .* compiled for 64 and 16"):
        untrained(NeighborhoodConfig(width=32), tmp_path / "weights")
