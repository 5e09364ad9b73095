"""The file in docs/extending.md, used as that page says."""

import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pytest
import shapely
from distributed.protocol.pickle import dumps

import lulc_explorer as lx
from lulc_explorer.cli import run_plugins
from lulc_explorer.ensemble import STATISTICS
from lulc_explorer.models import load_model, registry

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def plugin(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(re.search(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], "utf-8")
    with patch.dict(STATISTICS), patch.dict(registry._factories):
        yield path


def test_both_reach_the_table_and_a_file_that_opens_without_them(lulc, raleigh, plugin):
    park = shapely.box(*raleigh.rio.bounds()).centroid.buffer(300)
    gpd.GeoSeries([park], crs=raleigh.rio.crs).to_file("park.gpkg")
    command = ("inpaint", "map.tif", "--mask", "park.gpkg", "--model", "shuffle", "-o", "park.nc")
    run = lulc("--plugin", plugin, *command)
    del STATISTICS["forest_share"]
    ensemble = lx.open_ensemble("park.nc")
    truth, mean = ((ensemble[name].values == 5).mean() for name in ("observed", "landcover"))
    assert "by shuffle" in run.out and re.search(rf"Forest share +{truth:.3f} +{mean:.3f}", run.out)
    row = lx.summarize(ensemble).loc["forest_share"]
    assert row["label"] == "Forest share" and np.allclose([row["truth"], row["mean"]], [truth, mean])


def test_the_model_reaches_a_worker_that_lacks_the_file(plugin):
    run_plugins([plugin])
    plugin.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).name)"
    sent = dumps(load_model("shuffle"))
    assert subprocess.check_output([sys.executable, "-c", script], input=sent).strip() == b"shuffle"
