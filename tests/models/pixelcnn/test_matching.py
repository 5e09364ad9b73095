from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.errors import ModelError
from lulc_explorer.legend import NLCD, UNKNOWN, LandClass, Legend
from lulc_explorer.models import Problem

FILL = np.pad(np.ones((12, 12), bool), 14)


def legend_of(*nearest, **groups):
    classes = (LandClass(code, f"Class {code}", "#000000", each) for code, each in enumerate(nearest, 1))
    return Legend("Mine", tuple(classes), groups)


def batch(model, classes, legend, allowed=None, pixel_size=90.0):
    allowed = np.ones(len(legend), bool) if allowed is None else allowed
    problem = Problem(np.where(FILL, UNKNOWN, classes).astype(np.uint8), FILL, legend, allowed, pixel_size, 4)
    return next(model.sample(problem, 0, 1.0, Event()))


def stripes(*widths):
    return np.tile(np.repeat(np.arange(len(widths)), widths), (40, 1))


def test_named_classes_are_followed_and_the_commoner_has_first_choice(model):
    found = batch(model, stripes(8, 20, 12), legend_of(41, 41, 82))
    first, *rest = found.diagnostics["nlcd_match"].split(", ")
    assert rest == ["2 as 41 by legend", "3 as 82 by legend"]
    assert first[:7] in ("1 as 42", "1 as 43")
    assert (found.members[:, 14:26, 14:26] == 1).mean() > 0.8
    assert "warning" not in found.diagnostics


def test_unnamed_classes_go_by_group_and_texture(general):
    classes = stripes(5, 5, 30)
    classes[::3, 10::3] = 3
    found = batch(general, classes, legend_of(None, None, None, None, developed=(1,), water=(2,)))
    town, lake, fields, specks = found.diagnostics["nlcd_match"].split(", ")
    assert town.startswith("1 as 2") and town.endswith("by group")
    assert lake == "2 as 11 by group"
    assert specks == "4 as 43 by texture" != fields.replace("3 as", "4 as")


@given(st.integers(1, 60), st.integers(0, 99), st.sampled_from([None, 0.5, 30.0, 5000.0]))
def test_only_the_allowed_classes_of_any_map_are_drawn(general, count, seed, pixel_size):
    rng = np.random.default_rng(seed)
    legend = legend_of(*(rng.choice([None, 41, 41, 22, 11]) for _ in range(count)))
    allowed = (rng.random(count) < rng.random()) | (np.arange(count) == rng.integers(count))
    classes = rng.integers(rng.integers(count) + 1, size=(40, 40))
    found = batch(general, classes, legend, allowed, pixel_size)
    assert allowed[found.members[:, FILL]].all()
    assert (found.members[:, ~FILL] == classes[~FILL]).all()
    assert ("warning" in found.diagnostics) == (count > 20)


def test_every_class_can_be_drawn_where_they_outnumber_the_networks(general):
    classes = np.random.default_rng(0).integers(26, size=(40, 40))
    assert len(np.unique(batch(general, classes, legend_of(*[41] * 26)).members[:, FILL])) > 22


def test_general_weights_take_nlcd_with_unmet_classes_as_foreign(general):
    assert "nlcd_match" not in batch(general, stripes(20, 20), NLCD.only([41, 52])).diagnostics
    tundra = batch(general, stripes(20, 20), NLCD.only([41, 51]))
    assert tundra.diagnostics["nlcd_match"] == "41 as 41 by legend, 51 as 51 by legend"


def test_the_shipped_weights_can_draw_a_class_that_is_rare_and_that_they_never_met(model):
    classes = stripes(40)
    classes[12:14, 14:26] = 1  # 1.6% of the visible land
    found = batch(model, classes, NLCD.only([41, 51]), pixel_size=30.0)
    assert (found.members[:, FILL] == 1).any() and "warning" not in found.diagnostics


def test_a_class_that_cannot_be_drawn_is_named(small):
    legend, classes = NLCD.only([41, 51]), stripes(40)
    assert "warning" not in batch(small, classes, legend).diagnostics
    classes[0, 0] = 1
    assert "class 51 (Dwarf Scrub)" in batch(small, classes, legend).diagnostics["warning"]
    assert "warning" not in batch(small, classes, legend, np.array([True, False])).diagnostics


def test_the_rarest_classes_are_named_where_they_have_to_share(general):
    found = batch(general, 2 + stripes(*[2] * 20), legend_of(*[None] * 22))
    assert "drew classes 1, 2 together" in found.diagnostics["warning"]


def test_probabilities_of_a_foreign_map_sum_to_one(general):
    tiles = np.array(list(np.ndindex(3, 3)), np.uint8)[:, None]
    assert np.exp(general.log_prob(tiles, legend_of(41, 41, None), 10.0)).sum() == pytest.approx(1, abs=1e-4)
    with pytest.raises(ModelError, match="can score 20 classes and this legend has 21"):
        general.log_prob(tiles, legend_of(*[None] * 21), 10.0)
