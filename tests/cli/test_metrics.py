import re

import pandas as pd
import pytest
import shapely

import lulc_explorer as lx


def test_a_map_gives_what_python_gives(lulc, raleigh):
    result = lulc("metrics", "map.tif", "--classes", "forest", "--edge-depth", 60, "-o", "out.csv")
    expected = lx.metrics(raleigh, "forest", edge_depth=60)
    assert result.code == 0 and re.search(rf"NP +Number of patches +{expected['NP']:.0f}\b", result.out)
    written = pd.read_csv("out.csv", index_col="metric")["value"]
    assert written.to_dict() == pytest.approx(expected.to_dict())


def test_an_ensemble_is_set_beside_its_truth(lulc, raleigh):
    park = shapely.box(*raleigh.rio.bounds()).centroid.buffer(200)
    lx.save_ensemble(ensemble := lx.inpaint(raleigh, park, samples=19, seed=0), "park.nc")
    result = lulc("metrics", "park.nc", "-o", "out.csv")
    assert result.code == 0 and "90% interval" in result.out
    assert pd.read_csv("out.csv")["high"].tolist() == pytest.approx(lx.metrics(ensemble)["high"].tolist())
    assert "--coarsen does not apply" in lulc("metrics", "park.nc", "--coarsen", 2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("lost.tif",), "lost.tif"),
        (("map.tif", "--classes", "lava"), "'lava'"),
        (("map.tif", "--where", "a = 1"), "--within"),
        (("map.tif", "-o", "map.tif"), "also an input"),
    ],
)
def test_bad_input_gets_one_sentence(lulc, raleigh, arguments, cause):
    result = lulc("metrics", *arguments)
    assert result.code == 1 and cause in result.err and len(result.err.splitlines()) == 1
