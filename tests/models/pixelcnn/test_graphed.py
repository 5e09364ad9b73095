from concurrent.futures import ThreadPoolExecutor
from copy import copy
from threading import Event

import numpy as np
import pytest

from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.devices import Gpus
from lulc_explorer.models.pixelcnn.graphed import GraphedSampler

DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)]


def problem(shape, hole, members):
    classes = NLCD.index(np.array([41, 82, 22])[np.indices(shape).sum(0) // 9 % 3])
    fill = np.zeros(shape, bool)
    fill[hole] = True
    fill[:, 12] = False
    return Problem(np.where(fill, np.uint8(UNKNOWN), classes), fill, NLCD, NLCD.codes != 11, 90.0, members)


def drawn(model, case, seed=0):
    batches = list(model.sample(case, seed, 0.9, Event()))
    return np.concatenate([batch.members for batch in batches]), batches[-1].diagnostics


def in_torch(model, device, spoil=lambda sampler: None):
    """The model as on a GPU, with `device` standing for it."""

    def build(_):
        spoil(sampler := GraphedSampler(model.network, device, capacity=8))
        return sampler

    moved = copy(model)
    moved.device, moved._gpus = "cuda:0", Gpus(build)
    return moved


def alike(ours, theirs):
    """Rounding changes a pixel now and then, and with it the rest of that member."""
    return (ours == theirs).all((1, 2)).mean() >= 0.8


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["small", "general"])
@pytest.mark.parametrize(("shape", "hole"), [((30, 44), np.s_[3:9, 8:17]), ((41, 70), np.s_[:3, 5:60])])
def test_torch_gives_the_compiled_members(request, device, name, shape, hole):
    model, case = request.getfixturevalue(name), problem(shape, hole, 10)
    members, said = drawn(in_torch(model, device), case)
    assert said == {"device": "cuda:0"}
    assert alike(members, drawn(model.on_device("cpu"), case)[0])


@pytest.mark.parametrize("device", DEVICES)
def test_torch_gives_the_probabilities_of_a_full_pass_at_the_size_of_the_paper(random_network, device):
    assert GraphedSampler(random_network(96, 5, (1,) * 22), device, capacity=4).disagreement() < 1e-4


def test_a_device_that_computes_otherwise_is_not_used(general):
    case = problem((40, 40), np.s_[3:9, 8:17], 4)
    members, said = drawn(in_torch(general, "cpu", lambda sampler: sampler.layers["link"].neg_()), case)
    assert said["device"] == "cpu" and "probabilities" in said["warning"]
    assert (members == drawn(general, case)[0]).all()


@pytest.mark.cuda
def test_threads_share_a_gpu(general):
    model, case = general.on_device("cuda:0"), problem((50, 50), np.s_[15:30, 10:30], 40)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda seed: drawn(model, case, seed), range(6)))
    for seed, (members, said) in enumerate(together):
        assert said == {"device": "cuda:0"}
        assert (members == drawn(model, case, seed)[0]).all()
        assert alike(members, drawn(general.on_device("cpu"), case, seed)[0])
