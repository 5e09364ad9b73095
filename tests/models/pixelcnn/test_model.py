import itertools
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import pytest
import torch

from lulc_explorer.errors import FormatError, ModelError
from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem, Scorer, Trained, load_model
from lulc_explorer.models.pixelcnn import PixelCNN
from lulc_explorer.models.weights import Weights


def scene(height=40, width=40, hole=np.s_[10:30, 10:30]):
    """Forest in the west, crops in the east, and a hole."""
    codes = np.full((height, width), 41, np.uint8)
    codes[:, width // 2 :] = 82
    fill = np.zeros(codes.shape, bool)
    fill[hole] = True
    return codes, fill


def edges(members):
    return (members[:, 1:] != members[:, :-1]).mean()


def test_it_loads_by_name():
    model = load_model("pixelcnn")
    assert isinstance(model, Scorer)
    assert isinstance(model, Trained)


def test_weights_of_another_model_are_refused(tmp_path):
    Weights.of("neighborhood", {}, {"a": torch.ones(1)}).write(tmp_path / "other")
    with pytest.raises(FormatError, match="neighborhood"):
        PixelCNN(tmp_path / "other")


@pytest.mark.parametrize(
    ("height", "width", "hole"),
    [(40, 40, np.s_[:20]), (3, 5, np.s_[1, 2]), (7, 90, np.s_[2:5, 3:]), (70, 61, np.s_[5:60, 9:50])],
)
def test_the_hole_is_filled_and_all_else_is_clamped(complete, height, width, hole):
    codes, fill = scene(height, width, hole)
    codes[-1, :2] = 0
    members = complete(codes, fill, members=3)
    assert members.shape == (3, height, width)
    assert (members[:, ~fill] == codes[~fill]).all()
    assert np.isin(members[:, fill], NLCD.codes).all()


def test_a_member_depends_on_its_seed_and_index_alone(complete):
    codes, fill = scene(130, 40, np.s_[20:110, 15:25])  # two windows
    many = complete(codes, fill, members=10, temperature=1.3)
    assert len(np.unique(many, axis=0)) == 10
    for count in (1, 6):
        assert (complete(codes, fill, members=count, temperature=1.3) == many[:count]).all()
    assert (complete(codes, fill, seed=1, temperature=1.3) != many[:4]).any()


@pytest.mark.parametrize("turns", range(4))
def test_completions_continue_the_land_on_each_side(complete, turns):
    codes, fill = scene(50, 70, np.s_[15:35, 15:55])
    members = np.rot90(complete(np.rot90(codes, turns), np.rot90(fill, turns), members=8), -turns, (1, 2))
    assert (members[:, 15:35, 15:20] == 41).mean() > 0.6
    assert (members[:, 15:35, 50:55] == 82).mean() > 0.6


@pytest.mark.parametrize("turns", range(4))
def test_no_member_ignores_the_land_beside_a_hole_at_the_edge(complete, turns):
    codes, fill = scene(hole=np.s_[:20])
    codes[:] = 82
    members = np.rot90(complete(codes, np.rot90(fill, turns), members=16), -turns, (1, 2))
    assert (members[:, 19] == 82).mean(1).min() > 0.3


def test_flips_leave_no_side_favoured(complete):
    codes, fill = scene()
    codes[:] = 41
    members = complete(codes, fill, members=64, temperature=1.5)
    # Read from one corner only, hot members would stray further with each row.
    top, bottom = ((members[:, rows, 10:30] != 41).mean() for rows in (np.s_[10:15], np.s_[25:30]))
    assert top == pytest.approx(bottom, rel=0.3)


def test_only_allowed_classes_are_drawn_in_any_part_of_the_legend(complete):
    codes, fill = scene()
    members = complete(codes, fill, allow=[11, 82], legend=NLCD.only([11, 41, 82]))
    assert set(np.unique(members[:, fill])) <= {11, 82}
    assert (members == complete(codes, fill, allow=[11, 82])).all()


def test_unconditional_samples_are_coherent_and_roughen_with_temperature(complete):
    codes, fill = scene(hole=np.s_[:])
    cold, plain, hot = (complete(codes, fill, members=8, temperature=t) for t in (0.5, 1, 1.5))
    assert edges(cold) < edges(plain) < min(edges(hot), 0.5)


def test_cancelling_yields_nothing_unfinished(complete):
    cancel = Event()
    cancel.set()
    assert len(complete(*scene(), cancel=cancel)) == 0


def test_an_interrupt_stops_the_members_under_way(complete, monkeypatch):
    fillers = []

    def interrupted(filler, _):
        fillers.append((filler, filler._stopped()))
        raise KeyboardInterrupt

    monkeypatch.setattr("lulc_explorer.models.pixelcnn.windows.Filler.complete", interrupted)
    with pytest.raises(KeyboardInterrupt):
        complete(*scene())
    filler, stopped_before = fillers[0]
    assert filler._stopped() and not stopped_before


def test_the_auxiliary_network_runs_once_for_each_flip_of_a_tile(complete, model):
    calls = []
    with model.network.auxiliary.register_forward_hook(lambda *_: calls.append(1)):
        complete(*scene(), members=32)
    assert len(calls) == 4


def test_classes_absent_from_training_are_never_guessed_at(complete, small):
    complete = partial(complete, by=small)
    codes, fill = scene()
    assert not np.isin(complete(codes, fill, temperature=100.0), [51, 72, 73, 74]).any()
    with pytest.raises(ModelError, match="none of the classes allowed"):
        complete(codes, fill, allow=[74])

    codes[9, 10:15] = 0
    beside_nodata = complete(codes, fill)
    codes[9, 10:15] = 51
    assert (complete(codes, fill)[:, fill] == beside_nodata[:, fill]).all()
    codes[:5] = 51
    with pytest.raises(ModelError, match="Dwarf Scrub"):
        complete(codes, fill)


@pytest.mark.parametrize(
    "change",
    [
        {"tile": 30},
        {"core": 10},
        {"grounded": 0.0},
        {"temperature": 0.8},
        {"temperature_spread": 0.2},
        {"class_spread": 0.2},
    ],
)
def test_the_stored_config_shapes_the_members(small, tmp_path, change):
    replace(small.config, **change).weights(small.network).write(tmp_path / "changed")
    codes, fill = scene(50, 50, np.s_[:20, 10:30])
    problem = Problem(np.where(fill, UNKNOWN, NLCD.index(codes)), fill, NLCD, np.ones(20, bool), 90.0, 4)
    usual, changed = (
        next(each.sample(problem, 0, 1.2, Event())).members
        for each in (small, PixelCNN(tmp_path / "changed"))
    )
    assert (usual != changed).any()
    assert UNKNOWN not in changed


def test_probabilities_of_all_tiles_sum_to_one(model):
    tiles = np.array(list(itertools.product(range(20), repeat=2)), np.uint8)
    for shape in ((1, 2), (2, 1)):
        assert np.exp(model.log_prob(tiles.reshape(-1, *shape), NLCD, 90.0)).sum() == pytest.approx(
            1, abs=1e-4
        )


def test_land_is_likelier_than_its_pixels_shuffled(model):
    legend = NLCD.only([41, 82])
    tile = legend.index(scene()[0])
    shuffled = np.random.default_rng(0).permuted(tile, axis=1)
    tiles = np.stack([tile, shuffled, np.full_like(tile, UNKNOWN)])
    whole, noise, nothing = model.log_prob(tiles, legend, 90.0)
    assert noise + 1000 < whole < nothing == 0
