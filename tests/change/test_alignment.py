import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lulc_explorer as lx
from lulc_explorer import change
from lulc_explorer.change.history import History
from lulc_explorer.change.model import GAIN, LOSS
from lulc_explorer.errors import LulcWarning
from lulc_explorer.store import Grid, as_landcover, coarsen


@pytest.fixture(scope="module")
def island():
    return [lx.open_sample("plum_island", year=year)[100:301, 100:301] for year in (1985, 1991)]


@pytest.mark.parametrize(
    ("regrid", "tolerance"),
    [
        (lambda a, b: (a.rio.reproject(a.rio.crs, resolution=33), b), 0.05),
        (lambda a, b: (a.assign_coords(x=a.x + 60), b), 0.1),
        (lambda a, b: (a.rio.reproject(5070, resolution=100), b), 0.1),
        (lambda a, b: (a, coarsen(b, 3)), 0.35),
        (lambda a, b: (coarsen(a, 3), b), 0.35),
        (lambda a, b: (coarsen(a[1:, 1:], 3), coarsen(b, 3)), 0.35),
    ],
    ids=["finer", "shifted", "reprojected", "later coarser", "earlier coarser", "both coarser"],
)
def test_misfit_between_grids_is_not_counted_as_change(island, regrid, tolerance):
    """Nearest neighbour alone would find several times the true gain, and as much loss."""
    before, after = island
    gained = ((before != 2) & (after == 2)).sum().item() * Grid.from_array(after).pixel_size ** 2
    history = History(*regrid(before, after), None, "default")
    found = np.bincount(history.kinds, minlength=4) * history.grid.pixel_size**2
    assert found[GAIN] == pytest.approx(gained, rel=tolerance)
    assert found[LOSS] < 0.05 * gained
    assert "do not line up" in history.notes[0]


def test_a_misfit_in_the_scored_map_is_mended_and_noted(town, projection):
    shifted = town.third.assign_coords(x=town.third.x + 20)
    with pytest.warns(LulcWarning, match="do not line up"):
        found = change.validate(projection, shifted).scores.misses["nothing changes"]
    assert found == pytest.approx(
        change.validate(projection, town.third).scores.misses["nothing changes"], rel=0.15
    )


@settings(max_examples=12, deadline=None)
@given(
    seed=st.integers(0, 999),
    codes=st.lists(st.integers(100, 3000), min_size=4, max_size=8, unique=True),
    margin=st.integers(0, 5),
    upside_down=st.booleans(),
)
def test_any_codes_nodata_and_extents_give_the_counted_gain(town, seed, codes, margin, upside_down):
    rng, (*classes, nodata, other_nodata) = np.random.default_rng(seed), codes
    first = rng.choice(classes, (30, 30))
    second = np.where(rng.random(first.shape) < 0.2, rng.choice(classes, first.shape), first)
    gaps, other_gaps = rng.random((2, 30, 30)) < 0.1
    before, after = (
        town.grid[:30, :30].wrap(np.where(where, fill, values), attrs={"_FillValue": fill})
        for values, where, fill in ((first, gaps, nodata), (second, other_gaps, other_nodata))
    )
    before = before[margin:, margin:][:: -1 if upside_down else 1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LulcWarning)  # about the unnamed classes
        model = change.learn(before, after, target=classes[0], bins=2, parameters="bayes")
        result = change.project(model, after, samples=1, seed=seed)
    both = ~gaps & ~other_gaps
    both[:margin] = both[:, :margin] = False
    expected = sum(
        (second[both & (first == code)] == classes[0]).mean() * (second[~other_gaps] == code).sum()
        for code in classes[1:]
    )
    drawn = as_landcover(result.landcover[0])
    assert model.notes == ()
    assert result.gain_hectares == pytest.approx(0.09 * expected, rel=0.03)
    assert ((drawn == classes[0]) & (after != classes[0])).sum() == round(result.gain_hectares / 0.09)
    np.testing.assert_array_equal(drawn == drawn.attrs["_FillValue"], other_gaps)
