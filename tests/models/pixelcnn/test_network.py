import pytest
import torch

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.training.pixelcnn import PRESETS

SMALL = PRESETS["small"].architecture
CONDITIONS = torch.tensor(SMALL.conditions(30, foreign=False)).expand(2, -1)


def influence(layer, logits_of, y, x):
    """Which pixels of each tile have a gradient on the first tile's logits at (y, x)."""
    inputs = []
    hook = layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0].requires_grad_()))
    logits = logits_of()
    hook.remove()
    return torch.autograd.grad(logits[0, :, y, x].square().sum(), inputs)[0].abs().sum(1) > 0


@pytest.fixture
def tiles():
    return torch.randint(20, (2, 40, 40), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("kernel", "dilations"), [(SMALL.kernel, SMALL.dilations), (5, (1,) * 22)])
@pytest.mark.parametrize(("y", "x"), [(0, 0), (0, 39), (20, 19), (39, 0), (39, 39)])
def test_a_pixel_sees_every_earlier_pixel_in_reach_and_no_other(
    random_network, tiles, training, kernel, dilations, y, x
):
    network = random_network(8, kernel, dilations).autoregressive.train(training).double()
    network.embedding.register_forward_pre_hook(lambda _, given: given[0].double())
    seen = influence(network.embedding, lambda: network(tiles), y, x)

    reach = kernel // 2 * sum(dilations)
    down, across = torch.arange(40)[:, None] - y, torch.arange(40) - x
    above = (down < 0) & (down >= -reach - 1) & (across.abs() <= reach)
    left = (down == 0) & (across < 0) & (across >= -reach - 1)
    assert torch.equal(seen[0], above | left)
    assert not seen[1].any()


def test_the_auxiliary_network_sees_all_sides(random_network, tiles):
    network = random_network(8, 3, (1,)).auxiliary
    assert influence(network.input, lambda: network(tiles, CONDITIONS)[0], 20, 20)[0].all()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("general", [True, False])
def test_hidden_pixels_reach_only_the_logits_after_them(random_network, tiles, training, general):
    network = random_network(8, 3, (1, 2), general=general).train(training)
    observed = tiles.clone()
    observed[:, 10:30, 10:30] = UNKNOWN
    changed = tiles.clone()
    changed[:, 20, 15:30] = (changed[:, 20, 15:30] + 1) % 20
    (before, auxiliary), (after, same) = (network(each, observed, CONDITIONS) for each in (tiles, changed))

    assert torch.equal(auxiliary, same)
    assert (before != after).any(1).flatten(1).int().argmax(1).tolist() == [20 * 40 + 16] * 2
