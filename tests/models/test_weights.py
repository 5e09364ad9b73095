import json

import pytest
import torch
from safetensors.torch import save_file

from lulc_explorer.errors import FormatError, SettingError
from lulc_explorer.models import load_model
from lulc_explorer.models.neighborhood.stored import SHIPPED_WEIGHTS
from lulc_explorer.models.weights import Weights


@pytest.fixture
def shipped():
    return Weights.read(SHIPPED_WEIGHTS)


def test_weights_load_by_path_and_are_told_apart_by_hash(shipped, tmp_path):
    shipped.write(tmp_path / "same")
    shipped.tensors["pixels.score.weight"][0, 0] += 1
    shipped.write(tmp_path / "other")
    assert load_model(tmp_path / "same").weights_hash == load_model().weights_hash
    assert load_model(str(tmp_path / "other")).weights_hash != load_model().weights_hash


def test_a_pickle_is_refused_unrun(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save(Trap(), tmp_path / "weights.pt")
    with pytest.raises(FormatError, match="not a safetensors"):
        load_model(tmp_path / "weights.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (None, "no format version"),
        ({"format_version": "3"}, "format 3"),
        ({"format_version": "1", "model": "neighborhood", "config": "[]"}, "damaged"),
        ({"format_version": "1", "model": "oracle", "config": "{}"}, "'oracle'"),
        ({"format_version": "1", "model": "neighborhood", "config": "{}"}, "do not fit"),
        ({"format_version": "1", "model": "pixelcnn", "config": "{}"}, "dilations is missing"),
        ({"format_version": "2", "model": "neighborhood", "config": "{}"}, "advised_warmth is missing"),
    ],
)
def test_foreign_weights_are_refused_by_cause(tmp_path, header, cause):
    save_file({"layer": torch.ones(2)}, tmp_path / "weights", header)
    with pytest.raises(FormatError, match=cause):
        load_model(tmp_path / "weights")


@pytest.mark.parametrize("spoil", [lambda tensor: tensor * torch.nan, torch.Tensor.bfloat16])
def test_weights_that_are_not_plain_numbers_are_refused(shipped, tmp_path, spoil):
    tensors = shipped.tensors
    tensors["pixels.score.weight"] = spoil(tensors["pixels.score.weight"])
    header = {"format_version": "2", "model": shipped.model, "config": json.dumps(shipped.config)}
    save_file(tensors, tmp_path / "weights", header)
    with pytest.raises(FormatError, match="finite"):
        load_model(tmp_path / "weights")


def test_a_flipped_bit_is_refused(shipped, tmp_path):
    shipped.write(path := tmp_path / "weights")
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    with pytest.raises(FormatError, match="checksum"):
        load_model(path)


def test_an_edited_constant_fails_the_checksum(tmp_path):
    model = load_model()
    model.config.weights(model.parts).write(path := tmp_path / "weights")
    path.write_bytes(path.read_bytes().replace(rb"pooling\": 0.5", rb"pooling\": 0.6"))
    with pytest.raises(FormatError, match="checksum"):
        load_model(path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("neighborhood", {"classes": [["NLCD/11"]]}, "classes cannot be"),
        ("neighborhood", {"identities": 2}, "fewer than identities"),
        ("neighborhood", {"depth": 10**9}, "depth must be"),
        ("neighborhood", {"depth": 2}, "do not fit"),
        ("neighborhood", {"width": 10**6}, "do not fit"),
        ("neighborhood", {"width": 10**30}, "do not fit"),
        ("neighborhood", {"width": 64.0}, "width cannot be 64.0"),
        ("neighborhood", {"novelty": float("nan")}, "novelty cannot be nan"),
        ("neighborhood", {"novelty": 10**400}, "damaged"),
        ("neighborhood", {"blend": [1, 0]}, "blend cannot be"),
        ("neighborhood", {"hole_depths": [5, 1]}, "hole_depths must rise"),
        ("neighborhood", {"rare_share": 0}, "rare_share must be positive"),
        ("neighborhood", {"puritty": 1}, "puritty is unknown"),
        ("pixelcnn", {"legend": 7}, "legend cannot be read"),
        ("pixelcnn", {"pixel_size": 0}, "pixel_size"),
        ("pixelcnn", {"dilations": [1, 2, -4, 8, 1]}, "dilations must be"),
        ("pixelcnn", {"core": 113}, "core must be"),
        ("pixelcnn", {"classes": 19}, "hold the legend"),
    ],
)
def test_damaged_settings_are_refused_by_cause(tmp_path, name, change, cause):
    model = load_model(name)
    weights = model.config.weights(model.network if name == "pixelcnn" else model.parts)
    weights.config.update(change)
    weights.write(tmp_path / "weights")
    with pytest.raises(FormatError, match=cause):
        load_model(tmp_path / "weights")


def test_an_unknown_name_lists_the_models():
    with pytest.raises(SettingError, match=r"'neighbourhood'.*neighborhood, pixelcnn, sccar"):
        load_model("neighbourhood")
