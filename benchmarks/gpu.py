"""Each model's pace on a GPU and on the CPU, through its `sample`.

    python benchmarks/gpu.py NLCD.tif [--model NAME]

The map has 30 m pixels, and is at least 510 across. On a machine without GDAL, give its codes as a .npy file.
"""

import argparse
import time
from threading import Event

import numba
import numpy as np
import torch

import lulc_explorer as lx
from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Window
from lulc_explorer.legend import ALASKA_CODES, NLCD
from lulc_explorer.models import Problem, load_model

LEGEND = NLCD.only(set(NLCD.codes.tolist()) - set(ALASKA_CODES))
# Members, and the height and width of a hole in the middle of the map.
JOBS = {
    "neighborhood": [(10_000, (20, 40)), (100, (50, 50)), (100, (250, 250))],
    "pixelcnn": [(1_000, (20, 40)), (100, (50, 50))],
}


def pose(land, model, members, shape):
    fill = np.pad(np.ones(shape, bool), model.context)
    seen = land[Window.at(np.subtract(land.shape, fill.shape) // 2, fill.shape)].erased(fill)
    return Problem(seen.classes, fill, LEGEND, np.ones(len(LEGEND), bool), land.pixel_size, members)


def seconds(model, problem):
    """To the first batch and to the last."""
    start, times = time.perf_counter(), []
    for batch in model.sample(problem, 0, 1.0, Event()):
        times.append(time.perf_counter() - start)
        if batch.diagnostics["device"] != model.device:
            raise SystemExit(batch.diagnostics["warning"])
    return times[0], times[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map")
    parser.add_argument("--model", choices=JOBS)
    given = parser.parse_args()
    codes = np.load(given.map) if given.map.endswith(".npy") else lx.open_landcover(given.map).values
    land = Land(LEGEND.index(codes), LEGEND, 30.0)
    print(f"{torch.cuda.get_device_name()} and {numba.config.NUMBA_NUM_THREADS} cores")
    for name in [given.model] if given.model else JOBS:
        gpu, cpu = (load_model(name, device=device) for device in ("cuda", "cpu"))
        small = pose(land, cpu, 4, (20, 40))
        seconds(cpu, small)
        print(f"{name} starts the GPU in {seconds(gpu, small)[1]:.1f} s")
        for members, shape in JOBS[name]:
            problem = pose(land, cpu, members, shape)
            first, last = np.median([seconds(gpu, problem) for _ in range(3)], axis=0)
            print(
                f"{members:>7,} members of {problem.fill.sum():>6,} pixels:",
                f"first after {first:.2f} s and all after {last:.2f} s.",
                f"The CPU takes {seconds(cpu, problem)[1]:.2f} s",
                flush=True,
            )
