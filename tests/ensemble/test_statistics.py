from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import label

from lulc_explorer import open_landcover
from lulc_explorer.ensemble import STATISTICS, measure, register_statistic, summarize
from lulc_explorer.errors import SettingError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.store import legend_of

maps = arrays(
    np.uint8,
    array_shapes(min_dims=3, max_dims=3, max_side=9),
    elements=st.sampled_from([0, 1, 2, UNKNOWN]),
    fill=st.nothing(),
)


def test_a_map_worked_by_hand():
    image = np.array([[[0, 0, 1], [1, 1, 0], [UNKNOWN, 1, 0], [UNKNOWN, 2, 2]]], np.uint8)
    found = {name: values.item() for name, values in measure(image).items()}
    entropy = -(0.8 * np.log(0.4) + 0.2 * np.log(0.2))
    assert found == pytest.approx({"entropy": entropy, "adjacency": 10, "patch_count": 5, "modal_share": 0.4})
    assert measure(image, connectivity=8)["patch_count"] == 3


@given(maps, st.sampled_from([4, 8]))
def test_patches_are_those_of_scikit_image(stack, connectivity):
    expected = [label(image, background=UNKNOWN, connectivity=connectivity // 4).max() for image in stack]
    assert measure(stack, connectivity=connectivity)["patch_count"].tolist() == expected


@given(maps)
def test_statistics_ignore_turning_and_renaming(stack):
    turned = np.rot90(np.where(stack == UNKNOWN, stack, 7 - stack), axes=(1, 2))
    for name, values in measure(stack).items():
        assert (measure(turned)[name] == values).all()


@pytest.mark.parametrize("name", ["landscape", "augusta_nlcd"])
def test_agrees_with_fragstats(test_data, name):
    folder = test_data / "reference" / "fragstats"
    reference = pd.read_csv(folder / "fragstats_landscape.csv", index_col="LID").loc[name]
    cover = open_landcover(folder / f"{name}.tif")
    found = measure(legend_of(cover).index(cover.values)[None], connectivity=8)
    assert found["patch_count"] == reference["NP"]
    assert found["entropy"] == pytest.approx(reference["SHDI"], abs=5e-5)
    assert 100 * found["adjacency"] / (4 * cover.size) == pytest.approx(reference["PLADJ"], abs=5e-5)


@pytest.fixture
def register():
    with patch.dict(STATISTICS):
        yield register_statistic


def test_a_registered_statistic_changes_nothing_else(run, register):
    def vandal(maps, legend):
        water = (maps == legend.index(11)).sum((1, 2))
        maps[:] = 0
        return water

    plain = run(temperature="auto")
    register("water", "Water", vandal)
    extended = run(temperature="auto")
    assert (extended["water"] == (plain["landcover"] == 11).sum(("y", "x"))).all()
    assert extended.drop_vars(["water", "observed_water"]).identical(plain)


def test_a_statistic_cannot_take_a_used_name_or_give_the_wrong_shape(run, register):
    ensemble = run(hide=np.eye(90, 100, dtype=bool))
    for name in (*ensemble.variables, *summarize(ensemble).index, "a/b", ""):
        with pytest.raises(SettingError, match="unused name"):
            register(name, "Label", len)
    for faulty in (lambda maps, _: maps.mean(), lambda maps, _: [np.nan] * len(maps)):
        register("faulty", "Label", faulty)
        with pytest.raises(SettingError, match="'faulty' must give one finite number"):
            run()
