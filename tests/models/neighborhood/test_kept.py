"""Kept classes show through a hole because of what they are, so they must not pass for its rim."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

FILL = np.pad(np.ones((50, 50), bool), 30)


@pytest.fixture(scope="module")
def suburb():
    """Streets and houses among woods, with a scatter of small ponds that has nothing to do with either."""
    rng = np.random.default_rng(0)
    density = ndimage.gaussian_filter(rng.normal(size=FILL.shape), 2)
    codes = np.array([41, 21, 22, 23])[np.digitize(density, np.quantile(density, [0.35, 0.6, 0.85]))]
    codes[::12], codes[:, ::12] = 22, 22
    return codes, ndimage.binary_dilation(rng.random(FILL.shape) < 0.01) & FILL


@pytest.mark.parametrize("kept", [11, 24, 90])
def test_the_walk_goes_as_if_kept_pixels_were_unknown(model, pose, suburb, kept):
    codes, ponds = suburb
    shown = pose(np.where(ponds, kept, codes), FILL & ~ponds, forbid=[kept])
    hidden = replace(pose(codes, FILL, forbid=[kept]), fill=shown.fill)
    seeing, blind = (model.prepare(problem).layout for problem in (shown, hidden))

    for part in ("source", "depth", "frontier", "wide", "shares"):
        np.testing.assert_array_equal(getattr(seeing, part), getattr(blind, part), part)
    assert (seeing.canvas == shown.legend.index(np.array(kept))).sum() == ponds.sum()


def test_kept_ponds_leave_the_share_of_development_alone(pose, complete, suburb):
    codes, ponds = suburb
    land = FILL & ~ponds

    def developed(problem):
        return (complete(problem)[:, land] // 10 == 2).mean()

    dry = developed(pose(codes, FILL, forbid=[11], members=40))
    wet = developed(pose(np.where(ponds, 11, codes), land, forbid=[11], members=40))
    assert wet == pytest.approx(dry, abs=0.08)
