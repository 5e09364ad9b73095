"""How the default model's time and memory grow with the hole and the members. Needs no data."""

import resource
import sys
import time

import numpy as np
import xarray as xr

import lulc_explorer as lx

CONTEXT = 128


def seconds(land, side, members):
    size = side + 2 * CONTEXT
    codes = np.pad(land.values[20:-20, 30:-30], (0, size), mode="symmetric")[:size, :size]
    axes = {"y": -30.0 * np.arange(size), "x": 30.0 * np.arange(size)}
    cover = xr.DataArray(codes, axes, ("y", "x"), attrs=land.attrs).rio.write_crs("EPSG:5070")
    mask = cover.copy(data=np.pad(np.ones((side, side), bool), CONTEXT))
    start = time.perf_counter()
    lx.inpaint(cover, mask, samples=members, seed=0)
    return time.perf_counter() - start


if __name__ == "__main__":
    raleigh = lx.open_sample("raleigh")
    seconds(raleigh, 10, 2)  # loads the compiled kernels
    print(f"{'pixels':>10}{'members':>9}{'seconds':>9}{'us a pixel':>12}{'peak MB':>9}")
    for side, members in ((100, 10), (100, 100), (316, 10), (1000, 10)):
        took = seconds(raleigh, side, members)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{side**2:>10,}{members:>9}{took:>9.2f}{took / side**2 / members * 1e6:>12.2f}{peak:>9,.0f}")
