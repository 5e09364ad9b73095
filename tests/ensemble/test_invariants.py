"""What holds for every model, on maps and masks of many kinds."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import lulc_explorer as lx
from lulc_explorer.core.holes import random_hole
from lulc_explorer.models.sccar import SCCAR

NLCD_CODES = [11, 22, 41, 82]
MODELS = {"neighborhood": "neighborhood", "pixelcnn": "pixelcnn", "sccar": SCCAR(draws=8)}

pytestmark = pytest.mark.filterwarnings("ignore:(The )?SCCAR")  # fits this short do not converge


@st.composite
def cases(draw, legends):
    """A map with nodata in and around its mask, and the same map with other land under the mask."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    shape = draw(st.sampled_from([(9, 11), (2, 45), (43, 3), (6, 6)]))
    codes = draw(st.sampled_from(legends))
    kind, nodata = draw(st.sampled_from([("i2", -9999), ("u2", 0), ("u4", 2**32 - 1)]))
    mask = random_hole(rng, shape) if draw(st.booleans()) else np.eye(*shape, 1, dtype=bool)
    mask[-1, -1], mask[-1, 0], mask[0, -1] = True, False, False
    values = rng.choice(np.array([*codes[:3], nodata], kind), shape, p=[0.5, 0.2, 0.2, 0.1])
    values[-1, 0], values[0, -1] = codes[:2]
    coords = {"y": 2e6 - 90.0 * np.arange(shape[0]), "x": 8e5 + 90.0 * np.arange(shape[1])}
    cover = xr.DataArray(values, coords, ("y", "x")).rio.write_crs("EPSG:5070").rio.write_nodata(nodata)
    other = cover.copy(data=np.where(mask, codes[3], values).astype(kind))
    turn = draw(st.sampled_from([lambda a: a, lambda a: a[::-1], lambda a: a.T]))
    return turn(cover), turn(other), turn(xr.DataArray(mask, cover.coords))


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=5)
@given(data=st.data())
def test_only_the_mask_is_drawn_and_from_the_land_around_it(name, data):
    own = [[1, 2, 3, 4], [7, 300, 1000, 41]]
    cover, other, mask = data.draw(cases([NLCD_CODES, *own]))
    options = {"model": MODELS[name], "seed": data.draw(st.integers(0, 2**62))}
    ensemble = lx.inpaint(cover, mask, samples=5, **options)
    *_, streamed = lx.stream(other, mask, samples=3, **options)

    members, inside = ensemble["landcover"].values, ensemble["mask"].values
    given = cover.sel(y=ensemble["y"], x=ensemble["x"]).transpose("y", "x").values
    assert inside.sum() == mask.sum() and (ensemble["observed"] == given).all()
    assert (members == given)[:, ~inside].all() and (members[:, inside] != cover.rio.nodata).all()
    assert (streamed["landcover"].values == members[:3])[:, inside].all()
    np.testing.assert_allclose(ensemble["filled_class_area"].sum("class"), 0.81 * inside.sum())


@pytest.mark.parametrize("name", ["neighborhood", "sccar"])
def test_the_coldest_temperature_does_not_overflow(run, codes, name):
    def drawn(temperature):
        return run(codes[:8, :8], np.eye(8, dtype=bool), model=MODELS[name], temperature=temperature)

    assert drawn(1e-320)["landcover"].equals(drawn(1e-20)["landcover"])
