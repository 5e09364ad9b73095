import numpy as np
import pytest

import lulc_explorer as lx
from lulc_explorer.core.land import BEFORE
from lulc_explorer.errors import LulcError
from lulc_explorer.store import (
    Grid,
    aligned,
    check_dates,
    coarsen,
    earlier_like,
    misfit_notes,
    open_landcover,
    year_of,
)
from lulc_explorer.store.landcover import has_data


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
    before, after = regrid(before, after)
    moved = aligned(before, after)
    shared = has_data(moved) & has_data(after)
    found, lost = (
        ((old.values != 2) & (new.values == 2) & shared).sum() * Grid.from_array(after).pixel_size ** 2
        for old, new in ((moved, after), (after, moved))
    )
    assert found == pytest.approx(gained, rel=tolerance)
    assert lost < 0.05 * gained
    assert "do not line up" in misfit_notes(before, after)[0]


def test_dates_that_cannot_be_compared_are_refused(cover):
    for comparable in (cover[5:, :40], open_landcover((cover // 10).drop_attrs(deep=False))):
        check_dates(comparable, cover)
    with pytest.raises(LulcError, match="do not overlap"):
        check_dates(cover.assign_coords(x=cover.x + 30_000), cover)
    with pytest.raises(LulcError, match="one edition"):
        check_dates(open_landcover(cover.where(cover != 90, 91), legend="nlcd-1992"), cover)


@pytest.mark.parametrize(
    ("attrs", "year"),
    [
        ({"source": "nlcd_2001.tif"}, 2001),
        ({"source": "nlcd_2001.tif", "year": 2011}, 2011),
        ({"source": "change_2001_2011.tif"}, None),
        ({"source": "tile_120011.tif"}, None),
    ],
)
def test_the_year_of_a_map(cover, attrs, year):
    assert year_of(cover.assign_attrs(attrs)) == year


def test_an_earlier_map_is_a_covariate_that_is_absent_beyond_its_edge(write, codes, everything_is_large):
    before = open_landcover(write(codes))
    earlier = earlier_like(before[10:], before[5:25, 7:30])
    assert earlier.name == BEFORE and earlier.categories[earlier.codes.index(11)] == "Open Water"
    assert np.isnan(earlier.values[:5]).all()
    assert np.array_equal(np.take(earlier.codes, earlier.values[5:].astype(int)), codes[10:25, 7:30])
    assert np.isnan(earlier_like(before[10:], before[:5, :5]).values).all()
