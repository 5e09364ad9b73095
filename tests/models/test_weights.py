import pytest
import torch
from safetensors.torch import save_file

from lulc_explorer.errors import FormatError, LulcError, SettingError
from lulc_explorer.models import load_model
from lulc_explorer.models.neighborhood.model import SHIPPED_WEIGHTS
from lulc_explorer.models.pixelcnn.model import SHIPPED
from lulc_explorer.models.weights import Weights


@pytest.fixture
def shipped():
    return Weights.read(SHIPPED_WEIGHTS)


def test_weights_load_by_path_and_are_told_apart_by_hash(shipped, tmp_path):
    shipped.write(tmp_path / "same")
    shipped.tensors["score.weight"][0, 0] += 1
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
        ({"format_version": "2"}, "format 2"),
        ({"format_version": "1", "model": "neighborhood", "config": "[]"}, "damaged"),
        ({"format_version": "1", "model": "oracle", "config": "{}"}, "'oracle'"),
        ({"format_version": "1", "model": "neighborhood", "config": "{}"}, "do not fit"),
    ],
)
def test_foreign_weights_are_refused_by_cause(tmp_path, header, cause):
    save_file({"layer": torch.ones(2)}, tmp_path / "weights", header)
    with pytest.raises(FormatError, match=cause):
        load_model(tmp_path / "weights")


@pytest.mark.parametrize("spoil", [lambda tensor: tensor * torch.nan, torch.Tensor.bfloat16])
def test_weights_that_are_not_plain_numbers_are_refused(shipped, tmp_path, spoil):
    shipped.tensors["score.weight"] = spoil(shipped.tensors["score.weight"])
    shipped.write(tmp_path / "weights")
    with pytest.raises(FormatError, match="finite"):
        load_model(tmp_path / "weights")


def test_a_damaged_list_of_classes_is_refused(shipped, tmp_path):
    shipped.config["classes"] = [["NLCD/11"]]
    shipped.write(tmp_path / "weights")
    with pytest.raises(FormatError, match="list of classes"):
        load_model(tmp_path / "weights")


def test_a_flipped_bit_is_refused(shipped, tmp_path):
    shipped.write(path := tmp_path / "weights")
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    with pytest.raises(FormatError, match="checksum"):
        load_model(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda config: config.pop("legend"),
        lambda config: config.pop("pixel_size"),
        lambda config: config.update(pixel_size=0),
        lambda config: config["architecture"].update(dilations=[1, 2, -4, 8, 1]),
    ],
)
def test_damaged_pixelcnn_settings_are_refused(tmp_path, spoil):
    weights = Weights.read(SHIPPED)
    spoil(weights.config)
    weights.write(tmp_path / "weights")
    with pytest.raises(LulcError, match="damaged"):
        load_model(tmp_path / "weights")


def test_an_unknown_name_lists_the_models():
    with pytest.raises(SettingError, match=r"'neighbourhood'.*neighborhood, pixelcnn, sccar"):
        load_model("neighbourhood")
