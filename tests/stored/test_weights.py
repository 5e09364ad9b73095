"""Stored weights still give the likelihoods that they gave in the release that wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest

from lulc_explorer.legend import NLCD, Legend
from lulc_explorer.models import load_model
from lulc_explorer.models.weights import Weights

STORED = Path(__file__).with_name("samples")


def tiles():
    """Fields; then with a road; then with specks; then with a corner of nodata."""
    y, x = np.indices((40, 40))
    fields = np.array([41, 81, 82, 11, 90])[(y // 9 + 2 * (x // 13)) % 5]
    road = np.where(abs(y - x // 2 - 8) < 2, 22, fields)
    speckled = np.where((7 * x + 11 * y) % 23 == 0, 52, road)
    return NLCD.index(np.array([fields, road, speckled, np.where((y < 6) & (x > 25), 0, speckled)]))


@pytest.mark.parametrize(
    ("name", "legend", "pixel_size", "nats"),
    [
        ("neighborhood", NLCD, 30.0, [-312.416, -406.183, -933.151, -899.750]),
        ("neighborhood", NLCD, 90.0, [-341.449, -432.962, -875.132, -846.129]),
        ("neighborhood", Legend("Mine", NLCD.classes), None, [-301.595, -387.175, -864.102, -834.792]),
        ("pixelcnn", NLCD, 90.0, [-411.307, -560.556, -1073.972, -1034.357]),
    ],
)
def test_log_prob_of_format_1(name, legend, pixel_size, nats):
    model = load_model(STORED / f"{name}-1.safetensors")
    assert model.log_prob(tiles(), legend, pixel_size) == pytest.approx(nats, abs=0.02)


@pytest.mark.parametrize(
    ("name", "recorded"), [("neighborhood", "40c048ce2a12f7d0"), ("pixelcnn", "7e7a9328b3569947")]
)
def test_format_1_keeps_the_hash_that_ensembles_recorded(name, recorded):
    assert load_model(STORED / f"{name}-1.safetensors").weights_hash == recorded


@pytest.mark.parametrize("name", ["neighborhood", "pixelcnn"])
def test_format_1_gets_the_constants_of_its_release(name, tmp_path):
    """The stored config is the header of the same network in format 2."""
    old = STORED / f"{name}-1.safetensors"
    config = json.loads((STORED / f"{name}-2.json").read_text("utf-8"))
    Weights(name, config, Weights.read(old).tensors, version=2).write(tmp_path / "new")
    assert load_model(old).config == load_model(tmp_path / "new").config
