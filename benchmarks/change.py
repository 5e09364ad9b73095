"""Time and memory of `lulc change`, from start to written file, on a map and on ten copies of it.

    python benchmarks/change.py [CHESTER] [--once]

CHESTER is a folder with nlcd_2001.tif, nlcd_2011.tif, roads.shp.zip, park_entrances.geojson and
tracts_2000.gpkg; it defaults to $LULC_TEST_DATA/change/chester_pa. Without it, Plum Island stands in.
--once leaves out the ten copies, which need about 8 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import lulc_explorer as lx
from lulc_explorer.store import Grid


def measure(title, *arguments):
    command = [
        sys.executable,
        "-c",
        "from lulc_explorer.cli import main; main()",
        "change",
        *map(str, arguments),
    ]
    started, memory, cpu = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory, cpu = max(memory, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{title} failed")
    seconds = time.perf_counter() - started
    print(f"{title:38}{seconds:9.1f}{cpu:9.1f}{memory / 1e9:9.2f}", flush=True)
    return np.array([seconds, cpu, memory])


def copies(covers, times, folder):
    """The options for the two maps, each repeated `times` times from north to south."""
    options = ["-o", folder / "out.nc"]
    for option, cover in zip(("--before", "--after"), covers, strict=True):
        values = np.tile(cover.values, (times, 1))
        tiled = replace(Grid.from_array(cover), shape=values.shape).wrap(values, attrs=cover.attrs)
        lx.save_geotiff(tiled, path := folder / f"{option[2:]}.tif")
        options += [option, path]
    return options


def main():
    named = [argument for argument in sys.argv[1:] if argument != "--once"]
    chester = Path(named[0] if named else f"{os.environ.get('LULC_TEST_DATA')}/change/chester_pa")
    covers = [lx.open_sample("plum_island", year=year) for year in (1985, 1991)]
    print(f"{'':38}{'seconds':>9}{'CPU':>9}{'GB':>9}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure("Plum Island, compiling if need be", *copies(covers, 1, folder))
        if chester.is_dir():
            covers = [lx.open_landcover(chester / f"nlcd_{year}.tif") for year in (2001, 2011)]
            sources = {
                "roads": "roads.shp.zip",
                "parks": "park_entrances.geojson",
                "males": "tracts_2000.gpkg:males",
            }
            covariates = [f"--covariate={name}={chester / source}" for name, source in sources.items()]
            measure("Chester with roads, parks and tracts", *copies(covers, 1, folder), *covariates)
        if "--once" not in sys.argv:
            small, large = (measure(f"Two maps alone, {n} x", *copies(covers, n, folder)) for n in (1, 10))
            print(f"{'Ratio':38}" + "".join(f"{ratio:9.1f}" for ratio in large / small))


if __name__ == "__main__":
    main()
