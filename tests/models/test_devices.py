import pytest
import torch

from lulc_explorer.errors import SettingError
from lulc_explorer.models import check_device, load_model


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_the_compiled_sampler_is_used_even_beside_a_gpu(two_gpus, device):
    assert check_device(device) == "cpu"
    assert load_model(device=device) is load_model()


def test_a_model_that_can_use_a_gpu_is_moved_to_it(two_gpus):
    class Movable:
        def on_device(self, device):
            return f"on {device}"

    assert load_model(Movable(), device="cuda:1") == "on cuda:1"
    assert load_model(Movable(), device="cuda") == "on cuda:0"
    assert isinstance(load_model(Movable()), Movable)


@pytest.mark.parametrize(
    ("model", "device", "cause"),
    [
        ("neighborhood", "gpu", "auto, cpu, cuda or cuda:N, not 'gpu'"),
        ("neighborhood", "cuda:-1", "not 'cuda:-1'"),
        ("neighborhood", None, "not None"),
        ("neighborhood", "cuda:2", "only cuda:0, cuda:1"),
        ("pixelcnn", "cuda", "pixelcnn cannot use a GPU"),
    ],
)
def test_a_device_that_cannot_serve_is_refused(two_gpus, model, device, cause):
    with pytest.raises(SettingError, match=cause):
        load_model(model, device=device)


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SettingError, match="no CUDA GPU"):
        load_model(device="cuda")
