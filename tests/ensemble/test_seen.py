"""Paint, kept areas and slivers are carried exactly, and the published models learn nothing from them."""

import warnings

import numpy as np
import pytest

import lulc_explorer as lx
from lulc_explorer.errors import LulcWarning
from lulc_explorer.models.sccar.fast import SCCAR

HOLE = np.pad(np.ones((12, 12), bool), 6)
ROAD = HOLE & (np.arange(24) == 12)


@pytest.fixture
def cover(on_grid, codes):
    return lx.open_landcover(on_grid(codes), coarsen=3)[:24, :24]


@pytest.mark.parametrize("model", ["pixelcnn", SCCAR(draws=8)], ids=["pixelcnn", "sccar"])
def test_the_class_of_a_seen_road_changes_nothing_else(cover, model):
    def members(code, mask=HOLE, **rules):
        with warnings.catch_warnings(action="ignore", category=LulcWarning):  # the chains are short
            drawn = lx.inpaint(cover.where(~ROAD, code), mask, model=model, samples=2, seed=0, **rules)
        return drawn["landcover"].values

    town, *others = members(24, paint={24: ROAD}), members(24, HOLE & ~ROAD), members(24, keep=ROAD)
    canal = members(24, paint={11: ROAD})
    assert all((other == town).all() for other in others) and (town[:, ROAD] == 24).all()
    assert (canal == np.where(ROAD, 11, town)).all()


def test_sccar_says_when_it_has_nothing_else_to_learn_from(cover):
    with pytest.warns(LulcWarning, match="takes them for a sample of the land"):
        lx.inpaint(cover, HOLE, model="sccar", samples=2, unconditional=True, paint={24: ROAD})
