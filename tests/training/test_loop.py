import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lulc_explorer.core.land import Covariate, Land
from lulc_explorer.errors import FormatError, MapError, ModelError, OutputError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.weights import Weights
from lulc_explorer.training import loop
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.task import make_task

LEGEND = Legend("Unnamed classes", ()).including([1, 2, 3])


def make_land():
    fields = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 90, 120)), 2, axes=(1, 2))
    return Land(fields.argmax(0).astype(np.uint8), LEGEND, 30.0)


def train(output, steps, progress=None, workers=0):
    """On the CPU, where a run repeats exactly and any number of processes can take part."""
    task = make_task("neighborhood", preset="full")
    return task, loop.fit(
        task, [make_land()], output, steps=steps, progress=progress, gpu=False, workers=workers
    )


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(loop, "VALIDATION_BATCHES", 2)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)


def test_held_out_land_is_apart_from_training_land_at_every_scale():
    training, held_out = (corpus._levels for corpus in Corpus.split([make_land()], [(1, 3)]))
    for ours, theirs in zip(training, held_out, strict=True):
        assert (ours.land.known != theirs.land.known).all()
    fine, coarse = (level.land.known for level in held_out)
    assert (fine == coarse.repeat(3, 0).repeat(3, 1)).all()
    assert 0.1 < fine.mean() < 0.2


def test_tiles_are_whole_and_at_most_half_water():
    corpus, _ = Corpus.split([replace(make_land(), legend=LEGEND.with_groups(water=[1]))], [(1, 3)])
    tiles = np.array([corpus.tile(np.random.default_rng(seed), 8).classes for seed in range(100)])
    assert UNKNOWN not in tiles
    assert 0.4 < (tiles == 0).mean((1, 2)).max() <= 0.5
    with pytest.raises(MapError, match="too few 100 x 100"):
        corpus.tile(np.random.default_rng(0), 100)


def test_covariates_are_cut_turned_and_coarsened_with_their_land():
    land = make_land()
    twin = Covariate("twin", land.classes.astype(np.float32), categories=("a", "b", "c"))
    corpus, _ = Corpus.split([replace(land, covariates=(twin,))], [(1, 3)])
    tiles = [corpus.tile(np.random.default_rng(seed), 8) for seed in range(20)]
    assert {tile.pixel_size for tile in tiles} == {30, 90}
    assert all((tile.covariate("twin").values == tile.classes).all() for tile in tiles)
    assert corpus.fingerprint() != Corpus.split([land], [(1, 3)])[0].fingerprint()


def test_a_map_too_narrow_to_coarsen_is_refused():
    with pytest.raises(MapError, match="under 3 pixels across"):
        Corpus.split([make_land()[:2, :]], [(1, 3)])


def test_a_killed_run_resumes_to_the_same_weights_with_any_number_of_workers(tmp_path):
    def kill(done, total):
        if (done, total) == (5, 10):
            raise KeyboardInterrupt

    _, whole = train(tmp_path / "whole", 10)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", 10, kill)
    with pytest.raises(OutputError, match="other maps or settings"):
        train(tmp_path / "broken", 11)
    whole_checkpoint = (checkpoint := tmp_path / "broken.checkpoint").read_bytes()
    checkpoint.write_bytes(whole_checkpoint.replace(rb"step\": 5", rb"step\": 7"))
    with pytest.raises(FormatError, match="checksum"):
        train(tmp_path / "broken", 10)
    checkpoint.write_bytes(whole_checkpoint)
    _, resumed = train(tmp_path / "broken", 10, workers=2 * (sys.platform == "linux"))

    assert whole.bits_after < 0.9 * whole.bits_before
    assert resumed.resumed_at == 5
    assert Weights.read(tmp_path / "broken").hash == Weights.read(tmp_path / "whole").hash
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "whole"]


def test_a_run_that_diverges_says_so_and_writes_nothing(tmp_path):
    task = make_task("neighborhood", preset="full")
    next(task.network.parameters()).register_hook(lambda gradient: gradient * np.nan)
    with pytest.raises(ModelError, match="diverged"):
        loop.fit(task, [make_land()], tmp_path / "out", steps=1)
    assert not list(tmp_path.iterdir())


def test_two_processes_learn_together_under_torchrun(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, "--nproc-per-node=2", __file__, tmp_path], check=True, timeout=600)
    alone, _ = train(tmp_path / "alone", 3)

    together = Weights.read(tmp_path / "together").hash
    assert [(tmp_path / rank).read_text() for rank in "01"] == [together, together]
    assert together != alone.weights().hash


if __name__ == "__main__":
    import os
    from pathlib import Path

    loop.VALIDATION_BATCHES = 1
    folder = Path(sys.argv[1])
    (folder / os.environ["RANK"]).write_text(train(folder / "together", 3)[0].weights().hash)
