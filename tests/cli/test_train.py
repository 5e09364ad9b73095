import re

import pytest

import lulc_explorer as lx
from lulc_explorer.models import load_model
from lulc_explorer.training import loop


def test_weights_tuned_on_another_legend_load_by_path(lulc, raleigh, monkeypatch):
    monkeypatch.setattr(loop, "VALIDATION_BATCHES", 2)

    run = lulc("train", ".", "--steps", 3, "-o", "ours.safetensors")

    assert run.code == 0, run.err
    assert re.search(r"Step 3 of 3: [\d.]+ bits per pixel", run.err)
    before, after = map(float, re.search(r"([\d.]+) before, ([\d.]+) after", run.out).groups())
    assert 0 < before < 1.5, "it starts from the shipped weights, and guessing costs over 2 bits"
    assert 0 < after < 1.5
    mask = (abs(raleigh.x - raleigh.x.mean()) < 200) & (abs(raleigh.y - raleigh.y.mean()) < 200)
    ensemble = lx.inpaint(raleigh, mask, model="ours.safetensors", samples=2)
    assert ensemble.attrs["weights_hash"] == load_model("ours.safetensors").weights_hash
    assert ensemble.attrs["weights_hash"] != load_model().weights_hash


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "map.tif"], "also an input"),
        (["-o", "classes.csv", "--legend", "classes.csv"], "also an input"),
        (["-o", "w", "--seed", 2**70], "seed"),
        (["-o", "w", "--model", "sccar"], "cannot be trained"),
        (["-o", "w", "--preset", "huge"], "'huge'"),
        (["-o", "w", "--steps", "0"], "at least 1"),
        (["-o", "w", "--start", "map.tif"], "not a safetensors"),
    ],
)
def test_bad_input_gets_one_sentence(lulc, raleigh, tmp_path, arguments, cause):
    (tmp_path / "classes.csv").touch()
    run = lulc("train", "map.tif", *arguments)
    assert run.code == 1
    assert cause in run.err
    assert not (tmp_path / "w").exists()
