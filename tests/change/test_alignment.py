import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from lulc_explorer import change
from lulc_explorer.errors import LulcWarning
from lulc_explorer.store import as_landcover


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


def test_categories_keep_their_meaning_between_dates(town):
    slope = town.covariates["slope"]
    soil, later = (change.as_categories(xr.where(slope > 10, 7, other)) for other in (3, 9))
    model = change.learn(town.first, town.second, {"soil": soil}, bins=2)
    states = model.covariate_states({"soil": later}, town.grid, np.arange(slope.size))["soil"]
    assert model.network.states["soil"] == ("3", "7")
    np.testing.assert_array_equal(states, np.where(slope > 10, 1, -1).ravel())
