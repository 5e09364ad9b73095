from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label

from lulc_explorer import open_landcover
from lulc_explorer.core.measures import Variants
from lulc_explorer.ensemble import STATISTICS, measure, register_statistic, summarize
from lulc_explorer.ensemble.measures import ClassGroup, islands, measure_group
from lulc_explorer.errors import SettingError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.store import legend_of

maps = arrays(
    np.uint8,
    array_shapes(min_dims=3, max_dims=3, max_side=9),
    elements=st.sampled_from([0, 1, 2, UNKNOWN]),
    fill=st.nothing(),
)


@given(st.integers(0, 10**6), st.floats(0.01, 1), st.sampled_from([4, 8]))
def test_variants_measure_as_whole_maps_do(seed, share, connectivity):
    rng, classes = np.random.default_rng(seed), np.array([0, 0, 1, 7, UNKNOWN], np.uint8)
    maps = np.repeat(rng.choice(classes, (1, 13, 17)), 4, 0)
    pixels = np.union1d(np.flatnonzero(rng.random(13 * 17) < share), [seed % 17])
    variants = Variants(maps[0].copy(), pixels, connectivity)
    maps.reshape(4, -1)[:, pixels] = values = rng.choice(classes, (4, len(pixels)))
    np.testing.assert_equal(variants.measure(values), measure(maps, connectivity=connectivity))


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


@given(st.integers(0, 999))
def test_class_measures_agree_with_labelling_an_image(seed):
    rng = np.random.default_rng(seed)
    mask, maps = rng.random((9, 11)) < 0.8, rng.random((3, 9, 11)) < 0.45
    hectares = np.full(mask.sum(), 0.09)
    group = ClassGroup(maps[:, mask], np.argwhere(mask), hectares, mask[mask], 30)
    found, (least, most) = measure_group(group)
    for image, values in zip(maps, found, strict=True):
        labels, count = ndimage.label(image & mask, np.ones((3, 3)))
        edges = (np.diff(image, axis=0) & mask[1:] & mask[:-1]).sum()
        edges += (np.diff(image, axis=1) & mask[:, 1:] & mask[:, :-1]).sum()
        sizes = 0.09 * np.bincount(labels.ravel())[1:]
        assert values == pytest.approx([sizes.sum(), count, 30 * edges / hectares.sum(), sizes.max()])
    assert (least <= found).all() and (found <= most).all()


def test_islands_touch_nothing_outside_the_hole():
    developed, hole = np.zeros((3, 7, 7), bool), np.pad(np.ones((5, 5), bool), 1)
    developed[0, [0, 1, 3, 5], [0, 1, 3, 1]] = developed[2, 3, 3] = True
    assert islands(developed, hole).tolist() == [2, 0, 1]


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
    for name in (*ensemble.variables, *summarize(ensemble).index, "islands", "a/b", ""):
        with pytest.raises(SettingError, match="unused name"):
            register(name, "Label", len)
    for faulty in (lambda maps, _: maps.mean(), lambda maps, _: [np.nan] * len(maps)):
        register("faulty", "Label", faulty)
        with pytest.raises(SettingError, match="'faulty' must give one finite number"):
            run()
