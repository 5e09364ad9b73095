import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.legend import NLCD
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.windows import grounded_flips, plan_windows

CONFIG = PixelCNNConfig(8, 3, (1,), NLCD, 90.0)
GENERAL = PixelCNNConfig(8, 3, (1,), NLCD, 30.0, tile=112, core=80, general=True)


@given(st.integers(40, 130), st.integers(40, 130), st.sampled_from([0, 0.001, 0.3, 1]), st.integers(0, 99))
def test_each_pixel_is_drawn_once_with_context_around_it(height, width, share, seed):
    fill = np.random.default_rng(seed).random((height, width)) < share
    drawn = np.zeros(fill.shape, int)
    for window, core in plan_windows(CONFIG, fill, ~fill):
        drawn[window] += core
        for inside, span, length in zip(core.nonzero(), window, fill.shape, strict=True):
            assert inside.min() >= 8 or span.start == 0
            assert inside.max() < 32 or span.stop == length
    assert (drawn == fill).all()


@given(st.integers(40, 260), st.integers(40, 260), st.integers(1, 200), st.integers(0, 99))
def test_general_windows_fit_the_hole_and_its_margin(height, width, side, corner):
    fill = np.zeros((height, width), bool)
    fill[corner % height :, corner % width :][:side, :side] = True
    drawn, plan = np.zeros(fill.shape, int), plan_windows(GENERAL, fill, ~fill)
    for window, core in plan:
        drawn[window] += core
        assert all(40 <= length <= min(max(side + 32, 40), 112) for length in window.shape)
    assert (drawn == fill).all()
    assert len(plan) == 1 or side > 80


def test_a_map_of_one_tile_is_one_window():
    fill = np.ones((40, 40), bool)
    assert len(plan_windows(CONFIG, fill, ~fill)) == 1


def test_windows_work_away_from_the_visible_land():
    fill = np.zeros((140, 40), bool)
    fill[:120] = True
    tops = [window.rows.start for window, _ in plan_windows(CONFIG, fill, ~fill)]
    assert len(tops) == 5
    assert tops == sorted(tops, reverse=True)


@pytest.mark.parametrize(
    ("hole", "flips"),
    [
        (np.s_[10:30, 10:30], [0, 1, 2, 3]),
        (np.s_[:], [0, 1, 2, 3]),
        (np.s_[20:], [0, 2]),
        (np.s_[:20], [1, 3]),
        (np.s_[:, :20], [2, 3]),
        (np.s_[:3, :3], [3]),
    ],
)
def test_reading_starts_from_known_land(hole, flips):
    fill = np.zeros((40, 40), bool)
    fill[hole] = True
    known = ~fill
    known[9, 12] = False
    assert grounded_flips(CONFIG, fill, known).tolist() == flips
