"""Opening, zooming and inpainting on a national-size GeoTIFF, against a county-size one.

Both files hold the same county of land. The national one is 160,000 x 105,000 pixels, tiled and sparse, with
overviews. So that opening it has real blocks to decode, it also has land wherever the opening samples.
"""

import argparse
import statistics
import tempfile
import threading
import time
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

import lulc_explorer as lx
from lulc_explorer.store import Grid, read_overview

NATION, COUNTY, CORNER = (105_000, 160_000), 2048, (40_960, 102_400)
TRANSFORM = Affine(30, 0, -2_415_585, 0, -30, 3_314_805)


def county_of_land():
    as_nlcd = np.full(256, 41, np.uint8)
    as_nlcd[1:8] = 22, 82, 71, 52, 41, 11, 31
    sample = as_nlcd[lx.open_sample("raleigh").values]
    return np.pad(sample, [(0, COUNTY - size) for size in sample.shape], mode="symmetric")


def write(path, shape, transform, blocks):
    profile = {"crs": "EPSG:5070", "transform": transform, "dtype": "uint8", "nodata": 250}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, **profile, **layout) as file:
        for row, column, values in blocks:
            file.write(values, 1, window=Window(column, row, *values.shape[::-1]))


def build(folder):
    land = county_of_land()
    nation = Grid(None, TRANSFORM, NATION)
    write(folder / "county.tif", land.shape, nation[CORNER[0] :, CORNER[1] :].transform, [(0, 0, land)])
    sampled = product(*(np.linspace(0, size, 13)[1::2].astype(int) // 512 * 512 for size in NATION))
    blocks = [*((row, column, land[:512, :512]) for row, column in sampled), (*CORNER, land)]
    for level in range(
        8
    ):  # GDAL reads a.tif.ovr as the overview of a.tif, a.tif.ovr.ovr as its own, and so on
        grid, step = nation.coarsened(2**level), 2**level
        shrunk = [(row // step, column // step, values[::step, ::step]) for row, column, values in blocks]
        write(folder / ("national.tif" + ".ovr" * level), grid.shape, grid.transform, shrunk)


def jobs(path, row, column):
    cover = lx.open_landcover(path)
    outline = shapely.box(
        *Grid.from_array(cover)[row + 1000 : row + 1040, column + 1000 : column + 1050].bounds
    )
    window = slice(row, row + COUNTY), slice(column, column + COUNTY)
    return {
        "open": lambda: lx.open_landcover(path),
        "open and zoom to 2,048 pixels": lambda: read_overview(lx.open_landcover(path), *window, 2),
        "zoom again": lambda: read_overview(cover, *window, 2),
        "view the whole map": lambda: read_overview(cover, slice(None), slice(None), cover.shape[1] // 1024),
        "inpaint 2,000 pixels, 100 members": lambda: lx.inpaint(
            cover, lx.open_mask(outline, like=cover), seed=0
        ),
    }


def fill_clouds(path, row, column):
    """Cut 100 clouds of 400 pixels out of the county, and fill and write the whole file."""
    with rasterio.open(path, "r+") as file:
        for down, right in product(range(100, COUNTY, 200), repeat=2):
            file.write(np.full((20, 20), 250, np.uint8), 1, window=Window(column + right, row + down, 20, 20))
    start = time.process_time()
    filled = lx.fill(path, seed=0)
    drawn = time.process_time()
    lx.save_geotiff(filled, path.with_stem("filled"))
    lx.save_geotiff(lx.uncertainty(filled), path.with_stem("uncertainty"), percent=True)
    print(f"{path.stem}: {filled.attrs['report']}")
    print(f"{drawn - start:.0f} CPU s to fill, and {time.process_time() - drawn:.0f} to write", flush=True)


def median_seconds(job, clock, repeats):
    job()
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return statistics.median(times)


def watch_memory(peak):
    while True:
        peak[0] = max(peak[0], psutil.Process().memory_info().rss)
        time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="Measure CPU time, for a busy machine.")
    parser.add_argument("--fill", action="store_true", help="Fill clouds instead, which takes minutes.")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    peak = [0]
    threading.Thread(target=watch_memory, args=(peak,), daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        build(folder)
        if options.fill:
            for file, corner in (("county.tif", (0, 0)), ("national.tif", CORNER)):
                fill_clouds(folder / file, *corner)
                print(f"peak memory {peak[0] / 1e9:.2f} GB", flush=True)
            return
        county, national = jobs(folder / "county.tif", 0, 0), jobs(folder / "national.tif", *CORNER)
        print(f"{'median ms, warm':<36}{'county':>9}{'national':>10}{'ratio':>7}")
        for job in county:
            repeats = 3 if job.startswith("inpaint") else 9
            small, large = (median_seconds(each[job], clock, repeats) for each in (county, national))
            print(f"{job:<36}{small * 1000:>9.1f}{large * 1000:>10.1f}{large / small:>7.2f}", flush=True)
    print(f"peak memory {peak[0] / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
