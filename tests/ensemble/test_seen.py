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


@pytest.mark.filterwarnings("ignore:The SCCAR fit")
@pytest.mark.parametrize("spot", [np.s_[12, 12], np.s_[10:13, 10:13]], ids=["pixel", "island"])
def test_sccar_carries_an_island_into_every_member_and_preview_and_learns_nothing_from_it(cover, spot):
    island = np.zeros_like(HOLE)
    island[spot] = True

    def maps(code, mask=HOLE, **rules):
        shown = []
        *_, ensemble = lx.stream(
            cover.where(~island, code),
            mask,
            model=SCCAR(draws=8),
            samples=2,
            seed=0,
            preview=shown.append,
            **rules,
        )
        return np.concatenate([shown[0], ensemble["landcover"]])

    town = maps(24, HOLE & ~island)
    assert (town[:, island] == 24).all()
    for lake in (maps(11, HOLE & ~island), maps(11, keep=island), maps(24, paint={11: island})):
        assert (lake == np.where(island, 11, town)).all()


def test_sccar_says_when_it_has_nothing_else_to_learn_from(cover):
    with pytest.warns(LulcWarning, match="takes them for a sample of the land"):
        lx.inpaint(cover, HOLE, model="sccar", samples=2, unconditional=True, paint={24: ROAD})
